"""Means and shares by cluster, as a pivot table of `clustered.csv` gives them.

Each row counts wholly in the cluster that it is assigned to. Outliers count too, unless they would
swamp a mean, as one mistyped cell can.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mixtura.analysis.filling import completed_numbers
from mixtura.arrays import Bools, Floats, Ints
from mixtura.engine.prediction import Reading
from mixtura.families.base import share
from mixtura.table import Cells, Numbers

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
    reading: Reading
    labels: Ints
    weights: Floats  #: (n,), zero on the rows that are not counted
    _totals: dict[str, Totals] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, reading: Reading, labels: Ints, weights: Floats, outliers: Bools) -> Self:
        every, ordinary = cls(reading, labels, weights), cls(reading, labels, weights * ~outliers)
        if not (weights[outliers].any() and ordinary.weights.any()):
            return every
        for name in (name for name, cells in every.cells.items() if isinstance(cells, Numbers)):
            values = every.numbers(name)[every.known(name) & ~outliers]
            with np.errstate(all="ignore"):
                shifts = np.abs(every.totals(name).means - ordinary.totals(name).means)
            if len(values) and (shifts > _SWAMPING * values.std()).any():
                return ordinary
        return every

    @cached_property
    def sizes(self) -> Floats:
        return self._by_cluster(self.weights)

    @cached_property
    def cells(self) -> dict[str, Cells]:
        return dict(self.reading.named_cells())

    @cached_property
    def skipped(self) -> dict[str, Bools]:
        """Cells that say "does not apply". They are missing to the model, but not in the file."""
        table = self.reading.table
        names = [name for name in self.cells if "skipped" in table.amendments(name)]
        written = table.select(names).as_written() if names else table
        return {n: table.categories(n).missing & ~written.categories(n).missing for n in names}

    @cached_property
    def _completed(self) -> dict[str, Floats]:
        return completed_numbers(self.reading)

    def numbers(self, name: str) -> Floats:
        """A numeric column, (n,), with NaN where it is blank and intervals at their means."""
        cells = self.cells[name]
        assert isinstance(cells, Numbers)
        if cells.bounds is None:
            return cells.values
        return np.where(cells.intervals, self._completed[name], cells.values)

    def known(self, name: str) -> Bools:
        """The rows in the base of a column's means and shares."""
        if isinstance(self.cells[name], Numbers):
            return ~np.isnan(self.numbers(name))
        return ~self.cells[name].incomplete | self.skipped.get(name, False)

    def totals(self, name: str) -> Totals:
        if name not in self._totals:
            cells, known, count = self.cells[name], self.known(name), len(self.sizes)
            if isinstance(cells, Numbers):
                sums = self._by_cluster(self.weights * np.nan_to_num(self.numbers(name)))
            else:
                rows, width = ~cells.incomplete, len(cells.levels)
                places = self.labels[rows] * width + cells.codes[rows]
                sums = np.bincount(places, self.weights[rows], count * width).astype(float)
            bases = self._by_cluster(self.weights * known)
            self._totals[name] = Totals(sums.reshape(count, -1), bases)
        return self._totals[name]

    def _by_cluster(self, values: Floats) -> Floats:
        return np.bincount(self.labels, values, self.reading.model.n_clusters).astype(float)
