"""A few plain conditions that assign a row to a cluster, in words and as SQL."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixtura.analysis.explanation import Explanation
from mixtura.analysis.rows import weights_or_ones
from mixtura.analysis.rule_columns import identifier, literal, rule_column, value_sql, value_text
from mixtura.analysis.rule_tree import Path, Split, grow
from mixtura.arrays import Ints, fixed_draws
from mixtura.engine.logit import Logit
from mixtura.engine.prediction import Reading
from mixtura.errors import InputError
from mixtura.families.multinomial import Multinomial
from mixtura.result.fitted import Result
from mixtura.table import Table, printable
from mixtura.table.partitions import sample_positions
from mixtura.table.spelling import number_text, plural

RULE_FILES = ("rules.txt", "rules.sql")
#: Enough to place the 15 splits of a tree, and to measure its agreement within about 1%.
_MOST_ROWS, _MOST_COLUMNS, _HELD_OUT = 8000, 30, 0.25
#: A rule must set this share of the rows right, and more than one row.
_WORTHWHILE = 0.002
#: Clusters without a rule are named up to so many.
_MOST_NAMED = 10


@dataclass(frozen=True)
class Rule:
    cluster: Any
    #: In words. A row meets all the conditions of exactly one rule.
    conditions: list[str]
    #: In SQL, for rows that no earlier rule has taken.
    tests: list[str]
    share: float


@dataclass(frozen=True)
class Rules:
    """A short decision tree that imitates the model. Print it, or take its `text` or `sql`.

    Attributes
    ----------
    rules : each with its `cluster`, its `conditions` in words, and its `share` of the rows
    agreement : the share of `n_held_out` other rows that get the model's cluster; None if no row
    clusters : the names of all clusters, with a rule or not
    unusable : the model's columns that plain SQL cannot read
    """

    rules: list[Rule]
    agreement: float | None
    n_held_out: int
    clusters: list[Any]
    unusable: list[str]
    #: What the query selects besides the cluster.
    selection: str

    def __len__(self) -> int:
        return len(self.rules)

    def __repr__(self) -> str:
        return self.text.rstrip()

    @property
    def headline(self) -> str:
        count = plural(len(self), "rule")
        if self.agreement is None:
            return f"{count}. There are too few rows to check them against the model."
        held_out = plural(self.n_held_out, "held-out row")
        return f"{count}, agreeing with the model on {self.agreement:.1%} of {held_out}."

    @property
    def text(self) -> str:
        lines = [self.headline, "Every row meets exactly one rule."]
        given = [rule.cluster for rule in self.rules]
        if absent := [_shown(name) for name in self.clusters if name not in given]:
            which = f"cluster {' or '.join(absent)}"
            which = which if len(absent) <= _MOST_NAMED else f"the other {len(absent)} clusters"
            lines.append(f"No rule gives {which}. Use the model for that.")
        if self.unusable:
            names = ", ".join(map(_shown, self.unusable))
            lines.append(f"Not used, because plain SQL cannot read or list their cells: {names}.")
        for number, rule in enumerate(self.rules, 1):
            lines += [
                f"\nRule {number}: cluster {_shown(rule.cluster)} ({rule.share:.1%} of rows)",
                "  if  " + "\n  and ".join(rule.conditions) if rule.conditions else "  always",
            ]
        return "\n".join(lines) + "\n"

    @property
    def sql(self) -> str:
        numbered = all(type(name) is int for name in self.clusters)
        *names, last = ((str if numbered else literal)(str(rule.cluster)) for rule in self.rules)
        cases = "".join(
            f"    -- Rule {number}\n    WHEN "
            + "\n     AND ".join(rule.tests)
            + f"\n    THEN {name}\n"
            for number, (rule, name) in enumerate(zip(self.rules, names, strict=False), 1)
        )
        cluster = f"CASE\n{cases}    ELSE {last}\n  END" if cases else last
        return f"-- {self.headline}\nSELECT {self.selection},\n  {cluster} AS cluster\nFROM data;\n"

    def files(self) -> dict[str, bytes]:
        return dict(zip(RULE_FILES, (self.text.encode(), self.sql.encode()), strict=True))


def why_no_rules(fitted: Result) -> str | None:
    if fitted.subject:
        return "A subject's cluster depends on all its rows, so no rule on one row gives it."
    if Multinomial.family in fitted.families.values():
        return "A sparse matrix has no columns for a rule to test. The profiles name its terms."
    return None


def find_rules(fitted: Result, reading: Reading, labels: Ints, explanation: Explanation) -> Rules:
    """Grow a tree for the model's `labels` on some of the rows, and check it on the others."""
    if reason := why_no_rules(fitted):
        raise InputError(reason)
    table, weights = reading.table.as_given().as_written(), weights_or_ones(fitted, reading)
    rows = np.flatnonzero(weights > 0)
    rows = rows[sample_positions(len(rows), _MOST_ROWS, 0)]
    weights, labels = weights[rows], labels[rows]
    # A row with a frequency stands for several, of which only some are held out.
    counted = weights if fitted.summary.weight_kind == "frequency" else np.ones(len(rows))
    repeats = np.ceil(counted).astype(np.int64)
    held = fixed_draws().binomial(repeats, _HELD_OUT)
    checking = weights * held / repeats
    members = np.eye(fitted.model.n_clusters)[labels] * (weights - checking)[:, None]
    nominal = {n for n, family in fitted.families.items() if family in ("categorical", "logistic")}
    candidates = _candidates(fitted, table, explanation)
    found = {name: rule_column(table, name, rows, name in nominal) for name in candidates}
    price = members.sum() * max(_WORTHWHILE, 1.1 / max(1, (repeats - held).sum()))
    rules, agreeing = [], 0.0
    for path, leaf in grow(list(filter(None, found.values())), members, price).leaves():
        k, tests = int(leaf.counts.argmax()), [_sql(split) for split, passed in path if passed]
        agreeing += checking[leaf.rows] @ (labels[leaf.rows] == k)
        share = float(weights[leaf.rows].sum() / weights.sum())
        rules.append(Rule(fitted.cluster_names[k], _conditions(path), tests, share))
    agreement = float(agreeing / checking.sum()) if held.any() else None
    unusable = [name for name, column in found.items() if column is None]
    names = fitted.cluster_names
    return Rules(rules, agreement, int(held.sum()), names, unusable, _selection(table.given))


