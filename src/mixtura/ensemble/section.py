"""Some columns, the mixtures that are fitted to them, and how much each counts for each column."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from mixtura.arrays import Floats, Ints
from mixtura.ensemble.coding import Coding
from mixtura.ensemble.laws import MixedLaw, pick
from mixtura.ensemble.stack import Conditionals, Stack
from mixtura.families.conditional import (
    Continuous,
    Estimate,
    LevelEstimate,
    NumberEstimate,
    Outcomes,
)
from mixtura.families.numeric import bounds_of
from mixtura.table.cells import Categories, Cells, Numbers

#: Of an interval's limits, on the probit scale. The stretch is less certain than that.
_TOLERANCE = 2e-3


@dataclass(frozen=True)
class Section:
    """Methods take a list of the columns' cells, in the order of the `codings`."""

    codings: tuple[Coding, ...]
    #: On the coordinates as they are, and if any is skewed on logarithms too.
    stacks: tuple[Stack, ...]
    #: (columns, members of all stacks); each row sums to 1.
    weights: Floats
    #: By how much intervals must reach further, on the probit scale, to cover held-out cells.
    stretch: float = 1.0

    @cached_property
    def owners(self) -> Ints:
        """The column of each coordinate, (D,)."""
        return np.arange(len(self.codings)).repeat([coding.width for coding in self.codings])

    def coordinates(self, cells: Sequence[Cells]) -> Floats:
        pairs = zip(self.codings, cells, strict=True)
        return np.vstack([coding.coordinates(column).T for coding, column in pairs]).T

    def law(self, j: int, found: Sequence[Conditionals], weights: Floats) -> MixedLaw:
        """Of coordinate j, from what each stack has `found`, under the members' `weights`."""
        coding, ends = (
            self.codings[self.owners[j]],
            np.cumsum([len(s.members) for s in self.stacks]),
        )
        by_stack = zip(self.stacks, found, np.split(weights, ends[:-1]), strict=True)
        posteriors: list[Floats] = [
            one.posteriors[j] * share[stack.runs.owners] for stack, one, share in by_stack
        ]
        # One wide log-normal would otherwise decide the mean.
        highest = coding.most + (coding.most - coding.least) / 2 if coding.skewed else np.inf
        limits = (0, 1) if coding.indicators else (-np.inf, highest)
        return MixedLaw([one.laws[j] for one in found], posteriors, limits)

    def _laws(self, cells: Sequence[Cells]) -> Iterator[tuple[int, Ints, list[MixedLaw]]]:
        """Each column that has incomplete cells, their rows, and the law of each coordinate."""
        values, bounds = self.coordinates(cells), dict[int, Floats]()
        if not np.isnan(values).any():
            return
        for c, column in enumerate(cells):
            if isinstance(column, Numbers) and column.bounds is not None:
                limits = np.hstack(bounds_of(column, np.arange(len(column))))
                bounds[int(np.searchsorted(self.owners, c))] = self.codings[c].scaled(limits)
        ones = np.ones(len(values))
        found = [stack.conditionals(stack.tile(values, ones), bounds) for stack in self.stacks]
        for c, column in enumerate(cells):
            if len(rows := np.flatnonzero(column.incomplete)):
                places = np.flatnonzero(self.owners == c).tolist()
                laws = [self.law(j, found, self.weights[c]) for j in places]
                if places[0] in bounds:
                    laws = [
                        replace(laws[0], limits=(-np.inf, _highest(bounds[places[0]], laws[0])))
                    ]
                yield c, rows, laws

    def estimates(
        self, cells: Sequence[Cells], level: float
    ) -> Iterator[tuple[str, Ints, Estimate]]:
        """For each column's incomplete cells; with no intervals if `level` is 0."""
        for c, rows, laws in self._laws(cells):
            coding, column = self.codings[c], cells[c]
            if isinstance(column, Categories):
                count = len(coding.levels)
                outcomes = Outcomes(np.arange(len(rows)), np.arange(count), np.eye(count))
                chances = coding.probabilities(laws, column.take(rows))
                yield coding.name, rows, LevelEstimate(coding.levels, chances, [outcomes])
                continue
            summary = np.array([laws[0].mean(), *np.full((2, len(rows)), np.nan)])
            if level:
                law, posterior = laws[0].leading()
                stretched = min(2 * ndtr(self.stretch * ndtri(0.5 + level / 2)) - 1, 1 - 1e-9)
                mixture = Continuous(Numbers(column.values), rows, law, _TOLERANCE)
                found = mixture.estimate(posterior, stretched)
                summary[1:] = found.lower, found.upper
            yield coding.name, rows, NumberEstimate(*(coding.origin + coding.unit * summary))

    def draw(self, cells: Sequence[Cells], rng: np.random.Generator) -> list[Cells]:
        """Complete the cells. In each round, a row draws one more cell given all that it has.
        Intervals and sets go first, since they inform the others only once they are drawn."""
        cells = list(cells)
        while (open_ := np.array([c.incomplete * (2 - c.missing) for c in cells])).any():
            going = np.flatnonzero(open_.any(axis=0))
            turns = open_[:, going].argmax(axis=0)
            for c, rows, laws in self._laws([column.take(going) for column in cells]):
                coding, column, due = self.codings[c], cells[c], turns[rows] == c
                if not due.any():
                    continue
                drawn = np.isin(np.arange(len(column)), going[rows[due]])
                if isinstance(column, Categories):
                    codes = column.codes.copy()
                    chances = coding.probabilities(laws, column.take(going[rows]))
                    codes[drawn] = pick(chances[due], rng)
                    cells[c] = replace(column, codes=codes)
                else:
                    cells[c] = numbers = column.without(drawn)
                    values = np.nan_to_num(laws[0].draw(rng)[due])
                    numbers.values[drawn] = coding.origin + coding.unit * values
        return cells

    def refitted(self, cells: Mapping[str, Cells], weights: Floats, steps: int) -> Self:
        values, stacks = self.coordinates([cells[c.name] for c in self.codings]), []
        for stack in self.stacks:
            tile = stack.tile(values, weights / weights.mean())
            for _ in range(steps):
                stack = stack.stepped(tile)
            stacks.append(stack)
        return replace(self, stacks=tuple(stacks))


def _highest(bounds: Floats, law: MixedLaw) -> float:
    """Censored cells show that a column goes on beyond its greatest value."""
    return max(law.limits[1], 10 * float(bounds[:, 0].max()))
