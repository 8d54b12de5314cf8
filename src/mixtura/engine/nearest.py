"""The kernel of k-means: each row's nearest centre, and the sums that move the centres.

The nearest centre c is the one with the least ‖c‖² − 2 c·x, which takes half the operations of
‖x − c‖². About the centres' mean that is exact enough, unless two centres are far closer to each
other than to that mean. Then, and for rows with missing cells, differences are taken instead. The
squared distances that are returned always come from differences.
"""

import numpy as np

from mixtura.arrays import Floats
from mixtura.compute.jit import kernel, step
from mixtura.compute.simd import (
    LANES,
    broadcast,
    load,
    load_down,
    prefetch,
    splat,
    store,
    total,
    where,
)

_CHUNK = 32
#: Products serve while the centres' squared spread is at most this times their least squared gap.
_CONDITION = 1e6


@kernel
def nearest(
    values: Floats,
    complete: bool,
    weights: Floats,
    centres: Floats,
    labels: Floats,
    squares: Floats,
    steps: int,
    gain: float,
) -> tuple[Floats, Floats, float]:
    """Write each row's nearest centre and squared distance, over its observed cells.

    `values` is (d, width). Returns the weighted sums of x − centre and the weights behind them,
    (K, d) each, and the weighted sum of the squared distances. Before that the centres may take
    some `steps` to their rows' means, in place, while that sum falls by more than the share `gain`.
    """
    (n_clusters, d), inertia = centres.shape, np.nan
    # There is room for one spare centre, and for whole vectors of columns.
    shape = n_clusters + 1, -(-d // LANES) * LANES
    sums, seen, moved = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    origin, norms, rows = np.zeros(d), np.zeros(shape[0]), np.zeros((shape[1], _CHUNK))
    for taken in range(steps + 1):
        for j in range(d):
            origin[j] = 0
            for k in range(n_clusters):
                centres[k, j] += sums[k, j] / seen[k, j] if seen[k, j] > 0 else 0.0
                sums[k, j] = seen[k, j] = 0
                origin[j] += centres[k, j] / n_clusters
        by_products = about(centres, origin, moved, norms) and complete
        if not by_products:
            _place(centres, origin, moved)
        last, inertia = inertia, 0.0
        for start in range(0, len(weights), _CHUNK):
            for j in range(d):
                for i in range(0, _CHUNK, LANES):
                    store(rows, (j, i), load(values, (j, start + i)) - broadcast(origin, j))
                    prefetch(values, (j, start + i + 2 * _CHUNK))
            for i in range(0, _CHUNK, 2 * LANES):
                if by_products:
                    left, right = _by_products(rows, i, moved, norms, d)
                else:
                    left, right = _by_differences(rows, i, moved, d)
                store(labels, start + i, left)
                store(labels, start + i + LANES, right)
            for i in range(_CHUNK):
                row = np.uint64(start + i)
                label, weight, square = np.uint32(labels[row]), broadcast(weights, row), splat(0.0)
                for j in range(0, len(rows), LANES):
                    x = load_down(rows, (j, i))
                    gap = where(x == x, x - load(moved, (label, j)), 0.0)
                    square += gap * gap
                    store(sums, (label, j), load(sums, (label, j)) + weight * gap)
                    store(seen, (label, j), load(seen, (label, j)) + where(x == x, weight, 0.0))
                squares[row] = total(square)
                inertia += weights[row] * squares[row]
        if taken and last - inertia <= gain * last:
            break
    return sums[:n_clusters, :d], seen[:n_clusters, :d], inertia


@step
def about(centres: Floats, origin: Floats, moved: Floats, norms: Floats) -> bool:
    """Write the centres less the origin, and half their squared norms. True if products will do."""
    n_clusters, d = centres.shape
    widest, closest = 0.0, np.inf
    for k in range(n_clusters):
        norms[k] = 0
        for j in range(d):
            moved[k, j] = centres[k, j] - origin[j]
            norms[k] += moved[k, j] ** 2 / 2
        widest = max(widest, norms[k])
        for other in range(k):
            gap = 0.0
            for j in range(d):
                gap += (moved[k, j] - moved[other, j]) ** 2
            closest = min(closest, gap)
    # A spare centre that is never nearest lets them be taken in pairs.
    norms[n_clusters] = np.inf
    return widest <= _CONDITION * closest


@step
def _place(centres: Floats, origin: Floats, moved: Floats) -> None:
    """Put the origin at zero, and copy the centres as they are."""
    for j in range(len(origin)):
        origin[j] = 0
        for k in range(len(centres)):
            moved[k, j] = centres[k, j]


@step
def _nearer(score: Floats, k: int, best: Floats, label: Floats) -> tuple[Floats, Floats]:
    return where(score < best, score, best), where(score < best, k, label)


@step
def _by_products(
    rows: Floats, i: int, centres: Floats, norms: Floats, d: int
) -> tuple[Floats, Floats]:
    """The labels of two vectors of rows, two centres at a time."""
    left = right = splat(0.0)
    left_best = right_best = splat(np.inf)
    for k in range(0, len(centres) - 1, 2):
        a = b = broadcast(norms, k)
        c = e = broadcast(norms, k + 1)
        for j in range(d):
            x, y = load(rows, (j, i)), load(rows, (j, i + LANES))
            first, second = broadcast(centres, (k, j)), broadcast(centres, (k + 1, j))
            a -= first * x
            b -= first * y
            c -= second * x
            e -= second * y
        left_best, left = _nearer(c, k + 1, *_nearer(a, k, left_best, left))
        right_best, right = _nearer(e, k + 1, *_nearer(b, k, right_best, right))
    return left, right


@step
def _by_differences(rows: Floats, i: int, centres: Floats, d: int) -> tuple[Floats, Floats]:
    left = right = splat(0.0)
    left_best = right_best = splat(np.inf)
    for k in range(len(centres) - 1):
        a = b = splat(0.0)
        for j in range(d):
            x, y = load(rows, (j, i)), load(rows, (j, i + LANES))
            centre = broadcast(centres, (k, j))
            x, y = where(x == x, x - centre, 0.0), where(y == y, y - centre, 0.0)
            a += x * x
            b += y * y
        left_best, left = _nearer(a, k, left_best, left)
        right_best, right = _nearer(b, k, right_best, right)
    return left, right
