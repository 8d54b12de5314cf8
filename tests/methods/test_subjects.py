"""Subjects with several rows, and clusters that depend on predictors."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import block_diag
from scipy.special import expit, logsumexp
from sklearn.metrics import adjusted_rand_score

import mixtura
from mixtura import InputError, Mixture

COURSES = {"subject": "id", "time": "t"}


def cohort(seed=0, n=90, slopes=(-2, 0, 2), personal=1.0):
    """Two to seven visits at random times. Also each row's class."""
    rng = np.random.default_rng(seed)
    owners = np.arange(n).repeat(rng.integers(2, 8, n))
    classes, t = rng.integers(len(slopes), size=n)[owners], rng.uniform(0, 6, len(owners))
    levels = 20 + 6 * (classes == 1) + personal * rng.normal(size=n)[owners]
    y = levels + np.take(slopes, classes) * t + rng.normal(0, 0.7, len(t))
    frame = pl.DataFrame({"id": owners + 1, "t": t.round(2), "y": y.round(2)})
    return frame.sort("id", "t"), classes


@pytest.fixture(scope="module")
def study():
    frame, classes = cohort()
    return frame, classes, Mixture(**COURSES).fit(frame)


def values(model, column, parameter, level=None):
    lines = model.parameters_.filter(column=column, parameter=parameter)
    return (lines.filter(level=level) if level else lines)["value"].to_numpy()


def line(model, column, x, term, ending=""):
    """(K, n)"""
    intercepts, slopes = (
        values(model, column, "coefficient", t + ending) for t in ("intercept", term)
    )
    return intercepts[:, None] + slopes[:, None] * np.asarray(x)


def test_one_cluster_is_the_mixed_model_of_lme4(shared):
    model = Mixture(1, subject="Subject", time="Days", degree=1).fit(shared / "data/sleepstudy.csv")
    assert model.log_likelihood_ == pytest.approx(-875.97, abs=0.005)
    assert model.n_parameters_ == 6
    assert model.slopes_["estimate"].to_list() == pytest.approx([251.405, 10.467], abs=1e-3)
    assert model.slopes_["se"].to_list() == pytest.approx([6.632, 1.502], abs=1e-3)


def test_the_likelihood_of_courses_equals_brute_force(shared):
    chicks = pl.read_csv(shared / "data/chick_weight.csv").drop("Diet")
    model = Mixture(3, subject="Chick", time="Time", degree=1).fit(chicks)
    spreads = values(model, "weight", "random_sd")[[0, 3]]
    r, noise = (values(model, "weight", name)[0] for name in ("random_correlation", "residual_sd"))
    effects, total = np.outer(spreads, spreads) * [[1, r], [r, 1]], 0
    for chick in chicks.partition_by("Chick"):
        Z = np.c_[np.ones(len(chick)), chick["Time"]]
        covariance = Z @ effects @ Z.T + noise**2 * np.eye(len(Z))
        means = line(model, "weight", chick["Time"], "Time")
        densities = [
            stats.multivariate_normal(m, covariance).logpdf(chick["weight"]) for m in means
        ]
        total += logsumexp(densities, b=model.proportions_)
    assert model.log_likelihood_ == pytest.approx(total, abs=1e-5)
    assert model.score_samples(chicks).sum() == pytest.approx(total, abs=1e-5)


def test_the_likelihood_of_three_families_equals_brute_force(shared):
    rows = pl.read_csv(shared / "data/npreg.csv").select("x", "yn", "yp", "yb")
    families = {"yn": "gaussian", "yp": "poisson"}
    model, x = Mixture(2, predictors="x", families=families).fit(rows), rows["x"]
    noise = values(model, "yn", "residual_sd")[:, None]
    densities = stats.norm(line(model, "yn", x, "x"), noise).logpdf(rows["yn"])
    densities += stats.poisson(np.exp(line(model, "yp", x, "x"))).logpmf(rows["yp"])
    densities += stats.bernoulli(expit(line(model, "yb", x, "x", ", for 1"))).logpmf(rows["yb"])
    total = logsumexp(densities, axis=0, b=model.proportions_[:, None]).sum()
    assert model.log_likelihood_ == pytest.approx(total, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("long_visits", {"subject": "id", "time": "month"}),
        ("cohort", {"subject": "id", "time": "years"}),
        ("batch_shift", {"adjust": "batch"}),
    ],
)
def test_reported_tables(shared, name, options):
    frame = pl.read_csv(shared / f"reported/{name}.csv")
    model = Mixture(**options).fit(frame.drop("truth"))
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(model.labels_, frame["truth"]) > 0.95


