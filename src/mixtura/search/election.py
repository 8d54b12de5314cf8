"""How many groups there are, and the best partition at each count: `criterion="auto"`.

No real group has exactly the shape of a model, so BIC buys ever more components as rows are added.
Here BIC only says whether there is anything to find, and which fits are worth hearing. Each of
those joins its components where no valley parts them, and the partition that agrees most with the
others wins. docs/search.md says where the constants come from.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Bools, Floats, Ints

#: About as close as two runs to one maximum come, under the budgets of the heats.
_SAME_BIC = 0.1


@dataclass(frozen=True, eq=False)
class Ballot:
    """What one candidate says of the sample's rows."""

    bic: float
    #: Whether it has a say, or is only there to be chosen.
    votes: bool
    #: Whether its columns are independent within a component.
    plain: bool
    n_components: int
    components: Ints  #: (n,)
    #: (G,) each component's cluster, once those with no valley between them are joined; None if
    #: that was not asked.
    clusters: Ints | None = None
    #: For the best of all, how many clusters have valleys between them that are beyond doubt.
    certain: int = 0


class Partition(NamedTuple):
    ballot: Ballot
    clusters: Ints  #: (G,)
    joined: bool

    @property
    def n_clusters(self) -> int:
        return int(self.clusters.max()) + 1


class Verdict(NamedTuple):
    n_clusters: int
    #: "valleys" between the clusters; they "overlap"; the rows are one "cloud", though no single
    #: component fits it; or one component is best, so there are "none".
    basis: str
    #: Of the fits heard that had components enough, how many found each number of clusters.
    votes: dict[int, int]
    best: dict[int, Partition]


@dataclass(frozen=True)
class Rule:
    #: A count is heard if it has this share of the most that any gains over one component.
    heard: float = 0.7
    #: The share of that gain which clusters without valleys must add, for each unit of ln K. The
    #: third must add a third.
    steep: float = 0.8
    #: The same with no Gaussian column, whose shape further components could be mending.
    steep_without_shape: float = 0.2
    #: The log-likelihood of a row, for each unit of ln K, that the mere shape of a cloud may buy.
    price: float = 0.3
    #: Partitions with this adjusted Rand index are the same answer.
    same: float = 0.9
    #: And with this, they find the same groups.
    alike: float = 0.7
    #: With fewer rows, finding no valley is no sign that there is none.
    few_rows: int = 100
    #: The share of the best fits that puts a number of clusters beyond dispute.
    unanimous: float = 0.9
    #: Beside a cluster with this share of the rows, the others are as few as outliers may be.
    body: float = 0.95


def gains(ballots: Sequence[Ballot]) -> dict[int, float]:
    """For each number of components, how far its best BIC is below that of the fewest."""
    best = {b.n_components: b.bic for b in sorted(ballots, key=lambda b: -b.bic)}
    return {count: best[min(best)] - best[count] for count in sorted(best)}


def heard_counts(ballots: Sequence[Ballot], rule: Rule) -> set[int]:
    """Those that fit nearly as well as the best, with no more components."""
    gain = gains(ballots)
    peak = max(gain, key=gain.__getitem__)
    return {g for g in gain if 1 < g <= peak and gain[g] >= rule.heard * gain[peak]}


def _voters(ballots: Sequence[Ballot]) -> set[Ballot]:
    """A floor that does not bind leaves the same fit under another shape. It votes once."""
    own = sorted((b for b in ballots if b.votes), key=lambda b: (b.n_components, b.bic))
    rivals = ((a, b) for a, b in pairwise(own) if a.n_components == b.n_components)
    return set(own) - {b for a, b in rivals if b.bic - a.bic < _SAME_BIC}


