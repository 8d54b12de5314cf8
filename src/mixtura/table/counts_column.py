"""The one column of a table that was given as a wide sparse matrix."""

from functools import cached_property

import polars as pl

from mixtura.arrays import Ints
from mixtura.errors import InputError
from mixtura.table.assumption import Assumption
from mixtura.table.cells import Numbers
from mixtura.table.column import Fills, TableColumn
from mixtura.table.sparse import COUNTS, TermCounts, TermMatrix

NOT_COLUMNS = (
    "This needs separate columns, not a wide sparse matrix. Make it dense, or fit a mixture."
)


class CountsColumn(TableColumn):
    """Its raw cells are the numbers of the matrix's rows. Files show each row's total."""

    @property
    def _terms(self) -> TermMatrix:
        assert self.conventions.terms is not None
        return self.conventions.terms

    def _inferred_kind(self) -> str:
        return COUNTS

    @cached_property
    def _written(self) -> Numbers:
        raise InputError(NOT_COLUMNS)

    @property
    def series(self) -> pl.Series:
        return pl.Series(self._terms.totals[self.raw])

    @cached_property
    def categories(self) -> TermCounts:
        return TermCounts(self._terms.codes[self.raw], self._terms)

    @cached_property
    def assumed(self) -> list[Assumption]:
        return []

    def filled(self, cells: pl.Series, rows: Ints, values: Fills) -> pl.Series:
        raise InputError("A sparse matrix has no missing cells to fill.")
