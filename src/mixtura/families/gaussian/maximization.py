"""Kernels for the Gaussian M steps. On a small table, NumPy's calls would cost more than its sums.

Under heavy tails EM alone moves the overall scale by about ν / (ν + d) of the way. So the mean of
the hidden u is fitted too, and folded into the covariances (parameter-expanded EM; Liu, Rubin and
Wu, 1998), unless that would cross the floor. `tails` holds each cluster's sum of u, or nothing.
"""

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.compute.jit import kernel, step
from mixtura.families.base import EMPTY

#: Relative to its diagonal, no covariance is closer to singular than this.
THINNEST = 1e-11
# Inner iterations start from the last M step's answer, and EM needs only an improvement.
ROUNDS, TOLERANCE = 30, 1e-7
#: A structure's letters, for kernels.
IDENTITY, EQUAL, VARYING = range(3)


@step
def _widening(sizes: Floats, tails: Floats, k: int, pooled: bool) -> float:
    if not len(tails):
        return 1.0
    size = total = EMPTY
    for m in range(len(sizes)):
        if pooled or m == k:
            size, total = size + sizes[m], total + tails[m]
    return size / total


@step
def _shared_shape(scatter: Floats, sizes: Floats, out: Floats, volumes: Floats) -> None:
    """Alternate between one shape, held in `out[0]`, and each cluster's volume."""
    n_clusters, d = scatter.shape
    for _ in range(ROUNDS):
        for j in range(d):
            height = everyone = 0.0
            for k in range(n_clusters):
                height, everyone = height + scatter[k, j] / volumes[k], everyone + sizes[k]
            out[0, j] = height / everyone
        change = 0.0
        for k in range(n_clusters):
            volume = 0.0
            for j in range(d):
                volume += scatter[k, j] / (out[0, j] * d * sizes[k])
            change, volumes[k] = change + abs(volume / volumes[k] - 1), volume
        if change < TOLERANCE:
            break
    for k in range(n_clusters - 1, -1, -1):
        for j in range(d):
            out[k, j] = volumes[k] * out[0, j]


@kernel
def axes(volume: int, shape: int, scatter: Floats, sizes: Floats, previous: Floats) -> Floats:
    """Variances along given axes, (K, d), from the scatter along them and the last variances."""
    n_clusters, d = scatter.shape
    out, means = np.zeros((n_clusters, d)), np.zeros(n_clusters)
    everyone = total = 0.0
    for k in range(n_clusters):
        for j in range(d):
            if shape == IDENTITY:
                means[k] += scatter[k, j] / d
            elif shape != volume:
                means[k] += np.log(scatter[k, j] if volume == EQUAL else previous[k, j]) / d
        means[k] = means[k] if shape == IDENTITY else np.exp(means[k])
        everyone, total = everyone + sizes[k], total + means[k]
    if volume == VARYING and shape == EQUAL:
        _shared_shape(scatter, sizes, out, means)
        return out
    for j in range(d):
        pooled = 0.0
        for k in range(n_clusters):
            pooled += means[k] if shape == IDENTITY else scatter[k, j]
        for k in range(n_clusters):
            if volume == VARYING:
                out[k, j] = (means[k] if shape == IDENTITY else scatter[k, j]) / sizes[k]
            elif shape == VARYING:
                out[k, j] = scatter[k, j] / means[k] * total / everyone
            else:
                out[k, j] = pooled / everyone
    return out


@kernel
def diagonal_scatter(
    sums: Floats, sizes: Floats, last: Floats, borrowed: float, least: Floats
) -> tuple[Floats, Floats, Floats]:
    """The means' shifts, the scatter and its weights, (K, d) each, from `diagonal_kernels.moments`.

    Unless `least` is empty, missing cells count as the last variance, as a shared parameter needs,
    and no variance is below it.
    """
    n_clusters, d = last.shape
    shift, scatter, seen = (
        np.zeros((n_clusters, d)),
        np.zeros((n_clusters, d)),
        np.zeros((n_clusters, d)),
    )
    for j in range(d):
        precision = 0.0
        for k in range(n_clusters):
            precision += 1 / last[k, j]
        for k in range(n_clusters):
            shift[k, j] = sums[1, k, j] / sums[0, k, j] if sums[0, k, j] > EMPTY else 0.0
            own = sums[2, k, j] - shift[k, j] * sums[1, k, j] + borrowed * n_clusters / precision
            weight = sums[3 if len(sums) > 3 else 0, k, j] + borrowed
            if len(least):
                size = max(sizes[k], EMPTY)
                own, weight = max(own + max(size - weight, 0) * last[k, j], size * least[j]), size
            elif not weight > EMPTY:
                own, weight = last[k, j], 1.0
            scatter[k, j], seen[k, j] = own, weight
    return shift, scatter, seen


