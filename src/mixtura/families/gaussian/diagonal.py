"""Gaussian columns that are independent within a cluster. They take interval cells too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.families.base import EMPTY, Statistics, share
from mixtura.families.conditional import Conditional
from mixtura.families.gaussian import diagonal_kernels, structures
from mixtura.families.gaussian.block import COLLAPSE, GaussianBlock, GaussianTile, Normals
from mixtura.families.gaussian.normal import LOG_2PI, log_mass, truncated_moments
from mixtura.families.structure import VVI
from mixtura.table.cells import Numbers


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

    def log_density(self, parameters: Normals, tile: GaussianTile, out: Floats) -> None:
        means, variances = parameters.means, parameters.covariances
        peaks = -0.5 * (LOG_2PI + np.log(variances))
        diagonal_kernels.add_log_density(tile.values, tile.complete, means, variances, peaks, out)
        if tile.jacobian is not None:
            out += tile.jacobian
        if tile.intervals:
            masses = np.zeros((len(out), tile.intervals.size))
            masses[:, 1:] = log_mass(*standardized(parameters, tile.bounds, tile.owners))
            tile.intervals.add(masses, out)

    def accumulate(
        self, parameters: Normals, tile: GaussianTile, responsibilities: Floats, scratch: None
    ) -> Statistics:
        sums = diagonal_kernels.moments(tile.values, tile.holed, parameters.means, responsibilities)
        if tile.intervals:
            counts = tile.intervals.histogram(responsibilities)[:, 1:]
            add_interval_moments(sums, parameters, tile.bounds, tile.owners, counts)
        return (sums,)

    def maximize(self, statistics: Statistics, sizes: Floats, previous: Normals) -> Normals:
        seen, first, second = statistics[0]
        shift = share(first, seen, 0)
        if self.fixed is not None:
            shift[~np.isnan(self.fixed)] = 0
        scatter, last = second - shift * first, previous.covariances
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
        floored = (variances - self.floors).min(axis=1) < 0
        if floored.any() or previous.floored.any():
            variances = np.maximum(variances, self.floors)
            # Raising to the floor is not the exact maximum where clusters or columns share.
            if self.structure != VVI and _cost(last, scatter, sizes) < _cost(
                variances, scatter, sizes
            ):
                variances, floored = last, previous.floored
        return Normals(previous.means + shift, variances, floored)

    def repaired(self, parameters: Normals) -> Normals | None:
        return parameters if (parameters.covariances >= self.floors * (1 - 1e-9)).all() else None

    def collapsed(self, parameters: Normals, sizes: Floats) -> bool:
        heights = parameters.covariances / self.floors
        fine = sizes @ heights > COLLAPSE * sizes.sum()
        return self._too_small(sizes) or bool((heights[:, fine] < 1.001).any())

    def distances(self, parameters: Normals, tile: GaussianTile, out: Floats) -> None:
        means, halves = parameters.means, np.zeros_like(out)
        diagonal_kernels.add_log_density(
            tile.values, tile.complete, means, parameters.covariances, np.zeros_like(means), halves
        )
        out -= 2 * halves

    def conditionals(self, parameters: Normals, cells: Sequence[Numbers]) -> list[Conditional]:
        means, variances = parameters.means.T, parameters.covariances.T
        return [self._conditional(j, each, means[j], variances[j]) for j, each in enumerate(cells)]

    def marginal(self, parameters: Normals, index: int) -> tuple["DiagonalBlock", Normals]:
        constraints = replace(self.constraints, structure=VVI)
        own = parameters.means[:, [index]].copy(), parameters.variances[:, [index]].copy()
        return DiagonalBlock((self.columns[index],), constraints), Normals(*own, parameters.floored)


def _cost(variances: Floats, scatter: Floats, sizes: Floats) -> float:
    """−2 times the expected log-likelihood, less a constant."""
    return float(sizes @ np.log(variances).sum(axis=1) + (scatter / variances).sum())
