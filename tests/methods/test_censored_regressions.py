"""Responses that are censored, or known only to lie in an interval."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats
from sklearn.metrics import adjusted_rand_score

from mixtura import InputError, Mixture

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
    with pytest.raises(InputError, match="takes exact counts"):
        Mixture(1, predictors="x", families="poisson").fit(table)
