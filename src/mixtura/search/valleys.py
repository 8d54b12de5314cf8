"""Whether the rows thin out between two sets of them, and the clusters that follow from that.

The two sets are projected on the line that parts them best, and a valley is sought in the density
of the rows themselves (Tantrum, Murua and Stuetzle, 2003; Hennig, 2010). The model's own density
would not do: two Gaussians fitted to a flat cloud have a valley that the cloud lacks.
"""

from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.compute.jit import lean_kernel
from mixtura.compute.simd import LANES, exp, load, padded, splat, total
from mixtura.engine.observations import Observations
from mixtura.families.base import Column, share
from mixtura.search.starts import telling

#: On the line, the sets' medians are at 0 and 1. The kernel is narrow enough to show the valley
#: between normal groups three standard deviations apart.
_GRID, _BANDWIDTH, _OUTSIDE = np.linspace(-0.25, 1.25, 19), 0.125, 3
#: Pairs of the most that a valley's floor may be, as a share of the lower peak, and its least depth
#: in standard errors. Normal groups three standard deviations apart have a floor of 0.73. A shallow
#: valley needs more proof, because EM draws its borders through the chance dips of a flat cloud.
_ENOUGH, _BEYOND_DOUBT = ((0.65, 1.0), (0.8, 2.5)), ((0.35, 2.2),)
#: Seen from the side, the ends of a half circle pile up and leave a floor as low as this between
#: them. Sets of several components may be so curved, and need a lower one.
_CURVED = 0.55
#: No bend leaves a floor this low.
_EMPTY = 0.2
#: Rows are bent if a parabola explains this share of their scatter about a line, in its own plane.
#: By chance it explains about a column's share of the rows.
_BENT, _ROWS_A_COLUMN = 0.4, 20
#: The share of the difference between two sets at which one column parts them alone.
_DECISIVE = 0.8

Members = tuple[int, ...]


class Valley(NamedTuple):
    floor: float  #: as a share of the lower peak
    errors: float  #: its depth in standard errors

    def parts(self, certain: bool) -> bool:
        bars = _BEYOND_DOUBT if certain else _ENOUGH
        return any(self.floor <= floor and self.errors >= errors for floor, errors in bars)


