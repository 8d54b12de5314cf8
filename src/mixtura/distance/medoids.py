"""k-medoids: starts for the swap search, and sampling for tables too large for it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.compute.threads import thread_map
from mixtura.distance.fasterpam import swap_medoids
from mixtura.distance.memory import require_memory
from mixtura.distance.spaces import Matrix, Points, Space

# Rows near a medoid that may replace it once the sample has been searched.
_NEIGHBOURS = 200


@dataclass(frozen=True)
class Medoids:
    """The medoids' rows, largest cluster first; each row's label and distance to its medoid."""

    rows: Ints
    labels: Ints
    distances: Floats


def find_medoids(
    space: Space,
    counts: Iterable[int],
    *,
    n_init: int | None,
    sample_size: int,
    rng: np.random.Generator,
) -> dict[int, Medoids]:
    """The best medoids found for each number of clusters.

    Where a count exceeds the number of distinct rows, the result has that number instead.
    """
    counts = sorted(counts)
    eligible = _well_observed(space, counts[-1])
    rows = _searched_rows(space, eligible, counts[-1], sample_size, rng)
    distances = space.take(rows).square()
    sample, allowed = Matrix(distances, np.arange(len(rows))), eligible[rows]
    # Small tables can afford the many starts that make a poor local optimum unlikely.
    n_starts = n_init or int(np.clip(8e6 / len(rows) ** 2, 1, 30))
    found = {}
    for k in counts:
        starts = [_spread_out(sample, allowed, k, rng) for _ in range(n_starts)]
        totals = thread_map(lambda s: swap_medoids(distances, allowed, s), starts, space.threads)
        medoids = rows[starts[np.argmin(totals)]]
        if len(rows) < len(space):
            medoids = _recentre(space, eligible, medoids)
        found[len(medoids)] = _numbered(space, medoids)
    return found


def nearest_medoids(space: Space, medoids: Space) -> tuple[Ints, Floats]:
    """Each row's nearest medoid, the first of equals, and the distance to it."""
    blocks = space.scan(medoids, lambda _, d: (d.argmin(axis=1), d.min(axis=1)))
    labels, gaps = zip(*blocks, strict=True)
    return np.concatenate(labels), np.concatenate(gaps)


def _well_observed(space: Space, k: int) -> Bools:
    """Rows fit to be medoids. One with few cells seems near to every row that agrees in those."""
    if not isinstance(space, Points):
        return np.ones(len(space), dtype=bool)
    missing = np.isnan(space.columns).sum(axis=0)
    return missing <= np.sort(missing)[min(max(len(space) // 2, 2 * k), len(space) - 1)]


def _searched_rows(
    space: Space, eligible: Bools, k: int, sample_size: int, rng: np.random.Generator
) -> Ints:
    """All rows, or a sample with some far-flung ones, lest it miss a small, distant cluster."""
    if isinstance(space, Matrix):
        return np.arange(len(space))
    size = min(len(space), max(sample_size, 2 * k))
    require_memory(8 * size**2, f"The distances between {size:,} rows", "Lower sample_size.")
    if size == len(space):
        return np.arange(size)
    sample = rng.choice(len(space), size, replace=False)
    return np.union1d(sample, _spread_out(space, eligible, k, rng))


def _spread_out(space: Space, eligible: Bools, k: int, rng: np.random.Generator) -> Ints:
    """Up to k distinct rows, each drawn in proportion to its distance from those before."""
    chosen = [int(rng.choice(np.flatnonzero(eligible)))]
    gaps = np.full(len(space), np.inf)
    while len(chosen) < k:
        np.minimum(gaps, space.row(chosen[-1]), out=gaps)
        gaps[chosen[-1]] = 0
        weights = np.cumsum(gaps * eligible if gaps[eligible].any() else gaps)
        if weights[-1] == 0:
            break
        chosen.append(int(weights.searchsorted(rng.random() * weights[-1], side="right")))
    return np.array(chosen)


def _recentre(space: Space, eligible: Bools, medoids: Ints) -> Ints:
    """Move each medoid to the nearby row that serves its whole cluster best, while that pays."""
    previous = np.inf
    while True:
        labels, gaps = nearest_medoids(space, space.take(medoids))
        if gaps.sum() >= previous * (1 - 1e-4):
            return medoids
        previous = float(gaps.sum())
        for slot in np.unique(labels):
            members = np.flatnonzero(labels == slot)
            near = members[np.argsort(gaps[members])[:_NEIGHBOURS]]
            near = np.append(medoids[slot], near[eligible[near]])
            totals = space.take(near).scan(space.take(members), lambda _, d: d.sum(axis=1))
            medoids[slot] = near[np.concatenate(totals).argmin()]


def _numbered(space: Space, medoids: Ints) -> Medoids:
    """Number the clusters by falling size. A row as near to several medoids joins the first."""
    medoids = np.sort(medoids)
    blocks = space.scan(space.take(medoids), lambda _, d: d == d.min(axis=1, keepdims=True))
    nearest = np.concatenate(blocks)
    sizes = nearest.sum(axis=0)
    free = np.ones(len(space), dtype=bool)
    order = []
    for _ in medoids:
        order.append(slot := sizes.argmax())
        joining = free & nearest[:, slot]
        free &= ~joining
        sizes -= nearest[joining].sum(axis=0)
        sizes[slot] = -1
    labels, gaps = nearest_medoids(space, space.take(medoids[order]))
    # With missing cells, a medoid may be no nearer to itself than to another.
    labels[medoids[order]], gaps[medoids] = np.arange(len(medoids)), 0
    return Medoids(medoids[order], labels, gaps)
