"""Divisive analysis (Kaufman and Rousseeuw 1990, chapter 6), in memory linear in the rows."""

from typing import NamedTuple

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.compute.jit import kernel
from mixtura.distance.spaces import Space
from mixtura.distance.trees import children, from_edges


class _Cluster(NamedTuple):
    rows: Ints
    #: Each row's total distance to the others. A part inherits it by subtraction, or peeling off
    #: one row at a time would take cubic time.
    totals: Floats
    #: The largest total when they were last summed afresh, which sets their rounding error.
    scale: float


def divisive_linkage(space: Space) -> Floats:
    """The SciPy linkage matrix. A cluster's height is its diameter; the widest splits first."""
    ends, spans = [], []
    pending = [_summed(space, np.arange(len(space)))]
    while pending:
        rows, totals, scale = pending.pop()
        if len(rows) == 1:
            continue
        if totals.max() < 1e-4 * scale:
            rows, totals, scale = _summed(space, rows)
        members = space.take(rows)
        leaves, to_splinter = _splinter(members, totals, 1e-13 * scale)
        splinter, rest = np.flatnonzero(leaves), np.flatnonzero(~leaves)
        ends.append((rows[splinter[0]], rows[rest[0]]))
        spans.append(max(members.take(splinter).scan(members.take(rest), lambda _, d: d.max())))
        pending.append(_Cluster(rows[splinter], to_splinter[splinter], scale))
        pending.append(_Cluster(rows[rest], (totals - to_splinter)[rest], scale))
    # Read backwards, the splits are mergers.
    mergers = np.array(ends[::-1], dtype=np.intp).reshape(-1, 2)
    return from_edges(mergers, _diameters(mergers, np.flip(spans)))


def _summed(space: Space, rows: Ints) -> _Cluster:
    members = space.take(rows)
    sums = members.scan(members, lambda run, d: d.sum(axis=1) - d[:, run].diagonal())
    totals = np.concatenate(sums)
    return _Cluster(rows, totals, totals.max())


def _splinter(members: Space, totals: Floats, noise: float) -> tuple[Bools, Floats]:
    """Which rows follow the most remote one out, and each row's total distance to them."""
    leaves = np.zeros(len(members), dtype=bool)
    to_splinter = np.zeros(len(members))
    mover = int(totals.argmax())
    while mover >= 0:
        mover = _move(mover, members.row(mover), totals, noise, leaves, to_splinter)
    return leaves, to_splinter


@kernel
def _move(
    mover: int, distances: Floats, totals: Floats, noise: float, leaves: Bools, to_splinter: Floats
) -> int:
    """Move a row to the splinter group. Return the row keenest to follow, or −1 if none is."""
    leaves[mover], distances[mover] = True, 0.0
    gone = 0
    for i in range(len(totals)):
        to_splinter[i] += distances[i]
        gone += leaves[i]
    others = len(totals) - gone - 1
    if others == 0:
        return -1
    keenest, most = -1, noise / others
    for i in range(len(totals)):
        gain = (totals[i] - to_splinter[i]) / others - to_splinter[i] / gone
        if gain > most and not leaves[i]:
            keenest, most = i, gain
    return keenest


def _diameters(mergers: Ints, spans: Floats) -> Floats:
    """A diameter lies within one of the two parts, or spans them."""
    n = len(mergers) + 1
    diameters = [0.0] * n
    parts = children(from_edges(mergers, np.arange(n - 1.0))).tolist()
    for (left, right), span in zip(parts, spans, strict=True):
        diameters.append(max(diameters[left], diameters[right], span))
    return np.array(diameters[n:])
