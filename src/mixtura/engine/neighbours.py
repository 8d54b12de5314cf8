"""Which rows are neighbours: a symmetric sparse matrix, from any way of saying so."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
lazy from scipy.spatial import KDTree

from mixtura.arrays import Floats, Ints
from mixtura.engine.data import Tile
from mixtura.errors import InputError
from mixtura.table import Table

#: Neighbours of a point on a line, and in a plane or more.
_NEAREST = (4, 8)


class Graph:
    """`weights` is a CSR matrix from each row to its neighbours."""

    def __init__(self, weights: Any) -> None:
        self.weights = weights
        self._tiles: dict[tuple[int, int], Any] = {}

    @cached_property
    def degree(self) -> float:
        return max(float(self.weights.sum()) / self.weights.shape[0], 1e-300)

    def rows_of(self, tile: Tile) -> Any:
        """A tile's rows, cut out once. Setting rows aside only ever shortens a tile."""
        if (key := (tile.first, tile.n_rows)) not in self._tiles:
            self._tiles[key] = self.weights[tile.rows]
        return self._tiles[key]


def neighbour_graph(neighbours: Any, n_rows: int) -> Any:
    """The graph of a matrix (n, n), an edge list (E, 2 or 3 with weights), or an image's shape."""
    if isinstance(neighbours, tuple) and all(isinstance(n, int | np.integer) for n in neighbours):
        return _from_grid(neighbours, n_rows)
    if not sparse.issparse(neighbours):
        try:
            neighbours = np.asarray(neighbours, dtype=float)
        except TypeError, ValueError:
            text = "Neighbours must be a matrix, an edge list or an image's shape."
            raise InputError(text) from None
        if neighbours.ndim == 2 and neighbours.shape[1] in (2, 3) and n_rows > 3:
            return from_edges(neighbours, n_rows, first=0)
    if neighbours.shape != (n_rows, n_rows):
        raise InputError(
            f"A matrix of neighbours must be {n_rows} × {n_rows}, not {neighbours.shape}."
        )
    entries = sparse.coo_array(neighbours)
    return _symmetric(entries.row, entries.col, entries.data.astype(float), n_rows)


def from_edges(edges: Floats, n_rows: int, first: int) -> Any:
    """The graph of an edge list, in which rows are numbered from `first`."""
    ends = edges[:, :2] - first
    valid = (ends >= 0) & (ends < n_rows) & (ends == np.rint(ends))
    if len(bad := np.flatnonzero(~valid.all(axis=1))):
        raise InputError(
            f"Edge {bad[0] + 1} joins {edges[bad[0], 0]:g} and {edges[bad[0], 1]:g}, but the rows "
            f"are numbered {first} to {n_rows - 1 + first}."
        )
    weights = edges[:, 2] if edges.shape[1] == 3 else np.ones(len(edges))
    # An edge listed twice is still one edge.
    starts, stops = ends.astype(np.int64).T
    kept = np.unique(starts * n_rows + stops, return_index=True)[1]
    return _symmetric(starts[kept], stops[kept], weights[kept], n_rows)


def _from_grid(shape: Sequence[int], n_rows: int) -> Any:
    """Rows are pixels, line by line; each touches those that share a side with it."""
    if math.prod(shape) != n_rows or min(shape, default=0) < 1:
        size = " × ".join(map(str, shape))
        raise InputError(f"A grid of {size} does not hold the table's {n_rows:,} rows.")
    index = np.arange(n_rows).reshape(shape)
    lines = [np.moveaxis(index, axis, 0) for axis in range(len(shape))]
    starts = np.concatenate([line[:-1].ravel() for line in lines])
    ends = np.concatenate([line[1:].ravel() for line in lines])
    return _symmetric(starts, ends, np.ones(len(starts)), n_rows)


def from_coordinates(table: Table, names: Sequence[str]) -> Any:
    """Each row's nearest rows. One with no position has no neighbours."""
    points = np.column_stack([table.numbers(name).values for name in names])
    placed = np.flatnonzero(~np.isnan(points).any(axis=1))
    if len(placed) < 2:
        raise InputError(f"Fewer than two rows of {table.source} have all their coordinates.")
    count = min(_NEAREST[len(names) > 1] + 1, len(placed))
    nearest = placed[KDTree(points[placed]).query(points[placed], count)[1]].ravel()
    return _symmetric(placed.repeat(count), nearest, np.ones(len(nearest)), table.n_rows)


def _symmetric(starts: Ints, ends: Ints, weights: Floats, n_rows: int) -> Any:
    if not ((weights >= 0) & (weights < np.inf)).all():
        raise InputError("The weights of neighbours must be finite numbers, 0 or more.")
    apart = starts != ends
    graph = sparse.csr_array((weights[apart], (starts[apart], ends[apart])), (n_rows, n_rows))
    return graph.maximum(graph.T).tocsr()
