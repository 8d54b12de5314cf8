"""Whether clusters of subjects stand apart, or are slices of one population.

Skewed personal levels are fitted better by several normal clusters than by one, so BIC would cut
them into bands (Bauer and Curran, 2003). But such bands seldom have a valley between them,
and their borders move when there are more of them.
"""

from functools import partial

import numpy as np
from scipy.special import softmax

from mixtura.arrays import Floats, Ints
from mixtura.engine.data import Data
from mixtura.engine.model import Model
from mixtura.engine.sweep import cluster_scores

#: The log-ratio of two clusters' sizes must be this far from closing their valley. On planted
#: cohorts, 0 lets more skewed ones be cut, and 1.5 merges more real classes.
_MARGIN = 0.5
#: On planted cohorts, further clusters mostly carry under 6% of the subjects across the borders
#: of real classes, and over 10% across those of bands.
_MOST_MOVED = 0.1


def stand_apart(model: Model, data: Data) -> bool:
    """Whether every two clusters have a valley between them.

    Their symmetric divergence is read as the squared distance of two normals of unit variance,
    for which Robertson and Fryer (1969) give the sizes that leave two modes.
    """
    found = data.reduce(partial(cluster_scores, model), np.hstack)
    scores, weights = found[:-1].clip(-1e100), found[-1]
    members = softmax(scores, axis=0) * weights
    sizes = members.sum(axis=1)
    means = members @ scores.T / sizes[:, None]
    divergences = np.diag(means)[:, None] - means
    halves = np.sqrt(np.maximum(divergences + divergences.T, 4)) / 2
    roots = np.sqrt(halves**2 - 1)
    room = 2 * (halves * roots - np.log(halves + roots)) - np.abs(np.log(sizes[:, None] / sizes))
    return bool((room[np.triu_indices(len(sizes), 1)] > _MARGIN).all())


def borders_stay(labels: Ints, finer: Ints, weights: Floats) -> bool:
    """Whether the `finer` partition only divides the clusters of the other."""
    cross = np.zeros((finer.max() + 1, labels.max() + 1))
    np.add.at(cross, (finer, labels), weights)
    return bool(cross.max(axis=1).sum() >= (1 - _MOST_MOVED) * cross.sum())
