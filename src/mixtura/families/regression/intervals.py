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
    ends, loadings = intervals.limits[:, None] - means, visits.design[:r].T.copy()
    found, together = np.zeros((7, *means.shape)), np.empty(spreads.shape[:2])
    _propagate(edges, ranks * r, loadings, ends.copy(), noise, spreads.copy(), found, together)
    precisions, weighted_means, cavity_means, cavity_variances, masses, scores, curvatures = found
    # A stand-in is scaled to give the interval's own probability.
    widening = 1 + precisions * cavity_variances
    exponents = weighted_means * (cavity_variances * weighted_means + 2 * cavity_means)
    exponents -= precisions * cavity_means**2
    scalings = masses + (np.log(widening) - exponents / widening) / 2
    responses = (means + weighted_means / precisions)[:, None]
    both = np.concatenate([visits.design[None].repeat(len(means), axis=0), responses], axis=1)
    return StandIns(
        log_masses=visits.sums(scalings) + together,
        visits=both * np.sqrt(precisions * noise)[:, None],
        excess=noise * (scores * scores - curvatures) * (noise - 1 / precisions),
        means=means + cavity_means,
        variances=noise + cavity_variances,
    )


@kernel
def _propagate(
    edges: Ints,
    firsts: Ints,
    loadings: Floats,
    ends: Floats,
    noise: Floats,
    spreads: Floats,
    found: Floats,
    together: Floats,
) -> None:
    """Interval c has `loadings[c]` on the effects from `firsts[c]` on. A subject's stand-ins are
    revised in turn, and each changes the effects' covariance by a matrix of rank one.

    `together` gets the log of the integral of the stand-ins, unscaled, over the effects.
    """
    count, q, r = len(spreads), spreads.shape[2], loadings.shape[1]
    effects, with_visit, determinants = np.empty((count, q)), np.empty(q), np.empty(count)
    for v in range(len(edges) - 1):
        effects[:], determinants[:], together[:, v] = 0, 1, 0
        for _ in range(_PASSES if q and edges[v + 1] - edges[v] > 1 else 1):
            for c in range(edges[v], edges[v + 1]):
                # With the clusters innermost, a revision need not wait for the one before it.
                for k in range(count):
                    mean = variance = 0.0
                    for a in range(q):
                        with_visit[a] = 0
                        for e in range(r):
                            with_visit[a] += spreads[k, v, firsts[c] + e, a] * loadings[c, e]
                    for e in range(r):
                        mean += loadings[c, e] * effects[k, firsts[c] + e]
                        variance += loadings[c, e] * with_visit[firsts[c] + e]
                    gained, pulled = _revise(found, k, c, mean, variance, ends, noise[k, c])
                    shrinkage = 1 / (1 + gained * variance)
                    move = (pulled - gained * mean) * shrinkage
                    together[k, v] += (pulled * mean + move * (mean + pulled * variance)) / 2
                    determinants[k] *= shrinkage
                    for a in range(q):
                        effects[k, a] += with_visit[a] * move
                        factor = gained * shrinkage * with_visit[a]
                        for b in range(q):
                            spreads[k, v, a, b] -= factor * with_visit[b]
        for k in range(count):
            together[k, v] += math.log(determinants[k]) / 2


@step
def _revise(
    found: Floats, k: int, c: int, mean: float, variance: float, ends: Floats, noise: float
) -> tuple[float, float]:
    """Revise a stand-in, given the moments of the effects' part of its response. Returns the
    changes in its natural parameters: its precision, and that times its mean."""
    old_precision, old_weighted_mean = found[0, k, c], found[1, k, c]
    # The cavity: those moments without the visit's own stand-in.
    widening = 1 / (1 - old_precision * variance)
    mean, variance = (mean - variance * old_weighted_mean) * widening, variance * widening
    unit = 1 / math.sqrt(noise + variance)
    log_mass, first, second = within((ends[0, k, c] - mean) * unit, (ends[1, k, c] - mean) * unit)
    score, curvature = first * unit, max(1 - second + first**2, _LEAST_INFORMATION) * unit**2
    factor = 1 / (1 - curvature * variance)
    found[0, k, c], found[1, k, c] = curvature * factor, (score + curvature * mean) * factor
    found[2, k, c], found[3, k, c], found[4, k, c] = mean, variance, log_mass
    found[5, k, c], found[6, k, c] = score, curvature
    return found[0, k, c] - old_precision, found[1, k, c] - old_weighted_mean
