"""Whether new rows resemble those of the fit."""

import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from mixtura import Mixture, load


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
