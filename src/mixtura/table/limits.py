"""The largest tables that are read. docs/tables.md states the same figures."""

from dataclasses import dataclass
from typing import Any

from mixtura.errors import InputError

MAX_LEVELS = 10_000
#: Of the columns of a sparse matrix, the commonest so many are modelled.
MOST_TERMS = 50_000


@dataclass(frozen=True)
class Limit:
    most: int
    complaint: str

    def check(self, count: int, subject: str, **place: Any) -> None:
        if count > self.most:
            complaint = self.complaint.format(count=count, most=self.most)
            raise InputError(subject + complaint, kind="limit", **place)


COLUMNS = Limit(
    20_000,
    " has {count:,} columns, and the limit is {most:,}. "
    "Keep the columns that matter, with one row for each thing to cluster.",
)
TERMS = Limit(
    2**24,
    " has {count:,} columns, and a sparse matrix may have {most:,}. Keep those that matter.",
)
# Room for a curve of some 30,000 points written in full precision.
CELL_LENGTH = Limit(
    1_000_000,
    ": a cell is longer than the limit of {most:,} characters. "
    "Shorten it, or look for a quotation mark that is never closed.",
)
UNPACKED_BYTES = Limit(
    2**30,
    " unpacks to more than the limit of {most:,} bytes. "
    "Save it as plain CSV or as Parquet, which have no such limit.",
)
SHEET_CELLS = Limit(
    50_000_000,
    " has a sheet that spans {count:,} cells, and the limit is {most:,}. "
    "Delete stray cells far from the table, or save it as CSV.",
)
MATRIX_CELLS = Limit(
    200_000_000,
    " spans {count:,} cells, zeros included, and the limit is {most:,}. "
    "Keep the rows and columns that matter.",
)
