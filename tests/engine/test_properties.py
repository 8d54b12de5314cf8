import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import MIXED_FAMILIES, blobs, fit_from, mixed, parameter

import mixtura
from mixtura import Mixture
from mixtura.analysis.agreement import adjusted_rand
from mixtura.engine.algorithms import Budget, run
from mixtura.engine.observations import Observations
from mixtura.families.structure import CODES

seeds = st.integers(0, 2**31)
codes = st.sampled_from(CODES)


def random_labels(rng, n, k):
    return rng.permutation(np.arange(n) % k)


def assert_rises(history):
    assert np.isfinite(history).all()
    assert np.diff(history).min() > -1e-7 * (1 + abs(history[-1]))


@pytest.mark.parametrize("code", CODES)
@settings(max_examples=8)
@given(
    seeds,
    st.integers(1, 5),
    st.integers(2, 4),
    st.sampled_from(["em", "cem"]),
    st.booleans(),
    st.booleans(),
)
def test_every_structure_climbs_with_holes(code, seed, d, k, algorithm, equal, coarse):
    rng = np.random.default_rng(seed)
    X, _ = blobs(rng, 60, d, 2, spread=3, holes=0.2)
    # Coarse values press clusters against the variance floor.
    X = np.rint(X) if coarse else X
    options = {"algorithm": algorithm, "equal_proportions": equal, "standardize": seed % 2 == 0}
    assert_rises(
        fit_from(random_labels(rng, 60, k), X, code, max_iter=30, tol=0, **options).history_
    )


@given(seeds, codes, st.sampled_from(["em", "cem"]))
def test_mixed_tables_climb(seed, code, algorithm):
    rng = np.random.default_rng(seed)
    table, _ = mixed(rng, 80)
    model = fit_from(
        random_labels(rng, 80, 3),
        table,
        code,
        MIXED_FAMILIES,
        algorithm=algorithm,
        max_iter=12,
        tol=0,
    )
    assert len(model.history_) == 13
    assert_rises(model.history_)


@settings(max_examples=12)
@given(seeds, codes)
def test_acceleration_climbs_to_a_fixed_point_of_plain_em(seed, code):
    X, truth = blobs(np.random.default_rng(seed), 300, 3, 3, spread=2, holes=0.1)
    start = fit_from(truth, X, code, max_iter=0).fitted_.model
    data = Observations(mixtura.table.as_table(X)).encode(start.blocks, 1)
    fast = run(start, data, budget=Budget(accelerate=True))
    assert_rises(fast.history)
    assert run(fast.model, data, budget=Budget(20, 0)).log_likelihood == pytest.approx(
        fast.log_likelihood, abs=1e-3
    )


@settings(max_examples=12)
@given(seeds, codes, st.sampled_from(["em", "cem"]))
def test_integer_weights_equal_repeated_rows(seed, code, algorithm):
    rng = np.random.default_rng(seed)
    table, truth = mixed(rng, 90)
    weights = rng.integers(0, 4, 90)
    rows = np.arange(90).repeat(weights)
    options = {"algorithm": algorithm, "max_iter": 6, "tol": 0, "standardize": True}
    weighted = fit_from(truth, table, code, MIXED_FAMILIES, weights, **options)
    repeated = fit_from(truth[rows], table[rows], code, MIXED_FAMILIES, **options)
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_, rel=1e-7)
    assert weighted.icl_ == pytest.approx(repeated.icl_, rel=1e-7)
    np.testing.assert_allclose(
        weighted.predict_proba(table), repeated.predict_proba(table), atol=1e-5
    )


@pytest.mark.parametrize("algorithm", ["em", "cem", "sem", "caem"])
def test_the_thread_count_changes_nothing(algorithm):
    table, truth = mixed(np.random.default_rng(0), 500)
    table, truth = pl.concat([table] * 26), np.tile(truth, 26)
    options = {"algorithm": algorithm, "max_iter": 4}
    one, three = (
        fit_from(truth, table, "VVV", MIXED_FAMILIES, n_jobs=n, **options) for n in (1, 3)
    )
    assert one.log_likelihood_ == three.log_likelihood_
    assert one.parameters_.equals(three.parameters_)


def test_the_thread_count_does_not_change_a_search():
    X, _ = blobs(np.random.default_rng(1), 7000, 8, 3)
    one, three = (Mixture([2, 3], n_jobs=n).fit(X) for n in (1, 3))
    assert one.candidates_.equals(three.candidates_)


@settings(max_examples=10)
@given(seeds, codes)
def test_a_saved_model_predicts_the_same(tmp_path_factory, seed, code):
    table, truth = mixed(np.random.default_rng(seed), 80)
    model = fit_from(truth, table, code, MIXED_FAMILIES, max_iter=4)
    path = tmp_path_factory.mktemp("model") / "model.json"
    model.save(path)
    loaded = mixtura.load(path)
    np.testing.assert_array_equal(loaded.predict_proba(table), model.predict_proba(table))
    np.testing.assert_array_equal(loaded.predict(table), model.labels_)
    assert (loaded.bic_, loaded.families_) == (model.bic_, model.families_)


@pytest.mark.parametrize("algorithm", ["cem", "sem", "caem", ("sem", "em"), ("caem", "cem")])
@pytest.mark.parametrize("code", ["VII", "EVE", "VEV"])
def test_every_algorithm_finds_planted_groups(algorithm, code):
    X, truth = blobs(np.random.default_rng(2), 240, 3, 3, spread=7, holes=0.05)
    model = Mixture(3, covariance=code, families="gaussian", algorithm=algorithm).fit(X)
    assert adjusted_rand(truth, model.labels_) > 0.9


def test_sem_averages_its_chain_near_the_maximum():
    table, truth = mixed(np.random.default_rng(3), 300)
    best = fit_from(truth, table, "VVV", MIXED_FAMILIES)
    model = fit_from(truth, table, "VVV", MIXED_FAMILIES, algorithm="sem", max_iter=80)
    chain = np.array([draw.proportions for draw in model.fitted_.training.chain])
    assert model.n_iter_ == 80 and len(chain) == 40 and chain.std(axis=0).min() > 0
    np.testing.assert_allclose(model.proportions_, chain.mean(axis=0))
    assert best.log_likelihood_ - 1 < model.log_likelihood_ <= best.log_likelihood_


@pytest.mark.parametrize("code", ["VVI", "EEE", "VVV"])
def test_fixed_means_stay_and_em_climbs(code):
    X, truth = blobs(np.random.default_rng(4), 200, 2, 2, holes=0.1)
    means = np.array([np.nanmean(X[truth == k], axis=0) + 0.3 for k in (0, 1)])
    means[1, 1] = np.nan
    free = fit_from(truth, X, code)
    model = fit_from(truth, X, code, fixed_means=means)
    np.testing.assert_array_equal(parameter(model, "x0", "mean"), means[:, 0])
    assert model.n_parameters_ == free.n_parameters_ - 3
    assert_rises(model.history_)
    searched = Mixture(fixed_means=means, covariance=code).fit(X)
    assert searched.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-3)
