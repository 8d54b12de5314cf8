"""Parts of a reading: some of its rows, or one of its columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from mixtura.arrays import Bools, Floats, Ints, fixed_draws
from mixtura.columns.outliers import MOST, SMALLEST_GROUP
from mixtura.engine.observations import Observations
from mixtura.engine.prediction import Reading
from mixtura.families.base import Block, Column, share
from mixtura.result.fitted import Result
from mixtura.table import Cells, Table

#: A sample holds about this many rows × columns × clusters, within the limits on its rows.
_WORK, _FEWEST_ROWS, _MOST_ROWS = 20_000_000, 2_000, 20_000


class Variable(NamedTuple):
    """One column of a model, with its cells."""

    column: Column
    cells: Cells
    block: Block[Any, Any]
    parameters: Any
    place: int  #: in the block
    #: The block's parameters with a row for each cluster, as in `Model.portrait`.
    portrayed: Any

    def sketch(self) -> list[str] | None:
        return self.block.sketch(self.portrayed, self.place)

    def alone(self, reading: Reading) -> Reading:
        """The rows as the mixture of this column alone reads them."""
        block, parameters = self.block.marginal(self.parameters, self.place)
        prior = reading.model.prior.bare
        model = replace(reading.model, blocks=(block,), parameters=(parameters,), prior=prior)
        return Reading(model, reading.table, [[self.cells]], {}, reading.threads)


def ordered(reading: Reading, names: Iterable[str]) -> dict[str, Variable]:
    by_name = {variable.column.name: variable for variable in variables(reading)}
    return {name: by_name[name] for name in names}


def variables(reading: Reading) -> Iterator[Variable]:
    model = reading.model
    parts = zip(model.parts(), model.portrait.parameters, reading.cells, strict=True)
    for (block, parameters), portrayed, cells in parts:
        for place, column in enumerate(block.columns):
            yield Variable(column, cells[place], block, parameters, place, portrayed)


def subset(reading: Reading, rows: Ints) -> Reading:
    """The reading of some rows, whose numbers must be in rising order."""
    if len(rows) == reading.table.n_rows:
        return reading
    places = {name: np.flatnonzero(np.isin(rows, bad)) for name, bad in reading.rejected.items()}
    rejected: dict[str, Ints] = {name: bad for name, bad in places.items() if len(bad)}
    cells = [[column.take(rows) for column in block] for block in reading.cells]
    known = reading.known and reading.known.take(rows)
    model = replace(reading.model, prior=reading.model.prior.within(rows))
    table = reading.table.take(rows)
    return replace(reading, model=model, table=table, cells=cells, rejected=rejected, known=known)


def largest(values: Floats | Ints, count: int) -> Ints:
    """The places of the `count` largest values, in rising order. Of equal ones, the first."""
    return np.sort(np.argsort(-values, kind="stable")[:count])


def of_the_fit(fitted: Result, table: Table) -> bool:
    return fitted.training is not None and table is fitted.training.table


def fitted_weights(fitted: Result, reading: Reading) -> Floats | None:
    """If these are the rows of the fit, their weights: zero on those that were set aside."""
    source = fitted.training and of_the_fit(fitted, reading.table) and fitted.training.source
    return source.weights if isinstance(source, Observations) else None


def weights_or_ones(fitted: Result, reading: Reading) -> Floats:
    weights = fitted_weights(fitted, reading)
    return np.ones(reading.table.n_rows) if weights is None else weights


def given_weights(fitted: Result, reading: Reading) -> Floats:
    """The user's weights. Without any, the rows that the fit set aside count like the others."""
    weighted = fitted.summary.weight_kind
    return weights_or_ones(fitted, reading) if weighted else np.ones(reading.table.n_rows)


def effective_sizes(posterior: Floats, weights: Floats, squares: Floats) -> Floats:
    """For each cluster, how many rows of equal weight would be as precise as its own (Kish)."""
    return share((weights @ posterior) ** 2, squares @ posterior, 0)


@dataclass(frozen=True)
class Sample:
    """Enough rows to describe a table by, without its gross outliers.

    Small clusters are sampled more densely, and the weights undo that.
    """

    reading: Reading
    rows: Ints  #: (n,) in the whole table
    posterior: Floats  #: (n, K)
    weights: Floats  #: (n,), with sum 1
    #: (n,) how many independent observations each row is worth: 1, unless it has a frequency.
    repeats: Floats

    @classmethod
    def of(cls, fitted: Result, reading: Reading, posterior: Floats) -> Self:
        sample = cls.drawn(fitted, reading, posterior, None)
        return sample.without(sample.reading.outliers())

    @classmethod
    def drawn(
        cls, fitted: Result, reading: Reading, posterior: Floats, weights: Floats | None
    ) -> Self:
        """Draw the sample, keeping any outliers that have weight. `posterior` is (n, K)."""
        n_rows, count = posterior.shape
        weights = weights_or_ones(fitted, reading) if weights is None else weights
        frequencies = weights if fitted.summary.weight_kind == "frequency" else np.ones(n_rows)
        size = np.clip(_WORK / (len(fitted.schema.used) * count), _FEWEST_ROWS, _MOST_ROWS)
        labels = posterior.argmax(axis=1)
        sizes = np.bincount(labels[weights > 0], minlength=count).clip(min=1)
        chances = np.maximum(size / sizes.sum(), size / (count * sizes)).clip(max=1)[labels]
        rows = np.flatnonzero((fixed_draws().random(n_rows) < chances) & (weights > 0))
        chances = chances[rows]
        weights = weights[rows] / chances
        # The repeats of a row are sampled together, so they count as fewer independent ones.
        repeats = 1 / (chances / frequencies[rows] + 1 - chances)
        return cls(subset(reading, rows), rows, posterior[rows], weights / weights.sum(), repeats)

    def without(self, outliers: Bools) -> Self:
        """Without these of its rows, unless they are all."""
        if not len(kept := np.flatnonzero(~outliers)):
            return self
        weights = self.weights[kept] / self.weights[kept].sum()
        reading, posterior = subset(self.reading, kept), self.posterior[kept]
        return type(self)(reading, self.rows[kept], posterior, weights, self.repeats[kept])

    @property
    def squares(self) -> Floats:
        """What each row's squared influence counts for in a variance, (n,)."""
        return self.weights**2 / self.repeats

    @property
    def memberships(self) -> Floats:
        """Each row's weight in each cluster, (n, K)."""
        return self.posterior * self.weights[:, None]

    @property
    def bulk(self) -> Floats:
        """The rows' weights, (n,), with zero in clusters that hold only a few outliers."""
        few = self.posterior.sum(axis=0) < min(SMALLEST_GROUP - 0.5, MOST * len(self.rows))
        specks = few & (self.weights @ self.posterior < MOST)
        kept = np.where(specks[self.posterior.argmax(axis=1)], 0, self.weights)
        return kept / kept.sum() if kept.sum() > 0.5 else self.weights
