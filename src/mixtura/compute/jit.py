"""How kernels are compiled and cached."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.extending import is_jitted

from mixtura.compute import simd

# Full fast-math would delete the NaN tests that find missing cells.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
}


@cache
def _digest(module: str) -> str:
    """A hash of all that a module's kernels are compiled from: its file, the constants that it
    imports, and in turn the modules of the kernels and vector operations that it can call."""
    namespace = vars(sys.modules[module])
    parts, callees = [Path(namespace["__file__"]).read_bytes().hex()], {__name__, simd.__name__}
    for name, value in namespace.items():
        if is_jitted(value):
            callees.add(value.__module__)
        elif inspect.ismodule(value) and any(map(is_jitted, vars(value).values())):
            callees.add(value.__name__)
        elif isinstance(value, int | float | tuple) and not name.startswith("_"):
            parts.append(repr(value))
    if module not in (__name__, simd.__name__):
        parts += map(_digest, sorted(callees - {module}))
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile on the first call, run without the GIL, and cache on disk where that can be written.

    numba names a cached function by its qualified name, and watches only that function's own file.
    With the digest in the name, a change to anything that the kernel calls compiles it again.
    """
    function.__qualname__ += "_" + _digest(function.__module__)[:12]
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No folder can be written.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def step[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a piece of a kernel, to be inlined where it is called. Python cannot call it."""
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(**options)(function))
