"""From a spreadsheet workbook to the cells of one sheet."""

import datetime
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any
from xml.etree.ElementTree import ParseError, fromstring

import numpy as np
import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from mixtura.errors import InputError
from mixtura.findings import Finding, Option
from mixtura.table import limits
from mixtura.table.grid import Grid
from mixtura.table.spelling import counted, level_key, listed, number_text, plural, quoted

#: How xlsx and ods files begin, and xls files.
SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
#: The start of an xlsx cell that has content, and not just a style: its column, row and the rest.
_CELL = rb'<(?:\w+:)?c(?>[^<>]*?\sr="([A-Z]{1,3})([0-9]+)")([^<>]*+)(?<!/)>\s*<'
_FILLED = re.compile(_CELL + rb"[^/]")
#: The same with a formula, and the value that is stored for it.
_FORMULA = re.compile(
    _CELL + rb"(?:\w+:)?f\b[^<>]*+>[^<]*+(?:</(?:\w+:)?f>\s*)?"
    rb"(?:<(?:\w+:)?v\b[^<>]*+>([^<]*+)(?:</(?:\w+:)?v>\s*)?)?</(?:\w+:)?c>"
)
#: A number format of xlsx that shows a time and no date: one of Excel's own, or a custom one.
_CLOCK_FORMAT = re.compile(
    rb'(?i)numFmtId="(?:1[89]|2[01]|4[57])"|formatCode="[^"dy]*[hm]:[ms][^"dy]*"'
)
#: Day 0 in the calendars of Excel for Windows and for the Mac, by their first year.
_EPOCHS = {1900: datetime.datetime(1899, 12, 31), 1904: datetime.datetime(1904, 1, 1)}
#: How a time of a day or more arrives from OpenDocument.
_LONG_TIME = re.compile(r"^(-?)PT(\d+)H(\d\d)M(\d\d(?:\.\d+)?)S$")
_LINKS = "xl/_rels/workbook.xml.rels"
#: A cell's column letters and its row, from 1.
type Place = tuple[bytes, int]


@contextmanager
def _opened(data: bytes, source: str) -> Iterator[tuple[CalamineWorkbook, zipfile.ZipFile | None]]:
    """The workbook, and its archive if it is xlsx."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(SIGNATURES[0]) else None
        if archive:
            _check_size(archive, source)
        xlsx = archive if archive and "xl/workbook.xml" in archive.namelist() else None
        yield CalamineWorkbook.from_filelike(io.BytesIO(data)), xlsx
    except CalamineError, zipfile.BadZipFile, OSError, RuntimeError, EOFError, ParseError:
        raise InputError(
            f"{source} is not a workbook that can be read: it may be damaged, protected by a "
            "password, or another kind of archive. Save it again as xlsx or CSV.",
            kind="unreadable",
        ) from None


def sheet_names(data: bytes, source: str) -> list[str]:
    """The names of the sheets; none if the file is not a workbook."""
    if not data.startswith(SIGNATURES):
        return []
    with _opened(data, source) as (book, _):
        return book.sheet_names


def read_sheet(data: bytes, sheet: str | int | None, source: str) -> tuple[Grid, list[Finding]]:
    """The sheet asked for, or else the fullest one, and a notice if there was a choice."""
    with _opened(data, source) as (book, xlsx):
        names = book.sheet_names
        names = names if sheet is None else [_sheet_name(names, sheet, source)]
        visible = {e.name: e.visible == SheetVisibleEnum.Visible for e in book.sheets_metadata}
        # OpenDocument names its type first. calamine knows no merged cells in it.
        merges = b"opendocument" not in data[:200]
        chosen = max(
            (book.get_sheet_by_name(name, load_merged_cells=merges) for name in names),
            key=lambda sheet: (visible[sheet.name], len(names) > 1 and _n_filled(sheet)),
        )
        blanks = _uncalculated(xlsx, book.sheet_names.index(chosen.name)) if xlsx else []
        styles = xlsx and "xl/styles.xml" in xlsx.namelist() and xlsx.read("xl/styles.xml")
        clocks = not styles or bool(_CLOCK_FORMAT.search(styles))
        cells = _cells(chosen, chosen.merged_cell_ranges if merges else [], blanks, clocks, source)
    notices = _formula_notices(blanks, cells, source)
    if len(names) > 1:
        text = f"Read the sheet {quoted(chosen.name)}, the fullest of {len(names)}; "
        notices.insert(0, Finding.of("sheet", text, Option("sheet"), " picks another."))
    grid = Grid(cells, np.arange(1, len(cells) + 1), np.full(len(cells), cells.width), "row")
    return grid, notices


def _n_filled(sheet: CalamineSheet) -> int:
    """The number of filled cells, counting formulas that have no stored value."""
    rows = sheet.iter_rows(empty_as_none=True) if sheet.width else ()
    return sum(len(row) - row.count(None) for row in rows)


def _blocks(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """A member's bytes in overlapping blocks, so that each cell is whole in one of them."""
    with archive.open(name) as member:
        block = b""
        while more := member.read(2**22):
            yield (block := block[-(2**15) :] + more)


