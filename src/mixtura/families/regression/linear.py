"""Normal responses, with a variance for each cluster.

A subject enters through the products of its terms and responses, x and y stacked.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.families.base import Entry, Statistics, share
from mixtura.families.conditional import Conditional, Continuous
from mixtura.families.gaussian.normal import LOG_2PI
from mixtura.families.numeric import bounds_of
from mixtura.families.regression.block import (
    RegressionBlock,
    Slopes,
    newton_step,
    weighted_products,
)
from mixtura.families.regression.columns import Linear
from mixtura.families.regression.intervals import Intervals, StandIns, stand_ins
from mixtura.families.regression.visits import Links, VisitedNumbers, Visits
from mixtura.families.runs import Runs

#: Sums of squares come from products, which keep no smaller share of the column's variance.
_LEAST_VARIANCE = 1e-10


@dataclass(frozen=True)
class Lines(Slopes):
    """On the scale where the response has variance 1."""

    variances: Floats  #: (K,)


def contrasts_of(coefficients: Floats) -> Floats:
    """What turns x and y into a residual, (K, m, p + 1), from coefficients, (K, p, m)."""
    count, _, m = coefficients.shape
    return np.concatenate([-coefficients.mT, np.ones((count, m, 1))], axis=2)


def equivalent_chi2(squares: Floats, n_visits: Floats, n_columns: int) -> Floats:
    """From χ² with a degree of freedom for each visit, (K, U), to the value that is as rare with
    one for each column. Cube roots of both are nearly normal (Wilson and Hilferty, 1931)."""
    given, wanted = 2 / (9 * n_visits.clip(1)), 2 / (9 * n_columns)
    scores = (np.cbrt(squares / n_visits.clip(1)) - 1 + given) / np.sqrt(given)
    return n_columns * (1 - wanted + scores * math.sqrt(wanted)).clip(0) ** 3


class LinearTile(NamedTuple):
    links: Links
    sizes: Floats  #: (U,), the exact visits, of which alone the other arrays speak
    constants: Floats  #: (U,), the part of the log-density that has no parameter
    #: (p + 1, U) x and y, if no subject has several visits; else (p + 1, p + 1, U) their products.
    products: Floats
    intervals: Intervals | None

    def squares(self, contrasts: Floats) -> Floats:
        """Each subject's sum of squared residuals, (K, U), from contrasts, (K, 1, p + 1)."""
        if self.products.ndim == 2:
            return (contrasts[:, 0] @ self.products) ** 2
        pairs = (contrasts.mT * contrasts).reshape(len(contrasts), -1)
        return pairs @ self.products.reshape(pairs.shape[1], -1)

    def total(self, weights: Floats) -> Floats:
        """The weighted sums of the products, (K, p + 1, p + 1)."""
        if self.products.ndim == 2:
            return weighted_products(weights, self.products)
        size = len(self.products)
        return (weights @ self.products.reshape(size**2, -1).T).reshape(-1, size, size)


