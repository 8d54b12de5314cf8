"""How coarsely each value was recorded. Spread over that step, values leave no false valleys."""

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.families.numeric import FEW_VALUES

#: A heap holds so many times the rows of each value beside it, and at least so many rows.
_HEAPED, _FEWEST = 3, 8
#: Two piles that are all there is lie two standard deviations apart, and are no rounding.
_WIDEST = 1.8
#: Among so many columns, rows do not fill a grid, however coarse.
_SPARSE = 15


def steps_of(values: Floats) -> Floats:
    """For each of the values, (n, d), that its column repeats, the step; otherwise 0."""
    columns = np.ascontiguousarray(values.T)
    steps, ordered = np.zeros(columns.shape), np.sort(columns, axis=1)
    for j in np.flatnonzero((ordered[:, 1:] == ordered[:, :-1]).any(axis=1)).tolist():
        line = ordered[j]
        edges = np.concatenate([[0], np.flatnonzero(line[1:] != line[:-1]) + 1, [len(line)]])
        distinct, counts = line[edges[:-1]], edges[1:] - edges[:-1]
        gaps = np.diff(np.concatenate([[np.nan], distinct, [np.nan]]))
        nearest = np.fmax(np.fmin(gaps[1:], gaps[:-1]), 0) * (counts > 1)
        if len(columns) < _SPARSE and len(distinct) > FEW_VALUES:
            between = _between_heaps(distinct, counts)
            nearest = np.where(between < _WIDEST * np.nanstd(line), between, nearest)
        steps[j, columns[j].argsort()] = nearest.repeat(counts)
    return steps.T


def _between_heaps(distinct: Floats, counts: Ints) -> Floats:
    """People round some readings more than others, as to 120 and 130. For such a heap, the distance
    to the nearest value that is about as common; infinite for all else."""
    beside = np.maximum(np.r_[0, counts[:-1]], np.r_[counts[1:], 0])
    heaps = np.flatnonzero((counts >= _FEWEST) & (counts > _HEAPED * beside))
    distances = np.abs(distinct - distinct[heaps, None])
    peers = (_HEAPED * counts >= counts[heaps, None]) & (distances > 0)
    between = np.full(len(distinct), np.inf)
    between[heaps] = distances.min(axis=1, where=peers, initial=np.inf)
    return between


def jitter_shares(values: Floats) -> Floats:
    """The share of its step, (d,), that each column is spread over in a graph. A little keeps equal
    rows from being each other's only neighbours. A few measurements take it all, or the nodes of
    their grid would be islands."""
    if values.shape[1] >= _SPARSE:
        return np.full(values.shape[1], 0.1)
    distinct = 1 + (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0)
    return np.where(distinct > FEW_VALUES, 1, 0.1)
