"""The forms that each column may take, and the best of them given the rows' clusters.

Each form is fitted and scored by its weighted log-likelihood less the BIC penalty. Densities are
turned into the probability of the recorded value, so that they compete fairly with mass functions.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mixtura.arrays import Floats
from mixtura.columns.roles import Request
from mixtura.engine.algorithms import Fit
from mixtura.engine.data import Tile
from mixtura.engine.model import Model
from mixtura.engine.observations import Observations
from mixtura.engine.prior import Prior
from mixtura.engine.sweep import fit_memberships, joint_log_density
from mixtura.families import FAMILIES, assemble
from mixtura.families.base import Column, Constraints, share
from mixtura.table import Table

#: For each column, its possible forms, plainest first.
Forms = dict[str, list[Column]]


def suitable_families(table: Table, name: str) -> list[type[Column]]:
    suitable = [family for family in FAMILIES.values() if family.suits(table, name)]
    # Text that a family can parse is not also a set of levels.
    return suitable if table.kind(name) == "number" else suitable[:1]


def column_forms(
    digest: Observations, names: Sequence[str], requests: Mapping[str, Request]
) -> Forms:
    table, weights = digest.table, digest.weights

    def forms(name: str) -> list[Column]:
        if request := requests.get(name):
            return [FAMILIES[request.family].learn(table, name, weights, request.settings)]
        plain = [kind.learn(table, name, weights, "") for kind in suitable_families(table, name)]
        return plain + [variant for each in plain for variant in each.variants(table, weights)]

    return {name: forms(name) for name in names}


class _Form:
    """One form of one column, ready to be scored."""

    def __init__(self, column: Column, sample: Observations) -> None:
        self.column, self.blocks = column, assemble([column], Constraints())
        self.data = sample.encode(self.blocks, 1)
        cells = column.read(sample.table)[0]
        self.resolution = column.log_resolution(cells)
        self.features = column.features(cells) if self.blocks[0].structured else None
        # Only interval cells make the M step itself iterative.
        self.steps = 20 if (cells.incomplete & ~cells.missing).any() else 2

    def score(self, responsibilities: Floats, weights: Floats) -> float:
        model = Model.initial(self.blocks, Prior.even(len(responsibilities), equal=True))
        model = fit_memberships(model, self.data, responsibilities, self.steps)
        densities = self.data.reduce(partial(_log_densities, model), np.hstack)
        fit = (responsibilities * np.minimum(densities + self.resolution, 0)).sum(axis=0) @ weights
        return float(fit) - model.n_parameters / 2 * math.log(weights.sum())


def _log_densities(model: Model, tile: Tile) -> Floats:
    return joint_log_density(model, tile)[0][:, : tile.n_rows] + math.log(model.n_components)


class FormChoice:
    def __init__(self, sample: Observations, options: Forms) -> None:
        self.options = options
        self.plainest = [forms[0] for forms in options.values()]
        self.open = any(len(forms) > 1 for forms in options.values())
        unlabelled = replace(sample, known=None)
        self.forms = {
            name: [_Form(column, unlabelled) for column in own] if self.open else []
            for name, own in options.items()
        }
        self.weights = sample.row_weights
        total = float(self.weights.sum())
        #: The log-likelihood by which a less plain form must win.
        self.margin = max(math.log(max(total, 2)), 0.005 * total)

    def given(self, responsibilities: Floats, correlated: bool) -> list[Column]:
        """The best form of each column, given the rows' clusters, (K, n)."""
        bonuses = self._correlation_gains(responsibilities) if correlated else {}
        chosen = []
        for (name, forms), best in zip(self.forms.items(), self.plainest, strict=True):
            bar = -np.inf
            for form in forms if len(forms) > 1 else ():
                score = form.score(responsibilities, self.weights)
                score += 0 if form.features is None else bonuses.get(name, 0)
                if score > bar:
                    best, bar = form.column, score + self.margin
            chosen.append(best)
        return chosen

    def _correlation_gains(self, responsibilities: Floats) -> dict[str, float]:
        """What each column would gain, net of the penalty, by staying in the correlated block."""
        features = {
            name: own[-1]
            for name, forms in self.forms.items()
            if (own := [form.features for form in forms if form.features is not None])
        }
        total, d = float(self.weights.sum()), len(features)
        if not 1 < d < len(self.weights) / 3:
            return {}
        values = np.hstack(list(features.values()))
        seen, weighted = ~np.isnan(values), responsibilities * self.weights
        means = share(weighted @ np.where(seen, values, 0), weighted @ seen, 0)
        residuals = (
            np.where(seen, values - responsibilities.T @ means, 0) * np.sqrt(self.weights)[:, None]
        )
        residuals /= np.maximum(np.linalg.norm(residuals, axis=0), 1e-300)
        # The diagonal of the inverse correlation matrix is 1 / (1 − R²).
        inflation = np.diag(np.linalg.inv(residuals.T @ residuals + 1e-6 * np.eye(d)))
        gains = total / 2 * np.log(inflation * seen.any(axis=0).clip(1e-300))
        gains -= (d - 1) / 2 * math.log(total)
        gains = np.where(residuals.any(axis=0), gains, 0).clip(0)
        return dict(zip(features, gains.tolist(), strict=True))

    def cost(self, fit: Fit, criterion: str) -> float:
        """The criterion, on a scale that all choices of families share."""
        cost = fit.criterion(criterion)
        for column in fit.model.columns:
            index = self.options[column.name].index(column)
            cost += 2 * self.margin * (index > 0)
            cost -= 2 * float(self.forms[column.name][index].resolution @ self.weights)
        return cost
