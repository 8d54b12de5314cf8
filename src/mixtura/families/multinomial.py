"""A row's counts of many terms, given its total: each cluster has its own shares of the terms.

So long and short documents, or deeply and thinly sequenced cells, can be of one cluster.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from mixtura.arrays import Bools, Floats, Ints
from mixtura.errors import InputError
from mixtura.families.base import Column, Entry, Parameters, Statistics
from mixtura.families.conditional import Conditional
from mixtura.families.runs import Runs
from mixtura.families.solitary import SolitaryBlock
from mixtura.table import MISSING, Table, limits
from mixtura.table.sparse import COUNTS, TermCounts, TermMatrix
from mixtura.table.term_scales import Scale, as_counts

#: Each cluster borrows so many counts for each term, in the whole table's shares. A term that a
#: cluster has not shown yet then rules no row out of it.
_BORROWED = 0.5
#: Of each cluster's telling terms, a phrase names the first number and the parameters the second.
_NAMED, _LISTED = 6, 20
#: No row counts for more than so many at the 90th percentile of the totals. One book among short
#: documents would else set its cluster's shares alone.
_LONGEST = 20
_NO_ROWS = np.empty(0, dtype=np.intp)


@dataclass(frozen=True)
class Multinomial(Column):
    #: The matrix's number of columns; the places of those that are modelled; and their names, if
    #: they have any.
    n_terms: int
    terms: tuple[int, ...]
    names: tuple[str, ...]
    #: Their shares of all counts.
    shares: tuple[float, ...]
    #: What the cells are. Any but counts are first turned into those.
    scale: Scale
    #: The mean number of terms in a row.
    length: float
    #: A row with a greater total is scaled down to this.
    longest: float

    family = "multinomial"
    support = "a row of a sparse matrix of counts"
    ordered = False

    def __post_init__(self) -> None:
        aligned = len(self.terms) == len(self.shares) and len(self.names) in (0, len(self.terms))
        within = self.terms and min(self.terms) >= 0 and max(self.terms) < self.n_terms
        if not (aligned and within and min(*self.shares, self.longest) > 0):
            raise InputError("The model of the sparse counts is unusable.", kind="damaged_model")

    @property
    def width(self) -> int:
        return len(self.terms)

    @property
    def converges_slowly(self) -> bool:
        """Rows change sides one by one, and each takes its own counts along."""
        return True

    @property
    def remarks(self) -> list[str]:
        if self.scale == "weights":
            return ["Weights count as whole multiples of their row's mean, and at least once"]
        return [] if self.scale == "counts" else ["Normalised values were turned back into counts"]

    @property
    def cells_a_row(self) -> float:
        return max(1.0, self.length)

    @property
    def work(self) -> float:
        return 10 * self.length

    @classmethod
    def suits(cls, table: Table, name: str) -> bool:
        return table.kind(name) == COUNTS

    @classmethod
    def learn(cls, table: Table, name: str, weights: Floats | None, settings: str) -> Self:
        cells = _cells(table, name)
        matrix = cells.levels
        rows = as_counts(matrix.rows(cells.codes), matrix.scale)
        lengths = rows.sum(axis=1, dtype=float)
        longest = _LONGEST * float(np.quantile(np.append(lengths[lengths > 0], 1), 0.9))
        totals = (longest / lengths.clip(longest) * (1 if weights is None else weights)) @ rows
        if not (count := min(np.count_nonzero(totals), limits.MOST_TERMS)):
            raise InputError(f"{table.source} holds only zeros.")
        terms = np.sort(np.argsort(-totals, kind="stable")[:count]).tolist()
        names = tuple(map(matrix.name, terms)) if matrix.names else ()
        shares = tuple((totals[terms] / totals[terms].sum()).tolist())
        of_rows = matrix.scale, rows.nnz / len(cells), longest
        return cls(name, len(totals), tuple(terms), names, shares, *of_rows)

    def read(self, table: Table) -> tuple[TermCounts, Ints]:
        cells = _cells(table, self.name)
        if (given := cells.levels.matrix.shape[1]) != self.n_terms and not self._by_name(cells):
            raise InputError(
                f"X has {given} features, but the model is expecting {self.n_terms} features as "
                "input. Without names on both sides, columns are matched by position."
            )
        return cells, _NO_ROWS

    def _by_name(self, cells: TermCounts) -> bool:
        return bool(self.names and cells.levels.names)

    def counts(self, cells: TermCounts) -> sparse.csr_array:
        """The cells' counts of the modelled terms, (n, terms)."""
        rows = as_counts(cells.levels.rows(cells.codes), self.scale)
        places, names = np.array(self.terms), cells.levels.names or ()
        if self._by_name(cells) and (len(names) != self.n_terms or self._renamed(names)):
            known = {name: place for place, name in enumerate(names)}
            rows.resize(rows.shape[0], len(names) + 1)
            places = np.array([known.get(name, len(names)) for name in self.names])
        rows = rows[:, places]
        rows.data = rows.data.astype(float)
        if (factors := self.longest / rows.sum(axis=1).clip(self.longest)).min(initial=1) < 1:
            rows.data *= factors.repeat(np.diff(rows.indptr))
        return rows

    def _renamed(self, names: Sequence[str]) -> bool:
        return any(names[term] != name for term, name in zip(self.terms, self.names, strict=True))

    def blank(self, n_rows: int) -> TermCounts:
        nothing = TermMatrix(sparse.csr_array((1, 1)), None, self.name)
        return TermCounts(np.full(n_rows, MISSING), nothing)

    def features(self, cells: TermCounts) -> Floats:
        return cells.levels.points(cells.codes)


