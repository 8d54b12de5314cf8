"""The `weibull` family: lifetimes, which may be censored on either side or in an interval.

All the work is in z = shape × ln(x / scale), for which e^z is a standard exponential.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, gammaln

from mixtura.arrays import Bools, Floats, Ints
from mixtura.families.base import EMPTY, Entry, Parameters, Statistics
from mixtura.families.conditional import Conditional, Continuous
from mixtura.families.lookup import Lookup
from mixtura.families.numeric import (
    PositiveColumn,
    bounds_of,
    code_intervals,
    recording_step,
    representative,
)
from mixtura.families.runs import Runs
from mixtura.families.solitary import SolitaryBlock
from mixtura.table import Table
from mixtura.table.cells import Numbers

_LEAST_SHAPE = 0.05
#: A cluster at the greatest shape has collapsed if another's is this many times smaller.
_COLLAPSE = 10
#: z is held below this, where e^2z is still finite.
_FAR = 150.0
#: The limit of `>0` is the least positive float, and no lifetime.
_TINY = 1e-300
#: The parts of a Newton step that an M step tries.
_FRACTIONS = np.append(0.7 ** np.arange(24), 0)

# Tanh-sinh quadrature over (0, 1), which is not troubled by a quantile function's infinite ends.
_ABSCISSAE = np.linspace(-2.8, 2.8, 19)
_NODES = expit(math.pi * np.sinh(_ABSCISSAE))
_MASSES = np.cosh(_ABSCISSAE) * _NODES * (1 - _NODES)
_MASSES /= _MASSES.sum()


@dataclass(frozen=True)
class Weibull(PositiveColumn):
    #: The mean and standard deviation of the logarithms.
    centre: float
    spread: float
    #: The step that the column is recorded in.
    step: float
    #: The greatest shape, e × median / step: there, one recorded value has probability 1.
    ceiling: float

    family = "weibull"
    mixtcomp_names = ("Weibull",)
    support = "a positive lifetime"

    @classmethod
    def suits(cls, table: Table, name: str) -> bool:
        if not cls.holds(table, name):
            return False
        cells = table.numbers(name)
        return bool((representative(cells)[cells.intervals] > _TINY).any())

    @classmethod
    def learn(cls, table: Table, name: str, weights: Floats | None, settings: str) -> Self:
        values, weights = cls.known(table, name, weights)
        told = values > _TINY
        values, weights = (values[told], weights[told]) if told.any() else (np.ones(1), np.ones(1))
        step, logs = recording_step(values), np.log(values)
        centre = float(np.average(logs, weights=weights))
        spread = math.sqrt(np.average((logs - centre) ** 2, weights=weights))
        return cls(name, centre, spread, step, math.e * max(1, float(np.median(values)) / step))

    def features(self, cells: Numbers) -> Floats:
        values = representative(cells)
        return np.log(np.where(values > _TINY, values, np.nan))[:, None]

    def log_resolution(self, cells: Numbers) -> Floats:
        return np.where(cells.incomplete, 0, math.log(self.step))


@dataclass(frozen=True)
class Lifetimes(Parameters):
    shapes: Floats  #: (K,)
    scales: Floats  #: (K,)


def _log(x: Floats) -> Floats:
    """A logarithm that is finite even at zero, so that differences and products stay numbers."""
    return np.log(x, out=np.full(np.shape(x), -1e5), where=x > 0)


def _log_hit(log_hazard: Floats) -> Floats:
    """ln(1 − e^−h) from ln h, also where h underflows."""
    exact = np.log(-np.expm1(-np.exp(log_hazard.clip(-40, _FAR))))
    return np.where(log_hazard > -40, exact, log_hazard)


@dataclass(frozen=True)
class TruncatedWeibull:
    """A Weibull lifetime, given that its z lies between `a` and `b`."""

    shape: Floats
    scale: Floats
    a: Floats
    b: Floats

    @classmethod
    def of(cls, parameters: Lifetimes, lower: Floats, upper: Floats) -> Self:
        """(cells, K) laws, from limits (cells, 1) in the data's units."""
        shape, scale = parameters.shapes, parameters.scales
        a, b = (shape * (_log(limit) - np.log(scale)) for limit in (lower, upper))
        return cls(np.broadcast_to(shape, a.shape), np.broadcast_to(scale, a.shape), a, b)

    def __getitem__(self, index: Ints | tuple[Ints, Ints]) -> Self:
        return type(self)(self.shape[index], self.scale[index], self.a[index], self.b[index])

    def _log_by(self, z: Floats) -> Floats:
        """ln P(Z ≤ z | Z ≥ a)."""
        return _log_hit(z + _log(-np.expm1(self.a - z)))

    def log_mass(self) -> Floats:
        return self._log_by(self.b) - np.exp(np.minimum(self.a, _FAR))

    def z_quantile(self, probability: Floats | float) -> Floats:
        hit = np.log(probability) + self._log_by(self.b)
        log_hazard = np.where(hit > -40, np.log(-np.log1p(-np.exp(hit.clip(-40)))), hit)
        return np.minimum(np.logaddexp(self.a, log_hazard), self.b)

    def quantile(self, probability: Floats | float) -> Floats:
        logs = np.log(self.scale) + self.z_quantile(probability) / self.shape
        return np.exp(np.minimum(logs, 700))

    def mean(self) -> Floats:
        terms = (mass * self.quantile(node) for node, mass in zip(_NODES, _MASSES, strict=True))
        return sum(terms, np.zeros(self.a.shape))

    def cdf(self, x: Floats) -> Floats:
        z = np.clip(self.shape * (_log(x) - np.log(self.scale)), self.a, self.b)
        return np.exp(self._log_by(z) - self._log_by(self.b))


