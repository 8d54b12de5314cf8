"""Counts with a log link, and answers with a multinomial logit against the first.

A subject may have a level of its own: a normal random intercept, whose variance is the same in all
clusters.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import gammaln, softmax

from mixtura.arrays import Bools, Floats, Ints
from mixtura.families.base import Entry, Statistics, share
from mixtura.families.conditional import Conditional, Counts, Levels, Outcomes, groups
from mixtura.families.regression.block import (
    RegressionBlock,
    Slopes,
    newton_step,
    weighted_products,
)
from mixtura.families.regression.columns import Logistic, PoissonRegression, Regression
from mixtura.families.regression.levels import NODE_WEIGHTS, NODES, SAFE_STEP, Integrated
from mixtura.families.regression.visits import Links, Visited, VisitedLevels, VisitedNumbers, Visits
from mixtura.families.runs import Runs

#: Keeps odds and rates, and their products, from overflowing.
_HIGHEST = 100
#: A count that is filled lies within so many standard deviations of a cluster's mean.
_REACH = 9
#: The variance of the levels starts here, and stays above the second, where it is as good as none.
_FIRST_VARIANCE, _LEAST_VARIANCE = 0.5, 1e-8
#: Where answers never change back, it would grow without end, and beyond this the quadrature fails.
_GREATEST_VARIANCE = 25


@dataclass(frozen=True)
class GeneralizedLines(Slopes):
    #: (K, 1), of the subjects' levels; (K, 0) if they have none.
    variances: Floats


class _Alike(NamedTuple):
    """Missing cells whose linear predictors have one normal distribution."""

    members: Ints
    means: Floats  #: (K, m)
    variances: Floats  #: (K, 1), zero without personal levels


class GeneralizedTile(NamedTuple):
    links: Links
    visits: Visits
    responses: Floats  #: (m, N)
    constants: Floats  #: (U,)


@dataclass(frozen=True)
class GeneralizedBlock[R: Regression](RegressionBlock[R, GeneralizedLines]):
    """The log-density is the responses times the linear predictors, less their cumulant."""

    #: Whether the response is an answer, as opposed to a count.
    answers: ClassVar[bool]
    #: A step is kept short, and a steep course lies many of them from the flat one.
    settling_steps = 25

    @abstractmethod
    def cumulant(self, predictors: Floats) -> tuple[Floats, Floats]:
        """From (K, m, N): the cumulant, (K, N), and the responses' means, (K, m, N)."""

    @abstractmethod
    def covariance(self, means: Floats) -> Floats:
        """(K, m, m, N)"""

    @cached_property
    def _loadings(self) -> Floats:
        """How many times the level enters each linear predictor, (m,)."""
        return np.arange(1.0, 1 + len(self.outcomes))

    def initial(self, n_clusters: int) -> GeneralizedLines:
        coefficients = np.zeros((n_clusters, self.column.n_terms, len(self.outcomes)))
        variances = np.full((n_clusters, self.column.random), _FIRST_VARIANCE)
        return GeneralizedLines(coefficients, variances)

    def n_parameters(self, n_clusters: int) -> int:
        return super().n_parameters(n_clusters) + self.column.random

    def _predictors(self, parameters: GeneralizedLines, visits: Visits) -> Floats:
        """(K, m, N)"""
        return np.minimum(parameters.coefficients.mT @ visits.design, _HIGHEST)

    def _integrated(
        self, parameters: GeneralizedLines, predictors: Floats, visits: Visits
    ) -> Integrated:
        rates, variances = np.exp(predictors), parameters.variances[:, 0]
        return Integrated.of(rates, visits, variances, self.answers)

    def log_density(
        self, parameters: GeneralizedLines, tile: GeneralizedTile, out: Floats
    ) -> Floats | Integrated:
        visits = tile.visits
        kept: Floats | Integrated
        predictors = self._predictors(parameters, visits)
        terms = np.einsum("kmn,mn->kn", predictors, tile.responses)
        if self.column.random:
            kept = self._integrated(parameters, predictors, visits)
            densities: Floats = visits.sums(terms) + kept.log_masses
        else:
            cumulant, kept = self.cumulant(predictors)
            densities = visits.sums(terms - cumulant)
        out[:, tile.links.rows] += (densities + tile.constants)[:, tile.links.subjects]
        return kept

    def accumulate(
        self,
        parameters: GeneralizedLines,
        tile: GeneralizedTile,
        responsibilities: Floats,
        scratch: Floats | Integrated,
    ) -> Statistics:
        """The information and the gradient. With levels, then their sums and sums of squares."""
        visits, size = tile.visits, parameters.coefficients[0].size
        of_subjects = responsibilities[:, tile.links.rows]
        weights = of_subjects.repeat(visits.sizes, axis=1)[:, None]
        # At a subject's expected level the responses would vary less, and steps would overshoot.
        means = scratch.means if isinstance(scratch, Integrated) else scratch
        covariance = self.covariance(means)
        gradient = (visits.design @ (weights * (tile.responses - means)).mT).reshape(-1, size)
        blocks = weighted_products(weights[:, None] * covariance, visits.design)
        information = blocks.transpose(0, 3, 1, 4, 2).reshape(-1, size, size)
        if not isinstance(scratch, Integrated):
            return information, gradient
        # What a subject's level could explain as well is no information on the coefficients.
        with_response = np.einsum("kmln,l->kmn", covariance, self._loadings)
        precisions = visits.sums(self._loadings @ with_response) + 1 / parameters.variances
        with_level = visits.sums(visits.design[:, None] * with_response[:, None])
        with_level = with_level.reshape(len(means), size, -1)
        information -= (with_level * (of_subjects / precisions)[:, None]) @ with_level.mT
        moments = scratch.level_means, scratch.level_means**2 + scratch.level_variances
        return information, gradient, *(np.vecdot(of_subjects, moment) for moment in moments)

    def maximize(
        self, statistics: Statistics, sizes: Floats, previous: GeneralizedLines, runs: Runs
    ) -> GeneralizedLines:
        information, gradient, *of_levels = statistics
        n_shared, variances = self.column.n_shared * len(self.outcomes), previous.variances
        step = newton_step(information, gradient, n_shared, runs)
        step = np.nan_to_num(step).reshape(previous.coefficients.shape)
        reach = self.column.reaches @ np.abs(step).max(axis=2).T
        if n_shared:
            reach = np.maximum.reduceat(reach, runs.firsts)[runs.owners]
        step *= (SAFE_STEP / reach.clip(SAFE_STEP))[:, None, None]
        if of_levels:
            # The levels are taken about their cluster's mean, which the intercept absorbs.
            sums, squares = of_levels
            scatter = runs.total(squares - sums * share(sums, sizes, 0))
            variances = share(scatter, runs.total(sizes), 0)[:, None]
            variances = variances.clip(_LEAST_VARIANCE, _GREATEST_VARIANCE)
        return GeneralizedLines(previous.coefficients + step, variances)

    def invalid(self, parameters: GeneralizedLines) -> Bools:
        return parameters.variances.min(axis=1, initial=1) <= 0

    def describe(self, parameters: GeneralizedLines) -> Iterator[Entry]:
        yield from super().describe(parameters)
        for variances in parameters.variances.T:
            yield Entry(self.column.name, "random_sd", np.sqrt(variances), "intercept")

    def _open(self, parameters: GeneralizedLines, cells: Visited) -> Iterator[_Alike]:
        """The missing cells, by their terms and what their subjects' visits show."""
        histories = cells.histories.take(np.flatnonzero(cells.missing))
        if self.column.random:
            distinct, subjects = np.unique(histories.subjects, return_inverse=True)
            visits = histories.visits.of(distinct)
            found = self._integrated(parameters, self._predictors(parameters, visits), visits)
            levels, variances = found.level_means, found.level_variances
        else:
            subjects = np.zeros(len(histories.design), int)
            levels = variances = np.zeros((len(parameters.coefficients), 1))
        which = np.unique(np.c_[histories.design, subjects], axis=0, return_inverse=True)[1]
        for _, members in groups(which):
            design, subject = histories.design[members[0]], subjects[members[0]]
            means = design @ parameters.coefficients + levels[:, subject, None] * self._loadings
            yield _Alike(members, means, variances[:, subject, None])


