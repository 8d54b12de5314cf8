"""Weights, outliers and labels mean the same whichever method, start or front they go through."""

import numpy as np
import polars as pl
import pytest
from planted import blobs, parameter

from mixtura import KMeans, Mixture, MixtureClassifier, MixtureImputer, load


def test_heavy_rows_are_no_outliers():
    X = np.r_[np.random.default_rng(0).normal(size=100), 50, 51, 52][:, None]
    weights = np.r_[np.ones(100), 100, 100, 100]
    weighted = Mixture(2).fit(X, sample_weight=weights)
    repeated = Mixture(2).fit(X.repeat(weights.astype(int), axis=0))
    assert not weighted.outliers_.any()
    assert weighted.proportions_ == pytest.approx([0.75, 0.25])
    assert repeated.proportions_ == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize("estimator", [KMeans, Mixture])
def test_tiny_weights_are_shares(estimator):
    X, _ = blobs(np.random.default_rng(0), 200, 2, 2, spread=10)
    assert estimator().fit(X, sample_weight=np.full(200, 0.001)).n_clusters_ == 2


def test_k_means_sets_gross_outliers_aside_unless_told_not_to():
    X, truth = blobs(np.random.default_rng(1), 200, 2, 2, spread=10)
    X = np.r_[X, [[1e5, 0]]]
    aside, kept = (KMeans(2, outliers=mode).fit(X) for mode in ("auto", "keep"))
    means = sorted(X[:-1][truth == k, 0].mean() for k in range(2))
    assert sorted(aside.cluster_centers_[:, 0]) == pytest.approx(means)
    assert kept.cluster_centers_[1].tolist() == pytest.approx([1e5, 0])


@pytest.mark.parametrize("n_init", [1, None])
def test_a_stray_row_is_found_from_one_start_too(n_init):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    X = np.r_[np.c_[x, x + rng.normal(0, 0.04, 200)], [[2, -2]]]
    model = Mixture(1, n_init=n_init).fit(X)
    assert np.flatnonzero(model.outliers_).tolist() == [200]
    assert parameter(model, "x0", "correlation")[0] > 0.998


def test_predict_flags_the_rows_that_the_fit_did(run, tmp_path):
    X = np.random.default_rng(0).standard_t(2, (200, 2)).round(1)
    X[7] = [9e6, -7e6]
    pl.DataFrame(X, ["a", "b"]).write_csv("t.csv")
    run("fit t.csv -k 2 --no-report -o fitted")
    run("predict fitted/model.json t.csv -o predicted")
    fitted, predicted = (pl.read_csv(f"{name}/clusters.csv") for name in ("fitted", "predicted"))
    assert fitted["outlier"].sum() > 0
    assert predicted.equals(fitted)


def test_minus_one_in_a_column_of_labels_is_unknown():
    X, truth = blobs(np.random.default_rng(2), 120, 2, 2, spread=10)
    labels = np.where(np.arange(120) % 4, -1, truth)
    model = Mixture().fit(pl.DataFrame(X).with_columns(y=labels), labels="y")
    assert model.cluster_names_ == ["0", "1"]
    assert model.labels_.astype(int).tolist() == truth.tolist()


def test_a_classifier_compares_its_counts_with_the_same_shared_levels():
    rng = np.random.default_rng(3)
    y, half = np.arange(400) % 2, np.arange(400) // 2 % 2
    X = pl.DataFrame(rng.normal(np.c_[8 * y, 3.5 * half])).with_columns(
        town=rng.choice(list("abcdefghijklmnopqrst"), 400)
    )
    both, one, two = (MixtureClassifier(count).fit(X, y) for count in ([1, 2], 1, 2))
    assert two.bic_ < one.bic_
    assert both.n_components_ == 2 and both.n_parameters_ == two.n_parameters_


def test_a_saved_imputer_fills_as_it_did(tmp_path):
    X, truth = blobs(np.random.default_rng(4), 120, 3, 2, spread=10)
    frame = pl.DataFrame(X.round(2), ["a", "b", "c"]).with_columns(
        total=pl.col("a") + pl.col("b"),
        site=pl.lit("north"),
        kind=np.array(["x", "y"])[truth],
        code=10 * truth,
        email=pl.Series([f"person{i}@example.org" for i in range(120)]),
    )
    imputer = MixtureImputer(2).fit(frame)
    imputer.save(tmp_path / "model.json")
    holed = pl.DataFrame([each.scatter(j, None) for j, each in enumerate(frame.head(8))])
    filled = load(tmp_path / "model.json").transform(holed)
    assert filled.equals(imputer.transform(holed))
    assert filled["total"][3] == pytest.approx(frame["total"][3])
    assert filled["code"][6] == frame["code"][6] and filled["site"][4] == "north"
    assert "@example.org" not in (tmp_path / "model.json").read_text()
