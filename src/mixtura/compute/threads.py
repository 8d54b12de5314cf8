"""An ordered map over threads."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from itertools import count
from typing import Any

from threadpoolctl import ThreadpoolController

from mixtura.errors import InputError
from mixtura.findings import Option


def thread_count(n_jobs: int | None) -> int:
    """Threads for scikit-learn's `n_jobs`, except that None means all cores."""
    cores = os.process_cpu_count() or 1
    if n_jobs is None:
        return cores
    if n_jobs == 0:
        raise InputError(
            Option("n_jobs"),
            " cannot be 0. Give a number of threads, or -1 for all cores.",
            kind="option",
        )
    return n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child inherits its parent's pool but not its threads."""
    return ThreadPoolExecutor(workers, thread_name_prefix="mixtura")


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """Apply `function` to each item. Results keep the items' order, whatever the thread count.

    The calling thread works too, so maps may nest, and an error or Ctrl-C stops the others after
    the item that they hold.
    """
    if threads == 1 or len(items) < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    tickets = count()
    stopped = False

    def work() -> None:
        nonlocal stopped
        try:
            while not stopped and (index := next(tickets)) < len(items):
                results[index] = function(items[index])
        except BaseException:
            stopped = True
            raise

    submit = _pool(threads - 1, os.getpid()).submit
    others = [submit(copy_context().run, work) for _ in range(min(threads, len(items)) - 1)]
    work()
    for other in others:
        if not other.cancel():
            other.result()
    return results


@contextmanager
def meanwhile(task: Callable[[], object], threads: int) -> Iterator[None]:
    """Do the task beside the block, or with one thread before it. An error in either is raised."""
    with ThreadPoolExecutor(1, thread_name_prefix="mixtura") as pool:
        done = pool.submit(copy_context().run, task)
        if threads == 1:
            done.result()
        yield
        done.result()


#: Finding the loaded libraries is slow, so it is done once.
_libraries = cache(ThreadpoolController)
_limiting = threading.Lock()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS to one thread. The matrices are small, and its threads would compete with ours.

    The limit holds for the whole process, so of fits that overlap only the first sets and lifts it.
    """
    with ExitStack() as stack:
        if _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.enter_context(_libraries().limit(limits=1, user_api="blas"))
        yield
