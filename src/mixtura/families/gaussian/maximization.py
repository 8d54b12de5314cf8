"""Routines for the Gaussian M steps.

Under heavy tails EM alone moves the overall scale by about ν / (ν + d) of the way. So the mean of
the hidden u is fitted too, and folded into the covariances (parameter-expanded EM; Liu, Rubin and
Wu, 1998), unless that would cross the floor. `tails` holds each cluster's sum of u, or nothing.
"""

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.compute.jit import step
from mixtura.compute.simd import LANES, load, splat, store
from mixtura.compute.tape import routine
from mixtura.families.base import EMPTY

# Inner iterations start from the last M step's answer, and EM needs only an improvement.
ROUNDS, TOLERANCE = 30, 1e-7
#: A structure's letters, for kernels.
IDENTITY, EQUAL, VARYING = range(3)


def widening(sizes: Floats, tails: Floats, pooled: bool) -> Floats:
    """The factors, (K,), by which the covariances are to be widened."""
    _widening(sizes, tails, int(pooled), factors := np.empty(len(sizes)))
    return factors


@routine
def _widening(sizes: Floats, tails: Floats, pooled: int, factors: Floats) -> None:
    size = weight = EMPTY
    for k in range(len(tails)):
        size, weight = size + sizes[k], weight + tails[k]
    for k in range(len(sizes)):
        own = len(tails) and not pooled
        factors[k] = (sizes[k] + EMPTY) / (tails[k] + EMPTY) if own else size / weight


@routine
def subtract_divergences(
    rows: int, log_determinants: Floats, of_precision: Floats, objective: Floats
) -> None:
    """The borrowed rows times Σ_k KL(T ‖ Σ_k), where T⁻¹ is the mean precision, whose
    log-determinant is given, (1,). That T makes the sum least."""
    for k in range(len(log_determinants)):
        objective[0] -= rows / 2 * (log_determinants[k] + of_precision[0])


@step
def _shared_shape(scatter: Floats, seen: Floats, out: Floats, volumes: Floats) -> None:
    """Alternate between one shape, held in `out[0]`, and each cluster's volume."""
    n_clusters, d = scatter.shape
    everyone = 0.0
    for k in range(n_clusters):
        everyone += seen[k, 0]
    for _ in range(ROUNDS):
        for k in range(n_clusters):
            weight = 1 / (volumes[k] * everyone)
            for j in range(d):
                out[0, j] = (out[0, j] if k else 0.0) + weight * scatter[k, j]
        change = 0.0
        for k in range(n_clusters):
            volume = 0.0
            for j in range(d):
                volume += scatter[k, j] / out[0, j]
            volume /= d * seen[k, 0]
            change, volumes[k] = change + abs(volume / volumes[k] - 1), volume
        if change < TOLERANCE:
            break
    for k in range(n_clusters - 1, -1, -1):
        for j in range(d):
            out[k, j] = volumes[k] * out[0, j]


@routine
def axes(
    volume: int,
    shape: int,
    scatter: Floats,
    seen: Floats,
    squares: Floats,
    log_determinants: Floats,
    means: Floats,
    out: Floats,
) -> None:
    """Variances along given axes, (K, d), from the scatter along them and its weights, which vary
    by axis only if nothing is shared. A sphere is round in units whose `squares` are given, and a
    shared shape starts from the last `log_determinants`. `means`, (K,), is scratch."""
    n_clusters, d = scatter.shape
    everyone = whole = 0.0
    for k in range(n_clusters):
        mean = 0.0
        for j in range(d if shape == IDENTITY or (shape, volume) == (VARYING, EQUAL) else 0):
            mean += scatter[k, j] / squares[j] if shape == IDENTITY else np.log(scatter[k, j])
        mean = (log_determinants[k] if shape == EQUAL else mean) / d
        means[k] = mean if shape == IDENTITY else np.exp(mean)
        everyone, whole = everyone + seen[k, 0], whole + means[k]
    if volume == VARYING and shape == EQUAL:
        _shared_shape(scatter, seen, out, means)
        return
    for j in range(d):
        pooled = 0.0
        for k in range(n_clusters if shape == EQUAL else 0):
            pooled += scatter[k, j]
        for k in range(n_clusters):
            own = means[k] * squares[j] if shape == IDENTITY else scatter[k, j]
            if volume == VARYING:
                out[k, j] = own / seen[k, j]
            else:
                out[k, j] = (pooled if shape == EQUAL else own / means[k] * whole) / everyone


@routine
def diagonal_scatter(
    sums: Floats,
    sizes: Floats,
    centres: Floats,
    last: Floats,
    borrowed: int,
    precisions: Floats,
    least: Floats,
    means: Floats,
    scatter: Floats,
    seen: Floats,
) -> None:
    """The means, the scatter and its weights, (K, d) each, from `diagonal_kernels.moments` about
    the `centres`. Each cluster borrows rows that have the given `precisions`.

    Unless `least` is empty, missing cells count as the last variance, as a shared parameter needs,
    and no variance is below it.
    """
    counted = 3 if len(sums) > 3 else 0
    for k in range(len(last)):
        size = max(sizes[k], EMPTY)
        for j in range(last.shape[1]):
            shift = sums[1, k, j] / sums[0, k, j] if sums[0, k, j] > EMPTY else 0.0
            own = sums[2, k, j] - shift * sums[1, k, j] + borrowed / precisions[j]
            weight = sums[counted, k, j] + borrowed
            if len(least):
                own, weight = max(own + max(size - weight, 0.0) * last[k, j], size * least[j]), size
            elif not weight > EMPTY:
                own, weight = last[k, j], 1.0
            means[k, j], scatter[k, j], seen[k, j] = centres[k, j] + shift, own, weight


