"""The rows and columns that a model is fitted to: screened, sampled, and rid of gross outliers."""

from collections.abc import Callable, Collection, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.columns.arrangement import Arrangement, Effect
from mixtura.columns.counts import allowed_counts, asked_counts, count_distinct
from mixtura.columns.covariates import design_of
from mixtura.columns.idle import idle_rows
from mixtura.columns.kept_rows import KeptRows
from mixtura.columns.labels import known_from_cells, start_labels
from mixtura.columns.outliers import FarRows
from mixtura.columns.roles import Request, Roles, column_names, fixed_means
from mixtura.columns.screening import Screening, screen
from mixtura.columns.subjects import arrangement_of, require_constant, screen_subjects, subject_rows
from mixtura.compute import progress
from mixtura.compute.forking import require_threads
from mixtura.engine import device
from mixtura.engine.data import Known
from mixtura.engine.logit import Design
from mixtura.engine.observations import Observations, Source, sampling_unit
from mixtura.engine.prior import UNLABELLED, Prior
from mixtura.errors import InputError
from mixtura.families.base import Column
from mixtura.findings import Finding, Option
from mixtura.spec.checks import row_weights
from mixtura.spec.spec import Spec
from mixtura.table import Table, as_table
from mixtura.table.counts_column import NOT_COLUMNS
from mixtura.table.partitions import Partitions, in_memory, is_partitioned
from mixtura.table.sparse import COUNTS
from mixtura.table.spelling import plural
lazy from mixtura.engine.remote import RemoteSource

#: Rows on which every start and candidate is tried, unless many clusters or columns need more.
SAMPLE_ROWS = 2000
#: For each kind of weight, the notice that it was assumed, and the other kind.
_ASSUMED = {
    "frequency": ("The weights are whole numbers, so they count rows; ", "sampling"),
    "sampling": (
        "The weights are not whole numbers, so they are sampling weights, scaled to average 1 and "
        "divided by their design effect; ",
        "frequency",
    ),
}
_GATHERED = Finding.of(
    "gathered", "The rows were gathered from Dask: subjects and predictors are fitted in memory."
)


class Inputs(NamedTuple):
    """The rows, and what is known of each."""

    rows: Table | Partitions
    weights: Floats | None = None
    known: Known | None = None
    #: In any form that `neighbour_graph` takes.
    neighbours: Any = None

    @classmethod
    def of(cls, data: Any, sample_weight: Any = None) -> Inputs:
        """From a path, a frame or an array."""
        rows = Partitions.of(data) if is_partitioned(data) else as_table(data)
        return cls(rows, row_weights(sample_weight, rows.n_rows))

    @property
    def table(self) -> Table:
        """Every column: in all rows if they are in memory, else in a sample."""
        return self.rows if isinstance(self.rows, Table) else self.rows.preview


