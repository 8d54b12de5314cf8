"""The `poisson` family."""

from dataclasses import dataclass

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.families.base import RARE, Statistics, share
from mixtura.families.counts import CountBlock, CountColumn, CountParameters, CountTile, Histogram
from mixtura.families.runs import Runs


@dataclass(frozen=True)
class Poisson(CountColumn):
    family = "poisson"
    mixtcomp_names = ("Poisson", "Poisson_k")


@dataclass(frozen=True)
class PoissonBlock(CountBlock[CountParameters]):
    settling_steps = 1

    def initial(self, n_clusters: int) -> CountParameters:
        return CountParameters(np.tile([column.mean for column in self.columns], (n_clusters, 1)))

    def log_terms(self, parameters: CountParameters, values: Floats, owners: Ints) -> Floats:
        return values * np.log(parameters.means)[:, owners] - parameters.means[:, owners]

    def dispersions(self, parameters: CountParameters) -> Floats:
        return np.ones_like(parameters.means)

    def statistics(self, tile: CountTile, histograms: list[Histogram]) -> Statistics:
        exact, *hidden = histograms
        seen = np.add.reduceat(exact.weights, tile.starts, axis=1)
        sums = np.add.reduceat(exact.weights * exact.values, tile.starts, axis=1)
        for owners, values, weights in hidden:
            seen[:, owners[0]] += weights.sum(axis=1)
            sums[:, owners[0]] += weights @ values
        return seen, sums

    def maximize(
        self, statistics: Statistics, sizes: Floats, previous: CountParameters, runs: Runs
    ) -> CountParameters:
        seen, sums = statistics
        return CountParameters(np.maximum(share(sums, seen, previous.means), RARE))