class Valleys:
    def __init__(self, sample: Observations, columns: Sequence[Column]) -> None:
        self.weights, rng = sample.row_weights, np.random.default_rng(0)
        columns = sorted(telling(columns), key=lambda column: column.name)
        features = [column.features(column.read(sample.table)[0]) for column in columns]
        features = [
            f if c.lumpy else _unrounded(f, rng) for c, f in zip(columns, features, strict=True)
        ]
        self.owners = np.arange(len(columns)).repeat([each.shape[1] for each in features])
        points = _standard(np.hstack(features), self.owners)
        self.points, self.seen = (
            np.nan_to_num(points),
            ~np.isnan(points) if np.isnan(points).any() else None,
        )
        self.lumpy = np.array([column.lumpy for column in columns])
        self._any_lumpy = bool(self.lumpy.any())
        self._known: dict[bytes, Valley] = {}

    def join(self, posterior: Floats, certain: bool = False) -> Ints:
        """Each component's cluster, (G,). Those that overlap most are joined first.

        Two clusters stay apart if there is a valley between them as wholes, or between every pair
        of their components, as there is where one curls around the other.
        """
        labels, overlaps = posterior.argmax(axis=0), (posterior * self.weights) @ posterior.T
        rows = labels == np.arange(len(posterior))[:, None]

        @cache
        def rows_of(members: Members) -> Bools:
            return rows[list(members)].any(axis=0)

        @cache
        def parted(a: Members, b: Members) -> bool:
            valley = self.between(rows_of(a), rows_of(b))
            return valley.parts(certain) and (len(a + b) == 2 or valley.floor <= _CURVED)

        groups: list[Members] = [(k,) for k in range(len(posterior))]
        while True:
            member = np.array([[k in own for k in range(len(rows))] for own in groups], dtype=float)
            crossed, sizes = member @ overlaps @ member.T, member @ overlaps.sum(axis=1) + 1e-300
            shares = (crossed / np.minimum.outer(sizes, sizes)).tolist()
            for i, j in sorted(
                combinations(range(len(groups)), 2), key=lambda p: -shares[p[0]][p[1]]
            ):
                a, b = groups[i], groups[j]
                if not (parted(a, b) or all(parted((g,), (k,)) for g in a for k in b)):
                    groups = sorted(
                        [*(each for each in groups if each not in (a, b)), a + b], key=min
                    )
                    break
            else:
                clusters = {k: number for number, own in enumerate(groups) for k in own}
                return np.array([clusters[k] for k in range(len(posterior))])

    def between(self, one: Bools, other: Bools) -> Valley:
        # In one order, so that it does not matter which fit asks first.
        one, other = (one, other) if one.argmax() < other.argmax() else (other, one)
        if (key := np.packbits(one).tobytes() + np.packbits(other).tobytes()) not in self._known:
            self._known[key] = self._measure(one, other)
        return self._known[key]

    def _measure(self, one: Bools, other: Bools) -> Valley:
        (both,) = (one | other).nonzero()
        side, weights = other[both], self.weights[both]
        if not 0 < np.count_nonzero(side) < len(side):
            return Valley(1, 0)
        valley = _valley(places := self._project(both, side), side, weights)
        doubtful = valley.parts(certain=False) and valley.floor > _EMPTY
        if (
            doubtful
            and (lengths := _along_the_bend(places, self.points[both], weights)) is not None
        ):
            return max(valley, _valley(lengths, side, weights))
        return valley

    def _project(self, rows: Ints, side: Bools) -> Floats:
        """Each row's place on the discriminant that the other rows give.

        Left in, the rows of a wide table would draw a valley between any two sets.
        """
        points, weights = self.points.take(rows, axis=0), self.weights[rows]
        roots, size = np.sqrt(weights), weights.sum()
        if self.seen is None:
            points -= weights @ points / size
        else:
            points -= share(weights @ points, weights @ self.seen[rows], 0) * self.seen[rows]
        points *= roots[:, None]
        target = (side - weights @ side / size) * roots
        if self._any_lumpy:
            # One such column makes a valley by its own levels if it parts the rows alone, or if no
            # smooth column blurs them. It is then no witness.
            between: Any = np.bincount(self.owners, (target @ points) ** 2)
            strengths = between / (np.bincount(self.owners, (points**2).sum(axis=0)) + 1e-9)
            best = (strengths * self.lumpy).argmax()
            own = points[:, self.owners == best]
            explained = target @ own @ np.linalg.lstsq(own, target)[0] / (target @ target)
            if self.lumpy.all() or (self.lumpy[best] and explained > _DECISIVE):
                points[:, self.owners == best] = 0
        n, d = points.shape
        ridge = np.vdot(points, points) / d * (min(1, d / size) ** 2 + 1e-6) + 1e-9
        if d <= n:
            gram = points.T @ points
            gram.flat[:: d + 1] += ridge
            solved = points @ np.linalg.inv(gram)
            fitted, leverage = solved @ (target @ points), np.einsum("ij,ij->i", solved, points)
        else:
            hat = np.eye(n) - ridge * np.linalg.inv(points @ points.T + ridge * np.eye(n))
            fitted, leverage = hat @ target, np.diag(hat)
        # A row of weight 3 is three rows, of which one is left out.
        leverage = (leverage + weights / size) / np.maximum(weights, 1)
        return (fitted - leverage * target) / np.maximum(1 - leverage, 1e-6) / roots


