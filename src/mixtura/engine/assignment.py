"""From joint log-densities, (G, width), to responsibilities."""

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step
from mixtura.compute.scratch import scratch
from mixtura.compute.simd import LANES, exp, load, log, splat, store, total, where
from mixtura.families.runs import Runs


@step
def _highest(scores: Floats, first: int, stop: int, i: int) -> Floats:
    highest = load(scores, (first, i))
    for k in range(first + 1, stop):
        score = load(scores, (k, i))
        highest = where(score > highest, score, highest)
    return highest


def normalize(
    scores: Floats, weights: Floats, densities: Floats, runs: Runs | None = None
) -> tuple[Floats, Floats]:
    """Turn `scores` into posteriors times `weights`; each row's log-density goes to `densities`.

    Returns the sizes, (G,), and each run's log-likelihood and classification one, (2, R).
    """
    edges, lanes = (runs or Runs.of(len(scores))).edges, scratch("sizes", len(scores), LANES)
    return _normalize(scores, edges, weights, densities, lanes)


@kernel
def _normalize(
    scores: Floats, edges: Ints, weights: Floats, densities: Floats, lanes: Floats
) -> tuple[Floats, Floats]:
    sizes, likelihoods = np.empty(len(scores)), np.empty((2, len(edges) - 1))
    for run in range(len(edges) - 1):
        first, stop = edges[run], edges[run + 1]
        for k in range(first, stop):
            store(lanes, (k, 0), splat(0.0))
        observed = classified = splat(0.0)
        for i in range(0, scores.shape[1], LANES):
            highest, mass = _highest(scores, first, stop, i), splat(0.0)
            for k in range(first, stop):
                share = exp(load(scores, (k, i)) - highest)
                store(scores, (k, i), share)
                mass += share
            weight, density = load(weights, i), highest + log(mass)
            factor = weight / mass
            store(densities, i, density)
            # Padding has no weight, and may have any density.
            observed += where(weight > 0.0, weight * density, 0.0)
            classified += where(weight > 0.0, weight * highest, 0.0)
            for k in range(first, stop):
                share = where(weight > 0.0, load(scores, (k, i)) * factor, 0.0)
                store(scores, (k, i), share)
                store(lanes, (k, 0), load(lanes, (k, 0)) + share)
        for k in range(first, stop):
            sizes[k] = total(load(lanes, (k, 0)))
        likelihoods[0, run], likelihoods[1, run] = total(observed), total(classified)
    return sizes, likelihoods


@kernel
def choose(scores: Floats, temperature: float, uniforms: Floats) -> Floats:
    """Draw each row's cluster from its posterior raised to 1 / temperature; at 0, take the mode."""
    n_clusters, width = scores.shape
    labels, cumulative = np.empty(width), np.empty((n_clusters, LANES))
    for i in range(0, width, LANES):
        highest = _highest(scores, 0, n_clusters, i)
        label = mass = splat(0.0)
        if temperature == 0:
            for k in range(n_clusters - 1, -1, -1):
                label = where(load(scores, (k, i)) == highest, k, label)
        else:
            for k in range(n_clusters):
                mass += exp((load(scores, (k, i)) - highest) * (1 / temperature))
                store(cumulative, (k, 0), mass)
            target = (1.0 - load(uniforms, i)) * mass
            for k in range(n_clusters - 1):
                label += where(load(cumulative, (k, 0)) < target, 1.0, 0.0)
        store(labels, i, label)
    return labels
