"""Inputs that come through a pipe. They have no path, so they are known by their digest."""

import hashlib
from contextvars import ContextVar
from pathlib import Path

_digests: ContextVar[set[str]] = ContextVar("digests")


def watch() -> set[str]:
    """A set that gets the SHA-256 of each stream that is read from now on."""
    _digests.set(digests := set[str]())
    return digests


def noted(data: bytes) -> bytes:
    """Return the bytes of a stream, after adding their digest to the set from `watch`."""
    if (digests := _digests.get(None)) is not None:
        digests.add(hashlib.sha256(data).hexdigest())
    return data


def read_path(path: Path) -> bytes:
    """The bytes of a file, or of a pipe with a name, such as a shell's `<(command)`."""
    return path.read_bytes() if path.is_file() else noted(path.read_bytes())
