"""Reading a table from a file of any supported kind, or from the caller's own object."""

import codecs
import io
import json
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from compression import bz2, gzip, lzma, zlib, zstd
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy from pyarrow import parquet

from mixtura.compute.forking import require_threads
from mixtura.errors import InputError
from mixtura.findings import Option
from mixtura.table import (
    containers,
    delimited,
    limits,
    matrices,
    sparse,
    statistical,
    streams,
    workbook,
)
from mixtura.table.assembly import assembled, of_terms
from mixtura.table.conventions import Options, Rule
from mixtura.table.dates import ORDERS
from mixtura.table.layout import Layout
from mixtura.table.origin import Dialect, Origin
from mixtura.table.spelling import printable, quoted, unique_names
from mixtura.table.table import Table
from mixtura.table.turning import turned

type FilePath = str | os.PathLike[str]

#: How a packed file starts. "BZh" alone could be the start of a header.
_PACKINGS = {
    "gzip": (rb"\x1f\x8b", gzip),
    "bzip2": (rb"BZh[1-9]1AY&SY", bz2),
    "xz": (rb"\xfd7zXZ\x00", lzma),
    "Zstandard": (rb"\x28\xb5\x2f\xfd", zstd),
}
_PARQUET = b"PAR1"
_NOT_TABLES = {b"%PDF-": "a PDF", b"\x89PNG": "a picture", b"\xff\xd8\xff": "a picture"}
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_JSON = re.compile(rb'\s*(?:\[\s*)?\{\s*"(?:[^"\\]|\\.)*"\s*:')


def read_table(
    path: Any,
    *,
    sheet: str | int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    header: bool | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
    missing: str | Iterable[str] | None = None,
    catalog: FilePath | None = None,
    transpose: bool = False,
    rules: Mapping[str, Rule] | None = None,
) -> Table:
    """Read text, a workbook, Parquet, JSON, SPSS, Stata, SAS, NumPy, Matrix Market or FCS.

    Whatever is not given is found from the file, and `Table.notices` says what was assumed.

    Parameters
    ----------
    path : str or path
        "-" is standard input. The content decides the format, not the name, and it may be
        compressed. A frame is taken too, for `decimal`, `dates` and `missing` to apply to it.
    sheet : str or int
        A workbook's sheet, by name or counted from 1.
    separator : str
        One character, or "tab".
    decimal : {".", ","}
    dates : {"dmy", "mdy", "ymd"}
        The order in dates such as 03/04/2024.
    header : bool
        Whether the table starts with its column names.
    header_row : int
        The line, or the row of the sheet, that holds them, from 1.
    encoding : str
    missing : str or several
        What marks a missing cell, besides a blank and "?". Other words are then levels.
    catalog : str or path
        The sas7bcat file that holds the value labels of a SAS table.
    transpose : bool
        The rows to cluster are the file's columns.
    rules : dict
        From `Table.rules`, to read new rows as an earlier table was read.
    """
    options = checked_options(decimal, dates, missing)
    separator = None if separator is None else delimited.checked_separator(separator)
    if not isinstance(path, str | os.PathLike):
        if transpose and hasattr(path, "tocsr"):
            path, transpose = path.T, False
        table = _from_container(path, options, rules)
        return (turned(table, options) if transpose else table).with_rules(rules)
    require_threads()
    _check_header_row(header, header_row)
    data, source = read_bytes(path)
    for signature, what in _NOT_TABLES.items():
        if data.startswith(signature):
            advice = "Export the table from the program that made it, as CSV or xlsx."
            raise InputError(f"{source} is {what}, not a table. {advice}", kind="unreadable")
    kind = statistical.kind_of(data)
    if catalog is not None and kind not in statistical.SAS:
        text = f"{source} is not a SAS table. Leave out "
        raise InputError(text, Option("catalog"), ".", kind="option")
    if data.startswith(workbook.SIGNATURES):
        grid, notices = workbook.read_sheet(data, sheet, source)
        origin = Origin(source, notices=tuple(notices), dialect=Dialect(workbook=True))
        options = replace(options, true_numbers=True)
        table = Layout(grid, origin).table(header, header_row, options)
    elif sheet is not None:
        text = f"{source} is not a workbook, so it has no sheets. Leave out "
        raise InputError(text, Option("sheet"), ".", kind="option")
    elif data.startswith(matrices.SIGNATURES):
        folder = None if os.fspath(path) == "-" else Path(path).expanduser().parent
        listed = partial(_listed, folder)
        return matrices.read(data, source, options, transpose, rules, listed).with_rules(rules)
    elif data.startswith(_PARQUET) and b"\0" in data[:4096]:
        table = _from_parquet(data, source, options)
    elif kind:
        labels = None if catalog is None else read_bytes(catalog)
        options = replace(options, true_numbers=True)
        table = statistical.read(data, source, encoding, labels, options)
    else:
        marked = data.startswith(_MARKS)
        data, notices = delimited.as_utf8(data, encoding, source)
        if is_json(data):
            options = replace(options, true_numbers=True)
            table = _from_json(data, source, options)
        else:
            grid, separator = delimited.read_grid(data, separator, source)
            # A program that saves in another encoding needs a byte-order mark to know UTF-8.
            bom = marked or bool(notices) or "utf" not in (encoding or "utf").lower()
            dialect = Dialect("," if separator in " \x1f" else separator, bom=bom)
            origin = Origin(source, notices=tuple(notices), dialect=dialect)
            options = replace(options, separator=separator)
            table = Layout(grid, origin).table(header, header_row, options)
    return (turned(table, options) if transpose else table).with_rules(rules)


