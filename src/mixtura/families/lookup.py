"""Cells as codes into a small table: the fast path of every family with few distinct cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel
from mixtura.compute.scratch import scratch
from mixtura.compute.simd import LANES, load, splat, store

_CHUNK = 32


@dataclass(frozen=True)
class Lookup:
    """The codes of a tile's cells, (width, columns), each below `size`. Code 0 is a missing cell,
    which has no entry in any table."""

    codes: Ints
    size: int

    @classmethod
    def of(cls, columns: Sequence[Ints], size: int, width: int) -> Self:
        codes = np.zeros((width, len(columns)), dtype=np.uint32)
        for j, column in enumerate(columns):
            codes[: len(column), j] = column
        return cls(codes, size)

    def add(self, table: Floats, out: Floats) -> None:
        """Add each row's entries of `table`, (K, size − 1), to `out`, (K, width)."""
        entries, sums = scratch("entries", self.size, LANES), scratch("chunk", _CHUNK, LANES)
        _add(self.codes, np.ascontiguousarray(table), entries, sums, out)

    def histogram(self, responsibilities: Floats) -> Floats:
        """Each cluster's weight on each code from 1, (K, size − 1)."""
        entries, weights = scratch("entries", self.size, LANES), scratch("chunk", _CHUNK, LANES)
        return _histogram(self.codes, responsibilities, entries, weights)


# Both kernels hold one cluster in each lane, so that a cell costs one load for eight clusters.


@kernel
def _add(codes: Ints, table: Floats, entries: Floats, sums: Floats, out: Floats) -> None:
    n_clusters, size = table.shape
    for first in range(0, n_clusters, LANES):
        lanes = min(LANES, n_clusters - first)
        for code in range(size + 1):
            store(entries, (code, 0), splat(0.0))
            for k in range(lanes if code else 0):
                entries[code, k] = table[first + k, code - 1]
        for start in range(0, len(codes), _CHUNK):
            for i in range(0, _CHUNK, 2):
                row = np.uint64(start + i)
                even = odd = splat(0.0)
                for j in range(codes.shape[1]):
                    even += load(entries, (codes[row, j], 0))
                    odd += load(entries, (codes[row + np.uint64(1), j], 0))
                store(sums, (i, 0), even)
                store(sums, (i + 1, 0), odd)
            for k in range(lanes):
                for i in range(_CHUNK):
                    out[np.uint64(first + k), np.uint64(start + i)] += sums[i, k]


@kernel
def _histogram(codes: Ints, responsibilities: Floats, entries: Floats, weights: Floats) -> Floats:
    n_clusters, size = len(responsibilities), len(entries) - 1
    counts = np.empty((n_clusters, size))
    for i in range(_CHUNK):
        store(weights, (i, 0), splat(0.0))
    for first in range(0, n_clusters, LANES):
        lanes = min(LANES, n_clusters - first)
        for code in range(size + 1):
            store(entries, (code, 0), splat(0.0))
        for start in range(0, len(codes), _CHUNK):
            for k in range(lanes):
                for i in range(_CHUNK):
                    weights[i, k] = responsibilities[np.uint64(first + k), np.uint64(start + i)]
            for i in range(_CHUNK):
                weight = load(weights, (i, 0))
                for j in range(codes.shape[1]):
                    entry = (codes[np.uint64(start + i), j], 0)
                    store(entries, entry, load(entries, entry) + weight)
        for k in range(lanes):
            for code in range(size):
                counts[first + k, code] = entries[code + 1, k]
    return counts
