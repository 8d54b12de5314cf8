"""The two forms in which a column's cells reach a model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mixtura.arrays import Bools, Floats, Ints, Rows

MISSING = -1


@dataclass(frozen=True)
class Numbers:
    """A numeric column. Dates and times are numbers too.

    Attributes
    ----------
    values : (n,) float64
        NaN where the cell is missing or an interval. May be a view of the caller's array.
    bounds : (n, 2) float64, or None when no cell is an interval
        Both ends included; NaN outside interval cells. `<b` and `>a` end one float short of the
        limit, so that a count excludes it.
    """

    values: Floats
    bounds: Floats | None = None

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Rows) -> Self:
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self
        return type(self)(self.values[rows], None if self.bounds is None else self.bounds[rows])

    @cached_property
    def landmarks(self) -> Ints:
        """The rows that first hold the minimum, the maximum and 0, as far as these occur."""
        # One pass over a column of a row-major array costs more than a copy and three over that.
        values = np.ascontiguousarray(self.values)
        if len(values) and not np.isnan(values[least := values.argmin()]):
            rows = [least, values.argmax()]
        else:
            ends = (values == end.reduce(values, initial=np.nan) for end in (np.fmin, np.fmax))
            rows = [at_end.argmax() for at_end in ends if at_end.any()]
        if rows and values[rows[0]] <= 0 and values[zero := (values == 0).argmax()] == 0:
            rows.append(zero)
        return np.array(rows, dtype=np.intp)

    @cached_property
    def extent(self) -> Floats:
        """The least and the greatest exact value; NaN if there is none."""
        return self.values[self.landmarks[:2]] if len(self.landmarks) else np.full(2, np.nan)

    @cached_property
    def glimpse(self) -> frozenset[float]:
        """The exact values in the first 24 rows: a cheap test of whether it is continuous."""
        return frozenset(value for value in self.values[:24].tolist() if value == value)

    @cached_property
    def tally(self) -> tuple[Floats, Ints]:
        """The distinct exact values in order, and how often each occurs."""
        return np.unique(self.values[~self.incomplete], return_counts=True)

    @cached_property
    def fractional(self) -> bool:
        """Whether the `glimpse` shows a fraction."""
        return not all(map(float.is_integer, self.glimpse))

    @property
    def incomplete(self) -> Bools:
        return np.isnan(self.values)

    @property
    def intervals(self) -> Bools:
        if self.bounds is None:
            return np.zeros(len(self), dtype=bool)
        return ~np.isnan(self.bounds[:, 0])

    @property
    def missing(self) -> Bools:
        return self.incomplete & ~self.intervals

    def without(self, cells: Bools) -> Self:
        """The same column with the given cells missing."""
        bounds = None if self.bounds is None else np.where(cells[:, None], np.nan, self.bounds)
        return type(self)(np.where(cells, np.nan, self.values), bounds)


@dataclass(frozen=True)
class Categories:
    """A column of levels, or of any text that a family parses for itself.

    Attributes
    ----------
    codes : (n,) int32
        `MISSING`, an index into `levels`, or `len(levels)` plus an index into `sets`.
    levels : tuple of str
    sets : tuple of tuple of int
        The distinct set-valued cells, as indices into `levels`.
    """

    codes: Ints
    levels: tuple[str, ...]
    sets: tuple[tuple[int, ...], ...] = ()

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Rows) -> Self:
        return replace(self, codes=self.codes[rows])

    @property
    def incomplete(self) -> Bools:
        return self.missing | (self.codes >= len(self.levels))

    @property
    def missing(self) -> Bools:
        return self.codes == MISSING

    def without(self, cells: Bools) -> Self:
        """The same column with the given cells missing."""
        return replace(self, codes=np.where(cells, MISSING, self.codes))


type Cells = Numbers | Categories
