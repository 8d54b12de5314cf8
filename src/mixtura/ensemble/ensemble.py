"""The ensemble of a whole table: which columns it covers, in which sections, at what cost."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import fastcluster
import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.columns.plain_cells import plain_cells
from mixtura.compute import progress
from mixtura.compute.threads import single_threaded_blas
from mixtura.engine.model import Model
from mixtura.engine.observations import Source
from mixtura.engine.prediction import Reading
from mixtura.ensemble.coding import Coding
from mixtura.ensemble.fitting import fit_section, resampled
from mixtura.ensemble.section import Section
from mixtura.families.base import Column
from mixtura.families.conditional import Estimate
from mixtura.table import Table
from mixtura.table.cells import Categories, Cells, Numbers

#: A column of more levels would cost more than all the others.
_MOST_LEVELS = 30
#: A row costs the cube of its missing coordinates. So more than the first number are cut into
#: sections of the second.
_WIDEST, _SECTION = 110, 64
#: More columns than this keep the file's order, since their correlations would fill the memory.
_MOST_ORDERED = 3000
#: The rows that are fitted: as many as the budget allows, between these.
_FEWEST_ROWS, _MOST_ROWS = 1500, 12_000
#: Budgets in rows × components × coordinates², of which 3e8 take about a second to fit. The fit's
#: grows with the cells to fill. That for filling is reached only by very large tables.
_FOR_A_CELL, _LEAST_FIT, _MOST_FIT, _FILLING = 1e5, 3e7, 4e8, 3e9
_ALL_COMPONENTS, _FEWEST_COMPONENTS = 182, 11
#: Censored cells are drawn from the last fit and fitted again, so many times.
_CENSORED_ROUNDS = 3


def covers(column: Column) -> bool:
    """Whether its cells are numbers, or a few levels."""
    cells = column.blank(0)
    return isinstance(cells, Numbers) or (
        type(cells) is Categories and 1 < len(cells.levels) <= _MOST_LEVELS
    )


@dataclass(frozen=True)
class Ensemble:
    sections: tuple[Section, ...]
    #: The rows that it was fitted to.
    n_rows: int

    @property
    def codings(self) -> list[Coding]:
        return [*section.codings for section in self.sections]

    @property
    def size(self) -> int:
        """Columns times components, over all sections."""
        stacks = ((section, stack) for section in self.sections for stack in section.stacks)
        return sum(len(section.codings) * len(stack.proportions) for section, stack in stacks)

    def cells_of(self, reading: Reading) -> dict[str, Cells]:
        blanks = {coding.name: coding.blank(reading.table.n_rows) for coding in self.codings}
        return blanks | _cells(reading, [*blanks])

    def estimates(
        self, cells: Mapping[str, Cells], level: float
    ) -> Iterator[tuple[str, Ints, Estimate]]:
        for section in self.sections:
            yield from section.estimates([cells[c.name] for c in section.codings], level)

    def draw(self, cells: Mapping[str, Cells], rng: np.random.Generator) -> dict[str, Cells]:
        drawn: dict[str, Cells] = {}
        for section in self.sections:
            names = [coding.name for coding in section.codings]
            drawn |= zip(names, section.draw([cells[name] for name in names], rng), strict=True)
        return drawn

    def resampled(self, rows: TrainingRows | None, rng: np.random.Generator) -> Self:
        """Plausible other parameters: by the Bayesian bootstrap (Rubin, 1981), or without the rows
        of the fit from as many that are drawn."""
        if rows is None:
            blanks = {coding.name: coding.blank(self.n_rows) for coding in self.codings}
            cells, weights = self.draw(blanks, rng), np.ones(self.n_rows)
        else:
            cells = self.draw(rows.cells, rng) if rows.censored else rows.cells
            cells = {n: c.without(rows.cells[n].missing) for n, c in cells.items()}
            weights = rng.gamma(rows.repeats) * rows.weights / rows.repeats
        return replace(
            self, sections=tuple(resampled(s, cells, weights, rng) for s in self.sections)
        )


def _cells(reading: Reading, names: Sequence[str]) -> dict[str, Cells]:
    """As the model reads them; those that it leaves out, if they are there and hold numbers."""
    read = dict(reading.named_cells())
    for name in {*names} & {*reading.table.names} - read.keys():
        if isinstance(cells := plain_cells(reading.table, name), Numbers):
            read[name] = cells
    return {name: read[name] for name in names if name in read}


@dataclass(frozen=True)
class TrainingRows:
    """A sample that the budget allows, and how many components it allows in each section."""

    reading: Reading
    cells: dict[str, Cells]
    weights: Floats
    #: How many independent observations each row stands for.
    repeats: Floats
    most_components: int

    @classmethod
    def of(
        cls,
        model: Model,
        source: Source,
        table: Table,
        derived: Sequence[str],
        frequencies: bool,
        for_new_rows: bool,
        seed: int,
    ) -> Self | None:
        """None if there is nothing to fill. The `derived` columns of the `table` are those that
        the model leaves out, because others determine them."""
        names = sorted([*(column.name for column in model.columns if covers(column)), *derived])
        everyone = Reading.of(model, table, 1)
        incomplete = [cells.incomplete for cells in _cells(everyone, names).values()]
        scale = source.n_rows / table.n_rows
        n_cells = scale * sum(map(np.count_nonzero, incomplete))
        if not (names and (n_cells or for_new_rows)):
            return None
        blanks = _cells(everyone, names).values()
        d = sum(len(c.levels) - 1 if isinstance(c, Categories) else 1 for c in blanks)
        per_row = d * (d if d <= _WIDEST else _SECTION)
        budget = np.clip(np.inf if for_new_rows else _FOR_A_CELL * n_cells, _LEAST_FIT, _MOST_FIT)
        size = np.clip(budget / per_row / _ALL_COMPONENTS, _FEWEST_ROWS, _MOST_ROWS)
        sample = source.sample(int(size), seed)
        n_open = scale * np.logical_or.reduce(incomplete).sum() + 1
        most = max(min(budget / sample.n_rows, _FILLING / n_open) / per_row, _FEWEST_COMPONENTS)
        reading, weights = Reading.of(model, sample.table, 1), sample.row_weights
        repeats = weights if frequencies else np.ones(len(weights))
        return cls(reading, _cells(reading, names), weights, repeats, int(most))

    @property
    def censored(self) -> bool:
        """Whether any cell is an interval or a set."""
        return any((cells.incomplete & ~cells.missing).any() for cells in self.cells.values())

    @single_threaded_blas()
    @np.errstate(all="ignore")
    def fit(self, seed: int, threads: int) -> Ensemble:
        progress.report("Fitting mixtures to fill the cells")
        rng, cells = np.random.default_rng((seed, 2)), self.cells
        if self.censored:
            model, labels = self.reading.model, self.reading.components()
            for (block, parameters), part in zip(model.parts(), self.reading.cells, strict=True):
                names = [column.name for column in block.columns]
                cells = cells | dict(
                    zip(names, block.draw(parameters, part, labels, rng), strict=True)
                )
        for _ in range(_CENSORED_ROUNDS * self.censored):
            cells = self._fit(cells, seed, threads).draw(self.cells, rng)
        return self._fit(cells, seed, threads)

    def _fit(self, drawn: Mapping[str, Cells], seed: int, threads: int) -> Ensemble:
        """To the rows with their intervals and sets as they were `drawn`."""
        cells = {name: drawn[name].without(column.missing) for name, column in self.cells.items()}
        sections = [
            fit_section(codings, cells, self.weights, self.most_components, seed, threads)
            for codings in _sections(self._codings(cells), cells)
        ]
        return Ensemble(tuple(sections), len(self.weights))

    def _codings(self, cells: Mapping[str, Cells]) -> list[Coding]:
        """Ordered levels get an indicator each while there are four rows to a coordinate."""
        table, columns = self.reading.table, {c.name: c for c in self.reading.model.columns}
        width = sum(len(c.levels) - 1 if isinstance(c, Categories) else 1 for c in cells.values())
        affordable = width <= min(_WIDEST, table.n_rows / 4)

        def coding(name: str, column: Cells) -> Coding:
            if isinstance(column, Numbers):
                return Coding.of_numbers(name, column)
            count, n_steps = len(column.levels), columns[name].n_steps
            if count == 2 or n_steps == count or (table.kind(name) == "number" and not n_steps):
                return Coding(name, "steps" if affordable or count == 2 else "score", column.levels)
            return Coding(name, "levels", column.levels)

        return [coding(name, column) for name, column in cells.items()]


def _sections(codings: list[Coding], cells: Mapping[str, Cells]) -> list[list[Coding]]:
    """Columns that are correlated go into one section, by their order in a tree."""
    widths = np.array([coding.width for coding in codings])
    if widths.sum() <= _WIDEST:
        return [codings]
    order = list(range(len(codings)))
    if len(codings) <= _MOST_ORDERED:
        firsts = np.array([coding.coordinates(cells[coding.name])[:, 0] for coding in codings])
        centred = np.ma.masked_invalid(firsts).anom(axis=1).filled(0)
        centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-300
        distances = 1 - np.abs(centred @ centred.T)[np.triu_indices(len(codings), 1)]
        leaves = {j: [j] for j in order}
        for node, pair in enumerate(fastcluster.linkage(distances, "average")[:, :2], len(order)):
            leaves[node] = order = leaves.pop(int(pair[0])) + leaves.pop(int(pair[1]))
    n_sections = -(-widths.sum() // _SECTION)
    places = (widths[order].cumsum() - 1) * n_sections // widths.sum()
    return [[codings[j] for j in np.compress(places == s, order)] for s in np.unique(places)]
