"""Personal bends in courses, and personal levels in counts and answers."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats
from scipy.special import expit, log_softmax, logsumexp
from sklearn.metrics import adjusted_rand_score

import mixtura
from mixtura import InputError, Mixture

COURSES = {"subject": "id", "time": "t"}
LEVELS = np.linspace(-7, 7, 281)


def visits(seed, n, per_subject=6):
    owners, t = np.arange(n).repeat(per_subject), np.tile(np.linspace(-1, 1, per_subject), n)
    return np.random.default_rng(seed), owners, t


def parameter(model, name):
    return model.parameters_.filter(parameter=name)["value"].to_numpy()


def test_personal_bends_make_no_classes_and_have_the_likelihood_of_brute_force():
    rng, owners, t = visits(0, 120, 8)
    powers = np.vander(t, 3, increasing=True)
    y = (powers * rng.normal([0, 3, 1], 1, (120, 3))[owners]).sum(axis=1) + rng.normal(0, 0.2, 960)
    kept = t <= rng.choice([-1, -0.7, 1, 1, 1], 120)[owners]
    model = Mixture(**COURSES).fit({"id": owners[kept], "t": t[kept], "y": y[kept]})
    assert model.n_clusters_ == 1
    spreads, correlations = parameter(model, "random_sd"), np.eye(3)
    correlations[[0, 0, 1], [1, 2, 2]] = parameter(model, "random_correlation")
    effects = np.outer(spreads, spreads) * (correlations + np.triu(correlations, 1).T)
    means, total = powers @ parameter(model, "coefficient"), 0
    for subject in range(120):
        rows = kept & (owners == subject)
        noise = parameter(model, "residual_sd") ** 2 * np.eye(rows.sum())
        law = stats.multivariate_normal(
            means[rows], powers[rows] @ effects @ powers[rows].T + noise
        )
        total += law.logpdf(y[rows])
    assert model.log_likelihood_ == pytest.approx(total, abs=1e-5)


def drawn(rng, family, predictors):
    if family == "logistic":
        return 1 * (rng.random(predictors.shape) < expit(predictors))
    return rng.poisson(np.exp(predictors))


def integrated(family, y, t, intercept, slope, spread):
    """Each subject's log-likelihood, on a fine grid of levels. `y` and `t` are (n, visits)."""
    predictors = (intercept + slope * t)[..., None] + spread * LEVELS
    if family == "logistic":
        terms = stats.bernoulli.logpmf(y[..., None], expit(predictors))
    else:
        terms = stats.poisson.logpmf(y[..., None], np.exp(predictors))
    return logsumexp(terms.sum(axis=1), axis=1, b=stats.norm.pdf(LEVELS) * (LEVELS[1] - LEVELS[0]))


@pytest.mark.parametrize(("family", "spread"), [("logistic", 1.5), ("poisson_regression", 0.7)])
def test_a_personal_level_is_fitted_as_by_brute_force(family, spread):
    rng, owners, t = visits(1, 150)
    y = drawn(rng, family, 1.5 - t + rng.normal(0, spread, 150)[owners])
    model = Mixture(1, **COURSES, degree=1, families=f"{family}:random=1")
    model.fit({"id": owners, "t": t, "y": y})
    found = np.append(parameter(model, "coefficient"), parameter(model, "random_sd"))

    def cost(guess):
        return -integrated(family, y.reshape(150, 6), t.reshape(150, 6), *guess).sum()

    hessian = optimize.approx_fprime(found, lambda x: optimize.approx_fprime(x, cost, 1e-3), 1e-3)
    errors = np.linalg.inv(hessian).diagonal() ** 0.5
    assert model.log_likelihood_ == pytest.approx(-cost(found), abs=0.03)
    assert (
        np.abs(np.linalg.solve(hessian, optimize.approx_fprime(found, cost)) / errors).max() < 0.05
    )
    assert model.slopes_["se"].to_numpy() == pytest.approx(errors[:2], rel=0.1)


