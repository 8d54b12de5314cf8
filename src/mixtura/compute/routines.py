"""What NumPy would do, where it must go on a tape."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixtura.arrays import Floats
from mixtura.compute.simd import LANES, load, store
from mixtura.compute.tape import routine


def copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    """Both are contiguous, and of one type and size."""
    _copy(np.frombuffer(source, np.uint8), np.frombuffer(target, np.uint8))


def copied(values: Floats) -> Floats:
    copy(values, out := np.empty(values.shape))
    return out


@routine
def _copy(source: NDArray[np.uint8], target: NDArray[np.uint8]) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@routine
def add_to_rows(row: Floats, out: Floats) -> None:
    for k in range(len(out)):
        for i in range(0, len(row), LANES):
            store(out, (k, i), load(out, (k, i)) + load(row, i))


@routine
def require_at_least(values: Floats, least: Floats, sound: Floats) -> None:
    """Clear `sound`, (1,), unless every row of `values` is at least `least`."""
    for k in range(len(values)):
        for j in range(len(least)):
            if not values[k, j] >= least[j]:
                sound[0] = 0


def clipped(values: Floats, least: float, most: float = np.inf) -> Floats:
    _clip(values.ravel(), np.array([least, most]), (out := np.empty(values.shape)).ravel())
    return out


@routine
def _clip(values: Floats, limits: Floats, out: Floats) -> None:
    for i in range(len(values)):
        out[i] = min(max(values[i], limits[0]), limits[1])
