"""Writing files apart from their place, so that a failure leaves the earlier ones whole."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mixtura.errors import InputError

type FilePath = str | os.PathLike[str]

_cleanups: list[Callable[[], None]] = []


@contextmanager
def ending_with(cleanup: Callable[[], None]) -> Iterator[None]:
    """Run `cleanup` after the block, or from `clean_up` on a signal. It must be safe to repeat."""
    _cleanups.append(cleanup)
    try:
        yield
    finally:
        try:
            cleanup()
        finally:
            _cleanups.remove(cleanup)


def clean_up() -> None:
    """Undo all unfinished writing, before the process is ended at once."""
    for cleanup in _cleanups[::-1]:
        with suppress(OSError):
            cleanup()


def hidden_folder(parent: Path) -> Path:
    """Make a hidden folder inside `parent`, so that its files can move there by a rename."""
    parent.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=".mixtura-", dir=parent))


@contextmanager
def staged(folder: FilePath) -> Iterator[Path]:
    """A scratch folder inside `folder`. What is not moved out of it is discarded."""
    stage = hidden_folder(Path(folder))

    def discard() -> None:
        # On a signal, another thread may begin a file while the folder is being emptied.
        for _ in range(2):
            shutil.rmtree(stage, ignore_errors=True)

    with ending_with(discard):
        yield stage


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path to write to, and move the file to `path` once it is complete."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file in it.")
    with staged(path.parent) as stage:
        yield stage / path.name
        (stage / path.name).replace(path)


def write_text(path: FilePath, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
