"""The exact probability that an insertion sort, with fallible comparisons, gives a ranking.

The items come in a random order. Each passes the ones already sorted, from the first, until it is
judged better than one. The chance of that step depends only on the set already sorted, so a
dynamic programme over subsets sums over all m! orders. Where only the first places are known, the
other items (the tail) matter only through which of them leads so far.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step
from mixtura.compute.simd import LANES, load, splat, store, where


class Graph(NamedTuple):
    """The steps between states, from the first to the last, for m items in positions 0 to m − 1.

    Verdict i × m + j is that position i is better than j, and verdict 0 is certain.
    """

    #: (E, 4), in an order fit to be summed: source, target, passage, and the verdict that stops.
    edges: Ints
    #: (P, 2): a passage is an earlier one and a verdict more. Passage 0 passes nothing.
    passages: Ints


@cache
def graph(n_items: int, known: int) -> Graph:
    """A state is a set of positions, and its leader if it has any in the tail."""
    m = n_items
    sets, leaders = np.divmod(np.arange((m - known + 1) << m), m - known + 1)
    leaders += known
    possible = np.where(sets >> known > 0, sets >> leaders & 1, leaders == m) > 0
    numbers = np.cumsum(possible).reshape(1 << m, -1) - 1
    sets, leaders = sets[possible], leaders[possible]
    edges, passages = [], [(0, 0)]
    for new in range(m):
        ahead = min(new, known)
        first = len(passages) - 1
        for passed in range(1, 1 << ahead):
            last = passed.bit_length() - 1
            rest = passed ^ 1 << last
            passages.append((rest and first + rest, last * m + new))
        source = np.flatnonzero(sets >> new & 1 == 0)
        placed, leader = sets[source], leaders[source]
        passage = np.where(placed % (1 << ahead), first + placed % (1 << ahead), 0)
        targets = numbers[placed | 1 << new]
        stays = targets[np.arange(len(placed)), leader - known]
        if new < known:
            stop = leader
            for later in range(known - 1, new, -1):
                stop = np.where(placed >> later & 1, later, stop)
            edges.append([source, stays, passage, np.where(stop < m, new * m + stop, 0)])
        else:
            led = leader < m
            edges.append([source, targets[:, new - known], passage, led * (new * m + leader)])
            edges.append([field[led] for field in (source, stays, passage, leader * m + new)])
    full = np.flatnonzero(sets == sets[-1])
    edges.append([full, np.full_like(full, len(sets)), 0 * full, 0 * full])
    table = np.hstack(edges).T
    sizes = sum(sets[table[:, 0]] >> bit & 1 for bit in range(m))
    ordered = np.ascontiguousarray(table[np.argsort(sizes, kind="stable")], dtype=np.uint32)
    return Graph(ordered, np.array(passages, dtype=np.uint32))


def probabilities(known: int, ranks: Ints, accuracies: Floats) -> Floats:
    """The probability of each of J stems.

    `ranks` (J, m) has the place in the central ranking of each item of a stem, and `accuracies`
    (J,) the chance of a correct comparison.
    """
    m, ranks = ranks.shape[1], np.ascontiguousarray(ranks, dtype=np.int8)
    return _probabilities(*graph(m, known), ranks, accuracies) / math.factorial(m)


def add_verdicts(
    known: int, ranks: Ints, accuracies: Floats, weights: Floats, clusters: Ints, verdicts: Floats
) -> Floats:
    """Add to `verdicts` (K, m, m) each stem's weight times P(the stem, and rank a judged before b).

    Returns (J, m − 1): how each stem's probability would change if central ranks a and a + 1
    changed places. A pair is compared at most once, so the derivatives give that exactly.
    """
    m, ranks = ranks.shape[1], np.ascontiguousarray(ranks, dtype=np.int8)
    scaled = weights / math.factorial(m)
    changes = _verdicts(*graph(m, known), ranks, accuracies, scaled, clusters, verdicts)
    return changes / math.factorial(m)


def simulate(centres: Ints, accuracies: Floats, rng: np.random.Generator) -> Ints:
    """One sort for each of the centres, (n, m)."""
    n, m = centres.shape
    ranks = rng.random((n, m)).argsort(axis=1)
    for j in range(1, m):
        new = ranks[:, j : j + 1]
        stops = (new < ranks[:, :j]) == (rng.random((n, j)) < accuracies[:, None])
        place = np.where(stops.any(axis=1), stops.argmax(axis=1), j)[:, None]
        slots = np.arange(j + 1)
        origins = np.where(slots == place, j, slots - (slots > place))
        ranks[:, : j + 1] = np.take_along_axis(ranks, origins, axis=1)
    return np.take_along_axis(centres, ranks, axis=1)


# The kernels hold one stem in each lane.


@step
def _chances(ranks: Ints, accuracies: Floats, first: int, lanes: Floats, chances: Floats) -> None:
    m = ranks.shape[1]
    for lane in range(LANES):
        stem = min(first + lane, len(ranks) - 1)
        lanes[m, lane] = accuracies[stem]
        for i in range(m):
            lanes[i, lane] = ranks[stem, i]
    right = load(lanes, (m, 0))
    for i in range(m):
        for j in range(m):
            agrees = load(lanes, (i, 0)) < load(lanes, (j, 0))
            store(chances, (i * m + j, 0), where(agrees, right, 1.0 - right))
    store(chances, (0, 0), splat(1.0))


@step
def _clear(vectors: Floats) -> None:
    for i in range(len(vectors)):
        store(vectors, (i, 0), splat(0.0))


@step
def _forward(edges: Ints, passages: Ints, chances: Floats, passed: Floats, reach: Floats) -> None:
    store(passed, (0, 0), splat(1.0))
    for p in range(1, len(passages)):
        earlier, verdict = (passages[p, 0], 0), (passages[p, 1], 0)
        store(passed, (p, 0), load(passed, earlier) * load(chances, verdict))
    _clear(reach)
    store(reach, (0, 0), splat(1.0))
    for e in range(len(edges)):
        target = (edges[e, 1], 0)
        chance = load(passed, (edges[e, 2], 0)) * load(chances, (edges[e, 3], 0))
        store(reach, target, load(reach, target) + load(reach, (edges[e, 0], 0)) * chance)


@kernel
def _probabilities(edges: Ints, passages: Ints, ranks: Ints, accuracies: Floats) -> Floats:
    m, out = ranks.shape[1], np.empty(len(ranks))
    lanes, chances = np.empty((m + 1, LANES)), np.empty((m * m, LANES))
    passed, reach = np.empty((len(passages), LANES)), np.empty((edges[-1, 1] + 1, LANES))
    for first in range(0, len(ranks), LANES):
        _chances(ranks, accuracies, first, lanes, chances)
        _forward(edges, passages, chances, passed, reach)
        for lane in range(min(LANES, len(ranks) - first)):
            out[first + lane] = reach[-1, lane]
    return out


@kernel
def _verdicts(
    edges: Ints,
    passages: Ints,
    ranks: Ints,
    accuracies: Floats,
    weights: Floats,
    clusters: Ints,
    verdicts: Floats,
) -> Floats:
    """The forward sums, then their derivatives (`by_`...) in reverse."""
    m = ranks.shape[1]
    changes = np.zeros((len(ranks), m - 1))
    lanes, chances = np.empty((m + 1, LANES)), np.empty((m * m, LANES))
    passed, reach = np.empty((len(passages), LANES)), np.empty((edges[-1, 1] + 1, LANES))
    by_chance = np.empty(chances.shape)
    by_passed, by_reach = np.empty(passed.shape), np.empty(reach.shape)
    for first in range(0, len(ranks), LANES):
        _chances(ranks, accuracies, first, lanes, chances)
        _forward(edges, passages, chances, passed, reach)
        _clear(by_chance)
        _clear(by_passed)
        _clear(by_reach)
        store(by_reach, (len(reach) - 1, 0), splat(1.0))
        for e in range(len(edges) - 1, -1, -1):
            source, passage, stop = (edges[e, 0], 0), (edges[e, 2], 0), (edges[e, 3], 0)
            onward = load(by_reach, (edges[e, 1], 0))
            passing, stopping = load(passed, passage), load(chances, stop)
            through = onward * load(reach, source)
            store(by_reach, source, load(by_reach, source) + onward * passing * stopping)
            store(by_passed, passage, load(by_passed, passage) + through * stopping)
            store(by_chance, stop, load(by_chance, stop) + through * passing)
        for p in range(len(passages) - 1, 0, -1):
            earlier, verdict = (passages[p, 0], 0), (passages[p, 1], 0)
            onward = load(by_passed, (p, 0))
            store(by_passed, earlier, load(by_passed, earlier) + onward * load(chances, verdict))
            store(by_chance, verdict, load(by_chance, verdict) + onward * load(passed, earlier))
        for stem in range(first, min(first + LANES, len(ranks))):
            for i in range(m):
                for j in range(m):
                    a, b = ranks[stem, i], ranks[stem, j]
                    chance = chances[i * m + j, stem - first]
                    slope = by_chance[i * m + j, stem - first]
                    if a != b:
                        verdicts[clusters[stem], a, b] += weights[stem] * chance * slope
                    if abs(a - b) == 1:
                        changes[stem, min(a, b)] += (1 - 2 * chance) * slope
    return changes


@kernel
def best_orders(verdicts: Floats) -> Ints:
    """The orders, (K, m), that most verdicts agree with, found subset by subset."""
    m, orders = verdicts.shape[1], np.empty(verdicts.shape[:2], dtype=np.int64)
    agreed, last = np.empty(1 << m), np.empty(1 << m, dtype=np.int64)
    support = np.empty((1 << m, m))
    for k in range(len(orders)):
        agreed[0] = 0.0
        for j in range(m):
            support[0, j] = 0.0
        for top in range(m):
            for subset in range(1 << top, 2 << top):
                for j in range(m):
                    support[subset, j] = support[subset ^ 1 << top, j] + verdicts[k, top, j]
                agreed[subset] = -1.0
                last[subset] = top
                # Ties leave the order as it is.
                for j in range(top, -1, -1):
                    if subset >> j & 1:
                        value = agreed[subset ^ 1 << j] + support[subset, j]
                        if value > agreed[subset]:
                            agreed[subset], last[subset] = value, j
        subset = (1 << m) - 1
        for place in range(m - 1, -1, -1):
            orders[k, place] = last[subset]
            subset ^= 1 << last[subset]
    return orders
