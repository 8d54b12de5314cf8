"""Gaussian columns that are correlated within a cluster, with missing cells integrated out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.compute.simd import LANES, padded
from mixtura.families.base import EMPTY, TILE_MULTIPLE, Block, Constraints, Entry, Statistics
from mixtura.families.conditional import Conditional
from mixtura.families.gaussian import correlated_kernels, holes, structures
from mixtura.families.gaussian.block import COLLAPSE, GaussianBlock, GaussianTile, Normals
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.gaussian.correlated_kernels import whiten
from mixtura.families.gaussian.diagonal import DiagonalBlock
from mixtura.families.gaussian.normal import LOG_2PI, log_mass
from mixtura.table.cells import Cells, Numbers

_NO_OFFSETS = np.empty((0, LANES))
#: Relative to its diagonal, no covariance is closer to singular than this.
_THINNEST = 1e-11


@dataclass(frozen=True)
class CorrelatedNormals(Normals):
    @cached_property
    def whitening(self) -> tuple[Floats, Floats]:
        """Each cluster's whitening matrix, and its log-density at its mean."""
        whiteners, log_determinants = whiten(self.covariances)
        return whiteners, -0.5 * (self.means.shape[1] * LOG_2PI + log_determinants)

    @cached_property
    def laned(self) -> holes.Laned:
        return holes.Laned.of(self.means, self.whitening[0])


