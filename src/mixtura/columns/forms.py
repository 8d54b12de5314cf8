"""The forms that each column may take, and the best of them given the rows' clusters.

Each form is fitted and scored by its weighted log-likelihood less the BIC penalty. Densities are
turned into the probability of the recorded value, so that they compete fairly with mass functions.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from mixtura.arrays import Floats
from mixtura.columns.roles import Request
from mixtura.engine.algorithms import Fit
from mixtura.engine.data import Data, Tile
from mixtura.engine.model import Model
from mixtura.engine.observations import Observations
from mixtura.engine.prior import Prior
from mixtura.engine.sweep import fit_memberships, joint_log_density
from mixtura.families import FAMILIES, assemble
from mixtura.families.base import Column, Constraints, share
from mixtura.families.categorical import Categorical
from mixtura.families.gaussian.columns import Gaussian
from mixtura.table import Numbers, Table

#: For each column, its possible forms, plainest first.
Forms = dict[str, list[Column]]
#: A column of which the others leave less than half unexplained cannot pass for independent of
#: them, however much better another family fits its margin: it would count their evidence again.
_BOUND = 0.5


def suitable_families(table: Table, name: str) -> list[type[Column]]:
    suitable = [family for family in FAMILIES.values() if family.suits(table, name)]
    # Text that a family can parse is not also a set of levels.
    parsed = suitable and not issubclass(suitable[0], Categorical)
    return suitable[:1] if parsed and table.kind(name) != "number" else suitable


def column_forms(
    digest: Observations, names: Sequence[str], requests: Mapping[str, Request], stretch: bool
) -> Forms:
    table, weights = digest.table, digest.weights

    def forms(name: str) -> list[Column]:
        if request := requests.get(name):
            return [FAMILIES[request.family].learn(table, name, weights, request.settings)]
        plain = [kind.learn(table, name, weights, "") for kind in suitable_families(table, name)]
        varied = [each for each in plain if stretch or not each.ordered]
        return plain + [variant for each in varied for variant in each.variants(table, weights)]

    return {name: forms(name) for name in names}


class _Form:
    """One form of one column, ready to be scored."""

    def __init__(self, column: Column, sample: Observations) -> None:
        self.column, self.sample, self.blocks = column, sample, assemble([column], Constraints())
        self.cells = column.read(sample.table)[0]
        self.resolution = column.log_resolution(self.cells)
        self.features = column.features(self.cells) if self.blocks[0].structured else None

    @cached_property
    def _data(self) -> Data:
        return self.sample.encode(self.blocks, 1)

    def score(self, responsibilities: Floats) -> float:
        weights, cells = self.sample.row_weights, self.cells
        model = Model.initial(self.blocks, Prior.even(len(responsibilities), equal=True))
        # Only interval cells make the M step itself iterative.
        steps = 20 if (cells.incomplete & ~cells.missing).any() else 2
        model = fit_memberships(model, self._data, responsibilities, steps)
        densities = self._data.reduce(partial(_log_densities, model), np.hstack)
        fit = (responsibilities * np.minimum(densities + self.resolution, 0)).sum(axis=0) @ weights
        return float(fit) - model.n_parameters / 2 * math.log(weights.sum())


def _log_densities(model: Model, tile: Tile) -> Floats:
    return joint_log_density(model, tile)[0][:, : tile.n_rows] + math.log(model.n_components)


class _Normals:
    """The forms that are normal on some scale. A few products score them all at once."""

    def __init__(self, forms: Sequence[_Form], weights: Floats) -> None:
        self.forms, self.weights = forms, weights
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

    def scores(self, responsibilities: Floats) -> dict[_Form, float]:
        weighted = responsibilities * self.weights
        sizes, sums = weighted @ self.seen, weighted @ self.values
        scatter = np.maximum(weighted @ self.values**2 - sums * share(sums, sizes, 0), 0)
        variances = np.maximum(share(scatter, sizes, 0), self.floors)
        fits = (
            self.constants
            - (sizes * np.log(2 * np.pi * variances) + scatter / variances).sum(axis=0) / 2
        )
        prices = (len(weighted) + self.n_shared / 2) * math.log(self.weights.sum())
        return dict(zip(self.forms, (np.minimum(fits, 0) - prices).tolist(), strict=True))


class FormChoice:
    def __init__(
        self, sample: Observations, options: Forms, shareable: Collection[str] = ()
    ) -> None:
        """The `shareable` columns may be pooled, and stay in the correlated block if it explains
        most of them."""
        self.options, self.shareable = options, shareable
        self.plainest = [forms[0] for forms in options.values()]
        self.open = bool(shareable) or any(len(forms) > 1 for forms in options.values())
        unlabelled = replace(sample, known=None)
        self.forms = {
            name: [_Form(column, unlabelled) for column in own] if self.open else []
            for name, own in options.items()
        }
        self.weights = sample.row_weights
        every = (form for own in self.forms.values() for form in own)
        self._normals = _Normals(
            [form for form in every if form.features is not None], self.weights
        )
        #: The forms' scores with one cluster, as far as they are known.
        self._alone = self._normals.scores(np.ones((1, sample.n_rows)))
        total = float(self.weights.sum())
        #: The log-likelihood by which a less plain form must win.
        self.margin = max(math.log(max(total, 2)), 0.005 * total)

    def given(self, responsibilities: Floats, correlated: bool) -> list[Column]:
        """The best form of each column, given the rows' clusters, (K, n)."""
        gains = self._correlation_gains(responsibilities) if correlated or self.shareable else {}
        normals, chosen, pooled = self._normals.scores(responsibilities), [], []
        for (name, forms), plainest in zip(self.forms.items(), self.plainest, strict=True):
            bonus, shareable = (
                gains.get(name, 0),
                name in self.shareable and len(responsibilities) > 1,
            )
            if bonus == np.inf:
                forms, bonus, shareable = [form for form in forms if form in normals], 0, False
            bonus *= correlated
            best, highest = None, -np.inf
            for form in forms if len(forms) > 1 or shareable else ():
                score = normals[form] + bonus if form in normals else form.score(responsibilities)
                if score > highest + self.margin:
                    best, highest = form, score
            chosen.append(best.column if best else forms[0].column if forms else plainest)
            pooled.append(bool(best and shareable and self._score_alone(best) > highest))
        if all(pooled):
            return chosen
        return [
            replace(c, pooled=True) if alike else c for c, alike in zip(chosen, pooled, strict=True)
        ]

    def _score_alone(self, form: _Form) -> float:
        if form not in self._alone:
            self._alone[form] = form.score(np.ones((1, len(self.weights))))
        return self._alone[form]

    def _correlation_gains(self, responsibilities: Floats) -> dict[str, float]:
        """What each column would gain, net of the penalty, by staying in the correlated block."""
        features = {
            name: own[-1]
            for name, forms in self.forms.items()
            if (own := [form.features for form in forms if form.features is not None])
        }
        total, d = float(self.weights.sum()), len(features)
        wide = d >= len(self.weights) / 3
        if d < 2 or (wide and not self.shareable):
            return {}
        values = np.hstack(list(features.values()))
        seen, weighted = ~np.isnan(values), responsibilities * self.weights
        means = share(weighted @ np.where(seen, values, 0), weighted @ seen, 0)
        residuals = (
            np.where(seen, values - responsibilities.T @ means, 0) * np.sqrt(self.weights)[:, None]
        )
        residuals /= np.maximum(np.linalg.norm(residuals, axis=0), 1e-300)
        unexplained, terms = _by_factors(residuals) if wide else _by_the_others(residuals)
        gains = (-total * np.log(unexplained) - terms * math.log(total)) / 2
        gains = np.where(residuals.any(axis=0), gains, 0).clip(0)
        if self.shareable:
            # Where most columns are bound, they are one measurement, as pixels or spectra are.
            bound = (unexplained < _BOUND) & (gains > 0)
            gains[(gains > 0) if bound.mean() > 0.5 else bound] = np.inf
        return dict(zip(features, gains.tolist(), strict=True))

    def cost(self, fit: Fit, criterion: str) -> float:
        """The criterion, on a scale that all choices of families share."""
        cost = fit.criterion(criterion)
        for column in fit.model.columns:
            own = self.options[column.name]
            index = own.index(column if column in own else replace(column, pooled=False))
            cost += 2 * self.margin * (index > 0)
            cost -= 2 * float(self.forms[column.name][index].resolution @ self.weights)
        return cost


def _by_the_others(residuals: Floats) -> tuple[Floats, int]:
    """1 − R² for each column of length 1, and the number of terms in its regression."""
    d = residuals.shape[1]
    return 1 / np.diag(np.linalg.inv(residuals.T @ residuals + 1e-6 * np.eye(d))), d - 1


def _by_factors(residuals: Floats) -> tuple[Floats, int]:
    """The same on the main axes alone, which are few enough to explain little by chance."""
    terms = min(len(residuals) // 20 + 1, 8)
    axes = np.linalg.eigh(residuals @ residuals.T)[1][:, -terms:]
    return (1 - ((axes.T @ residuals) ** 2).sum(axis=0)).clip(1e-6), terms
