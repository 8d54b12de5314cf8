"""Kernels for what is small in a factor model. The products with the rows are left to BLAS.

y = (z, 1) holds a row's factors and a constant. Where loadings are shared, arrays that do not
depend on the means have one cluster, not K.
"""

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel, step
from mixtura.compute.simd import LANES, broadcast, load, splat, store
from mixtura.families.base import EMPTY
from mixtura.families.gaussian.correlated_kernels import invert


@kernel
def score(
    projections: Floats,
    centres: Floats,
    covariances: Floats,
    log_determinants: Floats,
    y: Floats,
    explained: Floats,
) -> None:
    """For complete rows, write y, (K, q + 1, n), and what z takes off the squared distance.

    `projections` are Λ Ψ⁻¹ x, and `centres` are Λ Ψ⁻¹ μ. `covariances` come as Λ Ψ⁻¹ Λᵀ, and leave
    as the inverse of I plus that.
    """
    distinct, q, width = projections.shape
    for own in range(distinct):
        for a in range(q):
            covariances[own, a, a] += 1
        log_determinants[own] = invert(covariances[own])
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
    """The same for the h incomplete rows, each with `centres`, (K, q, h), and `precisions`,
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
                uncertain, total = max(a, b) < size - 1, 0.0
                for h, i in enumerate(rows):
                    doubt = responsibilities[k, i] * covariances[own, h, a, b] if uncertain else 0.0
                    products[k, a, b, h] = weights[k, i] * y[k, a, i] * y[k, b, i] + doubt
                    total += doubt
                gram[k, a, b] += total
    return products


@step
def _add_scatter(gram: Floats, centre: Floats, out: Floats) -> None:
    """From Σ y yᵀ, write the factors' mean and add their scatter to `out`."""
    q = len(centre)
    for a in range(q):
        centre[a] = gram[q, a] / gram[q, q] if gram[q, q] > EMPTY else 0.0
        for b in range(q):
            out[a, b] += gram[a, b] - gram[q, b] * centre[a]


@kernel
def centre(grams: Floats, distinct: int) -> tuple[Floats, Floats]:
    """The factors' means, (K, m, q), and their scatter within clusters, (distinct, m, q, q)."""
    n_clusters, m, q = len(grams), grams.shape[1], grams.shape[2] - 1
    centres, scatter = np.zeros((n_clusters, m, q)), np.zeros((distinct, m, q, q))
    for k in range(n_clusters):
        for j in range(m):
            _add_scatter(grams[k, j], centres[k, j], scatter[k % distinct, j])
    return centres, scatter


@kernel
def regress(
    sums: Floats,
    products: Floats,
    centres: Floats,
    scatter: Floats,
    ridge: float,
    overall: Floats,
    means: Floats,
    noise: Floats,
) -> Floats:
    """Each column's slopes on the factors, (distinct, q, d). Moves `means` and replaces `noise`.

    `centres` and `scatter` are over each column's observed rows, or one for all columns, and
    `overall` over all rows.
    """
    distinct, m, q, _ = scatter.shape
    n_clusters, d = means.shape
    cross, loadings = np.zeros((distinct, q)), np.zeros((distinct, q, d))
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
    return loadings
