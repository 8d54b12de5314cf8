"""Rough groups in rows whose means also depend on some terms, such as the indicators of batches.

The model is x = μₖ + B t + e, with one normal covariance, and with shares of the groups that are
linear in t too. With equal shares in all batches, the likelihood would rather align their commonest
groups, whichever these are. EM needs only what a regression on the terms leaves of the rows.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from mixtura.arrays import Floats
from mixtura.engine.cloud import Cloud

#: Fresh starts at each count, and the iterations for every start and then for the best.
_STARTS, _SHORT, _LONG = 4, 8, 15
#: Beyond so many groups, further ones hardly move the slopes.
_MOST_GROUPS = 10
#: Counts in a row that may fail to lower AIC. BIC may rise for long before the right count.
_PATIENCE = 2
#: No group is impossible in any batch, or EM could never move it there.
_LEAST_SHARE = 0.005


class _Fit(NamedTuple):
    log_likelihood: float
    memberships: Floats  #: (K, n)
    #: The rows, (n, d), less the terms' effects, and the groups' means, (K, d); both whitened.
    points: Floats
    means: Floats


class _Rows:
    def __init__(self, points: Floats, terms: Floats, weights: Floats) -> None:
        self.weights, roots = weights, np.sqrt(weights)[:, None]
        self.basis = orth(np.c_[np.ones(len(terms)), terms] * roots) / roots
        self.weighted = self.basis * weights[:, None]
        self.residuals = points - self.basis @ (self.weighted.T @ points)
        self.scatter = (self.residuals.T * weights) @ self.residuals
        self.scatter += 1e-4 * np.diag(self.scatter.diagonal() + 1e-12)
        levels = [term for term in terms.T if len(np.unique(term)) == 2]
        #: Each row's batch: the number of its combination of the terms that are indicators.
        self.batches = np.unique([np.zeros(len(terms)), *levels], axis=1, return_inverse=True)[1]

    def climb(self, memberships: Floats, steps: int) -> _Fit:
        """So many iterations of EM, from responsibilities, (K, n)."""
        weights, total = self.weights, self.weights.sum()
        for _ in range(steps):
            loadings = memberships @ self.weighted
            shares = loadings @ self.basis.T
            products = np.diag(memberships @ weights + 1e-6) - loadings @ loadings.T
            sums = (memberships * weights) @ self.residuals
            means = np.linalg.solve(products, sums)
            root = np.linalg.cholesky((self.scatter - sums.T @ means) / total)
            whitener = np.linalg.inv(root).T
            points, means = (self.residuals + shares.T @ means) @ whitener, means @ whitener
            scores = means @ points.T - (means**2).sum(axis=1, keepdims=True) / 2
            shares = shares.clip(_LEAST_SHARE)
            joint = np.exp(scores - (top := scores.max(axis=0))) * shares
            memberships = joint / (densities := joint.sum(axis=0))
        logs = np.log(densities / shares.sum(axis=0)) + top - (points**2).sum(axis=1) / 2
        return _Fit(
            weights @ logs - total * np.log(root.diagonal()).sum(), memberships, points, means
        )

    def best(self, starts: list[Floats]) -> _Fit:
        """The best start run further, or its realignment if that fits better."""
        fits = (self.climb(start, _SHORT) for start in starts)
        fit = self.climb(max(fits, key=_likelihood).memberships, _LONG)
        return max(fit, self.climb(self.realigned(fit), _LONG), key=_likelihood)

    def realigned(self, fit: _Fit) -> Floats:
        """Memberships after each batch has taken the best move from one group's mean to another's.
        EM cannot leave a fit in which a batch's main group is taken for the wrong one."""
        count, n_batches = len(fit.means), self.batches.max() + 1
        moves = (fit.means[:, None] - fit.means).reshape(count**2, -1)
        targets = moves[:, None] + fit.means
        scores = targets @ fit.points.T - (targets**2).sum(axis=2, keepdims=True) / 2
        gains = [np.bincount(self.batches, top * self.weights, n_batches) for top in scores.max(1)]
        chosen = np.argmax(gains, axis=0)[self.batches]
        return np.eye(count)[:, scores[chosen, :, np.arange(len(chosen))].argmax(axis=1)]

    def criterion(self, price: float, fit: _Fit) -> float:
        """The deviance, plus the `price` of each parameter that comes with a group."""
        size = fit.means.size + len(fit.means) * self.basis.shape[1]
        return price * size - 2 * fit.log_likelihood


def _likelihood(fit: _Fit) -> float:
    return fit.log_likelihood


def rough_groups(
    points: Floats, terms: Floats, weights: Floats, rng: np.random.Generator
) -> Floats:
    """The posterior, (n, K), of the fit that BIC prefers. `points` is (n, d) and `terms` (n, p)."""
    rows = _Rows(points, terms, weights)
    aic, bic = (partial(rows.criterion, price) for price in (2, np.log(weights.sum())))
    fits = [rows.climb(np.ones((1, len(points))), 1)]
    for count in range(2, min(_MOST_GROUPS, len(points) // 10) + 1):
        if count > len(min(fits, key=aic).means) + _PATIENCE:
            break
        clouds = [Cloud.of(view, weights) for view in (rows.residuals, fits[-1].points)] * _STARTS
        labels = (cloud.group(cloud.spread_rows(count, rng))[0] for cloud in clouds)
        fit = rows.best([np.eye(count)[:, start] for start in labels])
        fits += [rows.best(_removals(fit)), fit] if count > 2 else [fit]
    return min(fits, key=bic).memberships.T


def _removals(fit: _Fit) -> list[Floats]:
    """Starts with a group fewer."""
    starts = [np.delete(fit.memberships, k, axis=0) + 1e-300 for k in range(len(fit.means))]
    return [start / start.sum(axis=0) for start in starts]
