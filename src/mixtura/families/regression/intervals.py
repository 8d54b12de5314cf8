"""Visits whose response is known only to lie between two limits, such as a censored one.

Given a subject's exact visits its random effects are normal. Expectation propagation (Minka, 2001)
replaces each interval by the normal observation that moves their mean and covariance as it does.
That is exact without random effects (Tobin, 1958), and for a subject with one such visit.
"""

from typing import NamedTuple

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.families.gaussian.normal import log_mass, truncated_moments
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
    """Given the exact visits alone: the responses' `means`, (K, C), and the entries 00, 01 and 11
    of the effects' covariance, (3, K, V). `noise` is (K, 1)."""
    visits, (a, b, c) = intervals.visits, spreads
    # Without a random slope, its entries are zero, and the term that stands for the time is idle.
    times = visits.design[min(1, len(visits.design) - 1)]
    powers = np.array([np.ones(len(times)), times, times * times])[:, None]
    lower, upper = intervals.limits[:, None] - means
    precisions, pulls, area = np.zeros(means.shape), np.zeros(means.shape), a * c - b * b
    last = np.full(means.shape, np.inf)
    for turn in range(_MOST_ROUNDS):
        (p, q, r), sums = visits.sums(powers * precisions), visits.sums(powers[:2] * pulls)
        determinants = 1 + a * p + 2 * b * q + c * r + area * (p * r - q * q)
        covariance = np.array([a + area * r, b - area * q, c + area * p]) / determinants
        effects = covariance[:2] * sums[0] + covariance[1:] * sums[1]
        shifts = (effects.repeat(visits.sizes, axis=2) * powers[:2]).sum(axis=0)
        s00, s01, s11 = covariance.repeat(visits.sizes, axis=2) * powers
        # The same moments without the visit's own stand-in.
        left = 1 - precisions * (doubts := s00 + 2 * s01 + s11)
        centres, doubts = (shifts - doubts * pulls) / left, doubts / left
        scales = np.sqrt(variances := noise + doubts)
        ends = (lower - centres) / scales, (upper - centres) / scales
        first, second = truncated_moments(*ends)
        slopes = first / scales
        bends = np.maximum(1 - second + first * first, _LEAST_INFORMATION) / variances
        revised = np.array([bends, slopes + bends * centres]) / (1 - bends * doubts)
        moved = np.abs(shifts - last) > _SETTLED * np.sqrt(noise)
        if turn == _MOST_ROUNDS - 1 or not (spreads.any() and moved.any()):
            break
        precisions += _DAMPING * (revised[0] - precisions)
        pulls, last = pulls + _DAMPING * (revised[1] - pulls), shifts
    # A stand-in is scaled to give the interval's own probability.
    exponents = pulls * (doubts * pulls + 2 * centres) - precisions * centres**2
    scalings = log_mass(*ends) - (np.log(left) + exponents * left) / 2
    together = ((effects * sums).sum(axis=0) - np.log(determinants)) / 2
    responses = (means + revised[1] / revised[0])[:, None]
    both = np.concatenate([visits.design[None].repeat(len(means), axis=0), responses], axis=1)
    return StandIns(
        log_masses=visits.sums(scalings) + together,
        visits=both * np.sqrt(revised[0] * noise)[:, None],
        excess=noise * (slopes * slopes - bends) * (noise - 1 / revised[0]),
        means=means + centres,
        variances=variances,
    )
