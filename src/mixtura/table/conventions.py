"""What settles a doubtful cell when its own column cannot.

In order: the user's options, the rules stored with a model, and the habits of the other columns.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import polars as pl

from mixtura.arrays import Floats
from mixtura.table import markers
from mixtura.table.cells import Numbers
from mixtura.table.dates import DateSurvey
from mixtura.table.numerals import NumberSurvey
from mixtura.table.sparse import TermMatrix

# A column as it was given: a numeric NumPy vector, or a polars column of any type.
type Raw = np.ndarray | pl.Series
type Rule = Mapping[str, Any]

#: From so many text columns on, those of plain numbers are read together, in one pass.
_WIDE = 30
#: A word in more of a column's cells than this share is as likely an answer as a missing cell.
_RARE = 0.1
_PLAIN = r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+(?:[eE][+-]?[0-9]{1,2})?)?$"
#: A point that cannot be a separator of thousands.
_TELLING = r"\.(?:[0-9]{1,2}|[0-9]{4,})$|^-?0\."
#: The rows in which such a point is sought. It nearly always shows in the first few.
_TELLING_ROWS = 40
_REGION = "^(?:[A-Z]{2}|APAC|EMEA|LATAM|APJ|MEA|ANZ)$"


@dataclass(frozen=True)
class Options:
    """What the user said, and what the kind of file implies."""

    decimal: str | None = None
    dates: str | None = None
    missing: frozenset[str] | None = None
    separator: str | None = None
    # Workbooks and JSON hold true numbers, which reach us with a point in any locale.
    true_numbers: bool = False
    # Rows of bare separators, whose blanks show nothing of how the file marks a missing cell.
    n_empty: int = 0


class _Habit(NamedTuple):
    """Whether a column holds numbers or dates, and the notation that its cells prove."""

    measured: bool
    decimal: str | None = None
    dates: str | None = None


@dataclass(frozen=True, eq=False)
class Conventions:
    """Shared by the columns of one table, which it surveys only when one of them is in doubt."""

    columns: Sequence[Raw]
    options: Options = field(default_factory=Options)
    rules: Mapping[int, Rule] = field(default_factory=dict)
    #: If the table is a sparse matrix.
    terms: TermMatrix | None = None
    _words: dict[int, markers.Words] = field(default_factory=dict, init=False)

    def words(self, position: int) -> markers.Words:
        if position not in self._words:
            cells = as_series(self.columns[position]).cast(pl.String)
            self._words[position] = markers.Words(cells, position in self.plain)
        return self._words[position]

    @cached_property
    def plain(self) -> dict[int, tuple[Floats, bool]]:
        """The text columns of a wide table that hold only plain numbers: for each position, the
        (n,) values and whether they prove a decimal point."""
        texts = [j for j, raw in enumerate(self.columns) if is_text(raw)]
        if len(texts) < _WIDE or self.options.decimal == ",":
            return {}
        cells = pl.concat([as_series(self.columns[j]) for j in texts], rechunk=True)
        values = cells.cast(pl.Float64, strict=False).to_numpy().reshape(len(texts), -1)
        sound = cells.str.contains(_PLAIN).fill_null(True).to_numpy().reshape(values.shape)
        # A column whose first rows do not show its point is read alone.
        heads = cells[np.arange(len(cells)).reshape(values.shape)[:, :_TELLING_ROWS].ravel()]
        shown, pointed = (
            np.asarray(found.fill_null(False).to_numpy().reshape(len(texts), -1).any(axis=1))
            for found in (heads.str.contains(_TELLING), cells.str.contains(".", literal=True))
        )
        plain = sound.all(axis=1) & ~np.isnan(values).all(axis=1) & (shown | ~pointed)
        return {texts[i]: (values[i], bool(shown[i])) for i in np.flatnonzero(plain).tolist()}

    def choice(self, position: int | None, key: str) -> str | None:
        """The "decimal" mark or the order of "dates" for a column that shows none itself.

        With no position, only the other columns count, and no stored rule.
        """
        shown, changed = self._shown[key]
        if position is not None and (stored := self.rules.get(position, {}).get(key)):
            # A column that breaks its own rule shows that this file is in another notation.
            return next(iter(changed)) if len(changed) == 1 else stored
        return next(iter(shown)) if len(shown) == 1 else None

    def marks_beside(self, position: int) -> set[str]:
        """The decimal marks that the other columns show."""
        return {h.decimal for j, h in enumerate(self._habits) if h.decimal and j != position}

    @cached_property
    def has_limits(self) -> bool:
        """Whether any cell says in words that it is beyond a limit of detection."""
        texts = (j for j, raw in enumerate(self.columns) if is_text(raw))
        return any(self.words(j).censoring.keys() - markers.UNDETECTED for j in texts)

    @cached_property
    def code_counts(self) -> Counter[float]:
        """For numbers that may mark a missing cell, the columns in which they stand apart."""
        columns = map(as_series, self.columns)
        readable = (cells for cells in columns if is_text(cells) or cells.dtype.is_numeric())
        numbers = (Numbers(cells.cast(pl.Float64, strict=False).to_numpy()) for cells in readable)
        return Counter(*markers.missing_codes(cells)[0] for cells in numbers)

    def means_missing(self, marker: str, position: int, column_has_blanks: bool) -> bool:
        """Whether a word such as NA, found among levels, marks a missing cell."""
        among_numbers, anywhere = self._marker_use
        if marker in among_numbers:
            marks = not (column_has_blanks and among_numbers.keys() & markers.ALWAYS)
        else:
            marked_otherwise = among_numbers or anywhere & markers.ALWAYS
            marks = marker in markers.LIKELY and not marked_otherwise
        return marks and not self._may_be_an_answer(marker, position)

    def _may_be_an_answer(self, marker: str, position: int) -> bool:
        """Whether the marker is NA among codes such as EU and APAC, a minus beside a plus, or a
        None that is too frequent to be a program's word for a missing cell."""
        words = self.words(position)
        others = words.without(markers.ALL).drop_nulls().unique()
        if marker in ("none", "nil"):
            cells = words.without(())
            count = int((cells.str.to_lowercase() == marker).sum())
            among_numbers, _ = self._marker_use
            everywhere = among_numbers[marker] > 1
            return count > (max(1, _RARE * len(cells)) if everywhere else 1)
        if words.markers[marker] == "NA" and others.str.contains("^[A-Z]{2,5}$").all():
            return len(others) > 1 and others.filter(others != "NO").str.contains(_REGION).any()
        return marker == "-" and "+" in others

    @cached_property
    def _shown(self) -> dict[str, tuple[set[str], set[str]]]:
        """For each key, the choices that columns show, and those that break a stored rule."""
        result: dict[str, tuple[set[str], set[str]]] = {}
        for key in ("decimal", "dates"):
            shown = {
                i: seen for i, habit in enumerate(self._habits) if (seen := getattr(habit, key))
            }
            changed = {
                seen for i, seen in shown.items() if self.rules.get(i, {}).get(key, seen) != seen
            }
            result[key] = set(shown.values()), changed
        return result

    @cached_property
    def _habits(self) -> list[_Habit]:
        return list(map(self._habit, range(len(self.columns))))

    def _habit(self, position: int) -> _Habit:
        raw = self.columns[position]
        if position in self.plain:
            return _Habit(measured=True, decimal="." if self.plain[position][1] else None)
        if not is_text(raw):
            typed = isinstance(raw, np.ndarray) or raw.dtype.is_numeric() or raw.dtype.is_temporal()
            return _Habit(measured=typed)
        cells = markers.sample(self.words(position).without(markers.ALL | markers.CENSORING))
        if len((numbers := NumberSurvey(cells)).numerals) > 0.8 * len(cells):
            return _Habit(measured=True, decimal=numbers.decimal)
        if len((dates := DateSurvey(cells)).matches) > 0.8 * len(cells):
            return _Habit(measured=True, dates=dates.order)
        return _Habit(measured=False)

    @cached_property
    def _marker_use(self) -> tuple[Counter[str], frozenset[str]]:
        """How many columns of numbers or dates have each marker, and the markers of any column."""
        used = list(map(self._markers_in, range(len(self.columns))))
        measured = compress(used, (habit.measured for habit in self._habits))
        return Counter(chain(*measured)), frozenset().union(*used)

    def _markers_in(self, position: int) -> set[str]:
        """The markers in a column, with "" for null. A column of blanks alone shows no habit."""
        cells = as_series(self.columns[position])
        if not cells.count():
            return set()
        used = set(self.words(position).markers) if is_text(cells) else set()
        return used | {""} if cells.null_count() > self.options.n_empty else used


def as_series(raw: Raw) -> pl.Series:
    return pl.Series(raw, nan_to_null=True) if isinstance(raw, np.ndarray) else raw


def is_text(raw: Raw) -> TypeGuard[pl.Series]:
    return isinstance(raw, pl.Series) and raw.dtype == pl.String
