import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_moons

from mixtura.analysis.agreement import adjusted_rand
from mixtura.columns.distances import measure
from mixtura.distance import memory
from mixtura.distance.density import NOISE, find_dense_regions
from mixtura.errors import InputError
from mixtura.spec.spec import Spec


def space(data, metric="auto"):
    return measure(data, Spec.of("dbscan", metric=metric)).space


@given(st.integers(0, 2**32 - 1), st.sampled_from([0.5, 1, 2]), st.integers(1, 9))
def test_equals_scikit_learn_with_copies_and_rows_at_the_radius(seed, radius, min_samples):
    X = np.random.default_rng(seed).integers(14, size=(120, 2))
    found = find_dense_regions(space(X, "manhattan"), radius, min_samples)
    expected = DBSCAN(radius, min_samples=min_samples, metric="manhattan").fit(X)
    assert adjusted_rand(found.labels, expected.labels_) == 1
    np.testing.assert_array_equal(found.labels == NOISE, expected.labels_ == -1)
    np.testing.assert_array_equal(np.flatnonzero(found.core), expected.core_sample_indices_)
    assert (np.diff(np.bincount(found.labels[found.labels >= 0])) <= 0).all()


def test_the_proposed_radius_separates_moons_from_each_other_and_from_strays():
    X, truth = make_moons(800, noise=0.05, random_state=1)
    found = find_dense_regions(space(np.vstack([X, [[3, 3], [-2, -2], [1e5, 0]]])))
    assert adjusted_rand(found.labels[:800], truth) > 0.98
    assert found.labels[800:].tolist() == [NOISE] * 3


def test_many_copies_of_few_rows(case):
    table, truth = case("duplicates")
    assert adjusted_rand(find_dense_regions(space(table)).labels, truth) == 1


def test_too_many_neighbours_are_refused(blobs, monkeypatch):
    monkeypatch.setattr(memory, "spare_bytes", lambda: 1e5)
    with pytest.raises(InputError, match=r"120 neighbours.*smaller radius"):
        find_dense_regions(space(blobs[0]), radius=100)