def test_planted_courses_are_found_in_any_order_of_the_rows(study):
    frame, classes, model = study
    assert adjusted_rand_score(model.labels_, classes) > 0.95
    order = np.random.default_rng(0).permutation(len(frame))
    assert (model.predict(frame[order]) == model.labels_[order]).all()
    shuffled = Mixture(**COURSES).fit(frame[order])
    assert shuffled.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-3)


def test_personal_levels_are_not_cut_into_bands():
    assert Mixture(**COURSES).fit(cohort(slopes=(1,), personal=5)[0]).n_clusters_ == 1


def test_skewed_levels_are_not_cut_into_bands():
    frame = cohort(n=300, slopes=(1,), personal=0)[0]
    levels = np.random.default_rng(0).gamma(3, size=301)
    frame = frame.with_columns(y=pl.col("y") + levels[frame["id"]])
    assert Mixture(**COURSES, criterion="bic").fit(frame).n_clusters_ > 1
    assert Mixture(**COURSES).fit(frame).n_clusters_ == 1


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from(["y", "count", "answer"]), st.booleans())
def test_no_iteration_lowers_the_likelihood(seed, name, adjusted):
    frame, classes = cohort(seed, 40)
    rng, t = np.random.default_rng(seed), frame["t"].to_numpy()
    frame = frame.with_columns(
        count=rng.poisson(np.exp(0.3 * t * (classes - 1) + 1)),
        answer=rng.choice(["a", "b", "c"], len(t)),
        site=rng.choice(["north", "south"], len(t)),
    ).select("id", "t", name, *["site"] * adjusted)
    options = {"adjust": "site" if adjusted else None, "init": classes, "max_iter": 25, "tol": 0}
    with pytest.warns(UserWarning, match="not converged"):
        model = Mixture(**COURSES, **options).fit(frame)
    assert np.diff(model.history_).min() > -1e-6


def test_counts_and_answers_have_courses():
    rng = np.random.default_rng(1)
    owners, t = np.arange(150).repeat(6), np.tile(np.arange(6), 150)
    sign = rng.choice([-1, 1], 150)[owners]
    ill = np.where(rng.random(900) < expit(sign * (t - 2.5)), "yes", "no")
    frame = pl.DataFrame(
        {"id": owners, "t": t, "ill": ill, "n": rng.poisson(np.exp(0.3 * sign * t))}
    )
    model = Mixture(**COURSES).fit(frame)
    assert model.families_ == {"ill": "logistic", "n": "poisson_regression"}
    assert adjusted_rand_score(model.labels_, sign) > 0.95
    found = model.slopes_.filter(column="n", term="t")["estimate"].sort()
    assert found.to_list() == pytest.approx([-0.3, 0.3], abs=0.08)
    holed = frame.with_columns(pl.when(pl.col("t") < 5).then(pl.col("ill", "n")))
    filled = model.impute(holed).filter(t=5)
    assert ((filled["ill"] == "yes").to_numpy() == (sign[t == 5] > 0)).mean() > 0.95
    assert filled["n"].to_numpy()[sign[t == 5] > 0].mean() == pytest.approx(np.exp(1.5), abs=0.8)


def test_the_report_draws_every_columns_course_and_names_typical_subjects():
    options = {"subject": "patient", "time": "month", "ignore": ["sex", "transplant"]}
    page = Mixture(3, **options).fit(Path(__file__).parents[2] / "examples/visits.csv").report()
    assert page.count("Data and fitted distribution by cluster") >= 4
    assert page.count('<td class="sketch">from ') == 2 * 3
    assert "Typical subjects" in page and ">patient " in page


