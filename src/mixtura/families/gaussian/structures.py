"""The M step of the 14 covariance structures (Celeux and Govaert, 1995), from each scatter.

Given the orientations, every structure is one of the diagonal ones, which `axes` solves.
"""

import numpy as np

from mixtura.arrays import Floats
from mixtura.compute.jit import kernel
from mixtura.families.gaussian import maximization
from mixtura.families.gaussian.correlated_kernels import invert, whiten
from mixtura.families.gaussian.maximization import ROUNDS, TOLERANCE
from mixtura.families.structure import EEE, EVV, VEE, VVV, Structure

_ROTATION_ROUNDS = 2


def axes(structure: Structure, scatter: Floats, sizes: Floats, previous: Floats) -> Floats:
    """Variances along given axes, (K, d), from the scatter along them and the last variances."""
    letters = "IEV".index(structure.volume), "IEV".index(structure.shape)
    return maximization.axes(*letters, scatter, sizes, previous)


def covariances(
    structure: Structure, scatter: Floats, sizes: Floats, previous: Floats, squares: Floats
) -> Floats:
    """Covariance matrices, (K, d, d), for the correlated structures. `squares` are the products
    of the units in which the structure holds."""
    if structure == VVV:
        return scatter / sizes[:, None, None]
    if structure == EEE:
        return (scatter.sum(axis=0, keepdims=True) / sizes.sum()).repeat(len(sizes), axis=0)
    if structure == EVV:
        volumes = _volumes(scatter)
        return scatter * (volumes.sum() / sizes.sum() / volumes)[:, None, None]
    if structure == VEE:
        return _proportional(scatter, sizes, previous[:, 0, 0].copy())
    scatter, previous = scatter / squares, previous / squares
    if structure.orientation == "V":
        spread, orientation = np.linalg.eigh(scatter)
        spread = np.maximum(spread, 1e-15 * spread[:, -1:])
        variances = axes(structure, spread, sizes, _volumes(previous)[:, None] + 0 * spread)
    else:
        orientation, variances = _shared_orientation(structure, scatter, sizes, previous)
    return (orientation * variances[:, None, :]) @ orientation.mT * squares


def _volumes(matrices: Floats) -> Floats:
    return np.exp(whiten(matrices)[1] / matrices.shape[1])


@kernel
def _proportional(scatter: Floats, sizes: Floats, volumes: Floats) -> Floats:
    """Alternate between one matrix, held in `out[0]`, and each cluster's multiple of it."""
    n_clusters, d, _ = scatter.shape
    out, inverse, everyone = np.zeros((n_clusters, d, d)), np.zeros((d, d)), 0.0
    for k in range(n_clusters):
        everyone += sizes[k]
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
    return out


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
        return axes(structure, positive, sizes, positive)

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
