"""The passes over the points of curves, a vector of points at a time.

`points` is (3, total): scaled times, values, and 1 or, on the padding, 0. Curve i runs from
`starts[i]` to `starts[i + 1]`, and `retimed[i]` says whether its times differ from the one before.

`terms` is (K, S, 4 + C): a segment's gate (a, b); a − ln(sd √2π); 1 / (sd √2); its polynomial.
"""

from typing import Any

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.compute.jit import kernel, step
from mixtura.compute.simd import LANES, broadcast, exp, load, log, splat, store, total, where

#: The most by which neighbouring segments' slopes differ: two units from one node to the next.
STEEPEST = 512.0
_HALVINGS = 12
#: Sums of at most 20 terms below 1 are multiplied over this many points, to share one logarithm.
_RUN = 200 * LANES


@step
def _exp_of_gap(gap: Any) -> Any:
    """e^gap, or 0 where 1 + e^gap rounds to 1, as it does in all lanes away from a boundary."""
    near = gap > -37.0
    return where(near, exp(gap), 0.0) if total(where(near, 1.0, 0.0)) else splat(0.0)


@step
def _log_sum(scores: Floats) -> tuple[Any, Any]:
    """The top score, and the sum of e^(score − top), with one exponential fewer than scores."""
    top, summed = load(scores, (0, 0)), splat(1.0)
    for s in range(1, len(scores)):
        score = load(scores, (s, 0))
        higher = score > top
        term = _exp_of_gap(where(higher, top - score, score - top))
        summed = where(higher, summed * term + 1.0, summed + term)
        top = where(higher, score, top)
    return top, summed


@step
def _normalize(scores: Floats) -> None:
    top, summed = load(scores, (0, 0)), splat(0.0)
    for s in range(1, len(scores)):
        score = load(scores, (s, 0))
        top = where(score > top, score, top)
    for s in range(len(scores)):
        term = _exp_of_gap(load(scores, (s, 0)) - top)
        store(scores, (s, 0), term)
        summed += term
    scale = 1.0 / summed
    for s in range(len(scores)):
        store(scores, (s, 0), load(scores, (s, 0)) * scale)


@step
def _gate_scores(terms: Floats, k: int, time: Any, scores: Floats) -> None:
    for s in range(len(scores)):
        store(scores, (s, 0), broadcast(terms, (k, s, 0)) + broadcast(terms, (k, s, 1)) * time)


@step
def _joint_scores(
    terms: Floats, k: int, time: Any, value: Any, scores: Floats, residuals: Floats
) -> None:
    last = terms.shape[2] - 1
    for s in range(len(scores)):
        fitted = broadcast(terms, (k, s, last))
        for c in range(last - 1, 3, -1):
            fitted = fitted * time + broadcast(terms, (k, s, c))
        store(residuals, (s, 0), value - fitted)
        z = (value - fitted) * broadcast(terms, (k, s, 3))
        gate = broadcast(terms, (k, s, 2)) + broadcast(terms, (k, s, 1)) * time
        store(scores, (s, 0), gate - z * z)


@step
def _normaliser(
    terms: Floats, k: int, times: Floats, weights: Floats, first: int, last: int, scores: Floats
) -> float:
    """The weighted sum of ln Σ e^(a + bt) over some times."""
    summed = splat(0.0)
    for at in range(first, last, LANES):
        _gate_scores(terms, k, load(times, at), scores)
        top, rest = _log_sum(scores)
        summed += load(weights, at) * (top + log(rest))
    return float(total(summed))


@kernel
def log_densities(terms: Floats, points: Floats, starts: Ints, retimed: Bools) -> Floats:
    """Each curve's log-density in each cluster, (K, curves)."""
    out = np.empty((len(terms), len(retimed)))
    scores, residuals = np.empty((terms.shape[1], LANES)), np.empty((terms.shape[1], LANES))
    times, values, real = points[0], points[1], points[2]
    for k in range(len(terms)):
        normaliser = 0.0
        for i in range(len(retimed)):
            if retimed[i]:
                normaliser = _normaliser(terms, k, times, real, starts[i], starts[i + 1], scores)
            joint = splat(0.0)
            for first in range(starts[i], starts[i + 1], _RUN):
                product = splat(1.0)
                for at in range(first, min(first + _RUN, starts[i + 1]), LANES):
                    _joint_scores(terms, k, load(times, at), load(values, at), scores, residuals)
                    top, rest = _log_sum(scores)
                    counts = load(real, at) > 0.0
                    joint += where(counts, top, 0.0)
                    product *= where(counts, rest, 1.0)
                joint += log(product)
            out[k, i] = total(joint) - normaliser
    return out


@step
def _add(out: Floats, k: int, s: int, j: int, term: Any) -> None:
    store(out, (k, s, j, 0), load(out, (k, s, j, 0)) + term)


