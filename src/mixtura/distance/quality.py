"""How well a partition or a tree fits the distances. Large tables are judged on a sample."""

from collections.abc import Mapping

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel
from mixtura.distance.spaces import Space, sample_rows
from mixtura.distance.trees import children, first_leaves

SAMPLE_SIZE = 4000
_TOTALS_A_ROW = 1000


def silhouettes(space: Space, partitions: Mapping[int, Ints]) -> dict[int, float]:
    """The mean silhouette width of each partition, for choosing among them.

    Outliers score 0 and are nobody's neighbours: a single row, or a cluster of under 1% of the rows
    and fewer than 10. Otherwise one outlier, set against all the rest, would score nearly 1.
    """
    rows = sample_rows(len(space), SAMPLE_SIZE)
    sample = space.take(rows)
    labels = np.array([np.unique(p[rows], return_inverse=True)[1] for p in partitions.values()])
    # Partitions share a pass over the distances as far as their totals stay small.
    per_pass = max(1, _TOTALS_A_ROW // (labels.max() + 1))
    least = np.clip(len(rows) / 100, 2, 10)
    widths = []
    for first in range(0, len(labels), per_pass):
        widths += _widths(sample, labels[first : first + per_pass], least)
    return dict(zip(partitions, widths, strict=True))


def mean_silhouette(space: Space, labels: Ints) -> float:
    """The mean silhouette width, as Rousseeuw (1987) defines it."""
    rows = sample_rows(len(space), SAMPLE_SIZE)
    return _widths(space.take(rows), np.unique(labels[rows], return_inverse=True)[1][None], 1)[0]


def _widths(space: Space, labels: Ints, least: float) -> list[float]:
    """The mean width of each partition in `labels`, (partitions, n). A cluster of fewer than
    `least` rows counts as outliers."""
    n_clusters = labels.max() + 1
    totals = np.concatenate(
        space.scan(space, lambda run, d: _totals_by_cluster(d, run.start, labels, n_clusters))
    )
    return [_mean_width(totals[:, i], partition, least) for i, partition in enumerate(labels)]


@kernel
def _totals_by_cluster(distances: Floats, first: int, labels: Ints, n_clusters: int) -> Floats:
    """Total distance from each row of a block to the other rows of each cluster."""
    totals = np.zeros((len(distances), len(labels), n_clusters))
    for i in range(len(distances)):
        distances[i, first + i] = 0.0
        for j in range(distances.shape[1]):
            for partition in range(len(labels)):
                totals[i, partition, labels[partition, j]] += distances[i, j]
    return totals


def _mean_width(totals: Floats, labels: Ints, least: float) -> float:
    sizes = np.bincount(labels, minlength=totals.shape[1])
    real = sizes >= least
    if np.count_nonzero(real) < 2:
        return 0.0
    rows = np.flatnonzero((real & (sizes > 1))[labels])
    clusters = labels[rows]
    within = totals[rows, clusters] / (sizes[clusters] - 1)
    neighbours = real & (np.arange(len(sizes)) != clusters[:, None])
    between = np.where(neighbours, totals[rows] / np.maximum(sizes, 1), np.inf).min(axis=1)
    larger = np.maximum(np.maximum(within, between), np.finfo(float).tiny)
    return float(((between - within) / larger).sum() / len(labels))


def cophenetic_correlation(space: Space, linkage: Floats) -> float:
    """Pearson's correlation of distances with the heights at which the tree joins the pairs.

    NaN if either is constant.
    """
    n = len(space)
    if n < 3:
        return np.nan
    places = first_leaves(linkage)
    # Neighbouring leaves meet at one merger each; any two meet at the latest between them.
    meetings = np.argsort(places[children(linkage)[:, 1]])
    chosen = sample_rows(n, SAMPLE_SIZE)
    meetings = np.maximum.reduceat(meetings[: chosen[-1]], chosen[:-1])
    sample = space.take(np.argsort(places[:n])[chosen])
    # Moments are taken around one pair's values, so that constants leave exact zeros.
    origin = sample.row(0)[-1]
    heights = linkage[:, 2] - linkage[meetings.max(), 2]
    sums = sample.scan(sample, lambda run, d: _moments(d, origin, run.start, meetings, heights))
    x, y, xx, yy, xy = np.sum(sums, axis=0) / (len(sample) * (len(sample) - 1) / 2)
    if xx <= x * x or yy <= y * y:
        return np.nan
    return float(np.clip((xy - x * y) / np.sqrt(xx - x * x) / np.sqrt(yy - y * y), -1, 1))


@kernel
def _moments(
    distances: Floats, origin: float, first: int, meetings: Ints, heights: Floats
) -> tuple[float, float, float, float, float]:
    x = y = xx = yy = xy = 0.0
    for i in range(len(distances)):
        later, between = distances[i, first + i + 1 :], meetings[first + i :]
        merger = 0
        for j in range(len(later)):
            merger = max(merger, between[j])
            distance, height = later[j] - origin, heights[merger]
            x, y = x + distance, y + height
            xx, yy, xy = xx + distance * distance, yy + height * height, xy + distance * height
    return x, y, xx, yy, xy
