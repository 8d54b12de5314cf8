"""Amounts that are often zero."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.metrics import adjusted_rand_score

import mixtura
from mixtura import InputError, Mixture

COURSES = {"subject": "id", "time": "t"}


def spending(trends, n=200, n_visits=12):
    """The rows, their classes, and the spending that each row's subject could expect."""
    rng = np.random.default_rng(0)
    owners, t = np.arange(n).repeat(n_visits), np.tile(np.linspace(-1, 1, n_visits), n)
    classes = rng.integers(len(trends), size=n)[owners]
    chances = expit(0.5 + np.take(trends, classes) * t + rng.normal(0, 0.7, n)[owners])
    typical = np.exp(4 + 0.2 * t + rng.normal(0, 0.6, n)[owners])
    spend = (rng.random(len(t)) < chances) * typical * rng.lognormal(0, 0.5, len(t))
    return pl.DataFrame({"id": owners, "t": t, "spend": spend}), classes, chances * typical


@pytest.mark.parametrize("trends", [(-1,), (-3, 3)])
def test_customers_who_leave_and_come_are_found_and_filled(trends, tmp_path):
    frame, classes, expected = spending(trends)
    Mixture(**COURSES).fit(frame).save(tmp_path / "model.json")
    model = mixtura.load(tmp_path / "model.json")
    assert (model.n_clusters_, model.families_["spend"]) == (len(trends), "two_part")
    assert adjusted_rand_score(model.predict(frame), classes) > 0.9
    last = frame["t"].to_numpy() == 1
    fill = model.imputation(frame.with_columns(pl.when(pl.col("t") < 1).then("spend")))
    fill, hidden = fill.fills["spend"], frame["spend"].to_numpy()[last]
    assert np.corrcoef(fill.values, expected[last])[0, 1] > 0.75
    assert ((fill.lower <= hidden) & (hidden <= fill.upper)).mean() > 0.92


@pytest.mark.parametrize("terms", [COURSES | {"degree": 1}, {"predictors": "t"}])
def test_one_cluster_is_its_two_regressions_fitted_apart(terms):
    frame = spending((-1,))[0]
    frame, random = (frame, 1) if "subject" in terms else (frame.drop("id"), 0)
    both = Mixture(1, **terms, families="two_part:random=1", tol=1e-10).fit(frame)
    parts = [
        Mixture(1, **terms, families=f"{family}:random={random}", tol=1e-10).fit(rows)
        for family, rows in (
            ("logistic", frame.with_columns((pl.col("spend") > 0) * 1)),
            ("log_linear", frame.with_columns(pl.when(pl.col("spend") > 0).then("spend"))),
        )
    ]
    assert both.log_likelihood_ == pytest.approx(sum(p.log_likelihood_ for p in parts), abs=1e-3)
    assert both.n_parameters_ == sum(part.n_parameters_ for part in parts)
    apart = pl.concat(part.slopes_ for part in parts)
    assert both.slopes_["scale"].to_list() == apart["scale"].to_list()
    assert both.slopes_["estimate"].to_list() == pytest.approx(apart["estimate"], abs=2e-3)
    assert both.slopes_["se"].to_list() == pytest.approx(apart["se"], rel=0.05)


def test_lone_rows_have_the_likelihood_of_scipy():
    frame = spending((-1,))[0].drop("id")
    model = Mixture(predictors="t").fit(frame)
    assert (model.n_clusters_, model.families_["spend"]) == (1, "two_part")
    t, spend = frame.to_numpy().T
    odds, logs = model.slopes_["estimate"].to_numpy().reshape(2, 2) @ [t**0, t]
    spread = model.parameters_.filter(parameter="residual_sd")["value"].item()
    total = stats.bernoulli.logpmf(spend > 0, expit(odds)).sum()
    total += stats.lognorm.logpdf(spend, spread, scale=np.exp(logs))[spend > 0].sum()
    assert model.log_likelihood_ == pytest.approx(total, abs=1e-6)


def test_an_interval_in_new_rows_is_refused_with_its_place():
    model = Mixture(1, **COURSES, families="two_part").fit(spending((-1,))[0])
    with pytest.raises(InputError, match=r'row 2, column "spend".* takes exact values'):
        model.predict({"id": [1, 1], "t": [0, 1], "spend": ["30", ">100"]})
