"""Reading one row quickly, for a program that predicts for one request at a time.

A table costs milliseconds to read, however short it is. A row needs none if its numbers are numbers
and its levels are spelled as in the model. Each level is read once, by the usual rules, and is then
looked up. Any other row is left to be read as a table.
"""

from functools import cached_property
from typing import Any

import numpy as np

from mixtura.columns.schema import Schema
from mixtura.engine.logit import Logit
from mixtura.engine.model import Model
from mixtura.engine.prediction import Reading
from mixtura.families.base import Column
from mixtura.families.categorical import Categorical
from mixtura.families.numeric import NumericColumn
from mixtura.table import Cells, Numbers, as_table
from mixtura.table.column import INEXACT
from mixtura.table.spelling import number_text

#: The entries of a rule that only say how numbers are written as text, and so change no number.
_NOTATION = {"kind", "decimal", "prefix", "suffix", "fraction", "whole", "below", "above"}
_NUMPY = (np.float64, np.float32, np.int64, np.int32, np.bool_)


class RowReader:
    def __init__(self, model: Model, schema: Schema) -> None:
        self._model, self._rules = model, schema.rules
        self._arranged = schema.arrangement is not None
        self._stand_in = as_table(np.zeros((1, 1)))

    def read(self, data: Any) -> Reading | None:
        """None unless `data` is one such row. The reading's table gives only the number of rows."""
        record = _record(data)
        if not record or self._arranged or isinstance(self._model.prior, Logit):
            return None
        cells = {}
        for column in self._model.columns:
            cell = self._cell(column, record[column.name]) if column.name in record else None
            if cell is None:
                return None
            cells[column.name] = cell
        blocks = [[cells[column.name] for column in block.columns] for block in self._model.blocks]
        return Reading(self._model, self._stand_in, blocks, {}, 1)

    def _cell(self, column: Column, value: Any) -> Cells | None:
        if column.name in self._levels:
            if value is None or value != value:
                value = ""
            text = number_text(value) if type(value) is float else str(value)
            return self._levels[column.name].get(text)
        rule = self._rules.get(column.name, {})
        as_given = rule.get("kind") == "number" and rule.keys() <= _NOTATION
        if not (as_given and isinstance(column, NumericColumn)) or isinstance(value, str | bool):
            return None
        cell, outside = column.supported(Numbers(np.array([value], dtype=float)))
        return None if len(outside) else cell

    @cached_property
    def _levels(self) -> dict[str, dict[str, Cells]]:
        """For categorical columns, the cell that each level, and a blank, is read as."""
        known: dict[str, dict[str, Cells]] = {}
        for column in self._model.columns:
            rule = self._rules.get(column.name, {})
            if not isinstance(column, Categorical) or rule.keys() & {"labels", "indicators"}:
                continue
            texts = ["", *(("False", "True") if rule.get("boolean") else column.levels)]
            if rule.get("kind") not in ("text", "category"):
                # How any other number is read may depend on the rest of its row.
                texts = ["", *filter(str.isdecimal, texts)]
            cells, outside = column.read(as_table({column.name: texts}, rules={column.name: rule}))
            places = set(range(len(texts))) - set(outside)
            known[column.name] = {texts[i]: cells.take(slice(i, i + 1)) for i in places}
        return known


def _record(data: Any) -> dict[str, Any] | None:
    """The cells of a lone record or of columns of length 1, if all are text, numbers or None."""
    if isinstance(data, list) and len(data) == 1:
        data = data[0]
    elif isinstance(data, dict) and all(type(v) is list and len(v) == 1 for v in data.values()):
        data = {name: cells[0] for name, cells in data.items()}
    if type(data) is not dict:
        return None
    record = {name: v.item() if isinstance(v, _NUMPY) else v for name, v in data.items()}
    return record if all(map(_is_simple, record.values())) else None


def _is_simple(value: Any) -> bool:
    # NaN, a missing cell, passes this test too.
    is_exact = type(value) in (bool, int, float) and not abs(value) >= INEXACT
    return is_exact or value is None or isinstance(value, str)
