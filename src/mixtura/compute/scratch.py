"""Arrays for kernels to work in."""

import math
import threading

import numpy as np

from mixtura.arrays import Floats
from mixtura.compute.simd import LANES

#: A thread never frees its buffers, so arrays of more than 32 MB are not kept.
_MOST_KEPT = 2**22


class _Scratch(threading.local):
    def __init__(self) -> None:
        #: By name, a buffer and the last view of it.
        self.arrays: dict[str, tuple[Floats, Floats]] = {}


_scratch = _Scratch()


def aligned(*shape: int) -> Floats:
    """An empty array in which no vector straddles two cache lines."""
    size = math.prod(shape)
    buffer = np.empty(size + LANES)
    start = -buffer.ctypes.data // buffer.itemsize % LANES
    return buffer[start : start + size].reshape(shape)


def scratch(name: str, *shape: int) -> Floats:
    """This thread's array of that name, valid until the name is asked for again. A fresh one would
    be paged in for every tile."""
    buffer, view = _scratch.arrays.get(name, (None, None))
    if view is None or view.shape != shape:
        if (size := math.prod(shape)) > _MOST_KEPT:
            return aligned(*shape)
        buffer = aligned(size) if buffer is None or len(buffer) < size else buffer
        view = buffer[:size].reshape(shape)
        _scratch.arrays[name] = buffer, view
    return view