class Election:
    def __init__(
        self,
        ballots: Sequence[Ballot],
        weights: Floats,
        gaussian: float,
        joins: bool,
        rule: Rule = Rule(),
    ) -> None:
        """`gaussian` is the share of such columns among those that differ between components, and
        `joins` says that the answer may have several components to a cluster."""
        self.weights, self.gaussian, self.joins, self.rule = weights, gaussian, joins, rule
        self.gain, heard = gains(ballots), heard_counts(ballots, rule)
        self.leader = min(ballots, key=lambda each: each.bic)
        self.entries = [Partition(b, np.arange(b.n_components), False) for b in ballots]
        self.entries += [Partition(b, b.clusters, True) for b in ballots if b.clusters is not None]
        voters = _voters(ballots)
        facts = [
            (e.n_clusters, e.ballot.n_components, e.joined, e.ballot in voters, e.ballot.plain)
            for e in self.entries
        ]
        self.counts, self.components, joined, votes, plain = np.array(facts).T
        self.joined, self.votes, self.plain = joined > 0, votes > 0, plain > 0
        self.bic = np.array([entry.ballot.bic for entry in self.entries])
        self.heard = self.votes & np.isin(self.components, list(heard))

    @cached_property
    def agreement(self) -> Floats:
        labels = [entry.clusters[entry.ballot.components] for entry in self.entries]
        return rand_indices(labels, self.counts, self.weights)

    def decide(self, allowed: Collection[int]) -> Verdict:
        voted = self.counts[self.heard & self.joined]
        count, basis, winner = self._count(voted)
        possible = [k for k in allowed if ((self.counts == k) & (self.joins | ~self.joined)).any()]
        best = {k: self._best(k, winner if k == count else None) for k in possible}
        nearest = min(possible, key=lambda k: abs(k - count))
        able = self.counts[self.heard & self.joined & (self.components >= nearest)]
        return Verdict(nearest, basis, dict(Counter(able.tolist()).most_common()), best)

    def _count(self, voted: Ints) -> tuple[int, str, int | None]:
        """The count, its basis, and the entry that won, if one did."""
        top, certain = max(self.gain.values()), self.leader.certain
        if not top > 0:
            return 1, "none", None
        several = [g for g in self.gain if g > 1]
        slope = self.rule.steep if self.gaussian else self.rule.steep_without_shape
        steep = max(several, key=lambda g: self.gain[g] / top - slope * math.log(g))
        if certain > 1 or (voted > 1).sum() > len(voted) / 2:
            standing = self.joined & (self.counts >= max(certain, self._undisputed()))
            standing &= self.votes | (self.bic == self.leader.bic)
            winner = int(np.where(standing, self._support(), -np.inf).argmax())
            # Components that keep adding to the fit are following a shape, not finding groups.
            more = self.counts[winner] < steep and self.gain[steep] >= self.rule.unanimous * top
            if standing.any() and not (more or self._distracts(winner, steep)):
                return int(self.counts[winner]), "valleys", winner
        elif self._one_cloud(steep):
            return 1, "cloud", None
        return steep, "overlap", None

    def _distracts(self, winner: int, steep: int) -> bool:
        """Whether the valleys only set a few odd rows apart from a body that has groups of its own,
        on which fits with so few components would rather spend them."""
        ballot, clusters, _ = self.entries[winner]
        sizes = np.bincount(clusters[ballot.components], self.weights)
        rivals = ~self.joined & (self.components == self.counts[winner])
        found = (self.agreement[winner, rivals] >= self.rule.alike).any()
        return sizes.max() > self.rule.body * sizes.sum() and not (found or self._one_cloud(steep))

    def _undisputed(self) -> int:
        """The most clusters that nearly all the best fits with enough components find. Agreement
        alone would favour a coarser partition, since that is easier to agree on."""
        top = max(self.gain.values())
        best = (
            self.heard & self.joined & (self.bic - self.leader.bic <= (1 - self.rule.heard) * top)
        )
        shares = {
            k: np.mean(self.counts[best & (self.components >= k)] >= k)
            for k in self.counts[best].tolist()
        }
        return max([2, *(k for k, share in shares.items() if share >= self.rule.unanimous)])

    def _support(self) -> Floats:
        """Each entry's agreement with the fits that are heard, joined and not; plus that of its
        components with the other shapes' at the same count."""
        whole = np.flatnonzero(~self.joined)
        peers = (self.components[whole, None] == self.components) & self.votes & ~self.joined
        alike = (self.agreement[whole] * peers).sum(axis=1) / peers.sum(axis=1).clip(1)
        of_ballot = {self.entries[i].ballot: value for i, value in zip(whole, alike, strict=True)}
        parted = self.heard & self.joined & (self.counts > 1)
        heard = (self._mean(parted) + self._mean(self.heard & ~self.joined)) / 2
        return heard + [of_ballot[entry.ballot] for entry in self.entries]

    def _mean(self, among: Bools) -> Floats:
        return self.agreement[:, among].sum(axis=1) / max(among.sum(), 1)

    def _one_cloud(self, count: int) -> bool:
        """With no valley, Gaussian columns make groups only if they gain more than a shape may,
        and if independent columns gain as much as it costs to name each row's cluster."""
        total = self.weights.sum()
        if self.gaussian < 1 or total < self.rule.few_rows:
            return False
        one, several = (self.bic[self.plain & (self.components == g)] for g in (1, count))
        cost = 2 * total * math.log(count)
        plain = one.min() - several.min() if len(one) and len(several) else np.inf
        return bool(self.gain[count] < self.rule.price * cost or plain < cost)

    def _best(self, count: int, winner: int | None) -> Partition:
        """Of the entries that give the same answer as the most typical one, the best by BIC."""
        own = (self.counts == count) & (self.joins | ~self.joined)
        if not self.joins:
            return self.entries[int(np.where(own, self.bic, np.inf).argmin())]
        typical = self._typical(own, count) if winner is None else winner
        prices = 2 * self.weights.sum() * self.rule.price * np.log(self.components)
        alike = own & (self.agreement[typical] >= self.rule.same)
        return self.entries[int(np.where(alike, self.bic + prices, np.inf).argmin())]

    def _typical(self, own: Bools, count: int) -> int:
        whole, top = own & ~self.joined, max(self.gain.values())
        voters = pool = next(each for each in (whole & self.votes, whole, own) if each.any())
        apart = own & self.joined
        plain = whole & self.plain
        best, plainest = (int(np.where(each, self.bic, np.inf).argmin()) for each in (whole, plain))
        if whole.any() and (apart & (self.bic == self.bic[best])).any():
            pool = apart
        elif plain.any() and self.agreement[best, plainest] >= self.rule.alike:
            # Independent columns cannot follow a relation between them, so this is no such fit.
            return best
        elif (
            plain.any()
            and count < self.leader.n_components
            and self.gain[count] < self.rule.heard * top
        ):
            # Far too few components: free shapes spend them on the outline of the whole cloud.
            voters = pool = plain
        return int(np.where(pool, self._mean(voters), -np.inf).argmax())


def rand_indices(labels: Sequence[Ints], counts: Ints, weights: Floats) -> Floats:
    """The adjusted Rand index of every two partitions, over pairs of rows drawn by weight."""
    places: dict[bytes, int] = {}
    firsts = [places.setdefault(each.tobytes(), i) for i, each in enumerate(labels)]
    distinct, which = np.unique(firsts, return_inverse=True)
    labels, counts = [labels[i] for i in distinct], counts[distinct]
    starts = np.cumsum(counts) - counts
    members = np.zeros((counts.sum(), len(weights)), dtype=np.float32)
    members[np.array(labels) + starts[:, None], np.arange(len(weights))] = np.sqrt(
        weights / weights.sum()
    )
    shares = (members @ members.T).astype(float) ** 2
    both = np.add.reduceat(np.add.reduceat(shares, starts, axis=0), starts, axis=1)
    each = np.diag(both)
    chance = np.outer(each, each)
    # The slack makes partitions of one cluster agree.
    indices = (both - chance + 1e-4) / ((each[:, None] + each) / 2 - chance + 1e-4)
    return indices[np.ix_(which, which)]
