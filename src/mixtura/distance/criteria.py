"""What a merger costs under each Gaussian model (Banfield and Raftery 1993; Fraley 1998).

W_k is the scatter matrix of cluster k and n_k its size. Live clusters fill the first `count`
slots of each array.
"""

import math

import numpy as np

from mixtura.arrays import Floats
from mixtura.compute.jit import kernel, step
from mixtura.distance.bulk import bulk_rows
from mixtura.distance.kernels import merge_means, nearest_by_ward
from mixtura.distance.memory import require_memory

# A pivot this far below its diagonal entry is rounding error.
_SINGULAR = 1e-12


class Ward:
    """EII: minimise Σ tr W_k."""

    #: Costs found in an earlier epoch are only lower bounds.
    epoch = 0

    def __init__(self, X: Floats) -> None:
        # Means far from the origin would lose digits.
        self.means = np.ascontiguousarray((X - np.median(X, axis=0)).T)
        self.sizes = np.ones(len(X))
        self.count = len(X)

    def nearest(self, slot: int, stop: int) -> tuple[int, float]:
        """The best partner for `slot` among the slots before `stop`, and the cost."""
        return nearest_by_ward(self.means, self.sizes, slot, stop)

    def merge(self, kept: int, freed: int) -> float:
        """Merge two slots, refill `freed` from the last, and return the growth of Σ tr W_k."""
        self.count -= 1
        return merge_means(self.means, self.sizes, kept, freed, self.count)

    def _shift(self, means: Floats, a: int, b: int) -> Floats:
        """The vector w for which a merger adds w wᵀ to the scatter."""
        weight = self.sizes[a] * self.sizes[b] / (self.sizes[a] + self.sizes[b])
        return np.sqrt(weight) * (means[:, a] - means[:, b])


class Pooled(Ward):
    """EEE: minimise |W|, where W = S + Σ W_k.

    S is the covariance of the rows, plus d / n of its mean variance on the diagonal. Without it,
    W would be singular at first, and then set by a handful of chance neighbours.

    A merger multiplies |W| by 1 + wᵀW⁻¹w, so this is Ward's method on means whitened by W. No
    other cost falls by more than that factor. Costs are therefore multiplied by |W|, and kept as
    logarithms: then they never fall, and old ones stay valid as lower bounds.
    """

    def __init__(self, X: Floats) -> None:
        super().__init__(X)
        bulk = bulk_rows(X)
        _, lengths, axes = np.linalg.svd(bulk - bulk.mean(axis=0), full_matrices=False)
        variances = lengths**2 / len(bulk)
        ridge = variances.sum() / len(bulk) or 1.0
        # √ridge S^(−1/2) shrinks the principal axes and leaves any other direction as it is.
        shrinkage = 1 - np.sqrt(ridge / (variances + ridge))
        whitened = self.means - axes.T @ (shrinkage[:, None] * (axes @ self.means))
        self.whitened = whitened / np.sqrt(ridge)
        self.log_determinant = 0.0

    def nearest(self, slot: int, stop: int) -> tuple[int, float]:
        partner, cost = nearest_by_ward(self.whitened, self.sizes, slot, stop)
        return partner, math.log(cost) + self.log_determinant if cost > 0 else -math.inf

    def merge(self, kept: int, freed: int) -> float:
        shift = self._shift(self.whitened, kept, freed)
        growth = merge_means(self.whitened, self.sizes.copy(), kept, freed, self.count - 1)
        # (I + w wᵀ)^(−1/2) = I − w wᵀ / (r (r + 1)), where r² = 1 + wᵀw.
        root, live = math.sqrt(1 + growth), self.whitened[:, : self.count]
        live -= np.outer(shift / (root * (root + 1)), shift @ live)
        self.log_determinant += math.log1p(growth)
        self.epoch += 1
        return super().merge(kept, freed)


