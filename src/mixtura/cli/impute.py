"""`mixtura impute`."""

import math
from pathlib import Path
from typing import Annotated

from typer import Option

from mixtura.cli import options as o
from mixtura.cli.console import say, show_notes, show_table, working
from mixtura.errors import InputError
from mixtura.spec import defaults
lazy from mixtura.analysis import imputation
lazy from mixtura.analysis.fill_quality import Check, check_fills, quality_frame
lazy from mixtura.analysis.imputation import Imputation
lazy from mixtura.analysis.multiple import impute_many
lazy from mixtura.cli.destination import OF_IMPUTATION, Destination
lazy from mixtura.columns.preparation import Inputs
lazy from mixtura.compute.threads import thread_count
lazy from mixtura.methods.imputer import fit_imputer
lazy from mixtura.report.fill_figure import save_fill_figure
lazy from mixtura.report.row_files import IMPUTATION_FILES, QUALITY_FILES, imputation_files
lazy from mixtura.result.fitted import Result
lazy from mixtura.spec import checks
lazy from mixtura.table import write_csv
lazy from mixtura.table.spelling import plural

_MOST_DRAWS, _MOST_SHOWN = 1000, 20


def impute(
    data: o.Data,
    output: o.Output = o.DEFAULT_OUTPUT,
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="A model.json to use, instead of fitting one."),
    ] = None,
    level: Annotated[float, Option(metavar="P", help="The level of the intervals.")] = 0.95,
    draws: Annotated[
        int,
        Option(
            metavar="M",
            min=0,
            max=_MOST_DRAWS,
            help="Also write M multiple imputations, imputed_1.csv and so on.",
        ),
    ] = 0,
    clusters: o.Clusters = None,
    ignore: o.Ignore = None,
    family: o.Family = None,
    seed: o.Seed = defaults.Imputer.random_state,
    jobs: o.Jobs = None,
    *,
    form: o.Format,
) -> None:
    """Fill in missing, interval and set-valued cells.

    Averages many mixtures, unless -k, --family or --model says which one to use. Writes
    imputed.csv, the filled table; imputations.csv, with each filled cell's interval or probability;
    and quality.csv and quality.png, which show how well known cells were filled when hidden.

    \b
    mixtura impute patients.csv -o filled
    mixtura impute patients.csv --draws 20 --ignore outcome
    """
    if model and (clusters or ignore or family):
        raise InputError("-k, --ignore and --family shape a new fit. Leave them or --model out.")
    level, seed = imputation.checked_level(level), checks.seed(seed)
    drawn = [f"imputed_{number}.csv" for number in range(1, draws + 1)]
    counts = o.cluster_counts(clusters)
    destination = Destination(output, [data, model], OF_IMPUTATION, jobs)
    destination.check([*IMPUTATION_FILES, *QUALITY_FILES, *drawn])
    with working():
        if model:
            fitted = o.saved_mixture(model, "cannot fill cells")[0]
            reading = fitted.read(form.read(data, fitted.schema.rules), thread_count(jobs))
            notes = reading.table.findings(fitted.schema.used)
        else:
            table = form.read(data)
            spec = o.spec_of(
                "imputer", table, family, ignore, n_clusters=counts, random_state=seed, n_jobs=jobs
            )
            fitted = fit_imputer(Inputs(table), spec)
            reading, notes = fitted.read(None, thread_count(jobs)), fitted.summary.notices
        result = imputation.impute(fitted, reading, level)
        checkable = result.fills and not reading.table.arranged
        checked = check_fills(fitted, reading, seed) if checkable else []
        sizes = {name: len(fill.rows) for name, fill in result.fills.items()}
        by_need = sorted(checked, key=lambda check: -sizes.get(check.column, 0))
        with destination.staged() as stage:
            if checked:
                write_csv(quality_frame(checked), stage / QUALITY_FILES[0])
                save_fill_figure(by_need, reading.table, stage / QUALITY_FILES[1])
            for name, (frame, dialect) in imputation_files(result).items():
                write_csv(frame, stage / name, dialect=dialect)
            drawings = impute_many(fitted, reading, draws, seed)
            for name, drawing in zip(drawn, drawings, strict=False):
                write_csv(drawing.table.original(), stage / name, dialect=reading.table.dialect)
    _show(fitted, result, {check.column: check for check in checked})
    show_notes([*notes, *reading.findings(), *result.findings()])
    destination.conclude()


def _show(fitted: Result, imputation: Imputation, checks: dict[str, Check]) -> None:
    table, count = imputation.source, fitted.model.n_clusters
    cells = f"filled {plural(imputation.n_cells, 'cell')}"
    filled = cells if imputation.fills else "no cell to fill"
    say(f"{table.source}: {filled} in {plural(table.n_rows, 'row')}", "bold")
    structure = f", covariance {fitted.model.covariance}" if fitted.model.covariance else ""
    if ensemble := fitted.ensemble:
        n_mixtures = sum(section.weights.shape[1] for section in ensemble.sections)
        say(f"The fills average {plural(n_mixtures, 'mixture')}.")
    else:
        say(f"The model has {plural(count, 'cluster')}{structure}.")

    def errors(name: str) -> list[str]:
        if not (check := checks.get(name)):
            return ["", ""]
        found = check.error(check.filled), check.error(check.plain)
        if not check.numeric:
            return [f"{error:.0%} wrong" for error in found]
        decimals = max(0, 2 - math.floor(math.log10(found[1] or 1)))
        return [f"{error:,.{decimals}f}" for error in found]

    sizes = {name: len(fill.rows) for name, fill in imputation.fills.items()}
    shown = sorted(sizes, key=lambda name: -sizes[name])[:_MOST_SHOWN]
    rows = [(n, f"{sizes[n]:,}", f"{sizes[n] / table.n_rows:.1%}", *errors(n)) for n in shown]
    if rows:
        title = "Filled" if len(rows) == len(sizes) else f"Most filled of {len(sizes):,} columns"
        show_table(title, ("column", "cells", "share", "error", "of the mean or mode"), rows)
        say("Errors are those in known cells that were hidden: for numbers, the root mean square.")
