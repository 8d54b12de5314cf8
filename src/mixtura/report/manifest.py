"""What a folder of results records of its files, so that they are known by their content."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

MANIFEST = ".mixtura.json"
_FORMAT = "mixtura results"


class Entry(NamedTuple):
    #: The digest of the file as mixtura wrote it. None for a result that must never be
    #: overwritten, because it has been an input or is not known to be untouched.
    sha256: str | None = None
    #: It was rewritten from a file that the user may have edited, so it may hold those edits.
    holds_edits: bool = False


def is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def digest(path: Path) -> str | None:
    """A file's SHA-256. None for a folder, a link, a pipe or a file that cannot be read."""
    if not is_plain_file(path):
        return None
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except PermissionError:
        return None


def read_manifest(path: Path) -> dict[str, Entry] | None:
    """Entries by file name, or None if absent or damaged. Never use its names as paths."""
    try:
        if is_plain_file(path) and (document := json.loads(path.read_bytes()))["format"] == _FORMAT:
            return {name: Entry(**entry) for name, entry in document["files"].items()}
    except AttributeError, LookupError, OSError, RecursionError, TypeError, ValueError:
        pass
    return None


def write_manifest(path: Path, entries: Mapping[str, Entry]) -> None:
    files = {name: entries[name]._asdict() for name in sorted(entries)}
    text = json.dumps({"format": _FORMAT, "files": files}, indent=1)
    path.write_text(text + "\n", encoding="utf-8")
