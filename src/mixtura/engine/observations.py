"""The rows to fit, with their weights and known labels."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Protocol, Self

import numpy as np
import polars as pl

from mixtura.arrays import Bools, Floats, Ints, Rows
from mixtura.compute.threads import thread_map
from mixtura.engine.data import Data, Known, LocalData, Tile, make_tile, spans
from mixtura.errors import InputError
from mixtura.families.base import Block, Column
from mixtura.table import MAX_LEVELS, Table
from mixtura.table.cells import Cells, Numbers
from mixtura.table.partitions import sample_positions

#: Rows on which columns are judged, and on which candidates meet before they see all rows.
DIGEST_ROWS = 25_000

#: Picks rows. It must pickle.
type Predicate = Callable[["Observations"], Bools]


def any_of(predicates: Sequence[Predicate]) -> Predicate:
    return partial(_any_of, tuple(predicates))


def _any_of(predicates: Sequence[Predicate], rows: Observations) -> Bools:
    picks = (predicate(rows) for predicate in predicates)
    return reduce(np.logical_or, picks, np.zeros(rows.n_rows, dtype=bool))


def sampling_unit(weights: Floats) -> float:
    """What sampling weights are divided by: their mean times Kish's design effect.

    They then sum to the effective number of rows, as do their squares. So a weighted likelihood
    varies about as that of so many plain rows, and criteria and tests can take it for one.
    """
    return float(np.average(weights, weights=weights / weights.max()))


class Source(Protocol):
    """All the rows, wherever they are held. The search sees them only through this."""

    @property
    def n_rows(self) -> int: ...

    def sample(self, size: int, seed: int) -> Observations:
        """The rows at `sample_positions(n_rows, size, seed)` that have weight."""

    def digest(self, seed: int) -> Observations:
        """`DIGEST_ROWS` and the `witnesses`: enough to know each column's levels and support."""

    def matching(self, predicate: Predicate, limit: int) -> Observations:
        """The first rows with weight that the predicate picks."""

    def without(self, predicate: Predicate) -> Source:
        """The same rows, with no weight on those that the predicate picks."""

    def at(self, positions: Ints) -> Observations:
        """Rows by their sorted positions in the whole table."""

    def encode(self, blocks: Sequence[Block[Any, Any]], threads: int) -> Data:
        """Tiles of the rows that have weight."""


