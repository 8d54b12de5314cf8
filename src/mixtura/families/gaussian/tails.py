"""Student's t as a normal with covariance Σ / u, for a hidden u ~ Gamma(ν / 2, rate ν / 2).

Given a row's p observed cells, at the squared Mahalanobis distance δ, u is Gamma((ν + p) / 2, rate
(ν + δ) / 2) (Peel and McLachlan, 2000). `distances` are δ, (K, width); `counts` are p, (width,).
"""

from functools import lru_cache

import numpy as np
from scipy.special import gammaln

from mixtura.arrays import Floats
from mixtura.compute.jit import kernel
from mixtura.compute.simd import LANES, load, log, reciprocal, splat, store, total, where


def add_log_density(freedom: float, d: int, counts: Floats, distances: Floats, out: Floats) -> None:
    """Add what turns a normal's log-density at its mean into the t's at these distances."""
    _add_log_density(freedom, peaks(freedom, d)[counts.astype(np.intp)], counts, distances, out)


@lru_cache(maxsize=64)
def peaks(freedom: float, d: int) -> Floats:
    """For each p, the t's log-density at its mean less the normal's."""
    half, halves = freedom / 2, np.arange(d + 1) / 2
    return gammaln(half + halves) - gammaln(half) - halves * np.log(half)


@kernel
def _add_log_density(
    freedom: float, heights: Floats, counts: Floats, distances: Floats, out: Floats
) -> None:
    inverse = 1 / freedom
    for k in range(len(out)):
        # Two vectors at a time, because a logarithm is one long chain of steps.
        for i in range(0, len(counts), 2 * LANES):
            left = log(1.0 + load(distances, (k, i)) * inverse)
            right = log(1.0 + load(distances, (k, i + LANES)) * inverse)
            for at, fall in ((i, left), (i + LANES, right)):
                power = 0.5 * (freedom + load(counts, at))
                store(out, (k, at), load(out, (k, at)) + load(heights, at) - power * fall)


@kernel
def weigh(freedom: float, counts: Floats, responsibilities: Floats, distances: Floats) -> Floats:
    """Turn `distances` into responsibilities times E[u], in place. Returns each cluster's sum."""
    sums = np.empty(len(distances))
    for k in range(len(distances)):
        lanes = splat(0.0)
        for i in range(0, len(counts), LANES):
            spread = freedom + load(distances, (k, i))
            expected = (freedom + load(counts, i)) * reciprocal(spread)
            weight = where(spread < 1e300, load(responsibilities, (k, i)) * expected, 0.0)
            store(distances, (k, i), weight)
            lanes += weight
        sums[k] = total(lanes)
    return sums
