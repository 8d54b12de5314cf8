"""Visits whose response is known only to lie between two limits, such as a censored one.

Given a subject's exact visits its random effects are normal. Expectation propagation (Minka, 2001)
replaces each interval by a stand-in: the normal observation that moves their moments as it does.
That is exact without random effects (Tobin, 1958), and for a subject with one such visit.
"""

from typing import NamedTuple

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.families.gaussian.normal import log_mass, truncated_moments
from mixtura.families.regression.effects import cholesky_steps, invert
from mixtura.families.regression.visits import Visits

#: All of a subject's intervals are revised at once, and would overshoot with whole steps.
_DAMPING = 0.8
#: The rounds end when no subject's effects move by this many standard deviations of the noise.
#: The error of the probability is of the order of its square.
_SETTLED, _MOST_ROUNDS = 3e-3, 40
#: Keeps the stand-in of a limit that says nothing finite.
_LEAST_INFORMATION = 1e-12


class Intervals(NamedTuple):
    """The C such visits of a tile, which belong to V of its subjects."""

    subjects: Ints  #: (V,)
    visits: Visits
    limits: Floats  #: (2, C), on the working scale


class StandIns(NamedTuple):
    """For each cluster, what stands for the intervals. Arrays are (K, C) unless marked."""

    log_masses: Floats  #: (K, V), of a subject's intervals together, given its exact visits
    #: (K, p + 1, C), x and y, scaled by the root of what they count for beside an exact visit.
    visits: Floats
    #: The expected squared noise, less what those visits give.
    excess: Floats
    #: The moments of the true response, given the subject's other visits.
    means: Floats
    variances: Floats


def stand_ins(intervals: Intervals, means: Floats, spreads: Floats, noise: Floats) -> StandIns:
    """Given the exact visits alone: the responses' `means`, (K, C), and the covariance of the r
    effects, (K, r, r, V). `noise` is (K, 1)."""
    visits, r = intervals.visits, spreads.shape[1]
    # The effects are taken as independent standard normals, which load on the visits.
    roots = cholesky_steps(spreads, r)[0].repeat(visits.sizes, axis=3)
    loadings = np.einsum("kcev,ev->kcv", roots, visits.design[:r])
    pairs = loadings[:, None] * loadings[:, :, None]
    lower, upper = intervals.limits[:, None] - means
    # The stand-ins' natural parameters: their precisions, and those times their means.
    precisions, weighted_means = np.zeros((2, *means.shape))
    last = np.full(means.shape, np.inf)
    for iteration in range(_MOST_ROUNDS):
        covariances = visits.sums(pairs * precisions[:, None, None]) + np.eye(r)[..., None]
        log_determinants = invert(covariances)
        sums = visits.sums(loadings * weighted_means[:, None])
        effects = np.einsum("kcev,kev->kcv", covariances, sums)
        shifts = np.einsum("kcv,kcv->kv", effects.repeat(visits.sizes, axis=2), loadings)
        marginal = np.einsum("kcev,kcev->kv", covariances.repeat(visits.sizes, axis=3), pairs)
        # The cavity: the effects' part of the response, without the visit's own stand-in.
        kept = 1 - precisions * marginal
        cavity_means = (shifts - marginal * weighted_means) / kept
        cavity_variances = marginal / kept
        scales = np.sqrt(variances := noise + cavity_variances)
        ends = (lower - cavity_means) / scales, (upper - cavity_means) / scales
        first, second = truncated_moments(*ends)
        scores = first / scales
        curvatures = np.maximum(1 - second + first * first, _LEAST_INFORMATION) / variances
        revised = np.array([curvatures, scores + curvatures * cavity_means]) / (
            1 - curvatures * cavity_variances
        )
        moved = np.abs(shifts - last) > _SETTLED * np.sqrt(noise)
        if iteration == _MOST_ROUNDS - 1 or not (r and moved.any()):
            break
        precisions += _DAMPING * (revised[0] - precisions)
        weighted_means, last = weighted_means + _DAMPING * (revised[1] - weighted_means), shifts
    # A stand-in is scaled to give the interval's own probability.
    exponents = (
        weighted_means * (cavity_variances * weighted_means + 2 * cavity_means)
        - precisions * cavity_means**2
    )
    scalings = log_mass(*ends) - (np.log(kept) + exponents * kept) / 2
    together = ((effects * sums).sum(axis=1) - log_determinants) / 2
    responses = (means + revised[1] / revised[0])[:, None]
    both = np.concatenate([visits.design[None].repeat(len(means), axis=0), responses], axis=1)
    return StandIns(
        log_masses=visits.sums(scalings) + together,
        visits=both * np.sqrt(revised[0] * noise)[:, None],
        excess=noise * (scores * scores - curvatures) * (noise - 1 / revised[0]),
        means=means + cavity_means,
        variances=variances,
    )
