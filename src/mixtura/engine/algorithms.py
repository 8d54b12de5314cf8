"""EM, Classification EM, Stochastic EM and its annealed form: four rules in one loop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mixtura.arrays import Floats
from mixtura.engine.data import Data
from mixtura.engine.model import Model, emptied
from mixtura.engine.sweep import Draw, Rule, Sweep, keep_posterior, sweep, take_mode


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


@dataclass(frozen=True)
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

    def __init__(self, budget: Budget, key: tuple[int, ...], total_weight: float) -> None:
        self.length = self.default_length if budget.max_iter is None else budget.max_iter
        self.tolerance = budget.tol * total_weight
        self.key = key
        self.history: list[float] = []
        self.chain: list[Model] = []

    def rule(self) -> Rule:
        return keep_posterior

    def observe(self, objective: float) -> None:
        self.history.append(objective)

    def settled(self) -> bool:
        if len(self.history) < 3 or not self.tolerance:
            return False
        first, second, third = self.history[-3:]
        # Under a spatial field the objective may also fall.
        earlier, gain = abs(second - first), abs(third - second)
        if not gain > 1e-3 * self.tolerance:
            return not earlier > self.tolerance
        return gain < earlier and gain * earlier / (earlier - gain) < self.tolerance

    def advance(self, model: Model, result: Sweep) -> Model:
        return model.maximize(result.sizes, result.statistics, result.of_prior)

    def conclude(self, model: Model) -> Model:
        return model


class AcceleratedEM(EM):
    """EM with the squared extrapolation of Varadhan and Roland (2008).

    After plain steps θ₀, θ₁, θ₂ whose errors shrink by λ a step, the limit is near
    (1 − a)² θ₀ + 2a(1 − a) θ₁ + a² θ₂ with a = 1 / (1 − λ). The gains shrink by λ², which gives λ
    with no norm on the parameters. A leap is kept if, one M step later, it has lost nothing.
    """

    def __init__(self, budget: Budget, key: tuple[int, ...], total_weight: float) -> None:
        super().__init__(budget, key, total_weight)
        self.path: list[Model] = []
        self.fallback: Model | None = None
        self.landing, self.missed = 0, False
        self.longest = 4.0
        self.stride = 1.0

    def observe(self, objective: float) -> None:
        # A leap may leave the constraints, so its likelihood is not yet the run's.
        self.missed = self.landing == 1 and not objective >= self.history[-1]
        self.history.append(self.history[-1] if self.missed or self.landing == 2 else objective)

    def settled(self) -> bool:
        if self.landing or len(self.path) < 2:
            return False
        # Just after a leap the gains understate what a slow direction still holds.
        gain = self.history[-1] - self.history[-2]
        return super().settled() and gain * self.stride < self.tolerance

    def advance(self, model: Model, result: Sweep) -> Model:
        if self.missed and self.fallback:
            self.landing, self.longest = 0, max(2.0, self.stride / 4)
            return self.fallback
        self.landing = max(0, self.landing - 1)
        following = super().advance(model, result)
        self.path = [] if self.landing else [*self.path, model][-3:]
        if len(self.path) < 3 or len(self.history) + 3 > self.length:
            return following
        first, second, third = self.history[-3:]
        rate = math.sqrt(max(third - second, 0) / max(second - first, 1e-300))
        self.stride = a = min(self.longest, 1 / max(1 - rate, 1e-9))
        leap = (
            following.combine(self.path[1:], [(1 - a) ** 2, 2 * a * (1 - a)]) if a > 1.5 else None
        )
        if leap is None:
            self.longest = max(2.0, a / 2) if a > 1.5 else self.longest
            return following
        self.fallback, self.landing, self.longest = following, 2, max(self.longest, 2 * a)
        return leap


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

    def settled(self) -> bool:
        return False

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

    def settled(self) -> bool:
        return len(self.history) > self.draws + 2 and super().settled()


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
) -> Fit:
    """Run a chain of algorithms, each from where the last ended. `watch` sees every model."""
    fit: Fit | None = None
    for link, name in enumerate(algorithms):
        kind = ALGORITHMS[name] if isinstance(name, str) else name
        if kind is EM and budget.accelerate and budget.tol:
            kind = AcceleratedEM
        latest = _iterate(kind(budget, (*key, link), data.total_weight), model, data, watch)
        fit, model = latest.after(fit) if fit else latest, latest.model
    assert fit is not None
    return fit


def _iterate(
    algorithm: EM,
    model: Model,
    data: Data,
    watch: Callable[[Model], None] | None,
) -> Fit:
    def evaluate(model: Model, rule: Rule, learn: bool) -> Sweep:
        result = sweep(model, data, rule, learn)
        fit = (
            result.classification_log_likelihood if algorithm.classifies else result.log_likelihood
        )
        algorithm.observe(fit - model.penalty)
        return result

    for _ in range(algorithm.length):
        result = evaluate(model, algorithm.rule(), learn=True)
        if watch:
            watch(model)
        if settled := algorithm.settled():
            break
        model = algorithm.advance(model, result)
    else:
        model = algorithm.conclude(model)
        result = evaluate(model, take_mode if algorithm.classifies else keep_posterior, learn=False)
        settled = bool(algorithm.chain) or algorithm.settled()
    return Fit(
        model,
        result.log_likelihood,
        result.classification_log_likelihood,
        result.sizes,
        data.total_weight,
        settled,
        tuple(algorithm.history),
        tuple(algorithm.chain),
    )
