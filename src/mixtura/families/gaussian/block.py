"""What the Gaussian blocks share: all that does not depend on the form of the covariances."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.compute.scratch import aligned, scratch
from mixtura.compute.simd import LANES, padded
from mixtura.families.base import EMPTY, TILE_MULTIPLE, Block, Entry, Parameters, Statistics
from mixtura.families.conditional import Conditional, Continuous
from mixtura.families.gaussian import diagonal_kernels, student, tails
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.gaussian.missing import MissingCells
from mixtura.families.gaussian.normal import log_mass
from mixtura.families.lookup import Lookup
from mixtura.families.numeric import bounds_of, code_intervals
from mixtura.families.runs import Runs, by_cluster
from mixtura.families.structure import VVI, VVV, Structure
from mixtura.table.cells import Cells, Numbers

#: A cluster at the variance floor has collapsed if others are this many times above it. Short of
#: that, the column is recorded so coarsely that a real group can show a single value.
COLLAPSE = 100
#: Under heavy tails a row must be four times as far to be as odd. The t's own odds would excuse
#: a row thousands of standard deviations away.
_LEEWAY = 16
#: In place of an array that a kernel is not to use.
NOTHING = np.empty((0, LANES))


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
        self.incomplete_columns: Bools = np.asarray(np.isnan(self.values).any(axis=1))
        self.complete = not self.incomplete_columns.any()

    @cached_property
    def missing(self) -> MissingCells:
        return MissingCells.find(self.values)

    @cached_property
    def centred(self) -> tuple[Floats, Floats]:
        """An origin among the rows, (d,), and the values less that; zero in incomplete cells."""
        first_exact = np.isnan(self.values).argmin(axis=1)
        origin = np.nan_to_num(self.values[np.arange(len(self.values)), first_exact])
        offsets = np.subtract(self.values, origin[:, None], out=aligned(*self.values.shape))
        return origin, offsets if self.complete else np.nan_to_num(offsets, copy=False)

    @cached_property
    def present(self) -> Floats:
        """(d, h), 1 in the exact cells of the incomplete rows."""
        return ~np.isnan(self.missing.observed).T * 1.0

    @cached_property
    def whole(self) -> Floats:
        """(width,), 1 in the complete rows."""
        return (self.counts == len(self.values)) * 1.0

    @cached_property
    def counts(self) -> Floats:
        """(width,), how many exact cells each row has."""
        return len(self.values) - np.isnan(self.values).sum(axis=0, dtype=float)


@dataclass(frozen=True)
class Normals(Parameters):
    """Under heavy tails, `covariances` are the t's scale matrices."""

    means: Floats  #: (K, d)
    covariances: Floats  #: (K, d) variances, or (K, d, d)
    floored: Bools  #: (K,) whether the variance floor holds the cluster up

    @property
    def variances(self) -> Floats:
        full = self.covariances.ndim == 3
        return np.einsum("kjj->kj", self.covariances) if full else self.covariances

    @cached_property
    def diagonal(self) -> diagonal_kernels.Terms:
        """The terms of the log-density, for `covariances` that are variances."""
        return diagonal_kernels.Terms.of(self.means, self.covariances)

    def divergences(self, runs: Runs) -> Floats:
        """Each run's Σ_k KL(T ‖ Σ_k), (R,), for the harmonic mean T, which makes it least."""
        of_precision = np.log(runs.mean(1 / self.covariances)).sum(axis=1)
        return (runs.sum(self.diagonal.log_determinants) + runs.lengths * of_precision) / 2

    def blend(self, shares: Floats) -> Self:
        """Normals that have the means and covariances of the mixtures."""
        blended = super().blend(shares)
        offsets = self.means - blended.means[:, None]
        form = "kg,kga,kgb->kab" if self.covariances.ndim == 3 else "kg,kga,kga->ka"
        between = np.einsum(form, shares, offsets, offsets, optimize=True)
        return replace(blended, covariances=blended.covariances + between)

    def scaled(self, factors: Floats) -> Self:
        """These normals, with each cluster's covariance multiplied by its factor, (K,)."""
        return replace(self, covariances=by_cluster(factors, self.covariances) * self.covariances)


