"""Rankings as text: the items from first to last, with `?` or a set where one is not known."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from mixtura.table import level_key

SEPARATORS = ",;>"
#: For each place, the items that may stand there, as bits.
type Places = tuple[int, ...]

_UNKNOWN = frozenset({"?", "na"})


class Stem(NamedTuple):
    """The rankings that begin as `order` does, for `known` places, and end in any way."""

    known: int
    order: tuple[int, ...]


def split(text: str, separator: str) -> list[str]:
    """The text of each place. The whole may be in brackets, as programs print a list."""
    text = text[1:-1] if text[:1] + text[-1:] in ("[]", "()") else text
    if "{" not in text:
        return text.split(separator)
    return re.findall(rf"((?:{{[^{{}}]*}}|[^{separator}])*){separator}", text + separator)


def _bare(name: str) -> str:
    return name.strip().strip("\"'")


def survey(texts: Sequence[str]) -> tuple[str, int, list[str]]:
    """The usual separator, the usual number of places, and the commonest items to fill them."""
    mark = max(SEPARATORS, key=lambda sign: sum(sign in text for text in texts))
    cells = [split(text, mark) for text in texts]
    length = Counter(map(len, cells)).most_common(1)[0][0]
    counts, spellings = Counter[str](), dict[str, str]()
    written = Counter(*cell for cell in cells).most_common()
    # Items that stand alone come first: they show whether a set's spaces part its members.
    for place, count in sorted(written, key=lambda counted: "{" in counted[0]):
        for name in _names(place, spellings):
            if (key := level_key(name)) and key not in _UNKNOWN:
                counts[key] += count
                spellings.setdefault(key, name)
    spaced = sum(f"{mark} " in text for text in texts) > len(texts) / 2
    separator = mark if not spaced else " > " if mark == ">" else f"{mark} "
    return separator, length, [spellings[key] for key, _ in counts.most_common(length)]


def _names(place: str, known: dict[str, int] | dict[str, str]) -> list[str]:
    place = _bare(place)
    if place[:1] + place[-1:] != "{}":
        return [place]
    names = [_bare(name) for name in re.split("[,;|]", place[1:-1])]
    return names[0].split() if len(names) == 1 and level_key(names[0]) not in known else names


class Parser:
    """Reads the cells of one column, and each distinct place only once."""

    def __init__(self, items: Sequence[str], separator: str) -> None:
        self._mark, self._length = separator.strip(), len(items)
        self._bits = {level_key(item): 1 << i for i, item in enumerate(items)}
        self._read: dict[str, int] = {}

    def __call__(self, text: str) -> Places | None:
        """None unless the text has a place for each item, and only items in them."""
        places = tuple(self._read.get(p) or self._place(p) for p in split(text, self._mark))
        return places if len(places) == self._length and all(places) else None

    def _place(self, text: str) -> int:
        keys = {level_key(name) for name in _names(text, self._bits)}
        if keys and keys <= _UNKNOWN:
            self._read[text] = (1 << self._length) - 1
        elif keys <= self._bits.keys():
            self._read[text] = sum(self._bits[key] for key in keys)
        return self._read.get(text, 0)


def most_stems(n_items: int) -> int:
    """The most stems that one cell may have. Up to 8 items, no cell of `?` and items has more."""
    return 5040 if n_items <= 8 else 720


@lru_cache(maxsize=4096)
def stems(places: Places) -> tuple[Stem, ...] | None:
    """Disjoint stems that hold just the rankings that the places allow; None if too many."""
    n_items = len(places)
    placed = [bits for bits in places if bits.bit_count() == 1]
    if len(set(placed)) < len(placed):
        return ()
    if len(placed) == n_items:
        return (Stem(n_items - 1, tuple(bits.bit_length() - 1 for bits in places)),)
    places = tuple(bits if bits.bit_count() == 1 else bits & ~sum(placed) for bits in places)
    found: list[Stem] = []
    growing: list[tuple[tuple[int, ...], int]] = [((), (1 << n_items) - 1)]
    for known in range(n_items):
        longer = []
        for head, left in growing:
            rest = [item for item in range(n_items) if left >> item & 1]
            if all(bits & left == left for bits in places[known:]):
                found.append(Stem(known, (*head, *rest)))
            else:
                longer += [((*head, i), left ^ 1 << i) for i in rest if places[known] >> i & 1]
        if len(found) + len(longer) > most_stems(n_items):
            return None
        growing = longer
    return tuple(found)
