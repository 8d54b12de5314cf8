"""New names for the clusters in a folder of results. No number in the files changes."""

import codecs
import html
import json
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from markupsafe import Markup
from python_calamine import CalamineError

from mixtura.analysis.imputation import has_incomplete, impute
from mixtura.analysis.rules import Rules
from mixtura.errors import InputError
from mixtura.names import checked_names
from mixtura.records import DamagedRecord, checked_record
from mixtura.report.markup import MARKED_NAME, marked_name
from mixtura.report.r_output import write_rdata
from mixtura.report.results import Assignment, read_summary, write_json
from mixtura.report.scene import Chart
from mixtura.report.spreadsheet import WORKBOOK, renamed_sheets, write_workbook
from mixtura.result import storage
from mixtura.table import read_table
from mixtura.table.writing import guarded
lazy from mixtura.report.pictures import charted

_TABLES = (
    "clusters",
    "clustered",
    "coefficients",
    "comparisons",
    "parameter_intervals",
    "slopes",
    "subjects",
)
_DAMAGE = (
    pl.exceptions.PolarsError,
    UnicodeError,
    CalamineError,
    DamagedRecord,
    json.JSONDecodeError,
)
_CHARTED = re.compile(r'(?s)<figure class="profile" data-chart="(?P<chart>[^"]+)">.*?</figure>')
_IMAGE = re.compile(r'(?<=")data:image/(?P<png>png)?[^"]*')


def write_renamed(
    folder: Path, results: Container[str], stage: Path, changes: Mapping[str, str]
) -> list[Any]:
    """Write into `stage` each of the folder's `results` that names the clusters."""
    if (summary := read_summary(folder)) is None:
        raise InputError(f"{folder} holds no summary.json of a fit. Give a fit's folder.")
    present = {path.name for path in folder.iterdir() if path.name in results and path.is_file()}
    old = summary.get("cluster_names", list(range(summary["n_clusters"])))
    new = checked_names(old, changes)
    names = dict(zip(map(str, old), new, strict=True))
    renamed = _renamed(summary, names) | {"cluster_names": new}
    write_json(stage / "summary.json", renamed)
    # A prediction may stand beside a model that it does not belong to.
    if "drift" not in summary and "model.json" in present:
        document = storage.read(folder / "model.json", dict) | {"cluster_names": new}
        document["format_version"] = storage.FORMAT_VERSION
        text = json.dumps(document, indent=1, default=lambda array: array.tolist()) + "\n"
        (stage / "model.json").write_text(text, encoding="utf-8")
    columns = dict.fromkeys(_TABLES, "cluster") | {"alternatives": f"k{len(new)}"}
    for stem, column in columns.items():
        if (name := f"{stem}.csv") in present:
            with _still_readable(folder / name):
                _rewrite(folder / name, stage / name, column, names)
    if (name := "report.html") in present:
        with _still_readable(folder / name):
            page = _relabelled((folder / name).read_text(encoding="utf-8"), new)
            page = _CHARTED.sub(partial(_redrawn, names), page)
        (stage / name).write_text(page, encoding="utf-8")
    if "rules" in renamed:
        with _still_readable(folder / "summary.json"):
            files = checked_record(Rules, renamed["rules"]).files()
        for name in present.intersection(files):
            (stage / name).write_bytes(files[name])
    if WORKBOOK in present:
        with _still_readable(folder / WORKBOOK):
            write_workbook(stage / WORKBOOK, renamed_sheets(folder / WORKBOOK, names))
    if {"output.RData", "model.json", "clusters.csv", "clustered.csv"} <= present:
        with _still_readable(folder / "clusters.csv"):
            _rewrite_rdata(stage)
    return new


@contextmanager
def _still_readable(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise InputError(f"{path} is no longer as it was written. Move it away.") from None


def _relabelled(page: str, names: Sequence[Any]) -> str:
    def relabel(match: re.Match[str]) -> str:
        k = int(match["place"])
        tag = Markup(match["tag"]).unescape()
        return marked_name(k, tag, names[k]) if k < len(names) else match[0]

    return MARKED_NAME.sub(relabel, page)


def _redrawn(names: Mapping[str, Any], figure: re.Match[str]) -> str:
    """The profile figure, which is made to leave the page, with the new names in it."""
    chart = checked_record(Chart, json.loads(html.unescape(figure["chart"])))
    picture = charted(replace(chart, names=[names.get(str(name), name) for name in chart.names]))
    text = figure[0].replace(figure["chart"], html.escape(picture.chart))
    return _IMAGE.sub(lambda old: str(picture.png if old["png"] else picture.source), text)


def _renamed(value: Any, names: Mapping[str, Any], key: str = "") -> Any:
    if isinstance(value, dict):
        # These entries are keyed by the user's columns, one of which may be called "cluster".
        if key in ("families", "left_out", "columns", "options") or key.startswith("column_"):
            return value
        return {name: _renamed(item, names, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, names, key) for item in value]
    return names.get(str(value), value) if key in ("cluster", "clusters") else value


def _rewrite(source: Path, target: Path, column: str, names: Mapping[str, Any]) -> None:
    """Copy a CSV file with the clusters renamed, keeping its other cells, separator and BOM."""
    with source.open("rb") as file:
        header = file.readline()
    last = re.search(rb"(.)(?:cluster.probability|cluster)\s*$", header)
    separator = last[1].decode() if last and source.stem == "clustered" else ","
    rows = pl.scan_csv(source, separator=separator, infer_schema=False, glob=False)
    present = rows.collect_schema().names()
    if column in present:
        old, new = (guarded(pl.Series(list(map(str, side)))) for side in (names, names.values()))
        rows = rows.with_columns(pl.col(column).replace(old, new))
    chances = [f"p_{name}" for name in names]
    if source.stem in ("clusters", "subjects") and chances[0] in present:
        rows = rows.rename(dict(zip(chances, (f"p_{n}" for n in names.values()), strict=True)))
    rows.sink_csv(target, separator=separator, include_bom=header.startswith(codecs.BOM_UTF8))


def _rewrite_rdata(stage: Path) -> None:
    fitted = storage.read(stage / "model.json", storage.from_document)
    table = read_table(stage / "clustered.csv", header=True)
    table = table.select(table.names[:-2]).renamed(fitted.schema.names)
    reading = fitted.read(table, 1).by_visit()
    rows = pl.read_csv(stage / "clusters.csv", infer_schema=False)
    posterior = rows[:, -2 - fitted.model.n_clusters : -2].cast(pl.Float64).to_numpy()
    outliers = (rows["outlier"] == "true").to_numpy()
    assignment = Assignment(reading, posterior, posterior.argmax(axis=1), outliers)
    imputation = impute(fitted, reading) if has_incomplete(reading) else None
    write_rdata(stage / "output.RData", fitted, assignment, imputation)
