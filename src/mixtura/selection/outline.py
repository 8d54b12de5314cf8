"""The shape of the rows as a whole. It shows groups that overlap too much to leave a valley."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from mixtura.arrays import Floats


class Outline(NamedTuple):
    """See `coefficients.csv`."""

    humps: float
    later_humps: float
    bend: float
    common_scale: float


def outline(points: Floats, weights: Floats) -> Outline:
    """`points`, (n, d), are principal components, of which the leading ten count.

    Kurtosis less squared skewness is 3 for a normal, more for a skewed or long-tailed cloud, and
    less for two groups. A flat cloud has less too, but in every direction, and an arc is bent.
    """
    n, shares = len(points), weights / weights.sum()
    scores = points[:, :10] - shares @ points[:, :10]
    scores /= np.sqrt(shares @ scores**2) + 1e-12
    peakedness = (shares @ scores**4 - (shares @ scores**3) ** 2).clip(1)
    humps = np.log(3 / peakedness) / np.sqrt(24 / 9 / n)
    if scores.shape[1] == 1:
        return Outline(np.arcsinh(humps[0]), 0.0, 0.0, 0.0)
    roots = np.sqrt(shares)[:, None]
    parabolas = np.linalg.qr(np.vander(scores[:, 0], 3) * roots)[0]
    explained = ((parabolas.T @ (scores[:, 1:4] * roots)) ** 2).sum(axis=0).max()
    extremity = ndtri((np.abs(scores).argsort(axis=0).argsort(axis=0) + 1) / (n + 1))
    correlations = np.corrcoef(extremity.T)[np.triu_indices(scores.shape[1], 1)]
    return Outline(
        np.arcsinh(humps[:2].max()),
        np.arcsinh(humps[1:].mean()),
        np.sqrt(max(explained - 2 / n, 0)),
        correlations.mean(),
    )
