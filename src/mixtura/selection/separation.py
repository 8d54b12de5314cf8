"""How far each cluster of a partition stands apart from the others, in one view of the rows.

A cluster is judged by its worst border.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel
from mixtura.compute.simd import LANES, load, splat, store

#: On the line between two clusters, their means are at 0 and 1. The kernel is narrow enough to show
#: the valley between normal groups three standard deviations apart. Peaks are not sought beyond the
#: means, where the ends of a bent group pile up.
_BINS, GRID, BANDWIDTH = np.linspace(-0.75, 1.75, 61), np.linspace(0, 1, 13), 0.125
#: (bins, 16), with the grid padded to two vectors.
_SMOOTHER = np.pad(np.exp(-0.5 * ((_BINS[:, None] - GRID) / BANDWIDTH) ** 2), ((0, 0), (0, 3)))
_N_POINTS = len(GRID)
#: Partitions are taken together while their arrays stay within a processor's second cache.
_CELLS = 100_000


class _Batch(NamedTuple):
    """Some partitions, with room in each for the clusters of the finest."""

    span: slice
    labels: Ints  #: (C, n)
    sizes: Floats  #: (C, K)
    means: Floats  #: (C, K, d)
    between: Floats  #: (C, d, d), the scatter of the means


def _batches(points: Floats, weights: Floats, partitions: Ints) -> Iterator[_Batch]:
    length = max(1, _CELLS // (len(points) * max(points.shape[1], partitions.max())))
    for first in range(0, len(partitions), length):
        labels = partitions[span := slice(first, first + length)]
        sums = np.zeros((len(labels), labels.max() + 1, points.shape[1]))
        _sum_by_cluster(points, weights, labels, sizes := np.zeros(sums.shape[:2]), sums)
        means = sums / (sizes[..., None] + 1e-300)
        yield _Batch(span, labels, sizes, means, sums.mT @ means)


@kernel
def _sum_by_cluster(
    points: Floats, weights: Floats, labels: Ints, sizes: Floats, sums: Floats
) -> None:
    for c in range(len(labels)):
        for i in range(len(points)):
            k, weight = np.uint64(labels[c, i]), weights[i]
            sizes[c, k] += weight
            for j in range(points.shape[1]):
                sums[c, k, j] += weight * points[i, j]


def tightness(points: Floats, weights: Floats, partitions: Ints) -> Floats:
    """For each partition, (C, n), −½ ln of Wilks's Λ in the ten leading components: the gain for
    each row of normal clusters with one covariance. A ridge bounds what any direction can give."""
    points, shares = points[:, :10], weights / weights.sum()
    points = np.ascontiguousarray(points - shares @ points)
    total = (points.T * shares) @ points
    total += 1e-3 * np.diag(total.diagonal() + 1e-12)
    within = total - np.vstack([batch.between for batch in _batches(points, shares, partitions)])
    return (np.linalg.slogdet(total)[1] - np.linalg.slogdet(within)[1]) / 2


def valleys(points: Floats, weights: Floats, partitions: Ints) -> Floats:
    """How the rows thin out between clusters, along the linear discriminant of each pair (Tantrum,
    Murua and Stuetzle, 2003). The weights average 1.

    Returns (C, 3, K), NaN beyond a partition's clusters: the valley's floor as a share of the lower
    peak, its depth in standard errors, and the distance between the means in standard deviations.
    """
    (n, d), total = points.shape, (points.T * weights) @ points
    counts = partitions.max(axis=1) + 1
    found = np.full((len(counts), 3, counts.max()), np.nan)
    work = (
        np.zeros((counts.max(), counts.max(), len(_BINS) + 1)),
        np.empty((2, 2 * LANES)),
    )
    for span, labels, sizes, means, between in _batches(points, weights, partitions):
        scatter = total - between
        ridges = (scatter.trace(axis1=1, axis2=2) / d + 1e-6) * (min(1, d / n) ** 2 + 1e-4)
        inverse = np.linalg.inv(scatter + ridges[:, None, None] * np.eye(d))
        places = labels + means.shape[1] * np.arange(len(labels))[:, None]
        residuals = points - means.reshape(-1, d).take(places, axis=0)
        solved, axes = residuals @ inverse, means.mT.copy()
        with_means, of_means = solved @ axes, means @ inverse @ axes
        leverages = np.einsum("cij,cij->ci", solved, residuals)
        for c, (count, out) in enumerate(zip(counts[span].tolist(), found[span], strict=True)):
            rows = with_means[c], of_means[c], leverages[c], labels[c]
            _deepest(*rows, sizes[c], count, weights, _SMOOTHER, *work, out)
    return found


@kernel
def _deepest(
    with_means: Floats,
    of_means: Floats,
    leverages: Floats,
    labels: Ints,
    sizes: Floats,
    count: int,
    weights: Floats,
    smoother: Floats,
    counts: Floats,
    lines: Floats,
    out: Floats,
) -> None:
    """The products, (n, K) and (K, K), are those of the residuals and the means, under the inverse
    of the scatter. A row is placed by the other rows, or many columns would part any two sets.
    `counts[a, b]` bins the rows of a on the way to b; what is read of it is left at zero.
    The `lines` take the density on the grid, and its highest from there on."""
    n, n_bins = len(labels), len(smoother)
    for i in range(n):
        own, leverage = np.uint64(labels[i]), leverages[i]
        shift = 1 / max(sizes[own] - 1, 1.0)
        gain = (1 + shift) / max(1 - (1 + shift) * leverage, 0.05)
        for b in range(count):
            along = with_means[i, b] - with_means[i, own]
            square = of_means[own, own] + of_means[b, b] - 2 * of_means[own, b]
            square += shift * (2 * along + shift * leverage)
            along += shift * leverage
            place = gain * along / (square + gain * along * along + 1e-300)
            position = (place + 0.75) / 2.5 * (n_bins - 1) + 0.5
            # Rows beyond the bins go to a spare one.
            position = position if (position >= 0) & (position < n_bins) else n_bins
            counts[own, b, np.uint32(position)] += weights[i]
    for a in range(count):
        out[0, a], out[1, a], out[2, a] = 0.0, np.inf, np.inf
    for a in range(count):
        for b in range(a + 1, count):
            low = high = splat(0.0)
            for slot in range(n_bins):
                mirrored = np.uint64(n_bins - 1 - slot)
                both = counts[a, b, slot] + counts[b, a, mirrored]
                counts[a, b, slot] = counts[b, a, mirrored] = 0
                low += both * load(smoother, (slot, 0))
                high += both * load(smoother, (slot, LANES))
            store(lines, (0, 0), low)
            store(lines, (0, LANES), high)
            floor, depth, left, right = 1.0, 0.0, 0.0, 0.0
            for g in range(_N_POINTS - 1, -1, -1):
                right = lines[1, g] = max(right, lines[0, g])
            for g in range(_N_POINTS):
                density = lines[0, g]
                left = max(left, density)
                peak = min(left, lines[1, g])
                if peak > density:
                    # A Poisson count through this kernel has a variance of its mean over √2.
                    errors = (peak - density) / np.sqrt((peak + density) / np.sqrt(2.0) + 1e-9)
                    if errors > depth:
                        floor, depth = (density + 0.5) / (peak + 0.5), errors
            distance = np.sqrt(max(n * (of_means[a, a] + of_means[b, b] - 2 * of_means[a, b]), 0.0))
            for k in (a, b):
                out[0, k], out[1, k] = max(out[0, k], floor), min(out[1, k], depth)
                out[2, k] = min(out[2, k], distance)


def borders(neighbours: Ints, sparseness: Floats, weights: Floats, partitions: Ints) -> Floats:
    """What the links between clusters show. `sparseness`, (n,), is minus the log-density.

    Returns (C, 4, K), as `valleys` does: the share of a cluster's links that leave it; the share
    that leave it for any one other cluster; how much sparser its densest border is than its peak;
    and how much sparser, on average, than the rows on either side. A straight line through a bent
    group shows a valley where these show none.
    """
    counts = partitions.max(axis=1) + 1
    found = np.full((len(counts), 4, counts.max()), np.nan)
    for labels, count, out in zip(partitions, counts.tolist(), found, strict=True):
        work = np.zeros((2, count, count + 1)), np.full((2, count), np.inf)
        _borders(neighbours, sparseness, weights, labels, *work, out)
    return found


@kernel
def _borders(
    neighbours: Ints,
    sparseness: Floats,
    weights: Floats,
    labels: Ints,
    sums: Floats,
    peaks: Floats,
    out: Floats,
) -> None:
    """`sums` takes the links from each cluster to each other and to all, and their sparseness.
    `peaks` takes each cluster's least sparseness, and that of its border."""
    count = peaks.shape[1]
    for i in range(len(labels)):
        own = np.uint64(labels[i])
        peaks[0, own] = min(peaks[0, own], sparseness[i])
        for link in range(neighbours.shape[1]):
            j = np.uint64(neighbours[i, link])
            other = np.uint64(labels[j])
            sums[0, own, other] += weights[i]
            sums[1, own, other] += weights[i] * sparseness[i]
            if own != other:
                border = max(sparseness[i], sparseness[j])
                peaks[1, own], peaks[1, other] = (
                    min(peaks[1, own], border),
                    min(peaks[1, other], border),
                )
        sums[0, own, count] += neighbours.shape[1] * weights[i]
        sums[1, own, count] += neighbours.shape[1] * weights[i] * sparseness[i]
    for a in range(count):
        size = sums[0, a, count]
        out[0, a], out[1, a] = 1 - sums[0, a, a] / size, 0.0
        out[2, a], out[3, a] = peaks[1, a] - peaks[0, a], np.inf
        for b in range(count):
            across = sums[0, a, b] + sums[0, b, a]
            if b != a and across > 0:
                usual = (sums[1, a, count] / size + sums[1, b, count] / sums[0, b, count]) / 2
                out[1, a] = max(out[1, a], across / (2 * size))
                out[3, a] = min(out[3, a], (sums[1, a, b] + sums[1, b, a]) / across - usual)