@pytest.mark.parametrize(("family", "spread"), [("logistic", 2), ("poisson_regression", 0.8)])
def test_personal_levels_make_no_classes_and_inform_the_fills(family, spread, tmp_path):
    rng, owners, t = visits(2, 300, 12)
    predictors = 0.5 + t + rng.normal(0, spread, 300)[owners]
    frame = pl.DataFrame({"id": owners, "t": t, "y": drawn(rng, family, predictors)})
    assert Mixture(**COURSES, families=f"{family}:random=0").fit(frame).n_clusters_ > 1
    Mixture(**COURSES).fit(frame).save(tmp_path / "model.json")
    model = mixtura.load(tmp_path / "model.json")
    assert (model.n_clusters_, model.families_["y"]) == (1, family)
    filled = model.impute(frame.with_columns(pl.when(pl.col("t") != t[5]).then("y")))["y"]
    assert np.corrcoef(filled.to_numpy()[5::12], predictors[5::12])[0, 1] > 0.7


def test_classes_of_counts_are_found_among_personal_levels():
    rng, owners, t = visits(3, 200)
    signs = rng.choice([-1, 1], 200)[owners]
    y = rng.poisson(np.exp(2 + 0.7 * signs * t + rng.normal(0, 0.7, 200)[owners]))
    model = Mixture(**COURSES).fit({"id": owners, "t": t, "y": y})
    assert model.n_clusters_ == 2 and adjusted_rand_score(model.labels_, signs) > 0.85


def test_overdispersed_counts_are_one_regression():
    rng = np.random.default_rng(4)
    x = rng.uniform(0, 2, 800)
    rows = {"x": x, "y": rng.poisson(np.exp(0.5 + x + rng.normal(0, 0.8, 800)))}
    assert Mixture(predictors="x", families="poisson", criterion="bic").fit(rows).n_clusters_ > 1
    model = Mixture(predictors="x").fit(rows)
    assert model.n_clusters_ == 1
    assert parameter(model, "random_sd") == pytest.approx([0.8], abs=0.08)
    fill = model.imputation(pl.DataFrame(rows).with_columns(y=None)).fills["y"]
    assert 0.93 < ((fill.lower <= rows["y"]) & (rows["y"] <= fill.upper)).mean() < 0.99
    assert fill.values.mean() == pytest.approx(rows["y"].mean(), rel=0.07)


def test_counts_that_vary_from_visit_to_visit_are_fitted_on_a_started_log(tmp_path):
    rng, owners, t = visits(6, 200)
    signs = rng.choice([-1, 1], 200)[owners]
    y = rng.poisson(
        np.exp(1.5 + signs * t + rng.normal(0, 0.5, 200)[owners]) * rng.gamma(3, 1 / 3, 1200)
    )
    frame = pl.DataFrame({"id": owners, "t": t, "y": y})
    Mixture(**COURSES).fit(frame).save(tmp_path / "model.json")
    model = mixtura.load(tmp_path / "model.json")
    assert adjusted_rand_score(model.predict(frame), signs) > 0.9
    assert set(model.slopes_["scale"]) == {"log(y + 1)"}
    fill = model.imputation(frame.with_columns(pl.when(pl.col("t") < 1).then("y"))).fills["y"]
    assert (
        (fill.lower <= y[5::6]) & (y[5::6] <= fill.upper)
    ).mean() > 0.9 and fill.lower.min() == 0
    started, plain = (
        Mixture(1, **COURSES, degree=1, families=f"{family}:random=1").fit(rows).log_likelihood_
        for family, rows in (
            ("started_log_linear", frame),
            ("linear", frame.with_columns(y=np.log1p(y))),
        )
    )
    assert started == pytest.approx(plain - np.log1p(y).sum(), abs=1e-3)