class Hidden(NamedTuple):
    """The distribution of each of H incomplete cells given its row's exact ones, not truncated."""

    means: Floats  #: (H, K)
    variances: Floats  #: (H, K), or a t's squared scales
    freedom: Floats | None  #: (H, 1), for a t

    def take(self, cells: Ints) -> Hidden:
        freedom = None if self.freedom is None else self.freedom[cells]
        return Hidden(self.means[cells], self.variances[cells], freedom)


def no_worse[N: Normals](fitted: N, previous: N, deviance: Callable[[N], Floats], runs: Runs) -> N:
    """Where clusters or columns share parameters, to raise them to the floor is not the exact
    maximum. So a run keeps its previous covariances if their `deviance`, (G,), is lower."""
    if not (doubtful := fitted.floored | previous.floored).any():
        return fitted
    worse = runs.any(doubtful) & ~(runs.total(deviance(fitted) - deviance(previous)) <= 0)
    return replace(previous.where(worse, fitted), means=fitted.means)


@dataclass(frozen=True)
class GaussianBlock[N: Normals](Block[Gaussian, N]):
    stackable = True

    @property
    def structured(self) -> bool:
        return not self.columns[0].censored

    @cached_property
    def structure(self) -> Structure:
        return self.constraints.structure if self.structured else VVI

    @cached_property
    def freedom(self) -> float | None:
        """The t's degrees of freedom; None for a normal."""
        heavy = self.structured and math.isfinite(self.constraints.tails)
        return float(self.constraints.tails) if heavy else None

    @cached_property
    def margins(self) -> Floats:
        """Each column's centre, scale, floor and number of parameters, (4, d)."""
        by_column = [(c.centre, c.scale, c.floor, c.n_parameters) for c in self.columns]
        return np.array(by_column).T.copy()

    @cached_property
    def floors(self) -> Floats:
        _, scales, floors, _ = self.margins
        squares = scales**2 if self.constraints.standardize else np.mean(scales**2)
        return np.maximum(floors, self.constraints.floor * self.structured * squares)

    @cached_property
    def borrowed(self) -> int:
        """The weight, in rows, that draws each cluster's covariance to their harmonic mean.

        It is a row for each column: as many as it takes to span the space.
        """
        free = self.constraints.shrink and self.structured and self.structure in (VVI, VVV)
        return int(free) * (len(self.columns) if self.structure.correlated else 1)

    @cached_property
    def units(self) -> Floats:
        """The unit of each column in which the structure holds."""
        return self.margins[1] if self.constraints.standardize else np.ones(len(self.columns))

    @cached_property
    def fixed(self) -> Floats | None:
        """The means held fixed, (K, d), NaN where free."""
        given = self.constraints.fixed_means
        if not (given and any(column.name in given for column in self.columns)):
            return None
        free = np.full(len(next(iter(given.values()))), np.nan)
        return np.column_stack([c.to_normal(given.get(c.name, free)) for c in self.columns])

    def encode(self, cells: Sequence[Numbers], width: int) -> GaussianTile:
        n_rows, values = len(cells[0]), aligned(len(cells), width)
        values[:, n_rows:] = 0
        jacobian: Floats | None = None
        bounds, owners, codes = [], list[int](), []
        for j, (column, numbers) in enumerate(zip(self.columns, cells, strict=True)):
            values[j, :n_rows] = column.to_normal(numbers.values)
            if (log_slope := column.log_slope(numbers.values)) is not None:
                jacobian = np.zeros(width) if jacobian is None else jacobian
                jacobian[:n_rows] += np.where(numbers.incomplete, 0, log_slope)
            if numbers.bounds is not None:
                codes.append(np.zeros(n_rows, dtype=np.uint32))
                limits = code_intervals(numbers, codes[-1], 1 + len(owners))
                bounds.append(column.to_normal(limits))
                owners += [j] * len(limits)
        if not owners:
            return GaussianTile(values, jacobian)
        lookup = Lookup.of(codes, 1 + len(owners), width)
        return GaussianTile(values, jacobian, lookup, np.concatenate(bounds), np.array(owners))

    def _pooled(self, n_clusters: int) -> tuple[Floats, Floats, Bools]:
        """The table's own means and variances, the latter within the structure."""
        means, scales = self.margins[:2, None].repeat(n_clusters, axis=1)
        variances = scales**2
        if self.structure.spherical:
            variances[:] = (variances / self.units**2).max() * self.units**2
        if self.fixed is not None:
            means = np.where(np.isnan(self.fixed), means, self.fixed)
        return means, variances, np.zeros(n_clusters, dtype=bool)

    def n_parameters(self, n_clusters: int) -> int:
        d = len(self.columns)
        means = n_clusters * d if self.fixed is None else int(np.isnan(self.fixed).sum())
        shared = int(self.margins[3].sum())
        return means + shared + self.structure.n_parameters(n_clusters, d)

    def _too_small(self, sizes: Floats) -> bool:
        needed = self.structure.rows_needed(len(self.columns))
        return len(sizes) > 1 and bool(min(sizes.tolist()) < needed - 0.5)

    @abstractmethod
    def _add_normal(self, parameters: N, tile: GaussianTile, out: Floats, apart: Floats) -> Any:
        """Add the normal log-density of each row's exact cells. The result goes to `moments`.

        Unless `apart` is empty, the squared Mahalanobis distances are written there instead of
        being counted in `out`.
        """

    @abstractmethod
    def moments(
        self,
        parameters: N,
        tile: GaussianTile,
        responsibilities: Floats,
        weights: Floats,
        scratch: Any,
    ) -> Statistics:
        """The statistics. Values count by `weights`, which heavy tails lower for distant rows, and
        conditional covariances by `responsibilities`."""

    @abstractmethod
    def _maximize(
        self, statistics: Statistics, sizes: Floats, previous: N, runs: Runs, widening: Floats
    ) -> N:
        """The M step from the `moments`. Covariances are then multiplied by the `widening`, (K,),
        unless that would take any of a run's below the floor."""

    @abstractmethod
    def _missing_moments(self, parameters: N, missing: MissingCells) -> tuple[Floats, Floats]:
        """Each incomplete cell's conditional mean less the cluster's, and variance: (H, ≥ K)."""

    @abstractmethod
    def _noise(self, parameters: N, k: int, count: int, rng: np.random.Generator) -> Floats:
        """Normal draws with mean zero and cluster k's covariance, (d, count)."""

    def log_density(self, parameters: N, tile: GaussianTile, out: Floats) -> tuple[Any, Floats]:
        distances = scratch("distances", *out.shape) if self.freedom else NOTHING
        kept = self._add_normal(parameters, tile, out, distances)
        if self.freedom:
            tails.add_log_density(self.freedom, len(self.columns), tile.counts, distances, out)
        if tile.jacobian is not None:
            out += tile.jacobian
        if tile.intervals:
            terms = self._add_intervals(parameters, tile, tile.intervals, out)
            kept = kept if terms is None else terms
        return kept, distances

    def _add_intervals(
        self, parameters: N, tile: GaussianTile, intervals: Lookup, out: Floats
    ) -> Floats | None:
        """Intervals in new rows: each counts by its probability given the exact cells. A block that
        learns from intervals returns what its `moments` need of them."""
        rows, slots = np.nonzero(intervals.codes)
        which, d = intervals.codes[rows, slots] - 1, len(self.columns)
        cell = np.searchsorted(tile.missing.cells @ [d, 1], rows * d + tile.owners[which])
        means, variances, freedom = self._hidden(parameters, tile)
        a, b = (tile.bounds[which].T[:, :, None] - means[cell]) / np.sqrt(variances[cell])
        masses = log_mass(a, b) if freedom is None else np.log(student.mass(freedom[cell], a, b))
        np.add.at(out.T, rows, masses)
        return None

    def accumulate(
        self,
        parameters: N,
        tile: GaussianTile,
        responsibilities: Floats,
        scratch: tuple[Any, Floats],
    ) -> Statistics:
        kept, weights = scratch
        if not self.freedom:
            return self.moments(parameters, tile, responsibilities, responsibilities, kept)
        sums = tails.weigh(self.freedom, tile.counts, responsibilities, weights)
        return *self.moments(parameters, tile, responsibilities, weights, kept), sums

    def maximize(self, statistics: Statistics, sizes: Floats, previous: N, runs: Runs) -> N:
        """Under heavy tails EM alone moves the overall scale by about ν / (ν + d) of the way. So
        the mean of the hidden u is fitted too, and folded into the covariances (parameter-expanded
        EM; Liu, Rubin and Wu, 1998)."""
        sizes = np.maximum(sizes, EMPTY)
        if not self.freedom:
            return self._maximize(statistics, sizes, previous, runs, np.ones(len(sizes)))
        weights = np.maximum(statistics[-1], EMPTY)
        alike = self.structure.volume == "E" or self.borrowed
        widening = runs.total(sizes) / runs.total(weights) if alike else sizes / weights
        return self._maximize(statistics[:-1], sizes, previous, runs, widening)

    def penalties(self, parameters: N, runs: Runs) -> Floats | float:
        return self.borrowed and self.borrowed * parameters.divergences(runs)

    def blend(self, parameters: N, shares: Floats) -> N:
        widening = np.array([student.widening(self.freedom or math.inf)])
        return parameters.scaled(widening).blend(shares).scaled(1 / widening)

    def _mahalanobis(self, parameters: N, tile: GaussianTile) -> Floats:
        unused, distances = np.zeros((2, len(parameters.means), tile.values.shape[1]))
        self._add_normal(parameters, tile, unused, distances)
        return distances

    def distances(self, parameters: N, tile: GaussianTile, out: Floats) -> None:
        out += self._mahalanobis(parameters, tile) / (_LEEWAY if self.freedom else 1)

    def _hidden(self, parameters: N, tile: GaussianTile) -> Hidden:
        (rows, owners), n_clusters = tile.missing.cells.T, len(parameters.means)
        offsets, variances = self._missing_moments(parameters, tile.missing)
        means = offsets[:, :n_clusters] + parameters.means.T[owners]
        variances = variances[:, :n_clusters]
        if not self.freedom:
            return Hidden(means, variances, None)
        freedom = self.freedom + tile.counts[rows, None]
        distances = self._mahalanobis(parameters, tile).T[rows]
        return Hidden(means, variances * (self.freedom + distances) / freedom, freedom)

    def _conditional(self, j: int, cells: Numbers, hidden: Hidden) -> Continuous:
        rows, (means, variances, freedom) = np.flatnonzero(cells.incomplete), hidden
        law = self.columns[j].law(means, variances, *bounds_of(cells, rows), freedom)
        return Continuous(cells, rows, law)

    def conditionals(self, parameters: N, cells: Sequence[Numbers]) -> list[Conditional]:
        tile = self.encode(cells, padded(len(cells[0]), TILE_MULTIPLE))
        hidden = self._hidden(parameters, tile)
        by_column = map(hidden.take, tile.missing.by_column())
        return [self._conditional(j, cells[j], part) for j, part in enumerate(by_column)]

    def draw(
        self, parameters: N, cells: Sequence[Numbers], labels: Ints, rng: np.random.Generator
    ) -> list[Cells]:
        """Draw a whole row y, then move it by the regression on x_o − y_o (Matheron's rule)."""
        if any(column.bounds is not None for column in cells):
            inside = super().draw(parameters, cells, labels, rng)
            cells = [new.without(old.missing) for new, old in zip(inside, cells, strict=True)]  # type: ignore[misc]
        tile = self.encode(cells, padded(len(labels), TILE_MULTIPLE))
        noise, incomplete = np.zeros_like(tile.values), tile.missing.rows
        for k in range(len(parameters.means)):
            members = incomplete[labels[incomplete] == k]
            noise[:, members] = self._noise(parameters, k, len(members), rng)
        if self.freedom:
            distances = self._mahalanobis(parameters, tile)[labels[incomplete], incomplete]
            chi_squares = rng.chisquare(self.freedom + tile.counts[incomplete])
            noise[:, incomplete] *= np.sqrt((self.freedom + distances) / chi_squares)
        moved = tile.missing._replace(observed=tile.missing.observed - noise.T[incomplete])
        rows, owners = tile.missing.cells.T
        drawn = noise[owners, rows] + parameters.means[labels[rows], owners]
        drawn += self._missing_moments(parameters, moved)[0][np.arange(len(rows)), labels[rows]]
        completed: list[Cells] = []
        for j, places in enumerate(tile.missing.by_column()):
            values = cells[j].values.copy()
            values[rows[places]] = self.columns[j].from_normal(drawn[places])
            completed.append(Numbers(values))
        return completed

    def describe(self, parameters: N) -> Iterator[Entry]:
        """A t on a bent scale is described as the normal that has its variance on that scale."""
        variances = parameters.variances * student.widening(self.freedom or math.inf)
        for j, column in enumerate(self.columns):
            yield from column.entries(parameters.means[:, j], variances[:, j])
            if self.freedom:
                freedom = np.full(len(variances), self.freedom)
                yield Entry(column.name, "degrees_of_freedom", freedom)
