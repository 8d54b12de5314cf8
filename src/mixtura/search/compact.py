"""Compact groups of any sizes: the rows are cut too finely, and pieces that touch are merged.

That is the scheme of Ball and Hall (1965). A centre pools all its rows, so it finds the small and
the faint groups that a graph of neighbours links to others. `benchmarks/many.py` has the planted
tables on which the constants were set.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from mixtura.arrays import Bools, Floats, Ints, numbered_as_met, rows_by_label
from mixtura.compute.threads import thread_map
from mixtura.search.agreement import best_matches, rand_indices
from mixtura.search.graph import nearest_among, several_nearest_among

#: Two arbitrary cuts of one cloud of dimension d agree at about this over d, at any large count.
BY_CHANCE = 0.9
#: Each round seeds a piece for so many rows, up to a limit. A third round gains nothing.
_ROUNDS, _ROWS_A_SEED, _MOST_SEEDS = 2, 40, 250
#: A row is drawn as a seed by this power of its rank in distance from its centre.
_RANK_POWER = 2.3
#: A seed is the mean of so many rows, and a piece of fewer is dissolved.
_FEWEST_ROWS = 7
#: The steps of k-means that new pieces take before any is merged.
_SETTLING = 3
#: Pieces touch if their means lie under the first number of standard deviations apart. Those of a
#: normal cloud's halves lie 2.7 apart. The many cells of a finely cut cloud can reach the second
#: number, which is therefore asked of a piece that does not replicate.
_TOUCHING, _APART = 3.3, 4.7
#: A piece replicates if its Jaccard index with a group of each half is so far above chance.
_MATCH = 0.25
#: The end of a skewed group's tail replicates too. So among all rows, a piece must lie farther off
#: by this much for each unit of ln of the times that its neighbour is larger.
_TAIL = 0.25
#: The share of the mean variance that is added in every direction, so that none is blown up.
_RIDGE = 0.1
#: Enough rows to give a piece's spread along a line, and the rows that the pooled spread counts as.
_ROWS_A_SPREAD, _PRIOR_ROWS = 300, 3


class CompactGroups:
    """The groups among points, (n, d). Each half is searched first, to see if they replicate."""

    def __init__(self, points: Floats, seed: int, threads: int) -> None:
        self._points = points.astype(np.float32)
        halves = np.array_split(np.random.default_rng(seed).permutation(len(points)), 2)
        #: The partition of all the rows that each half gives.
        self.cuts = thread_map(self._learnt_from, halves, threads)
        self.agreement = float(rand_indices(self.cuts, np.ones(len(points)), 1)[0, 1])

    def _learnt_from(self, rows: Ints) -> Ints:
        pieces = _grown(_Pieces.plain(self._points[rows], np.zeros_like(rows)), ())
        return numbered_as_met(nearest_among(pieces.means, self._points @ pieces.whitener))

    @cached_property
    def _found(self) -> _Pieces:
        return _grown(_Pieces.whitened(self._points, self.cuts[0]), self.cuts)

    @property
    def labels(self) -> Ints:
        """Each row's group, as all the rows show them."""
        return self._found.labels

    @property
    def count(self) -> int:
        return len(self._found.sizes)

    @property
    def distance(self) -> float:
        """From the median row's group to its nearest other, in standard deviations."""
        return float(np.median(self._found.nearest()[1][self.labels]))

    def at_counts(self, counts: Sequence[int]) -> list[Ints]:
        """A partition for each of the counts, which rise."""
        pieces, partitions = self._found, []
        for count in reversed(counts):
            while len(pieces.sizes) > count:
                pieces = _one_fewer(pieces)
            partitions.append(_with_more(pieces, count))
        return partitions[::-1]


def _one_fewer(pieces: _Pieces) -> _Pieces:
    """The two that cost least to merge become one, by Ward's criterion."""
    costs = _squared_distances(pieces.means, 0.0) / (1 / pieces.sizes[:, None] + 1 / pieces.sizes)
    first, second = divmod(costs.argmin(), len(costs))
    return pieces.relabelled(np.where(pieces.labels == first, second, pieces.labels))


def _with_more(pieces: _Pieces, count: int) -> Ints:
    """Clusters are founded up to the count, around the rows that lie farthest from their centres.
    That is where the smallest groups would hide."""
    if count == len(pieces.sizes):
        return numbered_as_met(pieces.labels)
    points, labels = pieces.points, pieces.labels.copy()
    squares, lengths = (np.einsum("ij,ij->i", x, x) for x in (pieces.residuals(), points))
    # No group loses its most central row.
    order = np.argsort(squares)
    squares[order[np.unique(labels[order], return_index=True)[1]]] = 0
    for new in range(len(pieces.sizes), count):
        row = squares.argmax()
        seed = _seeds_at(points, points[[row]])[0]
        to_seed = (lengths - 2 * points @ seed + seed @ seed).clip(0)
        moving = (to_seed < squares) & (labels == labels[row])
        moving[row] = True
        labels[moving], squares[moving] = new, 0
    return numbered_as_met(labels)


def _grown(pieces: _Pieces, cuts: Sequence[Ints]) -> _Pieces:
    """After further pieces were seeded, and those that touch were merged."""
    rng, rows = np.random.default_rng(len(pieces.labels)), pieces.rows
    for _ in range(_ROUNDS):
        labels = nearest_among(np.vstack([pieces.means, pieces.seeds(rng)]), pieces.points)
        # Once there are groups, the scatter within them is a better metric than that within cells.
        pieces = (
            pieces.relabelled(labels) if pieces.labels.any() else _Pieces.whitened(rows, labels)
        )
        for _ in range(_SETTLING):
            pieces = pieces.moved()
        pieces = _Pieces.whitened(rows, pieces.merged(cuts).labels).moved().merged(cuts)
    return pieces


