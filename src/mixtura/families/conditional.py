"""The distribution of a column's incomplete cells, given the rest of their rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol, Self

import numpy as np
from scipy.special import ndtri

from mixtura.arrays import Floats, Ints
from mixtura.table.cells import Categories, Cells, Numbers

_NEGLIGIBLE, _MOST_STEPS = 1e-9, 200
#: How many probabilities are held at once.
_PIECE = 1 << 18


@dataclass(frozen=True)
class NumberEstimate:
    """Conditional means, and intervals with equal tails.

    What a point mass keeps out of the lower tail goes to the upper one.
    """

    values: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class LevelEstimate:
    """Each level's probability, kept as two factors: their product is large if levels are many."""

    levels: tuple[str, ...]
    posterior: Floats  #: (cells, K)
    outcomes: Sequence[Outcomes]

    def _pieces(self) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Some cells, the levels that they may hide, and the probabilities of those."""
        for group in self.outcomes:
            step = max(1, _PIECE // len(group.support))
            for start in range(0, len(group.members), step):
                cells = group.members[start : start + step]
                chances = self.posterior[cells] @ group.probabilities
                yield cells, group.support.astype(np.intp), chances

    @property
    def probabilities(self) -> Floats:
        """(cells, levels)"""
        probabilities = np.zeros((len(self.posterior), len(self.levels)))
        for cells, support, chances in self._pieces():
            probabilities[np.ix_(cells, support)] = chances
        return probabilities

    @cached_property
    def _modes(self) -> tuple[Ints, Floats]:
        codes, highest = np.empty(len(self.posterior), dtype=np.intp), np.empty(len(self.posterior))
        for cells, support, chances in self._pieces():
            codes[cells], highest[cells] = support[chances.argmax(axis=1)], chances.max(axis=1)
        return codes, np.minimum(highest, 1)

    @property
    def values(self) -> list[str]:
        """The most probable levels."""
        return [self.levels[code] for code in self._modes[0].tolist()]

    @property
    def probability(self) -> Floats:
        return self._modes[1]


@dataclass(frozen=True)
class TextEstimate:
    """For cells with too many possible values to list: the best one, and its probability."""

    values: list[str]
    probability: Floats


type Estimate = NumberEstimate | LevelEstimate | TextEstimate


class Conditional(Protocol):
    @property
    def rows(self) -> Ints:
        """The rows whose cell is incomplete."""

    def estimate(self, posterior: Floats, level: float) -> Estimate:
        """Summarise those cells, given their rows' posteriors, (cells, K).

        A `level` of 0 asks for no interval, and its limits may then be NaN.
        """

    def draw(self, labels: Ints, rng: np.random.Generator) -> Cells:
        """The whole column, with those cells drawn from the given clusters."""


class Law(Protocol):
    """An array of continuous distributions, (cells, K) or part of it."""

    def __getitem__(self, index: Ints | tuple[Ints, Ints]) -> Self: ...
    def mean(self) -> Floats: ...
    def cdf(self, x: Floats) -> Floats: ...
    def quantile(self, probability: Floats | float) -> Floats: ...


def _completed(cells: Numbers, rows: Ints, values: Floats) -> Numbers:
    filled = cells.values.copy()
    filled[rows] = values
    return Numbers(filled)


def _inside(cells: Numbers, rows: Ints, values: Floats) -> Floats:
    """Undo rounding errors that left a cell's own interval."""
    if cells.bounds is None:
        return values
    return np.fmin(np.fmax(values, cells.bounds[rows, 0]), cells.bounds[rows, 1])


def _roots(
    rising: Callable[[Floats, Ints], Floats],
    low: Floats,
    high: Floats,
    guess: Floats,
    run: Floats,
    tolerance: float,
) -> Floats:
    """Where each cell's function first reaches 0: by secants, or else by halving the bracket. It is
    expected to rise by 1 over the `run`.

    SciPy's `find_root` spends more on its bookkeeping here than a whole fit takes.
    """
    roots, cells = low.copy(), np.flatnonzero(low < high)
    low, high, x = low[cells], high[cells], guess[cells]
    last, at_last = np.ones((2, len(cells)))
    for step in range(_MOST_STEPS):
        if not len(cells):
            break
        # Secants may crawl along a plateau between two clusters, or towards a point mass at `low`.
        trusted = (low < x) & (x <= high) & (step < 6 or step % 2 == 1)
        x = low if step == 4 else np.where(trusted, x, low / 2 + high / 2)
        at_x = rising(x, cells)
        low, high = np.where(at_x < 0, x, low), np.where(at_x < 0, high, x)
        with np.errstate(divide="ignore", invalid="ignore"):
            following = x - at_x * ((x - last) / (at_x - at_last) if step else run[cells])
        inside = (low <= following) & (following <= high)
        roots[cells] = np.where(inside, following, x)
        # A secant's error is about the product of those of its two points.
        errors = np.abs(at_x) * np.where(inside, np.abs(at_last).clip(0.01, 1), 1)
        going = (errors > tolerance) & (high - low > 4 * np.spacing(np.abs(x)))
        state = cells, low, high, x, at_x, following
        cells, low, high, last, at_last, x = (array.compress(going) for array in state)
    return roots


