"""The incomplete cells of a correlated block, and their distribution given the rest of the row.

With P the precision matrix and m a row's missing columns, the holes have covariance (P_mm)⁻¹ and
mean μ_m − (P_mm)⁻¹ P_mo (x_o − μ_o). Only that small block is inverted, once for the rows that
share a pattern, and for eight clusters at a time: one in each lane.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import step
from mixtura.compute.scratch import scratch
from mixtura.compute.simd import LANES, broadcast, load, log, padded, splat, store
from mixtura.compute.tape import routine

_LOG_2PI = math.log(2 * math.pi)


class Holes(NamedTuple):
    first: Ints  #: (width + 1,) the number of each row's first hole
    cells: Ints  #: (H, 2) row and column of each hole, row by row
    rows: Ints  #: the incomplete rows, sorted by pattern
    patterns: Ints  #: where each pattern starts in `rows`, and the end
    observed: Floats  #: (len(rows), d) those rows' values

    @classmethod
    def find(cls, values: Floats) -> Self:
        """The NaNs of a (d, width) tile."""
        absent = np.isnan(values)
        counts = absent.sum(axis=0)
        rows = np.flatnonzero(counts)
        masks = absent.T[rows]
        which, columns = np.nonzero(masks)
        packed = np.packbits(masks, axis=1)
        order = np.lexsort(packed.T)
        changes = np.flatnonzero((packed[order[1:]] != packed[order[:-1]]).any(axis=1)) + 1
        return cls(
            first=np.append(0, np.cumsum(counts)).astype(np.uint32),
            cells=np.column_stack([rows[which], columns]).astype(np.uint32),
            rows=rows[order].astype(np.uint32),
            patterns=np.r_[0, changes, len(rows)] if len(rows) else np.zeros(1, dtype=np.int64),
            observed=np.ascontiguousarray(values.T[rows[order]]),
        )

    def by_column(self) -> list[Ints]:
        """The numbers of each column's holes."""
        owners = self.cells[:, 1]
        ends = np.bincount(owners, minlength=self.observed.shape[1]).cumsum()
        return np.split(np.argsort(owners, kind="stable"), ends[:-1])


class Laned(NamedTuple):
    """Parameters with the cluster as the last axis, padded with standard normals."""

    means: Floats  #: (d, lanes)
    precisions: Floats  #: (d, d, lanes)

    @classmethod
    def of(cls, means: Floats, precisions: Floats) -> Self:
        d, lanes = means.shape[1], padded(len(means))
        _to_lanes(means, precisions, *(laned := cls(np.empty((d, lanes)), np.empty((d, d, lanes)))))
        return laned


@routine
def _to_lanes(means: Floats, precisions: Floats, centres: Floats, out: Floats) -> None:
    for j in range(len(out)):
        for k in range(out.shape[2]):
            centres[j, k] = means[k, j] if k < len(means) else 0.0
            for m in range(len(out)):
                out[j, m, k] = precisions[k, j, m] if k < len(means) else 1.0 * (j == m)


def condition(holes: Holes, laned: Laned, out: Floats, variances: Floats | None = None) -> Floats:
    """Each hole's conditional mean less the cluster's, (H, lanes), in scratch.

    Adds to `out` (K, width) what turns the density of a row so filled into that of its observed
    part, and writes the conditional variances into `variances` (H, lanes) if it is given.
    """
    d, lanes = laned.means.shape
    offsets, inverse = scratch("offsets", len(holes.cells), lanes), _inverse(d)
    variances = offsets[:0] if variances is None else variances
    slopes, present = scratch("slopes", d + 1, LANES), np.empty(d, np.uint32)
    _condition(*holes, *laned, inverse, slopes, present, offsets, variances, out)
    return offsets


def add_uncertainty(holes: Holes, laned: Laned, responsibilities: Floats, scatter: Floats) -> None:
    """Add each row's weighted conditional covariance to `scatter`, (K, d or more, d or more)."""
    d = len(laned.means)
    work = _inverse(d), np.zeros(LANES), scratch("lanes", d, d, LANES)
    _add_uncertainty(*holes[:4], laned.precisions, responsibilities, *work, scatter)


def _inverse(d: int) -> Floats:
    return scratch("inverse", d + 1, d, LANES)


