"""`mixtura impute`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from mixtura.cli import options as o
from mixtura.cli.console import command, say, show_notes, show_table, working
from mixtura.errors import InputError
from mixtura.spec import defaults

if TYPE_CHECKING:
    from mixtura.analysis.imputation import Imputation
    from mixtura.result.fitted import Result

_MOST_DRAWS, _MOST_SHOWN = 1000, 20


@o.reading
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

    Fits a mixture, chosen by BIC, unless --model gives one. Writes imputed.csv, the filled table,
    and imputations.csv, with each filled cell's interval or probability.

    \b
    mixtura impute patients.csv -o filled
    mixtura impute patients.csv --draws 20 --ignore outcome
    """
    with command():
        from mixtura.analysis import imputation
        from mixtura.analysis.multiple import impute_many
        from mixtura.cli.destination import OF_IMPUTATION, Destination
        from mixtura.columns.preparation import Inputs
        from mixtura.compute.threads import thread_count
        from mixtura.methods.mixture import fit_mixture
        from mixtura.report.row_files import IMPUTATION_FILES, imputation_files
        from mixtura.spec import checks
        from mixtura.table import write_csv

        if model and (clusters or ignore or family):
            raise InputError(
                "-k, --ignore and --family shape a new fit. Leave them or --model out."
            )
        level, seed = imputation.checked_level(level), checks.seed(seed)
        drawn = [f"imputed_{number}.csv" for number in range(1, draws + 1)]
        counts, destination = (
            o.cluster_counts(clusters),
            Destination(output, [data, model], OF_IMPUTATION),
        )
        destination.check([*IMPUTATION_FILES, *drawn])
        with working():
            if model:
                fitted = o.saved_mixture(model, "cannot fill cells")
                reading = fitted.read(form.read(data, fitted.schema.rules), thread_count(jobs))
                notes = reading.table.findings(fitted.schema.used)
            else:
                table = form.read(data)
                spec = o.spec_of(
                    "imputer",
                    n_clusters=counts,
                    families=o.families(table, family),
                    ignore=o.column_list(table, ignore) or None,
                    random_state=seed,
                    n_jobs=jobs,
                )
                fitted = fit_mixture(Inputs(table), spec)
                reading, notes = fitted.read(None, thread_count(jobs)), fitted.summary.notices
            result = imputation.impute(fitted, reading, level)
            with destination.staged() as stage:
                for name, (frame, dialect) in imputation_files(result).items():
                    write_csv(frame, stage / name, dialect=dialect)
                for name, each in zip(
                    drawn, impute_many(fitted, reading, draws, seed), strict=False
                ):
                    write_csv(each.table.original(), stage / name, dialect=reading.table.dialect)
        _show(fitted, result)
        show_notes([*notes, *reading.findings(), *result.findings()])
        destination.conclude()


def _show(fitted: "Result", imputation: "Imputation") -> None:
    from mixtura.table.spelling import plural

    table, count = imputation.source, fitted.model.n_clusters
    filled = (
        f"filled {plural(imputation.n_cells, 'cell')}" if imputation.fills else "no cell to fill"
    )
    say(f"{table.source}: {filled} in {plural(table.n_rows, 'row')}", "bold")
    structure = f", covariance {fitted.model.covariance}" if fitted.model.covariance else ""
    say(f"The model has {plural(count, 'cluster')}{structure}.")
    sizes = sorted(
        ((len(f.rows), name) for name, f in imputation.fills.items()), key=lambda e: -e[0]
    )
    rows = [(name, f"{n:,}", f"{n / table.n_rows:.1%}") for n, name in sizes[:_MOST_SHOWN]]
    if rows:
        title = "Filled" if len(rows) == len(sizes) else f"Most filled of {len(sizes):,} columns"
        show_table(title, ("column", "cells", "share"), rows)
