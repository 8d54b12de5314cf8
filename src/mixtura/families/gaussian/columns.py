"""The `gaussian` and `lognormal` families, which share a block."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.errors import InputError
from mixtura.families.base import Entry
from mixtura.families.conditional import Law
from mixtura.families.gaussian.normal import TruncatedNormal
from mixtura.families.gaussian.student import TruncatedStudent
from mixtura.families.gaussian.warp import WARP_PARAMETERS, Warp, Warped, fit_warp
from mixtura.families.numeric import (
    LARGEST,
    NumericColumn,
    PositiveColumn,
    bounds_of,
    few_whole_values,
    recording_step,
    representative,
)
from mixtura.table import Table
from mixtura.table.cells import Numbers


@dataclass(frozen=True)
class Gaussian(NumericColumn):
    """`centre`, `scale` and `floor` are on the scale where the column is normal."""

    centre: float
    scale: float
    #: The step that the column is recorded in.
    step: float
    #: The least variance, step² / 2π: there, one recorded value has probability 1.
    floor: float
    #: Whether some cells are intervals, which keeps the column out of the covariance structure.
    censored: bool
    #: The fields of a `Warp`, or none.
    warp: tuple[float, ...] = ()

    family = "gaussian"
    mixtcomp_names: ClassVar[tuple[str, ...]] = ("Gaussian", "Gaussian_sjk")
    support = "a number of a usable size"
    logged: ClassVar[bool] = False

    def __post_init__(self) -> None:
        whole_warp = len(self.warp) in (0, len(Warp._fields))
        if min(self.scale, self.step, self.floor) <= 0 or not whole_warp:
            raise ValueError(f'column "{self.name}" has an impossible scale')

    @classmethod
    def suits(cls, table: Table, name: str) -> bool:
        kind = table.kind(name)
        return kind == "date" or (kind == "number" and not few_whole_values(table.numbers(name)))

    @classmethod
    def allows(cls, values: Floats) -> Bools:
        return ~np.isnan(values)

    @classmethod
    def learn(cls, table: Table, name: str, weights: Floats | None, settings: str) -> Self:
        values, weights = cls.known(table, name, weights)
        if 0 < np.ptp(values) < 1e10 / LARGEST and np.abs(values).max() > 1e-300:
            raise InputError(
                f'{table.source}, column "{name}": the values are too small to '
                "square. Use another unit."
            )
        cells = cls.supported(table.numbers(name))[0]
        censored = cells.bounds is not None and bool(cells.intervals.any())
        return cls.measure(name, values, weights, censored)

    @classmethod
    def measure(cls, name: str, values: Floats, weights: Floats, censored: bool) -> Self:
        step = max(recording_step(values), 1e-140)
        return cls(name, 0.0, 1.0, step, 1.0, censored)._placed(values, weights)

    def _placed(self, values: Floats, weights: Floats) -> Self:
        """This column, with the centre, scale and floor of these values on the normal scale."""
        bent = self.logged or self.warped
        log_slope = self.log_slope(np.median(values, keepdims=True)) if bent else None
        step = self.step if log_slope is None else self.step * math.exp(log_slope[0])
        floor, normal = max(step, 1e-140) ** 2 / (2 * math.pi), self.to_normal(values)
        total = weights.sum()
        centre = float((normal * weights).sum() / total)
        variance = max(float(((normal - centre) ** 2 * weights).sum() / total), 2 * floor)
        return replace(self, centre=centre, scale=math.sqrt(variance), floor=floor)

    def variants(self, table: Table, weights: Floats | None) -> list[Self]:
        if self.logged or self.censored:
            return []
        values, weights = self.known(table, self.name, weights)
        warp = fit_warp(values, weights, self.step)
        return [replace(self, warp=tuple(warp))._placed(values, weights)] if warp else []

    def unstretched(self, table: Table) -> Self:
        plain = self.learn(table, self.name, None, "") if self.warp else self
        return replace(plain, pooled=self.pooled, weight=self.weight)

    @property
    def limited(self) -> bool:
        return self.censored and not self.lumpy

    @property
    def remarks(self) -> list[str]:
        stretched = "Too flat, skewed or long-tailed to be normal, so modelled on a stretched scale"
        return [stretched] if self.warp else []

    @property
    def warped(self) -> bool:
        """Whether it is transformed to be normal, other than by the plain logarithm."""
        return bool(self.warp)

    @property
    def n_parameters(self) -> int:
        """The number of parameters that all clusters share."""
        return WARP_PARAMETERS if self.warp else 0

    def to_normal(self, values: Floats) -> Floats:
        return Warp(*self.warp).forward(values) if self.warp else values

    def from_normal(self, values: Floats) -> Floats:
        return Warp(*self.warp).backward(values) if self.warp else values

    def log_slope(self, values: Floats) -> Floats | None:
        """ln of the derivative of `to_normal`; None if that changes nothing."""
        return np.log(Warp(*self.warp).slope(values)) if self.warp else None

    def law(
        self, mean: Floats, variance: Floats, lower: Floats, upper: Floats, freedom: Floats | None
    ) -> Law:
        """Normals with these moments, between limits in the data's units.

        With `freedom` they are Student's t, and `variance` is the squared scale.
        """
        limits = self.to_normal(lower), self.to_normal(upper)
        normal = TruncatedNormal.of(mean, variance, *limits, self.logged)
        law: Law = normal if freedom is None else TruncatedStudent(normal, freedom)
        return Warped(law, self.to_normal, self.from_normal) if self.warped else law

    def entries(self, mean: Floats, variance: Floats) -> Iterator[Entry]:
        """The parameters to show, from each cluster's moments on the normal scale."""
        if self.logged or self.warp:
            prefix = "log" if self.logged else "warped"
            yield Entry(self.name, "median", self.from_normal(mean))
            yield Entry(self.name, f"{prefix}_mean", mean)
            yield Entry(self.name, f"{prefix}_sd", np.sqrt(variance))
        mean, variance = self.moments(mean, variance)
        yield Entry(self.name, "mean", mean)
        yield Entry(self.name, "sd", np.sqrt(variance))

    def moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Moments on the normal scale, turned into the data's units."""
        return Warp(*self.warp).moments(mean, variance) if self.warp else (mean, variance)

    def features(self, cells: Numbers) -> Floats:
        return self.to_normal(representative(cells))[:, None]

    def bounds(self, cells: Numbers) -> Floats:
        """The least and the greatest value that each cell may stand for, (n, 2)."""
        lower, upper = bounds_of(cells, np.arange(len(cells)))
        return np.where(cells.incomplete[:, None], np.hstack([lower, upper]), cells.values[:, None])

    def log_resolution(self, cells: Numbers) -> Floats:
        return np.where(cells.incomplete, 0, math.log(self.step))


@dataclass(frozen=True)
class LogNormal(PositiveColumn, Gaussian):
    family = "lognormal"
    mixtcomp_names = ()
    support = "a positive number"
    logged = True

    @classmethod
    def suits(cls, table: Table, name: str) -> bool:
        if not (cls.holds(table, name) and super().suits(table, name)):
            return False
        # On values of only a few steps a density is no probability, and a logarithm turns the
        # steps between them into gaps. The least gap in a small sample need not be such a step.
        values = cls.known(table, name, None)[0]
        if not len(positive := values[values > 0]):
            return False
        steps = positive / recording_step(positive)
        stepped = np.mean(np.abs(steps - np.rint(steps)) < 0.01) > 0.5
        return not stepped or bool(np.quantile(steps, 0.1) > 2.5)

    def to_normal(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(values, 0))

    def from_normal(self, values: Floats) -> Floats:
        # A draw from heavy tails may overflow.
        return np.exp(values.clip(-700, 700))

    def log_slope(self, values: Floats) -> Floats:
        return -self.to_normal(values)

    def moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        expected = np.exp(np.minimum(mean + variance / 2, 300))
        return expected, np.expm1(np.minimum(variance, 100)) * expected**2