@step
def _invert(
    precisions: Floats, cells: Ints, hole: np.intp, m: np.intp, lane: int, inverse: Floats
) -> Floats:
    """The inverse of the block of a row's m holes, by Goodnight's sweep over the lower triangle;
    returns its log-determinant. The last line of `inverse` is scratch."""
    spare = len(inverse) - 1
    for a in range(m):
        for b in range(a + 1):
            store(
                inverse, (a, b, 0), load(precisions, (cells[hole + a, 1], cells[hole + b, 1], lane))
            )
    log_determinant = splat(0.0)
    for p in range(m):
        for b in range(m):
            store(inverse, (spare, b, 0), load(inverse, (max(b, p), min(b, p), 0)))
        pivot = load(inverse, (p, p, 0))
        log_determinant += log(pivot)
        reciprocal = 1.0 / pivot
        for a in range(m):
            multiple = load(inverse, (spare, a, 0)) * reciprocal
            for b in range(a + 1):
                entry = load(inverse, (a, b, 0)) - multiple * load(inverse, (spare, b, 0))
                store(inverse, (a, b, 0), entry)
        for b in range(m):
            store(inverse, (max(b, p), min(b, p), 0), load(inverse, (spare, b, 0)) * reciprocal)
        store(inverse, (p, p, 0), 0.0 - reciprocal)
    for a in range(m):
        for b in range(a + 1):
            entry = 0.0 - load(inverse, (a, b, 0))
            store(inverse, (a, b, 0), entry)
            store(inverse, (b, a, 0), entry)
    return log_determinant


@routine
def _condition(
    first: Ints,
    cells: Ints,
    rows: Ints,
    patterns: Ints,
    observed: Floats,
    means: Floats,
    precisions: Floats,
    inverse: Floats,
    slopes: Floats,
    present: Ints,
    offsets: Floats,
    variances: Floats,
    out: Floats,
) -> None:
    """The last line of `slopes` holds the correction to the density."""
    d = len(means)
    for lane in range(0, len(out), LANES):
        for pattern in range(len(patterns) - 1):
            begin, end = patterns[pattern], patterns[pattern + 1]
            hole = np.intp(first[rows[begin]])
            m, seen = np.intp(first[rows[begin] + 1]) - hole, 0
            for j in range(d):
                present[seen] = j
                seen += not np.isnan(observed[begin, j])
            log_determinant = _invert(precisions, cells, hole, m, lane, inverse)
            store(slopes, (d, 0), 0.5 * (m * _LOG_2PI - log_determinant))
            for r in range(begin, end):
                row = rows[r]
                hole = np.intp(first[row])
                for a in range(m):
                    column, slope = cells[hole + a, 1], splat(0.0)
                    for p in range(d - m):
                        j = present[p]
                        offset = broadcast(observed, (r, j)) - load(means, (j, lane))
                        slope -= load(precisions, (column, j, lane)) * offset
                    store(slopes, (a, 0), slope)
                for a in range(m):
                    offset = splat(0.0)
                    for b in range(m):
                        offset += load(inverse, (a, b, 0)) * load(slopes, (b, 0))
                    store(offsets, (hole + a, lane), offset)
                    if len(variances):
                        store(variances, (hole + a, lane), load(inverse, (a, a, 0)))
                for k in range(min(LANES, len(out) - lane)):
                    out[lane + k, row] += slopes[d, k]


@routine
def _add_uncertainty(
    first: Ints,
    cells: Ints,
    rows: Ints,
    patterns: Ints,
    precisions: Floats,
    responsibilities: Floats,
    inverse: Floats,
    weights: Floats,
    sums: Floats,
    scatter: Floats,
) -> None:
    d = len(precisions)
    for lane in range(0, len(scatter), LANES):
        lanes = min(LANES, len(scatter) - lane)
        for j in range(d):
            for c in range(d):
                store(sums, (j, c, 0), splat(0.0))
        for pattern in range(len(patterns) - 1):
            begin, end = patterns[pattern], patterns[pattern + 1]
            for k in range(lanes):
                weight = 0.0
                for r in range(begin, end):
                    weight += responsibilities[lane + k, rows[r]]
                weights[k] = weight
            hole = np.intp(first[rows[begin]])
            m = np.intp(first[rows[begin] + 1]) - hole
            _invert(precisions, cells, hole, m, lane, inverse)
            for a in range(m):
                for b in range(m):
                    entry = (cells[hole + a, 1], cells[hole + b, 1], 0)
                    share = load(weights, 0) * load(inverse, (a, b, 0))
                    store(sums, entry, load(sums, entry) + share)
        for k in range(lanes):
            for j in range(d):
                for c in range(d):
                    scatter[lane + k, j, c] += sums[j, c, k]
