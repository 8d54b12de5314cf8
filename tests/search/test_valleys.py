import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from mixtura.engine.observations import Observations
from mixtura.families.gaussian.columns import Gaussian
from mixtura.search.election import Ballot, Election, rand_indices
from mixtura.search.valleys import Valleys
from mixtura.table import as_table


def valley(X, side):
    table = as_table(X)
    columns = [Gaussian.learn(table, name, None, "") for name in table.names]
    return Valleys(Observations(table), columns).between(side, ~side)


@pytest.mark.parametrize("gap", [3, 4])
def test_the_depth_is_that_of_the_smoothed_density(gap):
    rng, side = np.random.default_rng(0), np.arange(40_000) % 2 == 0
    X = rng.normal(size=(40_000, 3)) + np.outer(side, [gap, 0, 0])
    grid, variance = np.linspace(0, gap / 2, 200), 1 + (gap / 8) ** 2
    density = np.exp(-(grid**2) / 2 / variance) + np.exp(-((grid - gap) ** 2) / 2 / variance)
    found = valley(X @ rng.normal(size=(3, 3)), side)
    assert found.floor == pytest.approx(density[-1] / density.max(), abs=0.03)


@pytest.mark.parametrize("shape", [(2000, 2), (200, 80), (60, 500)])
def test_a_cut_through_one_cloud_has_no_certain_valley(shape):
    X = np.random.default_rng(1).normal(size=shape)
    assert not valley(X, X.sum(axis=1) > 0).parts(certain=True)


def test_rounding_makes_no_valley():
    X = np.random.default_rng(2).normal(0.5, 0.6, (3000, 1)).round() / 2
    assert not valley(X, X[:, 0] > 0.25).parts(certain=False)


@given(st.integers(0, 2**31))
def test_rand_indices_are_scikit_learns_on_many_rows(seed):
    rng = np.random.default_rng(seed)
    one, weights = rng.integers(3, size=300), rng.integers(1, 20, 300)
    other = np.where(rng.random(300) < rng.random(), one, rng.integers(4, size=300))
    found = rand_indices([one, other], np.array([3, 4]), weights * 1.0)[0, 1]
    expected = adjusted_rand_score(one.repeat(weights), other.repeat(weights))
    assert found == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("body_has_groups", [True, False])
def test_a_few_odd_rows_are_the_answer_only_if_the_others_are_one_group(body_has_groups):
    halves, odd = np.arange(1000) % 2, np.arange(1000) < 10
    first = halves if body_has_groups else odd * 1
    ballots = [
        Ballot(1000, True, True, 1, 0 * halves),
        Ballot(200, True, True, 2, first, np.array([0, 0] if body_has_groups else [0, 1])),
        Ballot(0, True, True, 3, np.where(odd, 2, halves), np.array([0, 0, 1]), certain=2),
    ]
    verdict = Election(ballots, np.ones(1000), gaussian=0.5, joins=True).decide([1, 2, 3])
    ballot, clusters, _ = verdict.best[verdict.n_clusters]
    assert adjusted_rand_score(first, clusters[ballot.components]) == 1
