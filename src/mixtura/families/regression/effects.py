"""The algebra of a subject's r random effects in each of m columns (Laird and Ware, 1982).

The effects are the coefficients of the first r powers of time. A column's visits are rotated, so
that the first r hold all that they say of the effects, and the others only noise. With B the
rotated powers, and D the effects' covariance, those q = m r values have the covariance
V = B D Bᵀ + σ² I. An absent effect has zeros in D, and an absent visit in B.

The U subjects are always the last axis, so that each step works on all of them at once. In
`einsum`, k is a cluster, u a subject, j and l are columns, a and b rotated visits, c and e effects,
and p and q terms. The kernels take the subjects in N packs, with one subject in each lane of a
vector; g is a pack, and s a span of clusters that share V.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step
from mixtura.compute.scratch import aligned, scratch
from mixtura.compute.simd import LANES, load, padded, splat, store, total

#: The information is summed over so many packs at a time, whose terms then stay in the cache.
_PACKS = 32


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


def _in_packs(values: Floats) -> Floats:
    """(..., U), filled up to whole packs with subjects that have no visits."""
    filled = np.zeros((*values.shape[:-1], padded(values.shape[-1])))
    filled[..., : values.shape[-1]] = values
    return filled


class Solved(NamedTuple):
    #: (S + 1,), between spans of clusters that have the same V, as those of a run usually do.
    edges: Ints
    #: (S, N, q, q, lanes), each span's V⁻¹. A pack's lie together, and so stay in the cache.
    inverses: Floats
    scaled_residuals: Floats  #: (K, m, r, U), V⁻¹ times the leading residuals
    squares: Floats  #: (K, U), their squared distance
    log_determinants: Floats  #: (K, U), ln |V|

    @classmethod
    def of(cls, rotated: Rotated, contrasts: Floats, noise: Floats, effects: Floats) -> Self:
        """`contrasts` is (K, m, p + 1), `noise` (K, m), and `effects` is D, (K, q, q)."""
        (count, q, _), (_, m, r, _, n) = effects.shape, rotated.leading.shape
        B = _in_packs(rotated.loadings)
        changes = (noise[1:] != noise[:-1]).any(axis=1) | (effects[1:] != effects[:-1]).any((1, 2))
        edges = np.flatnonzero(np.r_[True, changes | (len(B) > 1), True])
        firsts = edges[:-1]
        inverses = aligned(len(firsts), padded(n) // LANES, q, q, LANES)
        pivots = np.empty((len(firsts), q, padded(n)))
        line = scratch("sweep", q, LANES)
        _invert_covariances(B, effects[firsts], noise[firsts], line, inverses, pivots)
        log_determinants = np.log(pivots[..., :n]).sum(axis=1).repeat(np.diff(edges), axis=0)
        residuals = (contrasts[:, :, None, None] @ rotated.leading).reshape(count, q, n)
        scaled = _solve(inverses, edges, _in_packs(residuals))[..., :n]
        squares = np.einsum("kau,kau->ku", scaled, residuals)
        return cls(edges, inverses, scaled.reshape(count, m, r, n), squares, log_determinants)

    def effects(self, rotated: Rotated, prior: Floats, columns: Ints) -> tuple[Floats, Floats]:
        """Given the visits, the effects of c columns: their means, (K, c r, U), and their
        covariances, (K, U, c r, c r). `prior` is D."""
        (count, m, r, n), sizes = self.scaled_residuals.shape, np.diff(self.edges)
        places, B = (columns[:, None] * r + np.arange(r)).ravel(), rotated.loadings
        rows, size = prior[self.edges[:-1, None], places], len(places)
        shape = len(sizes), size, m * r, n
        # Their covariances with the leading visits, for each span.
        with_visits = (rows.reshape(-1, size, m, 1, 1, r) @ B[:, None]).reshape(shape)
        flat = _in_packs(with_visits.reshape(len(sizes) * size, m * r, n))
        gains = _solve(self.inverses, size * np.arange(len(sizes) + 1), flat)[..., :n]
        explained = np.einsum("scau,seau->sceu", gains.reshape(shape), with_visits)
        covariances = np.moveaxis(rows[..., places, None] - explained, -1, 1)
        scaled = self.scaled_residuals.reshape(count, m * r, n)
        means = np.einsum("kcau,kau->kcu", with_visits.repeat(sizes, axis=0), scaled)
        return means, covariances.repeat(sizes, axis=0)

    def information(self, rotated: Rotated, weights: Floats) -> tuple[Floats, Floats]:
        """Summed over the subjects with `weights`, (K, U): xᵀ V⁻¹ x of the leading visits,
        (K, m, p, m, p), and each column's trace of V⁻¹, (K, m)."""
        designs, count = _in_packs(rotated.leading[:, :, :, :-1]), len(weights)
        m, p = designs.shape[1], designs.shape[3]
        sums, traces = np.zeros((count, m * p, m * p)), np.zeros((count, m))
        work = scratch("information", designs.shape[2] + 1, _PACKS, LANES)
        _add_information(self.inverses, self.edges, designs, _in_packs(weights), work, sums, traces)
        return sums.reshape(count, m, p, m, p), traces


