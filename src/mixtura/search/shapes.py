"""The shapes that clusters may take: which ones a search tries on a table."""

import math
from functools import lru_cache
from typing import NamedTuple, Self

from mixtura.families.structure import EEE, EEI, VEE, VEI, VVI, VVV, Structure
from mixtura.spec.spec import ModelSpec

#: Degrees of freedom of heavy tails: the fewest at which a t still has a kurtosis.
_HEAVY = 5.0
#: Floors under the variance in any direction, as shares of the columns' own. They keep clusters
#: from following a near-exact relation between columns. Thin groups need none, so they compete.
_LOW_FLOOR, _HIGH_FLOOR = 0.02, 0.1
#: The most columns on which the automatic search tries a full matrix. Their M steps cost the cube
#: of the columns, and all but these two need eigenvectors or inner iterations.
_WIDEST, _USUAL_WIDTH = {EEE: 250, VVV: 120}, 60
#: From so many columns on, a search at full width is slower and less often right.
WIDE = 60
#: The numbers of factors to choose from.
FACTORS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
#: The automatic search stops at this many, for time's sake.
MOST_FACTORS = 6


class Shape(NamedTuple):
    """A structure, and the fields of `Constraints` that go with it."""

    structure: Structure
    tails: float = math.inf
    shrink: bool = False
    floor: float = 0.0
    trait: bool = False

    @lru_cache(maxsize=4096)  # noqa: B019
    def simplest(self, count: int, d: int) -> Self:
        """The first shape that means the same with one cluster or one column."""
        structure = self.structure.simplest(count, d)
        floor = self.floor * structure.correlated
        return self._replace(structure=structure, shrink=self.shrink and count > 1, floor=floor)


def factor_structures(factors: int) -> tuple[Structure, Structure]:
    return Structure.parse(f"EF{factors}"), Structure.parse(f"VF{factors}")


def shared_factors(d: int) -> list[Shape]:
    """Ever fuller covariances that all clusters share, at a cost that grows only with d columns."""
    counts = (q for q in (MOST_FACTORS, FACTORS[-1]) if q <= d // 3)
    return [Shape(factor_structures(q)[0], floor=_LOW_FLOOR) for q in counts]


def freedom(n: float, d: int) -> float:
    """A t's likelihood has no maximum if more than ν / (ν + d) of the rows can sit on the means
    (Kent and Tyler, 1991). So in a wide table ν leaves room for twice the usual counts."""
    return max(_HEAVY, float(round(20 * d / n)))


def as_named(model: ModelSpec, factors: int, heavy: float) -> list[Shape]:
    """For plain maximum likelihood. The best number of factors for one cluster is an upper guess,
    since it spends some on the differences between clusters."""
    fewer = [q for q in FACTORS if q <= factors]
    rungs = fewer[-2:] if model.automatic else FACTORS[: len(fewer) + 1 if fewer else 0]
    structures = [*model.structures, *(*factor_structures(q) for q in rungs)]
    return [Shape(s, heavy if model.tails == "heavy" else math.inf) for s in structures]


def searched(tails: str, heavy: float) -> list[Shape]:
    """The shapes whose fits become candidates. Each is wrong about real groups in its own way."""
    nu = math.inf if tails == "normal" else heavy
    return [Shape(VVI, nu, True), Shape(EEE, nu), Shape(VVV, nu, True, _LOW_FLOOR)]


def describing(tails: str, factors: int, heavy: float) -> list[Shape]:
    """The shapes among which the model of a chosen partition is found."""
    nu = math.inf if tails == "normal" else heavy
    shapes = [*searched(tails, heavy), Shape(VEI, nu), Shape(VEE, nu), Shape(VVV, nu, True)]
    normal = [Shape(EEI), Shape(VVI, shrink=True), Shape(EEE), Shape(VVV, shrink=True)]
    if factors:
        shared, varying = factor_structures(factors)
        shapes += [Shape(shared, nu, floor=_LOW_FLOOR), Shape(varying, nu, floor=_HIGH_FLOOR)]
        normal.append(Shape(shared))
    return shapes + [shape for shape in normal if tails != "heavy" and shape not in shapes]


def affordable(structure: Structure, d: int) -> bool:
    cheap = structure.factors or not structure.correlated
    return bool(cheap or d <= _WIDEST.get(structure, _USUAL_WIDTH))
