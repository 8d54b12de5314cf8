"""A categorical column that stands for several columns of 0 and 1, and is in no file."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from mixtura.arrays import Ints
from mixtura.table.cells import MISSING, Categories, Numbers
from mixtura.table.column import Fills, TableColumn
from mixtura.table.conventions import Conventions


class IndicatorColumn(TableColumn):
    """Its levels come from the `members`. Its raw cells are blank, except those filled in."""

    def __init__(
        self, conventions: Conventions, position: int, members: Sequence[TableColumn]
    ) -> None:
        super().__init__(conventions, position)
        self.members = members

    def _inferred_kind(self) -> str:
        return "category"

    @cached_property
    def _written(self) -> Numbers:
        return Numbers(np.full(len(self.raw), np.nan))

    @cached_property
    def categories(self) -> Categories:
        """Where no indicator is set and some are missing, the cell is the set of those."""
        levels = list(self.stored["indicators"].values())
        values = np.column_stack([member.numbers.values for member in self.members])
        if "other" in self.stored:
            levels.append(self.stored["other"])
            values = np.column_stack([values, np.full(len(values), np.nan)])
        chosen = values == 1
        possible = np.where(chosen.any(axis=1, keepdims=True), chosen, np.isnan(values))
        counts = possible.sum(axis=1)
        codes = np.where(counts == 1, possible.argmax(axis=1), MISSING).astype(np.int32)
        doubtful = (counts > 1) & (counts < len(levels))
        patterns, which = np.unique(possible[doubtful], axis=0, return_inverse=True)
        codes[doubtful] = len(levels) + which.ravel()
        given = self.series.cast(pl.String).cast(pl.Enum(levels), strict=False).to_physical()
        codes[given.is_not_null().to_numpy()] = given.drop_nulls().to_numpy()
        sets = tuple(tuple(np.flatnonzero(pattern).tolist()) for pattern in patterns)
        return Categories(codes, tuple(levels), sets)

    def filled(self, cells: pl.Series, rows: Ints, values: Fills) -> pl.Series:
        return cells.cast(pl.String).clone().scatter(rows, pl.Series(list(values)))
