"""A mixture: a prior over components, a product of blocks in each, and the clusters they make."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mixtura.arrays import Bools, Floats, Ints, Rows
from mixtura.engine.prior import Prior
from mixtura.families.base import Block, Column, Constraints, Entry, Parameters, Statistics
from mixtura.families.runs import Runs
from mixtura.families.structure import Structure


@dataclass(frozen=True)
class Model:
    """The engine fits G components. Users see K clusters, each of one component or several."""

    blocks: tuple[Block[Any, Any], ...]
    #: Each block's parameters, with a row for each component.
    parameters: tuple[Parameters, ...]
    prior: Prior
    #: (G,) each component's cluster, numbered in the order in which they first appear.
    clusters: Ints
    #: In a stack, the runs that the components belong to.
    stacked: Runs | None = None

    @classmethod
    def initial(cls, blocks: Sequence[Block[Any, Any]], prior: Prior) -> Self:
        """Identical components, for an M step to tell apart. Those of a class are one cluster."""
        count = len(prior.proportions)
        keys = [label if label >= 0 else -1 - g for g, label in enumerate(prior.classes.tolist())]
        parameters = tuple(block.initial(count) for block in blocks)
        return cls(tuple(blocks), parameters, prior, _numbered(keys))

    @classmethod
    def stack(cls, models: Sequence[Self]) -> Self:
        """Models with the same blocks and plain priors, side by side for one sweep."""
        if len(models) == 1:
            return models[0]
        by_block = zip(*(model.parameters for model in models), strict=True)
        parameters = tuple(parts[0].stack(parts) for parts in by_block)
        arrays = ((m.prior.proportions, m.prior.classes, m.clusters) for m in models)
        proportions, classes, clusters = map(np.concatenate, zip(*arrays, strict=True))
        prior = Prior(proportions, models[0].prior.equal, classes)
        runs = Runs.of(*(model.n_components for model in models))
        return cls(models[0].blocks, parameters, prior, clusters, runs)

    def of_runs(self, places: Sequence[int]) -> Self:
        """Some of a stack's runs. One alone is an ordinary model."""
        if self.stacked is None:
            return self
        components: Rows = self.stacked.spans[places[0]]
        runs = None
        if len(places) > 1:
            components = np.r_[tuple(self.stacked.spans[place] for place in places)]
            runs = Runs.of(*self.stacked.lengths[list(places)].tolist())
        parameters = tuple(part.take(components) for part in self.parameters)
        stacked = self.prior
        prior = Prior(stacked.proportions[components], stacked.equal, stacked.classes[components])
        return type(self)(self.blocks, parameters, prior, self.clusters[components], runs)

    @property
    def runs(self) -> Runs:
        return self.stacked or Runs.of(len(self.clusters))

    @property
    def n_components(self) -> int:
        return len(self.clusters)

    @property
    def n_clusters(self) -> int:
        return int(self.clusters.max()) + 1

    @property
    def proportions(self) -> Floats:
        """The clusters' mixing proportions, (K,)."""
        return self.by_cluster(self.prior.proportions)

    def by_cluster(self, values: Floats) -> Floats:
        """Sum (..., G) values over each cluster's components."""
        if self.n_clusters == self.n_components:
            return values
        return values @ np.eye(self.n_clusters)[self.clusters]

    @property
    def columns(self) -> list[Column]:
        return [*block.columns for block in self.blocks]

    @property
    def constraints(self) -> Constraints:
        """The constraints that the blocks were assembled under. Pooled and weighted columns are
        free of them."""
        firsts = {(b.columns[0].pooled, b.columns[0].weight != 1): b for b in self.blocks[::-1]}
        return firsts[min(firsts)].constraints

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
        count = self.n_components
        return self.prior.n_parameters + sum(block.n_parameters(count) for block in self.blocks)

    def parts(self) -> Iterator[tuple[Block[Any, Any], Any]]:
        return zip(self.blocks, self.parameters, strict=True)

    def maximize(
        self, sizes: Floats, statistics: Sequence[Statistics], of_prior: Sequence[Any]
    ) -> Self:
        """The M step."""
        runs = self.runs
        parameters = [
            block.maximize(statistics[b], sizes, self.parameters[b], runs)
            for b, block in enumerate(self.blocks)
        ]
        return self._with(parameters, self.prior.maximize(sizes, of_prior, runs))

    def _with(self, parameters: Sequence[Parameters], prior: Prior) -> Self:
        return type(self)(self.blocks, tuple(parameters), prior, self.clusters, self.stacked)

    @property
    def penalties(self) -> Floats | float:
        """What is taken off each run's log-likelihood, (R,)."""
        runs = self.runs
        of_blocks = [block.penalties(part, runs) for block, part in self.parts()]
        return sum(of_blocks, self.prior.penalty)

    def towards(self, others: Sequence[Self], weights: Floats) -> tuple[Self, Bools]:
        """This model plus steps towards the others, with `weights`, (others, R); and for each
        component, whether the parameters of its run are then valid."""
        runs = self.runs
        weights = weights[:, runs.owners]
        prior = self.prior.towards([other.prior for other in others], weights)
        parameters, invalid = [], prior.proportions <= 0
        for b, (block, part) in enumerate(self.parts()):
            theirs = [other.parameters[b] for other in others]
            if any(other is not part for other in theirs):
                part = part.towards(theirs, weights)
                invalid, part = invalid | block.invalid(part), block.repaired(part)
            parameters.append(part)
        return self._with(parameters, prior), ~runs.any(invalid)

    def where(self, kept: Bools, other: Self) -> Self:
        """This model's runs in the components that are `kept`, (G,), and the other's elsewhere."""
        if (n_kept := np.count_nonzero(kept)) in (0, len(kept)):
            return self if n_kept else other
        pairs = zip(self.parameters, other.parameters, strict=True)
        parameters = [ours.where(kept, theirs) for ours, theirs in pairs]
        proportions = np.where(kept, self.prior.proportions, other.prior.proportions)
        return self._with(parameters, Prior(proportions, self.prior.equal, self.prior.classes))

    def collapsed(self, sizes: Floats) -> bool:
        """Whether a component is empty, or owes its likelihood to too few distinct rows."""
        return emptied(sizes) or any(block.collapsed(part, sizes) for block, part in self.parts())

    def take(self, components: Ints) -> Self:
        """Some of the components, or all in another order."""
        parameters = tuple(part.take(components) for part in self.parameters)
        clusters = _numbered(self.clusters[components].tolist())
        return type(self)(self.blocks, parameters, self.prior.take(components), clusters)

    @property
    def plain(self) -> Self:
        """The model of rows that took no part in the fit."""
        return replace(self, prior=self.prior.plain)

    @cached_property
    def portrait(self) -> Model:
        """The model with one component to a cluster that has the same moments. It describes the
        clusters, and does not assign rows."""
        if self.n_clusters == self.n_components:
            return replace(self)
        shares = np.eye(self.n_clusters)[:, self.clusters] * self.prior.proportions
        shares /= shares.sum(axis=1, keepdims=True)
        parameters = tuple(block.blend(part, shares) for block, part in self.parts())
        prior = Prior(self.proportions, self.prior.equal, self.prior.classes[shares.argmax(axis=1)])
        return type(self)(self.blocks, parameters, prior, np.arange(self.n_clusters))

    def marginal(self, name: str) -> Self:
        """The mixture of one column alone."""
        block, part = next(
            block.marginal(part, index)
            for block, part in self.parts()
            for index, column in enumerate(block.columns)
            if column.name == name
        )
        return replace(self, blocks=(block,), parameters=(part,), prior=self.prior.bare)

    def describe(self) -> Iterator[Entry]:
        for block, part in self.parts():
            yield from block.describe(part)


def _numbered(keys: list[int]) -> Ints:
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def emptied(sizes: Floats) -> bool:
    """Whether a component has less than half a row; weights may be on any scale."""
    weights = sizes.tolist()
    return bool(min(weights) < min(0.5, 1e-3 * sum(weights)))
