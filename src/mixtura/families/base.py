"""What a family provides: a `Column` that reads cells, and a `Block` that models them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mixtura.arrays import Bools, Floats, Ints, Rows
from mixtura.families.conditional import Conditional
from mixtura.families.runs import Runs, by_cluster
from mixtura.families.structure import VVI, Structure
from mixtura.table import Table
from mixtura.table.cells import Cells

#: Tiles are padded to a multiple of this many rows, which every kernel may rely on.
TILE_MULTIPLE = 32
#: Below this weight a cluster has no rows to learn from, and keeps its parameters.
EMPTY = 1e-100
#: The least probability or rate. At zero, EM could never give a cluster a row back.
RARE = 1e-12

#: Arrays that add over tiles, unless the block's `merge` says otherwise.
type Statistics = tuple[Floats, ...]


@dataclass(frozen=True)
class Parameters:
    """A block's parameters, in the data's units. Every field is an array with a row a cluster."""

    def arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def take(self, clusters: Rows) -> Self:
        return type(self)(*[array[clusters] for array in self.arrays().values()])

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        names = cls.__dataclass_fields__
        return cls(*[np.concatenate([getattr(part, name) for part in parts]) for name in names])

    def where(self, kept: Bools, other: Self) -> Self:
        """These parameters in the clusters that are `kept`, (K,), and the other's elsewhere."""
        pairs = zip(self.arrays().values(), other.arrays().values(), strict=True)
        return type(self)(*[np.where(by_cluster(kept, a), a, b) for a, b in pairs])

    def blend(self, shares: Floats) -> Self:
        """Parameters that stand for mixtures of these, in the given shares, (K, G).

        Discrete fields are those of the largest share.
        """
        floats = {n: a for n, a in self.arrays().items() if a.dtype.kind == "f"}
        means = {name: np.tensordot(shares, array, 1) for name, array in floats.items()}
        return replace(self.take(shares.argmax(axis=1)), **means)

    def towards(self, others: Sequence[Self], weights: Floats) -> Self:
        """These parameters plus steps towards the others, with `weights`, (others, K). Discrete
        fields stay."""
        moved = self.arrays()
        for name, array in moved.items():
            if array.dtype.kind == "f":
                for weight, other in zip(weights, others, strict=True):
                    step = by_cluster(weight, array) * (getattr(other, name) - array)
                    moved[name] = moved[name] + step
        return type(self)(**moved)


@dataclass(frozen=True)
class Constraints:
    """What the user asks of the parameters. A family reads the fields that concern it."""

    structure: Structure = VVI
    standardize: bool = False
    #: For some columns, each cluster's mean; NaN where it is free.
    fixed_means: Mapping[str, Floats] = field(default_factory=dict)
    #: The degrees of freedom of one Student's t over the structured columns; infinite for a normal.
    tails: float = math.inf
    #: Whether free covariances are drawn towards what the clusters share.
    shrink: bool = False
    #: The least variance in any direction, as a share of the columns' own.
    floor: float = 0.0
    #: Whether ordinal columns depend on one continuous trait within a cluster.
    trait: bool = False

    def __post_init__(self) -> None:
        if not self.tails > 2:
            raise ValueError("tails need more than 2 degrees of freedom to have a variance")


class Entry(NamedTuple):
    """One parameter of every cluster: K rows of the tidy table."""

    column: str
    parameter: str
    values: Floats
    level: str | None = None


class Paths(NamedTuple):
    rows: list[tuple[Floats, Floats]]  #: each row's times and values; empty if it is missing
    times: Floats  #: (T,)
    means: Floats  #: (K, T)
    axis: str = "time"


