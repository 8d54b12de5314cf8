"""Responses that are censored, or known only to lie in an interval."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats
from sklearn.metrics import adjusted_rand_score

from mixtura import InputError, Mixture, load

COURSES = {"subject": "id", "time": "t", "degree": 1}


def below(values, limit):
    return [f"<{limit}" if value < limit else f"{value:.4f}" for value in values]


def parameter(model, name):
    return model.parameters_.filter(parameter=name)["value"].to_numpy()


def falling(seed, n, slopes=(-1.0,), spreads=(1.0, 0.3)):
    """Six visits a subject, the responses before any limit, and each row's class."""
    rng = np.random.default_rng(seed)
    owners, t = np.arange(n).repeat(6), np.tile(np.arange(6.0), n)
    classes = rng.integers(len(slopes), size=n)[owners]
    levels, own = (rng.normal(0, spread, n)[owners] for spread in spreads)
    y = 25 + levels + (np.take(slopes, classes) + own) * t + rng.normal(0, 0.5, len(t))
    return pl.DataFrame({"id": owners, "t": t}), y.round(4), classes


def test_one_regression_is_tobits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = (1 + 2 * x + rng.normal(size=300)).round(4)
    model = Mixture(1, predictors="x", families="gaussian").fit({"x": x, "y": below(y, 1)})

    def cost(guess):
        law = stats.norm(guess[0] + guess[1] * x, np.exp(guess[2]))
        return -np.where(y < 1, law.logcdf(1), law.logpdf(y)).sum()

    best = optimize.minimize(cost, [0, 1, 0])
    assert model.log_likelihood_ == pytest.approx(-best.fun, abs=1e-4)
    assert model.slopes_["estimate"].to_numpy() == pytest.approx(best.x[:2], abs=1e-3)
    assert model.slopes_["se"].to_numpy() == pytest.approx(best.hess_inv.diagonal()[:2] ** 0.5, 0.1)


@pytest.mark.parametrize("random", [1, 2])
def test_the_likelihood_with_random_effects_is_near_that_of_quadrature(random):
    frame, y, _ = falling(1, 40)
    families = f"linear:random={random}"
    model = Mixture(1, **COURSES, families=families).fit(
        frame.with_columns(y=pl.Series(below(y, 22)))
    )
    spreads = np.append(parameter(model, "random_sd"), 0)[:2]
    r = parameter(model, "random_correlation").sum()
    grid = np.linspace(-6, 6, 161)
    first, second = (axis.ravel() for axis in np.meshgrid(grid, grid))
    masses = stats.norm.pdf(first) * stats.norm.pdf(second) * (grid[1] - grid[0]) ** 2
    effects = spreads[:, None] * [first, r * first + np.sqrt(1 - r * r) * second]
    means = np.c_[np.ones(6), np.arange(6)] @ (parameter(model, "coefficient")[:, None] + effects)
    law, total = stats.norm(means, parameter(model, "residual_sd")), 0
    for visits in y.reshape(-1, 6, 1):
        total += np.log(np.where(visits < 22, law.cdf(22), law.pdf(visits)).prod(axis=0) @ masses)
    assert model.log_likelihood_ == pytest.approx(total, abs=0.05)


def test_a_limit_of_detection_bends_no_course_and_makes_no_class():
    frame, y, _ = falling(2, 300)
    frame = frame.with_columns(y=pl.Series(below(y, 22)))
    model = Mixture(subject="id", time="t").fit(frame)
    assert model.n_clusters_ == 1
    assert model.slopes_["estimate"].to_list() == pytest.approx([25, -1], abs=0.12)
    fill, truth = model.imputation().fills["y"], y[y < 22]
    assert 0.92 < ((fill.lower <= truth) & (truth <= fill.upper)).mean() < 0.98
    assert (model.impute()["y"].cast(float).to_numpy()[y < 22] - truth).mean() == pytest.approx(
        0, abs=0.1
    )


def test_classes_are_found_beside_a_limit():
    frame, y, classes = falling(3, 200, slopes=(-1.5, 0.5))
    model = Mixture(subject="id", time="t").fit(frame.with_columns(y=pl.Series(below(y, 22))))
    assert adjusted_rand_score(model.labels_, classes) > 0.95
    found = model.slopes_.filter(term="t")["estimate"].sort()
    assert found.to_list() == pytest.approx([-1.5, 0.5], abs=0.12)


