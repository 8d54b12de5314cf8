"""EM, Classification EM, Stochastic EM and its annealed form: four rules in one loop."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from mixtura.arrays import Floats
from mixtura.compute.crew import Crew
from mixtura.compute.threads import thread_map
from mixtura.engine.data import Data
from mixtura.engine.iteration import Plan, iterate
from mixtura.engine.model import Model, emptied
from mixtura.engine.replay import Ending, Replay
from mixtura.engine.sweep import (
    Draw,
    Given,
    Rule,
    Sweep,
    imposed_steps,
    keep_posterior,
    sweep,
    take_mode,
)


@dataclass(frozen=True)
class Budget:
    """When a run stops.

    `tol` is on the objective per row: both its last gain, and all that the gains' decay says is
    still to come (Aitken), must be below it. With `tol=0` a run takes all of `max_iter`.
    """

    max_iter: int | None = None
    tol: float = 1e-8
    #: Let EM leap ahead along its own path. It may then end at another local maximum.
    accelerate: bool = False


@dataclass(eq=False)
class Fit:
    """A model, evaluated on the rows that it was fitted to."""

    model: Model
    log_likelihood: float
    classification_log_likelihood: float
    sizes: Floats
    total_weight: float
    converged: bool
    #: The objective at the start and after each iteration.
    history: tuple[float, ...]
    #: The models that Stochastic EM averaged.
    chain: tuple[Model, ...] = ()
    #: The tolerance to which a search has taken it.
    tolerance: float = math.inf

    @property
    def n_iter(self) -> int:
        return len(self.history) - 1

    @cached_property
    def collapsed(self) -> bool:
        return not math.isfinite(self.log_likelihood) or self.model.collapsed(self.sizes)

    @cached_property
    def merit(self) -> tuple[bool, float]:
        """Orders the runs of one model. A collapsed one wins only if all are."""
        return not self.collapsed, -math.inf if math.isnan(self.history[-1]) else self.history[-1]

    def criterion(self, name: str, total_weight: float | None = None) -> float:
        """ICL, BIC or AIC; smaller is better. With a `total_weight`, the value to expect on so many
        rows like these, which flatter the fit by about one unit of deviance a parameter."""
        fit = self.classification_log_likelihood if name == "icl" else self.log_likelihood
        size, deviance = self.model.n_parameters, -2 * fit
        if total_weight is not None:
            deviance = (deviance + size) * total_weight / self.total_weight
        price = 2 if name == "aic" else math.log(total_weight or self.total_weight)
        return price * size + deviance

    def after(self, earlier: "Fit") -> "Fit":
        """This fit as the continuation of another."""
        history = earlier.history[:-1] + self.history
        return replace(self, history=history, chain=self.chain or earlier.chain)


class EM:
    """Keep the posterior. The other algorithms override what they do differently."""

    default_length = 2000
    #: Whether it maximises the classification likelihood.
    classifies = False

    def __init__(self, budget: Budget, key: tuple[int, ...]) -> None:
        self.length = self.default_length if budget.max_iter is None else budget.max_iter
        self.key = key
        #: The objective after each number of iterations so far.
        self.history: dict[int, float] = {}
        self.chain: list[Model] = []

    @property
    def least(self) -> int:
        """The iterations before which it does not stop."""
        return 0

    def rule(self) -> Rule:
        return keep_posterior

    def advance(self, model: Model, result: Sweep) -> Model:
        return model.maximize(result.sizes, result.statistics, result.of_prior)

    def conclude(self, model: Model) -> Model:
        return model


class CEM(EM):
    """Give each row to its most probable cluster."""

    classifies = True

    def rule(self) -> Rule:
        return take_mode


class Stochastic(EM):
    """A draw that empties or collapses a cluster would trap the chain, so it is drawn again."""

    sound = False

    def advance(self, model: Model, result: Sweep) -> Model:
        following = super().advance(model, result)
        collapsed = following.collapsed(result.sizes)
        if emptied(result.sizes) or (collapsed and self.sound):
            return model
        self.sound = not collapsed
        return following


class SEM(Stochastic):
    """Draw labels and incomplete cells for a fixed length, and average the second half."""

    default_length = 200

    def rule(self) -> Rule:
        return Draw((*self.key, len(self.history)), cells=True)

    @property
    def least(self) -> int:
        return self.length + 1

    def advance(self, model: Model, result: Sweep) -> Model:
        following = super().advance(model, result)
        if len(self.history) > self.length // 2:
            self.chain.append(following.plain)
        return following

    def conclude(self, model: Model) -> Model:
        kept = self.chain or [model]
        return model.combine(kept, [1 / len(kept)] * len(kept)) or model


class CAEM(Stochastic):
    """Draw labels ever more sharply, until that is CEM (Celeux and Govaert, 1992)."""

    classifies = True
    cooling, frozen = 0.97, 0.02

    @property
    def draws(self) -> int:
        """How many iterations draw. A short run cools faster, to leave room for CEM."""
        return min(round(math.log(self.frozen, self.cooling)), self.length * 3 // 4)

    def rule(self) -> Rule:
        done = len(self.history)
        if done >= self.draws:
            return take_mode
        return Draw((*self.key, done), temperature=self.frozen ** (done / self.draws))

    @property
    def least(self) -> int:
        return self.draws + 2


ALGORITHMS: dict[str, type[EM]] = {"em": EM, "cem": CEM, "sem": SEM, "caem": CAEM}


def climber(algorithms: Sequence[str]) -> str:
    """The algorithm that maximises what the last of a chain does."""
    return "cem" if ALGORITHMS[algorithms[-1]].classifies else "em"


def run(
    model: Model,
    data: Data,
    algorithms: Sequence[str | type[EM]] = ("em",),
    budget: Budget = Budget(),
    key: tuple[int, ...] = (0,),
    watch: Callable[[Model], None] | None = None,
    start: Floats | None = None,
) -> Fit:
    """Run a chain of algorithms, each from where the last ended. `watch` sees every model.

    With responsibilities to `start` from, (G, n), the model is first fitted to those.
    """
    fit: Fit | None = None
    for link, name in enumerate(algorithms):
        kind = ALGORITHMS[name] if isinstance(name, str) else name
        algorithm = kind(budget, (*key, link))
        plan = _plan(algorithm, Run(model, budget, None if link else start), data)
        if kind is EM and not watch and (replay := Replay.of(model, data, plan.most)):
            ending = replay.begin(model, start, plan)()
        else:
            steps = _Steps(algorithm, model, data, start, watch)
            settled = iterate(steps.tasks, algorithm.history, plan)[1] or bool(algorithm.chain)
            ending = steps.model, steps.result, list(algorithm.history.values()), settled
        latest = _fit(ending, data, tuple(algorithm.chain))
        fit, model = latest.after(fit) if fit else latest, latest.model
    assert fit is not None
    return fit


class Run(NamedTuple):
    model: Model
    budget: Budget
    start: Floats | None = None


def run_all(
    runs: Iterable[Run], data: Data, name: str, crew: Crew, twins: int, threads: int
) -> list[Fit]:
    """What `run` gives for each. The crew plays those on a tape while the next are being made
    ready, with so many `twins` of each tape. So many `threads` share the rest meanwhile."""

    def stepped(each: Run) -> Fit:
        return run(each.model, data, (name,), each.budget, start=each.start)

    endings: dict[int, Callable[[], Ending]] = {}
    others: dict[int, Run] = {}
    with crew.shift():
        for place, each in enumerate(runs):
            plan = _plan(EM(each.budget, ()), each, data)
            tape = name == "em" and Replay.of(each.model, data, plan.most, crew, place % twins)
            if tape:
                endings[place] = tape.begin(each.model, each.start, plan)
            else:
                others[place] = each
        fits = dict(zip(others, thread_map(stepped, [*others.values()], threads), strict=True))
        fits |= {place: _fit(ending(), data) for place, ending in endings.items()}
    return [fits[place] for place in range(len(fits))]


def _plan(algorithm: EM, asked: Run, data: Data) -> Plan:
    imposed = 0 if asked.start is None else imposed_steps(asked.model, 1)
    tolerance = float(asked.budget.tol * data.total_weight)
    accelerate = bool(type(algorithm) is EM and asked.budget.accelerate and tolerance)
    return Plan(imposed, algorithm.least, algorithm.length, tolerance, accelerate)


def _fit(ending: Ending, data: Data, chain: tuple[Model, ...] = ()) -> Fit:
    model, result, history, settled = ending
    observed, classified = result.log_likelihood, result.classification_log_likelihood
    return Fit(
        model, observed, classified, result.sizes, data.total_weight, settled, (*history,), chain
    )


@dataclass
class _Steps:
    """The tasks that `iterate` asks for, done in Python: for any algorithm, model and rows."""

    algorithm: EM
    model: Model
    data: Data
    start: Floats | None
    watch: Callable[[Model], None] | None
    result: Sweep = field(init=False)
    #: The models one and two M steps ago, and the one before a leap.
    path: tuple[Model, ...] = ()
    fallback: Model = field(init=False)

    @property
    def tasks(self) -> Sequence[Callable[[float], Any]]:
        return self.impose, self.sweep, self.conclude, self.maximize, self.leap, self.retreat

    def impose(self, _: float) -> None:
        assert self.start is not None
        result = sweep(self.model, self.data, Given(self.start))
        self.model = self.model.maximize(result.sizes, result.statistics, result.of_prior)

    def sweep(self, _: float) -> float:
        if self.watch:
            self.watch(self.model)
        return self._evaluate(self.algorithm.rule(), learn=True)

    def conclude(self, _: float) -> float:
        self.model = self.algorithm.conclude(self.model)
        return self._evaluate(take_mode if self.algorithm.classifies else keep_posterior, False)

    def _evaluate(self, rule: Rule, learn: bool) -> float:
        self.result = result = sweep(self.model, self.data, rule, learn)
        classifies = self.algorithm.classifies
        fit = result.classification_log_likelihood if classifies else result.log_likelihood
        return fit - self.model.penalty

    def maximize(self, _: float) -> None:
        self.path = (*self.path[-1:], self.model)
        self.model = self.algorithm.advance(self.model, self.result)

    def leap(self, a: float) -> bool:
        self.fallback = self.model
        leap = self.model.combine(self.path, [(1 - a) ** 2, 2 * a * (1 - a)])
        self.model = leap or self.model
        return leap is not None

    def retreat(self, _: float) -> None:
        self.model = self.fallback
