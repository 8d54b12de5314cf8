"""Means and shares by cluster, as a pivot table of `clustered.csv` gives them.

Each row counts wholly in the cluster that it is assigned to. Outliers count too, unless they would
swamp a mean, as one mistyped cell can.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np

from mixtura.analysis.filling import completed_numbers
from mixtura.arrays import Bools, Floats, Ints
from mixtura.engine.prediction import Reading
from mixtura.families.base import share
from mixtura.table import Cells, Numbers, Table

#: Outliers swamp a cluster's mean if they move it by so many standard deviations of the other rows.
_SWAMPING = 0.5


class Totals(NamedTuple):
    """One column by cluster."""

    sums: Floats  #: (K, m): of the values, or of the rows at each of m levels
    bases: Floats  #: (K,): the rows whose cell is known

    @property
    def means(self) -> Floats:
        """(K + 1, m): in each cluster, then in all rows. NaN where no cell is known."""
        sums = np.vstack([self.sums, self.sums.sum(axis=0)])
        return share(sums, np.append(self.bases, self.bases.sum())[:, None], np.nan)


@dataclass(frozen=True)
class Census:
    cells: dict[str, Cells]
    labels: Ints
    weights: Floats  #: (n,), zero on the rows that are not counted
    n_clusters: int
    #: Cells that say "does not apply". They are missing to the model, but not in the file.
    skipped: dict[str, Bools] = field(default_factory=dict)
    _totals: dict[str, Totals] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, reading: Reading, labels: Ints, weights: Floats, outliers: Bools) -> Self:
        """Of the model's columns, with intervals at their expected values."""
        cells, completed = dict(reading.named_cells()), cache(lambda: completed_numbers(reading))
        numeric = {name: column for name, column in cells.items() if isinstance(column, Numbers)}
        for name, column in numeric.items():
            if column.bounds is not None:
                cells[name] = Numbers(np.where(column.intervals, completed()[name], column.values))
        skipped = _skipped(reading.table, cells)
        every = cls(cells, labels, weights, reading.model.n_clusters, skipped)
        ordinary = replace(every, weights=weights * ~outliers)
        if not (weights[outliers].any() and ordinary.weights.any()):
            return every
        for name in numeric:
            values = every.numbers(name)[every.known(name) & ~outliers]
            with np.errstate(all="ignore"):
                shifts = np.abs(every.totals(name).means - ordinary.totals(name).means)
            if len(values) and (shifts > _SWAMPING * values.std()).any():
                return ordinary
        return every

    @cached_property
    def sizes(self) -> Floats:
        return self._by_cluster(self.weights)

    def numbers(self, name: str) -> Floats:
        """A numeric column, (n,), with NaN where it is blank."""
        cells = self.cells[name]
        assert isinstance(cells, Numbers)
        return cells.values

    def known(self, name: str) -> Bools:
        """The rows in the base of a column's means and shares."""
        cells = self.cells[name]
        if isinstance(cells, Numbers):
            return ~cells.incomplete
        return ~cells.incomplete | self.skipped.get(name, False)

    def shares(self, rows: Bools) -> Floats:
        """The share of these rows, (K + 1,): in each cluster, then in the whole table."""
        return Totals(self._by_cluster(self.weights * rows)[:, None], self.sizes).means[:, 0]

    def totals(self, name: str) -> Totals:
        if name not in self._totals:
            cells, known, count = self.cells[name], self.known(name), self.n_clusters
            if isinstance(cells, Numbers):
                sums = self._by_cluster(self.weights * np.nan_to_num(cells.values))
            else:
                rows, width = ~cells.incomplete, len(cells.levels)
                places = self.labels[rows] * width + cells.codes[rows]
                sums = np.bincount(places, self.weights[rows], count * width).astype(float)
            bases = self._by_cluster(self.weights * known)
            self._totals[name] = Totals(sums.reshape(count, -1), bases)
        return self._totals[name]

    def _by_cluster(self, values: Floats) -> Floats:
        return np.bincount(self.labels, values, self.n_clusters).astype(float)


def _skipped(table: Table, names: Iterable[str]) -> dict[str, Bools]:
    names = [name for name in names if "skipped" in table.amendments(name)]
    written = table.select(names).as_written() if names else table
    return {n: table.categories(n).missing & ~written.categories(n).missing for n in names}
