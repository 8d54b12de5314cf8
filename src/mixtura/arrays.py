"""Names for array types, and ways to find equal rows, to number groups and to draw for rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Rows = Ints | slice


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


def fixed_draws() -> np.random.Generator:
    """The same draws on every call. Under a usual seed they would repeat those that simulated a
    user's rows, and so follow the rows' classes."""
    return np.random.default_rng(int.from_bytes(b"mixtura"))


def rows_by_label(labels: Ints) -> list[Ints]:
    """The rows of each label, in their order."""
    sizes = np.bincount(labels)
    # Short integers are sorted by radix.
    order = np.argsort(labels.astype(np.min_scalar_type(len(sizes))), kind="stable")
    return np.split(order, sizes.cumsum()[:-1])
