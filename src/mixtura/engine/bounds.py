"""Lloyd's iteration without the rows that cannot have changed their centre (Hamerly, 2010).

A row's slack is how much farther its second nearest centre is than its nearest. A move of the
centres takes at most its own centre's shift and the largest other's off that. Only rows that run
out of slack are measured again, and only those that change centre touch the sums.
"""

from typing import Any

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step
from mixtura.compute.simd import LANES, broadcast, load, prefetch, splat, sqrt, store, where
from mixtura.compute.threads import thread_map
from mixtura.engine.data import LocalData
from mixtura.engine.nearest import about

_CHUNK = 2 * LANES
#: Gathering a row costs about as much as measuring it against this many centres, and reading it in
#: its turn a quarter of that. So where most rows are due, all are measured.
_GATHER = 40


class Bounds:
    """The state of that iteration, for tiles in memory that have no missing cells."""

    def __init__(self, data: LocalData, centres: Floats) -> None:
        (count, d), self.threads = centres.shape, data.threads
        self.origin, self.centres, self._last = centres.mean(axis=0), centres.copy(), centres.copy()
        #: For each tile and centre, the weighted sums of x − origin; the weight; and the row count.
        self._sums = np.zeros((len(data.tiles), count, d + 2))
        self._rows: list[tuple[Any, ...]] = [
            (
                tile.parts[0].values,
                tile.weights,
                np.full(tile.n_rows, -1, np.int32),
                np.full(tile.n_rows, -1.0),
                sums,
            )
            for tile, sums in zip(data.tiles, self._sums, strict=True)
        ]
        self._moves = self.origin, np.zeros((count + 1, d)), np.zeros(count + 1), np.empty(count)

    def reassign(self) -> int | None:
        """How many rows changed centre; None if the centres lie too close for this method."""
        if not _move(self._last, self.centres, *self._moves):
            return None
        counts = thread_map(lambda rows: _reassign(*self._moves, *rows), self._rows, self.threads)
        return sum(counts)

    @property
    def occupied(self) -> bool:
        """Whether every centre has rows."""
        return all(map(any, self._sums[:, :, -1].T.tolist()))

    def recentre(self) -> float:
        """Move the centres to their rows' means, and give the sum of their squared shifts."""
        return _recentre(self._sums, self.origin, self.centres, self._last)


@kernel
def _recentre(sums: Floats, origin: Floats, centres: Floats, last: Floats) -> float:
    (n_clusters, d), shift = centres.shape, 0.0
    for k in range(n_clusters):
        for j in range(d):
            summed = weight = 0.0
            for tile in range(len(sums)):
                summed, weight = summed + sums[tile, k, j], weight + sums[tile, k, d]
            last[k, j], centres[k, j] = centres[k, j], origin[j] + summed / weight
            shift += (centres[k, j] - last[k, j]) ** 2
    return shift


@kernel
def _move(
    last: Floats, centres: Floats, origin: Floats, moved: Floats, halves: Floats, falls: Floats
) -> bool:
    """Call `about`, and write into `falls` what the move takes off each centre's rows' slack."""
    first = second = 0.0
    for k in range(len(centres)):
        shift = 0.0
        for j in range(len(origin)):
            shift += (centres[k, j] - last[k, j]) ** 2
        falls[k] = np.sqrt(shift)
        first, second = max(first, falls[k]), max(second, min(first, falls[k]))
    for k in range(len(centres)):
        falls[k] += second if falls[k] == first else first
    return about(centres, origin, moved, halves)


