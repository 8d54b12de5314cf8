"""Gross outliers, which are set aside so that they neither distort a fit nor become clusters.

Two tests find them. Before any fit, a value far outside its column's bulk. After a fit, a row far
from every established cluster. Both spare a long tail, and a tight group of `SMALLEST_GROUP` rows.
A row counts as often as its weight says.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.columns.decimal_slips import misplaced_points
from mixtura.engine.algorithms import Fit
from mixtura.engine.model import Model
from mixtura.engine.observations import Observations
from mixtura.engine.prediction import Reading, distance_limit, distances
from mixtura.engine.prior import UNLABELLED
from mixtura.errors import InputError
from mixtura.families.numeric import few_whole_values
from mixtura.table import Numbers

SMALLEST_GROUP = 5
#: More rows than this share are part of the table, however odd.
MOST = 0.05
#: A fence stands this many lengths of the bulk beyond it: 11.5 standard deviations, if normal.
_LENGTHS = 3
#: A gap in a tail is compared with the `_GAPS` below it, and must be as rare as one in `_ONE_IN`.
_GAPS, _ONE_IN = 30, 1e5
#: A cluster covers the rows within its 1 − 1 / `_COVERED` contour. A row of a cluster that is not
#: established is an outlier beyond the 1 − 1 / `_FAR` contours of all those that are.
_COVERED, _FAR = 1e4, 1e7
#: In a regression, a tail that holds this share of the squared residuals is set aside whole. Beyond
#: six deviations, Student's t with four degrees of freedom has half as much.
_HARMFUL = 0.25
#: JSON has no infinity.
_GREATEST = float(np.finfo(float).max)


@dataclass(frozen=True)
class Fences:
    """Picks the rows that have a value outside its column's limits."""

    limits: dict[str, tuple[float, float]]
    #: Ranges beyond the limits that hold a group, once that is settled for a column.
    spared: dict[str, list[tuple[float, float]]]

    @classmethod
    def around(cls, rows: Observations, names: Sequence[str]) -> Self:
        numeric = (name for name in names if rows.table.is_numeric(name))
        found = {name: _limits(rows.table.numbers(name), rows.weights) for name in numeric}
        limits = {name: pair for name, pair in found.items() if pair}
        slips = misplaced_points(rows, list(limits), MOST)
        return cls(limits | slips, {name: [] for name in slips})

    def __call__(self, rows: Observations) -> Bools:
        outside = np.zeros(rows.n_rows, dtype=bool)
        for name in self.limits:
            # Where the model takes the numbers as levels, new rows may hold text.
            with suppress(InputError):
                outside |= self._outside(name, rows.table.numbers(name).values)
        return outside

    def _outside(self, name: str, values: Floats) -> Bools:
        low, high = self.limits[name]
        outside = (values < low) | (values > high)
        for start, end in self.spared.get(name, ()):
            outside &= (values < start) | (values > end)
        return outside

    def sparing_groups(self, suspects: Observations) -> Self:
        """The same fences, except for ranges in which the `suspects` form a group."""
        spared = {}
        for name, (low, high) in self.limits.items():
            values = suspects.table.numbers(name).values
            far = self._outside(name, values)
            spared[name] = _groups(*_tally(values[far], suspects.row_weights[far]), low, high)
        return replace(self, spared=spared | self.spared)


