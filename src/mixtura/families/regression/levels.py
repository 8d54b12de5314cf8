"""A subject's level: a normal random intercept on the log of its counts, or on the log-odds of each
of a scale's m + 1 answers against the one below (the adjacent-category logit).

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
NODES, NODE_WEIGHTS = hermegauss(LANES)
NODE_WEIGHTS /= NODE_WEIGHTS.sum()


class Integrated(NamedTuple):
    """For K clusters, and U subjects with N visits. Moments are given the subject's visits."""

    means: Floats  #: (K, m, N), of the count, or of the indicators of the answers but the first
    #: (K, U), the log-density less the responses times their linear predictors, and less constants.
    log_masses: Floats
    level_means: Floats  #: (K, U)
    level_variances: Floats  #: (K, U)

    @classmethod
    def of(cls, rates: Floats, visits: Visits, variances: Floats, answers: bool) -> Self:
        """`rates`, (K, m, N), are the counts' means or the odds against the first answer, at a
        level of 0. `variances`, (K,), are those of the level."""
        of_subjects, means = np.empty((3, len(rates), len(visits.sizes))), np.empty(rates.shape)
        edges, totals = np.append(0, visits.sizes.cumsum()), visits.sums(visits.responses * 1.0)
        _integrate(rates, edges, totals, variances.copy(), answers, of_subjects, means)
        return cls(means, *of_subjects)


@step
def _power_sums(rates: Floats, v: int, factors: Any) -> tuple[Any, Any, Any]:
    """For visit v, where e^level is `factors`: Σ rateⱼ factorsʲ times j⁰, j¹ and j², from j = 1."""
    powers, plain = factors, 0.0 * factors
    by_score = by_square = plain
    for j in range(1, len(rates) + 1):
        terms = rates[j - 1, v] * powers
        plain, by_score, by_square = plain + terms, by_score + j * terms, by_square + j * j * terms
        powers = powers * factors
    return plain, by_score, by_square


@step
def _mode(
    rates: Floats, first: int, end: int, observed: float, variance: float, answers: bool
) -> tuple[float, float]:
    """The likeliest level of a subject whose responses sum to `observed`, and its precision."""
    level, precision, longest = 0.0, 0.0, SAFE_STEP / len(rates)
    for _ in range(_MOST_STEPS):
        factor, slope, precision = math.exp(level), observed - level / variance, 1 / variance
        for v in range(first, end):
            plain, by_score, by_square = _power_sums(rates, v, factor)
            scale = 1 / (1 + answers * plain)
            slope -= by_score * scale
            precision += by_square * scale - answers * (by_score * scale) ** 2
        level += min(max(slope / precision, -longest), longest)
        if not abs(slope) > _NEAR_THE_MODE * math.sqrt(precision):
            break
    return level, precision


@step
def _cumulants(rates: Floats, first: int, end: int, factors: Any, answers: bool) -> Any:
    """The sum over a subject's visits, at each node."""
    sums = splat(0.0)
    for v in range(first, end):
        plain = _power_sums(rates, v, factors)[0]
        sums += log(1 + plain) if answers else plain
    return sums


@step
def _expect(rates: Floats, v: int, factors: Any, chances: Any, answers: bool, out: Floats) -> None:
    """Visit v's means, (m,), over nodes that have these `chances`."""
    weights = chances / (1 + _power_sums(rates, v, factors)[0]) if answers else chances
    for j in range(len(rates)):
        weights = weights * factors
        out[j, v] = rates[j, v] * total(weights)


@kernel
def _integrate(
    rates: Floats,
    edges: Ints,
    totals: Floats,
    variances: Floats,
    answers: bool,
    of_subjects: Floats,
    means: Floats,
) -> None:
    nodes, last, lanes = load(NODES, 0), NODES[-1], np.empty(LANES)
    log_weights = log(load(NODE_WEIGHTS, 0)) + nodes * nodes / 2
    for k in range(len(rates)):
        for u in range(len(totals)):
            first, end = edges[u], edges[u + 1]
            mode, precision = _mode(rates[k], first, end, totals[u], variances[k], answers)
            scale = 1 / math.sqrt(precision)
            levels = mode + scale * nodes
            # The vectors' `exp` takes nothing above zero.
            factors = exp(scale * (nodes - last)) * math.exp(mode + scale * last)
            terms = log_weights + levels * (totals[u] - levels / (2 * variances[k]))
            terms -= _cumulants(rates[k], first, end, factors, answers)
            store(lanes, 0, terms)
            highest = lanes.max()
            masses = exp(terms - highest)
            chances = masses / total(masses)
            mean = total(chances * levels)
            of_subjects[0, k, u] = highest + math.log(total(masses) * scale / variances[k] ** 0.5)
            of_subjects[1, k, u] = mean
            of_subjects[2, k, u] = total(chances * (levels - mean) * (levels - mean))
            for v in range(first, end):
                _expect(rates[k], v, factors, chances, answers, means[k])
