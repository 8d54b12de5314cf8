"""What the families of counts share: all they need is a mass function, a mean and a variance."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from mixtura.arrays import Bools, Floats, Ints
from mixtura.families.base import RARE, Block, Parameters, Statistics
from mixtura.families.conditional import Conditional, Counts, Outcomes, groups
from mixtura.families.count_intervals import Expansion
from mixtura.families.lookup import Lookup
from mixtura.families.numeric import (
    NumericColumn,
    bounds_of,
    code_intervals,
    few_whole_values,
    representative,
)
from mixtura.table import Table
from mixtura.table.cells import Numbers

#: Larger whole numbers are amounts or codes, for which counts are not tried automatically.
_LARGEST_COUNT = 100_000
#: Each distinct interval is summed count by count, so their number times the largest value is kept
#: to this. Beyond it are lifetimes in days and the like, which densities fit as well.
_MOST_HIDDEN = 5000


@dataclass(frozen=True)
class CountColumn(NumericColumn):
    mean: float

    continuous = False
    support = "a count (a whole number, 0 or more)"

    @classmethod
    def suits(cls, table: Table, name: str) -> bool:
        whole = table.kind(name) == "number" and not table.numbers(name).fractional
        if not (whole and cls.holds(table, name)):
            return False
        cells, values = table.numbers(name), cls.known(table, name, None)[0]
        limits = code_intervals(cells, np.zeros(len(cells), dtype=np.intp), 0)
        if values.max() > _LARGEST_COUNT or len(limits) * values.max() > _MOST_HIDDEN:
            return False
        # Two values are a yes and a no; a few that start at 1 are codes or scores.
        coded = few_whole_values(cells) and values.min() > 0
        return len(np.unique(values)) > 2 and not coded

    @classmethod
    def allows(cls, values: Floats) -> Bools:
        return (values >= 0) & (values == np.rint(values)) & (values <= 2**53)

    @classmethod
    def narrow(cls, bounds: Floats) -> Floats:
        return np.column_stack([np.maximum(np.ceil(bounds[:, 0]), 0), np.floor(bounds[:, 1])])

    @classmethod
    def learn(cls, table: Table, name: str, weights: Floats | None, settings: str) -> Self:
        values, weights = cls.known(table, name, weights)
        return cls(name, max(float(np.average(values, weights=weights)), RARE))

    def features(self, cells: Numbers) -> Floats:
        """Anscombe's roots. Plain ones would leave a gap between 0 and 1."""
        return np.sqrt(representative(cells) + 3 / 8)[:, None]


@dataclass(frozen=True)
class CountParameters(Parameters):
    means: Floats  #: (K, d)


class CountTile(NamedTuple):
    """Code 0 is a missing cell; the columns' distinct counts follow, and then their intervals."""

    lookup: Lookup
    values: Floats  #: the distinct counts, column after column; each column has at least one
    owners: Ints  #: the column of each
    starts: Ints  #: where each column starts
    log_factorials: Floats
    intervals: list[tuple[int, Floats]]  #: for each column that has any, their limits (I, 2)


class Histogram(NamedTuple):
    owners: Ints  #: (U,) columns, in order
    values: Floats  #: (U,)
    weights: Floats  #: (K, U)


def _tabulated(cells: Numbers) -> tuple[Floats, Ints]:
    """The distinct counts, with 0 for an incomplete cell, and each cell's place among them."""
    values = np.fmax(cells.values, 0)
    if values.max(initial=0) > 4 * len(values):
        return np.unique(values, return_inverse=True)
    present = np.bincount(counts := values.astype(np.intp)) > 0
    return np.flatnonzero(present) * 1.0, (present.cumsum() - 1)[counts]


