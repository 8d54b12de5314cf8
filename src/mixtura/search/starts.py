"""Partitions of a sample from which runs start."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.engine.lloyd import Cloud, lloyd
from mixtura.engine.observations import Observations
from mixtura.engine.prior import UNLABELLED
from mixtura.families.base import Column, share

#: A start needs no more of k-means than these steps, or a gain below this share.
_LLOYD_STEPS, _SETTLED = 12, 1e-3
#: Weight that every row lends to the other clusters, so that no probability starts at zero.
_DOUBT = 1e-3
_SUBSAMPLES = 8
_TREE_ROWS = 600
_SMOOTHING_STEPS = 3


class Starts:
    """Each column has variance 1 in every view of the rows, and holes hold the column's mean."""

    def __init__(self, sample: Observations, columns: Sequence[Column], graph: Any = None) -> None:
        """With a `graph` of neighbours, each row is seen as the average of those around it."""
        self._weights, self._known = sample.row_weights, sample.known
        # In order of name, so that random choices do not depend on the order of the columns.
        columns = sorted(telling(columns), key=lambda column: column.name)
        self._features = [column.features(column.read(sample.table)[0]) for column in columns]
        if graph is not None:
            self._features = [_smoothed(each, graph, self._weights) for each in self._features]
        self._ordered = [column.ordered for column in columns]

    def _standard(self, features: Floats) -> Floats:
        weights = np.isfinite(features) * self._weights[:, None]
        features = np.where(weights > 0, features, 0)
        mean = share((weights * features).sum(axis=0), weights.sum(axis=0), 0)
        centred = np.where(weights > 0, features - mean, 0)
        spread = np.sqrt(share((weights * centred**2).sum(axis=0), weights.sum(axis=0), 0).sum())
        return centred / (spread or 1)

    @cached_property
    def _scaled(self) -> list[Floats]:
        return [self._standard(each) for each in self._features]

    @cached_property
    def _plain(self) -> Cloud:
        return Cloud.of(np.hstack(self._scaled), self._weights)

    @cached_property
    def _ranks(self) -> Cloud:
        """Ranks are blind to skew and to outliers."""
        views = [
            self._standard(np.apply_along_axis(_midranks, 0, each)) if ordered else scaled
            for each, scaled, ordered in zip(
                self._features, self._scaled, self._ordered, strict=True
            )
        ]
        return Cloud.of(np.hstack(views), self._weights)

    @cached_property
    def _whitened(self) -> Cloud:
        """With no correlation left, k-means no longer cuts across long parallel groups."""
        ordered = [each for each, flag in zip(self._scaled, self._ordered, strict=True) if flag]
        if len(ordered) < 2:
            return self._plain
        left, values, _ = np.linalg.svd(np.hstack(ordered), full_matrices=False)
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
            centres = cloud.random_rows(n_clusters, rng)
        elif kind == "subspace":
            cloud = self._subspace(rng)
            centres = _kmeans(cloud, cloud.spread_rows(n_clusters, rng))
        elif kind == "refined":
            centres = _kmeans(cloud, refined_centres(cloud, n_clusters, rng))
        else:
            centres = _kmeans(cloud, cloud.spread_rows(n_clusters, rng))
        return soften(cloud.nearest(centres)[0], n_clusters)

    def _subspace(self, rng: np.random.Generator) -> Cloud:
        """A few of the columns, since noise in the others can hide groups from k-means."""
        d = len(self._scaled)
        size = int(np.exp(rng.random() * np.log(d / 2 + 1.5)))
        chosen = rng.choice(d, min(size, d), replace=False, p=self._promise)
        return Cloud.of(np.hstack([self._scaled[j] for j in chosen]), self._weights)

    @cached_property
    def _promise(self) -> Floats:
        """Odds that favour columns with two humps.

        Kurtosis less squared skewness is 3 for a normal column, and 1 for two points.
        """
        odds = np.full(len(self._scaled), 0.3)
        for j, each in enumerate(self._scaled):
            if self._ordered[j]:
                second, third, fourth = (np.mean(each[:, 0] ** power) for power in (2, 3, 4))
                humps = 3 - fourth / second**2 + third**2 / second**3 if second else 0
                odds[j] = 0.01 + max(humps, 0) ** 2
        return odds / odds.sum()

    def split(self, posterior: Floats, cluster: int, rng: np.random.Generator) -> Floats:
        """One cluster more, by 2-means within the given one."""
        own = posterior[cluster]
        cloud = Cloud.of(self._plain.points, (own + 1e-12) * self._weights)
        side = cloud.nearest(_kmeans(cloud, cloud.spread_rows(2, rng)))[0]
        result = np.vstack([posterior, own * side])
        result[cluster] *= 1 - side
        return (1 - _DOUBT) * result + _DOUBT / len(result)

    def _from_tree(self, n_clusters: int, rng: np.random.Generator) -> Ints:
        """Model-based agglomeration of some rows; the others join the nearest group's mean."""
        from mixtura.distance.agglomeration import model_based_linkage
        from mixtura.distance.trees import cut

        cloud = self._plain
        rows = np.sort(rng.permutation(len(cloud.points))[: max(_TREE_ROWS, n_clusters)])
        groups = cut(model_based_linkage(cloud.points[rows], "VVV"), n_clusters)
        means = np.array([cloud.points[rows[groups == k]].mean(axis=0) for k in range(n_clusters)])
        labels = cloud.nearest(means)[0]
        labels[rows] = groups
        return labels

    def _labelled(self, cloud: Cloud, classes: Ints, rng: np.random.Generator) -> Floats:
        """k-means within each class, then every row to the nearest centre that its label allows."""
        assert self._known is not None
        allowed = self._known.allowed[classes][:, self._known.codes]
        centres = np.empty((len(classes), cloud.points.shape[1]))
        for each in np.unique(classes):
            own = classes == each
            # Rows count for a class by how little doubt their label leaves.
            certainty = allowed[own][0] * 1e-6 ** (allowed.sum(axis=0) > own.sum())
            members = Cloud.of(cloud.points, (certainty + 1e-12) * self._weights)
            seeds = members.spread_rows(int(own.sum()), rng)
            centres[own] = seeds if each == UNLABELLED else _kmeans(members, seeds)
        squares = (centres**2).sum(axis=1)[:, None] - 2 * centres @ cloud.points.T
        result = soften(np.where(allowed, squares, np.inf).argmin(axis=0), len(classes)) * allowed
        return result / result.sum(axis=0)


