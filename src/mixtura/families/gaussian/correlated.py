"""Gaussian columns that are correlated within a cluster, with missing cells integrated out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.compute.routines import require_at_least
from mixtura.compute.scratch import scratch
from mixtura.compute.simd import LANES, padded
from mixtura.families.base import Block, Constraints, Entry, Statistics
from mixtura.families.gaussian import correlated_kernels, structures
from mixtura.families.gaussian.block import (
    COLLAPSE,
    NOTHING,
    GaussianBlock,
    GaussianTile,
    Normals,
)
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.gaussian.diagonal import DiagonalBlock
from mixtura.families.gaussian.factor import FactorBlock
from mixtura.families.gaussian.holes import Holes, Laned, add_uncertainty, condition
from mixtura.families.gaussian.matrices import NONE, precisions, spectra, whiten
from mixtura.families.gaussian.maximization import (
    full_scatter,
    raise_covariances,
    settle_covariances,
    widening,
)
from mixtura.families.structure import VVV


@dataclass(frozen=True)
class CorrelatedNormals(Normals):
    @cached_property
    def whitening(self) -> tuple[Floats, Floats]:
        return whiten(self.covariances)

    @cached_property
    def laned(self) -> Laned:
        return Laned.of(self.means, precisions(self.whitening[0], self.means.shape[1]))

    @cached_property
    def harmonic(self) -> tuple[Floats, Floats]:
        """The covariances' harmonic mean, (d, padded d), and its inverse's log-determinant."""
        d = self.means.shape[1]
        whiteners, log_determinant = whiten(precisions(self.whitening[0], d, averaged=True))
        return precisions(whiteners, d)[0], log_determinant

    @property
    def log_determinants(self) -> tuple[Floats, Floats]:
        return self.whitening[1], self.harmonic[1]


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
        joint = FactorBlock if constraints.structure.factors else cls
        kinds = [(DiagonalBlock if diagonal else joint, exact), (DiagonalBlock, censored)]
        return [kind(own, constraints) for kind, own in kinds if own]

    def initial(self, n_clusters: int) -> CorrelatedNormals:
        means, variances, floored = self._pooled(n_clusters)
        return CorrelatedNormals(means, variances[:, None, :] * np.eye(len(self.columns)), floored)

    def _add_normal(
        self, parameters: CorrelatedNormals, tile: GaussianTile, out: Floats, apart: Floats
    ) -> Floats:
        offsets = NOTHING if tile.complete else condition(tile.holes, parameters.laned, out)
        correlated_kernels.add_log_density(
            tile.values,
            *tile.holes[:2],
            offsets,
            parameters.means,
            *parameters.whitening,
            correlated_kernels.chunk(len(self.columns)),
            out,
            apart,
        )
        return offsets

    def moments(
        self,
        parameters: CorrelatedNormals,
        tile: GaussianTile,
        responsibilities: Floats,
        weights: Floats,
        offsets: Floats,
    ) -> Statistics:
        count, d = parameters.means.shape
        rows, sums = correlated_kernels.chunk(d + 1), np.empty((count, d + 1, d + 1))
        work = rows, scratch("lanes", len(rows), len(rows), LANES)
        correlated_kernels.moments(
            tile.values, *tile.holes[:2], offsets, parameters.means, weights, *work, sums
        )
        if not tile.complete:
            add_uncertainty(tile.holes, parameters.laned, responsibilities, sums)
        return (sums,)

    def _maximize(
        self, statistics: Statistics, sizes: Floats, previous: CorrelatedNormals, tails: Floats
    ) -> CorrelatedNormals:
        (sums,), last, borrowed = statistics, previous.covariances, self.borrowed * (len(sizes) > 1)
        target = previous.harmonic[0] if borrowed else self._squares
        means, scatter, seen = map(np.empty_like, (previous.means, last, sizes))
        about = int(bool(self.freedom)), previous.means, self.floors, borrowed, target
        full_scatter(sums, sizes, *about, means, scatter, seen)
        if self.fixed is not None:
            miss = _miss(means - previous.means, fixed := ~np.isnan(self.fixed), last)
            weights = sums[:, -1, -1] if self.freedom else sizes
            scatter += weights[:, None, None] * miss[:, :, None] * miss[:, None, :]
            means = np.where(fixed, previous.means, means - miss)
        covariances = structures.covariances(self.structure, scatter, seen, last, self._squares)
        factors, floored = widening(sizes, tails, self.one_scale), np.empty(len(sizes), dtype=bool)
        # A cluster clears the floor at its old and its new size if it does at the lesser.
        tests = whiten(covariances, factors, self.floors)[1]
        spectrum, row = (
            spectra(covariances, self.floors, tests),
            scratch("row", padded(len(last[0]))),
        )
        raise_covariances(tests, *spectrum, last, row, factors, covariances, floored)
        raised = (last[:0], NONE) if self.structure == VVV else whiten(covariances)
        rivals = raised[0], raised[1], *previous.whitening, last, previous.floored
        settle_covariances(scatter, seen, *rivals, factors, covariances, floored)
        return CorrelatedNormals(means, covariances, floored)

    def replays(self, tile: GaussianTile) -> bool:
        return super().replays(tile) and self.structure in structures.IN_ROUTINES

    @cached_property
    def _squares(self) -> Floats:
        return np.outer(self.units, self.units)

    def mended(self, parameters: CorrelatedNormals, sound: Floats) -> CorrelatedNormals:
        tests = whiten(parameters.covariances, NONE, 0.99 * self.floors)[1]
        require_at_least(tests[:, None], np.array([-np.inf]), sound)
        return parameters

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
        units, heights, directions = spectra(floored, self.floors, np.full(len(floored), np.nan))
        thin = (directions[:, :, :d] / units[:, None])[heights < 1.001]
        return bool(((thin @ pooled * thin).sum(axis=1) > COLLAPSE * total).any())

    def _hole_moments(self, parameters: CorrelatedNormals, holes: Holes) -> tuple[Floats, Floats]:
        variances = np.empty((len(holes.cells), padded(len(parameters.means))))
        unused = np.zeros((len(parameters.means), len(holes.first) - 1))
        return condition(holes, parameters.laned, unused, variances).copy(), variances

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
    """How far the means stay from the rows' own: wholly where fixed, by regression elsewhere."""
    miss = np.zeros_like(shift)
    for k, (held, covariance) in enumerate(zip(fixed, covariances, strict=True)):
        miss[k] = covariance[:, held] @ np.linalg.solve(
            covariance[np.ix_(held, held)], shift[k, held]
        )
    return np.where(fixed, shift, miss)
