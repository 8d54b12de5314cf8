"""The contents of `clusters.csv` and `summary.json`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from mixtura.analysis.agreement import adjusted_rand, contingency
from mixtura.arrays import Bools, Floats, Ints
from mixtura.engine.prediction import Reading
from mixtura.findings import Voice, reasons, sentences
from mixtura.result import storage
from mixtura.result.fitted import Result
from mixtura.table import Dialect, Table

_MOST_COMPARED_LEVELS, _MOST_CODES = 1000, 100


class Tally(NamedTuple):
    sizes: list[int]
    n_outliers: int


@dataclass(frozen=True)
class Assignment:
    """What a model says of each row of a table."""

    reading: Reading
    posterior: Floats
    labels: Ints
    outliers: Bools

    @classmethod
    def of(cls, fitted: Result, reading: Reading) -> Self:
        posterior = reading.posterior()
        return cls(reading, posterior, posterior.argmax(axis=1), fitted.outliers(reading))

    def by_visit(self) -> Self:
        """With a row for each row as given."""
        spread = map(self.reading.table.spread, (self.posterior, self.labels, self.outliers))
        return type(self)(self.reading.by_visit(), *spread)

    def tally(self) -> Tally:
        sizes = np.bincount(self.labels, minlength=self.posterior.shape[1])
        return Tally(sizes.tolist(), int(self.outliers.sum()))

    def frame(self, fitted: Result) -> pl.DataFrame:
        names = fitted.cluster_names
        results = {"cluster": pl.Series(names, strict=False)[self.labels]}
        results |= {f"p_{name}": pl.Series(self.posterior[:, k]) for k, name in enumerate(names)}
        results["outlier"] = pl.Series(self.outliers)
        return clusters_frame(self.reading.table, fitted.summary.identifiers, results)


def clusters_frame(
    table: Table, identifiers: Sequence[str], results: Mapping[str, Any]
) -> pl.DataFrame:
    return with_identifiers(table, identifiers, {**results, "line": table.lines})


def clustered_file(table: Table, results: Mapping[str, Any]) -> tuple[pl.DataFrame, Dialect]:
    """The user's table with the results added. Excel needs a byte-order mark to read UTF-8."""
    return with_identifiers(table, table.given, results), replace(table.dialect, bom=True)


def with_identifiers(
    table: Table, identifiers: Sequence[str], results: Mapping[str, Any]
) -> pl.DataFrame:
    """The table's identifier columns, then the results. A name that clashes gets "_input"."""
    columns = {} if table.barcodes is None else {"barcode": table.barcodes}
    present = set(table.names)
    for column in table.original(name for name in identifiers if name in present):
        name = column.name
        while name in results or name in columns or (name != column.name and name in present):
            name += "_input"
        columns[name] = column
    return pl.DataFrame({**columns, **results})


def summary_document(fitted: Result, tally: Tally, voice: Voice) -> dict[str, Any]:
    model, summary = fitted.model, asdict(fitted.summary)
    del summary["history"]
    summary["left_out"] = reasons(fitted.summary.left_out, voice)
    summary["notices"] = sentences(fitted.summary.notices, voice)
    document = {
        **_counts(fitted, summary.pop("n_rows")),
        "n_clusters": model.n_clusters,
        "covariance": model.covariance,
        "tails": model.tails,
        "n_components": model.n_components,
        "cluster_names": fitted.cluster_names,
        "proportions": model.proportions.tolist(),
        "families": fitted.families,
        "shared_columns": fitted.shared_columns,
        **{n: v for n, v in summary.pop("details").items() if not n.endswith("_errors")},
        **tally._asdict(),
    }
    parameters = fitted.parameters().filter(pl.col("parameter") != "correlation")
    return document | summary | {"parameters": parameters.to_dicts()}


def _counts(fitted: Result, n_units: int) -> dict[str, int]:
    if not fitted.subject:
        return {"n_rows": n_units}
    return {"n_rows": fitted.require_training().table.as_given().n_rows, "n_subjects": n_units}


def write_json(path: Path, document: dict[str, Any]) -> None:
    path.write_text(storage.dumps(document), encoding="utf-8")


def read_summary(folder: Path) -> dict[str, Any] | None:
    """The folder's summary.json, unless it has none that mixtura could have written."""
    path = folder / "summary.json"
    try:
        summary = json.loads(path.read_bytes()) if path.is_file() else {}
        return summary if len(summary["sizes"]) == summary["n_clusters"] else None
    except LookupError, OSError, RecursionError, TypeError, ValueError:
        return None


def comparable(table: Table, name: str) -> bool:
    """Whether a column has few enough distinct values to be cross-tabulated with the clusters."""
    cells = table.categories(name)
    most = _MOST_CODES if table.kind(name) in ("number", "date") else _MOST_COMPARED_LEVELS
    return not cells.incomplete.all() and len(cells.levels) <= most


def comparison(
    table: Table, name: str, labels: Ints, cluster_names: Sequence[Any]
) -> dict[str, Any]:
    """Cross-tabulate a column with the clusters, over the rows in which the column is known."""
    cells = table.categories(name)
    known = ~cells.incomplete
    crossed = contingency(labels[known], cells.codes[known])
    return {
        "column": name,
        "n_rows": int(known.sum()),
        "ari": adjusted_rand(labels[known], cells.codes[known]),
        "clusters": [cluster_names[k] for k in crossed.rows],
        "levels": [cells.levels[code] for code in crossed.columns],
        "counts": crossed.counts.tolist(),
    }
