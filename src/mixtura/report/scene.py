"""The rows that figures draw. However long the table, they are few."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mixtura.analysis.census import Census
from mixtura.analysis.explanation import Explanation, explain
from mixtura.analysis.imputation import Imputation, impute
from mixtura.analysis.notation import number_format, share_text
from mixtura.analysis.projection import Projection, project
from mixtura.analysis.rows import Sample, Variable, given_weights, of_the_fit, ordered
from mixtura.arrays import Bools, Floats, Ints, fixed_draws
from mixtura.columns.roles import column_names
from mixtura.errors import InputError
from mixtura.findings import reasons
from mixtura.report.results import Assignment
from mixtura.result.fitted import Result
from mixtura.table import Cells, Table

#: A row is uncertain if its likeliest cluster has less than this probability.
SURE = 0.8
_DRAWN_ROWS, _DRAWN_A_CLUSTER = 2000, 30


class Profile(NamedTuple):
    """One column by cluster: its mean, or the share of its most telling level."""

    heading: str
    power: float
    differences: list[float]  #: (K,) from all rows, in standard deviations
    texts: list[str]  #: (K,)
    overall: str


@dataclass(frozen=True)
class Chart:
    """What the profile figure draws. The page keeps it, so that renaming can draw it again."""

    names: list[Any]
    shares: list[float]
    profiles: list[Profile]


@dataclass(frozen=True)
class Scene:
    fitted: Result
    assignment: Assignment
    #: The explanation and the imputation, if the caller has computed them already.
    explained: Explanation | None = None
    imputed: Imputation | None = None
    #: What figures call the clusters, if not by their names.
    tags: list[Any] | None = None

    @property
    def table(self) -> Table:
        return self.assignment.reading.table

    @property
    def names(self) -> list[Any]:
        return self.tags or self.fitted.cluster_names

    @cached_property
    def sample(self) -> Sample:
        """The rows behind histograms and means. It has no gross outlier to flatten a figure."""
        return Sample.of(self.fitted, self.assignment.reading, self.assignment.posterior)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """The model's columns by name, in the table's order."""
        return ordered(self.assignment.reading, self.fitted.schema.used)

    @cached_property
    def weights(self) -> Floats:
        return given_weights(self.fitted, self.assignment.reading)

    @property
    def weighted(self) -> bool:
        return bool(self.fitted.summary.weight_kind) and of_the_fit(self.fitted, self.table)

    @property
    def shares(self) -> Floats:
        """Each cluster's share of the rows, or of their weight, (K,)."""
        sizes = np.bincount(self.assignment.labels, self.weights, len(self.names))
        return sizes / sizes.sum()

    @cached_property
    def census(self) -> Census:
        rows = self.assignment
        return Census.of(rows.reading, rows.labels, self.weights, rows.outliers)

    def profile(self, name: str) -> Profile:
        profiles, j = self.explanation.profiles, self.explanation.columns.index(name)
        differences, power = profiles.differences[:, j].tolist(), self.explanation.column_power[j]
        if self.variables[name].sketch():
            texts, overall = [f"{difference:+z.1f} SD" for difference in differences], ""
        else:
            write = share_text if name in profiles.levels else number_format(self.table, name)
            means = self.census.totals(name).means[:, profiles.levels.get(name, 0)]
            *texts, overall = ("" if np.isnan(mean) else write(mean) for mean in means)
        return Profile(profiles.headings[j], float(power), differences, texts, overall)

    def chart(self, columns: Sequence[str]) -> Chart:
        shares = np.divide(self.assignment.tally().sizes, self.table.n_rows).tolist()
        return Chart(self.fitted.cluster_names, shares, list(map(self.profile, columns)))

    def sampled(self, name: str) -> Cells:
        return self.variables[name].cells.take(self.sample.rows)

    @cached_property
    def explanation(self) -> Explanation:
        rows = self.assignment
        return self.explained or explain(
            self.fitted, rows.reading, rows.posterior, outliers=rows.outliers
        )

    @cached_property
    def ranked(self) -> list[str]:
        """The columns, those that best tell the clusters apart first."""
        return [self.explanation.columns[j] for j in self.explanation.ranking]

    @cached_property
    def imputation(self) -> Imputation:
        if self.table.arranged:
            raise InputError("Filled cells are not drawn for subjects, predictors or adjustments.")
        return self.imputed or impute(self.fitted, self.assignment.reading)

    def columns(self, given: Any) -> list[str]:
        """Columns of the model, given by name or by position in the table."""
        names = column_names(self.table, given)
        if absent := [name for name in names if name not in self.variables]:
            reason = reasons(self.fitted.summary.left_out).get(absent[0], "not in the fitted table")
            raise InputError(f'Column "{absent[0]}" is not in the model ({reason}). Name another.')
        return names

    @cached_property
    def drawn(self) -> Ints:
        """The rows drawn one by one: at random, but so that small clusters still show."""
        rows, labels = self.sample.rows, self.assignment.labels
        least = min(_DRAWN_A_CLUSTER, _DRAWN_ROWS // len(self.names))
        wanted = np.maximum(np.bincount(labels) * _DRAWN_ROWS / len(labels), least)
        chances = wanted[labels[rows]] / np.bincount(labels[rows])[labels[rows]]
        return rows[fixed_draws().random(len(rows)) < chances]

    @cached_property
    def projection(self) -> Projection:
        rows = self.assignment
        return project(self.fitted, rows.reading, rows.posterior, rows=self.drawn)

    def uncertain(self, rows: Ints | slice = slice(None)) -> Bools:
        return self.assignment.posterior[rows].max(axis=1) < SURE


def spread(items: Sequence[Any] | Ints, count: int) -> Any:
    """At most `count` of the items, evenly spaced."""
    return items[:: -(-len(items) // count) or 1]
