"""Stored JSON, checked against the types that the code declares."""

from typing import Any

lazy import msgspec


class DamagedRecord(ValueError):
    """Something in it is not of its declared type."""


def checked_record[Record](kind: type[Record], values: Any) -> Record:
    """A dataclass or a collection from JSON."""
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        raise DamagedRecord(error) from None
