"""How far each cluster of a partition stands apart from the others, in one view of the rows.

A cluster is judged by its worst border.
"""

from collections.abc import Sequence

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel

#: On the line between two clusters, their means are at 0 and 1. The kernel is narrow enough to show
#: the valley between normal groups three standard deviations apart. Peaks are not sought beyond the
#: means, where the ends of a bent group pile up.
_BINS, _GRID, _BANDWIDTH = np.linspace(-0.75, 1.75, 61), np.linspace(0, 1, 13), 0.125
_SMOOTHER = np.exp(-0.5 * ((_GRID[:, None] - _BINS) / _BANDWIDTH) ** 2)


def tightness(points: Floats, weights: Floats, partitions: Sequence[Ints]) -> Floats:
    """For each partition, −½ ln of Wilks's Λ in the ten leading components: the gain for each row
    of normal clusters with one covariance. A ridge bounds what any one direction can give."""
    points, shares = points[:, :10], weights / weights.sum()
    points = points - shares @ points
    total, within = (points.T * shares) @ points, []
    total += 1e-3 * np.diag(total.diagonal() + 1e-12)
    for labels in partitions:
        members = (labels == np.arange(labels.max() + 1)[:, None]) * shares
        sums = members @ points
        within.append(total - (sums.T / members.sum(axis=1)) @ sums)
    return (np.linalg.slogdet(total)[1] - np.linalg.slogdet(within)[1]) / 2


def valleys(points: Floats, total: Floats, weights: Floats, labels: Ints, count: int) -> Floats:
    """How the rows thin out between clusters, along the linear discriminant of each pair (Tantrum,
    Murua and Stuetzle, 2003). The weights average 1, and `total`, (d, d), is Σ w x xᵀ.

    Returns (3, count): the valley's floor as a share of the lower peak, its depth in standard
    errors, and the distance between the means in standard deviations.
    """
    (n, d), members = points.shape, (labels == np.arange(count)[:, None]) * weights
    sizes = members.sum(axis=1)
    means = members @ points / sizes[:, None]
    residuals = points - means[labels]
    scatter = total - (means.T * sizes) @ means
    scatter.flat[:: d + 1] += (np.trace(scatter) / d + 1e-6) * (min(1, d / n) ** 2 + 1e-4)
    solved = residuals @ (inverse := np.linalg.inv(scatter))
    leverages, found = np.einsum("ij,ij->i", solved, residuals), np.empty((3, count))
    products = solved @ means.T, means @ inverse @ means.T
    work = np.zeros((count, count, len(_BINS))), np.empty(len(_GRID))
    _deepest(*products, leverages, labels, weights, sizes, _SMOOTHER, *work, found)
    return found


@kernel
def _deepest(
    with_means: Floats,
    of_means: Floats,
    leverages: Floats,
    labels: Ints,
    weights: Floats,
    sizes: Floats,
    smoother: Floats,
    counts: Floats,
    density: Floats,
    out: Floats,
) -> None:
    """The products, (n, K) and (K, K), are those of the residuals and the means, under the inverse
    of the scatter. A row is placed by the other rows, or many columns would part any two sets."""
    (n, count), (n_points, n_bins) = with_means.shape, smoother.shape
    for i in range(n):
        a, leverage = labels[i], leverages[i]
        shift = 1 / max(sizes[a] - 1, 1.0)
        gain = (1 + shift) / max(1 - (1 + shift) * leverage, 0.05)
        for b in range(count):
            along = with_means[i, b] - with_means[i, a]
            square = of_means[a, a] + of_means[b, b] - 2 * of_means[a, b]
            square += shift * (2 * along + shift * leverage)
            along += shift * leverage
            place = gain * along / (square + gain * along * along + 1e-300)
            position = ((place if a < b else 1 - place) + 0.75) / 2.5 * (n_bins - 1) + 0.5
            if a != b and 0 <= position < n_bins:
                counts[min(a, b), max(a, b), int(position)] += weights[i]
    for a in range(count):
        out[0, a], out[1, a], out[2, a] = 0.0, np.inf, np.inf
    for a in range(count):
        for b in range(a + 1, count):
            floor, depth, left = 1.0, 0.0, 0.0
            for g in range(n_points):
                total = 0.0
                for slot in range(n_bins):
                    total += counts[a, b, slot] * smoother[g, slot]
                density[g] = total
            for g in range(n_points):
                left, right = max(left, density[g]), 0.0
                for later in range(g, n_points):
                    right = max(right, density[later])
                peak = min(left, right)
                # A Poisson count through this kernel has a variance of its mean over √2.
                errors = (peak - density[g]) / np.sqrt((peak + density[g]) / np.sqrt(2.0) + 1e-9)
                if errors > depth:
                    floor, depth = (density[g] + 0.5) / (peak + 0.5), errors
            distance = np.sqrt(max(n * (of_means[a, a] + of_means[b, b] - 2 * of_means[a, b]), 0.0))
            for k in (a, b):
                out[0, k], out[1, k] = max(out[0, k], floor), min(out[1, k], depth)
                out[2, k] = min(out[2, k], distance)


def borders(
    neighbours: Ints, sparseness: Floats, weights: Floats, labels: Ints, count: int
) -> Floats:
    """What the links between clusters show. `sparseness`, (n,), is minus the log-density.

    Returns (4, count): the share of a cluster's links that leave it; the share that leave it for
    any one other cluster; how much sparser its densest border is than its peak; and how much
    sparser, on average, than the rows on either side. A straight line through a bent group shows a
    valley where these show none.
    """
    found, peaks = np.zeros((4, count)), np.full((2, count), np.inf)
    _borders(neighbours, sparseness, weights, labels, np.zeros((2, count, count + 1)), peaks, found)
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
        a = labels[i]
        peaks[0, a] = min(peaks[0, a], sparseness[i])
        for link in range(neighbours.shape[1]):
            j = neighbours[i, link]
            for b in (labels[j], count):
                sums[0, a, b] += weights[i]
                sums[1, a, b] += weights[i] * sparseness[i]
            for side in (a, labels[j]):
                if a != labels[j]:
                    peaks[1, side] = min(peaks[1, side], max(sparseness[i], sparseness[j]))
    for a in range(count):
        size = sums[0, a, count]
        out[0, a], out[2, a], out[3, a] = (
            1 - sums[0, a, a] / size,
            peaks[1, a] - peaks[0, a],
            np.inf,
        )
        for b in range(count):
            across = sums[0, a, b] + sums[0, b, a]
            if b != a and across > 0:
                usual = (sums[1, a, count] / size + sums[1, b, count] / sums[0, b, count]) / 2
                out[1, a] = max(out[1, a], across / (2 * size))
                out[3, a] = min(out[3, a], (sums[1, a, b] + sums[1, b, a]) / across - usual)