@dataclass(frozen=True)
class PoissonRegressionBlock(GeneralizedBlock[PoissonRegression]):
    answers = False

    def encode(self, cells: Sequence[VisitedNumbers], width: int) -> GeneralizedTile:
        visits, links = cells[0].histories.gathered()
        constants = -visits.sums(gammaln(visits.responses + 1))
        return GeneralizedTile(links, visits, visits.responses[None], constants)

    def initial(self, n_clusters: int) -> GeneralizedLines:
        parameters = super().initial(n_clusters)
        parameters.coefficients[:, 0] = math.log(self.column.response.mean)
        return parameters

    def cumulant(self, predictors: Floats) -> tuple[Floats, Floats]:
        means = np.exp(predictors)
        return means[:, 0], means

    def covariance(self, means: Floats) -> Floats:
        return means[:, None]

    def expected(self, predictors: Floats) -> Floats:
        return np.exp(predictors[..., 0])

    def conditionals(
        self, parameters: GeneralizedLines, cells: Sequence[VisitedNumbers]
    ) -> list[Conditional]:
        """A count whose rate is log-normal is taken as the negative binomial of the same mean and
        variance. Each probability follows from the one before it."""
        outcomes, most = [], 1000 * (self.column.response.mean + 1)
        for members, logs, variances in self._open(parameters, cells[0]):
            means = np.exp((logs + variances / 2).clip(-30, math.log(most)))
            excess = np.expm1(variances.clip(max=_HIGHEST))
            reach = _REACH * (1 + np.sqrt(means) + means * (np.sqrt(excess) + excess))
            ends = max(0, int((means - reach).min())), min((means + reach).max(), 2 * most)
            support = np.arange(*ends)
            ratios = means * (1 + excess * support) / ((support + 1) * (1 + excess * means))
            steps = np.log(ratios)
            outcomes.append(Outcomes(members, support, softmax(steps.cumsum(axis=1) - steps, 1)))
        return [Counts(cells[0], np.flatnonzero(cells[0].missing), outcomes)]


