import numpy as np
import pandas as pd
import polars as pl
import pytest
from driving import never_falls
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax
from surveys import scored

from mixtura import InputError, Mixture, load
from mixtura.engine.algorithms import Budget, run
from mixtura.engine.model import Model
from mixtura.engine.observations import Observations
from mixtura.engine.prediction import Reading
from mixtura.engine.prior import Prior
from mixtura.engine.sweep import fit_memberships
from mixtura.families import assemble
from mixtura.families.base import Constraints
from mixtura.families.ordinal.column import Ordinal
from mixtura.table import as_table


def fitted(frame, labels, trait, budget):
    table = as_table(frame)
    blocks = assemble(
        [Ordinal.learn(table, n, None, "") for n in table.names], Constraints(trait=trait)
    )
    data = Observations(table).encode(blocks, 1)
    blank = Model.initial(blocks, Prior.even(labels.max() + 1))
    return run(fit_memberships(blank, data, labels), data, budget=budget)


def test_known_classes_give_the_maximum_of_the_adjacent_logit():
    frame, truth = scored(0, 300, 0.5)
    codes = frame[:, 0].to_numpy() - 1

    def cost(theta):
        logits = np.r_[0, theta[:4]] + np.outer(np.r_[0, theta[4:]], np.arange(5))
        return (
            -log_softmax(logits, axis=1)[truth, codes].sum()
            - np.log(np.bincount(truth) / 300)[truth].sum()
        )

    model = Mixture(3, families="ordinal").fit(frame[:, :1], labels=truth)
    assert model.log_likelihood_ == pytest.approx(-minimize(cost, np.zeros(6)).fun, abs=1e-4)
    assert model.n_parameters_ == 2 + 6


@given(st.integers(0, 2**31), st.booleans(), st.integers(1, 4), st.booleans())
def test_em_climbs(seed, trait, count, accelerate):
    rng = np.random.default_rng(seed)
    X = scored(seed, 80, 2 * rng.random())[0].to_numpy()[:, :5].astype(float)
    X[rng.random(X.shape) < 0.1] = np.nan
    assert never_falls(
        fitted(X, rng.permutation(80) % count, trait, Budget(20, 1e-12, accelerate)).history
    )


def test_the_trait_is_integrated_out_and_informs_a_hole():
    frame, truth = scored(1, 400, 0.5)
    model = fitted(frame, truth, True, Budget(30)).model
    scores, nodes, row = model.parameters[0], np.linspace(-7, 7, 701), frame.to_numpy()[0] - 1
    slopes = scores.locations[:, None] + scores.loadings[:, None] * nodes[:, None]
    intercepts = scores.intercepts[0].reshape(12, 5)
    logs = log_softmax(intercepts + slopes[..., None] * np.arange(5), axis=3)
    rest = logs[:, :, np.arange(1, 12), row[1:]].sum(axis=2) + log_softmax(-(nodes**2) / 2)
    rest += np.log(model.proportions)[:, None]
    reading = Reading.of(model, as_table(frame.head(1).with_columns(column_0=None)), 1)
    assert reading.log_densities()[0] == pytest.approx(logsumexp(rest), abs=0.02)
    conditional = model.blocks[0].conditionals(scores, reading.cells[0])[0]
    hole = conditional.estimate(reading.posterior(), 0.9)
    expected = np.einsum("kq,kql->l", softmax(rest), np.exp(logs[:, :, 0]))
    assert hole.probabilities[0] == pytest.approx(expected, abs=0.01)


def test_a_saved_trait_draws_correlated_items(tmp_path):
    frame, _ = scored(2, 500, 0)
    Mixture([1, 2]).fit(frame).save(tmp_path / "model.json")
    drawn = load(tmp_path / "model.json").sample(5000)[0].cast(pl.Float64).to_numpy()
    apart = ~np.eye(12, dtype=bool)
    assert np.corrcoef(drawn.T)[apart].mean() == pytest.approx(
        np.corrcoef(frame.to_numpy().T)[apart].mean(), abs=0.03
    )


@pytest.mark.parametrize(
    "levels",
    [
        ["low", "medium", "high"],
        ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"],
        ["Never", "Rarely", "Sometimes", "Often", "Always"],
        ["Very dissatisfied", "Somewhat dissatisfied", "Neutral", "Satisfied", "Very satisfied"],
        ["1 Extremely well", "2 Quite well", "10 Not well"],
    ],
)
def test_levels_stand_in_their_order(levels):
    table = as_table({"x": sorted(levels)})
    assert list(table.categories("x").levels) == levels and table.ordered("x")
    unsure = as_table({"x": ["Don't know", *sorted(levels)]})
    assert list(unsure.categories("x").levels) == [*levels, "Don't know"] and unsure.ordered("x")
    assert unsure.off_scale("x") == ("Don't know",)
    assert not as_table({"x": ["Purple", *levels]}).ordered("x")


def test_order_from_a_frame_or_from_the_user():
    order, cells = ["tin", "silver", "gold"], ["gold", "tin", "silver", "tin"] * 5
    for frame, family in (
        (pd.DataFrame({"x": pd.Categorical(cells, order, ordered=True)}), "ordinal"),
        (pl.DataFrame({"x": pl.Series(cells, dtype=pl.Enum(order))}), "ordinal"),
        ({"x": cells}, "ordinal:tin, silver, gold"),
    ):
        table = Mixture(1, families=family).fit(frame).parameters_.filter(parameter="probability")
        assert table["level"].to_list() == order and table["value"][0] == pytest.approx(0.5)
    with pytest.raises(InputError, match="order of its levels is not known"):
        Mixture(1, families="ordinal").fit({"x": cells})


def test_a_few_half_steps_are_no_measurement():
    rng = np.random.default_rng(3)
    X = np.c_[rng.choice([0, 0.5, 1], 200, p=[0.8, 0.1, 0.1]), rng.normal(size=200)]
    assert Mixture(1).fit(X).families_["x0"] == "ordinal"
