"""Columns in which one value, the column's `spike`, has a probability of its own.

The other values are normal on the column's own scale, and independent of other columns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.families.base import RARE, Block, Constraints, Entry, Statistics, share
from mixtura.families.conditional import Conditional, Continuous, Law
from mixtura.families.gaussian.block import GaussianTile, Normals
from mixtura.families.gaussian.diagonal import DiagonalBlock, add_interval_moments, on_intervals
from mixtura.families.gaussian.normal import TruncatedNormal
from mixtura.families.lookup import Lookup
from mixtura.families.numeric import bounds_of, code_intervals
from mixtura.families.runs import Runs
from mixtura.table.cells import Numbers

#: A cluster with no more cells than this beside the spike cannot collapse onto them.
_FEW_OTHERS = 4.5


@dataclass(frozen=True)
class MassesAndNormals(Normals):
    masses: Floats  #: (K, d), the probability of the spike


class PointMassTile(NamedTuple):
    """Code 0 is a missing cell. Then come d spikes, d other cells, and the intervals that hold
    their column's spike."""

    rest: GaussianTile
    lookup: Lookup
    bounds: Floats  #: (U, 2), those intervals on the normal scale
    owners: Ints  #: (U,), their columns


class _Kept(NamedTuple):
    """What the log-density leaves for the statistics."""

    #: From `on_intervals`, for the intervals without the spike.
    of_rest: Floats | None
    #: For those with it: the chance that the cell is the spike, (K, U), and `on_intervals`.
    unsure: tuple[Floats, Floats] | None


@dataclass(frozen=True)
class PointOrRest:
    spike: float
    mass: Floats
    rest: Law

    def __getitem__(self, index: Ints | tuple[Ints, Ints]) -> Self:
        return type(self)(self.spike, self.mass[index], self.rest[index])

    def mean(self) -> Floats:
        return self.mass * self.spike + (1 - self.mass) * self.rest.mean()

    def cdf(self, x: Floats) -> Floats:
        return self.mass * (x >= self.spike) + (1 - self.mass) * self.rest.cdf(x)

    def quantile(self, probability: Floats | float) -> Floats:
        below = (1 - self.mass) * self.rest.cdf(np.full(self.mass.shape, self.spike))
        above = probability > below + self.mass
        rescaled = (probability - self.mass * above) / np.maximum(1 - self.mass, RARE)
        elsewhere = self.rest.quantile(rescaled.clip(RARE, 1 - RARE))
        return np.where(above | (probability < below), elsewhere, self.spike)


