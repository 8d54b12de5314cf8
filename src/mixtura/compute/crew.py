"""A queue of routines' calls, which other threads make without ever taking the GIL.

Handing the GIL over costs as much as a whole run on a small table. So one thread does all the
Python, and posts calls on a board. The others stay inside one kernel that takes calls from it.
"""

import ctypes
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from mixtura.arrays import Ints
from mixtura.compute.jit import lean_kernel
from mixtura.compute.scratch import Bench
from mixtura.compute.tape import WORDS, Call, lay_out, make
from mixtura.compute.threads import pool

#: A round of a search has about as many runs. The slots are used in turn.
_SLOTS = 64
#: The board's lines: whether a slot's call is posted, whether it is unfinished, and its bench; and
#: whether a bench is taken.
_POSTED, _UNFINISHED, _BENCH, _TAKEN = range(4)
#: Looks at an empty board before a thread leaves the kernel: a millisecond or so, which bridges the
#: Python between two rounds. After each so many, it offers its core to whoever else wants it.
_LOOKS, _PATIENCE = 20_000, 200
#: For each thread, so that few of the calls in waiting need the same one.
_BENCHES = 3

_intrinsic: Any = intrinsic


class Crew:
    """It serves one thread at a time. Calls that use the same bench are made one after another."""

    def __init__(self, threads: int) -> None:
        self.threads, self._posts, self._turns = threads, 0, 0
        self._benches = [Bench() for _ in range(min(_BENCHES * threads, _SLOTS))]
        self._board = np.zeros((4, _SLOTS), dtype=np.int64)
        #: Each slot's call, and then the one that gives way.
        self._calls = np.zeros((_SLOTS + 1, WORDS), dtype=np.int64)
        self._calls[_SLOTS, 0] = _giving_way()
        #: Each slot's arguments stay alive for as long as anyone may be using them.
        self._held: list[object] = [None] * _SLOTS
        self._workers: list[Future[None]] = []

    def bench(self) -> Bench:
        """The next in turn."""
        self._turns += 1
        return self._benches[self._turns % len(self._benches)]

    def post(self, call: Call, bench: Bench, needs: object) -> int:
        """Returns a ticket to `wait` with. What else the call `needs` is kept alive with it."""
        ticket, slot = self._posts, self._posts % _SLOTS
        self.wait(ticket - _SLOTS)
        self._posts, self._held[slot] = ticket + 1, (call, needs)
        lay_out([call], self._calls[slot : slot + 1])
        ready = _post(self._board, slot, self._benches.index(bench))
        working = [each for each in self._workers if not each.done()]
        if len(working) < min(self.threads - 1, ready):
            self._workers = [*working, pool(self.threads - 1).submit(self._work)]
        return ticket

    def _work(self) -> None:
        _serve(self._board, self._calls, -1)

    def wait(self, ticket: int) -> None:
        """Make calls until that one is finished."""
        slot = ticket % _SLOTS
        if ticket >= max(0, self._posts - _SLOTS):
            while (progress := _serve(self._board, self._calls, slot)) < 2:
                if not progress:
                    time.sleep(1e-4)
            self._held[slot] = None

    @contextmanager
    def shift(self) -> Iterator[None]:
        """After an error or Ctrl-C, the calls that nobody has begun are dropped, and the crew is of
        no further use."""
        try:
            yield
        except BaseException:
            self._board[_POSTED] = 0
            raise


@cache
def _giving_way() -> Any:
    """The address of the system's function for it."""
    if sys.platform == "win32":
        return ctypes.cast(ctypes.windll.kernel32.SwitchToThread, ctypes.c_void_p).value
    return ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value


@_intrinsic
def _swap(_: Any, board: Any, line: Any, place: Any, value: Any) -> Any:
    """Write a word and give what it held, in one step that orders all reads and writes about it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(board)(context, builder, arguments[0]).data
        offset = builder.add(builder.mul(arguments[1], arguments[1].type(_SLOTS)), arguments[2])
        return builder.atomic_rmw("xchg", builder.gep(data, [offset]), arguments[3], "seq_cst")

    return numba.int64(board, numba.int64, numba.int64, numba.int64), emit


@lean_kernel
def _post(board: Ints, slot: int, bench: int) -> int:
    """Returns how many calls a further thread could begin."""
    board[_UNFINISHED, slot], board[_BENCH, slot] = 1, bench
    _swap(board, _POSTED, slot, 1)
    benches = ready = 0
    for each in range(_SLOTS):
        own = 1 << board[_BENCH, each]
        if board[_POSTED, each] and not (benches & own or board[_TAKEN, board[_BENCH, each]]):
            benches, ready = benches | own, ready + 1
    return ready


@lean_kernel
def _serve(board: Ints, calls: Ints, awaited: int) -> int:
    """Make calls until none come. One who awaits a slot makes one call at most, and learns whether
    that slot is finished (2), another was (1), or neither."""
    looks, slot = 0, max(awaited, 0)
    while looks < _LOOKS:
        _fence()
        if awaited >= 0 and not board[_UNFINISHED, awaited]:
            _fence()
            return 2
        looks += 1
        if not looks % _PATIENCE:
            make(calls, _SLOTS)
        for _ in range(_SLOTS):
            free = board[_POSTED, slot] and not board[_TAKEN, board[_BENCH, slot]]
            if free and _swap(board, _POSTED, slot, 0):
                bench = board[_BENCH, slot]
                if _swap(board, _TAKEN, bench, 1):
                    _swap(board, _POSTED, slot, 1)
                else:
                    make(calls, slot)
                    _swap(board, _UNFINISHED, slot, 0)
                    _swap(board, _TAKEN, bench, 0)
                    if awaited >= 0:
                        return 1
                    looks = 0
            slot = (slot + 1) % _SLOTS
    return 0


@_intrinsic
def _fence(_: Any) -> Any:
    """What other threads wrote before their last `_swap` is seen after this."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.fence("seq_cst")
        return context.get_dummy_value()

    return numba.none(), emit
