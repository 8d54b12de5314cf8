"""The started logarithm, ln(y + start), of counts and amounts that have zeros (Tukey, 1977)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.families.gaussian.columns import Gaussian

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

    def to_normal(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(values + self.start, 0))

    def from_normal(self, values: Floats) -> Floats:
        return np.exp(values.clip(max=700)) - self.start

    def log_slope(self, values: Floats) -> Floats:
        return -self.to_normal(values)


def start_for(values: Floats) -> float:
    """To one digit, since the slopes' scale is named by it."""
    positive = values[values > 0]
    return float(f"{np.quantile(positive, _LOW):.1g}") if len(positive) else 1.0
