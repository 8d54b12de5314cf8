"""A block whose parameters all clusters share, for columns that say nothing of the groups."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Self

import numpy as np

from mixtura.arrays import Floats
from mixtura.families.base import Block, Column, Parameters, Statistics
from mixtura.families.runs import Runs

_FIRST = np.zeros(1, dtype=np.intp)


def of_inner(method: str) -> Any:
    """A method that the inner block provides unchanged."""
    return property(attrgetter(f"inner.{method}"))


@dataclass(frozen=True)
class Wrapper[C: Column, P: Parameters](Block[C, P]):
    """A block that changes how another is fitted, and describes and fills as that one does."""

    inner: Block[C, P]

    encode = of_inner("encode")
    initial = of_inner("initial")
    merge = of_inner("merge")
    invalid = of_inner("invalid")
    repaired = of_inner("repaired")
    distances = of_inner("distances")
    conditionals = of_inner("conditionals")
    draw = of_inner("draw")
    marginal = of_inner("marginal")
    describe = of_inner("describe")
    sketch = of_inner("sketch")
    paths = of_inner("paths")

    @classmethod
    def around(cls, inner: Block[C, P]) -> Self:
        return cls(inner.columns, inner.constraints, inner)


@dataclass(frozen=True)
class Pooled[C: Column, P: Parameters](Wrapper[C, P]):
    """The parameters keep a row for each cluster, all alike; a sweep works on the first alone."""

    def n_parameters(self, n_clusters: int) -> int:
        return self.inner.n_parameters(1)

    def log_density(self, parameters: P, tile: Any, out: Floats) -> tuple[P, Any]:
        single, densities = parameters.take(_FIRST), np.zeros((1, out.shape[1]))
        scratch = self.inner.log_density(single, tile, densities)
        out += densities
        return single, scratch

    def accumulate(
        self, parameters: P, tile: Any, responsibilities: Floats, scratch: tuple[P, Any]
    ) -> Statistics:
        weights = responsibilities.sum(axis=0, keepdims=True)
        return self.inner.accumulate(scratch[0], tile, weights, scratch[1])

    def maximize(self, statistics: Statistics, sizes: Floats, previous: P, runs: Runs) -> P:
        everyone = sizes.sum(keepdims=True)
        single = self.inner.maximize(statistics, everyone, previous.take(_FIRST), Runs.of(1))
        return single.take(_FIRST.repeat(len(sizes)))


@dataclass(frozen=True)
class Settled[C: Column, P: Parameters](Pooled[C, P]):
    """A pooled block at its maximum on one tile, where no cluster can move it."""

    densities: Floats  #: (width,)

    stackable = True

    def log_density(self, parameters: P, tile: Any, out: Floats) -> Any:
        out += self.densities

    def accumulate(
        self, parameters: P, tile: Any, responsibilities: Floats, scratch: Any
    ) -> Statistics:
        return ()

    def maximize(self, statistics: Statistics, sizes: Floats, previous: P, runs: Runs) -> P:
        return previous
