"""From joint log-densities, (K, width), to responsibilities."""

import numpy as np

from mixtura.arrays import Floats
from mixtura.compute.jit import kernel, step
from mixtura.compute.scratch import scratch
from mixtura.compute.simd import LANES, exp, load, log, splat, store, total, where
from mixtura.compute.tape import routine


@step
def _highest(scores: Floats, i: int) -> Floats:
    highest = load(scores, (0, i))
    for k in range(1, len(scores)):
        score = load(scores, (k, i))
        highest = where(score > highest, score, highest)
    return highest


def normalize(scores: Floats, weights: Floats, densities: Floats) -> Floats:
    """Turn `scores` into posteriors times `weights`; each row's log-density goes to `densities`.

    Returns the K cluster sizes, then the log-likelihood and the classification log-likelihood.
    """
    totals = np.empty(len(scores) + 2)
    _normalize(scores, weights, densities, scratch("sizes", len(scores), LANES), totals)
    return totals


@routine
def _normalize(
    scores: Floats, weights: Floats, densities: Floats, lanes: Floats, totals: Floats
) -> None:
    n_clusters = len(scores)
    for k in range(n_clusters):
        store(lanes, (k, 0), splat(0.0))
    observed = classified = splat(0.0)
    for i in range(0, scores.shape[1], LANES):
        highest = _highest(scores, i)
        mass = splat(0.0)
        for k in range(n_clusters):
            share = exp(load(scores, (k, i)) - highest)
            store(scores, (k, i), share)
            mass += share
        weight = load(weights, i)
        factor = weight / mass
        density = highest + log(mass)
        store(densities, i, density)
        # Padding has no weight, and may have any density.
        observed += where(weight > 0.0, weight * density, 0.0)
        classified += where(weight > 0.0, weight * highest, 0.0)
        for k in range(n_clusters):
            share = where(weight > 0.0, load(scores, (k, i)) * factor, 0.0)
            store(scores, (k, i), share)
            store(lanes, (k, 0), load(lanes, (k, 0)) + share)
    for k in range(n_clusters):
        totals[k] = total(load(lanes, (k, 0)))
    totals[n_clusters], totals[n_clusters + 1] = total(observed), total(classified)


def impose(memberships: Floats, weights: Floats, out: Floats) -> Floats:
    """Write `memberships`, (K, n), times `weights`. Returns totals as `normalize` does, with the
    likelihoods unknown."""
    totals = np.empty(len(out) + 2)
    _impose(memberships, weights, out, totals)
    return totals


@routine
def _impose(memberships: Floats, weights: Floats, out: Floats, totals: Floats) -> None:
    n_clusters, n_rows = memberships.shape
    for k in range(n_clusters):
        for i in range(len(weights)):
            out[k, i] = memberships[k, i] * weights[i] if i < n_rows else 0.0
        # In the loop above, the order of a sum would depend on where the arrays happen to lie.
        size = splat(0.0)
        for i in range(0, len(weights), LANES):
            size += load(out, (k, i))
        totals[k] = total(size)
    totals[n_clusters] = totals[n_clusters + 1] = np.nan


@kernel
def choose(scores: Floats, temperature: float, uniforms: Floats) -> Floats:
    """Draw each row's cluster from its posterior raised to 1 / temperature; at 0, take the mode."""
    n_clusters, width = scores.shape
    labels, cumulative = np.empty(width), np.empty((n_clusters, LANES))
    for i in range(0, width, LANES):
        highest = _highest(scores, i)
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


@kernel
def assign(labels: Floats, weights: Floats, out: Floats) -> Floats:
    """Give each row's whole weight to its label. Returns the cluster sizes."""
    sizes = np.empty(len(out))
    for k in range(len(out)):
        size = splat(0.0)
        for i in range(0, len(labels), LANES):
            share = where(load(labels, i) == k, load(weights, i), 0.0)
            store(out, (k, i), share)
            size += share
        sizes[k] = total(size)
    return sizes
