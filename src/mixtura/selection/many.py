"""Dozens or hundreds of clusters, which the tables behind the fitted score do not have.

Their evidence is replication: two halves of the rows are clustered apart, and agree (Dudoit and
Fridlyand, 2002). Compact groups are tried first, and then the cuts of a neighbour graph, which suit
topics and other groups of no one shape. Neither costs a fit for each count.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from mixtura.arrays import Bools, Floats, Ints, fixed_draws, numbered_as_met
from mixtura.columns.preparation import SAMPLE_ROWS
from mixtura.compute import progress
from mixtura.distance.trees import cut
from mixtura.engine.cloud import Cloud
from mixtura.engine.observations import DIGEST_ROWS, Observations
from mixtura.search.compact import BY_CHANCE, CompactGroups
from mixtura.search.graph import NEIGHBOURS, Graph
from mixtura.search.pool import MOST_CLUSTERS
from mixtura.search.shares import without_small_clusters
from mixtura.search.trial import ROWS_A_CLUSTER, Trial
from mixtura.search.views import finest_view, is_discrete
from mixtura.selection.decision import TIE, Decision
from mixtura.selection.replication import Replication, effective_count

#: A tree holds the distances of all pairs: twice 256 MB for so many rows.
_MOST_ROWS = 8000
#: With fewer rows to a cluster, a half has not enough for a row's neighbours.
_FEWEST_A_CLUSTER = 18
#: The counts that are compared. Below the first, halves agree or not by the luck of one merge.
_LADDER = np.unique(np.geomspace(5, 450, 48).round().astype(int))
#: From here on a count is one of many. The score has seen few tables of more than 12.
_MANY = 24
#: A cluster of this share of the mean size is a speck. Without those, so many must be left.
_SPECK, _FEWEST = 0.2, 16
#: Rows of a few counts or levels fall into lumps, on which halves agree at up to this.
_BY_LUMPS = 0.55
#: Agreement must exceed chance by the first number, and its mean at fewer clusters by the second.
#: On the corpus's tables it falls with the count, or rises by under 0.05.
_SURPLUS, _RISE = 1 / 3, 0.1
#: A shortfall that may be the luck of one split into halves is tried on up to so many.
_MOST_SPLITS = 3
#: Counts within so many times the noise of the best share the support. On real topics, the middle
#: of that plateau gives an adjusted Rand index 0.02 higher than its peak does.
_BREADTH = 3
#: The best count of the halves may be off by this factor from the count of all rows.
_REACH = 1.3
#: A smaller fall in ln nearness from one merge to the next is no gap between clusters.
_GAP = 0.15
#: Among many columns a row's neighbours are less sure, and it is linked to this share of a cluster.
_LINKED = 0.4
#: Of the walks that tidy a cut. They add about 0.02 to its adjusted Rand index on real tables.
_ROUNDS, _STEPS = 3, 4
#: Compact groups are taken if their halves agree so well, and most lie so many standard deviations
#: from any other. The pieces of real, uneven groups can agree at 0.94, or lie 4.7 apart.
_SURE, _DISTANT = 0.9, 4.5
#: Or if their halves agree so much better than the graph's at any count. Real tables reach 0.2.
_LEAD = 0.3
#: They are many from this count on, unless a few large ones leave a smaller effective count.
_FEWEST_COMPACT, _FEWEST_EFFECTIVE = 13, 7
#: A count that is asked for may differ from theirs by this factor.
_FACTOR = 2.5


class Fine(NamedTuple):
    #: Of the trial's sample: one at each count that was asked for, or else the chosen one.
    #: A row that was not cut has −1.
    partitions: list[Ints]
    decision: Decision
    #: Whether the clusters are compact groups, which a shared covariance tells apart.
    compact: bool = False


def many_clusters(trial: Trial) -> Fine | None:
    """The partition into many clusters, if those are asked for or replicate best. The trial's
    sample then grows to hold them."""
    if not len(counts := _counts_to_compare(trial)):
        return None
    progress.report("Looking for many small clusters")
    rows = trial.distinct.sample(DIGEST_ROWS, trial.search.seed, trial.prepared.kept.rare)
    points, whole = _points(trial, rows)
    seed, asked = trial.search.seed, trial.search.counts
    compact = CompactGroups(points[whole], seed, trial.threads) if _may_be_many(trial) else None
    if compact and compact.agreement > _SURE:
        if _suit(compact, trial) and compact.distance > _DISTANT:
            return _of_compact_groups(trial, rows, whole, compact)
        # Clear groups, and few: no finer cut will replicate better.
        if not asked and not _are_many(compact) and min(map(effective_count, compact.cuts)) > 2:
            return None
    size = min(counts[-1] * ROWS_A_CLUSTER, _MOST_ROWS)
    some = np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(whole))[:size])
    agreements, replicate = _agreements(trial, points[some], counts)
    if compact and compact.agreement > agreements.max() + _LEAD and _suit(compact, trial):
        return _of_compact_groups(trial, rows, whole, compact)
    return _of_cuts(trial, counts, agreements, rows, points, whole) if replicate else None


def _are_many(compact: CompactGroups) -> bool:
    return all(
        labels.max() + 1 >= _FEWEST_COMPACT and effective_count(labels) > _FEWEST_EFFECTIVE
        for labels in compact.cuts
    )


def _suit(compact: CompactGroups, trial: Trial) -> bool:
    """Whether the groups are many, and about as many as any count that is asked for."""
    low, high = float(_FEWEST_COMPACT), np.inf
    if trial.search.counts:
        low, high = max(low, trial.counts[0] / _FACTOR), trial.counts[-1] * _FACTOR
    return _are_many(compact) and low <= compact.count <= high


def _of_compact_groups(
    trial: Trial, rows: Observations, whole: Bools, compact: CompactGroups
) -> Fine:
    """The trial's sample becomes some of the rows, weighted, with enough of each small group."""
    counts = trial.counts if trial.search.counts else [compact.count]
    count = min(counts, key=lambda other: abs(other - compact.count))
    partitions = np.full((len(counts), len(whole)), -1)
    partitions[:, whole] = [*map(compact.at_count, counts)]
    sizes = np.min([np.bincount(labels)[labels] for labels in partitions + 1], axis=0)
    share = min(max(counts[-1] * ROWS_A_CLUSTER, SAMPLE_ROWS), _MOST_ROWS) / whole.sum()
    chances = np.maximum(share, ROWS_A_CLUSTER / sizes).clip(max=1)
    kept = np.flatnonzero(fixed_draws().random(len(whole)) < chances)
    trial.take(replace(rows, weights=rows.row_weights * chances.mean() / chances).take(kept))
    support = {other: float(other == count) for other in counts}
    return Fine([*partitions[:, kept]], Decision(count, support, 0.0, {}, compact.agreement), True)


