"""From a spreadsheet workbook to the cells of one sheet."""

import io
import re
import zipfile

import fastexcel
import numpy as np
import polars as pl

from mixtura.errors import InputError
from mixtura.findings import Finding, Option
from mixtura.table import limits
from mixtura.table.grid import Grid
from mixtura.table.spelling import level_key, listed, quoted

_CELL_REFERENCE = rb'r="([A-Z]{1,3})([0-9]+)"'


def read_sheet(data: bytes, sheet: str | int | None, source: str) -> tuple[Grid, list[Finding]]:
    """The sheet asked for, or else the fullest one, and a notice if there was a choice."""
    try:
        if zipfile.is_zipfile(io.BytesIO(data)):
            _check_size(zipfile.ZipFile(io.BytesIO(data)), source)
        book = fastexcel.read_excel(data)
        names = (
            book.sheet_names if sheet is None else [_sheet_name(book.sheet_names, sheet, source)]
        )
        name = (
            max(names, key=lambda name: _fullness(_load(book, name, "string")))
            if len(names) > 1
            else names[0]
        )
        cells = _cells(book, name, source)
    except (
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        NotImplementedError,
        RuntimeError,
        EOFError,
    ):
        raise InputError(
            f"{source} is not a workbook that can be read: it may be damaged, protected by a "
            "password, or another kind of archive. Save it again as xlsx or CSV.",
            kind="unreadable",
        ) from None
    grid = Grid(cells, np.arange(1, len(cells) + 1), np.full(len(cells), cells.width), "row")
    notice = Finding.of(
        "sheet",
        f"Read the sheet {quoted(name)}, the fullest of {len(names)}; ",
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


def _load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> fastexcel.ExcelSheet:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _fullness(sheet: fastexcel.ExcelSheet) -> tuple[bool, int]:
    return sheet.visible == "visible", sheet.height * sheet.width


def _cells(book: fastexcel.ExcelReader, name: str, source: str) -> pl.DataFrame:
    sheet = _load(book, name, "string")
    limits.COLUMNS.check(sheet.width, source)
    if not sheet.width:
        raise InputError(f"{source}: the sheet {quoted(name)} is empty.", kind="empty_table")
    numbers = _load(book, name, "float").to_polars()
    return pl.DataFrame(list(map(_exact, sheet.to_polars(), numbers)))


def _exact(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """Restore the digits that fastexcel's text drops, and remove those it adds to dates."""
    cut = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    texts = numbers.cast(pl.String).zip_with(cut, texts)
    texts = texts.str.replace(r"^1899-12-3[01] (\d\d:)", "${1}")
    return texts.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
