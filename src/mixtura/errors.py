"""The error for input that the user can correct."""

from collections.abc import Iterable
from typing import Any

from mixtura.findings import Finding, Option, Part


class InputError(ValueError):
    """Bad data or settings. The message says what is wrong, where, and what to do.

    `finding` holds the same as data, from which other fronts word it in their own terms.
    """

    def __init__(self, *parts: Part, kind: str = "input", **place: Any) -> None:
        self.finding = Finding(kind, parts, **place)
        super().__init__(self.finding.worded())


def require_choice(setting: Part, value: object, choices: Iterable[str]) -> str:
    """Return the choice that `value` names, in any letter case."""
    spellings = {choice.lower(): choice for choice in choices}
    if isinstance(value, str) and value.strip().lower() in spellings:
        return spellings[value.strip().lower()]
    listing = ", ".join(spellings.values())
    kind = "option" if isinstance(setting, Option) else "input"
    raise InputError("Unknown ", setting, f' "{value}". Choose from {listing}.', kind=kind)