@dataclass(frozen=True)
class PointMassBlock(Block[Any, MassesAndNormals]):
    settling_steps, stackable = 1, True

    @cached_property
    def _rest(self) -> DiagonalBlock:
        return DiagonalBlock(self.columns, Constraints())

    def encode(self, cells: Sequence[Numbers], width: int) -> PointMassTile:
        d = len(cells)
        rest, codes, bounds, owners = [], [], [], list[int]()
        for j, numbers in enumerate(cells):
            spike = self.columns[j].spike
            point, unsure = numbers.values == spike, numbers.intervals
            if numbers.bounds is not None:
                unsure = (numbers.bounds[:, 0] <= spike) & (spike <= numbers.bounds[:, 1])
            rest.append(numbers.without(point | unsure))
            codes.append(np.where(numbers.missing, 0, np.where(point, 1 + j, 1 + d + j)))
            limits = code_intervals(numbers, codes[-1], 1 + 2 * d + len(owners), unsure)
            bounds.append(self.columns[j].to_normal(limits))
            owners += [j] * len(limits)
        return PointMassTile(
            self._rest.encode(rest, width),
            Lookup.of(codes, 1 + 2 * d + len(owners), width),
            np.concatenate(bounds),
            np.array(owners, dtype=np.intp),
        )

    def initial(self, n_clusters: int) -> MassesAndNormals:
        normals = self._rest.initial(n_clusters)
        return MassesAndNormals(**normals.arrays(), masses=np.full_like(normals.means, 0.5))

    def n_parameters(self, n_clusters: int) -> int:
        return 3 * n_clusters * len(self.columns)

    def log_density(self, parameters: MassesAndNormals, tile: PointMassTile, out: Floats) -> _Kept:
        of_rest, _ = self._rest.log_density(parameters, tile.rest, out)
        table, unsure = [np.log(parameters.masses), np.log1p(-parameters.masses)], None
        if len(tile.owners):
            terms = on_intervals(parameters, tile.bounds, tile.owners)
            point, rest = table[0][:, tile.owners], table[1][:, tile.owners] + terms[0]
            table.append(np.logaddexp(point, rest))
            unsure = np.exp(point - table[-1]), terms
        tile.lookup.add(np.hstack(table), out)
        return _Kept(of_rest, unsure)

    def accumulate(
        self,
        parameters: MassesAndNormals,
        tile: PointMassTile,
        responsibilities: Floats,
        scratch: _Kept,
    ) -> Statistics:
        d = len(self.columns)
        (sums,) = self._rest.moments(
            parameters, tile.rest, responsibilities, responsibilities, scratch.of_rest
        )
        histogram = tile.lookup.histogram(responsibilities)
        if scratch.unsure:
            (at_spike, terms), unsure = scratch.unsure, histogram[:, 2 * d :]
            hidden = unsure * at_spike
            np.add.at(histogram.T, tile.owners, hidden.T)
            add_interval_moments(sums, parameters, terms, tile.owners, unsure - hidden)
        return sums, histogram[:, :d]

    def maximize(
        self, statistics: Statistics, sizes: Floats, previous: MassesAndNormals, runs: Runs
    ) -> MassesAndNormals:
        sums, spikes = statistics
        normals = self._rest.maximize((sums,), sizes, previous, runs)
        masses = share(spikes, spikes + sums[0], previous.masses)
        return MassesAndNormals(**normals.arrays(), masses=masses.clip(RARE, 1 - RARE))

    def invalid(self, parameters: MassesAndNormals) -> Bools:
        return self._rest.invalid(parameters)

    def repaired(self, parameters: MassesAndNormals) -> MassesAndNormals:
        return replace(parameters, masses=parameters.masses.clip(RARE, 1 - RARE))

    def collapsed(self, parameters: MassesAndNormals, sizes: Floats) -> bool:
        """As for the normal part, except in clusters that hold next to nothing but the spike."""
        amounts = sizes[:, None] * (1 - parameters.masses) > _FEW_OTHERS
        variances = np.where(amounts, parameters.covariances, parameters.covariances.max(axis=0))
        return self._rest.collapsed(Normals(parameters.means, variances, parameters.floored), sizes)

    def distances(self, parameters: MassesAndNormals, tile: PointMassTile, out: Floats) -> None:
        self._rest.distances(parameters, tile.rest, out)

    def conditionals(
        self, parameters: MassesAndNormals, cells: Sequence[Numbers]
    ) -> list[Conditional]:
        conditionals: list[Conditional] = []
        for j, (column, numbers) in enumerate(zip(self.columns, cells, strict=True)):
            rows, masses = np.flatnonzero(numbers.incomplete), parameters.masses[:, j]
            lower, upper = bounds_of(numbers, rows)
            moments = parameters.means[:, j], parameters.covariances[:, j]
            limits = column.to_normal(lower), column.to_normal(upper)
            rest = TruncatedNormal.of(*moments, *limits, column.logged)
            mass = masses / (masses + (1 - masses) * np.exp(rest.log_mass()))
            mass = np.where((lower <= column.spike) & (column.spike <= upper), mass, 0)
            conditionals.append(Continuous(numbers, rows, PointOrRest(column.spike, mass, rest)))
        return conditionals

    def marginal(self, parameters: MassesAndNormals, index: int) -> tuple[Self, MassesAndNormals]:
        normals = self._rest.marginal(parameters, index)[1]
        alone = MassesAndNormals(**normals.arrays(), masses=parameters.masses[:, [index]])
        return replace(self, columns=(self.columns[index],)), alone

    def describe(self, parameters: MassesAndNormals) -> Iterator[Entry]:
        for j, column in enumerate(self.columns):
            masses = parameters.masses[:, j]
            moments = parameters.means[:, j], parameters.covariances[:, j]
            rest = {entry.parameter: entry.values for entry in column.entries(*moments)}
            yield Entry(column.name, "mean", masses * column.spike + (1 - masses) * rest["mean"])
            yield from column.mass_entries(masses, rest)
