"""The normal distribution on an interval, in logarithms so that far tails stay exact."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step

LOG_2PI = math.log(2 * math.pi)
_ROOT_HALF, _HALF_ROOT_2PI = math.sqrt(0.5), math.sqrt(math.pi / 2)
#: Further out Φ would soon underflow, and its asymptotic series is exact to 14 digits.
_FAR = -30.0

#: The limits of distributions that are all whole.
_BELOW, _ABOVE = np.array(-np.inf), np.array(np.inf)


@step
def _mills_ratio(z: float) -> float:
    """Φ(z) / φ(z) below `_FAR`, by its asymptotic series."""
    w = 1 / (z * z)
    return -(1 - w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w * (1 - 9 * w))))) / z


@step
def within(a: float, b: float) -> tuple[float, float, float]:
    """ln P(a ≤ Z ≤ b), from whichever tail is nearer; and E[Z] and E[Z²] given that."""
    low, high, sign = (-b, -a, -1.0) if a > -b else (a, b, 1.0)
    # The mass and the densities at the ends, all divided by e^scale.
    if high < _FAR:
        scale, at_low, at_high = -high * high / 2, math.exp((high - low) * (high + low) / 2), 1.0
        mass = _mills_ratio(high) - at_low * _mills_ratio(low)
    else:
        scale, at_low, at_high = 0.0, 0.0, math.exp(-high * high / 2)
        mass = _HALF_ROOT_2PI * math.erfc(-high * _ROOT_HALF)
        if low > -math.inf:
            at_low = math.exp(-low * low / 2)
            mass -= _HALF_ROOT_2PI * math.erfc(-low * _ROOT_HALF)
    mass = 1e-300 if mass < 1e-300 else mass
    first = min(max((at_low - at_high) / mass, low), high)
    second = 1 + ((low * at_low if at_low else 0.0) - (high * at_high if at_high else 0.0)) / mass
    # Rounding, in a far or narrow interval, must not give a variance that no interval has.
    second = min(max(second, first**2), first**2 + min(1.0, (high - low) ** 2 / 4))
    return scale + math.log(mass) - LOG_2PI / 2, sign * first, second


@kernel
def _each_within(ends: Floats, out: Floats) -> None:
    for i in range(ends.shape[1]):
        out[0, i], out[1, i], out[2, i] = within(ends[0, i], ends[1, i])


def mass_and_moments(a: Floats, b: Floats) -> Floats:
    """What `within` gives, along a new first axis."""
    ends = np.array(np.broadcast_arrays(a, b), dtype=float, order="C")
    out = np.empty((3, *ends.shape[1:]))
    _each_within(ends.reshape(2, -1), out.reshape(3, -1))
    return out


def log_mass(a: Floats, b: Floats) -> Floats:
    """ln P(a ≤ Z ≤ b)."""
    return mass_and_moments(a, b)[0]


def truncated_moments(a: Floats, b: Floats) -> Floats:
    """E[Z] and E[Z²] given a ≤ Z ≤ b, along a new first axis."""
    return mass_and_moments(a, b)[1:]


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
