"""Runs that share their sweeps against the same runs made one by one."""

import numpy as np
import polars as pl
import pytest
from elliptical import planted
from hypothesis import given, settings
from hypothesis import strategies as st

from mixtura import Mixture
from mixtura.engine.algorithms import Budget, Run, run, run_stack
from mixtura.engine.data import Known
from mixtura.engine.model import Model
from mixtura.engine.observations import Observations
from mixtura.engine.prior import Prior
from mixtura.engine.sweep import posterior, sweep
from mixtura.families import FAMILIES, assemble
from mixtura.families.base import Constraints
from mixtura.families.structure import CODES, Structure
from mixtura.search.starts import soften
from mixtura.table import as_table

ROWS = 150


def cells(rng, family, labels):
    draws = {
        "categorical": lambda: (labels + rng.integers(3, size=ROWS)) % 4,
        "ordinal": lambda: 1 + rng.binomial(4, 0.3 + 0.2 * labels),
        "poisson": lambda: rng.poisson(2 + 3 * labels),
        "negative_binomial": lambda: rng.negative_binomial(2, 0.5 / (1 + labels)),
        "zero_inflated": lambda: rng.lognormal(labels) * (rng.random(ROWS) < 0.7),
        "lognormal": lambda: rng.lognormal(labels),
    }
    return np.where(rng.random(ROWS) < 0.05, np.nan, draws[family]())


def both_ways(rng, table, families, constraints, count, equal=False, known=None):
    """The runs differ in their counts and lengths, so they leap and end at different times."""
    weights = rng.uniform(0.5, 2, ROWS)
    columns = [FAMILIES[f].learn(table, name, weights, "") for name, f in families.items()]
    blocks = assemble(columns, constraints)
    data = Observations(table, weights, known).encode(blocks, 1)
    runs = []
    for k, length in ((count, 14), (count + (not known), 30), (count, 3)):
        blank = Model.initial(blocks, Prior.even(k, equal, known and np.arange(k)))
        start = soften(rng.permutation(ROWS) % k, k)
        runs.append(Run(blank, Budget(length, 1e-6, accelerate=True), start))
    # Inner iterations go on until every run of the stack is done with them.
    inner = constraints.structure.code in ("VEI", "VEE", "VEV", "VVE")
    for (blank, budget, start), stacked in zip(runs, run_stack(runs, data), strict=True):
        alone = run(blank, data, budget=budget, start=start)
        assert np.diff(stacked.history).min() > -1e-7
        assert stacked.log_likelihood == pytest.approx(sweep(stacked.model, data).log_likelihood)
        if inner:
            np.testing.assert_allclose(stacked.history[:3], alone.history[:3], rtol=1e-3)
            continue
        np.testing.assert_allclose(stacked.history, alone.history, rtol=1e-7)
        posteriors = (posterior(fit.model, data) for fit in (stacked, alone))
        np.testing.assert_allclose(*posteriors, atol=1e-4)


@pytest.mark.parametrize("code", CODES)
@settings(max_examples=6)
@given(
    st.integers(0, 2**31),
    st.integers(2, 4),
    st.sampled_from([5.0, np.inf]),
    st.sampled_from([0.0, 0.1]),
    *[st.booleans()] * 3,
)
def test_gaussians_run_in_a_stack_as_alone(code, seed, count, tails, floor, shrink, holes, equal):
    rng, structure = np.random.default_rng(seed), Structure.parse(code)
    X = planted(rng, ROWS, 7, 2, holes=0.1 * holes)[0]
    table = as_table(X)
    constraints = Constraints(structure, tails=tails, floor=floor, shrink=shrink)
    both_ways(rng, table, dict.fromkeys(table.names, "gaussian"), constraints, count, equal)


@pytest.mark.parametrize(
    "family", ["categorical", "ordinal", "poisson", "negative_binomial", "zero_inflated"]
)
@settings(max_examples=6)
@given(st.integers(0, 2**31), st.booleans(), st.booleans())
def test_other_families_run_in_a_stack_as_alone(family, seed, trait, labelled):
    rng, labels = np.random.default_rng(seed), np.arange(ROWS) % 2
    families = {**dict.fromkeys("abcde", family), "f": "lognormal"}
    table = as_table(pl.DataFrame({name: cells(rng, f, labels) for name, f in families.items()}))
    allowed = np.array([[True, True, False], [True, False, True], [True, False, False]])
    known = Known((1 + labels) * (np.arange(ROWS) < 20), allowed, ("x", "y")) if labelled else None
    both_ways(rng, table, families, Constraints(trait=trait), 2, known=known)


def test_a_run_that_breaks_down_leaves_the_others_whole():
    table = as_table(planted(np.random.default_rng(0), ROWS, 4, 2)[0])
    columns = [FAMILIES["gaussian"].learn(table, name, None, "") for name in table.names]
    start = soften(np.arange(ROWS) % 2, 2)
    for code in CODES:
        blocks = assemble(columns, Constraints(Structure.parse(code), shrink=True))
        data, blank = Observations(table).encode(blocks, 1), Model.initial(blocks, Prior.even(2))
        runs = [Run(blank, Budget(5, 0), given) for given in (start * np.nan, start)]
        with np.errstate(all="ignore"):
            broken, whole = run_stack(runs, data)
        alone = run(blank, data, budget=Budget(5, 0), start=start)
        assert broken.collapsed
        assert whole.log_likelihood == pytest.approx(alone.log_likelihood, rel=1e-4)


@pytest.mark.parametrize(("rows", "holes"), [(700, 0), (60, 0), (300, 0.3)])
def test_runs_side_by_side_give_what_they_give_in_turn(rows, holes):
    X = planted(np.random.default_rng(0), rows, 12, 3, holes=holes)[0]
    one, four = (Mixture(n_jobs=jobs).fit(X) for jobs in (1, 4))
    assert one.candidates_.equals(four.candidates_)
    assert (one.predict_proba(X) == four.predict_proba(X)).all()
