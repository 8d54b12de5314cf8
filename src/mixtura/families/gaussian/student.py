"""Student's t distribution on an interval."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betaln, stdtr, stdtrit

from mixtura.arrays import Floats, Ints
from mixtura.families.gaussian.normal import TruncatedNormal

#: The least probability, so that an interval too far out still has a logarithm.
_LEAST = 1e-300
#: A wider log-normal has its mean, over three times its median, where few of its values are.
_WIDEST_LOG = 1.5


def widening(freedom: Floats | float) -> Floats | float:
    """A t's variance over its squared scale."""
    return 1 + 2 / (freedom - 2)


def mass(freedom: Floats, a: Floats, b: Floats) -> Floats:
    """P(a ≤ T ≤ b), from whichever tail is nearer."""
    upper = a > -b
    low, high = np.where(upper, -b, a), np.where(upper, -a, b)
    return np.maximum(stdtr(freedom, high) - stdtr(freedom, low), _LEAST)


@dataclass(frozen=True)
class TruncatedStudent:
    """location + scale × T for a ≤ T ≤ b, or its exponential."""

    location: Floats
    scale: Floats
    a: Floats
    b: Floats
    freedom: Floats
    logged: bool

    @classmethod
    def like(cls, normal: TruncatedNormal, freedom: Floats) -> Self:
        """With that normal's location, scale and limits."""
        each = np.broadcast_to(freedom, normal.a.shape)
        return cls(normal.location, normal.scale, normal.a, normal.b, each, normal.logged)

    def __getitem__(self, index: Ints | tuple[Ints, Ints]) -> Self:
        normal = TruncatedNormal(self.location, self.scale, self.a, self.b, self.logged)
        return self.like(normal[index], self.freedom[index])

    def mean(self) -> Floats:
        """exp(T) has no mean, so there a normal of the same variance, up to a limit, stands in."""
        nu, a, b = self.freedom, self.a, self.b
        if self.logged:
            wider = np.minimum(np.sqrt(widening(nu)), _WIDEST_LOG / self.scale)
            return TruncatedNormal(
                self.location, self.scale * wider, a / wider, b / wider, True
            ).mean()
        # The integral of t f(t) is −(ν + t²) f(t) / (ν − 1).
        at_a, at_b = (np.exp((1 - nu) / 2 * np.log1p(end * end / nu)) for end in (a, b))
        first = (at_a - at_b) * np.sqrt(nu) / (nu - 1) * np.exp(-betaln(nu / 2, 0.5))
        return self.location + self.scale * np.clip(first / mass(nu, a, b), a, b)

    def cdf(self, x: Floats) -> Floats:
        z = ((np.log(np.maximum(x, 1e-300)) if self.logged else x) - self.location) / self.scale
        below = mass(self.freedom, self.a, np.clip(z, self.a, self.b))
        return below / mass(self.freedom, self.a, self.b)

    def quantile(self, probability: Floats | float) -> Floats:
        nu, a, b = self.freedom, self.a, self.b
        upper = a > -b
        inside = np.where(upper, 1 - probability, probability) * mass(nu, a, b)
        # SciPy's inverse overflows in tails thinner than this.
        z = stdtrit(nu, (stdtr(nu, np.where(upper, -b, a)) + inside).clip(1e-100, 1 - 1e-16))
        x = self.location + self.scale * np.clip(np.where(upper, -z, z), a, b)
        return np.exp(np.minimum(x, 700)) if self.logged else x
