"""The small documents that pages show, made in the child so that the server reads no table."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mixtura.analysis.profiles import LEADING_TRAITS
from mixtura.columns.inspection import ColumnView, inspect_columns, possible_families
from mixtura.columns.roles import Roles
from mixtura.errors import InputError
from mixtura.findings import Finding
from mixtura.report.palette import colour
from mixtura.spec.spec import ColumnSpec
from mixtura.table import Table, read_table
from mixtura.table.files import read_bytes
from mixtura.table.workbook import sheet_names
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
        reason = Finding.of("unusable", "see the note above")
        unusable = Roles({}, dict.fromkeys(table.names, reason))
        views, notices = inspect_columns(table, unusable)[0], [error.finding, *table.findings()]
    document = {
        "n_rows": table.n_rows,
        "columns": [_column(table, view, roles) for view in views if view.name in table.names],
        "notices": [sentence(notice) for notice in (*bundle.notices, *notices)],
        "sheets": sheet_names(*read_bytes(bundle.data)),
        "described": descriptor is not None,
        "clusters": bundle.clusters,
    }
    Path(job.UNDERSTANDING).write_text(json.dumps(document))


def _column(table: Table, view: ColumnView, roles: Roles) -> dict[str, Any]:
    return asdict(view) | {
        "left_out": view.left_out and sentence(view.left_out),
        "follows": view.left_out.others if view.left_out else (),
        "fault": view.fault and sentence(view.fault),
        "offered": [] if view.name in roles.withheld else possible_families(table, view.name),
    }


def write_overview() -> None:
    summary = json.loads(Path(job.RESULTS, "summary.json").read_bytes())
    profiles = summary.get("explanation", {}).get("profiles") or [{}] * len(summary["sizes"])
    clusters = zip(summary["cluster_names"], summary["sizes"], profiles, strict=True)
    with Path(job.TRANSCRIPT).open("rb") as file:
        transcript = Transcript(file)
        transcript.catch_up()
    document = {
        "n_rows": summary["n_rows"],
        "clusters": [
            {
                "name": str(name),
                "size": size,
                "colour": colour(k),
                "traits": [trait["text"] for trait in profile.get("traits", [])[:LEADING_TRAITS]],
            }
            for k, (name, size, profile) in enumerate(clusters)
        ],
        "counts": sorted({c["n_clusters"] for c in summary.get("candidates", ()) if c.get("kept")}),
        "drifted": (summary.get("drift") or {}).get("drifted"),
        "notices": [sentence(notice) for notice in transcript.notices],
    }
    Path(job.OVERVIEW).write_text(json.dumps(document))
