"""Names for array types, and a way to number groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Rows = Ints | slice


def distinct_rows(values: Floats) -> Floats:
    """Each row of finite (n, d) values once, in an order that owes nothing to theirs. To compare
    their bytes is several times as fast as `np.unique` along an axis."""
    rows = np.ascontiguousarray(values + 0.0)
    return rows[np.unique(rows.view(f"V{rows.itemsize * rows.shape[1]}"), return_index=True)[1]]


def numbered_as_met(keys: Ints) -> Ints:
    """The keys, numbered from 0 in the order in which they first appear."""
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[inverse]
