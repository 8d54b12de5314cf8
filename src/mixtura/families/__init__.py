"""The distributions that a column can have within a cluster: one module each, listed here."""

from collections.abc import Sequence
from typing import Any

from mixtura.families.base import Block, Column, Constraints
from mixtura.families.categorical import Categorical, CategoricalBlock
from mixtura.families.choices import Choices, ChoicesBlock
from mixtura.families.curve.block import CurveBlock
from mixtura.families.curve.column import Curve
from mixtura.families.gaussian.columns import Gaussian, LogNormal
from mixtura.families.gaussian.correlated import CorrelatedBlock
from mixtura.families.multinomial import Multinomial, MultinomialBlock
from mixtura.families.negative_binomial import NegativeBinomial, NegativeBinomialBlock
from mixtura.families.ordinal.block import OrdinalBlock
from mixtura.families.ordinal.column import Ordinal
from mixtura.families.point_mass import PointMassBlock
from mixtura.families.poisson import Poisson, PoissonBlock
from mixtura.families.pooled import Pooled
from mixtura.families.ranking.block import RankingBlock
from mixtura.families.ranking.column import Ranking
from mixtura.families.regression.columns import (
    Linear,
    Logistic,
    LogLinear,
    PoissonRegression,
    StartedLogLinear,
)
from mixtura.families.regression.generalized import LogisticBlock, PoissonRegressionBlock
from mixtura.families.regression.mixed import MixedBlock
from mixtura.families.regression.two_part import TwoPart, TwoPartBlock
from mixtura.families.spiked import Spiked
from mixtura.families.weibull import Weibull, WeibullBlock
from mixtura.families.weighted import Weighted
from mixtura.families.zero_inflated import ZeroInflated

#: By name, plainest first: the automatic choice takes a later one only when it clearly fits better.
FAMILIES: dict[str, type[Column]] = {}
_BLOCKS: dict[str, type[Block[Any, Any]]] = {}


def register(column: type[Column], block: type[Block[Any, Any]]) -> None:
    """Add a family. Families that name the same block share one."""
    FAMILIES[column.family], _BLOCKS[column.family] = column, block


register(Gaussian, CorrelatedBlock)
register(Poisson, PoissonBlock)
register(LogNormal, CorrelatedBlock)
register(NegativeBinomial, NegativeBinomialBlock)
register(ZeroInflated, PointMassBlock)
register(Spiked, PointMassBlock)
register(Weibull, WeibullBlock)
register(Multinomial, MultinomialBlock)
register(Ranking, RankingBlock)
register(Curve, CurveBlock)
register(Choices, ChoicesBlock)
register(Ordinal, OrdinalBlock)
register(Categorical, CategoricalBlock)
register(Linear, MixedBlock)
register(LogLinear, MixedBlock)
register(StartedLogLinear, MixedBlock)
register(TwoPart, TwoPartBlock)
register(PoissonRegression, PoissonRegressionBlock)
register(Logistic, LogisticBlock)


def assemble(columns: Sequence[Column], constraints: Constraints) -> tuple[Block[Any, Any], ...]:
    """Group columns into blocks. Pooled and weighted columns are independent of all others."""
    groups: dict[tuple[type[Block[Any, Any]], bool, float], list[Column]] = {}
    for column in columns:
        groups.setdefault((_BLOCKS[column.family], column.pooled, column.weight), []).append(column)
    blocks = []
    for (kind, pooled, weight), members in groups.items():
        held = constraints if weight == 1 else Constraints(floor=constraints.floor)
        for block in kind.assemble(tuple(members), Constraints() if pooled else held):
            block = block if weight == 1 else Weighted.around(block)
            blocks.append(Pooled.around(block) if pooled else block)
    return tuple(blocks)
