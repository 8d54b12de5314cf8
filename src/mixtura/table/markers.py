"""The words, in lower case, and the numbers that may mark a missing or censored cell."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from mixtura.arrays import Floats
from mixtura.table.cells import Numbers

ALWAYS = frozenset(
    {"", "?", "nan", "null", "<na>", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# Among numbers these are all missing. Among levels it depends on the rest of the file, and where
# that gives no clue the first kind is missing and the second is a level.
LIKELY = frozenset({"na", "n/a", "n.a.", "n.a", "#na", "."})
POSSIBLE = frozenset({"none", "nil", "nat", "missing", "unknown", "n.d.", "-", "--", "–", "—"})
DOUBTFUL = LIKELY | POSSIBLE
ALL = ALWAYS | DOUBTFUL

_LIMITS = ("lod", "loq", "lloq", "uloq", "dl", "mdl", "rl", "lor", "ld", "lq")
# "Not detected", or "no data".
UNDETECTED = frozenset({"nd", "n.d.", "n.d", "n/d"})
BELOW = frozenset(
    {"bdl", "bld", "blq", "bloq", "bql", "not detected", "undetected", "non-detect", "nondetect"}
    | {f"{sign}{limit}" for sign in ("<", "< ", "below ") for limit in _LIMITS}
)
ABOVE = frozenset({"alq", *(f"{sign}{limit}" for sign in (">", "> ") for limit in _LIMITS)})
CENSORING = UNDETECTED | BELOW | ABOVE

#: Labels that say there is no answer, in English, German, French, Spanish, Portuguese, Italian and
#: Dutch.
NO_ANSWER = re.compile(
    r"(?i)\b(?:(?:don.?t|do not|doesn.?t|not) (?:know|sure|answer|asked|stated|ascertained)"
    r"|no (?:answer|response|opinion)|(?:prefer|rather) not|can.?t (?:say|choose)|declined? to"
    r"|(?:not |in)applicable|(?:do|does|can) ?n.?o?t (?:know|apply|say)"
    r"|(?:dk|iap|n/a|ns/n[cr]|nsp)\b|wei(?:ß|ss) nicht|keine angabe|ne sai[st] pas|sans réponse"
    r"|no (?:sabe|contesta)|não (?:sabe|respond)|non (?:sa\b|so\b|rispond)|weet (?:het )?niet)"
)

_NO_WORDS = pl.Series(dtype=pl.String)
#: A column of up to so many cells is sorted whole, so its sample does not depend on row order.
_MOST_SORTED = 20_000
# 99, 998, 999.9, 8888, −9 and the like.
_NINES = [10**digits - 1 for digits in range(1, 9)]
_USUAL_CODES = frozenset(
    sign * (nines + tenths)
    for nines in _NINES
    for tenths in ((0, 0.9) if 9 < nines < 10**4 else (0,))
    for sign in ((1, -1) if nines > 9 else (-1,))
)
_CODES = _USUAL_CODES | {
    sign * code
    for nines in _NINES
    for code in (nines - 1, nines - 2, nines // 9 * 8, nines // 9 * 7)
    for sign in ((1, -1) if nines > 9 else (-1,))
}
#: More distinct values than this are a measurement, and no list of prices or time zones.
_MANY_VALUES = 12

# Unicode white space, with the padding and zero-width marks that exports leave.
_PADDING = " \t\r\n\x00\x0b\x0c\xa0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"


def trimmed(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars(_PADDING)


class Words:
    """A text column, and its distinct cells that are not plain numbers. These are usually few."""

    def __init__(self, cells: pl.Series, wordless: bool = False) -> None:
        self._cells, self._words, self._keys, self._padded = cells, _NO_WORDS, _NO_WORDS, False
        #: The markers and the words for a limit that occur, each with one of its spellings.
        self.markers: dict[str, str] = {}
        self.censoring: dict[str, str] = {}
        self._cleaned: dict[frozenset[str], pl.Series] = {}
        self._numbers: Floats | None = None
        if wordless:
            return
        numbers = cells.cast(pl.Float64, strict=False).to_numpy()
        self._numbers = numbers if (plain := np.isfinite(numbers)).any() else None
        self._words = cells.filter(~plain & cells.is_not_null().to_numpy()).unique()
        words = trimmed(self._words)
        self._padded = bool((words != self._words).any())
        self._keys = words.str.to_lowercase()
        for spelling in sorted(words.filter(self._keys.is_in(list(ALL | CENSORING))), reverse=True):
            for known, found in ((ALL, self.markers), (CENSORING, self.censoring)):
                if spelling.lower() in known:
                    found[spelling.lower()] = spelling

    def without(self, markers: Collection[str]) -> pl.Series:
        """The cells trimmed, and null where they are one of the markers."""
        absent = (ALL - self.markers.keys()) | (CENSORING - self.censoring.keys())
        if (key := frozenset(markers) - absent) not in self._cleaned:
            cells = self._cells
            if key:
                spellings = [*key, *self._words.filter(self._keys.is_in(list(key)))]
                cells = cells.set(cells.is_in(spellings).fill_null(False), None)
            self._cleaned[key] = trimmed(cells) if self._padded else cells
        return self._cleaned[key]

    def numbers_of(self, cells: pl.Series) -> Floats | None:
        """The values of cells that `without` gave, if only plain numbers are left among them."""
        if self._numbers is None:
            return None
        same = np.array_equal(np.isnan(self._numbers), cells.is_null().to_numpy())
        return self._numbers if same and not np.isinf(self._numbers).any() else None


def sample(cells: pl.Series, size: int = 100) -> list[str]:
    """Up to `size` cells that are not null, spread over the sorted column."""
    cells = cells.drop_nulls()
    cells = cells.sample(_MOST_SORTED, seed=0) if len(cells) > _MOST_SORTED else cells
    return cells.sort().gather_every(len(cells) // size + 1).to_list()


def missing_codes(numbers: Numbers) -> tuple[list[float], bool]:
    """Repeated values such as 999 and −99 that lie beyond the others by twice their range, or are
    the only negative ones; and whether the column alone proves that they are codes."""
    if _CODES.isdisjoint(numbers.extent.tolist()):
        return [], False
    distinct, counts = numbers.tally
    if len(plain := distinct[~np.isin(distinct, list(_CODES))]) < 2:
        return [], False
    low, high = plain[[0, -1]]
    # Among 199 and 299, 999 is a price.
    priced = 2 * (np.abs(plain) % 10 >= 9).sum() > len(plain)
    far = (distinct < low - 2 * (high - low)) | ((distinct > high + 2 * (high - low)) & ~priced)
    coded = far | ((distinct < 0) & (low >= 0))
    if not 1 < counts[coded].sum() < counts.sum() / 2:
        return [], False
    codes = distinct[coded].tolist()
    usual = np.array([code for code in codes if code in _USUAL_CODES])
    # Beside a few scattered values, 99 may be one more price, and −9 a time zone.
    scale = (np.diff(plain) == 1).all() and (np.abs(usual) > 9).any()
    return codes, bool(len(usual) and (len(plain) > _MANY_VALUES or scale or usual.min() < -9))


def listed_markers(text: str) -> list[str]:
    """Split a list such as "NA,-999", at semicolons if it has any. "99,0" stays one number."""
    return text.split(";") if ";" in text else re.split(r"(?<!\d),|,(?!0+(?:,|$))", text)