def test_a_random_walk_is_one_class():
    rng, owners, t = visits(8, 200, 30)
    y = rng.normal(size=(200, 30)).cumsum(axis=1).ravel()
    assert Mixture(**COURSES).fit({"id": owners, "t": t, "y": y}).n_clusters_ == 1


def test_a_leaning_along_a_scale_makes_no_class_and_has_the_likelihood_of_brute_force():
    rng, owners, t = visits(9, 200)
    scale = ["never", "sometimes", "often", "always"]
    codes = np.digitize(t + rng.normal(0, 1.5, 200)[owners] + rng.normal(size=1200), [-1, 0, 1.5])
    frame = pl.DataFrame({"id": owners, "t": t, "y": np.take(scale, codes)})
    model = Mixture(**COURSES, degree=1).fit(frame)
    assert model.n_clusters_ == 1
    lines = np.vstack([[0, 0], parameter(model, "coefficient").reshape(3, 2)]) @ [t**0, t]
    leanings = np.outer(range(4), parameter(model, "random_sd") * LEVELS)
    terms = log_softmax(lines[..., None] + leanings[:, None], axis=0)[codes, np.arange(1200)]
    masses = stats.norm.pdf(LEVELS) * (LEVELS[1] - LEVELS[0])
    total = logsumexp(terms.reshape(200, 6, -1).sum(axis=1), axis=1, b=masses).sum()
    assert model.log_likelihood_ == pytest.approx(total, abs=0.1)
    filled = model.impute(frame.with_columns(pl.when(pl.col("t") < 1).then("y")))["y"]
    assert np.corrcoef([*map(scale.index, filled[5::6])], codes[5::6])[0, 1] > 0.6


def test_a_long_diary_of_yes_and_no_is_no_label_of_the_visits():
    rng, owners, t = visits(7, 30, 400)
    y = drawn(rng, "logistic", rng.normal(0, 2, 30)[owners])
    model = Mixture(**COURSES).fit({"id": owners, "t": t, "y": y})
    assert (model.n_clusters_, model.families_) == (1, {"y": "logistic"})


def test_effects_that_a_column_cannot_have_are_refused():
    rng, owners, t = visits(5, 30)
    with pytest.raises(InputError, match="random=1 for a level"):
        Mixture(**COURSES, families="logistic:random=2").fit(
            {"id": owners, "t": t, "y": rng.choice(["no", "yes"], 180)}
        )


@pytest.mark.parametrize("slopes", [(0,), (-0.2, 0.2)])
def test_customers_who_are_high_in_every_count_are_no_class(slopes):
    rng, n = np.random.default_rng(11), 200
    owners, t = np.arange(n).repeat(8), np.tile(np.arange(8.0), n)
    classes = rng.integers(len(slopes), size=n)[owners]
    rates = np.exp(1.5 + rng.normal(0, 0.6, n)[owners] + np.take(slopes, classes) * (t - 3.5))
    counted = {name: rng.poisson(rates) for name in ("orders", "visits", "calls")}
    model = Mixture(subject="id", time="t", families="poisson").fit(
        {"id": owners, "t": t} | counted
    )
    assert model.n_clusters_ == len(slopes)


def test_answers_that_never_change_back_converge():
    rng = np.random.default_rng(0)
    owners, t = np.arange(120).repeat(10), np.tile(np.arange(10.0), 120)
    diagnosed = np.where(t > rng.normal(9, 5, 120)[owners], "yes", "no")
    model = Mixture(2, subject="id", time="t").fit({"id": owners, "t": t, "diagnosed": diagnosed})
    assert model.converged_ and np.diff(model.fitted_.summary.history)[-5:].min() > -1e-3


