from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import mahalanobis

from mixtura import InputError, make_mixture
from mixtura.families.structure import CODES


def test_rows_follow_the_stated_parameters():
    X, labels, truth = make_mixture(60_000, 3, proportions=[3, 1], missing=0.1)
    assert np.bincount(labels) / len(X) == pytest.approx([0.75, 0.25], abs=0.01)
    assert np.isnan(X).mean() == pytest.approx(0.1, abs=0.005)
    for k in range(2):
        own = X[(labels == k) & ~np.isnan(X).any(axis=1)]
        assert own.mean(axis=0) == pytest.approx(truth.means[k], abs=0.06)
        assert np.cov(own.T) == pytest.approx(truth.covariances[k], abs=0.15)


@given(st.integers(1, 5), st.integers(2, 7), st.floats(0.5, 20), st.integers(0, 99))
def test_the_closest_means_are_at_the_separation(d, count, separation, seed):
    _, means, covariances = make_mixture(5, d, count, separation=separation, random_state=seed)[2]
    distances = [
        mahalanobis(means[a], means[b], np.linalg.inv((covariances[a] + covariances[b]) / 2))
        for a, b in combinations(range(count), 2)
    ]
    assert min(distances) == pytest.approx(separation)


@pytest.mark.parametrize("code", CODES)
def test_covariances_have_the_structure_and_no_simpler_one(code):
    first, second = make_mixture(5, 3, 2, covariance=code)[2].covariances
    values = np.linalg.eigvalsh([first, second])
    volumes = values.prod(axis=1) ** (1 / 3)
    shapes = values / volumes[:, None]
    assert np.isclose(*volumes) == (code[0] == "E")
    assert np.allclose(*shapes) == (code[1] != "V")
    assert np.allclose(shapes, 1) == (code[1] == "I")
    assert np.allclose(first @ second, second @ first) == (code[2] != "V")
    assert np.allclose(first, np.diag(np.diag(first))) == (code[2] == "I")


def test_given_parameters_set_the_shape_and_the_seed_sets_the_rows():
    means = [[0, 0, 0], [9, 9, 9]]
    X, _, truth = make_mixture(7, means=means)
    assert X.shape == (7, 3)
    assert truth.means.tolist() == means
    assert np.array_equal(X, make_mixture(7, means=means)[0])
    assert not np.array_equal(X, make_mixture(7, means=means, random_state=1)[0])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"n_clusters": 3, "proportions": [1, 1]}, "disagree on n_clusters"),
        ({"covariances": [[[1, 2], [2, 1]]]}, "positive definite"),
        ({"covariances": [[[1, 0.5], [0, 1]]]}, "symmetric"),
        ({"means": [1, 2]}, r"shape \(K, d\)"),
        ({"proportions": [1, 0]}, "above 0"),
        ({"missing": 1}, "probability"),
        ({"separation": -1}, "0 or more"),
    ],
)
def test_bad_arguments_are_named(arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        make_mixture(**arguments)
