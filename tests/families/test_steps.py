"""The step that a long column is recorded in."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixtura.families.numeric import recording_step

seeds = st.integers(0, 2**31)


@given(seeds, st.sampled_from([0.001, 0.25, 1, 5]))
def test_rounded_values_give_their_own_step(seed, step):
    values = step * np.random.default_rng(seed).normal(0, 300, 20_000).round()
    assert recording_step(values) == pytest.approx(step)


def test_whole_numbers_do_so_even_if_none_repeats():
    assert recording_step(np.arange(20_000.0)) == 1


@given(seeds)
def test_unrounded_values_give_a_gap_that_no_cluster_can_feel(seed):
    values = np.random.default_rng(seed).normal(size=20_000)
    assert np.diff(np.sort(values)).min() <= recording_step(values) < 1e-4
