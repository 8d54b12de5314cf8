"""What the structure of a questionnaire adds to a column's rule. `columns/survey.py` finds it.

ticked       a blank says no
gate         the column and its levels for which this question was not asked
skipped      what is written there, if not a blank; a model takes it for missing
indicators   the 0/1 columns that this one stands for, each with its level
other        the level of a row in which none of them is set
scale        the labels in order, from `columns/batteries.py`. It changes no cell, so `entries_of`
             leaves it out
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mixtura.table.cells import MISSING, Categories, Cells, Numbers
from mixtura.table.spelling import level_key, number_text

_KEYS = ("ticked", "gate", "skipped", "indicators", "other")
NOT_TICKED = "not ticked"


def entries_of(rule: Mapping[str, Any]) -> dict[str, Any]:
    return {key: rule[key] for key in _KEYS if key in rule}


def are_sound(rule: Mapping[str, Any]) -> bool:
    gate, indicators = rule.get("gate", ["", ""]), rule.get("indicators", {})
    if not (isinstance(gate, list) and gate[1:] and isinstance(indicators, Mapping)):
        return False
    if "members" in rule:
        return False  # Only a table knows where those columns stand.
    if not isinstance(scale := rule.get("scale", []), list):
        return False
    texts = *gate, *scale, *indicators.values(), rule.get("skipped", ""), rule.get("other", "")
    return all(isinstance(text, str) for text in texts)


def applied(cells: Cells, rule: Mapping[str, Any], kind: str) -> Cells:
    if rule.get("ticked"):
        if isinstance(cells, Numbers):
            return Numbers(np.where(cells.missing, 0, cells.values), cells.bounds)
        return _with_blank_level(cells, "0" if kind == "number" else NOT_TICKED)
    if "skipped" not in rule:
        return cells
    key = level_key(rule["skipped"])
    if isinstance(cells, Numbers):
        return cells.without((cells.values == 0) & (key == number_text(0)))
    codes = [code for code, level in enumerate(cells.levels) if level_key(level) == key]
    return cells.without(np.isin(cells.codes, codes))


def _with_blank_level(cells: Categories, level: str) -> Categories:
    if level in cells.levels:
        codes = np.where(cells.missing, cells.levels.index(level), cells.codes)
        return Categories(codes, cells.levels, cells.sets)
    sets = tuple(tuple(code + 1 for code in members) for members in cells.sets)
    return Categories(cells.codes - MISSING, (level, *cells.levels), sets)
