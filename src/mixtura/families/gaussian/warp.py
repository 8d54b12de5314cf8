"""A smooth change of scale for columns that are flat, skewed or heavy-tailed.

Without it, several Gaussians would tile one such group. The sinh-arcsinh map (Jones and Pewsey,
2009) turns a normal distribution into all these shapes, but never into one with two modes, so it
cannot explain away real groups.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr
lazy from scipy.optimize import minimize

from mixtura.arrays import Floats, Ints
from mixtura.families.conditional import Law

#: The numbers that a warp takes from the data, beyond the Gaussian's own.
WARP_PARAMETERS = 4
_POINTS = 400
_FEWEST_ROWS = 80
#: The Jarque–Bera statistic below which a column is too near normal to gain from a warp.
_NEAR_NORMAL = 12

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_WEIGHTS /= _WEIGHTS.sum()


class Warp(NamedTuple):
    """x ↦ sinh(tail × arsinh((x − location) / spread) − skew), between `low` and `high`.

    Beyond the data it goes on straight, so that a new value just outside them is not absurd.
    """

    location: float
    spread: float
    tail: float
    skew: float
    low: float
    high: float
    slope_below: float
    slope_above: float

    def _angle(self, x: Floats) -> tuple[Floats, Floats]:
        z = (np.clip(x, self.low, self.high) - self.location) / self.spread
        return z, self.tail * np.arcsinh(z) - self.skew

    def forward(self, x: Floats) -> Floats:
        below, above = np.minimum(x - self.low, 0), np.maximum(x - self.high, 0)
        return np.sinh(self._angle(x)[1]) + self.slope_below * below + self.slope_above * above

    def slope(self, x: Floats) -> Floats:
        z, angle = self._angle(x)
        inside = np.cosh(angle) * self.tail / (self.spread * np.hypot(1, z))
        above = np.where(x > self.high, self.slope_above, inside)
        return np.where(x < self.low, self.slope_below, above)

    def backward(self, y: Floats) -> Floats:
        low, high = self.forward(np.array([self.low, self.high]))
        z = np.sinh((np.arcsinh(np.clip(y, low, high)) + self.skew) / self.tail)
        below, above = np.minimum(y - low, 0), np.maximum(y - high, 0)
        beyond = below / self.slope_below + above / self.slope_above
        return self.location + self.spread * z + beyond

    def moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The mean and variance, in the data's units, of normals on the warped scale."""
        values = self.backward(mean[:, None] + np.sqrt(variance)[:, None] * _NODES)
        centre = values @ _WEIGHTS
        return centre, (values - centre[:, None]) ** 2 @ _WEIGHTS


def fit_warp(values: Floats, weights: Floats, step: float) -> Warp | None:
    """The warp under which the whole column is likeliest as a standard normal, if it needs one."""
    n = len(values)
    centre, scale = values.mean(), values.std()
    if n < _FEWEST_ROWS or scale < 2 * step:
        return None
    standard = (values - centre) / scale
    if n / 6 * (np.mean(standard**3) ** 2 + (np.mean(standard**4) - 3) ** 2 / 4) < _NEAR_NORMAL:
        return None
    levels = (np.arange(_POINTS) + 0.5) / _POINTS
    points = np.quantile(standard, levels, method="inverted_cdf", weights=weights)
    # The least spread keeps the map from folding onto one repeated value.
    narrowest = max(2 * step / scale, 0.1 * np.median(np.abs(points - np.median(points))), 1e-4)
    bounds = [(-4, 4), (np.log(narrowest), np.log(10)), (np.log(0.15), np.log(8)), (-4, 4)]
    start = [np.median(points), 0, 0, 0]
    best = minimize(_cost, start, (points,), jac=True, bounds=bounds, tol=1e-9).x
    shape = centre + scale * best[0], scale * np.exp(best[1]), np.exp(best[2]), best[3]
    ends = np.array([values.min(), values.max()])
    slopes = np.minimum(Warp(*shape, *ends, 1, 1).slope(ends), 1 / scale)  # type: ignore[call-arg]
    return Warp._make(map(float, (*shape, *ends, *slopes)))


def _cost(parameters: Floats, points: Floats) -> tuple[float, Floats]:
    """Minus the mean log-density, and its gradient in location, ln spread, ln tail and skew."""
    location, log_spread, log_tail, skew = parameters
    spread, tail = np.exp(log_spread), np.exp(log_tail)
    z = (points - location) / spread
    turned = tail * np.arcsinh(z)
    sinh, cosh = np.sinh(turned - skew), np.cosh(turned - skew)
    cost = np.mean(sinh**2 / 2 - np.log(cosh) + np.log1p(z**2) / 2) + log_spread - log_tail
    by_angle = sinh * cosh - sinh / cosh
    by_z = by_angle * tail / np.hypot(1, z) + z / (1 + z**2)
    gradient = [-by_z / spread, 1 - by_z * z, by_angle * turned - 1, -by_angle]
    return float(cost), np.mean(gradient, axis=1)


@dataclass(frozen=True)
class Warped:
    """Distributions on a warped scale, seen in the data's units."""

    law: Law
    #: From the data's units to the law's scale, and back.
    forward: Callable[[Floats], Floats]
    backward: Callable[[Floats], Floats]

    def __getitem__(self, index: Ints | tuple[Ints, Ints]) -> Self:
        return replace(self, law=self.law[index])

    def mean(self) -> Floats:
        terms = (w * self.quantile(ndtr(node)) for node, w in zip(_NODES, _WEIGHTS, strict=True))
        return sum(terms, np.zeros(1))

    def cdf(self, x: Floats) -> Floats:
        return self.law.cdf(self.forward(x))

    def quantile(self, probability: Floats | float) -> Floats:
        return self.backward(self.law.quantile(probability))
