"""What a model says of each incomplete cell: an estimate, or a draw."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mixtura.analysis.rows import subset, variables
from mixtura.arrays import Bools, Floats, Ints
from mixtura.columns.plain_cells import values_at
from mixtura.compute.threads import single_threaded_blas, thread_map
from mixtura.engine.prediction import Reading
from mixtura.ensemble.ensemble import Ensemble
from mixtura.ensemble.laws import pick
from mixtura.families.base import Block
from mixtura.families.conditional import Estimate, NumberEstimate
from mixtura.table import Cells, Numbers, Table
from mixtura.table.arranged import Shift
from mixtura.table.spelling import number_text

#: A cell is absurd, and no mere long tail, at these odds: 21 standard deviations, if normal.
_ABSURD = 1e100
#: An ensemble holds several numbers for each of their missing cells and each of its components.
_ROWS_AT_A_TIME = 2048
#: That many rows suit an ensemble of this size, in components times columns. A smaller one takes
#: more rows in proportion, because on short arrays most of the time goes to Python.
_USUAL_SIZE = 4000
#: It takes at most this multiple of them.
_MOST_TIMES = 12


@dataclass(frozen=True)
class Fill:
    """The filled cells of one column. Every field has an item a cell, NaN where it has no sense."""

    rows: Ints  #: from 0
    values: NDArray[Any]  #: numbers, or text
    lower: Floats
    upper: Floats
    probability: Floats

    @classmethod
    def bare(cls, rows: Ints, values: NDArray[Any]) -> Self:
        unknown = np.full(len(rows), np.nan)
        return cls(rows, values, unknown, unknown, unknown)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if not all(part.numeric for part in parts):
            parts = [part._as_text() if part.numeric else part for part in parts]
        arrays = zip(*(vars(part).values() for part in parts), strict=True)
        whole = cls(*map(np.concatenate, arrays))
        return whole.take(np.argsort(whole.rows, kind="stable"))

    @property
    def numeric(self) -> bool:
        return self.values.dtype != object

    def certain(self) -> Self:
        if self.numeric:
            return replace(self, lower=self.values, upper=self.values)
        return replace(self, probability=np.ones(len(self.rows)))

    def shifted(self, shift: Shift) -> Self:
        values, lower, upper = shift.added(
            np.array([self.values, self.lower, self.upper]), self.rows
        )
        return replace(self, values=values, lower=lower, upper=upper)

    def _as_text(self) -> Self:
        """For numbers that are levels to the model, as a score deduced from its total is."""
        texts = np.array([number_text(value) for value in self.values.tolist()], dtype=object)
        return replace(
            self, values=texts, probability=np.where(self.lower == self.upper, 1, np.nan)
        )

    def overwritten(self, rows: Ints, values: NDArray[Any]) -> Self:
        """With other values in some of its rows. Their intervals reach out to them."""
        new, changed = self.bare(rows, values), self.values.copy()
        changed[self.rows.searchsorted(rows)] = (
            new if self.numeric or not new.numeric else new._as_text()
        ).values
        if not self.numeric:
            return replace(
                self,
                values=changed,
                probability=np.where(changed == self.values, self.probability, np.nan),
            )
        lower, upper = np.minimum(self.lower, changed), np.maximum(self.upper, changed)
        return replace(self, values=changed, lower=lower, upper=upper)

    def take(self, cells: Ints | Bools) -> Self:
        return type(self)(*(array[cells] for array in vars(self).values()))


def gathered(pieces: Sequence[tuple[str, Fill]]) -> dict[str, Fill]:
    """Each column's pieces as one, for the columns that have any cell."""
    parts: dict[str, list[Fill]] = {}
    for name, fill in pieces:
        if len(fill.rows):
            parts.setdefault(name, []).append(fill)
    return {name: Fill.joined(fills) for name, fills in parts.items()}


def filled_table(table: Table, fills: Mapping[str, Fill]) -> Table:
    return table.filled({name: (fill.rows, fill.values) for name, fill in fills.items()})


def estimates(reading: Reading, level: float, ensemble: Ensemble | None = None) -> dict[str, Fill]:
    """Each incomplete cell's estimate, with an interval unless `level` is 0."""
    found = map_estimates(reading, level, ensemble, lambda name, *rest: (name, _as_fill(*rest)))
    return gathered(found)


