"""What the methods that work on distances leave."""

from dataclasses import dataclass

from mixtura.arrays import Floats, Ints
from mixtura.columns.distances import Measured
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


@dataclass(frozen=True)
class Tree:
    method: str
    linkage: Floats
    cophenetic_correlation: float
    partition: Partition