class Preparation:
    """Everything that is settled before a search: the columns, the rows and the counts to try."""

    def __init__(
        self,
        inputs: Inputs,
        spec: Spec,
        sift: Callable[[Table, Collection[str]], Screening] = screen,
        slopes: dict[str, Effect] | None = None,
    ) -> None:
        """`sift` picks the columns that the method can use. The `slopes` are taken off theirs."""
        require_threads()
        progress.report("Looking at the columns")
        if gathered := spec.columns.arranges and isinstance(inputs.rows, Partitions):
            inputs = inputs._replace(rows=in_memory(inputs.rows))
        self.inputs, self.spec = inputs, spec
        self.backend = device.cuda() if spec.device == "cuda" else None
        if self.sparse and spec.method == "kmeans":
            raise InputError(NOT_COLUMNS)
        self.roles = Roles.of(inputs.table, spec.columns)
        # A start that the user gives assigns every row, so then none is set aside.
        self.sets_aside = spec.search.set_aside_outliers and isinstance(spec.search.init, str)
        self.arrangement, on_the_rows = arrangement_of(
            inputs.table, spec.columns, self.roles.nominal
        )
        if self.arrangement:
            self.arrangement = self.arrangement.with_slopes(slopes or {})
            self.inputs = inputs = self._arranged(self.arrangement)
        #: Every column, with its structure: in all rows if they are in memory, else in a sample.
        self.table, self.notices = self.roles.understand(inputs.table)
        self.notices += on_the_rows + [_GATHERED] * gathered
        offered, known, weights = self.roles.offered(self.table), inputs.known, inputs.weights
        if self.roles.labels and known is None:
            known = known_from_cells(inputs.table.categories(self.roles.labels))
        self.n_classes = len(known.names) if known else 0
        #: The kind of the weights, and the unit that they were divided by.
        self.weight_kind: str | None = None
        self.weight_unit = 1.0
        if weights is not None:
            weights = self._weigh(weights)
        if isinstance(inputs.rows, Table):
            idle, notices = idle_rows(self.table)
            if idle.any():
                weights = np.where(idle, 0.0, 1 if weights is None else weights)
            self.notices += notices
        self.fixed_means = fixed_means(offered, spec.model.fixed_means, self.roles.requests)
        self.requests = dict.fromkeys(self.fixed_means, Request("gaussian")) | self.roles.requests
        source = _source(inputs.rows, offered, weights, known)
        self.design, source = self._with_covariates(source)
        held = next(iter(self.fixed_means.values()), None)
        implied = {} if held is None else {"fixed_means": len(held)}
        if not isinstance(init := spec.search.init, str):
            centres = spec.method == "kmeans"
            implied["init"] = len(init) if centres else int(self.start_labels.max()) + 1
        self.counts = allowed_counts(asked_counts(spec, implied, known), spec, self.spatial)
        total_weight = inputs.rows.n_rows if weights is None else float(weights.sum())
        self.kept = KeptRows(source, total_weight, spec.search.seed)
        self.screening = self._screened(sift, set(self.requests))
        if wanted := self.roles.weights.keys() & self.screening.left_out.keys():
            self.screening = self._screened(sift, wanted | set(self.requests))
        self.notices += self.screening.suspicions
        if self.arrangement:
            fences = {n: f for n, f in self.arrangement.fences.items() if n in self.screening.used}
            self.arrangement = replace(self.arrangement, fences=fences)
        if known and offered.n_rows > SAMPLE_ROWS:
            self.kept.hold_labels(known.allowed.shape[1])
        if self.sets_aside:
            self.kept.fence(self.screening.used, self.requests)
            self._drop_emptied_columns()

    def hold_or_exclude(self, far: FarRows, detached: FarRows, sample: Observations) -> bool:
        """As `KeptRows` does. A column may go with the rows."""
        changed = self.kept.hold_or_exclude(far, detached, sample)
        self._drop_emptied_columns()
        return changed

    def _drop_emptied_columns(self) -> None:
        if self.kept.exclusions:
            spared = {*self.requests, *(self.arrangement.regressed if self.arrangement else ())}
            self.screening = self.screening.without_emptied(self.kept.digest.table, spared)

    def _screened(
        self, sift: Callable[[Table, Collection[str]], Screening], keep: set[str]
    ) -> Screening:
        if self.arrangement and self.arrangement.subject:
            return screen_subjects(
                self.kept.digest.table, self.table, self.arrangement.columns, keep
            )
        return sift(self.kept.digest.table, keep)

    def _arranged(self, arrangement: Arrangement) -> Inputs:
        """The inputs with a row, a weight and a known class for each subject."""
        rows, weights, known, neighbours = self.inputs
        table, columns = arrangement.applied(in_memory(rows)), self.spec.columns
        if not arrangement.subject:
            return Inputs(table, weights, known, neighbours)
        if self.spatial:
            raise InputError(Option("subject"), " does not go with neighbours.")
        if self.sets_aside:
            named = {*self.roles.requests, *self.roles.withheld}
            names = [name for name in arrangement.regressed if name not in named]
            self.arrangement = arrangement.with_fences(table, names)
            table = self.arrangement.fenced(table)
        require_constant(table, column_names(table, columns.covariates), "covariates")
        require_constant(table, column_names(table, self.roles.labels), "labels")
        if weights is not None:
            weights = weights[subject_rows(table, weights, None, Option("sample_weight"))]
        return Inputs(
            table,
            weights,
            known and known.take(subject_rows(table, known.codes, 0, Option("labels"))),
        )

    def _weigh(self, weights: Floats) -> Floats:
        """Settle the kind of the weights. Scale sampling weights to sum to their effective size."""
        asked, whole = self.spec.search.weight_kind, bool((weights == np.rint(weights)).all())
        self.weight_kind = asked if asked != "auto" else "frequency" if whole else "sampling"
        if self.weight_kind == "sampling":
            self.weight_unit = sampling_unit(weights)
        if asked == "auto":
            text, other = _ASSUMED[self.weight_kind]
            remedy = Option("weight_kind", other), " changes that."
            self.notices.append(Finding.of("weight_kind", text, *remedy))
        return weights / self.weight_unit

    def _with_covariates(self, source: Source) -> tuple[Design | None, Source]:
        table = self.table
        if not (names := list(dict.fromkeys(column_names(table, self.spec.columns.covariates)))):
            return None, source
        if not isinstance(source, Observations):
            raise InputError("Covariates need the table in memory, not held by Dask.")
        if self.spatial or self.spec.model.equal_proportions:
            raise InputError(
                Option("covariates"), " do not go with neighbours or equal proportions."
            )
        options = dict.fromkeys(names, "covariates")
        design, notices = design_of(table, options, source.row_weights, self.roles.nominal)
        self.notices += notices
        return design, replace(source, covariates=design.matrix(table))

    @property
    def spatial(self) -> bool:
        return self.inputs.neighbours is not None or self.spec.columns.coordinates is not None

    @property
    def sparse(self) -> bool:
        return self.inputs.table.kind(self.inputs.table.names[0]) == COUNTS

    @cached_property
    def start_labels(self) -> Ints:
        labels = start_labels(
            self.spec.search.init,
            self.table.as_given().n_rows if self.arrangement else self.inputs.rows.n_rows,
        )
        return labels[self.table.places] if self.arrangement else labels

    def possible_counts(self, columns: Sequence[Column]) -> list[int]:
        """The counts asked for, from the number of known classes to that of distinct rows."""
        if not (counts := [count for count in self.counts if count >= self.n_classes]):
            least = self.n_classes
            raise InputError(
                f"The labels name {least} classes, so there must be at least {least} clusters."
            )
        distinct = count_distinct(columns, counts[-1], self.kept.digest)
        if counts[0] > distinct:
            raise InputError(
                f"{self.kept.digest.table.source} has only {plural(distinct, 'distinct row')}, too "
                f"few for {counts[0]} clusters. Ask for at most {distinct}."
            )
        return [count for count in counts if count <= distinct]

    @staticmethod
    def supports(count: int, columns: Sequence[Column], rows: Observations) -> bool:
        return count_distinct(columns, count, rows) >= count

    def prior(self, count: int) -> Prior:
        """Even proportions. Each known class takes one of the first components; in a classifier,
        the classes share out all the components equally."""
        per_class = count // self.n_classes if self.spec.method == "classifier" else 1
        labelled = per_class * self.n_classes
        classes = [k // per_class if k < labelled else UNLABELLED for k in range(count)]
        return Prior.even(count, self.spec.model.equal_proportions, np.array(classes))

    def settles(self, count: int) -> bool:
        """Whether every start would be the same: with one cluster, or every row's class known."""
        known = self.kept.digest.known
        if known is None or count != self.n_classes:
            return count == 1
        return bool((known.allowed.sum(axis=0) == 1)[known.codes].all())

    @property
    def one_start(self) -> bool:
        search, settled = self.spec.search, self.n_classes and all(map(self.settles, self.counts))
        return not isinstance(search.init, str) or search.n_init == 1 or bool(settled)

    @cached_property
    def regresses(self) -> bool:
        """Whether the clusters are regressions. The evidence knows only of clusters of points."""
        found = self.arrangement
        return bool(found and not found.slopes and {*found.regressed} & {*self.screening.used})

    @cached_property
    def weighs_evidence(self) -> bool:
        """Whether the count and the partition are chosen by evidence, and not by a criterion."""
        return self.robust or (self._unguided and len(self.counts) > 1)

    @property
    def seeks_far_rows(self) -> bool:
        """Families that the user named are taken to be right, however odd a row looks."""
        return self.sets_aside and not self.requests.keys() >= set(self.screening.used)

    @property
    def _unguided(self) -> bool:
        """Whether this is a mixture with no criterion named, and no hint of where clusters lie."""
        placed = self.spatial or self.n_classes or self.fixed_means or self.one_start
        placed = placed or self.regresses
        # A descriptor asks for MixtComp's results.
        native = self.spec.method == "mixture" and self.spec.columns.descriptor is None
        return self.spec.search.criterion == "auto" and native and not placed

    @cached_property
    def robust(self) -> bool:
        """Whether the user left the model open, so that it may go beyond maximum likelihood."""
        return self._unconstrained and not self.requests.keys() >= set(self.screening.used)

    @property
    def leaves_model_open(self) -> bool:
        """Whether the user named no part of the model, so that an ensemble may fill the cells."""
        placed = self.spatial or self.n_classes or self.design or self.requests or self.arrangement
        spec, started = self.spec, not isinstance(self.spec.search.init, str)
        return spec.model.automatic and not (placed or started or spec.search.counts)

    @property
    def allows_trait(self) -> bool:
        """Whether ordinal items may share a latent trait, which would else be cut into clusters."""
        return self.robust or (self._unconstrained and len(self.counts) > 1)

    @property
    def _unconstrained(self) -> bool:
        model, em = self.spec.model, self.spec.search.algorithms == ("em",)
        return self._unguided and model.automatic and em and not model.equal_proportions

    @property
    def criterion(self) -> str:
        """The information criterion that ranks the candidates."""
        asked = self.spec.search.criterion
        if asked != "auto":
            return asked
        return "bic" if self.weighs_evidence or self.regresses else "icl"

    def sampled_at_random(self) -> Self:
        other = copy(self)
        other.kept = self.kept.sampled_at_random()
        return other


def _source(
    rows: Table | Partitions, offered: Table, weights: Floats | None, known: Known | None
) -> Source:
    if isinstance(rows, Table):
        return Observations(offered, weights, known)
    if weights is not None or known is not None:
        raise InputError("Weights and known labels need the table in memory, not held by Dask.")
    return RemoteSource(rows.reading(offered.names, offered.rules()))