def map_estimates[Returned](
    reading: Reading,
    level: float,
    ensemble: Ensemble | None,
    use: Callable[[str, Ints, Estimate], Returned],
) -> list[Returned]:
    """Pass a column's name, rows and estimate to `use`, a few thousand rows at a time. They come
    from the ensemble for the columns that it covers, and otherwise from the model."""

    def estimate(part: Reading, rows: Ints) -> Iterator[Returned]:
        for name, some, found in (
            ensemble.estimates(ensemble.cells_of(part), level) if ensemble else ()
        ):
            yield use(name, rows[some], found)
        for block, parameters, cells, wanted, posterior in _left_to_the_model(part, ensemble):
            for j, law in enumerate(block.conditionals(parameters, cells)):
                if j in wanted:
                    found = law.estimate(posterior[law.rows], level)
                    yield use(block.columns[j].name, rows[law.rows], found)

    times = np.clip(_USUAL_SIZE // ensemble.size, 1, _MOST_TIMES) if ensemble else 1
    return _over_incomplete_rows(reading, estimate, int(times) * _ROWS_AT_A_TIME)


def draws(
    reading: Reading, key: tuple[int, ...], ensemble: Ensemble | None = None
) -> dict[str, Fill]:
    """One joint draw of each row's incomplete cells."""

    def draw(part: Reading, rows: Ints) -> Iterator[tuple[str, Fill]]:
        rng, labels = np.random.default_rng((*key, rows[0])), None
        drawn = ensemble.draw(ensemble.cells_of(part), rng) if ensemble else {}
        # A subject's rows share their cluster, and their cells in the columns that do not vary.
        leaders, arranged = np.arange(len(rows)), part.table.arranged
        if arranged:
            _, firsts, owners = np.unique(arranged.grouping.owners[rows], True, True)
            leaders = firsts[owners]
        for block, parameters, cells, wanted, posterior in _left_to_the_model(part, ensemble):
            labels = pick(posterior, rng)[leaders] if labels is None else labels
            completed = block.draw(parameters, cells, labels, rng)
            drawn |= {block.columns[j].name: completed[j] for j in wanted}
        for name, given in part.named_cells():
            if len(some := np.flatnonzero(given.incomplete)):
                sources = leaders[some] if arranged and name not in arranged.varying else some
                yield name, Fill.bare(rows[some], values_at(drawn[name], sources))

    return gathered(_over_incomplete_rows(reading, draw, _ROWS_AT_A_TIME))


def _left_to_the_model(
    reading: Reading, ensemble: Ensemble | None
) -> Iterator[tuple[Block[Any, Any], Any, list[Cells], list[int], Floats]]:
    """Each block that has cells to fill: its parameters, its cells, the places of the columns that
    the ensemble does not cover, and the rows' posteriors, (n, G)."""
    covered, posterior = {coding.name for coding in ensemble.codings} if ensemble else set(), None
    for (block, parameters), cells in zip(reading.model.parts(), reading.cells, strict=True):
        others = (j for j, column in enumerate(block.columns) if column.name not in covered)
        if wanted := [j for j in others if cells[j].incomplete.any()]:
            if posterior is None:
                posterior = np.vstack(reading.map(lambda tile: reading.evaluate(tile)[0].copy()))
            yield block, parameters, cells, wanted, posterior


def _as_fill(rows: Ints, estimate: Estimate) -> Fill:
    if isinstance(estimate, NumberEstimate):
        return replace(Fill.bare(rows, estimate.values), lower=estimate.lower, upper=estimate.upper)
    texts = np.array(estimate.values, dtype=object)
    return replace(Fill.bare(rows, texts), probability=estimate.probability)


def _over_incomplete_rows[Returned](
    reading: Reading, work: Callable[[Reading, Ints], Iterator[Returned]], length: int
) -> list[Returned]:
    """Give `work` so many such rows at a time, with their places in the table."""
    incomplete = np.zeros(reading.table.n_rows, dtype=bool)
    for _, cells in reading.named_cells():
        incomplete |= cells.incomplete
    rows = np.flatnonzero(incomplete)

    def apply(first: int) -> list[Returned]:
        some = rows[first : first + length]
        with np.errstate(all="ignore"):
            return list(work(_without_absurd_cells(subset(reading, some)), some))

    with single_threaded_blas():
        parts = thread_map(apply, range(0, len(rows), length), reading.threads)
    return [*results for results in parts]


def _without_absurd_cells(reading: Reading) -> Reading:
    """A 99999 among values near 20 would carry its row's other cells away by regression."""
    if not len(far := np.flatnonzero(reading.outliers(_ABSURD))):
        return reading
    suspects = subset(reading, far)
    absurd = {
        variable.column.name: far[variable.alone(suspects).outliers(_ABSURD)]
        for variable in variables(suspects)
    }

    def cleaned(name: str, cells: Cells) -> Cells:
        hidden = np.zeros(len(cells), dtype=bool)
        hidden[absurd[name]] = True
        return cells.without(hidden & ~cells.incomplete) if hidden.any() else cells

    cells = [
        [cleaned(column.name, cells) for column, cells in zip(block.columns, part, strict=True)]
        for block, part in zip(reading.model.blocks, reading.cells, strict=True)
    ]
    return replace(reading, cells=cells)


def completed_numbers(reading: Reading) -> dict[str, Floats]:
    """The numeric columns, with conditional means in their incomplete cells."""
    fills, numbers = estimates(reading, 0), {}
    for column, cells, *_ in variables(reading):
        if isinstance(cells, Numbers):
            numbers[column.name] = cells.values.copy()
            if fill := fills.get(column.name):
                missing = fill.take(cells.incomplete[fill.rows])
                numbers[column.name][missing.rows] = missing.values
    return numbers
