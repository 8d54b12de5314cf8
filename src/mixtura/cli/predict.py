"""`mixtura predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from mixtura.cli import options as o
from mixtura.cli.cluster import connected
from mixtura.cli.console import command, say, show_notes, working
from mixtura.errors import InputError
from mixtura.findings import Finding


@o.reading
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model.json from mixtura fit.")],
    data: o.Data,
    output: o.Output = o.DEFAULT_OUTPUT,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    worker_memory: o.WorkerMemory = None,
    *,
    form: o.Format,
) -> None:
    """Assign new rows to the clusters of a saved model.

    Columns are matched by name and read as they were at the fit. A level that the model has not
    seen counts as missing. Writes clusters.csv, and if cells are incomplete, imputed.csv and
    imputations.csv.
    """
    with command():
        from mixtura.cli import distance_methods
        from mixtura.cli.outputs import Destination
        from mixtura.cli.summary import show_sizes, show_written
        from mixtura.compute.threads import thread_count
        from mixtura.report.row_files import write_rows
        from mixtura.result import storage
        from mixtura.result.medoids import MedoidModel, open_any
        from mixtura.table.spelling import plural

        destination = Destination(output, [model, data])
        destination.check(["clusters.csv"])
        fitted, threads = storage.read(model, open_any), thread_count(jobs)
        if isinstance(fitted, MedoidModel):
            if scheduler:
                raise InputError("A k-medoids model cannot run on Dask. Leave out --scheduler.")
            distance_methods.predict(
                fitted, form.read(data, fitted.schema.rules), destination, threads
            )
            return
        with working(), connected(scheduler, jobs, worker_memory):
            parts = form.read_parts(data) if scheduler else None
            reading = fitted.read(
                parts.preview if parts else form.read(data, fitted.schema.rules), threads
            )
            with destination.staged() as stage:
                sizes, n_outliers = write_rows(stage, fitted, reading, parts).tally
                written = sorted(file.name for file in stage.iterdir())
        assigned = f"{plural(sum(sizes), 'row')} assigned to {plural(len(sizes), 'cluster')}"
        say(f"{reading.table.source}: {assigned}", "bold")
        show_sizes(fitted.cluster_names, sizes)
        notes = reading.table.findings(fitted.schema.used) + reading.findings()
        if n_outliers:
            text = f"{plural(n_outliers, 'row')} flagged as far from every cluster."
            notes.append(Finding.of("outliers", text))
        show_notes(notes)
        show_written(output, written)
