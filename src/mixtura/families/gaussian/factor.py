"""Gaussian columns that share a few factors: x = μ + Λᵀz + noise, with z standard normal.

Given a row, z has precision M = I + Λ Ψ⁻¹ Λᵀ over the observed columns, and mean M⁻¹ Λ Ψ⁻¹ (x − μ).
No matrix of columns by columns is formed, so a row costs columns times factors.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Floats
from mixtura.compute.routines import copied, require_at_least
from mixtura.compute.scratch import scratch
from mixtura.compute.simd import padded
from mixtura.families.base import TILE_MULTIPLE, Entry, Statistics
from mixtura.families.gaussian import factor_kernels as kernels
from mixtura.families.gaussian.block import NOTHING, GaussianBlock, GaussianTile, Normals
from mixtura.families.gaussian.diagonal import DiagonalBlock
from mixtura.families.gaussian.holes import Holes
from mixtura.families.gaussian.maximization import settle_variances, widening
from mixtura.families.gaussian.products import inner_products, multiply
from mixtura.families.structure import VVI

#: The least noise, as a share of a column's variance. Distances are differences of terms that grow
#: with its inverse, and at this they keep eight digits.
_LEAST_NOISE = 1e-8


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
    own_covariances: Floats  #: (K, h, q, q), in the h incomplete ones
    explained: Floats  #: (K, n), what the factors take off the squared distance
    log_determinants: Floats  #: (K, n or 1), of M


def _product(left: Floats, right: Floats) -> Floats:
    """(..., m) by (m, n), in one call to BLAS."""
    return (left.reshape(-1, len(right)) @ right).reshape(*left.shape[:-1], right.shape[1])


@dataclass(frozen=True)
class FactorBlock(GaussianBlock[FactorNormals]):
    @cached_property
    def _noise_block(self) -> DiagonalBlock:
        return DiagonalBlock(self.columns, replace(self.constraints, structure=VVI))

    @cached_property
    def floors(self) -> Floats:
        return np.maximum(super().floors, _LEAST_NOISE * self.margins[1] ** 2)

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
        (origin, values), (count, q, _) = tile.centred, parameters.loadings.shape
        distinct, (d, width) = 1 if self._shared else count, values.shape
        slopes, centres = np.empty((distinct, q, d)), np.empty((count, q))
        covariances, log_determinants = np.empty((distinct, q, q)), np.empty((distinct, 1))
        given = parameters.loadings, parameters.covariances, parameters.means, origin
        kernels.project(*given, slopes, centres, covariances, log_determinants)
        projections = scratch("projections", distinct, q, width)
        multiply(slopes.reshape(-1, d), values, projections.reshape(-1, width))
        y, explained = scratch("factors", count, q + 1, width), scratch("explained", count, width)
        kernels.score(projections, centres, covariances, y, explained)
        if tile.complete:
            none = covariances[:, None][:, :0]
            return Scores(y, covariances, none, explained, log_determinants)
        loadings, means = parameters.loadings[:distinct], parameters.means - origin
        own_centres = _product(slopes * means[:, None], tile.present)
        pairs = loadings.mT[..., None] * slopes.mT[..., None, :]
        own = (tile.present.T @ pairs.reshape(distinct, -1, q * q)).reshape(distinct, -1, q, q)
        each = log_determinants.repeat(width, axis=1)
        kernels.score_incomplete(tile.holes.rows, projections, own_centres, own, each, y, explained)
        return Scores(y, covariances, own, explained, each)

    def _add_normal(
        self, parameters: FactorNormals, tile: GaussianTile, out: Floats, apart: Floats
    ) -> Scores:
        self._noise_block._add_normal(parameters, tile, out, apart)
        scores = self._scores(parameters, tile)
        kernels.explain(scores.log_determinants, scores.explained, out, apart)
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
        (origin, values), rows, y = tile.centred, tile.holes.rows, scores.y
        (sums,) = self._noise_block.moments(parameters, tile, responsibilities, weights, None)
        count, size, width = y.shape
        weighted, gram = scratch("weighted", *y.shape), np.empty((count, size, size))
        kernels.weigh(y, scores.covariances, tile.whole, responsibilities, weights, weighted, gram)
        seen = gram[:, None]
        if not tile.complete:
            products = kernels.incomplete_products(
                rows, y, scores.own_covariances, responsibilities, weights, gram
            )
            missed = _product(products, 1 - tile.present.T).transpose(0, 3, 1, 2)
            seen = np.ascontiguousarray(seen - missed)
        products = inner_products(weighted.reshape(-1, width), values).reshape(count, size, -1)
        kernels.recentre(seen, parameters.means, origin, products)
        return sums, gram[:, None], seen, products

    def _maximize(
        self, statistics: Statistics, sizes: Floats, previous: FactorNormals, tails: Floats
    ) -> FactorNormals:
        """Regress each column on the factors. Their own mean and covariance are fitted too, and
        folded into the parameters, which saves most iterations (Liu, Rubin and Wu, 1998)."""
        (sums, gram, seen, products), (count, q, d) = statistics, previous.loadings.shape
        distinct = 1 if self._shared else count
        means, noise = copied(previous.means), copied(previous.covariances)
        fitted = FactorNormals(means, noise, np.empty(count, dtype=bool), np.empty((count, q, d)))
        overall, spread = kernels.centre(gram, distinct)
        observed, slopes = kernels.centre(seen, distinct), np.empty((distinct, q, d))
        cross = np.empty((distinct, q))
        kernels.regress(sums, products, sizes, *observed, overall, cross, means, noise, slopes)
        factors, last = widening(sizes, tails, True), (previous.covariances, previous.floored)
        settle_variances(self.floors, *last, NOTHING, NOTHING, factors, noise, fitted.floored)
        kernels.expand(spread[:, 0], sizes, factors, slopes, fitted.loadings)
        return fitted

    def replays(self, tile: GaussianTile) -> bool:
        return super().replays(tile) and tile.complete

    def mended(self, parameters: FactorNormals, sound: Floats) -> FactorNormals:
        require_at_least(parameters.covariances, self.floors * (1 - 1e-9), sound)
        return parameters

    def collapsed(self, parameters: FactorNormals, sizes: Floats) -> bool:
        return self._too_small(sizes)

    def _hole_moments(self, parameters: FactorNormals, holes: Holes) -> tuple[Floats, Floats]:
        values = np.zeros((len(self.columns), padded(len(holes.rows), TILE_MULTIPLE)))
        values[:, : len(holes.rows)] = holes.observed.T
        scores = self._scores(parameters, tile := GaussianTile(values))
        rows, owners = holes.cells.T
        order = np.argsort(holes.rows)
        among = order[np.searchsorted(holes.rows[order], rows)]
        loadings = parameters.loadings[:, :, owners]
        doubts = scores.own_covariances[:, np.argsort(tile.holes.rows)[among]]
        variances = np.einsum("kah,khab,kbh->hk", loadings, doubts, loadings)
        means = np.einsum("kah,kah->hk", loadings, scores.y[:, :-1, among])
        return means, variances + parameters.covariances.T[owners]

    def _noise(
        self, parameters: FactorNormals, k: int, count: int, rng: np.random.Generator
    ) -> Floats:
        factors = rng.standard_normal((self.structure.factors, count))
        return parameters.loadings[k].T @ factors + self._noise_block._noise(
            parameters, k, count, rng
        )

    def marginal(self, parameters: FactorNormals, index: int) -> tuple[DiagonalBlock, Normals]:
        return self._noise_block.marginal(parameters, index)

    def describe(self, parameters: FactorNormals) -> Iterator[Entry]:
        """Loadings are correlations with the factors, which are turned to their principal axes."""
        yield from super().describe(parameters)
        standard = parameters.loadings / np.sqrt(parameters.variances)[:, None]
        turned = np.linalg.eigh(standard @ standard.mT)[1].mT[:, ::-1] @ standard
        turned *= np.where(turned.sum(axis=2, keepdims=True) < 0, -1, 1)
        for column, own in zip(self.columns, turned.T, strict=True):
            for factor, values in enumerate(own, 1):
                yield Entry(column.name, "loading", values, str(factor))