def _candidates(fitted: Result, table: Table, explanation: Explanation) -> list[str]:
    """The most telling columns, the covariates and the predictors, as the user's table has them."""
    names = [explanation.columns[j] for j in explanation.ranking[:_MOST_COLUMNS]]
    names += fitted.model.prior.design.columns if isinstance(fitted.model.prior, Logit) else []
    names += fitted.schema.arrangement.columns if fitted.schema.arrangement else []
    return [*table.amendments(name).get("indicators", [name]) for name in names]


def _selection(names: Sequence[str]) -> str:
    """All columns. One that is called cluster makes way, as in `clustered.csv`."""
    taken, alias = [name.lower() for name in names], "cluster"
    while alias in taken:
        alias += "_input"
    listing = (identifier(name) + f" AS {alias}" * (name.lower() == "cluster") for name in names)
    return ", ".join(listing) if "cluster" in taken else "data.*"


def _sql(split: Split) -> str:
    column = split.column
    if split.levels:
        literals = (*column.literals[level] for level in sorted(split.levels))
        return f"{column.sql} IN ({', '.join(literals)})"
    if math.isinf(split.threshold):
        return f"{column.sql} IS NOT NULL"
    return f"{column.sql} {'<' if split.below else '>='} {value_sql(split.threshold, column.dated)}"


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return printable(json.dumps(value, ensure_ascii=False))
    return number_text(value) if isinstance(value, float) else str(value)


def _conditions(path: Path) -> list[str]:
    """One condition for each column that the path tests."""
    conditions = []
    for column in dict.fromkeys(split.column for split, _ in path):
        steps = [(split, passed) for split, passed in path if split.column is column]
        words = _levels_in_words(steps) if column.levels else _range_in_words(steps)
        takes_missing = words and not any(passed for _, passed in steps)
        ending = ", or is missing" if takes_missing else ""
        conditions.append(f"{_shown(column.name)} is {words or 'missing'}{ending}")
    return conditions


def _levels_in_words(steps: Sequence[tuple[Split, bool]]) -> str:
    levels = steps[0][0].column.levels
    barred = {*split.levels for split, passed in steps if not passed}
    if allowed := [split.levels - barred for split, passed in steps if passed]:
        return " or ".join(_shown(levels[i]) for i in sorted(frozenset.intersection(*allowed)))
    names = [_shown(levels[i]) for i in sorted(barred)]
    return ("neither " if names[1:] else "not ") + " nor ".join(names)


def _range_in_words(steps: Sequence[tuple[Split, bool]]) -> str:
    """Nothing, if no number lies in the range."""
    low = max((s.threshold for s, passed in steps if s.below != passed), default=-math.inf)
    high = min((s.threshold for s, passed in steps if s.below == passed), default=math.inf)
    dated = steps[0][0].column.dated
    words = ("on or after", "before") if dated else ("at least", "below")
    ends = zip(words, (low, high), strict=True)
    limits = [f"{word} {value_text(end, dated)}" for word, end in ends if math.isfinite(end)]
    return "" if low >= high else " and ".join(limits) or "not missing"
