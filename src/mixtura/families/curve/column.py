"""A column of curves: its span, its scale and the form of its model."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.errors import InputError
from mixtura.families.base import Column
from mixtura.families.curve import notation
from mixtura.families.numeric import recording_step
from mixtura.families.solitary import Parsed, distinct_texts, some_texts
from mixtura.table import Table
from mixtura.table.cells import MISSING
from mixtura.table.spelling import quoted

#: The default numbers of segments and coefficients, and the distinct times that a segment needs.
_SEGMENTS, _COEFFICIENTS, _TIMES_A_SEGMENT = 3, 3, 6
_LONGEST_GRID, _FEATURES, _GLANCE = 500, 12, 20


@dataclass(frozen=True, kw_only=True)
class Curves(Parsed):
    points: tuple[Floats, ...]  #: times and values, (2, length)

    def flat(self) -> tuple[Floats, Ints]:
        """All levels' points, (2, total), and how many each has."""
        lengths = np.array([curve.shape[1] for curve in self.points], dtype=np.intp)
        return np.concatenate([np.empty((2, 0)), *self.points], axis=1), lengths


@dataclass(frozen=True)
class Curve(Column):
    segments: int
    coefficients: int
    #: Whether all clusters pass from segment to segment at the same times.
    shared: bool
    #: The first and the last time.
    start: float
    end: float
    #: The times of a typical curve, at which missing ones are filled in.
    grid: tuple[float, ...]
    centre: float
    scale: float
    #: The least standard deviation, step / √2π: there, one recorded value has probability 1.
    floor: float

    family = "curve"
    mixtcomp_names = ("Func_CS", "Func_SharedAlpha_CS", "Functional", "FunctionalSharedAlpha")
    support = "a curve of time:value pairs, such as 0:1.5,2:3.1"
    ordered = False
    takes_settings = True

    def __post_init__(self) -> None:
        most_segments, most_terms = notation.MAX_SEGMENTS, notation.MAX_COEFFICIENTS
        sized = 0 < self.segments <= most_segments and 0 < self.coefficients <= most_terms
        if not (sized and self.grid and self.start <= self.end and self.floor > 0):
            raise InputError(
                f"Column {quoted(self.name)} has no usable model of its curves.",
                kind="damaged_model",
                column=self.name,
            )

    @property
    def work(self) -> float:
        return 50 * len(self.grid) * self.segments

    @classmethod
    def suits(cls, table: Table, name: str) -> bool:
        textual = table.kind(name) in ("text", "category")
        return textual and notation.look_like_curves(some_texts(table, name, _GLANCE))

    @classmethod
    def learn(cls, table: Table, name: str, weights: Floats | None, settings: str) -> Self:
        place = f"{table.source}, column {quoted(name)}"
        asked = notation.read_settings(settings, place, name)
        cells = _read(table, name)[0]
        if not cells.levels:
            raise InputError(
                f"{place}: no cell is {cls.support}. Leave the column out, or name another family.",
                kind="not_curves",
                column=name,
            )
        (times, values), lengths = cells.flat()
        present = ~cells.missing
        counts = np.bincount(cells.codes[present], None if weights is None else weights[present])
        repeats = counts.repeat(lengths)
        distinct, length = np.unique(times), int(np.median(lengths))
        grid = distinct
        if len(distinct) > min(2 * length, _LONGEST_GRID):
            shares = np.linspace(0, 1, max(2, min(length, _LONGEST_GRID)))
            grid = np.unique(np.quantile(times, shares, method="nearest"))
        centre = float(np.average(values, weights=repeats))
        scale = math.sqrt(np.average((values - centre) ** 2, weights=repeats))
        # Residuals far below the values' own spread are rounding errors.
        floor = max(recording_step(values) / math.sqrt(2 * math.pi), 1e-7 * scale, 1e-140)
        return cls(
            name,
            asked.get("segments", max(1, min(_SEGMENTS, len(distinct) // _TIMES_A_SEGMENT))),
            asked.get("coefficients", min(_COEFFICIENTS, len(distinct))),
            asked.get("shared", False),
            float(distinct[0]),
            float(distinct[-1]),
            tuple(grid.tolist()),
            centre,
            max(scale, floor),
            floor,
        )

    @property
    def half_span(self) -> float:
        return (self.end - self.start) / 2 or 1.0

    def scaled(self, times: Floats) -> Floats:
        """Times on the scale where the column runs from −1 to 1."""
        return (times - self.start) / self.half_span - 1

    def read(self, table: Table) -> tuple[Curves, Ints]:
        return _read(table, self.name)

    def blank(self, n_rows: int) -> Curves:
        return Curves(np.full(n_rows, MISSING, dtype=np.int32), (), points=())

    def written(self, values: Floats) -> Curves:
        """Curves on the grid, (n, points), as cells."""
        grid = np.array(self.grid)
        points = np.stack([np.broadcast_to(grid, values.shape), values], axis=1)
        codes = np.arange(len(values), dtype=np.int32)
        return Curves(codes, tuple(notation.spell(grid, values)), points=tuple(points))

    def features(self, cells: Curves) -> Floats:
        """A curve's means over a few stretches of time."""
        cells = cells.compact()
        (times, values), lengths = cells.flat()
        count = min(_FEATURES, len(self.grid))
        stretches = np.searchsorted(np.quantile(self.grid, np.arange(1, count) / count), times)
        bins = np.arange(len(lengths)).repeat(lengths) * count + stretches
        sums, sizes = (np.bincount(bins, w, (len(lengths) + 1) * count) for w in (values, None))
        return (sums / np.where(sizes, sizes, np.nan)).reshape(-1, count)[cells.codes]


def _read(table: Table, name: str) -> tuple[Curves, Ints]:
    texts = distinct_texts(table, name)
    parsed = notation.parse(texts.levels)
    # The last entry is for missing cells.
    by_level = [-1 if curve is None else curve.shape[1] for curve in parsed]
    lengths = np.array([*by_level, 0])[texts.codes]
    points = tuple(np.empty((2, 0)) if curve is None else curve for curve in parsed)
    curves = Curves(texts.codes, texts.levels, points=points)
    return curves.without(lengths <= 0).compact(), np.flatnonzero(lengths < 0)
