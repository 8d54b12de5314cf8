"""Routines for stacks of symmetric matrices, which are too small to pay for a call to LAPACK.

Rows are padded with zeros to whole vectors, and every inner loop adds a multiple of one to another.
"""

import numpy as np

from mixtura.arrays import Floats
from mixtura.compute.jit import step
from mixtura.compute.scratch import aligned, scratch
from mixtura.compute.simd import LANES, broadcast, load, padded, splat, store, total
from mixtura.compute.tape import routine

#: Relative to its diagonal, no covariance is closer to singular than this.
THINNEST = 1e-11
#: In place of an array that a routine is not to use.
NONE = np.empty(0)
#: Beside its neighbours on the diagonal, an entry this small changes no result.
_NEGLIGIBLE = 1e-13


def whiten(matrices: Floats, scales: Floats = NONE, floors: Floats = NONE) -> tuple[Floats, Floats]:
    """Lower triangular W with W Σ Wᵀ = I, zero-padded to an even height, and ln |Σ|, which is NaN
    where Σ is not positive definite.

    With `floors`, Σ is each matrix less those on its diagonal, after any of the `scales` below 1.
    """
    count, d = matrices.shape[:2]
    whiteners, log_determinants = aligned(count, d + d % 2, padded(d)), np.empty(count)
    _whiten(matrices, scales, floors, whiteners, log_determinants)
    return whiteners, log_determinants


@routine
def _whiten(
    matrices: Floats, scales: Floats, floors: Floats, out: Floats, log_determinants: Floats
) -> None:
    """Gauss's elimination on [Σ | I]. What is left of Σ and what has become of I share a matrix."""
    d, (_, height, length) = matrices.shape[1], out.shape
    last_scale = np.nan
    for k in range(len(matrices)):
        scale = scales[k] if len(scales) and scales[k] < 1 else 1.0
        same, last_scale = scale == last_scale, scale
        for j in range(d if same else 0):
            for m in range(j + 1 if same else 0):
                same &= matrices[k, j, m] == matrices[k - 1, j, m]
        for j in range(height):
            for m in range(0, length, LANES):
                store(out, (k, j, m), load(out, (k - 1, j, m)) if same else splat(0.0))
        log_determinants[k] = log_determinants[k - 1] if same else 0.0
        for j in range(0 if same else d):
            for m in range(d):
                out[k, j, m] = scale * matrices[k, j, m]
            if len(floors):
                out[k, j, j] -= THINNEST * out[k, j, j] + floors[j]
        for p in range(0 if same else d):
            pivot = out[k, p, p]
            log_determinants[k] += np.log(pivot) if 0 < pivot < np.inf else np.nan
            inverse, root = 1 / pivot, 1 / np.sqrt(pivot)
            for j in range(p + 1, d):
                multiple = out[k, j, p] * inverse
                for m in range(0, length, LANES):
                    store(out, (k, j, m), load(out, (k, j, m)) - multiple * load(out, (k, p, m)))
                out[k, j, p] = -multiple
            for m in range(d):
                out[k, p, m] = out[k, p, m] * root if m < p else root if m == p else 0.0


def precisions(whiteners: Floats, d: int, averaged: bool = False) -> Floats:
    """Wᵀ W for each, or their mean: (K or 1, d, padded d)."""
    _precisions(whiteners, out := np.empty((1 if averaged else len(whiteners), d, padded(d))))
    return out


@routine
def _precisions(whiteners: Floats, out: Floats) -> None:
    count, d, length = out.shape
    each = len(whiteners) // count
    for own in range(count):
        for j in range(d):
            for m in range(0, length, LANES):
                row = splat(0.0)
                for k in range(own * each, own * each + each):
                    for p in range(max(j, m), d):
                        row += broadcast(whiteners, (k, p, j)) * load(whiteners, (k, p, m))
                store(out, (own, j, m), row * (1 / each))


@step
def invert(matrix: Floats) -> float:
    """Invert a positive definite matrix in place (Gauss-Jordan); returns its log-determinant."""
    d, log_determinant = len(matrix), 0.0
    for p in range(d):
        pivot, matrix[p, p] = matrix[p, p], 1.0
        log_determinant += np.log(pivot)
        for b in range(d):
            matrix[p, b] /= pivot
        for a in range(d):
            if a != p:
                multiple, matrix[a, p] = matrix[a, p], 0.0
                for b in range(d):
                    matrix[a, b] -= multiple * matrix[p, b]
    return log_determinant


