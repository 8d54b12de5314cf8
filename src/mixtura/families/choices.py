"""The `choices` family: several answers in one cell, each a yes or no of its own."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.errors import InputError
from mixtura.families.base import RARE, Column, Entry, Parameters, Statistics, share
from mixtura.families.conditional import Conditional, TextEstimate
from mixtura.families.lookup import Lookup
from mixtura.families.runs import Runs
from mixtura.families.solitary import Parsed, SolitaryBlock, distinct_texts, some_texts
from mixtura.table import Table, level_key
from mixtura.table.cells import MISSING
from mixtura.table.spelling import listed, quoted

_MOST_ANSWERS, _GLANCE, _SKETCHED = 100, 300, 4
#: With so few distinct cells, a level for each of them describes the column exactly.
_FEW_CELLS = 12


@dataclass(frozen=True, kw_only=True)
class Picks(Parsed):
    picks: tuple[tuple[int, ...], ...]


def _separator(texts: Sequence[str]) -> str:
    """The mark between answers, with any space after it. A comma is the last choice, since answers
    may hold commas."""
    for mark in ";|,":
        found = [match[0] for text in texts if (match := re.search(rf"\{mark} ?", text))]
        if 10 * len(found) > len(texts):
            return Counter(found).most_common(1)[0][0]
    return ", "


def _parts(text: str, separator: str) -> list[str]:
    return list(filter(None, map(str.strip, text.split(separator.strip()))))


@dataclass(frozen=True)
class Choices(Column):
    answers: tuple[str, ...]
    separator: str

    family = "choices"
    support = "a list of answers that the model knows"
    learns_support = True
    ordered = False

    @classmethod
    def suits(cls, table: Table, name: str) -> bool:
        """Whether lists of different lengths draw on a few answers, in many combinations."""
        texts = some_texts(table, name, _GLANCE) if table.kind(name) in ("text", "category") else []
        if len(distinct := set(texts)) <= _FEW_CELLS or any("{" in text for text in distinct):
            return False
        separator = _separator(texts)
        cells = [_parts(text.lower(), separator) for text in distinct]
        answers = Counter(*cell for cell in cells)
        lists = len(set(map(len, cells))) > 1 and all(len(set(c)) == len(c) for c in cells)
        return lists and 1.5 * len(answers) < len(cells) and len(answers) <= _MOST_ANSWERS / 2

    @classmethod
    def learn(cls, table: Table, name: str, weights: Floats | None, settings: str) -> Self:
        texts = distinct_texts(table, name).levels
        separator = _separator(texts)
        spellings = Counter(*_parts(text, separator) for text in texts)
        answers = {level_key(answer): answer for answer, _ in reversed(spellings.most_common())}
        if not answers:
            raise InputError(f"{table.source}, column {quoted(name)} has no answers.", column=name)
        # Beyond the commonest, they are what people typed under "other".
        kept = sorted(answers.values(), key=lambda answer: -spellings[answer])[:_MOST_ANSWERS]
        return cls(name, tuple(sorted(kept, key=lambda answer: answer.lower().zfill(3))), separator)

    def read(self, table: Table) -> tuple[Picks, Ints]:
        """A cell with no answer that the model knows is outside the support."""
        texts = distinct_texts(table, self.name)
        codes = {level_key(answer): j for j, answer in enumerate(self.answers)}
        keys = ({level_key(part) for part in _parts(text, self.separator)} for text in texts.levels)
        picks = tuple(tuple(sorted(codes[key] for key in cell & codes.keys())) for cell in keys)
        unknown = np.array([*(not picked for picked in picks), False])[texts.codes]
        cells = Picks(texts.codes, texts.levels, picks=picks)
        return cells.without(unknown), np.flatnonzero(unknown)

    def blank(self, n_rows: int) -> Picks:
        return Picks(np.full(n_rows, MISSING, dtype=np.int32), (), picks=())

    def indicators(self, cells: Picks) -> Floats:
        """For each distinct cell, 1 at the answers that it holds, (U, m)."""
        marks = np.zeros((len(cells.picks), len(self.answers)))
        for row, picks in zip(marks, cells.picks, strict=True):
            row[list(picks)] = 1
        return marks

    def features(self, cells: Picks) -> Floats:
        return np.vstack([self.indicators(cells), np.full(len(self.answers), np.nan)])[cells.codes]

    def written(self, chosen: Bools) -> Picks:
        """Cells from (n, m) marks."""
        distinct, codes = np.unique(chosen, axis=0, return_inverse=True)
        picks = tuple(tuple(np.flatnonzero(marks).tolist()) for marks in distinct)
        texts = tuple(self.separator.join(self.answers[j] for j in picked) for picked in picks)
        return Picks(codes.ravel().astype(np.int32), texts, picks=picks)


@dataclass(frozen=True)
class Chances(Parameters):
    probabilities: Floats  #: (K, m)


class ChoicesTile(NamedTuple):
    lookup: Lookup  #: code 0 is a missing cell; the distinct cells follow
    indicators: Floats


@dataclass(frozen=True)
class _Hidden:
    """Missing cells. One that would be filled with no answer gets its likeliest answer."""

    column: Choices
    cells: Picks
    probabilities: Floats

    @property
    def rows(self) -> Ints:
        return np.flatnonzero(self.cells.missing)

    def estimate(self, posterior: Floats, level: float) -> TextEstimate:
        chances = posterior @ self.probabilities
        chosen = _at_least_one(chances - 0.5)
        logs = chosen @ np.log(self.probabilities.T) + ~chosen @ np.log1p(-self.probabilities.T)
        cells = self.column.written(chosen)
        texts = [cells.levels[code] for code in cells.codes]
        return TextEstimate(texts, (posterior * np.exp(logs)).sum(axis=1))

    def draw(self, labels: Ints, rng: np.random.Generator) -> Picks:
        chances = self.probabilities[labels]
        chosen = _at_least_one(chances / (1 - rng.random(chances.shape)) - 1)
        return self.cells.overwritten(self.rows, self.column.written(chosen))


def _at_least_one(margins: Floats) -> Bools:
    return (margins > 0) | (margins == margins.max(axis=1, keepdims=True))


@dataclass(frozen=True)
class ChoicesBlock(SolitaryBlock[Choices, Chances]):
    stackable = True

    def encode(self, cells: Sequence[Picks], width: int) -> ChoicesTile:
        distinct = cells[0].compact()
        lookup = Lookup.of([distinct.codes + 1], len(distinct.levels) + 1, width)
        return ChoicesTile(lookup, self.column.indicators(distinct))

    def initial(self, n_clusters: int) -> Chances:
        return Chances(np.full((n_clusters, len(self.column.answers)), 0.5))

    def log_density(self, parameters: Chances, tile: ChoicesTile, out: Floats) -> None:
        yes, no = np.log(parameters.probabilities), np.log1p(-parameters.probabilities)
        cells = (yes - no) @ tile.indicators.T + no.sum(axis=1, keepdims=True)
        tile.lookup.add(cells, out)

    def accumulate(
        self, parameters: Chances, tile: ChoicesTile, responsibilities: Floats, scratch: None
    ) -> Statistics:
        counts = tile.lookup.histogram(responsibilities)
        return counts @ tile.indicators, counts.sum(axis=1, keepdims=True)

    def maximize(
        self, statistics: Statistics, sizes: Floats, previous: Chances, runs: Runs
    ) -> Chances:
        yes, answered = statistics
        return self.repaired(Chances(share(yes, answered, previous.probabilities)))

    def repaired(self, parameters: Chances) -> Chances:
        return Chances(parameters.probabilities.clip(RARE, 1 - RARE))

    def conditionals(self, parameters: Chances, cells: Sequence[Picks]) -> list[Conditional]:
        return [_Hidden(self.column, cells[0], parameters.probabilities)]

    def describe(self, parameters: Chances) -> Iterator[Entry]:
        for answer, chances in zip(self.column.answers, parameters.probabilities.T, strict=True):
            yield Entry(self.column.name, "probability", chances, answer)

    def sketch(self, parameters: Chances, index: int) -> list[str]:
        def words(chances: Floats) -> str:
            commonest = np.argsort(-chances, kind="stable")[:_SKETCHED]
            usual = [j for j in commonest if chances[j] >= min(0.5, chances.max())]
            return listed(f"{self.column.answers[j]} ({chances[j]:.0%})" for j in usual)

        return [f"includes {words(chances)}" for chances in parameters.probabilities]
