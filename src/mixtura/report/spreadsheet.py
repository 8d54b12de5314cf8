"""`results.xlsx`: the clusters, their profiles, the comparisons and the rows, as sheets."""

import datetime
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook

from mixtura.analysis.explanation import Explanation
from mixtura.analysis.rows import weights_or_ones
from mixtura.arrays import Floats, Ints
from mixtura.errors import InputError
from mixtura.families.numeric import representative
from mixtura.findings import Option
from mixtura.report.results import Assignment, clustered_file
from mixtura.report.study import Study
from mixtura.result.fitted import Result
from mixtura.table import Table

WORKBOOK = "results.xlsx"
#: The lines of a sheet, its header first.
Sheet = Sequence[Sequence[Any]]
#: Excel's limits, less the header and the two columns of results.
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL = 1_048_575, 16_382, 32_767
#: Excel keeps 15 digits of a number.
_LONGEST_WHOLE = 10**15
_MOST_LEVELS, _WIDEST, _MEASURED_LINES = 30, 70, 1000
_LINE_HEIGHT = 15
#: A heading over numbers, clear of the filter's button.
_RIGHT = {"align": "right", "indent": 2}
_TIME_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def wants_workbook(table: Table, asked: bool | None) -> bool:
    """Whether it was asked for, or else the table came from one; and whether Excel has room."""
    if not (table.dialect.workbook if asked is None else asked):
        return False
    texts = (cells for cells in table.original() if cells.dtype == pl.String)
    longest = max(
        (cells.str.len_chars().fill_null(0).to_numpy().max() for cells in texts), default=0
    )
    for count, most, what in (
        (table.n_rows, _MOST_ROWS, "rows"),
        (len(table.given), _MOST_COLUMNS, "columns"),
        (longest, _LONGEST_CELL, "characters in one cell"),
    ):
        if count > most and asked:
            text = f"{table.source} has {count:,} {what}, and Excel has room for {most:,}. "
            advice = ": clustered.csv holds the same rows."
            raise InputError(text, "Leave out ", Option("xlsx"), advice, kind="too_large")
        if count > most:
            return False
    return True


def sheets_of(
    fitted: Result, rows: Assignment, explanation: Explanation, study: Study
) -> dict[str, Sheet]:
    table, names = rows.reading.table.as_given().as_written(), fitted.cluster_names
    weights: Floats = np.ones(len(rows.labels))
    if fitted.summary.weight_kind:
        weights = weights_or_ones(fitted, rows.reading)
    shares = np.bincount(rows.labels, weights, len(names)) / weights.sum()
    traits = ("\n".join(trait.text for trait in found) for found in explanation.profiles.traits)
    base = "weighted " if fitted.summary.weight_kind else ""
    clusters = zip(names, rows.tally().sizes, shares.tolist(), traits, strict=True)
    weights, rows = rows.reading.table.spread(weights), rows.by_visit()
    profiles = [["column", "level", f"{base}measure", "all rows", *(f"cluster {n}" for n in names)]]
    for name in dict.fromkeys([*fitted.schema.used, *(found.column for found in study.outcomes)]):
        nominal = fitted.families.get(name) in ("categorical", "logistic")
        nominal |= any(found.column == name and bool(found.levels) for found in study.outcomes)
        profiles += _profile(table, name, nominal, rows.labels, weights, len(names))
    sheets: dict[str, Sheet] = {
        "Clusters": [
            ["cluster", f"{fitted.unit}s", f"{base}share", "what sets it apart"],
            *clusters,
        ],
        "Profiles": profiles,
    }
    if study.outcomes:
        compared = [["column", "level", "measure", "cluster", "estimate", "95% from", "95% to"]]
        for found in study.outcomes:
            frame = found.frame(names).select("level", "cluster", "estimate", "lower", "upper")
            for level, cluster, *figures in frame.rows():
                measure = "share" if found.levels else "mean"
                figures = figures if found.levels else _means(table, found.column, figures)
                compared.append([found.column, level, measure, cluster, *figures])
        sheets["Comparisons"] = compared
    header = clustered_file(table, dict.fromkeys(("cluster", "probability")))[0].columns
    columns = list(map(_cells, table.original(), table.native()))
    columns += [[names[k] for k in rows.labels], rows.posterior.max(axis=1).round(4).tolist()]
    return sheets | {"Rows": [header, *zip(*columns, strict=True)]}


def _profile(
    table: Table, name: str, nominal: bool, labels: Ints, weights: Floats, count: int
) -> Iterator[list[Any]]:
    """A column's mean or its levels' shares, and its share of missing cells: in all rows, and in
    those assigned to each cluster."""

    def averages(values: Any) -> list[float]:
        known = weights * ~np.isnan(values)
        sums, sizes = (
            np.bincount(labels, w, count) for w in (known * np.nan_to_num(values), known)
        )
        with np.errstate(invalid="ignore"):
            return (np.append(sums.sum(), sums) / np.append(sizes.sum(), sizes)).tolist()

    if table.kind(name) in ("number", "date") and not nominal:
        numbers = table.numbers(name)
        yield [name, None, "mean", *_means(table, name, averages(representative(numbers)))]
        missing = numbers.missing
    else:
        cells = table.categories(name)
        sizes, missing = np.bincount(cells.codes[~cells.incomplete]), cells.incomplete
        for code in np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LEVELS]):
            yield [name, cells.levels[code], "share", *averages(cells.codes == code)]
    if missing.any():
        yield [name, "(missing)", "share", *averages(missing)]


