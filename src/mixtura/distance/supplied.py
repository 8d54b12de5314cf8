"""A matrix of distances that the user supplies: finding its row names, and checking it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from scipy.spatial.distance import squareform

from mixtura.arrays import Floats
from mixtura.compute.threads import thread_map
from mixtura.distance.spaces import Matrix
from mixtura.errors import InputError
from mixtura.findings import Option
from mixtura.table import Table, as_table
from mixtura.table.spelling import level_key, quoted, unique_names

_TILE = 256
# Relative to the largest distance: room for single precision.
_ROUNDING = 1e-6


def supplied_distances(data: Any, threads: int = 1) -> tuple[Matrix, list[str] | None]:
    """The distances and the rows' names, if any.

    `data` is a square array, SciPy's condensed vector, or a file or frame, whose first column may
    hold the names. One triangle and the diagonal may be blank.
    """
    names = None
    if isinstance(data, np.ndarray) and data.ndim == 1:
        distances = _unfolded(data)
    elif isinstance(data, np.ndarray) and data.ndim == 2 and data.size and data.dtype.kind in "fiu":
        _require_square(*data.shape)
        distances = np.ascontiguousarray(data, dtype=float)
    else:
        distances, names = _from_table(as_table(data), index_names(data))
    rows = np.arange(len(distances))
    return Matrix(_checked(distances, names, threads), rows, threads), names


def _require_square(n_rows: int, n_columns: int) -> None:
    if n_rows != n_columns:
        raise InputError(
            f"A matrix of distances must be square, and this one has {n_rows:,} rows and "
            f"{n_columns:,} columns. For a table of measurements, choose another ",
            Option("metric"),
            ".",
            kind="distance_matrix",
        )


def index_names(data: Any) -> list[str] | None:
    """The index of a pandas frame, unless it is the default range."""
    index: Any = getattr(data, "index", None)
    return list(map(str, index)) if hasattr(index, "dtype") and not hasattr(index, "step") else None


def _unfolded(condensed: Floats) -> Floats:
    try:
        return squareform(condensed.astype(float))
    except ValueError:
        raise InputError(
            f"A vector of distances needs n (n - 1) / 2 numbers, which {len(condensed):,} is not.",
            kind="distance_matrix",
        ) from None


def _from_table(table: Table, names: list[str] | None) -> tuple[Floats, list[str] | None]:
    columns = list(table.names)
    if len(columns) == table.n_rows + 1 or table.kind(columns[0]) == "text":
        first = columns.pop(0)
        names = [table.text(row, first) for row in range(table.n_rows)]
    _require_square(table.n_rows, len(columns))
    if table.named:
        columns = _in_row_order(columns, names) if names else columns
        names = names or columns
    distances = np.empty((table.n_rows, len(columns)))
    for j, name in enumerate(columns):
        distances[:, j] = table.numbers(name).values
    return distances, names


def _in_row_order(columns: list[str], names: list[str]) -> list[str]:
    """Columns named like the rows are matched by name. Otherwise their order is trusted."""
    by_key = {level_key(column): column for column in columns}
    keys = [level_key(name) for name in unique_names(names)]
    return [by_key[key] for key in keys] if sorted(keys) == sorted(by_key) else columns


def _checked(distances: Floats, names: Sequence[str] | None, threads: int) -> Floats:
    """The matrix with any blank triangle filled in. Raises unless it holds distances."""

    def refuse(faulty: Any, complaint: str) -> InputError:
        i, j = np.argwhere(faulty)[0]
        a, b = (quoted(names[row]) if names else f"row {row + 1}" for row in (i, j))
        text = complaint.format(a=a, b=b, ab=distances[i, j], ba=distances[j, i])
        return InputError(text, kind="distance_matrix")

    low, high, skew = _extremes(distances, threads)
    if np.isnan(low):
        distances = np.where(np.isnan(distances), distances.T, distances)
        np.fill_diagonal(distances, np.nan_to_num(distances.diagonal()))
        low, high, skew = _extremes(distances, threads)
    if not high < 1e100:
        raise refuse(
            ~(distances < 1e100), "The distance from {a} to {b} is missing (NaN) or infinite."
        )
    noise = _ROUNDING * high
    if low < -noise:
        raise refuse(
            distances < -noise,
            "Negative values in data: the distance from {a} to {b} is {ab:g}. If these are "
            "similarities, turn them into distances first.",
        )
    if distances.diagonal().max() > noise:
        raise refuse(
            np.diag(distances.diagonal() > noise),
            "The distance from {a} to itself is {ab:g}, not 0. If these are similarities, turn "
            "them into distances first.",
        )
    if skew > noise:
        raise refuse(
            np.abs(distances - distances.T) > noise,
            "The distance from {a} to {b} is {ab:g}, but {ba:g} the other way. Make the matrix "
            "symmetric, or leave one triangle blank.",
        )
    return np.maximum(distances, 0) if low < 0 else distances


def _extremes(distances: Floats, threads: int) -> tuple[float, float, float]:
    """The least and the greatest entry, and the greatest asymmetry; NaN if any entry is."""

    def of_band(start: int) -> Floats:
        rows = slice(start, start + _TILE)
        tiles = [slice(left, left + _TILE) for left in range(0, start + 1, _TILE)]
        with np.errstate(invalid="ignore"):
            skew = np.max([np.abs(distances[rows, t] - distances[t, rows].T).max() for t in tiles])
        return np.array([-distances[rows].min(), distances[rows].max(), skew])

    bands = thread_map(of_band, range(0, len(distances), _TILE), threads)
    negated_low, high, skew = np.max(bands, axis=0)
    return -negated_low, high, skew
