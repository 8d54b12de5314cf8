"""One pass over the rows: log-densities, an assignment rule, statistics."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.scratch import scratch
from mixtura.engine.assignment import assign, choose, impose, normalize
from mixtura.engine.data import Data, Tile
from mixtura.engine.model import Model
from mixtura.families.base import Statistics


class Sweep(NamedTuple):
    #: The components' sizes, the log-likelihood and the classification log-likelihood.
    totals: Floats
    statistics: list[Statistics]
    of_prior: list[Any]

    @property
    def sizes(self) -> Floats:
        return self.totals[:-2]

    @property
    def log_likelihood(self) -> float:
        return float(self.totals[-2])

    @property
    def classification_log_likelihood(self) -> float:
        return float(self.totals[-1])


class Rule(Protocol):
    def __call__(self, model: Model, tile: Tile, scores: Floats) -> tuple[Floats, list[Any]]:
        """Turn joint log-densities into weighted responsibilities, in place.

        Returns the tile's `Sweep.totals`, and the encodings to take statistics from.
        """


def keep_posterior(model: Model, tile: Tile, scores: Floats) -> tuple[Floats, list[Any]]:
    return normalize(scores, tile.weights, scratch("densities", tile.width)), tile.parts


def _commit(model: Model, tile: Tile, scores: Floats, labels: Floats) -> Floats:
    totals = keep_posterior(model, tile, scores)[0]
    totals[:-2] = assign(labels, tile.weights, scores)
    return totals


def take_mode(model: Model, tile: Tile, scores: Floats) -> tuple[Floats, list[Any]]:
    return _commit(model, tile, scores, choose(scores, 0.0, tile.weights)), tile.parts


@dataclass(frozen=True)
class Draw:
    """Draw labels from the posterior raised to 1 / temperature; with `cells`, incomplete cells."""

    key: tuple[int, ...]
    temperature: float = 1.0
    cells: bool = False

    def __call__(self, model: Model, tile: Tile, scores: Floats) -> tuple[Floats, list[Any]]:
        rng = np.random.default_rng((*self.key, tile.first))
        labels = choose(scores, self.temperature, rng.random(tile.width))
        parts, drawn = list(tile.parts), labels[: tile.n_rows].astype(np.intp)
        for b, (block, parameters) in enumerate(model.parts() if self.cells else ()):
            if any(each.incomplete.any() for each in tile.cells[b]):
                completed = block.draw(parameters, tile.cells[b], drawn, rng)
                parts[b] = block.encode(completed, tile.width)
        return _commit(model, tile, scores, labels), parts


@dataclass(frozen=True)
class Given:
    """Impose labels, (n,), or responsibilities, (K, n), on the whole table's rows."""

    memberships: Ints | Floats

    def __call__(self, model: Model, tile: Tile, scores: Floats) -> tuple[Floats, list[Any]]:
        if self.memberships.ndim == 1:
            labels = np.zeros(tile.width)
            labels[: tile.n_rows] = self.memberships[tile.rows]
            return _commit(model, tile, scores, labels), tile.parts
        own = np.ascontiguousarray(self.memberships[:, tile.rows], dtype=float)
        return impose(own, tile.weights, scores), tile.parts


def joint_log_density(model: Model, tile: Tile) -> tuple[Floats, list[Any]]:
    """ln π_ik f_k(x_i), (G, width), in this thread's buffer; and each block's scratch, then the
    prior's."""
    scores = scratch("scores", model.n_components, tile.width)
    of_prior = model.prior.log_prior(tile, scores)
    kept = [
        block.log_density(parameters, part, scores)
        for block, parameters, part in zip(model.blocks, model.parameters, tile.parts, strict=True)
    ]
    return scores, [*kept, of_prior]


def accumulate(
    model: Model, tile: Tile, parts: list[Any], responsibilities: Floats, kept: list[Any]
) -> tuple[list[Statistics], list[Any]]:
    """The blocks' statistics and the prior's, from what `joint_log_density` has `kept`."""
    statistics = []
    for b, (block, parameters) in enumerate(model.parts()):
        if parts[b] is not tile.parts[b]:
            kept[b] = block.log_density(parameters, parts[b], np.zeros_like(responsibilities))
        statistics.append(block.accumulate(parameters, parts[b], responsibilities, kept[b]))
    return statistics, model.prior.accumulate(tile, responsibilities, kept[-1])


def _sweep_tile(model: Model, rule: Rule, learn: bool, tile: Tile) -> Sweep:
    scores, kept = joint_log_density(model, tile)
    totals, parts = rule(model, tile, scores)
    return Sweep(totals, *accumulate(model, tile, parts, scores, kept) if learn else ([], []))


def _merge(model: Model, sweeps: Sequence[Sweep]) -> Sweep:
    by_block = zip(*(each.statistics for each in sweeps), strict=True)
    statistics = [block.merge(parts) for block, parts in zip(model.blocks, by_block, strict=False)]
    of_prior = [item for each in sweeps for item in each.of_prior]
    return Sweep(np.sum([each.totals for each in sweeps], axis=0), statistics, of_prior)


def sweep(model: Model, data: Data, rule: Rule = keep_posterior, learn: bool = True) -> Sweep:
    """An E step. Without `learn` it only evaluates the model."""
    return data.reduce(partial(_sweep_tile, model, rule, learn), partial(_merge, model))


def imposed_steps(model: Model, steps: int) -> int:
    """Loadings take a few more than other parameters, to turn towards the rows' main axes."""
    constraints = model.constraints
    return steps + 4 * bool(constraints.structure.factors or constraints.trait)


def fit_memberships(model: Model, data: Data, memberships: Ints | Floats, steps: int = 2) -> Model:
    """M steps on given memberships; see `Given`.

    The second step takes moments about the first one's means, and fills holes by them.
    """
    for _ in range(imposed_steps(model, steps)):
        result = sweep(model, data, Given(memberships))
        model = model.maximize(result.sizes, result.statistics, result.of_prior)
    return model


def _tile_posterior(model: Model, tile: Tile) -> Floats:
    scores = joint_log_density(model, tile)[0]
    normalize(scores, np.ones(tile.width), np.empty(tile.width))
    return scores[:, : tile.n_rows].copy()


def posterior(model: Model, data: Data) -> Floats:
    """The components' posteriors, (G, n), known labels included. Not for large tables."""
    return data.reduce(partial(_tile_posterior, model), np.hstack)
