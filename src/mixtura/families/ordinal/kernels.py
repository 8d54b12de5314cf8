"""The adjacent-category logit: P(level l) ∝ exp(α_l + l (β_k + λ θ)), in cluster k at trait θ.

Columns' levels lie side by side, from `edges[j]` to `edges[j + 1]`. Those from `stops[j]` on lie
off the scale: their α is their log-odds against all steps together, whatever the cluster and the
trait. Cluster k at node q is row k Q + q of a table.
"""

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step
from mixtura.compute.simd import LANES, broadcast, exp, load, log, splat, store, where

_NEWTON_STEPS, _HALVINGS = 4, 12
#: The longest step of any parameter, and the gain in log-likelihood below which to stop.
_LONGEST, _ENOUGH = 3.0, 1e-3
#: Keeps an extrapolated step from overflowing.
_MOST_LOG_ODDS = 50.0


@step
def _chances(values: Floats, n_clusters: int, nodes: Floats, out: Floats) -> None:
    """Fill `out`, (K Q, L), from one column's α, β and λ, in that order."""
    n_levels = out.shape[1]
    for k in range(n_clusters):
        for q in range(len(nodes)):
            row, slope = out[k * len(nodes) + q], values[n_levels + k] + values[-1] * nodes[q]
            top, total = -np.inf, 0.0
            for level in range(n_levels):
                row[level] = values[level] + level * slope
                top = max(top, row[level])
            for level in range(n_levels):
                row[level] = np.exp(row[level] - top) + 1e-300
                total += row[level]
            for level in range(n_levels):
                row[level] /= total


@kernel
def _values(intercepts: Floats, locations: Floats, loading: float) -> Floats:
    values = np.empty(len(intercepts) + len(locations) + 1)
    for i in range(len(intercepts)):
        values[i] = intercepts[i]
    for k in range(len(locations)):
        values[len(intercepts) + k] = locations[k]
    values[-1] = loading
    return values