@kernel
def widen_variances(
    variances: Floats, floors: Floats, sizes: Floats, tails: Floats, pooled: bool, floored: Bools
) -> bool:
    """Mark the clusters that are below the floor, and say if any is. If none is, widen in place."""
    low = crosses = False
    for k in range(len(variances)):
        factor, floored[k] = _widening(sizes, tails, k, pooled), False
        for j in range(len(floors)):
            floored[k] |= variances[k, j] < floors[j]
            crosses |= factor * variances[k, j] < floors[j]
        low |= floored[k]
    for k in range(0 if low or crosses else len(variances)):
        factor = _widening(sizes, tails, k, pooled)
        for j in range(len(floors)):
            variances[k, j] *= factor
    return low


@kernel
def full_scatter(
    sums: Floats, sizes: Floats, heavy: bool, floors: Floats, target: Floats, borrowed: float
) -> tuple[Floats, Floats, Floats]:
    """The means' shifts, the scatter and its weights, from `correlated_kernels.moments`.

    Each cluster borrows rows whose covariance is `target`.
    """
    n_clusters, d = len(sums), len(floors)
    shift, scatter, seen = (
        np.zeros((n_clusters, d)),
        np.zeros((n_clusters, d, d)),
        np.zeros(n_clusters),
    )
    for k in range(n_clusters):
        size = max(sizes[k], EMPTY)
        weight, seen[k] = max(sums[k, d, d], EMPTY) if heavy else size, size + borrowed
        for j in range(d):
            shift[k, j] = sums[k, d, j] / weight
            for m in range(j + 1):
                own = sums[k, j, m] - sums[k, d, m] * shift[k, j]
                # A trace of the floor keeps every structure's determinants and inverses finite.
                own += 1e-9 * size * floors[j] + 1e-13 * abs(own) if m == j else 0.0
                scatter[k, j, m] = scatter[k, m, j] = own + borrowed * target[j, m]
    return shift, scatter, seen


@step
def _is_below(covariance: Floats, scale: float, floors: Floats, factor: Floats) -> bool:
    """Whether scale × covariance − diag(floors) has no Cholesky factor."""
    for j in range(len(floors)):
        for m in range(j + 1):
            rest = scale * covariance[j, m]
            rest -= THINNEST * rest + floors[j] if m == j else 0.0
            for c in range(m):
                rest -= factor[j, c] * factor[m, c]
            if m == j and not 0 < rest < np.inf:
                return True
            factor[j, m] = rest * factor[m, m] if m < j else 1 / np.sqrt(rest)
    return False


@kernel
def widen_covariances(
    covariances: Floats, floors: Floats, sizes: Floats, tails: Floats, pooled: bool, floored: Bools
) -> bool:
    """As `widen_variances`. A cluster clears the floor at its old and new size if at the lesser."""
    d, crosses, low = len(floors), False, False
    factor = np.zeros((d, d))
    for k in range(len(covariances)):
        scale = min(_widening(sizes, tails, k, pooled), 1.0)
        below = _is_below(covariances[k], scale, floors, factor)
        floored[k] = below and (scale == 1 or _is_below(covariances[k], 1.0, floors, factor))
        crosses, low = crosses or below, low or floored[k]
    for k in range(0 if crosses else len(tails)):
        scale = _widening(sizes, tails, k, pooled)
        for j in range(d):
            for m in range(d):
                covariances[k, j, m] *= scale
    return low
