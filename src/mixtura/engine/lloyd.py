"""k-means: Classification EM with equal proportions and one spherical variance.

The variance plays no part in which centre is nearest, so this needs no densities. A tile's first
part must be a `GaussianTile`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.simd import padded
from mixtura.engine.bounds import Bounds
from mixtura.engine.data import Data, LocalData, Tile
from mixtura.engine.nearest import nearest
from mixtura.families.base import TILE_MULTIPLE, share
from mixtura.families.gaussian.block import GaussianTile


class Step(NamedTuple):
    sums: Floats
    seen: Floats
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


@dataclass(frozen=True)
class Cloud:
    """Points in memory, (n, d), as one tile."""

    points: Floats
    weights: Floats
    data: LocalData

    @classmethod
    def of(cls, points: Floats, weights: Floats) -> Self:
        n, width = len(points), padded(len(points), TILE_MULTIPLE)
        values, padded_weights = np.zeros((points.shape[1], width)), np.zeros(width)
        values[:, :n], padded_weights[:n] = points.T, weights
        tile = Tile(slice(0, n), 0, n, padded_weights, [], [GaussianTile(values)], None)
        return cls(points, weights, LocalData([tile], float(weights.sum()), 1))

    def nearest(self, centres: Floats) -> tuple[Ints, Floats]:
        return tile_nearest(centres, self.data.tiles[0])

    @cached_property
    def _factors(self) -> tuple[Floats, Floats]:
        """Two matrices whose product is ‖x‖² − 2 x·y + ‖y‖², about the points' mean."""
        centred = self.points - self.points.mean(axis=0)
        lengths, ones = np.einsum("ij,ij->i", centred, centred), np.ones(len(centred))
        return np.column_stack([-2 * centred, lengths, ones]), np.vstack([centred.T, ones, lengths])

    def _squares(self, rows: Ints) -> Floats:
        """From a few of the points to all, (m, n)."""
        if not self.data.tiles[0].parts[0].complete:
            return np.array([self.nearest(each[None])[1] for each in self.seeds(rows)])
        left, right = self._factors
        return np.maximum(left[rows] @ right, 0)

    def seeds(self, rows: Ints) -> Floats:
        """Rows as centres, with the column's mean in their holes."""
        seeds = self.points[rows]
        if np.isnan(seeds).any():
            return np.where(np.isnan(seeds), _column_means(self.points), seeds)
        return seeds

    def random_rows(self, n_clusters: int, rng: np.random.Generator) -> Floats:
        shares = self.weights / self.weights.sum()
        return self.seeds(rng.choice(len(shares), n_clusters, len(shares) < n_clusters, shares))

    def spread_rows(self, n_clusters: int, rng: np.random.Generator) -> Floats:
        """Greedy k-means++ (Arthur and Vassilvitskii, 2007): of a few rows drawn by their squared
        distance to the centres so far, keep the one that lowers the inertia most."""
        rows, squares, size = list[int](), np.inf, 2 + int(math.log(n_clusters))
        for _ in range(n_clusters):
            ends = (self.weights * squares if rows else self.weights).cumsum()
            tries: Ints = ends.searchsorted(ends[-1:] * rng.random(size if rows else 1))
            outcomes = np.minimum(squares, self._squares(tries))
            best = (outcomes @ self.weights).argmin()
            rows.append(tries[best])
            squares = outcomes[best]
        return self.seeds(np.array(rows))


def _column_means(points: Floats) -> Floats:
    return share(np.nansum(points, axis=0), (~np.isnan(points)).sum(axis=0).astype(float), 0)


def _assign(centres: Floats, tile: Tile) -> tuple[tuple[Floats, Floats, float], Floats, Floats]:
    part, (labels, squares) = tile.parts[0], np.empty((2, tile.width))
    return (
        nearest(part.values, part.complete, tile.weights, centres, labels, squares),
        labels,
        squares,
    )


def tile_nearest(centres: Floats, tile: Tile) -> tuple[Ints, Floats]:
    """Each row's nearest centre, and its squared distance."""
    _, labels, squares = _assign(np.ascontiguousarray(centres), tile)
    return labels[: tile.n_rows].astype(np.intp), squares[: tile.n_rows]


def _step(centres: Floats, tile: Tile) -> Step:
    (sums, seen, inertia), _, squares = _assign(centres, tile)
    empty = 0 if np.count_nonzero(seen) == seen.size else int((~seen.any(axis=1)).sum())
    rows = np.argsort(-squares[: tile.n_rows], kind="stable")[:empty] if empty else slice(0)
    return Step(sums, seen, inertia, tile.parts[0].values[:, rows].T, squares[rows])


def _merge(steps: Sequence[Step]) -> Step:
    sums, seen, inertia, far, squares = zip(*steps, strict=True)
    return Step(
        np.sum(sums, axis=0),
        np.sum(seen, axis=0),
        sum(inertia),
        np.concatenate(far),
        np.concatenate(squares),
    )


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
    """Iterate while bounds serve: the centres, the iterations, and how many are allowed."""
    if not (max_iter and all(tile.parts[0].complete for tile in data.tiles)):
        return centres, 0, max_iter
    bounds, n_iter, last_shift = Bounds(data, centres), 0, np.inf
    while (changed := bounds.reassign(centres)) is not None and (offsets := bounds.offsets()):
        if not changed or last_shift <= shift:
            return centres, n_iter, n_iter
        moves, n_iter = offsets[0] / offsets[1], n_iter + 1
        centres, last_shift = centres + moves, (moves**2).sum()
        if n_iter == max_iter:
            break
    return centres, n_iter, max_iter
