"""Gaussian columns that are correlated within a cluster, with missing cells integrated out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.compute.simd import padded
from mixtura.families.base import Block, Constraints, Entry, Statistics
from mixtura.families.gaussian import correlated_kernels, structures
from mixtura.families.gaussian.block import (
    COLLAPSE,
    NONE,
    NOTHING,
    GaussianBlock,
    GaussianTile,
    Normals,
)
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.gaussian.correlated_kernels import invert, whiten
from mixtura.families.gaussian.diagonal import DiagonalBlock
from mixtura.families.gaussian.factor import FactorBlock
from mixtura.families.gaussian.holes import Holes, Laned, add_uncertainty, condition
from mixtura.families.gaussian.maximization import THINNEST, full_scatter, widen_covariances
from mixtura.families.gaussian.normal import LOG_2PI
from mixtura.families.structure import VVV


@dataclass(frozen=True)
class CorrelatedNormals(Normals):
    @cached_property
    def whitening(self) -> tuple[Floats, Floats]:
        """Each cluster's whitening matrix, and its log-density at its mean."""
        whiteners, log_determinants = whiten(self.covariances)
        return whiteners, -0.5 * (self.means.shape[1] * LOG_2PI + log_determinants)

    @cached_property
    def laned(self) -> Laned:
        return Laned.of(self.means, self.whitening[0])

    @cached_property
    def harmonic(self) -> tuple[Floats, float]:
        """The covariances' harmonic mean T, and its log-determinant."""
        (count, d), whiteners = self.means.shape, self.whitening[0]
        stacked = whiteners.reshape(-1, whiteners.shape[2])
        mean = (stacked.T @ stacked)[:d, :d] / count
        return mean, -invert(mean)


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
        scratch: Floats,
    ) -> Statistics:
        sums = correlated_kernels.moments(
            tile.values, *tile.holes[:2], scratch, parameters.means, weights
        )
        if not tile.complete:
            add_uncertainty(tile.holes, parameters.laned, responsibilities, sums)
        return (sums,)

    def _maximize(
        self, statistics: Statistics, sizes: Floats, previous: CorrelatedNormals, tails: Floats
    ) -> CorrelatedNormals:
        (sums,), last, borrowed = statistics, previous.covariances, self.borrowed * (len(sizes) > 1)
        target = previous.harmonic[0] if borrowed else self._squares
        shift, scatter, seen = full_scatter(
            sums, sizes, bool(self.freedom), self.floors, target, float(borrowed)
        )
        if self.fixed is not None:
            miss = _miss(shift, ~np.isnan(self.fixed), last)
            weights = sums[:, -1, -1] if self.freedom else sizes
            scatter += weights[:, None, None] * miss[:, :, None] * miss[:, None, :]
            shift -= miss
        covariances = structures.covariances(self.structure, scatter, seen, last, self._squares)
        # Raising to the floor is not the exact maximum where clusters share parameters.
        shared, floored = self.structure != VVV, np.empty(len(sizes), dtype=bool)
        held = shared and np.count_nonzero(previous.floored)
        plain = covariances.copy() if held else covariances
        if low := widen_covariances(
            covariances, self.floors, sizes, tails, self.one_scale, floored
        ):
            if not np.isfinite(covariances.sum()):
                lost = ~np.isfinite(covariances).all(axis=(1, 2))
                covariances[lost] = last[lost]
            covariances[floored] = self._raised(covariances[floored])
            plain = covariances
        if (held or (low and shared)) and not _cost(plain, scatter, seen) <= _cost(
            last, scatter, seen
        ):
            covariances, floored = last, previous.floored
        return CorrelatedNormals(previous.means + shift, covariances, floored)

    def penalty(self, parameters: CorrelatedNormals) -> float:
        """The borrowed rows times Σ_k KL(T ‖ Σ_k), which the harmonic mean T makes least."""
        if not self.borrowed:
            return 0.0
        peak = -0.5 * (len(self.columns) * LOG_2PI + parameters.harmonic[1])
        return self.borrowed * float((peak - parameters.whitening[1]).sum())

    @cached_property
    def _squares(self) -> Floats:
        return np.outer(self.units, self.units)

    def _floor_units(self, covariances: Floats) -> Floats:
        roots = np.sqrt(self.floors + 2 * THINNEST * np.abs(covariances.diagonal(0, 1, 2)))
        return roots[:, :, None] * roots[:, None, :]

    def _raised(self, covariances: Floats) -> Floats:
        """The likeliest covariances that are, in no direction, below the floor."""
        units = self._floor_units(covariances)
        heights, directions = np.linalg.eigh(covariances / units)
        return (
            covariances + (directions * np.maximum(1 - heights, 0)[:, None]) @ directions.mT * units
        )

    def repaired(self, parameters: CorrelatedNormals) -> CorrelatedNormals | None:
        covariances, marks = parameters.covariances, np.empty(len(parameters.means), dtype=bool)
        low = widen_covariances(covariances, 0.99 * self.floors, NONE, NONE, False, marks)
        return None if low else parameters

    def collapsed(self, parameters: CorrelatedNormals, sizes: Floats) -> bool:
        if self._too_small(sizes) or sizes.sum() <= len(sizes) + len(self.columns):
            return True
        if not len(floored := parameters.covariances[parameters.floored]):
            return False
        units = self._floor_units(floored)
        heights, directions = np.linalg.eigh(floored / units)
        pooled = np.average(parameters.covariances, axis=0, weights=sizes) / units
        others = (pooled @ directions * directions).sum(axis=1)
        return bool((others[heights < 1.001] > COLLAPSE).any())

    def _hole_moments(self, parameters: CorrelatedNormals, holes: Holes) -> tuple[Floats, Floats]:
        variances = np.empty((len(holes.cells), padded(len(parameters.means))))
        unused = np.zeros((len(parameters.means), len(holes.first) - 1))
        return condition(holes, parameters.laned, unused, variances), variances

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


def _cost(covariances: Floats, scatter: Floats, sizes: Floats) -> float:
    """−2 times the expected log-likelihood, less a constant."""
    d = scatter.shape[1]
    whiteners, log_determinants = whiten(covariances)
    whiteners = whiteners[:, :d, :d]
    return float(sizes @ log_determinants + (whiteners @ scatter * whiteners).sum())
