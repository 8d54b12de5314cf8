"""Files and frames, read into typed columns."""

from mixtura.table.cells import MISSING, Categories, Cells, Numbers
from mixtura.table.descriptor import read_descriptor
from mixtura.table.files import as_table, read_table
from mixtura.table.limits import MAX_LEVELS
from mixtura.table.origin import Dialect
from mixtura.table.spelling import level_key, printable
from mixtura.table.table import Table
from mixtura.table.writing import typed, write_csv

__all__ = [
    "MAX_LEVELS",
    "MISSING",
    "Categories",
    "Cells",
    "Dialect",
    "Numbers",
    "Table",
    "as_table",
    "level_key",
    "printable",
    "read_descriptor",
    "read_table",
    "typed",
    "write_csv",
]
