"""How kernels are compiled."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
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
STEP: dict[str, Any] = _OPTIONS | {"forceinline": True, "_nrt": False}


@cache
def _file_digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


def _sources(function: Any) -> Iterator[bytes]:
    """All that a function is compiled from: its file, the vectors, and what it names elsewhere."""
    yield from map(_file_digest, (function.__code__.co_filename, __file__, simd.__file__))
    for value in map(function.__globals__.get, function.__code__.co_names):
        # Kernels, steps and intrinsics all wrap a function.
        if isinstance(inner := getattr(value, "__wrapped__", value), FunctionType):
            yield from _sources(inner)
        elif isinstance(value, int | float):
            yield repr(value).encode()


class _Files(IndexDataCacheFile):
    """A file is named by all that it was built from. numba's own index names a file before it is
    written, so that another process could read what an earlier version left there."""

    def _name(self, key: Any) -> str:
        digest = hashlib.sha256(repr((key, numba.__version__)).encode()).digest()
        return str(self._data_name(int.from_bytes(digest[:8])))

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name(key), data)

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            return self._load_data(self._name(key))


class _Cache(FunctionCache):
    """numba's own sees a change only in the kernel's file, and only by its time and size."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _Files(self._cache_path, self._impl.filename_base, None)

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
    """Compile on first call, run without the GIL, and cache on disk where that can be written."""
    options: dict[str, Any] = _OPTIONS | {"_nrt": allocates}
    compiled: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing. It needs no reference counts, and compiles sooner."""
    return kernel(function, allocates=False)


def step(function: Function) -> Function:
    """Compile a piece of a kernel, to be inlined where it is called.

    Python cannot call it, and it cannot allocate: it does without reference counts, which would
    cost more than a short inner loop does.
    """
    options: dict[str, Any] = STEP | {"no_cpython_wrapper": True}
    return cast(Function, numba.njit(**options)(function))