def _check_size(archive: zipfile.ZipFile, source: str) -> None:
    """Refuse a sheet too large to load as a full rectangle, which one far cell can cause."""
    limits.UNPACKED_BYTES.check(sum(member.file_size for member in archive.infolist()), source)
    for name in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
            height = width = 0
            for block in _blocks(archive, name):
                if cells := _FILLED.findall(block):
                    letters, digits, _ = zip(*cells, strict=True)
                    width = max(width, *map(_column_number, set(letters)))
                    height = max(height, *map(int, set(digits)))
                    limits.SHEET_CELLS.check(height * width, source)


def _uncalculated(xlsx: zipfile.ZipFile, sheet: int) -> list[Place]:
    """The column and row of each formula that has no result yet.

    A library that writes formulas stores no value, or 0 for all, and asks for a calculation.
    """
    book = xlsx.read("xl/workbook.xml")
    entry = fromstring(book).findall("{*}sheets/{*}sheet")[sheet]
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    targets = {e.get("Id"): e.get("Target", "") for e in fromstring(xlsx.read(_LINKS))}
    member = str(PurePosixPath("/xl", targets[link])).lstrip("/")
    values: dict[bytes, dict[int, bytes]] = defaultdict(dict)
    for block in _blocks(xlsx, member) if member in xlsx.namelist() else ():
        for column, row, rest, value in _FORMULA.findall(block) if b"f>" in block else ():
            # A result of the type "str" may be an empty text.
            values[column][int(row)] = value or (b"text" if b't="str"' in rest else b"")
    stale = re.search(rb'fullCalcOnLoad="(?:1|true)"', book)
    placeholders = {
        c for c, stored in values.items() if stale and {*stored.values()} <= {b"", b"0"}
    }
    return [
        (column, row)
        for column, stored in values.items()
        for row, value in stored.items()
        if not value or column in placeholders
    ]


def _formula_notices(blanks: list[Place], cells: pl.DataFrame, source: str) -> list[Finding]:
    """Report formulas with no stored result, and refuse a sheet that is mostly those."""
    if not blanks:
        return []
    columns = counted("column", list(dict.fromkeys(column.decode() for column, _ in blanks)))
    text = f"{source} stores no result for {plural(len(blanks), 'formula')} in {columns}"
    advice = "Open the workbook in Excel and save it; in LibreOffice, use Recalculate Hard first."
    if len(blanks) >= sum(column.count() for column in cells):
        raise InputError(f"{text}. {advice}", kind="uncalculated")
    return [Finding.of("uncalculated", f"{text}, so those cells are missing. {advice}")]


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


def _cells(
    sheet: CalamineSheet, merged: list[Any], blanks: list[Place], clocks: bool, source: str
) -> pl.DataFrame:
    """The sheet as text columns. A cell merged over several rows is repeated in each."""
    limits.COLUMNS.check(sheet.width, source)
    if not (sheet.width or blanks):
        raise InputError(f"{source}: the sheet {quoted(sheet.name)} is empty.", kind="empty_table")
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for letters, number in blanks:
        if number <= len(rows) and (place := _column_number(letters)) <= len(rows[0]):
            rows[number - 1][place - 1] = None
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():
            row[left] = rows[top][left]
    columns = list(zip(*rows, strict=True))[(sheet.start or (0, 0))[1] :]
    return pl.DataFrame(
        pl.Series(str(j), list(map(_text, _durations(cells) if clocks else cells)), pl.String)
        for j, cells in enumerate(columns)
    )


def _durations(cells: Sequence[Any]) -> Sequence[Any]:
    """Restore durations of a day or more, which arrive as dates in the calendar's first year."""
    years = {cell.year for cell in cells if isinstance(cell, datetime.date)}
    epoch = _EPOCHS.get(years.pop()) if len(years) == 1 else None
    if not (epoch and any(isinstance(cell, datetime.time | datetime.datetime) for cell in cells)):
        return cells

    def elapsed(day: datetime.date) -> datetime.timedelta:
        moment = datetime.datetime.fromisoformat(day.isoformat())
        # Excel counts a 29 February 1900, which never was.
        return moment - epoch + datetime.timedelta(days=day.year == 1900 and day.month > 2)

    return [elapsed(cell) if isinstance(cell, datetime.date) else cell for cell in cells]


def _text(cell: object) -> str | None:
    match cell:
        case str() if cell.startswith(("PT", "-PT")):
            return _LONG_TIME.sub(r"\1\2:\3:\4", cell)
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
