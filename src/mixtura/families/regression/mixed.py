"""Normal responses in which each subject has a level of its own, and perhaps a course in time.

These random effects are correlated, also from column to column. If they were not, subjects who are
merely high in several columns would make a cluster. Their covariance and the noise are the same in
all clusters, or subjects who are merely noisier would.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.polynomial.legendre import leg2poly
from scipy.linalg import block_diag

from mixtura.arrays import Bools, Floats, Ints
from mixtura.families.base import Block, Constraints, Entry, Paths, Statistics, share
from mixtura.families.conditional import Conditional
from mixtura.families.gaussian.matrices import diagonals
from mixtura.families.regression.block import Slopes, newton_step
from mixtura.families.regression.columns import Linear
from mixtura.families.regression.effects import Rotated, Solved, add_visits, cholesky_steps
from mixtura.families.regression.intervals import Intervals, StandIns, stand_ins
from mixtura.families.regression.linear import LinearBlock, Lines, contrasts_of, equivalent_chi2
from mixtura.families.regression.visits import Links, VisitedNumbers
from mixtura.families.runs import Runs
from mixtura.table import Cells

#: A sweep costs the cube of the effects that are correlated. With fewer subjects for each column, a
#: mixture could gain by making their covariance singular.
_MOST_EFFECTS, _SUBJECTS_A_COLUMN = 36, 16
#: The noise starts here if subjects have visits to spare. From below, one step of EM nearly reaches
#: it. From above it takes many, in which the first E steps wash the clusters out. From far lower,
#: two visits close in time give a wild slope, whose variance does the same.
_FAINT = 2e-4


@dataclass(frozen=True)
class MixedLines(Slopes):
    """On the scales where the responses have variance 1. The coefficients, (K, p, m), are those of
    the highest degree, and zero where a column's is lower."""

    variances: Floats  #: (K, m)
    effects: Floats  #: (K, m r, m r), the covariance of each column's r effects in turn

    def solved(self, rotated: Rotated) -> Solved:
        return Solved.of(rotated, contrasts_of(self.coefficients), self.variances, self.effects)


class MixedTile(NamedTuple):
    links: Links
    sizes: Floats  #: (m, U), the exact visits
    constants: Floats  #: (U,), the part of the log-density that has no parameter
    rotated: Rotated
    intervals: Intervals | None


def _squares(parameters: MixedLines, tile: MixedTile, solved: Solved) -> Floats:
    """The squared distance of each subject's exact visits from each cluster, (K, U)."""
    contrasts, noise = contrasts_of(parameters.coefficients), parameters.variances
    pairs = (contrasts[..., None] * (contrasts / noise[..., None])[:, :, None]).reshape(
        len(noise), -1
    )
    return pairs @ tile.rotated.rest.reshape(pairs.shape[1], -1) + solved.squares


def _first_effects(column: Linear, size: int) -> Floats:
    """The covariance at which a column's effects start, (size, size).

    A wiggle of a given height has huge coefficients on high powers, and EM takes thousands of steps
    to grow them. So a course beyond a cubic starts with independent Legendre polynomials.
    """
    basis = np.diag(np.arange(size) < column.random) * 1.0
    for degree in range(1 + column.degree if column.all_personal and column.degree > 3 else 0):
        basis[degree, : degree + 1] = leg2poly(np.eye(degree + 1)[degree])
    return basis.T @ np.diag([0.5] + [0.1] * (size - 1)) @ basis


def _correlations(covariances: Floats) -> Floats:
    deviations = np.sqrt(diagonals(covariances).clip(0))
    return share(covariances, deviations[:, None] * deviations[..., None], 0)


