"""Routines for a factor model, besides its products with the rows.

y = (z, 1) holds a row's factors and a constant. Where loadings are shared, arrays that do not
depend on the means have one cluster, not K.
"""

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel
from mixtura.compute.simd import LANES, broadcast, load, splat, store, total, where
from mixtura.compute.tape import routine
from mixtura.families.base import EMPTY
from mixtura.families.gaussian.matrices import invert

#: Keeps the factors' covariance regular in a cluster with no rows.
_JITTER = 1e-12


@routine
def project(
    loadings: Floats,
    noise: Floats,
    means: Floats,
    origin: Floats,
    slopes: Floats,
    centres: Floats,
    covariances: Floats,
    log_determinants: Floats,
) -> None:
    """Λ Ψ⁻¹, (distinct, q, d); that times μ less the `origin`, (K, q); and for complete rows M⁻¹
    and ln |M|, (distinct, 1)."""
    distinct, q, d = slopes.shape
    for own in range(distinct):
        for a in range(q):
            for j in range(d):
                slopes[own, a, j] = loadings[own, a, j] / noise[own, j]
            for b in range(a + 1):
                entry = 1.0 * (a == b)
                for j in range(d):
                    entry += slopes[own, a, j] * loadings[own, b, j]
                covariances[own, a, b] = covariances[own, b, a] = entry
        log_determinants[own, 0] = invert(covariances[own])
    for k in range(len(means)):
        for a in range(q):
            own, entry = k % distinct, 0.0
            for j in range(d):
                entry += slopes[own, a, j] * (means[k, j] - origin[j])
            centres[k, a] = entry


@routine
def score(
    projections: Floats, centres: Floats, covariances: Floats, y: Floats, explained: Floats
) -> None:
    """For complete rows, write y, (K, q + 1, n), and what z takes off the squared distance, from
    the `projections` Λ Ψ⁻¹ x."""
    distinct, q, width = projections.shape
    for k in range(len(y)):
        own = k % distinct
        for i in range(0, width, LANES):
            square = splat(0.0)
            for a in range(q):
                mean = splat(0.0)
                for b in range(q):
                    offset = load(projections, (own, b, i)) - broadcast(centres, (k, b))
                    mean += broadcast(covariances, (own, a, b)) * offset
                store(y, (k, a, i), mean)
                square += mean * (load(projections, (own, a, i)) - broadcast(centres, (k, a)))
            store(y, (k, q, i), splat(1.0))
            store(explained, (k, i), square)


@routine
def explain(log_determinants: Floats, explained: Floats, out: Floats, apart: Floats) -> None:
    """Turn the noise's log-density, or its distances if they are `apart`, into the model's."""
    distinct, by_row = len(log_determinants), log_determinants.shape[1] > 1
    for k in range(len(out)):
        own = k % distinct
        for i in range(0, out.shape[1], LANES):
            loss = (
                load(log_determinants, (own, i))
                if by_row
                else broadcast(log_determinants, (own, 0))
            )
            if len(apart):
                rest = load(apart, (k, i)) - load(explained, (k, i))
                store(apart, (k, i), where(rest < 0.0, 0.0, rest))
            else:
                loss -= load(explained, (k, i))
            store(out, (k, i), load(out, (k, i)) - 0.5 * loss)


@routine
def weigh(
    y: Floats,
    covariances: Floats,
    whole: Floats,
    responsibilities: Floats,
    weights: Floats,
    weighted: Floats,
    gram: Floats,
) -> None:
    """y times the weights, and Σ y yᵀ with the factors' covariance in the complete rows."""
    n_clusters, size, width = y.shape
    for k in range(n_clusters):
        own, complete = k % len(covariances), splat(0.0)
        for i in range(0, width, LANES):
            complete += load(responsibilities, (k, i)) * load(whole, i)
        for a in range(size):
            for i in range(0, width, LANES):
                store(weighted, (k, a, i), load(y, (k, a, i)) * load(weights, (k, i)))
            for b in range(a + 1):
                left = right = splat(0.0)
                for i in range(0, width, 2 * LANES):
                    left += load(weighted, (k, a, i)) * load(y, (k, b, i))
                    right += load(weighted, (k, a, i + LANES)) * load(y, (k, b, i + LANES))
                doubt = total(complete) * covariances[own, a, b] if a < size - 1 else 0.0
                gram[k, a, b] = gram[k, b, a] = total(left + right) + doubt


@routine
def recentre(seen: Floats, means: Floats, origin: Floats, products: Floats) -> None:
    """Turn Σ y (x − origin) into Σ y (x − μ), given Σ y yᵀ for each column or one for all."""
    n_clusters, size, d = products.shape
    for k in range(n_clusters):
        for a in range(size):
            for j in range(d):
                column = j if seen.shape[1] > 1 else 0
                products[k, a, j] -= seen[k, column, size - 1, a] * (means[k, j] - origin[j])


@kernel
def score_incomplete(
    rows: Ints,
    projections: Floats,
    centres: Floats,
    precisions: Floats,
    log_determinants: Floats,
    y: Floats,
    explained: Floats,
) -> None:
    """As `score` for the h incomplete rows, each with `centres`, (K, q, h), and `precisions`,
    (distinct, h, q, q), over its own observed columns."""
    distinct, q, _ = projections.shape
    for k in range(len(y)):
        own = k % distinct
        for h, i in enumerate(rows):
            if k == own:
                for a in range(q):
                    precisions[own, h, a, a] += 1
                log_determinants[own, i] = invert(precisions[own, h])
            explained[k, i] = 0
            for a in range(q):
                mean = 0.0
                for b in range(q):
                    mean += precisions[own, h, a, b] * (projections[own, b, i] - centres[k, b, h])
                y[k, a, i] = mean
                explained[k, i] += mean * (projections[own, a, i] - centres[k, a, h])


