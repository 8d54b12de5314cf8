"""The result files that have a line for each row or filled cell, from memory or from Dask."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from mixtura.analysis.imputation import Imputation, dependencies_of, has_incomplete, impute
from mixtura.arrays import Ints
from mixtura.columns.dependencies import Dependency
from mixtura.compute import progress
from mixtura.compute.threads import meanwhile
from mixtura.engine.prediction import Reading
from mixtura.report.results import Assignment, Tally, clustered_file, with_identifiers
from mixtura.result.fitted import Result
from mixtura.table import Dialect, Table, write_csv
from mixtura.table.origin import PLAIN
from mixtura.table.partitions import Partitions

IMPUTATION_FILES = ("imputed.csv", "imputations.csv")
SUBJECTS_FILE = "subjects.csv"
QUALITY_FILES = ("quality.csv", "quality.png")
#: Of a probability in the file that people read.
_DECIMALS = 4
type Files = dict[str, tuple[pl.DataFrame, Dialect]]


@dataclass(frozen=True)
class RowResults:
    """For a table that Dask holds, only the tally covers more than a sample."""

    assignment: Assignment
    imputation: Imputation | None
    tally: Tally


def _files(
    fitted: Result,
    assignment: Assignment,
    imputation: Imputation | None,
    others: bool,
    start: int = 0,
) -> Files:
    subjects, assignment = assignment, assignment.by_visit()
    table, clusters = assignment.reading.table, assignment.frame(fitted)
    chances = assignment.posterior.max(axis=1).round(_DECIMALS)
    added = {"cluster": clusters["cluster"], "probability": chances}
    files = {"clusters.csv": (clusters, PLAIN), "clustered.csv": clustered_file(table, added)}
    if fitted.subject and table.arranged:
        visits = pl.Series("n_rows", table.arranged.grouping.sizes)
        files[SUBJECTS_FILE] = subjects.frame(fitted).with_columns(visits), PLAIN
    if others and len(fitted.alternatives) > 1:
        labels = subjects.reading.table.spread(fitted.other_labels(subjects.reading)).to_dict()
        frame = with_identifiers(table, fitted.summary.identifiers, labels)
        files["alternatives.csv"] = frame, PLAIN
    return files | imputation_files(imputation, start) if imputation else files


def imputation_files(imputation: Imputation, start: int = 0) -> Files:
    """`start` is the number of rows before these."""
    cells = imputation.frame().with_columns(pl.col("row") + start), PLAIN
    filled = imputation.table.original(), imputation.source.dialect
    return dict(zip(IMPUTATION_FILES, (filled, cells), strict=True))


@contextmanager
def writing_rows(
    stage: Path, fitted: Result, reading: Reading, partitions: Partitions | None = None
) -> Iterator[RowResults]:
    """Write the rows' clusters; after a search, `alternatives.csv`; and any imputations. The files
    are whole once the block ends, and with several threads are written while it runs.

    With `partitions`, the files are of those, and `reading` is of a sample.
    """
    progress.report("Writing the results")
    assignment = Assignment.of(fitted, reading)
    imputation = impute(fitted, reading) if has_incomplete(reading) else None
    if partitions:
        yield RowResults(assignment, imputation, _write_parts(stage, fitted, reading, partitions))
        return

    def write() -> None:
        files = _files(fitted, assignment, imputation, bool(fitted.training))
        for name, (frame, dialect) in files.items():
            write_csv(frame, stage / name, dialect=dialect)

    with meanwhile(write, reading.threads):
        yield RowResults(assignment, imputation, assignment.tally())


def _write_parts(stage: Path, fitted: Result, sample: Reading, partitions: Partitions) -> Tally:
    partitions = partitions.reading(partitions.preview.names, partitions.preview.rules())
    incomplete = any(partitions.stream(lambda table, _: has_incomplete(fitted.read(table, 1))))
    dependencies = dependencies_of(fitted, sample.table) if incomplete else None
    sizes, n_outliers = np.zeros(fitted.model.n_clusters, dtype=np.int64), 0
    lines_of = partial(_part, fitted, dependencies, bool(fitted.training))
    for files, tally in partitions.stream(lines_of):
        for name, content in files.items():
            with (stage / name).open("ab") as file:
                file.write(content)
        sizes, n_outliers = sizes + tally.sizes, n_outliers + tally.n_outliers
        progress.report("Writing the results", sizes.sum() / partitions.n_rows)
    return Tally(sizes.tolist(), n_outliers)


def _part(
    fitted: Result,
    dependencies: Sequence[Dependency] | None,
    others: bool,
    table: Table,
    positions: Ints,
) -> tuple[dict[str, bytes], Tally]:
    """One part's lines, made on its worker. No `dependencies` means no cell to fill."""
    reading, start = fitted.read(table, 1), int(positions[0])
    assignment = Assignment.of(fitted, reading)
    imputation = (
        None if dependencies is None else impute(fitted, reading, dependencies=dependencies)
    )
    files = {}
    for name, (frame, dialect) in _files(fitted, assignment, imputation, others, start).items():
        write_csv(frame, buffer := io.BytesIO(), start == 0, dialect)
        files[name] = buffer.getvalue()
    return files, assignment.tally()
