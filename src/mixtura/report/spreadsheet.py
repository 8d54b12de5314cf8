"""`results.xlsx`: the clusters, their profiles, the comparisons and the rows, as sheets."""

import datetime
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineWorkbook
lazy from xlsxwriter import Workbook

from mixtura.analysis.census import Census
from mixtura.analysis.rows import largest
from mixtura.errors import InputError
from mixtura.families.numeric import representative
from mixtura.findings import Option
from mixtura.report.results import clustered_file
from mixtura.report.scene import Scene
from mixtura.report.study import Study
from mixtura.table import Cells, Numbers, Table

WORKBOOK = "results.xlsx"
#: The lines of a sheet, its header first.
type Sheet = Sequence[Sequence[Any]]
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
    lengths = (cells.str.len_chars().fill_null(0).to_numpy().max() for cells in texts)
    for count, most, what in (
        (table.n_rows, _MOST_ROWS, "rows"),
        (len(table.given), _MOST_COLUMNS, "columns"),
        (max(lengths, default=0), _LONGEST_CELL, "characters in one cell"),
    ):
        if count > most and asked:
            text = f"{table.source} has {count:,} {what}, and Excel has room for {most:,}. "
            advice = ": clustered.csv holds the same rows."
            raise InputError(text, "Leave out ", Option("xlsx"), advice, kind="too_large")
        if count > most:
            return False
    return True


def sheets_of(scene: Scene, study: Study) -> dict[str, Sheet]:
    fitted, rows, names = scene.fitted, scene.assignment, scene.fitted.cluster_names
    table = scene.table.as_given().as_written()
    traits = ("\n".join(t.text for t in found) for found in scene.explanation.profiles.traits)
    base = "weighted " if fitted.summary.weight_kind else ""
    clusters = zip(names, rows.tally().sizes, scene.shares.tolist(), traits, strict=True)
    sheets: dict[str, Sheet] = {
        "Clusters": [
            ["cluster", f"{fitted.unit}s", f"{base}share", "what sets it apart"],
            *clusters,
        ],
        "Profiles": [
            ["column", "level", f"{base}measure", "all rows", *(f"cluster {n}" for n in names)],
            *_profiles(scene, study, table),
        ],
    }
    if study.outcomes:
        compared: list[list[Any]] = [
            ["column", "level", "measure", "cluster", "estimate", "95% from", "95% to"]
        ]
        for found in study.outcomes:
            frame = found.frame(names).select("level", "cluster", "estimate", "lower", "upper")
            for level, cluster, *figures in frame.rows():
                measure = "share" if found.levels else "mean"
                figures = figures if found.levels else _means(table, found.column, figures)
                compared.append([found.column, level, measure, cluster, *figures])
        sheets["Comparisons"] = compared
    header = clustered_file(table, dict.fromkeys(("cluster", "probability")))[0].columns
    columns, rows = (
        list(map(_cells, table.original(), table.native(), strict=False)),
        rows.by_visit(),
    )
    columns += [[names[k] for k in rows.labels], rows.posterior.max(axis=1).round(4).tolist()]
    return sheets | {"Rows": [header, *zip(*columns, strict=True)]}


def _profiles(scene: Scene, study: Study, table: Table) -> Iterator[list[Any]]:
    """For each column, its mean or its levels' shares, and then its share of missing cells."""
    adjusted = scene.table.arranged.shifts if scene.table.arranged else {}

    def line(name: str, level: str | None, measure: str, figures: Iterable[Any]) -> list[Any]:
        *by_cluster, overall = figures
        return [name, level, measure, overall, *by_cluster]

    for name, census in _censuses(scene, study, table).items():
        cells, means = census.cells[name], census.totals(name).means.T
        if isinstance(cells, Numbers):
            measure = "adjusted mean" if name in adjusted and census is scene.census else "mean"
            yield line(name, None, measure, _means(table, name, means[0].tolist()))
        else:
            for code in largest(means[:, -1], _MOST_LEVELS):
                yield line(name, cells.levels[code], "share", means[code].tolist())
            if name in census.skipped:
                yield line(
                    name, "(does not apply)", "share", (1 - means.sum(axis=0)).round(12).tolist()
                )
        if (missing := ~census.known(name)).any():
            yield line(name, "(missing)", "share", census.shares(missing).tolist())


def _censuses(scene: Scene, study: Study, visits: Table) -> dict[str, Census]:
    """The census that counts each column: that of the report's cards, where they give its figures.

    They give none for a course, whose cells are those of the `visits`, and no mean for a scale.
    """
    census, table, censuses = scene.census, scene.table, {}

    def cells(table: Table, name: str, nominal: bool) -> Cells:
        if nominal or table.kind(name) not in ("number", "date"):
            return table.categories(name)
        return Numbers(representative(table.numbers(name)))

    labels, weights = table.spread(census.labels), table.spread(census.weights)
    for name, family in scene.fitted.families.items():
        written = cells(visits, name, family in ("categorical", "logistic"))
        on_cards = type(written) is type(census.cells[name]) and not scene.variables[name].sketch()
        by_visit = Census({name: written}, labels, weights, census.n_clusters)
        censuses[name] = census if on_cards else by_visit
    compared = {one.column: cells(table, one.column, bool(one.levels)) for one in study.outcomes}
    of_compared = Census(compared, census.labels, scene.weights, census.n_clusters)
    return censuses | dict.fromkeys(compared, of_compared)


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
                heading = style(bold=True, bg_color="#E8ECF1", **side)
                _write_text(sheet, 0, j, str(cells[0]), heading)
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