def _cells(table: Table, name: str) -> TermCounts:
    if table.kind(name) != COUNTS:
        raise InputError(f'Column "{name}" is not {Multinomial.support}. Name another family.')
    return cast(TermCounts, table.categories(name))


class CountRows(NamedTuple):
    counts: sparse.csr_array  #: (n, terms)
    log_coefficients: Floats  #: (n,)


@dataclass(frozen=True)
class TermShares(Parameters):
    shares: Floats  #: (K, terms)

    @cached_property
    def logs(self) -> Floats:
        """(terms, K)"""
        return np.log(self.shares.T, order="C")


@dataclass(frozen=True)
class MultinomialBlock(SolitaryBlock[Multinomial, TermShares]):
    settling_steps = 1

    @cached_property
    def _overall(self) -> Floats:
        return np.array(self.column.shares)

    def encode(self, cells: Sequence[TermCounts], width: int) -> CountRows:
        _require_rows(cells[0])
        counts = self.column.counts(cells[0])
        # In place, since a fit's memory peaks while its last tiles are encoded.
        factorials = sparse.csr_array((counts.data + 1, counts.indices, counts.indptr))
        gammaln(factorials.data, out=factorials.data)
        return CountRows(counts, gammaln(counts.sum(axis=1) + 1) - factorials.sum(axis=1))

    def initial(self, n_clusters: int) -> TermShares:
        return TermShares(self._overall[None].repeat(n_clusters, axis=0))

    def n_parameters(self, n_clusters: int) -> int:
        return n_clusters * (len(self._overall) - 1)

    def log_density(self, parameters: TermShares, tile: CountRows, out: Floats) -> None:
        out[:, : tile.counts.shape[0]] += (tile.counts @ parameters.logs).T + tile.log_coefficients

    def accumulate(
        self, parameters: TermShares, tile: CountRows, responsibilities: Floats, scratch: None
    ) -> Statistics:
        return (responsibilities[:, : tile.counts.shape[0]] @ tile.counts,)

    def maximize(
        self, statistics: Statistics, sizes: Floats, previous: TermShares, runs: Runs
    ) -> TermShares:
        counts = np.add(statistics[0], _BORROWED * len(self._overall) * self._overall, order="C")
        return TermShares(counts / counts.sum(axis=1, keepdims=True))

    def penalties(self, parameters: TermShares, runs: Runs) -> Floats:
        divergences = self._overall @ np.log(self._overall) - self._overall @ parameters.logs
        return _BORROWED * len(self._overall) * runs.sum(divergences)

    def invalid(self, parameters: TermShares) -> Bools:
        return ~(parameters.shares.min(axis=1) > 0)

    def conditionals(
        self, parameters: TermShares, cells: Sequence[TermCounts]
    ) -> list[Conditional]:
        _require_rows(cells[0])
        return []

    def _telling(self, parameters: TermShares, count: int) -> Ints:
        """The terms that add most to each cluster's divergence from the table, (K, count)."""
        parts = parameters.shares * (parameters.logs.T - np.log(self._overall))
        count = min(count, parts.shape[1])
        leading = np.sort(np.argpartition(-parts, count - 1)[:, :count])
        order = np.argsort(-np.take_along_axis(parts, leading, 1), kind="stable")
        return np.take_along_axis(leading, order, 1)

    def _name(self, place: int) -> str:
        return self.column.names[place] if self.column.names else f"x{self.column.terms[place]}"

    def describe(self, parameters: TermShares) -> Iterator[Entry]:
        """The shares of each cluster's telling terms, the most telling first."""
        for place in dict.fromkeys(self._telling(parameters, _LISTED).T.ravel().tolist()):
            yield Entry(self.column.name, "share", parameters.shares[:, place], self._name(place))

    def sketch(self, parameters: TermShares, index: int) -> list[str]:
        def phrase(ratios: Floats, places: list[int]) -> str:
            if not (high := [j for j in places if ratios[j] > 1.05]):
                return "as in all rows"
            ends = dict.fromkeys(f"{end(ratios[high]):.1f}" for end in (min, max))
            names = ", ".join(map(self._name, high))
            return f"high in {names} ({' to '.join(ends)} times as common as overall)"

        telling = self._telling(parameters, _NAMED).tolist()
        return list(map(phrase, parameters.shares / self._overall, telling, strict=False))


def _require_rows(cells: TermCounts) -> None:
    if cells.missing.any():
        raise InputError("Rows of sparse counts cannot be drawn, since their totals have no model.")
