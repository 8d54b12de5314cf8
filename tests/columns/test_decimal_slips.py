"""Misplaced decimal points are outliers, even where there are enough for a group."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from mixtura import Mixture


def patients(rng, n=800):
    classes = rng.integers(2, size=n)
    return rng.normal([170, 70, 120], [7, 5, 6], (n, 3)) + np.outer(classes, [0, 30, 35]), classes


@pytest.mark.parametrize("factor", [0.01, 0.1, 10])
def test_heights_in_another_unit_are_no_cluster(factor):
    values, classes = patients(np.random.default_rng(1))
    values[:20, 0] *= factor
    model = Mixture().fit(values)
    assert model.n_clusters_ == 2 and adjusted_rand_score(model.labels_[20:], classes[20:]) > 0.95
    assert model.fitted_.summary.total_weight == len(values) - 20


@pytest.mark.parametrize("factors", [(6, 1, 1), (10, 10, 10)])
def test_a_group_at_another_multiple_or_high_in_all_columns_is_a_cluster(factors):
    values = patients(np.random.default_rng(1))[0]
    values[:20] *= factors
    labels = Mixture().fit(values).labels_
    assert not np.isin(labels[:20], labels[20:]).any()
