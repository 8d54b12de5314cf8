"""EM, Classification EM, Stochastic EM and its annealed form: four rules in one loop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.engine.data import Data
from mixtura.engine.iteration import RETREAT, STEP, Course
from mixtura.engine.model import Model, emptied
from mixtura.engine.sweep import (
    Draw,
    Rule,
    Sweep,
    fit_memberships,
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

    @property
    def settled_to(self) -> float:
        """A tolerance at which its last two gains would have stopped it too, as in `Course`."""
        if not self.converged or self.n_iter < 2:
            return math.inf
        earlier, gain = np.abs(np.diff(self.history[-3:])).tolist()
        return max(earlier, 1e3 * gain) / self.total_weight

    @cached_property
    def collapsed(self) -> bool:
        return not math.isfinite(self.log_likelihood) or self.model.collapsed(self.sizes)

    @cached_property
    def merit(self) -> tuple[bool, float]:
        """A key that ranks the runs of one model. A collapsed run wins only if all collapsed."""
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

    def after(self, earlier: Fit) -> Fit:
        """This fit as the continuation of another."""
        history = earlier.history[:-1] + self.history
        return replace(self, history=history, chain=self.chain or earlier.chain)


class EM:
    """Keep the posterior. The other algorithms override what they do differently."""

    default_length = 2000
    #: Whether it maximises the classification likelihood.
    classifies = False

    def __init__(self, budget: Budget, key: tuple[int, ...]) -> None:
        """`key` seeds any random draws."""
        self.length = self.default_length if budget.max_iter is None else budget.max_iter
        self.budget, self.key, self.chain = budget, key, list[Model]()

    @property
    def least(self) -> int:
        """The number of iterations before the run may converge."""
        return 0

    def course(self, total_weight: float) -> Course:
        tolerance = self.budget.tol * total_weight
        accelerate = type(self) is EM and self.budget.accelerate and tolerance > 0
        return Course(self.least, self.length, tolerance, accelerate)

    def rule(self, n_iter: int) -> Rule:
        return keep_posterior

    def advance(self, model: Model, result: Sweep, n_iter: int) -> Model:
        return model.maximize(result.sizes, result.statistics, result.of_prior)

    def conclude(self, model: Model) -> Model:
        return model


class CEM(EM):
    """Give each row to its most probable cluster."""

    classifies = True

    def rule(self, n_iter: int) -> Rule:
        return take_mode


class Stochastic(EM):
    """A draw that empties or collapses a cluster would trap the chain, so it is drawn again."""

    #: Whether the current model has no collapsed cluster.
    sound = False

    def advance(self, model: Model, result: Sweep, n_iter: int) -> Model:
        following = super().advance(model, result, n_iter)
        collapsed = following.collapsed(result.sizes)
        if emptied(result.sizes) or (collapsed and self.sound):
            return model
        self.sound = not collapsed
        return following


class SEM(Stochastic):
    """Draw labels and incomplete cells for a fixed length, and average the second half."""

    default_length = 200

    def rule(self, n_iter: int) -> Rule:
        return Draw((*self.key, n_iter), cells=True)

    @property
    def least(self) -> int:
        return self.length + 1

    def advance(self, model: Model, result: Sweep, n_iter: int) -> Model:
        following = super().advance(model, result, n_iter)
        if n_iter >= self.length // 2:
            self.chain.append(following.plain)
        return following

    def conclude(self, model: Model) -> Model:
        kept = self.chain or [model]
        mean, valid = model.towards(kept, np.full((len(kept), 1), 1 / len(kept)))
        return mean.where(valid, model)


class CAEM(Stochastic):
    """Draw labels ever more sharply, until that is CEM (Celeux and Govaert, 1992)."""

    classifies = True
    cooling, frozen = 0.97, 0.02

    @property
    def draws(self) -> int:
        """How many iterations draw. A short run cools faster, to leave room for CEM."""
        return min(round(math.log(self.frozen, self.cooling)), self.length * 3 // 4)

    def rule(self, n_iter: int) -> Rule:
        if n_iter >= self.draws:
            return take_mode
        return Draw((*self.key, n_iter), temperature=self.frozen ** (n_iter / self.draws))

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
    start: Floats | Ints | None = None,
) -> Fit:
    """Run a chain of algorithms, each from where the last ended. `watch` sees every model.

    With memberships to `start` from, as for `Given`, the model is first fitted to those.
    """
    model, fit = model if start is None else fit_memberships(model, data, start, 1), None
    for link, name in enumerate(algorithms):
        algorithm = (ALGORITHMS[name] if isinstance(name, str) else name)(budget, (*key, link))
        (latest,) = _iterate(algorithm, model, data, [algorithm.course(data.total_weight)], watch)
        fit, model = latest.after(fit) if fit else latest, latest.model
    assert fit is not None
    return fit


class Run(NamedTuple):
    model: Model
    budget: Budget
    #: Responsibilities, (G, n), that the model is first fitted to.
    start: Floats | None = None


def run_stack(runs: Sequence[Run], data: Data) -> list[Fit]:
    """Make several runs of EM, as `run` would, in sweeps that they share. On a small table a sweep
    costs hardly more for many components than for a few.

    The models must suit `Model.stack`, and either all the runs or none have a start. Shrunk runs
    need two components or more: a lone one would be drawn towards its own last covariance.
    """
    model = Model.stack([one.model for one in runs])
    if starts := [one.start for one in runs if one.start is not None]:
        model = fit_memberships(model, data, np.concatenate(starts), 1)
    courses = [EM(one.budget, ()).course(data.total_weight) for one in runs]
    return _iterate(EM(Budget(), ()), model, data, courses)


def _iterate(
    algorithm: EM,
    model: Model,
    data: Data,
    courses: list[Course],
    watch: Callable[[Model], None] | None = None,
) -> list[Fit]:
    """The loop of every algorithm. Each run of the model has a course, and leaves when it ends."""
    fits: dict[Course, Fit] = {}
    # The path holds what the last three M steps gave.
    going, path, n_iter = courses, [model], 0
    while True:
        if all(course.most == n_iter for course in going):
            model = algorithm.conclude(model)
            rule = take_mode if algorithm.classifies else keep_posterior
            result = sweep(model, data, rule, learn=False)
        else:
            if watch:
                watch(model)
            result = sweep(model, data, algorithm.rule(n_iter))
        objectives = (result.likelihoods[int(algorithm.classifies)] - model.penalties).tolist()
        strides: dict[int, float] = {}
        for r, course in enumerate(going):
            if (stride := course.stride_after(objectives[r])) is None:
                fits[course] = _fit(model, result, r, course, data, tuple(algorithm.chain))
            else:
                strides[r] = stride
        if not strides:
            return [fits[course] for course in courses]
        path = [*path[-2:], algorithm.advance(model, result, n_iter)]
        if len(strides) < len(going):
            path, going = [past.of_runs([*strides]) for past in path], [going[r] for r in strides]
        model, n_iter = _stride(path, [*strides.values()], going), n_iter + 1


def _stride(path: list[Model], strides: list[float], courses: list[Course]) -> Model:
    """The next model: each run takes the last M step, leaps or goes back, as in `Course`."""
    model, runs = path[-1], path[-1].runs
    if max(strides) > STEP:
        a = np.array(strides)
        leapt, valid = model.towards(path[:2], np.array([(1 - a) ** 2, 2 * a * (1 - a)]))
        for r in np.flatnonzero(a > STEP).tolist():
            courses[r].leapt(valid[runs.firsts[r]])
        model = leapt.where(valid & (a > STEP)[runs.owners], model)
    if RETREAT in strides:
        model = path[0].where(np.equal(strides, RETREAT)[runs.owners], model)
    return model


def _fit(
    model: Model, result: Sweep, r: int, course: Course, data: Data, chain: tuple[Model, ...]
) -> Fit:
    """The result of run `r` of the model."""
    observed, classified = result.likelihoods[:, r].tolist()
    sizes, converged = result.sizes[model.runs.spans[r]], course.converged or bool(chain)
    figures = observed, classified, sizes, data.total_weight, converged
    return Fit(model.of_runs([r]), *figures, tuple(course.history), chain)
