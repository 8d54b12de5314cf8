"""Dozens or hundreds of clusters, which the tables behind the fitted score do not have.

Their evidence is replication: two halves of the rows are clustered apart, and agree (Dudoit and
Fridlyand, 2002). Compact groups are tried first, and then the cuts of a neighbour graph, which suit
topics and other groups of no one shape. Neither costs a fit for each count.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Floats, Ints, fixed_draws
from mixtura.columns.preparation import SAMPLE_ROWS
from mixtura.compute import progress
from mixtura.engine.observations import DIGEST_ROWS
from mixtura.search.compact import CompactGroups
from mixtura.search.fine_cuts import FEWEST_A_CLUSTER, MOST_CUTS, MOST_ROWS, Located, fine_cuts
from mixtura.search.pool import MOST_CLUSTERS
from mixtura.search.trial import ROWS_A_CLUSTER, Trial
from mixtura.search.views import is_discrete
from mixtura.selection.decision import Decision
from mixtura.selection.replication import (
    MANY,
    Replication,
    count_weights,
    effective_count,
    many_replicate,
)

#: The counts that are compared. Below the first, halves agree or not by the luck of one merge.
_LADDER = np.unique(np.geomspace(5, MOST_CUTS, 48).round().astype(int))
#: Without its specks, a cut must have so many clusters left.
_FEWEST_CUT = 16
#: Rows of a few counts or levels fall into lumps, on which halves agree at up to this.
_BY_LUMPS = 0.55
#: On planted noise, that of sparse rows falls with their number of terms from here on.
_FEW_TERMS = 5
#: Compact groups are taken if their halves agree so well, and most lie so many standard deviations
#: from any other. The pieces of real cell types can agree at 0.94, and those of topics lie 6 apart.
_SURE = 0.9
_CLEAR = (_SURE, 4.5), (0.8, 7.0)
#: Or if their halves agree so much better than the graph's at any count; by half as much if they
#: are sure. Real tables that are not sure lead by up to 0.2.
_LEAD = 0.3
#: They are many from this count on, unless a few large ones leave a smaller effective count.
_FEWEST_COMPACT, _FEWEST_EFFECTIVE = 13, 7
#: A count that is asked for may differ from theirs by this factor.
_COUNT_RATIO = 2.5
#: A few compact groups replace the usual search's fewer if most lie so far apart. That happens on
#: no table of the corpus.
_VERY_DISTANT = 6
#: Halves of such tables cut their groups up, and may agree at only 0.5. Those of one cloud agree at
#: under this, and then the search on all rows is not worth its time.
_LEAST_AGREEMENT = 0.3


class Fine(NamedTuple):
    #: Of the trial's sample: one at each count that was asked for, or else the chosen one.
    #: A row that was not cut has −1.
    partitions: list[Ints]
    decision: Decision
    #: Whether the clusters are compact groups, which a shared covariance tells apart.
    compact: bool = False


class ManyClusters:
    """The two searches for many clusters in a trial's table, and the choice between them."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.asked = trial, trial.counts if trial.search.counts else []
        allowed = trial.prepared.robust and not trial.search.min_share
        #: Whether the table could show many clusters. The rows of one subject would make a cluster,
        #: as would those of one pattern of levels.
        self._possible = (
            allowed
            and max(self.asked, default=MOST_CUTS) >= _FEWEST_COMPACT
            and len(trial.distinct) >= MANY * ROWS_A_CLUSTER
            and not trial.prepared.screening.long
            and (trial.wide or round((1 - self._discrete) * len(trial.unlumped)) >= 2)
        )
        #: Whether so many are asked for that the usual search is no choice.
        self._required = allowed and min(self.asked, default=0) > MOST_CLUSTERS

    @cached_property
    def _discrete(self) -> float:
        """The share of the columns that hold a few levels or counts."""
        table = self.trial.sample.table
        return float(np.mean([is_discrete(table, column) for column in self.trial.unlumped]))

    @cached_property
    def _located(self) -> Located:
        trial = self.trial
        rows = trial.distinct.sample(DIGEST_ROWS, trial.search.seed, trial.prepared.kept.rare)
        return Located.of(trial, rows)

    @cached_property
    def _compact(self) -> CompactGroups:
        _, points, whole = self._located
        return CompactGroups(points[whole], self.trial.search.seed, self.trial.threads)

    def find(self) -> Fine | None:
        """The partition into many clusters, if those are asked for or replicate best. The trial's
        sample then grows to hold them."""
        if not (self._possible or self._required):
            return None
        progress.report("Looking for many small clusters")
        agreement = self._compact.agreement if self._possible else 0
        distances = [distance for least, distance in _CLEAR if agreement > least]
        if distances and self._compact_are_usable() and self._compact.distance > min(distances):
            return self._of_compact_groups(self.trial)
        # Clear groups, and few: no finer cut will replicate better.
        if (
            agreement > _SURE
            and not (self.asked or self._compact_are_many)
            and self._effective_count > 2
        ):
            return None
        counts, agreements, replicate = self._compare_cuts()
        lead = _LEAD / 2 if agreement > _SURE else _LEAD
        if agreement > agreements.max() + lead and self._compact_are_usable():
            return self._of_compact_groups(self.trial)
        return self._of_cuts(counts, agreements) if replicate else None

    def missed_groups(self, count: int) -> tuple[Trial, Fine] | None:
        """A few compact groups that are clearly more than the usual search's `count`, and a trial
        for them. That search misses them among many columns of strongly correlated noise."""
        if self.asked or not (self._possible and self.trial.wide):
            return None
        compact = self._compact
        if compact.agreement < _LEAST_AGREEMENT or self._effective_count < count + 1:
            return None
        few_but_more = (
            count + 1 < effective_count(compact.labels) and compact.count < _FEWEST_COMPACT
        )
        if not (few_but_more and compact.distance > _VERY_DISTANT):
            return None
        return (trial := Trial(self.trial.prepared)), self._of_compact_groups(trial)

    @property
    def _effective_count(self) -> float:
        """The effective count of the compact groups, in the half that has fewer."""
        return min(map(effective_count, self._compact.cuts))

    @property
    def _compact_are_many(self) -> bool:
        count = min(labels.max() + 1 for labels in self._compact.cuts)
        return bool(count >= _FEWEST_COMPACT and self._effective_count > _FEWEST_EFFECTIVE)

    def _compact_are_usable(self) -> bool:
        """Whether the groups are many, and about as many as any count that is asked for."""
        low = max(_FEWEST_COMPACT, min(self.asked, default=0) / _COUNT_RATIO)
        high = max(self.asked, default=np.inf) * _COUNT_RATIO
        return self._compact_are_many and low <= self._compact.count <= high

    def _of_compact_groups(self, trial: Trial) -> Fine:
        """The trial gets a weighted sample, which has enough rows of each small group."""
        compact, (rows, _, whole) = self._compact, self._located
        counts = self.asked or [compact.count]
        partitions = self._located.on_all_rows(compact.at_counts(counts))
        sizes = np.min([np.bincount(labels)[labels] for labels in partitions + 1], axis=0)
        share = min(max(counts[-1] * ROWS_A_CLUSTER, SAMPLE_ROWS), MOST_ROWS) / whole.sum()
        chances = np.maximum(share, ROWS_A_CLUSTER / sizes).clip(max=1)
        kept = np.flatnonzero(fixed_draws().random(len(whole)) < chances)
        trial.take(replace(rows, weights=rows.row_weights * chances.mean() / chances).take(kept))
        count = min(counts, key=lambda other: abs(other - compact.count))
        support = {other: float(other == count) for other in self.asked or (1, count)}
        decision = Decision(count, support, 0.0, {}, compact.agreement)
        return Fine([*partitions[:, kept]], decision, compact=True)

    def _compare_cuts(self) -> tuple[Ints, Floats, bool]:
        """The counts, how well the graph's cuts replicate at each, and whether to take one."""
        trial, (_, points, whole) = self.trial, self._located
        n_rows = min(len(trial.distinct), MOST_ROWS)
        counts = np.array(self.asked or _LADDER[n_rows >= _LADDER * FEWEST_A_CLUSTER])
        order = np.random.default_rng(trial.search.seed).permutation(np.flatnonzero(whole))
        points = points[np.sort(order[: min(counts[-1] * ROWS_A_CLUSTER, MOST_ROWS)])]
        if self.asked:
            return (
                counts,
                Replication.of(points, counts, 0, trial.threads).agreements,
                self._required,
            )
        shortness = min(1, _FEW_TERMS / trial.plainest[0].cells_a_row)
        by_lumps = _BY_LUMPS * self._discrete * shortness * trial.wide
        return counts, *many_replicate(points, counts, by_lumps, trial.threads)

    def _of_cuts(self, counts: Ints, agreements: Floats) -> Fine | None:
        counts, agreements = counts[counts >= MANY], agreements[counts >= MANY]
        weights = count_weights(agreements)
        median = int(weights.cumsum().searchsorted(0.5))
        partitions = fine_cuts(self.trial, int(counts[median]), self._located)
        if not self.asked:
            counts[median] = partitions[0].max() + 1
            if counts[median] < _FEWEST_CUT:
                self.trial.resample(SAMPLE_ROWS)
                return None
        shares = np.bincount(counts, weights)
        support = {k: float(shares[k]) for k in np.unique(counts).tolist()}
        count, agreement = int(counts[median]), float(agreements[median])
        return Fine(partitions, Decision(count, support, 0.0, {}, agreement))
