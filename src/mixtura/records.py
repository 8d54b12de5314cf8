"""Stored JSON, checked against the types that the code declares."""

from typing import Any, TypeVar

Record = TypeVar("Record")


class DamagedRecord(ValueError):
    """Something in it is not of its declared type."""


def checked_record(kind: type[Record], values: Any) -> Record:
    """A dataclass or a collection from JSON."""
    # A fit reads no record, and need not wait for this import.
    import msgspec

    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        raise DamagedRecord(error) from None
