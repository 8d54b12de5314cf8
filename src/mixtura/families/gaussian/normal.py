"""The normal distribution on an interval, in logarithms so that far tails stay exact."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from mixtura.arrays import Floats, Ints

LOG_2PI = math.log(2 * math.pi)


#: The limits of distributions that are all whole.
_BELOW, _ABOVE = np.array(-np.inf), np.array(np.inf)


def log_mass(a: Floats, b: Floats) -> Floats:
    """ln P(a ≤ Z ≤ b), from whichever tail is nearer."""
    upper = a > -b
    low, high = log_ndtr(np.where(upper, -b, a)), log_ndtr(np.where(upper, -a, b))
    return high + np.log(np.maximum(-np.expm1(low - high), 1e-300))


def truncated_moments(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """E[Z] and E[Z²] given a ≤ Z ≤ b."""
    scale = log_mass(a, b) + LOG_2PI / 2
    at_a, at_b = (np.exp(np.minimum(-end * end / 2 - scale, 300)) for end in (a, b))
    first = np.clip(at_a - at_b, a, b)
    second = 1 + np.where(at_a > 0, a, 0) * at_a - np.where(at_b > 0, b, 0) * at_b
    # Rounding, in a far or narrow interval, must not give a variance that no interval has.
    return first, np.clip(second, first**2, first**2 + np.minimum(1, (b - a) ** 2 / 4))


@dataclass(frozen=True)
class TruncatedNormal:
    """location + scale × Z for a ≤ Z ≤ b, or its exponential."""

    location: Floats
    scale: Floats
    a: Floats
    b: Floats
    logged: bool

    @classmethod
    def of(cls, mean: Floats, variance: Floats, lower: Floats, upper: Floats, logged: bool) -> Self:
        """From limits on the normal's own scale."""
        scale = np.sqrt(variance)
        if np.isneginf(lower).all() and np.isposinf(upper).all():
            mean, scale, _ = np.broadcast_arrays(mean, scale, lower)
            return cls(mean, scale, _BELOW, _ABOVE, logged)
        a, b = (lower - mean) / scale, (upper - mean) / scale
        return cls(np.broadcast_to(mean, a.shape), np.broadcast_to(scale, a.shape), a, b, logged)

    def __getitem__(self, index: Ints | tuple[Ints, Ints]) -> Self:
        ends = (self.a, self.b) if self._free else (self.a[index], self.b[index])
        return type(self)(self.location[index], self.scale[index], *ends, self.logged)

    @property
    def _free(self) -> bool:
        return not self.a.ndim

    def log_mass(self) -> Floats:
        return np.broadcast_to(log_mass(self.a, self.b), self.location.shape)

    def mean(self) -> Floats:
        if not self.logged:
            shift = 0 if self._free else truncated_moments(self.a, self.b)[0]
            return self.location + self.scale * shift
        tilt: Floats | int = 0
        if not self._free:
            tilt = log_mass(self.a - self.scale, self.b - self.scale) - self.log_mass()
        return np.exp(np.minimum(self.location + self.scale**2 / 2 + tilt, 700))

    def to_standard(self, x: Floats) -> Floats:
        return ((np.log(np.maximum(x, 1e-300)) if self.logged else x) - self.location) / self.scale

    def from_standard(self, z: Floats) -> Floats:
        x = self.location + self.scale * z
        return np.exp(np.minimum(x, 700)) if self.logged else x

    def cdf(self, x: Floats) -> Floats:
        z = self.to_standard(x)
        if self._free:
            return ndtr(z)
        return np.exp(log_mass(self.a, np.clip(z, self.a, self.b)) - self.log_mass())

    def quantile(self, probability: Floats | float) -> Floats:
        if self._free:
            return self.from_standard(ndtri(probability))
        upper = self.a > -self.b
        outside = log_ndtr(np.where(upper, -self.b, self.a))
        inside = np.log(np.maximum(np.where(upper, 1 - probability, probability), 1e-300))
        z = ndtri_exp(np.minimum(np.logaddexp(outside, inside + self.log_mass()), -1e-300))
        return self.from_standard(np.clip(np.where(upper, -z, z), self.a, self.b))
