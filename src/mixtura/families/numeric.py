"""What the families of numbers share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.errors import InputError
from mixtura.families.base import Column
from mixtura.table import Table
from mixtura.table.cells import Numbers

#: Sums of squares overflow beyond this.
LARGEST = 1e140
#: Whole numbers with no more distinct values than this are codes, scores or counts: no density
#: competes for them.
FEW_VALUES = 7
#: That limit for other even steps, such as 0, 0.5 and 1. More steps are a rounded measurement.
_FEW_STEPS = 5
#: So many values are enough to tell that a long column's step is too fine to matter.
_PROBED = 1000
_NO_ROWS = np.empty(0, dtype=np.intp)


@dataclass(frozen=True)
class NumericColumn(Column):
    #: Whether the support holds every number between two that it holds.
    continuous: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def allows(cls, values: Floats) -> Bools:
        """Which exact values lie in the support."""

    @classmethod
    def narrow(cls, bounds: Floats) -> Floats:
        """The part of each interval, (n, 2), that lies in the support."""
        return bounds

    @classmethod
    def supported(cls, cells: Numbers) -> tuple[Numbers, Ints]:
        """The cells within the support, and the rows of those outside it."""
        if cells.bounds is not None:
            bounds = cls.narrow(cells.bounds)
            point, empty = bounds[:, 0] == bounds[:, 1], bounds[:, 0] > bounds[:, 1]
            values = np.where(point, bounds[:, 0], np.where(empty, np.inf, cells.values))
            cells = Numbers(values, np.where(point[:, None], np.nan, bounds))
        least, greatest = cells.extent.tolist()
        usable = max(-least, greatest) <= LARGEST
        if cls.continuous and usable and all(cls.allows(cells.extent).tolist()):
            return cells, _NO_ROWS
        outside = (np.abs(cells.values) > LARGEST) | ~(cls.allows(cells.values) | cells.incomplete)
        return (cells.without(outside) if outside.any() else cells), np.flatnonzero(outside)

    @classmethod
    def holds(cls, table: Table, name: str) -> bool:
        """Whether the column is of numbers that all lie in the support."""
        if table.kind(name) != "number":
            return False
        cells = table.numbers(name)
        ends_allowed = cls.allows(cells.values[cells.landmarks]).all()
        return bool(ends_allowed) and not len(cls.supported(cells)[1])

    @classmethod
    def known(cls, table: Table, name: str, weights: Floats | None) -> tuple[Floats, Floats]:
        """A value and a weight for each cell that says anything."""
        values = representative(cls.supported(table.numbers(name))[0])
        known = ~np.isnan(values)
        if not (count := np.count_nonzero(known)):
            raise InputError(
                f'{table.source}, column "{name}": no cell is {cls.support}. '
                "Leave the column out, or name another family for it."
            )
        if count < len(values):
            values, weights = values[known], None if weights is None else weights[known]
        return np.ascontiguousarray(values), np.ones(len(values)) if weights is None else weights

    def read(self, table: Table) -> tuple[Numbers, Ints]:
        return self.supported(table.numbers(self.name))

    def blank(self, n_rows: int) -> Numbers:
        return Numbers(np.full(n_rows, np.nan))


@dataclass(frozen=True)
class PositiveColumn(NumericColumn):
    @classmethod
    def allows(cls, values: Floats) -> Bools:
        return values > 0

    @classmethod
    def narrow(cls, bounds: Floats) -> Floats:
        return np.maximum(bounds, [0, -np.inf])


def representative(cells: Numbers) -> Floats:
    """Each cell's value, an interval's midpoint, or a censored cell's limit."""
    if cells.bounds is None:
        return cells.values
    lower, upper = np.where(np.isfinite(cells.bounds), cells.bounds, np.nan).T
    middles = np.fmin(lower, upper) / 2 + np.fmax(lower, upper) / 2
    return np.where(cells.intervals, middles, cells.values)


def exact_values(cells: Numbers) -> Floats:
    return cells.values[~cells.incomplete]


def whole(values: Floats) -> bool:
    return bool((values == np.rint(values)).all())


def _evenly_spaced(distinct: Floats) -> bool:
    gaps = np.diff(distinct)
    return bool(np.ptp(gaps) <= 1e-6 * gaps.min()) if len(gaps) else True


def few_whole_values(cells: Numbers) -> bool:
    """Whether the cells repeat a few whole numbers, a few even steps, or any two numbers."""
    if cells.bounds is not None or len(cells.glimpse) > FEW_VALUES:
        return False
    distinct, counts = cells.tally
    if whole(distinct):
        most = FEW_VALUES
    else:
        most = _FEW_STEPS if _evenly_spaced(distinct[: _FEW_STEPS + 1]) else 2
    return len(distinct) <= min(most, int(counts.sum()) // 4) or {*distinct[:3].tolist()} <= {0, 1}


def recording_step(values: Floats) -> float:
    """The step that the values are recorded in: the least gap between them.

    Where nearly all values repeat, the few that do not, such as a mean typed into a blank cell,
    are passed over. Where a thousand fractions all differ, the step is far too fine for a model to
    feel, and their own least gap stands for it.
    """
    if len(values) >= 4 * _PROBED and not whole(probe := values[:: len(values) // _PROBED]):
        values = probe if np.diff(np.sort(probe)).all() else values
    ordered = np.sort(values)
    steps = np.diff(ordered)
    # Values that differ only by rounding error are one value.
    apart = steps > 4e-15 * np.abs(ordered[1:])
    every = steps if apart.all() else steps[apart]
    if not len(every):
        return abs(float(ordered[0])) * 1e-3 or 1e-3
    if len(every) < 0.55 * len(values):
        starts = np.flatnonzero(np.r_[True, apart])
        counts = np.diff(starts, append=len(values))
        repeated = np.diff(ordered[starts[counts > 1]])
        if len(repeated) and (counts == 1).sum() <= 0.1 * len(values):
            return float(min(repeated.min(), np.median(every)))
    return float(every.min())


def code_intervals(cells: Numbers, codes: Ints, first: int, among: Bools | None = None) -> Floats:
    """Number the distinct intervals from `first`, in their rows of `codes`, (n,), and return their
    limits, (U, 2). `among` marks the rows to consider, if not all that hold an interval."""
    if cells.bounds is None:
        return np.empty((0, 2))
    rows = cells.intervals if among is None else among
    bounds, which = np.unique(cells.bounds[rows], axis=0, return_inverse=True)
    codes[rows] = first + which
    return bounds


def bounds_of(cells: Numbers, rows: Ints) -> tuple[Floats, Floats]:
    """The limits of incomplete cells, (cells, 1) each; infinite for missing ones."""
    bounds = np.full((len(rows), 2), np.nan) if cells.bounds is None else cells.bounds[rows]
    return np.fmax(bounds[:, :1], -np.inf), np.fmin(bounds[:, 1:], np.inf)
