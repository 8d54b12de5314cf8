"""The rows in one view, and the cuts of their neighbour graph into many clusters."""

from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Bools, Floats, Ints, numbered_as_met
from mixtura.columns.preparation import SAMPLE_ROWS
from mixtura.distance.trees import cut
from mixtura.engine.cloud import Cloud
from mixtura.engine.observations import Observations
from mixtura.search.graph import NEIGHBOURS, Graph
from mixtura.search.shares import without_small_clusters
from mixtura.search.trial import ROWS_A_CLUSTER, Trial
from mixtura.search.views import finest_view, is_discrete

#: A tree holds the distances of all pairs: twice 256 MB for so many rows.
MOST_ROWS = 8000
#: With fewer rows to a cluster, half of them are not enough for a row's neighbours.
FEWEST_A_CLUSTER = 18
#: So a tree has room for so many clusters.
MOST_CUTS = 450
#: A cluster of this share of the mean size is a speck.
_SPECK = 0.2
#: The best count of the halves may be off by this factor from the count of all rows.
_REACH = 1.3
#: A smaller fall in ln nearness from one merge to the next is no gap between clusters.
_GAP = 0.15
#: Among many columns a row's neighbours are less sure, and it is linked to this share of a cluster.
_LINKED = 0.4
#: Of the walks that tidy a cut. They add about 0.02 to its adjusted Rand index on real tables.
_ROUNDS, _STEPS = 3, 4


class Located(NamedTuple):
    """Some rows, and their places in the view."""

    rows: Observations
    points: Floats  #: (n, components)
    #: The rows to cluster: among few columns, the complete ones if they are enough. The others'
    #: guessed cells would make streaks that pass for clusters.
    whole: Bools

    @classmethod
    def of(cls, trial: Trial, rows: Observations) -> Self:
        whole = np.ones(rows.n_rows, dtype=bool)
        for column in () if trial.wide else trial.unlumped:
            if not is_discrete(rows.table, column):
                whole &= ~column.read(rows.table)[0].missing
        enough = whole.sum() >= max(rows.n_rows / 4, 2 * trial.counts[-1])
        return cls(rows, finest_view(rows.table, trial.unlumped, trial.wide), whole | (not enough))

    def on_all_rows(self, partitions: list[Ints]) -> Ints:
        """Those of the whole rows, with −1 for the others, (partitions, n)."""
        labels = np.full((len(partitions), len(self.whole)), -1)
        labels[:, self.whole] = partitions
        return labels


def fine_cuts(trial: Trial, count: int, located: Located) -> list[Ints]:
    """Of a new sample that suits the count: one for each count that is asked for, or else one near
    this count. The sample may be some of the rows that are already `located`."""
    size = min(int(count * ROWS_A_CLUSTER / located.whole.mean()), MOST_ROWS)
    trial.resample(max(size, SAMPLE_ROWS, count * FEWEST_A_CLUSTER))
    kept = np.isin(located.rows.positions, trial.positions)
    if np.array_equal(trial.positions, located.rows.positions[kept]):
        located = Located(trial.sample, located.points[kept], located.whole[kept])
    else:
        located = Located.of(trial, trial.sample)
    points, asked = located.points[located.whole], trial.search.counts
    if count > MOST_CUTS:
        cuts = _by_centres(Cloud.of(points, trial.sample.row_weights[located.whole]), trial.counts)
    else:
        linked = max(NEIGHBOURS, int(_LINKED * min(len(points) / count, ROWS_A_CLUSTER)))
        tree = (graph := Graph.of(points, linked if trial.wide else NEIGHBOURS)).tree()
        wanted = trial.counts if asked else [_widest_gap(tree, count)]
        cuts = [_smoothed(cut(tree, k), graph) for k in wanted]
    if not asked:
        # Beyond the true count, cuts first shave off specks, which cost the halves no agreement.
        cuts = [without_small_clusters(cuts[0], points, np.ones(len(points)), _SPECK / count)]
    return list(located.on_all_rows(cuts))


def _widest_gap(tree: Floats, count: int) -> int:
    """The count near this one at which the merges' nearness falls most, if it falls clearly.
    Between pieces it is 0."""
    low, high = int(count / _REACH), int(count * _REACH) + 1
    nearness = 1 - tree[::-1, 2][low - 1 : high + 1]
    falls = np.diff(np.log(nearness + nearness[-1] / 10 + 1e-300))
    return low + 1 + int(falls.argmax()) if falls.max() > _GAP else count


def _smoothed(labels: Ints, graph: Graph) -> Ints:
    """Each row goes to the cluster that a short walk from it is likeliest to end in, beyond that
    cluster's share. A round that would empty a cluster is not taken."""
    walks, count = graph.walks().T.tocsr(), labels.max() + 1
    for _ in range(_ROUNDS):
        chances = np.eye(count)[labels]
        for _ in range(_STEPS):
            chances = walks @ chances
        if len(np.unique(moved := (chances - chances.mean(axis=0)).argmax(axis=1))) == count:
            labels = moved
    return labels


def _by_centres(cloud: Cloud, counts: list[int]) -> list[Ints]:
    """k-means, for more clusters than a tree has room for."""
    starts = (cloud.spread_rows(count, np.random.default_rng(0)) for count in counts)
    return [numbered_as_met(cloud.group(centres)[0]) for centres in starts]
