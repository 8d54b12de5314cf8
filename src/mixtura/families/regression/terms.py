"""What a regression's coefficients multiply."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from mixtura.arrays import Bools, Floats
from mixtura.families.base import Column
from mixtura.families.regression.logarithms import Logarithms, axes_of, entered
from mixtura.table.arranged import Axis

MAX_DEGREE = 8


class _Regressor(NamedTuple):
    """A power or a wave of the time (source 0), or a power of a term (from source 1 on)."""

    name: str
    source: int
    axis: Axis
    power: int = 0
    #: Of the time in its own unit.
    wave: Callable[[Floats], Floats] | None = None

    @classmethod
    def of(cls, source: int, axis: Axis, power: int) -> _Regressor:
        name = ("intercept", axis.name, f"{axis.name}^{power}")[min(power, 2)]
        return cls(name, source, axis, power)

    def values(self, sources: Floats) -> Floats:
        scaled = sources[:, self.source]
        if self.wave:
            return self.wave(self.axis.unscaled(scaled))
        # Products are several times as fast as a power.
        return reduce(np.multiply, [scaled] * self.power, np.ones(len(scaled)))


def _wave(function: np.ufunc, period: float, times: Floats) -> Floats:
    return np.asarray(function(2 * np.pi * times / period))


@dataclass(frozen=True)
class Terms(Column):
    """The coefficients are of the powers of time from 0 to `degree`, of any cycles and squares, and
    last of the `terms`."""

    time: Axis | None
    degree: int
    #: The last `n_shared` have the same slopes in all clusters.
    terms: tuple[Axis, ...]
    n_shared: int
    _: KW_ONLY
    logs: Logarithms = ()
    #: The places of the terms whose squares enter too.
    squared: tuple[int, ...] = ()
    #: Of cycles in time, each of which adds a cosine and a sine.
    periods: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        possible = (
            0 <= self.degree <= MAX_DEGREE * bool(self.time),
            0 <= self.n_shared <= len(self.terms),
            len(self.logs) in (0, len(self.terms)),
            {*self.squared} <= {*range(len(self.terms) - self.n_shared)},
            all(period > 0 and self.degree for period in self.periods),
        )
        if not all(possible):
            raise ValueError(f'column "{self.name}" has impossible terms')

    def _regressors(self) -> list[_Regressor]:
        time, axes = self.time or Axis("", 0, 1, 1), axes_of(self.terms, self.logs)
        powers = [_Regressor.of(0, time, power) for power in range(1 + self.degree)]
        cycles = [
            _Regressor(f"{f.__name__}(2π {time.name}/{p:g})", 0, time, wave=partial(_wave, f, p))
            for p in self.periods
            for f in (np.cos, np.sin)
        ]
        squares = (_Regressor.of(1 + j, axes[j], 2) for j in self.squared)
        plain = (_Regressor.of(source, axis, 1) for source, axis in enumerate(axes, 1))
        return [*powers, *cycles, *squares, *plain]

    @property
    def n_leading(self) -> int:
        """The coefficients before those of the `terms`."""
        return 1 + self.degree + 2 * len(self.periods) + len(self.squared)

    @property
    def n_terms(self) -> int:
        return self.n_leading + len(self.terms)

    @property
    def n_own(self) -> int:
        """The first coefficients, which each cluster has for itself."""
        return self.n_terms - self.n_shared

    @property
    def term_names(self) -> list[str]:
        return [regressor.name for regressor in self._regressors()]

    @property
    def cyclic(self) -> Bools:
        return np.array([regressor.wave is not None for regressor in self._regressors()])

    @cached_property
    def reaches(self) -> Floats:
        """The greatest size of what each coefficient multiplies, (p,)."""
        return np.array([r.axis.reach**r.power for r in self._regressors()])

    @property
    def to_units(self) -> Floats:
        """Coefficients times this, (p, p), are those of the terms in their own units."""
        regressors, matrix = self._regressors(), np.eye(self.n_terms)
        places = {(r.source, r.power): j for j, r in enumerate(regressors) if r.power}
        for (source, power), j in places.items():
            axis = regressors[j].axis
            lower = [0, *(places[source, n] for n in range(1, power + 1))]
            matrix[j, lower] = ((Polynomial([-axis.centre, 1]) / axis.scale) ** power).coef
        return matrix

    def expanded(self, design: Floats) -> Floats:
        """From the time and the other terms, (n, 1 + terms), to what the coefficients multiply,
        (n, p). The logarithm of a value that has none is NaN."""
        sources = entered(design, (None, *self.logs) if self.logs else ())
        leading = [r.values(sources) for r in self._regressors()[: self.n_leading]]
        return np.column_stack([*leading, sources[:, 1:]])
