"""What the regressions share: a Newton step with shared slopes, and how they are described."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.families.base import Entry, Parameters, Paths
from mixtura.families.regression.columns import Regression
from mixtura.families.regression.visits import Visited
from mixtura.families.runs import Runs
from mixtura.families.solitary import SolitaryBlock
from mixtura.table import Cells
from mixtura.table.arranged import Axis
from mixtura.table.numerals import rounded

#: A cluster needs so many subjects, and so many visits for each coefficient. With fewer, some
#: points always lie on a line by chance.
_FEWEST_SUBJECTS, _VISITS_A_COEFFICIENT = 2.5, 4
_DRAWN_POINTS, _POINTS_A_CYCLE, _SKETCHED_SLOPES = 60, 24, 3
#: A swing below this share of the widest cluster's goes unmentioned, as its peak is chance.
_SLIGHT_SWING = 0.1
#: Without a time or a term, visits are drawn in their order.
_IN_ORDER = Axis("visit", 1, 1, 0)


@dataclass(frozen=True)
class Slopes(Parameters):
    #: (K, p, m) on the scaled terms, for each of m linear predictors.
    coefficients: Floats


def _three_digits(value: float) -> str:
    return rounded(float(f"{round(value, 12):.3g}"))


def weighted_products(weights: Floats, design: Floats) -> Floats:
    """Σ w x xᵀ, (..., p, p), from weights, (..., N), and a design, (p, N)."""
    return np.stack([(weights * term) @ design.T for term in design], axis=-2)


def newton_step(information: Floats, gradient: Floats, n_shared: int, runs: Runs) -> Floats:
    """The step, (K, s), whose last `n_shared` entries are the same within each run. A direction
    that the rows say nothing of stays as it is."""
    size = gradient.shape[1]
    information = information + np.eye(size) * (1e-10 * information + 1e-10)
    own, shared = slice(size - n_shared), slice(size - n_shared, size)
    sides = np.concatenate([information[:, own, shared], gradient[:, own, None]], axis=2)
    solved = np.linalg.solve(information[:, own, own], sides)
    if not n_shared:
        return solved[..., 0]
    left = np.concatenate([information[:, shared, shared], gradient[:, shared, None]], axis=2)
    left = runs.total(left - information[:, shared, own] @ solved)
    common = np.linalg.solve(left[..., :-1], left[..., -1:])
    return np.concatenate([solved[..., -1:] - solved[..., :-1] @ common, common], axis=1)[..., 0]


@dataclass(frozen=True)
class RegressionBlock[R: Regression, S: Slopes](SolitaryBlock[R, S]):
    """The first of its statistics begins with the information on the flattened coefficients."""

    stackable = True
    settling_steps = 6

    @abstractmethod
    def expected(self, predictors: Floats) -> Floats:
        """The typical response, (K, T), at linear predictors, (K, T, m)."""

    def in_units(self, coefficients: Floats) -> Floats:
        """The coefficients, (K, p, m), of the terms as they stand in the table."""
        return self.column.to_units.T @ coefficients

    @property
    def outcomes(self) -> Sequence[str]:
        """What each linear predictor is of, where there may be several."""
        return ("",)

    def n_parameters(self, n_clusters: int) -> int:
        return (n_clusters * self.column.n_own + self.column.n_shared) * len(self.outcomes)

    def collapsed(self, parameters: S, sizes: Floats) -> bool:
        return self.too_small(sizes)

    def too_small(self, sizes: Floats) -> bool:
        column = self.column
        needed = _VISITS_A_COEFFICIENT * (column.n_own + 1) / column.n_visits
        fewest = min(max(_FEWEST_SUBJECTS, needed), max(float(sizes.sum()) / 5, 1.5))
        return len(sizes) > 1 and bool(sizes.min() < fewest)

    def draw(
        self, parameters: S, cells: Sequence[Any], labels: Ints, rng: np.random.Generator
    ) -> list[Cells]:
        return [cells[0].holding(*super().draw(parameters, cells, labels, rng))]

    def describe(self, parameters: S) -> Iterator[Entry]:
        coefficients = self.in_units(parameters.coefficients)
        for m, outcome in enumerate(self.outcomes):
            for j, term in enumerate(self.column.term_names):
                level = f"{term}, for {outcome}" if outcome else term
                yield Entry(self.column.name, "coefficient", coefficients[:, j, m], level)

    def _along(self, parameters: S, place: int, scaled: Floats) -> Floats:
        """The typical response, (K, T), along the time (0) or a term, the others at their means."""
        design = np.zeros((len(scaled), 1 + len(self.column.terms)))
        design[:, place] = scaled
        return self.expected(self.column.expanded(design) @ parameters.coefficients)

    def sketch(self, parameters: S, index: int) -> list[str]:
        column, outcome = self.column, self.outcomes[-1]
        n_points = min(1 + column.degree, 3)
        trends = parameters.coefficients * ~column.cyclic[:, None]
        times = np.linspace(-1, column.late, n_points)
        levels = self._along(replace(parameters, coefficients=trends), 0, times)
        show = "{:.0%}".format if outcome else _three_digits
        phrases = [" to ".join(map(show, values)) for values in levels.tolist()]
        if column.time and column.degree:
            ends = map(_three_digits, column.time.unscaled(times[[0, -1]]))
            span = f"({column.time.name} {' to '.join(ends)})"
            phrases = [f"from {phrase} {span}" for phrase in phrases]
        else:
            where = f"at the mean {column.terms[0].name}" if column.terms else "on average"
            phrases = [f"{phrase} {where}" for phrase in phrases]
        if column.time and column.periods:
            cycles = self._cycles(parameters, column.time, show)
            phrases = [phrase + cycle for phrase, cycle in zip(phrases, cycles, strict=True)]
        phrases = [f"= {outcome}: {phrase}" if outcome else phrase for phrase in phrases]
        own = column.terms[: len(column.terms) - column.n_shared][:_SKETCHED_SLOPES]
        for place, term in enumerate(own, 1):
            around = self._along(parameters, place, np.array([-1e-3, 1e-3]))
            for k, slope in enumerate((np.diff(around)[:, 0] / (2e-3 * term.scale)).tolist()):
                phrases[k] += f", {'+' * (slope > 0)}{show(slope)} per unit of {term.name}"
        return phrases

    def _cycles(self, parameters: S, time: Axis, show: Callable[[float], str]) -> Iterator[str]:
        """Each cluster's swing over the longest cycle, in the middle of the times."""
        period = max(self.column.periods)
        times = time.centre + period * np.linspace(-0.5, 0.5, _POINTS_A_CYCLE, endpoint=False)
        courses = self._along(parameters, 0, time.scaled(times))
        swings = np.ptp(courses, axis=1) > _SLIGHT_SWING * np.ptp(courses, axis=1).max()
        for values, swinging in zip(courses, swings.tolist(), strict=True):
            peak = _three_digits(times[values.argmax()] % period)
            yield swinging * (
                f", swinging from {show(values.min())} to {show(values.max())} "
                f"with a peak at {time.name} {peak} and every {period:g}"
            )

    def paths(self, parameters: S, index: int, cells: Visited) -> Paths:
        column, histories = self.column, cells.histories
        visits = histories.visits.of(histories.subjects)
        timed = column.time is not None and column.degree > 0
        axis = (column.time if timed else None) or next(iter(column.terms), _IN_ORDER)
        if axis is _IN_ORDER:
            scaled = np.arange(len(visits.responses)) - visits.starts.repeat(visits.sizes) * 1.0
        elif timed:
            scaled = visits.design[1]
        else:
            scaled = visits.design[column.n_leading]
            if log := next(iter(column.logs), None):
                scaled = log.undone(scaled)
        responses = visits.responses
        if self.outcomes[-1]:
            responses = (responses == len(self.outcomes)) * 1.0
        order = np.lexsort((scaled, np.arange(len(visits.sizes)).repeat(visits.sizes)))
        points = np.array([axis.unscaled(scaled), responses])[:, order]
        rows = [(x, y) for x, y in np.split(points, visits.starts[1:], axis=1)]
        turns = 2 * axis.scale / min(column.periods, default=np.inf)
        n_points = int(np.clip(turns * _POINTS_A_CYCLE, _DRAWN_POINTS, 30 * _DRAWN_POINTS))
        grid = np.linspace(scaled.min(initial=0), scaled.max(initial=0), n_points)
        means = self._along(parameters, int(bool(column.terms) and not timed), grid)
        return Paths(rows, axis.unscaled(grid), means, axis.name)
