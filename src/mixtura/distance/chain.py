"""Linkages by the chain of nearest neighbours (Murtagh, 1983), within the distances' own memory.

SciPy and fastcluster first copy the distances, which at 30,000 rows is 3.6 GB more.
"""

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step
from mixtura.compute.simd import prefetch
from mixtura.distance.trees import from_edges

CHAINED = ("complete", "average", "weighted", "ward")
_COMPLETE, _AVERAGE, _WEIGHTED, _WARD = range(4)
#: Mergers between two chances for Ctrl-C.
_MERGERS = 500
#: Far enough to hide a miss of the page tables too. At 16 the linkage takes a third longer.
_AHEAD = 96


def chained_linkage(distances: Floats, n: int, linkage: str) -> Floats:
    """The SciPy linkage matrix. The condensed `distances` are overwritten."""
    if linkage == "ward":
        np.square(distances, out=distances)
    rows = np.arange(n)
    # The distance of rows i < j is at starts[i] + j.
    starts = rows * (2 * n - rows - 3) // 2 - 1
    ends, heights = np.empty((n - 1, 2), dtype=np.intp), np.empty(n - 1)
    state, length = (starts, rows, np.ones(n), np.empty(n, dtype=np.intp)), 0
    for first in range(0, n - 1, _MERGERS):
        span = first, min(first + _MERGERS, n - 1)
        length = _merge(distances, CHAINED.index(linkage), *state, length, *span, ends, heights)
    return from_edges(ends, np.sqrt(heights) if linkage == "ward" else heights)


@step
def _fetch(distances: Floats, starts: Ints, living: Ints, place: int, row: int) -> None:
    """A row's distances to earlier rows lie far apart in memory, and are asked for ahead of use."""
    other = living[min(place + _AHEAD, len(living) - 1)]
    if other < row:
        prefetch(distances, starts[other] + row)


@kernel
def _merge(
    distances: Floats,
    rule: int,
    starts: Ints,
    living: Ints,
    sizes: Floats,
    chain: Ints,
    length: int,
    first: int,
    last: int,
    ends: Ints,
    heights: Floats,
) -> int:
    """Make mergers `first` to `last`, and return the chain's new `length`. A cluster goes by one of
    its rows, and `living` begins with those rows in order."""
    for merger in range(first, last):
        count = len(living) - merger
        if not length:
            chain[0], length = living[0], 1
        a, b, least, mutual = 0, 0, 0.0, False
        while not mutual:
            a = chain[length - 1]
            # A tie goes to the link before, or the chain could run in a circle.
            b, least = -1, np.inf
            if length > 1:
                b = chain[length - 2]
                least = distances[starts[min(a, b)] + max(a, b)]
            for place in range(count):
                other = living[place]
                _fetch(distances, starts, living, place, a)
                distance = distances[starts[min(a, other)] + max(a, other)]
                if other != a and (distance < least or b < 0):
                    b, least = other, distance
            mutual = length > 1 and b == chain[length - 2]
            if not mutual:
                chain[length], length = b, length + 1
        a, b, length, place = min(a, b), max(a, b), length - 2, 0
        ends[merger, 0], ends[merger, 1], heights[merger] = a, b, least
        for old in range(count):
            other = living[old]
            _fetch(distances, starts, living, old, a)
            _fetch(distances, starts, living, old, b)
            if other != a and other != b:
                kept = starts[min(a, other)] + max(a, other)
                one, two = distances[kept], distances[starts[min(b, other)] + max(b, other)]
                extra = sizes[other] if rule == _WARD else 0.0
                joined = (sizes[a] + extra) * one + (sizes[b] + extra) * two - extra * least
                joined /= sizes[a] + sizes[b] + extra
                joined = (one + two) / 2 if rule == _WEIGHTED else joined
                # Rounding must not bring a later merger below this one.
                distances[kept] = max(one, two) if rule == _COMPLETE else max(joined, least)
            living[place] = other
            place += other != b
        sizes[a] += sizes[b]
    return length
