"""A table's cells as they stand, before any family reads them, and a sample of its rows."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mixtura.arrays import Floats, Ints
from mixtura.errors import InputError
from mixtura.table import Cells, Numbers, Table
from mixtura.table.partitions import sample_positions

SCREENED_ROWS = 4000


def sample_of(table: Table, size: int = SCREENED_ROWS) -> Table:
    """Drawn at random, because every tenth row may be one wave of a panel."""
    return table.take(sample_positions(table.n_rows, size, 0)) if table.n_rows > size else table


def plain_cells(table: Table, name: str) -> Cells:
    """A column that no family reads, as whatever it holds."""
    with suppress(InputError):
        if table.is_numeric(name):
            return table.numbers(name)
    return table.categories(name)


def cell_keys(table: Table, name: str) -> Floats:
    """The column's numbers or level codes, with NaN for the incomplete cells."""
    cells = plain_cells(table, name)
    if isinstance(cells, Numbers):
        return cells.values
    return np.where(cells.incomplete, np.nan, cells.codes)


def values_at(cells: Cells, rows: Ints) -> NDArray[Any]:
    """Complete cells as numbers or as text."""
    if isinstance(cells, Numbers):
        return cells.values[rows]
    return np.array(cells.levels, dtype=object)[cells.codes[rows]]


def as_values(value: Any) -> NDArray[Any]:
    """One number or text, (1,), in the type that `values_at` gives."""
    return np.array([value], dtype=object if isinstance(value, str) else float)
