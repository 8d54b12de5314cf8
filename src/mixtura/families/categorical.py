"""The `categorical` family: each cluster has a probability for each level."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.errors import InputError
from mixtura.families.base import RARE, Block, Column, Entry, Parameters, Statistics, share
from mixtura.families.conditional import Conditional, Levels, Outcomes, groups
from mixtura.families.lookup import Lookup
from mixtura.families.numeric import exact_values, few_whole_values, recording_step, whole
from mixtura.families.runs import Runs
from mixtura.findings import Option
from mixtura.table import MAX_LEVELS, Table, level_key
from mixtura.table.cells import MISSING, Categories

#: Numbers may be codes if they take no more distinct values than this, and repeat them.
_MOST_CODES = 100
_MOST_SCORES = 15
_ROWS_A_CODE = 5
_MANY_LEVELS = 12


@dataclass(frozen=True)
class Categorical(Column):
    levels: tuple[str, ...]

    family = "categorical"
    mixtcomp_names: ClassVar[tuple[str, ...]] = ("Multinomial", "Categorical_pjk")
    support = "a level that the model knows"
    learns_support = True
    ordered, lumpy = False, True

    @classmethod
    def suits(cls, table: Table, name: str) -> bool:
        if table.kind(name) != "number":
            return table.kind(name) != "date"
        cells = table.numbers(name)
        if cells.fractional and len(cells.glimpse) > _MOST_SCORES:
            return False
        values = exact_values(cells)
        distinct = np.unique(values)
        if cells.bounds is not None or len(distinct) > min(_MOST_CODES, len(values) / _ROWS_A_CODE):
            return few_whole_values(cells)
        if whole(distinct):
            return True
        # A short scale is the same scale in any unit.
        steps = (distinct - distinct[0]) / recording_step(values)
        return len(distinct) <= _MOST_SCORES and bool(np.abs(steps - np.rint(steps)).max() < 0.05)

    @classmethod
    def learn(cls, table: Table, name: str, weights: Floats | None, settings: str) -> Self:
        cells = table.categories(name)
        codes, n_levels = np.unique(cells.codes[~cells.missing]).tolist(), len(cells.levels)
        members = (cells.sets[code - n_levels] if code >= n_levels else (code,) for code in codes)
        present = sorted(set().union(*members))
        if not 0 < len(present) <= MAX_LEVELS:
            raise InputError(
                f'{table.source}, column "{name}": a categorical column takes 1 to '
                f"{MAX_LEVELS:,} levels, and this has {len(present):,}. Leave it out with ",
                Option("ignore"),
                ".",
                column=name,
            )
        return cls(name, tuple(cells.levels[code] for code in present))

    def variants(self, table: Table, weights: Floats | None) -> list[Self]:
        """Many levels that are unrelated to the groups are pooled, to save their parameters."""
        return [replace(self, pooled=True)] if self.has_many_levels else []

    @property
    def has_many_levels(self) -> bool:
        return len(self.levels) > _MANY_LEVELS

    @property
    def remarks(self) -> list[str]:
        many = "Many levels that do not differ clearly between clusters share their probabilities"
        return [many] if self.pooled and len(self.levels) > _MANY_LEVELS else []

    def read(self, table: Table) -> tuple[Categories, Ints]:
        cells = table.categories(self.name)
        if cells.levels == self.levels:
            return cells, np.empty(0, dtype=np.intp)
        known = {level_key(level): code for code, level in enumerate(self.levels)}
        exact = {level: code for code, level in enumerate(self.levels)}
        recoding = [exact.get(text, known.get(level_key(text), MISSING)) for text in cells.levels]
        sets: list[tuple[int, ...]] = []
        for members in cells.sets:
            kept = tuple(recoding[m] for m in members if recoding[m] != MISSING)
            recoding.append(len(self.levels) + len(sets) if kept else MISSING)
            sets += [kept] if kept else []
        codes = np.array([*recoding, MISSING], dtype=np.int32)[cells.codes]
        unseen = np.flatnonzero((codes == MISSING) & ~cells.missing)
        return Categories(codes, self.levels, tuple(sets)), unseen

    def blank(self, n_rows: int) -> Categories:
        return Categories(np.full(n_rows, MISSING, dtype=np.int32), self.levels)

    def features(self, cells: Categories) -> Floats:
        """Indicators of the commonest levels."""
        counts = np.bincount(cells.codes[~cells.incomplete], minlength=len(self.levels))
        commonest = np.argsort(-counts, kind="stable")[:_MANY_LEVELS]
        return np.where(cells.incomplete[:, None], np.nan, cells.codes[:, None] == commonest)


@dataclass(frozen=True)
class Probabilities(Parameters):
    probabilities: Floats  #: (K, levels), the columns' levels side by side


class CategoricalTile(NamedTuple):
    """Code 0 is a missing cell; the levels follow, and then the sets."""

    lookup: Lookup
    members: Ints  #: the levels of all sets, one set after another
    starts: Ints  #: where each set starts in `members`
    owners: Ints  #: the set of each member


@dataclass(frozen=True)
class CategoricalBlock(Block[Categorical, Probabilities]):
    settling_steps, stackable = 1, True

    @cached_property
    def _lengths(self) -> Ints:
        return np.array([len(column.levels) for column in self.columns])

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum(self._lengths) - self._lengths

    def _of_column(self, parameters: Probabilities, index: int) -> Floats:
        start = self._starts[index]
        return parameters.probabilities[:, start : start + self._lengths[index]]

    def encode(self, cells: Sequence[Categories], width: int) -> CategoricalTile:
        codes, sets = [], list[Ints]()
        first_set = 1 + int(self._lengths.sum())
        for start, length, column in zip(self._starts, self._lengths, cells, strict=True):
            set_codes = first_set + len(sets) + np.arange(len(column.sets))
            recoding = np.concatenate([1 + start + np.arange(length), set_codes, [0]])
            codes.append(recoding[column.codes])
            sets += [start + np.array(members) for members in column.sets]
        lengths = np.array([len(members) for members in sets], dtype=np.intp)
        return CategoricalTile(
            Lookup.of(codes, first_set + len(sets), width),
            np.concatenate([lengths[:0], *sets]),
            np.cumsum(lengths) - lengths,
            np.arange(len(sets)).repeat(lengths),
        )

    def initial(self, n_clusters: int) -> Probabilities:
        return Probabilities(np.tile(1 / self._lengths.repeat(self._lengths), (n_clusters, 1)))

    def n_parameters(self, n_clusters: int) -> int:
        return n_clusters * sum(len(column.levels) - 1 for column in self.columns)

    def log_density(self, parameters: Probabilities, tile: CategoricalTile, out: Floats) -> None:
        chances = parameters.probabilities
        if len(tile.starts):
            of_sets = np.add.reduceat(chances[:, tile.members], tile.starts, axis=1)
            chances = np.hstack([chances, of_sets])
        tile.lookup.add(np.log(chances), out)

    def accumulate(
        self,
        parameters: Probabilities,
        tile: CategoricalTile,
        responsibilities: Floats,
        scratch: None,
    ) -> Statistics:
        counts = tile.lookup.histogram(responsibilities)
        if len(tile.starts):
            counts, of_sets = np.hsplit(counts, [parameters.probabilities.shape[1]])
            members = parameters.probabilities[:, tile.members]
            scale = of_sets / np.add.reduceat(members, tile.starts, axis=1)
            np.add.at(counts.T, tile.members, (members * scale[:, tile.owners]).T)
        return (np.ascontiguousarray(counts),)

    def maximize(
        self, statistics: Statistics, sizes: Floats, previous: Probabilities, runs: Runs
    ) -> Probabilities:
        return self._shares(statistics[0], previous)

    def repaired(self, parameters: Probabilities) -> Probabilities:
        return self._shares(parameters.probabilities.clip(0), parameters)

    def _shares(self, counts: Floats, previous: Probabilities) -> Probabilities:
        """Each level's share of its column. Where that has no weight, the `previous` one."""
        totals = np.add.reduceat(counts, self._starts, axis=1).repeat(self._lengths, axis=1)
        return Probabilities(np.maximum(share(counts, totals, previous.probabilities), RARE))

    def conditionals(
        self, parameters: Probabilities, cells: Sequence[Categories]
    ) -> list[Conditional]:
        return [_conditional(self._of_column(parameters, j), cells[j]) for j in range(len(cells))]

    def marginal(self, parameters: Probabilities, index: int) -> tuple[Self, Probabilities]:
        alone = replace(self, columns=(self.columns[index],))
        return alone, Probabilities(self._of_column(parameters, index))

    def describe(self, parameters: Probabilities) -> Iterator[Entry]:
        for j, column in enumerate(self.columns):
            for level, values in zip(column.levels, self._of_column(parameters, j).T, strict=True):
                yield Entry(column.name, "probability", values, level)


def _conditional(probabilities: Floats, cells: Categories) -> Levels:
    rows, n_levels = np.flatnonzero(cells.incomplete), len(cells.levels)
    outcomes = []
    for code, members in groups(cells.codes[rows]):
        support = np.arange(n_levels) if code == MISSING else np.array(cells.sets[code - n_levels])
        allowed = probabilities[:, support]
        outcomes.append(Outcomes(members, support, allowed / allowed.sum(axis=1, keepdims=True)))
    return Levels(cells, rows, outcomes)
