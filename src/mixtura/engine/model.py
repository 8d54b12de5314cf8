"""A mixture: proportions times a product of blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.families.base import EMPTY, Block, Column, Constraints, Entry, Parameters, Statistics
from mixtura.families.structure import Structure

#: The class of a cluster that no known label refers to.
UNLABELLED = -1


@dataclass(frozen=True)
class Model:
    """
    Attributes
    ----------
    blocks, parameters : one of each for every block
    proportions : (K,)
    equal_proportions : whether the proportions are held
    classes : (K,) the known class that each cluster belongs to, or `UNLABELLED`
    """

    blocks: tuple[Block[Any, Any], ...]
    parameters: tuple[Parameters, ...]
    proportions: Floats
    equal_proportions: bool
    classes: Ints

    @classmethod
    def initial(
        cls,
        blocks: Sequence[Block[Any, Any]],
        n_clusters: int,
        equal_proportions: bool = False,
        classes: Ints | None = None,
    ) -> Self:
        """Identical clusters, for an M step to tell apart."""
        return cls(
            tuple(blocks),
            tuple(block.initial(n_clusters) for block in blocks),
            np.full(n_clusters, 1 / n_clusters),
            equal_proportions,
            np.full(n_clusters, UNLABELLED) if classes is None else classes,
        )

    @property
    def n_clusters(self) -> int:
        return len(self.proportions)

    @property
    def columns(self) -> list[Column]:
        return [column for block in self.blocks for column in block.columns]

    @property
    def constraints(self) -> Constraints:
        """Those that the blocks were assembled under; pooled columns have none."""
        return min(self.blocks, key=lambda block: block.columns[0].pooled).constraints

    @property
    def structure(self) -> Structure | None:
        """The covariance structure, if any column has one."""
        return next((b.constraints.structure for b in self.blocks if b.structured), None)

    @property
    def covariance(self) -> str | None:
        return self.structure.code if self.structure else None

    @cached_property
    def n_parameters(self) -> int:
        proportions = 0 if self.equal_proportions else self.n_clusters - 1
        return proportions + sum(block.n_parameters(self.n_clusters) for block in self.blocks)

    def parts(self) -> Iterator[tuple[Block[Any, Any], Any]]:
        return zip(self.blocks, self.parameters, strict=True)

    def maximize(self, sizes: Floats, statistics: Sequence[Statistics]) -> Self:
        """The M step."""
        parameters = tuple(
            block.maximize(own, sizes, previous)
            for (block, previous), own in zip(self.parts(), statistics, strict=True)
        )
        held = self.equal_proportions
        proportions = self.proportions if held else np.maximum(sizes / sizes.sum(), EMPTY)
        return type(self)(self.blocks, parameters, proportions, held, self.classes)

    def combine(self, others: Sequence[Self], weights: Sequence[float]) -> Self | None:
        """This model plus weighted steps towards others, or None if that is no distribution."""
        steps = np.array([other.proportions for other in others]) - self.proportions
        proportions = self.proportions + np.array(weights) @ steps
        parameters = []
        for b, (block, own) in enumerate(self.parts()):
            moved = block.repaired(own.combine([other.parameters[b] for other in others], weights))
            if moved is None or proportions.min() <= 0:
                return None
            parameters.append(moved)
        return replace(
            self, parameters=tuple(parameters), proportions=proportions / proportions.sum()
        )

    def collapsed(self, sizes: Floats) -> bool:
        """Whether a cluster is empty, or owes its likelihood to too few distinct rows."""
        return emptied(sizes) or any(block.collapsed(own, sizes) for block, own in self.parts())

    def take(self, clusters: Ints) -> Self:
        """Some of the clusters, or all in another order."""
        return replace(
            self,
            parameters=tuple(own.take(clusters) for own in self.parameters),
            proportions=self.proportions[clusters] / self.proportions[clusters].sum(),
            classes=self.classes[clusters],
        )

    def marginal(self, name: str) -> Self:
        """The mixture of one column alone."""
        block, own = next(
            block.marginal(own, index)
            for block, own in self.parts()
            for index, column in enumerate(block.columns)
            if column.name == name
        )
        return replace(self, blocks=(block,), parameters=(own,))

    def describe(self) -> Iterator[Entry]:
        for block, own in self.parts():
            yield from block.describe(own)


def emptied(sizes: Floats) -> bool:
    """Whether a cluster has less than half a row; weights may be on any scale."""
    return bool(sizes.min() < min(0.5, 1e-3 * sizes.sum()))
