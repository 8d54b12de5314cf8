"""What a model says of each incomplete cell: an estimate, or a draw."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from mixtura.analysis.rows import subset, variables
from mixtura.arrays import Bools, Floats, Ints
from mixtura.columns.dependencies import values_at
from mixtura.engine.data import Tile
from mixtura.engine.prediction import Reading
from mixtura.families.conditional import Estimate, NumberEstimate
from mixtura.table import Cells, Numbers
from mixtura.table.spelling import number_text

Returned = TypeVar("Returned")

#: A cell is absurd, and no mere long tail, at these odds: 21 standard deviations, if normal.
_ABSURD = 1e100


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

    def _as_text(self) -> Self:
        """For numbers that are levels to the model, as a score deduced from its total is."""
        texts = np.array([number_text(value) for value in self.values.tolist()], dtype=object)
        return replace(
            self, values=texts, probability=np.where(self.lower == self.upper, 1, np.nan)
        )

    def take(self, cells: Ints | Bools) -> Self:
        return type(self)(*(array[cells] for array in vars(self).values()))


def gathered(pieces: Sequence[tuple[str, Fill]]) -> dict[str, Fill]:
    """Each column's pieces as one, for the columns that have any cell."""
    parts: dict[str, list[Fill]] = {}
    for name, fill in pieces:
        if len(fill.rows):
            parts.setdefault(name, []).append(fill)
    return {name: Fill.joined(own) for name, own in parts.items()}


def estimates(reading: Reading, level: float) -> dict[str, Fill]:
    """Each incomplete cell's estimate, with an interval unless `level` is 0."""
    return gathered(map_estimates(reading, level, lambda name, *each: (name, _as_fill(*each))))


def map_estimates(
    reading: Reading, level: float, use: Callable[[str, Ints, Estimate], Returned]
) -> list[Returned]:
    """Pass a column's name, rows and estimate to `use`, a tile at a time."""

    def estimate(tile: Tile, rows: Ints, posterior: Floats) -> Iterator[Returned]:
        for (block, parameters), cells in zip(reading.model.parts(), tile.cells, strict=True):
            if not any(each.incomplete.any() for each in cells):
                continue
            for column, law in zip(
                block.columns, block.conditionals(parameters, cells), strict=True
            ):
                if len(law.rows):
                    yield use(column.name, rows[law.rows], law.estimate(posterior[law.rows], level))

    return _over_incomplete_rows(reading, estimate)


def draws(reading: Reading, key: tuple[int, ...]) -> dict[str, Fill]:
    """One joint draw of each row's cluster and incomplete cells."""

    def draw(tile: Tile, rows: Ints, posterior: Floats) -> Iterator[tuple[str, Fill]]:
        rng = np.random.default_rng((*key, tile.first))
        cdf = posterior.cumsum(axis=1)
        labels = (cdf < (1 - rng.random((len(cdf), 1))) * cdf[:, -1:]).sum(axis=1)
        for (block, parameters), cells in zip(reading.model.parts(), tile.cells, strict=True):
            if not any(each.incomplete.any() for each in cells):
                continue
            drawn = block.draw(parameters, cells, labels, rng)
            for column, old, new in zip(block.columns, cells, drawn, strict=True):
                own = np.flatnonzero(old.incomplete)
                yield column.name, Fill.bare(rows[own], values_at(new, own))

    return gathered(_over_incomplete_rows(reading, draw))


def _as_fill(rows: Ints, estimate: Estimate) -> Fill:
    if isinstance(estimate, NumberEstimate):
        return replace(Fill.bare(rows, estimate.values), lower=estimate.lower, upper=estimate.upper)
    texts = np.array(estimate.values, dtype=object)
    return replace(Fill.bare(rows, texts), probability=estimate.probability)


def _over_incomplete_rows(
    reading: Reading, work: Callable[[Tile, Ints, Floats], Iterator[Returned]]
) -> list[Returned]:
    """Give `work` each tile of such rows, with their places in the table and their posteriors."""
    holed = np.zeros(reading.table.n_rows, dtype=bool)
    for variable in variables(reading):
        holed |= variable.cells.incomplete
    if not len(rows := np.flatnonzero(holed)):
        return []
    part = _without_absurd_cells(subset(reading, rows))

    def apply(tile: Tile) -> list[Returned]:
        # The posterior lies in a buffer that the thread will use again.
        return list(work(tile, rows[tile.rows], part.evaluate(tile)[0].copy()))

    return [result for results in part.map(apply) for result in results]


def _without_absurd_cells(reading: Reading) -> Reading:
    """A 99999 among values near 20 would carry its row's other cells away by regression."""
    if not len(far := np.flatnonzero(reading.outliers(_ABSURD))):
        return reading
    suspects = subset(reading, far)
    absurd = {
        each.column.name: far[each.alone(suspects).outliers(_ABSURD)]
        for each in variables(suspects)
    }

    def cleaned(name: str, cells: Cells) -> Cells:
        hidden = np.zeros(len(cells), dtype=bool)
        hidden[absurd[name]] = True
        return cells.without(hidden & ~cells.incomplete) if hidden.any() else cells

    cells = [
        [cleaned(column.name, each) for column, each in zip(block.columns, own, strict=True)]
        for block, own in zip(reading.model.blocks, reading.cells, strict=True)
    ]
    return replace(reading, cells=cells)


def completed_numbers(reading: Reading) -> dict[str, Floats]:
    """The numeric columns, with conditional means in their incomplete cells."""
    fills, numbers = estimates(reading, 0), {}
    for column, cells, *_ in variables(reading):
        if isinstance(cells, Numbers):
            numbers[column.name] = cells.values.copy()
            if fill := fills.get(column.name):
                holes = fill.take(cells.incomplete[fill.rows])
                numbers[column.name][holes.rows] = holes.values
    return numbers
