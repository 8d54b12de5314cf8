"""Building a tree by any of the linkages."""

import fastcluster
import numpy as np

from mixtura.arrays import Floats
from mixtura.distance import kernels
from mixtura.distance.agglomeration import STRUCTURES, model_based_linkage
from mixtura.distance.chain import CHAINED, chained_linkage
from mixtura.distance.divisive import divisive_linkage
from mixtura.distance.memory import require_memory
from mixtura.distance.spaces import Points, Space
from mixtura.distance.trees import from_edges

#: These work with the means of clusters, so distances must be those of points in a flat space.
GEOMETRIC = ("ward", "centroid", "median")
LINKAGES = ("single", "complete", "average", "weighted", *GEOMETRIC, "divisive", *STRUCTURES)

# Steps between two chances for Ctrl-C.
_STEPS = 1000


def suited_metrics(linkage: str) -> tuple[str, ...] | None:
    """The metrics with which a linkage has a meaning, or None if it has with all."""
    if linkage in STRUCTURES:
        return ("euclidean", "mahalanobis")
    return ("euclidean", "mahalanobis", "gower", "precomputed") if linkage in GEOMETRIC else None


def build_tree(space: Space, linkage: str) -> Floats:
    """The SciPy linkage matrix, without a matrix of distances wherever the linkage allows."""
    if len(space) == 1:
        return np.empty((0, 4))
    if linkage == "divisive":
        return divisive_linkage(space)
    if isinstance(space, Points):
        if linkage == "single":
            return _spanning_tree(space)
        if space.formula.kind == kernels.EUCLIDEAN and suited_metrics(linkage):
            return _from_coordinates(space, linkage)
    return _from_distances(space, linkage)


def _spanning_tree(points: Points) -> Floats:
    n = len(points)
    columns, rows = points.columns.copy(), np.arange(n)
    links, gaps = np.zeros(n, dtype=np.intp), np.full(n, np.inf)
    for first in range(0, n - 1, _STEPS):
        last = min(first + _STEPS, n - 1)
        kernels.grow_spanning_tree(columns, points.formula, rows, links, gaps, first, last)
    return from_edges(np.column_stack([rows, links])[1:], gaps[1:])


def _from_coordinates(points: Points, linkage: str) -> Floats:
    X = points.columns.T
    if linkage == "ward" or linkage in STRUCTURES:
        return model_based_linkage(X, "EII" if linkage == "ward" else linkage)
    tree = fastcluster.linkage_vector(np.ascontiguousarray(X - np.median(X, axis=0)), linkage)
    # Equal rows merge first, but their running means drift by rounding.
    tree[: len(X) - len(points.distinct()[0]), 2] = 0
    return tree


def _from_distances(space: Space, linkage: str) -> Floats:
    n = len(space)
    require_memory(
        (4 if linkage in CHAINED else 8) * n * (n - 1),
        f"The distances between {n:,} rows, which {linkage} linkage needs here,",
        "These do without them: single or divisive linkage; ward, centroid or median linkage with "
        "Euclidean distances on complete numeric columns; k-medoids; a mixture.",
    )
    distances = space.condensed()
    if linkage in GEOMETRIC and isinstance(space, Points):
        # Gower (1971): his distances are not Euclidean, but their square roots are.
        np.sqrt(distances, out=distances)
    if linkage in CHAINED:
        return chained_linkage(distances, n, linkage)
    return fastcluster.linkage(distances, linkage, preserve_input=False)
