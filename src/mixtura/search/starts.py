"""Partitions of a sample from which runs start."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.engine.cloud import Cloud
from mixtura.engine.observations import Observations
from mixtura.engine.prior import UNLABELLED
from mixtura.families.base import Column, share
lazy from mixtura.distance.agglomeration import model_based_linkage
lazy from mixtura.distance.trees import cut

#: Weight that every row lends to the other clusters, so that no probability starts at zero.
_DOUBT = 1e-3
_SUBSAMPLES = 8
_TREE_ROWS = 600
_SMOOTHING_STEPS = 3


class Starts:
    """Each column has its weight for a variance, and a missing cell is at 0."""

    def __init__(self, sample: Observations, columns: Sequence[Column], graph: Any = None) -> None:
        """With a `graph` of neighbours, each row is seen as the average of those around it."""
        self._weights, self._known = sample.row_weights, sample.known
        # In order of name, so that random choices do not depend on the order of the columns.
        columns = sorted(telling(columns), key=lambda column: column.name)
        features = [column.features(column.read(sample.table)[0]) for column in columns]
        widths = [part.shape[1] for part in features]
        self._features = np.hstack(features)
        if graph is not None:
            self._features = _smoothed(self._features, graph, self._weights)
        #: The column of each feature, and each column's first.
        self._owners, self._firsts = (
            np.arange(len(widths)).repeat(widths),
            np.cumsum(widths) - widths,
        )
        self._stretches = np.sqrt([column.weight for column in columns])[self._owners]
        self._ordered = np.array([column.ordered for column in columns])

    def _standard(self, features: Floats) -> Floats:
        weights = np.isfinite(features) * self._weights[:, None]
        features, sizes = np.where(weights > 0, features, 0), weights.sum(axis=0)
        centred = np.where(weights > 0, features - share((weights * features).sum(0), sizes, 0), 0)
        variances = share((weights * centred**2).sum(axis=0), sizes, 0)
        spreads = np.sqrt(np.bincount(self._owners, variances))[self._owners]
        return centred * self._stretches / np.where(spreads > 0, spreads, 1)

    @cached_property
    def _scaled(self) -> Cloud:
        return Cloud.of(self._standard(self._features), self._weights)

    def _spanned(self, points: Floats) -> Cloud:
        """More columns than rows give way to axes of the rows' span, which keeps all distances."""
        wide = points.shape[1] > len(points)
        return Cloud.of(
            np.transpose(np.linalg.qr(points.T, "r")) if wide else points, self._weights
        )

    @cached_property
    def _plain(self) -> Cloud:
        return self._spanned(self._scaled.points)

    @cached_property
    def _ranks(self) -> Cloud:
        """Ranks are blind to skew and to outliers."""
        ranks = self._features.T.copy()
        for j in np.flatnonzero(self._ordered[self._owners]):
            ranks[j] = _midranks(ranks[j])
        return self._spanned(self._standard(ranks.T))

    @cached_property
    def _whitened(self) -> Cloud:
        """With no correlation left, k-means no longer cuts across long parallel groups."""
        if self._ordered.sum() < 2:
            return self._plain
        ordered = self._spanned(self._scaled.points[:, self._ordered[self._owners]]).points
        left, values, _ = np.linalg.svd(ordered, full_matrices=False)
        kept = left[:, values >= 1e-6 * values[0]][:, : max(2, len(left) // 10)]
        return Cloud.of(kept * np.sqrt(len(left)), self._weights)

    def draw(self, kind: str, classes: Ints, rng: np.random.Generator) -> Floats:
        """Responsibilities, (K, n), for clusters of the given known classes."""
        if (n_clusters := len(classes)) == 1:
            return np.ones((1, len(self._weights)))
        cloud = getattr(self, f"_{kind}") if kind in ("ranks", "whitened") else self._plain
        if self._known is not None:
            return self._labelled(cloud, classes, rng)
        if kind == "hierarchical":
            return soften(self._from_tree(n_clusters, rng), n_clusters)
        if kind == "random":
            return soften(cloud.group(cloud.random_rows(n_clusters, rng), steps=0)[0], n_clusters)
        if kind == "scattered":
            return soften(rng.integers(n_clusters, size=len(self._weights)), n_clusters)
        cloud = self._subspace(rng) if kind == "subspace" else cloud
        # A regression's first feature is the row's level above or below the line through all.
        cloud = self._scaled.along(self._firsts) if kind == "bands" else cloud
        if kind == "slopes" and len(self._owners) > len(self._firsts):
            cloud = self._scaled.along(np.delete(np.arange(len(self._owners)), self._firsts))
        if kind == "refined":
            return soften(cloud.group(refined_centres(cloud, n_clusters, rng))[0], n_clusters)
        return soften(cloud.group(cloud.spread_rows(n_clusters, rng))[0], n_clusters)

    def _subspace(self, rng: np.random.Generator) -> Cloud:
        """A few of the columns, since noise in the others can hide groups from k-means."""
        d = len(self._ordered)
        size = int(math.exp(rng.random() * math.log(d / 2 + 1.5)))
        chosen = np.zeros(d, dtype=bool)
        chosen[rng.choice(d, min(size, d), replace=False, p=self._promise)] = True
        return self._scaled.along(chosen[self._owners].nonzero()[0])

    @cached_property
    def _promise(self) -> Floats:
        """Odds that favour columns with two humps.

        Kurtosis less squared skewness is 3 for a normal column, and 1 for two points.
        """
        values = self._scaled.points[:, self._firsts]
        squares = values * values
        second, third, fourth = (power.mean(0) for power in (squares, squares * values, squares**2))
        humps = 3 - share(fourth, second**2, 3) + share(third**2, second**3, 0)
        odds = np.where(self._ordered, 0.01 + humps.clip(0) ** 2, 0.3)
        return odds / odds.sum()

    def split(self, posterior: Floats, cluster: int, rng: np.random.Generator) -> Floats:
        """One cluster more, by 2-means within the given one."""
        members = posterior[cluster]
        cloud = self._plain.weighted(members + 1e-12)
        side = cloud.group(cloud.spread_rows(2, rng))[0]
        return parted(posterior, np.outer(np.arange(len(posterior)) == cluster, side))

    def _from_tree(self, n_clusters: int, rng: np.random.Generator) -> Ints:
        """Model-based agglomeration of some rows; the others join the nearest group's mean."""
        cloud = self._plain
        rows = np.sort(rng.permutation(len(cloud.points))[: max(_TREE_ROWS, n_clusters)])
        groups = cut(model_based_linkage(cloud.points[rows], "VVV"), n_clusters)
        means = np.array([cloud.points[rows[groups == k]].mean(axis=0) for k in range(n_clusters)])
        labels = cloud.group(means, steps=0)[0]
        labels[rows] = groups
        return labels

    def _labelled(self, cloud: Cloud, classes: Ints, rng: np.random.Generator) -> Floats:
        """k-means within each class, then every row to the nearest centre that its label allows."""
        assert self._known is not None
        allowed = self._known.allowed[classes][:, self._known.codes]
        centres = np.empty((len(classes), cloud.points.shape[1]))
        for label in np.unique(classes):
            of_class = classes == label
            # Rows count for a class by how little doubt their label leaves.
            certainty = allowed[of_class][0] * 1e-6 ** (allowed.sum(axis=0) > of_class.sum())
            members = cloud.weighted(certainty + 1e-12)
            seeds = members.spread_rows(int(of_class.sum()), rng)
            centres[of_class] = seeds if label == UNLABELLED else members.group(seeds)[1]
        squares = (centres**2).sum(axis=1)[:, None] - 2 * centres @ cloud.points.T
        result = soften(np.where(allowed, squares, np.inf).argmin(axis=0), len(classes)) * allowed
        return result / result.sum(axis=0)


def telling(columns: Sequence[Column]) -> list[Column]:
    """Those that may differ between clusters."""
    return [column for column in columns if not column.pooled] or list(columns)


def parted(posterior: Floats, shares: Floats) -> Floats:
    """With one cluster more, which takes these shares, (K, n) or (n,), of the others' rows."""
    taken = posterior * shares
    result = np.vstack([posterior - taken, taken.sum(axis=0)])
    return (1 - _DOUBT) * result + _DOUBT / len(result)


def soften(labels: Ints, n_clusters: int) -> Floats:
    return _softened(n_clusters).take(labels, axis=1)


@lru_cache(maxsize=16)
def _softened(n_clusters: int) -> Floats:
    return (1 - _DOUBT) * np.eye(n_clusters) + _DOUBT / n_clusters


def _smoothed(features: Floats, graph: Any, weights: Floats) -> Floats:
    seen = np.isfinite(features) * (weights > 0)[:, None] * 1.0
    sums, link = np.where(seen > 0, features, 0), graph.data.mean() if graph.nnz else 1
    for _ in range(_SMOOTHING_STEPS):
        sums, seen = graph @ sums / link + sums, graph @ seen / link + seen
    return share(sums, seen, np.nan)


def _midranks(values: Floats) -> Floats:
    ordered = np.sort(values)
    ranks = ordered.searchsorted(values) + ordered.searchsorted(values, side="right")
    return np.where(np.isnan(values), np.nan, ranks)


def refined_centres(cloud: Cloud, n_clusters: int, rng: np.random.Generator) -> Floats:
    """Cluster several subsamples, then cluster their centres from each solution in turn and keep
    the tightest (Bradley and Fayyad, 1998)."""
    size = max(len(cloud.points) // 10, 10 * n_clusters)
    solutions = []
    for _ in range(_SUBSAMPLES):
        rows = rng.permutation(len(cloud.points))[:size]
        part = Cloud.of(cloud.points[rows], cloud.weights[rows])
        solutions.append(part.group(part.random_rows(n_clusters, rng))[1])
    pooled = Cloud.of(np.vstack(solutions), np.ones(_SUBSAMPLES * n_clusters))
    return min(map(pooled.group, solutions), key=lambda result: result[2])[1]