@kernel
def _invert_covariances(
    loadings: Floats, effects: Floats, noise: Floats, line: Floats, inverses: Floats, pivots: Floats
) -> None:
    """Fill `inverses`, and the `pivots`, (S, q, U), whose product is |V|. `line` is room for q
    vectors."""
    n_spans, n_packs, q = inverses.shape[:3]
    for s in range(n_spans):
        B, D, variances = loadings[s % len(loadings)], effects[s], noise[s]
        for g in range(n_packs):
            V, u = inverses[s, g], g * LANES
            _fill_covariance(B, u, D, variances, line, V)
            for a in range(q):
                store(pivots, (s, a, u), load(V, (a, a, 0)))
                _sweep(V, line, a)
            for a in range(q):
                for b in range(a + 1):
                    entry = 0.0 - load(V, (a, b, 0))
                    store(V, (b, a, 0), entry)
                    store(V, (a, b, 0), entry)


@step
def _fill_covariance(B: Floats, u: int, D: Floats, noise: Floats, line: Floats, V: Floats) -> None:
    """The lower triangle of V, for the subjects from u on. A column's B is upper triangular."""
    m, r = B.shape[:2]
    for j in range(m):
        for a in range(r):
            row = j * r + a
            for e in range((j + 1) * r):
                product = splat(0.0)
                for c in range(a, r):
                    product += load(B, (j, a, c, u)) * D[j * r + c, e]
                store(line, (e, 0), product)
            for i in range(j + 1):
                for b in range(r):
                    entry = splat(noise[j] if i * r + b == row else 0.0)
                    for e in range(b, r):
                        entry += load(line, (i * r + e, 0)) * load(B, (i, b, e, u))
                    store(V, (row, i * r + b, 0), entry)


@step
def _sweep(V: Floats, line: Floats, a: int) -> None:
    """The sweep operator on pivot a. After all pivots, the lower triangle holds minus V⁻¹."""
    q, inverse = len(V), 1 / load(V, (a, a, 0))
    for b in range(q):
        store(line, (b, 0), load(V, (max(a, b), min(a, b), 0)))
    for b in range(q):
        factor = load(line, (b, 0)) * inverse
        for c in range(b + 1):
            store(V, (b, c, 0), load(V, (b, c, 0)) - factor * load(line, (c, 0)))
    for b in range(q):
        store(V, (max(a, b), min(a, b), 0), load(line, (b, 0)) * inverse)
    store(V, (a, a, 0), 0.0 - inverse)


@kernel
def _solve(inverses: Floats, edges: Ints, vectors: Floats) -> Floats:
    """V⁻¹ times the `vectors`, (·, q, U). Span s has those from `edges[s]` to `edges[s + 1]`."""
    n_spans, n_packs, q = inverses.shape[:3]
    solved = np.empty(vectors.shape)
    for s in range(n_spans):
        for g in range(n_packs):
            for k in range(edges[s], edges[s + 1]):
                for a in range(q):
                    entry = splat(0.0)
                    for b in range(q):
                        entry += load(inverses, (s, g, a, b, 0)) * load(vectors, (k, b, g * LANES))
                    store(solved, (k, a, g * LANES), entry)
    return solved


@kernel
def _add_information(
    inverses: Floats,
    edges: Ints,
    designs: Floats,
    weights: Floats,
    work: Floats,
    sums: Floats,
    traces: Floats,
) -> None:
    """Add to the `sums` and `traces` of `Solved.information`. `work` is (r + 1, packs, lanes)."""
    (n_spans, n_packs), (m, r, p) = inverses.shape[:2], designs.shape[1:4]
    for s in range(n_spans):
        x = designs[s % len(designs)]
        for first in range(0, n_packs, _PACKS):
            inverse, u = inverses[s, first : first + _PACKS], first * LANES
            size = len(inverse)
            for j in range(m):
                _fill_trace(inverse, j, work)
                for k in range(edges[s], edges[s + 1]):
                    traces[k, j] += _weighted_sum(work, size, weights, k, u)
                for column in range((j + 1) * p):
                    i, q = column // p, column % p
                    _fill_solved(inverse, x, u, j, i, q, work)
                    for t in range(q if i == j else 0, p):
                        for g in range(size):
                            entry = splat(0.0)
                            for a in range(r):
                                entry += load(x, (j, a, t, u + g * LANES)) * load(work, (a, g, 0))
                            store(work, (r, g, 0), entry)
                        for k in range(edges[s], edges[s + 1]):
                            sums[k, j * p + t, column] += _weighted_sum(work, size, weights, k, u)
                            sums[k, column, j * p + t] = sums[k, j * p + t, column]


@step
def _fill_trace(inverse: Floats, j: int, work: Floats) -> None:
    """Into the last row: the trace of column j's block of V⁻¹."""
    r = len(work) - 1
    for g in range(len(inverse)):
        trace = splat(0.0)
        for a in range(j * r, j * r + r):
            trace += load(inverse, (g, a, a, 0))
        store(work, (r, g, 0), trace)


@step
def _fill_solved(inverse: Floats, x: Floats, u: int, j: int, i: int, q: int, work: Floats) -> None:
    """Into the first r rows: block (j, i) of V⁻¹ times term q of column i."""
    r = len(work) - 1
    for a in range(r):
        for g in range(len(inverse)):
            entry = splat(0.0)
            for b in range(r):
                entry += load(inverse, (g, j * r + a, i * r + b, 0)) * load(
                    x, (i, b, q, u + g * LANES)
                )
            store(work, (a, g, 0), entry)


@step
def _weighted_sum(work: Floats, n_packs: int, weights: Floats, k: int, u: int) -> float:
    """Of the last row of `work`, by cluster k's weights on the subjects from u on."""
    products = splat(0.0)
    for g in range(n_packs):
        products += load(work, (len(work) - 1, g, 0)) * load(weights, (k, u + g * LANES))
    return total(products)
