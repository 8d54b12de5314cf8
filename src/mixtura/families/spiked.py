"""The `spiked` family: one repeated value, such as a default or a cap, or else normal."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mixtura.arrays import Floats
from mixtura.families.base import Entry
from mixtura.families.numeric import FEW_VALUES, exact_values, representative
from mixtura.families.piled import Piled, ends_abruptly
from mixtura.table import Table
from mixtura.table.cells import Numbers

#: Of the cells, and in number, that must hold the spike.
_LEAST_SHARE, _FEWEST = 0.05, 10


@dataclass(frozen=True)
class Spiked(Piled):
    family = "spiked"
    mixtcomp_names = ()

    @classmethod
    def suits(cls, table: Table, name: str) -> bool:
        if not (cls.holds(table, name) and super().suits(table, name)):
            return False
        values = exact_values(table.numbers(name))
        least, ordered = max(math.ceil(_LEAST_SHARE * len(values)), _FEWEST), np.sort(values)
        if not np.count_nonzero(ordered[least - 1 :] == ordered[: 1 - least]):
            return False
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) <= FEW_VALUES:
            return False
        second, first = np.sort(counts)[-2:]
        # Zeros below positive amounts have a family of their own.
        amounts = counts[0] == first and distinct[0] == 0
        return bool(first >= 3 * second) and not amounts

    @classmethod
    def learn(cls, table: Table, name: str, weights: Floats | None, settings: str) -> Self:
        values, weights = cls.known(table, name, weights)
        distinct, which = np.unique(values, return_inverse=True)
        spike = float(distinct[np.bincount(which, weights).argmax()])
        others = (values != spike) | (len(distinct) == 1)
        column = cls.measure(name, values[others], weights[others], censored=True)
        gap = max(values[others].min() - spike, spike - values[others].max())
        at_limit = 0 < gap < column.scale or ends_abruptly(values[others], spike)
        return replace(column, spike=spike, at_limit=bool(at_limit))

    def features(self, cells: Numbers) -> Floats:
        """Unless it is a limit, the spike says nothing of how large the value would be."""
        values = representative(cells)
        return np.where((values == self.spike) & (not self.at_limit), np.nan, values)[:, None]

    def log_resolution(self, cells: Numbers) -> Floats:
        return np.where(cells.values == self.spike, 0, super().log_resolution(cells))

    def mass_entries(self, masses: Floats, rest: Mapping[str, Floats]) -> Iterator[Entry]:
        yield Entry(self.name, "spike", np.full(len(masses), self.spike))
        yield Entry(self.name, "spike_probability", masses)
        for name in ("mean", "sd"):
            yield Entry(self.name, f"other_{name}", rest[name])
