"""Cells that carry all the visits of their row's subject."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Bools, Floats, Ints, Rows
from mixtura.table import Categories, Numbers
from mixtura.table.arranged import runs_from


class Visits(NamedTuple):
    """The visits that have a response and all their terms, subject by subject."""

    sizes: Ints  #: (U,)
    design: Floats  #: (p, N)
    responses: Floats  #: (N,), numbers or the codes of levels
    #: (N, 2), as in `Numbers`. The response of such a visit is only its middle, or its limit.
    bounds: Floats | None = None

    @property
    def starts(self) -> Ints:
        return self.sizes.cumsum() - self.sizes

    def rows_of(self, subjects: Ints) -> Ints:
        return runs_from(self.starts[subjects], self.sizes[subjects])

    def of(self, subjects: Ints) -> Visits:
        visits, sizes = self.rows_of(subjects), self.sizes[subjects]
        bounds = None if self.bounds is None else self.bounds[visits]
        return Visits(sizes, self.design.take(visits, axis=1), self.responses[visits], bounds)

    @property
    def exact(self) -> Bools:
        return (
            np.ones(len(self.responses), bool)
            if self.bounds is None
            else np.isnan(self.bounds[:, 0])
        )

    def counts(self, marked: Bools) -> Ints:
        """How many of each subject's visits are marked."""
        return self.sums(marked * 1.0).astype(np.intp)

    def sums(self, values: Floats) -> Floats:
        """From (..., N) to (..., U)."""
        if (visited := self.sizes > 0).all():
            single = len(self.sizes) == len(self.responses)
            return values if single else np.add.reduceat(values, self.starts, axis=-1)
        sums = np.zeros((*values.shape[:-1], len(visited)))
        sums[..., visited] = self._replace(sizes=self.sizes[visited]).sums(values)
        return sums


class Links(NamedTuple):
    """Some rows, without the padding; and which of the subjects gathered for them each one is."""

    rows: slice
    subjects: Rows


@dataclass(frozen=True)
class Histories:
    """For each of some rows: its subject among the `visits`, and its own terms."""

    visits: Visits
    subjects: Ints  #: (n,)
    design: Floats  #: (n, p), with the mean for a blank
    #: Whether rows are visits, many of which have the same subject.
    by_visit: bool
    #: (n,), if any visit is an interval: the row's place among its subject's such visits, or −1.
    ranks: Ints | None

    def take(self, rows: Rows) -> Self:
        ranks = None if self.ranks is None else self.ranks[rows]
        return replace(self, subjects=self.subjects[rows], design=self.design[rows], ranks=ranks)

    def gathered(self) -> tuple[Visits, Links]:
        rows = slice(len(self.subjects))
        if not self.by_visit:
            return self.visits.of(self.subjects), Links(rows, slice(None))
        distinct, places = np.unique(self.subjects, return_inverse=True)
        return self.visits.of(distinct), Links(rows, places)


@dataclass(frozen=True, kw_only=True)
class VisitedNumbers(Numbers):
    histories: Histories

    def take(self, rows: Rows) -> Self:
        own = Numbers(self.values, self.bounds).take(rows)
        return replace(self.holding(own), histories=self.histories.take(rows))

    def without(self, cells: Bools) -> Self:
        return self.holding(Numbers(self.values, self.bounds).without(cells))

    def holding(self, own: Numbers) -> Self:
        """With other values in the rows themselves."""
        return replace(self, values=own.values, bounds=own.bounds)


@dataclass(frozen=True, kw_only=True)
class VisitedLevels(Categories):
    histories: Histories

    def take(self, rows: Rows) -> Self:
        return replace(self, codes=self.codes[rows], histories=self.histories.take(rows))

    def holding(self, own: Categories) -> Self:
        return replace(self, codes=own.codes)


Visited = VisitedNumbers | VisitedLevels
