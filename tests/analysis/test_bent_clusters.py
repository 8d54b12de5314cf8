"""Checks by resampling, where a cluster is made of several components."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from planted import fit_from
from scipy import stats
from sklearn.datasets import make_moons

from mixtura.analysis.intervals import parameter_intervals
from mixtura.analysis.stability import stability


def joined(model, clusters):
    """The fit, with its components gathered into these two clusters."""
    fitted = model.fitted_
    gathered = replace(fitted.model, clusters=np.array(clusters))
    return replace(fitted, model=gathered, cluster_names=[0, 1])


@pytest.mark.parametrize("blanks", [0, 60])
def test_an_absent_level_is_bounded_by_the_answers_of_its_whole_cluster(blanks):
    components = np.repeat([0, 1, 2], [300, 250, 100])
    kinds = ["a"] * 550 + ["b"] * (100 - blanks) + [None] * blanks
    frame = pl.DataFrame({"x": np.random.default_rng(0).normal(20 * components), "kind": kinds})
    model = fit_from(components, frame, families={"x": "gaussian", "kind": "categorical"})
    table = parameter_intervals(joined(model, [0, 0, 1]), 20)
    absent = table.filter(pl.col("value") < 1e-9, parameter="probability").sort("cluster")
    expected = stats.beta.isf(0.025, 0.5, np.array([550, 100 - blanks]) + 0.5)
    assert absent["upper"].to_numpy() == pytest.approx(expected, rel=1e-3)


def test_two_clear_moons_are_stable():
    rows, moons = make_moons(400, noise=0.05, random_state=0)
    thirds = np.digitize(rows[:, 0] - moons, [-0.5, 0.5])
    model = fit_from(3 * moons + thirds, rows, "VVV")
    owners = np.array([moons[model.labels_ == component][0] for component in range(6)])
    assert stability(joined(model, (owners != owners[0]) * 1), 4).resamples.overall > 0.9
