from collections import Counter
from functools import cache
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from driving import (
    blocks_for,
    blurred,
    conditional,
    fit,
    log_densities,
    model_of,
    never_falls,
    table_of,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mixtura import Mixture
from mixtura.errors import InputError
from mixtura.families.ranking.column import MAX_ITEMS, Ranking
from mixtura.families.ranking.completion import Judges
from mixtura.families.ranking.insertion import simulate


@cache
def enumerated(centre, accuracy):
    """Each ranking's probability, from every order of presentation and every run of verdicts."""
    chances, orders = Counter(), list(permutations(centre))

    def sort(done, waiting, chance):
        if not waiting:
            chances[done] += chance
            return
        new = waiting[0]
        for place, other in enumerate(done):
            stops = accuracy if centre.index(new) < centre.index(other) else 1 - accuracy
            sort((*done[:place], new, *done[place:]), waiting[1:], chance * stops)
            chance *= 1 - stops
        sort((*done, new), waiting[1:], chance)

    for order in orders:
        sort((), order, 1 / len(orders))
    return chances


def spell(order, hidden=()):
    return ",".join("?" if i in hidden else str(item + 1) for i, item in enumerate(order))


def judges(centres, accuracies):
    blocks = blocks_for(Ranking, [spell(centres[0])])
    return model_of(blocks, Judges(np.array(centres), np.array(accuracies)))


def planted(centres, accuracies, n, rng, hidden=0.0):
    labels = rng.integers(len(centres), size=n)
    orders = simulate(np.array(centres)[labels], np.array(accuracies)[labels], rng)
    return [spell(o, np.flatnonzero(rng.random(len(o)) < hidden)) for o in orders], labels


@pytest.mark.parametrize("centre", [(1, 0), (2, 0, 1), (3, 1, 0, 2), (1, 4, 2, 0, 3)])
@pytest.mark.parametrize("accuracy", [0.5, 0.8, 0.999])
def test_probabilities_equal_enumeration_and_sum_to_one(centre, accuracy):
    exact = enumerated(centre, accuracy)
    found = np.exp(log_densities(judges([centre], [accuracy]), list(map(spell, exact))))
    np.testing.assert_allclose(found, list(exact.values()), rtol=1e-11)
    assert found.sum() == pytest.approx(1, abs=1e-12)


@given(st.sampled_from([(2, 0, 1), (3, 1, 0, 2), (1, 4, 2, 0, 3)]), st.integers(0, 1000))
def test_partial_rankings_equal_enumeration(centre, seed):
    rng, m, exact = np.random.default_rng(seed), len(centre), enumerated(centre, 0.8)
    cells, expected = [], []
    for _ in range(20):
        allowed = rng.random((m, m)) < rng.choice([0, 0.4, 1], (m, 1))
        allowed[np.arange(m), rng.permutation(m)] = True
        sets = ["{" + " ".join(map(str, np.flatnonzero(row) + 1)) + "}" for row in allowed]
        cells.append(
            ", ".join("?" if row.all() else s for row, s in zip(allowed, sets, strict=True))
        )
        expected.append(sum(p for order, p in exact.items() if allowed[range(m), order].all()))
    found = np.exp(log_densities(judges([centre], [0.8]), cells))
    np.testing.assert_allclose(found, expected, rtol=1e-11)


def test_top_two_lists_sum_to_one_at_the_limit_of_items():
    centre = np.random.default_rng(0).permutation(MAX_ITEMS)
    cells = [spell(pair) + ",?" * (MAX_ITEMS - 2) for pair in permutations(range(MAX_ITEMS), 2)]
    assert np.exp(log_densities(judges([centre], [0.85]), cells)).sum() == pytest.approx(1)


@pytest.mark.parametrize("cell", ["?", "3,?,?,?", "?,?,1,?", "{1 2},?,?,{2 3 4}"])
def test_draws_follow_the_enumerated_law(cell):
    model, n = judges([(0, 1, 2, 3), (3, 1, 0, 2)], [0.9, 0.8]), 4000
    drawn = conditional(model, [cell] * n).draw(np.ones(n, dtype=int), np.random.default_rng(0))
    counts = Counter(drawn.levels[code] for code in drawn.codes)
    exact = {
        spell(order): chance
        for order, chance in enumerated((3, 1, 0, 2), 0.8).items()
        if all(p == "?" or str(i + 1) in p for p, i in zip(cell.split(","), order, strict=False))
    }
    assert counts.keys() == exact.keys()
    expected = n * np.array(list(exact.values())) / sum(exact.values())
    assert stats.chisquare([counts[text] for text in exact], expected).pvalue > 0.001


def test_a_partial_ranking_is_filled_with_its_likeliest_completion():
    centres, posterior = [(1, 4, 2, 0, 3), (0, 1, 2, 3, 4)], np.array([[0.7, 0.3], [0.2, 0.8]])
    estimate = conditional(judges(centres, [0.8, 0.8]), ["4,?,?,?,?"] * 2).estimate(posterior, 0.9)
    orders = [(3, *rest) for rest in permutations((0, 1, 2, 4))]
    chances = np.array([[enumerated(centre, 0.8)[o] for o in orders] for centre in centres])
    mixed = posterior @ (chances / chances.sum(axis=1, keepdims=True))
    assert estimate.values == [spell(orders[i]) for i in mixed.argmax(axis=1)]
    np.testing.assert_allclose(estimate.probability, mixed.max(axis=1))


@pytest.mark.parametrize("algorithm", ["em", "cem", "sem", "caem"])
def test_planted_parameters_are_recovered_over_several_tiles(algorithm):
    rng, centres = np.random.default_rng(1), [(2, 0, 4, 1, 3), (3, 1, 0, 4, 2)]
    cells, labels = planted(centres, [0.9, 0.8], 6500, rng, hidden=0.15)
    found = fit(Ranking, cells, blurred(labels, rng), algorithm=algorithm, max_iter=20).model
    np.testing.assert_array_equal(found.parameters[0].centres, centres)
    # Hard assignment gives each cluster the rankings nearest to it, and so flatters the judges.
    bias = 0.04 if algorithm in ("cem", "caem") else 0.01
    np.testing.assert_allclose(found.parameters[0].accuracies, [0.9, 0.8], atol=bias)


@pytest.mark.parametrize("seed", range(12))
def test_the_centre_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    cells, _ = planted([rng.permutation(4)], [0.75], 40, rng, hidden=0.2 * (seed % 4))
    result = fit(Ranking, cells)
    accuracy = result.model.parameters[0].accuracies
    best = max(log_densities(judges([c], accuracy), cells).sum() for c in permutations(range(4)))
    assert result.log_likelihood == pytest.approx(best)


@given(st.integers(0, 1000), st.integers(3, 6), st.sampled_from([0, 0.5]))
def test_em_never_loses_likelihood(seed, m, hidden):
    rng = np.random.default_rng(seed)
    cells, _ = planted([rng.permutation(m) for _ in range(3)], [0.6, 0.8, 1], 50, rng, hidden)
    assert never_falls(fit(Ranking, cells, rng.integers(3, size=50), max_iter=15, tol=0).history)


def test_a_weight_counts_as_repeated_rows():
    rng = np.random.default_rng(2)
    cells, counts = planted([(1, 3, 0, 2)], [0.8], 50, rng, 0.2)[0], rng.integers(1, 4, 50)
    weighted = fit(Ranking, cells, weights=counts.astype(float))
    repeated = fit(Ranking, np.repeat(cells, counts).tolist())
    assert weighted.log_likelihood == pytest.approx(repeated.log_likelihood)


def test_groups_are_found_with_no_family_named():
    centres = [(0, 1, 2, 3, 4), (4, 2, 3, 0, 1), (1, 3, 4, 2, 0)]
    cells, _ = planted(centres, [0.9] * 3, 400, np.random.default_rng(3), hidden=0.1)
    model = Mixture(range(1, 6)).fit(pl.DataFrame({"x": cells}))
    places = model.parameters_.filter(parameter="central_place").sort("cluster", "value")
    found = places.group_by("cluster", maintain_order=True).agg(pl.col("level").str.join(","))
    assert set(found["level"]) == set(map(spell, centres))


@pytest.mark.parametrize(
    "cells",
    [
        ["1, 0, 2", "2, 0, 1", "{0 1}, {0 1}, 2", "2, ?, ?"],
        ["[2,1,3]", "[3,1,2]", "[{1,2},{1,2},3]", "[3,NA,NA]"],
        ["b;a;c", "C; A; B", "{a b};{a b};c", "c;?;?"],
        ["b x > a x > c", "c > a x > b x", "{a x, b x} > {a x, b x} > c", "c > ? > ?"],
        ["['b', 'a', 'c']", "['c', 'a', 'b']", "['?', '?', 'c']", "['c', '?', '?']"],
    ],
)
def test_notations_mean_the_same(cells):
    assert Ranking.suits(table_of(cells), "x")
    parameters = Judges(np.array([[1, 0, 2]]), np.array([0.8]))
    found = log_densities(model_of(blocks_for(Ranking, cells), parameters), cells)
    plain = log_densities(judges([(1, 0, 2)], [0.8]), ["2,1,3", "3,1,2", "?,?,3", "3,?,?"])
    np.testing.assert_allclose(found, plain)


@pytest.mark.parametrize(
    "cells",
    [
        ["red,blue", "blue,red", "red", "red,blue,green", "green,blue"],
        ["red,blue,green", "red,blue,green", "red,blue,green", "red,blue"],
        ["red,blue,green", "red,pink,green", "blue,pink,teal", "red,teal,green"],
        ["Paris, Texas, US", "Austin, Texas, US", "Reno, Nevada, US"],
        ["1,1,2", "2,3,3", "1,2,3", "3,1,1"],
        ["Home > Garden > Tools", "Home > Garden > Seeds", "Home > Bath > Taps"],
    ],
)
def test_other_lists_are_not_taken_for_rankings(cells):
    assert not Ranking.suits(table_of(cells * 10), "x")


@pytest.mark.parametrize(
    "typo", ["1,2,2,4", "1,2,3", "1,2,3,5", "1,,3,4", "{1 2},{1 2},1,?", "{1,2"]
)
def test_a_typo_is_refused_with_its_place(typo):
    cells, _ = planted([(1, 3, 0, 2)], [0.7], 30, np.random.default_rng(4))
    cells[6] = typo
    with pytest.raises(InputError, match=r"row 7.*is not a ranking"):
        Mixture(1).fit(pl.DataFrame({"x": cells}))


def test_limits_are_stated():
    rng = np.random.default_rng(5)
    with pytest.raises(InputError, match="13 items, and the limit is 12"):
        Mixture().fit(pl.DataFrame({"x": [spell(rng.permutation(13)) for _ in range(20)]}))
    cells = [spell(rng.permutation(12), range(11 * (i == 4))) for i in range(20)]
    with pytest.raises(InputError, match=r"row 5.*more than 720 orders"):
        Mixture().fit(pl.DataFrame({"x": cells}))


def test_a_centre_that_is_no_ranking_is_impossible():
    block = blocks_for(Ranking, ["1,2,3"])[0]
    assert block.invalid(Judges(np.array([[0, 1, 7]]), np.array([0.8]))).all()
