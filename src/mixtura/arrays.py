"""Names for array types, and ways to find equal rows and to number groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Rows = Ints | slice


def row_keys(values: Floats) -> NDArray[np.void]:
    """The bytes of each row of (n, d) values. Equal rows have equal keys, with or without missing
    cells, and comparing keys is several times as fast as `np.unique` along an axis."""
    rows = np.ascontiguousarray(values + 0.0)  # Adding 0 turns −0 into 0.
    return rows.view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]


def distinct_rows(values: Floats) -> Floats:
    """Each row of (n, d) values once, with 0 for −0, in an order that owes nothing to theirs."""
    return values[np.unique(row_keys(values), return_index=True)[1]] + 0.0


def numbered_as_met(keys: Ints) -> Ints:
    """The keys, numbered from 0 in the order in which they first appear."""
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[inverse]
