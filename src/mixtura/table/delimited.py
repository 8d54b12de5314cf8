"""From the bytes of a text file to its cells."""

import codecs
import csv
import io
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import chardet
import numpy as np
import polars as pl

from mixtura.errors import InputError
from mixtura.findings import Finding, Option
from mixtura.table import limits
from mixtura.table.grid import Grid
from mixtura.table.spelling import quoted
from mixtura.table.writing import unguarded

# In order of preference: where two fit equally well, the comma is the one inside the cells.
_SEPARATORS = ("\t", ";", "|", ",")
_ALIASES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "bar": "|", "space": " "}
# The separator of a file with one column: ASCII's own, which nobody types.
_NO_SEPARATOR = "\x1f"
# Marks the end of the file. It is a lone surrogate, which no decoded text can hold.
_END = "\ud800"
# Another surrogate, put before a cell's leading spaces so that the csv module keeps them.
_SHIELD = "\ud801"
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\w"\n])"?[^\w\n]*(?=\n)', re.IGNORECASE)
_COMMA_NUMBER = re.compile(r"\s*[+-]?[\d.]*(?:,\d+)?\s*")
_SNIFFED_LINES = 200
#: Where so many bytes hold no more than so many lines, only those lines are sniffed.
_HEAD, _FEWEST = 1_000_000, 30
_BATCH_CELLS = 500_000
# Below this many cells, padding short records to the longest costs nothing worth refusing.
_SMALL_GRID = 10_000_000


def guessed_encoding(data: bytes) -> tuple[str | None, list[Finding]]:
    """The likeliest encoding, and a notice unless it is Unicode."""
    era = chardet.EncodingEra.MODERN_WEB
    encoding = chardet.detect(data, encoding_era=era, max_bytes=len(data))["encoding"]
    if not encoding or encoding.lower().startswith(("ascii", "utf")):
        return encoding, []
    remedy = Option("encoding"), " changes that."
    return encoding, [Finding.of("encoding", f"Read the text as {encoding}; ", *remedy)]


def as_utf8(data: bytes, encoding: str | None, source: str) -> tuple[bytes, list[Finding]]:
    """The text in UTF-8, with no byte-order mark and plain line ends; a notice of any guess."""
    encoding, notices = guessed_encoding(data) if encoding is None else (encoding, [])
    try:
        text = data.decode(encoding or "utf-8")
    except LookupError:
        raise InputError(
            "Unknown ",
            Option("encoding"),
            f" {quoted(str(encoding))}. Try utf-8 or cp1252.",
            kind="option",
        ) from None
    except UnicodeError:
        raise InputError(
            f"{source} is not {encoding or 'readable'} text. Name its encoding with ",
            Option("encoding"),
            ", or save it as CSV, xlsx or Parquet.",
            kind="encoding",
        ) from None
    data = text.encode(errors="replace").removeprefix(codecs.BOM_UTF8)
    return re.sub(rb"\r+\n?", b"\n", data) if b"\r" in data else data, notices


def checked_separator(separator: str) -> str:
    separator = _ALIASES.get(separator.lower(), separator)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise InputError(
            Option("separator"),
            f' must be one character, or "tab", not {quoted(separator)}.',
            kind="option",
        )
    return separator


def read_grid(data: bytes, separator: str | None, source: str) -> tuple[Grid, str]:
    """Split UTF-8 text into cells, and say at which separator."""
    if declared := _SEPARATOR_LINE.match(data):
        separator = separator or declared[1].decode()
        data = data[declared.end() :]
    separator = separator or _sniffed(data)
    grid = _split_regular(data, separator, source) or _split_any(data, separator, source)
    if b"'" in data:
        grid = replace(grid, cells=pl.DataFrame([unguarded(column) for column in grid.cells]))
    return grid, separator


def _lines(data: bytes) -> Iterator[str]:
    return map(bytes.decode, io.BytesIO(data))


