"""Gaussian columns that are independent within a cluster. They take interval cells too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.families.base import Block, Statistics, share
from mixtura.families.conditional import Conditional
from mixtura.families.gaussian import diagonal_kernels, structures
from mixtura.families.gaussian.block import (
    COLLAPSE,
    NOTHING,
    GaussianBlock,
    GaussianTile,
    Hidden,
    Normals,
    no_worse,
)
from mixtura.families.gaussian.missing import MissingCells
from mixtura.families.gaussian.normal import mass_and_moments
from mixtura.families.lookup import Lookup
from mixtura.families.runs import Runs
from mixtura.families.structure import VVI
from mixtura.table.cells import Cells, Numbers


def on_intervals(parameters: Normals, bounds: Floats, owners: Ints) -> Floats:
    """For intervals, (U, 2), in the columns `owners`: their log-probabilities under each cluster,
    and the first two moments of a standard score within them, (3, K, U)."""
    means, scales = parameters.means[:, owners], np.sqrt(parameters.covariances)[:, owners]
    return mass_and_moments((bounds[:, 0] - means) / scales, (bounds[:, 1] - means) / scales)


def add_interval_moments(
    sums: Floats, parameters: Normals, terms: Floats, owners: Ints, counts: Floats
) -> None:
    """Add to `sums` (3, K, d) what intervals with weights `counts` (K, U) are expected to hide.
    The `terms` are from `on_intervals`, and the `owners` are in order."""
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    variances = parameters.covariances[:, columns := owners[starts]]
    sums[0][:, columns] += np.add.reduceat(counts, starts, axis=1)
    first, second = np.add.reduceat(counts * terms[1:], starts, axis=2)
    sums[1][:, columns] += first * np.sqrt(variances)
    sums[2][:, columns] += second * variances


@dataclass(frozen=True)
class DiagonalBlock(GaussianBlock[Normals]):
    def initial(self, n_clusters: int) -> Normals:
        return Normals(*self._pooled(n_clusters))

    def _add_normal(
        self, parameters: Normals, tile: GaussianTile, out: Floats, apart: Floats
    ) -> None:
        terms = parameters.diagonal
        diagonal_kernels.add_log_density(tile.values, tile.complete, *terms, out, apart)

    def _add_intervals(
        self, parameters: Normals, tile: GaussianTile, intervals: Lookup, out: Floats
    ) -> Floats | None:
        if self.freedom:
            return super()._add_intervals(parameters, tile, intervals, out)
        terms = on_intervals(parameters, tile.bounds, tile.owners)
        intervals.add(terms[0], out)
        return terms

    def moments(
        self,
        parameters: Normals,
        tile: GaussianTile,
        responsibilities: Floats,
        weights: Floats,
        scratch: Floats | None,
    ) -> Statistics:
        counted = responsibilities if self.freedom else NOTHING
        incomplete = tile.incomplete_columns
        sums = diagonal_kernels.moments(tile.values, incomplete, parameters.means, weights, counted)
        if tile.intervals and scratch is not None:
            counts = tile.intervals.histogram(responsibilities)
            add_interval_moments(sums, parameters, scratch, tile.owners, counts)
        return (sums,)

    def _maximize(
        self, statistics: Statistics, sizes: Floats, previous: Normals, runs: Runs, widening: Floats
    ) -> Normals:
        (sums,), last = statistics, previous.covariances
        shifts = share(sums[1], sums[0], 0)
        if self.fixed is not None:
            shifts[~np.isnan(self.fixed)] = 0
        means, scatter = previous.means + shifts, sums[2] - shifts * sums[1]
        seen = sums[3 if self.freedom else 0]
        if self.borrowed and len(sizes) > 1:
            scatter += (self.borrowed / runs.mean(1 / last))[runs.owners]
            seen = seen + self.borrowed
        if self.structure == VVI:
            return Normals(means, *self.floored(share(scatter, seen, last), widening, runs))
        # A shared parameter needs all of a cluster's cells, so missing ones count as the last
        # variance. A trace of the floor keeps volumes finite.
        size, squares = sizes[:, None], self.units**2
        scatter = np.maximum(scatter + np.maximum(size - seen, 0) * last, 1e-6 * size * self.floors)
        volumes = previous.diagonal.log_determinants
        variances = structures.axes(self.structure, scatter / squares, sizes, volumes, runs)
        fitted = Normals(means, *self.floored(variances * squares, widening, runs))

        def deviance(normals: Normals) -> Floats:
            return (size * np.log(normals.covariances) + scatter / normals.covariances).sum(axis=1)

        return no_worse(fitted, previous, deviance, runs)

    def floored(self, variances: Floats, widening: Floats, runs: Runs) -> tuple[Floats, Bools]:
        """The variances raised to the floor, or else widened; and the clusters that were raised."""
        heights = (variances / self.floors).min(axis=1)
        if (crossing := np.minimum(widening, 1) * heights < 1).any():
            widening = np.where(runs.any(crossing), 1, widening)
        return np.maximum(variances, self.floors) * widening[:, None], heights < 1

    def invalid(self, parameters: Normals) -> Bools:
        return ~((parameters.covariances / self.floors).min(axis=1) >= 1 - 1e-9)

    def collapsed(self, parameters: Normals, sizes: Floats) -> bool:
        if (small := self._too_small(sizes)) or not any(parameters.floored.tolist()):
            return small
        heights = parameters.covariances / self.floors
        return bool((heights < 1.001)[:, sizes @ heights > COLLAPSE * sizes.sum()].any())

    def _missing_moments(self, parameters: Normals, missing: MissingCells) -> tuple[Floats, Floats]:
        variances = parameters.covariances.T[missing.cells[:, 1]]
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
            self._conditional(j, column, Hidden(means[j], variances[j], None))
            for j, column in enumerate(cells)
        ]

    def draw(
        self, parameters: Normals, cells: Sequence[Numbers], labels: Ints, rng: np.random.Generator
    ) -> list[Cells]:
        if self.freedom:
            return super().draw(parameters, cells, labels, rng)
        return Block.draw(self, parameters, cells, labels, rng)

    def marginal(self, parameters: Normals, index: int) -> tuple[DiagonalBlock, Normals]:
        constraints = replace(self.constraints, structure=VVI, floor=0.0)
        moments = parameters.means[:, [index]].copy(), parameters.variances[:, [index]].copy()
        alone = DiagonalBlock((self.columns[index],), constraints)
        return alone, Normals(*moments, parameters.floored)