def test_crossing_regressions_and_a_single_one():
    rng = np.random.default_rng(2)
    x, sign = rng.uniform(-3, 3, 400), rng.choice([-1, 1], 400)
    model = Mixture(predictors="x").fit({"x": x, "y": 5 + 2 * sign * x + rng.normal(size=400)})
    found = model.slopes_.filter(term="x").sort("estimate")
    assert found["estimate"].to_list() == pytest.approx([-2, 2], abs=0.15)
    assert model.rules().agreement > 0.8
    assert Mixture(predictors="x").fit({"x": x, "y": x + rng.normal(size=400)}).n_clusters_ == 1


def test_responses_with_correlated_noise_are_one_regression():
    rng = np.random.default_rng(0)
    x, covariance = rng.uniform(0, 5, 500), [[1, 1.6], [1.6, 4]]
    Y = np.outer(x, [1, -2]) + rng.multivariate_normal([0, 0], covariance, 500)
    frame = pl.DataFrame(Y, ["a", "b"]).with_columns(x=x)
    model, design = Mixture(predictors="x").fit(frame), np.c_[np.ones(500), x]
    residuals = Y - design @ np.linalg.lstsq(design, Y)[0]
    best = stats.multivariate_normal(cov=np.cov(residuals.T, bias=True)).logpdf(residuals).sum()
    assert (model.n_clusters_, model.n_parameters_) == (1, 7)
    assert model.log_likelihood_ == pytest.approx(best, abs=0.05)
    assert values(model, "b", "residual_sd") == pytest.approx(residuals[:, 1].std(), rel=0.01)
    assert values(model, "a", "residual_correlation") == pytest.approx(0.8, abs=0.04)
    assert (model.impute(frame.with_columns(b=None))["b"] - frame["b"]).std() < 1.35


@pytest.mark.parametrize("noise", ["skewed", "long-tailed", "fanning"])
def test_odd_noise_makes_no_second_regression(noise):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 5, 600)
    errors = {
        "skewed": rng.gamma(3, size=600),
        "long-tailed": rng.standard_t(3, 600),
        "fanning": rng.normal(0, x),
    }[noise]
    rows = {"x": x, "y": 2 * x - 8 + errors}
    assert Mixture(predictors="x", criterion="bic").fit(rows).n_clusters_ > 1
    model = Mixture(predictors="x").fit(rows)
    assert model.n_clusters_ == 1 and sum(model.support_.values()) == pytest.approx(1)


def batches(seed=3):
    """Correlated markers of two types, of which each batch holds mostly one."""
    rng = np.random.default_rng(seed)
    batch = rng.integers(2, size=500)
    kind = np.where(rng.random(500) < 0.8, batch, 1 - batch)
    X = np.outer(kind, [7, 0, -7]) + np.outer(batch, [3, 5, 3]) + rng.normal(size=(500, 3))
    X += rng.normal(size=(500, 1))
    return pl.DataFrame(X, ["a", "b", "c"]).with_columns(batch=np.array(["A", "B"])[batch]), kind


def test_a_batch_is_seen_past_though_the_types_are_uneven(tmp_path):
    frame, kind = batches()
    model = Mixture(adjust="batch").fit(frame)
    assert adjusted_rand_score(model.labels_, kind) > 0.98
    known = np.linalg.lstsq(np.c_[frame["batch"] == "B", kind, 1 - kind], frame.drop("batch"))[0]
    assert model.slopes_["estimate"].to_numpy() == pytest.approx(known[0], abs=0.02)
    assert "adjusted for" in model.report()
    model.save(tmp_path / "model.json")
    loaded = mixtura.load(tmp_path / "model.json")
    assert loaded.predict_proba(frame.row(0, named=True)) == pytest.approx(
        model.predict_proba(frame[:1])
    )
    filled = loaded.impute(frame.with_columns(b=None))
    assert (filled["b"] - frame["b"]).std() < 1.5
    with pytest.raises(InputError, match=r'no batch "C".*Fit again'):
        loaded.predict(frame.with_columns(batch=pl.lit("C")))


