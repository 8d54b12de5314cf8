"""Writing results so that a failure leaves the earlier ones whole and no input is overwritten."""

import os
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mixtura.errors import InputError

FilePath = str | os.PathLike[str]

#: A result's time of change ends in a checksum of its name and size: so many digits, above the
#: last two of its nanoseconds, which Windows drops.
_MARKS, _TICK = 10**5, 100
_staging: set[Path] = set()


def check_destination(
    folder: FilePath, names: Iterable[str], inputs: Iterable[FilePath | None] = ()
) -> None:
    """Refuse, before any long work, a folder that cannot take these files."""
    folder = Path(folder)
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(
            f"{nearest} is not a folder that can be written to. Choose another with -o."
        )
    sources = [each for each in inputs if each is not None and Path(each).exists()]
    for target in (folder / name for name in names):
        if target.is_dir():
            raise InputError(
                f"{target} is a folder, where a result would go. Choose another with -o."
            )
        if target.exists() and any(target.samefile(source) for source in sources):
            raise InputError(
                f"{target} is an input, and a result would overwrite it. Choose "
                "another folder with -o."
            )


@contextmanager
def staged(folder: FilePath, inputs: Iterable[FilePath | None] = ()) -> Iterator[Path]:
    """A scratch folder, whose files move into `folder` only once all are written."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix=".mixtura-", dir=folder))
    _staging.add(stage)
    try:
        yield stage
        files = sorted(stage.iterdir())
        check_destination(folder, (file.name for file in files), inputs)
        for file in files:
            now = time.time_ns() // (_MARKS * _TICK) - 1
            os.utime(file, ns=((now * _MARKS + _mark(file)) * _TICK,) * 2)
            file.replace(folder / file.name)
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        _staging.discard(stage)


def _mark(file: Path) -> int:
    return 1 + zlib.crc32(f"{file.name} {file.stat().st_size}".encode()) % (_MARKS - 1)


def is_untouched_result(file: Path) -> bool:
    """Whether mixtura wrote this file, and nobody has saved it since. That takes no list of files
    in the folder, and where a file system keeps coarser times the answer is no."""
    return file.is_file() and file.stat().st_mtime_ns // _TICK % _MARKS == _mark(file)


def discard_staged() -> None:
    """Clean up before the process is ended at once."""
    for stage in list(_staging):
        shutil.rmtree(stage, ignore_errors=True)


def write_text(path: FilePath, text: str) -> None:
    path = Path(path)
    with staged(path.parent) as stage:
        (stage / path.name).write_text(text, encoding="utf-8")
