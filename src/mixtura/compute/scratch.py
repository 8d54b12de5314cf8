"""Arrays for kernels to work in."""

import ctypes
import math
import threading

import numpy as np

from mixtura.arrays import Floats
from mixtura.compute.simd import LANES

#: A thread holds its arrays for good, so none of over 32 MB.
_MOST_KEPT = 2**22
_held = threading.local()


def aligned(*shape: int) -> Floats:
    """An empty array in which no vector straddles two cache lines."""
    size = math.prod(shape)
    room = np.empty(size + LANES)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(room.data)) // room.itemsize % LANES
    return room[start : start + size].reshape(shape)


def scratch(name: str, *shape: int) -> Floats:
    """This thread's array of that name, valid until the name is asked for again. A fresh one would
    be paged in for every tile."""
    room, view = _held.__dict__.get(name, (None, None))
    if view is None or view.shape != shape:
        if (size := math.prod(shape)) > _MOST_KEPT:
            return aligned(*shape)
        room = aligned(size) if room is None or len(room) < size else room
        view = room[:size].reshape(shape)
        _held.__dict__[name] = room, view
    return view
