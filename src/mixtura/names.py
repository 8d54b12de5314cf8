"""Names that users give their clusters. The service checks them too, so this loads no NumPy."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from mixtura.errors import InputError

LONGEST_NAME = 80


def checked_names(present: Sequence[Any], changes: Mapping[Any, Any]) -> list[Any]:
    """Every cluster's name after the changes."""
    if not isinstance(changes, Mapping):
        raise InputError('Give the new names by the present ones, as in {0: "Loyal"}.')
    places, names = {str(name): k for k, name in enumerate(present)}, list(present)
    for old, new in changes.items():
        if str(old) not in places:
            listing = ", ".join(list(places)[:20])
            raise InputError(f'There is no cluster "{old}". The clusters are {listing}.')
        name = int(new) if isinstance(new, Integral) else " ".join(str(new).split())
        if new is None or not (0 < len(str(name)) <= LONGEST_NAME and str(name).isprintable()):
            raise InputError(
                f"Give cluster {old} a name of 1 to {LONGEST_NAME} printable characters."
            )
        names[places[str(old)]] = name
    texts = list(map(str, names))
    if repeated := [text for text in texts if texts.count(text) > 1]:
        raise InputError(f'Two clusters would be called "{repeated[0]}". Give each its own name.')
    return names
