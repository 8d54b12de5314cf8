"""How values were recorded must neither make groups nor hide them."""

import numpy as np
import polars as pl
import pytest

from mixtura import Mixture, load
from mixtura.analysis.agreement import adjusted_rand
from mixtura.columns.family_choice import suitable_families
from mixtura.table import as_table

CENTRES = np.array([[0, 0, 0, 0, 0, 0], [4, 3, 0, -3, 0, 1], [0, 4, 4, 0, 3, 0]])


def correlated(count, n, d, factor):
    rng = np.random.default_rng(count)
    truth = rng.integers(count, size=n)
    return CENTRES[truth, :d] + rng.normal(size=(n, d)) + factor * rng.normal(size=(n, 1)), truth


def families(model):
    return {column.name: column.family for column in model.fitted_.model.columns}


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("written", ["<", 1, 0.5, 0])
def test_a_quarter_of_the_values_below_a_limit(written, count):
    latent, truth = correlated(count, 600, 6, 1.2)
    values = np.exp(3 + latent / 2).round(2)
    limits = np.quantile(values, 0.25, axis=0).round(1)
    piled = np.char.add("<", limits.astype(str)) if written == "<" else limits * written
    model = Mixture().fit(
        pl.DataFrame(np.where(values < limits, piled, values.astype(piled.dtype)))
    )
    assert model.n_clusters_ == count
    assert adjusted_rand(truth, model.labels_) > 0.85


def test_a_model_with_zeros_at_a_limit_reopens(tmp_path):
    values = np.exp(correlated(1, 400, 2, 0)[0])
    model = Mixture(1).fit(values := np.where(values < 0.6, 0, values))
    assert all(column.limited for column in model.fitted_.model.columns)
    model.save(path := tmp_path / "model.json")
    assert load(path).fitted_.model.columns == model.fitted_.model.columns
    assert load(path).score(values) == pytest.approx(model.score(values))


def test_patterns_of_zeros_are_not_many_clusters():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=5000)
    bought = rng.random((5000, 12)) < np.array([[0.3] * 12, [0.9, 0.1] * 6])[truth]
    model = Mixture().fit((rng.lognormal(3, 0.3, bought.shape) * bought).round(2))
    assert model.n_clusters_ == 2
    assert adjusted_rand(truth, model.labels_) > 0.75


def test_small_correlated_counts_are_not_many_clusters():
    rates = np.exp(0.3 + 0.45 * correlated(1, 8000, 6, 1.2)[0])
    assert Mixture().fit(np.random.default_rng(0).poisson(rates)).n_clusters_ == 1


@pytest.mark.parametrize("count", [1, 3])
def test_many_rows_on_a_coarse_grid(count):
    latent, truth = correlated(count, 8000, 3, 0)
    model = Mixture().fit((1.3 * latent).round() * 5 + 100)
    assert model.n_clusters_ == count
    assert adjusted_rand(truth, model.labels_) > 0.95


@pytest.mark.parametrize("count", [1, 3])
def test_readings_heaped_on_round_numbers_stay_numbers(count):
    latent, truth = correlated(count, 3000, 3, 0.5)
    steps = np.random.default_rng(0).choice([1, 5, 10], latent.shape, p=[0.3, 0.2, 0.5])
    model = Mixture().fit(((100 + 8 * latent) / steps).round() * steps)
    assert model.n_clusters_ == count
    assert adjusted_rand(truth, model.labels_) > 0.85
    assert "categorical" not in families(model).values()


def test_ages_are_numbers_and_codes_are_levels():
    (latent, truth), rng = correlated(3, 3000, 4, 0.5), np.random.default_rng(0)
    products = rng.permutation(30)[10 * truth + rng.integers(10, size=3000)] + 1
    model = Mixture().fit(
        pl.DataFrame(latent).with_columns(
            age=rng.integers(18, 71, 3000),
            branch=rng.choice(np.r_[1101:1110, 2201:2212, 7300:7315], 3000),
            product=products,
        )
    )
    found = families(model)
    assert found["branch"] == found["product"] == "categorical" != found["age"]
    assert adjusted_rand(truth, model.labels_) > 0.95


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("above_the_median", [False, True])
def test_holes_fill_no_valley(above_the_median, count):
    values, truth = correlated(count, 3000, 6, 1.2)
    chances = 0.6 * (values > np.median(values, axis=0)) if above_the_median else 0.35
    values[np.random.default_rng(0).random(values.shape) < chances] = np.nan
    model = Mixture().fit(values)
    assert model.n_clusters_ == count
    assert adjusted_rand(truth, model.labels_) > 0.7


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("mark", [0, -1])
def test_a_mark_for_readings_not_taken_makes_no_cluster(mark, count):
    latent, truth = correlated(count, 1500, 6, 0.7)
    values = np.exp(2 + 0.4 * latent).round(2)
    values[np.random.default_rng(0).random(values.shape) < 0.15] = mark
    model = Mixture().fit(values)
    assert model.n_clusters_ == count
    assert adjusted_rand(truth, model.labels_) > 0.85


def test_doubling_dilutions_are_a_scale():
    titres = 10 * 2 ** (correlated(1, 800, 4, 0.7)[0] + 3).round().clip(0, 6)
    model = Mixture().fit(titres)
    assert model.n_clusters_ == 1
    assert set(families(model).values()) == {"ordinal"}


def test_amounts_of_one_significant_digit_stay_numbers():
    latent, truth = correlated(3, 4000, 3, 0.7)
    units = 10 ** np.floor(np.log10(amounts := np.exp(4 + 0.9 * latent)))
    model = Mixture().fit((amounts / units).round() * units)
    assert set(families(model).values()) == {"lognormal"}
    assert adjusted_rand(truth, model.labels_) > 0.85


def test_censored_days_are_not_tried_as_counts_and_censored_visits_are():
    rng = np.random.default_rng(0)
    days, ends = rng.geometric(1 / 600, 500), rng.integers(60, 3000, 500)
    visits = rng.poisson(6, 500)
    table = as_table(
        {
            "days": [
                f">{end}" if day > end else str(day) for day, end in zip(days, ends, strict=True)
            ],
            "visits": [">9" if count > 9 else str(count) for count in visits],
        }
    )
    tried = {name: {kind.family for kind in suitable_families(table, name)} for name in table.names}
    assert tried["days"] == {"gaussian", "lognormal", "weibull"}
    assert tried["visits"] >= {"poisson", "negative_binomial"}
