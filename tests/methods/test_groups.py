"""`criterion="auto"`: the groups in tables that no plain Gaussian mixture describes."""

import json

import numpy as np
import polars as pl
import pytest
from clouds import SHAPES, clouds
from planted import blobs, parameter

from mixtura import InputError, Mixture, load
from mixtura.analysis.agreement import adjusted_rand


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n", "k"), [(1000, 1), (1000, 3), (20_000, 1), (20_000, 2)])
def test_groups_of_any_shape_are_counted_by_their_gaps(shape, n, k):
    X, truth = clouds(shape, n, k)
    model = Mixture(range(1, 7)).fit(X)
    assert model.n_clusters_ == k
    assert adjusted_rand(truth, model.labels_) > 0.97


@pytest.mark.parametrize(
    ("name", "count", "least"),
    [
        ("one_factor", 1, 1),
        ("heavy_tails", 3, 0.9),
        ("curved_groups", 2, 0.9),
        ("noise_columns", 3, 0.85),
        ("twelve_groups", 12, 0.9),
    ],
)
def test_reported_tables(shared, name, count, least):
    frame = pl.read_csv(shared / f"reported/{name}.csv")
    model = Mixture(ignore="truth").fit(frame)
    assert model.n_clusters_ == count
    assert adjusted_rand(frame["truth"], model.labels_) >= least
    assert len(model.shared_columns_) == 40 * (name == "noise_columns")


@pytest.mark.parametrize(("name", "least"), [("iris", 0.85), ("ais", 0.8), ("raisin", 0.35)])
def test_real_tables_when_told_their_count(shared, name, least):
    frame = pl.read_csv(shared / f"real/{name}.csv")
    model = Mixture(frame["truth"].n_unique(), ignore="truth").fit(frame)
    assert adjusted_rand(frame["truth"], model.labels_) >= least


@pytest.fixture(scope="module")
def moons():
    rng, truth = np.random.default_rng(0), np.arange(900) % 2
    angle, sign = rng.uniform(0, np.pi, 900), 1 - 2 * truth
    X = np.c_[sign * np.cos(angle) + truth, sign * np.sin(angle) + 0.4 * truth]
    X = 10 + X + rng.normal(0, 0.07, X.shape)
    return Mixture().fit(X), X, truth


def test_clusters_of_several_components_speak_as_clusters(moons):
    model, X, truth = moons
    assert model.n_clusters_ == 2 < model.n_components_
    assert adjusted_rand(truth, model.labels_) > 0.98
    chances = model.predict_proba(X)
    assert chances.shape == (900, 2) and chances.sum(axis=1) == pytest.approx(1)
    assert model.proportions_ == pytest.approx([0.5, 0.5], abs=0.01)
    for k in range(2):
        own = X[model.labels_ == k]
        assert parameter(model, "x0", "mean")[k] == pytest.approx(own[:, 0].mean(), abs=0.02)
        assert parameter(model, "x1", "sd")[k] == pytest.approx(own[:, 1].std(), rel=0.1)
    rows, clusters = model.sample(2000)
    assert np.mean(model.predict(rows) == clusters) > 0.98


def test_every_analysis_takes_such_clusters(moons):
    model = moons[0]
    assert len(model.explain().profiles.traits) == 2
    assert model.parameter_intervals(20).height == model.parameters_.height
    assert model.stability(2).resamples.by_cluster.shape == (2,)
    assert "components make up 2 clusters" in model.report()


def test_a_saved_model_keeps_its_components_and_its_alternatives(moons, tmp_path):
    model, X, _ = moons
    model.save(tmp_path / "model.json")
    saved = load(tmp_path / "model.json")
    np.testing.assert_allclose(saved.predict_proba(X), model.predict_proba(X))
    assert saved.with_clusters(4).predict(X).tolist() == model.alternatives_["k4"].to_list()


@pytest.mark.parametrize("criterion", ["auto", "icl"])
def test_alternatives_are_the_labels_of_models_at_other_counts(criterion):
    X, _ = blobs(np.random.default_rng(1), 300, 3, 3, spread=8)
    model = Mixture(range(1, 6), criterion=criterion).fit(X)
    assert model.alternatives_.columns == ["k2", "k3", "k4", "k5"]
    assert model.alternatives_["k3"].to_list() == model.labels_.tolist()
    other = model.with_clusters(2)
    assert (other.n_clusters_, model.n_clusters_) == (2, 3)
    assert other.labels_.tolist() == model.alternatives_["k2"].to_list()
    assert other.log_likelihood_ == pytest.approx(other.score_samples(X).sum())
    assert other.candidates_.filter(chosen=True)["n_clusters"].to_list() == [2]
    with pytest.raises(InputError, match="only with 1, 2, 3, 4, 5"):
        model.with_clusters(8)


def test_the_command_line_writes_alternatives_and_says_how_clear_the_choice_was(
    run, penguins, tmp_path
):
    printed = run(f"fit {penguins} --ignore species --no-report -o out")
    others, summary = (
        pl.read_csv("out/alternatives.csv"),
        json.loads((tmp_path / "out/summary.json").read_text()),
    )
    assert others["k3"].to_list() == pl.read_csv("out/clusters.csv")["cluster"].to_list()
    assert summary["shared_columns"] == ["sex", "year"]
    share = summary["choice"]["support"]["3"]
    assert f"This number has {share:.0%} of the support" in " ".join(printed.split())


def test_what_is_named_is_fitted_as_named():
    X, truth = clouds("heavy", 600, 2)
    plain, heavy = (
        Mixture(2, covariance="VVV", families="gaussian", tails=t).fit(X) for t in ("auto", "heavy")
    )
    assert (plain.tails_, heavy.tails_, heavy.n_components_) == ("normal", "heavy", 2)
    assert heavy.log_likelihood_ > plain.log_likelihood_ + 50
    assert adjusted_rand(truth, heavy.labels_) > 0.97


def test_factors_are_counted_and_fill_holes_in_a_wide_table():
    rng, truth = np.random.default_rng(2), np.arange(200) % 2
    whole = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 300)) + rng.normal(0, 0.5, (200, 300))
    whole += truth[:, None] * rng.normal(0, 2, 300)
    holes = rng.random(whole.shape) < 0.1
    model = Mixture(2, covariance="factor", families="gaussian").fit(np.where(holes, np.nan, whole))
    assert model.covariance_ == "EF3" and adjusted_rand(truth, model.labels_) == 1
    assert (model.impute() - whole)[holes].std() < 0.55


def test_weights_are_repeated_rows_in_the_vote():
    X, _ = clouds("bent", 250, 2)
    weights = np.arange(250) % 3 + 1
    weighted = Mixture(range(1, 6)).fit(X, sample_weight=weights)
    repeated = Mixture(range(1, 6)).fit(X.repeat(weights, axis=0))
    assert adjusted_rand(weighted.labels_, repeated.predict(X)) == 1


@pytest.mark.parametrize(("count", "width"), [(3, 2000), (6, 100), (10, 500)])
def test_clear_groups_in_many_columns_get_no_further_cluster_of_one_row(count, width):
    rng = np.random.default_rng(count)
    truth = rng.integers(count, size=1000)
    X = rng.normal(0, 9 / width**0.5, (count, width))[truth] + rng.normal(size=(1000, width))
    assert Mixture().fit(X).n_clusters_ == count
