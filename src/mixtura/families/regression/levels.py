"""A subject's normal level on the log of its counts, or on the log-odds of its answers.

The level is integrated out by Gauss-Hermite quadrature around its mode (Liu and Pierce, 1994), with
a node in each lane of a vector.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step
from mixtura.compute.simd import LANES, exp, load, log, splat, store, total
from mixtura.families.regression.visits import Visits

#: A Newton step that moves no linear predictor further than this cannot lose (Bach, 2010).
SAFE_STEP = 1.5
#: The mode only places the nodes, and need not be exact.
_NEAR_THE_MODE, _MOST_STEPS = 1e-3, 100
#: Of the standard normal distribution, ascending.
_NODES, _WEIGHTS = hermegauss(LANES)
_WEIGHTS /= _WEIGHTS.sum()


class Integrated(NamedTuple):
    """For K clusters, and U subjects with N visits. Moments are given the subject's visits."""

    #: (K, U), the log-density less the responses times their linear predictors, and less constants.
    log_masses: Floats
    level_means: Floats  #: (K, U)
    level_variances: Floats  #: (K, U)
    #: (K, N), the expected mean and variance of each response.
    means: Floats
    variances: Floats

    @classmethod
    def of(cls, rates: Floats, visits: Visits, variances: Floats, binary: bool) -> Self:
        """`rates`, (K, N), are the counts' means or the answers' odds at a level of 0, and
        `variances`, (K,), those of the level."""
        of_subjects = np.empty((3, len(rates), len(visits.sizes)))
        of_visits, edges = np.empty((2, *rates.shape)), np.append(0, visits.sizes.cumsum())
        totals = visits.sums(visits.responses * 1.0)
        _integrate(rates, edges, totals, variances.copy(), binary, of_subjects, of_visits)
        return cls(*of_subjects, *of_visits)


@step
def _mode(rates: Floats, observed: float, variance: float, binary: bool) -> tuple[float, float]:
    """The likeliest level of a subject whose responses sum to `observed`, and its precision."""
    level = precision = 0.0
    for _ in range(_MOST_STEPS):
        factor, slope, precision = math.exp(level), observed - level / variance, 1 / variance
        for rate in rates:
            mean = rate * factor / (1 + binary * rate * factor)
            slope, precision = slope - mean, precision + mean * (1 - binary * mean)
        level += min(max(slope / precision, -SAFE_STEP), SAFE_STEP)
        if not abs(slope) > _NEAR_THE_MODE * math.sqrt(precision):
            break
    return level, precision


@step
def _cumulants(rates: Floats, factors: Any, binary: bool) -> Any:
    """Summed over a subject's visits, where the level multiplies the rates by `factors`."""
    sums = splat(0.0)
    for rate in rates:
        sums += log(1 + rate * factors) if binary else rate * factors
    return sums


@kernel
def _integrate(
    rates: Floats,
    edges: Ints,
    totals: Floats,
    variances: Floats,
    binary: bool,
    of_subjects: Floats,
    of_visits: Floats,
) -> None:
    nodes, last, lanes = load(_NODES, 0), _NODES[-1], np.empty(LANES)
    log_weights = log(load(_WEIGHTS, 0)) + nodes * nodes / 2
    for k in range(len(rates)):
        for u in range(len(totals)):
            first, end = edges[u], edges[u + 1]
            mode, precision = _mode(rates[k, first:end], totals[u], variances[k], binary)
            scale = 1 / math.sqrt(precision)
            levels = mode + scale * nodes
            factors = exp(scale * (nodes - last)) * math.exp(mode + scale * last)
            terms = log_weights + levels * (totals[u] - levels / (2 * variances[k]))
            terms -= _cumulants(rates[k, first:end], factors, binary)
            store(lanes, 0, terms)
            highest = lanes.max()
            masses = exp(terms - highest)
            chances = masses / total(masses)
            mean = total(chances * levels)
            of_subjects[0, k, u] = highest + math.log(total(masses) * scale / variances[k] ** 0.5)
            of_subjects[1, k, u] = mean
            of_subjects[2, k, u] = total(chances * (levels - mean) * (levels - mean))
            for v in range(first, end):
                means = rates[k, v] * factors
                rest = 1 / (1 + means) if binary else splat(1.0)
                of_visits[0, k, v] = total(chances * means * rest)
                of_visits[1, k, v] = total(chances * means * rest * rest)
