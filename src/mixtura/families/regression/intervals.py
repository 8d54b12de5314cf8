"""Visits whose response is known only to lie between two limits, such as a censored one.

Given a subject's exact visits its random effects are normal. Expectation propagation (Minka, 2001)
replaces each interval by a stand-in: the normal observation that moves their moments as it does.
That is exact without random effects (Tobin, 1958), and for a subject with one such visit.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step
from mixtura.families.gaussian.normal import within
from mixtura.families.regression.visits import Visits

#: Passes over a subject's intervals. A fixed number keeps the likelihood smooth, and a further pass
#: would change it by less than the approximation errs.
_PASSES = 3
#: Keeps the stand-in of a limit that says nothing finite.
_LEAST_INFORMATION = 1e-12


class Intervals(NamedTuple):
    """The C such visits of a tile, which belong to V of its subjects."""

    subjects: Ints  #: (V,)
    visits: Visits
    limits: Floats  #: (2, C), on the working scale
    columns: Ints  #: (C,), the place of each one's column in the block

    @property
    def owners(self) -> Ints:
        """Each one's subject, (C,)."""
        return self.subjects.repeat(self.visits.sizes)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Of several columns with the same terms. A subject's stay in the order of the parts."""
        owners = np.concatenate([part.owners for part in parts])
        order, (subjects, sizes) = owners.argsort(kind="stable"), np.unique_counts(owners)
        arrays = ((p.visits.design, p.visits.responses, p.limits, p.columns) for p in parts)
        design, responses, limits, columns = (
            np.hstack(pieces).take(order, axis=-1) for pieces in zip(*arrays, strict=True)
        )
        return cls(subjects, Visits(sizes, design, responses), limits, columns)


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
    effects of each column that has intervals, (K, V, q, q). `noise` is (K, m)."""
    visits, noise = intervals.visits, noise.take(intervals.columns, axis=1)
    distinct, ranks = np.unique(intervals.columns, return_inverse=True)
    r, edges = spreads.shape[2] // len(distinct), np.append(0, visits.sizes.cumsum())
    found, log_masses = np.zeros((*means.shape, 6)), np.empty(spreads.shape[:2])
    ends, loadings = intervals.limits.T - means[..., None], visits.design[:r].T.copy()
    given = edges, ranks * r, loadings, np.ascontiguousarray(ends), noise, spreads.copy()
    _propagate(*given, np.empty((2, spreads.shape[2])), found, log_masses)
    precisions, weighted_means, cavity_means, variances, scores, curvatures = found.transpose(
        2, 0, 1
    )
    responses = (means + weighted_means / precisions)[:, None]
    both = np.concatenate([visits.design[None].repeat(len(means), axis=0), responses], axis=1)
    return StandIns(
        log_masses=log_masses,
        visits=both * np.sqrt(precisions * noise)[:, None],
        excess=noise * (scores * scores - curvatures) * (noise - 1 / precisions),
        means=means + cavity_means,
        variances=variances,
    )


@kernel
def _propagate(
    edges: Ints,
    firsts: Ints,
    loadings: Floats,
    ends: Floats,
    noise: Floats,
    spreads: Floats,
    work: Floats,
    found: Floats,
    log_masses: Floats,
) -> None:
    """Interval c has `loadings[c]` on the effects from `firsts[c]` on. The stand-ins are revised in
    turn, and each changes the effects' covariance by a matrix of rank one."""
    effects, with_visit = work[0], work[1]
    for k in range(len(found)):
        for v in range(len(edges) - 1):
            spread, together, log_mass = spreads[k, v], 0.0, 0.0
            for a in range(len(effects)):
                effects[a] = 0
            for _ in range(_PASSES if len(effects) and edges[v + 1] - edges[v] > 1 else 1):
                log_mass = 0.0
                for c in range(edges[v], edges[v + 1]):
                    mean = variance = 0.0
                    for a in range(len(effects)):
                        with_visit[a] = 0
                        for e in range(loadings.shape[1]):
                            with_visit[a] += spread[firsts[c] + e, a] * loadings[c, e]
                    for e in range(loadings.shape[1]):
                        mean += loadings[c, e] * effects[firsts[c] + e]
                        variance += loadings[c, e] * with_visit[firsts[c] + e]
                    old_precision, old_weighted = found[k, c, 0], found[k, c, 1]
                    log_mass += _revise(found, k, c, mean, variance, ends, noise[k, c])
                    gained, pulled = found[k, c, 0] - old_precision, found[k, c, 1] - old_weighted
                    together += _log_integral(mean, variance, gained, pulled)
                    shrinkage = 1 / (1 + gained * variance)
                    for a in range(len(effects)):
                        effects[a] += with_visit[a] * (pulled - gained * mean) * shrinkage
                        for b in range(len(effects)):
                            spread[a, b] -= gained * shrinkage * with_visit[a] * with_visit[b]
            log_masses[k, v] = log_mass + together


@step
def _log_integral(mean: float, variance: float, precision: float, weighted_mean: float) -> float:
    """ln E exp(weighted_mean x − precision x² / 2), for a normal x of that mean and variance."""
    exponent = weighted_mean * (variance * weighted_mean + 2 * mean) - precision * mean * mean
    return (exponent / (1 + precision * variance) - math.log(1 + precision * variance)) / 2


@step
def _revise(
    found: Floats, k: int, c: int, mean: float, variance: float, ends: Floats, noise: float
) -> float:
    """Revise a stand-in, given the moments of the effects' part of its response. Returns the log of
    the factor with which it gives the interval's own probability."""
    # The cavity: those moments without the visit's own stand-in.
    kept = 1 - found[k, c, 0] * variance
    mean, variance = (mean - variance * found[k, c, 1]) / kept, variance / kept
    unit = 1 / math.sqrt(noise + variance)
    log_mass, first, second = within((ends[k, c, 0] - mean) * unit, (ends[k, c, 1] - mean) * unit)
    score, curvature = first * unit, max(1 - second + first**2, _LEAST_INFORMATION) * unit**2
    precision = curvature / (1 - curvature * variance)
    weighted_mean = (score / curvature + mean) * precision
    found[k, c, 0], found[k, c, 1] = precision, weighted_mean
    found[k, c, 2], found[k, c, 3] = mean, noise + variance
    found[k, c, 4], found[k, c, 5] = score, curvature
    return log_mass - _log_integral(mean, variance, precision, weighted_mean)
