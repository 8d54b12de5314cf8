import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import blobs, fit_from
from sklearn import cluster

import mixtura
from mixtura import KMeans
from mixtura.analysis.agreement import adjusted_rand


@given(
    st.integers(0, 2**31),
    st.integers(1, 9),
    st.integers(2, 12),
    st.sampled_from([0, 1.7e9]),
    st.booleans(),
)
def test_given_centres_lead_where_scikit_learn_goes(seed, d, k, offset, weighted):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, d)) + offset - offset
    weights = rng.random(300) + 0.1 if weighted else None
    theirs = cluster.KMeans(k, init=X[:k], n_init=1, tol=0).fit(X, sample_weight=weights)
    ours = KMeans(init=X[:k] + offset, tol=0).fit(X + offset, sample_weight=weights)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-9)
    np.testing.assert_allclose(ours.cluster_centers_ - offset, theirs.cluster_centers_, atol=1e-6)
    np.testing.assert_allclose(ours.transform(X + offset), theirs.transform(X), atol=1e-5)


def test_it_is_cem_with_one_spherical_variance():
    X, truth = blobs(np.random.default_rng(0), 200, 3, 3, spread=2)
    cem = fit_from(truth, X, "EII", algorithm="cem", equal_proportions=True)
    model = KMeans(init=[X[truth == k].mean(axis=0) for k in range(3)], tol=0).fit(X)
    assert adjusted_rand(model.labels_, cem.labels_) == 1
    assert model.icl_ == pytest.approx(cem.icl_)


def test_missing_cells_are_skipped():
    X, truth = blobs(np.random.default_rng(1), 300, 6, 3, spread=9, holes=0.2)
    model = KMeans(3, tol=0).fit(X)
    centres = [np.nanmean(X[model.labels_ == k], axis=0) for k in range(3)]
    np.testing.assert_allclose(model.cluster_centers_, centres)
    assert model.inertia_ == pytest.approx(
        np.nansum((X - model.cluster_centers_[model.labels_]) ** 2)
    )
    assert adjusted_rand(model.labels_, truth) > 0.95


def test_an_emptied_cluster_is_seeded_again():
    X, _ = blobs(np.random.default_rng(2), 150, 2, 3, spread=12)
    model = KMeans(init=[X[0], [1e6, 0], [0, 1e6]]).fit(X)
    assert np.bincount(model.labels_, minlength=3).min() > 0


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_each_stopping_rule_stops_sooner():
    X = np.random.default_rng(3).normal(size=(3000, 4))
    full, *sooner = (
        KMeans(init=X[:8], **rule).fit(X).n_iter_
        for rule in ({"tol": 0}, {"tol": 1e-2}, {"tol": 0, "inertia_tol": 1e-2}, {"max_iter": 3})
    )
    assert max(sooner) < full < 300


@pytest.mark.parametrize("init", ["k-means++", "random", "refined"])
def test_the_criterion_finds_the_count(init):
    rng = np.random.default_rng(4)
    truth = np.arange(400) % 4
    model = KMeans(init=init).fit(rng.normal(size=(400, 4)) + 8 * np.eye(4)[truth])
    assert model.n_clusters_ == 4 and adjusted_rand(model.labels_, truth) == 1


@pytest.mark.parametrize("algorithm", ["sem", "caem"])
def test_drawing_escapes_poor_optima(algorithm):
    X, _ = blobs(np.random.default_rng(5), 120, 2, 4, spread=2.5)

    def mean_inertia(algorithm):
        fits = (
            KMeans(4, init="random", n_init=1, algorithm=algorithm, random_state=s)
            for s in range(20)
        )
        return np.mean([each.fit(X).inertia_ for each in fits])

    assert mean_inertia(algorithm) < mean_inertia("cem")


def test_standardising_ignores_units_and_survives_saving(tmp_path):
    X, _ = blobs(np.random.default_rng(6), 200, 3, 3)
    table = pl.DataFrame(X * [1, 1e4, 1e-3]).with_row_index("id").with_columns(site=pl.lit("a"))
    model = KMeans(3, standardize=True).fit(table)
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(model.labels_, KMeans(3).fit(X / X.std(axis=0)).labels_)
    np.testing.assert_array_equal(
        mixtura.load(tmp_path / "model.json").transform(table), model.transform(table)
    )
    assert set(model.left_out_) == {"id", "site"}
