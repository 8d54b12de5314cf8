"""Names for array types, and a way to number groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Rows = Ints | slice


def numbered_as_met(keys: Ints) -> Ints:
    """The keys, numbered from 0 in the order in which they first appear."""
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[inverse]
