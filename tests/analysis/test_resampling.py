from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from planted import MIXED_FAMILIES, blobs, fit_from, mixed

import mixtura
from mixtura import InputError, KMeans, Mixture
from mixtura.analysis.resampling import _matching
from mixtura.analysis.stability import stability
from mixtura.engine.prior import Prior
from mixtura.families.base import Constraints


def errors(table, name="mean"):
    return table.filter(parameter=name)["standard_error"].to_numpy()


def test_parameter_intervals_cover():
    covered = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        truth = (rng.random(300) < 0.3).astype(int)
        x = np.where(rng.random(300) < 0.1, np.nan, rng.normal(3 * truth, 1 + 0.5 * truth))
        frame = pl.DataFrame({"x": x, "n": rng.poisson(3 + 4 * truth)})
        model = fit_from(truth, frame, families={"x": "gaussian", "n": "poisson"}, n_jobs=1)
        table = model.parameter_intervals(60, random_state=seed)
        planted = {(None, "proportion"): [0.7, 0.3], ("n", "mean"): [3, 7]}
        planted |= {("x", "mean"): [0, 3], ("x", "sd"): [1, 1.5]}
        covered += [
            line["lower"] <= planted[key][line["cluster"]] <= line["upper"]
            for line in table.to_dicts()
            if (key := (line["column"], line["parameter"])) in planted
        ]
    assert len(covered) == 240
    assert 0.90 <= np.mean(covered) <= 0.98


def test_weights_count_as_rows_and_outliers_stay_aside():
    x = np.random.default_rng(0).normal(size=200)
    rows = np.append(x, 1e6)[:, None]
    for weight in 1, 9:
        model = Mixture(1, families="gaussian").fit(rows, sample_weight=np.full(201, weight))
        expected = x.std() / np.sqrt(200 * weight)
        assert errors(model.parameter_intervals(300)) == pytest.approx([expected], rel=0.15)


def test_known_labels_carry_into_every_bootstrap():
    """The classes overlap so much that only their labels tell them apart."""
    truth = np.arange(400) % 2
    x = np.random.default_rng(0).normal(0.3 * truth)[:, None]
    model = Mixture(2, families="gaussian").fit(x, labels=np.array(["a", "b"])[truth])
    assert errors(model.parameter_intervals()) == pytest.approx([200**-0.5] * 2, rel=0.2)
    assert model.stability(3).resamples.overall == 1
    assert model.likelihood_ratio_test(19).p_value > 0.05


def test_a_level_that_a_cluster_never_showed_is_not_ruled_out():
    truth = np.arange(100) % 2
    x = np.random.default_rng(0).normal(20 * truth)
    model = fit_from(truth, {"x": x, "kind": np.array(["a", "b"])[truth]}, families="auto")
    unseen = model.parameter_intervals(20).filter(pl.col("value") < 1e-9, parameter="probability")
    assert unseen["upper"].to_list() == pytest.approx([0.049] * 2, abs=0.001)


def test_clusters_are_matched_within_their_known_class():
    overlaps = np.array([[0, 1, 9], [9, 0, 1], [1, 9, 0]])
    free, known = (
        SimpleNamespace(constraints=Constraints(), prior=Prior.even(3, classes=np.array(c)))
        for c in ([-1] * 3, [0, 0, 1])
    )
    assert _matching(free, overlaps).tolist() == [2, 0, 1]
    assert _matching(known, overlaps).tolist() == [1, 0, 2]


def test_results_depend_on_the_seed_and_not_on_the_threads():
    table, truth = mixed(np.random.default_rng(0), 150)
    model = fit_from(truth, table, "VVV", MIXED_FAMILIES, n_jobs=1)
    first = model.parameter_intervals(20)
    assert first.select(model.parameters_.columns).equals(model.parameters_)
    assert model.set_params(n_jobs=2).parameter_intervals(20).equals(first)
    assert not model.parameter_intervals(20, random_state=1).equals(first)


