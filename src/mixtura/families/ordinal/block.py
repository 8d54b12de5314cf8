"""Ordered levels with shared thresholds and a location for each cluster, and perhaps one trait.

With the trait this is Muraki's (1992) partial credit model within each cluster. Thresholds are
free, so answers heaped on some levels need no cluster of their own. An answer off the scale has
one probability in all clusters.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.special import log_softmax

from mixtura.arrays import Floats, Ints
from mixtura.compute.simd import padded
from mixtura.families.base import RARE, TILE_MULTIPLE, Block, Constraints, Entry, Statistics
from mixtura.families.categorical import CategoricalBlock, CategoricalTile, Probabilities
from mixtura.families.conditional import Conditional, Estimate
from mixtura.families.ordinal import kernels
from mixtura.families.ordinal.column import Ordinal
from mixtura.families.runs import Runs
from mixtura.table.cells import Categories, Cells

#: Fewer items than this cannot show a trait.
FEWEST_ITEMS = 3


@dataclass(frozen=True)
class Scores(Probabilities):
    """`probabilities` follow from the rest. Intercepts and loadings are the same in every row."""

    intercepts: Floats  #: (K, levels)
    locations: Floats  #: (K, d)
    loadings: Floats  #: (K, d)


@dataclass(frozen=True)
class OrdinalBlock(CategoricalBlock):
    columns: tuple[Ordinal, ...]
    #: Where the trait is evaluated.
    nodes: ClassVar[Floats] = np.zeros(1)
    settling_steps = 2

    @classmethod
    def assemble(cls, columns: Any, constraints: Constraints) -> list[Block[Any, Any]]:
        shared = constraints.trait and len(columns) >= FEWEST_ITEMS
        return [(TraitBlock if shared else cls)(columns, constraints)]

    @cached_property
    def _bounds(self) -> Ints:
        return np.append(0, np.cumsum(self._lengths))

    @cached_property
    def _stops(self) -> Ints:
        return self._starts + np.array([column.n_steps for column in self.columns], dtype=int)

    @cached_property
    def _log_weights(self) -> Floats:
        return log_softmax(-(self.nodes**2) / 2)

    def _table(self, intercepts: Floats, locations: Floats, loadings: Floats) -> Floats:
        """The levels' probabilities in each cluster at each node, (K Q, levels)."""
        layout = self._bounds, self._stops, self.nodes
        return np.maximum(kernels.probabilities(intercepts, locations, loadings, *layout), RARE)

    def _scores(self, intercepts: Floats, locations: Floats, loadings: Floats) -> Scores:
        table = self._table(intercepts, locations, loadings)
        margins = np.exp(self._log_weights) @ table.reshape(len(locations), len(self.nodes), -1)
        return Scores(margins, intercepts, locations, loadings)

    def initial(self, n_clusters: int) -> Scores:
        """Loadings of zero would stay zero. Reversed items turn theirs round in the first step."""
        first = (len(self.nodes) > 1) * 2 / (self._stops - self._starts)
        loadings = np.tile(first, (n_clusters, 1))
        intercepts = np.zeros((n_clusters, self._bounds[-1]))
        return self._scores(intercepts, np.zeros_like(loadings), loadings)

    def n_parameters(self, n_clusters: int) -> int:
        slopes = n_clusters - 1 + (len(self.nodes) > 1)
        return sum(len(item.levels) - 1 + slopes * (item.n_steps > 1) for item in self.columns)

    def maximize(self, statistics: Statistics, sizes: Floats, previous: Any, runs: Runs) -> Scores:
        intercepts, loadings = previous.intercepts[runs.firsts], previous.loadings[runs.firsts]
        locations, layout = previous.locations.copy(), (self._bounds, self._stops, self.nodes)
        for r, counts in enumerate(np.split(statistics[0], runs.firsts[1:] * len(self.nodes))):
            kernels.maximize(counts, intercepts[r], locations[runs.spans[r]], loadings[r], *layout)
        return self._scores(intercepts[runs.owners], locations, loadings[runs.owners])

    def repaired(self, parameters: Any) -> Scores:
        return self._scores(parameters.intercepts, parameters.locations, parameters.loadings)

    def marginal(self, parameters: Probabilities, index: int) -> Any:
        return CategoricalBlock(self.columns, self.constraints).marginal(parameters, index)

    def describe(self, parameters: Any) -> Iterator[Entry]:
        """ln P(l) / P(l − 1) = location − threshold_l + loading × trait. Locations average 0."""
        yield from super().describe(parameters)
        count, centres = len(parameters.locations), parameters.locations.mean(axis=0)
        for j, column in enumerate(self.columns):
            yield Entry(column.name, "location", parameters.locations[:, j] - centres[j])
            steps = np.diff(parameters.intercepts[0, self._starts[j] : self._stops[j]])
            for level, step in zip(column.levels[1 : column.n_steps], steps, strict=True):
                yield Entry(column.name, "threshold", np.full(count, -step - centres[j]), level)
            if len(self.nodes) > 1:
                yield Entry(column.name, "trait_loading", parameters.loadings[:, j])


