"""The algebra of a subject's r random effects in each of m columns (Laird and Ware, 1982).

The effects are the coefficients of the first r powers of time. A column's visits are rotated, so
that the first r hold all that they say of the effects, and the others only noise. With B the
rotated powers, and D the effects' covariance, those q = m r values have the covariance
V = B D Bᵀ + σ² I. An absent effect has zeros in D, and an absent visit in B.

The U subjects are always the last axis, so that each step works on all of them at once. In
`einsum`, k is a cluster, u a subject, j and l are columns, a and b rotated visits, c and e effects,
and p and q terms.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Floats
from mixtura.compute.jit import kernel


def cholesky_steps(products: Floats, count: int) -> tuple[Floats, Floats]:
    """The first rows of the factors of positive semidefinite matrices, (..., p, p, U), as
    (..., count, p, U); and what they leave of the matrices. A row that has no pivot is zero."""
    rows, rest = np.empty(products[..., :count, :, :].shape), products
    for a in range(count):
        pivots = rest[..., a, a, :]
        # Visits at one time leave only rounding error for the slope.
        pivots = np.where(pivots > 1e-10 * products[..., a, a, :], pivots, np.inf)
        rows[..., a, :, :] = row = rest[..., a, :, :] / np.sqrt(pivots)[..., None, :]
        rest = rest - row[..., None, :, :] * row[..., None, :]
    return rows, rest


class Rotated(NamedTuple):
    """x and y stacked. The first axis is of one, or of the clusters."""

    leading: Floats  #: (·, m, r, p + 1, U), the first r visits
    rest: Floats  #: (·, m, p + 1, p + 1, U), the products of the others

    @property
    def loadings(self) -> Floats:
        """B, (·, m, r, r, U)."""
        return self.leading[:, :, :, : self.leading.shape[2]]

    @property
    def products(self) -> Floats:
        return self.rest + np.einsum("kjapu,kjaqu->kjpqu", self.leading, self.leading)


class Solved(NamedTuple):
    #: Clusters that have the same V, as those of a run usually do; and for each such span V⁻¹.
    spans: list[slice]
    inverses: Floats  #: (spans, m, r, m, r, U)
    scaled_residuals: Floats  #: (K, m, r, U), V⁻¹ times the leading residuals
    deviances: Floats  #: (K, U), their squared distance, plus ln |V|

    @classmethod
    def of(cls, rotated: Rotated, contrasts: Floats, noise: Floats, effects: Floats) -> Self:
        """`contrasts` is (K, m, p + 1), `noise` (K, m), and `effects` is D, (K, q, q)."""
        (count, q, _), (m, r), B = effects.shape, rotated.leading.shape[1:3], rotated.loadings
        changes = (noise[1:] != noise[:-1]).any(axis=1) | (effects[1:] != effects[:-1]).any((1, 2))
        edges = np.flatnonzero(np.r_[True, changes | (len(B) > 1), True])
        firsts, spans = edges[:-1], [slice(*ends) for ends in pairwise(edges.tolist())]
        half = np.einsum("kjcle,klbeu->kjclbu", effects[firsts].reshape(-1, m, r, m, r), B)
        inverses = np.einsum("kjacu,kjclbu->kjalbu", B, half, order="C")
        flat, diagonal = inverses.reshape(len(spans), q, q, -1), np.arange(q)
        flat[:, diagonal, diagonal] += noise[firsts].repeat(r, axis=1)[..., None]
        log_determinants = invert(flat).repeat(np.diff(edges), axis=0)
        residuals = (contrasts[:, :, None, None] @ rotated.leading).reshape(count, q, -1)
        scaled = np.empty(residuals.shape)
        for span, inverse in zip(spans, flat, strict=True):
            np.einsum("abu,kbu->kau", inverse, residuals[span], out=scaled[span])
        deviances = np.einsum("kau,kau->ku", scaled, residuals) + log_determinants
        return cls(spans, inverses, scaled.reshape(count, m, r, -1), deviances)

    def effects(self, rotated: Rotated, prior: Floats, j: int) -> tuple[Floats, Floats]:
        """Given the visits, column j's effects: their means, (K, r, U), and their covariances,
        (K, r, r, U). `prior` is D."""
        count, m, r = self.scaled_residuals.shape[:3]
        prior = prior.reshape(count, m, r, m, r)[:, j]
        with_visits = np.einsum("kcle,klbeu->kclbu", prior, rotated.loadings)
        covariances = np.empty((count, r, r, self.deviances.shape[1]))
        for span, inverse in zip(self.spans, self.inverses, strict=True):
            gains = np.einsum("jalbu,kclbu->kcjau", inverse, with_visits[span])
            explained = np.einsum("kcjau,kejau->kceu", gains, with_visits[span])
            covariances[span] = prior[span, :, j, :, None] - explained
        return np.einsum("kclbu,klbu->kcu", with_visits, self.scaled_residuals), covariances

    def information(self, rotated: Rotated, weights: Floats) -> tuple[Floats, Floats]:
        """Summed over the subjects with `weights`, (K, U): xᵀ V⁻¹ x of the leading visits,
        (K, m, p, m, p), and each column's trace of V⁻¹, (K, m)."""
        (count, m, r), designs = self.scaled_residuals.shape[:3], rotated.leading[:, :, :, :-1]
        p = designs.shape[3]
        found, traces = np.empty((count, m, p, m * p)), np.empty((count, m))
        for s, (span, inverse) in enumerate(zip(self.spans, self.inverses, strict=True)):
            design = designs[s % len(designs)]
            solved = np.einsum("jalbu,lbqu->jalqu", inverse, design).reshape(m, r, m * p, -1)
            found[span] = ((design * weights[span, None, None, None]) @ solved.mT).sum(axis=2)
            traces[span] = weights[span] @ np.einsum("jajau->uj", inverse)
        return found.reshape(count, m, p, m, p), traces


def invert(matrices: Floats) -> Floats:
    """In place, for positive definite (K, q, q, U). Returns the log-determinants, (K, U)."""
    _gauss_jordan(matrices, pivots := np.empty(matrices.shape[:2] + matrices.shape[3:]))
    return np.log(pivots).sum(axis=1)


@kernel
def _gauss_jordan(matrices: Floats, pivots: Floats) -> None:
    count, q, _, n = matrices.shape
    factors = np.empty(n)
    for k in range(count):
        for a in range(q):
            for u in range(n):
                pivots[k, a, u] = matrices[k, a, a, u]
                factors[u], matrices[k, a, a, u] = 1 / matrices[k, a, a, u], 1
            for c in range(q):
                for u in range(n):
                    matrices[k, a, c, u] *= factors[u]
            for b in range(q):
                if b != a:
                    for u in range(n):
                        factors[u], matrices[k, b, a, u] = matrices[k, b, a, u], 0
                    for c in range(q):
                        for u in range(n):
                            matrices[k, b, c, u] -= factors[u] * matrices[k, a, c, u]
