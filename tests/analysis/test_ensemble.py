"""Fills from the average of many mixtures, and inference from its draws."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.compose import ColumnTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks
from typer.testing import CliRunner

import mixtura
from mixtura import InputError, Mixture, MixtureImputer, pool
from mixtura.cli import app


def hide(frame, rng, share=0.2):
    return frame.mask(rng.random(frame.shape) < share)


def regression_table(rng, n):
    a, b, x = *rng.integers(2, size=(2, n)), rng.normal(size=n)
    y = 0.5 * (x + a + b) + rng.normal(0, 0.5, n)
    return pd.DataFrame({"y": y, "x": x, "a": np.array(["no", "yes"])[a], "b": b})


@parametrize_with_checks([MixtureImputer()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_normal_rows_get_their_regression_and_intervals_that_cover():
    rng, root = np.random.default_rng(0), np.linalg.cholesky(0.3 * np.eye(4) + 0.7)
    X = rng.normal(size=(2000, 4)) @ root.T
    holed, rows = X.copy(), np.arange(600)
    holed[rows, 0] = np.nan
    fill = Mixture().fit(holed).imputation().fills["x0"]
    assert np.abs(fill.values - X[rows, 1:].sum(axis=1) * 0.7 / 2.4).mean() < 0.06
    assert 0.925 < np.mean((fill.lower < X[rows, 0]) & (X[rows, 0] < fill.upper)) < 0.975


def test_a_curve_is_followed_and_levels_inform_numbers_and_each_other():
    rng = np.random.default_rng(1)
    x, level = rng.uniform(-3, 3, 900), rng.integers(3, size=900)
    frame = pd.DataFrame({"x": x, "y": np.sin(2 * x) + level + rng.normal(0, 0.1, 900)})
    frame["level"] = np.array(list("qpr"))[level]
    frame["echo"] = np.where(rng.random(900) < 0.9, frame["level"].str.upper(), "P")
    holed = frame.copy()
    holed.loc[:99, "y"] = holed.loc[100:199, ["echo", "y"]] = np.nan
    filled = MixtureImputer().fit_transform(holed)
    assert (filled["y"] - frame["y"])[:200].std() < 0.3  # A plane leaves 0.7.
    assert (filled["echo"] == frame["level"].str.upper())[100:200].mean() > 0.97


def test_pooled_slopes_of_binary_predictors_are_not_shrunk():
    rng, ratios = np.random.default_rng(2), []

    def slopes(frame):
        X = np.column_stack([np.ones(len(frame)), frame["x"], frame["a"] == "yes", frame["b"]])
        return np.linalg.lstsq(X.astype(float), frame["y"])[0][1:]

    for _ in range(3):
        frame = regression_table(rng, 1500)
        tables = Mixture().fit(hide(frame, rng)).impute_multiple(n_draws=6)
        ratios.append(np.mean(list(map(slopes, tables)), axis=0) / slopes(frame))
    np.testing.assert_allclose(np.mean(ratios, axis=0), 1, atol=0.05)


def test_a_table_of_many_columns_is_filled_in_sections():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(150, 3)) @ rng.normal(size=(3, 140)) + rng.normal(0, 0.1, (150, 140))
    hidden = rng.random(X.shape) < 0.1
    imputer = MixtureImputer().fit(np.where(hidden, np.nan, X))
    assert len(imputer.fitted_.ensemble.sections) > 1
    assert (imputer.transform(np.where(hidden, np.nan, X)) - X)[hidden].std() < 0.15


def test_censored_cells_get_their_conditional_mean():
    rng = np.random.default_rng(4)
    x = rng.normal(size=1200)
    y = 0.6 * x + rng.normal(0, 0.8, 1200)
    frame = pl.DataFrame({"x": x, "y": np.where(y < -0.5, "<-0.5", y.round(3).astype(str))})
    filled = MixtureImputer().fit_transform(frame)["y"].cast(float).to_numpy()
    assert filled[y < -0.5].max() < -0.5
    assert filled[y < -0.5].mean() == pytest.approx(y[y < -0.5].mean(), abs=0.12)


@settings(max_examples=12, deadline=None)
@given(st.integers(0, 2**31), st.integers(6, 60), st.sampled_from([0.05, 0.5]))
def test_small_tables_are_filled_and_drawn_without_touching_known_cells(seed, n, share):
    rng = np.random.default_rng(seed)
    frame = regression_table(rng, n).assign(c=rng.lognormal(0, 2, n), d=rng.poisson(0.5, n))
    holed = hide(frame, rng, share)
    holed.iloc[:4] = frame.iloc[:4]
    model = Mixture().fit(holed)
    for table in (model.impute(), *model.impute_multiple(n_draws=1)):
        assert table[list(model.families_)].notna().all(axis=None)
        pd.testing.assert_frame_equal(table.where(holed.notna()), holed, check_dtype=False)
        assert table["c"].min() > 0


@pytest.mark.parametrize("kind", [Mixture, MixtureImputer])
def test_saving_and_threads_change_no_fill(kind, tmp_path):
    rng = np.random.default_rng(5)
    holed = hide(regression_table(rng, 300).assign(c=rng.lognormal(size=300)), rng)
    one, two = (kind(n_jobs=jobs).fit(holed) for jobs in (1, 2))
    one.save(path := tmp_path / "model.json")
    models = one, two, mixtura.load(path)
    first, *others = (m.impute(holed) if kind is Mixture else m.transform(holed) for m in models)
    for other in others:
        pd.testing.assert_frame_equal(other, first)
    document = json.loads(path.read_text())
    stack = document["ensemble"]["sections"][0]["stacks"][0]
    stack["means"] = stack["proportions"]
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="damaged"):
        mixtura.load(path)


def test_a_saved_ensemble_still_gives_draws(tmp_path):
    holed = hide(regression_table(rng := np.random.default_rng(6), 400), rng)
    Mixture().fit(holed).save(tmp_path / "model.json")
    one, other = mixtura.load(tmp_path / "model.json").impute_multiple(holed, n_draws=2)
    assert one.notna().all(axis=None) and not one.equals(other)
    assert one["y"].corr(one["x"]) == pytest.approx(holed["y"].corr(holed["x"]), abs=0.07)


def filled_and_drawn(shared, name, **options):
    frame = pd.read_csv(shared / f"reported/{name}.csv").drop(columns="truth")
    model = Mixture(**options).fit(frame)
    imputer = MixtureImputer(**options).fit_transform(frame)
    return frame, [imputer, model.impute(), *model.impute_multiple(n_draws=2)]


@pytest.mark.parametrize("options", [{}, {"n_clusters": 3}])
def test_shares_keep_their_total(shared, options):
    frame, tables = filled_and_drawn(shared, "shares_holes", **options)
    reach = np.abs(frame.dropna().sum(axis=1) - 100).max() + 0.05
    for table in tables:
        assert np.abs(table.sum(axis=1) - 100).max() <= reach and table.min(axis=None) >= 0


@pytest.mark.parametrize("options", [{}, {"n_clusters": 2}])
def test_no_end_precedes_its_start(shared, options):
    for table in filled_and_drawn(shared, "start_and_end", **options)[1]:
        assert (pd.to_datetime(table["start"]) <= pd.to_datetime(table["end"])).all()


def test_a_subject_keeps_its_own_values(shared):
    for table in filled_and_drawn(shared, "subject_constants")[1]:
        counts = table.groupby("subject_id")[["smoker", "height"]].nunique(dropna=False)
        assert (counts == 1).all(axis=None)


def test_samples_stay_in_range(shared):
    frame = pl.read_csv(shared / "data/cdnow_rfm.csv").drop("customer_id")[:3000]
    drawn = Mixture(3, families="gaussian").fit(frame).sample(2000)[0]
    assert drawn.to_numpy().min() >= 0 and drawn["frequency"].min() >= 1
    assert (drawn["frequency"] % 1 == 0).all() and (drawn["monetary"] == 0).mean() < 0.01


@pytest.mark.parametrize("container", ["numbered", "arrow"])
@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_a_column_transformer_sets_the_output(container, output):
    if output == "polars":
        pytest.importorskip("sklearn", "1.9", "An older ColumnTransformer refuses polars 2 frames.")
    X = hide(pd.DataFrame(np.random.default_rng(7).normal(size=(60, 3))), np.random.default_rng(8))
    X = X if container == "numbered" else pl.DataFrame(X.to_numpy()).to_arrow()
    steps = ColumnTransformer([("fill", MixtureImputer(), [0, 2])]).set_output(transform=output)
    filled = steps.fit_transform(X)
    assert filled.shape == (60, 2) and np.isfinite(filled.to_numpy()).all()
    assert len(steps.get_feature_names_out()) == 2


def test_pooling_follows_barnard_and_rubin():
    """By hand: Ū = 0.04, B = 0.01, T = 0.16 / 3, λ = 1 / 4."""
    pooled = pool([0.9, 1.0, 1.1], [0.03, 0.04, 0.05], df=20).row(0, named=True)
    freedom, se = 1 / (1 / 32 + 1 / (21 / 23 * 15)), (0.16 / 3) ** 0.5
    lower, upper = stats.t.interval(0.95, freedom, 1, se)
    fmi, p_value = (1 / 3 + 2 / (freedom + 3)) / (4 / 3), 2 * stats.t.sf(1 / se, freedom)
    assert list(pooled.values())[1:] == pytest.approx([1, se, freedom, lower, upper, p_value, fmi])


def test_pooling_takes_named_terms_and_covariance_matrices():
    estimates = [pd.Series({"a": 1.0, "b": b}) for b in (2.0, 4.0)]
    pooled = pool(estimates, [[[4.0, 1.0], [1.0, 1.0]]] * 2)
    assert pooled["term"].to_list() == ["a", "b"] and pooled["se"].to_list() == [2, 2]
    assert pooled["upper"][0] == pytest.approx(1 + 2 * stats.norm.ppf(0.975))


@pytest.mark.parametrize(
    ("estimates", "variances"),
    [([1], [1]), ([1, 2], [1]), ([1, 2], [1, -1]), ([1, np.nan], [1, 1]), ("ab", [1, 1])],
)
def test_pooling_refuses_what_it_cannot_use(estimates, variances):
    with pytest.raises(InputError):
        pool(estimates, variances)


def test_the_command_reports_honest_errors(tmp_path):
    rng = np.random.default_rng(9)
    hide(regression_table(rng, 1500).assign(noise=rng.normal(size=1500)), rng, 0.02).to_csv(
        path := tmp_path / "rows.csv", index=False
    )
    assert CliRunner().invoke(app, ["impute", str(path), "-o", str(tmp_path)]).exit_code == 0
    quality = pd.read_csv(tmp_path / "quality.csv", index_col="column")
    assert quality.loc["y", "error"] == pytest.approx(0.52, abs=0.08)
    assert quality.loc["y", "plain_error"] == pytest.approx(0.79, abs=0.1)
    assert quality.loc["noise", "error"] > 0.98 * quality.loc["noise", "plain_error"]
    assert (tmp_path / "quality.png").read_bytes().startswith(b"\x89PNG")
