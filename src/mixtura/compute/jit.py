"""How kernels are compiled."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from mixtura.compute import simd

Function = TypeVar("Function", bound=Callable[..., object])

# Full fast-math would delete the NaN tests that find missing cells.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
}


@cache
def _file_digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


def _sources(function: Any) -> Iterator[bytes]:
    """All that a function is compiled from: its file, the vectors, and what it names elsewhere."""
    yield from map(_file_digest, (function.__code__.co_filename, __file__, simd.__file__))
    for value in map(function.__globals__.get, function.__code__.co_names):
        if hasattr(value, "py_func"):
            yield from _sources(value.py_func)
        elif isinstance(value, FunctionType):
            yield _file_digest(value.__code__.co_filename)
        elif isinstance(value, int | float):
            yield repr(value).encode()


class _Cache(FunctionCache):
    """numba's own sees a change only in the kernel's file, and only by its time and size."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import all that it can compile, which takes a fifth of a second. Code
        that is already compiled needs only its allocator."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        digest = hashlib.sha256(b"".join(_sources(self._py_func))).hexdigest()
        return (*super()._index_key(signature, codegen), digest)


def kernel(function: Function, allocates: bool = True) -> Function:
    """Compile on first call, run without the GIL, and cache on disk where that can be written.

    One that allocates nothing needs no reference counts, and compiles sooner.
    """
    options: dict[str, Any] = _OPTIONS | {"_nrt": allocates}
    compiled: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def lean_kernel(function: Function) -> Function:
    return kernel(function, allocates=False)


def step(function: Function) -> Function:
    """Compile a piece of a kernel, to be inlined where it is called.

    Python cannot call it, and it cannot allocate: it does without reference counts, which would
    cost more than a short inner loop does.
    """
    inner: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(**_OPTIONS | inner)(function))