def _quantiles(
    law: Law, posterior: Floats, probabilities: Sequence[float], tolerance: float
) -> list[Floats]:
    """A mixture's quantile lies between those of its components."""
    likely, found = posterior > _NEGLIGIBLE, []
    # With the components first, the sums and extremes over them run along long lines.
    ends = [np.where(likely, law.quantile(p), np.nan).T.copy() for p in probabilities]
    means = [np.nansum(posterior.T * quantiles, axis=0) for quantiles in ends]
    run = (means[-1] - means[0]) / np.ptp(ndtri(probabilities))

    def excess(probability: float, x: Floats, cells: Ints) -> Floats:
        """On the probit scale, where a distribution function is nearly straight."""
        some, weights = (
            (law, posterior) if len(cells) == len(run) else (law[cells], posterior[cells])
        )
        below = np.einsum("ck,ck->c", weights, some.cdf(x[:, None]))
        return ndtri(below.clip(1e-300, 1 - 1e-16)) - ndtri(probability)

    for probability, quantiles, guess in zip(probabilities, ends, means, strict=True):
        bracket = np.fmin.reduce(quantiles), np.fmax.reduce(quantiles)
        found.append(_roots(partial(excess, probability), *bracket, guess, run, tolerance))
    return found


@dataclass(frozen=True)
class Continuous:
    cells: Numbers
    rows: Ints
    law: Law
    #: The error allowed in an interval's limits, on the probit scale.
    tolerance: float = 1e-7

    def estimate(self, posterior: Floats, level: float) -> NumberEstimate:
        tail = (1 - level) / 2
        mean = np.where(posterior > 0, posterior * self.law.mean(), 0).sum(axis=1)
        if not level:
            return NumberEstimate(_inside(self.cells, self.rows, mean), *[mean * np.nan] * 2)
        lower, upper = _quantiles(self.law, posterior, (tail, 1 - tail), self.tolerance)
        # Only a point mass puts a quantile at exactly zero.
        if len(zeros := np.flatnonzero(lower == 0)):
            law, weights = self.law[zeros], posterior[zeros]
            upper[zeros] = _quantiles(law, weights, (level / 2, level), self.tolerance)[1]
        summary = mean, lower, upper
        return NumberEstimate(*(_inside(self.cells, self.rows, values) for values in summary))

    def draw(self, labels: Ints, rng: np.random.Generator) -> Numbers:
        law = self.law[np.arange(len(labels)), labels]
        values = law.quantile(rng.uniform(np.finfo(float).tiny, 1, len(labels)))
        return _completed(self.cells, self.rows, _inside(self.cells, self.rows, values))


def _first_reaching(cdf: Callable[[Ints], Floats], size: int, targets: Floats) -> Ints:
    """For each target, the first index below `size` at which its own `cdf` reaches it."""
    low, high = np.zeros(len(targets), dtype=np.int64), np.full(len(targets), size - 1)
    for _ in range(size.bit_length()):
        middle = (low + high) // 2
        reached = cdf(middle) >= targets
        low = np.where(reached, low, np.minimum(middle + 1, high))
        high = np.where(reached, middle, high)
    return low


@dataclass(frozen=True)
class Outcomes:
    """What equal cells may hide: `support` (S,), with `probabilities` (K, S) that sum to 1."""

    members: Ints  #: which of the incomplete cells these are
    support: Floats | Ints
    probabilities: Floats

    def draw(self, labels: Ints, rng: np.random.Generator) -> Floats | Ints:
        cdf, clusters = self.probabilities.cumsum(axis=1), labels[self.members]
        targets = (1 - rng.random(len(clusters))) * cdf[clusters, -1]
        return self.support[_first_reaching(lambda i: cdf[clusters, i], len(self.support), targets)]

    def interval(self, posterior: Floats, level: float) -> Floats | Ints:
        """The lower and upper limits, (2, cells)."""
        below = np.pad(self.probabilities.cumsum(axis=1).T, ((1, 0), (0, 0)))

        def cdf(index: Ints) -> Floats:
            return (below[index + 1] * posterior).sum(axis=1)

        lower = _first_reaching(cdf, len(self.support), np.full(len(posterior), (1 - level) / 2))
        upper = _first_reaching(cdf, len(self.support), level + cdf(lower - 1))
        return self.support[np.array([lower, upper])]


@dataclass(frozen=True)
class Counts:
    cells: Numbers
    rows: Ints
    outcomes: Sequence[Outcomes]

    def estimate(self, posterior: Floats, level: float) -> NumberEstimate:
        summary = np.empty((3, len(self.rows)))
        for group in self.outcomes:
            weights = posterior[group.members]
            summary[0, group.members] = np.rint(weights @ (group.probabilities @ group.support))
            summary[1:, group.members] = group.interval(weights, level) if level else np.nan
        return NumberEstimate(*summary)

    def draw(self, labels: Ints, rng: np.random.Generator) -> Numbers:
        values = np.empty(len(self.rows))
        for group in self.outcomes:
            values[group.members] = group.draw(labels, rng)
        return _completed(self.cells, self.rows, values)


@dataclass(frozen=True)
class Levels:
    """Each of the `outcomes` has indices into `cells.levels` for its support."""

    cells: Categories
    rows: Ints
    outcomes: Sequence[Outcomes]

    def estimate(self, posterior: Floats, level: float) -> LevelEstimate:
        return LevelEstimate(self.cells.levels, posterior, self.outcomes)

    def draw(self, labels: Ints, rng: np.random.Generator) -> Categories:
        codes = self.cells.codes.copy()
        for group in self.outcomes:
            codes[self.rows[group.members]] = group.draw(labels, rng)
        return Categories(codes, self.cells.levels)


def groups(codes: Ints) -> list[tuple[int, Ints]]:
    """Each distinct code with the positions that hold it."""
    order = np.argsort(codes, kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))
