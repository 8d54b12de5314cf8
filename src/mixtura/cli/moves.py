"""Moving files within a folder of results: one run at a time, and all of them or none."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from mixtura.report.files import ending_with, hidden_folder

_SHELF, _LOCK = "earlier", ".mixtura.lock"
#: A run touches its lock at every move, and reads at most one file between two moves. So a lock
#: that is untouched for this long belongs to a run that was killed.
_ABANDONED_SECONDS = 60
_POLL_SECONDS = 0.05


@dataclass
class Moves:
    folder: Path
    #: For the files that are being replaced, until all of the new ones are in place.
    held: Path
    #: The subfolder for what this run moves out of the way, once there is any.
    shelf: Path | None = None
    shelved: list[str] = field(default_factory=list)
    undoable: list[tuple[Path, Path]] = field(default_factory=list)

    def move(self, source: Path, target: Path) -> Path:
        os.utime(self.folder / _LOCK)
        # Recorded before it is made, since a signal may come at any moment.
        self.undoable.append((source, target))
        return source.rename(target)

    def shelve(self, path: Path) -> None:
        self.shelf = self.shelf or _new_shelf(self.folder)
        self.move(path, self.shelf / path.name)
        self.shelved.append(path.name)

    def end(self) -> None:
        """Undo the `undoable` moves, then delete the held files. If undoing fails, those stay."""
        while self.undoable:
            source, target = self.undoable[-1]
            if not os.path.lexists(source) and os.path.lexists(target):
                target.rename(source)
            self.undoable.pop()
        shutil.rmtree(self.held, ignore_errors=True)
        if self.shelf:
            _remove_if_empty(self.shelf)
            _remove_if_empty(self.shelf.parent)


@contextmanager
def moving(folder: Path) -> Iterator[Moves]:
    """Moves that an error or a signal takes back. Other runs wait for them."""
    _acquire(folder / _LOCK)
    with ending_with(lambda: _remove_if_empty(folder / _LOCK)):
        moves = Moves(folder, hidden_folder(folder))
        with ending_with(moves.end):
            yield moves
            moves.undoable.clear()


def _acquire(lock: Path) -> None:
    """Wait for the lock. It is a folder, since making one is atomic even on a network drive."""
    while True:
        with suppress(FileExistsError):
            return lock.mkdir()
        with suppress(FileNotFoundError):
            if abs(time.time() - lock.lstat().st_mtime) > _ABANDONED_SECONDS:
                lock.rmdir()
        time.sleep(_POLL_SECONDS)


def _new_shelf(folder: Path) -> Path:
    """Make earlier/1, earlier/2 and so on; under earlier-2 if `earlier` is no writable folder."""
    names = (_SHELF if number == 1 else f"{_SHELF}-{number}" for number in count(1))
    parent = next(folder / name for name in names if _can_be_filled(folder / name))
    parent.mkdir(exist_ok=True)
    taken = (int(path.name) for path in parent.iterdir() if path.name.isdecimal())
    shelf = parent / str(max(taken, default=0) + 1)
    shelf.mkdir()
    return shelf


def _can_be_filled(path: Path) -> bool:
    if path.is_symlink():
        return False
    return not path.exists() or (path.is_dir() and os.access(path, os.R_OK | os.W_OK | os.X_OK))


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
