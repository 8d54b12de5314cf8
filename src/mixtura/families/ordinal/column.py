"""A column of ordered levels."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mixtura.arrays import Floats
from mixtura.errors import InputError
from mixtura.families.categorical import Categorical
from mixtura.families.numeric import exact_values
from mixtura.findings import Option
from mixtura.table import Table, level_key
from mixtura.table.cells import Categories
from mixtura.table.spelling import listed, quoted

#: The most steps of a scale that is tried unasked, and of any.
_MOST_STEPS, _MOST_LEVELS = 15, 200


@dataclass(frozen=True)
class Ordinal(Categorical):
    family = "ordinal"
    mixtcomp_names = ()
    lumpy = False
    takes_settings = True

    @classmethod
    def suits(cls, table: Table, name: str) -> bool:
        """Two levels are in order as they are. Numbers with wide gaps between them are codes."""
        if not (super().suits(table, name) and table.ordered(name)):
            return False
        if table.kind(name) != "number":
            return 2 < len(table.categories(name).levels) <= _MOST_STEPS
        distinct = np.unique(exact_values(table.numbers(name)))
        steps = np.ptp(distinct) / np.diff(distinct).min() if len(distinct) > 2 else np.inf
        return bool(steps < min(_MOST_STEPS, len(distinct) + 2))

    @classmethod
    def learn(cls, table: Table, name: str, weights: Floats | None, settings: str) -> Self:
        """`settings` lists the levels from the lowest, as in "low,medium,high"."""
        column, place = (
            super().learn(table, name, weights, ""),
            f"{table.source}, column {quoted(name)}",
        )
        if len(column.levels) > _MOST_LEVELS:
            raise InputError(
                f"{place}: an ordinal column takes at most {_MOST_LEVELS} levels.", column=name
            )
        if not settings:
            if len(column.levels) > 2 and not table.ordered(name):
                example = Option("families", f"ordinal:{','.join(column.levels[:8])}", name)
                text = f"{place}: the order of its levels is not known. List them from the lowest: "
                raise InputError(text, example, ".", column=name)
            return column
        given = [level_key(each) for each in re.split("[<]" if "<" in settings else ",", settings)]
        if absent := [each for each in column.levels if level_key(each) not in given]:
            raise InputError(
                f"{place}: the order lacks {listed(map(quoted, absent))}.", column=name
            )
        return replace(
            column, levels=tuple(sorted(column.levels, key=lambda e: given.index(level_key(e))))
        )

    def variants(self, table: Table, weights: Floats | None) -> list[Self]:
        return []

    def features(self, cells: Categories) -> Floats:
        return np.where(cells.incomplete, np.nan, cells.codes)[:, None]