@dataclass(frozen=True)
class LinearBlock(RegressionBlock[Linear, Lines]):
    @cached_property
    def floor(self) -> float:
        response = self.column.response
        return max(response.floor / response.scale**2, _LEAST_VARIANCE)

    def encode(self, cells: Sequence[VisitedNumbers], width: int) -> LinearTile:
        (visits, links), column = cells[0].histories.gathered(), self.column
        both, exact = np.vstack([visits.design, column.working(visits.responses)]), visits.exact
        constants = np.full(len(exact), -LOG_2PI / 2 - math.log(column.response.scale))
        if (slopes := column.response.log_slope(visits.responses)) is not None:
            constants += slopes
        sizes, intervals = visits.sizes * 1.0, None
        if visits.bounds is not None and not exact.all():
            subjects = np.flatnonzero(counts := visits.counts(~exact))
            bounded = Visits(counts[subjects], visits.design[:, ~exact], visits.responses[~exact])
            limits = column.working(visits.bounds[~exact].T)
            intervals = Intervals(subjects, bounded, limits, np.zeros(counts.sum(), int))
            both[:, ~exact], constants[~exact], sizes = 0, 0, sizes - counts
        if visits.sizes.max(initial=0) > 1 or column.random:
            products = np.array([visits.sums(term * both) for term in both])
        else:
            products = visits.sums(both)
        return LinearTile(links, sizes, visits.sums(constants), products, intervals)

    def initial(self, n_clusters: int) -> Lines:
        return Lines(np.zeros((n_clusters, self.column.n_terms, 1)), np.ones(n_clusters))

    def n_parameters(self, n_clusters: int) -> int:
        return super().n_parameters(n_clusters) + n_clusters

    def log_density(self, parameters: Lines, tile: LinearTile, out: Floats) -> StandIns | None:
        noise, found = parameters.variances[:, None], None
        squares = tile.squares(contrasts_of(parameters.coefficients))
        densities = tile.constants - (squares / noise + np.log(noise) * tile.sizes) / 2
        if intervals := tile.intervals:
            means = parameters.coefficients[..., 0] @ intervals.visits.design
            spreads = np.zeros((len(noise), len(intervals.subjects), 0, 0))
            found = stand_ins(intervals, means, spreads, noise)
            densities[:, intervals.subjects] += found.log_masses
        out[:, tile.links.rows] += densities[:, tile.links.subjects]
        return found

    def distances(self, parameters: Lines, tile: LinearTile, out: Floats) -> None:
        squares = tile.squares(contrasts_of(parameters.coefficients))
        found = equivalent_chi2(squares / parameters.variances[:, None], tile.sizes, 1)
        out[:, tile.links.rows] += found[:, tile.links.subjects]

    def accumulate(
        self,
        parameters: Lines,
        tile: LinearTile,
        responsibilities: Floats,
        scratch: StandIns | None,
    ) -> Statistics:
        """The products over the variance; what they miss of the squared noise; and the visits."""
        weights, noise = responsibilities[:, tile.links.rows], parameters.variances
        total, n_visits, excess = tile.total(weights), weights @ tile.sizes, np.zeros(len(noise))
        if scratch and (intervals := tile.intervals):
            shares = weights[:, intervals.owners]
            total += (scratch.visits * shares[:, None]) @ scratch.visits.mT
            n_visits, excess = n_visits + shares.sum(axis=1), (shares * scratch.excess).sum(axis=1)
        return total / noise[:, None, None], excess, n_visits

    def maximize(self, statistics: Statistics, sizes: Floats, previous: Lines, runs: Runs) -> Lines:
        information, excess, n_visits = statistics
        gradient = (information[:, :-1] @ contrasts_of(previous.coefficients).mT)[..., 0]
        step = newton_step(information[:, :-1, :-1], gradient, self.column.n_shared, runs)
        contrasts = contrasts_of(coefficients := previous.coefficients + step[..., None])
        squares = (contrasts @ information @ contrasts.mT)[:, 0, 0] * previous.variances + excess
        variances = share(squares, n_visits, previous.variances)
        return Lines(coefficients, np.maximum(variances, self.floor))

    def invalid(self, parameters: Lines) -> Bools:
        return parameters.variances <= 0

    def repaired(self, parameters: Lines) -> Lines:
        return Lines(parameters.coefficients, np.maximum(parameters.variances, self.floor))

    def expected(self, predictors: Floats) -> Floats:
        response = self.column.response
        normal = response.centre + response.scale * predictors[..., 0]
        return self.column.ends.clip(response.from_normal(normal))

    def in_units(self, coefficients: Floats) -> Floats:
        found = super().in_units(coefficients) * self.column.response.scale
        found[:, 0] += self.column.response.centre
        return found

    def conditionals(self, parameters: Lines, cells: Sequence[VisitedNumbers]) -> list[Conditional]:
        rows = np.flatnonzero(cells[0].incomplete)
        means = parameters.coefficients[..., 0] @ cells[0].histories.design[rows].T
        return [self.law(cells[0], rows, means, parameters.variances[:, None] + 0 * means)]

    def law(
        self, cells: VisitedNumbers, rows: Ints, means: Floats, variances: Floats
    ) -> Continuous:
        """Of the incomplete `rows`, from moments on the working scale, (K, rows)."""
        response = self.column.response
        moments = response.centre + response.scale * means.T, response.scale**2 * variances.T
        law = response.law(*moments, *bounds_of(cells, rows), None)
        return Continuous(cells, rows, self.column.ends.recorded(law))

    def describe(self, parameters: Lines) -> Iterator[Entry]:
        yield from super().describe(parameters)
        scale = self.column.response.scale
        yield Entry(self.column.name, "residual_sd", scale * np.sqrt(parameters.variances))
