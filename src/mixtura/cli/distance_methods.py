"""`mixtura fit --method kmedoids` and `dbscan`, and the results that `mixtura tree` shares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mixtura.cli.console import say, show_notes, show_table
from mixtura.cli.outputs import Destination
from mixtura.cli.summary import show_columns, show_comparison, show_sizes, show_written
from mixtura.compute import progress
from mixtura.distance.quality import mean_silhouette
from mixtura.findings import Finding, reasons, sentences
from mixtura.flags import flag
from mixtura.methods.medoids import fit_medoids
from mixtura.report.results import comparable, comparison, with_identifiers
from mixtura.result import storage
from mixtura.result.medoids import MedoidModel
from mixtura.result.partition import Partition
from mixtura.spec.spec import Spec
from mixtura.table import Table, write_csv
from mixtura.table.spelling import plural, quoted

_MOST_SHOWN = 30


@dataclass(frozen=True)
class Outcome:
    """A partition, and what its method adds to the results."""

    partition: Partition
    #: For summary.json. The numbers and words among them are printed too.
    figures: dict[str, Any]
    #: For clusters.csv, after `cluster`.
    columns: dict[str, Any] = field(default_factory=dict)
    #: Further files, each with what writes it.
    files: Mapping[str, Callable[[Path], object]] = field(default_factory=dict)


def kmedoids(table: Table, spec: Spec) -> Outcome:
    medoids, partition = fit_medoids(table, spec)
    figures = {
        "method": "kmedoids",
        "total_distance": float(medoids.distances.sum()),
        "medoid_rows": (medoids.rows + 1).tolist(),
    }
    is_medoid = np.isin(np.arange(len(medoids.labels)), medoids.rows)
    files = {}
    if model := MedoidModel.of(partition.measured, medoids.rows):
        text = storage.dumps(model.to_document())
        files["model.json"] = lambda path: path.write_text(text, encoding="utf-8")
    return Outcome(partition, figures, {"distance": medoids.distances, "medoid": is_medoid}, files)


def dbscan(table: Table, spec: Spec) -> Outcome:
    from mixtura.methods.dbscan import fit_dbscan  # It loads scikit-learn.

    found, partition = fit_dbscan(table, spec)
    noise = found.labels < 0
    figures = {
        "method": "dbscan",
        "radius": found.radius,
        "min_samples": found.min_samples,
        "n_noise": int(noise.sum()),
    }
    return Outcome(partition, figures, {"core": found.core, "outlier": noise})


def write_outcome(
    outcome: Outcome, table: Table, destination: Destination, compare: list[str]
) -> Callable[[], None]:
    """Write the result files, and return what prints the summary."""
    progress.report("Writing the results")
    partition, measured = outcome.partition, outcome.partition.measured
    document = _summary(partition, outcome.figures)
    # Noise has the label −1, so it takes the last name.
    names = [*range(partition.n_clusters), "noise"]
    crossed = [
        comparison(table, n, partition.labels, names) for n in compare if comparable(table, n)
    ]
    skipped = [
        Finding.of(
            "not_compared",
            f"Column {quoted(n)} has too many values to be set against the clusters.",
            column=n,
        )
        for n in compare
        if not comparable(table, n)
    ]
    if crossed:
        document["comparison"] = crossed[0]
    results = {"cluster": partition.labels, **outcome.columns}
    if measured.metric is None and measured.given_names:
        results = {"name": pl.Series(measured.given_names), **results}
    with destination.staged() as stage:
        write_csv(with_identifiers(table, measured.identifiers, results), stage / "clusters.csv")
        (stage / "summary.json").write_text(storage.dumps(document), encoding="utf-8")
        for name, write in outcome.files.items():
            write(stage / name)

    def show() -> None:
        _show(table.source, document, outcome.figures)
        for each in crossed:
            show_comparison(each)
        show_notes(partition.notices + skipped)
        written = ["clusters.csv", "summary.json", *outcome.files]
        show_written(destination.folder, written, destination.stale(written))

    return show


def predict(model: MedoidModel, table: Table, destination: Destination, threads: int) -> None:
    table = model.align(table)
    labels, distances = model.nearest(table, threads)
    results = {"cluster": labels, "distance": distances}
    with destination.staged() as stage:
        write_csv(with_identifiers(table, model.identifiers, results), stage / "clusters.csv")
    count = model.medoids.shape[1]
    assigned = f"{plural(table.n_rows, 'row')} assigned to {plural(count, 'cluster')}"
    say(f"{table.source}: {assigned}", "bold")
    show_sizes(range(count), np.bincount(labels, minlength=count).tolist())
    show_notes(table.findings(model.schema.used) + model.metric.unseen_levels(table))
    show_written(destination.folder, ["clusters.csv"])


def _summary(partition: Partition, figures: Mapping[str, Any]) -> dict[str, Any]:
    measured, labels, count = partition.measured, partition.labels, partition.n_clusters
    clustered = np.flatnonzero(labels >= 0)
    sizes = np.bincount(labels[clustered])
    silhouette = partition.silhouettes.get(count)
    if silhouette is None and count > 1:
        silhouette = mean_silhouette(measured.space.take(clustered), labels[clustered])
    metric, kinds = measured.metric, {}
    if metric:
        kinds = {
            c: "categorical" if c in metric.levels else "numeric" for c in measured.schema.used
        }
    return {
        "n_rows": len(labels),
        "n_clusters": count,
        **figures,
        "metric": measured.metric_name,
        "silhouette": silhouette,
        "sizes": sizes.tolist(),
        "proportions": (sizes / len(labels)).tolist(),
        "columns": kinds,
        "left_out": reasons(measured.left_out, flag),
        "notices": sentences(partition.notices, flag),
        "candidates": [
            {"n_clusters": k, "silhouette": score, "chosen": k == count}
            for k, score in partition.silhouettes.items()
        ],
    }


def _show(source: str, document: Mapping[str, Any], figures: Mapping[str, Any]) -> None:
    count, candidates = document["n_clusters"], document["candidates"]
    choice = ", chosen by silhouette" if candidates else ""
    say(
        f"{source}: {plural(count, 'cluster')} in {plural(document['n_rows'], 'row')}{choice}",
        "bold",
    )
    values = {
        name.removeprefix("n_"): document[name] for name in (*figures, "metric", "silhouette")
    }
    say(
        ", ".join(
            f"{name.replace('_', ' ')} {value:{'.4g' if isinstance(value, float) else ''}}"
            for name, value in values.items()
            if isinstance(value, str | int | float)
        )
    )
    sizes = dict[Any, int](enumerate(document["sizes"][:_MOST_SHOWN]))
    if count > _MOST_SHOWN:
        sizes[f"{count - _MOST_SHOWN:,} more"] = sum(document["sizes"][_MOST_SHOWN:])
    if document.get("n_noise"):
        sizes["noise (-1)"] = document["n_noise"]
    show_sizes(list(sizes), list(sizes.values()))
    if document["columns"]:
        show_columns(document["columns"], document["left_out"])
    if candidates:
        rows = (
            (each["n_clusters"], f"{each['silhouette']:.3f}", "<- chosen" * each["chosen"])
            for each in candidates
        )
        show_table("Candidates (larger is better)", ("K", "silhouette", ""), rows)
