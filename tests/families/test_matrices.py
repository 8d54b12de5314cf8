"""The kernels for small matrices, against LAPACK and BLAS."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixtura.families.gaussian.matrices import precisions, reaches_floor, whiten

seeds, sizes = st.integers(0, 2**31), st.integers(1, 35)


def covariances(rng, d, rank):
    roots = rng.normal(size=(3, d, rank)) * 10 ** rng.uniform(-3, 3, (d, 1))
    return roots @ roots.mT


@given(seeds, sizes)
def test_whitening_inverts(seed, d):
    matrices = covariances(np.random.default_rng(seed), d, d + 3)[[0, 0, 1, 2]]
    whiteners, log_determinants = whiten(matrices)
    lower = whiteners[:, :d, :d]
    np.testing.assert_allclose(lower @ matrices @ lower.mT, [np.eye(d)] * 4, atol=1e-9)
    assert not np.triu(whiteners, 1).any()
    np.testing.assert_allclose(log_determinants, np.linalg.slogdet(matrices)[1], atol=1e-7)
    inverses = np.linalg.inv(matrices)
    np.testing.assert_allclose(precisions(whiteners, d), inverses, rtol=1e-5)


@pytest.mark.parametrize("entry", [1.0, 2.0, np.nan, np.inf])
def test_a_matrix_that_is_not_positive_definite_has_no_determinant(entry):
    assert np.isnan(whiten(np.array([[[1, entry], [entry, 1]]]))[1]).all()


@given(seeds, sizes, st.sampled_from([0.5, 2.0]))
def test_the_floor_is_reached_where_the_least_eigenvalue_is_below_it(seed, d, multiple):
    matrices = covariances(np.random.default_rng(seed), d, d + 3)[:1]
    scales = np.sqrt(matrices[0].diagonal())
    least = np.linalg.eigvalsh(matrices[0] / np.outer(scales, scales))[0]
    assert reaches_floor(matrices, multiple * least * scales**2).item() == (multiple > 1)