@kernel
def incomplete_products(
    rows: Ints,
    y: Floats,
    covariances: Floats,
    responsibilities: Floats,
    weights: Floats,
    gram: Floats,
) -> Floats:
    """Each incomplete row's expected y yᵀ, weighted, (K, q + 1, q + 1, h). Adds the part that is
    due to the factors' covariance to `gram`."""
    n_clusters, size, _ = y.shape
    products = np.empty((n_clusters, size, size, len(rows)))
    for k in range(n_clusters):
        own = k % len(covariances)
        for a in range(size):
            for b in range(size):
                uncertain, doubts = max(a, b) < size - 1, 0.0
                for h, i in enumerate(rows):
                    doubt = responsibilities[k, i] * covariances[own, h, a, b] if uncertain else 0.0
                    products[k, a, b, h] = weights[k, i] * y[k, a, i] * y[k, b, i] + doubt
                    doubts += doubt
                gram[k, a, b] += doubts
    return products


def centre(grams: Floats, distinct: int) -> tuple[Floats, Floats]:
    """The factors' means, (K, m, q), and their scatter within clusters, (distinct, m, q, q)."""
    n_clusters, m, q = len(grams), grams.shape[1], grams.shape[2] - 1
    _centre(
        grams, centres := np.empty((n_clusters, m, q)), scatter := np.empty((distinct, m, q, q))
    )
    return centres, scatter


@routine
def _centre(grams: Floats, centres: Floats, scatter: Floats) -> None:
    n_clusters, m, q = centres.shape
    for k in range(n_clusters):
        own = k % len(scatter)
        for j in range(m):
            for a in range(q):
                mean = grams[k, j, q, a] / grams[k, j, q, q] if grams[k, j, q, q] > EMPTY else 0.0
                centres[k, j, a] = mean
                for b in range(q):
                    earlier = scatter[own, j, a, b] if k > own else 0.0
                    scatter[own, j, a, b] = earlier + grams[k, j, a, b] - grams[k, j, q, b] * mean


@routine
def regress(
    sums: Floats,
    products: Floats,
    sizes: Floats,
    centres: Floats,
    scatter: Floats,
    overall: Floats,
    cross: Floats,
    means: Floats,
    noise: Floats,
    loadings: Floats,
) -> None:
    """Each column's slopes on the factors, (distinct, q, d). Moves `means` and replaces `noise`.

    `centres` and `scatter` are over each column's observed rows, or one for all columns, and
    `overall` over all rows. `cross`, (distinct, q), is scratch.
    """
    distinct, m, q, _ = scatter.shape
    (n_clusters, d), ridge = means.shape, 0.0
    for k in range(n_clusters):
        ridge += 1e-9 * sizes[k] / n_clusters
    for j in range(d):
        column, rest, weight = min(j, m - 1), 0.0, 0.0
        for k in range(n_clusters):
            own = k if distinct > 1 else 0
            for a in range(q):
                earlier = cross[own, a] if k > own else 0.0
                cross[own, a] = earlier + products[k, a, j] - centres[k, column, a] * sums[1, k, j]
        for own in range(distinct):
            if j < m:
                for a in range(q):
                    scatter[own, j, a, a] += ridge
                invert(scatter[own, j])
            for a in range(q):
                slope = 0.0
                for b in range(q):
                    slope += scatter[own, column, a, b] * cross[own, b]
                loadings[own, a, j], rest = slope, rest - slope * cross[own, a]
        for k in range(n_clusters):
            shift = sums[1, k, j] / sums[0, k, j] if sums[0, k, j] > EMPTY else 0.0
            rest += sums[2, k, j] - shift * sums[1, k, j]
            weight += sums[3 if len(sums) > 3 else 0, k, j]
            own = k if distinct > 1 else 0
            for a in range(q if m > 1 else 0):
                shift += loadings[own, a, j] * (overall[k, 0, a] - centres[k, column, a])
            means[k, j] += shift
        for k in range(n_clusters if weight > EMPTY else 0):
            noise[k, j] = rest / weight


@routine
def expand(spread: Floats, sizes: Floats, factors: Floats, slopes: Floats, out: Floats) -> None:
    """The loadings, (K, q, d): the slopes times a root of the factors' widened covariance. Their
    scatter, `spread`, gives way to its Cholesky factor."""
    distinct, q, d = slopes.shape
    everyone = 0.0
    for k in range(len(sizes)):
        everyone += sizes[k]
    for own in range(distinct):
        size = max(sizes[own], EMPTY) if distinct > 1 else everyone
        for a in range(q):
            for b in range(a + 1):
                rest = factors[own] * spread[own, a, b] / size + _JITTER * (a == b)
                for c in range(b):
                    rest -= spread[own, a, c] * spread[own, b, c]
                spread[own, a, b] = rest / spread[own, b, b] if b < a else np.sqrt(rest)
    for k in range(len(out)):
        own = k % distinct
        for a in range(q):
            for b in range(a, q):
                for j in range(d):
                    earlier = out[k, a, j] if b > a else 0.0
                    out[k, a, j] = earlier + spread[own, b, a] * slopes[own, b, j]
