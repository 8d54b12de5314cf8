"""Finding the header among a file's first rows, and the notes among its last."""

import re
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Floats
from mixtura.table import markers
from mixtura.table.dates import DateSurvey
from mixtura.table.numerals import PLAIN_NUMBER, UNITS, NumberNotation, NumberSurvey

# Trimmed cells, with "" for a blank.
type Row = Sequence[str]

_STARTS_AS_VALUE = re.compile(r"[-+−<>≤≥=\[({?$€£¥., ]*(?:\d|inf\b)")
#: The usual cells of a wide table, which need no survey: digits, or a word longer than a currency.
_PLAIN = re.compile(PLAIN_NUMBER + "|[A-Za-z]{4}.*")
_UNIT = re.compile(rf"[(\[]\D.*[)\]]|{UNITS}")
#: Words that label a row of sums.
SUMS = "(?:grand |sub-? ?)?totals?|totale|totaal|total général|sum|summe|gesamt|合计|合計|итого"
_SUMMARY = re.compile(
    rf"(?:(?P<sum>{SUMS})|(?P<mean>mean|average)|(?P<median>median))(?: ?\(.*\))?:?"
)
#: Rows between the names and the data: units, a question's text, an export's own keys.
_MOST_SUBHEADINGS = 3
#: Cells of a row that are looked for in the whole file.
_MOST_LOOKED_UP = 10
_DASHES = re.compile("[-–—]*")


def _is_value(cell: str) -> bool:
    if _STARTS_AS_VALUE.match(cell):
        return True
    return len(cell) < 40 and (_is_number(cell) or bool(DateSurvey([cell]).matches))


def _is_number(cell: str) -> bool:
    if plain := _PLAIN.fullmatch(cell):
        return bool(plain["digits"])
    return bool(NumberSurvey([cell]).numerals) or cell.lower().lstrip("+-") == "inf"


def _is_filled(cell: str) -> bool:
    return cell.lower() not in markers.ALL


def _size(row: Row) -> int:
    return len(row) - row.count("")


class Heading(NamedTuple):
    """The indices of the header, if any, and of the first data row. Subheadings lie between."""

    header: int | None
    start: int