def test_batches_that_scale_the_markers_and_hold_mostly_one_type(tmp_path):
    rng = np.random.default_rng(0)
    batch, factors = rng.integers(12, size=900), rng.lognormal(0, 0.8, (12, 4))
    kind = np.where(rng.random(900) < 0.8, batch % 3, rng.integers(3, size=900))
    X = 50 * factors[batch] * rng.lognormal(1.2 * np.eye(3, 4)[kind], 0.2)
    frame = pl.DataFrame(X, [*"abcd"]).with_columns(
        plate=np.char.add("p", (10 + batch).astype(str))
    )
    Mixture(adjust="plate").fit(frame).save(tmp_path / "model.json")
    model = mixtura.load(tmp_path / "model.json")
    assert adjusted_rand_score(model.predict(frame), kind) > 0.98
    found = model.slopes_.filter(column="d", scale="log")["estimate"].to_numpy()
    assert found == pytest.approx(np.log(factors[1:, 3] / factors[0, 3]), abs=0.1)
    assert np.log(model.impute(frame.with_columns(d=None))["d"] / frame["d"]).std() < 0.25


def test_a_shifted_batch_of_skewed_values_is_not_taken_for_a_scaled_one():
    rng = np.random.default_rng(0)
    batch = rng.integers(2, size=600)
    frame = pl.DataFrame(rng.lognormal(0, 0.7, (600, 3)) + 5 * batch[:, None])
    model = Mixture(adjust="batch").fit(frame.with_columns(batch=batch))
    assert model.n_clusters_ == 1 and set(model.slopes_["scale"]) == {"linear"}


def test_a_mistyped_time_or_predictor_counts_as_blank(study):
    frame, classes, _ = study
    frame = frame.with_columns(frame["t"].clone().scatter(9, 4500))
    model = Mixture(**COURSES).fit(frame)
    assert adjusted_rand_score(model.labels_, classes) > 0.95
    assert any("row 10" in notice and "counts as blank" in notice for notice in model.notices_)
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, 300)
    model = Mixture(predictors="x").fit({"x": np.r_[650, x[1:]], "y": 2 * x + rng.normal(size=300)})
    assert model.slopes_.filter(term="x")["estimate"].to_list() == pytest.approx([2], abs=0.1)


def test_a_new_subject_is_placed_by_its_visits_so_far(study, tmp_path):
    _, classes, model = study
    model.save(tmp_path / "model.json")
    loaded = mixtura.load(tmp_path / "model.json")
    visits = pl.DataFrame({"id": "new", "t": [0.0, 1, 4], "y": [20.0, 22, 28]})
    rising = model.labels_[classes == 2][0]
    assert 0.2 < loaded.predict_proba(visits[:1])[0, rising] < 0.8
    assert loaded.predict_proba(visits)[:, rising].min() > 0.99
    assert loaded.slopes_.equals(model.slopes_)


def test_fills_use_the_subjects_other_visits():
    frame = cohort(4, 150, slopes=(1,), personal=5)[0].with_row_index()
    frame = frame.with_columns(
        sex=pl.when(pl.col("id") % 2 == 0).then(pl.lit("f")).otherwise(pl.lit("m"))
    )
    hidden = (frame["index"] % 5 == 0).to_numpy()
    holed = frame.with_columns(pl.when(pl.Series(~hidden)).then(pl.col("y", "sex"))).drop("index")
    model = Mixture(1, **COURSES).fit(holed)
    filled, truth = model.impute(), frame["y"].to_numpy()[hidden]
    assert np.std(filled["y"].to_numpy()[hidden] - truth) < 1
    assert filled["sex"].equals(frame["sex"])
    fill = model.imputation().fills["y"]
    assert 0.9 < ((fill.lower <= truth) & (truth <= fill.upper)).mean() < 0.99
    assert all(draw["sex"].equals(frame["sex"]) for draw in model.impute_multiple(n_draws=2))


