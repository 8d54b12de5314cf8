"""The routines for small matrices, against LAPACK and BLAS."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixtura.families.gaussian.matrices import precisions, spectra, whiten
from mixtura.families.gaussian.products import inner_products, multiply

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
    np.testing.assert_allclose(precisions(whiteners, d)[:, :, :d], inverses, rtol=1e-5)
    mean = precisions(whiteners, d, averaged=True)[0, :, :d]
    np.testing.assert_allclose(mean, inverses.mean(axis=0), rtol=1e-5)


@pytest.mark.parametrize("entry", [1.0, 2.0, np.nan, np.inf])
def test_a_matrix_that_is_not_positive_definite_has_no_determinant(entry):
    assert np.isnan(whiten(np.array([[[1, entry], [entry, 1]]]))[1]).all()


@settings(max_examples=150)
@given(seeds, sizes, sizes, st.sampled_from([1, 1e-2, 1e-12]), st.booleans())
def test_spectra_rebuild_their_matrices(seed, d, rank, floor, blocked):
    matrices = covariances(np.random.default_rng(seed), d, rank)
    if blocked:
        matrices *= np.arange(d) % 3 == np.arange(d)[:, None] % 3
    units, heights, directions = spectra(
        matrices, floor * matrices[0].diagonal(), np.full(3, np.nan)
    )
    scaled, rows = matrices / units[:, None] / units[:, :, None], directions[:, :, :d]
    tolerance = 1e-12 * (1 + np.abs(heights).max())
    np.testing.assert_allclose(np.sort(heights), np.linalg.eigvalsh(scaled), atol=tolerance)
    np.testing.assert_allclose(rows.mT * heights[:, None] @ rows, scaled, atol=tolerance)
    np.testing.assert_allclose(rows @ rows.mT, [np.eye(d)] * 3, atol=1e-12)


@given(seeds, sizes, sizes, st.sampled_from([32, 96, 1056]))
def test_products(seed, a, b, width):
    rng = np.random.default_rng(seed)
    left, right, out = rng.normal(size=(a, b)), rng.normal(size=(b, width)), np.empty((a, width))
    multiply(left, right, out)
    np.testing.assert_allclose(out, left @ right, atol=1e-12)
    np.testing.assert_allclose(inner_products(out, right), out @ right.T, atol=1e-9)
