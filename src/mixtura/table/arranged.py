"""A table's rows as the visits of subjects, with the terms that their means depend on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Bools, Floats, Ints, Rows
from mixtura.table.cells import Cells, Numbers


class Axis(NamedTuple):
    """A term, which enters as (value − centre) / scale and then lies within ± `reach`."""

    name: str
    centre: float
    scale: float
    reach: float

    def scaled(self, values: Floats) -> Floats:
        return (values - self.centre) / self.scale

    def unscaled(self, scaled: Floats) -> Floats:
        return self.centre + self.scale * scaled


class Shift(NamedTuple):
    """What the terms add to a column in each row, or to its logarithm."""

    amounts: Floats
    logged: bool

    def added(self, values: Floats, rows: Rows) -> Floats:
        """`values` is (..., rows)."""
        return values * np.exp(self.amounts[rows]) if self.logged else values + self.amounts[rows]

    def taken_off(self, cells: Numbers) -> Numbers:
        back, every = self._replace(amounts=-self.amounts), slice(None)
        bounds = None if cells.bounds is None else back.added(cells.bounds.T, every).T
        return Numbers(back.added(cells.values, every), bounds)


@dataclass(frozen=True)
class Grouping:
    """Which rows belong together. Subjects are numbered in the order in which they first appear."""

    owners: Ints  #: (N,)

    @cached_property
    def order(self) -> Ints:
        return np.argsort(self.owners, kind="stable")

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.owners)

    @cached_property
    def starts(self) -> Ints:
        """Where each subject's rows begin in `order`."""
        return self.sizes.cumsum() - self.sizes

    @property
    def firsts(self) -> Ints:
        return self.order[self.starts]

    def rows_of(self, subjects: Ints) -> Ints:
        return self.order[runs_from(self.starts[subjects], self.sizes[subjects])]

    def highest(self, values: Floats) -> Ints:
        """Each subject's first row among those with its highest value."""
        tops = np.maximum.reduceat(values[self.order], self.starts)[self.owners]
        rows = np.where(values == tops, np.arange(len(values)), len(values))
        return np.minimum.reduceat(rows[self.order], self.starts)


def runs_from(starts: Ints, lengths: Ints) -> Ints:
    """The runs of consecutive numbers with these starts and lengths, end to end."""
    return np.arange(lengths.sum()) + (starts - lengths.cumsum() + lengths).repeat(lengths)


@dataclass(frozen=True, eq=False)
class Arranged:
    """Arrays have an item for each of the N rows as given. Without a `subject`, each is its own."""

    subject: str | None
    grouping: Grouping
    #: The columns that change from visit to visit, and those that a regression models.
    varying: frozenset[str]
    regressed: frozenset[str]
    #: For some columns, the cells that are gross outliers, and count as blank.
    far_cells: Mapping[str, Bools] = field(default_factory=dict)
    time: Axis | None = None
    #: The last `n_shared` terms have the same slopes in all clusters.
    terms: tuple[Axis, ...] = ()
    n_shared: int = 0
    #: (N, 1 + terms): the time and the terms, scaled; NaN where one is blank.
    design: Floats = field(default_factory=lambda: np.empty((0, 1)))
    #: What is taken off some columns' numbers.
    shifts: Mapping[str, Shift] = field(default_factory=dict)
    #: Whether the table has a row for each visit, and not for each subject.
    by_visit: bool = False
    #: What `seen` has given, for each column and reading of it.
    cache: dict[object, Cells] = field(default_factory=dict, init=False)

    @cached_property
    def for_visits(self) -> Arranged:
        return replace(self, by_visit=True) if self.subject else self

    def seen(self, name: str, cells: Cells) -> Cells:
        """A whole column as a model sees it. A subject has its first known cell in all its rows.

        Of varying numbers, the one furthest from the median stands for the subject, so that a
        test for gross outliers meets it.
        """
        if isinstance(cells, Numbers) and name in self.shifts:
            return self.shifts[name].taken_off(cells)
        if isinstance(cells, Numbers) and name in self.far_cells:
            cells = cells.without(self.far_cells[name])
        if self.subject is None or (self.by_visit and name in self.varying):
            return cells
        merits = ~cells.missing * 1.0
        if isinstance(cells, Numbers) and name in self.varying and not cells.incomplete.all():
            merits += np.nan_to_num(np.abs(cells.values - np.nanmedian(cells.values)))
        return cells.take(self.grouping.highest(merits)[self.grouping.owners])
