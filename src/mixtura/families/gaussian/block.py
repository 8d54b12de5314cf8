"""What the independent and the correlated Gaussian blocks share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.families.base import Block, Entry, Parameters
from mixtura.families.conditional import Continuous
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.gaussian.holes import Holes
from mixtura.families.lookup import Lookup
from mixtura.families.numeric import bounds_of, distinct_intervals
from mixtura.families.structure import VVI, Structure
from mixtura.table.cells import Numbers

#: A cluster at the variance floor has collapsed if others are this many times above it. Short of
#: that, the column is recorded so coarsely that a real group can show a single value.
COLLAPSE = 100


@dataclass
class GaussianTile:
    #: (d, width), on the scale where the columns are normal; NaN in incomplete cells.
    values: Floats
    #: (width,), what each row's log-density gains from that change of scale.
    jacobian: Floats | None = None
    #: The distinct interval cells, numbered from 1, with their limits (U, 2) and columns (U,).
    intervals: Lookup | None = None
    bounds: Floats = field(default_factory=lambda: np.empty((0, 2)))
    owners: Ints = field(default_factory=lambda: np.empty(0, dtype=np.intp))

    def __post_init__(self) -> None:
        self.holed: Bools = np.asarray(np.isnan(self.values).any(axis=1))
        self.complete = not self.holed.any()

    @cached_property
    def holes(self) -> Holes:
        return Holes.find(self.values)


@dataclass(frozen=True)
class Normals(Parameters):
    means: Floats  #: (K, d)
    covariances: Floats  #: (K, d) variances, or (K, d, d)
    floored: Bools  #: (K,) whether the variance floor holds the cluster up

    @property
    def variances(self) -> Floats:
        full = self.covariances.ndim == 3
        return np.einsum("kjj->kj", self.covariances) if full else self.covariances


N = TypeVar("N", bound=Normals)


@dataclass(frozen=True)
class GaussianBlock(Block[Gaussian, N]):
    @property
    def structured(self) -> bool:
        return not self.columns[0].censored

    @cached_property
    def structure(self) -> Structure:
        return self.constraints.structure if self.structured else VVI

    @cached_property
    def floors(self) -> Floats:
        return np.array([column.floor for column in self.columns])

    @cached_property
    def units(self) -> Floats:
        """The unit of each column in which the structure holds."""
        scales = np.array([column.scale for column in self.columns])
        return scales if self.constraints.standardize else np.ones(len(scales))

    @cached_property
    def fixed(self) -> Floats | None:
        """The means held fixed, (K, d), NaN where free."""
        given = self.constraints.fixed_means
        if not any(column.name in given for column in self.columns):
            return None
        free = np.full(len(next(iter(given.values()))), np.nan)
        return np.column_stack([c.to_normal(given.get(c.name, free)) for c in self.columns])

    def encode(self, cells: Sequence[Numbers], width: int) -> GaussianTile:
        n_rows, values = len(cells[0]), np.zeros((len(cells), width))
        jacobian: Floats | None = None
        bounds, owners, codes = [], list[int](), []
        for j, (column, numbers) in enumerate(zip(self.columns, cells, strict=True)):
            values[j, :n_rows] = column.to_normal(numbers.values)
            if (log_slope := column.log_slope(numbers.values)) is not None:
                jacobian = np.zeros(width) if jacobian is None else jacobian
                jacobian[:n_rows] += np.where(numbers.incomplete, 0, log_slope)
            if numbers.bounds is not None:
                intervals = distinct_intervals(numbers)
                codes.append(np.zeros(n_rows, dtype=np.uint32))
                codes[-1][intervals.rows] = 1 + len(owners) + intervals.which
                bounds.append(column.to_normal(intervals.bounds))
                owners += [j] * len(intervals.bounds)
        if not owners:
            return GaussianTile(values, jacobian)
        lookup = Lookup.of(codes, 1 + len(owners), width)
        return GaussianTile(values, jacobian, lookup, np.concatenate(bounds), np.array(owners))

    def _pooled(self, n_clusters: int) -> tuple[Floats, Floats, Bools]:
        """The table's own means and variances, the latter within the structure."""
        means = np.tile([column.centre for column in self.columns], (n_clusters, 1))
        variances = np.tile([column.scale**2 for column in self.columns], (n_clusters, 1))
        if self.structure.spherical:
            variances[:] = (variances / self.units**2).max() * self.units**2
        if self.fixed is not None:
            means = np.where(np.isnan(self.fixed), means, self.fixed)
        return means, variances, np.zeros(n_clusters, dtype=bool)

    def n_parameters(self, n_clusters: int) -> int:
        d = len(self.columns)
        means = n_clusters * d if self.fixed is None else int(np.isnan(self.fixed).sum())
        shared = sum(column.n_parameters for column in self.columns)
        return means + shared + self.structure.n_parameters(n_clusters, d)

    def _too_small(self, sizes: Floats) -> bool:
        return len(sizes) > 1 and sizes.min() < self.structure.rows_needed(len(self.columns)) - 0.5

    def _conditional(self, j: int, cells: Numbers, means: Floats, variances: Floats) -> Continuous:
        """Column j's incomplete cells, normal with these moments before their own limits."""
        rows = np.flatnonzero(cells.incomplete)
        return Continuous(
            cells, rows, self.columns[j].law(means, variances, *bounds_of(cells, rows))
        )

    def describe(self, parameters: N) -> Iterator[Entry]:
        moments = zip(self.columns, parameters.means.T, parameters.variances.T, strict=True)
        for column, mean, variance in moments:
            yield from column.entries(mean, variance)