def test_the_chain_is_narrower_than_the_sampling_error():
    X, truth = blobs(np.random.default_rng(0), 300, 2, 2, spread=4)
    model = fit_from(truth, X, algorithm="sem", max_iter=60)
    chain = model.sem_chain().filter(parameter="mean")
    assert chain["chain"].to_numpy().shape == (4, 30)
    assert chain["chain_mean"].to_numpy() == pytest.approx(chain["value"].to_numpy())
    assert (chain["chain_sd"].to_numpy() > 0).all()
    assert (chain["chain_sd"].to_numpy() < errors(model.parameter_intervals(40)) / 2).all()
    with pytest.raises(InputError, match='algorithm="sem"'):
        fit_from(truth, X).sem_chain()


@pytest.mark.parametrize("estimator", [Mixture(4, covariance="EII"), KMeans(4, standardize=False)])
def test_stability_tells_a_real_group_from_a_cut_through_noise(estimator):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(300, 3)), rng.normal(9, 1, (40, 3))])
    found = stability(estimator.fit(X).fitted_, 12).resamples
    real = estimator.labels_[-1]
    assert found.by_cluster[real] > 0.95
    assert np.delete(found.by_cluster, real).max() < 0.85


def test_clear_groups_are_stable():
    X, truth = blobs(np.random.default_rng(0), 200, 2, 2, spread=9)
    found = fit_from(truth, X, "EEE").stability(6)
    assert found.resamples.overall == np.median(found.starts.ari) == 1


def test_the_ratio_test_finds_a_missing_cluster_and_no_more():
    X, _ = blobs(np.random.default_rng(0), 200, 2, 2, spread=4, holes=0.1)
    one, two = (Mixture(k, families="gaussian", covariance="EEE").fit(X) for k in (1, 2))
    test = one.likelihood_ratio_test(19)
    assert test.p_value == 0.05
    assert test.statistic == pytest.approx(2 * (two.log_likelihood_ - one.log_likelihood_), abs=0.1)
    assert two.likelihood_ratio_test(19).p_value > 0.05


def test_a_stretched_scale_does_not_hide_a_second_cluster(penguins):
    flippers = pl.read_csv(penguins, null_values="NA").select("flipper_length_mm")
    one, two = (Mixture(k).fit(flippers) for k in (1, 2))
    test = one.likelihood_ratio_test(19)
    assert test.statistic == pytest.approx(2 * (two.log_likelihood_ - one.log_likelihood_), abs=0.5)
    assert test.p_value == 0.05


def test_the_ratio_test_counts_weights_as_rows():
    x = np.random.default_rng(0).normal(np.arange(60) % 2 * 5)[:, None]
    plain, tripled = (
        Mixture(1, families="gaussian").fit(x, sample_weight=w).likelihood_ratio_test(19)
        for w in (None, np.full(60, 3))
    )
    assert tripled.n_rows == 180
    assert tripled.statistic == pytest.approx(3 * plain.statistic, rel=0.01)


@pytest.mark.parametrize("method", ["parameter_intervals", "stability", "likelihood_ratio_test"])
def test_what_needs_rows_says_so(method, tmp_path):
    X, truth = blobs(np.random.default_rng(0), 60, 2, 2)
    model = fit_from(truth, X)
    with pytest.raises(InputError, match="number of resamples"):
        getattr(model, method)(0)
    model.save(tmp_path / "model.json")
    with pytest.raises(InputError, match="saved model"):
        getattr(mixtura.load(tmp_path / "model.json"), method)()
    elsewhere = replace(model.fitted_.training, source=object())
    model.fitted_ = replace(model.fitted_, training=elsewhere)
    with pytest.raises(InputError, match="in memory"):
        getattr(model, method)()


def test_a_spatial_fit_imputes_from_neighbours_and_refuses_the_bootstrap():
    truth = 4.0 * (np.arange(900) >= 450)
    X = np.random.default_rng(0).normal(truth)[:, None]
    X[7::40] = np.nan
    model = Mixture(2, families="gaussian").fit(X, neighbours=(30, 30))
    assert np.abs(model.impute()[7::40, 0] - truth[7::40]).mean() < 0.5
    assert np.abs(model.impute_multiple(n_draws=1)[0][7::40, 0] - truth[7::40]).mean() < 1.3
    with pytest.raises(InputError, match="spatial"):
        model.stability()
