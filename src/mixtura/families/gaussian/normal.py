"""The normal distribution on an interval, in logarithms so that far tails stay exact."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.polynomial.chebyshev import cheb2poly, chebinterpolate
from scipy.special import erfcx, log_ndtr, ndtr, ndtri, ndtri_exp

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step
from mixtura.compute.simd import (
    LANES,
    exp,
    greater,
    lesser,
    load,
    log,
    padded,
    splat,
    store,
    total,
    where,
)

LOG_2PI = math.log(2 * math.pi)
_ROOT_2PI = math.sqrt(2 * math.pi)
#: Mills' ratio times 1 + z is nearly flat in (z − c) / (z + c). With this c, a polynomial of this
#: degree gives 14 digits (after Shepherd and Laframboise, 1981).
_MIDDLE, _DEGREE = 5.0, 21

#: The limits of distributions that are all whole.
_BELOW, _ABOVE = np.array(-np.inf), np.array(np.inf)


def _flattened_ratio(places: Any) -> Any:
    z = _MIDDLE * (1 + places) / (1 - places)
    return (1 + z) * erfcx(z / math.sqrt(2)) * _ROOT_2PI / 2


_SERIES = cheb2poly(chebinterpolate(_flattened_ratio, _DEGREE))


@step
def _mills_ratio(z: Any) -> Any:
    """Φ(−z) / φ(z) of a vector, for z ≥ 0. The even and the odd powers are summed side by side."""
    place = 1 - 2 * _MIDDLE / (z + _MIDDLE)
    square, even, odd = place * place, splat(0.0), splat(0.0)
    for power in range(_DEGREE, 0, -2):
        even, odd = even * square + _SERIES[power - 1], odd * square + _SERIES[power]
    return (even + place * odd) / (1 + z)


@step
def within(a: Any, b: Any) -> tuple[Any, Any, Any]:
    """Of vectors: ln P(a ≤ Z ≤ b), from whichever tail is nearer; and E[Z] and E[Z²] given that."""
    flipped = a > 0 - b
    low, high = where(flipped, 0 - b, a), where(flipped, 0 - a, b)
    # The mass and the densities at the ends are all divided by the density at the `top`.
    top = lesser(high, 0.0)
    at_low, at_high = exp((top - low) * (top + low) / 2), exp((top - high) * (top + high) / 2)
    tail = at_high * _mills_ratio(greater(high, 0 - high))
    mass = where(high < 0, tail, _ROOT_2PI - tail)
    if total(at_low):
        mass -= at_low * _mills_ratio(0 - low)
    mass = greater(1e-300, mass)
    first = lesser(greater((at_low - at_high) / mass, low), high)
    ends = where(at_low > 0, low * at_low, 0.0) - where(at_high > 0, high * at_high, 0.0)
    # Rounding, in a far or narrow interval, must not give a variance that no interval has.
    widest = lesser((high - low) * (high - low) / 4, 1.0)
    second = lesser(greater(1 + ends / mass, first * first), first * first + widest)
    return log(mass) - (top * top + LOG_2PI) / 2, where(flipped, 0 - first, first), second


@kernel
def _each_within(ends: Floats, out: Floats) -> None:
    for i in range(0, ends.shape[1], LANES):
        log_mass, first, second = within(load(ends, (0, i)), load(ends, (1, i)))
        store(out, (0, i), log_mass)
        store(out, (1, i), first)
        store(out, (2, i), second)


def mass_and_moments(a: Floats, b: Floats) -> Floats:
    """What `within` gives, along a new first axis."""
    size = math.prod(shape := np.broadcast(a, b).shape)
    ends, out = np.zeros((2, padded(size))), np.empty((3, padded(size)))
    ends[0, :size].reshape(shape)[...], ends[1, :size].reshape(shape)[...] = a, b
    _each_within(ends, out)
    return out[:, :size].reshape(3, *shape)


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
