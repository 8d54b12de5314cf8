"""`mixtura fit`."""

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mixtura.cli import fit_options as f
from mixtura.cli import options as o
from mixtura.cli.cluster import connected, part_files
from mixtura.cli.console import working
from mixtura.errors import InputError, require_choice
from mixtura.findings import Option
from mixtura.spec import defaults

if TYPE_CHECKING:
    from mixtura.table import Table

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


@o.reading
def fit(
    data: o.Data,
    clusters: o.Clusters = None,
    output: o.Output = o.DEFAULT_OUTPUT,
    ignore: o.Ignore = None,
    compare: o.Compare = None,
    family: o.Family = None,
    descriptor: o.Descriptor = None,
    labels: f.Labels = None,
    weights: f.Weights = None,
    weight_kind: f.WeightKind = None,
    covariates: f.Covariates = None,
    subject: f.Subject = None,
    time: f.Time = None,
    degree: f.Degree = None,
    predictors: f.Predictors = None,
    adjust: f.Adjust = None,
    min_share: f.MinShare = None,
    column_weight: f.ColumnWeight = None,
    method: f.Method = "mixture",
    covariance: f.Covariance = None,
    tails: f.Tails = None,
    standardize: f.Standardize = None,
    equal_proportions: f.EqualProportions = False,
    criterion: f.Criterion = None,
    algorithm: f.Algorithm = None,
    init: f.Init = None,
    n_init: f.Starts = None,
    max_iter: f.MaxIter = None,
    tol: f.Tol = None,
    outliers: f.Outliers = None,
    coordinates: f.Coordinates = None,
    edges: f.Edges = None,
    grid: f.Grid = None,
    strength: f.Strength = None,
    metric: o.Metric = None,
    p: o.Power = None,
    radius: o.Radius = None,
    min_samples: o.MinSamples = None,
    intervals: f.Intervals = None,
    stability: f.Stability = None,
    test_k: f.TestK = None,
    report: f.Report = True,
    r_output: f.ROutput = False,
    xlsx: f.Xlsx = None,
    seed: o.Seed = defaults.Mixture.random_state,
    jobs: o.Jobs = None,
    device: f.Device = None,
    scheduler: o.Scheduler = None,
    worker_memory: o.WorkerMemory = None,
    *,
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
    given = {name for name, value in locals().items() if value is not None and value is not False}
    from mixtura.analysis.completion import completed
    from mixtura.cli.destination import FIT_FILES, Destination
    from mixtura.cli.explanation import Checks
    from mixtura.cli.outputs import write_fit
    from mixtura.columns.preparation import Inputs
    from mixtura.methods.kmeans import fit_kmeans
    from mixtura.methods.mixture import fit_mixture
    from mixtura.report.r_output import require_rdata
    from mixtura.report.spreadsheet import WORKBOOK, wants_workbook

    method = require_choice("method", method, f.METHODS)
    counts = o.cluster_counts(clusters)
    for name, methods in _METHODS_OF.items():
        if name in given and method not in methods:
            raise _conflict(name, Option("method", method))
    for name in _NEED_ALL_ROWS:
        if name in given and scheduler:
            raise _conflict(name, Option("scheduler"))
    if r_output:
        require_rdata()
    destination = Destination(output, [data, *part_files(data, scheduler), descriptor, edges])
    destination.check(FIT_FILES)
    with working(), connected(scheduler, jobs, worker_memory):
        rows = form.read_parts(data) if scheduler else form.read(data)
        table = Inputs(rows).table
        if workbook := method in _MODELS and wants_workbook(table, xlsx):
            destination.check([WORKBOOK])
        compare = o.compared(table, compare)
        weights = weights and table.require(weights)
        spec = o.spec_of(
            method,
            n_clusters=counts,
            families=o.families(table, family),
            descriptor=descriptor,
            ignore=[*o.column_list(table, ignore), *compare, *filter(None, [weights])] or None,
            covariance=_one_or_several(covariance),
            tails=tails,
            weight_kind=weight_kind,
            covariates=o.column_list(table, covariates) or None,
            subject=subject,
            time=time,
            degree=degree,
            predictors=o.column_list(table, predictors) or None,
            adjust=o.column_list(table, adjust) or None,
            min_share=min_share,
            column_weights=dict(map(_column_weight, column_weight or ())) or None,
            standardize="auto" if method == "kmeans" and standardize is None else standardize,
            equal_proportions=equal_proportions or None,
            algorithm=_one_or_several(algorithm),
            criterion=criterion,
            init=init,
            n_init=n_init,
            max_iter=max_iter,
            tol=tol,
            outliers=outliers,
            coordinates=o.column_list(table, [coordinates]) if coordinates else None,
            strength=strength,
            labels=labels,
            metric=metric,
            p=p,
            radius=radius,
            min_samples=min_samples,
            random_state=seed,
            n_jobs=jobs,
            device=device,
        )
        if method not in _MODELS:
            from mixtura.cli.distance_methods import dbscan, kmedoids, write_outcome

            outcome = (dbscan if method == "dbscan" else kmedoids)(table, spec)
            show = write_outcome(outcome, table, destination, compare, report)
        else:
            inputs = Inputs(rows, o.weights(table, weights), None, _neighbours(edges, grid, table))
            fitted = completed((fit_kmeans if method == "kmeans" else fit_mixture)(inputs, spec))
            checks = Checks(intervals, stability, test_k, seed)
            show = write_fit(
                fitted,
                destination,
                compare,
                checks,
                spec.threads,
                report=report,
                r_output=r_output,
                xlsx=workbook,
            )
    show()


def _one_or_several(text: str | None) -> str | list[str] | None:
    return text.split(",") if text and "," in text else text


def _column_weight(text: str) -> tuple[str, float]:
    name, _, weight = text.rpartition("=")
    with suppress(ValueError):
        if name:
            return name, float(weight)
    raise InputError(f'--column-weight takes a column and a number, such as spend=2, not "{text}".')


def _conflict(name: str, other: Option) -> InputError:
    return InputError(Option(name), " does not apply to ", other, ". Leave one of them out.")


def _neighbours(edges: Path | None, grid: str | None, table: "Table") -> Any:
    if edges and grid:
        raise _conflict("grid", Option("edges"))
    if grid:
        grid = grid.lower().replace(" ", "")
        if not re.fullmatch(r"\d{1,9}([x×,]\d{1,9})*", grid):
            raise InputError(f'--grid takes a height and a width, such as 480x640, not "{grid}".')
        return tuple(map(int, re.split("[x×,]", grid)))
    if edges:
        import numpy as np

        from mixtura.engine.neighbours import from_edges
        from mixtura.table import read_table

        listed = read_table(edges)
        if len(listed.names) not in (2, 3):
            raise InputError(f"{edges} must have two columns of row numbers, and perhaps a weight.")
        ends = np.column_stack([listed.numbers(name).values for name in listed.names])
        return from_edges(ends, table.n_rows, first=1)
    return None