@dataclass(frozen=True)
class Observations:
    """Rows in memory."""

    table: Table
    weights: Floats | None = None
    known: Known | None = None
    #: Where these rows stand in the whole table, if they are only some of it.
    places: Ints | None = None
    covariates: Floats | None = None  #: (n, p)

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    @property
    def positions(self) -> Ints:
        return np.arange(self.n_rows) if self.places is None else self.places

    @property
    def row_weights(self) -> Floats:
        return np.ones(self.n_rows) if self.weights is None else self.weights

    @property
    def total_weight(self) -> float:
        return float(self.n_rows if self.weights is None else self.weights.sum())

    def take(self, rows: Ints) -> Self:
        """Those of the given rows, which are sorted, that have weight."""
        rows = rows if self.weights is None else rows[self.weights[rows] > 0]
        if len(rows) == self.n_rows:
            return self
        return type(self)(
            self.table.take(rows),
            None if self.weights is None else self.weights[rows],
            None if self.known is None else self.known.take(rows),
            rows if self.places is None else self.places[rows],
            None if self.covariates is None else self.covariates[rows],
        )

    def sample(self, size: int, seed: int) -> Self:
        return self.take(sample_positions(self.n_rows, size, seed))

    def digest(self, seed: int) -> Self:
        sample = self.sample(DIGEST_ROWS, seed)
        if self.n_rows <= DIGEST_ROWS:
            return sample
        return self.take(np.union1d(sample.positions, self.witnesses(repetitive(sample.table))))

    def witnesses(self, levelled: Collection[str]) -> Ints:
        """The rows that bound each column's numbers, and the first row of each known class and of
        each value in the `levelled` columns."""
        weighted: Rows = slice(None) if self.weights is None else np.flatnonzero(self.weights)
        found = [] if self.known is None else [_first_rows(self.known.codes[weighted])]
        for name in self.table.names:
            cells = _plain_cells(self.table, name, name in levelled)
            if isinstance(cells, Numbers):
                found.append(_bounding_rows(cells.take(weighted)))
            if cells is not None and name in levelled:
                found.append(_first_rows(_keys(cells)[weighted]))
        rows = np.unique(np.concatenate([np.empty(0, dtype=np.intp), *found]))
        return rows if isinstance(weighted, slice) else weighted[rows]

    def matching(self, predicate: Predicate, limit: int) -> Self:
        picked = predicate(self)
        picked = picked if self.weights is None else picked & (self.weights > 0)
        return self.take(np.flatnonzero(picked)[:limit])

    def without(self, predicate: Predicate) -> Self:
        return replace(self, weights=np.where(predicate(self), 0, self.row_weights))

    def at(self, positions: Ints) -> Self:
        return self.take(positions)

    def encode(self, blocks: Sequence[Block[Any, Any]], threads: int) -> LocalData:
        cells = [[self.accepted(column) for column in block.columns] for block in blocks]

        def tile(span: slice) -> Tile:
            rows: Rows = span
            if self.weights is not None and not self.weights[span].all():
                rows = span.start + np.flatnonzero(self.weights[span])
            whole = rows if self.places is None else self.places[rows]
            return make_tile(
                blocks,
                [[column.take(rows) for column in block_cells] for block_cells in cells],
                whole,
                span.start if self.places is None else int(self.places[span.start]),
                None if self.weights is None else self.weights[rows],
                None if self.known is None else self.known.take(rows),
                None if self.covariates is None else self.covariates[rows],
            )

        occupied = [s for s in spans(self.n_rows) if self.weights is None or self.weights[s].any()]
        return LocalData(thread_map(tile, occupied, threads), self.total_weight, threads)

    def accepted(self, column: Column) -> Cells:
        """The column's cells, or an error if a row with weight lies outside its support."""
        cells, outside = column.read(self.table)
        outside = outside if self.weights is None else outside[self.weights[outside] > 0]
        if len(outside):
            row, name = int(outside[0]), column.name
            raise InputError(
                f'{self.table.where(row, name)}: "{self.table.text(row, name)}" is not '
                f"{column.support}. Correct it, or name another family for the column.",
                column=name,
            )
        return cells


def repetitive(sample: Table) -> list[str]:
    """The columns that repeat their values enough to be levels."""
    # Among so many rows drawn at random, any column of up to `MAX_LEVELS` repeats one.
    few = sample.take(sample_positions(sample.n_rows, 1000, 0))

    def n_distinct(rows: Table, name: str) -> int:
        return pl.Series(_keys(_plain_cells(rows, name, True))).n_unique()

    return [
        name
        for name in sample.names
        if n_distinct(few, name) < few.n_rows and n_distinct(sample, name) <= MAX_LEVELS + 1
    ]


def _plain_cells(table: Table, name: str, levels: bool) -> Any:
    """Numbers where they can be read; a column that cannot is refused only if it is so used."""
    if table.kind(name) in ("number", "date"):
        with suppress(InputError):
            return table.numbers(name)
    return table.categories(name) if levels else None


def _keys(cells: Cells) -> Any:
    return cells.values if isinstance(cells, Numbers) else cells.codes


def _first_rows(keys: Any) -> Ints:
    """The first row of each value, for as many values as show that there are too many."""
    return pl.Series(keys).arg_unique().sort().head(MAX_LEVELS + 2).to_numpy().astype(np.intp)


def _bounding_rows(cells: Numbers) -> Ints:
    """The first least, greatest, fractional, zero and interval cell, where there is one."""
    # Most measurements have a fraction in their first rows.
    head = cells.values[:100] if cells.fractional else cells.values
    marks = [head > np.floor(head), *([] if cells.bounds is None else [cells.intervals])]
    return np.array([*cells.landmarks, *(m.argmax() for m in marks if m.any())], dtype=np.intp)
