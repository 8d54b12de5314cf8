"""The logistic process: at time t, segment s has a probability in proportion to e^(a_s + b_s t).

Gates are (K, S, 2): a and b, on scaled time, both zero for the first segment.
"""

import numpy as np
from scipy.special import softmax

from mixtura.arrays import Floats
from mixtura.families.curve.kernels import STEEPEST, advance, overlap_sums

#: The M step sees where the points lie in time as weights on these.
NODES = np.linspace(-1, 1, 512)
_FIRST_SLOPE = 4.0


def even_gates(grid: Floats, n_segments: int) -> Floats:
    """Soft boundaries, (S, 2), with the same number of the grid's times between each two."""
    boundaries = np.quantile(grid, np.arange(1, n_segments) / n_segments)
    steps = _FIRST_SLOPE * n_segments * np.column_stack([-boundaries, np.ones(len(boundaries))])
    return np.vstack([np.zeros(2), steps.cumsum(axis=0)])


def shares(gates: Floats, times: Floats) -> Floats:
    """Each segment's probability, (K, S, T)."""
    return softmax(gates[:, :, :1] + gates[:, :, 1:] * times, axis=1)


def limited(gates: Floats) -> Floats:
    """The same boundaries, none of them steeper than the nodes can follow."""
    steps = np.diff(gates, axis=1, prepend=gates[:, :1])
    return (steps * (STEEPEST / np.maximum(np.abs(steps[:, :, 1:]), STEEPEST))).cumsum(axis=1)


def improved(gates: Floats, gradient: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """A Newton step of the weighted logistic regression, shortened until it gains, and that gain.

    The `gradient` is exact, and so is the maximum. Only the curvature is taken from the `weights`,
    (K, nodes).
    """
    count, size = gates.shape[:2]
    overlaps = overlap_sums(gates, NODES, weights).sum(axis=3).reshape(count, size, size, 3)
    squares = np.einsum("kssj->ksj", overlaps).copy()
    # The curvature is Σ w (diag p − p pᵀ) t^j, and since Σ p = 1 each of its rows sums to zero.
    curvature = -overlaps - overlaps.swapaxes(1, 2)
    diagonal = np.einsum("kssj->ksj", curvature)
    diagonal[:] = 0
    diagonal[:] = -curvature.sum(axis=2)
    free = 2 * (size - 1)
    hessians = curvature[:, 1:, 1:, [[0, 1], [1, 2]]].swapaxes(2, 3).reshape(count, free, free)
    ridge = (1e-11 * weights.sum(axis=1) + 1e-100)[:, None, None] * np.eye(free)
    steps, moved = np.zeros_like(gates), gates.copy()
    solved = np.linalg.solve(hessians + ridge, gradient[:, 1:].reshape(count, free, 1))
    steps[:, 1:] = solved.reshape(count, size - 1, 2)
    return moved, advance(moved, steps, gradient + (squares + diagonal)[:, :, :2], NODES, weights)
