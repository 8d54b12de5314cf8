"""Censored cells drawn beyond their limit, where a pile of them would pass for a group.

The draws are those of stochastic EM for one normal cloud, so they add no group of their own.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri

from mixtura.arrays import Floats
from mixtura.families.base import known_means
from mixtura.families.gaussian.normal import TruncatedNormal

#: With a third of each column censored, the draws have too short a tail after 15 sweeps.
_SWEEPS = 40
#: Added to variances of about 1, so that columns that nearly repeat each other can be inverted.
_RIDGE = 1e-3
#: Fewer distinct values do not show a column's scale.
_FEWEST = 3


def uncensored(features: Floats, censored: Mapping[int, Floats]) -> Floats:
    """The features, (n, d), with each censored column standardised and its unknown cells drawn.
    `censored` maps such a column's place to its cells' lower and upper bounds, (n, 2)."""
    centred = features - known_means(features, 0)
    scores = centred / np.sqrt(known_means(centred**2, 0) + 1e-300)
    lower, upper = np.nan_to_num(scores, nan=-np.inf), np.nan_to_num(scores, nan=np.inf)
    places = []
    for place, bounds in censored.items():
        if (standard := _standardised(bounds)) is not None:
            lower[:, place], upper[:, place] = standard.T
            places.append(place)
    completed = features.copy()
    completed[:, places] = _drawn_within(lower, upper)[:, places]
    return completed


def _standardised(bounds: Floats) -> Floats | None:
    """In standard deviations, by regression on order statistics (Helsel, 2012). The bounds are
    taken as they are or as logarithms, whichever makes the straighter normal plot."""
    lower, upper = bounds.T
    below, above = np.isinf(lower) | ((lower == 0) & (upper > 0)), np.isinf(upper)
    points = np.where(below, upper, np.where(above, lower, lower / 2 + upper / 2))
    # Among cells at one limit, those that are open below come first, and those open above last.
    rows = np.lexsort((above * 1 - below, points))[: np.isfinite(points).sum()]
    plotted = ~(below | above)[rows]
    quantiles = ndtri((np.arange(len(rows)) + 0.5) / len(rows))[plotted]
    if len(np.unique(points := points[rows[plotted]])) < _FEWEST:
        return None
    scales = [(points, bounds)]
    if upper.min() > 0 and points.min() > 0:
        scales.append((np.log(points), np.log(bounds.clip(0))))
    points, bounds = max(scales, key=lambda scale: np.corrcoef(quantiles, scale[0])[0, 1])
    deviation, mean = np.polyfit(quantiles, points, 1)
    return (bounds - mean) / deviation


def _drawn_within(lower: Floats, upper: Floats) -> Floats:
    """Values, (n, d), between bounds that are in standard deviations."""
    drawn, unknown, rng = np.clip(0, lower, upper), lower < upper, np.random.default_rng(0)
    for _ in range(_SWEEPS):
        means = drawn.mean(axis=0)
        precision = np.linalg.inv(np.cov(drawn.T, ddof=0) + _RIDGE * np.eye(len(means)))
        for j in np.flatnonzero(unknown.any(axis=0)):
            rows, variance = unknown[:, j], 1 / precision[j, j]
            expected = drawn[rows, j] - (drawn[rows] - means) @ precision[j] * variance
            law = TruncatedNormal.of(expected, variance, lower[rows, j], upper[rows, j], False)
            drawn[rows, j] = law.quantile(rng.random(len(expected)))
    return drawn
