"""How far partitions agree."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel


def rand_indices(partitions: Sequence[Ints], weights: Floats, n_first: int | None = None) -> Floats:
    """The adjusted Rand index of every two partitions, over pairs of rows drawn by weight; or only
    that of the first few with all."""
    labels, shares = np.array(partitions, dtype=np.uint32), weights / weights.sum()
    counts, both = labels.max(axis=1).astype(np.intp) + 1, np.empty((len(labels), len(labels)))
    n_first = n_first or len(labels)
    _chances_together(labels, counts, shares, n_first, np.zeros(counts.max() ** 2), both)
    # Without the chance that a row is drawn twice.
    itself = min(float(shares @ shares), 0.5)
    together, both = (
        (chances - itself) / (1 - itself) for chances in (both.diagonal(), both[:n_first])
    )
    chance = np.outer(together[:n_first], together)
    # The slack makes partitions of one cluster agree.
    return (both - chance + 1e-4) / ((together[:n_first, None] + together) / 2 - chance + 1e-4)


def best_matches(labels: Ints, others: Ints) -> tuple[Ints, Floats]:
    """For each cluster, that of the `others` which is most like it, and their Jaccard index."""
    both = sparse.coo_array((np.ones(len(labels)), (labels, others))).toarray()
    indices = both / (both.sum(axis=0) + both.sum(axis=1, keepdims=True) - both).clip(1)
    return indices.argmax(axis=1), indices.max(axis=1)


@kernel
def _chances_together(
    labels: Ints, counts: Ints, shares: Floats, n_first: int, cross: Floats, out: Floats
) -> None:
    """The sum of squares of each pair's cross table."""
    for a in range(len(labels)):
        for b in range(a, len(labels) if a < n_first else a + 1):
            for i in range(len(shares)):
                cross[np.uint32(labels[a, i] * counts[b] + labels[b, i])] += shares[i]
            squares = 0.0
            for cell in range(counts[a] * counts[b]):
                squares, cross[cell] = squares + cross[cell] ** 2, 0.0
            out[a, b] = out[b, a] = squares