@dataclass(frozen=True)
class MixedBlock(Block[Linear, MixedLines]):
    """The first of its statistics is the information on the flattened coefficients."""

    stackable = True
    settling_steps = 6

    @classmethod
    def assemble(
        cls, columns: tuple[Linear, ...], constraints: Constraints
    ) -> list[Block[Any, Any]]:
        """A column with no random effects is independent of the others."""
        mixed = [column for column in columns if column.random]
        fewest = min(column.n_subjects for column in columns)
        room = _MOST_EFFECTS // max((column.random for column in mixed), default=1)
        most = int(np.clip(fewest // _SUBJECTS_A_COLUMN, 1, room))
        count = -(-len(mixed) // most)
        groups = [mixed[first::count] for first in range(count)]
        fixed = tuple(column for column in columns if not column.random)
        return [
            *LinearBlock.assemble(fixed, constraints),
            *(cls(tuple(g), constraints) for g in groups),
        ]

    @cached_property
    def members(self) -> list[LinearBlock]:
        return [LinearBlock((column,), self.constraints) for column in self.columns]

    @cached_property
    def n_effects(self) -> int:
        """r, for which each column has room."""
        return max(column.random for column in self.columns)

    @cached_property
    def _places(self) -> list[Ints]:
        """Where each column's terms stand among the p."""
        most = max(column.n_own for column in self.columns)
        return [np.r_[: c.n_own, most : most + c.n_shared] for c in self.columns]

    @cached_property
    def _width(self) -> int:
        return max(int(places[-1]) + 1 for places in self._places)

    @cached_property
    def _floors(self) -> Floats:
        return np.array([member.floor for member in self.members])

    def _lines(self, parameters: MixedLines, j: int) -> Lines:
        """Column j's, as if it had no random effects."""
        return Lines(
            parameters.coefficients[:, self._places[j], j : j + 1], parameters.variances[:, j]
        )

    def _widened(self, products: Floats, j: int) -> Floats:
        """From column j's own terms, (..., w + 1, w + 1, U), to all p."""
        places, size = np.append(self._places[j], self._width), self._width + 1
        widened = np.zeros((*products.shape[:-3], size, size, products.shape[-1]))
        widened[..., places[:, None], places, :] = products
        return widened

    def encode(self, cells: Sequence[VisitedNumbers], width: int) -> MixedTile:
        tiles = [
            member.encode([own], width) for member, own in zip(self.members, cells, strict=True)
        ]
        products = np.array([[self._widened(tile.products, j) for j, tile in enumerate(tiles)]])
        sizes, constants = np.array([[tile.sizes, tile.constants] for tile in tiles]).swapaxes(0, 1)
        rotated = Rotated(*cholesky_steps(products, self.n_effects))
        parts = [self._placed(tile.intervals, j) for j, tile in enumerate(tiles) if tile.intervals]
        intervals = Intervals.joined(parts) if parts else None
        return MixedTile(tiles[0].links, sizes, constants.sum(axis=0), rotated, intervals)

    def _placed(self, intervals: Intervals, j: int) -> Intervals:
        """Column j's, with all p terms."""
        design = np.zeros((self._width, len(intervals.columns)))
        design[self._places[j]] = intervals.visits.design
        visits = intervals.visits._replace(design=design)
        return intervals._replace(visits=visits, columns=intervals.columns + j)

    def initial(self, n_clusters: int) -> MixedLines:
        m, effects = len(self.columns), [_first_effects(c, self.n_effects) for c in self.columns]
        noise = [_FAINT if c.n_visits > c.random else 0.2 for c in self.columns]
        return MixedLines(
            np.zeros((n_clusters, self._width, m)),
            np.tile(noise, (n_clusters, 1)),
            np.tile(block_diag(*effects), (n_clusters, 1, 1)),
        )

    def n_parameters(self, n_clusters: int) -> int:
        random = sum(column.random for column in self.columns)
        slopes = sum(member.n_parameters(n_clusters) - n_clusters for member in self.members)
        # In a lone row, the noise cannot be told from the level.
        noises = sum(not column.single_row for column in self.columns)
        return slopes + noises + random * (random + 1) // 2

    def log_density(
        self, parameters: MixedLines, tile: MixedTile, out: Floats
    ) -> tuple[Solved, StandIns | None]:
        solved, noise = parameters.solved(tile.rotated), parameters.variances
        deviances = _squares(parameters, tile, solved) + solved.log_determinants
        deviances += np.log(noise) @ (tile.sizes - self.n_effects)
        densities = tile.constants - deviances / 2
        if (found := self._stand_ins(parameters, tile, solved)) and tile.intervals:
            densities[:, tile.intervals.subjects] += found.log_masses
        out[:, tile.links.rows] += densities[:, tile.links.subjects]
        return solved, found

    def distances(self, parameters: MixedLines, tile: MixedTile, out: Floats) -> None:
        squares = _squares(parameters, tile, parameters.solved(tile.rotated))
        found = equivalent_chi2(squares, tile.sizes.sum(axis=0), len(self.columns))
        out[:, tile.links.rows] += found[:, tile.links.subjects]

    def _stand_ins(
        self, parameters: MixedLines, tile: MixedTile, solved: Solved
    ) -> StandIns | None:
        if not (intervals := tile.intervals):
            return None
        design, r = intervals.visits.design, self.n_effects
        columns, ranks = np.unique(intervals.columns, return_inverse=True)
        effects, spreads = solved.effects(tile.rotated, parameters.effects, columns)
        coefficients = parameters.coefficients[..., intervals.columns]
        coefficients[:, :r] += effects[:, ranks * r + np.arange(r)[:, None], intervals.owners]
        means = np.einsum("kpn,pn->kn", coefficients, design)
        return stand_ins(intervals, means, spreads[:, intervals.subjects], parameters.variances)

    def _completed(self, tile: MixedTile, found: StandIns | None) -> Rotated:
        """With the intervals' stand-ins among the leading visits. `found.visits` keeps the rest."""
        if not (found and (intervals := tile.intervals)):
            return tile.rotated
        leading = tile.rotated.leading.repeat(len(found.visits), axis=0)
        add_visits(found.visits, intervals.columns, intervals.owners, leading)
        return tile.rotated._replace(leading=leading)

    def accumulate(
        self,
        parameters: MixedLines,
        tile: MixedTile,
        responsibilities: Floats,
        scratch: tuple[Solved, StandIns | None],
    ) -> Statistics:
        """For the coefficients, their information and gradient. For the noise, the products of the
        later visits, the expected squares of the leading ones, and the number of visits. For D, the
        sums of the effects' scores, their squares less the information, and the subjects."""
        weights, (solved, found) = responsibilities[:, tile.links.rows], scratch
        noise, rotated = parameters.variances, self._completed(tile, found)
        (count, p, m), n_subjects = parameters.coefficients.shape, weights.sum(axis=1)
        r = self.n_effects
        n_visits, squares = weights @ tile.sizes.T, r * noise * n_subjects[:, None]
        flat = rotated.rest.reshape(m * (p + 1) ** 2, -1)
        rest = (weights @ flat.T).reshape(count, m, p + 1, p + 1)
        if found and (intervals := tile.intervals):
            shares, of_column = weights[:, intervals.owners], np.eye(m)[intervals.columns]
            n_visits += shares @ of_column
            squares += (shares * found.excess) @ of_column
            for column in np.unique(intervals.columns):
                weighted = found.visits * (shares * of_column[:, column])[:, None]
                rest[:, column] += weighted @ found.visits.mT
            solved = parameters.solved(rotated)
        information, traces = solved.information(rotated, weights)
        weighted = solved.scaled_residuals * weights[:, None, None]
        squares += noise**2 * (
            np.einsum("kjau,kjau->kj", weighted, solved.scaled_residuals) - traces
        )
        gradient = (rotated.leading[:, :, :, :-1] @ weighted[..., None]).sum(axis=2)[..., 0]
        # D times a score is the subject's expected effects.
        scores = np.einsum("kjacu,kjau->kjcu", rotated.loadings, solved.scaled_residuals)
        scores, sums = scores.reshape(count, m * r, -1), gradient[..., :r].reshape(count, -1).copy()
        of_effects = information[:, :, :r, :, :r].reshape(count, m * r, m * r)
        surplus, j = (scores * weights[:, None]) @ scores.mT - of_effects, np.arange(m)
        scaled = rest[:, :, :-1] / noise[..., None, None]
        gradient += (scaled @ contrasts_of(parameters.coefficients)[..., None])[..., 0]
        information[:, j, :, j] += scaled[..., :-1].swapaxes(0, 1)
        information = information.transpose(0, 2, 1, 4, 3).reshape(count, p * m, p * m)
        return information, gradient.mT, rest, squares, n_visits, sums, surplus, n_subjects

    def maximize(
        self, statistics: Statistics, sizes: Floats, previous: MixedLines, runs: Runs
    ) -> MixedLines:
        """Generalised least squares for the coefficients, and a step of EM for the variances."""
        information, gradient, rest, squares, n_visits, sums, surplus, n_subjects = statistics
        n_shared, effects = self.columns[0].n_shared * len(self.columns), previous.effects
        step = newton_step(information, gradient.reshape(len(sizes), -1), n_shared, runs)
        contrasts = contrasts_of(
            coefficients := previous.coefficients + step.reshape(gradient.shape)
        )
        squares = runs.total(squares + np.einsum("kjp,kjpq,kjq->kj", contrasts, rest, contrasts))
        variances = share(squares, runs.total(n_visits), previous.variances)
        # The effects are taken about their cluster's mean, which the coefficients absorb.
        surplus = surplus - sums[:, :, None] * share(sums, n_subjects[:, None], 0)[:, None]
        surplus = share(runs.total(surplus), runs.total(n_subjects)[:, None, None], 0)
        effects = effects + effects @ surplus @ effects
        return MixedLines(
            coefficients, np.maximum(variances, self._floors), (effects + effects.mT) / 2
        )

    def invalid(self, parameters: MixedLines) -> Bools:
        heights = np.linalg.eigvalsh(np.nan_to_num(parameters.effects))
        least_noise = parameters.variances.min(axis=1)
        # Rounding can leave effects that have vanished a little below zero.
        return (least_noise <= 0) | (heights[:, 0] < -1e-12 * heights[:, -1] - 1e-9 * least_noise)

    def repaired(self, parameters: MixedLines) -> MixedLines:
        return replace(parameters, variances=np.maximum(parameters.variances, self._floors))

    def collapsed(self, parameters: MixedLines, sizes: Floats) -> bool:
        return any(member.too_small(sizes) for member in self.members)

    def conditionals(
        self, parameters: MixedLines, cells: Sequence[VisitedNumbers]
    ) -> list[Conditional]:
        """The cluster's course at the row's terms, moved by what the subject's visits show."""
        opened = np.flatnonzero(np.any([column.incomplete for column in cells], axis=0))
        tile = self.encode([column.take(opened) for column in cells], 0)
        found = self._stand_ins(parameters, tile, solved := parameters.solved(tile.rotated))
        rotated, laws = self._completed(tile, found), list[Conditional]()
        solved = parameters.solved(rotated) if found else solved
        for j, (member, column) in enumerate(zip(self.members, cells, strict=True)):
            rows = opened[wanted := column.incomplete[opened]]
            subjects = np.arange(len(tile.constants))[tile.links.subjects][wanted]
            effects, spreads = solved.effects(rotated, parameters.effects, np.array([j]))
            design, random = column.histories.design[rows].T, member.column.random
            means, powers = (
                self._lines(parameters, j).coefficients[..., 0] @ design,
                design[:random],
            )
            means += np.einsum("kcn,cn->kn", effects[:, :random, subjects], powers)
            spreads = spreads[:, subjects, :random, :random]
            variances = np.einsum("knce,cn,en->kn", spreads, powers, powers)
            variances += parameters.variances[:, j, None]
            if found and tile.intervals and (ranks := column.histories.ranks) is not None:
                # An interval must not also count among the other visits.
                own, ours = ranks[rows] >= 0, np.flatnonzero(tile.intervals.columns == j)
                at = ours[
                    tile.intervals.owners[ours].searchsorted(subjects[own]) + ranks[rows[own]]
                ]
                means[:, own], variances[:, own] = found.means[:, at], found.variances[:, at]
            laws.append(member.law(column, rows, means, variances))
        return laws

    def draw(
        self, parameters: MixedLines, cells: Sequence[Any], labels: Ints, rng: np.random.Generator
    ) -> list[Cells]:
        drawn = super().draw(parameters, cells, labels, rng)
        return [column.holding(values) for column, values in zip(cells, drawn, strict=True)]

    def marginal(self, parameters: MixedLines, index: int) -> tuple[Self, MixedLines]:
        column, first = self.columns[index], index * self.n_effects
        lines, kept = self._lines(parameters, index), slice(first, first + column.random)
        effects = parameters.effects[:, kept, kept]
        alone = MixedLines(lines.coefficients, lines.variances[:, None], effects)
        return replace(self, columns=(column,)), alone

    def describe(self, parameters: MixedLines) -> Iterator[Entry]:
        lone_rows = all(column.single_row for column in self.columns)
        return self._describe_noise(parameters) if lone_rows else self._describe_effects(parameters)

    def _describe_noise(self, parameters: MixedLines) -> Iterator[Entry]:
        """In a lone row, the level is a part of the noise."""
        noise = parameters.effects + parameters.variances[..., None] * np.eye(len(self.columns))
        variances, correlations = diagonals(noise), _correlations(noise)
        for j, member in enumerate(self.members):
            yield from member.describe(self._lines(replace(parameters, variances=variances), j))
        for (j, first), (i, second) in combinations(enumerate(self.columns), 2):
            yield Entry(first.name, "residual_correlation", correlations[:, j, i], second.name)

    def _describe_effects(self, parameters: MixedLines) -> Iterator[Entry]:
        """The correlation of two effects is listed under the first, and names the second."""
        for j, member in enumerate(self.members):
            yield from member.describe(self._lines(parameters, j))
        names = [(c.name, term) for c in self.columns for term in c.term_names[: c.random]]
        scaled = (c.to_units[: c.random, : c.random] * c.response.scale for c in self.columns)
        units = block_diag(*(np.eye(self.n_effects, len(part)) @ part for part in scaled))
        effects = units.T @ parameters.effects @ units
        correlations = _correlations(effects)
        for a, (name, term) in enumerate(names):
            yield Entry(name, "random_sd", np.sqrt(effects[:, a, a].clip(0)), term)
            for b, (other, its_term) in enumerate(names[a + 1 :], a + 1):
                pair = f"{term} with {its_term} of {other}"
                yield Entry(name, "random_correlation", correlations[:, a, b], pair)

    def sketch(self, parameters: MixedLines, index: int) -> list[str]:
        return self.members[index].sketch(self._lines(parameters, index), 0)

    def paths(self, parameters: MixedLines, index: int, cells: VisitedNumbers) -> Paths:
        return self.members[index].paths(self._lines(parameters, index), 0, cells)
