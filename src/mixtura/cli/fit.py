"""`mixtura fit`."""

import re
from pathlib import Path
from typing import Any

lazy import numpy as np

from mixtura.cli import fit_options as f
from mixtura.cli import options as o
from mixtura.cli.cluster import connected, part_files
from mixtura.cli.console import working
from mixtura.errors import InputError, require_choice
from mixtura.findings import Option
from mixtura.spec import defaults
lazy from mixtura.analysis.completion import completed
lazy from mixtura.cli.destination import FIT_FILES, Destination
lazy from mixtura.cli.distance_methods import dbscan, kmedoids, write_outcome
lazy from mixtura.cli.outputs import write_fit
lazy from mixtura.columns.preparation import Inputs
lazy from mixtura.engine.neighbours import from_edges
lazy from mixtura.methods.kmeans import fit_kmeans
lazy from mixtura.methods.mixture import fit_mixture
lazy from mixtura.report.r_output import require_rdata
lazy from mixtura.report.spreadsheet import WORKBOOK, wants_workbook
lazy from mixtura.table import Table, read_table

_MODELS = ("mixture", "kmeans")
#: The inputs and outputs that only some methods have. The Spec checks the other options.
_METHODS_OF = {
    **dict.fromkeys(("edges", "grid", "test_k"), ("mixture",)),
    **dict.fromkeys(("weights", "scheduler", "r_output", "intervals", "stability"), _MODELS),
    "xlsx": _MODELS,
}
_RESAMPLING = ("intervals", "stability", "test_k")
#: The options that need the whole table in memory, and so cannot run on Dask.
_NEED_ALL_ROWS = ("labels", "weights", "edges", "grid", "r_output", "xlsx", *_RESAMPLING)


def fit(
    data: o.Data,
    clusters: o.Clusters = None,
    output: o.Output = o.DEFAULT_OUTPUT,
    ignore: o.Ignore = None,
    compare: o.Compare = None,
    family: o.Family = None,
    descriptor: o.Descriptor = None,
    *,
    model: f.Modelling,
    checks: f.Checks,
    report: f.Report = True,
    r_output: f.ROutput = False,
    xlsx: f.Xlsx = None,
    seed: o.Seed = defaults.Mixture.random_state,
    jobs: o.Jobs = None,
    device: f.Device = None,
    scheduler: o.Scheduler = None,
    worker_memory: o.WorkerMemory = None,
    form: o.Format,
) -> None:
    """Cluster a table and choose the number of clusters.

    Writes report.html; clustered.csv, which is your table with each row's cluster; clusters.csv,
    alternatives.csv, fit_table.csv, rules.txt, rules.sql, summary.json and model.json; and if cells
    are incomplete, imputed.csv and imputations.csv.

    \b
    mixtura fit patients.csv
    mixtura fit patients.csv -k 2-5 --ignore site --compare stage -o results
    """
    typed = locals() | vars(model) | vars(checks)
    given = {name for name, value in typed.items() if value is not None and value is not False}
    method = require_choice("method", model.method, f.METHODS)
    counts = o.cluster_counts(clusters)
    for name, methods in _METHODS_OF.items():
        if name in given and method not in methods:
            raise _conflict(name, Option("method", method))
    for name in _NEED_ALL_ROWS:
        if name in given and scheduler:
            raise _conflict(name, Option("scheduler"))
    if r_output:
        require_rdata()
    sources = data, *part_files(data, scheduler), descriptor, model.edges
    destination = Destination(output, sources, jobs=jobs)
    destination.check(FIT_FILES)
    with working(), connected(scheduler, jobs, worker_memory):
        rows = form.read_parts(data) if scheduler else form.read(data)
        table = Inputs(rows).table
        if workbook := method in _MODELS and wants_workbook(table, xlsx):
            destination.check([WORKBOOK])
        compare = o.compared(table, compare)
        weights = model.weights and table.require(model.weights)
        options = model.keywords(table)
        if method == "kmeans" and model.standardize is None:
            options["standardize"] = "auto"
        spec = o.spec_of(
            method,
            table,
            family,
            [*(ignore or ()), *compare, *filter(None, [weights])],
            **options,
            n_clusters=counts,
            descriptor=descriptor,
            random_state=seed,
            n_jobs=jobs,
            device=device,
        )
        if method not in _MODELS:
            outcome = (dbscan if method == "dbscan" else kmedoids)(table, spec)
            show = write_outcome(outcome, table, destination, compare, report)
        else:
            neighbours = _neighbours(model.edges, model.grid, table)
            inputs = Inputs(rows, o.weights(table, weights), None, neighbours)
            search = fit_kmeans if method == "kmeans" else fit_mixture
            fitted = completed(search(inputs, spec), spec.threads)
            show = write_fit(
                fitted,
                destination,
                compare,
                spec.threads,
                checks=checks,
                report=report,
                r_output=r_output,
                xlsx=workbook,
            )
    show()


def _conflict(name: str, other: Option) -> InputError:
    return InputError(Option(name), " does not apply to ", other, ". Leave one of them out.")


def _neighbours(edges: Path | None, grid: str | None, table: Table) -> Any:
    if edges and grid:
        raise _conflict("grid", Option("edges"))
    if grid:
        grid = grid.lower().replace(" ", "")
        if not re.fullmatch(r"\d{1,9}([x×,]\d{1,9})*", grid):
            raise InputError(f'--grid takes a height and a width, such as 480x640, not "{grid}".')
        return tuple(map(int, re.split("[x×,]", grid)))
    if edges:
        listed = read_table(edges)
        if len(listed.names) not in (2, 3):
            raise InputError(f"{edges} must have two columns of row numbers, and perhaps a weight.")
        ends = np.column_stack([listed.numbers(name).values for name in listed.names])
        return from_edges(ends, table.n_rows, first=1)
    return None
