"""What stands in the views for censored, rounded and missing cells."""

import numpy as np
import pytest
from scipy import stats

from mixtura.search.censoring import uncensored
from mixtura.search.graph import nearest_where_seen
from mixtura.search.rounding import steps_of


@pytest.mark.parametrize("scale", [lambda z: 50 + 5 * z, np.exp])
def test_draws_beyond_a_limit_restore_the_cloud(scale):
    rng = np.random.default_rng(0)
    latent = 0.6 * rng.normal(size=(4000, 3)) + 0.8 * rng.normal(size=(4000, 1))
    below, values = latent < -0.5, scale(latent.clip(-0.5))
    bounds = np.stack([np.where(below, -np.inf, values), values], axis=2)
    with np.errstate(divide="ignore"):
        drawn = uncensored(values, {j: bounds[:, j] for j in range(3)})
    assert np.corrcoef(drawn.T)[np.triu_indices(3, 1)] == pytest.approx(0.64, abs=0.04)
    assert stats.kstest(drawn[:, 0], "norm").statistic < 0.03
    assert drawn[below[:, 0], 0].max() <= drawn[~below[:, 0], 0].min()


def test_a_column_that_shows_no_scale_is_left_as_it_is():
    values = np.c_[np.arange(20.0) % 2, np.arange(20.0)]
    bounds = np.c_[values[:, 0], np.full(20, np.inf)]
    np.testing.assert_array_equal(uncensored(values, {0: bounds}), values)


def test_the_step_of_a_heap_reaches_the_next_heap_and_that_of_a_lone_pile_does_not():
    heaped = np.r_[np.arange(100, 141).repeat(2), np.arange(100, 141, 10).repeat(30)]
    piled = np.r_[np.arange(100, 141).repeat(2), np.full(150, 120)]
    steps = steps_of(np.c_[heaped, piled].astype(float))
    np.testing.assert_array_equal(steps[:, 0], np.where(heaped % 10, 1, 10))
    np.testing.assert_array_equal(steps[:, 1], 1)


def test_donors_are_the_nearest_in_the_cells_that_are_seen():
    rng = np.random.default_rng(0)
    points, seen = rng.normal(size=(200, 5)), rng.random((200, 5)) < 0.7
    seen[:, :2] = True
    squares = ((points[:, None] - points) ** 2 * seen[:, None]).sum(axis=2)
    np.fill_diagonal(squares, np.inf)
    found = np.take_along_axis(squares, nearest_where_seen(points, seen, 4), axis=1)
    np.testing.assert_allclose(found, np.sort(squares, axis=1)[:, :4], atol=1e-4)
