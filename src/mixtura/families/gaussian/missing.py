"""The incomplete cells of a correlated block, and their distribution given the rest of the row.

With P the precision matrix and m a row's missing columns, those cells have covariance (P_mm)⁻¹ and
mean μ_m − (P_mm)⁻¹ P_mo (x_o − μ_o). Only that small block is factored, once for the rows that
share a pattern, and for eight clusters at a time: one in each lane.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step
from mixtura.compute.scratch import aligned, scratch
from mixtura.compute.simd import LANES, broadcast, load, log, padded, splat, store
from mixtura.families.gaussian.normal import LOG_2PI

#: The cells' numbers are stored unsigned, but loops count them down.
_whole: Any = np.intp


class MissingCells(NamedTuple):
    first: Ints  #: (width + 1,) the number of each row's first missing cell
    cells: Ints  #: (H, 2) row and column of each missing cell, row by row
    rows: Ints  #: the incomplete rows, sorted by pattern
    patterns: Ints  #: where each pattern starts in `rows`, and the end
    observed: Floats  #: (len(rows), d) those rows' values

    @classmethod
    def find(cls, values: Floats) -> Self:
        """The NaNs of a (d, width) tile."""
        absent = np.isnan(by_row := values.T.copy())
        places, columns = np.divmod(np.flatnonzero(absent), len(values))
        counts = np.bincount(places, minlength=len(by_row))
        rows = np.flatnonzero(counts)
        packed = np.packbits(absent.take(rows, axis=0), axis=1).T.copy()
        rows, packed = rows[order := np.lexsort(packed)], packed.take(order, axis=1)
        changes = np.flatnonzero((packed[:, 1:] != packed[:, :-1]).any(axis=0)) + 1
        return cls(
            first=np.append(0, np.cumsum(counts)).astype(np.uint32),
            cells=np.column_stack([places, columns]).astype(np.uint32),
            rows=rows.astype(np.uint32),
            patterns=np.r_[0, changes, len(rows)] if len(rows) else np.zeros(1, dtype=np.int64),
            observed=by_row.take(rows, axis=0),
        )

    def by_column(self) -> list[Ints]:
        """The numbers of each column's missing cells."""
        d = self.observed.shape[1]
        # Small integers are sorted by their digits, in linear time.
        owners = self.cells[:, 1].astype(np.min_scalar_type(d))
        ends = np.bincount(owners, minlength=d).cumsum()
        return np.split(np.argsort(owners, kind="stable"), ends[:-1])


class Laned(NamedTuple):
    """Parameters with the cluster as the last axis, padded with standard normals."""

    means: Floats  #: (d, lanes)
    precisions: Floats  #: (d, d, lanes)

    @classmethod
    def of(cls, means: Floats, precisions: Floats) -> Self:
        (count, d), lanes = means.shape, padded(len(means))
        laned = cls(aligned(d, lanes), aligned(d, d, lanes))
        laned.means[:, :count], laned.precisions[..., :count] = means.T, precisions.T
        laned.means[:, count:], laned.precisions[..., count:] = 0, np.eye(d)[..., None]
        return laned


def condition(
    missing: MissingCells, laned: Laned, out: Floats, variances: Floats | None = None
) -> Floats:
    """Each missing cell's conditional mean less the cluster's, (H, lanes), in scratch.

    Adds to `out` (K, width) what turns the density of a row so filled into that of its observed
    part, and writes the conditional variances into `variances` (H, lanes) if it is given.
    """
    d, lanes = laned.means.shape
    offsets = scratch("offsets", len(missing.cells), lanes)
    variances = offsets[:0] if variances is None else variances
    lines = scratch("lines", 2, d + 1, LANES)
    _condition(*missing, *laned, _blocks(d), lines, offsets, variances, out)
    return offsets


def add_uncertainty(
    missing: MissingCells, laned: Laned, responsibilities: Floats, scatter: Floats
) -> None:
    """Add each row's weighted conditional covariance to `scatter`, (K, d or more, d or more)."""
    d = len(laned.means)
    work = _blocks(d), scratch("lanes", d, d, LANES)
    _add_uncertainty(*missing[:4], laned.precisions, responsibilities, *work, scatter)


def _blocks(d: int) -> Floats:
    """Room for the factors of a block, and for its inverse."""
    return scratch("blocks", 2, d, d, LANES)


# The steps take rows two at a time, and an odd one twice, so that a sum need not wait for the last.


@step
def _factor(precisions: Floats, cells: Ints, start: int, m: int, lane: int, out: Floats) -> None:
    """L D Lᵀ of the block of the m missing cells from `start`, in `out[0]`: L below the diagonal,
    1 / D on it, and D Lᵀ above it."""
    for p in range(m):
        column, inverse = cells[start + p, 1], splat(0.0)
        for a in range(p, m, 2):
            b = min(a + 1, m - 1)
            one = load(precisions, (column, cells[start + a, 1], lane))
            other = load(precisions, (column, cells[start + b, 1], lane))
            for c in range(p):
                one -= load(out, (0, a, c, 0)) * load(out, (0, c, p, 0))
                other -= load(out, (0, b, c, 0)) * load(out, (0, c, p, 0))
            inverse = 1.0 / one if a == p else inverse
            store(out, (0, p, a, 0), one)
            store(out, (0, p, b, 0), other)
            store(out, (0, a, p, 0), one * inverse)
            store(out, (0, b, p, 0), other * inverse)
        store(out, (0, p, p, 0), inverse)


