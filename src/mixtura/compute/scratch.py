"""Arrays for kernels to work in."""

import ctypes
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mixtura.arrays import Floats
from mixtura.compute.simd import LANES

#: A bench holds its arrays for good, so none of over 32 MB.
_MOST_KEPT = 2**22


class Bench:
    """Scratch arrays by name, which only one thread may use at a time."""

    def __init__(self) -> None:
        #: Each one's room, and its last view of that.
        self.arrays: dict[str, tuple[Floats, Floats]] = {}


class _Own(threading.local):
    def __init__(self) -> None:
        self.bench = Bench()


_own = _Own()


@contextmanager
def working_on(bench: Bench | None) -> Iterator[None]:
    """Take scratch from another bench than this thread's own, if one is given."""
    usual = _own.bench
    _own.bench = bench or usual
    try:
        yield
    finally:
        _own.bench = usual


def aligned(*shape: int) -> Floats:
    """An empty array in which no vector straddles two cache lines."""
    size = math.prod(shape)
    room = np.empty(size + LANES)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(room.data)) // room.itemsize % LANES
    return room[start : start + size].reshape(shape)


def scratch(name: str, *shape: int) -> Floats:
    """The bench's array of that name, valid until the name is asked for again. A fresh one would
    be paged in for every tile."""
    held = _own.bench.arrays
    room, view = held.get(name, (None, None))
    if view is None or view.shape != shape:
        if (size := math.prod(shape)) > _MOST_KEPT:
            return aligned(*shape)
        room = aligned(size) if room is None or len(room) < size else room
        view = room[:size].reshape(shape)
        held[name] = room, view
    return view
