"""Gaussian columns that are independent within a cluster. They take interval cells too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.families.base import EMPTY, Block, Statistics, share
from mixtura.families.conditional import Conditional
from mixtura.families.gaussian import diagonal_kernels, structures
from mixtura.families.gaussian.block import (
    COLLAPSE,
    NOTHING,
    GaussianBlock,
    GaussianTile,
    Hidden,
    Normals,
)
from mixtura.families.gaussian.holes import Holes
from mixtura.families.gaussian.normal import LOG_2PI, log_mass, truncated_moments
from mixtura.families.lookup import Lookup
from mixtura.families.structure import VVI
from mixtura.table.cells import Cells, Numbers


def standardized(parameters: Normals, bounds: Floats, owners: Ints) -> tuple[Floats, Floats]:
    """The limits of intervals in the columns `owners`, in each cluster's standard deviations."""
    means, scales = parameters.means[:, owners], np.sqrt(parameters.covariances[:, owners])
    return (bounds[:, 0] - means) / scales, (bounds[:, 1] - means) / scales


def add_interval_moments(
    sums: Floats, parameters: Normals, bounds: Floats, owners: Ints, counts: Floats
) -> None:
    """Add to `sums` (3, K, d) what intervals with weights `counts` (K, U) are expected to hide."""
    first, second = truncated_moments(*standardized(parameters, bounds, owners))
    variances = parameters.covariances[:, owners]
    moments = counts, counts * first * np.sqrt(variances), counts * second * variances
    np.add.at(sums.T, owners, np.array(moments).T)


@dataclass(frozen=True)
class DiagonalBlock(GaussianBlock[Normals]):
    def initial(self, n_clusters: int) -> Normals:
        return Normals(*self._pooled(n_clusters))

    def _add_normal(
        self, parameters: Normals, tile: GaussianTile, out: Floats, apart: Floats
    ) -> None:
        means, variances = parameters.means, parameters.covariances
        peaks = -0.5 * (LOG_2PI + np.log(variances))
        diagonal_kernels.add_log_density(
            tile.values, tile.complete, means, variances, peaks, out, apart
        )

    def _add_intervals(
        self, parameters: Normals, tile: GaussianTile, intervals: Lookup, out: Floats
    ) -> None:
        if self.freedom:
            super()._add_intervals(parameters, tile, intervals, out)
            return
        masses = np.zeros((len(out), intervals.size))
        masses[:, 1:] = log_mass(*standardized(parameters, tile.bounds, tile.owners))
        intervals.add(masses, out)

    def moments(
        self,
        parameters: Normals,
        tile: GaussianTile,
        responsibilities: Floats,
        weights: Floats,
        scratch: None,
    ) -> Statistics:
        counted = responsibilities if self.freedom else NOTHING
        sums = diagonal_kernels.moments(tile.values, tile.holed, parameters.means, weights, counted)
        if tile.intervals and not self.freedom:
            counts = tile.intervals.histogram(responsibilities)[:, 1:]
            add_interval_moments(sums, parameters, tile.bounds, tile.owners, counts)
        return (sums,)

    def _maximize(self, statistics: Statistics, sizes: Floats, previous: Normals) -> Normals:
        weights, first, second = statistics[0][:3]
        seen = statistics[0][3] if self.freedom else weights
        shift = share(first, weights, 0)
        if self.fixed is not None:
            shift[~np.isnan(self.fixed)] = 0
        scatter, last = second - shift * first, previous.covariances
        if self.borrowed and len(sizes) > 1:
            scatter, seen = scatter + self.borrowed * _harmonic(last), seen + self.borrowed
        if self.structure == VVI:
            variances = share(scatter, seen, last)
        else:
            # A shared parameter needs every cell: missing ones count as the last variance.
            sizes = np.maximum(sizes, EMPTY)
            scatter += np.maximum(sizes[:, None] - seen, 0) * last
            scatter = np.maximum(scatter, 1e-6 * sizes[:, None] * self.floors)
            squares = self.units**2
            variances = (
                structures.axes(self.structure, scatter / squares, sizes, last / squares) * squares
            )
        floored = self._below_floor(variances)
        if floored.any() or previous.floored.any():
            variances = np.maximum(variances, self.floors)
            # Raising to the floor is not the exact maximum where clusters or columns share.
            if self.structure != VVI and _cost(last, scatter, sizes) < _cost(
                variances, scatter, sizes
            ):
                variances, floored = last, previous.floored
        return Normals(previous.means + shift, variances, floored)

    def penalty(self, parameters: Normals) -> float:
        variances = parameters.covariances
        return self.borrowed and self.borrowed / 2 * np.log(variances / _harmonic(variances)).sum()

    def _below_floor(self, covariances: Floats) -> Bools:
        return (covariances - self.floors).min(axis=1) < 0

    def repaired(self, parameters: Normals) -> Normals | None:
        return parameters if (parameters.covariances >= self.floors * (1 - 1e-9)).all() else None

    def collapsed(self, parameters: Normals, sizes: Floats) -> bool:
        heights = parameters.covariances / self.floors
        fine = sizes @ heights > COLLAPSE * sizes.sum()
        return self._too_small(sizes) or bool((heights[:, fine] < 1.001).any())

    def _hole_moments(self, parameters: Normals, holes: Holes) -> tuple[Floats, Floats]:
        variances = parameters.covariances.T[holes.cells[:, 1]]
        return np.zeros_like(variances), variances

    def _noise(self, parameters: Normals, k: int, count: int, rng: np.random.Generator) -> Floats:
        scales = np.sqrt(parameters.covariances[k])
        return scales[:, None] * rng.standard_normal((len(scales), count))

    def conditionals(self, parameters: Normals, cells: Sequence[Numbers]) -> list[Conditional]:
        """Only heavy tails make a cell depend on the rest of its row."""
        if self.freedom:
            return super().conditionals(parameters, cells)
        means, variances = parameters.means.T, parameters.covariances.T
        return [
            self._conditional(j, each, Hidden(means[j], variances[j], None))
            for j, each in enumerate(cells)
        ]

    def draw(
        self, parameters: Normals, cells: Sequence[Numbers], labels: Ints, rng: np.random.Generator
    ) -> list[Cells]:
        if self.freedom:
            return super().draw(parameters, cells, labels, rng)
        return Block.draw(self, parameters, cells, labels, rng)

    def marginal(self, parameters: Normals, index: int) -> tuple["DiagonalBlock", Normals]:
        constraints = replace(self.constraints, structure=VVI, floor=0.0)
        own = parameters.means[:, [index]].copy(), parameters.variances[:, [index]].copy()
        return DiagonalBlock((self.columns[index],), constraints), Normals(*own, parameters.floored)


def _harmonic(variances: Floats) -> Floats:
    return len(variances) / (1 / variances).sum(axis=0)


def _cost(variances: Floats, scatter: Floats, sizes: Floats) -> float:
    """−2 times the expected log-likelihood, less a constant."""
    return float(sizes @ np.log(variances).sum(axis=1) + (scatter / variances).sum())
