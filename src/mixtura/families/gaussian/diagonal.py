"""Gaussian columns that are independent within a cluster. They take interval cells too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.families.base import EMPTY, Block, Statistics
from mixtura.families.conditional import Conditional
from mixtura.families.gaussian import diagonal_kernels, structures
from mixtura.families.gaussian.block import (
    COLLAPSE,
    NONE,
    NOTHING,
    GaussianBlock,
    GaussianTile,
    Hidden,
    Normals,
)
from mixtura.families.gaussian.holes import Holes
from mixtura.families.gaussian.maximization import diagonal_scatter, widen_variances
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

    def _maximize(
        self, statistics: Statistics, sizes: Floats, previous: Normals, tails: Floats
    ) -> Normals:
        (sums,), last, free = statistics, previous.covariances, self.structure == VVI
        if self.fixed is not None:
            sums = np.array([sums[0], np.where(np.isnan(self.fixed), sums[1], 0), *sums[2:]])
        borrowed = float(self.borrowed * (len(sizes) > 1))
        least = NONE if free else self._trace
        shift, scatter, seen = diagonal_scatter(sums, sizes, last, borrowed, least)
        variances: Floats
        if free:
            variances = scatter / seen
        else:
            squares, weights = self._squares, np.maximum(sizes, EMPTY)
            standard = structures.axes(self.structure, scatter / squares, weights, last / squares)
            variances = np.multiply(standard, squares)
        floored, held = np.empty(len(sizes), dtype=bool), np.count_nonzero(previous.floored)
        plain = variances.copy() if held else variances
        low = widen_variances(variances, self.floors, sizes, tails, self.one_scale, floored)
        if low:
            plain = variances = np.maximum(variances, self.floors)
        # Raising to the floor is not the exact maximum where clusters or columns share.
        if (low or held) and not free and _cost(last, scatter, seen) < _cost(plain, scatter, seen):
            variances, floored = last, previous.floored
        return Normals(previous.means + shift, variances, floored)

    @cached_property
    def _squares(self) -> Floats:
        return self.units**2

    @cached_property
    def _trace(self) -> Floats:
        return 1e-6 * self.floors

    def penalty(self, parameters: Normals) -> float:
        variances = parameters.covariances
        return self.borrowed and self.borrowed / 2 * np.log(variances / _harmonic(variances)).sum()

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


def _cost(variances: Floats, scatter: Floats, seen: Floats) -> float:
    """−2 times the expected log-likelihood, less a constant."""
    return float((seen * np.log(variances) + scatter / variances).sum())