def shoppers(slopes, n=120, n_visits=30):
    rng, owners, _ = visits(12, n, n_visits)
    classes, terms = rng.integers(len(slopes), size=n), rng.normal(size=(len(owners), 2))
    personal = rng.normal(0, [1, 0.4, 0.3], (n, 3)) + np.outer(np.take(slopes, classes), [0, 1, 0])
    design = np.c_[np.ones(len(owners)), terms]
    y = np.vecdot(design, personal[owners]) + rng.normal(0, 0.4, len(owners))
    return {"id": owners, "price": terms[:, 0], "advert": terms[:, 1], "y": y}, design, classes


@pytest.mark.parametrize("slopes", [(-1,), (-3, 0)])
def test_personal_slopes_on_predictors_make_no_classes(slopes):
    rows, _, classes = shoppers(slopes)
    model = Mixture(subject="id", predictors=["price", "advert"]).fit(rows)
    assert adjusted_rand_score(model.labels_[::30], classes) == 1
    assert parameter(model, "random_sd")[:: len(slopes)] == pytest.approx([1, 0.4, 0.3], rel=0.2)


def test_personal_slopes_have_the_likelihood_and_the_errors_of_brute_force():
    rows, design, _ = shoppers((-1,), 60, 8)
    model = Mixture(1, subject="id", predictors=["price", "advert"], families="linear:random=all")
    spreads, correlations = parameter(model.fit(rows), "random_sd"), np.eye(3)
    correlations[[0, 0, 1], [1, 2, 2]] = parameter(model, "random_correlation")
    effects = np.outer(spreads, spreads) * (correlations + np.triu(correlations, 1).T)
    X, y = design.reshape(60, 8, 3), rows["y"].reshape(60, 8)
    covariances = X @ effects @ X.mT + parameter(model, "residual_sd") ** 2 * np.eye(8)
    means = X @ parameter(model, "coefficient")
    total = sum(map(stats.multivariate_normal.logpdf, y, means, covariances, strict=False))
    assert model.log_likelihood_ == pytest.approx(total, abs=1e-5)
    errors = np.linalg.inv((X.mT @ np.linalg.solve(covariances, X)).sum(axis=0)).diagonal() ** 0.5
    assert model.slopes_["se"].to_numpy() == pytest.approx(errors, rel=0.02)


def test_scores_that_vary_more_where_they_are_high_keep_their_classes():
    rng, owners, t = visits(13, 400, 5)
    classes = rng.choice(3, 400, p=[0.65, 0.2, 0.15])[owners]
    spreads = np.take([2.4, 5.5, 6.4], classes)
    y = np.choose(classes, [6 - t, 28 - 17 * t, 52 + 0 * t])
    y += spreads * (rng.normal(size=400)[owners] + rng.normal(size=2000))
    model = Mixture(**COURSES).fit({"id": owners, "t": t, "y": y.round().clip(0)})
    assert model.n_clusters_ == 3 and adjusted_rand_score(model.labels_, classes) > 0.95


def test_counts_that_rise_and_fall_steeply_are_a_poisson_regression():
    rng, owners, t = visits(14, 300, 11)
    y = rng.poisson(1.6 * np.exp(-8 * (t + 0.4) ** 2))
    model = Mixture(**COURSES).fit({"id": owners, "t": t, "y": y})
    assert (model.n_clusters_, model.families_["y"]) == (1, "poisson_regression")
    assert model.slopes_.filter(term="t^2")["estimate"].item() == pytest.approx(-8, abs=0.8)


@pytest.mark.parametrize("heights", [(20,), (20, 45)])
def test_peaks_that_come_early_or_late_make_no_classes(heights):
    rng, owners, t = visits(15, 150, 16)
    classes, peaks = rng.integers(len(heights), size=150), rng.normal(0, 0.1, 150)
    sizes = np.take(heights, classes) * rng.lognormal(0, 0.08, 150)
    y = sizes[owners] * np.exp(-((3 * (t - peaks[owners])) ** 2)) + rng.normal(0, 1, 2400)
    model = Mixture(**COURSES).fit({"id": owners, "t": t, "y": y})
    assert model.converged_ and adjusted_rand_score(model.labels_[::16], classes) > 0.95