class _Pieces:
    """A partition of the `rows`, (n, d). Its `points` and `means` are in whitened coordinates."""

    def __init__(self, rows: Floats, labels: Ints, whitener: Floats, points: Floats) -> None:
        sizes, n = np.bincount(labels), len(labels)
        self.rows, self.whitener, self.points = rows, whitener, points
        self.labels, self.sizes = (np.cumsum(sizes > 0) - 1)[labels], sizes[sizes > 0]
        members = sparse.csc_array((np.ones(n, rows.dtype), self.labels, np.arange(n + 1)))
        self.means = members @ self.points / self.sizes[:, None].astype(rows.dtype)

    @classmethod
    def plain(cls, rows: Floats, labels: Ints) -> _Pieces:
        return cls(rows, labels, np.eye(rows.shape[1], dtype=rows.dtype), rows)

    @classmethod
    def whitened(cls, rows: Floats, labels: Ints) -> _Pieces:
        """In the metric of the scatter within pieces."""
        residuals = cls.plain(rows, labels).residuals()
        variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
        ridge = _RIDGE * variances.mean() + 1e-12
        whitener = axes / np.sqrt((variances.clip(0) + ridge) / (1 + _RIDGE))
        return cls(rows, labels, whitener, rows @ whitener)

    def relabelled(self, labels: Ints) -> _Pieces:
        return _Pieces(self.rows, labels, self.whitener, self.points)

    def residuals(self) -> Floats:
        return self.points - self.means[self.labels]

    def seeds(self, rng: np.random.Generator) -> Floats:
        """New centres, most of them among the rows that lie far from their own."""
        n, residuals = len(self.points), self.residuals()
        order = np.argsort(np.einsum("ij,ij->i", residuals, residuals))
        ranks = n * rng.power(1 + _RANK_POWER, min(n // _ROWS_A_SEED + 1, _MOST_SEEDS))
        return _seeds_at(self.points, self.points[order[ranks.astype(np.intp)]])

    def moved(self) -> _Pieces:
        """After a step of k-means."""
        kept = self.sizes >= self.sizes.max().clip(max=_FEWEST_ROWS)
        return self.relabelled(nearest_among(self.means[kept], self.points))

    def merged(self, cuts: Sequence[Ints]) -> _Pieces:
        """Each piece that touches a larger one joins it, and the rows move, until none touches.
        Without those moves, a merged piece would swallow one neighbour after another."""
        pieces = self
        while (targets := pieces._targets(cuts)) is not None:
            pieces = pieces.relabelled(targets[pieces.labels]).moved()
        return pieces

    def _targets(self, cuts: Sequence[Ints]) -> Ints | None:
        """The piece that each is to join, which may be itself; None if all stay."""
        own = np.arange(len(self.sizes))
        if len(own) == 1:
            return None
        nearest, distances = self.nearest()
        ranks = self.sizes * len(own) + own
        least = _TOUCHING + _TAIL * np.log(self.sizes[nearest] / self.sizes) * bool(cuts)
        least = np.where(self._replicated(cuts, nearest), least.clip(max=_APART), _APART)
        joining = (distances < least) & (ranks < ranks[nearest])
        joining &= ~joining[nearest]
        return np.where(joining, nearest, own) if joining.any() else None

    def _replicated(self, cuts: Sequence[Ints], nearest: Ints) -> Bools:
        """Whether every cut has a group like the piece, and some cut parts it from its nearest."""
        matches, parted = np.ones(len(nearest)), np.full(len(nearest), not cuts)
        for cut in cuts:
            matched, indices = best_matches(self.labels, cut)
            matches, parted = np.minimum(matches, indices), parted | (matched != matched[nearest])
        return parted & (matches > _MATCH + BY_CHANCE / max(self.points.shape[1], 2))

    def nearest(self) -> tuple[Ints, Floats]:
        """Each piece's nearest other, and its distance in standard deviations along their line."""
        residuals = [
            self.points[rows[:: len(rows) // _ROWS_A_SPREAD + 1]] - mean
            for rows, mean in zip(rows_by_label(self.labels), self.means, strict=True)
        ]
        # The error of a mean adds this to its squared distance from any other.
        errors = [np.vdot(part, part) / len(part) for part in residuals] / (self.sizes - 1).clip(1)
        squares = _squared_distances(self.means, errors)
        nearest = squares.argmin(axis=1)
        lines = self.means[nearest] - self.means
        spans = np.linalg.norm(lines, axis=1) + 1e-9
        variances = [
            (_variance(part @ line) + _variance(residuals[other] @ line)) / 2
            for part, other, line in zip(residuals, nearest, lines / spans[:, None], strict=True)
        ]
        return nearest, squares.min(axis=1) / spans / np.sqrt(variances)


def _squared_distances(means: Floats, errors: Floats | float) -> Floats:
    """Between the means, less the `errors` of both; infinite from a mean to itself."""
    means = means.astype(float)
    lengths = (means**2).sum(axis=1) - errors
    squares = lengths[:, None] + lengths - 2 * means @ means.T
    np.fill_diagonal(squares, np.inf)
    return squares


def _seeds_at(points: Floats, places: Floats) -> Floats:
    """The mean of the few points nearest to each place. One point alone would draw no others."""
    return points[several_nearest_among(points, places, _FEWEST_ROWS)].mean(axis=1)


def _variance(residuals: Floats) -> float:
    """Drawn towards 1, the pooled variance."""
    return float(residuals @ residuals + _PRIOR_ROWS) / (len(residuals) - 1 + _PRIOR_ROWS)
