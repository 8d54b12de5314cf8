"""The `negative_binomial` family: counts with mean μ and variance μ + μ² / size."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step
from mixtura.families.base import EMPTY, RARE, Entry, Statistics
from mixtura.families.counts import CountBlock, CountColumn, CountParameters, CountTile, Histogram
from mixtura.families.runs import Runs

#: At the upper limit the distribution is Poisson's in all but name.
_SIZES = (1e-3, 1e7)
#: The spacing of finite differences, and the longest step, in ln size.
_SPACING, _LONGEST = 0.02, 2.0


@dataclass(frozen=True)
class NegativeBinomial(CountColumn):
    family = "negative_binomial"
    mixtcomp_names = ("NegativeBinomial",)

    @property
    def work(self) -> float:
        return 100


@dataclass(frozen=True)
class MeansAndSizes(CountParameters):
    sizes: Floats  #: (K, d)


@dataclass(frozen=True)
class NegativeBinomialBlock(CountBlock[MeansAndSizes]):
    """The statistics are a weighted histogram: columns (U,), counts (U,) and weights (K, U)."""

    def initial(self, n_clusters: int) -> MeansAndSizes:
        means = np.tile([column.mean for column in self.columns], (n_clusters, 1))
        return MeansAndSizes(means, np.ones_like(means))

    def log_terms(self, parameters: MeansAndSizes, values: Floats, owners: Ints) -> Floats:
        return _log_terms(values, owners, parameters.means, parameters.sizes)

    def dispersions(self, parameters: MeansAndSizes) -> Floats:
        return 1 + parameters.means / parameters.sizes

    def repaired(self, parameters: MeansAndSizes) -> MeansAndSizes:
        return MeansAndSizes(parameters.means.clip(RARE), parameters.sizes.clip(*_SIZES))

    def statistics(self, tile: CountTile, histograms: list[Histogram]) -> Statistics:
        return self.merge(histograms)

    def merge(self, parts: Sequence[Any]) -> Statistics:
        if len(parts) == 1:
            return parts[0]
        owners, values, weights = map(np.hstack, zip(*parts, strict=True))
        order = np.lexsort((values, owners))
        owners, values = owners[order], values[order]
        starts = np.flatnonzero(np.r_[True, (np.diff(owners) != 0) | (np.diff(values) != 0)])
        merged = np.add.reduceat(weights[:, order], starts, axis=1)
        return owners[starts], values[starts], np.ascontiguousarray(merged)

    def maximize(
        self, statistics: Statistics, sizes: Floats, previous: MeansAndSizes, runs: Runs
    ) -> MeansAndSizes:
        owners, values, weights = statistics
        edges = np.searchsorted(owners, np.arange(len(self.columns) + 1))
        updated = MeansAndSizes(previous.means.copy(), previous.sizes.copy())
        _maximize(edges, values, weights, updated.means, updated.sizes)
        return updated

    def describe(self, parameters: MeansAndSizes) -> Iterator[Entry]:
        scales = np.sqrt(parameters.means * self.dispersions(parameters))
        for j, column in enumerate(self.columns):
            yield Entry(column.name, "mean", parameters.means[:, j])
            yield Entry(column.name, "sd", scales[:, j])
            yield Entry(column.name, "size", parameters.sizes[:, j])


@step
def _log_rising(size: float, x: float) -> float:
    """ln Γ(size + x) − ln Γ(size) − x ln size, which Stirling's series keeps exact near Poisson."""
    if size < 30:
        return math.lgamma(size + x) - math.lgamma(size) - x * math.log(size)
    a, b = 1 / (size + x), 1 / size
    series = (a - b) / 12 - (a**3 - b**3) / 360 + (a**5 - b**5) / 1260
    return (size + x - 0.5) * math.log1p(x / size) - x + series


@kernel
def _log_terms(values: Floats, owners: Ints, means: Floats, sizes: Floats) -> Floats:
    terms = np.empty((len(means), len(values)))
    for k in range(len(means)):
        column, excess, log_mean = -1, 0.0, 0.0
        for u, x in enumerate(values):
            size = sizes[k, owners[u]]
            if owners[u] != column:
                column = owners[u]
                excess, log_mean = math.log1p(means[k, column] / size), math.log(means[k, column])
            terms[k, u] = _log_rising(size, x) + x * log_mean - (size + x) * excess
    return terms


@step
def _profile(values: Floats, weights: Floats, seen: float, mean: float, size: float) -> float:
    """The part of the expected log-likelihood that depends on the size."""
    value = -seen * (size + mean) * math.log1p(mean / size)
    for u in range(len(values)):
        if weights[u] > 1e-14 * seen:
            value += weights[u] * _log_rising(size, values[u])
    return value


@kernel
def _maximize(edges: Ints, values: Floats, weights: Floats, means: Floats, sizes: Floats) -> None:
    """Set each mean, and take one Newton step in ln size, kept only if it gains."""
    for k in range(len(means)):
        for j in range(means.shape[1]):
            x, w = values[edges[j] : edges[j + 1]], weights[k, edges[j] : edges[j + 1]]
            seen = first = second = 0.0
            for u in range(len(x)):
                seen += w[u]
                first += w[u] * x[u]
                second += w[u] * x[u] * x[u]
            if seen <= EMPTY:
                continue
            mean = means[k, j] = max(first / seen, RARE)
            size = sizes[k, j]
            here = _profile(x, w, seen, mean, size)
            up = _profile(x, w, seen, mean, size * math.exp(_SPACING))
            down = _profile(x, w, seen, mean, size * math.exp(-_SPACING))
            slope, bend = (up - down) / 2, 2 * here - up - down
            move = _SPACING * slope / bend if bend > 0 else math.copysign(_LONGEST, slope)
            trial = size * math.exp(min(max(move, -_LONGEST), _LONGEST))
            if abs(move) > 0.5:
                # Far from the maximum, where Newton is slow or wrong, try the moments first.
                excess = second / seen - mean * mean - mean
                guess = min(max(mean * mean / max(excess, EMPTY), _SIZES[0]), _SIZES[1])
                trial = guess if _profile(x, w, seen, mean, guess) > here else trial
            for _ in range(4):
                trial = min(max(trial, _SIZES[0]), _SIZES[1])
                if _profile(x, w, seen, mean, trial) > here:
                    sizes[k, j] = trial
                    break
                if abs(move) < _SPACING:
                    break
                trial = math.sqrt(trial * size)