def _listed(folder: Path | None, stems: Sequence[str]) -> tuple[list[str], str]:
    """The names in a list that Cell Ranger writes beside a matrix, and that file's name."""
    for file in (folder / (stem + end) for stem in stems for end in (".tsv.gz", ".tsv") if folder):
        if file.is_file():
            data, source = read_bytes(file)
            lines = data.decode(errors="replace").splitlines()
            return unique_names([line.split("\t")[:2][-1] for line in lines]), source
    return [], ""


def as_table(data: Any, *, rules: Mapping[str, Rule] | None = None) -> Table:
    """A Table from a path, a pandas, polars or pyarrow frame, a 2-D array or nested lists.

    The data is never modified, and columns of float64 are not copied.
    """
    return data.with_rules(rules) if isinstance(data, Table) else read_table(data, rules=rules)


def _from_container(data: Any, options: Options, rules: matrices.Rules) -> Table:
    # An array of floats is read without polars, so it needs none of its threads.
    if not (isinstance(data, np.ndarray) and data.dtype.kind == "f"):
        require_threads()
    matrix, names = sparse.unwrapped(data)
    if terms := matrices.as_terms(matrix, names, Origin.source, rules):
        return of_terms(terms, Origin(container=data))
    container, names, raws = containers.opened(sparse.dense(data, Origin.source))
    # pandas numbers the columns of a frame that was given no names.
    numbered = all(
        isinstance(name, int) and name == j
        for j, name in enumerate(getattr(container, "columns", ()))
    )
    origin = Origin(named=names is not None and not numbered, container=container)
    return assembled(names, raws, origin, options)


def _check_header_row(header: bool | None, row: int | None) -> None:
    is_line = isinstance(row, Integral) and not isinstance(row, bool) and row >= 1
    if row is not None and (not is_line or header is False):
        text = " takes a line's number, from 1, in a table that has a header."
        raise InputError(Option("header_row"), text, kind="option")


def checked_options(
    decimal: str | None, dates: str | None, missing: str | Iterable[str] | None
) -> Options:
    if decimal not in (None, ".", ","):
        raise InputError(
            Option("decimal"), f' must be "." or ",", not {quoted(str(decimal))}.', kind="option"
        )
    order = None if dates is None else str(dates).strip().lower()
    if order not in (None, *ORDERS):
        choices = f" {quoted(str(dates))}. Choose from {', '.join(ORDERS)}."
        raise InputError("Unknown order for ", Option("dates"), choices, kind="option")
    words = [missing] if isinstance(missing, str | int | float) else missing
    markers = None if words is None else frozenset(str(word).strip().lower() for word in words)
    return Options(decimal, order, markers)


