"""Factor covariances, and covariances that are shrunk or held up by a floor."""

from dataclasses import replace

import numpy as np
import pytest
from driving import blurred, never_falls
from elliptical import (
    assert_conditionals_match,
    assert_densities_match,
    cells_of,
    dense,
    fit,
    planted,
    start,
    table_of,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.decomposition import FactorAnalysis

from mixtura.engine.algorithms import Budget
from mixtura.engine.sweep import sweep


@pytest.mark.parametrize("code", ["EF1", "EF3", "VF2"])
@pytest.mark.parametrize("tails", [np.inf, 4])
def test_densities_are_scipys(code, tails):
    X, labels, *_ = planted(np.random.default_rng(0), 150, 7, 3, tails, holes=0.25)
    X[-1] = np.nan
    model = fit(X, labels, code, tails=tails).model
    assert_densities_match(model, X[-30:])
    assert_densities_match(model, X[:2])


@pytest.mark.parametrize("code", ["EF2", "VF2"])
def test_conditionals_and_draws_match_brute_force(code):
    X, labels, *_ = planted(np.random.default_rng(1), 80, 5, 2, 5, holes=0.25)
    assert_conditionals_match(fit(X, labels, code, tails=5).model, X)


def test_a_draw_for_complete_rows_leaves_them_as_they_are():
    X, labels, *_ = planted(np.random.default_rng(1), 80, 5, 2, 5, holes=0)
    model = fit(X, labels, "EF2").model
    cells, rng = cells_of(model, table_of(X)), np.random.default_rng(0)
    drawn = model.blocks[0].draw(model.parameters[0], cells, labels, rng)
    np.testing.assert_array_equal([column.values for column in drawn], X.T)


def test_one_cluster_is_factor_analysis():
    X, labels, *_ = planted(np.random.default_rng(2), 400, 12, 1)
    ours = fit(X, labels, "EF2", Budget(tol=1e-12))
    theirs = FactorAnalysis(2, tol=1e-9, svd_method="lapack").fit(X)
    assert ours.log_likelihood == pytest.approx(theirs.score(X) * 400, abs=1e-4)
    np.testing.assert_allclose(dense(ours.model)[0], theirs.get_covariance(), atol=1e-4)
    assert ours.model.n_parameters == 12 + 12 + 23


def test_planted_loadings_are_recovered_through_holes():
    rng = np.random.default_rng(3)
    X, labels, means, covariances = planted(rng, 9000, 8, 2, holes=0.2)
    model = fit(X, blurred(labels, rng), "VF2", Budget(accelerate=True)).model
    np.testing.assert_allclose(model.parameters[0].means, means, atol=0.12)
    apart = ~np.eye(8, dtype=bool)
    np.testing.assert_allclose(dense(model)[:, apart], covariances[:, apart], atol=0.2, rtol=0.1)


@settings(max_examples=80)
@given(
    st.integers(0, 2**31),
    st.sampled_from(["EF1", "EF2", "VF1", "VF2", "VVV", "VVI", "EEE", "VEE"]),
    st.sampled_from([np.inf, 4]),
    st.sampled_from([0, 0.2]),
    st.sampled_from([0, 0.1]),
    st.booleans(),
)
def test_em_never_lowers_what_it_maximises(seed, code, tails, holes, floor, accelerate):
    rng = np.random.default_rng(seed)
    X, labels, *_ = planted(rng, 90, 5, 3, 3, holes)
    options = {"tails": tails, "floor": floor, "shrink": True, "standardize": True}
    budget, weights = Budget(25, 1e-12, accelerate), rng.uniform(0.2, 3, 90)
    assert never_falls(
        fit(X, blurred(labels, rng), code, budget, weights=weights, **options).history
    )


@pytest.mark.parametrize("code", ["VVI", "VVV"])
def test_shrinkage_ends_at_a_maximum_of_the_penalised_likelihood(code):
    X, labels, *_ = planted(np.random.default_rng(4), 60, 4, 3)
    result = fit(X, labels, code, Budget(300, 0), shrink=True)
    model, data = result.model, start(X, labels, code, shrink=True)[1]
    matrices, rows = dense(model), 4 if code == "VVV" else 1
    ratios = np.linalg.solve(matrices, np.linalg.inv(np.linalg.inv(matrices).mean(axis=0)))
    divergences = (np.trace(ratios, axis1=1, axis2=2) - 4 - np.linalg.slogdet(ratios)[1]) / 2
    assert result.history[-1] == pytest.approx(result.log_likelihood - rows * divergences.sum())
    for factor in (0.99, 1.01):
        moved = replace(model, parameters=(model.parameters[0].scaled(np.array([factor, 1, 1])),))
        assert sweep(moved, data).log_likelihood - moved.penalties < result.history[-1]


def test_a_cluster_of_too_few_rows_keeps_its_volume_when_shrunk():
    X = np.random.default_rng(5).normal(size=(106, 6))
    X[100:] += 30
    labels = np.r_[np.zeros(100, int), np.ones(6, int)]
    free, shrunk = (dense(fit(X, labels, "VVV", shrink=s).model)[1] for s in (False, True))
    assert np.linalg.eigvalsh(shrunk).min() > 1e4 * np.linalg.eigvalsh(free).min()