@kernel
def _reassign(
    origin: Floats,
    centres: Floats,
    halves: Floats,
    falls: Floats,
    values: Floats,
    weights: Floats,
    labels: Ints,
    slack: Floats,
    sums: Floats,
) -> int:
    d, n = len(origin), len(labels)
    due = np.zeros(n + _CHUNK, np.uint32)
    rows, found, count, changed = np.zeros((d, _CHUNK)), np.zeros((2, _CHUNK)), 0, 0
    for i in range(n):
        slack[i] -= falls[np.uint32(max(labels[i], 0))]
        due[np.uint32(count)] = i
        count += not slack[i] > 0
    if count * (len(falls) + _GATHER) > n * len(falls) + n * _GATHER // 4:
        count = n
        for i in range(n):
            due[i] = i
    for start in range(0, count, _CHUNK):
        length = min(_CHUNK, count - start)
        if length == _CHUNK and due[start + _CHUNK - 1] - due[start] == _CHUNK - 1:
            _measure(values, int(due[start]), origin, rows, found)
        else:
            for j in range(d):
                for i in range(_CHUNK):
                    rows[j, i] = values[j, due[np.uint64(start + i)]]
            _measure(rows, 0, origin, rows, found)
        _two_nearest(rows, centres, halves, found, values, int(due[start + _CHUNK]))
        for i in range(length):
            row, new = due[np.uint64(start + i)], np.int32(found[0, i])
            old, weight = labels[row], weights[row]
            labels[row], slack[row] = new, found[1, i]
            if new != old and weight > 0:
                changed += 1
                _count(sums, int(new), rows, i, weight, 1.0)
                if old >= 0:
                    _count(sums, int(old), rows, i, weight, -1.0)
    return changed


@step
def _measure(values: Floats, first: int, origin: Floats, rows: Floats, found: Floats) -> None:
    """Take a chunk of rows about the origin, and write their squared norms."""
    left = right = splat(0.0)
    for j in range(len(rows)):
        x = load(values, (j, first)) - broadcast(origin, j)
        y = load(values, (j, first + LANES)) - broadcast(origin, j)
        store(rows, (j, 0), x)
        store(rows, (j, LANES), y)
        left, right = left + x * x, right + y * y
    store(found, (1, 0), left)
    store(found, (1, LANES), right)


@step
def _count(sums: Floats, k: int, rows: Floats, i: int, weight: float, sign: float) -> None:
    for j in range(len(rows)):
        sums[k, j] += sign * weight * rows[j, i]
    sums[k, len(rows)] += sign * weight
    sums[k, len(rows) + 1] += sign


@step
def _ranked(
    score: Floats, k: int, best: tuple[Floats, Floats, Floats]
) -> tuple[Floats, Floats, Floats]:
    """The least score, the next, and the label of the least."""
    least, second, label = best
    nearer = score < least
    other = where(nearer, least, score)
    second = where(other < second, other, second)
    return where(nearer, score, least), second, where(nearer, k, label)


@step
def _two_nearest(
    rows: Floats, centres: Floats, halves: Floats, found: Floats, values: Floats, following: int
) -> None:
    """Write each row's nearest centre and its slack, over the norms that `_measure` has `found`.
    Meanwhile the `following` rows are fetched, a few columns with each pair of centres: all at once
    would stall the processor."""
    left = right = splat(np.inf), splat(np.inf), splat(0.0)
    for k in range(0, len(centres) - 1, 2):
        a = b = broadcast(halves, k)
        c = e = broadcast(halves, k + 1)
        turn = k // 2
        for j in range(len(rows)):
            if j == turn:
                prefetch(values, (j, following))
                prefetch(values, (j, following + LANES))
                turn += len(centres) // 2
            x, y = load(rows, (j, 0)), load(rows, (j, LANES))
            first, second = broadcast(centres, (k, j)), broadcast(centres, (k + 1, j))
            a -= first * x
            b -= first * y
            c -= second * x
            e -= second * y
        left = _ranked(c, k + 1, _ranked(a, k, left))
        right = _ranked(e, k + 1, _ranked(b, k, right))
    for i, (least, runner_up, label) in ((0, left), (LANES, right)):
        norm = load(found, (1, i))
        # Rounding must never add to the slack.
        near, far = norm + 2.0 * least + 1e-13 * norm, norm + 2.0 * runner_up - 1e-13 * norm
        store(found, (0, i), label)
        store(found, (1, i), sqrt(far) - sqrt(where(near > 0.0, near, 0.0)))
