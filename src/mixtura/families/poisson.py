"""The `poisson` family."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.tape import routine
from mixtura.families.base import EMPTY, RARE, Entry, Statistics
from mixtura.families.count_intervals import Expansion
from mixtura.families.counts import CountBlock, CountColumn, CountParameters, CountTile


@dataclass(frozen=True)
class Poisson(CountColumn):
    family = "poisson"
    mixtcomp_names = ("Poisson", "Poisson_k")


@dataclass(frozen=True)
class PoissonBlock(CountBlock[CountParameters]):
    closed_form = True

    def initial(self, n_clusters: int) -> CountParameters:
        return CountParameters(np.tile([column.mean for column in self.columns], (n_clusters, 1)))

    def n_parameters(self, n_clusters: int) -> int:
        return n_clusters * len(self.columns)

    def log_terms(self, parameters: CountParameters, values: Floats, owners: Ints) -> Floats:
        terms = np.empty((len(parameters.means), len(values)))
        _log_terms(values, owners, parameters.means, terms)
        return terms

    def dispersions(self, parameters: CountParameters) -> Floats:
        return np.ones_like(parameters.means)

    def accumulate(
        self,
        parameters: CountParameters,
        tile: CountTile,
        responsibilities: Floats,
        scratch: list[Expansion],
    ) -> Statistics:
        seen, sums = np.empty((2, *parameters.means.shape))
        for part, histogram in enumerate(self.histograms(tile, responsibilities, scratch)):
            _add_sums(*histogram, part, seen, sums)
        return seen, sums

    def maximize(
        self, statistics: Statistics, sizes: Floats, previous: CountParameters
    ) -> CountParameters:
        (seen, sums), means = statistics, np.empty_like(previous.means)
        _divide(sums, seen, previous.means, means)
        return CountParameters(means)

    def replays(self, tile: CountTile) -> bool:
        return super().replays(tile)

    def describe(self, parameters: CountParameters) -> Iterator[Entry]:
        for column, means in zip(self.columns, parameters.means.T, strict=True):
            yield Entry(column.name, "mean", means)


@routine
def _log_terms(values: Floats, owners: Ints, means: Floats, out: Floats) -> None:
    for k in range(len(means)):
        column, mean, log = -1, 0.0, 0.0
        for u in range(len(values)):
            if owners[u] != column:
                column, mean, log = owners[u], means[k, owners[u]], np.log(means[k, owners[u]])
            out[k, u] = values[u] * log - mean


@routine
def _add_sums(
    owners: Ints, values: Floats, weights: Floats, begun: int, seen: Floats, sums: Floats
) -> None:
    for k in range(len(weights)):
        for j in range(0 if begun else seen.shape[1]):
            seen[k, j] = sums[k, j] = 0
        for u in range(len(values)):
            seen[k, owners[u]] += weights[k, u]
            sums[k, owners[u]] += weights[k, u] * values[u]


@routine
def _divide(sums: Floats, seen: Floats, previous: Floats, out: Floats) -> None:
    for k in range(len(out)):
        for j in range(out.shape[1]):
            out[k, j] = max(sums[k, j] / seen[k, j] if seen[k, j] > EMPTY else previous[k, j], RARE)
