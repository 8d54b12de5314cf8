"""How well two halves of the rows agree on the cuts of their neighbour graphs, at every count."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import entr, softmax

from mixtura.arrays import Bools, Floats, Ints
from mixtura.compute.threads import thread_map
from mixtura.distance.trees import cut
from mixtura.search.agreement import best_matches, rand_indices
from mixtura.search.compact import BY_CHANCE
from mixtura.search.graph import Graph, nearest_among
from mixtura.selection.decision import TIE

#: From here on a count is one of many. The score has seen few tables of more than 12.
MANY = 24
#: Agreement must exceed chance by the first number, and its mean at fewer clusters by the second.
#: On the corpus's tables it falls with the count, or rises by under 0.05.
_SURPLUS, _RISE = 1 / 3, 0.1
#: The halves must also have more clusters in common than at the smaller counts, by more than this.
_FURTHER = 2
#: A shortfall that may be the luck of one split into halves is tried on up to so many.
_MOST_SPLITS = 3
#: Counts within so many times the noise of the best share the support. On real topics, the middle
#: of that plateau gives an adjusted Rand index 0.02 higher than its peak does.
_BREADTH = 3
#: A cut of fewer effective clusters is one or two large ones and some specks.
_LOPSIDED = 4
#: Clusters with a higher Jaccard index are taken to be the same (Hennig, 2007).
_SAME = 0.5


class Replication(NamedTuple):
    #: At each count, the adjusted Rand index between the halves' cuts, each extended to the other's
    #: rows by their nearest neighbours.
    agreements: Floats
    #: At each count, whether a cut is so lopsided that the index tells only of its specks.
    lopsided: Bools
    #: At each count, the clusters that both halves have. The index can rise without them, as a
    #: large cloud is cut into pieces that hold few pairs.
    shared: Ints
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

        def compared(count: int) -> tuple[float, bool, int]:
            pairs = zip(trees, stand_ins, strict=True)
            cuts = [cut(tree, min(count, len(tree) + 1))[rows] for tree, rows in pairs]
            index = rand_indices(cuts, np.ones(len(points)), 1)[0, 1]
            lopsided = max(map(effective_count, cuts)) < _LOPSIDED
            return index, lopsided, int((best_matches(*cuts)[1] > _SAME).sum())

        by_count = zip(*map(compared, counts.tolist()), strict=True)
        agreements, lopsided, shared = map(np.array, by_count)
        return cls(agreements, lopsided, shared, float(np.mean(dimensions)))


def effective_count(labels: Ints) -> float:
    """So many equal clusters would have the partition's entropy."""
    return float(np.exp(entr(np.bincount(labels) / len(labels)).sum()))


def many_replicate(
    points: Floats, counts: Ints, by_lumps: float, threads: int
) -> tuple[Floats, bool]:
    """How well halves of the points agree at each count, and whether many clusters agree best.

    They may agree at `by_lumps` in any case. While it is a close call, further splits are added.
    """
    many, splits = counts >= MANY, []
    for split in range(_MOST_SPLITS):
        found = Replication.of(points, counts, split, threads)
        splits.append(found.agreements)
        agreements = np.mean(splits, axis=0)
        peak, few = float(agreements[many].max()), agreements[~many]
        rival = few.max(where=~found.lopsided[~many], initial=0)
        needed = max(few.mean() + _RISE, rival - TIE - 4 * _noise(peak))
        beyond_chance = peak >= max(BY_CHANCE / found.dimension, by_lumps) + _SURPLUS
        further = found.shared[many].max() - found.shared[~many].max()
        if not beyond_chance or further <= _FURTHER or peak < needed - 3 * _noise(peak):
            break
        if peak >= needed:
            return agreements, True
    return agreements, False


def count_weights(agreements: Floats) -> Floats:
    """From the agreement at each count, weights that sum to 1."""
    return softmax(agreements / (_BREADTH * _noise(float(agreements.max()))))


def _noise(agreement: float) -> float:
    """The less the halves agree, the more their agreement varies by chance from one count to the
    next. At a few clusters, where one merge moves many rows, it varies four times as much."""
    return (1 - agreement) / 15 + 1e-3