def test_a_constant_column_and_a_weight_count_once_for_a_subject(study):
    frame, _, _ = study
    ages = np.random.default_rng(0).normal(50, 9, 91).round(1)
    plain = Mixture(1, **COURSES).fit(frame)
    aged = Mixture(1, **COURSES, families={"age": "gaussian"}).fit(
        frame.with_columns(age=ages[frame["id"]])
    )
    once = stats.norm(ages[1:].mean(), ages[1:].std()).logpdf(ages[1:]).sum()
    assert aged.log_likelihood_ - plain.log_likelihood_ == pytest.approx(once, abs=1e-3)
    named = {"degree": 1, "families": "linear:random=1", **COURSES}
    weighted = Mixture(1, **named).fit(frame, sample_weight=np.full(len(frame), 2))
    twice = Mixture(1, **named).fit(pl.concat([frame, frame.with_columns(pl.col("id") + 100)]))
    assert weighted.bic_ == pytest.approx(twice.bic_, abs=1e-3)


def test_covariates_outcomes_and_resampling_go_by_subject(study):
    frame, classes, _ = study
    rng = np.random.default_rng(0)
    frame = frame.with_columns(risk=classes + rng.normal(size=91)[frame["id"]], died=classes == 0)
    frame = frame.to_pandas().set_index(pd.RangeIndex(7, 7 + len(frame)))
    model = Mixture(3, **COURSES, ignore="died").fit(frame, covariates="risk")
    assert model.coefficients_.filter(term="risk")["se"].min() > 0.2
    assert model.compare("died")["p_value"].max() < 1e-6
    assert model.compare(frame[["died"]]).equals(model.compare("died"))
    assert model.alternatives_.index.equals(frame.index)
    assert model.stability(5).resamples.overall > 0.9
    assert not model.drift(frame)
    assert "90 subjects" in model.report()


@pytest.mark.parametrize("staggered", [False, True])
def test_time_may_be_dates(staggered):
    frame, classes = cohort(5)
    days = pl.col("t") - pl.col("t").min().over("id")
    # The courses are planted again, on the time since each subject's first visit.
    frame = frame.with_columns(y=pl.col("y") - (pl.col("t") - days) * (2 * pl.Series(classes) - 2))
    dates = (18000 + 100 * days + 37 * pl.col("id") * staggered).cast(pl.Int32).cast(pl.Date)
    model = Mixture(**COURSES).fit(frame.with_columns(t=dates))
    assert adjusted_rand_score(model.labels_, classes) > 0.85
    assert ("days since the first visit" in model.slopes_["term"]) == staggered


def test_time_may_be_labels(tmp_path):
    frame = cohort(5)[0].with_columns(pl.col("t").round().cast(int))
    labels = pl.when(pl.col("t") == 0).then(pl.lit("Baseline")).otherwise(pl.format("Week {}", "t"))
    labelled = frame.with_columns(t=labels)
    Mixture(3, **COURSES).fit(labelled).save(tmp_path / "model.json")
    model, plain = mixtura.load(tmp_path / "model.json"), Mixture(3, **COURSES).fit(frame)
    assert model.log_likelihood_ == pytest.approx(plain.log_likelihood_)
    assert (model.predict(labelled) == plain.labels_).all() and "week" in model.slopes_["term"]
    later = {"id": [1, 1], "y": [20.0, 35]}
    assert model.predict_proba(later | {"t": ["baseline", "8 weeks"]}) == pytest.approx(
        plain.predict_proba(later | {"t": [0, 8]})
    )
    with pytest.raises(InputError, match='"Month 2" is not a time in "week"'):
        model.predict(later | {"t": ["Baseline", "Month 2"]})


