"""A block whose parameters all clusters share, for columns that say nothing of the groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.families.base import Block, C, Entry, P, Parameters, Paths, Statistics
from mixtura.families.conditional import Conditional
from mixtura.families.runs import Runs
from mixtura.table.cells import Cells

_FIRST = np.zeros(1, dtype=np.intp)


@dataclass(frozen=True)
class Pooled(Block[C, P]):
    """The parameters keep a row for each cluster, all alike; a sweep works on the first alone."""

    inner: Block[C, P]

    @classmethod
    def around(cls, inner: Block[C, P]) -> Self:
        return cls(inner.columns, inner.constraints, inner)

    def encode(self, cells: Sequence[Any], width: int) -> Any:
        return self.inner.encode(cells, width)

    def initial(self, n_clusters: int) -> P:
        return self.inner.initial(n_clusters)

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

    def merge(self, parts: Sequence[Statistics]) -> Statistics:
        return self.inner.merge(parts)

    def maximize(self, statistics: Statistics, sizes: Floats, previous: P, runs: Runs) -> P:
        everyone = sizes.sum(keepdims=True)
        single = self.inner.maximize(statistics, everyone, previous.take(_FIRST), Runs.of(1))
        return single.take(_FIRST.repeat(len(sizes)))

    def invalid(self, parameters: P) -> Bools | bool:
        return self.inner.invalid(parameters)

    def repaired(self, parameters: P) -> P:
        return self.inner.repaired(parameters)

    def distances(self, parameters: P, tile: Any, out: Floats) -> None:
        self.inner.distances(parameters, tile, out)

    def conditionals(self, parameters: P, cells: Sequence[Any]) -> list[Conditional]:
        return self.inner.conditionals(parameters, cells)

    def draw(
        self, parameters: P, cells: Sequence[Any], labels: Ints, rng: np.random.Generator
    ) -> list[Cells]:
        return self.inner.draw(parameters, cells, labels, rng)

    def marginal(self, parameters: P, index: int) -> tuple[Block[Any, Any], Parameters]:
        return self.inner.marginal(parameters, index)

    def describe(self, parameters: P) -> Iterator[Entry]:
        return self.inner.describe(parameters)

    def sketch(self, parameters: P, index: int) -> list[str] | None:
        return self.inner.sketch(parameters, index)

    def paths(self, parameters: P, index: int, cells: Any) -> Paths | None:
        return self.inner.paths(parameters, index, cells)


@dataclass(frozen=True)
class Settled(Pooled[C, P]):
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
