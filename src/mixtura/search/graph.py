"""Each row's nearest neighbours, and partitions that cut few of the links between them.

Such cuts hold a bent or skewed group whole, which no one component of a mixture does
(von Luxburg, 2007).
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import fastcluster
import numpy as np
from scipy import sparse

from mixtura.arrays import Floats, Ints
from mixtura.distance.trees import cut

#: Enough to keep a group connected, and few enough to lie within a group of a dozen rows.
_NEIGHBOURS = 10


class Graph(NamedTuple):
    neighbours: Ints  #: (n, k)
    distances: Floats  #: (n, k)

    @classmethod
    def of(cls, points: Floats) -> Self:
        n, single = len(points), points.astype(np.float32)
        squares = (single**2).sum(axis=1) - 2 * single @ single.T
        np.fill_diagonal(squares, np.inf)
        count = max(1, min(_NEIGHBOURS, n // 6))
        neighbours = np.argpartition(squares, count - 1, axis=1)[:, :count]
        distances = np.linalg.norm(points[neighbours] - points[:, None], axis=2)
        return cls(neighbours, distances + 1e-9 * np.abs(points).max() + 1e-300)

    def cuts(self, counts: Sequence[int]) -> list[Ints]:
        """Average linkage on the chance of a walk of two steps. It parts a graph's pieces first.

        A link's weight falls with distance on each row's own scale (Zelnik-Manor and Perona, 2004).
        """
        (n, count), reach = self.neighbours.shape, self.distances.max(axis=1)
        weights = np.exp(-(self.distances**2) / (reach[:, None] * reach[self.neighbours])) + 1e-4
        starts = np.arange(0, n * count + 1, count)
        links = sparse.csr_array((weights.ravel(), self.neighbours.ravel(), starts), (n, n))
        walks = (links + links.T) * (1 / (links + links.T).sum(axis=1))
        nearness = sparse.triu(walks @ walks.T + (walks + walks.T) / _NEIGHBOURS, 1, "coo")
        first, second = (index.astype(np.int64) for index in nearness.coords)
        distances = np.ones(n * (n - 1) // 2)
        distances[first * (2 * n - first - 3) // 2 + second - 1] -= nearness.data
        tree = fastcluster.linkage(distances, "average", preserve_input=False)
        return [cut(tree, count) for count in counts]

    @property
    def dimension(self) -> float:
        """Of the surface that the rows lie near (Levina and Bickel, 2004)."""
        growth = np.log(self.distances.max(axis=1, keepdims=True) / self.distances)
        return float(np.clip((growth.shape[1] - 1) / (growth.sum(axis=1).mean() + 1e-9), 1, 30))

    @property
    def sparseness(self) -> Floats:
        """Minus the log-density at each row, (n,), up to a constant."""
        logs = np.log(self.distances.mean(axis=1))
        return self.dimension * (logs + logs[self.neighbours].mean(axis=1)) / 2


def locally_white(points: Floats) -> Floats:
    """The points in the metric of the steps between neighbours, which estimate the scatter within
    groups. It parts long parallel groups, and shrinks the directions that hold only noise."""
    points = white = points[:, : np.clip(len(points) // 8, 2, 20)]
    for _ in range(2):
        steps = (points[Graph.of(white).neighbours] - points[:, None]).reshape(-1, points.shape[1])
        within, axes = np.linalg.eigh(steps.T @ steps / len(steps))
        white = points @ axes / np.sqrt(within + 0.02 * within.mean() + 1e-300)
        total, axes = np.linalg.eigh(white.T @ white / len(white))
        # Steps in a direction of mere noise have twice its variance.
        white = white @ axes * np.sqrt((1 - 0.45 / total.clip(1e-9)).clip(0.05))
    return white
