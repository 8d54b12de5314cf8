"""The rows on which groups are sought, in an order and with weights that owe nothing to the file's.

Equal rows become one row with their weight, so a table that is written twice is the same table.
"""

from functools import partial
from typing import cast

import numpy as np
from scipy import sparse
from scipy.special import entr

from mixtura.arrays import Floats, Ints
from mixtura.columns.plain_cells import plain_cells
from mixtura.compute.threads import thread_map
from mixtura.engine.observations import Observations
from mixtura.families.numeric import representative
from mixtura.search.copies import near_copies
from mixtura.table import Numbers, Table
from mixtura.table.sparse import COUNTS, TermCounts

#: Equal rows are chance, and no copies, if the cells allow under so many patterns for each row.
_PATTERNS_A_ROW = 20
#: So many columns are sorted by one after another. The rest count through one sum.
_SORTED_BY = 60
#: Among many columns, a row that weighed more beside the usual one could be a cluster by itself.
_MOST_COPIES = 2


class DistinctRows:
    """Each distinct row once, with the summed weight of its copies."""

    def __init__(self, rows: Observations, names: list[str], threads: int, discounts: bool) -> None:
        """If it `discounts` them, near copies are one row too, and no row counts for many."""
        ranks = np.array(thread_map(partial(_ranks, rows.table), sorted(names), threads))
        # The first key is the same in any order of the columns. The others break its ties.
        first = np.sqrt(ranks + np.pi).sum(axis=0).round(6)
        order, new = np.argsort(first, kind="stable"), np.ones(len(first), dtype=bool)
        ties = np.diff(first[order]) == 0
        places = np.flatnonzero(np.append(ties, False) | np.append(False, ties))
        tied = ranks[:, order[places]]
        rest = (np.log(np.arange(len(tied)) + 2.5)[:, None] * tied).sum(axis=0)
        within = np.lexsort((rest, *tied[:_SORTED_BY][::-1], first[order[places]]))
        order[places], new[places[1:]] = order[places[within]], np.diff(tied[:, within]).any(axis=0)
        self._rows, self._distinct = rows, order[new]
        self._weights = np.add.reduceat(rows.row_weights[order], np.flatnonzero(new))
        enough = np.log(_PATTERNS_A_ROW * len(self._distinct))
        #: ln of the patterns that the cells allow, as far as it matters.
        self._patterns = 0.0
        for column in ranks:
            self._patterns += _entropy(column[self._distinct]) if self._patterns < enough else 0
        if discounts and rows.table.kind(names[0]) == COUNTS:
            self._discount(
                cast(TermCounts, rows.table.categories(names[0])).presence(self._distinct)
            )
        elif discounts and self._patterns >= enough:
            shares = np.divide(ranks, ranks.max(axis=1, keepdims=True).clip(1), dtype=np.float32)
            self._discount(shares.take(self._distinct, axis=1).T)

    def _discount(self, points: Floats | sparse.csr_array) -> None:
        if (sets := near_copies(points)) is not None:
            self._distinct = self._distinct[np.unique(sets, return_index=True)[1]]
            self._weights = np.bincount(sets, self._weights)
        self._weights = np.minimum(self._weights, _MOST_COPIES * np.median(self._weights))

    def __len__(self) -> int:
        return len(self._distinct)

    def sample(self, size: int, seed: int, kept: Ints) -> Observations:
        """At most `size` of the rows, and those whose positions are to be `kept`."""
        rows, distinct, weights = self._rows, self._distinct, self._weights
        if len(distinct) > size:
            # Priority sampling (Duffield, Lund and Thorup, 2007): a common row is surely drawn, and
            # the others by their weight. Drawn alike, the common ones would come and go by chance.
            priorities = weights / (1 + np.random.default_rng(seed).permutation(len(distinct)))
            threshold = np.partition(priorities, -size)[-size]
            chosen = (priorities >= threshold) | np.isin(rows.positions[distinct], kept)
            weights = (weights[chosen] / (threshold * len(distinct))).clip(1)
            distinct = distinct[chosen]
        if self._patterns < np.log(_PATTERNS_A_ROW * len(distinct)):
            # Coarse rows stay apart, so that a common pattern is a crowd of points.
            copies = np.ceil(weights * min(1, size / weights.sum())).astype(np.intp)
            weights, distinct = (weights / copies).repeat(copies), distinct.repeat(copies)
        elif not (weights % 1).any():
            weights = weights / np.gcd.reduce(weights.astype(np.int64))
        return Observations(
            rows.table.take(distinct),
            None if (weights == 1).all() else weights,
            places=rows.positions[distinct],
        )


def _ranks(table: Table, name: str) -> Floats:
    """Of the column's distinct cells, from 1; 0 in a hole."""
    cells = plain_cells(table, name)
    if not isinstance(cells, Numbers):
        return cells.codes + 1.0
    ranks = np.unique(representative(cells), return_inverse=True)[1] + 1
    return np.where(cells.missing, 0, ranks) + 0.5 * cells.intervals


def _entropy(ranks: Floats) -> float:
    return float(entr(np.bincount((2 * ranks).astype(np.intp)) / len(ranks)).sum())
