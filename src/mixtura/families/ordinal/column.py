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
MOST_STEPS, _MOST_LEVELS = 15, 200


@dataclass(frozen=True)
class Ordinal(Categorical):
    #: So many levels at the end, such as "not sure", lie off the scale.
    n_off: int = 0

    family = "ordinal"
    mixtcomp_names = ()
    lumpy = False
    takes_settings = True

    @classmethod
    def suits(cls, table: Table, name: str) -> bool:
        """Two levels are in order as they are. Numbers with wide gaps between them are codes,
        unless they rise by one factor, as dilutions do."""
        if not (super().suits(table, name) and table.ordered(name)):
            return False
        if table.kind(name) != "number":
            return 2 < len(table.categories(name).levels) - len(table.off_scale(name)) <= MOST_STEPS
        distinct = np.unique(exact_values(table.numbers(name)))
        if len(distinct) <= 2:
            return False
        scales = [distinct, np.log(distinct)] if distinct[0] > 0 else [distinct]
        steps = min(np.ptp(values) / np.diff(values).min() for values in scales)
        return bool(steps < min(MOST_STEPS, len(distinct) + 2))

    @classmethod
    def learn(cls, table: Table, name: str, weights: Floats | None, settings: str) -> Self:
        """`settings` lists the levels from the lowest, as in "low,medium,high,(no idea)"."""
        column = super().learn(table, name, weights, "")
        place = f"{table.source}, column {quoted(name)}"
        if len(column.levels) > _MOST_LEVELS:
            raise InputError(
                f"{place}: an ordinal column takes at most {_MOST_LEVELS} levels.", column=name
            )
        if not settings and len(column.levels) > 2 and not table.ordered(name):
            example = Option("families", f"ordinal:{','.join(column.levels[:8])}", name)
            text = f"{place}: the order of its levels is not known. List them from the lowest: "
            raise InputError(text, example, ".", column=name)
        given = list(map(level_key, re.split("<" if "<" in settings else ",", settings)))
        off = {*table.off_scale(name), *(a for a in column.levels if level_key(f"({a})") in given)}
        steps = [level for level in column.levels if level not in off or level_key(level) in given]
        if settings:
            if absent := [level for level in steps if level_key(level) not in given]:
                raise InputError(
                    f"{place}: the order lacks {listed(map(quoted, absent))}. List every level, "
                    "with any that lies off the scale in parentheses.",
                    column=name,
                )
            steps.sort(key=lambda level: given.index(level_key(level)))
        others = [level for level in column.levels if level not in steps]
        return replace(column, levels=(*steps, *others), n_off=len(others) if steps else 0)

    @property
    def n_steps(self) -> int:
        return len(self.levels) - self.n_off

    def variants(self, table: Table, weights: Floats | None) -> list[Self]:
        return []

    def features(self, cells: Categories) -> Floats:
        return np.where(cells.missing | (cells.codes >= self.n_steps), np.nan, cells.codes)[:, None]