@dataclass(frozen=True)
class CountBlock[Q: CountParameters](Block[CountColumn, Q]):
    stackable = True

    @abstractmethod
    def log_terms(self, parameters: Q, values: Floats, owners: Ints) -> Floats:
        """ln [x! P(x)], (K, U), for counts x in the columns `owners`."""

    @abstractmethod
    def dispersions(self, parameters: Q) -> Floats:
        """Variance over mean, (K, d)."""

    @abstractmethod
    def statistics(self, tile: CountTile, histograms: list[Histogram]) -> Statistics:
        """Summarise the histogram of the exact counts, and one for each column with intervals."""

    def encode(self, cells: Sequence[Numbers], width: int) -> CountTile:
        distinct, places = zip(*map(_tabulated, cells), strict=True)
        lengths = np.array([len(values) for values in distinct])
        starts, values = np.cumsum(lengths) - lengths, np.concatenate(distinct)
        codes, intervals, size = [], [], 1 + len(values)
        for j, column in enumerate(cells):
            codes.append(np.where(column.incomplete, 0, 1 + starts[j] + places[j]))
            if len(bounds := code_intervals(column, codes[-1], size)):
                intervals.append((j, bounds))
                size += len(bounds)
        owners = np.arange(len(cells)).repeat(lengths)
        lookup = Lookup.of(codes, size, width)
        return CountTile(lookup, values, owners, starts, gammaln(values + 1), intervals)

    def _expand(self, parameters: Q, index: int, bounds: Floats) -> Expansion:
        def log_terms(values: Floats) -> Floats:
            return self.log_terms(parameters, values, np.full(len(values), index))

        moments = parameters.means[:, index], self.dispersions(parameters)[:, index]
        return Expansion.of(bounds, *moments, log_terms)

    def log_density(self, parameters: Q, tile: CountTile, out: Floats) -> list[Expansion]:
        hidden = [self._expand(parameters, j, bounds) for j, bounds in tile.intervals]
        exact = self.log_terms(parameters, tile.values, tile.owners) - tile.log_factorials
        tile.lookup.add(np.hstack([exact, *(expansion.log_masses for expansion in hidden)]), out)
        return hidden

    def accumulate(
        self, parameters: Q, tile: CountTile, responsibilities: Floats, hidden: list[Expansion]
    ) -> Statistics:
        weights, start = tile.lookup.histogram(responsibilities), len(tile.values)
        histograms = [Histogram(tile.owners, tile.values, np.ascontiguousarray(weights[:, :start]))]
        for (j, bounds), expansion in zip(tile.intervals, hidden, strict=True):
            spread = expansion.spread(weights[:, start : start + len(bounds)])
            counts = expansion.support
            histograms.append(Histogram(np.full(len(counts), j), counts, spread))
            start += len(bounds)
        return self.statistics(tile, histograms)

    def distances(self, parameters: Q, tile: CountTile, out: Floats) -> None:
        """Twice the log-ratio of the mass at the mean to that at the count."""
        centres = np.floor(parameters.means)
        columns = np.arange(len(self.columns))
        peaks = np.array([self.log_terms(parameters, x, columns)[k] for k, x in enumerate(centres)])
        peaks -= gammaln(centres + 1)
        exact = self.log_terms(parameters, tile.values, tile.owners) - tile.log_factorials
        table = np.zeros((len(out), tile.lookup.size - 1))
        table[:, : len(tile.values)] = 2 * np.maximum(peaks[:, tile.owners] - exact, 0)
        tile.lookup.add(table, out)

    def repaired(self, parameters: Q) -> Q:
        return type(parameters)(*(array.clip(RARE) for array in parameters.arrays().values()))

    def conditionals(self, parameters: Q, cells: Sequence[Numbers]) -> list[Conditional]:
        conditionals: list[Conditional] = []
        for j, column in enumerate(cells):
            rows = np.flatnonzero(column.incomplete)
            bounds = np.hstack(bounds_of(column, rows))
            limits, which = np.unique(bounds, axis=0, return_inverse=True)
            outcomes = []
            if len(rows):
                hidden = self._expand(parameters, j, limits)
                outcomes = [Outcomes(members, *hidden.within(i)) for i, members in groups(which)]
            conditionals.append(Counts(column, rows, outcomes))
        return conditionals
