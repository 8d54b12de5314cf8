"""The results of the methods that work on distances: k-medoids, DBSCAN and trees."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mixtura.arrays import Floats
from mixtura.cli.console import say, show_notes, show_table
from mixtura.cli.destination import Destination
from mixtura.cli.outputs import command_line
from mixtura.cli.summary import show_assigned, show_columns, show_comparison, show_sizes
from mixtura.columns.screening import with_new_identifiers
from mixtura.compute import progress
from mixtura.distance.trees import newick
from mixtura.findings import Finding, reasons, sentences
from mixtura.flags import flag
from mixtura.methods.medoids import fit_medoids
from mixtura.methods.portrait import portrait
from mixtura.methods.trees import fit_tree
from mixtura.report.results import (
    clustered_file,
    clusters_frame,
    comparable,
    comparison,
    write_json,
)
from mixtura.result.medoids import MedoidModel
from mixtura.result.partition import Partition, tree_name
from mixtura.spec.spec import Spec
from mixtura.table import Table, write_csv
from mixtura.table.spelling import plural, quoted
lazy from mixtura.methods.dbscan import fit_dbscan
lazy from mixtura.report.dendrogram import save_dendrogram
lazy from mixtura.report.partition_page import render

_MOST_SHOWN = 30


@dataclass(frozen=True)
class Outcome:
    """A partition, and what its method adds to the results."""

    partition: Partition
    #: The method's name in the report.
    method: str
    #: For summary.json. The numbers and words among them are printed too.
    figures: dict[str, Any]
    #: For clusters.csv, after `cluster`.
    columns: dict[str, Any] = field(default_factory=dict)
    #: Further files by name, each with the function that writes it to a path.
    files: Mapping[str, Callable[[Path], object]] = field(default_factory=dict)
    linkage: Floats | None = None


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
        files["model.json"] = partial(write_json, document=model.to_document())
    columns = {"distance": medoids.distances, "medoid": is_medoid}
    return Outcome(partition, "k-medoids", figures, columns, files)


def dbscan(table: Table, spec: Spec) -> Outcome:
    found, partition = fit_dbscan(table, spec)
    noise = found.labels < 0
    figures = {
        "method": "dbscan",
        "radius": found.radius,
        "min_samples": found.min_samples,
        "n_noise": int(noise.sum()),
    }
    return Outcome(partition, "DBSCAN", figures, {"core": found.core, "outlier": noise})


def hierarchy(table: Table, spec: Spec) -> Outcome:
    tree = fit_tree(table, spec)
    partition, correlation = tree.partition, tree.cophenetic_correlation
    figures = {
        "linkage": tree.method,
        "cophenetic_correlation": None if np.isnan(correlation) else correlation,
    }
    text = newick(tree.linkage, partition.measured.row_names) + "\n"
    files: dict[str, Callable[[Path], object]] = {
        "tree.nwk": lambda path: path.write_text(text, encoding="utf-8"),
        "dendrogram.png": partial(save_dendrogram, tree, table.source),
    }
    return Outcome(partition, tree_name(tree.method), figures, files=files, linkage=tree.linkage)


def write_outcome(
    outcome: Outcome, table: Table, destination: Destination, compare: list[str], report: bool
) -> Callable[[], None]:
    """Write the result files, and return a function that prints the summary."""
    progress.report("Writing the results")
    partition, measured = outcome.partition, outcome.partition.measured
    document = _summary(partition, outcome.figures)
    # Noise has the label −1, so it takes the last name.
    names = [*range(partition.n_clusters), "noise"]
    crossed, skipped = [], []
    for name in compare:
        if comparable(table, name):
            crossed.append(comparison(table, name, partition.labels, names))
        else:
            text = f"Column {quoted(name)} has too many values to be set against the clusters."
            skipped.append(Finding.of("not_compared", text, column=name))
    if crossed:
        document["comparison"] = crossed[0]
    results = {"cluster": partition.labels, **outcome.columns}
    if measured.metric is None and measured.given_names:
        results = {"name": pl.Series(measured.given_names), **results}
    with destination.staged() as stage:
        _write_rows(stage, table, measured.identifiers, results)
        if report:
            progress.report("Drawing the report")
            page = render(
                partition,
                portrait(partition, 1),
                outcome.method,
                linkage=outcome.linkage,
                comparisons=crossed,
                command=command_line(destination),
                voice=flag,
            )
            (stage / "report.html").write_text(page, encoding="utf-8")
        write_json(stage / "summary.json", document)
        for name, write in outcome.files.items():
            write(stage / name)

    def show() -> None:
        _show(table.source, document, outcome.figures)
        for cross_table in crossed:
            show_comparison(cross_table)
        show_notes(partition.notices + skipped)
        destination.conclude()

    return show


def _write_rows(stage: Path, table: Table, identifiers: list[str], results: dict[str, Any]) -> None:
    write_csv(clusters_frame(table, identifiers, results), stage / "clusters.csv")
    frame, dialect = clustered_file(table, {"cluster": results["cluster"]})
    write_csv(frame, stage / "clustered.csv", dialect=dialect)


def predict(model: MedoidModel, table: Table, destination: Destination, threads: int) -> None:
    table = model.align(table)
    labels, distances = model.nearest(table, threads)
    results = {"cluster": model.named(labels).tolist(), "distance": distances}
    naming = with_new_identifiers(table, model.identifiers, model.schema.names)
    with destination.staged() as stage:
        _write_rows(stage, table, naming, results)
    count = model.medoids.shape[1]
    sizes = np.bincount(labels, minlength=count).tolist()
    show_assigned(table.source, model.named(np.arange(count)).tolist(), sizes)
    show_notes(table.findings(model.schema.used) + model.metric.unseen_levels(table))
    destination.conclude()


def _summary(partition: Partition, figures: Mapping[str, Any]) -> dict[str, Any]:
    measured, labels, count = partition.measured, partition.labels, partition.n_clusters
    sizes = np.bincount(labels[labels >= 0])
    metric = measured.metric
    kinds = {}
    if metric:
        for name in measured.schema.used:
            kinds[name] = "categorical" if name in metric.levels else "numeric"
    return {
        "n_rows": len(labels),
        "n_clusters": count,
        **figures,
        "metric": measured.metric_name,
        "silhouette": partition.silhouette,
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
    headline = f"{plural(count, 'cluster')} in {plural(document['n_rows'], 'row')}"
    say(f"{source}: {headline}{choice}", "bold")
    phrases = []
    for name in (*figures, "metric", "silhouette"):
        value = document[name]
        if isinstance(value, str | int | float):
            text = f"{value:.4g}" if isinstance(value, float) else value
            phrases.append(f"{name.removeprefix('n_').replace('_', ' ')} {text}")
    say(", ".join(phrases))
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
            (cut["n_clusters"], f"{cut['silhouette']:.3f}", "<- chosen" * cut["chosen"])
            for cut in candidates
        )
        show_table("Candidates (larger is better)", ("K", "silhouette", ""), rows)
