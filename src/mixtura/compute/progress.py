"""Progress of long work, for whoever listens."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

#: Called with what is being done, and the share of it that is finished.
type Listener = Callable[[str, float], None]

#: Seconds after which work in Python shows that it is going on.
_LONG = 3.0

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(task: str, done: float = 0.0) -> None:
    if listener := _listener.get():
        listener(task, done)


@contextmanager
def shown_if_long() -> Iterator[None]:
    """On a terminal or in a notebook, keep a line that says what is being done. It is erased."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if _listener.get() or not watched:
        yield
        return
    tasks, finished, start = ["Starting"], threading.Event(), time.monotonic()

    def show() -> None:
        width = 0
        while not finished.wait(0.5 if width else _LONG):
            line = f"{tasks[-1]} ({time.monotonic() - start:.0f} s)".ljust(width)
            width = len(line)
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
        if width:
            print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)

    (thread := threading.Thread(target=show, daemon=True)).start()
    try:
        with listening(lambda task, _: tasks.append(task)):
            yield
    finally:
        finished.set()
        thread.join()
