"""A fitted model with all that is known of the fit. Every front end works from this."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mixtura.arrays import Bools, Floats, Ints
from mixtura.columns.outliers import Exclusion
from mixtura.columns.schema import Schema
from mixtura.engine.model import Model
from mixtura.engine.observations import Observations, Source, any_of
from mixtura.engine.prediction import Reading
from mixtura.engine.prior import Prior
from mixtura.ensemble.ensemble import Ensemble, TrainingRows
from mixtura.errors import InputError
from mixtura.families.base import RARE
from mixtura.findings import Finding, Option
from mixtura.names import checked_names
from mixtura.result.reference import REFERENCE_ROWS, Reference
from mixtura.result.single_row import RowReader
from mixtura.table import Table
from mixtura.table.partitions import Partitions, in_memory, sample_positions

#: The kinds of notice that hold only for the count that the search chose.
_OF_THE_WINNER = (
    "no_groups",
    "at_the_edge",
    "doubtful",
    "collapsed",
    "tiny_cluster",
    "unconverged",
    "unstable",
    "anchored",
)


@dataclass(frozen=True)
class Summary:
    """The figures of a fit, as they stand in `summary.json` and `model.json`."""

    method: str
    n_rows: int
    #: The rows, or their weight, that the likelihood counts: all but the gross outliers. Under
    #: sampling weights, their effective number.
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
    #: Under `criterion="auto"`: the count, the `support` for each, the chance of `no_groups`, and
    #: the partition's expected `agreement` with the groups.
    choice: dict[str, Any] = field(default_factory=dict)
    #: "frequency" or "sampling", if the rows had weights.
    weight_kind: str | None = None
    #: After a switch to another count, the options of the search itself.
    search_options: dict[str, Any] | None = None

    @property
    def ranked_by(self) -> str:
        """The criterion by which candidates are listed."""
        return "bic" if self.criterion == "auto" else self.criterion


class Alternative(NamedTuple):
    """The best model that a search found with some number of clusters."""

    model: Model
    cluster_names: list[Any]
    #: The fields of the `Summary` that depend on the number of clusters.
    figures: dict[str, Any]


@dataclass(frozen=True)
class Training:
    """What a fit leaves in memory and never stores."""

    #: Every column of the input; for a table held elsewhere, of a sample.
    table: Table
    #: The rows as fitted: with known labels, and no weight on gross outliers.
    source: Source
    #: In a spatial fit, the prior of those rows for each number of clusters.
    fields: dict[int, Prior]
    #: The chain of Stochastic EM, numbered as the model is.
    chain: list[Model]
    #: The whole table, if Dask holds it.
    partitions: Partitions | None
    #: Where an ensemble fills the cells: its rows, and itself. Each is made at the first call.
    to_fill: Callable[[], TrainingRows | None]
    ensemble: Callable[[], Ensemble | None]

    def placed(self, model: Model) -> Model:
        """The model as it applies to the rows of the fit: in a spatial fit, with neighbours."""
        return replace(model, prior=self.fields.get(model.n_clusters, model.prior))


@dataclass(frozen=True)
class Result:
    model: Model
    schema: Schema
    summary: Summary
    #: 0, 1, ..., or the names of the known classes.
    cluster_names: list[Any]
    #: The tests by which the fit set rows aside.
    exclusions: list[Exclusion]
    #: By number of clusters, this model's among them.
    alternatives: dict[int, Alternative]
    #: The probability of a level that the fit never saw. No known level has a lower one. It is 1 in
    #: models of formats 1 and 2, which score such a cell as missing.
    unseen_probability: float = RARE
    #: None once the model has been saved and loaded, or pickled.
    training: Training | None = None
    #: The counts that stand in for `training` after that. Models of format 1 have none.
    stored_reference: Reference | None = None
    stored_ensemble: Ensemble | None = None

    def __getstate__(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in self.__dataclass_fields__}
        stored = {"stored_reference": self.reference, "stored_ensemble": self.ensemble}
        return state | stored | {"training": None}

    @property
    def ensemble(self) -> Ensemble | None:
        """What fills the cells, if the model does not."""
        return self.training.ensemble() if self.training else self.stored_ensemble

    @cached_property
    def row_reader(self) -> RowReader:
        return RowReader(self.model, self.schema)

    @cached_property
    def reference(self) -> Reference | None:
        if self.training is None:
            return self.stored_reference
        table, source = self.training.table, self.training.source
        rows = sample_positions(table.n_rows, REFERENCE_ROWS, 0)
        weights = None
        if self.summary.weight_kind == "frequency" and isinstance(source, Observations):
            weights = source.row_weights[rows]
        reading = Reading.of(self.model, table.take(rows), 1)
        return Reference.of(reading, self.outliers(reading), weights)

    def renamed(self, names: Mapping[Any, Any]) -> Result:
        """With new names for some clusters, which are known by their present ones."""
        new = checked_names(self.cluster_names, names)
        count = self.model.n_clusters
        chosen = self.alternatives[count]._replace(cluster_names=new)
        return replace(self, cluster_names=new, alternatives=self.alternatives | {count: chosen})

    @property
    def families(self) -> dict[str, str]:
        families = {column.name: column.family for column in self.model.columns}
        return {name: families[name] for name in self.schema.used}

    def read(self, table: Table | None, threads: int, owner: str = "the model") -> Reading:
        """New rows, matched to the model's columns; or, for None, the rows of the fit. A model of
        subjects reads a row for each subject."""
        if table is not None:
            return Reading.of(
                self.model, self.schema.arranged(self.schema.align(table, owner)), threads
            )
        training = self.require_training()
        known = training.source.known if isinstance(training.source, Observations) else None
        return Reading.of(training.placed(self.model), training.table, threads, known)

    @property
    def subject(self) -> str | None:
        return self.schema.arrangement.subject if self.schema.arrangement else None

    @property
    def unit(self) -> str:
        """What has a cluster."""
        return "subject" if self.subject else "row"

    @property
    def spatial(self) -> bool:
        return "strength" in self.summary.details

    @property
    def shared_columns(self) -> list[str]:
        """The columns whose parameters are the same in all clusters."""
        pooled = {column.name for column in self.model.columns if column.pooled}
        return [name for name in self.schema.used if name in pooled and self.model.n_clusters > 1]

    def with_clusters(self, count: int) -> Result:
        if count not in self.alternatives:
            kept = ", ".join(map(str, self.alternatives))
            raise InputError(
                f"The search kept no model with {count!r} clusters, only with {kept}. ",
                "Fit one with ",
                Option("n_clusters", count),
                ".",
            )
        if count == self.model.n_clusters:
            return self
        model, names, figures = self.alternatives[count]
        summary = self.summary
        summary = replace(
            summary,
            notices=[notice for notice in summary.notices if notice.kind not in _OF_THE_WINNER],
            candidates=[
                c | {"chosen": c["kept"] and c["n_clusters"] == count} for c in summary.candidates
            ],
            options=summary.options | {"n_clusters": count},
            search_options=summary.options
            if summary.search_options is None
            else summary.search_options,
            **figures,
        )
        training = self.training and replace(self.training, chain=[])
        if reference := self.stored_reference:
            sizes = model.proportions * sum(reference.sizes)
            reference = replace(reference, sizes=sizes.tolist())
        other = replace(self, model=model, summary=summary, cluster_names=names)
        return replace(other, training=training, stored_reference=reference)

    def other_labels(self, reading: Reading) -> pl.DataFrame:
        """Each row's cluster at every count above one, in columns `k2`, `k3` and so on."""
        others = {k: other for k, other in self.alternatives.items() if k > 1}
        models = [other.model for other in others.values()]
        if self.training and reading.table is self.training.table:
            models = list(map(self.training.placed, models))
        found = zip(others.items(), reading.labels_under(models), strict=True)
        return pl.DataFrame(
            [
                pl.Series(f"k{k}", other.cluster_names, strict=False)[labels]
                for (k, other), labels in found
            ]
        )

    def held_together(self, data: Any) -> Any:
        """For a model of subjects, the rows in memory: Dask's partitions may part a subject's."""
        return in_memory(data) if self.subject else data

    def require_training(self) -> Training:
        if self.training is None:
            raise InputError("A saved model does not hold the rows of its fit. Pass the table.")
        return self.training

    def outliers(self, reading: Reading) -> Bools:
        """Rows far from every cluster, and those that the fit would have set aside."""
        return reading.outliers() | any_of(self.exclusions)(Observations(reading.table))

    def log_densities(self, reading: Reading, impossible: float = -math.inf) -> Floats:
        """Each row's log-density, (n,), or each subject's for one of its rows. A cell that its
        family cannot give adds `impossible`."""
        found = reading.log_densities(math.log(self.unseen_probability), impossible)
        return found / arranged.grouping.sizes if (arranged := reading.table.arranged) else found

    def named(self, labels: Ints) -> Any:
        """Turn cluster numbers into the clusters' names, where they have any."""
        if list(map(repr, self.cluster_names)) == list(map(repr, range(self.model.n_clusters))):
            return labels
        mixed = len({type(name) for name in self.cluster_names}) > 1
        return np.array(self.cluster_names, dtype=object if mixed else None)[labels]

    def parameters(self) -> pl.DataFrame:
        """The tidy table: a row for each cluster, or a classifier's component, and parameter."""
        model = self.model if self.summary.method == "classifier" else self.model.portrait
        families, count = self.families, model.n_components
        order = {name: place for place, name in enumerate(self.schema.used)}
        entries = sorted(model.describe(), key=lambda entry: order[entry.column])
        keys = [(None, None, "proportion", None)]
        keys += [(e.column, families[e.column], e.parameter, e.level) for e in entries]  # type: ignore[misc]
        schema = dict.fromkeys(("column", "family", "parameter", "level"), pl.String)
        frame = pl.DataFrame(keys, schema=schema, orient="row")[np.arange(len(keys)).repeat(count)]
        names = [self.cluster_names[k] for k in model.clusters]
        clusters = pl.Series("cluster", names * len(keys), strict=False)
        values = np.concatenate([model.prior.proportions, *(entry.values for entry in entries)])
        return frame.insert_column(0, clusters).with_columns(value=values.astype(float))

    def candidates(self) -> pl.DataFrame:
        return pl.DataFrame(self.summary.candidates, infer_schema_length=None)
