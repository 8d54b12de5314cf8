import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from driving import blurred, never_falls
from elliptical import (
    alone,
    assert_conditionals_match,
    assert_densities_match,
    cells_of,
    dense,
    fit,
    on_grid,
    planted,
    reference,
    start,
    table_of,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mixtura.analysis.sampling import draw_within
from mixtura.columns.schema import Schema
from mixtura.engine.algorithms import Budget
from mixtura.engine.observations import Observations
from mixtura.engine.prediction import Reading
from mixtura.engine.sweep import sweep
from mixtura.families.base import Constraints
from mixtura.families.gaussian.columns import Gaussian, LogNormal
from mixtura.families.structure import CODES
from mixtura.table import as_table

FORMS = pytest.mark.parametrize("code", ["VVI", "VVV"])


def fitted(code, k=2, tails=5):
    X, labels, *_ = planted(np.random.default_rng(0), 40 * k, 4, k, tails, holes=0.25)
    X[-1] = np.nan
    return fit(X, labels, code, tails=tails).model, X


@FORMS
@pytest.mark.parametrize("k", [1, 9])
def test_densities_are_scipys(code, k):
    model, X = fitted(code, k, 3.5)
    assert_densities_match(model, X[-30:])
    assert_densities_match(model, X[:2])
    first = alone(model, 0)
    row = np.array([X[0, 0], np.nan, np.nan, np.nan])
    marginal = Reading.of(first.marginal("x0"), table_of(X[:1]), 1).log_densities()
    assert marginal[0] == pytest.approx(reference(first, row, 0))


@FORMS
def test_conditionals_and_draws_match_brute_force(code):
    assert_conditionals_match(*fitted(code))


@FORMS
def test_a_new_interval_counts_by_its_conditional_probability(code):
    model, X = fitted(code)
    model, row = alone(model, 0), np.array([np.nan, *X[0, 1:]])
    grid, chances = on_grid(model, row, 0, 0)
    inside = slice(50_200, 51_500)
    half = (grid[1] - grid[0]) / 2
    cell = f"[{grid[inside][0] - half}:{grid[inside][-1] + half}]"
    table = as_table(pl.DataFrame({"x0": [cell]} | {f"x{j}": [row[j]] for j in (1, 2, 3)}))
    expected = reference(model, row, 0) + np.log(chances[inside].sum())
    assert Reading.of(model, table, 1).log_densities()[0] == pytest.approx(expected, abs=1e-4)
    conditional = model.blocks[0].conditionals(model.parameters[0], cells_of(model, table))[0]
    estimate, within = conditional.estimate(np.ones((1, 1)), 0.8), chances[inside]
    limits = np.interp([0.1, 0.9], (within.cumsum() - within / 2) / within.sum(), grid[inside])
    np.testing.assert_allclose(
        np.ravel([estimate.values, estimate.lower, estimate.upper]),
        [np.average(grid[inside], weights=within), *limits],
        atol=1e-3,
    )


@FORMS
def test_samples_have_the_described_spread(code):
    model = alone(fitted(code, tails=7)[0], 0)
    drawn = draw_within(model, Schema([], [], True, {}), 20_000, np.random.default_rng(1))[0]
    X = np.column_stack([cells.values for cells in drawn.values()])
    stated = {(e.column, e.parameter): e.values[0] for e in model.describe()}
    assert stated["x1", "degrees_of_freedom"] == 7
    assert stated["x1", "sd"] == pytest.approx(X[:, 1].std(), rel=0.03)
    offsets = X - model.parameters[0].means[0]
    squares = (offsets * np.linalg.solve(dense(model)[0], offsets.T).T).sum(axis=1)
    assert stats.kstest(squares / 4, "f", (4, 7)).pvalue > 1e-3


def test_planted_parameters_are_recovered():
    rng = np.random.default_rng(2)
    X, labels, means, scales = planted(rng, 8000, 4, 2, tails=4, holes=0.1)
    model = fit(X, blurred(labels, rng), "VVV", Budget(accelerate=True), tails=4).model
    np.testing.assert_allclose(model.parameters[0].means, means, atol=0.12)
    np.testing.assert_allclose(dense(model), scales, atol=0.12, rtol=0.1)


@pytest.mark.parametrize("code", ["VVI", "EEI", "EEE", "VVV"])
def test_em_soon_ends_where_the_gradient_vanishes(code):
    X, labels, *_ = planted(np.random.default_rng(3), 600, 30, 2, tails=4, holes=0.03)
    result = fit(X, labels, code, Budget(40, 0), tails=4)
    model, normals = result.model, result.model.parameters[0]
    data = Observations(table_of(X)).encode(model.blocks, 1)
    for step in (-1e-3, 1e-3):
        for moved in (
            replace(normals, covariances=normals.covariances * (1 + step)),
            replace(normals, means=normals.means + step),
        ):
            assert (
                sweep(replace(model, parameters=(moved,)), data).log_likelihood
                < result.log_likelihood
            )


@settings(max_examples=60)
@given(
    st.integers(0, 2**31),
    st.sampled_from(CODES),
    st.sampled_from([2.5, 5, 50]),
    st.sampled_from([0, 0.2]),
    st.sampled_from(["em", "cem"]),
    st.booleans(),
)
def test_em_climbs(seed, code, tails, holes, algorithm, fixed):
    rng = np.random.default_rng(seed)
    X, labels, *_ = planted(rng, 90, 1 + seed % 4, 3, 3, holes)
    options = {"fixed_means": {"x0": np.array([1.0, np.nan, -1.0])} if fixed else {}}
    weights = rng.uniform(0.2, 3, 90)
    X = np.rint(X) if seed % 3 == 0 else X
    result = fit(
        X,
        blurred(labels, rng),
        code,
        Budget(25, 0),
        algorithm,
        weights=weights,
        tails=tails,
        **options,
    )
    assert never_falls(result.history)


@FORMS
def test_bent_columns_get_finite_and_sensible_fills(code):
    X, labels, *_ = planted(np.random.default_rng(4), 500, 3, 1, 4, holes=0.1, spread=0)
    X = np.exp(X / 2)
    table = table_of(X)
    warped = Gaussian.learn(table, "x1", None, "").variants(table, None)[0]
    columns = [
        LogNormal.learn(table, "x0", None, ""),
        warped,
        Gaussian.learn(table, "x2", None, ""),
    ]
    model = fit(table, labels, code, columns=columns, tails=4).model
    stated = {(e.column, e.parameter): e.values[0] for e in model.describe()}
    assert np.isfinite(list(stated.values())).all()
    conditionals = model.blocks[0].conditionals(model.parameters[0], cells_of(model, table))
    for j, conditional in enumerate(conditionals[:2]):
        estimate = conditional.estimate(np.ones((len(conditional.rows), 1)), 0.95)
        assert ((estimate.lower < estimate.values) & (estimate.values < estimate.upper)).all()
        for centre in (stated[f"x{j}", "mean"], np.median(estimate.values)):
            assert 0.5 < centre / np.nanmedian(X[:, j]) < 2


def test_censored_columns_stay_normal():
    cells = [f"{x:.3f}" for x in np.random.default_rng(5).normal(size=50)] + ["[0:1]"]
    table, labels = as_table(pl.DataFrame({"x": cells})), np.zeros(51, dtype=int)
    assert fit(table, labels, "VVI", tails=4).history == fit(table, labels, "VVI").history


@FORMS
def test_threads_tiles_and_weights_change_nothing(code):
    X, labels, *_ = planted(np.random.default_rng(6), 200, 3, 2, 5, holes=0.1)
    weighted = fit(X, labels, code, weights=np.full(200, 40.0), tails=5)
    long = np.tile(X, (40, 1)), np.tile(labels, 40), code
    columns = weighted.model.columns
    one, three = (fit(*long, threads=n, columns=columns, tails=5) for n in (1, 3))
    assert one.history == three.history
    np.testing.assert_allclose(one.history, weighted.history, rtol=1e-10)
    model, data = start(X, labels, code, tails=5)
    assert (
        sweep(pickle.loads(pickle.dumps(model)), data).log_likelihood
        == sweep(model, data).log_likelihood
    )


@pytest.mark.parametrize("tails", [2, 0, np.nan])
def test_tails_without_a_variance_are_refused(tails):
    with pytest.raises(ValueError, match="degrees of freedom"):
        Constraints(tails=tails)
