"""Compiled distances, and the searches that compute them as they go.

Points are stored column by column, (d, n), so that one query meets many points in each vector
instruction.
"""

from typing import NamedTuple

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step

EUCLIDEAN, HALF_SQUARE, MANHATTAN, CHEBYSHEV, MINKOWSKI, GOWER = range(6)

# Points measured at a time: their partial sums stay in the first-level cache.
_CHUNK = 512


class Formula(NamedTuple):
    """How differences in the columns add up to a distance."""

    kind: int
    power: float = 2.0
    #: Gower: columns from this one on hold codes of levels.
    first_code: int = 0
    #: Gower: the distance of two rows that share no column.
    unrelated: float = 1.0


@step
def _squares(query: Floats, points: Floats, start: int, out: Floats) -> None:
    for column in range(len(query)):
        value, others = query[column], points[column, start:]
        if np.isnan(value):
            continue
        for j in range(len(out)):
            out[j] += (others[j] - value) ** 2


@step
def _gaps(query: Floats, points: Floats, start: int, largest: bool, out: Floats) -> None:
    for column in range(len(query)):
        value, others = query[column], points[column, start:]
        if np.isnan(value):
            continue
        for j in range(len(out)):
            gap = abs(others[j] - value)
            out[j] = (gap if gap > out[j] else out[j]) if largest else out[j] + gap


@step
def _minkowski(query: Floats, points: Floats, start: int, power: float, out: Floats) -> None:
    # Powers are taken relative to the largest gap, or they would overflow.
    _gaps(query, points, start, True, out)
    for j in range(len(out)):
        if out[j] > 0:
            total = 0.0
            for column in range(len(query)):
                gap = abs(points[column, start + j] - query[column])
                total += (gap / out[j]) ** power if gap > 0 else 0.0
            out[j] *= total ** (1 / power)


@step
def _gower(
    query: Floats, points: Floats, start: int, formula: Formula, shared: Floats, out: Floats
) -> None:
    for j in range(len(out)):
        shared[j] = 0.0
    for column in range(len(query)):
        value, others = query[column], points[column, start:]
        cap = np.inf if column < formula.first_code else 1.0
        for j in range(len(out)):
            gap = abs(others[j] - value)
            gap = cap if gap > cap else gap
            out[j] += gap if gap >= 0 else 0.0
            shared[j] += 1.0 if gap >= 0 else 0.0
    for j in range(len(out)):
        out[j] = out[j] / shared[j] if shared[j] > 0 else formula.unrelated


@kernel
def _measure(
    query: Floats, points: Floats, start: int, formula: Formula, scratch: Floats, out: Floats
) -> None:
    """Fill `out` with the distances from `query` to the points from `start` on.

    Columns that the query lacks are skipped. Only Gower's formula allows the points to lack any.
    """
    for offset in range(0, len(out), _CHUNK):
        part, first = out[offset : offset + _CHUNK], start + offset
        for j in range(len(part)):
            part[j] = 0.0
        if formula.kind == EUCLIDEAN:
            _squares(query, points, first, part)
            for j in range(len(part)):
                part[j] = np.sqrt(part[j])
        elif formula.kind == HALF_SQUARE:
            _squares(query, points, first, part)
            for j in range(len(part)):
                part[j] *= 0.5
        elif formula.kind == MINKOWSKI:
            _minkowski(query, points, first, formula.power, part)
        elif formula.kind == GOWER:
            _gower(query, points, first, formula, scratch, part)
        else:
            _gaps(query, points, first, formula.kind == CHEBYSHEV, part)


@kernel
def fill_block(queries: Floats, first: int, points: Floats, formula: Formula, out: Floats) -> None:
    """Set `out[i, j]` to the distance from query `first + i` to point j."""
    scratch = np.empty(_CHUNK)
    for i in range(len(out)):
        # A bare 0 would be a type of its own to numba, and compile `_measure` a second time.
        _measure(queries[:, first + i], points, 0 * i, formula, scratch, out[i])


