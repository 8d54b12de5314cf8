"""Noticing that a table has several rows for each subject."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.columns.identifiers import FEWEST_CELLS, NAMES_A_KEY
from mixtura.columns.plain_cells import plain_cells
from mixtura.findings import Finding, Option
from mixtura.table import Numbers, Table
from mixtura.table.spelling import quoted

_NAMES_A_SUBJECT = re.compile(
    r"(?i)^(subj(ect)?|patient|participant|person|animal)(\W|_|no|nr|num|$)"
)
NAMES_A_TIME = re.compile(r"(?i)(^|[\W_])(time|day|week|month|year|age|visit|wave|date)s?($|[\W_])")
#: The share of the steps from one visit to the next in which a time must rise.
RISING = 0.95
#: Subjects and times stand among the first columns, however wide the table.
_MOST_COLUMNS = 50


class LongTable(NamedTuple):
    subject: str
    time: str | None
    n_subjects: int
    #: Whether the column only tells subjects apart: it is named so, or counts them from 1.
    identifies: bool

    def finding(self) -> Finding:
        return Finding.of(
            "long_table",
            f"The rows repeat {self.n_subjects:,} values of {quoted(self.subject)}, and each row "
            "was clustered on its own. To cluster those subjects instead, add ",
            Option("subject", self.subject),
            *((" ", Option("time", self.time)) if self.time else ()),
            ".",
            column=self.subject,
        )


def long_table(table: Table, identifiers: Collection[str]) -> LongTable | None:
    """A column that repeats is a subject if it is among the `identifiers`, or if a time runs
    through the rows of each of its values. Unless it is named like one, those must be adjacent."""
    for name in table.given[:_MOST_COLUMNS]:
        cells = plain_cells(table, name)
        if table.kind(name) == "date" or (isinstance(cells, Numbers) and cells.fractional):
            continue
        rows = np.flatnonzero(~cells.incomplete)
        keys = (cells.values if isinstance(cells, Numbers) else cells.codes)[rows]
        named = name in identifiers or bool(
            NAMES_A_KEY.search(name) or _NAMES_A_SUBJECT.search(name)
        )
        n_runs = np.count_nonzero(np.diff(keys)) + 1
        if not named and (3 * n_runs > len(rows) or NAMES_A_TIME.search(name)):
            continue
        counts = np.unique(keys, return_counts=True)[1]
        if (
            len(counts) < FEWEST_CELLS
            or np.median(counts) < 2
            or not (named or n_runs == len(counts))
        ):
            continue
        order = np.argsort(keys, kind="stable")
        time = min(_times(table, name, rows[order], keys[order], named), default=(0, 0, None))[-1]
        timed, numbered = bool(NAMES_A_TIME.search(time or "")), isinstance(cells, Numbers)
        # Plots in a field repeat their columns' numbers, and their rows' numbers rise.
        if name in identifiers or (time and (named or timed or not numbered)):
            serial = numbered and keys.min() <= 1 and np.ptp(keys) < 2 * len(counts)
            return LongTable(name, time, len(counts), bool(named or serial))
    return None


def _times(
    table: Table, subject: str, rows: Ints, keys: Floats | Ints, named: bool
) -> Iterator[tuple[bool, int, str]]:
    """The columns that may be times, with what ranks them. `rows` run subject by subject."""
    same = np.diff(keys) == 0
    for name in table.given[:_MOST_COLUMNS]:
        if name == subject or not isinstance(cells := plain_cells(table, name), Numbers):
            continue
        steps, called = np.diff(cells.values[rows]), bool(NAMES_A_TIME.search(name))
        within = steps[same & ~np.isnan(steps)]
        # Row numbers rise too, but do not start again with the next subject.
        if not len(within) or (steps[~same] < 0).mean() < 0.3:
            continue
        n_distinct = len(np.unique(cells.values[rows]))
        if n_distinct == len(rows) and not (called or cells.fractional):
            continue
        ordered = (within > 0).mean() > RISING and (named or called or 3 * n_distinct < len(rows))
        if ordered or (named and called and (within != 0).mean() > 0.6):
            yield not called, n_distinct, name