@dataclass(frozen=True)
class Column(ABC):
    """A family, and what it learns of one column before any fit: a scale, or the levels.

    Fields hold only numbers, text and tuples of them; they are stored in `model.json`.
    """

    name: str
    #: Whether all clusters share the column's parameters.
    pooled: bool = field(default=False, kw_only=True)
    #: How many times it counts. Unless that is 1, it is independent of the others in a cluster.
    weight: float = field(default=1.0, kw_only=True)

    #: The family's name, and MixtComp's names for it.
    family: ClassVar[str]
    mixtcomp_names: ClassVar[tuple[str, ...]] = ()
    #: The cells that it accepts, to end the sentence '"-3" is not ...'.
    support: ClassVar[str]
    #: Whether the support is learnt from the rows, so that other cells are new, not impossible.
    learns_support: ClassVar[bool] = False
    #: Whether `features` are positions on a scale, as opposed to indicators.
    ordered: ClassVar[bool] = True
    #: Whether `features` take a few separate values, which leave gaps even without groups.
    lumpy: ClassVar[bool] = False
    #: Whether `learn` reads its `settings`.
    takes_settings: ClassVar[bool] = False

    @classmethod
    def suits(cls, table: Table, name: str) -> bool:
        """Whether the automatic choice should try this family."""
        return False

    @classmethod
    @abstractmethod
    def learn(cls, table: Table, name: str, weights: Floats | None, settings: str) -> Self:
        """Look at the column. `settings` is the user's text for it, such as "nSub: 2"."""

    def variants(self, table: Table, weights: Floats | None) -> list[Self]:
        """More elaborate models of this column, which the automatic choice tries last."""
        return []

    @property
    def n_steps(self) -> int:
        """How many of the first levels stand in an order."""
        return 0

    def unstretched(self, table: Table) -> Self:
        """This column without any change of scale that was fitted to the table."""
        return self

    @property
    def limited(self) -> bool:
        """Whether it is a measurement that is cut off at a limit, and so is modelled as independent
        of the others."""
        return False

    @property
    def width(self) -> int:
        """How many of the user's columns it stands for."""
        return 1

    @property
    def converges_slowly(self) -> bool:
        """Whether EM may go on for thousands of steps, for no gain that matters."""
        return False

    @property
    def cells_a_row(self) -> float:
        """For a sparse matrix, those that are not zero. Tolerances are for each of them."""
        return 1.0

    @property
    def work(self) -> float:
        """Roughly the multiplications that a cell costs for each cluster in a sweep."""
        return 10

    @property
    def remarks(self) -> list[str]:
        """What the user should know of how this column is modelled."""
        return []

    @abstractmethod
    def read(self, table: Table) -> tuple[Cells, Ints]:
        """The column's cells, and the rows outside the support, whose cells are made missing."""

    @abstractmethod
    def blank(self, n_rows: int) -> Cells:
        """Missing cells."""

    @abstractmethod
    def features(self, cells: Any) -> Floats:
        """Coordinates, (n, m), in which starts look for groups. NaN where unknown."""

    def log_resolution(self, cells: Any) -> Floats:
        """For each cell, what turns its log-density into the log-probability of that record.

        This puts densities and mass functions on one scale when families compete.
        """
        return np.zeros(len(cells))


