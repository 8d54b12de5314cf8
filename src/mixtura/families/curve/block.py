"""The model of a column of curves: in each cluster, polynomial segments that follow each other."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from mixtura.arrays import Bools, Floats, Ints
from mixtura.compute.simd import LANES
from mixtura.families.base import Entry, Parameters, Paths, Statistics, share
from mixtura.families.conditional import Conditional, TextEstimate
from mixtura.families.curve import gates, kernels
from mixtura.families.curve.column import Curve, Curves
from mixtura.families.lookup import Lookup
from mixtura.families.runs import Runs
from mixtura.families.solitary import SolitaryBlock, significant
from mixtura.table.numerals import rounded

#: A cluster of fewer curves than this describes individuals, not a group.
_FEWEST_CURVES = 3
_DRAWN_POINTS = 200
#: A cluster stays as it is unless a step gains this much a point. Where two segments could be
#: one, EM would otherwise drift for thousands of steps between fits that are as good as equal.
_LEAST_GAIN = 3e-8


@dataclass(frozen=True)
class Segments(Parameters):
    """Gates and polynomials are on scaled time, where timestamps lose no digits."""

    gates: Floats  #: (K, S, 2)
    polynomials: Floats  #: (K, S, C), the constant first
    deviations: Floats  #: (K, S)

    @cached_property
    def terms(self) -> Floats:
        """The parameters in the layout that `kernels` describes, (K, S, 4 + C)."""
        sd = self.deviations[:, :, None]
        offsets = self.gates[:, :, :1] - np.log(sd * math.sqrt(2 * math.pi))
        return np.concatenate([self.gates, offsets, math.sqrt(0.5) / sd, self.polynomials], axis=2)

    def at(self, times: Floats) -> tuple[Floats, Floats]:
        """Each segment's probability and value, (K, S, T) each."""
        powers = times ** np.arange(self.polynomials.shape[2])[:, None]
        return gates.shares(self.gates, times), self.polynomials @ powers

    def means(self, times: Floats) -> Floats:
        return np.multiply(*self.at(times)).sum(axis=1)


class CurveTile(NamedTuple):
    """The distinct curves, as the kernels take them."""

    points: Floats
    starts: Ints
    retimed: Bools
    lookup: Lookup  #: code 0 is a missing curve


@dataclass(frozen=True)
class MissingCurves:
    """Whole curves, filled in at the column's typical times."""

    column: Curve
    cells: Curves
    segments: Segments

    @cached_property
    def rows(self) -> Ints:
        return np.flatnonzero(self.cells.missing)

    @property
    def _times(self) -> Floats:
        return self.column.scaled(np.array(self.column.grid))

    def estimate(self, posterior: Floats, level: float) -> TextEstimate:
        """The mean curve of the likeliest cluster, with that cluster's probability."""
        decimals = 4 - math.floor(math.log10(self.column.scale))
        texts = self.column.written(self.segments.means(self._times).round(decimals)).levels
        return TextEstimate([texts[k] for k in posterior.argmax(axis=1)], posterior.max(axis=1))

    def draw(self, labels: Ints, rng: np.random.Generator) -> Curves:
        shares, values = self.segments.at(self._times)
        shape, clusters = (len(labels), shares.shape[2]), labels[:, None]
        hidden = (shares.cumsum(axis=1)[labels, :-1] < rng.random(shape)[:, None]).sum(axis=1)
        noise = self.segments.deviations[clusters, hidden] * rng.standard_normal(shape)
        drawn = self.column.written(values[clusters, hidden, np.arange(shape[1])] + noise)
        return self.cells.compact().overwritten(self.rows, drawn)


