"""A fitted model with all that is known of the fit. Every front end works from this."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from mixtura.arrays import Bools, Ints
from mixtura.columns.outliers import Exclusion
from mixtura.columns.schema import Schema
from mixtura.engine.model import Model
from mixtura.engine.observations import Observations, Source, any_of
from mixtura.engine.prediction import Reading
from mixtura.engine.prior import Prior
from mixtura.errors import InputError
from mixtura.findings import Finding
from mixtura.table import Table
from mixtura.table.partitions import Partitions


@dataclass(frozen=True)
class Summary:
    """The figures of a fit, as they stand in `summary.json` and `model.json`."""

    method: str
    n_rows: int
    #: The rows, or their weight, that the likelihood counts: all but the gross outliers.
    total_weight: float
    log_likelihood: float
    n_parameters: int
    bic: float
    icl: float
    aic: float
    criterion: str
    algorithms: list[str]
    n_iter: int
    converged: bool
    #: The objective at the start of the last run and after each iteration.
    history: list[float]
    left_out: dict[str, Finding]
    identifiers: list[str]
    notices: list[Finding]
    candidates: list[dict[str, Any]]
    #: The options that differed from the defaults.
    options: dict[str, Any]
    #: Figures that only some methods have, such as k-means' inertia.
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Training:
    """What a fit leaves in memory and never stores."""

    #: Every column of the input; for a table held elsewhere, of a sample.
    table: Table
    #: The rows as fitted: with known labels, and no weight on gross outliers.
    source: Source
    #: The prior of those rows, which in a spatial fit heeds their neighbours.
    prior: Prior
    #: The chain of Stochastic EM, numbered as the model is.
    chain: list[Model]
    #: The whole table, if Dask holds it.
    partitions: Partitions | None


@dataclass(frozen=True)
class Result:
    model: Model
    schema: Schema
    summary: Summary
    #: 0, 1, ..., or the names of the known classes.
    cluster_names: list[Any]
    #: The tests by which the fit set rows aside.
    exclusions: list[Exclusion]
    #: None once the model has been saved and loaded, or pickled.
    training: Training | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"training": None}

    @property
    def families(self) -> dict[str, str]:
        families = {column.name: column.family for column in self.model.columns}
        return {name: families[name] for name in self.schema.used}

    def read(self, table: Table | None, threads: int, owner: str = "the model") -> Reading:
        """New rows, matched to the model's columns; or, for None, the rows of the fit."""
        if table is not None:
            return Reading.of(self.model, self.schema.align(table, owner), threads)
        training = self.require_training()
        known = training.source.known if isinstance(training.source, Observations) else None
        return Reading.of(replace(self.model, prior=training.prior), training.table, threads, known)

    def require_training(self) -> Training:
        if self.training is None:
            raise InputError("A saved model does not hold the rows of its fit. Pass the table.")
        return self.training

    def outliers(self, reading: Reading) -> Bools:
        """Rows far from every cluster, and those that the fit would have set aside."""
        return reading.outliers() | any_of(self.exclusions)(Observations(reading.table))

    def named(self, labels: Ints) -> Any:
        """Cluster numbers as the user knows them."""
        if list(map(repr, self.cluster_names)) == list(map(repr, range(self.model.n_clusters))):
            return labels
        mixed = len({type(name) for name in self.cluster_names}) > 1
        return np.array(self.cluster_names, dtype=object if mixed else None)[labels]

    def parameters(self) -> pl.DataFrame:
        """The tidy table: a row for each component and parameter."""
        entries, families, count = (
            list(self.model.describe()),
            self.families,
            self.model.n_components,
        )
        order = {name: place for place, name in enumerate(self.schema.used)}
        entries.sort(key=lambda entry: order[entry.column])
        keys = [(None, None, "proportion", None)]
        keys += [(e.column, families[e.column], e.parameter, e.level) for e in entries]  # type: ignore[misc]
        schema = dict.fromkeys(("column", "family", "parameter", "level"), pl.String)
        frame = pl.DataFrame(keys, schema=schema, orient="row")[np.arange(len(keys)).repeat(count)]
        clusters = pl.Series(
            "cluster",
            [self.cluster_names[k] for k in self.model.clusters] * len(keys),
            strict=False,
        )
        values = np.concatenate(
            [self.model.prior.proportions, *(entry.values for entry in entries)]
        )
        return frame.insert_column(0, clusters).with_columns(value=values.astype(float))

    def candidates(self) -> pl.DataFrame:
        return pl.DataFrame(self.summary.candidates, infer_schema_length=None)
