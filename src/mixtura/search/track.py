"""Rows and columns, encoded once, on which candidates run."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mixtura.arrays import Floats, Ints
from mixtura.columns.preparation import Preparation
from mixtura.compute.crew import Crew
from mixtura.compute.threads import thread_map
from mixtura.engine.algorithms import Budget, Fit, Run, climber, run, run_all
from mixtura.engine.data import Data, LocalData
from mixtura.engine.field import Field
from mixtura.engine.model import Model
from mixtura.engine.neighbours import Graph
from mixtura.engine.observations import Source
from mixtura.engine.prior import Prior
from mixtura.engine.sweep import fit_memberships, posterior
from mixtura.families import assemble
from mixtura.families.base import Block, Column, Constraints, Parameters
from mixtura.families.pooled import Pooled, Settled
from mixtura.families.structure import VVI, VVV
from mixtura.search.shapes import (
    FACTORS,
    WIDE,
    Shape,
    affordable,
    as_named,
    describing,
    factor_structures,
    freedom,
    searched,
)

Item = TypeVar("Item")
Returned = TypeVar("Returned")

#: Multiplications in a sweep above which the kernels of a run in Python outlast the handing over of
#: the GIL, and above which they take nearly all its time.
_THREADED, _HEAVY = 2e5, 1.5e6
#: The automatic search stops at this many factors, for time's sake.
_MOST_FACTORS = 6
_FACTORING = Budget(20, 1e-3)
#: Keeps the covariance that holes are drawn from regular, however few the rows.
_FILL_FLOOR = 0.01


@dataclass
class Start:
    #: Responsibilities, (G, n), or labels, (n,); or what draws them while other runs go on.
    source: NDArray[Any] | Callable[[], Floats]
    #: The prior of the fit that they come from, if any.
    parent: Prior | None = None

    @property
    def memberships(self) -> NDArray[Any]:
        if callable(self.source):
            self.source = self.source()
        return self.source


class Climb(NamedTuple):
    model: Model
    effort: Budget
    #: Iterations that its run has already taken.
    spent: int = 0
    start: Start | None = None


class Track:
    def __init__(
        self,
        prepared: Preparation,
        rows: Source,
        columns: Sequence[Column],
        graph: Graph | None = None,
    ) -> None:
        self.prepared, self.spec, self.columns, self.graph = prepared, prepared.spec, columns, graph
        self._blocks: dict[Shape, tuple[Block[Any, Any], ...]] = {}
        self._blanks: dict[tuple[int, Shape], Model] = {}
        #: The parameters of each pooled block, repeated for each count.
        self._copies: dict[tuple[int, int], Parameters] = {}
        blocks = self.blocks(Shape(VVI))
        self.data: Data = rows.encode(blocks, self.spec.threads)
        self.n_rows = rows.n_rows
        #: How many columns the covariance structure applies to.
        self.dimension = sum(len(block.columns) for block in blocks if block.structured)
        self.freedom = freedom(self.data.total_weight, self.dimension)

    def blocks(self, shape: Shape) -> tuple[Block[Any, Any], ...]:
        if shape not in self._blocks:
            held: dict[str, Any] = {
                "standardize": self.spec.model.standardize,
                "fixed_means": self.prepared.fixed_means,
            }
            self._blocks[shape] = assemble(self.columns, Constraints(**shape._asdict(), **held))
        return self._blocks[shape]

    def shapes(self, count: int, factors: bool = True, final: bool = False) -> list[Shape]:
        """Those asked for that differ here and that the rows can support; at least one.

        An open search tries a few. Its `final` model, like one cluster, may have any.
        """
        d, n, model = self.dimension, self.data.total_weight, self.spec.model
        if not self.prepared.forgiving:
            asked = as_named(model, factors and self.factors, self.freedom) or [Shape(VVI)]
        elif final or (count == 1 and factors):
            asked = describing(model.tails, final and self.factors, self.freedom)
            # Among many columns, a full matrix is dear and a diagonal one counts each factor anew.
            if d >= WIDE:
                asked = [s for s in asked if s.structure.shape != "V" and s.structure.factors]
        else:
            asked = searched(model.tails, self.freedom)
        asked = [each for each in asked if not model.automatic or affordable(each.structure, d)]
        distinct: dict[Shape, Shape] = {}
        for each in asked if d else asked[:1]:
            distinct.setdefault(each.simplest(count, d), each)
        shapes = [s for s in distinct.values() if s.structure.supported(n, count, d)] or asked[:1]
        return shapes + [
            each._replace(trait=True) for each in shapes[:2] if self.scored and factors
        ]

    @cached_property
    def scored(self) -> bool:
        """Whether a trait behind the ordinal columns is tried."""
        blocks = self.blocks(Shape(VVI, trait=True))
        return self.prepared.allows_trait and any(block.joint for block in blocks)

    @cached_property
    def factors(self) -> int:
        """The number of factors that BIC prefers for one cluster; 0 if none are tried."""
        model, d = self.spec.model, self.dimension
        # Short of five columns a factor, a full matrix costs little more. Beyond a third of the
        # columns, factors cannot be identified (Ledermann, 1937).
        most = min(d // (5 if model.automatic else 3), _MOST_FACTORS if model.automatic else d)
        best, lowest = 0, np.inf
        for factors in (
            each for each in FACTORS if each <= most and (model.factors or self.prepared.forgiving)
        ):
            blank = Model.initial(self.blocks(Shape(factor_structures(factors)[0])), Prior.even(1))
            cost = run(blank, self.data, budget=_FACTORING).criterion("bic")
            if not cost < lowest:
                break
            best, lowest = factors, cost
        return best

    @cached_property
    def correlated(self) -> bool:
        """Whether any structure with correlations is tried."""
        full = any(each.structure.correlated for each in self.shapes(1, factors=False))
        return self.dimension > 1 and (full or self.spec.model.factors or self.prepared.forgiving)

    @cached_property
    def filled(self) -> "Track":
        """Where starts are compared. If holes cost more than all the rest of a sweep, that is on
        rows whose holes were drawn once, from one cluster."""
        data, shape = self.data, Shape(VVV, floor=_FILL_FLOOR)
        if self.graph or not (self.spec.model.automatic and isinstance(data, LocalData)):
            return self
        blocks, tile = self.blocks(shape), data.tiles[0]
        b = next((b for b, block in enumerate(blocks) if block.structured), 0)
        if len(data.tiles) > 1 or not affordable(VVV, self.dimension) or not blocks[b].structured:
            return self
        if np.mean((self.dimension - tile.parts[b].counts) ** 3) < self.dimension**2 / 8:
            return self
        model = run(Model.initial(blocks, Prior.even(1)), data, budget=_FACTORING).model
        rng, labels = np.random.default_rng(0), np.zeros(tile.n_rows, dtype=np.intp)
        drawn = blocks[b].draw(model.parameters[b], tile.cells[b], labels, rng)
        parts, track = list(tile.parts), copy(self)
        parts[b] = blocks[b].encode(drawn, tile.width)
        track.data = replace(data, tiles=[replace(tile, parts=parts)])
        return track

    @cached_property
    def _pooled(self) -> dict[int, tuple[Block[Any, Any], Parameters]]:
        """On a sample, the pooled blocks at their maxima, by their places."""
        blocks, data = self.blocks(Shape(VVI)), self.data
        if not (self.prepared.forgiving and isinstance(data, LocalData) and len(data.tiles) == 1):
            return {}
        found: dict[int, tuple[Block[Any, Any], Parameters]] = {}
        tile = data.tiles[0]
        for b, block in enumerate(blocks):
            if isinstance(block, Pooled):
                alone = replace(tile, cells=tile.cells[b : b + 1], parts=tile.parts[b : b + 1])
                model = run(
                    Model.initial([block], Prior.even(1)), replace(data, tiles=[alone])
                ).model
                block.log_density(
                    model.parameters[0], tile.parts[b], densities := np.zeros((1, tile.width))
                )
                found[b] = (
                    Settled(block.columns, block.constraints, block.inner, densities[0]),
                    model.parameters[0],
                )
        return found

    def _settled(self, model: Model) -> Model:
        if not self._pooled:
            return model
        blocks, parameters, count = list(model.blocks), list(model.parameters), model.n_components
        for b, (block, own) in self._pooled.items():
            if (b, count) not in self._copies:
                self._copies[b, count] = own.take(np.zeros(count, dtype=np.intp))
            blocks[b], parameters[b] = block, self._copies[b, count]
        return Model(tuple(blocks), tuple(parameters), model.prior, model.clusters)

    def blank(self, count: int, shape: Shape) -> Model:
        if (count, shape) not in self._blanks:
            prior = self.prepared.prior(count)
            self._blanks[count, shape] = Model.initial(self.blocks(shape), prior)
        return self._blanks[count, shape]

    def begin(self, count: int, shape: Shape, start: Start, steps: int = 2) -> Model:
        given = start.memberships
        model = self.blank(count, shape)
        fitted = fit_memberships(self._settled(model), self.data, given, steps)
        model = replace(fitted, blocks=model.blocks) if self._pooled else fitted
        if self.graph is None:
            return model
        memberships = np.eye(count)[:, given] if given.ndim == 1 else given
        held = self.spec.model.strength
        return replace(
            model, prior=Field.over(model.prior, self.graph, memberships, held, start.parent)
        )

    def posterior(self, model: Model) -> Start:
        prior = model.prior
        own = prior.memberships.T if isinstance(prior, Field) else posterior(model, self.data)
        return Start(own, prior)

    def labels(self, model: Model) -> Ints:
        """Each row's likeliest cluster."""
        return model.by_cluster(np.nan_to_num(posterior(model, self.data)).T).argmax(axis=1)

    def attempt(self, count: int, shape: Shape, start: Start, effort: Budget) -> Fit:
        if self.graph:
            return self.climb(self.begin(count, shape, start, steps=1), effort)
        return self.climb(self.blank(count, shape), effort, start=start)

    def attempt_all(
        self, count: int, entries: Sequence[tuple[Shape, Start]], effort: Budget
    ) -> list[Fit]:
        if self.graph:
            return self.map(lambda each: self.attempt(count, *each, effort), entries, count)
        return self.climb_all(
            [Climb(self.blank(count, shape), effort, 0, start) for shape, start in entries]
        )

    def climb(
        self, model: Model, effort: Budget, spent: int = 0, start: Start | None = None
    ) -> Fit:
        """Maximise, within both this effort and the user's bound."""
        settled, budget, given = self._run(climb := Climb(model, effort, spent, start))
        return self._ended(climb, run(settled, self.data, (self._climber,), budget, start=given))

    def climb_all(self, climbs: Sequence[Climb]) -> list[Fit]:
        """Side by side. Those of one candidate come together."""
        if self.spec.threads == 1 or len(climbs) < 2:
            return [self.climb(*each) for each in climbs]
        count = max(each.model.n_components for each in climbs)
        alike = climbs[0].model.blocks is climbs[-1].model.blocks
        threads = self.spec.threads if self.work(count) > _THREADED else 1
        # A twin has to be recorded, which light runs repay only if there is nothing else to do.
        twins = threads if alike or not self.light(count) else 1
        runs = map(self._run, climbs)
        fits = run_all(runs, self.data, self._climber, self._crew, twins, threads)
        return list(map(self._ended, climbs, fits))

    @cached_property
    def _crew(self) -> Crew:
        return Crew(self.spec.threads)

    @cached_property
    def _climber(self) -> str:
        return climber(self.spec.search.algorithms)

    def _run(self, climb: Climb) -> Run:
        (model, effort, spent, start), allowed = climb, self.spec.search.budget.max_iter
        limits = [n for n in (effort.max_iter, allowed and allowed - spent) if n is not None]
        # A field's objective may fall, which gives an extrapolation nothing to go by.
        budget = Budget(min(limits, default=None), effort.tol, accelerate=self.graph is None)
        return Run(self._settled(model), budget, start.memberships if start else None)

    def _ended(self, climb: Climb, fit: Fit) -> Fit:
        model, effort = climb.model, climb.effort
        if self._pooled:
            fit.model = Model(model.blocks, fit.model.parameters, fit.model.prior, model.clusters)
        if fit.converged or effort.max_iter is None:
            fit.tolerance = effort.tol
        return fit

    def resume(self, earlier: Fit, effort: Budget) -> Fit:
        return self.resume_all([(earlier, effort)])[0]

    def resume_all(self, plans: Sequence[tuple[Fit, Budget]]) -> list[Fit]:
        due = {fit: Climb(fit.model, e, fit.n_iter) for fit, e in plans if fit.tolerance > e.tol}
        further = dict(zip(due, self.climb_all(list(due.values())), strict=True))
        return [further[fit].after(fit) if fit in further else fit for fit, _ in plans]

    def map(
        self, function: Callable[[Item], Returned], items: Sequence[Item], count: int
    ) -> list[Returned]:
        """Side by side, where threads would not just queue for the interpreter."""
        return thread_map(function, items, 1 if self.work(count) <= _HEAVY else self.spec.threads)

    def light(self, count: int) -> bool:
        return not self.dimension or self.work(count) <= _HEAVY

    def work(self, count: int) -> float:
        """Roughly the multiplications in a sweep."""
        products = self.dimension * min(self.dimension, 250) if self.correlated else 0
        return self.n_rows * count * (self._cell_work + products)

    @cached_property
    def _cell_work(self) -> float:
        return sum(column.work for column in self.columns)
