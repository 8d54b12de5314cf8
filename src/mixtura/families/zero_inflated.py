"""The `zero_inflated` family: amounts that are exactly zero, or else log-normal."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.families.base import Entry
from mixtura.families.gaussian.columns import LogNormal
from mixtura.families.numeric import representative
from mixtura.families.piled import Piled, ends_abruptly
from mixtura.table import Table
from mixtura.table.cells import Numbers


@dataclass(frozen=True)
class ZeroInflated(Piled, LogNormal):
    family = "zero_inflated"
    support = "zero or a positive number"

    @classmethod
    def suits(cls, table: Table, name: str) -> bool:
        zeros = table.kind(name) == "number" and bool(table.numbers(name).extent[0] == 0)
        return zeros and super().suits(table, name)

    @classmethod
    def allows(cls, values: Floats) -> Bools:
        return values >= 0

    @classmethod
    def learn(cls, table: Table, name: str, weights: Floats | None, settings: str) -> Self:
        values, weights = cls.known(table, name, weights)
        # The limit of `>0` is the least positive float, and no amount.
        positive = values > 1e-300
        if not positive.any():
            return cls.measure(name, np.ones(1), np.ones(1), censored=True)
        column = cls.measure(name, values[positive], weights[positive], censored=True)
        return replace(column, at_limit=ends_abruptly(values[positive], 0))

    def features(self, cells: Numbers) -> Floats:
        """A zero says little of how large the amount would be."""
        values = representative(cells)
        return self.to_normal(np.where(values > 1e-300, values, np.nan))[:, None]

    def log_resolution(self, cells: Numbers) -> Floats:
        return np.where(cells.values > 0, math.log(self.step), 0)

    def mass_entries(self, masses: Floats, rest: Mapping[str, Floats]) -> Iterator[Entry]:
        yield Entry(self.name, "zero_probability", masses)
        for name in ("median", "log_mean", "log_sd"):
            yield Entry(self.name, f"positive_{name}", rest[name])