@dataclass(frozen=True)
class Block[C: Column, P: Parameters](ABC):
    """Columns modelled together, independent of other blocks within a cluster.

    A block holds no data and no parameters. `tile` is whatever `encode` returned, and the arrays
    `out` and `responsibilities` are (K, width), with no weight on the padding.
    """

    columns: tuple[C, ...]
    constraints: Constraints

    #: With no interval cells, the most M steps that it takes to come near the maximum.
    settling_steps: ClassVar[int] = 2
    #: Whether several runs may share its sweeps, which makes a small search much faster. They may
    #: if `maximize` treats each cluster alone, or pools clusters only through its `runs`.
    stackable: ClassVar[bool] = False

    @classmethod
    def assemble(cls, columns: tuple[C, ...], constraints: Constraints) -> list[Block[Any, Any]]:
        """The blocks for these columns. Their encodings may not depend on `constraints`."""
        return [cls(columns, constraints)]

    @property
    def structured(self) -> bool:
        """Whether the covariance structure applies to this block."""
        return False

    @property
    def joint(self) -> bool:
        """Whether its columns depend on each other within a cluster."""
        return self.structured and self.constraints.structure.correlated

    @abstractmethod
    def encode(self, cells: Sequence[Any], width: int) -> Any:
        """Lay out some rows for the kernels, once for all sweeps."""

    @abstractmethod
    def initial(self, n_clusters: int) -> P:
        """The same rough parameters for every cluster, from which a first M step can start."""

    def n_parameters(self, n_clusters: int) -> int:
        """The number of free parameters. By default, every entry of every field."""
        return sum(array.size for array in self.initial(n_clusters).arrays().values())

    @abstractmethod
    def log_density(self, parameters: P, tile: Any, out: Floats) -> Any:
        """Add the log-density of each row's observed cells. The result goes to `accumulate`."""

    @abstractmethod
    def accumulate(
        self, parameters: P, tile: Any, responsibilities: Floats, scratch: Any
    ) -> Statistics:
        """The tile's expected statistics, incomplete cells integrated out."""

    def merge(self, parts: Sequence[Statistics]) -> Statistics:
        return tuple(sum(arrays[1:], arrays[0]) for arrays in zip(*parts, strict=True))

    @abstractmethod
    def maximize(self, statistics: Statistics, sizes: Floats, previous: P, runs: Runs) -> P:
        """Parameters whose expected log-likelihood is no lower than that of `previous`."""

    def blend(self, parameters: P, shares: Floats) -> P:
        return parameters.blend(shares)

    def penalties(self, parameters: P, runs: Runs) -> Floats | float:
        """What `maximize` takes off each run's log-likelihood, (R,)."""
        return 0.0

    def invalid(self, parameters: P) -> Bools | bool:
        """The clusters whose parameters, extrapolated or read from a file, are past repair."""
        return False

    def repaired(self, parameters: P) -> P:
        """Parameters that were extrapolated or read from a file, brought within their bounds."""
        return parameters

    def collapsed(self, parameters: P, sizes: Floats) -> bool:
        """Whether a cluster owes its likelihood to too few distinct rows."""
        return False

    def distances(self, parameters: P, tile: Any, out: Floats) -> None:
        """Add how far each row lies from each cluster, on the scale of χ² with a degree a column.

        Families in which no cell can be an outlier add nothing.
        """
        return

    @abstractmethod
    def conditionals(self, parameters: P, cells: Sequence[Any]) -> list[Conditional]:
        """For each column, the distribution of its incomplete cells given the row and a cluster."""

    def draw(
        self, parameters: P, cells: Sequence[Any], labels: Ints, rng: np.random.Generator
    ) -> list[Cells]:
        """The cells with the incomplete ones drawn, jointly, from each row's cluster."""
        return [law.draw(labels[law.rows], rng) for law in self.conditionals(parameters, cells)]

    def marginal(self, parameters: P, index: int) -> tuple[Block[Any, Any], Parameters]:
        """The model of one column alone. The default suits parameters that are all (K, d)."""
        arrays = (array[:, [index]].copy() for array in parameters.arrays().values())
        return replace(self, columns=(self.columns[index],)), type(parameters)(*arrays)

    def describe(self, parameters: P) -> Iterator[Entry]:
        """The parameters to show. By default, each (K, d) field under the singular of its name."""
        for j, column in enumerate(self.columns):
            for name, array in parameters.arrays().items():
                yield Entry(column.name, name.removesuffix("s"), array[:, j])

    def sketch(self, parameters: P, index: int) -> list[str] | None:
        """A few words on each cluster, for a column whose cells are neither numbers nor levels."""
        return None

    def paths(self, parameters: P, index: int, cells: Any) -> Paths | None:
        """What to draw, for a column whose cells are curves."""
        return None


def share(sums: Floats, weights: Floats | np.floating, fallback: Floats | float) -> Floats:
    """`sums / weights`, or `fallback` where nothing has weight."""
    return np.where(weights > EMPTY, sums / (weights + 1e-300), fallback)


def known_means(values: Floats, fallback: float) -> Floats:
    """Each column's mean without its NaNs, or the fallback if it has no value."""
    return share(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0) * 1.0, fallback)
