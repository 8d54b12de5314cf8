"""Clusters of at least a given share of the rows.

The likeliest assignment under such a bound is the usual one with a bonus added to the log-density
of each cluster that would fall short (Bradley, Bennett and Demiriz, 2000). The model keeps the
bonuses, so that it predicts that assignment.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.engine.data import Data, Tile
from mixtura.engine.model import Model
from mixtura.engine.sweep import cluster_scores, sweep, take_mode

#: Steps of Classification EM, in which a small cluster grows around the rows that it is given.
_STEPS = 12
#: Each turn raises one bonus, and may push another cluster below the bound.
_TURNS = 400
#: Keeps a row that changes sides clear of a tie.
_CLEARANCE = 1e-6


def without_small_clusters(labels: Ints, points: Floats, weights: Floats, least: float) -> Ints:
    """The partition with each cluster below the `least` share dissolved, the smallest first: its
    rows join the nearest mean among the others. `points` is (n, d)."""
    while True:
        labels = np.unique(labels, return_inverse=True)[1]
        sizes = np.bincount(labels, weights)
        if sizes.min() >= least * sizes.sum():
            return labels
        means = (np.eye(len(sizes))[labels].T * weights) @ points / sizes[:, None]
        moving = labels == sizes.argmin()
        squares = (means**2).sum(axis=1) - 2 * points[moving] @ means.T
        squares[:, sizes.argmin()] = np.inf
        labels[moving] = squares.argmin(axis=1)


def smallest_cluster(model: Model, data: Data) -> float:
    """The weight of the rows that the model gives to its smallest cluster."""
    return float(data.reduce(partial(_tile_sizes, model), np.add.reduce).min())


def enlarged(model: Model, data: Data, least: float) -> Model:
    """A model near this one whose clusters each get rows of the `least` weight, if it finds one."""
    for _ in range(_STEPS):
        model = model.maximize(*sweep(_with_bonuses(model, data, least), data, take_mode)[:3])
    return _with_bonuses(model, data, least)


def _tile_sizes(model: Model, tile: Tile) -> Floats:
    found = cluster_scores(model, tile)
    return np.bincount(found[:-1].argmax(axis=0), found[-1], model.n_clusters) * 1.0


def _with_bonuses(model: Model, data: Data, least: float) -> Model:
    found = data.reduce(partial(cluster_scores, model), np.hstack)
    scores, weights, bonuses = found[:-1], found[-1], np.zeros(model.n_clusters)
    for _ in range(_TURNS):
        sizes = np.bincount((scores + bonuses[:, None]).argmax(axis=0), weights, len(bonuses))
        if sizes[k := sizes.argmin()] >= least:
            break
        needed = np.delete(scores + bonuses[:, None], k, axis=0).max(axis=0) - scores[k]
        order = np.argsort(needed)
        last = min(weights[order].cumsum().searchsorted(least), len(order) - 2)
        # Halfway to the next row, so that a rival cannot win the row back by a hair.
        bonuses[k] = needed[order[last : last + 2]].mean() + _CLEARANCE
    return replace(model, prior=model.prior.favouring(np.nan_to_num(bonuses)[model.clusters]))