@step
def _invert(m: int, out: Floats) -> None:
    """The inverse Z from those factors, in `out[1]`, last line first: Z = D⁻¹ L⁻¹ + (I − Lᵀ) Z."""
    for p in range(m - 1, -1, -1):
        for a in range(p + 1, m, 2):
            b, one, other = min(a + 1, m - 1), splat(0.0), splat(0.0)
            for c in range(p + 1, m):
                one -= load(out, (1, a, c, 0)) * load(out, (0, c, p, 0))
                other -= load(out, (1, b, c, 0)) * load(out, (0, c, p, 0))
            store(out, (1, a, p, 0), one)
            store(out, (1, p, a, 0), one)
            store(out, (1, b, p, 0), other)
            store(out, (1, p, b, 0), other)
        diagonal = load(out, (0, p, p, 0))
        for c in range(p + 1, m):
            diagonal -= load(out, (1, p, c, 0)) * load(out, (0, c, p, 0))
        store(out, (1, p, p, 0), diagonal)


@kernel
def _condition(
    first: Ints,
    cells: Ints,
    rows: Ints,
    patterns: Ints,
    observed: Floats,
    means: Floats,
    precisions: Floats,
    blocks: Floats,
    lines: Floats,
    offsets: Floats,
    variances: Floats,
    out: Floats,
) -> None:
    """`lines[0]` holds a row's observed cells less the means, followed by the correction to its
    density; `lines[1]` holds its missing cells while they are solved for."""
    d, present = len(means), np.empty(len(means), np.uint32)
    for lane in range(0, len(out), LANES):
        for pattern in range(len(patterns) - 1):
            begin, end = patterns[pattern], patterns[pattern + 1]
            start = _whole(first[rows[begin]])
            m, seen = _whole(first[rows[begin] + 1]) - start, 0
            for j in range(d):
                present[np.uint32(seen)] = j
                seen += not np.isnan(observed[begin, j])
            _factor(precisions, cells, start, m, lane, blocks)
            _invert(m if len(variances) else 0, blocks)
            correction = splat(m * LOG_2PI)
            for a in range(m):
                correction += log(load(blocks, (0, a, a, 0)))
            store(lines, (0, d, 0), 0.5 * correction)
            for r in range(begin, end):
                row = rows[r]
                start = _whole(first[row])
                for p in range(d - m):
                    j = present[p]
                    store(lines, (0, p, 0), broadcast(observed, (r, j)) - load(means, (j, lane)))
                for a in range(0, m, 2):
                    b, one, other = min(a + 1, m - 1), splat(0.0), splat(0.0)
                    upper, lower = cells[start + a, 1], cells[start + b, 1]
                    for p in range(d - m):
                        offset = load(lines, (0, p, 0))
                        one -= load(precisions, (upper, present[p], lane)) * offset
                        other -= load(precisions, (lower, present[p], lane)) * offset
                    store(lines, (1, a, 0), one)
                    store(lines, (1, b, 0), other)
                for a in range(m):
                    one = load(lines, (1, a, 0))
                    for c in range(a):
                        one -= load(blocks, (0, a, c, 0)) * load(lines, (1, c, 0))
                    store(lines, (1, a, 0), one)
                for a in range(m - 1, -1, -1):
                    one = load(lines, (1, a, 0)) * load(blocks, (0, a, a, 0))
                    for c in range(m - 1, a, -1):
                        one -= load(blocks, (0, c, a, 0)) * load(offsets, (start + c, lane))
                    store(offsets, (start + a, lane), one)
                    if len(variances):
                        store(variances, (start + a, lane), load(blocks, (1, a, a, 0)))
                for k in range(min(LANES, len(out) - lane)):
                    out[lane + k, row] += lines[0, d, k]


@kernel
def _add_uncertainty(
    first: Ints,
    cells: Ints,
    rows: Ints,
    patterns: Ints,
    precisions: Floats,
    responsibilities: Floats,
    blocks: Floats,
    sums: Floats,
    scatter: Floats,
) -> None:
    d, weights = len(precisions), np.zeros(LANES)
    for lane in range(0, len(scatter), LANES):
        lanes = min(LANES, len(scatter) - lane)
        for j in range(d):
            for c in range(j + 1):
                store(sums, (j, c, 0), splat(0.0))
        for pattern in range(len(patterns) - 1):
            begin, end = patterns[pattern], patterns[pattern + 1]
            for k in range(lanes):
                weight = 0.0
                for r in range(begin, end):
                    weight += responsibilities[lane + k, rows[r]]
                weights[k] = weight
            start = _whole(first[rows[begin]])
            m = _whole(first[rows[begin] + 1]) - start
            _factor(precisions, cells, start, m, lane, blocks)
            _invert(m, blocks)
            mass = load(weights, 0)
            for a in range(m):
                for b in range(a + 1):
                    entry = (cells[start + a, 1], cells[start + b, 1], 0)
                    store(sums, entry, load(sums, entry) + mass * load(blocks, (1, a, b, 0)))
        for k in range(lanes):
            for j in range(d):
                for c in range(j + 1):
                    entry_sum = scatter[lane + k, j, c] + sums[j, c, k]
                    scatter[lane + k, j, c] = scatter[lane + k, c, j] = entry_sum