def test_blank_subjects_and_times_keep_their_lines(study):
    frame, _, _ = study
    frame = frame.with_columns(
        frame["id"].clone().scatter(3, None), frame["t"].clone().scatter(9, None)
    )
    model = Mixture(3, **COURSES).fit(frame)
    assert len(model.labels_) == len(frame)
    assert model.labels_[9] == model.labels_[(frame["id"] == frame["id"][9]).arg_true()].max()
    assert sum("keeps its line" in notice for notice in model.notices_) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subject": "row"}, "no rows belong together"),
        ({"time": "t"}, "needs subject"),
        ({"predictors": "one"}, '"one" does not vary'),
        ({"subject": "id", "time": "blank"}, '"blank" does not vary'),
        ({"predictors": ["t", "twice"]}, '"twice" follows from'),
        ({"subject": "id", "time": "t", "adjust": "t"}, "Choose one"),
        ({"subject": "id", "time": "word"}, r'"day 2" is not a time in "week"'),
        ({"subject": "id", "time": "t", "families": {"y": "weibull"}}, "cannot be weibull"),
        ({"families": {"y": "linear"}}, "is not one"),
    ],
)
def test_bad_settings_name_their_cause(study, options, message):
    frame = study[0].with_row_index("row").with_columns(one=1, blank=None, twice=2 * pl.col("t"))
    with pytest.raises(InputError, match=message):
        Mixture(2, **options).fit(
            frame.with_columns(word=np.resize(["week 0", "week 1", "day 2"], len(frame)))
        )


def test_an_answer_that_is_alike_in_all_clusters_has_the_errors_of_one_regression():
    rng = np.random.default_rng(0)
    age, group = rng.normal(size=2000), rng.integers(2, size=2000)
    chances = 1 / (1 + np.exp(-0.8 * age))
    frame = pl.DataFrame(rng.normal(8 * group[:, None], 1, (2000, 3))).with_columns(
        age=age, answer=np.where(rng.random(2000) < chances, "yes", "no")
    )
    model = Mixture(adjust="age").fit(frame)
    assert model.shared_columns_ == ["answer"]
    design = np.column_stack([np.ones(2000), age])
    expected = np.linalg.inv((design.T * chances * (1 - chances)) @ design)[1, 1] ** 0.5
    found = model.slopes_.filter(pl.col("column") == "answer", pl.col("term").str.contains("age"))
    np.testing.assert_allclose(found["se"], expected, rtol=0.05)


def test_a_subject_that_spans_dasks_partitions_stays_whole(study):
    import dask.dataframe

    frame, _, model = study
    parts = dask.dataframe.from_pandas(frame.to_pandas(), npartitions=7)
    found = Mixture(**COURSES).fit(parts)
    assert (found.labels_ == model.labels_).all() and (model.predict(parts) == model.labels_).all()
    assert any("gathered from Dask" in notice for notice in found.notices_)


def test_what_needs_lone_rows_is_refused(study):
    frame, _, model = study
    with pytest.raises(InputError, match="no rows can be drawn"):
        model.sample(3)
    with pytest.raises(InputError, match="Use BIC"):
        model.likelihood_ratio_test()
    with pytest.raises(InputError, match="changes from visit to visit"):
        model.compare("t")
    with pytest.raises(InputError, match="changes from visit to visit"):
        model.compare(frame["t"].to_frame("later"))
    with pytest.raises(InputError, match="same in all rows of a subject"):
        Mixture(**COURSES).fit(frame, sample_weight=np.arange(len(frame)))


@pytest.mark.parametrize(
    ("name", "subject", "time"),
    [("chick_weight", "Chick", "Time"), ("sleepstudy", "Subject", "Days")],
)
def test_the_default_points_to_the_subjects(shared, run, name, subject, time):
    run(f"fit {shared}/data/{name}.csv --no-report -o out")
    summary = json.loads(Path("out/summary.json").read_text())
    assert f"--subject {subject} --time {time}" in summary["notices"][0]
    assert subject in summary["left_out"]


def test_the_commands_keep_a_line_for_each_row_and_each_subject(study, run):
    frame, classes, _ = study
    frame.with_columns(frame["y"].clone().scatter(0, None), kind=classes).write_csv("visits.csv")
    run("fit visits.csv --subject id --time t --compare kind --xlsx --r-output -o out")
    run("rename out 0=first")
    run("predict out/model.json visits.csv -o new")
    run("report out/model.json visits.csv -k 2 -o two")
    rows, subjects = (pl.read_csv(f"out/{name}.csv") for name in ("clustered", "subjects"))
    assert rows.select("id", "t").equals(frame.select("id", "t"))
    assert (
        rows.group_by("id", "cluster", maintain_order=True).len().rows()
        == subjects.select("id", "cluster", "n_rows").rows()
    )
    assert pl.read_csv("new/subjects.csv")["cluster"].equals(subjects["cluster"])
    assert pl.read_csv("out/imputed.csv")["y"][0] == pytest.approx(frame["y"][0], abs=3)
    assert "first" in pl.read_csv("out/slopes.csv")["cluster"]
    assert pl.read_csv("two/subjects.csv")["cluster"].n_unique() == 2


