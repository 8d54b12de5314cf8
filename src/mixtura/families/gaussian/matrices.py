"""Stacks of symmetric matrices, (K, d, d), of which any may be singular or not finite."""

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.compute.jit import kernel
from mixtura.compute.simd import LANES, load, padded, splat, store

#: Relative to its diagonal, no covariance is closer to singular than this.
THINNEST = 1e-11


def diagonals(matrices: Floats) -> Floats:
    """A view that can be written, (K, d), of a C-contiguous stack."""
    return matrices.reshape(len(matrices), -1)[:, :: matrices.shape[1] + 1]


def whiten(matrices: Floats) -> tuple[Floats, Floats]:
    """Lower triangular W with W Σ Wᵀ = I, and ln |Σ|, which is NaN unless Σ is positive definite.

    W is padded with zeros, to an even height and to rows of whole vectors. LAPACK would take two
    calls and several times as long, and would refuse the whole stack for one singular matrix.
    """
    count, d = matrices.shape[:2]
    whiteners, log_determinants = np.empty((count, d + d % 2, padded(d))), np.empty(count)
    _whiten(np.ascontiguousarray(matrices), whiteners, log_determinants)
    return whiteners, log_determinants


@kernel
def _whiten(matrices: Floats, out: Floats, log_determinants: Floats) -> None:
    """Gauss's elimination on [Σ | I]. What is left of Σ and what has become of I share a matrix.
    A matrix that repeats the one before it is not eliminated again."""
    d, (_, height, length) = matrices.shape[1], out.shape
    for k in range(len(matrices)):
        same = k > 0
        for j in range(d if same else 0):
            for m in range(j + 1 if same else 0):
                same &= matrices[k, j, m] == matrices[k - 1, j, m]
        for j in range(height):
            for m in range(0, length, LANES):
                store(out, (k, j, m), load(out, (k - 1, j, m)) if same else splat(0.0))
        log_determinants[k] = log_determinants[k - 1] if same else 0.0
        for j in range(0 if same else d):
            for m in range(d):
                out[k, j, m] = matrices[k, j, m]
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


def precisions(whiteners: Floats, d: int) -> Floats:
    """Wᵀ W, (K, d, d)."""
    lower = whiteners[:, :d, :d]
    return lower.mT.copy() @ lower


def invert(matrices: Floats) -> tuple[Floats, Floats]:
    """The inverses of positive definite matrices, and the matrices' log-determinants."""
    whiteners, log_determinants = whiten(matrices)
    return precisions(whiteners, matrices.shape[1]), log_determinants


def reaches_floor(matrices: Floats, floors: Floats) -> Bools:
    """Whether some direction has no more variance than the diagonal `floors`, (d,), give it."""
    excess = matrices.copy()
    variances = diagonals(excess)
    variances -= THINNEST * variances + floors
    return np.isnan(whiten(excess)[1])


def spectra(matrices: Floats, floors: Floats) -> tuple[Floats, Floats, Floats]:
    """The units of the floor, (K, d); and in those the eigenvalues, (K, d), and the eigenvectors,
    as columns. The matrices must be finite."""
    units = np.sqrt(floors + 2 * THINNEST * np.abs(diagonals(matrices)))
    return units, *np.linalg.eigh(matrices / (units[:, :, None] * units[:, None, :]))
