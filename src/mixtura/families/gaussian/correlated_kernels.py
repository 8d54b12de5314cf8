"""Kernels for correlated Gaussian columns.

`values` is (d, width). Its incomplete cells are numbered row by row: those of row i run from
`first[i]` to `first[i + 1]`. `cells[h]` is cell h's row and column, and `offsets[h, k]` its
conditional mean less cluster k's mean. A row that is so filled has the Mahalanobis distance of its
observed part, so complete and incomplete rows go through the same products.
"""

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step
from mixtura.compute.scratch import scratch
from mixtura.compute.simd import LANES, broadcast, load, splat, sqrt, store, total
from mixtura.families.gaussian.normal import LOG_2PI

_CHUNK = 128


def chunk(height: int) -> Floats:
    """Scratch for some rows of a tile, of an even height."""
    return scratch("rows", height + height % 2, _CHUNK + LANES)


@kernel
def add_log_density(
    values: Floats,
    first: Ints,
    cells: Ints,
    offsets: Floats,
    means: Floats,
    whiteners: Floats,
    log_determinants: Floats,
    centred: Floats,
    out: Floats,
    apart: Floats,
) -> None:
    """Add each cluster's normal log-density to out[k].

    Unless `apart` is empty, ‖W_k (x − μ_k)‖² is written there instead of being counted.
    """
    n_clusters, d = means.shape
    width = values.shape[1]
    for i in range(0, _CHUNK, LANES):
        store(centred, (len(centred) - 1, i), splat(0.0))
    for start in range(0, width, _CHUNK):
        length = min(_CHUNK, width - start)
        for k in range(n_clusters):
            for j in range(d):
                mean = broadcast(means, (k, j))
                for i in range(0, length, 2 * LANES):
                    store(centred, (j, i), load(values, (j, start + i)) - mean)
                    store(centred, (j, i + LANES), load(values, (j, start + i + LANES)) - mean)
            for h in range(first[start], first[start + length]):
                centred[cells[h, 1], np.uint64(cells[h, 0] - start)] = offsets[h, k]
            peak = -0.5 * (d * LOG_2PI + broadcast(log_determinants, k))
            for i in range(0, length, 2 * LANES):
                left, right = _squared_norms(whiteners, k, centred, i)
                if len(apart):
                    store(apart, (k, start + i), left)
                    store(apart, (k, start + i + LANES), right)
                    left = right = splat(0.0)
                cell = (k, start + i)
                store(out, cell, load(out, cell) + peak - 0.5 * left)
                cell = (k, start + i + LANES)
                store(out, cell, load(out, cell) + peak - 0.5 * right)


@step
def _squared_norms(whiteners: Floats, k: int, centred: Floats, i: int) -> tuple[Floats, Floats]:
    """‖W x‖² for two vectors of rows, two coordinates at a time: the sums stay in registers."""
    left = right = splat(0.0)
    for j in range(0, len(centred), 2):
        a = b = c = e = splat(0.0)
        for m in range(j + 2):
            x, y = load(centred, (m, i)), load(centred, (m, i + LANES))
            upper, lower = broadcast(whiteners, (k, j, m)), broadcast(whiteners, (k, j + 1, m))
            a += upper * x
            b += upper * y
            c += lower * x
            e += lower * y
        left = left + a * a + c * c
        right = right + b * b + e * e
    return left, right


@kernel
def moments(
    values: Floats,
    first: Ints,
    cells: Ints,
    offsets: Floats,
    means: Floats,
    responsibilities: Floats,
    scaled: Floats,
    lanes: Floats,
) -> Floats:
    """Σ_i t_ik y yᵀ for y = (x − μ_k, 1), (K, d + 1, d + 1): scatter, sum and weight at once.

    `scaled` is a `chunk`, and `lanes` a square of vectors of the same height.
    """
    n_clusters, d = means.shape
    width = values.shape[1]
    sums = np.empty((n_clusters, d + 1, d + 1))
    for i in range(0, _CHUNK, LANES):
        store(scaled, (len(scaled) - 1, i), splat(0.0))
    for k in range(n_clusters):
        for start in range(0, width, _CHUNK):
            length = min(_CHUNK, width - start)
            for i in range(0, length, 2 * LANES):
                left = sqrt(load(responsibilities, (k, start + i)))
                right = sqrt(load(responsibilities, (k, start + i + LANES)))
                store(scaled, (d, i), left)
                store(scaled, (d, i + LANES), right)
                for j in range(d):
                    mean = broadcast(means, (k, j))
                    store(scaled, (j, i), (load(values, (j, start + i)) - mean) * left)
                    x = load(values, (j, start + i + LANES))
                    store(scaled, (j, i + LANES), (x - mean) * right)
            for h in range(first[start], first[start + length]):
                row = np.uint64(cells[h, 0] - start)
                scaled[cells[h, 1], row] = offsets[h, k] * scaled[d, row]
            _add_products(scaled, length, start > 0, lanes)
        for j in range(d + 1):
            for m in range(j + 1):
                sums[k, j, m] = sums[k, m, j] = total(load(lanes, (j, m, 0)))
    return sums


@step
def _add_products(scaled: Floats, length: int, begun: bool, lanes: Floats) -> None:
    """The lower triangle of `scaled` times its transpose, in blocks of 2 × 2."""
    for j in range(0, len(scaled), 2):
        for m in range(0, j + 1, 2):
            a = b = c = e = splat(0.0)
            if begun:
                a, b = load(lanes, (j, m, 0)), load(lanes, (j, m + 1, 0))
                c, e = load(lanes, (j + 1, m, 0)), load(lanes, (j + 1, m + 1, 0))
            for i in range(0, length, LANES):
                upper, lower = load(scaled, (j, i)), load(scaled, (j + 1, i))
                x, y = load(scaled, (m, i)), load(scaled, (m + 1, i))
                a += upper * x
                b += upper * y
                c += lower * x
                e += lower * y
            store(lanes, (j, m, 0), a)
            store(lanes, (j, m + 1, 0), b)
            store(lanes, (j + 1, m, 0), c)
            store(lanes, (j + 1, m + 1, 0), e)
