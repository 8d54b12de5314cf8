"""Gaussian columns that share a few factors: x = μ + Λᵀz + noise, with z standard normal.

Given a row, z has precision M = I + Λ Ψ⁻¹ Λᵀ over the observed columns, and mean M⁻¹ Λ Ψ⁻¹ (x − μ).
No matrix of columns by columns is formed, so a row costs columns times factors.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.families.base import EMPTY, Entry, Statistics, share
from mixtura.families.gaussian.block import GaussianBlock, GaussianTile, Normals
from mixtura.families.gaussian.correlated_kernels import whiten
from mixtura.families.gaussian.diagonal import DiagonalBlock
from mixtura.families.gaussian.holes import Holes
from mixtura.families.gaussian.maximization import widen_variances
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

    means: Floats  #: (K, q, n)
    covariances: Floats  #: (K, q, q), in complete rows
    rows: Ints  #: the h incomplete rows
    absent: Floats  #: (d, h), 1 in their holes
    own_covariances: Floats  #: (K, h, q, q)
    explained: Floats  #: (K, n), what the factors take off the squared distance
    log_determinants: Floats  #: (K, n), of M


def _inverse(matrices: Floats) -> tuple[Floats, Floats]:
    """Inverses and log-determinants, over any leading axes."""
    *leading, _, q = matrices.shape
    whiteners, log_determinants = whiten(np.ascontiguousarray(matrices).reshape(-1, q, q))
    inverses = (whiteners.mT @ whiteners)[:, :q, :q]
    return inverses.reshape(matrices.shape), log_determinants.reshape(leading)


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
        least = [_LEAST_NOISE * column.scale**2 for column in self.columns]
        return np.maximum(self._noise_block.floors, least)

    @property
    def _shared(self) -> bool:
        return self.structure.orientation == "E"

    def initial(self, n_clusters: int) -> FactorNormals:
        """Zero loadings would stay zero. These depend on the columns' names, not their order."""
        means, variances, floored = self._pooled(n_clusters)
        places = np.argsort(np.argsort([column.name for column in self.columns]))
        draws = np.random.default_rng(0).normal(0, 0.3, (len(places), self.structure.factors))
        loadings = np.sqrt(variances)[:, None] * draws[places].T
        return FactorNormals(means, np.maximum(variances, self.floors), floored, loadings)

    def _scores(self, parameters: FactorNormals, tile: GaussianTile) -> Scores:
        (origin, values), rows = tile.centred, tile.holes.rows.astype(np.intp)
        distinct = slice(1 if self._shared else None)
        loadings, centres = parameters.loadings[distinct], (parameters.means - origin)[:, None]
        slopes, absent = (
            loadings / parameters.covariances[distinct, None],
            np.isnan(tile.holes.observed).T * 1.0,
        )
        precisions = np.eye(self.structure.factors) + slopes @ loadings.mT
        covariances, common = _inverse(precisions)
        sums = _product(slopes, values) - slopes @ centres.mT
        means, log_determinants = (
            covariances @ sums,
            common[:, None].repeat(values.shape[1], axis=1),
        )
        own = covariances[:, None][:, :0]
        if len(rows):
            sums[:, :, rows] += _product(slopes * centres, absent)
            lost = _product(slopes[:, :, None] * loadings[:, None], absent)
            own, log_determinants[:, rows] = _inverse(precisions[:, None] - np.moveaxis(lost, 3, 1))
            means[:, :, rows] = np.einsum("khab,kbh->kah", own, sums[:, :, rows])
        explained = np.einsum("kan,kan->kn", means, sums)
        return Scores(means, covariances, rows, absent, own, explained, log_determinants)

    def _add_normal(
        self, parameters: FactorNormals, tile: GaussianTile, out: Floats, apart: Floats
    ) -> Scores:
        self._noise_block._add_normal(parameters, tile, out, apart)
        scores = self._scores(parameters, tile)
        out -= 0.5 * scores.log_determinants
        if len(apart):
            np.maximum(apart - scores.explained, 0, out=apart)
        else:
            out += 0.5 * scores.explained
        return scores

    def moments(
        self,
        parameters: FactorNormals,
        tile: GaussianTile,
        responsibilities: Floats,
        weights: Floats,
        scratch: Scores,
    ) -> Statistics:
        """With y = (z, 1): the noise's own sums; Σ y yᵀ, (K, q + 1, q + 1); the part of that in
        each column's holes, (K, d or 1, q + 1, q + 1); and Σ y (x − μ), (K, q + 1, d)."""
        (origin, values), rows = tile.centred, scratch.rows
        (sums,) = self._noise_block.moments(parameters, tile, responsibilities, weights, None)
        scores = np.concatenate([scratch.means, np.ones_like(weights)[:, None]], axis=1)
        weighted = scores * weights[:, None]
        gram, holed = weighted @ scores.mT, responsibilities[:, rows]
        complete = responsibilities.sum(axis=1) - holed.sum(axis=1)
        gram[:, :-1, :-1] += complete[:, None, None] * scratch.covariances
        missed = np.zeros_like(gram)[:, None]
        if len(rows):
            products = np.einsum("kah,kbh->kabh", weighted[:, :, rows], scores[:, :, rows])
            doubts = np.moveaxis(holed[:, :, None, None] * scratch.own_covariances, 1, 3)
            products[:, :-1, :-1] += doubts
            gram[:, :-1, :-1] += doubts.sum(axis=3)
            missed = np.moveaxis(_product(products, scratch.absent.T), 3, 1)
        seen = (gram[:, None, -1] - missed[:, :, -1]).mT
        return (
            sums,
            gram,
            missed,
            _product(weighted, values.T) - seen * (parameters.means - origin)[:, None],
        )

    def _maximize(
        self, statistics: Statistics, sizes: Floats, previous: FactorNormals, tails: Floats
    ) -> FactorNormals:
        """Regress each column on the factors. Their own mean and covariance are fitted too, and
        folded into the parameters, which saves most iterations (Liu, Rubin and Wu, 1998)."""
        (sums, gram, missed, products), everyone = statistics, sizes
        centres, spreads = _centred(gram[:, None] - missed)
        shift = share(sums[1], sums[0], 0)
        cross = products.mT[..., :-1] - centres * sums[1][..., None]
        pooled = spreads.sum(axis=0, keepdims=True) if self._shared else spreads
        inverses = _inverse(pooled + 1e-9 * sizes.sum() / len(sizes) * np.eye(pooled.shape[-1]))[0]
        target = cross.sum(axis=0, keepdims=True) if self._shared else cross
        loadings = (
            target @ inverses[:, 0]
            if inverses.shape[1] == 1
            else np.einsum("kjab,kjb->kja", inverses, target)
        )
        scatter = (sums[2] - shift * sums[1]).sum(axis=0) - (loadings * target).sum(axis=(0, 2))
        noise = share(scatter, sums[3 if self.freedom else 0].sum(axis=0), previous.covariances[0])
        overall, spread = _centred(gram)
        means = previous.means + shift + (loadings * (overall[:, None] - centres)).sum(axis=2)
        if self._shared:
            spread, sizes = spread.sum(axis=0, keepdims=True), sizes.sum(keepdims=True)
        spread = spread / np.maximum(sizes, EMPTY)[:, None, None]
        # W Σ Wᵀ = I, so W Σ is a root of Σ.
        q = self.structure.factors
        roots = whiten(spread + 1e-12 * np.eye(q))[0][:, :q, :q] @ spread
        count, floored = len(means), np.empty(len(means), dtype=bool)
        widened = noise[None].repeat(count, axis=0)
        low = widen_variances(widened, self.floors, everyone, tails, True, floored)
        roots *= 1 if low else np.sqrt(widened[0, 0] / noise[0])
        loadings = (roots @ loadings.mT).repeat(count if self._shared else 1, axis=0)
        return FactorNormals(means, np.maximum(widened, self.floors), floored, loadings)

    def repaired(self, parameters: FactorNormals) -> FactorNormals | None:
        return parameters if (parameters.covariances >= self.floors * (1 - 1e-9)).all() else None

    def collapsed(self, parameters: FactorNormals, sizes: Floats) -> bool:
        return self._too_small(sizes)

    def _hole_moments(self, parameters: FactorNormals, holes: Holes) -> tuple[Floats, Floats]:
        scores = self._scores(parameters, GaussianTile(holes.observed.T))
        rows, owners = holes.cells.T
        order = np.argsort(holes.rows)
        among = order[np.searchsorted(holes.rows[order], rows)]
        loadings = parameters.loadings[:, :, owners]
        doubts = scores.own_covariances[:, np.argsort(scores.rows)[among]]
        variances = np.einsum("kah,khab,kbh->hk", loadings, doubts, loadings)
        means = np.einsum("kah,kah->hk", loadings, scores.means[:, :, among])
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


def _centred(gram: Floats) -> tuple[Floats, Floats]:
    """The factors' means and scatter, from Σ y yᵀ."""
    first = gram[..., -1, :-1]
    means = share(first, gram[..., -1, -1:], 0)
    return means, gram[..., :-1, :-1] - first[..., :, None] * means[..., None, :]
