"""How a model's rows make subjects, and which columns its means depend on. It is stored with the
model, and arranges the rows of the fit and new rows alike."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from mixtura.arrays import Floats, numbered_as_met
from mixtura.columns.far_visits import VisitFence
from mixtura.columns.visit_times import times_of
from mixtura.engine.logit import Design
from mixtura.errors import InputError
from mixtura.families.categorical import Categorical
from mixtura.families.regression.logarithms import Logarithms, entered
from mixtura.table import Table
from mixtura.table.arranged import Arranged, Axis, Grouping, Shift
from mixtura.table.numerals import all_whole
from mixtura.table.spelling import listed, quoted


def grouping_of(table: Table, subject: str | None) -> Grouping:
    """A row whose subject is blank stands alone."""
    rows = np.arange(table.n_rows)
    if subject is None:
        return Grouping(rows)
    # As names, 1.1 and 1.10 differ.
    pointed = table.kind(subject) == "number" and not all_whole(table.numbers(subject).values)
    cells = table.texts(subject) if pointed else table.categories(subject)
    return Grouping(numbered_as_met(np.where(cells.incomplete, -1 - rows, cells.codes)))


def since_first(times: Floats, grouping: Grouping) -> Floats:
    return times - np.fmin.reduceat(times[grouping.order], grouping.starts)[grouping.owners]


@dataclass(frozen=True)
class Time:
    column: str
    axis: Axis
    #: What is taken off the column first; None for the time of the subject's first visit.
    origin: float | None
    #: If the column holds labels, the words beside their numbers.
    unit: str | None = None

    def scaled(self, table: Table, grouping: Grouping) -> Floats:
        times = times_of(table, self.column, self.unit)
        times = since_first(times, grouping) if self.origin is None else times - self.origin
        return self.axis.scaled(times)


@dataclass(frozen=True)
class Effect:
    """The slopes of a column on the scaled terms, or of its logarithm; and their errors."""

    slopes: list[float]
    errors: list[float]
    logged: bool
    logs: Logarithms = ()

    def amounts(self, terms: Floats) -> Floats:
        """What the scaled terms, (n, p), add. One that has no logarithm counts as average."""
        return np.nan_to_num(entered(terms, self.logs)) @ self.slopes


@dataclass(frozen=True)
class Arrangement:
    """See `Arranged` for the fields that it shares."""

    subject: str | None
    varying: tuple[str, ...]
    regressed: tuple[str, ...]
    #: Values of the time and the terms that count as blank.
    far_values: dict[str, list[float]] = field(default_factory=dict)
    time: Time | None = None
    #: The terms of the predictors, and then of the columns that are adjusted for.
    design: Design | None = None
    n_shared: int = 0
    #: Columns that are adjusted before the fit.
    slopes: dict[str, Effect] = field(default_factory=dict)
    #: The tests by which a response's far visits count as blank.
    fences: dict[str, VisitFence] = field(default_factory=dict)

    def __post_init__(self) -> None:
        n_terms = len(self.axes)
        for name, fence in self.fences.items():
            if name not in self.regressed or len(fence.course) != 1 + fence.degree + n_terms:
                raise ValueError(f'the test for far visits of "{name}" does not fit the model')

    @property
    def columns(self) -> list[str]:
        """Those that the means depend on."""
        return [
            *([self.time.column] if self.time else ()),
            *(self.design.columns if self.design else ()),
        ]

    @property
    def axes(self) -> tuple[Axis, ...]:
        terms = self.design.terms if self.design else ()
        return tuple(Axis(term.name, term.centre, term.scale, term.reach) for term in terms)

    @property
    def adjusted_for(self) -> list[str]:
        terms = self.design.terms[-self.n_shared :] if self.design and self.n_shared else ()
        return list(dict.fromkeys(term.column for term in terms))

    def with_slopes(self, slopes: dict[str, Effect]) -> Self:
        regressed = tuple(name for name in self.regressed if name not in slopes)
        return replace(self, regressed=regressed, slopes=slopes)

    def grouped(self, table: Table) -> Arranged:
        """The subjects alone, with no terms yet."""
        names = frozenset(self.varying), frozenset(self.regressed)
        far = {n: np.isin(table.numbers(n).values, found) for n, found in self.far_values.items()}
        return Arranged(self.subject, grouping_of(table, self.subject), *names, far)

    def applied(self, table: Table) -> Table:
        """The table with a row for each subject."""
        arranged = self.grouped(table)
        visits, design = table.arrange(arranged).by_visit(), np.zeros((table.n_rows, 1))
        if self.time:
            design[:, 0] = self.time.scaled(visits, arranged.grouping)
        axes = self.axes
        if self.design:
            self._require_known_levels(visits, self.design)
            terms = self.design.matrix(visits)[:, 1:]
            own = np.isnan(self.design.raw(visits)) & (
                np.arange(len(axes)) < len(axes) - self.n_shared
            )
            design = np.hstack([design, np.where(own, np.nan, terms)])
        shifts = {
            name: Shift(effect.amounts(design[:, 1:]), effect.logged)
            for name, effect in self.slopes.items()
        }
        time = self.time.axis if self.time else None
        arranged = replace(
            arranged, time=time, terms=axes, n_shared=self.n_shared, design=design, shifts=shifts
        )
        return self.fenced(table.arrange(arranged))

    def with_fences(self, table: Table, names: Collection[str]) -> Self:
        """With a test for the far visits of these responses, from the arranged table."""
        arranged, given = table.arranged, table.as_given()
        assert arranged is not None
        numeric = (name for name in names if given.kind(name) == "number")
        fences = {name: VisitFence.around(arranged, given.numbers(name)) for name in numeric}
        return replace(self, fences={name: fence for name, fence in fences.items() if fence})

    def fenced(self, table: Table) -> Table:
        """The arranged table, in which the far visits count as blank."""
        arranged, given = table.arranged, table.as_given()
        assert arranged is not None
        far = {name: fence(arranged, given.numbers(name)) for name, fence in self.fences.items()}
        if not (far := {name: cells for name, cells in far.items() if cells.any()}):
            return table
        return given.arrange(replace(arranged, far_cells={**arranged.far_cells, **far}))

    @staticmethod
    def _require_known_levels(table: Table, design: Design) -> None:
        for name, levels in design.levels.items():
            for row in Categorical(name, levels).read(table)[1][:1].tolist():
                level, known = quoted(table.text(row, name)), listed(map(quoted, levels))
                raise InputError(
                    f"{table.where(row, name)}: the fit had no {name} {level}, so the model does "
                    f"not know its effect. It knows {known}. Fit again with the new rows among "
                    "the old.",
                    kind="new_level",
                    **table.place(row, name),
                )
