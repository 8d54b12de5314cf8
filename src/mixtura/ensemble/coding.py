"""Columns as coordinates of one Gaussian, so that all inform each other within a component."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from mixtura.arrays import Floats
from mixtura.ensemble.laws import MixedLaw
from mixtura.families.numeric import exact_values, recording_step, representative
from mixtura.table.cells import Categories, Cells, Numbers

#: Beyond this skewness, half of the mixtures see a column's logarithm.
_SKEWED = 0.2
#: How far below the least value that logarithm may start, in standard deviations.
_OFFSETS = np.array([0.01, 0.03, 0.1, 0.3, 1, 3])


@dataclass(frozen=True)
class Coding:
    """
    number  one coordinate, (x − origin) / unit, which is positive if the column is skewed
    score   one coordinate, the place of an ordered level
    steps   an indicator for each ordered level but the first: whether the cell has reached it
    levels  an indicator for each level
    """

    name: str
    kind: Literal["number", "score", "steps", "levels"]
    levels: tuple[str, ...] = ()
    origin: float = 0.0
    unit: float = 1.0
    #: In coordinates: the step that a number is recorded in, and its least and greatest value.
    step: float = 0.0
    least: float = 0.0
    most: float = 0.0
    skewed: bool = False

    @classmethod
    def of_numbers(cls, name: str, cells: Numbers) -> Self:
        values = exact_values(Numbers(representative(cells)))
        values = values if len(values) else np.zeros(1)
        step = recording_step(values)
        origin, unit = float(values.mean()), float(values.std()) or step
        if skewed := bool(_skewness((values - origin) / unit) > _SKEWED):
            # The plain logarithm is the one that a later analysis is likely to take.
            offsets = np.append(values.min() / unit, _OFFSETS) if values.min() > 0 else _OFFSETS
            skews = np.abs(_skewness(np.log((values - values.min())[:, None] / unit + offsets)))
            origin = float(
                values.min() - unit * offsets[(skews <= skews.min() + _SKEWED / 2).argmax()]
            )
        least, most = ((np.array([values.min(), values.max()]) - origin) / unit).tolist()
        return cls(name, "number", (), origin, unit, step / unit, least, most, skewed)

    @property
    def indicators(self) -> bool:
        return self.kind in ("steps", "levels")

    @property
    def width(self) -> int:
        return len(self.levels) - (self.kind == "steps") if self.indicators else 1

    def blank(self, n_rows: int) -> Cells:
        if self.kind == "number":
            return Numbers(np.full(n_rows, np.nan))
        return Categories(np.full(n_rows, -1, dtype=np.int32), self.levels)

    def scaled(self, values: Floats) -> Floats:
        return (values - self.origin) / self.unit

    def coordinates(self, cells: Cells) -> Floats:
        """(n, width), NaN in incomplete cells."""
        if isinstance(cells, Numbers):
            # A new row may lie below the origin, where there is no logarithm.
            least = self.least / 2 if self.skewed else -np.inf
            return np.maximum(self.scaled(cells.values), least)[:, None]
        codes, places = cells.codes[:, None], np.arange(len(self.levels))
        indicators = codes == places if self.kind == "levels" else codes >= places[1:]
        return np.where(cells.incomplete[:, None], np.nan, indicators if self.indicators else codes)

    def probabilities(self, laws: Sequence[MixedLaw], cells: Categories) -> Floats:
        """Of the levels, (cells, L), from the law of each coordinate in some incomplete cells."""
        if self.kind == "levels":
            chances = np.column_stack([law.mean() for law in laws])
        else:
            cuts = np.arange(len(self.levels) - 1) + 0.5
            scores = (1 - laws[0].cdf(np.full(len(cells), cut)) for cut in cuts)
            reached = [*scores] if self.kind == "score" else [law.mean() for law in laws]
            chances = -np.diff(np.minimum.accumulate([np.ones(len(cells)), *reached]).T, append=0)
        chances = chances.clip(0) + 1e-9
        for code, members in enumerate(cells.sets, len(self.levels)):
            chances[cells.codes == code] *= np.isin(np.arange(len(self.levels)), members)
        return chances / chances.sum(axis=1, keepdims=True)


def _skewness(values: Floats) -> Floats:
    centred = values - values.mean(axis=0)
    squares = centred * centred
    return (squares * centred).mean(axis=0) / (squares.mean(axis=0) ** 1.5 + 1e-300)
