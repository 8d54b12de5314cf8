"""Rows with a distance between them, computed on demand or looked up."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
lazy from scipy.spatial.distance import squareform

from mixtura.arrays import Floats, Ints, row_keys
from mixtura.compute.threads import thread_map
from mixtura.distance import kernels

# Distances in one piece of work: 2 MB.
_BLOCK = 1 << 18


class Space(ABC):
    """What the distance-based methods know of their rows."""

    threads: int

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: Ints) -> Self:
        """The given rows, in the given order."""

    @abstractmethod
    def block(self, rows: slice, other: Self) -> Floats:
        """Distances from a run of these rows to every row of `other`."""

    @abstractmethod
    def condensed(self) -> Floats:
        """A new array of all n (n − 1) / 2 distances, in the order of SciPy's `pdist`."""

    @abstractmethod
    def square(self) -> Floats:
        """The (n, n) matrix of distances, to be read only."""

    def distinct(self) -> tuple[Ints, Ints, Ints]:
        """The first of each set of equal rows, each row's set, and the sets' sizes."""
        rows = np.arange(len(self))
        return rows, rows, np.ones_like(rows)

    def row(self, index: int) -> Floats:
        """Distances from one row to all."""
        return self.block(slice(index, index + 1), self)[0]

    def scan[Result](self, other: Self, reduce: Callable[[slice, Floats], Result]) -> list[Result]:
        """Pass the distances to `other` through `reduce`, a block of rows at a time."""
        return thread_map(
            lambda rows: reduce(rows, self.block(rows, other)), self._runs(other), self.threads
        )

    def _runs(self, other: Self) -> list[slice]:
        n, length = len(self), max(1, _BLOCK // len(other))
        return [slice(start, min(start + length, n)) for start in range(0, n, length)]


@dataclass(frozen=True)
class Points(Space):
    """Rows as coordinates: `columns` is (d, n), float64, writable and C-contiguous."""

    columns: Floats
    formula: kernels.Formula
    threads: int = 1

    def __len__(self) -> int:
        return self.columns.shape[1]

    def take(self, rows: Ints) -> Self:
        return replace(self, columns=self.columns.take(rows, axis=1))

    def block(self, rows: slice, other: Self) -> Floats:
        out = np.empty((rows.stop - rows.start, len(other)))
        kernels.fill_block(self.columns, rows.start, other.columns, self.formula, out)
        return out

    def condensed(self) -> Floats:
        out = np.empty(len(self) * (len(self) - 1) // 2)

        def fill(rows: slice) -> None:
            kernels.fill_condensed(self.columns, rows.start, rows.stop, self.formula, out)

        thread_map(fill, self._runs(self), self.threads)
        return out

    def square(self) -> Floats:
        out = np.empty((len(self), len(self)))

        def fill(rows: slice) -> None:
            kernels.fill_block(self.columns, rows.start, self.columns, self.formula, out[rows])

        thread_map(fill, self._runs(self), self.threads)
        # Even a row with no observed cell is at no distance from itself.
        np.fill_diagonal(out, 0)
        return out

    def distinct(self) -> tuple[Ints, Ints, Ints]:
        keys = row_keys(self.columns.T)
        return np.unique(keys, return_index=True, return_inverse=True, return_counts=True)[1:]


@dataclass(frozen=True)
class Matrix(Space):
    """Some rows of a symmetric matrix of distances, which is never copied to select them."""

    distances: Floats
    rows: Ints
    threads: int = 1

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints) -> Self:
        return replace(self, rows=self.rows[rows])

    def block(self, rows: slice, other: Self) -> Floats:
        return self.distances[self.rows[rows, None], other.rows]

    def condensed(self) -> Floats:
        return squareform(self.square(), checks=False)

    def square(self) -> Floats:
        if np.array_equal(self.rows, np.arange(len(self.distances))):
            return self.distances
        return self.block(slice(None), self)


def sample_rows(n: int, size: int) -> Ints:
    """All n rows or, past `size`, a sample that is the same every time."""
    if n <= size:
        return np.arange(n)
    return np.sort(np.random.default_rng(0).choice(n, size, replace=False))
