"""Rows of a wide table that are near copies, as reposts, templates and augmented images are.

They would be each other's only neighbours, and each set would pass for a cluster.
"""

import numpy as np
from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

from mixtura.arrays import Floats, Ints, fixed_draws, numbered_as_met
from mixtura.search.graph import Graph

#: Random axes that keep distances to within about a fifth.
_AXES = 48
#: The usual distance is to the nearest of so few rows; at a quantile where that is no copy.
_FEW, _NO_COPY = 200, 0.8
#: A copy lies within one of these shares of it: the greatest that a gap follows. Up to 1.3 times as
#: far, a cloud without copies has a third more pairs or over; with a gap, under a tenth more.
_NEAR, _FURTHER, _IN_THE_GAP = np.geomspace(0.5, 0.1, 7), 1.3, 0.1
#: Rows are compared with the next in an order by so many signs and one axis (Charikar, 2002).
_SIGNS, _ORDERS = 8, 6
#: Sets of copies are mostly smaller than a cluster can be, and none holds this share of the rows.
#: Other sets are tight clusters among scattered rows.
_USUAL_SET, _LARGEST_SET = 18, 0.05


def near_copies(rows: Floats | sparse.csr_array) -> Ints | None:
    """A number for each of the rows, (n, d), that its copies share. None if none stand out."""
    if (n := rows.shape[0]) < 2 * _FEW:
        return None
    rng = fixed_draws()
    points = rows @ rng.standard_normal((rows.shape[1], _AXES), dtype=np.float32)
    points = (points - points.mean(axis=0)).astype(np.float32)
    usual = np.quantile(Graph.of(points[rng.choice(n, _FEW, replace=False)], 1).distances, _NO_COPY)
    orders, steps = [], []
    for _ in range(_ORDERS):
        places = points @ rng.normal(size=(_AXES, 1 + _SIGNS)).astype(np.float32)
        orders.append(np.lexsort((places[:, 0], np.packbits(places[:, 1:] > 0, axis=1)[:, 0])))
        offsets = np.diff(points[orders[-1]], axis=0)
        steps.append(np.sqrt(np.vecdot(offsets, offsets)) / usual)
    first, second = np.array(orders)[:, :-1].ravel(), np.array(orders)[:, 1:].ravel()
    distances = np.concatenate(steps)
    within, further = np.sort(distances).searchsorted([_NEAR, _NEAR * _FURTHER])
    if not (gaps := further - within + 3 * _ORDERS < _IN_THE_GAP * within).any():
        return None
    close = distances < _NEAR[gaps.argmax()]
    links = sparse.coo_array((close[close], (first[close], second[close])), (n, n))
    sets = connected_components(links, directed=False)[1]
    if np.median((sizes := np.bincount(sets))[sizes > 1]) >= _USUAL_SET:
        return None
    return numbered_as_met(np.where(sizes[sets] < _LARGEST_SET * n, sets, n + np.arange(n)))