@dataclass(frozen=True)
class CorrelatedBlock(GaussianBlock[CorrelatedNormals]):
    @classmethod
    def assemble(
        cls, columns: tuple[Gaussian, ...], constraints: Constraints
    ) -> list[Block[Any, Any]]:
        """Columns with interval cells get a block of their own, in which they are independent."""
        exact = tuple(column for column in columns if not column.censored)
        censored = tuple(column for column in columns if column.censored)
        diagonal = not constraints.structure.correlated or len(exact) == 1
        kinds: list[tuple[type[Block[Any, Any]], tuple[Gaussian, ...]]]
        kinds = [(DiagonalBlock if diagonal else cls, exact), (DiagonalBlock, censored)]
        return [kind(own, constraints) for kind, own in kinds if own]

    def initial(self, n_clusters: int) -> CorrelatedNormals:
        means, variances, floored = self._pooled(n_clusters)
        return CorrelatedNormals(means, variances[:, None, :] * np.eye(len(self.columns)), floored)

    def log_density(self, parameters: CorrelatedNormals, tile: GaussianTile, out: Floats) -> Floats:
        offsets = (
            _NO_OFFSETS if tile.complete else holes.condition(tile.holes, parameters.laned, out)
        )
        correlated_kernels.add_log_density(
            tile.values, *tile.holes[:2], offsets, parameters.means, *parameters.whitening, out
        )
        if tile.jacobian is not None:
            out += tile.jacobian
        if tile.intervals:
            _add_new_intervals(parameters, tile, tile.intervals.codes, out)
        return offsets

    def accumulate(
        self,
        parameters: CorrelatedNormals,
        tile: GaussianTile,
        responsibilities: Floats,
        scratch: Floats,
    ) -> Statistics:
        offsets = _NO_OFFSETS if tile.complete else scratch
        sums = correlated_kernels.moments(
            tile.values, *tile.holes[:2], offsets, parameters.means, responsibilities
        )
        if not tile.complete:
            holes.add_uncertainty(tile.holes, parameters.laned, responsibilities, sums)
        return (sums,)

    def maximize(
        self, statistics: Statistics, sizes: Floats, previous: CorrelatedNormals
    ) -> CorrelatedNormals:
        (sums,), last = statistics, previous.covariances
        sizes = np.maximum(sizes, EMPTY)
        first = sums[:, -1, :-1]
        shift = first / sizes[:, None]
        scatter = sums[:, :-1, :-1] - first[:, :, None] * shift[:, None, :]
        if self.fixed is not None:
            miss = _miss(shift, ~np.isnan(self.fixed), last)
            scatter += sizes[:, None, None] * miss[:, :, None] * miss[:, None, :]
            shift -= miss
        # A trace of the floor keeps every structure's determinants and inverses finite.
        diagonal = np.einsum("kjj->kj", scatter)
        diagonal += 1e-9 * sizes[:, None] * self.floors + 1e-13 * np.abs(diagonal)
        squares = self._squares
        covariances = structures.covariances(
            self.structure, scatter / squares, sizes, last / squares
        )
        covariances *= squares
        floored = self._below_floor(covariances)
        if floored.any() or previous.floored.any():
            lost = ~np.isfinite(covariances).all(axis=(1, 2))
            covariances[lost] = last[lost]
            covariances[floored] = self._raised(covariances[floored])
            # Raising to the floor is not the exact maximum where clusters share parameters.
            if not _cost(covariances, scatter, sizes) <= _cost(last, scatter, sizes):
                covariances, floored = last, previous.floored
        return CorrelatedNormals(previous.means + shift, covariances, floored)

    @cached_property
    def _squares(self) -> Floats:
        return np.outer(self.units, self.units)

    @cached_property
    def _floor(self) -> tuple[Floats, Floats]:
        return 1 - _THINNEST * np.eye(len(self.columns)), np.diag(self.floors)

    def _below_floor(self, covariances: Floats, slack: float = 1.0) -> Bools:
        shrink, floor = self._floor
        return ~np.isfinite(whiten(covariances * shrink - slack * floor)[1])

    def _floor_units(self, covariances: Floats) -> Floats:
        roots = np.sqrt(self.floors + 2 * _THINNEST * np.abs(np.einsum("kjj->kj", covariances)))
        return roots[:, :, None] * roots[:, None, :]

    def _raised(self, covariances: Floats) -> Floats:
        """The likeliest covariances that are, in no direction, below the floor."""
        units = self._floor_units(covariances)
        heights, directions = np.linalg.eigh(covariances / units)
        return (
            covariances + (directions * np.maximum(1 - heights, 0)[:, None]) @ directions.mT * units
        )

    def repaired(self, parameters: CorrelatedNormals) -> CorrelatedNormals | None:
        return None if self._below_floor(parameters.covariances, slack=0.99).any() else parameters

    def collapsed(self, parameters: CorrelatedNormals, sizes: Floats) -> bool:
        if self._too_small(sizes) or sizes.sum() <= len(sizes) + len(self.columns):
            return True
        floored = parameters.covariances[parameters.floored]
        units = self._floor_units(floored)
        heights, directions = np.linalg.eigh(floored / units)
        pooled = np.average(parameters.covariances, axis=0, weights=sizes) / units
        others = (pooled @ directions * directions).sum(axis=1)
        return bool((others[heights < 1.001] > COLLAPSE).any())

    def distances(self, parameters: CorrelatedNormals, tile: GaussianTile, out: Floats) -> None:
        halves, level = np.zeros_like(out), np.zeros(len(out))
        correlated_kernels.add_log_density(
            tile.values,
            *tile.holes[:2],
            _hole_moments(parameters, tile)[0],
            parameters.means,
            parameters.whitening[0],
            level,
            halves,
        )
        out -= 2 * halves

    def conditionals(
        self, parameters: CorrelatedNormals, cells: Sequence[Numbers]
    ) -> list[Conditional]:
        tile = self.encode(cells, padded(len(cells[0]), TILE_MULTIPLE))
        offsets, variances = (
            each[:, : len(parameters.means)] for each in _hole_moments(parameters, tile)
        )
        owners = tile.holes.cells[:, 1]
        return [
            self._conditional(
                j, each, offsets[owners == j] + parameters.means[:, j], variances[owners == j]
            )
            for j, each in enumerate(cells)
        ]

    def draw(
        self,
        parameters: CorrelatedNormals,
        cells: Sequence[Numbers],
        labels: Ints,
        rng: np.random.Generator,
    ) -> list[Cells]:
        """Draw a whole row y, then move it by the regression on x_o − y_o (Matheron's rule)."""
        if any(each.bounds is not None for each in cells):
            inside = super().draw(parameters, cells, labels, rng)
            cells = [new.without(old.missing) for new, old in zip(inside, cells, strict=True)]  # type: ignore[misc]
        tile = self.encode(cells, padded(len(labels), TILE_MULTIPLE))
        noise = np.zeros_like(tile.values)
        for k, factor in enumerate(np.linalg.cholesky(parameters.covariances)):
            own = tile.holes.rows[labels[tile.holes.rows] == k]
            noise[:, own] = factor @ rng.standard_normal((len(factor), len(own)))
        moved = tile.holes._replace(observed=tile.holes.observed - noise.T[tile.holes.rows])
        offsets = holes.condition(
            moved, parameters.laned, np.zeros((len(parameters.means), noise.shape[1]))
        )
        rows, owners = tile.holes.cells.T
        drawn = noise[owners, rows] + parameters.means[labels[rows], owners]
        drawn += offsets[np.arange(len(rows)), labels[rows]]
        completed: list[Cells] = []
        for j, (column, each) in enumerate(zip(self.columns, cells, strict=True)):
            values, own = each.values.copy(), owners == j
            values[rows[own]] = column.from_normal(drawn[own])
            completed.append(Numbers(values))
        return completed

    def marginal(self, parameters: CorrelatedNormals, index: int) -> tuple[DiagonalBlock, Normals]:
        return DiagonalBlock(self.columns, self.constraints).marginal(parameters, index)

    def describe(self, parameters: CorrelatedNormals) -> Iterator[Entry]:
        yield from super().describe(parameters)
        scales = np.sqrt(parameters.variances)
        correlations = parameters.covariances / (scales[:, :, None] * scales[:, None, :])
        for j, column in enumerate(self.columns):
            for m, other in enumerate(self.columns[j + 1 :], j + 1):
                yield Entry(column.name, "correlation", correlations[:, j, m], other.name)


