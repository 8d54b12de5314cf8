"""Gaussian columns that are independent within a cluster. They take interval cells too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.routines import require_at_least
from mixtura.families.base import Block, Statistics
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
from mixtura.families.gaussian.matrices import NONE
from mixtura.families.gaussian.maximization import diagonal_scatter, settle_variances, widening
from mixtura.families.gaussian.normal import log_mass, truncated_moments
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
        terms = parameters.diagonal[:4]
        diagonal_kernels.add_log_density(tile.values, int(tile.complete), *terms, out, apart)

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
        sums = np.empty((4 if self.freedom else 3, *parameters.means.shape))
        diagonal_kernels.moments(tile.values, tile.holed, parameters.means, weights, counted, sums)
        if tile.intervals and not self.freedom:
            counts = tile.intervals.histogram(responsibilities)
            add_interval_moments(sums, parameters, tile.bounds, tile.owners, counts)
        return (sums,)

    def _maximize(
        self, statistics: Statistics, sizes: Floats, previous: Normals, tails: Floats
    ) -> Normals:
        (sums,), last, free = statistics, previous.covariances, self.structure == VVI
        if self.fixed is not None:
            sums = np.array([sums[0], np.where(np.isnan(self.fixed), sums[1], 0), *sums[2:]])
        borrowed, terms = self.borrowed * (len(sizes) > 1), previous.diagonal
        means, (scatter, seen) = np.empty(last.shape), np.empty((2, *last.shape))
        prior = previous.means, last, borrowed, terms.precisions, NONE if free else self._trace
        diagonal_scatter(sums, sizes, *prior, means, scatter, seen)
        variances = structures.axes(
            self.structure, scatter, seen, self._squares, terms.log_determinants
        )
        fitted = Normals(means, variances, np.empty(len(sizes), dtype=bool))
        evidence = NOTHING if free else scatter, seen
        factors = widening(sizes, tails, self.one_scale)
        settle_variances(
            self.floors, last, previous.floored, *evidence, factors, variances, fitted.floored
        )
        return fitted

    @cached_property
    def _squares(self) -> Floats:
        return self.units**2

    @cached_property
    def _trace(self) -> Floats:
        return 1e-6 * self.floors

    def replays(self, tile: GaussianTile) -> bool:
        return super().replays(tile)

    def mended(self, parameters: Normals, sound: Floats) -> Normals:
        require_at_least(parameters.covariances, self.floors * (1 - 1e-9), sound)
        return parameters

    def collapsed(self, parameters: Normals, sizes: Floats) -> bool:
        if (small := self._too_small(sizes)) or not any(parameters.floored.tolist()):
            return small
        heights = parameters.covariances / self.floors
        return bool((heights < 1.001)[:, sizes @ heights > COLLAPSE * sizes.sum()].any())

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
