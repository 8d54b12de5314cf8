"""The M step of the 14 covariance structures (Celeux and Govaert, 1995), from each scatter.

Given the orientations, every structure is one of the diagonal ones, which `axes` solves.
`sizes`, (G,), are the weights behind the scatter.
"""

from collections.abc import Callable

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel
from mixtura.families.gaussian.matrices import diagonals, invert, whiten
from mixtura.families.runs import Runs, by_cluster
from mixtura.families.structure import EEE, EVV, VEE, VVV, Structure

# Inner iterations start from the last M step's answer, and EM needs only an improvement.
_ROUNDS, _TOLERANCE = 10, 1e-2
_ROTATION_ROUNDS = 2


def axes(
    structure: Structure, scatter: Floats, sizes: Floats, log_determinants: Floats, runs: Runs
) -> Floats:
    """Variances along given axes, (G, d), from the scatter along them. A shared shape starts from
    the `log_determinants` of the last covariances."""
    d = scatter.shape[1]
    if structure.spherical:
        scatter = scatter.mean(axis=1, keepdims=True).repeat(d, axis=1)
    if structure.volume == "V" and structure.shape == "E":
        return _proportional(scatter, sizes, np.exp(log_determinants / d), np.reciprocal, runs)
    if structure.volume == "V":
        return scatter / sizes[:, None]
    if structure.shape == "V":
        return scatter * _equal_volumes(np.log(scatter).mean(axis=1), sizes, runs)[:, None]
    return runs.total(scatter) / runs.total(sizes)[:, None]


def _equal_volumes(log_volumes: Floats, sizes: Floats, runs: Runs) -> Floats:
    """The factors, (G,), that give scatters of these volumes the one that they share."""
    volumes = np.exp(log_volumes)
    return runs.total(volumes) / runs.total(sizes) / volumes


def _proportional(
    scatter: Floats, sizes: Floats, volumes: Floats, inverse: Callable[[Floats], Floats], runs: Runs
) -> Floats:
    """Alternate between one shape, a vector or a matrix, and each cluster's multiple of it."""
    flat, everyone, d = scatter.reshape(len(sizes), -1), runs.total(sizes), scatter.shape[1]
    for _ in range(_ROUNDS):
        shapes = runs.sum(flat / (volumes * everyone)[:, None]).reshape(-1, *scatter.shape[1:])
        traces = np.vecdot(flat, inverse(shapes).reshape(len(shapes), -1)[runs.owners])
        volumes, last = traces / (d * sizes), volumes
        if not (np.abs(volumes / last - 1) > _TOLERANCE).any():
            break
    return shapes[runs.owners] * by_cluster(volumes, scatter)


def covariances(
    structure: Structure, scatter: Floats, sizes: Floats, last: Floats, units: Floats, runs: Runs
) -> Floats:
    """Covariance matrices, (G, d, d), of a correlated structure that holds in the `units`, (d,)."""
    if structure == VVV:
        return scatter / sizes[:, None, None]
    if structure == EEE:
        return (runs.sum(scatter) / runs.sum(sizes)[:, None, None]).take(runs.owners, axis=0)
    if structure == VEE:
        return _proportional(scatter, sizes, last[:, 0, 0], lambda shapes: invert(shapes)[0], runs)
    if structure == EVV:
        return scatter * _equal_volumes(whiten(scatter)[1] / len(units), sizes, runs)[:, None, None]
    squares = np.outer(units, units)
    scatter, last = np.nan_to_num(scatter / squares), last / squares
    if structure.orientation == "V":
        spread, orientation = np.linalg.eigh(scatter)
        spread = np.maximum(spread, 1e-15 * spread[:, -1:])
        variances = axes(structure, spread, sizes, whiten(last)[1], runs)
    else:
        orientation, variances = _shared_orientation(structure, scatter, sizes, last, runs)
    return (orientation * variances[:, None, :]) @ orientation.mT * squares


def _shared_orientation(
    structure: Structure, scatter: Floats, sizes: Floats, last: Floats, runs: Runs
) -> tuple[Floats, Floats]:
    """Alternate between the variances and plane rotations (Flury and Gautschi, 1986)."""
    # Matrices with common axes share them with any weighted sum. Clusters that are still all alike
    # have no axes worth keeping.
    first = np.array_equal(last[runs.firsts], last[runs.edges[1:] - 1])
    weights = np.sqrt(2 + np.arange(len(sizes)) - runs.firsts[runs.owners])
    blends = runs.sum((scatter if first else last) * weights[:, None, None])
    directions = np.linalg.eigh(blends)[1].mT.copy()
    rotated = directions[runs.owners] @ scatter @ directions[runs.owners].mT
    spread = diagonals(rotated)

    def variances() -> Floats:
        positive = np.maximum(spread, 1e-15 * spread.max(axis=1, keepdims=True))
        return axes(structure, positive, sizes, np.log(positive).sum(axis=1), runs)

    for _ in range(_ROUNDS if first else _ROTATION_ROUNDS):
        _rotate(rotated, 1 / variances(), runs.edges, directions)
    return directions[runs.owners].mT, variances()


@kernel
def _rotate(scatter: Floats, precisions: Floats, edges: Ints, directions: Floats) -> None:
    """Turn each pair of each run's axes, the rows of `directions`, (R, d, d), in place, so as to
    minimise Σ_kj precision_kj scatter_kjj."""
    d = precisions.shape[1]
    for run in range(len(directions)):
        for p in range(d):
            for q in range(p):
                along = across = 0.0
                for k in range(edges[run], edges[run + 1]):
                    gap = precisions[k, q] - precisions[k, p]
                    along += gap * (scatter[k, p, p] - scatter[k, q, q])
                    across += gap * 2 * scatter[k, p, q]
                angle = np.arctan2(across, along) / 2
                cos, sin = np.cos(angle), np.sin(angle)
                for j in range(d):
                    x, y = directions[run, p, j], directions[run, q, j]
                    directions[run, p, j] = cos * x + sin * y
                    directions[run, q, j] = cos * y - sin * x
                for k in range(edges[run], edges[run + 1]):
                    for j in range(d):
                        x, y = scatter[k, p, j], scatter[k, q, j]
                        scatter[k, p, j], scatter[k, q, j] = cos * x + sin * y, cos * y - sin * x
                    for j in range(d):
                        x, y = scatter[k, j, p], scatter[k, j, q]
                        scatter[k, j, p], scatter[k, j, q] = cos * x + sin * y, cos * y - sin * x
