"""Points in memory, and rough centres for them."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel
from mixtura.compute.scratch import scratch
from mixtura.compute.simd import LANES, broadcast, load, padded, splat, store, total, where
from mixtura.engine.data import LocalData, Tile
from mixtura.engine.nearest import nearest
from mixtura.families.base import TILE_MULTIPLE, known_means
from mixtura.families.gaussian.block import GaussianTile

#: A start needs no more of k-means than these steps, or a gain below this share.
_STEPS, _SETTLED = 12, 1e-3


@dataclass(frozen=True)
class Cloud:
    values: Floats  #: (d, width), as in a tile
    padded_weights: Floats
    n_points: int
    complete: bool

    @classmethod
    def of(cls, points: Floats, weights: Floats) -> Self:
        """From points, (n, d), which may have holes."""
        n, width = len(points), padded(len(points), TILE_MULTIPLE)
        values, padded_weights = np.zeros((points.shape[1], width)), np.zeros(width)
        values[:, :n], padded_weights[:n] = points.T, weights
        return cls(values, padded_weights, n, not np.isnan(points).any())

    @property
    def points(self) -> Floats:
        return self.values[:, : self.n_points].T

    @property
    def weights(self) -> Floats:
        return self.padded_weights[: self.n_points]

    @cached_property
    def data(self) -> LocalData:
        n, parts = self.n_points, [GaussianTile(self.values)]
        tile = Tile(slice(0, n), 0, n, self.padded_weights, [], parts, None)
        return LocalData([tile], float(self.weights.sum()), 1)

    def along(self, axes: Ints) -> Self:
        return type(self)(self.values[axes], self.padded_weights, self.n_points, self.complete)

    def weighted(self, factors: Floats) -> Self:
        weights = self.padded_weights.copy()
        weights[: self.n_points] *= factors
        return type(self)(self.values, weights, self.n_points, self.complete)

    def group(self, centres: Floats, steps: int = _STEPS) -> tuple[Ints, Floats, float]:
        """Each point's centre, the centres and the inertia, after some steps of k-means."""
        centres, (labels, squares) = centres.copy(), np.empty((2, self.values.shape[1]))
        rows = self.values, self.complete, self.padded_weights
        inertia = nearest(*rows, centres, labels, squares, steps, _SETTLED)[2]
        return labels[: self.n_points].astype(np.intp), centres, inertia

    @property
    def _fills(self) -> Floats:
        """What a point that becomes a centre has in its holes: the column's mean."""
        if self.complete:
            return np.zeros(len(self.values))
        return known_means(self.points, 0)

    def random_rows(self, n_clusters: int, rng: np.random.Generator) -> Floats:
        shares = self.weights / self.weights.sum()
        rows = self.points[rng.choice(len(shares), n_clusters, len(shares) < n_clusters, shares)]
        return np.where(np.isnan(rows), self._fills, rows)

    def spread_rows(self, n_clusters: int, rng: np.random.Generator) -> Floats:
        """Greedy k-means++ (Arthur and Vassilvitskii, 2007): of a few rows drawn by their squared
        distance to the centres so far, keep the one that lowers the inertia most."""
        (d, width), tries = self.values.shape, 2 + int(math.log(n_clusters))
        uniforms, centres = rng.random(1 + (n_clusters - 1) * tries), np.empty((n_clusters, d))
        work = np.empty(d), scratch("squares", 4, width)
        _spread(self.values, self.padded_weights, self._fills, uniforms, tries, *work, centres)
        return centres


@kernel
def _spread(
    values: Floats,
    weights: Floats,
    fills: Floats,
    uniforms: Floats,
    tries: int,
    trial: Floats,
    squares: Floats,
    centres: Floats,
) -> None:
    """The lines of `squares` take turns to hold the rows' squared distances: to the centres so
    far, with the best try, and with this one. The last holds the running sum of the odds."""
    (d, width), drawn = values.shape, 0
    so_far, best, tried = 0, 1, 2
    for k in range(len(centres)):
        lowest, odds = np.nan, 0.0
        for i in range(width):
            odds += weights[i] * squares[so_far, i] if k else weights[i]
            squares[3, i] = odds
        for _ in range(tries if k else 1):
            row, target, drawn = 0, odds * uniforms[drawn], drawn + 1
            for i in range(width - 1):
                row += squares[3, i] < target
            for j in range(d):
                trial[j] = values[j, row] if values[j, row] == values[j, row] else fills[j]
            inertia = splat(0.0)
            for i in range(0, width, 2 * LANES):
                left = right = splat(0.0)
                for j in range(d):
                    x = load(values, (j, i)) - broadcast(trial, j)
                    y = load(values, (j, i + LANES)) - broadcast(trial, j)
                    left, right = (
                        where(x == x, left + x * x, left),
                        where(y == y, right + y * y, right),
                    )
                for at, square in ((i, left), (i + LANES, right)):
                    earlier = load(squares, (so_far, at)) if k else square
                    store(squares, (tried, at), where(square < earlier, square, earlier))
                    inertia += load(weights, at) * load(squares, (tried, at))
            if not total(inertia) >= lowest:
                lowest, best, tried = total(inertia), tried, best
                for j in range(d):
                    centres[k, j] = trial[j]
        so_far, best = best, so_far
