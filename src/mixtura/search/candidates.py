"""A candidate is a number of clusters and a covariance structure, with the runs made for it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.threads import thread_map
from mixtura.engine.algorithms import Budget, Fit, run
from mixtura.engine.data import Data
from mixtura.engine.model import UNLABELLED, Model
from mixtura.engine.observations import Source
from mixtura.engine.sweep import fit_memberships
from mixtura.families import assemble
from mixtura.families.base import Block, Column, Constraints
from mixtura.families.structure import Structure
from mixtura.search.settings import CRITERIA, Settings

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Log-likelihoods this close, plus the same for every 10,000 rows, are the same maximum.
_SAME = 0.02
#: Multiplications in a sweep above which its kernels, not Python, take the time.
_HEAVY = 1.5e6
#: The most columns on which the automatic search tries a correlated structure. Their M steps cost
#: the cube of the columns, and all but these two need eigenvectors or inner iterations.
_WIDEST, _USUAL_WIDTH = {"EEE": 250, "VVV": 120}, 60


@dataclass(frozen=True)
class Run:
    fit: Fit
    #: The tolerance to which it has been taken.
    tolerance: float = np.inf

    @cached_property
    def collapsed(self) -> bool:
        fit = self.fit
        return not np.isfinite(fit.log_likelihood) or fit.model.collapsed(fit.sizes)

    @cached_property
    def merit(self) -> tuple[bool, float]:
        objective = self.fit.history[-1]
        return not self.collapsed, -math.inf if math.isnan(objective) else objective

    @cached_property
    def scores(self) -> dict[str, tuple[float, int]]:
        """By each criterion: its value, short of rounding noise, and to part ties the size."""
        values = np.nan_to_num([self.fit.criterion(name) for name in CRITERIA], nan=np.inf)
        size = self.fit.model.n_parameters
        return {
            name: (round(v, 4), size) for name, v in zip(CRITERIA, values.tolist(), strict=True)
        }


@dataclass
class Candidate:
    n_clusters: int
    covariance: str
    #: Best first. Collapsed runs come last, whatever their likelihood.
    runs: list[Run] = field(default_factory=list)
    #: Starts made on a sample, and how many reached its best fit, once `runs` are on more rows.
    earlier_starts: tuple[int, int] | None = None
    #: Whether it was dropped before the search reached all rows.
    dropped: bool = False
    #: Whether a cluster too small to be a group keeps it from being chosen.
    speckled: bool = False

    def add(self, runs: Iterable[Run]) -> None:
        self.runs = sorted([*self.runs, *runs], key=lambda each: each.merit, reverse=True)

    @property
    def best(self) -> Run:
        return self.runs[0]

    @property
    def fit(self) -> Fit:
        return self.best.fit

    def rank(self, criterion: str) -> tuple[bool, bool, bool, float, int]:
        return self.dropped, self.best.collapsed, self.speckled, *self.best.scores[criterion]

    @property
    def starts(self) -> tuple[int, int]:
        """How many starts were made, and how many of them reached the best fit."""
        margin = _SAME * (1 + self.fit.total_weight / 1e4)
        reached = sum(abs(each.merit[1] - self.best.merit[1]) <= margin for each in self.runs)
        return self.earlier_starts or (len(self.runs), reached)

    @property
    def status(self) -> str:
        if self.dropped:
            return "behind on a sample"
        if self.best.collapsed:
            return "collapsed"
        if self.speckled:
            return "has a tiny cluster"
        return (
            "converged" if self.fit.converged and self.best.tolerance <= 1e-6 else "stopped early"
        )

    def record(self) -> dict[str, Any]:
        """A row of the table of candidates. One that cannot be chosen has no criteria."""
        fit = self.fit
        scored = not self.dropped and bool(np.isfinite(fit.log_likelihood))
        eligible = scored and not (self.best.collapsed or self.speckled)
        return {
            "n_clusters": self.n_clusters,
            "covariance": fit.model.covariance,
            "log_likelihood": fit.log_likelihood if scored else None,
            "n_parameters": fit.model.n_parameters,
            **{name: fit.criterion(name) if eligible else None for name in CRITERIA},
            "n_starts": self.starts[0],
            "n_best": self.starts[1],
            "status": self.status,
        }


class Arena:
    """Rows and columns on which candidates are run."""

    def __init__(
        self, source: Source, columns: Sequence[Column], settings: Settings, n_classes: int
    ) -> None:
        self.columns, self.settings, self.n_classes = columns, settings, n_classes
        self._blocks: dict[str, tuple[Block[Any, Any], ...]] = {}
        blocks = self.blocks(settings.structures[0])
        self.data: Data = source.encode(blocks, settings.threads)
        self.n_rows = source.n_rows
        #: How many columns the covariance structure applies to.
        self.dimension = sum(len(block.columns) for block in blocks if block.structured)

    def blocks(self, code: str) -> tuple[Block[Any, Any], ...]:
        if code not in self._blocks:
            constraints = Constraints(
                Structure.parse(code), self.settings.standardize, self.settings.fixed_means
            )
            self._blocks[code] = assemble(self.columns, constraints)
        return self._blocks[code]

    def structures(self, n_clusters: int) -> list[str]:
        """Those asked for that differ here and that the rows can support; at least one."""
        d, n, asked = self.dimension, self.data.total_weight, self.settings.structures
        if self.settings.prune:
            asked = tuple(
                code for code in asked if d <= _WIDEST.get(code, _USUAL_WIDTH) or code[2] == "I"
            )
        distinct: dict[str, str] = {}
        for code in asked if d else asked[:1]:
            distinct.setdefault(Structure.parse(code).simplest(n_clusters, d).code, code)
        supported = [
            code
            for code in distinct.values()
            if n >= n_clusters * Structure.parse(code).rows_needed(d)
            and (code[2] == "I" or n > n_clusters + d)
        ]
        return supported or [asked[0]]

    @cached_property
    def correlated(self) -> bool:
        """Whether any structure with correlations is tried."""
        return self.dimension > 1 and any(code[2] != "I" for code in self.structures(1))

    def classes(self, n_clusters: int) -> Ints:
        """The known classes take the first clusters."""
        owned = np.arange(self.n_classes).repeat(self.settings.components)
        return np.concatenate([owned, np.full(n_clusters - len(owned), UNLABELLED)])

    def blank(self, n_clusters: int, code: str) -> Model:
        equal = self.settings.equal_proportions
        return Model.initial(self.blocks(code), n_clusters, equal, self.classes(n_clusters))

    def start(
        self, n_clusters: int, code: str, memberships: Floats | Ints, steps: int = 2
    ) -> Model:
        return fit_memberships(self.blank(n_clusters, code), self.data, memberships, steps)

    def climb(self, model: Model, max_iter: int | None, tolerance: float, spent: int = 0) -> Run:
        """Maximise, within both these bounds and the user's."""
        allowed = self.settings.budget.max_iter
        limits = [limit for limit in (max_iter, allowed and allowed - spent) if limit is not None]
        budget = Budget(min(limits, default=None), tolerance, accelerate=True)
        fit = run(model, self.data, (self.settings.climber,), budget)
        return Run(fit, tolerance if fit.converged or max_iter is None else np.inf)

    def resume(self, earlier: Run, max_iter: int | None, tolerance: float) -> Run:
        if earlier.tolerance <= tolerance:
            return earlier
        later = self.climb(earlier.fit.model, max_iter, tolerance, earlier.fit.n_iter)
        return replace(later, fit=later.fit.after(earlier.fit))

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], n_clusters: int
    ) -> list[Result]:
        """Runs side by side, where threads would not just queue for the interpreter."""
        heavy = self.work(n_clusters) > _HEAVY
        return thread_map(function, items, self.settings.threads if heavy else 1)

    def work(self, n_clusters: int) -> float:
        """Roughly the multiplications in a sweep."""
        products = self.dimension**2 if self.correlated else 0
        return self.n_rows * n_clusters * (sum(c.work for c in self.columns) + products)
