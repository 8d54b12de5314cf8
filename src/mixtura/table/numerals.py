"""Numbers as people write them: decimal marks, grouped digits, units and intervals."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from mixtura.arrays import Floats
from mixtura.table.spelling import number_text

# The two ends of a cell, equal for an exact value.
type Span = tuple[float, float]
#: From here on float64 cannot tell neighbouring integers apart.
INEXACT = 2.0**53

_PLAIN_CHARACTERS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−–’\xa0\u2009\u202f\u3000", "--'    "
)
_CURRENCY = (
    r"(?:US|[ACRS]|AU|CA|HK|NZ|MX)?\$|[£¥¢\u20a0-\u20bf￥￡]|kr\.?|zł|Kč|Rs\.?"
    r"|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|SEK|NOK|DKK|PLN|BRL"
)
# Any word after a space may be a unit, but "3A" and "1st" are not measurements.
UNITS = r"[%‰]|°[CF]?|[kcmµμn]?m[²³]?|[kmµμ]?g|[mdc]?[lL]|m?s|min|h|lbs?|oz|ft|kWh?|[kMG]B"
_NUMERAL = re.compile(
    rf"(?P<sign>[+-]?) ?(?P<prefix>(?:{_CURRENCY}|%) ?)?(?P<late_sign>[+-]?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]{0,400}[0-9])?\.?(?:[eE][+-]?[0-9]+)?)"
    rf"(?P<suffix> ?(?:{_CURRENCY}|{UNITS})| [^\W\d][\w/°]{{0,11}})?(?P<last_sign>-?)"
)
_DASH = re.compile(rf"(?P<before>{_CURRENCY}) *-|- *(?P<after> (?:{_CURRENCY}))")
_BRACKETED = re.compile(rf"({_CURRENCY})? *\((.*)\)( ?(?:{_CURRENCY}|%))?")
_GROUPED = {
    ".": r"(?:[1-9][0-9]{0,2}(?:[,' ][0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})(?:\.[0-9]*)?",
    ",": r"[1-9][0-9]{0,2}(?:[.' ][0-9]{3})+(?:,[0-9]*)?",
}
#: The usual cell: digits, perhaps with a minus and a point.
PLAIN_NUMBER = r"(?P<sign>-?)(?P<digits>[0-9]+(?:\.[0-9]+)?)"
# The same, if it cannot be mistaken for one with grouped digits.
_PLAIN = re.compile(r"(?!-?[1-9][0-9]{0,2}\.[0-9]{3}$)" + PLAIN_NUMBER)
OTHER_MARK = {".": ",", ",": "."}
_INFINITY = re.compile(r"([+-]?)(?:inf|infinity|∞)", re.IGNORECASE)
_LIMIT = re.compile(r"(<=|>=|[<>≤≥]) ?(.+)")
_INTERVAL_DIVIDERS = (":", ";", ", ", None, ",")
_LONGEST = 1000


class Numeral(NamedTuple):
    negative: bool
    digits: str
    prefix: str
    suffix: str

    @property
    def unit(self) -> str:
        return (self.prefix + self.suffix).strip()


def split(text: str) -> Numeral | None:
    """The parts of one written number. Accountants write −5 as (5) or 5-, and $0 as $-."""
    text = text.translate(_PLAIN_CHARACTERS).strip()
    if dash := _DASH.fullmatch(text):
        text = f"{dash['before'] or ''}0{dash['after'] or ''}"
    if bracketed := _BRACKETED.fullmatch(text):
        text = "".join(filter(None, bracketed.groups()))
    match = _NUMERAL.fullmatch(re.sub("  +", " ", text))
    if match is None:
        return None
    signs = "-" * bool(bracketed) + match["sign"] + match["late_sign"] + match["last_sign"]
    if len(signs) > 1:
        return None
    return Numeral(signs == "-", match["digits"], match["prefix"] or "", match["suffix"] or "")


def magnitude(digits: str, decimal: str) -> float | None:
    """The value of unsigned digits with this decimal mark; None if they do not fit it."""
    if re.fullmatch(_GROUPED[decimal], digits):
        digits = re.sub(f"[{OTHER_MARK[decimal]}' ]", "", digits)
    elif OTHER_MARK[decimal] in digits:
        return None
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        return None


def ends(text: str) -> list[str]:
    """The numbers written in a cell: two for an interval in brackets, else one."""
    if len(text) > _LONGEST:
        return []
    if text.startswith("[") and text.endswith("]"):
        for divider in _INTERVAL_DIVIDERS:
            if len(parts := text[1:-1].split(divider)) == 2:
                return [part.strip() for part in parts]
    limit = _LIMIT.fullmatch(text)
    return [limit[2] if limit else text]


class NumberSurvey:
    """What some cells show of the way their column writes numbers.

    Attributes
    ----------
    numerals : list of Numeral
        Those that are a number under either decimal mark.
    decimal : str or None
        The mark that most of the cells need, if any needs one.
    ambiguous : str or None
        The first cell whose value depends on the mark.
    """

    def __init__(self, cells: Iterable[str]) -> None:
        self.numerals: list[Numeral] = []
        self.ambiguous: str | None = None
        votes: Counter[str] = Counter()
        for cell in cells:
            if plain := _PLAIN.fullmatch(cell):
                self.numerals.append(Numeral(plain["sign"] == "-", plain["digits"], "", ""))
                votes["."] += "." in cell
                continue
            for numeral in filter(None, map(split, ends(cell))):
                point, comma = (magnitude(numeral.digits, mark) for mark in ".,")
                if point is None and comma is None:
                    continue
                self.numerals.append(numeral)
                if point is None or comma is None:
                    votes["." if comma is None else ","] += 1
                elif point != comma:
                    self.ambiguous = self.ambiguous or cell
        self.decimal = max(".,", key=votes.__getitem__) if votes.total() else None

    def affixes(self) -> tuple[str, str]:
        """The text before and after the digits: a currency, or the unit of most cells."""
        with_unit = Counter((n.prefix, n.suffix) for n in self.numerals if n.unit)
        for (prefix, suffix), _ in with_unit.most_common(1):
            unit = (prefix + suffix).strip()
            bearers = sum(numeral.unit == unit for numeral in self.numerals)
            if 2 * bearers > len(self.numerals) or _is_currency(unit):
                return prefix, suffix
        return "", ""


def _is_currency(unit: str) -> bool:
    return re.fullmatch(_CURRENCY, unit) is not None


@dataclass(frozen=True)
class NumberNotation:
    """One column's way of writing numbers."""

    decimal: str = "."
    prefix: str = ""
    suffix: str = ""
    # 100 where 12% stands for 0.12, as it does for a model that was fitted on fractions.
    scale: int = 1

    @property
    def unit(self) -> str:
        return (self.prefix + self.suffix).strip()

    def read_usual(self, cells: pl.Series) -> Floats:
        """The values of the cells in the column's usual form, all at once; NaN for the rest."""
        if self.scale != 1:
            return np.full(len(cells), np.nan)
        if self.unit:
            cells = cells.str.strip_prefix(self.prefix).str.strip_suffix(self.suffix)
        other = OTHER_MARK[self.decimal]
        foreign = cells.str.contains(other, literal=True).fill_null(False)
        if foreign.any():
            grouped = cells.str.contains(f"^[+-]?{_GROUPED[self.decimal]}$").fill_null(False)
            cells = cells.set(foreign & ~grouped, None).str.replace_all(other, "", literal=True)
        if self.decimal == ",":
            cells = cells.str.replace(",", ".", literal=True)
        return cells.cast(pl.Float64, strict=False).to_numpy(writable=True)

    def read(self, text: str) -> Span | None:
        """The ends of any one cell, or None if it is neither a number nor an interval."""
        written = [self._value(end) for end in ends(text)]
        values = [value for value in written if value is not None]
        if not values or len(values) < len(written):
            return None
        if limit := _LIMIT.fullmatch(text):
            open_end = -math.inf if limit[1][0] in "<≤" else math.inf
            end = math.nextafter(values[0], open_end) if limit[1] in "<>" else values[0]
            return min(end, open_end), max(end, open_end)
        return values[0], values[-1]

    def _value(self, text: str) -> float | None:
        if infinity := _INFINITY.fullmatch(text):
            return float(infinity[1] + "inf")
        numeral = split(text)
        if numeral is None:
            return None
        if numeral.unit not in ("", self.unit) and (self.unit or not _is_currency(numeral.unit)):
            return None
        value = magnitude(numeral.digits, self.decimal)
        if value is None:
            return None
        return (-value if numeral.negative else value) / (self.scale if numeral.unit else 1)

    def show(self, value: float) -> str:
        return self._with_unit(rounded(value * self.scale))

    def _with_unit(self, number: str) -> str:
        sign = "-" * number.startswith("-")
        return f"{sign}{self.prefix}{number.removeprefix('-')}{self.suffix}"

    def write(self, values: Floats) -> list[str]:
        plain = map(number_text, (values * self.scale).tolist())
        return [self._with_unit(number.replace(".", self.decimal)) for number in plain]


def all_whole(values: Floats) -> bool:
    return bool((np.isnan(values) | (values == np.round(values))).all())


def rounded(value: float) -> str:
    """About four significant digits, and every digit before the point."""
    if 1e4 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    if 1e-5 <= abs(value) < 1e4:
        return np.format_float_positional(value, precision=4, fractional=False, trim="-")
    return f"{value + 0:.4g}"
