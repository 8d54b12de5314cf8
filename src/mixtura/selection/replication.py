"""How well two halves of the rows agree on the cuts of their neighbour graphs, at every count."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import entr

from mixtura.arrays import Bools, Floats, Ints
from mixtura.compute.threads import thread_map
from mixtura.distance.trees import cut
from mixtura.search.agreement import rand_indices
from mixtura.search.graph import Graph, nearest_among

#: A cut of fewer effective clusters is one or two large ones and some specks.
_LOPSIDED = 4


class Replication(NamedTuple):
    #: At each count, the adjusted Rand index between the halves' cuts, each extended to the other's
    #: rows by their nearest neighbours.
    agreements: Floats
    #: At each count, whether a cut is so lopsided that the index tells only of its specks.
    lopsided: Bools
    #: The rows' intrinsic dimension.
    dimension: float

    @classmethod
    def of(cls, points: Floats, counts: Ints, seed: int, threads: int) -> Self:
        halves = np.array_split(points[np.random.default_rng(seed).permutation(len(points))], 2)

        def grow(half: int) -> tuple[Floats, Ints, float]:
            graph = Graph.of(halves[half])
            parts: list[Ints] = [np.arange(len(halves[half]))]
            parts.insert(1 - half, nearest_among(halves[half], halves[1 - half]))
            return graph.tree(), np.concatenate(parts), graph.dimension

        trees, stand_ins, dimensions = zip(*thread_map(grow, (0, 1), threads), strict=True)

        def compared(count: int) -> tuple[float, bool]:
            pairs = zip(trees, stand_ins, strict=True)
            cuts = [cut(tree, min(count, len(tree) + 1))[rows] for tree, rows in pairs]
            index = rand_indices(cuts, np.ones(len(points)), 1)[0, 1]
            return index, max(map(effective_count, cuts)) < _LOPSIDED

        agreements, lopsided = map(np.array, zip(*map(compared, counts.tolist()), strict=True))
        return cls(agreements, lopsided, float(np.mean(dimensions)))


def effective_count(labels: Ints) -> float:
    """So many equal clusters would have the partition's entropy."""
    return float(np.exp(entr(np.bincount(labels) / len(labels)).sum()))