@dataclass(frozen=True)
class CurveBlock(SolitaryBlock[Curve, Segments]):
    def encode(self, cells: Sequence[Curves], width: int) -> CurveTile:
        curves = cells[0].compact()
        (times, values), lengths = curves.flat()
        starts = np.append(0, np.cumsum(-(-lengths // LANES) * LANES))
        slots = np.arange(len(times)) + (starts[:-1] - lengths.cumsum() + lengths).repeat(lengths)
        points = np.zeros((3, starts[-1]))
        points[1] = self.column.centre
        points[:, slots] = self.column.scaled(times), values, np.ones(len(slots))
        grids = [curve[0].tobytes() for curve in curves.points]
        retimed = np.array([a != b for a, b in zip([b"", *grids], grids, strict=False)], dtype=bool)
        lookup = Lookup.of([curves.codes + 1], len(grids) + 1, width)
        return CurveTile(points, starts, retimed, lookup)

    def initial(self, n_clusters: int) -> Segments:
        column, shape = self.column, (n_clusters, self.column.segments)
        even = gates.even_gates(column.scaled(np.array(column.grid)), column.segments)
        polynomials = np.zeros((*shape, column.coefficients))
        polynomials[:, :, 0] = column.centre
        deviations = np.full(shape, column.scale)
        return Segments(np.tile(even, (n_clusters, 1, 1)), polynomials, deviations)

    def n_parameters(self, n_clusters: int) -> int:
        column = self.column
        boundaries = 2 * (column.segments - 1) * (1 if column.shared else n_clusters)
        return boundaries + n_clusters * column.segments * (column.coefficients + 1)

    def log_density(self, parameters: Segments, tile: CurveTile, out: Floats) -> None:
        tile.lookup.add(kernels.log_densities(parameters.terms, *tile[:3]), out)

    def accumulate(
        self, parameters: Segments, tile: CurveTile, responsibilities: Floats, scratch: None
    ) -> Statistics:
        """Each segment's regression sums, the gradient of the gates, and the weights on nodes."""
        weights = significant(tile.lookup.histogram(responsibilities))
        sums = kernels.regression_sums(parameters.terms, tile.points, tile.starts, weights)
        expected, nodes = kernels.gate_sums(parameters.terms, *tile[:3], weights, len(gates.NODES))
        return sums.sum(axis=3), (sums[:, :, :2] - expected).sum(axis=3), nodes

    def maximize(
        self, statistics: Statistics, sizes: Floats, previous: Segments, runs: Runs
    ) -> Segments:
        sums, gradient, nodes = statistics
        polynomials, deviations, gains = _regress(sums, previous, self.column.floor)
        old = previous.gates
        if self.column.shared:
            pooled = (array.sum(axis=0, keepdims=True) for array in (gradient, nodes, gains))
            old, (gradient, nodes, gains) = old[:1], pooled
        moved, gate_gains = gates.improved(old, gradient, nodes)
        worthwhile = (gains + gate_gains > _LEAST_GAIN * nodes.sum(axis=1))[:, None, None]
        return Segments(
            np.where(worthwhile, moved, previous.gates),
            np.where(worthwhile, polynomials, previous.polynomials),
            np.where(worthwhile[:, 0], deviations, previous.deviations),
        )

    def invalid(self, parameters: Segments) -> Bools:
        return parameters.deviations.min(axis=1) <= 0

    def repaired(self, parameters: Segments) -> Segments:
        deviations = np.maximum(parameters.deviations, self.column.floor)
        return Segments(gates.limited(parameters.gates), parameters.polynomials, deviations)

    def collapsed(self, parameters: Segments, sizes: Floats) -> bool:
        fewest = min(_FEWEST_CURVES - 0.5, float(sizes.sum()) / 5)
        return len(sizes) > 1 and bool(sizes.min() < fewest)

    def conditionals(self, parameters: Segments, cells: Sequence[Curves]) -> list[Conditional]:
        return [MissingCurves(self.column, cells[0], parameters)]

    def describe(self, parameters: Segments) -> Iterator[Entry]:
        """Gates and polynomials are given on the data's own time."""
        column = self.column
        scaled = Polynomial([-1 - column.start / column.half_span, 1 / column.half_span])
        size = max(2, column.coefficients)
        # Row j expands the j-th power of scaled time.
        expansion = np.zeros((size, size))
        for power, row in enumerate(expansion):
            terms = (scaled**power).coef
            row[: len(terms)] = terms
        polynomials = parameters.polynomials @ expansion[: column.coefficients]
        logits = parameters.gates @ expansion[:2, :2]
        for s in range(column.segments):
            level = f"segment {s + 1}"
            for power in range(column.coefficients):
                yield Entry(column.name, f"coefficient_{power}", polynomials[:, s, power], level)
            yield Entry(column.name, "residual_sd", parameters.deviations[:, s], level)
            yield Entry(column.name, "logit_intercept", logits[:, s, 0], level)
            yield Entry(column.name, "logit_slope", logits[:, s, 1], level)

    def sketch(self, parameters: Segments, index: int) -> list[str]:
        grid = np.array(self.column.grid)
        return [
            f"averages {rounded(mean.mean())}, lowest ({rounded(mean.min())}) at time "
            f"{rounded(grid[mean.argmin()])} and highest ({rounded(mean.max())}) at "
            f"{rounded(grid[mean.argmax()])}"
            for mean in parameters.means(self.column.scaled(grid))
        ]

    def paths(self, parameters: Segments, index: int, cells: Curves) -> Paths:
        column = self.column
        times = np.linspace(column.start, column.end, _DRAWN_POINTS)
        every = (*cells.points, np.empty((2, 0)))
        rows = [(every[code][0], every[code][1]) for code in cells.codes.tolist()]
        return Paths(rows, times, parameters.means(column.scaled(times)))


def _regress(sums: Floats, previous: Segments, floor: float) -> tuple[Floats, Floats, Floats]:
    """Each segment's polynomial and deviation by least squares, and what each cluster gains."""
    order, counts = previous.polynomials.shape[2], sums[:, :, 0]
    moments = share(sums, counts[:, :, None], 0)
    gram = moments[:, :, np.add.outer(np.arange(order), np.arange(order))]
    cross, before = moments[:, :, 2 * order : 3 * order, None], moments[:, :, -1]
    # The ridge is on the change, so it moves no maximum and loses no likelihood.
    change = np.linalg.solve(gram + 1e-13 * np.eye(order), cross)
    after = before - (change * (2 * cross - gram @ change)).sum(axis=(2, 3))
    old = previous.deviations**2
    new = np.where(moments[:, :, 0] > 0, np.maximum(after, floor**2), old)
    gains = (counts / 2 * (np.log(old / new) + before / old - after / new)).sum(axis=1)
    return previous.polynomials + change[..., 0], np.sqrt(new), gains
