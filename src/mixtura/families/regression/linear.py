"""Normal responses, with a random intercept and slope for each subject (Laird and Ware, 1982).

A subject enters through the products of its terms and responses, x and y stacked. With Z the first
two terms, D the random effects' covariance and σ² the noise, M = (ZᵀZ + σ² D⁻¹)⁻¹ gives the
effects' conditional mean, M Zᵀ r, and covariance, σ² M. An absent effect has zeros in D.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.families.base import Entry, Statistics, share
from mixtura.families.conditional import Conditional, Continuous
from mixtura.families.gaussian.normal import LOG_2PI, TruncatedNormal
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
#: Lets D be inverted where an effect is absent. Its moments are zero there.
_TRACE = 1e-9 * np.eye(2)


@dataclass(frozen=True)
class Lines(Slopes):
    """On the scale where the response has variance 1."""

    #: (K,). With random effects they are all the same, or subjects who are merely noisier than
    #: others would make clusters of their own.
    variances: Floats
    effects: Floats  #: (K, 2, 2), D, the same in all clusters

    @cached_property
    def contrasts(self) -> Floats:
        """What turns x and y into a residual, (K, p + 1)."""
        return _contrasts(self.coefficients)


def _contrasts(coefficients: Floats) -> Floats:
    return np.concatenate([-coefficients[..., 0], np.ones((len(coefficients), 1))], axis=1)


class LinearTile(NamedTuple):
    links: Links
    sizes: Floats  #: (U,), the exact visits, of which alone the other arrays speak
    constants: Floats  #: (U,), the part of the log-density that has no parameter
    #: (p + 1, U) x and y, if each subject has one visit; else (p + 1, p + 1, U) their products.
    products: Floats
    #: With random effects: Zᵀ[x y], (2, p + 1, U); and 1, the entries of ZᵀZ and its determinant.
    crossed: Floats
    leverage: Floats
    intervals: Intervals | None = None

    def squares(self, contrasts: Floats) -> Floats:
        """Each subject's sum of squared residuals, (K, U)."""
        if self.products.ndim == 2:
            return (contrasts @ self.products) ** 2
        pairs = (contrasts[:, None] * contrasts[..., None]).reshape(len(contrasts), -1)
        return pairs @ self.products.reshape(pairs.shape[1], -1)

    def total(self, weights: Floats) -> Floats:
        """The weighted sums of the products, (K, p + 1, p + 1)."""
        if self.products.ndim == 2:
            return weighted_products(weights, self.products)
        size = len(self.products)
        return (weights @ self.products.reshape(size**2, -1).T).reshape(-1, size, size)


def _leverage(crossed: Floats) -> Floats:
    """From Zᵀ[x y], (..., 2, p + 1, U), to (..., 5, U)."""
    a, b, c = crossed[..., 0, 0, :], crossed[..., 0, 1, :], crossed[..., 1, 1, :]
    return np.stack([np.ones(a.shape), a, b, c, (a * c - b * b).clip(0)], axis=-2)


def _shrinkage(lines: Lines, leverage: Floats) -> tuple[Floats, Floats]:
    """M's entries 00, 01 and 11, (3, K, U), and |σ² I + ZᵀZ D|, (K, U). Both are linear in the
    `leverage`, because the matrices are 2 × 2."""
    noise, (a, b, _, c) = lines.variances, lines.effects.reshape(-1, 4).T
    area, zero = a * c - b * b, np.zeros(len(noise))
    weights = np.array(
        [
            [noise * a, zero, zero, area, zero],
            [noise * b, zero, -area, zero, zero],
            [noise * c, area, zero, zero, zero],
            [noise * noise, noise * a, 2 * noise * b, noise * c, area],
        ]
    )
    found = (
        weights.mT @ leverage if leverage.ndim == 2 else (weights.T.mT @ leverage).swapaxes(0, 1)
    )
    return found[:3] / found[3], found[3]


def _effects(lines: Lines, crossed: Floats, shrinkage: Floats) -> Floats:
    """The effects' conditional means, (2, K, U)."""
    first, second = (lines.contrasts[:, None, None] @ crossed)[:, :, 0].swapaxes(0, 1)
    return shrinkage[:2] * first + shrinkage[1:] * second


def _stand_ins(lines: Lines, tile: LinearTile) -> StandIns | None:
    if not (intervals := tile.intervals):
        return None
    (subjects, visits, _), noise = intervals, lines.variances[:, None]
    shrinkage = _shrinkage(lines, tile.leverage[:, subjects])[0]
    effects = _effects(lines, tile.crossed[..., subjects], shrinkage).repeat(visits.sizes, axis=2)
    personal = (effects[: len(visits.design)] * visits.design[:2, None]).sum(axis=0)
    means = lines.coefficients[..., 0] @ visits.design + personal
    return stand_ins(intervals, means, noise * shrinkage, noise)


