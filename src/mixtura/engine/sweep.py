"""One pass over the rows: log-densities, an assignment rule, statistics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from mixtura.arrays import Floats, Ints
from mixtura.compute.scratch import scratch
from mixtura.engine.assignment import choose, normalize
from mixtura.engine.data import Data, Tile
from mixtura.engine.device import DeviceData
from mixtura.engine.model import Model
from mixtura.families.base import Statistics


class Sweep(NamedTuple):
    sizes: Floats  #: (G,)
    statistics: list[Statistics]  #: of each block
    of_prior: list[Any]
    #: (2, R), each run's log-likelihood and classification log-likelihood.
    likelihoods: Floats

    @property
    def log_likelihood(self) -> float:
        return self.likelihoods[0].item()


#: The sizes, the likelihoods, and each block's encoding of the cells to take statistics from.
type Assignment = tuple[Floats, Floats, list[Any]]
#: Turns a tile's joint log-densities, (G, width), into weighted responsibilities, in place.
type Rule = Callable[[Model, Tile, Floats], Assignment]


def keep_posterior(model: Model, tile: Tile, scores: Floats) -> Assignment:
    densities = scratch("densities", tile.width)
    return *normalize(scores, tile.weights, densities, model.runs), tile.parts


def _assign(model: Model, tile: Tile, scores: Floats, labels: Floats) -> tuple[Floats, Floats]:
    """Give each row's whole weight to its label."""
    likelihoods, components = keep_posterior(model, tile, scores)[1], labels.astype(np.intp)
    scores[:] = 0
    scores[components, np.arange(tile.width)] = tile.weights
    return scores.sum(axis=1), likelihoods


def take_mode(model: Model, tile: Tile, scores: Floats) -> Assignment:
    return *_assign(model, tile, scores, choose(scores, 0.0, tile.weights)), tile.parts


@dataclass(frozen=True)
class Draw:
    """Draw labels from the posterior raised to 1 / temperature; with `cells`, incomplete cells."""

    key: tuple[int, ...]
    temperature: float = 1.0
    cells: bool = False

    def __call__(self, model: Model, tile: Tile, scores: Floats) -> Assignment:
        rng = np.random.default_rng((*self.key, tile.first))
        labels = choose(scores, self.temperature, rng.random(tile.width))
        parts, drawn = list(tile.parts), labels[: tile.n_rows].astype(np.intp)
        for b, (block, parameters) in enumerate(model.parts() if self.cells else ()):
            if any(cells.incomplete.any() for cells in tile.cells[b]):
                completed = block.draw(parameters, tile.cells[b], drawn, rng)
                parts[b] = block.encode(completed, tile.width)
        return *_assign(model, tile, scores, labels), parts


@dataclass(frozen=True)
class Given:
    """Impose labels, (n,), or responsibilities, (G, n), on the whole table's rows."""

    memberships: Ints | Floats

    def __call__(self, model: Model, tile: Tile, scores: Floats) -> Assignment:
        given, n = self.memberships[..., tile.rows], tile.n_rows
        given = given == np.arange(len(scores))[:, None] if given.ndim == 1 else given
        np.multiply(given, tile.weights[:n], out=scores[:, :n])
        scores[:, n:] = 0
        return scores.sum(axis=1), np.full((2, 1), np.nan), tile.parts


def joint_log_density(model: Model, tile: Tile) -> tuple[Floats, list[Any]]:
    """ln π_ik f_k(x_i), (G, width), in this thread's buffer; and what each block, and last the
    prior, keeps for its `accumulate`."""
    scores = scratch("scores", model.n_components, tile.width)
    of_prior = model.prior.log_prior(tile, scores)
    by_block = zip(model.blocks, model.parameters, tile.parts, strict=True)
    kept = [block.log_density(parameters, part, scores) for block, parameters, part in by_block]
    return scores, [*kept, of_prior]


def cluster_scores(model: Model, tile: Tile) -> Floats:
    """Each cluster's joint log-density, and last the rows' weights, (K + 1, n)."""
    scores = joint_log_density(model, tile)[0]
    by_cluster = [logsumexp(scores[model.clusters == k], axis=0) for k in range(model.n_clusters)]
    return np.vstack([*by_cluster, tile.weights])[:, : tile.n_rows]


def _sweep_tile(model: Model, rule: Rule, learn: bool, tile: Tile) -> Sweep:
    scores, kept = joint_log_density(model, tile)
    sizes, likelihoods, parts = rule(model, tile, scores)
    if not learn:
        return Sweep(sizes, [], [], likelihoods)
    statistics = []
    for b, (block, parameters) in enumerate(model.parts()):
        if parts[b] is not tile.parts[b]:
            kept[b] = block.log_density(parameters, parts[b], np.zeros_like(scores))
        statistics.append(block.accumulate(parameters, parts[b], scores, kept[b]))
    return Sweep(sizes, statistics, model.prior.accumulate(tile, scores, kept[-1]), likelihoods)


def _merge(model: Model, sweeps: Sequence[Sweep]) -> Sweep:
    sizes, statistics, of_prior, likelihoods = zip(*sweeps, strict=True)
    by_block = zip(model.blocks, zip(*statistics, strict=True), strict=False)
    return Sweep(
        np.sum(sizes, axis=0),
        [block.merge(parts) for block, parts in by_block],
        [*items for items in of_prior],
        np.sum(likelihoods, axis=0),
    )


def sweep(model: Model, data: Data, rule: Rule = keep_posterior, learn: bool = True) -> Sweep:
    """An E step. Without `learn` it only evaluates the model."""
    labels: Any = (
        rule.memberships if isinstance(rule, Given) and rule.memberships.ndim == 1 else None
    )
    plain = rule is keep_posterior or labels is not None
    if isinstance(data, DeviceData) and plain and not data.obstacle(model):
        sizes, statistics, likelihoods = data.sweep(model, learn, labels)
        return Sweep(sizes, statistics, [], likelihoods)
    return data.reduce(partial(_sweep_tile, model, rule, learn), partial(_merge, model))


def fit_memberships(model: Model, data: Data, memberships: Ints | Floats, steps: int = 2) -> Model:
    """M steps on given memberships; see `Given`.

    The second step takes moments about the first one's means, and fills missing cells by them.
    Loadings take four more, to turn towards the rows' main axes.
    """
    constraints = model.constraints
    for _ in range(steps + 4 * bool(constraints.structure.factors or constraints.trait)):
        model = model.maximize(*sweep(model, data, Given(memberships))[:3])
    return model


def _tile_posterior(model: Model, tile: Tile) -> Floats:
    scores = joint_log_density(model, tile)[0]
    normalize(scores, np.ones(tile.width), np.empty(tile.width), model.runs)
    return scores[:, : tile.n_rows].copy()


def posterior(model: Model, data: Data) -> Floats:
    """The components' posteriors, (G, n), known labels included. Not for large tables."""
    return data.reduce(partial(_tile_posterior, model), np.hstack)
