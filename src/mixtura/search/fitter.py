"""Rows and columns, encoded once, to which any number of candidates are fitted."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixtura.arrays import Ints
from mixtura.columns.preparation import SAMPLE_ROWS, Preparation
from mixtura.compute.threads import thread_map
from mixtura.engine.algorithms import Budget, Fit, Run, climber, run, run_stack
from mixtura.engine.data import Data, LocalData
from mixtura.engine.device import DeviceData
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
    MOST_FACTORS,
    WIDE,
    Shape,
    affordable,
    as_named,
    describing,
    factor_structures,
    freedom,
    searched,
)

#: Multiplications in a sweep that take about five times as long as the Python around them. A stack
#: of runs gains little beyond that, and short of it threads would only queue for the interpreter.
_HEAVY = 6e6
#: The responsibilities of a stack, which should stay in the processor's second cache.
_MOST_CELLS = 60_000
_FACTORING = Budget(20, 3e-3)
#: Keeps the covariance that holes are drawn from regular, however few the rows.
_FILL_FLOOR = 0.01


class Start(NamedTuple):
    #: Responsibilities, (G, n), or labels, (n,).
    memberships: NDArray[Any]
    #: The prior of the fit that they come from, if any.
    parent: Prior | None = None


class Fitter:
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
        # A sample's sweeps are over before a GPU would have begun.
        large = rows is prepared.kept.source and rows.n_rows > SAMPLE_ROWS
        if prepared.backend and large and isinstance(self.data, LocalData):
            self.data = DeviceData(**vars(self.data), backend=prepared.backend)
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
        if not self.prepared.robust:
            asked = as_named(model, factors and self.factors, self.freedom) or [Shape(VVI)]
        elif final or (count == 1 and factors):
            asked = describing(model.tails, final and self.factors, self.freedom)
            # Among many columns, a full matrix is dear and a diagonal one counts each factor anew.
            if d >= WIDE:
                asked = [s for s in asked if s.structure.shape != "V" and s.structure.factors]
        else:
            asked = searched(model.tails, self.freedom)
        asked = [shape for shape in asked if not model.automatic or affordable(shape.structure, d)]
        distinct: dict[Shape, Shape] = {}
        for shape in asked if d else asked[:1]:
            distinct.setdefault(shape.simplest(count, d), shape)
        shapes = [s for s in distinct.values() if s.structure.supported(n, count, d)] or asked[:1]
        return shapes + [
            shape._replace(trait=True) for shape in shapes[:2] if self.scored and factors
        ]

    @property
    def converges_slowly(self) -> bool:
        return any(column.converges_slowly for column in self.columns)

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
        most = min(d // (5 if model.automatic else 3), MOST_FACTORS if model.automatic else d)
        best, lowest = 0, np.inf
        for factors in (
            q for q in FACTORS if q <= most and (model.factors or self.prepared.robust)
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
        full = any(shape.structure.correlated for shape in self.shapes(1, factors=False))
        return self.dimension > 1 and (full or self.spec.model.factors or self.prepared.robust)

    @cached_property
    def filled(self) -> Fitter:
        """The fitter on which starts are compared. If missing cells would take most of a sweep,
        it has them drawn once, from one cluster; otherwise it is this one."""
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
        parts, fitter = list(tile.parts), copy(self)
        parts[b] = blocks[b].encode(drawn, tile.width)
        fitter.data = replace(data, tiles=[replace(tile, parts=parts)])
        return fitter

    @cached_property
    def _pooled(self) -> dict[int, tuple[Block[Any, Any], Parameters]]:
        """On a sample, the pooled blocks at their maxima, by their places."""
        blocks, data = self.blocks(Shape(VVI)), self.data
        if not (isinstance(data, LocalData) and len(data.tiles) == 1):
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
        """The model with its pooled blocks held at their maxima, so that sweeps skip them."""
        if not self._pooled:
            return model
        blocks, parameters, count = list(model.blocks), list(model.parameters), model.n_components
        for b, (block, fitted) in self._pooled.items():
            if (b, count) not in self._copies:
                self._copies[b, count] = fitted.take(np.zeros(count, dtype=np.intp))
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
        found = prior.memberships.T if isinstance(prior, Field) else posterior(model, self.data)
        return Start(found, prior)

    def labels(self, model: Model) -> Ints:
        """Each row's likeliest cluster."""
        return model.by_cluster(np.nan_to_num(posterior(model, self.data)).T).argmax(axis=1)

    def plan(self, count: int, shape: Shape, start: Start, budget: Budget) -> Run:
        """A run from the start, for `run_all`."""
        if self.graph:
            return Run(self.begin(count, shape, start, steps=1), budget)
        return Run(self.blank(count, shape), budget, start.memberships)

    def run(self, model: Model, budget: Budget) -> Fit:
        return self.run_all([Run(model, budget)])[0]

    def run_all(self, runs: Sequence[Run], spent: Sequence[int] | None = None) -> list[Fit]:
        """Maximise, within each run's budget and the user's, of which some may be `spent`."""
        algorithm, allowed = climber(self.spec.search.algorithms), self.spec.search.budget.max_iter
        bounded = []
        for (model, budget, start), used in zip(runs, spent or [0] * len(runs), strict=True):
            limits = [n for n in (budget.max_iter, allowed and allowed - used) if n is not None]
            tolerance = budget.tol * self.columns[0].cells_a_row
            # A field's objective may fall, which gives an extrapolation nothing to go by.
            budget = Budget(min(limits, default=None), tolerance, accelerate=self.graph is None)
            bounded.append(Run(self._settled(model), budget, start))

        def fit_stack(places: list[int]) -> list[Fit]:
            if len(places) > 1:
                return run_stack([bounded[place] for place in places], self.data)
            model, budget, start = bounded[places[0]]
            return [run(model, self.data, (algorithm,), budget, start=start)]

        stacks = self._stacks(bounded, algorithm == "em" and not self.prepared.fixed_means)
        work = self.work(sum(one.model.n_components for one in runs))
        threads = self.spec.threads if work > _HEAVY / 2 * len(stacks) else 1
        fits: dict[int, Fit] = {}
        for places, found in zip(stacks, thread_map(fit_stack, stacks, threads), strict=True):
            fits |= zip(places, found, strict=True)
        for place, (model, budget, _) in enumerate(runs):
            if self._pooled:
                fits[place].model = replace(fits[place].model, blocks=model.blocks)
            if fits[place].converged or budget.max_iter is None:
                fits[place].tolerance = min(budget.tol, fits[place].settled_to)
        return [fits[place] for place in range(len(runs))]

    def _stacks(self, runs: Sequence[Run], allowed: bool) -> list[list[int]]:
        """The places of the runs that share their sweeps, the dearest shapes first. They never
        depend on the number of threads, and so no result does."""
        kinds: dict[Any, list[int]] = {}
        for place, (model, _, start) in enumerate(runs):
            plain = allowed and type(model.prior) is Prior
            shared = plain and all(block.stackable for block in model.blocks)
            key = (start is None, *map(id, model.blocks)) if shared else place
            kinds.setdefault(key, []).append(place)
        sizes = [one.model.n_components for one in runs]
        stacks = [self.batches(places, (sizes[p] for p in places)) for places in kinds.values()]
        return [*batches for batches in reversed(stacks)]

    def batches(self, items: Iterable[int], components: Iterable[int]) -> Iterator[list[int]]:
        """Consecutive items, as many at a time as have room in one sweep for their components."""
        room, batch, taken = min(_HEAVY / self.work(1), _MOST_CELLS / self.n_rows), list[int](), 0
        for item, size in zip(items, components, strict=True):
            if batch and taken + size > room:
                yield batch
                batch, taken = [], 0
            batch, taken = [*batch, item], taken + size
        yield from [batch] if batch else []

    def resume(self, earlier: Fit, budget: Budget) -> Fit:
        return self.resume_all([(earlier, budget)])[0]

    def resume_all(self, plans: Sequence[tuple[Fit, Budget]]) -> list[Fit]:
        due = {fit: Run(fit.model, budget) for fit, budget in plans if fit.tolerance > budget.tol}
        fits = self.run_all(list(due.values()), [fit.n_iter for fit in due])
        further = dict(zip(due, fits, strict=True))
        return [further[fit].after(fit) if fit in further else fit for fit, _ in plans]

    def light(self, count: int) -> bool:
        """Whether a sweep is mostly Python."""
        return not self.dimension or self.work(count) <= _HEAVY / 4

    def work(self, count: int) -> float:
        """Roughly the multiplications in a sweep."""
        products = self.dimension * min(self.dimension, 250) if self.correlated else 0
        return self.n_rows * count * (self._cell_work + products)

    @cached_property
    def _cell_work(self) -> float:
        return sum(column.work for column in self.columns)