def markers(seed, n=150, correlation=0.7):
    """One class, with three markers whose personal levels are correlated."""
    rng = np.random.default_rng(seed)
    owners = np.arange(n).repeat(rng.integers(1, 7, n))
    t = rng.uniform(0, 5, len(owners))
    levels = rng.multivariate_normal([20] * 3, 4 * ((1 - correlation) * np.eye(3) + correlation), n)
    values = levels[owners] + t[:, None] * [1, 0, -1] + rng.normal(0, 0.5, (len(t), 3))
    return pl.DataFrame(values, ["a", "b", "c"]).with_columns(id=owners, t=t)


@pytest.mark.parametrize("seed", range(3))
def test_subjects_who_are_high_in_every_marker_are_no_class(seed):
    assert Mixture(**COURSES).fit(markers(seed)).n_clusters_ == 1


def test_the_likelihood_of_correlated_effects_equals_brute_force():
    frame = markers(3, 60).drop("c")
    frame = frame.with_columns(pl.when(pl.int_range(pl.len()) % 4 > 0).then(pl.col("b")))
    families = {"a": "linear:random=2", "b": "linear:random=1"}
    model = Mixture(2, **COURSES, degree=1, families=families).fit(frame)
    effects = [("a", "intercept"), ("a", "t"), ("b", "intercept")]
    spreads = np.array([values(model, name, "random_sd", term)[0] for name, term in effects])
    correlations = np.eye(3)
    for i, j in ((0, 1), (0, 2), (1, 2)):
        pair = f"{effects[i][1]} with {effects[j][1]} of {effects[j][0]}"
        correlations[i, j] = correlations[j, i] = values(model, "a", "random_correlation", pair)[0]
    noise, total = [values(model, name, "residual_sd")[0] for name in "ab"], 0
    for visits in frame.partition_by("id"):
        t, y = visits["t"].to_numpy(), visits.select("a", "b").to_numpy().T.ravel()
        Z = block_diag(np.c_[np.ones(len(t)), t], np.ones((len(t), 1))) * spreads
        covariance = Z @ correlations @ Z.T + np.diag(np.repeat(noise, len(t)) ** 2)
        means, seen = np.hstack([line(model, name, t, "t") for name in "ab"]), ~np.isnan(y)
        laws = (stats.multivariate_normal(m[seen], covariance[seen][:, seen]) for m in means)
        total += logsumexp([law.logpdf(y[seen]) for law in laws], b=model.proportions_)
    assert model.log_likelihood_ == pytest.approx(total, abs=1e-5)


def test_a_marker_that_was_never_taken_is_filled_from_the_others(tmp_path):
    frame = markers(4, 300, correlation=0.95)
    hidden = (frame["id"] % 4 == 0).to_numpy()
    holed = frame.with_columns(pl.when(pl.Series(~hidden)).then(pl.col("c")))
    model = Mixture(1, **COURSES).fit(holed)
    model.save(tmp_path / "model.json")
    filled = mixtura.load(tmp_path / "model.json").impute(holed)
    assert (filled["c"] - frame["c"]).filter(hidden).std() < 1
    fill, truth = model.imputation().fills["c"], frame["c"].to_numpy()[hidden]
    assert 0.88 < ((fill.lower <= truth) & (truth <= fill.upper)).mean() < 0.99
    slopes = model.slopes_.filter(term="t").sort("column")
    assert (np.abs(slopes["estimate"].to_numpy() - [1, 0, -1]) < 3 * slopes["se"].to_numpy()).all()
    assert slopes["se"].max() < 0.03


