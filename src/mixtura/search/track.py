"""Rows and columns, encoded once, on which candidates run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mixtura.columns.preparation import Preparation
from mixtura.compute.threads import thread_map
from mixtura.engine.algorithms import Budget, Fit, climber, run
from mixtura.engine.data import Data
from mixtura.engine.field import Field
from mixtura.engine.model import Model
from mixtura.engine.neighbours import Graph
from mixtura.engine.observations import Source
from mixtura.engine.prior import Prior
from mixtura.engine.sweep import fit_memberships, posterior
from mixtura.families import assemble
from mixtura.families.base import Block, Column, Constraints
from mixtura.families.structure import EEE, VVV, Structure

Item = TypeVar("Item")
Returned = TypeVar("Returned")

#: Multiplications in a sweep above which its kernels, not Python, take the time.
_HEAVY = 1.5e6
#: The most columns on which the automatic search tries a correlated structure. Their M steps cost
#: the cube of the columns, and all but these two need eigenvectors or inner iterations.
_WIDEST, _USUAL_WIDTH = {EEE: 250, VVV: 120}, 60


class Start(NamedTuple):
    memberships: NDArray[Any]  #: responsibilities, (G, n), or labels, (n,)
    #: The prior of the fit that they come from, if any.
    parent: Prior | None = None


class Track:
    def __init__(
        self,
        prepared: Preparation,
        rows: Source,
        columns: Sequence[Column],
        graph: Graph | None = None,
    ) -> None:
        self.prepared, self.spec, self.columns, self.graph = prepared, prepared.spec, columns, graph
        self._blocks: dict[Structure, tuple[Block[Any, Any], ...]] = {}
        blocks = self.blocks(self.spec.model.structures[0])
        self.data: Data = rows.encode(blocks, self.spec.threads)
        self.n_rows = rows.n_rows
        #: How many columns the covariance structure applies to.
        self.dimension = sum(len(block.columns) for block in blocks if block.structured)

    def blocks(self, structure: Structure) -> tuple[Block[Any, Any], ...]:
        if structure not in self._blocks:
            held = self.spec.model.standardize, self.prepared.fixed_means
            self._blocks[structure] = assemble(self.columns, Constraints(structure, *held))
        return self._blocks[structure]

    def structures(self, count: int) -> list[Structure]:
        """Those asked for that differ here and that the rows can support; at least one."""
        d, n, asked = self.dimension, self.data.total_weight, self.spec.model.structures
        if self.spec.model.automatic:
            asked = tuple(s for s in asked if d <= _WIDEST.get(s, _USUAL_WIDTH) or not s.correlated)
        distinct: dict[Structure, Structure] = {}
        for each in asked if d else asked[:1]:
            distinct.setdefault(each.simplest(count, d), each)
        supported = (each for each in distinct.values() if n >= count * each.rows_needed(d))
        return [each for each in supported if n > count + d or not each.correlated] or [asked[0]]

    @cached_property
    def correlated(self) -> bool:
        """Whether any structure with correlations is tried."""
        return self.dimension > 1 and any(each.correlated for each in self.structures(1))

    def blank(self, count: int, structure: Structure) -> Model:
        return Model.initial(self.blocks(structure), self.prepared.prior(count))

    def begin(self, count: int, structure: Structure, start: Start, steps: int = 2) -> Model:
        given = start.memberships
        model = fit_memberships(self.blank(count, structure), self.data, given, steps)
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

    def climb(self, model: Model, effort: Budget, spent: int = 0) -> Fit:
        """Maximise, within both this effort and the user's bound."""
        allowed = self.spec.search.budget.max_iter
        limits = [n for n in (effort.max_iter, allowed and allowed - spent) if n is not None]
        # A field's objective may fall, which gives an extrapolation nothing to go by.
        budget = Budget(min(limits, default=None), effort.tol, accelerate=self.graph is None)
        fit = run(model, self.data, (climber(self.spec.search.algorithms),), budget)
        return (
            replace(fit, tolerance=effort.tol) if fit.converged or effort.max_iter is None else fit
        )

    def resume(self, earlier: Fit, effort: Budget) -> Fit:
        if earlier.tolerance <= effort.tol:
            return earlier
        return self.climb(earlier.model, effort, earlier.n_iter).after(earlier)

    def map(
        self, function: Callable[[Item], Returned], items: Sequence[Item], count: int
    ) -> list[Returned]:
        """Runs side by side, where threads would not just queue for the interpreter."""
        return thread_map(function, items, self.spec.threads if self.work(count) > _HEAVY else 1)

    def work(self, count: int) -> float:
        """Roughly the multiplications in a sweep."""
        products = self.dimension**2 if self.correlated else 0
        return self.n_rows * count * (sum(c.work for c in self.columns) + products)
