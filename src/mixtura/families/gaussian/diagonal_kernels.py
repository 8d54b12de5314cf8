"""Kernels for independent Gaussian columns. `values` is (d, width), NaN in incomplete cells."""

from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.compute.jit import kernel, step
from mixtura.compute.simd import LANES, broadcast, load, splat, store, total, where
from mixtura.families.gaussian.normal import LOG_2PI

_CHUNK = 512


class Terms(NamedTuple):
    """A cell's log-density is peak − (slope × (x − mean))²."""

    slopes: Floats  #: (K, d)
    means: Floats  #: (K, d)
    peaks: Floats  #: (K, d)
    log_determinants: Floats  #: (K,)

    @classmethod
    def of(cls, means: Floats, variances: Floats) -> Self:
        logs, slopes = np.log(variances, order="C"), np.sqrt(0.5 / variances, order="C")
        return cls(slopes, np.ascontiguousarray(means), -0.5 * (LOG_2PI + logs), logs.sum(axis=1))


@step
def _terms(
    x: Floats, slope: Floats, mean: Floats, peak: Floats, sums: tuple[Floats, Floats]
) -> tuple[Floats, Floats]:
    """Add an observed cell's peak, and its fall from that, each to its own sum."""
    z, (height, half) = (x - mean) * slope, sums
    return where(x == x, height + peak, height), where(x == x, half + z * z, half)


@kernel
def add_log_density(
    values: Floats,
    complete: bool,
    slopes: Floats,
    means: Floats,
    peaks: Floats,
    log_determinants: Floats,
    out: Floats,
    apart: Floats,
) -> None:
    """Add Σ_j peaks[k, j] − (x_j − μ_kj)² / 2σ²_kj, over the observed cells, to out[k].

    Unless `apart` is empty, Σ_j (x_j − μ_kj)² / σ²_kj is written there instead.
    """
    n_clusters, d = len(slopes), len(values)
    for i in range(0, values.shape[1], 4 * LANES):
        i1, i2, i3 = i + LANES, i + 2 * LANES, i + 3 * LANES
        for k in range(n_clusters):
            a = b = c = e = splat(0.0)
            if complete:
                for j in range(d):
                    slope, mean = broadcast(slopes, (k, j)), broadcast(means, (k, j))
                    z = (load(values, (j, i)) - mean) * slope
                    a += z * z
                    z = (load(values, (j, i1)) - mean) * slope
                    b += z * z
                    z = (load(values, (j, i2)) - mean) * slope
                    c += z * z
                    z = (load(values, (j, i3)) - mean) * slope
                    e += z * z
                peak = -0.5 * (d * LOG_2PI + broadcast(log_determinants, k))
                p, q, r, s = (peak, a), (peak, b), (peak, c), (peak, e)
            else:
                p = q = r = s = (a, a)
                for j in range(d):
                    slope, mean = broadcast(slopes, (k, j)), broadcast(means, (k, j))
                    peak = broadcast(peaks, (k, j))
                    p = _terms(load(values, (j, i)), slope, mean, peak, p)
                    q = _terms(load(values, (j, i1)), slope, mean, peak, q)
                    r = _terms(load(values, (j, i2)), slope, mean, peak, r)
                    s = _terms(load(values, (j, i3)), slope, mean, peak, s)
            for at, (height, half) in ((i, p), (i1, q), (i2, r), (i3, s)):
                if len(apart):
                    store(apart, (k, at), 2.0 * half)
                store(out, (k, at), load(out, (k, at)) + (height if len(apart) else height - half))


@kernel
def moments(
    values: Floats, incomplete: Bools, means: Floats, weights: Floats, counted: Floats
) -> Floats:
    """Weighted sums of 1, x − μ and (x − μ)² over the observed cells, (3, K, d).

    Only the `incomplete` columns, (d,), are tested for NaN. Unless the weights `counted` are
    empty, a fourth layer holds their sums over the observed cells.
    """
    (n_clusters, d), width = means.shape, values.shape[1]
    sums = np.zeros((4 if len(counted) else 3, n_clusters, d))
    for start in range(0, width, _CHUNK):
        stop = min(start + _CHUNK, width)
        for k in range(n_clusters):
            sizes = counts = splat(0.0)
            for i in range(start, stop, LANES):
                sizes += load(weights, (k, i))
                counts += load(counted, (k, i)) if len(counted) else splat(0.0)
            size, everyone = total(sizes), total(counts)
            for j in range(d):
                mean, seen, seen_count = broadcast(means, (k, j)), size, everyone
                first = second = other_first = other_second = splat(0.0)
                if incomplete[j]:
                    sizes = counts = splat(0.0)
                    for i in range(start, stop, LANES):
                        x = load(values, (j, i))
                        weight = where(x == x, load(weights, (k, i)), 0.0)
                        offset = where(x == x, x - mean, 0.0)
                        sizes += weight
                        first += weight * offset
                        second += weight * offset * offset
                        if len(counted):
                            counts += where(x == x, load(counted, (k, i)), 0.0)
                    seen, seen_count = total(sizes), total(counts)
                else:
                    # Two sets of sums, so that one addition need not wait for the last.
                    for i in range(start, stop, 2 * LANES):
                        offset = load(values, (j, i)) - mean
                        weighted = load(weights, (k, i)) * offset
                        first += weighted
                        second += weighted * offset
                        offset = load(values, (j, i + LANES)) - mean
                        weighted = load(weights, (k, i + LANES)) * offset
                        other_first += weighted
                        other_second += weighted * offset
                sums[0, k, j] += seen
                sums[1, k, j] += total(first + other_first)
                sums[2, k, j] += total(second + other_second)
                if len(counted):
                    sums[3, k, j] += seen_count
    return sums
