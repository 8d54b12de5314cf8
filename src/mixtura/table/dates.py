"""Dates as days since 1970-01-01, and times of day and durations as hours."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np
import polars as pl

from mixtura.arrays import Floats
from mixtura.table.numerals import Span, rounded
from mixtura.table.spelling import level_key

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
FORMS = ("date", "datetime", "time", "duration")

#: The last year of the century that two digits stand for, as in POSIX's strptime.
LAST_YEAR = 2068

_EPOCH = date(1970, 1, 1).toordinal()
_MS_PER_DAY = 86_400_000
_MS_PER_HOUR = 3_600_000
#: Expiries and plans reach about so many years ahead.
_YEARS_AHEAD = 15
# The years 1 to 9999, in days.
_CALENDAR = (date.min.toordinal() - _EPOCH, date.max.toordinal() - _EPOCH)
# English, French, German, Spanish, Italian, Portuguese and Dutch.
_MONTH_NAMES = (
    "january janvier januar enero gennaio janeiro januari",
    "february février februar febrero febbraio fevereiro februari",
    "march mars märz mrz marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juin juni junio giugno junho",
    "july juillet juli julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october octobre oktober octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december décembre dezember diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
_CLOCK = r"(?P<H>\d{1,6}):(?P<M>[0-5]\d)(?::(?P<S>[0-5]\d))?(?P<f>[.,]\d+)?(?: ?(?P<p>[AaPp][Mm]))?"
_TIME = rf"(?:(?:T|,? +){_CLOCK}(?: ?(?:Z|UTC|GMT)? ?(?P<z>[+-]\d\d(?::?\d\d)?)?)?)?"
_WEEKDAY = r"(?:(?P<a>(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*),? )?"
_YEAR = r"(?:19|20)\d\d"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_NAME = r"(?P<b>[^\W\d]{3,10})\.?"
_LAYOUTS = [
    re.compile(layout + _TIME)
    for layout in (
        r"(?P<Y>\d{4})(?P<_>[-/.]) ?(?P<m>\d\d?)(?P=_) ?(?P<d>\d\d?)",
        # 1.2.10 is more often a version or a typo than a date.
        r"(?!\d\.\d\d?\.\d\d\b|\d\d\.\d\.\d\d\b)"
        r"(?P<first>\d\d?)(?P<_>[-/.]) ?(?P<second>\d\d?)(?P=_) ?(?P<third>\d{4}|\d\d)",
        rf"{_WEEKDAY}{_DAY}\.?[-/ ]?{_NAME}[-/, ]*(?P<Y>\d{{4}}|\d\d)",
        rf"{_WEEKDAY}{_NAME}[-/ ]{_DAY}[-/, ]+(?P<Y>\d{{4}}|\d\d)",
        r"(?P<Y>\d{4})年(?P<m>\d\d?)月(?P<d>\d\d?)日",
        rf"(?P<Y>{_YEAR})-(?P<m>0[1-9]|1[0-2])",
        rf"{_NAME}[- ](?P<Y>\d{{4}})",
    )
] + [re.compile(_CLOCK)]
#: Nanoseconds in each of polars' units.
_TICKS = {"ms": 10**6, "us": 10**3, "ns": 1}
_DIRECTIVES = {"f": "%.f", "z": "%:z"}


def _match(text: str) -> re.Match[str] | None:
    for layout in _LAYOUTS:
        if match := layout.fullmatch(text):
            return match
    return None


def _spans(match: re.Match[str], order: str) -> dict[str, tuple[int, int]]:
    """Where each field lies, under the letter that strftime gives it."""
    letters = dict(zip(("first", "second", "third"), order.replace("y", "Y"), strict=True))
    return {
        letters.get(group, group): match.span(group)
        for group, text in match.groupdict().items()
        if text and group != "_"
    }


def _hours(fields: dict[str, str]) -> float:
    hour = int(fields.get("H", 0))
    if "p" in fields:
        hour = hour % 12 + 12 * (fields["p"].lower() == "pm")
    seconds = float(fields.get("S", "0") + fields.get("f", "").replace(",", "."))
    # In 3:28.32 the fraction is that of the second field.
    seconds *= 1 if "S" in fields else 60
    zone = fields.get("z", "+00").replace(":", "")
    offset = int(zone[:3]) + int(zone[0] + (zone[3:] or "0")) / 60
    return hour + int(fields.get("M", 0)) / 60 + seconds / 3600 - offset


def _fields(match: re.Match[str], order: str) -> dict[str, str]:
    return {letter: match.string[a:b] for letter, (a, b) in _spans(match, order).items()}


def last_year(cells: Iterable[str], order: str) -> tuple[int, range] | None:
    """Where the century of two-digit years ends, and the years that the cells then span.

    It ends in the widest gap, so that the years stay together and none is far in the future.
    """
    written = (_fields(match, order).get("Y", "") for match in filter(None, map(_match, cells)))
    if not (years := sorted({int(year) for year in written if 0 < len(year) <= 2})):
        return None
    gaps = np.diff(years, append=years[0] + 100)
    horizon, gap = date.today().year + _YEARS_AHEAD, int(gaps.max())
    # Years that cover the whole century show no gap, and are put in the past.
    latest = horizon - (horizon - years[gaps.argmax()]) % 100 if gap > 5 else horizon - _YEARS_AHEAD
    end = latest + gap // 2
    full = [end - (end - year) % 100 for year in years]
    return end, range(min(full), max(full) + 1)


def _value(match: re.Match[str], order: str, end: int = LAST_YEAR) -> float | None:
    fields = _fields(match, order)
    if "Y" not in fields:
        return _hours(fields)
    year = int(fields["Y"])
    if len(fields["Y"]) <= 2:
        year = end - (end - year) % 100
    month = _MONTHS.get(level_key(fields["b"]), 0) if "b" in fields else int(fields["m"])
    try:
        days = date(year, month, int(fields.get("d", 1))).toordinal() - _EPOCH
    except ValueError:
        return None
    if int(fields.get("H", 0)) > 24:
        return None
    return (days * _MS_PER_DAY + round(_hours(fields) * _MS_PER_HOUR)) / _MS_PER_DAY


class DateSurvey:
    """What some cells show of the way their column writes dates.

    Attributes
    ----------
    matches : list of re.Match
        The cells that are a date or time in some order.
    order : str or None
        The order of day, month and year that fits more cells than any other.
    ambiguous : str or None
        The first cell whose value depends on the order.
    """

    def __init__(self, cells: Iterable[str]) -> None:
        self.matches: list[re.Match[str]] = []
        self.ambiguous: str | None = None
        votes = dict.fromkeys(ORDERS, 0)
        for match in filter(None, map(_match, cells)):
            orders = ORDERS if "first" in match.re.groupindex else ["dmy"]
            values = {order: v for order in orders if (v := _value(match, order)) is not None}
            if values:
                self.matches.append(match)
            if len(orders) > 1:
                for order in values:
                    votes[order] += 1
                if len({values[order] for order in values if order != "ymd"}) > 1:
                    self.ambiguous = self.ambiguous or match.string
        # Nearly every 03/04/05 could be year first, but hardly any is.
        if votes["ymd"] <= max(votes["dmy"], votes["mdy"]):
            votes["ymd"] = 0
        best = [order for order, count in votes.items() if count == max(votes.values())]
        self.order = best[0] if len(best) == 1 else None

    def form(self) -> str:
        clocks = [match for match in self.matches if match.re is _LAYOUTS[-1]]
        if 2 * len(clocks) > len(self.matches):
            return "duration" if any(int(match["H"]) > 23 for match in clocks) else "time"
        timed = any(match["H"] for match in self.matches)
        return "datetime" if timed else "date"

    def pattern(self, order: str) -> str:
        """The strftime pattern of the cell with the most fields."""
        if not self.matches:
            return "%Y-%m-%d"
        match = max(self.matches, key=lambda match: len(_spans(match, order)))
        spans = _spans(match, order)
        pattern = match.string
        for letter, (start, end) in sorted(spans.items(), key=lambda item: -item[1][0]):
            if letter == "Y" and end - start <= 2:
                letter = "y"
            elif letter == "H" and "p" in spans:
                letter = "I"
            pattern = pattern[:start] + _DIRECTIVES.get(letter, f"%{letter}") + pattern[end:]
        return re.sub("(?<=%d)(?:st|nd|rd|th)", "", pattern)


@dataclass(frozen=True)
class DateNotation:
    """One column's way of writing dates or times."""

    form: str
    order: str
    pattern: str
    last_year: int = LAST_YEAR
    #: Whether 47:10 is minutes and seconds.
    minutes: bool = False

    @property
    def _hourly(self) -> bool:
        return self.form in ("time", "duration")

    def read_usual(self, cells: pl.Series) -> Floats:
        """The values of the cells in the column's usual form, all at once; NaN for the rest."""
        if "%Y" in self.pattern:
            with suppress(pl.exceptions.PolarsError):
                moments = cells.str.to_datetime(self.pattern, time_unit="ms", strict=False)
                # %Y also takes the 24 of 03/04/24, as the year 24.
                return np.where(moments.dt.year().to_numpy() < 100, np.nan, to_numbers(moments))
        return np.full(len(cells), np.nan)

    def read(self, text: str) -> Span | None:
        # ISO 8601 lets a date stop at its year, which leaves the day open.
        if self.pattern.startswith("%Y") and not self._hourly and re.fullmatch(_YEAR, text):
            first, after = (date(int(text) + ahead, 1, 1).toordinal() - _EPOCH for ahead in (0, 1))
            return first, after - (1 if self.form == "date" else 1 / _MS_PER_DAY)
        match = _match(text)
        if match is None or (match.re is _LAYOUTS[-1]) != self._hourly:
            return None
        value = _value(match, self.order, self.last_year)
        if value is not None and self.minutes and not match["S"]:
            value /= 60
        return None if value is None else (value, value)

    def show(self, value: float) -> str:
        return self.write(np.array([value]))[0] if self.minutes else shown(value, self.form)

    def write(self, values: Floats) -> list[str]:
        if self._hourly:
            if not (self.minutes or "%S" in self.pattern):
                return [_clock(round(value * 60) / 60, self.form)[:-3] for value in values.tolist()]
            clocks = [_clock(value, self.form) for value in values.tolist()]
            return [re.sub("^00:|^0", "", text) for text in clocks] if self.minutes else clocks
        moments = from_numbers(values, self.form, _TICKS["ms"]).cast(pl.Datetime("ms", "UTC"))
        return moments.dt.strftime(self.pattern).to_list()


