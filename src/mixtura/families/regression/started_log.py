"""The started logarithm, ln(y + start), of counts and amounts that have zeros (Tukey, 1977)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.families.gaussian.columns import Gaussian
from mixtura.table import Table

#: The start is this quantile of the positive values, so that zeros lie near the least of them.
_LOW = 0.05


@dataclass(frozen=True)
class StartedLog(Gaussian):
    """Only a regression's response has this family."""

    start: float = 1.0

    family = "started_log_linear"
    support = "a number of at least 0"
    warped = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.start > 0:
            raise ValueError(f'column "{self.name}" has an impossible start')

    @classmethod
    def allows(cls, values: Floats) -> Bools:
        return values >= 0

    @classmethod
    def measure(cls, name: str, values: Floats, weights: Floats, censored: bool) -> Self:
        column = super().measure(name, values, weights, censored)
        return replace(column, start=start_for(values))._placed(values, weights)

    def milder(self, table: Table) -> Self:
        """Started at the mean. That bends much as a root does, and suits scores whose variance
        grows in step with their level."""
        values, weights = self.known(table, self.name, None)
        return replace(self, start=_one_digit(float(values.mean())))._placed(values, weights)

    def to_normal(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(values + self.start, 0))

    def from_normal(self, values: Floats) -> Floats:
        return np.exp(values.clip(max=700)) - self.start

    def log_slope(self, values: Floats) -> Floats:
        return -self.to_normal(values)


def _one_digit(start: float) -> float:
    """The slopes' scale is named by it."""
    return float(f"{start:.1g}")


def start_for(values: Floats) -> float:
    positive = values[values > 0]
    return _one_digit(float(np.quantile(positive, _LOW))) if len(positive) else 1.0
