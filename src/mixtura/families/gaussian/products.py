"""Products of a few rows with many, as routines."""

import numpy as np

from mixtura.arrays import Floats
from mixtura.compute.jit import step
from mixtura.compute.simd import LANES, broadcast, load, splat, store, total
from mixtura.compute.tape import routine

#: Of this many columns, a few rows stay in the first cache.
_CHUNK = 512


@routine
def multiply(left: Floats, right: Floats, out: Floats) -> None:
    """`out` = `left` @ `right`, six rows at a time, whose sums just fit the registers of AVX2. Past
    the last row of `left`, that row is taken again."""
    last = len(left) - 1
    for i in range(0, right.shape[1], LANES):
        for first in range(0, last + 1, 6):
            a, b, c, e, f, g = rows = _six(first, last)
            p = q = r = s = t = u = splat(0.0)
            for j in range(len(right)):
                x = load(right, (j, i))
                p, q = p + broadcast(left, (a, j)) * x, q + broadcast(left, (b, j)) * x
                r, s = r + broadcast(left, (c, j)) * x, s + broadcast(left, (e, j)) * x
                t, u = t + broadcast(left, (f, j)) * x, u + broadcast(left, (g, j)) * x
            for place, sums in enumerate((p, q, r, s, t, u)):
                store(out, (rows[place], i), sums)


@step
def _six(a: int, last: int) -> tuple[int, int, int, int, int, int]:
    b, c, e = min(a + 1, last), min(a + 2, last), min(a + 3, last)
    return a, b, c, e, min(a + 4, last), min(a + 5, last)


def inner_products(left: Floats, right: Floats) -> Floats:
    """`left` @ `right`.T"""
    _inner_products(left, right, out := np.empty((len(left), len(right))))
    return out


@routine
def _inner_products(left: Floats, right: Floats, out: Floats) -> None:
    """Four rows by two at a time, with the last of each taken again as in `multiply`."""
    last, end, width = len(left) - 1, len(right) - 1, right.shape[1]
    for start in range(0, width, _CHUNK):
        for a in range(0, last + 1, 4):
            b, c, e = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            for j in range(0, end + 1, 2):
                m, row = min(j + 1, end), a
                a0 = a1 = b0 = b1 = c0 = c1 = e0 = e1 = splat(0.0)
                for i in range(start, min(start + _CHUNK, width), LANES):
                    x, y = load(right, (j, i)), load(right, (m, i))
                    a0, a1 = a0 + load(left, (a, i)) * x, a1 + load(left, (a, i)) * y
                    b0, b1 = b0 + load(left, (b, i)) * x, b1 + load(left, (b, i)) * y
                    c0, c1 = c0 + load(left, (c, i)) * x, c1 + load(left, (c, i)) * y
                    e0, e1 = e0 + load(left, (e, i)) * x, e1 + load(left, (e, i)) * y
                for first, second in ((a0, a1), (b0, b1), (c0, c1), (e0, e1)):
                    if row <= last:
                        earlier = (out[row, j], out[row, m]) if start else (0.0, 0.0)
                        out[row, j] = earlier[0] + total(first)
                        out[row, m] = earlier[1] + total(second)
                    row += 1
