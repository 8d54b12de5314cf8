"""Gaussian columns that are correlated within a cluster, with missing cells integrated out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.compute.scratch import scratch
from mixtura.compute.simd import LANES, padded
from mixtura.families.base import EMPTY, Block, Constraints, Entry, Statistics
from mixtura.families.gaussian import correlated_kernels, structures
from mixtura.families.gaussian.block import (
    COLLAPSE,
    NOTHING,
    GaussianBlock,
    GaussianTile,
    Normals,
    no_worse,
)
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.gaussian.diagonal import DiagonalBlock
from mixtura.families.gaussian.factor import FactorBlock
from mixtura.families.gaussian.matrices import (
    diagonals,
    invert,
    precisions,
    reaches_floor,
    spectra,
    whiten,
)
from mixtura.families.gaussian.missing import Laned, MissingCells, add_uncertainty, condition
from mixtura.families.runs import Runs
from mixtura.families.structure import VVV


@dataclass(frozen=True)
class CorrelatedNormals(Normals):
    @cached_property
    def whitening(self) -> tuple[Floats, Floats]:
        return whiten(self.covariances)

    @cached_property
    def precisions(self) -> Floats:
        return precisions(self.whitening[0], self.means.shape[1])

    @cached_property
    def laned(self) -> Laned:
        return Laned.of(self.means, self.precisions)

    def add_log_density(
        self, tile: GaussianTile, out: Floats, apart: Floats, variances: Floats | None = None
    ) -> Floats:
        """As `GaussianBlock._add_normal`. See `condition` for the result and the `variances`."""
        offsets = NOTHING if tile.complete else condition(tile.missing, self.laned, out, variances)
        rows = tile.values, *tile.missing[:2], offsets
        chunk = correlated_kernels.chunk(len(tile.values))
        correlated_kernels.add_log_density(*rows, self.means, *self.whitening, chunk, out, apart)
        return offsets

    def moments(
        self, tile: GaussianTile, responsibilities: Floats, weights: Floats, offsets: Floats
    ) -> Floats:
        """The expected Σ y yᵀ for y = (x − μ, 1), (K, d + 1, d + 1)."""
        rows = tile.values, *tile.missing[:2], offsets
        chunk = correlated_kernels.chunk(len(tile.values) + 1)
        lanes = scratch("lanes", len(chunk), len(chunk), LANES)
        sums = correlated_kernels.moments(*rows, self.means, weights, chunk, lanes)
        if not tile.complete:
            add_uncertainty(tile.missing, self.laned, responsibilities, sums)
        return sums

    def divergences(self, runs: Runs) -> Floats:
        of_precision = whiten(runs.mean(self.precisions))[1]
        return (runs.sum(self.whitening[1]) + runs.lengths * of_precision) / 2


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
        joint: Any = FactorBlock if constraints.structure.factors else cls
        kinds = (DiagonalBlock if diagonal else joint, exact), (DiagonalBlock, censored)
        return [kind(members, constraints) for kind, members in kinds if members]

    def initial(self, n_clusters: int) -> CorrelatedNormals:
        means, variances, floored = self._pooled(n_clusters)
        return CorrelatedNormals(means, variances[:, None, :] * np.eye(len(self.columns)), floored)

    def _add_normal(
        self, parameters: CorrelatedNormals, tile: GaussianTile, out: Floats, apart: Floats
    ) -> Floats:
        return parameters.add_log_density(tile, out, apart)

    def moments(
        self,
        parameters: CorrelatedNormals,
        tile: GaussianTile,
        responsibilities: Floats,
        weights: Floats,
        offsets: Floats,
    ) -> Statistics:
        return (parameters.moments(tile, responsibilities, weights, offsets),)

    def _maximize(
        self,
        statistics: Statistics,
        sizes: Floats,
        previous: CorrelatedNormals,
        runs: Runs,
        widening: Floats,
    ) -> CorrelatedNormals:
        (sums,), last = statistics, previous.covariances
        weights = np.maximum(sums[:, -1, -1], EMPTY)[:, None, None]
        shifts = sums[:, -1:, :-1] / weights
        means = previous.means + shifts[:, 0]
        scatter = sums[:, :-1, :-1] - shifts.mT * shifts * weights
        # A trace of the floor keeps every structure's determinants and inverses finite.
        squares = diagonals(scatter)
        squares += sizes[:, None] * (1e-9 * self.floors) + 1e-13 * np.abs(squares)
        if self.borrowed and len(sizes) > 1:
            scatter += (self.borrowed * invert(runs.mean(previous.precisions))[0])[runs.owners]
            sizes = sizes + self.borrowed
        if self.fixed is not None:
            miss = _miss(shifts[:, 0], fixed := ~np.isnan(self.fixed), last)
            scatter += weights * miss[:, :, None] * miss[:, None, :]
            means = np.where(fixed, previous.means, means - miss)
        covariances = structures.covariances(self.structure, scatter, sizes, last, self.units, runs)
        fitted = CorrelatedNormals(means, *self._floored(covariances, last, widening, runs))

        def deviance(normals: CorrelatedNormals) -> Floats:
            lower = normals.whitening[0][:, : means.shape[1], : means.shape[1]]
            return sizes * normals.whitening[1] + (lower @ scatter * lower).sum(axis=(1, 2))

        return fitted if self.structure == VVV else no_worse(fitted, previous, deviance, runs)

    def _floored(
        self, covariances: Floats, last: Floats, widening: Floats, runs: Runs
    ) -> tuple[Floats, Bools]:
        """The likeliest covariances that are in no direction below the floor, widened if that keeps
        them so; and the clusters that were raised. One that is not finite becomes the `last`."""
        floored = reaches_floor(covariances * np.minimum(widening, 1)[:, None, None], self.floors)
        if floored.any():
            widening, low = np.where(runs.any(floored), 1, widening), covariances[floored]
            finite: Any = np.isfinite(low).all(axis=(1, 2))
            low = np.where(finite[:, None, None], low, np.nan_to_num(last[floored]))
            units, heights, directions = spectra(low, self.floors)
            lifts = directions * units[:, :, None] * np.sqrt(np.maximum(1 - heights, 0))[:, None]
            covariances[floored] = low + lifts @ lifts.mT
            floored[floored] = (heights[:, 0] < 1) | ~finite
        return covariances * widening[:, None, None], floored

    def invalid(self, parameters: CorrelatedNormals) -> Bools:
        return reaches_floor(parameters.covariances, 0.99 * self.floors)

    def collapsed(self, parameters: CorrelatedNormals, sizes: Floats) -> bool:
        count, d = parameters.means.shape
        if self._too_small(sizes) or (total := sum(sizes.tolist())) <= count + d:
            return True
        if not any(parameters.floored.tolist()):
            return False
        pooled = (sizes @ parameters.covariances.reshape(count, -1)).reshape(d, d)
        # No direction has more than the trace.
        if (pooled.diagonal() / self.floors).sum() <= COLLAPSE * total:
            return False
        floored = parameters.covariances[parameters.floored]
        units, heights, directions = spectra(floored, self.floors)
        thin = (directions.mT / units[:, None])[heights < 1.001]
        return bool(((thin @ pooled * thin).sum(axis=1) > COLLAPSE * total).any())

    def _missing_moments(
        self, parameters: CorrelatedNormals, missing: MissingCells
    ) -> tuple[Floats, Floats]:
        variances = np.empty((len(missing.cells), padded(len(parameters.means))))
        unused = np.zeros((len(parameters.means), len(missing.first) - 1))
        return condition(missing, parameters.laned, unused, variances).copy(), variances

    def _noise(
        self, parameters: CorrelatedNormals, k: int, count: int, rng: np.random.Generator
    ) -> Floats:
        factor = np.linalg.cholesky(parameters.covariances[k])
        return factor @ rng.standard_normal((len(factor), count))

    def marginal(self, parameters: CorrelatedNormals, index: int) -> tuple[DiagonalBlock, Normals]:
        return DiagonalBlock(self.columns, self.constraints).marginal(parameters, index)

    def describe(self, parameters: CorrelatedNormals) -> Iterator[Entry]:
        yield from super().describe(parameters)
        scales = np.sqrt(parameters.variances)
        correlations = parameters.covariances / (scales[:, :, None] * scales[:, None, :])
        for j, column in enumerate(self.columns):
            for m, other in enumerate(self.columns[j + 1 :], j + 1):
                yield Entry(column.name, "correlation", correlations[:, j, m], other.name)


def _miss(shift: Floats, fixed: Bools, covariances: Floats) -> Floats:
    """The sample means less the fitted ones, (K, d): `shift` where fixed, else by regression."""
    miss = np.zeros_like(shift)
    for k, (held, covariance) in enumerate(zip(fixed, covariances, strict=True)):
        among_held = covariance[np.ix_(held, held)]
        miss[k] = covariance[:, held] @ np.linalg.solve(among_held, shift[k, held])
    return np.where(fixed, shift, miss)