def test_a_shared_slope_is_not_flattened_by_a_limit():
    rng = np.random.default_rng(4)
    age, kind = rng.normal(size=600), rng.integers(2, size=600)
    a, b, c = 8 * kind + rng.normal(size=(3, 600))
    table = {"age": age, "a": a, "b": b, "c": below(c - 8 * kind + 2 * age, 0)}
    found = Mixture(adjust="age").fit(table).slopes_.filter(column="c")
    assert found["estimate"].item() == pytest.approx(2, abs=0.15)


def test_a_poisson_regression_refuses_an_interval():
    table = {"x": np.arange(40) % 7, "n": ["<3", *map(str, range(39))]}
    with pytest.raises(InputError, match="takes exact values"):
        Mixture(1, predictors="x", families="poisson").fit(table)


def test_censored_columns_with_correlated_levels_have_the_likelihood_of_quadrature():
    rng, n = np.random.default_rng(5), 48
    levels = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], n)
    y = (levels[:, None] + rng.normal(0, 0.6, (n, 4, 2))).round(4)
    table = {"id": np.arange(n).repeat(4), "a": below(y[..., 0].ravel(), -0.3)}
    table["b"] = below(y[..., 1].ravel(), -0.3)
    model = Mixture(1, subject="id", families="linear:random=1").fit(table)
    (r,), grid = parameter(model, "random_correlation"), np.linspace(-6, 6, 121)
    first, second = (axis.ravel() for axis in np.meshgrid(grid, grid))
    masses = stats.norm.pdf(first) * stats.norm.pdf(second) * (grid[1] - grid[0]) ** 2
    effects = np.c_[first, r * first + np.sqrt(1 - r * r) * second] * parameter(model, "random_sd")
    law = stats.norm(parameter(model, "coefficient") + effects, parameter(model, "residual_sd"))
    terms = np.where(y[:, :, None] < -0.3, law.cdf(-0.3), law.pdf(y[:, :, None]))
    assert r > 0.5
    # Expectation propagation errs most where, as here, many subjects have no exact visit.
    exact = np.log(terms.prod(axis=(1, 3)) @ masses).mean()
    assert model.log_likelihood_ / n == pytest.approx(exact, abs=0.005)


@pytest.mark.parametrize("ends", [(22, None), (None, 24), (21, 25)])
def test_a_pile_at_the_end_of_a_scale_is_no_class_and_flattens_no_slope(ends):
    frame, y, _ = falling(6, 250)
    model = Mixture(subject="id", time="t").fit(frame.with_columns(y=y.clip(*ends).round(1)))
    assert model.n_clusters_ == 1
    assert model.slopes_["estimate"].to_list() == pytest.approx([25, -1], abs=0.12)


def test_fills_stay_on_the_scale_and_a_saved_model_keeps_its_ends(tmp_path):
    frame, y, _ = falling(7, 250)
    y, hidden = y.clip(22).round(1), np.random.default_rng(7).random(len(y)) < 0.25
    frame = frame.with_columns(y=np.where(hidden, np.nan, y))
    model = Mixture(1, **COURSES).fit(frame)
    fill, truth = model.imputation().fills["y"], y[hidden]
    assert fill.lower.min() == 22
    assert np.mean(fill.values - truth) == pytest.approx(0, abs=0.06)
    assert 0.93 < ((fill.lower <= truth) & (truth <= fill.upper)).mean() < 0.99
    model.save(path := tmp_path / "model.json")
    assert load(path).score(frame) == pytest.approx(model.score(frame))


def test_a_named_family_takes_a_pile_as_exact():
    x = np.linspace(-2, 2, 200)
    y = (x + np.random.default_rng(8).normal(size=200)).clip(0).round(3)
    model = Mixture(1, predictors="x", families="gaussian").fit({"x": x, "y": y})
    assert model.slopes_["estimate"].to_numpy() == pytest.approx(np.polyfit(x, y, 1)[::-1])
