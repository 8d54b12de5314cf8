"""The small documents that pages show, made in the child so that the server reads no table."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mixtura.analysis.outcomes import values_of
from mixtura.analysis.profiles import LEADING_TRAITS
from mixtura.columns.inspection import (
    ColumnView,
    inspect_columns,
    possible_families,
    prepared_columns,
)
from mixtura.columns.preparation import Inputs, Preparation
from mixtura.columns.roles import Roles
from mixtura.columns.row_weights import weights_in
from mixtura.columns.screening import identifiers_among
from mixtura.errors import InputError
from mixtura.findings import Finding, Option
from mixtura.report.palette import colour
from mixtura.report.spreadsheet import wants_workbook
from mixtura.spec.spec import ColumnSpec, Spec
from mixtura.table import Table, read_table
from mixtura.table.files import read_bytes
from mixtura.table.spelling import quoted
from mixtura.table.workbook import sheet_names
from mixtura.web import job
from mixtura.web.bundle import Bundle
from mixtura.web.transcript import Transcript
from mixtura.web.voice import sentence


def write_understanding(bundle: Bundle, descriptor: Path | None, order: job.Job) -> None:
    document = {
        "reading": order.reading,
        "sheets": sheet_names(*read_bytes(bundle.data)),
        "described": descriptor is not None,
        "clusters": bundle.clusters,
    }
    try:
        document |= _understanding(bundle, descriptor, order)
    except InputError as error:
        # The remedy may be another sheet, so the list of them is written all the same.
        document["failure"] = sentence(error.finding).replace(f"{Path.cwd()}{os.sep}", "")
    Path(job.UNDERSTANDING).write_text(json.dumps(document))


def _understanding(bundle: Bundle, descriptor: Path | None, order: job.Job) -> dict[str, Any]:
    table = read_table(bundle.data, **order.format())
    roles = Roles.of(table, ColumnSpec(descriptor=descriptor))
    try:
        views, notices = inspect_columns(table, roles)
    except InputError as error:
        # The remedy is to choose for some column, so the columns must be shown all the same.
        reason = Finding.of("unusable", "see the note above")
        unusable = Roles({}, dict.fromkeys(table.names, reason))
        views, notices = inspect_columns(table, unusable)[0], [error.finding, *table.findings()]
    first, refusal = {view.name: view for view in views}, None
    try:
        views = prepared_columns(_prepare(table, descriptor, order))
    except InputError as error:
        refusal = sentence(error.finding)
    given = set(table.names)
    columns = []
    for found in views:
        # A column that the user set keeps its first view: what "As understood" would do.
        view = first[found.name] if found.name in order.columns else found
        made, why = view.name not in given, first.get(view.name, view).left_out
        fixed = made or view.name in roles.withheld
        columns.append(
            asdict(view)
            | {
                "left_out": view.left_out and sentence(view.left_out),
                "fault": view.fault and sentence(view.fault),
                "follows": why.others if why else (),
                "joins": _indicators_of(view.name, views) if made else [],
                "made": made,
                "offered": [] if fixed else possible_families(table, view.name),
            }
        )
    return {
        "n_rows": table.n_rows,
        "columns": columns,
        "notices": [sentence(notice) for notice in (*bundle.notices, *notices)],
        "checked": [order.columns, order.column_weights, order.options.get("seed")],
        "refusal": refusal,
        "xlsx": _fits_a_workbook(table),
    }


def _fits_a_workbook(table: Table) -> bool:
    try:
        return wants_workbook(table, True)
    except InputError:
        return False


def _indicators_of(name: str, views: list[ColumnView]) -> list[str]:
    return [view.name for view in views if view.left_out and view.left_out.others == (name,)]


def _prepare(table: Table, descriptor: Path | None, order: job.Job) -> Preparation:
    """Take the first steps of the fit, which settle its columns and refuse those that cannot do."""
    by_role: dict[str, Any] = {}
    for name, use in order.columns.items():
        if use in job.ROLES:
            by_role[use] = name if use in job.SINGLE_ROLES else [*by_role.get(use, ()), name]
    for role in ("covariates", "predictors", "adjust"):
        texts = [name for name in by_role.get(role, ()) if table.kind(name) != "number"]
        for name in identifiers_among(table, texts):
            text = f"{quoted(name)} names the rows, so it can explain nothing. Change "
            raise InputError(text, Option(role, name), ".")
    for name in (compared := by_role.pop("compare", [])):
        values_of(table, name)
    weights = by_role.pop("weights", None)
    by_role["ignore"] = [*by_role.get("ignore", ()), *compared, *filter(None, [weights])]
    if seed := order.options.get("seed"):
        by_role["random_state"] = int(seed)
    if order.column_weights:
        by_role["column_weights"] = {n: float(times) for n, times in order.column_weights.items()}
    families = {name: use for name, use in order.columns.items() if use not in job.ROLES}
    spec = Spec.of("mixture", families=families, descriptor=descriptor, **by_role)
    return Preparation(Inputs(table, weights_in(table, weights) if weights else None), spec)


def write_overview() -> None:
    summary = json.loads(Path(job.RESULTS, "summary.json").read_bytes())
    profiles = summary.get("explanation", {}).get("profiles") or [{}] * len(summary["sizes"])
    clusters = zip(summary["cluster_names"], summary["sizes"], profiles, strict=True)
    with Path(job.TRANSCRIPT).open("rb") as file:
        transcript = Transcript(file)
        transcript.catch_up()
    document = {
        "n_rows": sum(summary["sizes"]),
        "unit": "subject" if "n_subjects" in summary else "row",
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
