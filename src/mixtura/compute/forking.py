"""A forked process inherits polars' pool but not its threads, and would wait for them for ever."""

import os
from contextlib import suppress
from pathlib import Path

_pool_started = _pool_lost = False


def _before() -> None:
    global _pool_started
    with suppress(OSError):
        names = Path("/proc/self/task").glob("*/comm")
        _pool_started = _pool_started or any(name.read_text() == "polars-0\n" for name in names)


def _in_child() -> None:
    global _pool_lost
    _pool_lost = _pool_started


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_child=_in_child)


def require_threads() -> None:
    if _pool_lost:
        raise RuntimeError(
            "mixtura cannot work in a process forked after polars had started its threads. "
            'Start processes with spawn: multiprocessing.get_context("spawn").'
        )
