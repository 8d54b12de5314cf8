"""The small documents that pages show, made in the child so that the server reads no table."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl

from mixtura.columns.inspection import ColumnView, inspect_columns
from mixtura.columns.roles import Request, Roles
from mixtura.errors import InputError
from mixtura.families import FAMILIES
from mixtura.findings import Finding
from mixtura.report.palette import colour
from mixtura.spec.spec import ColumnSpec
from mixtura.table import read_table
from mixtura.web import job
from mixtura.web.bundle import Bundle
from mixtura.web.transcript import Transcript
from mixtura.web.voice import sentence


def write_understanding(bundle: Bundle, descriptor: Path | None, reading: dict[str, Any]) -> None:
    table = read_table(bundle.data, **reading)
    roles = Roles.of(table, ColumnSpec(descriptor=descriptor))
    try:
        views, notices = inspect_columns(table, roles)
    except InputError as error:
        # The remedy is to choose for some column, so the columns must be shown all the same.
        unusable = Roles(
            {}, dict.fromkeys(table.names, Finding.of("unusable", "see the note above"))
        )
        views, notices = inspect_columns(table, unusable)[0], [error.finding, *table.findings()]
    document = {
        "n_rows": table.n_rows,
        "columns": [_column(view, roles) for view in views if view.name in table.names],
        "notices": [sentence(notice) for notice in notices],
        "described": descriptor is not None,
        "clusters": bundle.clusters,
    }
    Path(job.UNDERSTANDING).write_text(json.dumps(document))


def _column(view: ColumnView, roles: Roles) -> dict[str, Any]:
    return asdict(view) | {
        "left_out": view.left_out and sentence(view.left_out),
        "fault": view.fault and sentence(view.fault),
        "offered": _offered(view, roles),
    }


def _offered(view: ColumnView, roles: Roles) -> list[str]:
    """The families worth offering for a column."""
    if view.name in roles.withheld or view.kind == "empty":
        return []
    numeric = view.kind in ("number", "date")
    return [
        name
        for name in FAMILIES
        if Request(name).ordered == numeric or name in ("ordinal", "categorical")
    ]


def write_overview() -> None:
    rows = pl.scan_csv(Path(job.RESULTS, "clusters.csv"), infer_schema=False)
    header = rows.collect_schema().names()
    names = [name[2:] for name in header[header.index("cluster") + 1 : header.index("outlier")]]
    counts = dict(rows.group_by("cluster").len().collect().iter_rows())
    # A name that a spreadsheet would take for a formula is written behind an apostrophe.
    sizes = [counts.get(name) or counts.get(f"'{name}", 0) for name in names]
    document = {
        "n_rows": sum(counts.values()),
        "clusters": [
            {"name": name, "size": size, "colour": colour(k)}
            for k, (name, size) in enumerate(zip(names, sizes, strict=True))
        ],
        "notices": _notices(),
    }
    Path(job.OVERVIEW).write_text(json.dumps(document))


def _notices() -> list[str]:
    with Path(job.TRANSCRIPT).open("rb") as file:
        transcript = Transcript(file)
        transcript.catch_up()
    return [sentence(notice) for notice in transcript.notices]
