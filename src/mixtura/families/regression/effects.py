"""The algebra of a subject's r random effects in each of m columns (Laird and Ware, 1982).

The effects are the coefficients of the first r powers of time. A column's visits are rotated, so
that the first r hold all that they say of the effects, and the others only noise. With B the
rotated powers, and D the effects' covariance, those q = m r values have the covariance
V = B D Bᵀ + σ² I. An absent effect has zeros in D, and an absent visit in B.

The U subjects are always the last axis, so that each step works on all of them at once. In
`einsum`, k is a cluster, u a subject, j and l are columns, a and b rotated visits, c and e effects,
and p and q terms.
"""

import math
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step
from mixtura.compute.scratch import scratch
from mixtura.compute.simd import LANES, load, store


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


@kernel
def add_visits(visits: Floats, columns: Ints, owners: Ints, leading: Floats) -> None:
    """Add C visits, (K, p + 1, C), to the leading ones by Givens rotations. They are overwritten
    with what is left of them, which belongs with the rest."""
    count, size, n = visits.shape
    visit = np.empty(size)
    for k in range(count):
        for c in range(n):
            j, u = columns[c], owners[c]
            for p in range(size):
                visit[p] = visits[k, p, c]
            first = abs(visit[0])
            for a in range(leading.shape[2]):
                length = math.sqrt(leading[k, j, a, a, u] ** 2 + visit[a] ** 2)
                # As in `cholesky_steps`, rounding error makes no pivot.
                if length > 1e-12 * first:
                    cosine, sine = leading[k, j, a, a, u] / length, visit[a] / length
                    for p in range(a, size):
                        kept = leading[k, j, a, p, u]
                        leading[k, j, a, p, u] = cosine * kept + sine * visit[p]
                        visit[p] = cosine * visit[p] - sine * kept
            for p in range(size):
                visits[k, p, c] = visit[p]


class Solved(NamedTuple):
    #: Clusters that have the same V, as those of a run usually do; and for each such span V⁻¹.
    spans: list[slice]
    inverses: Floats  #: (spans, m, r, m, r, U)
    scaled_residuals: Floats  #: (K, m, r, U), V⁻¹ times the leading residuals
    squares: Floats  #: (K, U), their squared distance
    log_determinants: Floats  #: (K, U), ln |V|

    @classmethod
    def of(cls, rotated: Rotated, contrasts: Floats, noise: Floats, effects: Floats) -> Self:
        """`contrasts` is (K, m, p + 1), `noise` (K, m), and `effects` is D, (K, q, q)."""
        (count, q, _), (m, r), B = effects.shape, rotated.leading.shape[1:3], rotated.loadings
        changes = (noise[1:] != noise[:-1]).any(axis=1) | (effects[1:] != effects[:-1]).any((1, 2))
        edges = np.flatnonzero(np.r_[True, changes | (len(B) > 1), True])
        firsts, spans = edges[:-1], [slice(*ends) for ends in pairwise(edges.tolist())]
        inverses = np.empty((len(spans), m, r, m, r, B.shape[-1]))
        _covariances(B.copy(), effects[firsts].reshape(-1, m, r, m, r), noise[firsts], inverses)
        flat = inverses.reshape(len(spans), q, q, -1)
        log_determinants = invert(flat).repeat(np.diff(edges), axis=0)
        residuals = (contrasts[:, :, None, None] @ rotated.leading).reshape(count, q, -1)
        scaled = np.empty(residuals.shape)
        for span, inverse in zip(spans, flat, strict=True):
            np.einsum("abu,kbu->kau", inverse, residuals[span], out=scaled[span])
        squares = np.einsum("kau,kau->ku", scaled, residuals)
        return cls(spans, inverses, scaled.reshape(count, m, r, -1), squares, log_determinants)

    def effects(self, rotated: Rotated, prior: Floats, columns: Ints) -> tuple[Floats, Floats]:
        """Given the visits, the effects of c columns: their means, (K, c r, U), and their
        covariances, (K, U, c r, c r). `prior` is D."""
        count, m, r, n = self.scaled_residuals.shape
        places, B = (columns[:, None] * r + np.arange(r)).ravel(), rotated.loadings
        size = len(places)
        means, covariances = np.empty((count, size, n)), np.empty((count, n, size, size))
        for s, (span, inverse) in enumerate(zip(self.spans, self.inverses, strict=True)):
            rows = prior[span.start, places]
            with_visits = np.einsum("cle,lbeu->clbu", rows.reshape(size, m, r), B[s % len(B)])
            gains = np.einsum("jalbu,clbu->cjau", inverse, with_visits)
            covariances[span] = rows[:, places] - np.einsum("cjau,ejau->uce", gains, with_visits)
            means[span] = np.einsum("clbu,klbu->kcu", with_visits, self.scaled_residuals[span])
        return means, covariances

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


@kernel
def _covariances(loadings: Floats, effects: Floats, noise: Floats, out: Floats) -> None:
    """The lower triangles of V. A column's B is upper triangular."""
    count, m, r, _, _, n = out.shape
    for k in range(count):
        B = loadings[k % len(loadings)]
        for row in range(m * r):
            j, a = row // r, row % r
            for column in range(row + 1):
                i, b = column // r, column % r
                entries = out[k, j, a, i, b]
                entries[:] = noise[k, j] if row == column else 0.0
                for c in range(a, r):
                    for e in range(b, r):
                        effect = effects[k, j, c, i, e]
                        for u in range(n if effect else 0):
                            entries[u] += effect * B[j, a, c, u] * B[i, b, e, u]


def invert(matrices: Floats) -> Floats:
    """In place, from the lower triangles of positive definite (K, q, q, U). Returns the
    log-determinants, (K, U)."""
    count, q, _, n = matrices.shape
    _invert(matrices, scratch("sweep", q + 1, q, LANES), pivots := np.empty((count, q, n)))
    return np.log(pivots).sum(axis=1)


@kernel
def _invert(matrices: Floats, work: Floats, pivots: Floats) -> None:
    """With a subject in each lane of `work`, (q + 1, q, lanes)."""
    count, q, _, n = matrices.shape
    for k in range(count):
        for first in range(0, n, LANES):
            lanes = min(LANES, n - first)
            for a in range(q):
                for b in range(a + 1):
                    for lane in range(LANES):
                        work[a, b, lane] = matrices[k, a, b, min(first + lane, n - 1)]
            for a in range(q):
                for lane in range(lanes):
                    pivots[k, a, first + lane] = work[a, a, lane]
                _sweep(work, a)
            for a in range(q):
                for b in range(q):
                    for lane in range(lanes):
                        matrices[k, a, b, first + lane] = -work[max(a, b), min(a, b), lane]


@step
def _sweep(work: Floats, a: int) -> None:
    """The sweep operator on pivot a, whose line is kept in the last row. After all pivots, the
    lower triangle holds minus the inverse."""
    q, inverse = work.shape[1], 1 / load(work, (a, a, 0))
    for b in range(q):
        store(work, (q, b, 0), load(work, (max(a, b), min(a, b), 0)))
    for b in range(q):
        factor = load(work, (q, b, 0)) * inverse
        for c in range(b + 1):
            store(work, (b, c, 0), load(work, (b, c, 0)) - factor * load(work, (q, c, 0)))
    for b in range(q):
        store(work, (max(a, b), min(a, b), 0), load(work, (q, b, 0)) * inverse)
    store(work, (a, a, 0), 0.0 - inverse)
