"""Columns that would mislead a clustering, each with its reason."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Floats
from mixtura.columns.redundancy import redundant_columns
from mixtura.columns.survey import bookkeeping
from mixtura.columns.ties import sample_of
from mixtura.errors import InputError
from mixtura.families import FAMILIES
from mixtura.families.categorical import Categorical
from mixtura.families.numeric import exact_values, whole
from mixtura.findings import Finding
from mixtura.table import MAX_LEVELS, Table

_FEWEST_ROWS = 8
#: A finding's kind and its words; None for a column that stays.
Reason = tuple[str, str] | None
_EMPTY, _ROW_NUMBERS = ("empty", "empty"), ("row_numbers", "row numbers")
_NAMING = ("row_numbers", "identifier")
_NAMES_A_KEY = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)($|[\W_]))|[a-z](Id|ID)$")
_NAMES_A_NUMBER = re.compile(r"(?i)(^|[\W_])(no|nr|number|key|code|ref|serial|phone|row)\.?$")
#: What frames call their index when they save it.
_NAMES_AN_INDEX = re.compile(r"(?i)__index_level_\d+__|unnamed: 0|level_0|(row[\W_]?)?index")


class Screening(NamedTuple):
    used: list[str]
    left_out: dict[str, Finding]

    @property
    def identifiers(self) -> list[str]:
        """Those left out that name their rows."""
        return [name for name, reason in self.left_out.items() if reason.kind in _NAMING]


def screen(table: Table, keep: Collection[str] = ()) -> Screening:
    """Sort the columns. Those in `keep` are used whatever they hold."""
    reasons = {name: _reason(table, name) for name in table.names if name not in keep}
    for name in (each for each in bookkeeping(table.names) if each in reasons):
        naming = (why := reasons[name]) and why[0] in _NAMING
        reasons[name] = why if naming else ("bookkeeping", "the export's own bookkeeping")
    left_out = {name: Finding.of(*why, column=name) for name, why in reasons.items() if why}
    for name in table.names[len(table.given) :]:
        for member in table.amendments(name)["indicators"]:
            text = f'a level of "{name}"'
            left_out[member] = Finding.of("indicator", text, column=member, others=(name,))
    if len(left_out) == len(table.names):
        # Numbers that are all there is must be what the user wants clustered.
        numbers = [n for n in Screening([], left_out).identifiers if table.kind(n) == "number"]
        left_out = {name: why for name, why in left_out.items() if name not in numbers}
    left_out |= redundant_columns(table, [n for n in table.names if n not in left_out], keep)
    if not (used := [name for name in table.names if name not in left_out]):
        listing = "; ".join(f'"{name}" is {left_out[name].worded()}' for name in list(left_out)[:8])
        rows = "1 sample (row)" if table.n_rows == 1 else f"{table.n_rows} rows"
        raise InputError(
            f"{table.source} has {rows} and no column to cluster on: {listing}. "
            "Name a family for a column to use it all the same."
        )
    return Screening(used, {name: left_out[name] for name in table.names if name in left_out})


def identifiers_among(table: Table, names: Collection[str]) -> list[str]:
    """Of columns that play no part in a fit, and may hold anything, those that name their rows."""
    found = []
    for name in names:
        with suppress(InputError):
            found += [name] if (why := _reason(table, name)) and why[0] in _NAMING else []
    return found


def with_new_identifiers(table: Table, known: Sequence[str], fitted: Collection[str]) -> list[str]:
    """Those of a fit, and any among the columns of new rows that the fit did not have."""
    others = set(table.given) - set(fitted)
    found = {*known, *identifiers_among(sample_of(table), others)}
    found |= {name for name in others if _NAMES_A_KEY.search(name)}
    return [name for name in table.given if name in found]


def _identifier(evidence: str) -> Reason:
    return "identifier", f"an identifier ({evidence})"


def _reason(table: Table, name: str) -> Reason:
    if _NAMES_AN_INDEX.fullmatch(name):
        distinct = table.original([name]).n_unique() == table.n_rows
        if name.startswith("__") or (distinct and table.rules([name])[name].get("whole")):
            return _identifier("a frame's index")
    if table.kind(name) not in ("number", "date"):
        return _text_reason(table, name)
    cells = table.numbers(name)
    if cells.missing.all():
        return _EMPTY
    values = exact_values(cells)
    if cells.bounds is not None and cells.intervals.any():
        alike = not len(values) and len(np.unique(cells.bounds[cells.intervals], axis=0)) == 1
        return ("constant", "constant") if alike else None
    if values.min() == values.max():
        return "constant", f"constant (always {table.show(name, values[0])})"
    return _numeric_reason(name, values) if table.kind(name) == "number" and whole(values) else None


def _numeric_reason(name: str, values: Floats) -> Reason:
    if len(values) < _FEWEST_ROWS and not _NAMES_A_KEY.search(name):
        return None
    distinct = np.unique(values)
    repeats, gaps, steps = len(values) - len(distinct), np.diff(distinct), np.diff(values)
    if (steps == steps[0]).all():
        return _ROW_NUMBERS
    if _NAMES_A_KEY.search(name) and len(distinct) > min(100, len(values) / 5):
        return _identifier(f"by its name, and {len(distinct):,} distinct values")
    if _NAMES_A_NUMBER.search(name) and repeats <= 0.02 * len(values) and distinct[0] >= 0:
        return _identifier("by its name, and no repeated values")
    # Measurements that fall on neighbouring whole numbers fall on the same one half as often.
    neighbours = int((gaps == 1).sum())
    if (neighbours >= 20 and repeats <= neighbours / 20) or (not repeats and (gaps == 1).all()):
        ordered = (steps >= 0).all() or (steps <= 0).all()
        return _ROW_NUMBERS if ordered else _identifier("close whole numbers that never repeat")
    if repeats <= 0.02 * len(values) and _random_keys(distinct):
        return _identifier("long whole numbers, spread evenly")
    return None


def _random_keys(distinct: Floats) -> bool:
    """Long numbers with no more shape than uniform draws have, by their ranks and their gaps."""
    n = len(distinct)
    if n < 50 or distinct[0] < 0 or np.median(distinct) < 1e5:
        return False
    positions = (distinct - distinct[0]) / (distinct[-1] - distinct[0])
    kolmogorov = np.abs(positions - np.linspace(0, 1, n)).max() * np.sqrt(n)
    greenwood = ((np.diff(positions) ** 2).sum() * (n - 1) - 2) * np.sqrt(n) / 2
    return bool(kolmogorov < 1.7 and greenwood < 4)


def _text_reason(table: Table, name: str) -> Reason:
    if any(
        kind.suits(table, name) for kind in FAMILIES.values() if not issubclass(kind, Categorical)
    ):
        return None
    cells = table.categories(name)
    codes, counts = np.unique(cells.codes[~cells.missing], return_counts=True)
    if not len(codes):
        return _EMPTY
    levels = [cells.levels[code] for code in codes[:1000] if code < len(cells.levels)]
    if len(codes) == 1:
        return "constant", f"constant (always {levels[0]})" if levels else "constant"
    observed, single = int(counts.sum()), int((counts == 1).sum())
    wordy = bool(levels) and np.mean([level.count(" ") for level in levels]) >= 3
    if wordy and single >= _FEWEST_ROWS and single > len(codes) / 2:
        return "free_text", "free text"
    if single == observed > 3 or (len(codes) >= _FEWEST_ROWS and len(codes) > 0.6 * observed):
        return _identifier(f"{len(codes):,} distinct values in {observed:,} cells")
    if _NAMES_A_KEY.search(name) and len(codes) > max(_FEWEST_ROWS, observed / 5):
        return _identifier(f"by its name, and {len(codes):,} distinct values")
    if len(codes) > MAX_LEVELS:
        return "many_levels", f"text with more than {MAX_LEVELS:,} levels"
    return None
