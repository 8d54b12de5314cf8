"""Which class reads a column, and reading columns again by stored rules."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from mixtura.errors import InputError
from mixtura.table import amendments, codebook
from mixtura.table.column import NumberColumn, TableColumn, TemporalColumn
from mixtura.table.conventions import Conventions, Rule
from mixtura.table.counts_column import CountsColumn
from mixtura.table.dates import FORMS, ORDERS
from mixtura.table.indicator_column import IndicatorColumn
from mixtura.table.sparse import COUNTS
from mixtura.table.spelling import name_key, quoted
from mixtura.table.text_column import TextColumn

_KINDS = ("number", "date", "category", "text", "empty", COUNTS)
_CHOICES = {"kind": _KINDS, "decimal": (".", ","), "dates": tuple(ORDERS), "form": FORMS}


def column_at(conventions: Conventions, position: int) -> TableColumn:
    raw = conventions.columns[position]
    if conventions.terms is not None:
        return CountsColumn(conventions, position)
    if members := conventions.rules.get(position, {}).get("members"):
        return IndicatorColumn(conventions, position, [column_at(conventions, m) for m in members])
    if isinstance(raw, np.ndarray) or raw.dtype.is_numeric():
        return NumberColumn(conventions, position)
    if raw.dtype.is_temporal():
        return TemporalColumn(conventions, position)
    return TextColumn(conventions, position)


def reread(
    conventions: Conventions, columns: Mapping[str, TableColumn], rules: Mapping[str, Rule]
) -> tuple[Conventions, dict[str, TableColumn]]:
    """The columns under these rules, and a new one for each rule that joins indicators."""
    raws, stored = list(conventions.columns), dict(conventions.rules)
    positions = {name: column.position for name, column in columns.items()}
    # A rule may spell its column's name in another way. `places` goes by the rules' spelling.
    by_key = {name_key(name): name for name in rules if name not in columns}
    places: dict[str, int] = {}
    for name, position in positions.items():
        if (known := name if name in rules else by_key.get(name_key(name))) is not None:
            places[known] = position
            old_rule, rule = stored.get(position, {}), _checked(known, rules[known])
            raws[position], rule = codebook.matched(raws[position], old_rule, rule)
            stored[position] = {} if rule.get("kind") == "empty" else rule
    for name, rule in rules.items():
        if isinstance(rule, Mapping) and "indicators" in rule:
            indicators = _checked(name, rule)["indicators"]
            members = [places.get(member, positions.get(member)) for member in indicators]
            if None not in members:
                if name not in places:
                    places[name] = positions[name] = len(raws)
                    raws.append(pl.repeat(None, len(raws[0]), dtype=pl.String, eager=True))
                stored[places[name]] = {**rule, "members": members}
    conventions = replace(conventions, columns=raws, rules=stored)
    # A column whose rule stays as it was keeps all that has been read of it.
    return conventions, {
        name: old
        if (old := columns.get(name)) and old.stored == stored.get(position, {})
        else column_at(conventions, position)
        for name, position in positions.items()
    }


def _checked(name: str, rule: object) -> Rule:
    """A stored rule, once it is known to be sound. Keys from later releases are let through."""
    if isinstance(rule, Mapping) and isinstance(missing := rule.get("missing", []), list | tuple):
        texts = [*missing, rule.get("prefix", ""), rule.get("suffix", "")]
        labels = rule.get("labels", {})
        texts += [*labels, *labels.values()] if isinstance(labels, Mapping) else [None]
        chosen = all(rule[key] in choices for key, choices in _CHOICES.items() if key in rule)
        numbers = [rule.get(key, 0) for key in ("last_year", "below", "above", "cut")]
        typed = all(isinstance(n, int | float) for n in numbers) and amendments.are_sound(rule)
        if chosen and typed and all(isinstance(text, str) for text in texts):
            return rule
    raise InputError(
        f"The stored rule for column {quoted(name)} is damaged. Fit the model again.",
        kind="damaged_rule",
        column=name,
    )
