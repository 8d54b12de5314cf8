"""Visits whose response is known only to lie between two limits, such as a censored one.

Given a subject's exact visits its random effects are normal. Expectation propagation (Minka, 2001)
replaces each interval by a stand-in: the normal observation that moves their moments as it does.
That is exact without random effects (Tobin, 1958), and for a subject with one such visit.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step
from mixtura.compute.simd import LANES, greater, load, log, padded, splat, sqrt, store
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


def _in_lanes(values: Floats) -> Floats:
    """From (K, ...) to (..., K padded). The spare lanes repeat the last cluster."""
    clusters = np.arange(padded(len(values))).clip(max=len(values) - 1)
    return np.moveaxis(values, 0, -1).take(clusters, axis=-1)


def stand_ins(intervals: Intervals, means: Floats, spreads: Floats, noise: Floats) -> StandIns:
    """Given the exact visits alone: the responses' `means`, (K, C), and the covariance of the r
    effects of each column that has intervals, (K, V, q, q). `noise` is (K, m)."""
    visits, columns, (count, n) = intervals.visits, intervals.columns, means.shape
    distinct, ranks = np.unique(columns, return_inverse=True)
    r, edges = spreads.shape[2] // len(distinct), np.append(0, visits.sizes.cumsum())
    found, masses = np.zeros((5, n, padded(count))), np.empty((len(edges) - 1, padded(count)))
    places = edges, columns, ranks * r, visits.design[:r].T.copy(), intervals.limits.T.copy()
    _propagate(*places, _in_lanes(means), _in_lanes(noise), _in_lanes(spreads), found, masses)
    roots, responses, excess, given_means, given_variances = found[..., :count].mT
    scaled = np.empty((count, len(visits.design) + 1, n))
    np.multiply(visits.design, roots.copy()[:, None], out=scaled[:, :-1])
    scaled[:, -1] = responses
    return StandIns(masses[:, :count].T, scaled, excess, given_means, given_variances)


@kernel
def _propagate(
    edges: Ints,
    columns: Ints,
    firsts: Ints,
    loadings: Floats,
    limits: Floats,
    means: Floats,
    noise: Floats,
    spreads: Floats,
    found: Floats,
    masses: Floats,
) -> None:
    """Interval c has `loadings[c]` on the effects from `firsts[c]` on. A subject's stand-ins are
    revised in turn, and each changes the effects' covariance by a matrix of rank one. The clusters
    are the last axis, one in each lane.

    `found` begins with each stand-in's precision, and that times its mean, about `means`. It ends
    with the scale of its visit, its scaled response, and the last three arrays of `StandIns`.
    """
    q, r = spreads.shape[1], loadings.shape[1]
    effects, with_visit = np.empty((q, LANES)), np.empty((q, LANES))
    for v in range(len(edges) - 1):
        passes = _PASSES if q and edges[v + 1] - edges[v] > 1 else 1
        for k in range(0, masses.shape[1], LANES):
            effects[:] = 0
            log_mass, determinant = splat(0.0), splat(1.0)
            for done in range(1, passes + 1):
                for c in range(edges[v], edges[v + 1]):
                    mean = variance = splat(0.0)
                    for a in range(q):
                        product = splat(0.0)
                        for e in range(r):
                            product += load(spreads, (v, firsts[c] + e, a, k)) * loadings[c, e]
                        store(with_visit, (a, 0), product)
                    for e in range(r):
                        mean += loadings[c, e] * load(effects, (firsts[c] + e, 0))
                        variance += loadings[c, e] * load(with_visit, (firsts[c] + e, 0))
                    given = (
                        limits[c, 0],
                        limits[c, 1],
                        load(means, (c, k)),
                        load(noise, (columns[c], k)),
                    )
                    gained, pulled, scaling = _revise(
                        found, c, k, mean, variance, given, done == passes
                    )
                    shrinkage = 1 / (1 + gained * variance)
                    move = (pulled - gained * mean) * shrinkage
                    log_mass += scaling + (pulled * mean + move * (mean + pulled * variance)) / 2
                    determinant *= shrinkage
                    for a in range(q):
                        along = load(with_visit, (a, 0))
                        store(effects, (a, 0), load(effects, (a, 0)) + along * move)
                        along *= gained * shrinkage
                        for b in range(q):
                            change = along * load(with_visit, (b, 0))
                            store(spreads, (v, a, b, k), load(spreads, (v, a, b, k)) - change)
            store(masses, (v, k), log_mass + log(determinant) / 2)


@step
def _revise(
    found: Floats, c: int, k: int, mean: Any, variance: Any, given: tuple[Any, ...], last: bool
) -> tuple[Any, Any, Any]:
    """Revise a stand-in, given the moments of the effects' part of its response. Returns the
    changes in its natural parameters; and the `last` time, the log of the factor by which it is
    scaled to give the interval's own probability."""
    lower, upper, centre, noise = given
    old_precision, old_weighted_mean = load(found, (0, c, k)), load(found, (1, c, k))
    # The cavity: those moments without the visit's own stand-in.
    widening = 1 / (1 - old_precision * variance)
    mean, variance = (mean - variance * old_weighted_mean) * widening, variance * widening
    unit = 1 / sqrt(noise + variance)
    log_mass, first, second = within((lower - centre - mean) * unit, (upper - centre - mean) * unit)
    score = first * unit
    curvature = greater(1 - second + first * first, _LEAST_INFORMATION) * unit * unit
    factor = 1 / (1 - curvature * variance)
    precision, weighted_mean = curvature * factor, (score + curvature * mean) * factor
    changes = precision - old_precision, weighted_mean - old_weighted_mean
    if not last:
        store(found, (0, c, k), precision)
        store(found, (1, c, k), weighted_mean)
        return changes[0], changes[1], splat(0.0)
    root, spread = sqrt(precision * noise), 1 / precision
    store(found, (0, c, k), root)
    store(found, (1, c, k), root * (centre + weighted_mean * spread))
    store(found, (2, c, k), noise * (score * score - curvature) * (noise - spread))
    store(found, (3, c, k), centre + mean)
    store(found, (4, c, k), noise + variance)
    exponent = weighted_mean * (variance * weighted_mean + 2 * mean) - precision * mean * mean
    return changes[0], changes[1], log_mass + (log(factor) - exponent / factor) / 2
