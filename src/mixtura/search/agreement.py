"""How far partitions agree."""

from collections.abc import Sequence

import numpy as np

from mixtura.arrays import Floats, Ints


def rand_indices(partitions: Sequence[Ints], weights: Floats) -> Floats:
    """The adjusted Rand index of every two partitions, over pairs of rows drawn by weight."""
    counts, shares = np.max(partitions, axis=1) + 1, weights / weights.sum()
    starts = np.cumsum(counts) - counts
    members = np.zeros((counts.sum(), len(weights)), dtype=np.float32)
    members[np.array(partitions) + starts[:, None], np.arange(len(weights))] = np.sqrt(shares)
    squares = np.add.reduceat((members @ members.T) ** 2, starts, axis=0).astype(float)
    # The chance that two different rows are together in both.
    itself = min(float(shares @ shares), 0.5)
    both = (np.add.reduceat(squares, starts, axis=1) - itself) / (1 - itself)
    together = np.diag(both)
    chance = np.outer(together, together)
    # The slack makes partitions of one cluster agree.
    return (both - chance + 1e-4) / ((together[:, None] + together) / 2 - chance + 1e-4)