@kernel
def fill_condensed(points: Floats, first: int, last: int, formula: Formula, out: Floats) -> None:
    """Fill rows `first` to `last` of the upper triangle, laid out as SciPy's `pdist` does."""
    n = points.shape[1]
    scratch = np.empty(_CHUNK)
    for i in range(first, last):
        offset = i * (2 * n - i - 1) // 2
        _measure(points[:, i], points, i + 1, formula, scratch, out[offset : offset + n - i - 1])


@step
def _least(values: Floats) -> int:
    """Where the least of some non-negative numbers is.

    Their bits sort as they do, and the minimum of integers vectorises where that of floats does
    not.
    """
    bits = values.view(np.int64)
    least, best = bits[0], 0
    for offset in range(0, len(bits), 128):
        part, low = bits[offset : offset + 128], least
        for j in range(len(part)):
            low = min(low, part[j])
        if low < least:
            least, best = low, offset
    while bits[best] != least:
        best += 1
    return best


@kernel
def grow_spanning_tree(
    points: Floats, formula: Formula, rows: Ints, links: Ints, gaps: Floats, first: int, last: int
) -> None:
    """Steps `first` to `last` of Prim's algorithm, which moves the tree's points to the front.

    The point in place i is row `rows[i]`, and lies `gaps[i]` from row `links[i]` of the tree.
    """
    scratch, distances = np.empty(_CHUNK), np.empty(len(rows))
    for newest in range(first, last):
        start, row = newest + 1, rows[newest]
        new, outer_gaps, outer_links = distances[start:], gaps[start:], links[start:]
        _measure(points[:, newest], points, start, formula, scratch, new)
        for j in range(len(new)):
            outer_links[j] = row if new[j] < outer_gaps[j] else outer_links[j]
            outer_gaps[j] = new[j] if new[j] < outer_gaps[j] else outer_gaps[j]
        best = start + _least(outer_gaps)
        for column in range(len(points)):
            _swap(points[column], start, best)
        _swap(rows, start, best)
        _swap(links, start, best)
        _swap(gaps, start, best)


@step
def _swap(values: Floats | Ints, i: int, j: int) -> None:
    values[i], values[j] = values[j], values[i]


@kernel
def nearest_by_ward(means: Floats, sizes: Floats, slot: int, stop: int) -> tuple[int, float]:
    """The cluster before `stop` whose merger with `slot` adds least to the sum of squares.

    A merger adds |m_a − m_b|² n_a n_b / (n_a + n_b), which is returned too.
    """
    buffer = np.empty(_CHUNK)
    best, least, size = -1, np.inf, sizes[slot]
    for start in range(0, stop, _CHUNK):
        costs, others = buffer[: min(_CHUNK, stop - start)], sizes[start:]
        for j in range(len(costs)):
            costs[j] = 0.0
        _squares(means[:, slot], means, start, costs)
        if 0 <= slot - start < len(costs):
            costs[slot - start] = np.inf
        # Few chunks hold a better cluster, and this test for one does without a division.
        better = 0
        for j in range(len(costs)):
            costs[j] *= size * others[j]
            better += costs[j] < least * (size + others[j])
        if better:
            for j in range(len(costs)):
                costs[j] /= size + others[j]
            j = _least(costs)
            best, least = start + j, costs[j]
    return best, least


@kernel
def merge_means(means: Floats, sizes: Floats, kept: int, freed: int, last: int) -> float:
    """Merge cluster `freed` into `kept`, and move `last` into its slot.

    Returns what the merger adds to the sum of squares.
    """
    share = sizes[freed] / (sizes[kept] + sizes[freed])
    added = 0.0
    for column in range(len(means)):
        gap = means[column, freed] - means[column, kept]
        added += sizes[kept] * share * gap * gap
        means[column, kept] += share * gap
        means[column, freed] = means[column, last]
    sizes[kept] += sizes[freed]
    sizes[freed] = sizes[last]
    return added