def to_numbers(moments: pl.Series) -> Floats:
    """Days or hours from a polars column of dates, times or durations."""
    if moments.dtype == pl.Time:
        moments = moments.cast(pl.Duration("ns"))
    if moments.dtype == pl.Duration:
        ticks = moments.to_physical().to_numpy()
        return ticks / (_MS_PER_HOUR * 10**6 // _TICKS[moments.dtype.time_unit])  # type: ignore[attr-defined]
    return moments.dt.epoch("us").to_numpy() / (1000 * _MS_PER_DAY)


def resolution(moments: pl.Series) -> int:
    """The step of a polars column of times or durations: a minute or less, in nanoseconds."""
    tick = _TICKS[getattr(moments.dtype, "time_unit", "ns")]
    steps = (step for step in (60 * 10**9, 10**9, 10**6, 10**3) if step >= tick)
    ticks = moments.to_physical().cast(pl.Int64)
    return next((step for step in steps if (ticks % (step // tick) == 0).all()), tick)


def from_numbers(values: Floats, form: str, step: int = 10**3) -> pl.Series:
    """The inverse of `to_numbers`, to the nearest day or `step` of nanoseconds."""

    def ticks(milliseconds: Floats, unit: str) -> pl.Series:
        size = max(step, _TICKS[unit])
        steps = pl.Series(np.round(milliseconds * 10**6 / size), nan_to_null=True)
        return steps.cast(pl.Int64, strict=False) * (size // _TICKS[unit])

    if form == "date":
        days = pl.Series(np.round(values.clip(*_CALENDAR)), nan_to_null=True)
        return days.cast(pl.Int64, strict=False).cast(pl.Date)
    if form == "datetime":
        return ticks(values.clip(*_CALENDAR) * _MS_PER_DAY, "us").cast(pl.Datetime("us"))
    if form == "time":
        return (ticks(values * _MS_PER_HOUR, "ns") % (_MS_PER_DAY * 10**6)).cast(pl.Time)
    unit: Literal["ns", "us"] = "ns" if step < _TICKS["us"] else "us"
    return ticks(values * _MS_PER_HOUR, unit).cast(pl.Duration(unit))


def _clock(hours: float, form: str) -> str:
    seconds = round(hours * 3600)
    minutes, seconds = divmod(seconds % 86_400 if form == "time" else max(seconds, 0), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"


def shown(value: float, form: str) -> str:
    if not np.isfinite(value):
        return rounded(value)
    if form == "duration":
        return f"{rounded(value)} h"
    if form == "time":
        return _clock(value, form)
    moment = from_numbers(np.array([value]), form, _TICKS["ms"]).item()
    return moment.isoformat() if form == "date" else moment.isoformat(" ", "minutes")
