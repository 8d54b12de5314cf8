"""The model of a column of rankings: a central ranking and an accuracy for each cluster."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from mixtura.arrays import Bools, Floats, Ints
from mixtura.families.base import RARE, Entry, Statistics, share
from mixtura.families.conditional import Conditional, groups
from mixtura.families.lookup import Lookup
from mixtura.families.ranking.column import Ranking, Rankings, Stems, distinct_orders
from mixtura.families.ranking.completion import Completions, Judges
from mixtura.families.ranking.insertion import add_verdicts, best_orders
from mixtura.families.runs import Runs
from mixtura.families.solitary import SolitaryBlock, significant


class RankingTile(NamedTuple):
    lookup: Lookup  #: code 0 is a missing cell; the distinct cells follow
    known: Ints  #: (S,) of the distinct stems
    orders: Ints  #: (S, m)
    members: Ints  #: the stems of all cells, one cell after another
    owners: Ints  #: the cell of each member
    starts: Ints  #: where each cell starts in `members`


@dataclass(frozen=True)
class RankingBlock(SolitaryBlock[Ranking, Judges]):
    def encode(self, cells: Sequence[Rankings], width: int) -> RankingTile:
        distinct = cells[0].compact()
        known, orders, owners = Stems.of(distinct.stems, len(self.column.items))
        first, members = distinct_orders(orders, known)
        starts = np.searchsorted(owners, np.arange(len(distinct.levels)))
        lookup = Lookup.of([distinct.codes + 1], len(distinct.levels) + 1, width)
        return RankingTile(lookup, known[first], orders[first], members, owners, starts)

    def initial(self, n_clusters: int) -> Judges:
        """At accuracy ½ all rankings are equally likely, so no centre is favoured."""
        centres = np.tile(np.arange(len(self.column.items)), (n_clusters, 1))
        return Judges(centres, np.full(n_clusters, 0.5))

    def n_parameters(self, n_clusters: int) -> int:
        """A centre counts as one for each factor of 25 in the m! that it is chosen from.

        That is what BIC charges a parameter at 625 rows. Free centres would give a cluster to any
        few rankings that lie near each other.
        """
        choices = math.factorial(len(self.column.items))
        return n_clusters * (1 + int(math.log(choices, 25)))

    def log_density(self, parameters: Judges, tile: RankingTile, out: Floats) -> Floats:
        stems = parameters.of_stems(tile.known, tile.orders)
        cells = np.add.reduceat(stems[:, tile.members], tile.starts, axis=1)
        tile.lookup.add(np.log(cells), out)
        return cells

    def accumulate(
        self, parameters: Judges, tile: RankingTile, responsibilities: Floats, scratch: Floats
    ) -> Statistics:
        """The expected verdicts between central ranks, and the gain of each swap of neighbours."""
        n_clusters, m = parameters.centres.shape
        counts = significant(tile.lookup.histogram(responsibilities))
        weights = np.zeros((n_clusters, len(tile.orders)))
        np.add.at(weights.T, tile.members, (counts / scratch).T[tile.owners])
        verdicts, changes = np.zeros((n_clusters, m, m)), np.zeros((*weights.shape, m - 1))
        clusters, stems = np.nonzero(weights)
        for known, pairs in groups(tile.known[stems]):
            k, stem = clusters[pairs], stems[pairs]
            judged = parameters.ranks(k, tile.orders[stem]), parameters.accuracies[k]
            changes[k, stem] = add_verdicts(known, *judged, weights[k, stem], k, verdicts)
        if len(tile.members) > len(tile.starts):
            changes = np.add.reduceat(changes[:, tile.members], tile.starts, axis=1)
        else:
            changes = changes[:, tile.members]
        ratios = np.maximum(1 + changes / scratch[:, :, None], RARE)
        return verdicts, (counts[:, None] @ np.log(ratios))[:, 0]

    def maximize(
        self, statistics: Statistics, sizes: Floats, previous: Judges, runs: Runs
    ) -> Judges:
        """EM's step over all centres, or one swap of neighbours if that is sure to gain more.

        Expected verdicts lean towards the present centre, so EM alone can stay at a wrong one.
        """
        verdicts, swap_gains = statistics
        orders = best_orders(verdicts)
        places, total = orders.argsort(axis=1), verdicts.sum(axis=(1, 2))
        right = (verdicts * (places[:, :, None] < places[:, None, :])).sum(axis=(1, 2))
        accuracies = share(right, total, previous.accuracies).clip(0.5, 1 - RARE)

        def expected(right: Floats, accuracies: Floats) -> Floats:
            return xlogy(right, accuracies) + xlogy(total - right, 1 - accuracies)

        before = expected(np.triu(verdicts).sum(axis=(1, 2)), previous.accuracies)
        gains = np.maximum(expected(right, accuracies) - before, 0)
        for k in np.flatnonzero(swap_gains.max(axis=1) > gains + 1e-9 * sizes):
            place = swap_gains[k].argmax()
            orders[k], accuracies[k] = np.arange(len(orders[k])), previous.accuracies[k]
            orders[k, place : place + 2] = place + 1, place
        return Judges(np.take_along_axis(previous.centres, orders, axis=1), accuracies)

    def invalid(self, parameters: Judges) -> Bools:
        return (np.sort(parameters.centres) != np.arange(len(self.column.items))).any(axis=1)

    def repaired(self, parameters: Judges) -> Judges:
        return Judges(parameters.centres, parameters.accuracies.clip(0.5, 1 - RARE))

    def conditionals(self, parameters: Judges, cells: Sequence[Rankings]) -> list[Conditional]:
        return [Completions(self.column, cells[0], parameters)]

    def describe(self, parameters: Judges) -> Iterator[Entry]:
        column = self.column
        yield Entry(column.name, "accuracy", parameters.accuracies)
        for item, places in zip(column.items, parameters.places.T, strict=True):
            yield Entry(column.name, "central_place", places + 1.0, item)

    def sketch(self, parameters: Judges, index: int) -> list[str]:
        return [
            f"typically {', '.join(self.column.items[item] for item in centre)} "
            f"({accuracy:.0%} of comparisons agree)"
            for centre, accuracy in zip(parameters.centres, parameters.accuracies, strict=True)
        ]
