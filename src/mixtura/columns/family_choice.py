"""Each column's candidate families, and the best of them given the rows' clusters.

A candidate is scored by its weighted log-likelihood less the BIC penalty. Densities are turned into
the probability of the recorded value, so that they compete fairly with mass functions.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from itertools import chain, compress
from typing import Any, cast

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.columns.codes import margin_shows_codes
from mixtura.columns.preparation import Preparation
from mixtura.columns.roles import Request
from mixtura.compute.simd import padded
from mixtura.engine.algorithms import Fit
from mixtura.engine.observations import Observations
from mixtura.families import FAMILIES, assemble
from mixtura.families.base import TILE_MULTIPLE, Column, Constraints, share
from mixtura.families.categorical import Categorical
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.regression.choice import regressions_for, with_milder_scales, with_other_terms
from mixtura.families.regression.columns import Linear, Regression
from mixtura.families.runs import Runs
from mixtura.table import Numbers, Table

#: For each column, its candidate families, plainest first.
type Candidates = dict[str, list[Column]]
#: A column is bound to the correlated block if the others leave less than this share of its
#: variance unexplained. Under any other family it would count their evidence a second time.
_BOUND = 0.5
#: A candidate's fit stops once a step gains less, which is little beside the price of a parameter.
_SETTLED = 0.2


def suitable_families(table: Table, name: str) -> list[type[Column]]:
    suitable = [family for family in FAMILIES.values() if family.suits(table, name)]
    # Text that a family can parse is not also a set of levels.
    parsed = suitable and not issubclass(suitable[0], Categorical)
    return suitable[:1] if parsed and table.kind(name) != "number" else suitable


def candidate_families(prepared: Preparation, stretch: bool, joint: bool = False) -> Candidates:
    """With `stretch`, transformed scales are candidates too. With `joint`, a column that can be in
    the correlated Gaussian block has no other family."""
    table, weights = prepared.kept.digest.table, prepared.kept.digest.weights
    counting = len(prepared.counts) > 1

    def regressions(name: str, request: Request | None) -> list[Column]:
        family, settings = request or (None, "")
        kinds = regressions_for(table, name, family, counting)
        learnt = [kind.learn(table, name, weights, settings) for kind in kinds]
        degree = prepared.spec.columns.degree
        if not request:
            periods = learnt[-1].find_periods(table) if degree is None else ()
            learnt = [replace(column.with_ends(table), periods=periods) for column in learnt]
            learnt += with_milder_scales(learnt, table)
            learnt += with_other_terms(learnt, table, counting)
        forms = [*column.forms(table, degree, settings) for column in learnt]
        return [*forms, *(*c.variants(table, weights) for c in forms if not request)]

    def candidates(name: str) -> list[Column]:
        request = prepared.requests.get(name)
        if table.arranged and name in table.arranged.regressed:
            return regressions(name, request)
        if request:
            return [FAMILIES[request.family].learn(table, name, weights, request.settings)]
        normal = joint and Gaussian.suits(table, name)
        families = [Gaussian] if normal else suitable_families(table, name)
        plain = [family.learn(table, name, weights, "") for family in families]
        plain = plain if stretch else [_guarded(column) for column in plain]
        varied = [column for column in plain if stretch or not column.ordered]
        return plain + [*column.variants(table, weights) for column in varied]

    def counted(column: Column) -> Column:
        weight = prepared.roles.weights.get(column.name)
        return replace(column, weight=weight) if weight else column

    return {name: [*map(counted, candidates(name))] for name in prepared.screening.used}


def _guarded(column: Column) -> Column:
    """Floor the standard deviation of a column with a point mass at a seventh of its scale. A
    cluster that is nearly all point mass would otherwise fit its few other values exactly."""
    if not (isinstance(column, Gaussian) and column.lumpy):
        return column
    return replace(column, floor=max(column.floor, (column.scale / 7) ** 2))


class _Candidate:
    """One candidate family for one column, ready to be scored."""

    def __init__(self, column: Column, sample: Observations) -> None:
        self.column, self.cells = column, column.read(sample.table)[0]
        #: The same family, with parameters that all clusters share.
        self.pooled = replace(column, pooled=True)
        (self.block,) = assemble([replace(column, weight=1.0)], Constraints())
        self.resolution = column.log_resolution(self.cells)
        self.features = column.features(self.cells) if self.block.structured else None
        #: What the resolution adds to a log-likelihood.
        self.recording = column.weight * float(self.resolution @ sample.row_weights)

    @cached_property
    def _encoded(self) -> tuple[Any, int]:
        """The cells as one tile, and the M steps that they need. Only interval cells make the
        M step itself iterative."""
        cells, usual = self.cells, self.block.settling_steps
        steps = 20 if (cells.incomplete & ~cells.missing).any() else usual
        return self.block.encode([cells], padded(len(cells), TILE_MULTIPLE)), steps

    def score(self, weighted: Floats) -> float:
        """`weighted` is the responsibilities times the rows' weights, (K, n), padded as a tile."""
        block, (tile, steps), n = self.block, self._encoded, len(self.cells)
        parameters, sizes = block.initial(len(weighted)), weighted.sum(axis=1)
        fit = -np.inf
        for done in range(steps + 1):
            kept = block.log_density(parameters, tile, densities := np.zeros(weighted.shape))
            if done:
                recorded = np.minimum(densities[:, :n] + self.resolution, 0)
                before, fit = fit, float(np.vdot(weighted[:, :n], recorded))
                if done == steps or abs(fit - before) < _SETTLED:
                    break
            statistics = block.accumulate(parameters, tile, weighted, kept)
            parameters = block.maximize(statistics, sizes, parameters, Runs.of(len(sizes)))
        return fit - block.n_parameters(len(sizes)) / 2 * math.log(sizes.sum())


