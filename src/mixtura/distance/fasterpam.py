"""The swap search of FasterPAM (Schubert and Rousseeuw 2021) on a symmetric matrix.

The paper prices one candidate against all k medoids in a pass over the rows. Here a pass prices a
block of candidates, in vector instructions; the best one for each medoid is then swapped in
eagerly, if it still pays.
"""

from typing import NamedTuple

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.compute.jit import kernel, step

_BLOCK = 256
# Gains below this share of the total distance are rounding error, and could cycle for ever.
_TOLERANCE = 1e-12


class _Assignment(NamedTuple):
    """Each row's nearest medoid, and its distances to that and to the second nearest."""

    nearest: Ints
    first: Floats
    second: Floats


@kernel
def swap_medoids(distances: Floats, eligible: Bools, medoids: Ints) -> float:
    """Swap `medoids` in place with eligible rows until no swap pays. Return the total distance."""
    n, k = len(distances), len(medoids)
    rows = _Assignment(np.zeros(n, np.intp), np.empty(n), np.empty(n))
    for row in range(n):
        _assign(distances, medoids, row, rows)
    changes, gains = np.empty((k, _BLOCK)), np.empty(_BLOCK)
    total = rows.first.sum()
    start = unchanged = 0
    while unchanged < n:
        width = min(_BLOCK, n - start)
        _price_block(distances, start, rows, changes, gains[:width])
        unchanged += width
        for slot in range(k):
            candidate, least = -1, -_TOLERANCE * total
            for j in range(width):
                if changes[slot, j] - gains[j] < least and eligible[start + j]:
                    candidate, least = start + j, changes[slot, j] - gains[j]
            if candidate >= 0 and _price(distances[candidate], slot, rows) < -_TOLERANCE * total:
                _swap(distances, medoids, slot, candidate, rows)
                total, unchanged = rows.first.sum(), 0
        start = (start + width) % n
    return float(total)


@step
def _assign(distances: Floats, medoids: Ints, row: int, rows: _Assignment) -> None:
    rows.first[row] = rows.second[row] = np.inf
    for slot in range(len(medoids)):
        _meet(distances[medoids[slot], row], slot, row, rows)


@step
def _meet(distance: float, slot: int, row: int, rows: _Assignment) -> None:
    if distance < rows.first[row]:
        rows.nearest[row], rows.first[row], rows.second[row] = slot, distance, rows.first[row]
    elif distance < rows.second[row]:
        rows.second[row] = distance


@step
def _price_block(
    distances: Floats, start: int, rows: _Assignment, losses: Floats, gains: Floats
) -> None:
    """Putting candidate j in a slot changes the total by `losses[slot, j] − gains[j]`."""
    for j in range(len(gains)):
        gains[j] = 0.0
        for slot in range(len(losses)):
            losses[slot, j] = 0.0
    for row in range(len(distances)):
        candidates, lost = distances[row, start:], losses[rows.nearest[row]]
        first, second = rows.first[row], rows.second[row]
        for j in range(len(gains)):
            change = (candidates[j] if candidates[j] < second else second) - first
            gains[j] -= change if change < 0 else 0.0
            lost[j] += change if change > 0 else 0.0


@step
def _price(candidate: Floats, slot: int, rows: _Assignment) -> float:
    """The change in the total distance if a row with these distances takes the slot."""
    change = 0.0
    for row in range(len(candidate)):
        first, second = rows.first[row], rows.second[row]
        kept = second if rows.nearest[row] == slot else first
        change += (candidate[row] if candidate[row] < kept else kept) - first
    return change


@step
def _swap(distances: Floats, medoids: Ints, slot: int, candidate: int, rows: _Assignment) -> None:
    old, new = distances[medoids[slot]], distances[candidate]
    medoids[slot] = candidate
    for row in range(len(distances)):
        if old[row] <= rows.second[row]:
            _assign(distances, medoids, row, rows)
        else:
            _meet(new[row], slot, row, rows)
