"""A run that is played from a tape against the same run in Python."""

import numpy as np
import polars as pl
import pytest
from elliptical import planted
from hypothesis import given, settings
from hypothesis import strategies as st

from mixtura import Mixture
from mixtura.engine.algorithms import Budget, run
from mixtura.engine.data import Known
from mixtura.engine.model import Model
from mixtura.engine.observations import Observations
from mixtura.engine.prior import Prior
from mixtura.engine.sweep import posterior
from mixtura.families import FAMILIES, assemble
from mixtura.families.base import Constraints
from mixtura.families.poisson import PoissonBlock
from mixtura.families.structure import Structure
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
    """Two runs each way, so that the second on the tape meets what the first left behind."""
    weights = rng.uniform(0.5, 2, ROWS)
    columns = [FAMILIES[f].learn(table, name, weights, "") for name, f in families.items()]
    blocks = assemble(columns, constraints)
    data = Observations(table, weights, known).encode(blocks, 1)
    blank = Model.initial(blocks, Prior.even(count, equal, known and np.arange(count)))
    for _ in range(2):
        start = soften(rng.permutation(ROWS) % count, count)
        options = {"budget": Budget(14, 1e-9, accelerate=True), "start": start}
        played = run(blank, data, **options)
        assert len(data.replays) == 1
        # A watcher needs Python.
        stepped = run(blank, data, **options, watch=lambda model: None)
        np.testing.assert_allclose(played.history, stepped.history, rtol=1e-7)
        np.testing.assert_allclose(played.sizes, stepped.sizes, rtol=1e-4, atol=1e-4)
        posteriors = (posterior(each.model, data) for each in (played, stepped))
        np.testing.assert_allclose(*posteriors, atol=1e-4)


@pytest.mark.parametrize(
    "code", ["VII", "EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "VVV", "EF2", "VF1"]
)
@settings(max_examples=10)
@given(
    st.integers(0, 2**31),
    st.integers(1, 4),
    st.sampled_from([5.0, np.inf]),
    st.sampled_from([0.0, 0.1]),
    *[st.booleans()] * 3,
)
def test_gaussians_play_as_they_step(code, seed, count, tails, floor, shrink, holes, equal):
    rng, structure = np.random.default_rng(seed), Structure.parse(code)
    X = planted(rng, ROWS, 7, 2, holes=0.1 * (holes and not structure.factors))[0]
    table = as_table(X)
    constraints = Constraints(structure, tails=tails, floor=floor, shrink=shrink)
    both_ways(rng, table, dict.fromkeys(table.names, "gaussian"), constraints, count, equal)


@pytest.mark.parametrize(
    "family", ["categorical", "ordinal", "poisson", "negative_binomial", "zero_inflated"]
)
@settings(max_examples=6)
@given(st.integers(0, 2**31), st.booleans(), st.booleans())
def test_other_families_play_as_they_step(family, seed, trait, labelled):
    rng, labels = np.random.default_rng(seed), np.arange(ROWS) % 2
    families = {**dict.fromkeys("abcde", family), "f": "lognormal"}
    table = as_table(pl.DataFrame({name: cells(rng, f, labels) for name, f in families.items()}))
    allowed = np.array([[True, True, False], [True, False, True], [True, False, False]])
    known = Known((1 + labels) * (np.arange(ROWS) < 20), allowed, ("x", "y")) if labelled else None
    both_ways(rng, table, families, Constraints(trait=trait), 2, known=known)


def test_a_subclass_is_not_taped_unless_it_says_so():
    class InNumPy(PoissonBlock):
        def log_terms(self, parameters, values, owners):
            return values * np.log(parameters.means[:, owners]) - parameters.means[:, owners]

    counts = np.random.default_rng(0).poisson(np.repeat([2, 30], 50))
    table, fits = as_table(pl.DataFrame({"x": counts})), []
    for kind in (PoissonBlock, InNumPy):
        blocks = [kind((FAMILIES["poisson"].learn(table, "x", None, ""),), Constraints())]
        data, start = Observations(table).encode(blocks, 1), soften((counts > 3) * 1, 2)
        fits.append(run(Model.initial(blocks, Prior.even(2)), data, start=start))
    assert fits[1].log_likelihood == pytest.approx(fits[0].log_likelihood, abs=1e-6)


@pytest.mark.parametrize(("rows", "holes"), [(700, 0), (60, 0), (300, 0.3)])
def test_runs_side_by_side_give_what_they_give_in_turn(rows, holes):
    X = planted(np.random.default_rng(0), rows, 12, 3, holes=holes)[0]
    one, four = (Mixture(n_jobs=jobs).fit(X) for jobs in (1, 4))
    assert one.candidates_.equals(four.candidates_)
    assert (one.predict_proba(X) == four.predict_proba(X)).all()
