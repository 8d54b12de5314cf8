"""The results of the methods that work on distances."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.columns.distances import Measured
from mixtura.distance.quality import mean_silhouette
from mixtura.findings import Finding


@dataclass(frozen=True)
class Partition:
    measured: Measured
    labels: Ints
    #: The score of each count, if there were several to choose from.
    silhouettes: dict[int, float]
    notices: list[Finding]

    @property
    def n_clusters(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def silhouette(self) -> float | None:
        """The mean silhouette of the rows that are not noise; None for a single cluster."""
        if self.n_clusters in self.silhouettes or self.n_clusters < 2:
            return self.silhouettes.get(self.n_clusters)
        clustered = np.flatnonzero(self.labels >= 0)
        return mean_silhouette(self.measured.space.take(clustered), self.labels[clustered])


@dataclass(frozen=True)
class Tree:
    method: str
    linkage: Floats
    cophenetic_correlation: float
    partition: Partition


def tree_name(linkage: str) -> str:
    return f"a tree with {linkage.replace('ward', 'Ward')} linkage"