def _hole_moments(parameters: CorrelatedNormals, tile: GaussianTile) -> tuple[Floats, Floats]:
    """Each hole's conditional mean, less the cluster's, and variance: (H, lanes) each."""
    variances = np.empty((len(tile.holes.cells), padded(len(parameters.means))))
    unused = np.zeros((len(parameters.means), tile.values.shape[1]))
    return holes.condition(tile.holes, parameters.laned, unused, variances), variances


def _add_new_intervals(
    parameters: CorrelatedNormals, tile: GaussianTile, codes: Ints, out: Floats
) -> None:
    """Intervals in new rows: each counts by its probability given the exact cells."""
    rows, slots = np.nonzero(codes)
    which = codes[rows, slots] - 1
    owners, d = tile.owners[which], len(tile.values)
    hole = np.searchsorted(tile.holes.cells @ [d, 1], rows * d + owners)
    offsets, variances = (each[hole, : len(out)] for each in _hole_moments(parameters, tile))
    means, scales = offsets + parameters.means.T[owners], np.sqrt(variances)
    lower, upper = tile.bounds[which].T[:, :, None]
    np.add.at(out.T, rows, log_mass((lower - means) / scales, (upper - means) / scales))


def _miss(shift: Floats, fixed: Bools, covariances: Floats) -> Floats:
    """How far the means stay from the rows' own: wholly where fixed, by regression elsewhere."""
    miss = np.zeros_like(shift)
    for k, (held, covariance) in enumerate(zip(fixed, covariances, strict=True)):
        miss[k] = covariance[:, held] @ np.linalg.solve(
            covariance[np.ix_(held, held)], shift[k, held]
        )
    return np.where(fixed, shift, miss)


def _cost(covariances: Floats, scatter: Floats, sizes: Floats) -> float:
    """−2 times the expected log-likelihood, less a constant."""
    d = scatter.shape[1]
    whiteners, log_determinants = whiten(covariances)
    whiteners = whiteners[:, :d, :d]
    return float(sizes @ log_determinants + (whiteners @ scatter * whiteners).sum())