class Outline:
    """What a file's first rows, none of them empty, show of the shape of its table."""

    def __init__(self, rows: Sequence[Row], recurs: Callable[[int, int], bool]) -> None:
        """`recurs(row, column)` tells whether that cell occurs again further down the file."""
        self.rows, self.recurs = rows, recurs
        body = rows[len(rows) // 2 :]
        columns = [list(filter(_is_filled, column)) for column in zip(*body, strict=True)]
        self.width = sum(any(column) for column in zip(*body, strict=True))
        # The columns of numbers, dates or curves, each with the test that its cells pass.
        self.measured = {
            j: _is_number if all(map(_is_number, column[-9:])) else _is_value
            for j, column in enumerate(columns)
            if 2 * sum(map(_is_value, column[-9:])) > len(column[-9:])
        }

    def _words(self, row: Row) -> list[bool]:
        """For each filled cell of a measured column, whether it is a word and not a value."""
        return [not fits(row[j]) for j, fits in self.measured.items() if _is_filled(row[j])]

    def _is_labels(self, row: Row) -> bool:
        words = self._words(row)
        return 2 * sum(words) >= len(words) > 0

    def _is_data(self, row: Row) -> bool:
        return bool(self._words(row)) and not self._is_labels(row)

    def heading(self, after_gap: Sequence[bool], header: bool | None) -> Heading:
        """`after_gap` says which rows follow an empty one; `header` is what the user said."""
        first = self._first_full_row(after_gap)
        above = [i for i in range(first) if self._is_labels(self.rows[i])]
        # A title is one cell, in the first column. A header may lack a name here and there.
        above = [i for i in above if 2 * _size(self.rows[i]) > self.width or not self.rows[i][0]]
        if header is False:
            return Heading(None, above[0] if above else self._first_untitled(first))
        if above:
            return self._best_header(above, after_gap)
        first = self._first_untitled(first)
        if header or self._may_be_header(first):
            return Heading(first, first + 1)
        return Heading(None, first)

    def _first_full_row(self, after_gap: Sequence[bool]) -> int:
        """The first row that surely belongs to the table; with measured columns, a data row."""
        for i, row in enumerate(self.rows):
            if self.measured and not self._is_data(row):
                continue
            # Export details come as "key, value" pairs, with the header soon after.
            later = range(i + 1, min(i + 12, len(self.rows)))
            detail = _size(row) <= 2 and any(self._opens_table(k, i, after_gap[k]) for k in later)
            if not detail:
                return i
        return len(self.rows) if self.measured else 0

    def _opens_table(self, candidate: int, earlier: int, after_gap: bool) -> bool:
        row, size = self.rows[candidate], _size(self.rows[earlier])
        if self.measured:
            return (
                all(self._words(row)) and self._is_labels(row) and (after_gap or _size(row) > size)
            )
        unnamed_index = not self.rows[earlier][0] and size == self.width - 1
        return _size(row) > size and not unnamed_index

    def _first_untitled(self, first: int) -> int:
        """Step back from a full row over data rows with missing cells, and stop at a title."""
        while self.measured and first > 0:
            row = self.rows[first - 1]
            if self._is_labels(row) or (_size(row) == 1 and _is_filled(row[0])):
                break
            first -= 1
        return min(first, len(self.rows) - 1)

    def _best_header(self, candidates: list[int], after_gap: Sequence[bool]) -> Heading:
        """The row with most names; of equals, the first one after the last empty row."""
        blocks = np.cumsum(after_gap)

        def merit(i: int) -> tuple[int, ...]:
            row = self.rows[i]
            names = {row[j] for j, fits in self.measured.items() if row[j] and not fits(row[j])}
            return _size(row) + (not row[0]), sum(self._words(row)), blocks[i], len(names) > 1, -i

        return self.under(max(candidates, key=merit))

    def under(self, header: int) -> Heading:
        after = range(header + 1, len(self.rows))
        below = after[:-1][:_MOST_SUBHEADINGS] or after[:1]
        return Heading(header, header + 1 + len(list(takewhile(self._is_subheading, below))))

    def _is_subheading(self, index: int) -> bool:
        row = self.rows[index]
        cells = [row[j] for j in self.measured if _is_filled(row[j])]
        if not cells:
            # A dash is the unit of a pure number, unless this table marks missing cells so.
            dashed = (
                other for other in self.rows if any(c and _DASHES.fullmatch(c) for c in other)
            )
            return all(map(_DASHES.fullmatch, row)) and len(list(dashed)) == 1
        # A question may begin with its number, as a value does.
        values = [cell for cell in cells if _is_value(cell) and cell.count(" ") < 2]
        worded = not values and (len(cells) > 1 or bool(_UNIT.fullmatch(cells[0])))
        return worded and not self._is_like_the_data(index)

    def _is_like_the_data(self, index: int) -> bool:
        """Whether the row has a word for a detection limit, or cells that recur below."""
        row = self.rows[index]
        filled = [j for j, cell in enumerate(row) if _is_filled(cell)][:_MOST_LOOKED_UP]
        again = [j for j in filled if self.recurs(index, j) or row[j].lower() in markers.CENSORING]
        unmeasured = set(filled) - self.measured.keys()
        return bool(self.measured.keys() & again) or 2 * len(again) > len(unmeasured)

    def _may_be_header(self, first: int) -> bool:
        """Whether a row with no word above a column of numbers is a header all the same."""
        row, body = self.rows[first], self.rows[first + 1 :]
        if not body:
            return not any(map(_is_value, row))
        if self.measured:
            return self._is_numbered_header(row, body)
        recurs = [any(other[j] == cell for other in body) for j, cell in enumerate(row) if cell]
        return 2 * sum(recurs) <= len(recurs)

    def _is_numbered_header(self, row: Row, body: Sequence[Row]) -> bool:
        """Whether the row names the columns 0, 1, 2, or by years or wavelengths."""
        if any(
            row[j][:1].isalpha() and _is_filled(row[j]) and not fits(row[j])
            for j, fits in self.measured.items()
        ):
            return True
        values = np.array([[_number(cells[j]) for j in self.measured] for cells in [row, *body]])
        names, below = values[0], values[1:]
        if not row[0] and len(names) > 1 and 0 in self.measured:
            names, below = names[1:], below[:, 1:]
        if len(names) < 2 or np.isnan(names).any() or not _in_order(names):
            return False
        low, high = np.fmin.reduce(below), np.fmax.reduce(below)
        if all(row[j] == str(n) for n, j in enumerate(list(self.measured)[-len(names) :])):
            return bool(((names < low) | (names > high)).any() or (below % 1 > 0).any())
        if len(below) < 5:
            return False
        far = (names < 2 * low - high) | (names > 2 * high - low)
        years = bool(((names > 1500) & (names < 2200) & (names % 1 == 0)).all())
        # One row in 2,500 has seven values in order by chance, and fewer have five in even steps.
        patterns = [_in_order] * (len(names) >= 7) + [_in_steps] * (len(names) >= 5 - 3 * years)
        alone = any(fits(names) and not any(map(fits, below)) for fits in patterns)
        return alone or 2 * far.sum() > len(far)

    def summary(self, row: Row) -> tuple[int, str] | None:
        """For a row at the end that is labelled as a summary: the label's column, and "sum",
        "mean" or "median"."""
        # One search clears a row of data, which may have thousands of cells.
        if not _SUMMARY.search(" ".join(row).lower()):
            return None
        words = {j: c.lower() for j, c in enumerate(row) if _is_filled(c) and not _is_value(c)}
        if len(words) != 1 or _size(row) < 2 or not self.measured:
            return None
        ((j, word),) = words.items()
        label = _SUMMARY.fullmatch(word)
        return (j, str(label.lastgroup)) if label else None

    def is_note(self, row: Row, set_apart: bool) -> bool:
        """Whether a row at the end is a remark. `set_apart`: it is short, or follows a gap."""
        if self.width < 2 or not 0 < _size(row) <= (2 if set_apart and self.width > 4 else 1):
            return False
        j, text = next((j, cell) for j, cell in enumerate(row) if cell)
        if not _is_filled(text) or (_is_value(text) and " " not in text):
            return False
        return (
            set_apart
            or ": " in text
            or (j in self.measured and " " in text and not _is_value(text))
        )


def _in_order(values: Floats) -> bool:
    """Whether the values that are not missing only rise or only fall."""
    steps = np.diff(values[~np.isnan(values)])
    return bool(2 * len(steps) >= len(values) and ((steps > 0).all() or (steps < 0).all()))


def _in_steps(values: Floats) -> bool:
    """Whether the values rise or fall in equal steps; of at most 10, if there are only two."""
    steps = np.abs(np.diff(values))
    even = np.ptp(steps) < 0.01 * steps[0] and (len(steps) > 1 or steps[0] <= 10)
    return bool(even) and _in_order(values)


def _number(cell: str) -> float:
    span = NumberNotation().read(cell)
    return span[0] if span and np.isfinite(span[0]) else np.nan
