"""Gaussian columns that share a few factors: x = μ + Λᵀz + noise, with z standard normal.

Given a row, z has precision M = I + Λ Ψ⁻¹ Λᵀ over the observed columns, and mean M⁻¹ Λ Ψ⁻¹ (x − μ).
No matrix of columns by columns is formed, so a row costs columns times factors.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.compute.scratch import scratch
from mixtura.compute.simd import padded
from mixtura.families.base import TILE_MULTIPLE, Entry, Statistics, share
from mixtura.families.gaussian.block import GaussianBlock, GaussianTile, Normals
from mixtura.families.gaussian.diagonal import DiagonalBlock
from mixtura.families.gaussian.matrices import invert, whiten
from mixtura.families.gaussian.missing import MissingCells
from mixtura.families.runs import Runs
from mixtura.families.structure import VVI

#: The least noise, as a share of a column's variance. Distances are differences of terms that grow
#: with its inverse, and at this they keep eight digits.
_LEAST_NOISE = 1e-8
#: Keeps the factors' covariance regular in a cluster with no rows.
_JITTER = 1e-12


@dataclass(frozen=True)
class FactorNormals(Normals):
    """`covariances`, (K, d), are those of the noise."""

    loadings: Floats  #: (K, q, d)

    @property
    def variances(self) -> Floats:
        return self.covariances + (self.loadings**2).sum(axis=1)

    def blend(self, shares: Floats) -> Self:
        """The largest share's loadings; the noise takes the rest of the mixture's variances."""
        whole = Normals(self.means, self.variances, self.floored).blend(shares)
        main = self.take(shares.argmax(axis=1))
        noise = np.maximum(whole.variances - (main.loadings**2).sum(axis=1), main.covariances)
        return replace(main, means=whole.means, covariances=noise)

    def scaled(self, factors: Floats) -> Self:
        loadings = np.sqrt(factors)[:, None, None] * self.loadings
        return replace(super().scaled(factors), loadings=loadings)


class Scores(NamedTuple):
    """The factors given each row. Where loadings are shared, a leading axis may have length 1."""

    y: Floats  #: (K, q + 1, n), their means and a row of ones
    covariances: Floats  #: (K, q, q), in complete rows
    row_covariances: Floats  #: (K, h, q, q), in the h incomplete ones
    explained: Floats  #: (K, n), what the factors take off the squared distance
    log_determinants: Floats  #: (K, n or 1), of M


def _product(left: Floats, right: Floats) -> Floats:
    """(..., m) by (m, n), in one call to BLAS."""
    return (left.reshape(-1, len(right)) @ right).reshape(*left.shape[:-1], right.shape[1])


@dataclass(frozen=True)
class FactorBlock(GaussianBlock[FactorNormals]):
    stackable = False

    @cached_property
    def _noise_block(self) -> DiagonalBlock:
        columns = (replace(c, floor=max(c.floor, _LEAST_NOISE * c.scale**2)) for c in self.columns)
        return DiagonalBlock(tuple(columns), replace(self.constraints, structure=VVI))

    @cached_property
    def floors(self) -> Floats:
        return self._noise_block.floors

    @cached_property
    def _shared(self) -> bool:
        return self.structure.orientation == "E"

    @cached_property
    def _first_loadings(self) -> Floats:
        """Zero loadings would stay zero. These depend on the columns' names, not their order."""
        places = np.argsort(np.argsort([column.name for column in self.columns]))
        draws = np.random.default_rng(0).normal(0, 0.3, (len(places), self.structure.factors))
        return self.margins[1] * draws[places].T

    def initial(self, n_clusters: int) -> FactorNormals:
        means, variances, floored = self._pooled(n_clusters)
        loadings = self._first_loadings[None].repeat(n_clusters, axis=0)
        return FactorNormals(means, np.maximum(variances, self.floors), floored, loadings)

    def _scores(self, parameters: FactorNormals, tile: GaussianTile) -> Scores:
        (origin, values), (count, q, d) = tile.centred, parameters.loadings.shape
        distinct, rows = 1 if self._shared else count, tile.missing.rows
        loadings, means = parameters.loadings[:distinct], parameters.means - origin
        slopes = loadings / parameters.covariances[:distinct, None]
        covariances, log_determinants = invert(np.eye(q) + slopes @ loadings.mT)
        projections = _product(slopes, values)
        offsets = projections - slopes @ means[:, :, None]
        y = scratch("factors", count, q + 1, values.shape[1])
        np.matmul(covariances, offsets, out=y[:, :q])
        y[:, q], log_determinants = 1, log_determinants[:, None].repeat(y.shape[2], axis=1)
        by_row: Floats = np.empty((distinct, 0, q, q))
        if len(rows):
            pairs = (loadings.mT[..., None] * slopes.mT[..., None, :]).reshape(distinct, d, -1)
            by_row, logs = invert(np.eye(q) + (tile.present.T @ pairs).reshape(-1, q, q))
            by_row = by_row.reshape(distinct, -1, q, q)
            log_determinants[:, rows] = logs.reshape(distinct, -1)
            observed = projections[:, :, rows] - _product(slopes * means[:, None], tile.present)
            offsets[:, :, rows] = observed
            y[:, :q, rows] = np.einsum("khab,kbh->kah", by_row, observed)
        explained = np.einsum("kai,kai->ki", y[:, :q], offsets)
        return Scores(y, covariances, by_row, explained, log_determinants)

    def _add_normal(
        self, parameters: FactorNormals, tile: GaussianTile, out: Floats, apart: Floats
    ) -> Scores:
        self._noise_block._add_normal(parameters, tile, out, apart)
        scores = self._scores(parameters, tile)
        out -= scores.log_determinants / 2
        if len(apart):
            np.maximum(apart - scores.explained, 0, out=apart)
        else:
            out += scores.explained / 2
        return scores

    def moments(
        self,
        parameters: FactorNormals,
        tile: GaussianTile,
        responsibilities: Floats,
        weights: Floats,
        scores: Scores,
    ) -> Statistics:
        """With y = (z, 1): the noise's own sums; Σ y yᵀ, (K, 1, q + 1, q + 1); the same over each
        column's observed rows, (K, d or 1, q + 1, q + 1); and Σ y (x − μ), (K, q + 1, d)."""
        (origin, values), rows, y = tile.centred, tile.missing.rows, scores.y
        (sums,) = self._noise_block.moments(parameters, tile, responsibilities, weights, None)
        weighted = np.multiply(y, weights[:, None], out=scratch("weighted", *y.shape))
        seen = gram = (weighted @ y.mT)[:, None]
        gram[:, 0, :-1, :-1] += (responsibilities @ tile.whole)[:, None, None] * scores.covariances
        if len(rows):
            doubts = responsibilities[:, rows, None, None] * scores.row_covariances
            gram[:, 0, :-1, :-1] += doubts.sum(axis=1)
            by_row = weighted.mT[:, rows, :, None] * y.mT[:, rows, None, :]
            by_row[..., :-1, :-1] += doubts
            missed = (1 - tile.present) @ by_row.reshape(len(y), len(rows), -1)
            seen = gram - missed.reshape(len(y), -1, *gram.shape[2:])
        shift = seen[:, :, -1].mT * (parameters.means - origin)[:, None]
        return sums, gram, seen, _product(weighted, values.T) - shift

    def _centred(self, grams: Floats) -> tuple[Floats, Floats]:
        """The factors' means, (K, m, q), and their scatter within clusters, (K or 1, m, q, q)."""
        centres = share(grams[..., -1, :-1], grams[..., -1, -1:], 0)
        return centres, self._pool(grams[..., :-1, :-1] - centres[..., None] * grams[..., -1:, :-1])

    def _pool(self, values: Floats) -> Floats:
        return values.sum(axis=0, keepdims=True) if self._shared else values

    def _maximize(
        self,
        statistics: Statistics,
        sizes: Floats,
        previous: FactorNormals,
        runs: Runs,
        widening: Floats,
    ) -> FactorNormals:
        """Regress each column on the factors. Their own mean and covariance are fitted too, and
        folded into the parameters, which saves most iterations (Liu, Rubin and Wu, 1998)."""
        (sums, gram, seen, products), (count, q, _) = statistics, previous.loadings.shape
        (overall, spread), (centres, scatter) = self._centred(gram), self._centred(seen)
        cross = self._pool(products[:, :q] - centres.mT * sums[1][:, None])
        inverses = invert((scatter + 1e-9 * sizes.mean() * np.eye(q)).reshape(-1, q, q))[0]
        slopes = np.einsum("kjab,kbj->kaj", inverses.reshape(scatter.shape), cross, order="C")
        shifts = share(sums[1], sums[0], 0)
        residual = (sums[2] - shifts * sums[1]).sum(axis=0) - (slopes * cross).sum(axis=(0, 1))
        noise = share(residual, sums[3 if self.freedom else 0].sum(axis=0), previous.covariances)
        means = previous.means + shifts + (slopes * (overall - centres).mT).sum(axis=1)
        widened, floored = self._noise_block.floored(noise, widening, runs)
        spread = spread[:, 0] / self._pool(sizes)[:, None, None] + _JITTER * np.eye(q)
        spread *= widened[0, 0] / max(noise[0, 0], self.floors[0])
        # W Σ is the transpose of the Cholesky factor of Σ.
        loadings = whiten(spread)[0][:, :q, :q] @ spread @ slopes
        loadings = loadings.repeat(count // len(loadings), axis=0)
        return FactorNormals(means, widened, floored, loadings)

    def invalid(self, parameters: FactorNormals) -> Bools:
        return self._noise_block.invalid(parameters)

    def collapsed(self, parameters: FactorNormals, sizes: Floats) -> bool:
        return self._too_small(sizes)

    def _missing_moments(
        self, parameters: FactorNormals, missing: MissingCells
    ) -> tuple[Floats, Floats]:
        values = np.zeros((len(self.columns), padded(len(missing.rows) or 1, TILE_MULTIPLE)))
        values[:, : len(missing.rows)] = missing.observed.T
        scores = self._scores(parameters, tile := GaussianTile(values))
        rows, owners = missing.cells.T
        order = np.argsort(missing.rows)
        among = order[np.searchsorted(missing.rows[order], rows)]
        loadings = parameters.loadings[:, :, owners]
        doubts = scores.row_covariances[:, np.argsort(tile.missing.rows)[among]]
        variances = np.einsum("kah,khab,kbh->hk", loadings, doubts, loadings)
        means = np.einsum("kah,kah->hk", loadings, scores.y[:, :-1, among])
        return means, variances + parameters.covariances.T[owners]

    def _noise(
        self, parameters: FactorNormals, k: int, count: int, rng: np.random.Generator
    ) -> Floats:
        factors = rng.standard_normal((self.structure.factors, count))
        noise = self._noise_block._noise(parameters, k, count, rng)
        return parameters.loadings[k].T @ factors + noise

    def marginal(self, parameters: FactorNormals, index: int) -> tuple[DiagonalBlock, Normals]:
        return self._noise_block.marginal(parameters, index)

    def describe(self, parameters: FactorNormals) -> Iterator[Entry]:
        """Loadings are correlations with the factors, which are turned to their principal axes."""
        yield from super().describe(parameters)
        standard = parameters.loadings / np.sqrt(parameters.variances)[:, None]
        turned = np.linalg.eigh(standard @ standard.mT)[1].mT[:, ::-1] @ standard
        turned *= np.where(turned.sum(axis=2, keepdims=True) < 0, -1, 1)
        for column, loadings in zip(self.columns, turned.T, strict=True):
            for factor, values in enumerate(loadings, 1):
                yield Entry(column.name, "loading", values, str(factor))
