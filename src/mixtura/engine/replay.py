"""The tasks of EM for one form of model on one tile, recorded so that runs need no Python.

What is recorded is the ordinary sweep and M step, on a model whose arrays are views of one vector.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from mixtura.arrays import Floats, Ints
from mixtura.compute.crew import Crew
from mixtura.compute.jit import lean_kernel, step
from mixtura.compute.routines import copy, require_at_least
from mixtura.compute.scratch import scratch, working_on
from mixtura.compute.tape import Tape, recording, routine
from mixtura.engine.assignment import impose
from mixtura.engine.data import Data, LocalData, Tile
from mixtura.engine.iteration import (
    CONCLUDE,
    IMPOSE,
    LEAP,
    MAXIMIZE,
    RETREAT,
    SWEEP,
    Plan,
    iterate,
)
from mixtura.engine.model import Model
from mixtura.engine.prior import Prior
from mixtura.engine.sweep import Sweep, accumulate, joint_log_density, keep_posterior
from mixtura.families.base import Parameters, Replayable, replayable

#: Nothing interrupts a tape, so a run's iterations times its multiplications in each may not take
#: more than a few seconds. Python costs a larger run little anyway.
_MOST_WORK = 2e10
#: A tape holds a dozen arrays as large as the parameters. With more, Python costs little.
_MOST_NUMBERS = 30_000
#: The history of a run is laid out before it starts.
_MOST_ITERATIONS = 100_000
#: A search comes back to a form only while it is at one count of clusters.
_KEPT = 32
_POSITIVE = np.array([np.finfo(float).tiny])
_NOBODY = np.empty((0, 1))

#: An array's shape, its type, and its first byte.
Place = tuple[tuple[int, ...], Any, int]
#: The last model, its totals, the history, and whether the run settled.
Ending = tuple[Model, Sweep, list[float], bool]


class Replay:
    """It serves a crew, or else the thread that made it."""

    @classmethod
    def of(
        cls, model: Model, data: Data, length: int, crew: Crew | None = None, twin: int = 0
    ) -> Self | None:
        """None if the model or the rows need Python. Runs of one form go at once only on twins."""
        if not isinstance(data, LocalData) or len(data.tiles) > 1 or type(model.prior) is not Prior:
            return None
        prior, tile, owner = model.prior, data.tiles[0], crew or threading.get_ident()
        key = owner, twin, prior.equal, prior.classes.tobytes(), *map(id, model.blocks)
        if (replay := data.replays.get(key)) is None:
            arrays = _arrays(prior, model.parameters)
            size = sum([each.size for each in arrays])
            if size > _MOST_NUMBERS or not all(map(replayable, model.blocks, tile.parts)):
                return None
            if len(data.replays) >= _KEPT:
                data.replays.clear()
            replay = data.replays[key] = cls(model, arrays, tile, crew)
        return replay if length <= replay.longest else None

    def __init__(
        self, model: Model, arrays: list[NDArray[Any]], tile: Tile, crew: Crew | None
    ) -> None:
        self._tile, self._crew, self._bench = tile, crew, crew.bench() if crew else None
        self._places, n_continuous, size = _places(arrays)
        self.longest = min(_MOST_ITERATIONS, _MOST_WORK / size / tile.width)
        # The parameters, those one and two M steps ago, and those before a leap.
        vectors = np.zeros((4, size))
        self._vector, self._views = vectors[0], _views(vectors[0], self._places)
        self._model = _with(model, self._views)
        with working_on(self._bench):
            self._memberships = scratch("memberships", model.n_components, tile.n_rows)
            self._record(vectors, n_continuous)

    def _record(self, vectors: Floats, n_continuous: int) -> None:
        """Parameters keep what they derive in the sweep, so all that needs it must follow one."""
        model, tile, register = self._model, self._tile, np.zeros(1)
        with recording() as calls:
            scores, kept = joint_log_density(model, tile)
            self._totals = totals = keep_posterior(model, tile, scores)[0]
            copy(totals[-2:-1], register)
            model.penalize(register)
            swept = len(calls)
            copy(impose(self._memberships, tile.weights, scores), totals)
            imposed = len(calls)
            sums = accumulate(model, tile, tile.parts, scores, kept)
            following = model.maximize(totals[:-2], *sums)
            copy(vectors[1], vectors[2])
            copy(vectors[0], vectors[1])
            self._become(following.prior, following.parameters)
            moved = len(calls)
            copy(vectors[0], vectors[3])
            _extrapolate(vectors, n_continuous, register)
            require_at_least(model.prior.proportions[:, None], _POSITIVE, register)
            mended = [cast(Replayable, b).mended(own, register) for b, own in model.parts()]
            self._become(model.prior, mended)
            leapt = len(calls)
            copy(vectors[3], vectors[0])
        tasks = {
            IMPOSE: (0, moved),
            SWEEP: (0, swept),
            CONCLUDE: (0, swept),
            MAXIMIZE: (imposed, moved),
            LEAP: (moved, leapt),
            RETREAT: (leapt, len(calls)),
        }
        self._tape = Tape.of(calls, [tasks[each] for each in sorted(tasks)], register)
        self._held = calls

    def _become(self, prior: Prior, parameters: Sequence[Parameters]) -> None:
        for array, view in zip(_arrays(prior, parameters), self._views, strict=True):
            if array is not view:
                copy(array, view)

    def begin(self, model: Model, memberships: Floats | None, plan: Plan) -> Callable[[], Ending]:
        """Make a run, or post it for the crew. The result waits for its end."""
        views = _views(vector := np.empty(len(self._vector)), self._places)
        for view, array in zip(views, _arrays(model.prior, model.parameters), strict=True):
            view[...] = array
        imposed = _NOBODY
        if plan.imposed and memberships is not None:
            imposed = np.array(memberships[:, self._tile.rows], dtype=float, order="C")
        terms, totals = np.array(plan, dtype=float), np.empty(len(self._totals))
        history = np.empty(plan.most + 1)
        own = vector, imposed, totals, terms, history
        arguments = *self._tape, self._vector, self._memberships, self._totals, *own
        if self._crew and self._bench:
            ticket = self._crew.post((_run, arguments), self._bench, self)
        else:
            _run(*arguments)

        def ending() -> Ending:
            if self._crew:
                self._crew.wait(ticket)
            n_iter, settled = terms[:2].tolist()
            objectives = history[: int(n_iter) + 1].tolist()
            return _with(model, views), Sweep(totals, [], []), objectives, bool(settled)

        return ending


@lean_kernel
def _run(
    calls: Ints,
    stretches: Ints,
    register: Floats,
    vector: Floats,
    memberships: Floats,
    totals: Floats,
    own_vector: Floats,
    own_memberships: Floats,
    own_totals: Floats,
    terms: Floats,
    history: Floats,
) -> None:
    """Put a run's own arrays in the tape's, play it, and take the results out. The `terms` are a
    `Plan`, and then begin with what `iterate` gives."""
    _move(own_vector, vector)
    for k in range(len(own_memberships)):
        _move(own_memberships[k], memberships[k])
    plan = Plan(int(terms[0]), int(terms[1]), int(terms[2]), terms[3], terms[4] > 0)
    terms[0], terms[1] = iterate(Tape(calls, stretches, register), history, plan)
    _move(vector, own_vector)
    _move(totals, own_totals)


@step
def _move(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        target[i] = source[i]


def _arrays(prior: Prior, parameters: Sequence[Parameters]) -> list[NDArray[Any]]:
    fields = [getattr(own, name) for own in parameters for name in own.__dataclass_fields__]
    return [prior.proportions, *fields]


def _with(model: Model, arrays: list[NDArray[Any]]) -> Model:
    """The model with other `_arrays`."""
    parameters, start = [], 1
    for own in model.parameters:
        parameters.append(
            type(own)(*arrays[start : (start := start + len(own.__dataclass_fields__))])
        )
    prior = Prior(arrays[0], model.prior.equal, model.prior.classes)
    return Model(model.blocks, tuple(parameters), prior, model.clusters)


def _places(arrays: list[NDArray[Any]]) -> tuple[list[Place], int, int]:
    """Where the arrays lie in a vector; how much of it the continuous ones take, which come first;
    and its length."""
    n_continuous = sum([each.size for each in arrays if each.dtype.kind == "f"])
    places, starts = list[Place](), [0, n_continuous]
    for each in arrays:
        discrete = each.dtype.kind != "f"
        places.append((each.shape, each.dtype, 8 * starts[discrete]))
        starts[discrete] += -(-each.nbytes // 8)
    return places, n_continuous, starts[1]


def _views(vector: Floats, places: list[Place]) -> list[NDArray[Any]]:
    return [np.ndarray(shape, kind, vector, start) for shape, kind, start in places]


@routine
def _extrapolate(vectors: Floats, size: int, register: Floats) -> None:
    """Leap by the stride in the register, and leave 1 there."""
    a, register[0] = register[0], 1
    for i in range(size):
        now = vectors[0, i]
        vectors[0, i] += (1 - a) * ((1 - a) * (vectors[2, i] - now) + 2 * a * (vectors[1, i] - now))