@dataclass(frozen=True)
class LogisticBlock(GeneralizedBlock[Logistic]):
    answers = True

    @property
    def outcomes(self) -> Sequence[str]:
        return self.column.response.levels[1:]

    def encode(self, cells: Sequence[VisitedLevels], width: int) -> GeneralizedTile:
        visits, links = cells[0].histories.gathered()
        indicators = visits.responses == np.arange(1, 1 + len(self.outcomes))[:, None]
        return GeneralizedTile(links, visits, indicators * 1.0, np.zeros(len(visits.sizes)))

    def cumulant(self, predictors: Floats) -> tuple[Floats, Floats]:
        totals = 1 + (odds := np.exp(predictors)).sum(axis=1)
        return np.log(totals), odds / totals[:, None]

    def covariance(self, means: Floats) -> Floats:
        return means[:, None] * (np.eye(means.shape[1])[..., None] - means[:, :, None])

    def expected(self, predictors: Floats) -> Floats:
        return self.cumulant(predictors.mT.clip(max=_HIGHEST))[1][:, -1]

    def conditionals(
        self, parameters: GeneralizedLines, cells: Sequence[VisitedLevels]
    ) -> list[Conditional]:
        support, outcomes = np.arange(1 + len(self.outcomes)), []
        for members, means, variances in self._open(parameters, cells[0]):
            levels = np.sqrt(variances) * NODES[:, None, None] * support
            chances = softmax(np.insert(means, 0, 0, axis=1) + levels, axis=2)
            outcomes.append(Outcomes(members, support, np.tensordot(NODE_WEIGHTS, chances, 1)))
        return [Levels(cells[0], np.flatnonzero(cells[0].missing), outcomes)]
