"""Gaussian mixtures on the same coordinates, fitted side by side with shrunken covariances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.compute.scratch import scratch
from mixtura.compute.simd import padded
from mixtura.engine.assignment import normalize
from mixtura.engine.cloud import Cloud
from mixtura.engine.data import Tile
from mixtura.families.gaussian.block import NOTHING, GaussianTile
from mixtura.families.gaussian.correlated import CorrelatedNormals
from mixtura.families.gaussian.matrices import diagonals
from mixtura.families.gaussian.normal import TruncatedNormal
from mixtura.families.runs import Runs

#: The least variance of an indicator and of a number, as shares of its variance in all rows. An
#: indicator is often constant in a component, and must not forbid the other level there.
_INDICATOR_FLOOR, _NUMBER_FLOOR = 0.01, 1e-11
#: The rows that a component's own variances borrow, where they set the scale of its target.
_FOR_THE_SCALE = 3
#: Keeps a component that has lost its rows finite.
_TRACE = 1e-9


class Member(NamedTuple):
    """One mixture. Its covariances borrow rows of the pooled covariance, and a `ridge` of rows with
    no correlation. If it is `local`, those are first scaled to each component's own variances."""

    n_components: int
    ridge: float
    borrowed: float = 0.0
    local: bool = False


class Conditionals(NamedTuple):
    """For each coordinate, its incomplete cells' distributions and posteriors, (cells, G)."""

    laws: dict[int, TruncatedNormal]
    posteriors: dict[int, Floats]


@dataclass(frozen=True)
class Stack:
    members: tuple[Member, ...]
    logged: Bools  #: (D,) the coordinates that it sees as logarithms
    indicators: Bools  #: (D,)
    variances: Floats  #: (D,) in all rows
    proportions: Floats  #: (G,)
    normals: CorrelatedNormals

    @classmethod
    def blank(
        cls, members: Sequence[Member], values: Floats, logged: Bools, indicators: Bools
    ) -> Self:
        """Single normals with no correlations, for `values`, (n, D)."""
        seen = np.ma.masked_invalid(_on_scale(values, logged))
        means, variances = seen.mean(axis=0).filled(0), seen.var(axis=0).filled(0)
        # What never varies in these rows may still do so in others.
        variances, count = np.where(variances > 1e-12, variances, 0.01), len(members)
        moments = np.tile(means, (count, 1)), np.tile(np.diag(variances), (count, 1, 1))
        normals = CorrelatedNormals(*moments, np.zeros(count, dtype=bool))
        return cls(tuple(members), logged, indicators, variances, np.ones(count), normals)

    @property
    def runs(self) -> Runs:
        return Runs.of(*(member.n_components for member in self.members))

    def split(self, members: Sequence[Member], parents: Ints) -> Self:
        """Other members, all of whose components are copies of one of these single normals."""
        lengths = np.array([member.n_components for member in members])
        normals, proportions = (
            self.normals.take(parents.repeat(lengths)),
            1 / lengths.repeat(lengths),
        )
        return replace(self, members=tuple(members), normals=normals, proportions=proportions)

    def only(self, kept: Bools) -> Self:
        """Some of the members."""
        components, members = np.flatnonzero(kept[self.runs.owners]), compress(self.members, kept)
        normals, proportions = self.normals.take(components), self.proportions[components]
        return replace(self, members=tuple(members), normals=normals, proportions=proportions)

    def tile(self, values: Floats, weights: Floats) -> Tile:
        """Of rows, (n, D), whose weights average 1."""
        return Cloud.of(_on_scale(values, self.logged), weights).data.tiles[0]

    def _e_step(
        self, cells: GaussianTile, variances: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The joint log-densities, (G, width), and the offsets of the incomplete cells."""
        scores = scratch("scores", len(self.proportions), cells.values.shape[1])
        scores[:] = np.log(self.proportions)[:, None]
        return scores, self.normals.add_log_density(cells, scores, NOTHING, variances)

    def stepped(self, tile: Tile, memberships: Floats | None = None) -> Self:
        """After an iteration of EM, or an M step on given `memberships`, (G, n)."""
        cells, runs, n = tile.parts[0], self.runs, tile.n_rows
        scores, offsets = self._e_step(cells)
        normalize(scores, tile.weights, scratch("densities", tile.width), runs)
        if memberships is not None:
            scores[:, :n] = memberships * tile.weights[:n]
        sums = self.normals.moments(cells, scores, scores, offsets)
        sizes = sums[:, -1, -1] + _TRACE
        shifts = sums[:, -1:, :-1] / sizes[:, None, None]
        scatter = sums[:, :-1, :-1] - shifts.mT * shifts * sizes[:, None, None]
        covariances = self._shrunk(scatter, sizes, n)
        normals = CorrelatedNormals(
            self.normals.means + shifts[:, 0], covariances, self.normals.floored
        )
        return replace(self, proportions=(sizes + 0.1) / runs.total(sizes + 0.1), normals=normals)

    def _shrunk(self, scatter: Floats, sizes: Floats, n: int) -> Floats:
        runs, floors = self.runs, np.where(self.indicators, _INDICATOR_FLOOR, _NUMBER_FLOOR)
        _, ridges, borrowed, local = np.array(self.members, dtype=float)[runs.owners].T
        pooled = runs.total(scatter) / n
        variances = diagonals(pooled) + floors * self.variances
        target = pooled * (borrowed * n / (n + ridges))[:, None, None]
        diagonals(target)[:] = variances * (borrowed + ridges)[:, None]
        ratios = (diagonals(scatter) / variances + _FOR_THE_SCALE) / (sizes + _FOR_THE_SCALE)[
            :, None
        ]
        scales = np.sqrt(np.where(np.outer(local, ~self.indicators), ratios, 1))
        target *= scales[:, :, None] * scales[:, None, :]
        covariances = (scatter + target) / (sizes + borrowed + ridges)[:, None, None]
        diagonals(covariances)[:] += floors * self.variances
        return covariances

    def conditionals(self, tile: Tile, bounds: Mapping[int, Floats]) -> Conditionals:
        """`bounds` has, for some coordinates, the limits of each row's cell, (n, 2)."""
        cells, count = tile.parts[0], len(self.proportions)
        variances = np.empty((len(cells.missing.cells), padded(count)))
        scores, offsets = self._e_step(cells, variances)
        laws, rows = {}, {}
        for j, places in enumerate(cells.missing.by_column()):
            if len(places):
                rows[j], limits = cells.missing.cells[places, 0], np.array([-np.inf, np.inf])
                if j in bounds:
                    limits = bounds[j][rows[j]].T[:, :, None]
                    limits = np.log(limits.clip([[[0]], [[1e-9]]])) if self.logged[j] else limits
                shifts, spreads = (a.take(places, axis=0)[:, :count] for a in (offsets, variances))
                means = shifts + self.normals.means[:, j]
                laws[j] = TruncatedNormal.of(means, spreads, limits[0], limits[1], self.logged[j])
                if j in bounds:
                    scores[:, rows[j]] += laws[j].log_mass().T
        normalize(scores, np.ones(tile.width), scratch("densities", tile.width), self.runs)
        # A row so absurd that every density overflows gets the proportions.
        posterior = np.where(np.isfinite(scores), scores, self.proportions[:, None]).T.copy()
        return Conditionals(laws, {j: posterior.take(rows[j], axis=0) for j in rows})


def _on_scale(values: Floats, logged: Bools) -> Floats:
    return np.log(values, out=values.copy(order="K"), where=logged) if logged.any() else values