def spectra(matrices: Floats, floors: Floats, tests: Floats) -> tuple[Floats, Floats, Floats]:
    """The units of the floor, (K, d); and in those the eigenvalues, (K, d), and eigenvectors, as
    padded rows. Only for the matrices whose test, (K,), is NaN."""
    count, d, _ = matrices.shape
    units, heights, beside = np.empty((3, count, d))
    directions = scratch("directions", count, d, padded(d))
    work = scratch("reflected", d + 3, padded(d))
    _tridiagonalize(matrices, floors, tests, work, units, heights, beside, directions)
    _diagonalize(tests, heights, beside, directions)
    return units, heights, directions


@routine
def _tridiagonalize(
    matrices: Floats,
    floors: Floats,
    tests: Floats,
    work: Floats,
    units: Floats,
    heights: Floats,
    beside: Floats,
    directions: Floats,
) -> None:
    """Householder's reflections I − u uᵀ, which turn A into A − u wᵀ − w uᵀ and V into V − u zᵀ."""
    _, d, length = directions.shape
    u, w, z = d, d + 1, d + 2
    for k in range(len(matrices)):
        if tests[k] == tests[k]:
            continue
        for j in range(d):
            units[k, j] = np.sqrt(floors[j] + 2 * THINNEST * abs(matrices[k, j, j]))
            for m in range(0, length, LANES):
                store(work, (j, m), splat(0.0))
                store(directions, (k, j, m), splat(0.0))
            directions[k, j, j] = 1
            for m in range(j + 1):
                work[j, m] = work[m, j] = matrices[k, j, m] / (units[k, j] * units[k, m])
        for p in range(d - 1):
            square, first = 0.0, work[p, p + 1]
            for j in range(p + 1, d):
                square += work[p, j] * work[p, j]
            heights[k, p] = work[p, p]
            beside[k, p] = norm = -np.sqrt(square) if first > 0 else np.sqrt(square)
            scale = 1 / np.sqrt(square - first * norm) if square > 1e-200 else 0.0
            for j in range(length):
                work[u, j] = 0.0 if j <= p else scale * (first - norm if j == p + 1 else work[p, j])
            along = splat(0.0)
            for m in range(0, length, LANES):
                image = turned = splat(0.0)
                for j in range(p + 1, d):
                    image += broadcast(work, (u, j)) * load(work, (j, m))
                    turned += broadcast(work, (u, j)) * load(directions, (k, j, m))
                store(work, (w, m), image)
                store(work, (z, m), turned)
                along += image * load(work, (u, m))
            half = total(along) / 2
            for m in range(0, length, LANES):
                store(work, (w, m), load(work, (w, m)) - half * load(work, (u, m)))
            for j in range(p + 1, d):
                a, b = broadcast(work, (u, j)), broadcast(work, (w, j))
                for m in range(0, length, LANES):
                    change = a * load(work, (w, m)) + b * load(work, (u, m))
                    store(work, (j, m), load(work, (j, m)) - change)
                    store(
                        directions, (k, j, m), load(directions, (k, j, m)) - a * load(work, (z, m))
                    )
        heights[k, d - 1] = work[d - 1, d - 1]


@routine
def _diagonalize(tests: Floats, heights: Floats, beside: Floats, directions: Floats) -> None:
    """The implicit QR algorithm with Wilkinson's shift (Golub and Van Loan, section 8.3)."""
    _, d, length = directions.shape
    for k in range(len(heights)):
        high = 0 if tests[k] == tests[k] else d - 1
        # Each eigenvalue takes about two rounds.
        for _ in range(30 * d):
            low = high
            while low and abs(beside[k, low - 1]) > _NEGLIGIBLE * (1 + abs(heights[k, low])):
                low -= 1
            if not high:
                break
            if low == high:
                high -= 1
                continue
            half, square = (heights[k, high - 1] - heights[k, high]) / 2, beside[k, high - 1] ** 2
            root = np.sqrt(half * half + square)
            shift = heights[k, high] - square / (half + root if half > 0 else half - root)
            x, y = heights[k, low] - shift, beside[k, low]
            for p in range(low, high):
                square = x * x + y * y
                norm, inverse = np.sqrt(square), 1 / square
                cos, sin = x * norm * inverse, y * norm * inverse
                if p > low:
                    beside[k, p - 1] = norm
                gap, across = heights[k, p + 1] - heights[k, p], beside[k, p]
                moved = (y * y * gap + 2 * x * y * across) * inverse
                heights[k, p], heights[k, p + 1] = heights[k, p] + moved, heights[k, p + 1] - moved
                beside[k, p] = x = (x * y * gap + (x * x - y * y) * across) * inverse
                if p + 1 < high:
                    y, beside[k, p + 1] = sin * beside[k, p + 1], cos * beside[k, p + 1]
                for m in range(0, length, LANES):
                    one, other = load(directions, (k, p, m)), load(directions, (k, p + 1, m))
                    store(directions, (k, p, m), cos * one + sin * other)
                    store(directions, (k, p + 1, m), cos * other - sin * one)