class WeibullTile(NamedTuple):
    logs: Floats  #: (width,) of lifetimes, and of the limits that they exceed
    ended: Floats  #: (width,) 1 for a lifetime
    reached: Floats  #: (width,) 1 for either
    bounds: Floats  #: (U, 2) the distinct intervals that have an upper end
    intervals: Lookup  #: those, numbered from 1


def _moments(z: Floats, ended: Floats, reached: Floats) -> Floats:
    """With M(s) = Σ e^sz: the number of ends, their Σ z, M(1), M′(1), and M″ at 1, ½ and 2.

    All arrays are (K, points); the last two hold weights.
    """
    root = np.exp(z / 2)
    hazard, slope = root * root, reached * z
    curvature = slope * z
    pairs = (
        (ended, z),
        (reached, hazard),
        (slope, hazard),
        (curvature, hazard),
        (curvature, root),
        (curvature * hazard, hazard),
    )
    return np.array([ended.sum(axis=1), *(np.einsum("ki,ki->k", *pair) for pair in pairs)])


@dataclass(frozen=True)
class WeibullBlock(SolitaryBlock[Weibull, Lifetimes]):
    stackable = True

    def encode(self, cells: Sequence[Numbers], width: int) -> WeibullTile:
        (times,) = cells
        lower, upper = (limits[:, 0] for limits in bounds_of(times, np.arange(len(times))))
        survived = times.intervals & np.isinf(upper) & (lower > 0)
        points = np.zeros((3, width))
        points[0, : len(times)] = np.log(np.fmax(times.values, np.where(survived, lower, np.nan)))
        points[1:, : len(times)] = ~times.incomplete, ~times.incomplete | survived
        logs = np.where(points[2], points[0], self.column.centre)
        codes = np.zeros(len(times), dtype=np.uint32)
        bounds = code_intervals(times, codes, 1, np.isfinite(upper))
        lookup = Lookup.of([codes], 1 + len(bounds), width)
        return WeibullTile(logs, points[1], points[2], bounds, lookup)

    def initial(self, n_clusters: int) -> Lifetimes:
        """Match the moments of ln x, whose variance is π² / 6 shape²."""
        column = self.column
        shape = math.pi / math.sqrt(6) / max(column.spread, 1e-300)
        shape = max(_LEAST_SHAPE, min(shape, column.ceiling / 2))
        scale = math.exp(column.centre + np.euler_gamma / shape)
        return Lifetimes(np.full(n_clusters, shape), np.full(n_clusters, scale))

    def _z(self, parameters: Lifetimes, tile: WeibullTile) -> Floats:
        z = tile.logs - np.log(parameters.scales)[:, None]
        z *= parameters.shapes[:, None]
        return np.minimum(z, _FAR, out=z)

    def _hidden(self, parameters: Lifetimes, tile: WeibullTile) -> TruncatedWeibull:
        return TruncatedWeibull.of(parameters, tile.bounds[:, :1], tile.bounds[:, 1:])

    def log_density(self, parameters: Lifetimes, tile: WeibullTile, out: Floats) -> Floats:
        z = self._z(parameters, tile)
        out += tile.ended * (z + np.log(parameters.shapes)[:, None] - tile.logs)
        out -= tile.reached * np.exp(z)
        if len(tile.bounds):
            tile.intervals.add(self._hidden(parameters, tile).log_mass().T, out)
        return z

    def accumulate(
        self, parameters: Lifetimes, tile: WeibullTile, responsibilities: Floats, scratch: Floats
    ) -> Statistics:
        sums = _moments(scratch, responsibilities * tile.ended, responsibilities * tile.reached)
        if len(tile.bounds):
            # An interval counts as lifetimes at its quantiles.
            z = self._hidden(parameters, tile).z_quantile(_NODES[:, None, None]).T
            weights = tile.intervals.histogram(responsibilities)[:, :, None] * _MASSES
            z, weights = np.minimum(z, _FAR).reshape(len(z), -1), weights.reshape(len(z), -1)
            sums += _moments(z, weights, weights)
        return (sums,)

    def maximize(
        self, statistics: Statistics, sizes: Floats, previous: Lifetimes, runs: Runs
    ) -> Lifetimes:
        """A Newton step, cut to the length that is sure to gain most.

        With the shape multiplied by s and the best scale for it, the objective is
        n ln s + s Σz − n ln M(s). M″ is convex, so its chords give a cubic above M on [½, 2].
        """
        (sums,) = statistics
        # Where no life ends, the best scale is infinite: it grows until next to no end is expected.
        least = 1e-9 * sizes + EMPTY
        live = (np.maximum(sums[0], sums[2] / 2) > least) & (sums[2] > EMPTY)
        mean, *rest = sums[1:, live] / np.maximum(sums[0], least)[live]
        hazard, (first, second, at_half, at_two) = rest[0], np.array(rest[1:]) / rest[0]
        newton = (1 + mean - first) / (1 + np.maximum(second - first**2, 0))
        shapes, scales = previous.shapes.copy(), previous.scales.copy()
        allowed = _LEAST_SHAPE / shapes[live] - 1, self.column.ceiling / shapes[live] - 1
        steps = _FRACTIONS[:, None] * newton.clip(*allowed).clip(-0.5, 1)
        third = np.where(newton > 0, at_two - second, 2 * (second - at_half))
        log_bounds = _log(1 + steps * (first + steps * (second / 2 + steps * third / 6)))
        best = np.argmax(np.log1p(steps) + steps * mean - log_bounds, axis=0), np.arange(len(mean))
        shapes[live] *= 1 + steps[best]
        shift = (np.log(hazard) + log_bounds[best]) / shapes[live]
        scales[live] = np.exp((np.log(scales[live]) + shift).clip(-690, 690))
        return Lifetimes(shapes, scales)

    def invalid(self, parameters: Lifetimes) -> Bools:
        return (parameters.shapes <= 0) | (parameters.scales <= 0)

    def repaired(self, parameters: Lifetimes) -> Lifetimes:
        shapes = parameters.shapes.clip(_LEAST_SHAPE, self.column.ceiling)
        return Lifetimes(shapes, parameters.scales)

    def collapsed(self, parameters: Lifetimes, sizes: Floats) -> bool:
        sharpest, ceiling = parameters.shapes.max(), self.column.ceiling
        spike = sharpest > 0.99 * ceiling and parameters.shapes.min() < ceiling / _COLLAPSE
        return len(sizes) > 1 and bool(spike or sizes.min() < 1.5)

    def distances(self, parameters: Lifetimes, tile: WeibullTile, out: Floats) -> None:
        """The deviance."""
        z = self._z(parameters, tile)
        out += 2 * (tile.reached * np.exp(z) - tile.ended * (z + 1))

    def conditionals(self, parameters: Lifetimes, cells: Sequence[Numbers]) -> list[Conditional]:
        (times,) = cells
        rows = np.flatnonzero(times.incomplete)
        return [Continuous(times, rows, TruncatedWeibull.of(parameters, *bounds_of(times, rows)))]

    def describe(self, parameters: Lifetimes) -> Iterator[Entry]:
        name, shapes, scales = self.column.name, parameters.shapes, parameters.scales
        first, second = gammaln(1 + 1 / shapes), gammaln(1 + 2 / shapes)
        mean = scales * np.exp(first)
        yield Entry(name, "shape", shapes)
        yield Entry(name, "scale", scales)
        yield Entry(name, "median", scales * math.log(2) ** (1 / shapes))
        yield Entry(name, "mean", mean)
        yield Entry(name, "sd", mean * np.sqrt(np.expm1(second - 2 * first).clip(0)))
