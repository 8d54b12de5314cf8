"""Agreement between two partitions of the same rows. Labels may be numbers or text.

scikit-learn has these indices too, but importing it would cost each command most of a second.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from scipy.optimize import linear_sum_assignment

from mixtura.arrays import Ints
from mixtura.errors import InputError

MAX_TABLE_CELLS = 4_000_000


@dataclass(frozen=True)
class Contingency:
    """A cross-tabulation: `counts[i, j]` rows have label `rows[i]` in a and `columns[j]` in b."""

    rows: NDArray
    columns: NDArray
    counts: Ints


def adjusted_rand(a: ArrayLike, b: ArrayLike) -> float:
    """Hubert and Arabie's index: 1 for equal partitions, about 0 for unrelated ones."""
    sizes = _sizes(a, b)
    # Python's integers, since products of pair counts overflow 64 bits near 80,000 rows.
    in_a, in_b, in_both = (int(size @ (size - 1)) // 2 for size in sizes)
    n = int(sizes[0].sum())
    pairs = n * (n - 1) // 2
    if in_a == in_b == in_both:
        return 1.0
    return 2 * (in_both * pairs - in_a * in_b) / ((in_a + in_b) * pairs - 2 * in_a * in_b)


def normalized_mutual_information(a: ArrayLike, b: ArrayLike) -> float:
    """Mutual information over the mean of the two entropies, from 0 to 1."""
    of_a, of_b, joint = map(_entropy, _sizes(a, b))
    if of_a + of_b == 0:
        return 1.0
    return float(np.clip(2 * (of_a + of_b - joint) / (of_a + of_b), 0, 1))


def contingency(a: ArrayLike, b: ArrayLike) -> Contingency:
    """Count the rows in each pair of clusters, with the labels in sorted order."""
    (rows, in_a), (columns, in_b) = _encode(a, b)
    cells = len(rows) * len(columns)
    if cells > MAX_TABLE_CELLS:
        raise InputError(
            f"The partitions have {len(rows):,} and {len(columns):,} different labels, too many "
            "to tabulate. Compare columns of groups, not identifiers or measurements.",
            kind="limit",
        )
    counts = np.bincount(in_a * len(columns) + in_b, minlength=cells)
    return Contingency(rows, columns, counts.reshape(len(rows), len(columns)))


def match_clusters(a: ArrayLike, b: ArrayLike) -> Contingency:
    """The contingency table, ordered to put as many rows as possible on its diagonal.

    Clusters that have no counterpart come last.
    """
    table = contingency(a, b)
    matched = linear_sum_assignment(table.counts, maximize=True)
    rows, columns = (
        np.concatenate([paired, np.setdiff1d(np.arange(size), paired)])
        for paired, size in zip(matched, table.counts.shape, strict=True)
    )
    return Contingency(table.rows[rows], table.columns[columns], table.counts[rows][:, columns])


def _encode(a: ArrayLike, b: ArrayLike) -> list[tuple[NDArray, Ints]]:
    """Each partition's distinct labels, and every row's index into them."""
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim != 1 or a.shape != b.shape or not a.size:
        raise InputError(
            f"The partitions have shapes {a.shape} and {b.shape}. "
            "Each needs one label for each of the same rows.",
            kind="unmatched_rows",
        )
    # Objects of mixed types cannot be sorted.
    sortable = (labels.astype(str) if labels.dtype == object else labels for labels in (a, b))
    return [np.unique(labels, return_inverse=True) for labels in sortable]


def _sizes(a: ArrayLike, b: ArrayLike) -> tuple[Ints, Ints, Ints]:
    """Sizes of a's clusters, of b's, and of their non-empty intersections."""
    (_, in_a), (columns, in_b) = _encode(a, b)
    _, joint = np.unique(in_a * len(columns) + in_b, return_counts=True)
    return np.bincount(in_a), np.bincount(in_b), joint


def _entropy(sizes: Ints) -> float:
    shares = np.sort(sizes) / sizes.sum()
    return float(-shares @ np.log(shares))
