"""Tests, criteria and intervals under sampling weights, where the truth is a single cluster."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from mixtura import Mixture


def weights_of(rng, n=500):
    return rng.lognormal(0, 0.8, n)


def effective(weights):
    return weights.sum() ** 2 / (weights**2).sum()


def single(rows, weights, families="gaussian"):
    return Mixture(1, families=families, covariance="VVI", n_jobs=1).fit(
        rows, sample_weight=weights
    )


def test_the_ratio_test_holds_its_level_and_finds_a_second_cluster():
    """benchmarks/latent_classes.py measures this on 200 tables."""
    p_values = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        model = single(rng.normal(size=(300, 2)), weights_of(rng, 300))
        p_values.append(model.likelihood_ratio_test(19, seed).p_value)
    assert stats.kstest(p_values, "uniform", alternative="greater").pvalue > 0.05
    parted = rng.normal(np.arange(300) % 2 * 4)[:, None]
    assert single(parted, weights_of(rng, 300)).likelihood_ratio_test(19).p_value == 0.05


def test_residuals_of_independent_answers_average_one():
    rng = np.random.default_rng(0)
    answers = rng.random((2000, 40)) < 0.25
    weights = weights_of(rng, 2000)
    residuals = single(answers, weights, "categorical").local_dependence()
    assert residuals["residual"].mean() == pytest.approx(1, abs=0.15)


def test_a_residual_allows_for_weights_that_follow_its_answers():
    """One in ten says yes, and one in six of those is asked. Kish's effect is too small here."""
    rng = np.random.default_rng(0)
    answers = rng.random((4000, 100)) < [0.1, *[0.5] * 99]
    answers = answers[~answers[:, 0] | (rng.random(4000) < 1 / 6)]
    model = single(answers, np.where(answers[:, 0], 6.6, 1.1), "categorical")
    residuals = model.local_dependence().filter(column="x0")["residual"]
    assert len(residuals) == 99 and residuals.mean() == pytest.approx(1, abs=0.3)


def test_new_rows_have_their_own_size_in_a_residual():
    answers = np.random.default_rng(0).random((200, 2)) < 0.4
    model = single(answers, np.full(200, 50), "categorical")
    pearson = stats.chi2_contingency(stats.contingency.crosstab(*answers.T).count, False).statistic
    assert model.local_dependence(answers)["residual"][0] == pytest.approx(pearson)
    assert model.local_dependence()["residual"][0] == pytest.approx(50 * pearson)


def test_the_table_of_fits_is_that_of_the_effective_rows():
    rng = np.random.default_rng(0)
    answers, weights = rng.random((500, 2)) < 0.4, weights_of(rng)
    n = effective(weights)
    counts = np.bincount(answers @ [2, 1], weights).reshape(2, 2) * n / weights.sum()
    test = stats.chi2_contingency(counts, False, "log-likelihood")
    deviance = -2 * (counts * np.log(test.expected_freq / n)).sum()
    line = single(answers, weights, "categorical").fit_table_.row(0, named=True)
    prices = {"aic": 2, "bic": np.log(n), "icl": np.log(n), "sabic": np.log((n + 2) / 24)}
    for name, price in prices.items():
        assert line[name] == pytest.approx(deviance + 2 * price)
    assert line["g2"] == pytest.approx(test.statistic)


def test_uneven_weights_make_no_clusters():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        model = Mixture([1, 2, 3], families="gaussian", covariance="EEI", criterion="bic")
        model.fit(rng.normal(size=(500, 3)), sample_weight=rng.lognormal(0, 1.3, 500))
        assert model.n_clusters_ == 1


def test_an_absent_level_is_bounded_by_its_clusters_effective_rows():
    rng = np.random.default_rng(0)
    truth = np.arange(300) >= 200
    weights = np.where(truth, 0.3, weights_of(rng, 300))
    frame = pl.DataFrame({"x": rng.normal(20 * truth), "kind": np.where(truth, "b", "a")})
    model = Mixture(2, families={"kind": "categorical"}).fit(frame, sample_weight=weights)
    absent = model.parameter_intervals(20).filter(pl.col("value") < 1e-9, parameter="probability")
    expected = stats.beta.isf(0.025, 0.5, np.array([effective(weights[~truth]), 100]) + 0.5)
    assert absent.sort("cluster")["upper"].to_numpy() == pytest.approx(expected, rel=1e-3)
