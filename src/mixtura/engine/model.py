"""A mixture: a prior over components, a product of blocks in each, and the clusters they make."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.engine.prior import Prior
from mixtura.families.base import Block, Column, Constraints, Entry, Parameters, Statistics
from mixtura.families.structure import Structure


@dataclass(frozen=True)
class Model:
    """The engine fits G components. Users see K clusters, each of one component or several."""

    blocks: tuple[Block[Any, Any], ...]
    #: Of each block, with a row for each component.
    parameters: tuple[Parameters, ...]
    prior: Prior
    #: (G,) each component's cluster, numbered in the order in which they first appear.
    clusters: Ints

    @classmethod
    def initial(cls, blocks: Sequence[Block[Any, Any]], prior: Prior) -> Self:
        """Identical components, for an M step to tell apart. Those of a class are one cluster."""
        count = len(prior.proportions)
        keys = [own if own >= 0 else -1 - g for g, own in enumerate(prior.classes.tolist())]
        parameters = tuple(block.initial(count) for block in blocks)
        return cls(tuple(blocks), parameters, prior, _numbered(keys))

    @property
    def n_components(self) -> int:
        return len(self.clusters)

    @property
    def n_clusters(self) -> int:
        return int(self.clusters.max()) + 1

    @property
    def proportions(self) -> Floats:
        """Of the clusters, (K,)."""
        return self.by_cluster(self.prior.proportions)

    def by_cluster(self, values: Floats) -> Floats:
        """Sum (..., G) values over each cluster's components."""
        if self.n_clusters == self.n_components:
            return values
        return values @ np.eye(self.n_clusters)[self.clusters]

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

    @property
    def tails(self) -> str | None:
        heavy = math.isfinite(self.constraints.tails)
        return self.structure and ("heavy" if heavy else "normal")

    @property
    def trait(self) -> list[str]:
        """The items that share a trait."""
        return [c.name for b in self.blocks if b.joint and not b.structured for c in b.columns]

    @cached_property
    def n_parameters(self) -> int:
        own = sum(block.n_parameters(self.n_components) for block in self.blocks)
        return self.prior.n_parameters + own

    def parts(self) -> Iterator[tuple[Block[Any, Any], Any]]:
        return zip(self.blocks, self.parameters, strict=True)

    def maximize(
        self, sizes: Floats, statistics: Sequence[Statistics], of_prior: Sequence[Any]
    ) -> Self:
        """The M step."""
        parameters = [
            block.maximize(statistics[b], sizes, self.parameters[b])
            for b, block in enumerate(self.blocks)
        ]
        prior = self.prior.maximize(sizes, of_prior)
        return type(self)(self.blocks, tuple(parameters), prior, self.clusters)

    def penalize(self, objective: Floats) -> None:
        """Take the blocks' penalties off the `objective`, (1,)."""
        for block, own in self.parts():
            block.penalize(own, objective)

    @property
    def penalty(self) -> float:
        self.penalize(objective := np.zeros(1))
        return self.prior.penalty - objective.item()

    def combine(self, others: Sequence[Self], weights: Sequence[float]) -> Self | None:
        """This model plus weighted steps towards others, or None if that is no distribution."""
        if (prior := self.prior.combine([other.prior for other in others], weights)) is None:
            return None
        parameters = []
        for b, (block, own) in enumerate(self.parts()):
            theirs = [other.parameters[b] for other in others]
            still = all(each is own for each in theirs)
            moved = own if still else block.repaired(own.combine(theirs, weights))
            if moved is None:
                return None
            parameters.append(moved)
        return type(self)(self.blocks, tuple(parameters), prior, self.clusters)

    def collapsed(self, sizes: Floats) -> bool:
        """Whether a component is empty, or owes its likelihood to too few distinct rows."""
        return emptied(sizes) or any(block.collapsed(own, sizes) for block, own in self.parts())

    def take(self, components: Ints) -> Self:
        """Some of the components, or all in another order."""
        parameters = tuple(own.take(components) for own in self.parameters)
        clusters = _numbered(self.clusters[components].tolist())
        return type(self)(self.blocks, parameters, self.prior.take(components), clusters)

    @property
    def plain(self) -> Self:
        """The model of rows that took no part in the fit."""
        return replace(self, prior=self.prior.plain)

    @cached_property
    def portrait(self) -> "Model":
        """The model with one component to a cluster that has the same moments. It describes the
        clusters, and does not assign rows."""
        if self.n_clusters == self.n_components:
            return replace(self)
        shares = np.eye(self.n_clusters)[:, self.clusters] * self.prior.proportions
        shares /= shares.sum(axis=1, keepdims=True)
        parameters = tuple(block.blend(own, shares) for block, own in self.parts())
        prior = Prior(self.proportions, self.prior.equal, self.prior.classes[shares.argmax(axis=1)])
        return type(self)(self.blocks, parameters, prior, np.arange(self.n_clusters))

    def marginal(self, name: str) -> Self:
        """The mixture of one column alone."""
        block, own = next(
            block.marginal(own, index)
            for block, own in self.parts()
            for index, column in enumerate(block.columns)
            if column.name == name
        )
        return replace(self, blocks=(block,), parameters=(own,), prior=self.prior.bare)

    def describe(self) -> Iterator[Entry]:
        for block, own in self.parts():
            yield from block.describe(own)


def _numbered(keys: list[int]) -> Ints:
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def emptied(sizes: Floats) -> bool:
    """Whether a component has less than half a row; weights may be on any scale."""
    own = sizes.tolist()
    return bool(min(own) < min(0.5, 1e-3 * sum(own)))
