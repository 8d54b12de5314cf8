"""The algebra of random effects, against dense matrices for one subject at a time."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag

from mixtura.families.regression.effects import Rotated, Solved


@given(
    seed=st.integers(0, 2**32 - 1),
    m=st.integers(1, 4),
    r=st.integers(1, 3),
    n_subjects=st.sampled_from([0, 1, 8, 11, 270]),
    visits_differ=st.booleans(),
)
def test_each_step_equals_dense_algebra(seed, m, r, n_subjects, visits_differ):
    rng, count, p, q = np.random.default_rng(seed), 3, r + 1, m * r
    leading = rng.normal(size=(count if visits_differ else 1, m, r, p + 1, n_subjects))
    leading *= np.triu(np.ones((r, p + 1)))[..., None]
    # The first two clusters are one run, and share their variances.
    roots, noise = rng.normal(size=(2, q, q))[[0, 0, 1]], rng.uniform(0.2, 2, (2, m))[[0, 0, 1]]
    prior, contrasts = roots @ roots.mT, rng.normal(size=(count, m, p + 1))
    weights, rotated = rng.random((count, n_subjects)), Rotated(leading, np.empty(0))

    solved = Solved.of(rotated, contrasts, noise, prior)
    means, covariances = solved.effects(rotated, prior, np.array([m - 1]))
    information, traces = solved.information(rotated, weights)

    sums, diagonals = np.zeros((count, m * p, m * p)), np.zeros((count, q))
    for k, u in np.ndindex(count, n_subjects):
        visits = leading[k % len(leading), ..., u]
        B, x = block_diag(*visits[..., :r]), block_diag(*visits[..., :p])
        inverse = np.linalg.inv(B @ prior[k] @ B.T + np.diag(noise[k].repeat(r)))
        residuals, with_visits = np.matvec(visits, contrasts[k]).ravel(), prior[k, -r:] @ B.T
        assert np.isclose(solved.squares[k, u], residuals @ inverse @ residuals)
        assert np.isclose(solved.log_determinants[k, u], -np.linalg.slogdet(inverse).logabsdet)
        assert np.allclose(means[k, :, u], with_visits @ inverse @ residuals)
        explained = with_visits @ inverse @ with_visits.T
        assert np.allclose(covariances[k, u], prior[k, -r:, -r:] - explained)
        sums[k] += weights[k, u] * x.T @ inverse @ x
        diagonals[k] += weights[k, u] * inverse.diagonal()
    assert np.allclose(information.reshape(sums.shape), sums)
    assert np.allclose(traces, diagonals.reshape(count, m, r).sum(axis=2))
