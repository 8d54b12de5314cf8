"""Where a table came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from mixtura.arrays import Bools, Ints, Rows
from mixtura.findings import Finding
from mixtura.table.arranged import Arranged


@dataclass(frozen=True)
class Dialect:
    """The input's CSV conventions. Output keeps them, so that the same program opens it."""

    separator: str = ","
    decimal: str = "."
    bom: bool = False
    #: Whether the input was a workbook, so that results are wanted as one too.
    workbook: bool = False


PLAIN = Dialect()


@dataclass(frozen=True, eq=False)
class Origin:
    """What is needed to name a cell's place in a message, and to hand the table back.

    Attributes
    ----------
    numbers : (n,) int, or None when the rows are numbered from 1
        The line of the file, or the row of the sheet or frame, that each row came from.
    unit : str
        What those numbers count: "line" or "row".
    container : frame, array or None
        The caller's own object; None for a file.
    changed : {position: (n,) bool}
        The cells that no longer equal those of the container.
    empty : (n,) bool, or None
        The rows of a file that have nothing in them.
    lines : (n,) int, or None
        For rows gathered from several files, the line of each in its own.
    barcodes : (n,) polars.Series, or None
        The rows' names, from a list beside a matrix.
    arranged : Arranged or None
        How the rows make subjects, if a model has arranged them.
    """

    source: str = "the table"
    named: bool = True
    numbers: Ints | None = None
    unit: str = "row"
    notices: tuple[Finding, ...] = ()
    container: Any = None
    changed: Mapping[int, Bools] = field(default_factory=dict)
    empty: Bools | None = None
    dialect: Dialect = PLAIN
    lines: Ints | None = None
    barcodes: pl.Series | None = None
    arranged: Arranged | None = None

    def take(self, rows: Rows, n_rows: int) -> Self:
        numbers = np.arange(1, n_rows + 1) if self.numbers is None else self.numbers
        return replace(
            self,
            numbers=numbers[rows],
            changed={position: cells[rows] for position, cells in self.changed.items()},
            empty=None if self.empty is None else self.empty[rows],
            lines=None if self.lines is None else self.lines[rows],
            barcodes=None if self.barcodes is None else self.barcodes[rows],
            arranged=None,
        )
