"""Whether new rows resemble those of the fit."""

import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import fisher_exact

from mixtura import Mixture, load
from mixtura.analysis.drift import _excess


def source(seed, n=500, shift=0.0, shares=(0.5, 0.3, 0.2)):
    """Skewed, heavy-tailed and many-levelled, so that no model fits it exactly."""
    rng = np.random.default_rng(seed)
    group = rng.choice(3, n, p=shares)
    return pl.DataFrame(
        {
            "a": 5 * group + rng.normal(size=n) + shift,
            "b": np.where(rng.random(n) < 0.1, np.nan, rng.gamma(2, 1 + group)),
            "c": rng.standard_t(3, n) + 4 * (group == 1),
            "kind": np.where(rng.random(n) < 0.2 + 0.3 * group, "x", "y"),
            "shop": [f"s{i}" for i in rng.integers(80, size=n)],
        }
    )


@pytest.fixture(scope="module")
def models():
    return [Mixture(3, covariance="diag", n_init=3).fit(source(seed, 600)) for seed in range(10)]


def test_fresh_rows_are_seldom_flagged_and_a_shift_nearly_always(models):
    """The shift is half the column's standard deviation within a group."""
    cases = [(model, 100 + 10 * i + j) for i, model in enumerate(models) for j in range(10)]
    assert np.mean([bool(model.drift(source(seed))) for model, seed in cases]) <= 0.05
    moved = ["a" in model.drift(source(seed, shift=0.5)).columns for model, seed in cases]
    assert np.mean(moved) >= 0.9


def test_what_moved_is_named(models, tmp_path):
    models[0].save(tmp_path / "model.json")
    for model in (models[0], load(tmp_path / "model.json"), pickle.loads(pickle.dumps(models[0]))):
        assert model.drift(source(50, shares=(0.2, 0.3, 0.5))).clusters.moved
        far = source(50).with_columns(pl.col("a") + 1000 * (np.arange(500) < 30))
        assert model.drift(far).outliers.now == pytest.approx(0.06, abs=0.01) and model.drift(far)
        assert "100% missing" in repr(model.drift(source(50).with_columns(kind=pl.lit("new"))))
        assert not model.drift(source(50, n=3))


def test_predict_says_so_and_keeps_the_new_identifiers(run, models):
    models[0].save("model.json")
    source(60).with_columns(ref=pl.Series([f"r{i}" for i in range(500)])).write_csv("same.csv")
    source(60, shift=2).write_csv("moved.csv")
    assert "resemble those of the fit" in run("predict model.json same.csv -o out")
    assert pl.read_csv("out/clusters.csv").columns[0] == "ref"
    assert pl.read_csv("out/clustered.csv").columns[-3:] == ["ref", "cluster", "probability"]
    assert 'Columns moved: "a" (mean' in run("predict model.json moved.csv -o out")
    drift = json.loads(Path("out/summary.json").read_text())["drift"]
    assert drift["drifted"] and list(drift["columns"]) == ["a"]


@pytest.mark.parametrize("n", [1, 2, 5, 12, 40])
def test_a_few_rows_far_from_every_cluster_do_not_resemble_the_fit(models, n):
    found = models[0].drift(source(70, n).with_columns(pl.col("a") + 1e6))
    assert found.outliers.moved and found.outliers.now == 1 and "resemble" not in repr(found)
    assert n < 5 or "a" in found.columns


@pytest.mark.parametrize("n", [3, 10, 30])
def test_a_few_fresh_rows_are_seldom_flagged(models, n):
    flags = [bool(model.drift(source(300 + seed, n))) for model in models for seed in range(6)]
    assert np.mean(flags) <= 0.05


@pytest.mark.parametrize("factor", [1000, 2.54, -1000])
@pytest.mark.parametrize(("name", "share"), [("a", 1), ("b", 1), ("a", 0.1)])
def test_a_column_in_other_units_is_named_with_the_mean_of_all_rows(models, name, share, factor):
    factors = np.where(np.arange(500) < 500 * share, factor, 1)
    rows = source(80).with_columns(pl.col(name) * factors)
    change = models[0].drift(rows).columns[name]
    assert change.now == pytest.approx(np.nanmean(rows[name].to_numpy()))
    assert change.before == pytest.approx(np.nanmean(source(0, 600)[name].to_numpy()))


@pytest.mark.parametrize("table", [[[600, 0], [0, 5]], [[90, 10], [3, 4]], [[5, 5], [7, 0]]])
def test_the_exact_test_is_fishers(table):
    counts = np.array(table, float)
    expected = fisher_exact(table, alternative="greater").pvalue
    assert _excess(counts[:, 1], counts.sum(axis=1)) == pytest.approx(expected)
