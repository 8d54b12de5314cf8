"""Seeding and rough k-means, against brute force and scikit-learn."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans

from mixtura.engine.cloud import Cloud
from mixtura.engine.observations import Observations
from mixtura.families.gaussian.columns import Gaussian
from mixtura.search.starts import Starts
from mixtura.table import as_table

seeds = st.integers(0, 2**31)


@given(seeds, st.integers(1, 9), st.sampled_from([0, 0.2]))
def test_seeds_are_those_of_greedy_kmeans_plus_plus(seed, count, holes):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(50, 3)), rng.uniform(0.1, 2, 50)
    X[rng.random(X.shape) < holes] = np.nan
    filled, draws = np.where(np.isnan(X), np.nanmean(X, axis=0), X), np.random.default_rng(0)
    rows, squares = [], np.inf
    for _ in range(count):
        ends = np.cumsum(weights * squares if rows else weights)
        tries = ends.searchsorted(ends[-1] * draws.random(2 + int(np.log(count)) if rows else 1))
        outcomes = np.minimum(squares, np.nansum((filled[tries, None] - X) ** 2, axis=2))
        best = (outcomes @ weights).argmin()
        rows, squares = [*rows, tries[best]], outcomes[best]
    found = Cloud.of(X, weights).spread_rows(count, np.random.default_rng(0))
    np.testing.assert_allclose(found, filled[rows])


@given(seeds, st.integers(1, 2))
def test_steps_are_lloyds(seed, steps):
    X = np.random.default_rng(seed).normal(size=(200, 3))
    labels, centres, _ = Cloud.of(X, np.ones(200)).group(X[:4], steps)
    theirs = KMeans(4, init=X[:4], n_init=1, max_iter=steps, tol=0).fit(X)
    np.testing.assert_allclose(centres, theirs.cluster_centers_, atol=1e-12)
    assert (labels == theirs.labels_).all()


def test_a_wide_table_keeps_its_distances_in_the_span_of_its_rows():
    X = np.random.default_rng(0).normal(size=(12, 300)) * np.arange(1, 301)
    table = as_table(X)
    columns = [Gaussian.learn(table, name, None, "") for name in table.names]
    points = Starts(Observations(table), columns)._plain.points
    assert points.shape == (12, 12)
    np.testing.assert_allclose(pdist(points), pdist(X / X.std(axis=0)))