def test_one_answer_can_have_more_courses_than_levels():
    rng = np.random.default_rng(5)
    owners, t = np.arange(200).repeat(20), np.tile(np.linspace(-1, 1, 20), 200)
    classes = rng.integers(3, size=200)[owners]
    chances = expit(np.take([4, -4, 0], classes) * t - 3 * (classes == 2))
    model = Mixture(**COURSES).fit({"id": owners, "t": t, "ill": rng.random(len(t)) < chances})
    assert adjusted_rand_score(model.labels_, classes) > 0.95


def test_subjects_are_told_apart_as_written(tmp_path):
    frame = cohort(n=40)[0]
    frame.with_columns(id=pl.format("1.{}", "id")).write_csv(tmp_path / "visits.csv")
    assert "40 subjects" in Mixture(1, **COURSES).fit(tmp_path / "visits.csv").notices_[0]


def test_a_visits_number_is_no_measurement(study):
    frame, _, plain = study
    model = Mixture(**COURSES).fit(frame.with_columns(visit=pl.int_range(pl.len()).over("id")))
    assert list(model.families_) == ["y"]
    assert model.log_likelihood_ == pytest.approx(plain.log_likelihood_)


def test_an_age_at_each_visit_is_no_measurement_but_a_reaction_time_is(study):
    frame, _, _ = study
    rng = np.random.default_rng(0)
    frame = frame.with_columns(
        age=(pl.col("t") + rng.uniform(30, 70, 91)[frame["id"]]).floor(),
        reaction_time=300 + 8 * pl.col("t") + rng.normal(0, 20, len(frame)),
    )
    assert list(Mixture(1, **COURSES).fit(frame).families_) == ["y", "reaction_time"]
    assert "age" in Mixture(1, **COURSES, families={"age": "gaussian"}).fit(frame).families_


def test_a_course_beyond_a_cubic_is_followed():
    rng = np.random.default_rng(0)
    owners, t = np.arange(80).repeat(12), rng.uniform(0, 24, 960)
    y = 30 * np.exp(-t / 2) + rng.normal(size=80)[owners] + rng.normal(0, 0.5, 960)
    model = Mixture(1, **COURSES).fit({"id": owners, "t": t, "y": y})
    assert values(model, "y", "residual_sd")[0] == pytest.approx(0.5, abs=0.05)


def test_numbered_batches_are_levels_and_an_age_is_not():
    rng = np.random.default_rng(0)
    batch, age, kind = rng.integers(1, 9, 600), rng.integers(20, 60, 600), rng.integers(2, size=600)
    X = rng.normal(0, 5, (9, 3))[batch] + np.outer(age, [0.1, 0, 0.2]) + np.outer(kind, [6, -6, 0])
    frame = pl.DataFrame(X + rng.normal(size=X.shape)).with_columns(batch=batch, age=age)
    model = Mixture(adjust=["batch", "age"]).fit(frame)
    assert model.slopes_["term"].n_unique() == 7 + 1
    assert adjusted_rand_score(model.labels_, kind) > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_regressions_are_found_beside_a_categorical_predictor(seed):
    rng = np.random.default_rng(seed)
    x, level, truth = (
        rng.uniform(0, 10, 1200),
        rng.choice([*"abc"], 1200),
        rng.integers(3, size=1200),
    )
    y = np.take([0, 2, -2], truth) * x + np.take([5, 0, -5], truth) * (level == "b")
    table = {"x": x, "level": level, "y": y + rng.normal(size=1200)}
    slopes = Mixture(predictors=["x", "level"]).fit(table).slopes_.filter(term="x")["estimate"]
    assert slopes.sort().to_list() == pytest.approx([-2, 0, 2], abs=0.1)


def test_batches_that_scale_small_counts_make_no_clusters():
    rng = np.random.default_rng(0)
    truth, batch = rng.integers(3, size=600), rng.choice([*"abcd"], 600)
    effects = rng.normal(0, 0.7, (4, 16))[np.unique(batch, return_inverse=True)[1]]
    counts = rng.poisson(np.exp(1.3 + rng.normal(0, 0.6, (3, 16))[truth] + effects))
    model = Mixture(adjust="batch").fit(pl.DataFrame(counts).with_columns(batch=batch))
    assert model.n_clusters_ == 3