@routine
def settle_variances(
    floors: Floats,
    last: Floats,
    was_floored: Bools,
    scatter: Floats,
    seen: Floats,
    factors: Floats,
    variances: Floats,
    floored: Bools,
) -> None:
    """Raise the variances to the floor, or else widen them; `factors` become those applied.

    Where clusters or columns share parameters, raising is not the exact maximum. Then the
    `scatter` must be given, and the last variances stay if they fit it better.
    """
    n_clusters, d = variances.shape
    doubtful = crosses = False
    for k in range(n_clusters):
        low = False
        for j in range(d):
            low |= variances[k, j] < floors[j]
            crosses |= factors[k] * variances[k, j] < floors[j]
            variances[k, j] = floors[j] if variances[k, j] < floors[j] else variances[k, j]
        floored[k], crosses, doubtful = low, crosses or low, doubtful or low or was_floored[k]
    loss = 0.0
    for k in range(len(scatter) if doubtful else 0):
        for j in range(d):
            ratio = variances[k, j] / last[k, j]
            loss += seen[k, j] * np.log(ratio) + scatter[k, j] * (1 - ratio) / variances[k, j]
    for k in range(n_clusters):
        factors[k] = 1.0 if crosses or loss > 0 else factors[k]
        floored[k] = was_floored[k] if loss > 0 else floored[k]
        for j in range(d):
            variances[k, j] = last[k, j] if loss > 0 else factors[k] * variances[k, j]


@routine
def full_scatter(
    sums: Floats,
    sizes: Floats,
    heavy: int,
    centres: Floats,
    floors: Floats,
    borrowed: int,
    target: Floats,
    means: Floats,
    scatter: Floats,
    seen: Floats,
) -> None:
    """The means, the scatter and its weights, from `correlated_kernels.moments` about the
    `centres`. Each cluster borrows rows whose covariance is `target`."""
    d = len(floors)
    for k in range(len(sums)):
        size = max(sizes[k], EMPTY)
        weight, seen[k] = max(sums[k, d, d], EMPTY) if heavy else size, size + borrowed
        for j in range(d):
            shift = sums[k, d, j] / weight
            means[k, j] = centres[k, j] + shift
            for m in range(j + 1):
                own = sums[k, j, m] - sums[k, d, m] * shift
                # A trace of the floor keeps every structure's determinants and inverses finite.
                own += 1e-9 * size * floors[j] + 1e-13 * abs(own) if m == j else 0.0
                scatter[k, j, m] = scatter[k, m, j] = own + borrowed * target[j, m]


@routine
def raise_covariances(
    tests: Floats,
    units: Floats,
    heights: Floats,
    directions: Floats,
    last: Floats,
    row: Floats,
    factors: Floats,
    covariances: Floats,
    floored: Bools,
) -> None:
    """Make each covariance the likeliest that is in no direction below the floor, from its
    `spectra`. One that is not finite becomes the last. If any test is NaN, none is widened."""
    count, d, _ = directions.shape
    for k in range(count):
        floored[k], trace = False, 0.0
        if tests[k] == tests[k]:
            continue
        for other in range(count):
            factors[other] = 1
        for p in range(d):
            trace += heights[k, p]
            floored[k] |= not heights[k, p] >= 1
        for j in range(d if floored[k] else 0):
            for m in range(0, j + 1, LANES):
                lift = splat(0.0)
                for p in range(d):
                    lack = max(1 - heights[k, p], 0.0) * directions[k, p, j]
                    lift += lack * load(directions, (k, p, m))
                store(row, m, lift)
            for m in range(j + 1):
                raised = covariances[k, j, m] + row[m] * units[k, j] * units[k, m]
                raised = raised if abs(trace) < np.inf else last[k, j, m]
                covariances[k, j, m] = covariances[k, m, j] = raised


@routine
def settle_covariances(
    scatter: Floats,
    seen: Floats,
    whiteners: Floats,
    log_determinants: Floats,
    last_whiteners: Floats,
    last_log_determinants: Floats,
    last: Floats,
    was_floored: Bools,
    factors: Floats,
    covariances: Floats,
    floored: Bools,
) -> None:
    """Widen the covariances. As in `settle_variances`, if their `whiteners` are given, the last
    ones stay where a floor has made those the better."""
    count, d, _ = covariances.shape
    doubtful, loss = False, 0.0
    for k in range(len(whiteners)):
        doubtful |= floored[k] or was_floored[k]
    for k in range(count if doubtful else 0):
        loss += seen[k] * (log_determinants[k] - last_log_determinants[k])
        for j in range(d):
            for a in range(j + 1):
                new = old = 0.0
                for b in range(j + 1):
                    new += scatter[k, a, b] * whiteners[k, j, b]
                    old += scatter[k, a, b] * last_whiteners[k, j, b]
                loss += new * whiteners[k, j, a] - old * last_whiteners[k, j, a]
    for k in range(count):
        floored[k] = floored[k] if loss <= 0 else was_floored[k]
        for j in range(d):
            for m in range(d):
                widened = factors[k] * covariances[k, j, m]
                covariances[k, j, m] = widened if loss <= 0 else last[k, j, m]
