"""`mixtura predict`."""

from dataclasses import replace

from mixtura.cli import options as o
from mixtura.cli.cluster import connected, part_files
from mixtura.cli.console import say, show_notes, working
from mixtura.errors import InputError
from mixtura.findings import Finding
lazy from mixtura.analysis.drift import drift
lazy from mixtura.cli import distance_methods
lazy from mixtura.cli.destination import OF_ROWS, ROW_FILES, Destination
lazy from mixtura.cli.summary import show_assigned
lazy from mixtura.columns.screening import with_new_identifiers
lazy from mixtura.compute.threads import thread_count
lazy from mixtura.report.results import write_json
lazy from mixtura.report.row_files import writing_rows
lazy from mixtura.result import storage
lazy from mixtura.result.medoids import MedoidModel, open_any
lazy from mixtura.table.partitions import Partitions
lazy from mixtura.table.spelling import plural


def predict(
    model: o.Model,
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
    seen counts as missing. Says whether the rows still resemble those of the fit. Writes
    clustered.csv, clusters.csv and summary.json, and if cells are incomplete, imputed.csv and
    imputations.csv.
    """
    destination = Destination(output, [model, data, *part_files(data, scheduler)], OF_ROWS, jobs)
    destination.check(ROW_FILES)
    fitted, threads = storage.read(model, open_any), thread_count(jobs)
    if isinstance(fitted, MedoidModel):
        if scheduler:
            raise InputError("A k-medoids model cannot run on Dask. Leave out --scheduler.")
        distance_methods.predict(fitted, form.read(data, fitted.schema.rules), destination, threads)
        return
    with working(), connected(scheduler, jobs, worker_memory):
        rules = fitted.schema.rules
        given = fitted.held_together(form.read_parts(data) if scheduler else form.read(data, rules))
        parts = given if isinstance(given, Partitions) else None
        table = parts.preview if parts else given
        reading = fitted.read(table, threads)
        naming = with_new_identifiers(
            reading.table, fitted.summary.identifiers, fitted.schema.names
        )
        fitted = replace(fitted, summary=replace(fitted.summary, identifiers=naming))
        moved = drift(fitted, reading) if fitted.reference else None
        with destination.staged() as stage, writing_rows(stage, fitted, reading, parts) as rows:
            sizes, n_outliers = rows.tally
            document = {
                "n_rows": parts.n_rows if parts else table.n_rows,
                "n_clusters": len(sizes),
                "cluster_names": fitted.cluster_names,
                **rows.tally._asdict(),
                "drift": None if moved is None else moved.record(),
            }
            write_json(stage / "summary.json", document)
    show_assigned(reading.table.source, fitted.cluster_names, sizes, fitted.unit)
    notes = reading.table.findings(fitted.schema.used) + reading.findings()
    if n_outliers:
        text = f"{plural(n_outliers, 'row')} flagged as far from every cluster."
        notes.append(Finding.of("outliers", text))
    notes += rows.imputation.findings() if rows.imputation else []
    if moved is not None:
        say()
        say("The rows differ from those of the fit." if moved else repr(moved), "bold")
        notes += [Finding.of("drift", text) for text in moved.sentences]
    show_notes(notes)
    destination.conclude()
