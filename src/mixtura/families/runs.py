"""Several runs of EM can share a sweep: their components are stacked along the first axis."""

from functools import lru_cache
from itertools import pairwise
from typing import Any, Self

import numpy as np

from mixtura.arrays import Bools, Floats


def by_cluster(values: Any, like: Any) -> Any:
    """Values, (K,), shaped to broadcast against an array that has a row a cluster."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


class Runs:
    """Which of G stacked components belong to each of R runs. An ordinary model is one run."""

    def __init__(self, lengths: tuple[int, ...]) -> None:
        self.lengths = np.array(lengths)  #: (R,)
        self.edges = np.append(0, self.lengths.cumsum())  #: (R + 1,)
        self.firsts = self.edges[:-1]  #: (R,)
        self.owners = np.arange(len(lengths)).repeat(lengths)  #: (G,)
        self.spans = [slice(*ends) for ends in pairwise(self.edges.tolist())]

    @classmethod
    @lru_cache(maxsize=256)
    def of(cls, *lengths: int) -> Self:
        return cls(lengths)

    def sum(self, values: Floats) -> Floats:
        """From (G, ...) to (R, ...)."""
        return np.add.reduceat(values, self.firsts)

    def mean(self, values: Floats) -> Floats:
        return self.sum(values) / by_cluster(self.lengths, values)

    def total(self, values: Floats) -> Floats:
        """For each component, the sum over its run, (G, ...)."""
        return self.sum(values).take(self.owners, axis=0)

    def any(self, flags: Bools) -> Bools:
        """For each component, whether any of its run is flagged, (G,)."""
        return np.logical_or.reduceat(flags, self.firsts)[self.owners]