@kernel
def probabilities(
    intercepts: Floats, locations: Floats, loadings: Floats, edges: Ints, stops: Ints, nodes: Floats
) -> Floats:
    """The table of probabilities, (K Q, levels), from parameters with a row for each cluster."""
    table = np.empty((len(locations) * len(nodes), intercepts.shape[1]))
    for k in range(len(locations)):
        rows = table[k * len(nodes) : (k + 1) * len(nodes)]
        for j in range(len(stops)):
            steps = slice(edges[j], stops[j])
            values = _values(intercepts[k, steps], locations[k : k + 1, j], loadings[k, j])
            _chances(values, len(rows) // len(nodes), nodes, rows[:, steps])
            total = 1.0
            for level in range(stops[j], edges[j + 1]):
                odds = np.exp(min(intercepts[k, level], _MOST_LOG_ODDS))
                total += odds
                for q in range(len(nodes)):
                    rows[q, level] = odds
            for q in range(len(nodes)):
                for level in range(edges[j], edges[j + 1]):
                    rows[q, level] /= total
    return table


@step
def _fit(counts: Floats, chances: Floats) -> float:
    total = 0.0
    for row in range(len(counts)):
        for level in range(counts.shape[1]):
            total += counts[row, level] * np.log(chances[row, level])
    return total


@kernel
def _newton(counts: Floats, chances: Floats, nodes: Floats) -> tuple[Floats, float]:
    """Newton's step, and the gain that it promises. A ridge fixes what the counts leave open."""
    n_levels = counts.shape[1]
    size = n_levels + len(counts) // len(nodes) + 1
    slope, bend, weight = np.zeros(size), np.zeros((size, size)), 0.0
    for row in range(len(counts)):
        k, trait = n_levels + row // len(nodes), nodes[row % len(nodes)]
        n = mean = variance = pull = 0.0
        for a in range(n_levels):
            n += counts[row, a]
            mean += a * chances[row, a]
        for a in range(n_levels):
            expected = n * chances[row, a]
            slope[a] += counts[row, a] - expected
            pull += (a - mean) * counts[row, a]
            variance += expected * (a - mean) ** 2
            bend[a, a] += expected
            bend[k, a] += expected * (a - mean)
            bend[-1, a] += expected * (a - mean) * trait
            for b in range(a + 1):
                bend[a, b] -= expected * chances[row, b]
        slope[k] += pull
        slope[-1] += pull * trait
        bend[k, k] += variance
        bend[-1, k] += variance * trait
        bend[-1, -1] += variance * trait**2
        weight += n
    gain = 0.0
    for a in range(size):
        bend[a, a] += 1e-9 * weight + 1e-200
        for b in range(a + 1):
            for c in range(b):
                bend[a, b] -= bend[a, c] * bend[b, c]
            bend[a, b] = bend[a, b] / bend[b, b] if b < a else np.sqrt(max(bend[a, a], 1e-200))
        for c in range(a):
            slope[a] -= bend[a, c] * slope[c]
        slope[a] /= bend[a, a]
        gain += slope[a] ** 2 / 2
    for a in range(size - 1, -1, -1):
        for c in range(a + 1, size):
            slope[a] -= bend[c, a] * slope[c]
        slope[a] /= bend[a, a]
    return slope, gain


@kernel
def maximize(
    counts: Floats,
    intercepts: Floats,
    locations: Floats,
    loadings: Floats,
    edges: Ints,
    stops: Ints,
    nodes: Floats,
) -> None:
    """Climb in place, column by column, halving any step that does not gain."""
    n_clusters = len(locations)
    for j in range(len(loadings)):
        steps, n_levels = slice(edges[j], stops[j]), stops[j] - edges[j]
        values, seen = _values(intercepts[steps], locations[:, j], loadings[j]), counts[:, steps]
        trial, chances = values.copy(), np.empty((len(counts), n_levels))[:, :]
        _chances(values, n_clusters, nodes, chances)
        fit = _fit(seen, chances)
        for _ in range(_NEWTON_STEPS):
            direction, gain = _newton(seen, chances, nodes)
            length = 1.0
            for change in direction:
                length = min(length, _LONGEST / (abs(change) + 1e-300))
            reached = fit
            for _ in range(_HALVINGS):
                for a in range(len(values)):
                    trial[a] = values[a] + length * direction[a]
                _chances(trial, n_clusters, nodes, chances)
                reached, length = _fit(seen, chances), length / 2
                if reached >= fit or gain < 1e-9:
                    break
            if not reached >= fit:
                break
            values, trial, fit = trial, values, reached
            if gain < _ENOUGH:
                break
        for level in range(n_levels):
            intercepts[edges[j] + level] = values[level]
        for k in range(n_clusters):
            locations[k, j] = values[n_levels + k]
        loadings[j] = values[-1]
        for level in range(stops[j], edges[j + 1]):
            intercepts[level] = np.log((counts[:, level].sum() + 1e-9) / (seen.sum() + 1e-9))


@kernel
def integrate(scores: Floats, log_weights: Floats, out: Floats) -> None:
    """Add the log of each cluster's mean over the nodes to `out`, (K, width), and turn `scores`,
    (K Q, width), into the nodes' posteriors within each cluster."""
    n_nodes = len(log_weights)
    for k in range(len(out)):
        for i in range(0, out.shape[1], LANES):
            top, total = splat(-np.inf), splat(0.0)
            for q in range(n_nodes):
                score = load(scores, (k * n_nodes + q, i)) + broadcast(log_weights, q)
                store(scores, (k * n_nodes + q, i), score)
                top = where(score > top, score, top)
            for q in range(n_nodes):
                share = exp(load(scores, (k * n_nodes + q, i)) - top)
                store(scores, (k * n_nodes + q, i), share)
                total += share
            store(out, (k, i), load(out, (k, i)) + top + log(total))
            inverse = 1.0 / total
            for q in range(n_nodes):
                store(scores, (k * n_nodes + q, i), load(scores, (k * n_nodes + q, i)) * inverse)