@kernel
def regression_sums(terms: Floats, points: Floats, starts: Ints, weights: Floats) -> Floats:
    """Each segment's weighted sums, (K, S, 3C + 1, LANES).

    With e the residual: Σ t^j for j below 2C, Σ e t^j for j below C, and Σ e².
    """
    count, order = terms.shape[1], terms.shape[2] - 4
    out = np.zeros((len(terms), count, 3 * order + 1, LANES))
    scores, residuals = np.empty((count, LANES)), np.empty((count, LANES))
    for k in range(len(terms)):
        for i in range(weights.shape[1]):
            for at in range(starts[i], starts[i + 1] if weights[k, i] else 0, LANES):
                time, weight = load(points, (0, at)), weights[k, i] * load(points, (2, at))
                _joint_scores(terms, k, time, load(points, (1, at)), scores, residuals)
                _normalize(scores)
                for s in range(count):
                    term, residual = weight * load(scores, (s, 0)), load(residuals, (s, 0))
                    if not total(term):
                        continue
                    _add(out, k, s, 3 * order, term * residual * residual)
                    for j in range(2 * order):
                        _add(out, k, s, j, term)
                        if j < order:
                            _add(out, k, s, 2 * order + j, term * residual)
                        term *= time
    return out


@kernel
def gate_sums(
    terms: Floats, points: Floats, starts: Ints, retimed: Bools, weights: Floats, n_nodes: int
) -> tuple[Floats, Floats]:
    """The Σ 1 and Σ t that the gates expect of each segment, (K, S, 2, LANES); and the weight on
    each node, (K, nodes), where a point shares its weight between the two nodes beside it."""
    out, nodes = np.zeros((len(terms), terms.shape[1], 2, LANES)), np.zeros((len(terms), n_nodes))
    scores, gaps = np.empty((terms.shape[1], LANES)), n_nodes - 1
    for k in range(len(terms)):
        gathered = 0.0
        for i in range(len(retimed) - 1, -1, -1):
            gathered += weights[k, i]
            if not (retimed[i] and gathered):
                continue
            for at in range(starts[i], starts[i + 1], LANES):
                time = load(points, (0, at))
                _gate_scores(terms, k, time, scores)
                _normalize(scores)
                for s in range(len(scores)):
                    term = gathered * load(points, (2, at)) * load(scores, (s, 0))
                    _add(out, k, s, 0, term)
                    _add(out, k, s, 1, term * time)
            for at in range(starts[i], starts[i + 1]):
                place = (min(max(points[0, at], -1.0), 1.0) + 1) / 2 * gaps
                left = min(int(place), gaps - 1)
                nodes[k, left] += gathered * points[2, at] * (left + 1 - place)
                nodes[k, left + 1] += gathered * points[2, at] * (place - left)
            gathered = 0.0
    return out, nodes


@kernel
def overlap_sums(gates: Floats, times: Floats, weights: Floats) -> Floats:
    """Σ w p_r p_s t^j for segments r ≤ s and j up to 2, (K, S × S, 3, LANES)."""
    count = gates.shape[1]
    out, scores = np.zeros((len(gates), count * count, 3, LANES)), np.empty((count, LANES))
    for k in range(len(gates)):
        for at in range(0, len(times), LANES):
            time = load(times, at)
            _gate_scores(gates, k, time, scores)
            _normalize(scores)
            for r in range(count):
                for s in range(r, count):
                    term = load(weights, (k, at)) * load(scores, (r, 0)) * load(scores, (s, 0))
                    for j in range(3):
                        _add(out, k, r * count + s, j, term)
                        term *= time
    return out


@kernel
def advance(
    gates: Floats, steps: Floats, targets: Floats, times: Floats, weights: Floats
) -> Floats:
    """Move the gates along their steps, halved until gates · targets − Σ w ln Σ e^(a + bt) rises.

    A boundary that would be too steep is made gentler where it stands. Returns the rises.
    """
    count, gains = gates.shape[1], np.zeros(len(gates))
    scores, trial = np.empty((count, LANES)), np.zeros((1, count, 2))
    for k in range(len(gates)):
        before = _normaliser(gates, k, times, weights[k], 0, len(times), scores)
        for halving in range(_HALVINGS):
            gain, length = before, 1 / (1 << halving)
            for s in range(1, count):
                for j in range(2):
                    trial[0, s, j] = gates[k, s, j] - gates[k, s - 1, j]
                    trial[0, s, j] += length * (steps[k, s, j] - steps[k, s - 1, j])
                gentler = STEEPEST / max(abs(trial[0, s, 1]), STEEPEST)
                for j in range(2):
                    trial[0, s, j] = trial[0, s - 1, j] + gentler * trial[0, s, j]
                    gain += (trial[0, s, j] - gates[k, s, j]) * targets[k, s, j]
            gain -= _normaliser(trial, 0, times, weights[k], 0, len(times), scores)
            if gain >= 0:
                gains[k] = gain
                for s in range(count):
                    gates[k, s, 0], gates[k, s, 1] = trial[0, s, 0], trial[0, s, 1]
                break
    return gains
