"""The forms that each column may take, and the best of them given the rows' clusters.

Each form is fitted and scored by its weighted log-likelihood less the BIC penalty. Densities are
turned into the probability of the recorded value, so that they compete fairly with mass functions.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from hashlib import sha256
from typing import Any, cast

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.columns.roles import Request
from mixtura.compute.simd import padded
from mixtura.engine.algorithms import Fit
from mixtura.engine.observations import Observations
from mixtura.families import FAMILIES, assemble
from mixtura.families.base import TILE_MULTIPLE, Column, Constraints, share
from mixtura.families.categorical import Categorical
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.runs import Runs
from mixtura.table import Numbers, Table

#: For each column, its possible forms, plainest first.
Forms = dict[str, list[Column]]
#: A column of which the others leave less than half unexplained cannot pass for independent of
#: them, however much better another family fits its margin: it would count their evidence again.
_BOUND = 0.5
_FREE = Constraints()


def suitable_families(table: Table, name: str) -> list[type[Column]]:
    suitable = [family for family in FAMILIES.values() if family.suits(table, name)]
    # Text that a family can parse is not also a set of levels.
    parsed = suitable and not issubclass(suitable[0], Categorical)
    return suitable[:1] if parsed and table.kind(name) != "number" else suitable


def candidate_families(
    digest: Observations,
    names: Sequence[str],
    requests: Mapping[str, Request],
    stretch: bool,
    joint: bool = False,
) -> Forms:
    """With `joint`, a column that can be in the correlated block has no other forms."""
    table, weights = digest.table, digest.weights

    def forms(name: str) -> list[Column]:
        if request := requests.get(name):
            return [FAMILIES[request.family].learn(table, name, weights, request.settings)]
        normal = joint and Gaussian.suits(table, name)
        kinds = [Gaussian] if normal else suitable_families(table, name)
        plain = [kind.learn(table, name, weights, "") for kind in kinds]
        plain = plain if stretch else [_guarded(column) for column in plain]
        varied = [each for each in plain if stretch or not each.ordered]
        return plain + [variant for each in varied for variant in each.variants(table, weights)]

    return {name: forms(name) for name in names}


def _guarded(column: Column) -> Column:
    """A cluster that is nearly all spike has a row or two of other values, and would fit those
    exactly. So their spread is at least a seventh of the column's."""
    if not (isinstance(column, Gaussian) and column.lumpy):
        return column
    return replace(column, floor=max(column.floor, (column.scale / 7) ** 2))


class _Form:
    """One form of one column, ready to be scored."""

    def __init__(self, column: Column, sample: Observations) -> None:
        self.column, self.cells = column, column.read(sample.table)[0]
        (self.block,) = assemble([column], _FREE)
        self.resolution = column.log_resolution(self.cells)
        self.features = column.features(self.cells) if self.block.structured else None
        #: What the resolution adds to a log-likelihood.
        self.recording = float(self.resolution @ sample.row_weights)

    @cached_property
    def _encoded(self) -> tuple[Any, int]:
        """The cells as one tile, and the M steps that they need. Only interval cells make the
        M step itself iterative."""
        cells, usual = self.cells, 1 if self.block.closed_form else 2
        steps = 20 if (cells.incomplete & ~cells.missing).any() else usual
        return self.block.encode([cells], padded(len(cells), TILE_MULTIPLE)), steps

    def score(self, weighted: Floats) -> float:
        """Given the rows' responsibilities times their weights, (K, n), padded as a tile."""
        block, (tile, steps), n = self.block, self._encoded, len(self.cells)
        parameters, sizes = block.initial(len(weighted)), weighted.sum(axis=1)
        for _ in range(steps):
            kept = block.log_density(parameters, tile, np.zeros(weighted.shape))
            statistics = block.accumulate(parameters, tile, weighted, kept)
            parameters = block.maximize(statistics, sizes, parameters, Runs.of(len(sizes)))
        block.log_density(parameters, tile, densities := np.zeros(weighted.shape))
        fit = np.vdot(weighted[:, :n], np.minimum(densities[:, :n] + self.resolution, 0))
        return float(fit) - block.n_parameters(len(sizes)) / 2 * math.log(sizes.sum())


class _Normals:
    """The forms that are normal on some scale. A few products score them all at once."""

    def __init__(self, forms: Sequence[_Form], weights: Floats) -> None:
        self.weights = weights
        columns = [cast(Gaussian, form.column) for form in forms]
        values = np.hstack(
            [np.empty((len(weights), 0)), *(cast(Floats, f.features) for f in forms)]
        )
        self.seen = ~np.isnan(values) * 1.0
        self.values = np.nan_to_num(values - [column.centre for column in columns])
        self.floors = np.array([column.floor for column in columns])
        self.n_shared = np.array([column.n_parameters for column in columns])
        self.constants = np.zeros(len(forms))
        for j, (column, form) in enumerate(zip(columns, forms, strict=True)):
            slopes = column.log_slope(cast(Numbers, form.cells).values)
            self.constants[j] = weights @ np.nan_to_num(
                form.resolution + (0 if slopes is None else slopes)
            )

    def scores(self, weighted: Floats) -> Floats:
        sizes, sums = weighted @ self.seen, weighted @ self.values
        scatter = np.maximum(weighted @ self.values**2 - sums * share(sums, sizes, 0), 0)
        variances = np.maximum(share(scatter, sizes, 0), self.floors)
        fits = (
            self.constants
            - (sizes * np.log(2 * np.pi * variances) + scatter / variances).sum(axis=0) / 2
        )
        prices = (len(weighted) + self.n_shared / 2) * math.log(self.weights.sum())
        return np.minimum(fits, 0) - prices