def read_bytes(path: FilePath) -> tuple[bytes, str]:
    """A file's content, unpacked, and its name for messages."""
    given = printable(os.fspath(path))
    piped = given == "-"
    source = "standard input" if piped else printable(Path(path).name)
    try:
        file = Path(path).expanduser()
        data = streams.noted(sys.stdin.buffer.read()) if piped else streams.read_path(file)
    except FileNotFoundError:
        raise InputError(f"{given}: no such file. Check the path.", kind="no_such_file") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"{given} cannot be read: {reason}.", kind="unreadable") from None
    for packing, (signature, codec) in _PACKINGS.items():
        if re.match(signature, data):
            data = _unpacked(data, source, packing, codec)
            break
    if not data or data.isspace():
        raise InputError(f"{source} is empty.", kind="empty_table")
    return data, source


def _unpacked(data: bytes, source: str, packing: str, codec: ModuleType) -> bytes:
    try:
        # Measured first, so that a file past the limit is refused without being held in memory.
        with codec.open(io.BytesIO(data)) as stream:
            limits.UNPACKED_BYTES.check(stream.seek(limits.UNPACKED_BYTES.most + 1), source)
            stream.seek(0)
            return stream.read()
    except OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError:
        raise InputError(
            f"{source} is a damaged {packing} file. Copy or pack it again.", kind="unreadable"
        ) from None


def _from_parquet(data: bytes, source: str, options: Options) -> Table:
    """Read with pyarrow. polars loses the order of levels in files that it did not write, and
    fails on time zones such as +05:30, on decimals of over 38 digits and on repeated names."""
    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        limits.COLUMNS.check(len(file.schema_arrow), source)
        frame = file.read()
    except pa.ArrowException, OSError:
        raise InputError(
            f"{source} is a damaged Parquet file. Copy or save it again.", kind="unreadable"
        ) from None
    containers.check_shape(frame.shape, source)
    raws = containers.from_arrow(frame)
    return assembled(frame.column_names, raws, Origin(source), options)


def is_json(data: bytes) -> bool:
    return _JSON.match(data) is not None


def parsed_json(data: bytes, source: str) -> Any:
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}, line {error.lineno}: not valid JSON ({error.msg}).",
            kind="unreadable",
            line=error.lineno,
        ) from None
    except RecursionError, ValueError:
        raise InputError(f"{source} is JSON, but not that of a table.", kind="unreadable") from None


def _from_json(data: bytes, source: str, options: Options) -> Table:
    """MixtComp's {column: [cells]}, or a list of {column: cell}."""
    columns = parsed_json(data, source)
    if isinstance(columns, list) and all(isinstance(row, dict) for row in columns):
        names = dict.fromkeys(*row for row in columns)
        limits.COLUMNS.check(len(names), source)
        columns = {name: [row.get(name) for row in columns] for name in names}
    if not isinstance(columns, dict) or not all(isinstance(c, list) for c in columns.values()):
        raise InputError(
            f'{source} is not a table. Give it as {{"column": [cell, cell, ...]}}.',
            kind="unreadable",
        )
    first, *others = columns
    for name in others:
        if len(columns[name]) != len(columns[first]):
            raise InputError(
                f"{source}: column {quoted(name)} has {len(columns[name])} cells where "
                f'{quoted(first)} has {len(columns[first])}. Write "?" for a missing cell.',
                kind="ragged_column",
                column=name,
                others=(first,),
            )
    containers.check_shape((len(columns[first]), len(columns)), source)
    raws = list(map(containers.from_objects, columns.values()))
    return assembled(list(columns), raws, Origin(source), options)