def _of_cuts(
    trial: Trial, counts: Ints, agreements: Floats, rows: Observations, points: Floats, whole: Bools
) -> Fine | None:
    many = counts >= _MANY
    noise = _BREADTH * _noise(agreements[many].max())
    weights = softmax(np.where(many, agreements, -np.inf) / noise)
    median = int(weights.cumsum().searchsorted(0.5))
    partitions = _partitions(trial, int(counts[median]), rows, points, whole)
    if not trial.search.counts:
        if (count := partitions[0].max() + 1) < _FEWEST:
            trial.resample(SAMPLE_ROWS)
            return None
        counts[median] = count
    shares = np.bincount(counts, weights)
    support = {k: float(shares[k]) for k in np.unique(counts[many]).tolist()}
    return Fine(
        partitions, Decision(int(counts[median]), support, 0.0, {}, float(agreements[median]))
    )


def _noise(agreement: float) -> float:
    """The less the halves agree, the more their agreement varies by chance from one count to the
    next. At a few clusters, where one merge moves many rows, it varies four times as much."""
    return (1 - agreement) / 15 + 1e-3


def _agreements(trial: Trial, points: Floats, counts: Ints) -> tuple[Floats, bool]:
    """How well halves of the points agree at each count, and whether many clusters are asked for or
    agree best. While that is a close call, further splits into halves are averaged in."""
    many, splits = counts >= _MANY, []
    for split in range(_MOST_SPLITS):
        found = Replication.of(points, counts, split, trial.threads)
        splits.append(found.agreements)
        agreements = np.mean(splits, axis=0)
        if trial.search.counts:
            return agreements, counts[0] > MOST_CLUSTERS
        peak, few = float(agreements[many].max()), agreements[~many]
        rival = few.max(where=~found.lopsided[~many], initial=0)
        chance = max(BY_CHANCE / found.dimension, _BY_LUMPS * _discrete(trial) * trial.wide)
        needed = max(few.mean() + _RISE, rival - TIE - 4 * _noise(peak))
        if peak < chance + _SURPLUS or peak < needed - 3 * _noise(peak):
            break
        if peak >= needed:
            return agreements, True
    return agreements, False


