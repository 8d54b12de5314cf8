"""Calls that are posted for other threads."""

import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixtura.compute.crew import Crew
from mixtura.compute.jit import lean_kernel
from mixtura.compute.threads import pool


@lean_kernel
def count(tally, seen, delay):
    """Two of these at once on one tally would lose a count."""
    seen[0] = tally[0]
    for _ in range(delay):
        seen[1] = np.sqrt(seen[1] + 2)
    tally[0] = seen[0] + 1


@settings(max_examples=25)
@given(st.integers(0, 2**31), st.sampled_from([1, 2, 5, 40]), st.integers(1, 300))
def test_each_call_is_made_once_and_alone_on_its_bench(seed, threads, n_calls):
    rng, crew = np.random.default_rng(seed), Crew(threads)
    benches, tallies = [crew.bench() for _ in range(3)], np.zeros((3, 1))
    owners, seen = rng.integers(3, size=n_calls), np.zeros((n_calls, 2))
    tickets = [
        crew.post((count, (tallies[own], row, int(rng.integers(20_000)))), benches[own], None)
        for own, row in zip(owners, seen, strict=True)
    ]
    for ticket in rng.permutation(tickets).tolist():
        crew.wait(ticket)
    for own in range(3):
        assert sorted(seen[owners == own, 0]) == list(range((owners == own).sum()))
        assert tallies[own, 0] == (owners == own).sum()


def test_another_thread_makes_the_calls_and_then_leaves():
    crew, tally = Crew(2), np.zeros(1)
    crew.post((count, (tally, np.zeros(2), 10)), crew.bench(), None)
    assert pool(1).submit(tally.item).result(timeout=60) == 1


def test_an_interruption_drops_the_calls_that_were_not_begun():
    crew, tally, released = Crew(2), np.zeros(1), threading.Event()
    pool(1).submit(released.wait, 60)
    with pytest.raises(KeyboardInterrupt), crew.shift():
        crew.post((count, (tally, np.zeros(2), 10)), crew.bench(), None)
        raise KeyboardInterrupt
    released.set()
    assert pool(1).submit(tally.item).result(timeout=60) == 0