@dataclass(frozen=True)
class _GivenTheRow:
    """A conditional over clusters and nodes, seen by cluster."""

    inner: Conditional
    posteriors: Floats  #: (K, Q, n), of the nodes within each cluster

    @property
    def rows(self) -> Ints:
        return self.inner.rows

    def estimate(self, posterior: Floats, level: float) -> Estimate:
        joint = np.einsum("ck,kqc->ckq", posterior, self.posteriors[:, :, self.rows])
        return self.inner.estimate(joint.reshape(len(posterior), -1), level)

    def draw(self, labels: Ints, rng: np.random.Generator) -> Cells:
        return self.inner.draw(_with_nodes(labels, self.posteriors[:, :, self.rows], rng), rng)


def _with_nodes(labels: Ints, posteriors: Floats, rng: np.random.Generator) -> Ints:
    cdf = posteriors[labels, :, np.arange(len(labels))].cumsum(axis=1)
    return labels * cdf.shape[1] + (cdf[:, :-1] < rng.random((len(labels), 1))).sum(axis=1)


@dataclass(frozen=True)
class TraitBlock(OrdinalBlock):
    #: Half a standard deviation apart, which is about how well ten items place a row.
    nodes: ClassVar[Floats] = np.linspace(-3, 3, 13)

    @property
    def joint(self) -> bool:
        return True

    def _by_node(self, parameters: Any) -> Probabilities:
        table = self._table(parameters.intercepts, parameters.locations, parameters.loadings)
        return Probabilities(table)

    def log_density(self, parameters: Any, tile: CategoricalTile, out: Floats) -> Any:
        by_node = self._by_node(parameters)
        scores = np.zeros((len(out) * len(self.nodes), out.shape[1]))
        super().log_density(by_node, tile, scores)
        kernels.integrate(scores, self._log_weights, out)
        return by_node, scores.reshape(len(out), len(self.nodes), -1)

    def accumulate(
        self, parameters: Any, tile: CategoricalTile, responsibilities: Floats, scratch: Any
    ) -> Statistics:
        by_node, posteriors = scratch
        posteriors *= responsibilities[:, None]
        return super().accumulate(by_node, tile, posteriors.reshape(-1, posteriors.shape[2]), None)

    def _given(
        self, parameters: Any, cells: Sequence[Categories]
    ) -> tuple[list[Conditional], Floats]:
        width = padded(len(cells[0]), TILE_MULTIPLE)
        unused = np.zeros((len(parameters.locations), width))
        by_node, posteriors = self.log_density(parameters, self.encode(cells, width), unused)
        return super().conditionals(by_node, cells), posteriors

    def conditionals(self, parameters: Any, cells: Sequence[Categories]) -> list[Conditional]:
        inner, posteriors = self._given(parameters, cells)
        return [_GivenTheRow(conditional, posteriors) for conditional in inner]

    def draw(
        self, parameters: Any, cells: Sequence[Categories], labels: Ints, rng: np.random.Generator
    ) -> list[Cells]:
        inner, posteriors = self._given(parameters, cells)
        places = _with_nodes(labels, posteriors, rng)
        return [law.draw(places[law.rows], rng) for law in inner]