class _Normals:
    """The candidates that are normal on some scale. A few products score them all at once."""

    def __init__(self, candidates: Sequence[_Candidate], weights: Floats) -> None:
        self.weights = weights
        columns = [cast(Gaussian, candidate.column) for candidate in candidates]
        features = [cast(Floats, candidate.features) for candidate in candidates]
        values = np.hstack([np.empty((len(weights), 0)), *features])
        self.seen = ~np.isnan(values) * 1.0
        self.values = np.nan_to_num(values - [column.centre for column in columns])
        self.floors = np.array([column.floor for column in columns])
        self.n_shared = np.array([column.n_parameters for column in columns])
        self.constants = np.zeros(len(candidates))
        for j, (column, candidate) in enumerate(zip(columns, candidates, strict=True)):
            slopes = column.log_slope(cast(Numbers, candidate.cells).values)
            terms = candidate.resolution + (0 if slopes is None else slopes)
            self.constants[j] = weights @ np.nan_to_num(terms)

    def scores(self, weighted: Floats) -> Floats:
        sizes, sums = weighted @ self.seen, weighted @ self.values
        scatter = np.maximum(weighted @ self.values**2 - sums * share(sums, sizes, 0), 0)
        variances = np.maximum(share(scatter, sizes, 0), self.floors)
        deviances = (sizes * np.log(2 * np.pi * variances) + scatter / variances).sum(axis=0)
        penalties = (len(weighted) + self.n_shared / 2) * math.log(self.weights.sum())
        return np.minimum(self.constants - deviances / 2, 0) - penalties


