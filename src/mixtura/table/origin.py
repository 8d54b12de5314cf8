"""Where a table came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from mixtura.arrays import Bools, Ints, Rows
from mixtura.findings import Finding
from mixtura.table.spelling import printable, quoted


@dataclass(frozen=True)
class Dialect:
    """How a table is written, so that whatever opened its source opens it too."""

    separator: str = ","
    decimal: str = "."
    bom: bool = False


PLAIN = Dialect()


@dataclass(frozen=True, eq=False)
class Origin:
    """What a table needs to point at its cells, and to be handed back.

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

    def where(self, row: int, name: str | None = None) -> str:
        parts = [printable(self.source)] if self.container is None else []
        parts.append(self.row_name(row))
        return ", ".join(parts if name is None else [*parts, f"column {quoted(name)}"])

    def row_name(self, row: int) -> str:
        return f"{self.unit} {self._number(row)}"

    def place(self, row: int, name: str | None = None) -> dict[str, Any]:
        return {"column": name, "line": self._number(row) if self.unit == "line" else None}

    def _number(self, row: int) -> int:
        return row + 1 if self.numbers is None else int(self.numbers[row])

    def take(self, rows: Rows, n_rows: int) -> Self:
        numbers = np.arange(1, n_rows + 1) if self.numbers is None else self.numbers
        return replace(
            self,
            numbers=numbers[rows],
            changed={position: cells[rows] for position, cells in self.changed.items()},
            empty=None if self.empty is None else self.empty[rows],
            lines=None if self.lines is None else self.lines[rows],
        )
