"""Kernels for independent Gaussian columns. `values` is (d, width), NaN in incomplete cells."""

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.compute.jit import kernel, step
from mixtura.compute.simd import LANES, broadcast, load, splat, store, total, where

_CHUNK = 256


@step
def _term(x: Floats, slope: Floats, shift: Floats, peak: Floats) -> Floats:
    z = x * slope - shift
    return where(x == x, peak - z * z, 0.0)


@step
def _terms(
    x: Floats, slope: Floats, shift: Floats, peak: Floats, sums: tuple[Floats, Floats]
) -> tuple[Floats, Floats]:
    """Add the two parts of `_term` each to its own sum."""
    z, (height, half) = x * slope - shift, sums
    return where(x == x, height + peak, height), where(x == x, half + z * z, half)


@kernel
def add_log_density(
    values: Floats,
    complete: bool,
    means: Floats,
    variances: Floats,
    peaks: Floats,
    out: Floats,
    apart: Floats,
) -> None:
    """Add Σ_j peaks[k, j] − (x_j − μ_kj)² / 2σ²_kj, over the observed cells, to out[k].

    Unless `apart` is empty, Σ_j (x_j − μ_kj)² / σ²_kj is written there instead.
    """
    n_clusters, d = means.shape
    slopes, shifts = np.empty((n_clusters, d)), np.empty((n_clusters, d))
    heights = np.zeros(n_clusters)
    for k in range(n_clusters):
        for j in range(d):
            slopes[k, j] = np.sqrt(0.5 / variances[k, j])
            shifts[k, j] = slopes[k, j] * means[k, j]
            heights[k] += peaks[k, j] if complete else 0.0
    for i in range(0, values.shape[1], 4 * LANES):
        i1, i2, i3 = i + LANES, i + 2 * LANES, i + 3 * LANES
        for k in range(n_clusters):
            a = b = c = e = splat(0.0 if len(apart) else heights[k])
            if complete:
                for j in range(d):
                    slope, shift = broadcast(slopes, (k, j)), broadcast(shifts, (k, j))
                    z = load(values, (j, i)) * slope - shift
                    a -= z * z
                    z = load(values, (j, i1)) * slope - shift
                    b -= z * z
                    z = load(values, (j, i2)) * slope - shift
                    c -= z * z
                    z = load(values, (j, i3)) * slope - shift
                    e -= z * z
                if len(apart):
                    for at, half in ((i, a), (i1, b), (i2, c), (i3, e)):
                        store(apart, (k, at), -2.0 * half)
                    a = b = c = e = broadcast(heights, k)
            elif len(apart):
                p = q = r = s = (a, a)
                for j in range(d):
                    slope, shift = broadcast(slopes, (k, j)), broadcast(shifts, (k, j))
                    peak = broadcast(peaks, (k, j))
                    p = _terms(load(values, (j, i)), slope, shift, peak, p)
                    q = _terms(load(values, (j, i1)), slope, shift, peak, q)
                    r = _terms(load(values, (j, i2)), slope, shift, peak, r)
                    s = _terms(load(values, (j, i3)), slope, shift, peak, s)
                for at, half in ((i, p[1]), (i1, q[1]), (i2, r[1]), (i3, s[1])):
                    store(apart, (k, at), 2.0 * half)
                a, b, c, e = p[0], q[0], r[0], s[0]
            else:
                for j in range(d):
                    slope, shift = broadcast(slopes, (k, j)), broadcast(shifts, (k, j))
                    peak = broadcast(peaks, (k, j))
                    a += _term(load(values, (j, i)), slope, shift, peak)
                    b += _term(load(values, (j, i1)), slope, shift, peak)
                    c += _term(load(values, (j, i2)), slope, shift, peak)
                    e += _term(load(values, (j, i3)), slope, shift, peak)
            store(out, (k, i), load(out, (k, i)) + a)
            store(out, (k, i1), load(out, (k, i1)) + b)
            store(out, (k, i2), load(out, (k, i2)) + c)
            store(out, (k, i3), load(out, (k, i3)) + e)


@kernel
def moments(
    values: Floats, holed: Bools, means: Floats, weights: Floats, counted: Floats
) -> Floats:
    """Weighted sums of 1, x − μ and (x − μ)² over the observed cells, (3, K, d).

    `holed` marks the columns with incomplete cells; the others skip the tests. Unless `counted`
    is empty, a fourth layer holds its own sums over the observed cells.
    """
    n_clusters, d = means.shape
    width, layers = values.shape[1], 4 if len(counted) else 3
    lanes = np.zeros((d, n_clusters, layers, LANES))
    sizes = np.zeros(n_clusters)
    for start in range(0, width, _CHUNK):
        stop = min(start + _CHUNK, width)
        for k in range(n_clusters):
            size = splat(0.0)
            for i in range(start, stop, LANES):
                size += load(weights, (k, i))
            sizes[k] += total(size)
        for j in range(d):
            for k in range(n_clusters):
                mean = broadcast(means, (k, j))
                first, second = load(lanes, (j, k, 1, 0)), load(lanes, (j, k, 2, 0))
                if holed[j]:
                    seen, count = load(lanes, (j, k, 0, 0)), splat(0.0)
                    for i in range(start, stop, LANES):
                        x = load(values, (j, i))
                        weight = where(x == x, load(weights, (k, i)), 0.0)
                        offset = where(x == x, x - mean, 0.0)
                        seen += weight
                        first += weight * offset
                        second += weight * offset * offset
                        if len(counted):
                            count += where(x == x, load(counted, (k, i)), 0.0)
                    store(lanes, (j, k, 0, 0), seen)
                    if len(counted):
                        store(lanes, (j, k, 3, 0), load(lanes, (j, k, 3, 0)) + count)
                else:
                    # Two sets of sums, so that one addition need not wait for the last.
                    other_first = other_second = splat(0.0)
                    for i in range(start, stop, 2 * LANES):
                        offset = load(values, (j, i)) - mean
                        weighted = load(weights, (k, i)) * offset
                        first += weighted
                        second += weighted * offset
                        offset = load(values, (j, i + LANES)) - mean
                        weighted = load(weights, (k, i + LANES)) * offset
                        other_first += weighted
                        other_second += weighted * offset
                    first += other_first
                    second += other_second
                store(lanes, (j, k, 1, 0), first)
                store(lanes, (j, k, 2, 0), second)
    sums = np.empty((layers, n_clusters, d))
    for k in range(n_clusters):
        everyone = splat(0.0)
        for i in range(0, width if len(counted) else 0, LANES):
            everyone += load(counted, (k, i))
        for j in range(d):
            sums[0, k, j] = total(load(lanes, (j, k, 0, 0))) if holed[j] else sizes[k]
            sums[1, k, j] = total(load(lanes, (j, k, 1, 0)))
            sums[2, k, j] = total(load(lanes, (j, k, 2, 0)))
            if len(counted):
                sums[3, k, j] = total(load(lanes, (j, k, 3, 0)) if holed[j] else everyone)
    return sums
