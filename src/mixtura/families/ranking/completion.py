"""The parameters of rankings, and the whole rankings that a partial one may hide."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.families.base import Parameters
from mixtura.families.conditional import TextEstimate, groups
from mixtura.families.ranking.column import Ranking, Rankings, Stems, distinct_orders
from mixtura.families.ranking.insertion import probabilities, simulate
from mixtura.families.ranking.notation import Stem

#: How many of a cell's likeliest stems each cluster follows, in the search for its completion.
_BEAM = 6


@dataclass(frozen=True)
class Judges(Parameters):
    centres: Ints  #: (K, m), the items from first to last
    accuracies: Floats  #: (K,), the chance that a comparison agrees with the centre

    @cached_property
    def places(self) -> Ints:
        return self.centres.argsort(axis=1).astype(np.int8)

    def ranks(self, clusters: Ints, orders: Ints) -> Ints:
        """Orders, (J, m), with each item replaced by its place in the given cluster's centre."""
        return self.places[clusters[:, None], orders]

    def of_pairs(self, clusters: Ints, known: Ints, orders: Ints) -> Floats:
        """The probability of each stem in its own cluster."""
        out = np.empty(len(orders))
        for length, rows in groups(known):
            ranks = self.ranks(clusters[rows], orders[rows])
            out[rows] = probabilities(length, ranks, self.accuracies[clusters[rows]])
        return out

    def of_stems(self, known: Ints, orders: Ints) -> Floats:
        """The probability of each stem in each cluster, (K, S)."""
        count, m = self.centres.shape
        out = np.empty((count, len(orders)))
        for length, rows in groups(known):
            ranks = self.places[:, orders[rows]].reshape(-1, m)
            found = probabilities(length, ranks, self.accuracies.repeat(len(rows)))
            out[:, rows] = found.reshape(count, -1)
        return out


def _extended(stems: Stems) -> Stems:
    """Each stem split by the item in its next place. Whole rankings stay as they are."""
    m = stems.orders.shape[1]
    parents, choices = np.nonzero(np.arange(m) >= stems.known[:, None])
    known, orders, owners = stems.take(parents)
    slots, fixed, chosen = np.arange(m), known[:, None], choices[:, None]
    origins = np.where(slots == fixed, chosen, slots - ((slots > fixed) & (slots <= chosen)))
    return Stems(np.minimum(known + 1, m - 1), np.take_along_axis(orders, origins, axis=1), owners)


def _best(stems: Stems, scores: Floats, count: int) -> Stems:
    """Each owner's stems with the highest scores."""
    order = np.lexsort((-scores, stems.owners))
    standing = np.arange(len(order)) - np.searchsorted(stems.owners, stems.owners)
    return stems.take(order[standing < count])


@dataclass(frozen=True)
class Completions:
    column: Ranking
    cells: Rankings
    judges: Judges

    @cached_property
    def rows(self) -> Ints:
        return np.flatnonzero(self.cells.incomplete)

    def _stems(self, codes: Ints) -> Stems:
        m = len(self.column.items)
        anything = (Stem(0, tuple(range(m))),)
        return Stems.of([self.cells.stems[c] if c >= 0 else anything for c in codes.tolist()], m)

    def _complete(self, stems: Stems, clusters: Ints, rng: np.random.Generator | None) -> Stems:
        """Place by place, in each owner's cluster: one drawn ranking, or the few likeliest."""
        while True:
            labels, m = clusters[stems.owners], stems.orders.shape[1]
            first, which = distinct_orders(stems.orders, labels * m + stems.known)
            known, orders, _ = stems.take(first)
            scores = self.judges.of_pairs(labels[first], known, orders)[which]
            if rng is None:
                stems = _best(stems, scores, _BEAM)
            else:
                # The first of independent exponential clocks rings in proportion to its rate.
                stems = _best(stems, scores / rng.exponential(size=len(scores)), 1)
            if (stems.known == m - 1).all():
                return stems
            stems = _extended(stems)

    def estimate(self, posterior: Floats, level: float) -> TextEstimate:
        """The most probable of the completions that are likeliest in some cluster."""
        distinct, which = np.unique(self.cells.codes[self.rows], return_inverse=True)
        count, given = posterior.shape[1], self._stems(distinct)
        totals = np.zeros((len(distinct), count))
        np.add.at(totals, given.owners, self.judges.of_stems(given.known, given.orders).T)
        clusters = np.tile(np.arange(count), len(distinct))
        found = self._complete(self._stems(distinct.repeat(count)), clusters, None)
        known, orders, owners = found.take(distinct_orders(found.orders, found.owners // count)[0])
        conditional = self.judges.of_stems(known, orders) / totals[owners // count].T
        best, chances = np.empty(len(which), dtype=np.intp), np.empty(len(which))
        for (_, members), (_, offers) in zip(groups(which), groups(owners // count), strict=True):
            mixed = posterior[members] @ conditional[:, offers]
            best[members], chances[members] = offers[mixed.argmax(axis=1)], mixed.max(axis=1)
        return TextEstimate([self.column.spell(order) for order in orders[best].tolist()], chances)

    def draw(self, labels: Ints, rng: np.random.Generator) -> Rankings:
        codes = self.cells.codes[self.rows]
        orders = simulate(self.judges.centres[labels], self.judges.accuracies[labels], rng)
        partial = codes >= 0
        orders[partial] = self._complete(self._stems(codes[partial]), labels[partial], rng).orders
        return self.cells.compact().overwritten(self.rows, self.column.written(orders))