class FamilyChoice:
    """Scores are held in a table with a line for each column, and its forms side by side."""

    def __init__(
        self, sample: Observations, options: Forms, shareable: Collection[str] = ()
    ) -> None:
        """The `shareable` columns may be pooled, and stay in the correlated block if it explains
        most of them."""
        self.weights = sample.row_weights
        self.plainest = [forms[0] for forms in options.values()]
        self.open = bool(shareable) or any(len(forms) > 1 for forms in options.values())
        total = float(self.weights.sum())
        #: The log-likelihood by which a less plain form must win.
        self.margin = max(math.log(max(total, 2)), 0.005 * total)
        self._forms = [[_Form(c, sample) for c in own if self.open] for own in options.values()]
        self._shareable = np.array([name in shareable for name in options])
        self._sharing = bool(self._shareable.any())
        self._weighed: dict[tuple[bytes, bool], tuple[Floats, Floats, Ints, Bools]] = {}
        self._lengths = np.array([len(own) for own in self._forms])
        self._places = np.arange(self._lengths.max())
        self._normal = np.zeros((len(options), self._lengths.max()), dtype=bool)
        for j, own in enumerate(self._forms):
            self._normal[j, : len(own)] = [form.features is not None for form in own]
        normals = [form for own in self._forms for form in own if form.features is not None]
        self._normals = _Normals(normals, self.weights)
        #: The forms' scores with one cluster, NaN until they are needed.
        self._alone = np.full(self._normal.shape, np.nan)
        self._alone[self._normal] = self._normals.scores(self.weights[None])
        #: Each column's forms, free and pooled, and what each adds to a criterion.
        self._columns = [
            [(f.column, replace(f.column, pooled=True)) for f in own] for own in self._forms
        ]
        self._prices = {
            column: 2 * self.margin * (place > 0) - 2 * form.recording
            for own, pairs in zip(self._forms, self._columns, strict=True)
            for place, (form, pair) in enumerate(zip(own, pairs, strict=True))
            for column in pair
        }

    def given(self, responsibilities: Floats, correlated: bool) -> list[Column]:
        """The best form of each column, given the rows' clusters, (K, n)."""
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
        picks = zip(self._columns, best.tolist(), (pooled & ~pooled.all()).tolist(), strict=True)
        return [own[place][alike] for own, place, alike in picks]

    def _weigh(self, responsibilities: Floats, joint: bool) -> tuple[Floats, Floats, Ints, Bools]:
        """The scores of the forms that compete, and what correlation would add to them; each
        column's plainest form among those; and whether it may be pooled."""
        gains = np.zeros(len(self._forms))
        if joint:
            gains[self._normal.any(axis=1)] = self._correlation_gains(responsibilities)
        bound, several = gains == np.inf, len(responsibilities) > 1
        shareable = self._shareable & ~bound & several
        rivals = (self._places < self._lengths[:, None]) & (self._normal | ~bound[:, None])
        contested = rivals & ((rivals.sum(axis=1) > 1) | shareable)[:, None]
        score = partial(self._scores, responsibilities) if several else self._scores_alone
        scores = np.where(contested, score(contested), -np.inf)
        bonuses = self._normal * np.where(bound, 0, gains)[:, None]
        return scores, bonuses, rivals.argmax(axis=1), shareable

    def _plainest_of_the_best(self, scores: Floats, default: Ints) -> tuple[Ints, Floats]:
        """Each column's form and its score. A later form must win by the margin."""
        best, highest = default, np.full(len(scores), -np.inf)
        for place, own in enumerate(scores.T):
            wins = own > highest + self.margin
            best, highest = np.where(wins, place, best), np.where(wins, own, highest)
        return best, highest

    def _scores(self, responsibilities: Floats, wanted: Bools) -> Floats:
        (count, n), scores = responsibilities.shape, np.full(wanted.shape, np.nan)
        weighted = np.zeros((count, padded(n, TILE_MULTIPLE)))
        weighted[:, :n] = responsibilities * self.weights
        scores[self._normal] = self._normals.scores(weighted[:, :n])
        for j, place in np.argwhere(wanted & ~self._normal).tolist():
            scores[j, place] = self._forms[j][place].score(weighted)
        return scores

    def _scores_alone(self, wanted: Bools) -> Floats:
        if (unknown := wanted & np.isnan(self._alone)).any():
            self._alone[unknown] = self._scores(np.ones((1, len(self.weights))), unknown)[unknown]
        return self._alone

    @cached_property
    def _points(self) -> tuple[Floats, Floats]:
        """The columns that have a normal form, in the last: values with 0 in the holes, and 1 for
        each cell that is there."""
        owners = np.nonzero(self._normal)[0]
        last = np.diff(owners, append=-1) != 0
        return self._normals.values[:, last], self._normals.seen[:, last]

    def _correlation_gains(self, responsibilities: Floats) -> Floats:
        """What each of those would gain, net of the penalty, by staying in the correlated block."""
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
        return fit.criterion(criterion) + sum(map(self._prices.__getitem__, fit.model.columns))


def _by_the_others(residuals: Floats) -> tuple[Floats, int]:
    """1 − R² for each column of length 1, and the number of terms in its regression."""
    d = residuals.shape[1]
    return 1 / np.diag(np.linalg.inv(residuals.T @ residuals + 1e-6 * np.eye(d))), d - 1


def _by_factors(residuals: Floats) -> tuple[Floats, int]:
    """The same on the main axes alone, which are few enough to explain little by chance."""
    terms = min(len(residuals) // 20 + 1, 8)
    axes = np.linalg.eigh(residuals @ residuals.T)[1][:, -terms:]
    return (1 - ((axes.T @ residuals) ** 2).sum(axis=0)).clip(1e-6), terms
