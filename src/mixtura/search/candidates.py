"""A candidate is a number of components and their shape, with the runs made for it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from mixtura.engine.algorithms import Fit
from mixtura.search.shapes import Shape
from mixtura.spec.spec import CRITERIA

#: Log-likelihoods this close, plus the same for every 10,000 rows, are the same maximum.
_SAME = 0.02


@dataclass(eq=False)
class Candidate:
    count: int
    shape: Shape
    #: Best first. Collapsed runs come last, whatever their likelihood.
    runs: list[Fit] = field(default_factory=list)
    #: Starts made, and how many reached the best fit, once only that one has gone on.
    earlier_starts: tuple[int, int] | None = None
    #: Whether it was dropped before the race reached all rows.
    dropped: bool = False
    #: Whether a cluster too small to be a group keeps it from being chosen.
    tiny: bool = False
    #: Whether it was fitted to a given partition, from which EM would lead it away.
    anchored: bool = False
    _scores: dict[str, tuple[Fit, tuple[float, int]]] = field(default_factory=dict, init=False)

    def add(self, runs: Iterable[Fit]) -> None:
        self.runs = sorted([*self.runs, *runs], key=lambda run: run.merit, reverse=True)

    def withdraw(self, n_runs: int) -> list[Fit]:
        """Take out the best runs."""
        best, self.runs = self.runs[:n_runs], self.runs[n_runs:]
        return best

    def continue_as(self, fit: Fit) -> None:
        self.earlier_starts, self.runs = self.starts, [fit]

    @property
    def fit(self) -> Fit:
        return self.runs[0]

    def rank(self, criterion: str) -> tuple[bool, bool, bool, tuple[float, int]]:
        """The criterion is taken short of rounding noise, and the smaller model wins a tie."""
        fit = self.runs[0]
        if (known := self._scores.get(criterion)) is None or known[0] is not fit:
            value = fit.criterion(criterion)
            score = math.inf if math.isnan(value) else round(value, 4), fit.model.n_parameters
            known = self._scores[criterion] = fit, score
        return self.dropped, fit.collapsed, self.tiny, known[1]

    @property
    def starts(self) -> tuple[int, int]:
        """How many starts were made, and how many of them reached the best fit."""
        margin = _SAME * (1 + self.fit.total_weight / 1e4)
        best = self.fit.merit[1]
        reached = sum(abs(run.merit[1] - best) <= margin for run in self.runs)
        return self.earlier_starts or (len(self.runs), reached)

    def record(self) -> dict[str, Any]:
        """A row of the table of candidates. One that cannot be chosen has no criteria."""
        fit, joined = self.fit, self.fit.model.prior.classes.max() < 0
        states = {
            "behind on a sample": self.dropped,
            "collapsed": fit.collapsed,
            "has a tiny cluster": self.tiny,
            "fitted to a partition": self.anchored,
            "converged": fit.converged and fit.tolerance <= 1e-6,
        }
        scored = not self.dropped and math.isfinite(fit.log_likelihood)
        eligible = scored and not (fit.collapsed or self.tiny)
        return {
            "n_clusters": fit.model.n_clusters if joined else self.count,
            "n_components": self.count,
            "covariance": fit.model.covariance,
            "tails": fit.model.tails,
            "floor": self.shape.floor,
            "trait": self.shape.trait,
            "log_likelihood": fit.log_likelihood if scored else None,
            "n_parameters": fit.model.n_parameters,
            **{name: fit.criterion(name) if eligible else None for name in CRITERIA},
            **dict(zip(("n_starts", "n_best"), self.starts, strict=True)),
            "status": next((name for name, holds in states.items() if holds), "stopped early"),
        }
