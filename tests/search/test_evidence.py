"""The measures that the choice rests on, against independent values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import adjusted_rand_score

from mixtura.distance.trees import cut
from mixtura.search.agreement import rand_indices
from mixtura.search.graph import Graph
from mixtura.selection.separation import valleys


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1))
def test_rand_indices_against_pairs_counted_one_by_one(seed):
    rng = np.random.default_rng(seed)
    first, second = (rng.integers(k, size=40) for k in (2, 4))
    plain = rand_indices([first, second], np.ones(40))[0, 1]
    assert plain == pytest.approx(adjusted_rand_score(first, second), abs=1e-3)
    weights, (i, j) = rng.uniform(1, 4, 40), np.triu_indices(40, 1)
    together = first[i] == first[j], second[i] == second[j]
    a, b, both = np.average([*together, np.all(together, 0)], 1, weights[i] * weights[j])
    expected = (both - a * b) / ((a + b) / 2 - a * b)
    assert rand_indices([first, second], weights)[0, 1] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("gap", [3, 4, 6])
def test_the_valley_between_two_normal_groups(gap):
    rng, labels = np.random.default_rng(0), np.arange(40_000) % 2
    points = rng.normal(size=(40_000, 3)) + np.outer(labels, [gap, 0, 0])
    floor, _, distance = valleys(points, np.ones(40_000), labels[None])[0, :, 0]
    smoothed = norm(scale=np.hypot(1, gap / 8))
    density = smoothed.pdf(line := np.linspace(0, gap, 101)) + smoothed.pdf(line - gap)
    assert floor == pytest.approx(density.min() / density.max(), abs=0.03)
    assert distance == pytest.approx(gap, rel=0.02)


def test_a_cut_holds_each_of_two_rings_whole():
    rng, truth = np.random.default_rng(0), np.arange(800) % 2
    angles = rng.uniform(0, 2 * np.pi, 800)
    points = np.c_[np.cos(angles), np.sin(angles)] * (1 + truth[:, None])
    labels = cut(Graph.of(points + rng.normal(0, 0.05, (800, 2))).tree(), 2)
    assert adjusted_rand_score(truth, labels) == 1
