"""The tasks of EM for one form of model on one tile, recorded so that runs need no Python.

What is recorded is the ordinary sweep and M step, on a model whose arrays are views of one vector.
"""

import threading
from collections.abc import Sequence
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from mixtura.arrays import Floats
from mixtura.compute.routines import copy, require_at_least
from mixtura.compute.scratch import scratch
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
    iterate_tape,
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


class Replay:
    """It serves the thread that made it."""

    @classmethod
    def of(cls, model: Model, data: Data, length: int) -> Self | None:
        """None if the model or the rows need Python."""
        if not isinstance(data, LocalData) or len(data.tiles) > 1 or type(model.prior) is not Prior:
            return None
        prior, tile = model.prior, data.tiles[0]
        key = threading.get_ident(), prior.equal, prior.classes.tobytes(), *map(id, model.blocks)
        if (replay := data.replays.get(key)) is None:
            arrays = _arrays(prior, model.parameters)
            size = sum([each.size for each in arrays])
            if size > _MOST_NUMBERS or not all(map(replayable, model.blocks, tile.parts)):
                return None
            if len(data.replays) >= _KEPT:
                data.replays.clear()
            replay = data.replays[key] = cls(model, arrays, tile)
        return replay if length <= replay.longest else None

    def __init__(self, model: Model, arrays: list[NDArray[Any]], tile: Tile) -> None:
        self._tile = tile
        # The parameters, those one and two M steps ago, and those before a leap.
        vectors = np.zeros((4, sum(-(-each.nbytes // 8) for each in arrays)))
        self.longest = min(_MOST_ITERATIONS, _MOST_WORK / vectors.shape[1] / tile.width)
        self._views, n_continuous = _views(vectors[0], arrays)
        self._model = _with(model, self._views)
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

    def run(
        self, model: Model, memberships: Floats | None, plan: Plan
    ) -> tuple[Model, Sweep, list[float], bool]:
        """The last model, its totals, the history, and whether the run settled."""
        for view, array in zip(self._views, _arrays(model.prior, model.parameters), strict=True):
            view[...] = array
        if plan.imposed and memberships is not None:
            self._memberships[...] = memberships[:, self._tile.rows]
        history = np.empty(plan.most + 1)
        n_iter, settled = iterate_tape(self._tape, history, plan)
        last = _with(model, [each.copy() for each in self._views])
        return last, Sweep(self._totals.copy(), [], []), history[: n_iter + 1].tolist(), settled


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


def _views(vector: Floats, arrays: list[NDArray[Any]]) -> tuple[list[NDArray[Any]], int]:
    """Parts of the vector that are like the arrays, and how much of it the continuous ones take,
    which come first."""
    n_continuous = sum(each.size for each in arrays if each.dtype.kind == "f")
    views, starts = list[NDArray[Any]](), [0, n_continuous]
    for each in arrays:
        discrete = each.dtype.kind != "f"
        views.append(np.ndarray(each.shape, each.dtype, vector, 8 * starts[discrete]))
        starts[discrete] += -(-each.nbytes // 8)
    return views, n_continuous


@routine
def _extrapolate(vectors: Floats, size: int, register: Floats) -> None:
    """Leap by the stride in the register, and leave 1 there."""
    a, register[0] = register[0], 1
    for i in range(size):
        now = vectors[0, i]
        vectors[0, i] += (1 - a) * ((1 - a) * (vectors[2, i] - now) + 2 * a * (vectors[1, i] - now))