def _along_the_bend(places: Floats, points: Floats, weights: Floats) -> Floats | None:
    """Each row's way along a parabola through the rows, if they keep close to one.

    Seen from the side, the ends of a bend pile up and leave a valley between them.
    """
    if weights.sum() < _ROWS_A_COLUMN * points.shape[1]:
        return None
    roots, t = np.sqrt(weights)[:, None], (places - places.mean()) / places.std()
    basis, upper = np.linalg.qr(np.vander(t, 3, increasing=True) * roots)
    parts = basis.T @ (points := points * roots)
    off_line = (points - basis[:, :2] @ parts[:2]) @ parts[2]
    if not (parts[2] @ parts[2]) ** 2 > _BENT * (off_line @ off_line):
        return None
    _, slope, bend = np.linalg.lstsq(upper, parts)[0]
    grid = np.linspace(t.min(), t.max(), 100)
    return np.interp(t, grid, np.linalg.norm(slope + 2 * np.outer(grid, bend), axis=1).cumsum())


def _valley(places: Floats, side: Bools, weights: Floats) -> Valley:
    order, rows = places.argsort(), np.zeros((2, padded(len(places))))
    return Valley(*_deepest(places, order, side, weights, _GRID, rows, np.empty(len(_GRID))))


@lean_kernel
def _deepest(
    places: Floats,
    order: Ints,
    side: Bools,
    weights: Floats,
    grid: Floats,
    rows: Floats,
    counts: Floats,
) -> tuple[float, float]:
    """The floor and the depth of the surest valley between the sides' medians."""
    # Half of each side's weight, less that of the rows passed.
    below = above = 0.0
    for i in range(len(places)):
        below, above = below + weights[i] * (not side[i]) / 2, above + weights[i] * side[i] / 2
        rows[0, i], rows[1, i] = places[i], weights[i]
    low = high = np.nan
    for rank in range(len(order)):
        place, weight = places[order[rank]], weights[order[rank]]
        if side[order[rank]]:
            high, above = place if above > 0 else high, above - weight
        else:
            low, below = place if below > 0 else low, below - weight
    floor, errors, left = 1.0, -1.0, 0.0
    if not high > low:
        return floor, 0.0
    for g in range(len(grid)):
        count, centre = splat(0.0), low + grid[g] * (high - low)
        for i in range(0, rows.shape[1], LANES):
            gap = (load(rows, (0, i)) - centre) * (1 / ((high - low) * _BANDWIDTH))
            count += exp(-0.5 * gap * gap) * load(rows, (1, i))
        counts[g] = total(count)
    for g in range(len(grid) - _OUTSIDE):
        left, right = max(left, counts[g]), 0.0
        for later in range(g, len(grid)):
            right = max(right, counts[later])
        peak = min(left, right)
        # A Poisson count through this kernel has a variance of its mean over √2.
        depth = (peak - counts[g]) / np.sqrt((peak + counts[g]) / np.sqrt(2.0) + 1e-9)
        if g >= _OUTSIDE and depth > errors:
            floor, errors = (counts[g] + 0.5) / (peak + 0.5), depth
    return floor, errors


def _unrounded(features: Floats, rng: np.random.Generator) -> Floats:
    """Equal values, spread over their step, so that rounding makes no valleys."""
    if features.shape[1] > 1:
        return features
    distinct, which, counts = np.unique(features, return_inverse=True, return_counts=True)
    known = distinct[~np.isnan(distinct)]
    if not len(gaps := known[1:] - known[:-1]):
        return features
    steps = np.zeros(len(distinct))
    steps[0], steps[len(gaps)] = gaps[0], gaps[-1]
    np.minimum(gaps[1:], gaps[:-1], out=steps[1 : len(gaps)])
    steps *= counts > 1
    return features + steps[which.reshape(features.shape)] * (rng.random(features.shape) - 0.5)


def _standard(features: Floats, owners: Ints) -> Floats:
    """Centred, with a mean square of 1 over the features of each column."""
    seen = ~np.isnan(features)
    centred = features - share(np.nansum(features, axis=0), seen.sum(axis=0) * 1.0, 0)
    spreads = np.sqrt(np.bincount(owners, np.nansum(centred**2, axis=0)) / len(features))
    return centred / np.where(spreads > 0, spreads, 1)[owners]