def _means(table: Table, name: str, means: list[Any]) -> list[Any]:
    if table.kind(name) != "date":
        return means
    return [None if mean is None or math.isnan(mean) else table.show(name, mean) for mean in means]


def _cells(written: pl.Series, typed: pl.Series) -> list[Any]:
    """Numbers and dates as such. Other cells, and codes such as 007, stay as they were written."""
    if written.dtype != pl.String or typed.dtype == pl.String:
        return written.to_list()
    keeps = typed.is_null() | (
        written.str.contains(r"^\s*(\+|0)\d+\s*$") & typed.dtype.is_numeric()
    )
    return [
        text if kept else value for text, value, kept in zip(written, typed, keeps, strict=True)
    ]


def write_workbook(path: Path, sheets: Mapping[str, Sheet]) -> None:
    # Every fit asks this module whether a workbook is wanted, and few write one.
    from xlsxwriter import Workbook

    options = {"constant_memory": True, "tmpdir": path.parent, "remove_timezone": True}
    with Workbook(path, options | {"use_zip64": True}) as book:
        # The same results make the same file, whenever they are written.
        book.set_properties({"created": datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC)})
        style = cache(lambda **more: book.add_format({"valign": "top", **more}))
        for title, (header, *lines) in sheets.items():
            sheet = book.add_worksheet(title)
            sheet.freeze_panes(1, 1)
            sheet.autofilter(0, 0, len(lines), len(header) - 1)
            for j, cells in enumerate(zip(header, *lines[:_MEASURED_LINES], strict=True)):
                side = _RIGHT if any(map(_fits_excel, cells)) else {}
                sheet.set_column(j, j, min(_WIDEST, max(map(_width, cells)) + 6))
                _write_text(
                    sheet, 0, j, str(cells[0]), style(bold=True, bg_color="#E8ECF1", **side)
                )
            for i, line in enumerate(lines, 1):
                if title == "Clusters":
                    sheet.set_row(i, _LINE_HEIGHT * (str(line[-1]).count("\n") + 1.5))
                for j, cell in enumerate(line):
                    if cell is None or cell == "" or cell != cell:
                        continue
                    if not _fits_excel(cell):
                        _write_text(sheet, i, j, str(cell), style(text_wrap=title == "Clusters"))
                    else:
                        shown = _format(cell, title, str(header[j]), line)
                        sheet.write(i, j, cell, style(num_format=shown))


def _width(cell: Any) -> int:
    text = f"{cell:,.2f}" if isinstance(cell, float) else str(cell)
    return max(map(len, text.split("\n")))


def _fits_excel(cell: Any) -> bool:
    """Whether Excel has a type other than text that holds the value."""
    if isinstance(cell, int | float):
        return abs(cell) < (_LONGEST_WHOLE if isinstance(cell, int) else math.inf)
    return type(cell) in _TIME_FORMATS and getattr(cell, "year", math.inf) > 1900


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    if text.startswith("<r>"):
        # XlsxWriter would take it for its own markup, and copy it into the file unescaped.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], style)
    else:
        sheet.write_string(row, column, text, style)


def _format(cell: Any, title: str, heading: str, line: Sequence[Any]) -> str:
    if type(cell) in _TIME_FORMATS:
        return _TIME_FORMATS[type(cell)]
    if title == "Rows" or heading == "cluster":
        # The general format would show a long identifier with an exponent.
        return "0" if abs(cell) > 1e10 and not cell % 1 else "General"
    if heading.endswith("share") if title == "Clusters" else line[2] == "share":
        return "0.0%"
    if title == "Clusters" or abs(cell) >= 1000:
        return "#,##0"
    return "0.00E+00" if 0 < abs(cell) < 0.001 else "0.00" if abs(cell) >= 0.1 else "0.0000"


def renamed_sheets(path: Path, names: Mapping[str, Any]) -> dict[str, Sheet]:
    """The sheets of a workbook of results, with new names for the clusters."""
    with CalamineWorkbook.from_path(path) as book:
        sheets: dict[str, Any] = {
            n: book.get_sheet_by_name(n, load_merged_cells=False).to_python()
            for n in book.sheet_names
        }
    headings = {f"cluster {old}": f"cluster {new}" for old, new in names.items()}
    for title, lines in sheets.items():
        if title == "Profiles" and lines:
            lines[0] = [headings.get(heading, heading) for heading in lines[0]]
        elif lines and "cluster" in lines[0]:
            j = lines[0].index("cluster")
            for line in lines[1:]:
                old = line[j] if isinstance(line[j], str) else str(line[j]).removesuffix(".0")
                line[j] = names.get(old, line[j])
    return {title: lines for title, lines in sheets.items() if lines}
