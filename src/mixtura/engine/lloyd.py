"""k-means: Classification EM with equal proportions and one spherical variance.

The variance plays no part in which centre is nearest, so this needs no densities. A tile's first
part must be a `GaussianTile`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.engine.bounds import Bounds
from mixtura.engine.data import Data, LocalData, Tile
from mixtura.engine.nearest import nearest
from mixtura.families.base import share


class Step(NamedTuple):
    sums: Floats  #: (K, d) weighted sums of x − centre
    seen: Floats  #: (K, d) the weights behind them
    inertia: float
    #: The rows farthest from their centres and those distances; only when a centre has no rows.
    far: Floats
    squares: Floats


@dataclass(frozen=True)
class Centres:
    centres: Floats
    inertia: float
    n_iter: int
    seen: Floats  #: (d,) the weight of each column's observed cells


def _assign(centres: Floats, tile: Tile) -> tuple[tuple[Floats, Floats, float], Floats, Floats]:
    """What `nearest` returns, and each row's label and squared distance."""
    part, (labels, squares) = tile.parts[0], np.empty((2, tile.width))
    totals = nearest(part.values, part.complete, tile.weights, centres, labels, squares, 0, 0.0)
    return totals, labels, squares


def tile_nearest(centres: Floats, tile: Tile) -> tuple[Ints, Floats]:
    """Each row's nearest centre, and its squared distance."""
    _, labels, squares = _assign(np.array(centres, order="C"), tile)
    return labels[: tile.n_rows].astype(np.intp), squares[: tile.n_rows]


def _step(centres: Floats, tile: Tile) -> Step:
    (sums, seen, inertia), _, squares = _assign(centres, tile)
    empty = 0 if np.count_nonzero(seen) == seen.size else int((~seen.any(axis=1)).sum())
    rows = np.argsort(-squares[: tile.n_rows], kind="stable")[:empty] if empty else slice(0)
    return Step(sums, seen, inertia, tile.parts[0].values[:, rows].T, squares[rows])


def _merge(steps: Sequence[Step]) -> Step:
    sums, seen, inertia, far, squares = zip(*steps, strict=True)
    totals = np.sum(sums, axis=0), np.sum(seen, axis=0), sum(inertia)
    return Step(*totals, np.concatenate(far), np.concatenate(squares))


def lloyd(
    data: Data,
    centres: Floats,
    max_iter: int,
    shift: float = 0.0,
    gain: float = 0.0,
    watch: Callable[[Floats], None] | None = None,
) -> Centres:
    """Iterate until no label changes, the centres' squared moves sum to `shift` or less, or the
    inertia falls by less than the share `gain`."""
    centres, n_iter = np.array(centres, dtype=float, order="C"), 0
    if isinstance(data, LocalData) and not (gain or watch) and len(centres) > 1:
        centres, n_iter, max_iter = _with_bounds(data, centres, max_iter, shift)
    step = data.reduce(partial(_step, centres), _merge)
    while n_iter < max_iter:
        if watch:
            watch(centres)
        moves, n_iter = share(step.sums, step.seen, 0), n_iter + 1
        if len(step.far):
            _reseed(step, centres, moves)
        centres, last = centres + moves, step.inertia
        step = data.reduce(partial(_step, centres), _merge)
        slow = last - step.inertia <= gain * last if gain else _unchanged(step, centres, data)
        done = slow or np.vdot(moves, moves) <= shift
        if done and (step.seen.any(axis=1).all() or not step.inertia):
            break
    return Centres(centres, step.inertia, n_iter, step.seen.sum(axis=0))


def _reseed(step: Step, centres: Floats, moves: Floats) -> None:
    """An emptied cluster starts again at the row that is worst served."""
    empty = np.flatnonzero(~step.seen.any(axis=1))
    for k, row in zip(empty, np.argsort(-step.squares, kind="stable"), strict=False):
        moves[k] = np.nan_to_num(step.far[row] - centres[k]) if step.squares[row] else 0


def _unchanged(step: Step, centres: Floats, data: Data) -> bool:
    """With the labels unchanged, the rows' offsets from the new centres sum to rounding error."""
    noise = 4 * np.spacing(np.abs(centres)) + 1e-13 * np.sqrt(step.inertia / data.total_weight)
    return bool((np.abs(step.sums) <= noise * step.seen).all())


def _with_bounds(
    data: LocalData, centres: Floats, max_iter: int, shift: float
) -> tuple[Floats, int, int]:
    """Iterate while bounds apply. Returns the centres, the iterations made, and their new limit."""
    if not (max_iter and all(tile.parts[0].complete for tile in data.tiles)):
        return centres, 0, max_iter
    bounds, n_iter, last_shift = Bounds(data, centres), 0, np.inf
    while n_iter < max_iter and (changed := bounds.reassign()) is not None and bounds.occupied:
        if not changed or last_shift <= shift:
            return bounds.centres, n_iter, n_iter
        last_shift, n_iter = bounds.recentre(), n_iter + 1
    return bounds.centres, n_iter, max_iter
