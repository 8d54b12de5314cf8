"""Each row's nearest neighbours, and partitions that cut few of the links between them.

Such cuts hold a bent or skewed group whole, which no one component of a mixture does
(von Luxburg, 2007).
"""

from typing import NamedTuple, Self

import fastcluster
import numpy as np
from scipy import sparse

from mixtura.arrays import Bools, Floats, Ints
from mixtura.compute.jit import kernel

#: Enough to keep a group connected, and few enough to lie within a group of a dozen rows.
NEIGHBOURS = 10
#: The products of so many rows are held at once, or more up to so many cells, as suits the cache.
_BLOCK, _BLOCK_CELLS = 128, 2**17


class Graph(NamedTuple):
    neighbours: Ints  #: (n, k)
    distances: Floats  #: (n, k)

    @classmethod
    def of(cls, points: Floats, count: int = NEIGHBOURS) -> Self:
        count = _affordable(count, points)
        neighbours = _by_products(points, _half_squares(points), points, count, apart=False)
        distances = np.linalg.norm(points[neighbours] - points[:, None], axis=2)
        return cls(neighbours, distances + 1e-9 * np.abs(points).max() + 1e-100)

    def walks(self) -> sparse.csr_array:
        """The chance of a step from each row to each other, (n, n), with columns that sum to 1.

        A link's weight falls with distance on each row's own scale (Zelnik-Manor and Perona, 2004).
        """
        (n, count), reach = self.neighbours.shape, self.distances.max(axis=1)
        weights = np.exp(-(self.distances**2) / (reach[:, None] * reach[self.neighbours])) + 1e-4
        starts = np.arange(0, n * count + 1, count)
        links = sparse.csr_array((weights.ravel(), self.neighbours.ravel(), starts), (n, n))
        return (links + links.T) * (1 / (links + links.T).sum(axis=1))

    def tree(self) -> Floats:
        """Average linkage on the chance of a walk of two steps. It parts a graph's pieces first."""
        n, walks = len(self.neighbours), self.walks()
        nearness = sparse.triu(walks @ walks.T + (walks + walks.T) / NEIGHBOURS, 1, "coo")
        first, second = (index.astype(np.int64) for index in nearness.coords)
        distances = np.ones(n * (n - 1) // 2)
        distances[first * (2 * n - first - 3) // 2 + second - 1] -= nearness.data
        return fastcluster.linkage(distances, "average", preserve_input=False)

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


def nearest_among(points: Floats, others: Floats) -> Ints:
    """For each of the `others`, the nearest of the points."""
    return several_nearest_among(points, others, 1)[:, 0]


def several_nearest_among(points: Floats, others: Floats, count: int) -> Ints:
    return _by_products(points, _half_squares(points), others, count, apart=True)


def nearest_where_seen(points: Floats, seen: Bools, count: int) -> Ints:
    """Each point's nearest others, (n, count), in its own coordinates that are `seen`, (n, d)."""
    of, count = np.hstack([points * seen, seen / -2]), _affordable(count, points)
    return _by_products(np.hstack([points, points**2]), np.zeros(len(points)), of, count, False)


def _affordable(count: int, points: Floats) -> int:
    """Among few points, more neighbours would reach into other groups."""
    return max(1, min(count, len(points) // 6))


def _half_squares(points: Floats) -> Floats:
    return (points.astype(np.float32, copy=False) ** 2).sum(axis=1) / 2


def _by_products(points: Floats, halves: Floats, of: Floats, count: int, apart: bool) -> Ints:
    """For each row x of `of`, the points y of least `halves`[y] − x·y, (n, count). Unless they
    are `apart`, the two sets are one, and no row is its own neighbour."""
    points, halves, of = (array.astype(np.float32, copy=False) for array in (points, halves, of))
    found = np.zeros((len(of), count), dtype=np.intp)
    block = max(_BLOCK, _BLOCK_CELLS // len(points))
    for first in range(0, len(of), block):
        products = of[first : first + block] @ points.T
        if not apart:
            np.fill_diagonal(products[:, first:], -np.inf)
        _nearest(products, halves, np.empty(count, np.float32), found[first : first + block])
    return found


@kernel
def _nearest(products: Floats, halves: Floats, least: Floats, out: Ints) -> None:
    """For each row x, keep in order the points y of least ½‖y‖² − x·y."""
    last = len(least) - 1
    for i in range(len(products)):
        for place in range(last + 1):
            least[place] = np.inf
        for j in range(len(halves)):
            score = halves[j] - products[i, j]
            if score < least[last]:
                place = last
                while place and score < least[place - 1]:
                    least[place], out[i, place] = least[place - 1], out[i, place - 1]
                    place -= 1
                least[place], out[i, place] = score, j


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
