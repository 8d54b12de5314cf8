"""The result files that have a line for each row or filled cell, from memory or from Dask."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from mixtura.analysis.imputation import Imputation, has_incomplete, impute, ties_of
from mixtura.arrays import Ints
from mixtura.columns.ties import Tie
from mixtura.compute import progress
from mixtura.engine.prediction import Reading
from mixtura.report.results import Assignment, Tally, with_identifiers
from mixtura.result.fitted import Result
from mixtura.table import Table, write_csv
from mixtura.table.partitions import Partitions

IMPUTATION_FILES = ("imputed.csv", "imputations.csv")


@dataclass(frozen=True)
class RowResults:
    """For a table that Dask holds, only the tally covers more than a sample."""

    assignment: Assignment
    imputation: Imputation | None
    tally: Tally


def _frames(
    fitted: Result,
    assignment: Assignment,
    imputation: Imputation | None,
    others: bool,
    start: int = 0,
) -> dict[str, pl.DataFrame]:
    frames = {"clusters.csv": assignment.frame(fitted)}
    if others and len(fitted.alternatives) > 1:
        labels = fitted.other_labels(assignment.reading).to_dict()
        frames["alternatives.csv"] = with_identifiers(
            assignment.reading.table, fitted.summary.identifiers, labels
        )
    return frames | imputation_frames(imputation, start) if imputation else frames


def imputation_frames(imputation: Imputation, start: int = 0) -> dict[str, pl.DataFrame]:
    """`start` is the number of rows before these."""
    cells = imputation.frame().with_columns(pl.col("row") + start)
    return dict(zip(IMPUTATION_FILES, (imputation.table.original(), cells), strict=True))


def write_rows(
    stage: Path, fitted: Result, reading: Reading, partitions: Partitions | None = None
) -> RowResults:
    """Write `clusters.csv`; after a search, `alternatives.csv`; and any imputations.

    With `partitions`, the files are of those, and `reading` is of a sample.
    """
    progress.report("Writing the results")
    assignment = Assignment.of(fitted, reading)
    imputation = impute(fitted, reading) if has_incomplete(reading) else None
    if partitions:
        return RowResults(assignment, imputation, _write_parts(stage, fitted, reading, partitions))
    for name, frame in _frames(fitted, assignment, imputation, bool(fitted.training)).items():
        write_csv(frame, stage / name)
    return RowResults(assignment, imputation, assignment.tally())


def _write_parts(stage: Path, fitted: Result, sample: Reading, partitions: Partitions) -> Tally:
    partitions = partitions.reading(partitions.preview.names, partitions.preview.rules())
    holes = any(partitions.stream(lambda table, _: has_incomplete(fitted.read(table, 1))))
    ties = ties_of(fitted, sample.table) if holes else None
    sizes, n_outliers = np.zeros(fitted.model.n_clusters, dtype=np.int64), 0
    for files, tally in partitions.stream(partial(_part, fitted, ties, bool(fitted.training))):
        for name, content in files.items():
            with (stage / name).open("ab") as file:
                file.write(content)
        sizes, n_outliers = sizes + tally.sizes, n_outliers + tally.n_outliers
        progress.report("Writing the results", sizes.sum() / partitions.n_rows)
    return Tally(sizes.tolist(), n_outliers)


def _part(
    fitted: Result, ties: Sequence[Tie] | None, others: bool, table: Table, positions: Ints
) -> tuple[dict[str, bytes], Tally]:
    """One part's lines, made on its worker. There are no `ties` if no part has a cell to fill."""
    reading, start = fitted.read(table, 1), int(positions[0])
    assignment = Assignment.of(fitted, reading)
    imputation = None if ties is None else impute(fitted, reading, ties=ties)
    files = {}
    for name, frame in _frames(fitted, assignment, imputation, others, start).items():
        write_csv(frame, buffer := io.BytesIO(), header=start == 0)
        files[name] = buffer.getvalue()
    return files, assignment.tally()
