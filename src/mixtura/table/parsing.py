"""Reading a whole column of text as numbers or dates, and judging whether it is one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from mixtura.arrays import Bools, Floats
from mixtura.findings import Finding, Option, Part
from mixtura.table import levels
from mixtura.table.cells import Numbers
from mixtura.table.dates import DateNotation
from mixtura.table.numerals import INEXACT, NumberNotation, all_whole

INFINITE = Finding.of("infinite", "is infinite. Correct it, or leave the cell blank.")
_REVERSED = Finding.of("reversed_interval", "is a reversed interval. Write the lower end first.")
_NOT_A_NUMBER = Finding.of(
    "not_a_number", "is not a number. Correct it, or pass ", Option("families", "categorical"), "."
)
_NOT_A_DATE = Finding.of(
    "not_a_date", "is not a date or time like the rest. Correct it, or pass ", Option("ignore"), "."
)
_REPEATED = (" If it marks a missing cell, name it with ", Option("missing"), ".")

_LIST = r"^[0-9]{1,2}(?:, ?[0-9]{1,2}){2,}$"
# So few distinct numbers may be the codes of a scale.
_FEW_VALUES, _ROWS_A_LEVEL = 12, 4
_FEW_TYPOS = 20
_TYPO_SHARE = 0.1


class Fault(NamedTuple):
    """Why a column cannot be used as numbers. The complaint follows the cell's text."""

    row: int
    complaint: Finding

    def parts(self, name: str) -> Iterator[Part]:
        """The parts of the complaint, with the column's name filled into its options."""
        for part in self.complaint.parts:
            match part:
                case Option("families", family):
                    yield Option("families", family, name)
                case Option("ignore"):
                    yield Option("ignore", name)
                case _:
                    yield part


@dataclass(frozen=True)
class Parsed:
    """A column's numbers, the cells that are not numbers, and the first reason to refuse it."""

    numbers: Numbers
    unread: Bools
    fault: Fault | None


def first_fault(cells: Bools, complaint: Finding) -> Fault | None:
    return Fault(int(cells.argmax()), complaint) if cells.any() else None


def parse(cells: pl.Series, notation: NumberNotation | DateNotation) -> Parsed:
    """Read trimmed cells: the usual ones at once, and the rest one distinct text at a time."""
    values = notation.read_usual(cells)
    rows = np.flatnonzero(np.isnan(values) & cells.is_not_null().to_numpy())
    unread, backwards = np.zeros((2, len(cells)), dtype=bool)
    bounds = None
    complaint = _NOT_A_DATE if isinstance(notation, DateNotation) else _NOT_A_NUMBER
    if len(rows):
        codes, texts = levels.distinct(cells.gather(rows))
        spans = np.array([notation.read(text) or (math.nan, math.nan) for text in texts])[codes]
        lower, upper = spans.T
        values[rows] = np.where(lower == upper, lower, np.nan)
        unread[rows], backwards[rows] = np.isnan(lower), lower > upper
        # An interval with no finite end says no more than a blank.
        intervals = (lower < upper) & np.isfinite(spans).any(axis=1)
        if intervals.any():
            bounds = np.full((len(cells), 2), np.nan)
            bounds[rows[intervals]] = spans[intervals]
        if np.count_nonzero(codes == codes[unread[rows].argmax()]) > 1:
            complaint = replace(complaint, parts=complaint.parts + _REPEATED)
    fault = (
        first_fault(unread, complaint)
        or first_fault(backwards, _REVERSED)
        or first_fault(np.isinf(values), INFINITE)
    )
    return Parsed(Numbers(values, bounds), unread, fault)


def is_measured(cells: pl.Series, parsed: Parsed) -> bool:
    """Whether a column is numbers, perhaps with typos, and not levels or codes with digits."""
    values = parsed.numbers.values
    exact = values[~np.isnan(values)]
    whole = all_whole(exact)
    if whole and _zero_padded(cells):
        return False
    if whole and len(exact) and np.abs(exact).max() >= INEXACT and _merges_codes(cells, exact):
        return False
    if not len(exact) and not cells.str.starts_with("[").any():
        return False  # classes such as <30 and >=30
    if not parsed.unread.any():
        return True
    others = cells.filter(pl.Series(parsed.unread))
    if others.str.contains(levels.SET).any() and (whole or len(others) > _FEW_TYPOS):
        return False
    if others.str.contains(_LIST).sum() > 2:
        return False  # lists of answers, of which 1,2 looked like a number
    if whole and _are_lettered(others):
        return False
    return _are_typos(others, cells.count(), exact, whole)


def _are_lettered(others: pl.Series) -> bool:
    """Whether letters divide several numbers, as in 207a and 207b. No unit or typo does that."""
    if not others.str.contains("^[0-9]+[A-Za-z]$").all():
        return False
    codes = set(others.str.to_lowercase())
    return sum(code.endswith("a") and f"{code[:-1]}b" in codes for code in codes) > 1


def _are_typos(others: pl.Series, n_cells: int, exact: Floats, whole: bool) -> bool:
    n_texts = others.n_unique()
    if len(np.unique(exact)) <= _FEW_VALUES:
        # In 0, 1, 2, "3+" the text recurs, as a level does and a typo does not.
        recurring = len(others) >= max(3, 2 * n_texts)
        # A whole word is not a typo either, if the numbers recur as levels do.
        words = others.str.contains(r"^\p{L}[\p{L} .'-]+\p{L}\.?$").all()
        if words and whole and len(exact) >= _ROWS_A_LEVEL * len(np.unique(exact)):
            return False
        return not recurring and len(others) <= max(_TYPO_SHARE * n_cells, min(1, n_cells - 2))
    if whole and n_texts > 3:
        # Ticket and invoice numbers are digits in some rows and have letters in others.
        return n_texts <= _FEW_TYPOS and len(others) <= _TYPO_SHARE * n_cells
    return n_texts <= 3 or 2 * len(others) < n_cells


def _merges_codes(cells: pl.Series, exact: Floats) -> bool:
    codes = cells.filter(cells.str.contains(r"^[0-9]+$"))
    return codes.n_unique() > len(np.unique(exact))


def _zero_padded(cells: pl.Series) -> bool:
    padded = cells.filter((cells >= "00") & (cells < "1"))
    padded = padded.filter(padded.str.contains(r"^0[0-9]+$"))
    return len(padded) > 0 and padded.str.len_bytes().min() == cells.str.len_bytes().min()