def telling(columns: Sequence[Column]) -> list[Column]:
    """Those that may differ between clusters."""
    return [column for column in columns if not column.pooled] or list(columns)


def soften(labels: Ints, n_clusters: int) -> Floats:
    return (1 - _DOUBT) * (labels == np.arange(n_clusters)[:, None]) + _DOUBT / n_clusters


def _kmeans(cloud: Cloud, centres: Floats) -> Floats:
    return lloyd(cloud.data, centres, _LLOYD_STEPS, gain=_SETTLED).centres


def _smoothed(features: Floats, graph: Any, weights: Floats) -> Floats:
    seen = np.isfinite(features) * (weights > 0)[:, None] * 1.0
    sums, own = np.where(seen > 0, features, 0), graph.data.mean() if graph.nnz else 1
    for _ in range(_SMOOTHING_STEPS):
        sums, seen = graph @ sums / own + sums, graph @ seen / own + seen
    return share(sums, seen, np.nan)


def _midranks(values: Floats) -> Floats:
    ordered = np.sort(values)
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, side="right")
    return np.where(np.isnan(values), np.nan, ranks)


def refined_centres(cloud: Cloud, n_clusters: int, rng: np.random.Generator) -> Floats:
    """Cluster several subsamples, then cluster their centres from each solution in turn and keep
    the tightest (Bradley and Fayyad, 1998)."""
    size = max(len(cloud.points) // 10, 10 * n_clusters)
    solutions = []
    for _ in range(_SUBSAMPLES):
        rows = rng.permutation(len(cloud.points))[:size]
        part = Cloud.of(cloud.points[rows], cloud.weights[rows])
        solutions.append(_kmeans(part, part.random_rows(n_clusters, rng)))
    pooled = Cloud.of(np.vstack(solutions), np.ones(_SUBSAMPLES * n_clusters))
    smoothed = (lloyd(pooled.data, each, _LLOYD_STEPS, gain=_SETTLED) for each in solutions)
    return min(smoothed, key=lambda result: result.inertia).centres
