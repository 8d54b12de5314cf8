"""Logarithms, squares and cycles among a regression's terms."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from sklearn.metrics import adjusted_rand_score

import mixtura
from mixtura import Mixture
from mixtura.families.regression.cycles import periods_of
from mixtura.families.regression.visits import Visits

COURSES = {"subject": "id", "time": "t"}


def power_laws(factors=(0.01, 0.016, 0.006)):
    rng = np.random.default_rng(0)
    classes, length = rng.integers(len(factors), size=400), rng.uniform(8, 60, 400)
    weight = np.take(factors, classes) * length**3 * rng.lognormal(0, 0.08, 400)
    return pl.DataFrame({"length": length, "weight": weight}), classes


@pytest.mark.parametrize("factors", [(0.01,), (0.01, 0.016, 0.006)])
def test_power_laws_are_lines_in_the_logarithms(factors, tmp_path):
    frame, classes = power_laws(factors)
    Mixture(predictors="length").fit(frame).save(tmp_path / "model.json")
    model = mixtura.load(tmp_path / "model.json")
    labels = model.predict(frame)
    assert model.n_clusters_ == len(factors) and adjusted_rand_score(labels, classes) > 0.95
    members = frame.filter(pl.Series(labels == 0))
    slope, intercept = np.polyfit(np.log(members["length"]), np.log(members["weight"]), 1)
    found = model.slopes_.filter(cluster=0)
    assert found["term"].to_list() == ["intercept", "log(length)"]
    assert found["estimate"].to_list() == pytest.approx([intercept, slope], abs=0.02)
    no_length = model.predict_proba({"length": [0.0, None], "weight": [50.0, 50.0]})
    assert np.allclose(no_length[0], no_length[1])


def test_a_size_is_adjusted_for_by_its_logarithm():
    rng = np.random.default_rng(0)
    classes, size = rng.integers(2, size=600), rng.uniform(10, 50, 600)
    shapes = np.exp(np.outer(classes, [0.15, 0.12, 0]) + rng.normal(0, 0.03, (600, 3)))
    frame = pl.DataFrame(size[:, None] ** np.array([1, 3, 2]) * shapes).with_columns(size=size)
    model = Mixture(adjust="size").fit(frame)
    assert adjusted_rand_score(model.labels_, classes) > 0.95
    exponents = model.slopes_.filter(term="log(size)")["estimate"].to_list()
    assert exponents == pytest.approx([1, 3, 2], abs=0.02)


def test_one_bent_line_is_one_regression():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 9, 500)
    y = (x - 4) ** 2 - 9 + rng.normal(size=500)
    model = Mixture(predictors="x").fit({"x": x, "y": y})
    found = dict(model.slopes_.select("term", "estimate").rows())
    assert model.n_clusters_ == 1
    assert [found["x^2"], found["x"], found["intercept"]] == pytest.approx(np.polyfit(x, y, 2))


def seasons(heights, spread, n=120):
    rng = np.random.default_rng(0)
    owners, t = np.arange(n).repeat(36), np.tile(np.arange(36.0), n)
    classes = rng.integers(len(heights), size=n)
    swings = (np.take(heights, classes) + rng.normal(0, spread, n))[owners] * np.cos(t * np.pi / 6)
    y = rng.normal(0, 5, n)[owners] + swings + rng.normal(size=len(t))
    return pl.DataFrame({"id": owners, "t": t, "y": y}), classes[owners]


@pytest.mark.parametrize("spread", [0, 0.5])
def test_seasons_that_cancel_are_found(spread, tmp_path):
    frame, classes = seasons((3, -3), spread)
    Mixture(**COURSES).fit(frame).save(tmp_path / "model.json")
    model = mixtura.load(tmp_path / "model.json")
    assert adjusted_rand_score(model.predict(frame), classes) == 1
    heights = model.slopes_.filter(term="cos(2π t/12)")["estimate"].sort().to_list()
    assert heights == pytest.approx([-3, 3], abs=0.2)


def test_seasons_of_personal_heights_are_one_cluster():
    model = Mixture(**COURSES).fit(seasons((3,), 1.5)[0])
    assert model.n_clusters_ == 1
    spread = model.parameters_.filter(parameter="random_sd", level="cos(2π t/12)")["value"]
    assert spread.item() == pytest.approx(1.5, abs=0.2)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(3, 80), st.integers(24, 150), st.floats(0, 1))
def test_a_cycle_is_found_only_where_there_is_one(seed, n, n_visits, memory):
    rng = np.random.default_rng(seed)
    noise = lfilter([1], [1, -memory], rng.normal(size=(n, n_visits))).ravel()
    sizes, t = np.full(n, n_visits), np.tile(np.arange(n_visits * 1.0), n)
    assert periods_of(Visits(sizes, t[None], noise)) == ()
    cycle = 6 * noise.std() * np.cos(2 * np.pi * (t / 7 + rng.random(n).repeat(n_visits)))
    assert periods_of(Visits(sizes, t[None], noise + cycle)) == pytest.approx((7,), rel=0.03)
