"""Student's t distribution on an interval."""

from dataclasses import dataclass, replace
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
    """Student's t with the location, scale and limits of a normal, or its exponential."""

    normal: TruncatedNormal
    freedom: Floats  #: of a shape that broadcasts to the normal's

    def __getitem__(self, index: Ints | tuple[Ints, Ints]) -> Self:
        freedom = np.broadcast_to(self.freedom, self.normal.location.shape)
        return type(self)(self.normal[index], freedom[index])

    def mean(self) -> Floats:
        """exp(T) has no mean, so there a normal of the same variance, up to a limit, stands in."""
        normal, nu, a, b = self.normal, self.freedom, self.normal.a, self.normal.b
        if normal.logged:
            wider = np.minimum(np.sqrt(widening(nu)), _WIDEST_LOG / normal.scale)
            return replace(normal, scale=normal.scale * wider, a=a / wider, b=b / wider).mean()
        # The integral of t f(t) is −(ν + t²) f(t) / (ν − 1).
        at_a, at_b = (np.exp((1 - nu) / 2 * np.log1p(end * end / nu)) for end in (a, b))
        first = (at_a - at_b) * np.sqrt(nu) / (nu - 1) * np.exp(-betaln(nu / 2, 0.5))
        return normal.from_standard(np.clip(first / mass(nu, a, b), a, b))

    def cdf(self, x: Floats) -> Floats:
        nu, a, b = self.freedom, self.normal.a, self.normal.b
        return mass(nu, a, np.clip(self.normal.to_standard(x), a, b)) / mass(nu, a, b)

    def quantile(self, probability: Floats | float) -> Floats:
        nu, a, b = self.freedom, self.normal.a, self.normal.b
        upper = a > -b
        inside = np.where(upper, 1 - probability, probability) * mass(nu, a, b)
        # SciPy's inverse overflows in tails thinner than this.
        z = stdtrit(nu, (stdtr(nu, np.where(upper, -b, a)) + inside).clip(1e-100, 1 - 1e-16))
        return self.normal.from_standard(np.clip(np.where(upper, -z, z), a, b))
