"""DBSCAN on any of the distances. scikit-learn clusters; this finds the radius and neighbours."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.cluster import DBSCAN

from mixtura.arrays import Bools, Floats, Ints
from mixtura.distance.memory import require_memory
from mixtura.distance.spaces import Points, Space, sample_rows
from mixtura.distance.trees import largest_first
from mixtura.errors import InputError
from mixtura.findings import Option

NOISE = -1

_SAMPLE_SIZE = 2000
# The sparse graph, and scikit-learn's copies of it.
_BYTES_A_NEIGHBOUR = 64


@dataclass(frozen=True)
class DenseRegions:
    """`labels` count from 0, largest cluster first; rows in no cluster have `NOISE`."""

    labels: Ints
    core: Bools
    radius: float
    min_samples: int


def find_dense_regions(
    space: Space, radius: float | None = None, min_samples: int | None = None
) -> DenseRegions:
    """Chain together the rows that have `min_samples` rows, themselves included, within reach."""
    if min_samples is None:
        # Twice the dimension is the advice of Sander et al. (1998).
        dimension = len(space.columns) if isinstance(space, Points) else 0
        min_samples = min(max(2 * dimension, 5), 20, max(len(space) // 10, 2))
    if min_samples < 1:
        raise InputError(
            Option("min_samples"), f" must be at least 1, not {min_samples}.", kind="option"
        )
    distinct, inverse, weights = _distinct(space)
    if radius is None:
        radius = propose_radius(space, min_samples)
    if not 0 < radius < np.inf:
        raise InputError(
            "The ", Option("radius"), f" must be a number above 0, not {radius:g}.", kind="option"
        )
    model = DBSCAN(radius, min_samples=min_samples, metric="precomputed")
    model.fit(_neighbours(distinct, radius), sample_weight=weights)
    labels = model.labels_[inverse]
    labels[labels != NOISE] = largest_first(labels[labels != NOISE])
    return DenseRegions(labels, np.isin(inverse, model.core_sample_indices_), radius, min_samples)


def propose_radius(space: Space, min_samples: int) -> float:
    """The knee in the sorted distances from each row to its k-th nearest neighbour.

    k is a little above `min_samples`. With `min_samples` itself, chance gaps break clusters apart.
    """
    rank = min(min_samples + min(min_samples, 5), len(space)) - 1

    def of_block(_: slice, distances: Floats) -> tuple[Floats, float]:
        step = distances.min(where=distances > 0, initial=np.inf)
        return np.partition(distances, rank, axis=1)[:, rank].copy(), float(step)

    sample = space.take(sample_rows(len(space), _SAMPLE_SIZE))
    blocks, steps = zip(*sample.scan(space, of_block), strict=True)
    reach = np.sort(np.concatenate(blocks))
    # Far outliers would flatten the curve, and put the knee just before themselves.
    reach = reach[reach <= 3 * reach[len(reach) * 3 // 4]]
    knee = reach[np.argmax(np.linspace(reach[0], reach[-1], len(reach)) - reach)]
    # Where most rows have enough exact copies, only copies are neighbours.
    return _rounded_up(knee or min(*steps, 2.0) / 2)


def _rounded_up(radius: float) -> float:
    """Three digits, so that the radius shown gives the same clusters when typed in."""
    unit = 10.0 ** (np.floor(np.log10(radius)) - 2)
    return float(f"{(np.floor(radius / unit + 1e-6) + 1) * unit:.3g}")


def _distinct(space: Space) -> tuple[Space, Ints, Ints]:
    """The distinct rows, each row's place among them, and their counts. Copies of a row would
    swell the graph, since they are all each other's neighbours."""
    first, inverse, counts = space.distinct()
    # In the table's order, which settles the rows that two clusters can reach.
    order = np.argsort(first)
    return space.take(first[order]), np.argsort(order)[inverse], counts[order]


def _neighbours(space: Space, radius: float) -> sparse.csr_array:
    """A graph that holds the pairs within the radius, each as a distance of 0."""
    sample = space.take(sample_rows(len(space), _SAMPLE_SIZE // 4))
    per_row = sum(sample.scan(space, lambda _, d: np.count_nonzero(d <= radius))) / len(sample)
    require_memory(
        _BYTES_A_NEIGHBOUR * per_row * len(space),
        f"About {per_row:,.0f} neighbours for each of {len(space):,} rows",
        "Choose a smaller radius, or use k-medoids.",
    )

    def of_block(rows: slice, distances: Floats) -> tuple[Ints, Ints]:
        np.fill_diagonal(distances[:, rows], 0)
        row, column = np.divmod(np.flatnonzero(distances <= radius), len(space))
        return np.bincount(row), column.astype(np.int32)

    counts, columns = map(np.concatenate, zip(*space.scan(space, of_block), strict=True))
    starts = np.append(0, np.cumsum(counts))
    return sparse.csr_array((np.zeros(len(columns)), columns, starts), (len(space), len(space)))