def _tally(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The distinct values in order, and the weight of each."""
    if weights is None:
        return np.unique(values, return_counts=True)  # type: ignore[return-value]
    distinct, which = np.unique(values, return_inverse=True)
    return distinct, np.bincount(which, weights)


def _limits(cells: Numbers, weights: Floats | None) -> tuple[float, float] | None:
    if not (exact := ~cells.incomplete).any() or few_whole_values(cells):
        return None
    values, counts = _tally(cells.values[exact], None if weights is None else weights[exact])
    # One value may be a point mass, such as zero, beside others of any size.
    ends, commonest = counts.cumsum(), counts.argmax()
    bulk, spikes = values, []
    if counts[commonest] > 0.2 * ends[-1]:
        bulk, spikes = np.delete(values, commonest), [float(values[commonest])]
        ends = np.delete(counts, commonest).cumsum()
    if (total := ends[-1].item() if len(ends) else 0) < 3 * SMALLEST_GROUP:
        return None
    trim = max(1, int(MOST * total))
    low, high = bulk[ends.searchsorted([trim + 0.5, total - trim - 0.5])].tolist()
    if low == high:
        return None
    # Each tail is measured from the far end of the bulk, which makes a normal one look light.
    least = (1 + _LENGTHS) * (high - low)
    lower, upper = high - end_of_tail(high - bulk, least), low + end_of_tail(bulk - low, least)
    return max(min([lower, *spikes]), -_GREATEST), min(max([upper, *spikes]), _GREATEST)


def end_of_tail(sizes: Floats, least: float, one_in: float = _ONE_IN, ratio: float = 1) -> float:
    """The size, `least` or more, beyond which a value no longer continues the tail of the distinct
    `sizes`. Incomes and populations have long tails, in which wide gaps are usual.

    In a Pareto tail the log-ratios of neighbours, times their rank from the top, are independent
    exponentials of one mean (Rényi, 1953). So each gap is compared with those below it. To end the
    tail, it must be as rare as one in `one_in`, and span a factor of at least `ratio`.
    """
    order = np.argsort(-sizes)[: (sizes > 0).sum()]
    logs = np.log(sizes[order[: max(len(order) // 2, 4)]])
    if len(logs) < 3:
        return max(least, 10 * float(sizes.max()))
    gaps = -np.diff(logs, prepend=logs[0]) * np.arange(len(logs))
    limit = np.inf
    for top in range(min(int((sizes > least).sum()), len(logs) - 3) + 1):
        below = gaps[top + 1 :][:_GAPS]
        # The gap that is exceeded by chance once in so many tails.
        usual = below.sum() * (one_in ** (1 / len(below)) - 1) / max(top, 1)
        usual = max(usual, np.log(ratio))
        if top == 0 or logs[top - 1] - logs[top] > usual:
            limit = logs[top] + usual
    return max(least, float(np.exp(min(limit, 700))))


def harmful(squares: Floats, far: Bools) -> bool:
    """Whether the `far` residuals widen the noise so much that clusters would be lost in it."""
    return bool(squares[far].sum() > _HARMFUL * squares.sum())


def _groups(far: Floats, counts: Floats, low: float, high: float) -> list[tuple[float, float]]:
    """Ranges in which far values lie close together. One repeated value is a code, not a group."""
    length, middle = (high - low) / (2 * _LENGTHS + 1), (low + high) / 2
    reach = np.maximum(length, 0.1 * np.abs(far - middle))
    runs = np.split(np.arange(len(far)), np.flatnonzero(np.diff(far) > reach[:-1]) + 1)
    return [
        (float(far[run[0]] - reach[run[0]]), float(far[run[-1]] + reach[run[-1]]))
        for run in runs
        if len(run) > 1 and counts[run].sum() >= SMALLEST_GROUP
    ]


def specks(fit: Fit) -> Bools:
    """Clusters too small to be groups. In a tiny table, a quarter of the rows is enough."""
    small = fit.sizes < min(SMALLEST_GROUP - 0.5, 0.24 * fit.total_weight)
    return small & (fit.model.prior.classes == UNLABELLED)


@dataclass(frozen=True)
class FarRows:
    """Picks the rows that lie far from every established cluster."""

    model: Model
    established: Bools
    threads: int
    #: A row that is nearer than this, on the scale of χ², is never picked.
    least: float = 0.0

    @classmethod
    def of(cls, fit: Fit, sample: Observations, threads: int) -> Self:
        """A small cluster is not established if it is a speck, or so diffuse that it covers the
        large ones: it only sweeps up what they leave."""
        model, large = fit.model.plain, fit.sizes >= MOST * fit.total_weight
        established = ~specks(fit)
        if large.any() and not large.all():
            reading = Reading.of(model, sample.table, 1)
            reach = np.hstack(reading.map(lambda tile: distances(model, tile)))
            ordinary = large[reading.components()]
            covers = (reach[:, ordinary] < distance_limit(model, _COVERED)).mean(axis=1) > 0.5
            established &= large | ~covers | (model.prior.classes != UNLABELLED)
        return cls(model, established, threads)

    def cut_off(self, sample: Observations, unless_harmful: bool = False) -> Self:
        """The same test, sparing rows whose distances only continue the tail of the sample's."""
        nearest = self._nearest(Reading.of(self.model, sample.table, self.threads))
        sizes = np.unique(np.sqrt(nearest[np.isfinite(nearest)]))
        # A table has one such tail, and may have a hundred columns. Under a rough fit, real rows
        # leave gaps of up to 2.6 times.
        end = end_of_tail(sizes, np.sqrt(distance_limit(self.model, _FAR)), _ONE_IN / 100, ratio=3)
        spared = nearest < (least := min(end, 1e150) ** 2)
        squares = nearest[spared] * sample.row_weights[spared]
        if unless_harmful and harmful(squares, self(sample)[spared]):
            return self
        return replace(self, least=least)

    def uncovered(self, sample: Observations) -> Bools:
        """The rows beyond the `_COVERED` contour of every established cluster."""
        nearest = self._nearest(Reading.of(self.model, sample.table, self.threads))
        return nearest > distance_limit(self.model, _COVERED)

    def in_a_long_tail(self, sample: Observations) -> bool:
        return bool(np.count_nonzero(self.uncovered(sample) & ~self(sample)) >= SMALLEST_GROUP)

    def _nearest(self, reading: Reading) -> Floats:
        return np.concatenate(
            reading.map(lambda tile: distances(self.model, tile)[self.established].min(axis=0))
        )

    def __call__(self, rows: Observations) -> Bools:
        reading = Reading.of(self.model, rows.table, self.threads)
        gross, far = distance_limit(self.model), distance_limit(self.model, _FAR)
        nearest = self._nearest(reading)
        outlying = ~(nearest <= gross)
        if not self.established.all():
            outlying |= ~self.established[reading.components()] & (nearest > far)
        return outlying & ~(nearest < self.least)


type Exclusion = Fences | FarRows