class Varying(Ward):
    """VVV: minimise Σ n_k ln(|W_k / n_k| + (tr W_k + α) / n_k). VII: the same without |·|.

    α, the mean variance of the columns, keeps the terms of tiny clusters finite.
    """

    def __init__(self, X: Floats, full: bool) -> None:
        super().__init__(X)
        n, d = X.shape
        # A scatter matrix is singular unless its cluster has more rows than columns.
        d = d if full and n > d else 0
        require_memory(8 * n * d * d, f"The scatter matrices of {n:,} rows", "Use VII or Ward.")
        self.alpha = float(max(bulk_rows(X).var(axis=0).mean(), np.finfo(float).tiny))
        self.scatters = np.zeros((n, d, d))
        self.traces = np.zeros(n)
        self.terms = np.full(n, np.log(self.alpha))

    def nearest(self, slot: int, stop: int) -> tuple[int, float]:
        return _nearest_by_likelihood(
            self.means, self.sizes, self.traces, self.scatters, self.terms, self.alpha, slot, stop
        )

    def merge(self, kept: int, freed: int) -> float:
        shift = self._shift(self.means, kept, freed)
        size = self.sizes[kept] + self.sizes[freed]
        self.traces[kept] += self.traces[freed] + shift @ shift
        log_volume = np.log((self.traces[kept] + self.alpha) / size)
        if self.scatters.size:
            self.scatters[kept] += self.scatters[freed] + np.outer(shift, shift)
            if size > len(shift):
                log_volume = _add_determinant(log_volume, self.scatters[kept] / size)
        self.terms[kept] = size * log_volume
        for values in (self.scatters, self.traces, self.terms):
            values[freed] = values[self.count - 1]
        return super().merge(kept, freed)


@kernel
def _add_determinant(log_value: float, matrix: Floats) -> float:
    """ln(value + |matrix|), by elimination in the lower triangle, which is overwritten."""
    log_determinant = 0.0
    for i in range(len(matrix)):
        diagonal = matrix[i, i]
        for j in range(i + 1):
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j] = total / matrix[j, j]
            elif total > _SINGULAR * diagonal:
                matrix[i, i] = np.sqrt(total)
                log_determinant += np.log(total)
            else:
                return log_value
    return np.logaddexp(log_value, log_determinant)


@step
def _joint_covariance(
    means: Floats, sizes: Floats, scatters: Floats, a: int, b: int, out: Floats
) -> None:
    size = sizes[a] + sizes[b]
    for i in range(len(out)):
        gap = (means[i, a] - means[i, b]) * sizes[a] * sizes[b] / size
        for j in range(i + 1):
            between = gap * (means[j, a] - means[j, b])
            out[i, j] = (scatters[a, i, j] + scatters[b, i, j] + between) / size


@kernel
def _nearest_by_likelihood(
    means: Floats,
    sizes: Floats,
    traces: Floats,
    scatters: Floats,
    terms: Floats,
    alpha: float,
    slot: int,
    stop: int,
) -> tuple[int, float]:
    squares = np.zeros(stop)
    for column in range(len(means)):
        mean = means[column, slot]
        for other in range(stop):
            squares[other] += (means[column, other] - mean) ** 2
    d = scatters.shape[1]
    covariance = np.empty((d, d))
    best, least = -1, np.inf
    for other in range(stop):
        size = sizes[slot] + sizes[other]
        trace = traces[slot] + traces[other] + squares[other] * sizes[slot] * sizes[other] / size
        log_volume = np.log((trace + alpha) / size)
        before = terms[slot] + terms[other]
        # The determinant can only add to the cost, so most pairs are settled without it.
        if other == slot or size * log_volume - before >= least:
            continue
        if 0 < d < size:
            _joint_covariance(means, sizes, scatters, slot, other, covariance)
            log_volume = _add_determinant(log_volume, covariance)
        if size * log_volume - before < least:
            best, least = other, size * log_volume - before
    return best, least