def _partitions(
    trial: Trial, count: int, rows: Observations, points: Floats, whole: Bools
) -> list[Ints]:
    """Of a new sample that suits the count. It may be some of the `rows`, with their `points`."""
    size = min(int(count * ROWS_A_CLUSTER / whole.mean()), _MOST_ROWS)
    trial.resample(max(size, SAMPLE_ROWS, count * _FEWEST_A_CLUSTER))
    if np.array_equal(
        trial.positions, rows.positions[kept := np.isin(rows.positions, trial.positions)]
    ):
        points, whole = points[kept], whole[kept]
    else:
        points, whole = _points(trial, trial.sample)
    points, asked = points[whole], trial.search.counts
    if count > _LADDER[-1]:
        cuts = _by_centres(Cloud.of(points, trial.sample.row_weights[whole]), trial.counts)
    else:
        linked = max(NEIGHBOURS, int(_LINKED * min(len(points) / count, ROWS_A_CLUSTER)))
        tree = (graph := Graph.of(points, linked if trial.wide else NEIGHBOURS)).tree()
        wanted = trial.counts if asked else [_widest_gap(tree, count)]
        cuts = [_smoothed(cut(tree, k), graph) for k in wanted]
    if not asked:
        # Beyond the true count, cuts first shave off specks, which cost the halves no agreement.
        cuts = [without_small_clusters(cuts[0], points, np.ones(len(points)), _SPECK / count)]
    partitions = np.full((len(cuts), len(whole)), -1)
    partitions[:, whole] = cuts
    return list(partitions)


def _points(trial: Trial, rows: Observations) -> tuple[Floats, Bools]:
    """The rows as points, and those of them to cut: among few columns, the complete ones if they
    are enough. The others' guessed cells would make streaks that pass for clusters."""
    whole = np.ones(rows.n_rows, dtype=bool)
    for column in () if trial.wide else trial.unlumped:
        if not is_discrete(rows.table, column):
            whole &= ~column.read(rows.table)[0].missing
    enough = whole.sum() >= max(rows.n_rows / 4, 2 * trial.counts[-1])
    return finest_view(rows.table, trial.unlumped, trial.wide), whole | (not enough)


def _counts_to_compare(trial: Trial) -> Ints:
    """None where the table, or what is asked for, rules many clusters out."""
    if not trial.prepared.robust or trial.search.min_share:
        return _LADDER[:0]
    if trial.search.counts:
        compact = trial.counts[-1] >= _FEWEST_COMPACT and _may_be_many(trial)
        return np.array(trial.counts if compact or trial.counts[0] > MOST_CLUSTERS else [], int)
    n_rows = min(len(trial.distinct), _MOST_ROWS) * _may_be_many(trial)
    return _LADDER[n_rows >= _LADDER * _FEWEST_A_CLUSTER]


def _may_be_many(trial: Trial) -> bool:
    # The rows of one subject would make a cluster, as would those of one pattern of levels.
    if len(trial.distinct) < _MANY * ROWS_A_CLUSTER or trial.prepared.screening.long:
        return False
    return trial.wide or round((1 - _discrete(trial)) * len(trial.unlumped)) >= 2


def _discrete(trial: Trial) -> float:
    """The share of the columns that hold a few levels or counts."""
    return float(np.mean([is_discrete(trial.sample.table, column) for column in trial.unlumped]))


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