def _completed(tile: LinearTile, found: StandIns) -> tuple[Floats, Floats]:
    """The stand-ins' x and y, (K, p + 1, C); and with them, Zᵀ[x y], (K, 2, p + 1, U)."""
    assert tile.intervals is not None
    (subjects, visits, _), count = tile.intervals, len(found.weights)
    both = np.concatenate([visits.design[None].repeat(count, axis=0), found.responses[:, None]], 1)
    crossed = tile.crossed[None].repeat(count, axis=0)
    crossed[..., subjects] += visits.sums(
        both[:, :2, None] * (both * found.weights[:, None])[:, None]
    )
    return both, crossed


#: With random effects, M as in `_shrinkage`; and with intervals, their stand-ins.
_Kept = tuple[Floats | None, StandIns | None]


@dataclass(frozen=True)
class LinearBlock(RegressionBlock[Linear, Lines]):
    @cached_property
    def _floor(self) -> float:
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
            intervals = Intervals(subjects, bounded, column.working(visits.bounds[~exact].T))
            both[:, ~exact], constants[~exact], sizes = 0, 0, sizes - counts
        elif len(sizes) == len(exact) and not column.random:
            return LinearTile(links, sizes, constants, both, both[:0], both[:0])
        products = np.array([visits.sums(term * both) for term in both])
        crossed = products[:2], _leverage(products[:2])
        return LinearTile(links, sizes, visits.sums(constants), products, *crossed, intervals)

    def initial(self, n_clusters: int) -> Lines:
        random = self.column.random
        effects = np.tile(np.diag([0.5 * (random > 0), 0.1 * (random > 1)]), (n_clusters, 1, 1))
        coefficients = np.zeros((n_clusters, self.column.width, 1))
        return Lines(coefficients, np.full(n_clusters, 0.2 if random else 1.0), effects)

    def n_parameters(self, n_clusters: int) -> int:
        random = self.column.random
        variances = 1 + random * (random + 1) // 2 if random else n_clusters
        return super().n_parameters(n_clusters) + variances

    def log_density(self, parameters: Lines, tile: LinearTile, out: Floats) -> _Kept:
        noise, shrinkage = parameters.variances[:, None], None
        squares, spread = tile.squares(parameters.contrasts), np.log(noise) * tile.sizes
        if self.column.random:
            shrinkage, determinants = _shrinkage(parameters, tile.leverage)
            first, second = parameters.contrasts @ tile.crossed
            squares -= first * (shrinkage[0] * first + 2 * shrinkage[1] * second)
            squares -= shrinkage[2] * second * second
            spread += np.log(determinants / noise**2)
        densities = tile.constants - (squares / noise + spread) / 2
        if (found := _stand_ins(parameters, tile)) and tile.intervals:
            densities[:, tile.intervals.subjects] += found.log_masses
        out[:, tile.links.rows] += densities[:, tile.links.subjects]
        return shrinkage, found

    def accumulate(
        self, parameters: Lines, tile: LinearTile, responsibilities: Floats, scratch: _Kept
    ) -> Statistics:
        """Three quadratic forms in the contrasts: of generalised least squares, of the expected
        squared noise, and of the effects' second moments. Then the visits and the subjects."""
        weights, noise = responsibilities[:, tile.links.rows], parameters.variances[:, None, None]
        (shrinkage, found), crossed, leverage = scratch, tile.crossed, tile.leverage
        total, n_visits = tile.total(weights), weights @ tile.sizes
        (count, size), excess = total.shape[:2], np.zeros(total.shape)
        if found and tile.intervals:
            both, crossed = _completed(tile, found)
            shares = weights[:, tile.intervals.subjects].repeat(tile.intervals.visits.sizes, axis=1)
            total += (both * (shares * found.weights)[:, None]) @ both.mT
            n_visits += shares.sum(axis=1)
            excess[:, -1, -1] = (shares * found.excess).sum(axis=1)
            if shrinkage is not None:
                shrinkage = _shrinkage(parameters, leverage := _leverage(crossed))[0]
        if shrinkage is None:
            return total / noise, total + excess, np.zeros(0), n_visits, weights.sum(axis=1)
        # M Zᵀ[x y], (K, 2, p + 1, U)
        entries = shrinkage.transpose(1, 0, 2)[:, :, None]
        effects = entries[:, :2] * crossed[..., :1, :, :] + entries[:, 1:] * crossed[..., 1:, :, :]
        weighted = effects * weights[:, None, None]
        adjusted = total - (weighted @ crossed.mT).sum(axis=1)
        flat = (count, 2 * size, -1)
        moments = weighted.reshape(flat) @ effects.reshape(flat).mT
        moments = moments.reshape(count, 2, size, 2, size)
        precision = np.linalg.inv(parameters.effects + _TRACE)
        errors = adjusted + excess - noise * np.einsum("kab,kapbq->kpq", precision, moments)
        doubts = (entries[:, :, 0] * weights[:, None]) @ leverage[..., :4, :].mT * noise
        errors[:, -1, -1] += doubts[:, 0, 1] + 2 * doubts[:, 1, 2] + doubts[:, 2, 3]
        moments[:, :, -1, :, -1] += doubts[:, [0, 1, 1, 2], 0].reshape(count, 2, 2)
        return adjusted / noise, errors, moments, n_visits, weights.sum(axis=1)

    def maximize(self, statistics: Statistics, sizes: Floats, previous: Lines, runs: Runs) -> Lines:
        """Generalised least squares, and then at those slopes a step of EM for the variances."""
        information, errors, moments, n_visits, n_subjects = statistics
        gradient = (information[:, :-1] @ previous.contrasts[..., None])[..., 0]
        step = newton_step(information[:, :-1, :-1], gradient, self.column.n_shared, runs)
        coefficients, effects = previous.coefficients + step[..., None], previous.effects
        contrasts = _contrasts(coefficients)
        squares = np.einsum("kp,kpq,kq->k", contrasts, errors, contrasts)
        if self.column.random:
            squares, n_visits = runs.total(squares), runs.total(n_visits)
            second = runs.total(np.einsum("kp,kapbq,kq->kab", contrasts, moments, contrasts))
            effects = share(second, runs.total(n_subjects)[:, None, None], effects)
        variances = np.maximum(share(squares, n_visits, previous.variances), self._floor)
        return Lines(coefficients, variances, effects)

    def invalid(self, parameters: Lines) -> Bools:
        a, b, _, c = parameters.effects.reshape(-1, 4).T
        return (parameters.variances <= 0) | (np.minimum(a, c) < 0) | (b * b > a * c * (1 + 1e-9))

    def repaired(self, parameters: Lines) -> Lines:
        variances = np.maximum(parameters.variances, self._floor)
        return Lines(parameters.coefficients, variances, parameters.effects)

    def expected(self, predictors: Floats) -> Floats:
        response = self.column.response
        return response.from_normal(response.centre + response.scale * predictors[..., 0])

    def in_units(self, coefficients: Floats) -> Floats:
        found = super().in_units(coefficients) * self.column.response.scale
        found[:, 0] += self.column.response.centre
        return found

    def conditionals(self, parameters: Lines, cells: Sequence[VisitedNumbers]) -> list[Conditional]:
        """The cluster's course at the row's terms, moved by what the subject's visits show."""
        rows, response = np.flatnonzero(cells[0].incomplete), self.column.response
        open_cells, noise = cells[0].take(rows), parameters.variances[:, None]
        design = open_cells.histories.design.T
        means = parameters.coefficients[..., 0] @ design
        variances = np.repeat(noise, len(rows), axis=1)
        if self.column.random:
            times = design[1] if self.column.random > 1 else np.zeros(len(rows))
            powers = np.array([np.ones(len(rows)), 2 * times, times * times])
            variances += parameters.effects.reshape(-1, 4)[:, [0, 1, 3]] @ powers
            tile = self.encode([open_cells], 0)
            seen, subjects = tile.links
            found = _stand_ins(parameters, tile)
            crossed = (_completed(tile, found)[1] if found else tile.crossed)[..., subjects]
            shrinkage = _shrinkage(parameters, _leverage(crossed))[0]
            levels, slopes = _effects(parameters, crossed, shrinkage)
            means[:, seen] += levels + times[seen] * slopes
            variances[:, seen] = noise * (1 + (shrinkage * powers[:, None, seen]).sum(axis=0))
            if found and tile.intervals and (ranks := open_cells.histories.ranks) is not None:
                # An interval must not also count among the other visits.
                starts, at = np.zeros(len(tile.sizes), int), np.zeros(len(rows), int)
                starts[tile.intervals.subjects] = tile.intervals.visits.starts
                at[seen], own = starts[subjects], ranks >= 0
                means[:, own] = found.means[:, (at + ranks)[own]]
                variances[:, own] = found.variances[:, (at + ranks)[own]]
        lower, upper = map(response.to_normal, bounds_of(cells[0], rows))
        moments = response.centre + response.scale * means.T, response.scale**2 * variances.T
        law = TruncatedNormal.of(*moments, lower, upper, response.logged)
        return [Continuous(cells[0], rows, law)]

    def describe(self, parameters: Lines) -> Iterator[Entry]:
        yield from super().describe(parameters)
        column, scale = self.column, self.column.response.scale
        yield Entry(column.name, "residual_sd", scale * np.sqrt(parameters.variances))
        units = column.to_units[: column.random, : column.random] * scale
        effects = units.T @ parameters.effects[:, : column.random, : column.random] @ units
        deviations = np.sqrt(np.diagonal(effects, axis1=1, axis2=2).clip(0))
        for term, values in zip(column.term_names, deviations.T, strict=False):
            yield Entry(column.name, "random_sd", values, term)
        if column.random > 1:
            correlations = share(effects[:, 0, 1], deviations.prod(axis=1), 0)
            yield Entry(column.name, "random_correlation", correlations)
