"""Calls of kernels, recorded once and then repeated without Python.

On a small table the Python between kernels takes most of an iteration, and holds the GIL. But every
iteration makes the same calls, so they can be taped, with their arrays, and played by a kernel.

Code that is recorded may compute with constants as it likes. Whatever changes from one playing to
the next must pass through routines alone: they do not run while they are being recorded.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain
from typing import Any, NamedTuple, Self, cast

import numba
import numpy as np
from llvmlite import ir
from numba._dispatcher import compute_fingerprint
from numba.extending import intrinsic, overload

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import Function, kernel, lean_kernel

#: Room for a routine's address and its arguments, in words.
WORDS = 128
#: Layouts to remember. A search needs a few dozen, and each takes some kilobytes.
_KEPT = 500
#: Where NumPy's C interface keeps an array's data, shape and strides.
_DATA, _SHAPE, _STRIDES = (object.__basicsize__ + 8 * word for word in (0, 2, 3))

_intrinsic: Any = intrinsic

Call = tuple[Any, tuple[Any, ...]]
_recording: ContextVar[list[Call] | None] = ContextVar("recording", default=None)


def routine(function: Function, allocates: bool = False) -> Function:
    """A kernel that can be recorded. It takes arrays and integers, and leaves its results in its
    arrays. Most take their scratch as well."""
    compiled = kernel(function, allocates)

    def call(*arguments: Any) -> None:
        if (calls := _recording.get()) is None:
            compiled(*arguments)
        else:
            calls.append((compiled, arguments))

    return cast(Function, call)


def allocating_routine(function: Function) -> Function:
    return routine(function, allocates=True)


@contextmanager
def recording() -> Iterator[list[Call]]:
    calls: list[Call] = []
    token = _recording.set(calls)
    try:
        yield calls
    finally:
        _recording.reset(token)


class Tape(NamedTuple):
    """Numbered tasks, each a stretch of the calls."""

    calls: Ints  #: (calls, WORDS)
    stretches: Ints  #: (tasks, 2) where each starts and stops
    #: (1,) through which a task takes a number and gives one back.
    register: Floats

    @classmethod
    def of(cls, calls: Sequence[Call], tasks: Sequence[tuple[int, int]], register: Floats) -> Self:
        lay_out(calls, rows := np.empty((len(calls), WORDS), dtype=np.int64))
        return cls(rows, np.array(tasks), register)


def lay_out(calls: Sequence[Call], rows: Ints) -> None:
    """Write a row for `make` from each call, whose arrays must outlive that row's use."""
    routines, arguments = zip(*calls, strict=True)
    if (layout := _layouts.get(key := (routines, compute_fingerprint(arguments)))) is None:
        if len(_layouts) >= _KEPT:
            _layouts.clear()
        layout = _layouts[key] = _layout(calls)
    (headings, integers), everything = layout, list(chain(*arguments))
    words = list(map(id, everything))
    for place in integers:
        words[place] = everything[place]
    _write_words(headings, np.array(words, dtype=np.int64), rows)


#: By routines and the types of their arguments: for whole tapes, and for single calls.
_layouts: dict[Any, tuple[Ints, list[int]]] = {}
_headings: dict[Any, list[int]] = {}


def _layout(calls: Sequence[Call]) -> tuple[Ints, list[int]]:
    """The calls' headings, and the places of the integers among all their arguments."""
    headings: list[int] = []
    for compiled, arguments in calls:
        if (key := (compiled, compute_fingerprint(arguments))) not in _headings:
            _headings[key] = _heading(compiled, arguments)
        headings += _headings[key]
    everything = enumerate(chain(*(arguments for _, arguments in calls)))
    return np.array(headings, dtype=np.int64), [i for i, each in everything if type(each) is int]


def _heading(compiled: Any, arguments: tuple[Any, ...]) -> list[int]:
    """A routine's address and its number of arguments, then each one's axes and its item's size,
    which are 0 for an integer."""
    sizes = [(0, 0) if type(each) is int else (each.ndim, each.itemsize) for each in arguments]
    words = 2 + sum(5 + 2 * axes if axes else 1 for axes, _ in sizes)
    if words > WORDS or any(item and not axes for axes, item in sizes):
        raise TypeError(f"The arguments of {compiled.__name__} do not fit on a tape.")
    compiled.compile(signature := tuple(map(numba.typeof, arguments)))
    result = compiled.overloads[signature]
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return [address, len(arguments), *chain(*sizes)]


@_intrinsic
def _word_at(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], arguments[0].type.as_pointer()))

    return numba.int64(numba.int64), emit


@lean_kernel
def _write_words(headings: Ints, words: Ints, calls: Ints) -> None:
    """Write each call's arguments as numba passes them. An array is two owners, which a routine
    does without, its size and its item's, its data, its shape and its strides."""
    at = argument = 0
    for call in range(len(calls)):
        calls[call, 0], count, word = headings[at], headings[at + 1], 2
        for each in range(count):
            axes, item = headings[at + 2 + 2 * each], headings[at + 3 + 2 * each]
            calls[call, word] = value = words[argument + each]
            if item:
                calls[call, word], calls[call, word + 1], calls[call, word + 2] = 0, 0, 1
                calls[call, word + 3], calls[call, word + 4] = item, _word_at(value + _DATA)
            for axis in range(axes):
                length = _word_at(_word_at(value + _SHAPE) + 8 * axis)
                calls[call, word + 2] *= length
                calls[call, word + 5 + axis] = length
                calls[call, word + 5 + axes + axis] = _word_at(
                    _word_at(value + _STRIDES) + 8 * axis
                )
            word += 5 + 2 * axes if item else 1
        at, argument = at + 2 + 2 * count, argument + count


@_intrinsic
def make(_: Any, calls: Any, row: Any) -> Any:
    """Make a call. Its second word takes the routine's result and error, of which it has none. The
    words past its arguments do no harm, since in every 64-bit convention the caller clears them."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, word = context.make_array(calls)(context, builder, arguments[0]).data, ir.IntType(64)
        first = builder.gep(data, [builder.mul(arguments[1], word(WORDS))])
        places = [builder.gep(first, [word(i)]) for i in range(WORDS)]
        unused, kind = builder.ptrtoint(places[1], word), ir.FunctionType(word, [word] * WORDS)
        address = builder.inttoptr(builder.load(first), kind.as_pointer())
        builder.call(address, [unused, unused, *map(builder.load, places[2:])])
        return context.get_dummy_value()

    return numba.none(calls, numba.int64), emit


Tasks = Tape | Sequence[Callable[[float], Any]]


def perform(tasks: Any, task: int, number: float) -> float:
    """Do one of the `Tasks`: a function when called from Python, a tape's when from a kernel."""
    return tasks[task](number)


@overload(perform, jit_options=cast(Any, {"_nrt": False}))
def _played(tasks, task, number):  # type: ignore[no-untyped-def]
    def play(tasks, task, number):  # type: ignore[no-untyped-def]
        tasks.register[0] = number
        for row in range(tasks.stretches[task, 0], tasks.stretches[task, 1]):
            make(tasks.calls, row)
        return tasks.register[0]

    return play
