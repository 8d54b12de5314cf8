"""The M step of the 14 covariance structures (Celeux and Govaert, 1995), from each scatter.

Given the orientations, every structure is one of the diagonal ones, which `axes` solves.
"""

import numpy as np

from mixtura.arrays import Floats
from mixtura.compute.jit import kernel
from mixtura.compute.tape import routine
from mixtura.families.gaussian import maximization
from mixtura.families.gaussian.matrices import invert, whiten
from mixtura.families.gaussian.maximization import ROUNDS, TOLERANCE
from mixtura.families.structure import EEE, EVV, VEE, VVV, Structure

#: The correlated structures whose M steps are routines. The others need NumPy.
IN_ROUTINES = EEE, VEE, VVV
_ROTATION_ROUNDS = 2


def axes(
    structure: Structure, scatter: Floats, seen: Floats, squares: Floats, log_determinants: Floats
) -> Floats:
    """Variances along given axes, (K, d); see `maximization.axes`."""
    letters = "IEV".index(structure.volume), "IEV".index(structure.shape)
    means, out = np.empty(len(scatter)), np.empty(scatter.shape)
    maximization.axes(*letters, scatter, seen, squares, log_determinants, means, out)
    return out


def _along(structure: Structure, spread: Floats, sizes: Floats, log_determinants: Floats) -> Floats:
    d = spread.shape[1]
    return axes(structure, spread, sizes[:, None].repeat(d, axis=1), np.ones(d), log_determinants)


def covariances(
    structure: Structure, scatter: Floats, sizes: Floats, previous: Floats, squares: Floats
) -> Floats:
    """Covariance matrices, (K, d, d), for the correlated structures. `squares` are the products
    of the units in which the structure holds."""
    count, d, _ = scatter.shape
    if structure in IN_ROUTINES:
        out = np.empty(scatter.shape)
        if structure == VEE:
            _proportional(scatter, sizes, previous, np.empty(count), np.empty((d, d)), out)
        else:
            _divide(
                scatter.reshape(count, -1), sizes, int(structure == EEE), out.reshape(count, -1)
            )
        return out
    if structure == EVV:
        volumes = np.exp(whiten(scatter)[1] / d)
        return scatter * (volumes.sum() / sizes.sum() / volumes)[:, None, None]
    scatter, previous = scatter / squares, previous / squares
    if structure.orientation == "V":
        spread, orientation = np.linalg.eigh(scatter)
        spread = np.maximum(spread, 1e-15 * spread[:, -1:])
        variances = _along(structure, spread, sizes, whiten(previous)[1])
    else:
        orientation, variances = _shared_orientation(structure, scatter, sizes, previous)
    return (orientation * variances[:, None, :]) @ orientation.mT * squares


@routine
def _divide(scatter: Floats, sizes: Floats, pooled: int, out: Floats) -> None:
    """Each cluster's scatter over its size, or the sum of the one over that of the other."""
    count, size = scatter.shape
    everyone = 0.0
    for k in range(count):
        everyone += sizes[k]
    for k in range(count):
        own, weight = (0, 1 / everyone) if pooled else (k, 1 / sizes[k])
        for j in range(size):
            out[own, j] = (out[own, j] if k > own else 0.0) + weight * scatter[k, j]
    for k in range(1, count if pooled else 0):
        for j in range(size):
            out[k, j] = out[0, j]


@routine
def _proportional(
    scatter: Floats, sizes: Floats, previous: Floats, volumes: Floats, inverse: Floats, out: Floats
) -> None:
    """Alternate between one matrix, held in `out[0]`, and each cluster's multiple of it."""
    n_clusters, d, _ = scatter.shape
    everyone = 0.0
    for k in range(n_clusters):
        everyone, volumes[k] = everyone + sizes[k], previous[k, 0, 0]
    for _ in range(ROUNDS):
        for k in range(n_clusters):
            weight = 1 / (volumes[k] * everyone)
            for j in range(d):
                for m in range(d):
                    earlier = out[0, j, m] if k else 0.0
                    out[0, j, m] = inverse[j, m] = earlier + weight * scatter[k, j, m]
        invert(inverse)
        change = 0.0
        for k in range(n_clusters):
            trace = 0.0
            for j in range(d):
                for m in range(d):
                    trace += scatter[k, j, m] * inverse[j, m]
            volume = trace / (d * sizes[k])
            change, volumes[k] = change + abs(volume / volumes[k] - 1), volume
        if change < TOLERANCE:
            break
    for k in range(n_clusters - 1, -1, -1):
        for j in range(d):
            for m in range(d):
                out[k, j, m] = volumes[k] * out[0, j, m]


def _shared_orientation(
    structure: Structure, scatter: Floats, sizes: Floats, previous: Floats
) -> tuple[Floats, Floats]:
    """Alternate between the variances and plane rotations (Flury and Gautschi, 1986)."""
    # Matrices with common axes share them with any weighted sum. Clusters that are still all alike
    # have no axes worth keeping.
    first = np.array_equal(previous[0], previous[-1])
    blend = (scatter if first else previous).T @ np.sqrt(np.arange(2, len(sizes) + 2))
    directions = np.ascontiguousarray(np.linalg.eigh(blend)[1].T)
    rotated = directions @ scatter @ directions.T
    spread = np.einsum("kjj->kj", rotated)

    def variances() -> Floats:
        positive = np.maximum(spread, 1e-15 * spread.max(axis=1, keepdims=True))
        return _along(structure, positive, sizes, np.log(positive).sum(axis=1))

    for _ in range(ROUNDS // 3 if first else _ROTATION_ROUNDS):
        _rotate(rotated, 1 / variances(), directions)
    return directions.T, variances()


@kernel
def _rotate(scatter: Floats, precisions: Floats, directions: Floats) -> None:
    """Turn each pair of axes, in place, so as to minimise Σ_kj precision_kj scatter_kjj."""
    n_clusters, d = precisions.shape
    for p in range(d):
        for q in range(p):
            along = across = 0.0
            for k in range(n_clusters):
                gap = precisions[k, q] - precisions[k, p]
                along += gap * (scatter[k, p, p] - scatter[k, q, q])
                across += gap * 2 * scatter[k, p, q]
            angle = np.arctan2(across, along) / 2
            cos, sin = np.cos(angle), np.sin(angle)
            for j in range(d):
                x, y = directions[p, j], directions[q, j]
                directions[p, j], directions[q, j] = cos * x + sin * y, cos * y - sin * x
            for k in range(n_clusters):
                for j in range(d):
                    x, y = scatter[k, p, j], scatter[k, q, j]
                    scatter[k, p, j], scatter[k, q, j] = cos * x + sin * y, cos * y - sin * x
                for j in range(d):
                    x, y = scatter[k, j, p], scatter[k, j, q]
                    scatter[k, j, p], scatter[k, j, q] = cos * x + sin * y, cos * y - sin * x
