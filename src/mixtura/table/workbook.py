"""From a spreadsheet workbook to the cells of one sheet."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from mixtura.errors import InputError
from mixtura.findings import Finding, Option
from mixtura.table import limits
from mixtura.table.grid import Grid
from mixtura.table.spelling import level_key, listed, number_text, quoted

#: How xlsx and ods files begin, and xls files.
SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_CELL_REFERENCE = rb'r="([A-Z]{1,3})([0-9]+)"'


@contextmanager
def _opened(data: bytes, source: str) -> Iterator[CalamineWorkbook]:
    try:
        if zipfile.is_zipfile(io.BytesIO(data)):
            _check_size(zipfile.ZipFile(io.BytesIO(data)), source)
        yield CalamineWorkbook.from_filelike(io.BytesIO(data))
    except (CalamineError, zipfile.BadZipFile, OSError, RuntimeError, EOFError):
        raise InputError(
            f"{source} is not a workbook that can be read: it may be damaged, protected by a "
            "password, or another kind of archive. Save it again as xlsx or CSV.",
            kind="unreadable",
        ) from None


def sheet_names(data: bytes, source: str) -> list[str]:
    """Empty for a file of another kind."""
    if not data.startswith(SIGNATURES):
        return []
    with _opened(data, source) as book:
        return book.sheet_names


def read_sheet(data: bytes, sheet: str | int | None, source: str) -> tuple[Grid, list[Finding]]:
    """The sheet asked for, or else the fullest one, and a notice if there was a choice."""
    with _opened(data, source) as book:
        names = book.sheet_names
        names = names if sheet is None else [_sheet_name(names, sheet, source)]
        visible = {e.name: e.visible == SheetVisibleEnum.Visible for e in book.sheets_metadata}
        # OpenDocument names its type first. calamine knows no merged cells in it.
        merges = b"opendocument" not in data[:200]
        chosen = max(
            (book.get_sheet_by_name(name, load_merged_cells=merges) for name in names),
            key=lambda each: (visible[each.name], each.height * each.width),
        )
        cells = _cells(chosen, chosen.merged_cell_ranges if merges else None, source)
    grid = Grid(cells, np.arange(1, len(cells) + 1), np.full(len(cells), cells.width), "row")
    notice = Finding.of(
        "sheet",
        f"Read the sheet {quoted(chosen.name)}, the fullest of {len(names)}; ",
        Option("sheet"),
        " picks another.",
    )
    return grid, [notice] if len(names) > 1 else []


def _check_size(archive: zipfile.ZipFile, source: str) -> None:
    """A sheet is loaded as a full rectangle, which one far cell can make enormous."""
    limits.UNPACKED_BYTES.check(sum(member.file_size for member in archive.infolist()), source)
    for name in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            height = width = 0
            with archive.open(name) as member:
                while block := member.read(2**22) + member.readline(2**10):
                    if references := re.findall(_CELL_REFERENCE, block):
                        letters, digits = zip(*references, strict=True)
                        width = max(width, *map(_column_number, set(letters)))
                        height = max(height, *map(int, set(digits)))
            limits.SHEET_CELLS.check(height * width, source)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _sheet_name(names: list[str], sheet: str | int, source: str) -> str:
    wanted = level_key(str(sheet))
    for name in names:
        if level_key(name) == wanted:
            return name
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(
        f"{source} has no sheet {quoted(str(sheet))}. Give ",
        Option("sheet"),
        f" a number from 1, or a name: it has {listed(map(quoted, names))}.",
        kind="option",
    )


def _cells(sheet: CalamineSheet, merged: list[Any] | None, source: str) -> pl.DataFrame:
    """A cell that is merged over several rows holds for each of them."""
    limits.COLUMNS.check(sheet.width, source)
    if not sheet.width:
        raise InputError(f"{source}: the sheet {quoted(sheet.name)} is empty.", kind="empty_table")
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in merged or ():
        for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():
            row[left] = rows[top][left]
    columns = list(zip(*rows, strict=True))[(sheet.start or (0, 0))[1] :]
    return pl.DataFrame(
        pl.Series(str(j), list(map(_text, cells)), pl.String) for j, cells in enumerate(columns)
    )


def _text(cell: object) -> str | None:
    match cell:
        case str():
            return cell or None
        case bool():
            return str(cell).lower()
        case int() | float():
            return number_text(cell)
        case datetime.timedelta():
            hours, rest = divmod(abs(cell), datetime.timedelta(hours=1))
            return f"{'-' * (cell.days < 0)}{hours:02}{str(rest)[1:]}"
    return None if cell is None else str(cell).removesuffix(" 00:00:00")