def _reader(lines: Iterable[str], separator: str) -> Any:
    # The limit is shared by the whole process, so it is only raised. Doubling allows for `_SHIELD`.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.CELL_LENGTH.most))
    if separator == " ":
        lines = (line.strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _shielded(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Have `_reader` skip only the spaces before a quotation mark. Others are part of the cell."""
    start = re.compile(f'(?:^|(?<={re.escape(separator)}))(?= ++(?!"))')
    return (line if separator == " " else start.sub(_SHIELD, line) for line in lines)


def _rejoined(fields: list[str], separator: str) -> list[str]:
    """Put back together the unquoted sets and intervals that the separator cut apart."""
    if "{" not in (text := "".join(fields)) and "[" not in text:
        return fields
    cells: list[str] = []
    opened = None
    for field in fields:
        opens = field.lstrip(" ").startswith(("{", "["))
        if opened is not None and field.rstrip().endswith(("}", "]")) and not opens:
            cells[opened:] = [separator.join([*cells[opened:], field])]
            opened = None
            continue
        if opens:
            opened = None if "}" in field or "]" in field or ")" in field else len(cells)
        cells.append(field)
    return cells


def _sniffed(data: bytes) -> str:
    """The separator that gives most of the first records one width."""
    head = islice(
        _lines(data), _SNIFFED_LINES if data.count(b"\n", 0, _HEAD) > _FEWEST else _FEWEST
    )
    lines = [line[: limits.CELL_LENGTH.most] for line in head]
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    # A lone name above numbers with decimal commas is one column, not a title above two.
    lone_name = not any(mark in line for line in lines[:1] for mark in _SEPARATORS)
    if lone_name and all(map(_COMMA_NUMBER.fullmatch, lines[1:])):
        return _NO_SEPARATOR
    agreement = {separator: _agreement(lines, separator) for separator in _SEPARATORS}
    best = max(_SEPARATORS, key=agreement.__getitem__)
    if agreement[best] > 0:
        return best
    words = [*line.split() for line in lines[1:]]
    numeric = 2 * sum(bool(_COMMA_NUMBER.fullmatch(word)) for word in words) > len(words)
    grouped = all(
        re.fullmatch(r"-?\d{1,3}( \d{3})*([.,]\d+)?( \D+)?\s*", line) for line in lines[1:]
    )
    spaced = _agreement(lines[1:], " ") > 0.9 and len(lines[0].split()) > 1
    return " " if numeric and not grouped and spaced else _NO_SEPARATOR


def _widths(lines: Iterable[str], separator: str) -> list[int]:
    widths = []
    # An overlong cell ends the count here, and is refused when the file is split.
    with suppress(csv.Error):
        for fields in islice(_reader(lines, separator), _SNIFFED_LINES):
            widths.append(len(_rejoined(fields, separator)))
    return widths


def _agreement(lines: list[str], separator: str) -> float:
    """The share of records with the commonest width, if the separator splits half of them."""
    widths = _widths(lines, separator)
    split = Counter(width for width in widths if width > 1)
    if not split or (2 * split.total() < len(widths) and min(widths[-2:]) == 1):
        return 0
    return max(split.values()) / len(widths)


def _split_regular(data: bytes, separator: str, source: str) -> Grid | None:
    """Split with polars, if every record is one line and its quotation marks are standard."""
    if separator == " ":
        return None
    lines = pl.read_lines(data).to_series()
    mark = f"\\x{ord(separator):02x}"
    if b'"' in data:
        field = f'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
        if not lines.str.contains(f"^{field}(?:{mark}{field})*$").all():
            return None
        lines = lines.str.replace_all('"[^"]*"', "")
    if lines.str.contains(rf"[{{\[][^}}\]]*{mark}").any():
        return None
    widths = lines.str.count_matches(separator, literal=True).to_numpy().astype(np.int64) + 1
    del lines
    numbers = np.arange(1, len(widths) + 1)
    width = _checked_width(widths, numbers, source)
    # polars takes the number of columns from the first line, so that one is made full.
    full = data if widths[0] == width else (separator * (width - 1) + "\n").encode() + data
    cells = pl.read_csv(full, has_header=False, separator=separator, infer_schema=False)
    cells = cells if full is data else cells[1:]
    return Grid(cells, numbers, widths, "line") if len(cells) == len(widths) else None


def _checked_width(widths: np.ndarray, numbers: np.ndarray, source: str) -> int:
    width = int(widths.max())
    limits.COLUMNS.check(width, source)
    if width * len(widths) > max(_SMALL_GRID, 10 * widths.sum()):
        raise InputError(
            f"{source}, line {numbers[widths.argmax()]} has {width:,} cells, far more than the "
            "other lines. Correct it, or remove the blank lines.",
            kind="ragged_line",
            line=int(numbers[widths.argmax()]),
        )
    return width


def _split_any(data: bytes, separator: str, source: str) -> Grid:
    """Split record by record: line breaks in cells, stray quotes, unquoted sets."""
    starts, batches = [], []
    batch: list[list[str]] = []
    size = 0
    for start, fields in _records(data, separator, source):
        starts.append(start)
        batch.append(fields)
        size += len(fields)
        if size > _BATCH_CELLS:
            batches.append(_as_lists(batch))
            batch, size = [], 0
    records = pl.concat([*batches, _as_lists(batch)])
    numbers, widths = np.array(starts), records.list.len().to_numpy().astype(np.int64)
    cells = records.to_frame().select(
        pl.first().list.get(j, null_on_oob=True).replace("", None).alias(str(j))
        for j in range(_checked_width(widths, numbers, source))
    )
    return Grid(cells, numbers, widths, "line")


def _as_lists(records: list[list[str]]) -> pl.Series:
    cells = pl.Series(list(chain.from_iterable(records)), dtype=pl.String)
    owners = np.repeat(np.arange(len(records)), [len(fields) for fields in records])
    frame = pl.DataFrame({"record": owners, "cells": cells})
    return frame.group_by("record", maintain_order=True).agg("cells")["cells"]


def _records(data: bytes, separator: str, source: str) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line on which it starts."""
    # `_END` is read as a record of its own, unless a quotation mark is still open.
    reader = _reader(chain(_shielded(_lines(data), separator), [_END]), separator)
    usual = statistics.mode([width for width in _widths(_lines(data), separator) if width] or [1])
    start = 1
    try:
        for fields in reader:
            if fields == [_END]:
                return
            if fields and fields[-1].rstrip().endswith(_END):
                break
            fields = [field.replace(_SHIELD, "") for field in fields]
            yield start, (_rejoined(fields, separator) if len(fields) > usual else fields) or [""]
            start = reader.line_num + 1
    except csv.Error:
        limits.CELL_LENGTH.check(limits.CELL_LENGTH.most + 1, f"{source}, line {start}")
    raise InputError(
        f"{source}, line {start}: a quotation mark is never closed. Close or remove it.",
        kind="open_quote",
        line=start,
    )
