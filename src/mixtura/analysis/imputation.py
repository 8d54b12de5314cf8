"""A table with its missing, interval and set-valued cells filled in."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from mixtura.analysis import filling
from mixtura.analysis.deduction import as_asked, deduce, narrowed, not_asked, reconciled
from mixtura.analysis.filling import Fill, filled_table, gathered
from mixtura.analysis.rows import variables
from mixtura.arrays import Floats, Ints
from mixtura.columns.dependencies import Dependency, find_dependencies
from mixtura.columns.domains import Domain
from mixtura.columns.plain_cells import plain_cells, sample_of, values_at
from mixtura.columns.regularities import find_regularities
from mixtura.engine.prediction import Reading
from mixtura.ensemble.ensemble import Ensemble
from mixtura.errors import InputError
from mixtura.families.conditional import Estimate, LevelEstimate
from mixtura.families.numeric import bounds_of
from mixtura.findings import Finding
from mixtura.result.fitted import Result
from mixtura.table import Numbers, Table, typed
from mixtura.table.spelling import counted, plural, quoted

Rules = Mapping[str, Mapping[str, Any]]

#: Among more rows, what a sample keeps is checked again on those that are filled.
_ROWS_FOR_REGULARITIES = 20_000
_CELLS = pl.Schema(
    {"row": pl.Int64, "column": pl.String, "value": pl.String}
    | dict.fromkeys(("lower", "upper", "probability"), pl.Float64)
)
_LEVELS = pl.Schema(
    {"row": pl.Int64, "column": pl.String, "level": pl.String, "probability": pl.Float64}
)


@dataclass(frozen=True)
class Imputation:
    """
    Attributes
    ----------
    fills : {column: Fill}
        The `rows` (from 0), `values`, `lower`, `upper` and `probability` of the filled cells.
    table : Table
        The filled table: `.original()` in the input's notation, `.native()` as the caller's frame.
    """

    fills: dict[str, Fill]
    #: The table as it was given, and the rows as the model read them.
    source: Table
    reading: Reading
    #: How the model's columns were read at the fit.
    rules: Rules
    ensemble: Ensemble | None

    @cached_property
    def table(self) -> Table:
        return filled_table(self.source, self.fills)

    @property
    def n_cells(self) -> int:
        return sum(len(fill.rows) for fill in self.fills.values())

    def frame(self) -> pl.DataFrame:
        """A line for each filled cell: row (from 1), column, value, lower, upper, probability.

        `value` is text, since columns differ in type; so are the limits if a date was filled.
        """
        rules = self.source.rules(self.fills.keys() - self.rules.keys()) | dict(self.rules)
        parts = [_lines(name, fill, rules) for name, fill in self.fills.items()]
        lines = pl.concat([_CELLS.to_frame(), *parts], how="vertical_relaxed")
        return lines.sort("row", maintain_order=True)

    def probabilities(self, column: str | None = None) -> pl.DataFrame:
        """For the filled cells of one or all categorical columns, the levels that they may hide:
        row (from 1), column, level, probability."""
        wanted = self.fills if column is None else {self.source.require(column)} & set(self.fills)

        def lines(name: str, rows: Ints, estimate: Estimate) -> pl.DataFrame:
            if name not in wanted or not isinstance(estimate, LevelEstimate):
                return _LEVELS.to_frame()
            chances = estimate.probabilities * np.isin(rows, self.fills[name].rows)[:, None]
            cells, codes = np.nonzero(chances)
            levels = pl.Series(estimate.levels).gather(codes)
            columns = rows[cells] + 1, pl.repeat(name, len(cells), eager=True), levels
            return pl.DataFrame([*columns, chances[cells, codes]], _LEVELS, orient="col")

        parts = filling.map_estimates(self.reading, 0, self.ensemble, lines)
        return pl.concat([_LEVELS.to_frame(), *parts]).sort("row", maintain_order=True)

    def unfilled(self) -> dict[str, int]:
        """The columns that keep incomplete cells, with how many."""
        modelled = {column.name for column in self.reading.model.columns}
        written = self.table.as_written()
        counts = {
            name: int(plain_cells(written, name).incomplete.sum())
            for name in self.source.given
            if name not in modelled or "gate" in self.source.amendments(name)
        }
        return {name: count for name, count in counts.items() if count}

    def findings(self) -> list[Finding]:
        """Which cells are left unfilled, and why."""
        counts, notices = self.unfilled(), []
        unasked = [name for name in counts if not_asked(self.table, name).any()]
        outside = [name for name in counts if name not in unasked]
        for names, why in (
            (outside, "which the model leaves out"),
            (unasked, "where not applicable"),
        ):
            if names:
                columns = counted("column", list(map(quoted, names)))
                cells = plural(sum(counts[name] for name in names), "cell")
                text = f"Cells stay unfilled in {columns}, {why}: {cells}."
                notices.append(
                    Finding.of("unfilled", text, column=names[0], others=tuple(names[1:]))
                )
        return notices


def has_incomplete(reading: Reading) -> bool:
    """Whether a column of the model has a cell to fill."""
    reading = reading.by_visit()
    written = reading.table.as_written()
    return bool(_from_other_visits(reading)) or any(
        len(rows)
        and (
            "skipped" not in reading.table.amendments(n) or plain_cells(written, n).incomplete.any()
        )
        for n, rows in _open_rows(reading)
    )


def impute(
    fitted: Result,
    reading: Reading,
    level: float | None = 0.95,
    dependencies: Sequence[Dependency] | None = None,
) -> Imputation:
    """Fill each incomplete cell from its distribution given the rest of its row.

    Numbers get their mean, and an interval unless `level` is None. Other cells
    get their most probable value. `dependencies` are by default those of `dependencies_of`.
    """
    tails = 0 if level is None else checked_level(level)
    dependencies = dependencies_of(fitted, reading.table) if dependencies is None else dependencies
    return complete(
        fitted, reading, dependencies, lambda rows: filling.estimates(rows, tails, fitted.ensemble)
    )


def checked_level(level: Any) -> float:
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise InputError(f"The level must lie between 0 and 1, such as 0.95, and {level} does not.")
    return float(level)


def dependencies_of(fitted: Result, table: Table) -> list[Dependency]:
    """What holds among the columns: in the rows of the fit, or else in this table."""
    table = (fitted.training.table if fitted.training else table).as_given()
    used = [name for name in fitted.schema.used if name in table.given]
    found = find_dependencies(table, fitted.summary.left_out)
    return found + find_regularities(sample_of(table, _ROWS_FOR_REGULARITIES), used)


def complete(
    fitted: Result,
    reading: Reading,
    dependencies: Sequence[Dependency],
    guess: Callable[[Reading], dict[str, Fill]],
    drawn: bool = False,
) -> Imputation:
    """Deduce what the dependencies settle, `guess` the model's cells, deduce what
    follows, and reconcile the guesses with the dependencies.

    The guesses are estimates, unless they are `drawn`.
    """
    reading, rules = reading.by_visit(), fitted.schema.rules
    source, arranged = reading.table.as_given(), reading.table.arranged
    known = fitted.training.table.as_given() if fitted.training else source

    def domain(name: str) -> Domain:
        stored = fitted.schema.domains.get(name)
        return Domain(*stored) if stored else Domain.of(known, name)._replace(low=None, high=None)

    def plausible(name: str, fill: Fill) -> Fill:
        if not (fill.numeric and name in fitted.schema.domains):
            return fill
        values = (domain(name).possible if drawn else domain(name).plausible)(fill.values)
        lower, upper = map(domain(name).possible, (fill.lower, fill.upper))
        return replace(fill, values=values, lower=lower, upper=upper)

    def deduced(table: Table, from_guesses: bool = False) -> Iterator[tuple[str, Fill]]:
        for name, fill in deduce(dependencies, table).items():
            # What follows from guesses is a guess, of a doubt that is not known.
            fill = plausible(name, Fill.bare(fill.rows, fill.values)) if from_guesses else fill
            numbers = fill.numeric and isinstance(plain_cells(table, name), Numbers)
            yield name, _valid(fill, table.numbers(name), domain(name)) if numbers else fill

    def allowed(name: str, rows: Ints, values: Floats) -> Floats:
        return _valid(Fill.bare(rows, values), source.numbers(name), domain(name)).values

    exact = dict(deduced(source)) | _from_other_visits(reading)
    if exact:
        table = fitted.schema.arranged(filled_table(source, exact)).by_visit()
        again = Reading.of(reading.model, table, reading.threads)
        reading = replace(reading, table=again.table, cells=again.cells, rejected=again.rejected)
    shifts = arranged.shifts if arranged else {}
    reading = as_written = reading if shifts else narrowed(reading, dependencies)
    if arranged and shifts:
        table = reading.table.as_given().arrange(replace(arranged, shifts={}))
        as_written = Reading.of(reading.model, table, reading.threads)
    guessed = {
        name: plausible(name, fill.shifted(shifts[name]) if name in shifts else fill)
        for name, fill in guess(reading).items()
    }
    fills = gathered([*exact.items(), *_tidied(as_written, guessed, domain)])
    gates = (source.amendments(name).get("gate", ())[:1] for name in fills)
    if related := {*dependency.names for dependency in dependencies}.union(*gates):
        fills = reconciled(dependencies, source, fills, exact, allowed)
        partly = filled_table(source, {name: fills[name] for name in related & fills.keys()})
        following = deduced(partly, from_guesses=True)
        fills = as_asked(source, partly, gathered([*fills.items(), *following]))
        fills = reconciled(dependencies, source, fills, exact, allowed)
    in_order = {name: fills[name] for name in source.given if name in fills}
    return Imputation(in_order, source, reading, rules, fitted.ensemble)


def _from_other_visits(reading: Reading) -> dict[str, Fill]:
    """Blanks in columns that are constant within a subject, where another of its rows is known."""
    fills, table = {}, reading.table
    for column in reading.model.columns if table.arranged and table.arranged.subject else ():
        cells = plain_cells(table, column.name)
        blank = plain_cells(table.as_given(), column.name).missing
        if len(rows := np.flatnonzero(blank & ~cells.incomplete)):
            fills[column.name] = Fill.bare(rows, values_at(cells, rows)).certain()
    return fills


def _open_rows(reading: Reading) -> Iterator[tuple[str, Ints]]:
    """Each column's cells that are incomplete as written. Those that the model rejects are not,
    and nor are far visits."""
    far = reading.table.arranged.far_cells if reading.table.arranged else {}
    for column, cells, *_ in variables(reading):
        written = reading.table.numbers(column.name) if isinstance(cells, Numbers) else cells
        rows = np.flatnonzero(written.incomplete & np.logical_not(far.get(column.name, False)))
        yield column.name, np.setdiff1d(rows, reading.rejected.get(column.name, rows[:0]), True)


def _tidied(
    reading: Reading, guessed: Mapping[str, Fill], domain: Callable[[str], Domain]
) -> Iterator[tuple[str, Fill]]:
    """The guesses for the open cells alone, in values that their columns can hold."""
    for (_, cells, *_), (name, rows) in zip(variables(reading), _open_rows(reading), strict=True):
        if fill := guessed.get(name):
            fill = fill.take(np.isin(fill.rows, rows))
            if isinstance(cells, Numbers):
                fill = _valid(fill, cells, domain(name))
            yield name, fill
        if isinstance(cells, Numbers):
            # An interval may leave a single value, as "<1" does for a count.
            settled = rows[~cells.incomplete[rows]]
            yield name, Fill.bare(settled, cells.values[settled]).certain()


def _valid(fill: Fill, cells: Numbers, domain: Domain) -> Fill:
    """A long tail can carry a mean beyond its own interval, which then reaches out to it."""
    limits = [limit[:, 0] for limit in bounds_of(cells, fill.rows)]
    values, low, high = (
        domain.kept(array, *limits) for array in (fill.values, fill.lower, fill.upper)
    )
    return replace(
        fill, values=values, lower=np.minimum(low, values), upper=np.maximum(high, values)
    )


def _lines(name: str, fill: Fill, rules: Rules) -> pl.DataFrame:
    def spelled(numbers: Floats) -> pl.Series:
        series = typed(name, Numbers(numbers), rules)
        return series.dt.to_string("iso") if series.dtype.is_temporal() else series

    values = spelled(fill.values) if fill.numeric else pl.Series(fill.values.tolist())
    return pl.select(
        row=pl.Series(fill.rows + 1),
        column=pl.lit(name),
        value=values.cast(pl.String),
        lower=spelled(fill.lower) if fill.numeric else pl.lit(None, pl.Float64),
        upper=spelled(fill.upper) if fill.numeric else pl.lit(None, pl.Float64),
        probability=pl.Series(fill.probability, nan_to_null=True),
    )
