"""Counts with a log link, and levels with a multinomial logit against the first."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, softmax

from mixtura.arrays import Floats, Ints
from mixtura.families.base import Statistics
from mixtura.families.conditional import Conditional, Counts, Levels, Outcomes, groups
from mixtura.families.regression.block import (
    R,
    RegressionBlock,
    Slopes,
    newton_step,
    weighted_products,
)
from mixtura.families.regression.columns import Logistic, PoissonRegression
from mixtura.families.regression.visits import Links, Visited, VisitedLevels, VisitedNumbers, Visits
from mixtura.families.runs import Runs

#: A Newton step that moves no linear predictor further than this cannot lose (Bach, 2010).
_SAFE = 1.5
#: Keeps odds and rates, and their products, from overflowing.
_HIGHEST = 100
#: A count that is filled lies within so many standard deviations of a cluster's mean.
_REACH = 9


class GeneralizedTile(NamedTuple):
    links: Links
    visits: Visits
    responses: Floats  #: (m, N)
    constants: Floats  #: (U,)


@dataclass(frozen=True)
class GeneralizedBlock(RegressionBlock[R, Slopes]):
    """The log-density is the responses times the linear predictors, less their cumulant."""

    @abstractmethod
    def cumulant(self, predictors: Floats) -> tuple[Floats, Floats]:
        """From (K, m, N): the cumulant, (K, N), and the responses' means, (K, m, N)."""

    @abstractmethod
    def covariance(self, means: Floats) -> Floats:
        """(K, m, m, N)"""

    @cached_property
    def _reaches(self) -> Floats:
        return np.array([1] * (1 + self.column.degree) + [t.reach for t in self.column.terms])

    def log_density(self, parameters: Slopes, tile: GeneralizedTile, out: Floats) -> Floats:
        predictors = np.minimum(parameters.coefficients.mT @ tile.visits.design, _HIGHEST)
        cumulant, means = self.cumulant(predictors)
        terms = np.einsum("kmn,mn->kn", predictors, tile.responses) - cumulant
        densities = tile.visits.sums(terms) + tile.constants
        out[:, tile.links.rows] += densities[:, tile.links.subjects]
        return means

    def accumulate(
        self, parameters: Slopes, tile: GeneralizedTile, responsibilities: Floats, scratch: Floats
    ) -> Statistics:
        visits, size = tile.visits, parameters.coefficients[0].size
        weights = responsibilities[:, tile.links.rows].repeat(visits.sizes, axis=1)[:, None]
        gradient = visits.design @ (weights * (tile.responses - scratch)).mT
        blocks = weighted_products(weights[:, None] * self.covariance(scratch), visits.design)
        return blocks.transpose(0, 3, 1, 4, 2).reshape(-1, size, size), gradient.reshape(-1, size)

    def maximize(
        self, statistics: Statistics, sizes: Floats, previous: Slopes, runs: Runs
    ) -> Slopes:
        n_shared = self.column.n_shared * len(self.outcomes)
        step = newton_step(statistics[0], statistics[1], n_shared, runs)
        step = np.nan_to_num(step).reshape(previous.coefficients.shape)
        reach = self._reaches @ np.abs(step).max(axis=2).T
        if n_shared:
            reach = np.maximum.reduceat(reach, runs.firsts)[runs.owners]
        return Slopes(previous.coefficients + step * (_SAFE / reach.clip(_SAFE))[:, None, None])

    def _open(self, parameters: Slopes, cells: Visited) -> list[tuple[Ints, Floats]]:
        """For each distinct set of terms among the missing cells: which of those cells have it,
        and the linear predictors there, (K, m)."""
        designs, which = np.unique(
            cells.histories.design[cells.missing], axis=0, return_inverse=True
        )
        return [(members, designs[i] @ parameters.coefficients) for i, members in groups(which)]


@dataclass(frozen=True)
class PoissonRegressionBlock(GeneralizedBlock[PoissonRegression]):
    def encode(self, cells: Sequence[VisitedNumbers], width: int) -> GeneralizedTile:
        visits, links = cells[0].histories.gathered()
        constants = -visits.sums(gammaln(visits.responses + 1))
        return GeneralizedTile(links, visits, visits.responses[None], constants)

    def initial(self, n_clusters: int) -> Slopes:
        coefficients = np.zeros((n_clusters, self.column.n_terms, 1))
        coefficients[:, 0] = math.log(self.column.response.mean)
        return Slopes(coefficients)

    def cumulant(self, predictors: Floats) -> tuple[Floats, Floats]:
        means = np.exp(predictors)
        return means[:, 0], means

    def covariance(self, means: Floats) -> Floats:
        return means[:, None]

    def expected(self, predictors: Floats) -> Floats:
        return np.exp(predictors[..., 0])

    def conditionals(
        self, parameters: Slopes, cells: Sequence[VisitedNumbers]
    ) -> list[Conditional]:
        outcomes = []
        for members, predictors in self._open(parameters, cells[0]):
            logs = predictors.clip(-30, math.log(1000 * self.column.response.mean + 1000))
            low, high = math.exp(logs.min() / 2), math.exp(logs.max() / 2)
            support = np.arange(max(0, int(low * (low - _REACH))), (high + _REACH) * (high + 1))
            masses = softmax(logs * support - gammaln(support + 1), axis=1)
            outcomes.append(Outcomes(members, support, masses))
        return [Counts(cells[0], np.flatnonzero(cells[0].missing), outcomes)]


@dataclass(frozen=True)
class LogisticBlock(GeneralizedBlock[Logistic]):
    @property
    def outcomes(self) -> Sequence[str]:
        return self.column.response.levels[1:]

    def encode(self, cells: Sequence[VisitedLevels], width: int) -> GeneralizedTile:
        visits, links = cells[0].histories.gathered()
        indicators = visits.responses == np.arange(1, 1 + len(self.outcomes))[:, None]
        return GeneralizedTile(links, visits, indicators * 1.0, np.zeros(len(visits.sizes)))

    def initial(self, n_clusters: int) -> Slopes:
        return Slopes(np.zeros((n_clusters, self.column.n_terms, len(self.outcomes))))

    def cumulant(self, predictors: Floats) -> tuple[Floats, Floats]:
        totals = 1 + (odds := np.exp(predictors)).sum(axis=1)
        return np.log(totals), odds / totals[:, None]

    def covariance(self, means: Floats) -> Floats:
        return means[:, None] * (np.eye(means.shape[1])[..., None] - means[:, :, None])

    def expected(self, predictors: Floats) -> Floats:
        return self.cumulant(predictors.mT.clip(max=_HIGHEST))[1][:, -1]

    def conditionals(self, parameters: Slopes, cells: Sequence[VisitedLevels]) -> list[Conditional]:
        support = np.arange(1 + len(self.outcomes))
        outcomes = [
            Outcomes(members, support, softmax(np.pad(predictors, ((0, 0), (1, 0))), axis=1))
            for members, predictors in self._open(parameters, cells[0])
        ]
        return [Levels(cells[0], np.flatnonzero(cells[0].missing), outcomes)]
