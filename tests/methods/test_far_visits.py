"""Typing errors and odd subjects among courses and regressions."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import mixtura
from mixtura import InputError, Mixture

COURSES = {"subject": "id", "time": "t"}


def weights(seed=0, slopes=(0, -2, 2), spread=9, n=150, n_visits=6):
    """Body weights, which differ between subjects by many times the noise; and the classes."""
    rng = np.random.default_rng(seed)
    owners, t = np.arange(n).repeat(n_visits), np.tile(np.linspace(0, 5, n_visits), n)
    classes = rng.integers(len(slopes), size=n)[owners]
    trends = np.take(slopes, classes) + rng.normal(0, 0.25, n)[owners]
    y = 9 * spread + rng.normal(0, spread, n)[owners] + trends * t + rng.normal(size=len(t))
    return pl.DataFrame({"id": owners, "t": t, "y": y.round(1)}), classes


def changed(frame, rows, change):
    values = frame["y"].to_numpy().copy()
    values[rows] = change(values[rows])
    return frame.with_columns(y=values)


def far_rows(model):
    far = model.fitted_.training.table.arranged.far_cells
    return np.flatnonzero(far.get("y", False)).tolist()


@pytest.mark.parametrize("spread", [30, 100])
def test_slopes_are_found_under_levels_that_dwarf_the_noise(spread):
    frame, classes = weights(1, spread=spread)
    assert adjusted_rand_score(Mixture(**COURSES).fit(frame).labels_, classes) > 0.9


@pytest.mark.parametrize(
    "change", [lambda y: 10 * y, lambda y: y / 10, lambda y: 0 * y, lambda y: 0 * y + 1e9]
)
@pytest.mark.parametrize("rows", [[200], [4, 77, 200, 201, 333, 458, 621, 810]])
def test_typing_errors_hide_no_class(rows, change):
    frame, classes = weights()
    model = Mixture(**COURSES).fit(changed(frame, rows, change))
    assert adjusted_rand_score(model.labels_, classes) > 0.9
    assert set(rows) - {200, 201} <= set(far_rows(model)) <= set(rows)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(3, 40), st.integers(0, 149))
def test_only_the_wrong_visit_is_far(seed, n_visits, subject):
    frame = weights(seed, n_visits=n_visits)[0]
    row = subject * n_visits + seed % n_visits
    assert far_rows(Mixture(1, **COURSES).fit(frame)) == []
    assert far_rows(Mixture(1, **COURSES).fit(changed(frame, [row], lambda y: 10 * y))) == [row]


def test_a_far_visit_counts_as_a_blank_but_is_never_filled(tmp_path):
    frame = weights()[0]
    wrong = changed(frame, [200], lambda y: 10 * y)
    wrong, blank = (
        table.with_columns(table["y"].clone().scatter(rows, None))
        for table, rows in ((wrong, [7]), (frame, [7, 200]))
    )
    model = Mixture(3, **COURSES).fit(wrong)
    assert model.log_likelihood_ == pytest.approx(Mixture(3, **COURSES).fit(blank).log_likelihood_)
    assert any("row 201" in notice and "other visits" in notice for notice in model.notices_)
    for filled in (model.impute(), *model.impute_multiple(n_draws=2)):
        assert filled["y"][200] == wrong["y"][200] and filled["y"].null_count() == 0
    model.save(path := tmp_path / "model.json")
    with pytest.warns(UserWarning, match="other visits"):
        assert np.allclose(mixtura.load(path).predict_proba(wrong), model.predict_proba(blank))
    later = pl.DataFrame({"id": 0, "t": [0.0, 1, 2, 40], "y": [80.0, 80, 80, 160]})
    assert not model.fitted_.read(mixtura.table.as_table(later), 1).table.far_visits()
    document = json.loads(path.read_text())
    document["schema"]["arrangement"]["fences"]["y"]["course"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="far visits"):
        mixtura.load(path)


def test_a_typing_error_in_a_new_subject_does_not_move_it(run):
    frame, classes = weights()
    frame.write_csv("visits.csv")
    falling = frame.filter(pl.Series(classes == 1))[:6]
    changed(falling, [5], lambda y: 10 * y).write_csv("new.csv")
    run("fit visits.csv --subject id --time t --output fit")
    assert "other visits" in " ".join(run("predict fit/model.json new.csv --output new").split())
    usual = pl.read_csv("fit/clusters.csv")["cluster"].filter(pl.Series(classes == 1))[0]
    assert pl.read_csv("new/clusters.csv")["cluster"].to_list() == [usual] * 6


@pytest.mark.parametrize("options", [{"outliers": "keep"}, {"families": "gaussian"}])
def test_every_visit_counts_where_that_is_asked(options):
    frame = changed(weights()[0], [200], lambda y: y / 10)
    assert far_rows(Mixture(1, **COURSES, **options).fit(frame)) == []


@pytest.mark.parametrize("n_visits", [2, 6])
def test_a_few_subjects_who_all_jump_at_one_time_keep_their_visits(n_visits):
    frame = weights(slopes=(0,), n=300, n_visits=n_visits)[0]
    last = np.arange(1, 11) * n_visits - 1
    assert far_rows(Mixture(1, **COURSES).fit(changed(frame, last, lambda y: y + 40))) == []


def test_zeros_for_weights_not_taken_are_far_and_those_of_a_stopped_dose_are_not():
    frame, classes = weights()
    untaken = np.flatnonzero(np.random.default_rng(1).random(frame.height) < 0.15)
    model = Mixture(**COURSES).fit(changed(frame, untaken, lambda y: 0 * y))
    assert far_rows(model) == untaken.tolist()
    assert adjusted_rand_score(model.labels_, classes) > 0.85
    stopped = np.flatnonzero((classes == 0) & (frame["t"].to_numpy() > 2))
    assert far_rows(Mixture(1, **COURSES).fit(changed(frame, stopped, lambda y: 0 * y))) == []


def test_a_measurement_stays_where_one_subject_has_most_rows():
    frame, rng = weights()[0], np.random.default_rng(1)
    many = {"id": [999] * 5000, "t": rng.uniform(0, 5, 5000), "y": rng.normal(80, 1, 5000)}
    assert Mixture(**COURSES).fit(pl.concat([frame, pl.DataFrame(many)])).n_clusters_ == 3


def test_a_rare_class_far_above_the_others_is_a_cluster():
    frame = weights(slopes=(0,), n=300, spread=0)[0]
    model = Mixture(**COURSES).fit(changed(frame, np.arange(60), lambda y: y + 200))
    assert adjusted_rand_score(model.labels_, np.arange(frame.height) < 60) == 1


def test_a_subject_with_a_wild_slope_hides_no_class():
    frame, classes = weights()
    model = Mixture(**COURSES).fit(changed(frame, np.arange(6), lambda y: y + 25 * np.arange(6)))
    assert adjusted_rand_score(model.labels_[6:], classes[6:]) > 0.9
    assert model.fitted_.summary.total_weight == 149


@pytest.mark.parametrize("n_wrong", [1, 20])
def test_stray_responses_make_no_regression_and_move_no_slope(n_wrong):
    rng = np.random.default_rng(0)
    classes, x = rng.integers(3, size=500), rng.uniform(0, 10, 500)
    y = np.take([20, 60, 38], classes) + np.take([5, -2, 6], classes) * x + rng.normal(0, 2, 500)
    y[:n_wrong] = rng.uniform(-40, 150, n_wrong)
    model = Mixture(predictors="x").fit({"x": x, "y": y})
    assert model.slopes_.filter(term="x")["estimate"].sort().to_list() == pytest.approx(
        [-2, 5, 6], abs=0.2
    )
    assert model.fitted_.summary.total_weight >= 500 - n_wrong