class FamilyChoice:
    """Picks each column's family. Scores and masks are (columns, most candidates of a column)."""

    def __init__(
        self, sample: Observations, options: Candidates, shareable: Collection[str] = ()
    ) -> None:
        """The `shareable` columns may be pooled, and stay in the correlated block if it explains
        most of their variance."""
        self.weights = sample.row_weights
        self.plainest = [families[0] for families in options.values()]
        #: Whether there is anything to choose.
        self.open = bool(shareable) or any(len(families) > 1 for families in options.values())
        total = float(self.weights.sum())
        #: The log-likelihood by which a less plain family must win.
        self.margin = max(math.log(max(total, 2)), 0.005 * total)
        self._candidates = [
            [_Candidate(column, sample) for column in families if self.open]
            for families in options.values()
        ]
        self._shareable = np.array([name in shareable for name in options])
        self._sharing = bool(self._shareable.any())
        self._weighed: dict[tuple[bytes, bool], tuple[Floats, Floats, Ints, Bools]] = {}
        lengths = np.array([len(candidates) for candidates in self._candidates])
        self._places = np.arange(lengths.max())
        self._exists = self._places < lengths[:, None]
        flat = list(chain.from_iterable(self._candidates))
        self._normal = np.zeros(self._exists.shape, dtype=bool)
        self._normal[self._exists] = [candidate.features is not None for candidate in flat]
        self._normals = _Normals(list(compress(flat, self._normal[self._exists])), self.weights)
        #: The scores with one cluster, NaN until they are needed.
        self._alone = np.full(self._normal.shape, np.nan)
        self._alone[self._normal] = self._normals.scores(self.weights[None])
        #: What is taken off each candidate's scores.
        self._handicaps = np.zeros(self._exists.shape)
        self._handicap_codes()
        #: What each family adds to a criterion.
        self._prices = {
            column: 2 * (self.margin * (place > 0) + handicaps[place] - candidate.recording)
            for candidates, handicaps in zip(self._candidates, self._handicaps, strict=True)
            for place, candidate in enumerate(candidates)
            for column in (candidate.column, candidate.pooled)
        }

    def _handicap_codes(self) -> None:
        """Unless the margin shows that many numbers are codes, levels lose what they gain with one
        cluster, and must win by telling clusters apart. Pooled ones cannot."""
        coded = np.zeros(self._exists.shape, dtype=bool)
        coded[self._exists] = [
            type(candidate.column) is Categorical and candidate.column.has_many_levels
            for candidate in chain.from_iterable(self._candidates)
        ]
        coded &= ~coded[:, :1]
        alone = self._scores_alone(self._exists & coded.any(axis=1, keepdims=True))
        as_numbers = np.max(alone, axis=1, where=self._exists & ~coded, initial=-np.inf)
        for j, place in np.argwhere(coded).tolist():
            gain, cells = max(alone[j, place] - as_numbers[j], 0), self._candidates[j][0].cells
            if not margin_shows_codes(cast(Numbers, cells), float(gain / self.weights.sum())):
                pooled = self._candidates[j][place].column.pooled
                self._handicaps[j, place] = np.inf if pooled else gain
        self._alone -= self._handicaps

    def given(self, responsibilities: Floats, correlated: bool) -> list[Column]:
        """The best family of each column, given the responsibilities, (K, n)."""
        if not self.open:
            return self.plainest
        # Several attempts start from one partition, and with one cluster all have the same.
        key = sha256(responsibilities.tobytes()).digest(), correlated or self._sharing
        if key not in self._weighed:
            self._weighed[key] = self._weigh(responsibilities, key[1])
        scores, bonuses, default, shareable = self._weighed[key]
        best, highest = self._plainest_of_the_best(scores + bonuses * correlated, default)
        shareable = shareable & (highest > -np.inf)
        alone = self._scores_alone((self._places == best[:, None]) & shareable[:, None])
        pooled = shareable & (alone[np.arange(len(best)), best] > highest)
        # If every column were pooled, nothing would tell the clusters apart.
        pooled &= ~pooled.all()
        winners = (self._candidates[j][place] for j, place in enumerate(best.tolist()))
        return [winner.pooled if pooled[j] else winner.column for j, winner in enumerate(winners)]

    def with_correlated_noise(self, columns: list[Column], named: Collection[str]) -> list[Column]:
        """Where rows stand alone, a random level in each response is noise that they share. No
        column gains by that on its own, so `given` cannot find it."""
        linear = [c for c in columns if isinstance(c, Linear) and c.name not in named]
        free = [column for column in linear if column.single_row]
        joined: dict[Column, Column] = {c: replace(c, random=1) for c in free if len(free) > 1}
        self._prices |= {new: self._prices.get(old, 0) for old, new in joined.items()}
        return [joined.get(column, column) for column in columns]

    def _weigh(self, responsibilities: Floats, joint: bool) -> tuple[Floats, Floats, Ints, Bools]:
        """The scores of the candidates that compete, and what correlation would add to them. Then,
        for each column, the plainest of those candidates, and whether it may be pooled."""
        gains = np.zeros(len(self._candidates))
        if joint:
            gains[self._normal.any(axis=1)] = self._correlation_gains(responsibilities)
        bound, several = gains == np.inf, len(responsibilities) > 1
        shareable = self._shareable & ~bound & several
        rivals = self._exists & (self._normal | ~bound[:, None])
        contested = rivals & ((rivals.sum(axis=1) > 1) | shareable)[:, None]
        found = (
            self._climb(responsibilities, contested) if several else self._scores_alone(contested)
        )
        scores = np.where(contested, found, -np.inf)
        bonuses: Floats = self._normal * np.where(bound, 0, gains)[:, None]
        return scores, bonuses, rivals.argmax(axis=1), shareable

    def _climb(self, responsibilities: Floats, wanted: Bools) -> Floats:
        """The `wanted` scores. A regression has dozens of forms, so of these only the ones are
        scored that lie beside the best so far, which at first is the best for one cluster."""
        scores, left = np.full(wanted.shape, -np.inf), wanted.copy()
        regressed = np.array([isinstance(column, Regression) for column in self.plainest])
        guide = np.where(wanted, self._scores_alone(wanted & regressed[:, None]), -np.inf)
        while left.any():
            due, plain = left.copy(), self._plainest_of_the_best(guide, wanted.argmax(axis=1))[0]
            for j in np.flatnonzero(regressed).tolist():
                forms = [cast(Regression, candidate.column) for candidate in self._candidates[j]]
                leaders = forms[plain[j]], forms[guide[j].argmax()]
                due[j, : len(forms)] &= [any(map(form.beside, leaders)) for form in forms]
            if not due.any():
                break
            scores[due] = self._scores(responsibilities, due)[due]
            guide, left = scores, left & ~due
        return scores

    def _plainest_of_the_best(self, scores: Floats, default: Ints) -> tuple[Ints, Floats]:
        """Each column's best candidate and its score. A later candidate must win by the margin."""
        best, highest = default, np.full(len(scores), -np.inf)
        for place, challengers in enumerate(scores.T):
            wins = challengers > highest + self.margin
            best, highest = np.where(wins, place, best), np.where(wins, challengers, highest)
        return best, highest

    def _scores(self, responsibilities: Floats, wanted: Bools) -> Floats:
        count, n = responsibilities.shape
        scores = np.full(wanted.shape, np.nan)
        weighted = np.zeros((count, padded(n, TILE_MULTIPLE)))
        weighted[:, :n] = responsibilities * self.weights
        scores[self._normal] = self._normals.scores(weighted[:, :n])
        for j, place in np.argwhere(wanted & ~self._normal).tolist():
            scores[j, place] = self._candidates[j][place].score(weighted)
        return scores - self._handicaps

    def _scores_alone(self, wanted: Bools) -> Floats:
        if (unknown := wanted & np.isnan(self._alone)).any():
            self._alone[unknown] = self._scores(np.ones((1, len(self.weights))), unknown)[unknown]
        return self._alone

    @cached_property
    def _points(self) -> tuple[Floats, Floats]:
        """The d columns that have a normal candidate, on the scale of their last such candidate:
        their values, (n, d), with 0 for a missing cell, and indicators of the observed cells."""
        owners = np.nonzero(self._normal)[0]
        last = np.diff(owners, append=-1) != 0
        return self._normals.values[:, last], self._normals.seen[:, last]

    def _correlation_gains(self, responsibilities: Floats) -> Floats:
        """The log-likelihood, net of the penalty, that each column of `_points` gains by staying in
        the correlated block. It is infinite for a column that is bound to stay."""
        (values, seen), total = self._points, float(self.weights.sum())
        d, sharing = values.shape[1], self._sharing
        wide = d >= len(self.weights) / 3
        if d < 2 or (wide and not sharing):
            return np.zeros(d)
        weighted = responsibilities * self.weights
        means = share(weighted @ values, weighted @ seen, 0)
        residuals = (values - responsibilities.T @ means) * seen * np.sqrt(self.weights)[:, None]
        lengths = np.sqrt(np.einsum("ij,ij->j", residuals, residuals))
        residuals /= np.maximum(lengths, 1e-300)
        unexplained, terms = _by_factors(residuals) if wide else _by_the_others(residuals)
        gains = (-total * np.log(unexplained) - terms * math.log(total)) / 2
        gains = np.where(lengths > 0, gains, 0).clip(0)
        if sharing:
            # Where most columns are bound, they are one measurement, as pixels or spectra are.
            bound = (unexplained < _BOUND) & (gains > 0)
            gains[(gains > 0) if bound.mean() > 0.5 else bound] = np.inf
        return gains

    def cost(self, fit: Fit, criterion: str) -> float:
        """The criterion, on a scale that all choices of families share."""
        return fit.criterion(criterion) + sum(self._prices.get(c, 0) for c in fit.model.columns)


def _by_the_others(residuals: Floats) -> tuple[Floats, int]:
    """1 − R² of each column, of unit length, on all the others, and the number of regressors."""
    d = residuals.shape[1]
    return 1 / np.diag(np.linalg.inv(residuals.T @ residuals + 1e-6 * np.eye(d))), d - 1


def _by_factors(residuals: Floats) -> tuple[Floats, int]:
    """As `_by_the_others`, but on a few principal components, which explain little by chance."""
    terms = min(len(residuals) // 20 + 1, 8)
    axes = np.linalg.eigh(residuals @ residuals.T)[1][:, -terms:]
    return (1 - ((axes.T @ residuals) ** 2).sum(axis=0)).clip(1e-6), terms
