"""Default settings on fresh tables with planted truth."""

import numpy as np
import polars as pl
import pytest
import troubles as t
from planted import blobs, parameter

from mixtura import InputError, Mixture, load
from mixtura.analysis.agreement import adjusted_rand

BLENDS = [
    (t.junk, t.skewed, t.outliers),
    (t.counts, t.zeros, t.holes),
    (t.likert, t.total, t.censored),
]
TABLES = [*((trouble,) for trouble in t.TROUBLES), *BLENDS]


@pytest.mark.parametrize(
    "troubles", TABLES, ids=lambda own: "+".join(each.__name__ for each in own)
)
def test_troubled_tables(troubles):
    table, truth = t.troubled(troubles, seed=TABLES.index(troubles), n=400)
    model = Mixture(range(1, 7)).fit(table)
    assert model.n_clusters_ == truth.max() + 1
    assert adjusted_rand(truth[truth >= 0], model.labels_[truth >= 0]) > 0.9
    np.testing.assert_array_equal(model.outliers_, truth < 0)
    misleading = {"line", "account", "ticket", "ref", "remark", "year", "nothing", "sum"}
    assert set(model.left_out_) == misleading & set(table.columns)


NO_GROUPS = {
    "correlated": lambda rng: rng.normal(size=(500, 4)) @ rng.normal(size=(4, 4)),
    "skewed": lambda rng: rng.lognormal(size=(500, 3)),
    "skewed left": lambda rng: 20 - rng.lognormal(2, 0.7, (500, 2)),
    "flat": lambda rng: rng.random((600, 2)),
    "heavy-tailed": lambda rng: rng.standard_t(3, (600, 3)),
    "capped": lambda rng: np.minimum(rng.normal(80, 15, (500, 3)), 100).round(1),
    "categories": lambda rng: rng.choice(list("abcd"), (400, 5)),
    "twenty rows": lambda rng: rng.normal(size=(20, 3)),
}


@pytest.mark.parametrize("kind", NO_GROUPS)
def test_no_groups(kind):
    model = Mixture(range(1, 5)).fit(NO_GROUPS[kind](np.random.default_rng(0)))
    assert model.n_clusters_ == 1
    assert any(notice.startswith("No groups") for notice in model.notices_)


def test_a_stretched_scale_is_a_density_in_the_columns_own_units(tmp_path):
    values = 20 - np.random.default_rng(0).lognormal(2, 0.7, (2000, 1))
    Mixture(1).fit(values).save(tmp_path / "model.json")
    model, grid = load(tmp_path / "model.json"), np.linspace(-400, 100, 200_001)
    density = np.exp(model.score_samples(grid[:, None]))
    assert "stretched scale" in model.notices_[0]
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=1e-3)
    for mean in (
        parameter(model, "x0", "mean")[0],
        model.impute([[np.nan]])[0, 0],
        model.sample(50_000)[0].mean(),
    ):
        assert mean == pytest.approx(np.trapezoid(grid * density, grid), abs=0.15)


@pytest.mark.parametrize(
    ("n", "small", "spread", "far"), [(300, 7, 0.05, 10), (400, 10, 1, 1000), (60_000, 30, 0.3, 15)]
)
def test_a_small_tight_group_is_found(n, small, spread, far):
    rng = np.random.default_rng(1)
    truth = rng.permutation(np.r_[np.arange(n) % 2, [2] * small])
    centres = np.array([[0, 0, 0], [8, 0, 0], [3, far, far / 2]])
    model = Mixture(range(1, 6)).fit(
        rng.normal(centres[truth], np.where(truth == 2, spread, 1)[:, None])
    )
    assert model.n_clusters_ == 3 and not model.outliers_.any()
    np.testing.assert_array_equal(model.labels_ == 2, truth == 2)


def test_scattered_outliers_do_not_distort_the_fit():
    rng = np.random.default_rng(2)
    X, _ = blobs(rng, 300, 3, 3, spread=8)
    wild = rng.normal(size=(6, 3))
    spoiled = Mixture(range(1, 6)).fit(
        np.r_[X, 45 * wild / np.linalg.norm(wild, axis=1, keepdims=True)]
    )
    assert spoiled.log_likelihood_ == pytest.approx(
        Mixture(range(1, 6)).fit(X).log_likelihood_, abs=1e-3
    )
    assert np.flatnonzero(spoiled.outliers_).tolist() == list(range(300, 306))


@pytest.mark.parametrize("notes", [["fault", "retest"], [0.3, 1.7]])
def test_a_column_that_only_outliers_fill_is_left_out(notes):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2000, 3)) + 6 * rng.integers(2, size=(2000, 1))
    values[:16, 0] = rng.choice([-1, 1], 16) * 10 ** rng.uniform(3, 5, 16)
    model = Mixture().fit(
        pl.DataFrame(values).with_columns(note=pl.Series(notes * 8 + [None] * 1984))
    )
    assert model.n_clusters_ == 2 and "note" not in model.families_


def test_outliers_can_be_kept():
    X = np.r_[np.random.default_rng(3).normal(size=(99, 1)), [[1e4]]]
    means = [
        parameter(Mixture(1, families="gaussian", outliers=mode).fit(X), "x0", "mean")[0]
        for mode in ("auto", "keep")
    ]
    assert means == pytest.approx([X[:-1].mean(), X.mean()])


def test_groups_in_one_column_among_thirty_of_noise():
    rng, truth = np.random.default_rng(4), np.arange(400) % 2
    model = Mixture(range(1, 5)).fit(np.c_[rng.normal(size=(400, 30)), rng.normal(8 * truth)])
    assert adjusted_rand(truth, model.labels_) == 1


@pytest.mark.parametrize("code", ["VVI", "VVV"])
def test_a_spike_never_wins(code):
    X = np.random.default_rng(5).normal(size=(300, 2))
    X[:40] = 0.25
    model = Mixture(range(1, 4), families="gaussian", covariance=code, criterion="bic").fit(X)
    assert model.parameters_.filter(parameter="sd")["value"].min() > 0.01


def test_an_impossible_request_ends_with_a_notice():
    model = Mixture(4, families="gaussian", covariance="VVV").fit(
        np.random.default_rng(6).normal(size=(9, 5))
    )
    assert np.isfinite(model.log_likelihood_) and "too few distinct rows" in model.notices_[0]


def test_the_largest_count_is_pointed_out():
    model = Mixture([1, 2], covariance="VVV").fit(
        blobs(np.random.default_rng(7), 300, 2, 4, spread=12)[0]
    )
    assert "2 clusters is the largest number tried" in model.notices_[0]


def test_units_and_column_order_leave_the_penguins_partition(penguins):
    table = pl.read_csv(penguins, null_values="NA")
    used = table.drop("species", "sex", "year")
    changed = used.select(reversed(used.columns)).with_columns(
        pl.col("body_mass_g") / 453.59237,
        pl.col("flipper_length_mm") / 25.4,
        pl.col("bill_depth_mm") * 1000,
    )
    first, second = Mixture().fit(used), Mixture().fit(changed)
    assert first.n_clusters_ == 3 and adjusted_rand(table["species"], first.labels_) >= 0.95
    np.testing.assert_array_equal(first.labels_, second.labels_)


@pytest.mark.parametrize(
    "init", ["kmeans++", "ranks", "whitened", "random", "refined", "hierarchical"]
)
def test_every_kind_of_start(init):
    X, truth = blobs(np.random.default_rng(8), 200, 3, 3, spread=8)
    model = Mixture(3, init=init, n_init=5, covariance="VVV", families="gaussian").fit(X)
    assert adjusted_rand(truth, model.labels_) > 0.95 and model.candidates_["n_starts"].item() == 5


def test_max_iter_bounds_a_searched_run():
    X = np.random.default_rng(9).normal(size=(200, 2))
    assert Mixture(3, covariance="VVV", max_iter=7).fit(X).n_iter_ <= 7
    assert Mixture(3, covariance="VVV", max_iter=150, tol=0).fit(X).n_iter_ == 150


def test_more_clusters_than_distinct_rows():
    X = np.repeat([[0.5, 1], [2.5, 4], [7, 2]], 30, axis=0)
    with pytest.raises(InputError, match="only 3 distinct rows"):
        Mixture(4).fit(X)
    assert "more than 3 clusters" in Mixture().fit(X).notices_[0]


def test_weights_that_sum_to_one_are_shares():
    X, _ = blobs(np.random.default_rng(10), 200, 2, 2, spread=8)
    plain, shares = (
        Mixture([1, 2, 3]).fit(X, sample_weight=w) for w in (None, np.full(200, 0.005))
    )
    assert shares.icl_ == pytest.approx(plain.icl_) and "scaled to average 1" in shares.notices_[0]


def test_a_column_that_is_mostly_its_default_makes_no_cluster():
    rng = np.random.default_rng(11)
    X, truth = blobs(rng, 200, 3, 2, spread=8)
    model = Mixture(range(1, 5)).fit(
        np.c_[X, np.where(rng.random(200) < 0.1, rng.normal(size=200), 0.5)]
    )
    assert adjusted_rand(truth, model.labels_) > 0.95
    assert model.families_["x3"] == "spiked" and not model.outliers_.any()


@pytest.mark.parametrize("seed", range(3))
def test_a_group_whose_amounts_are_all_zero(seed):
    rng, truth = np.random.default_rng(seed), np.arange(200) % 2
    X = np.c_[truth * rng.lognormal(3, 1, 200), rng.normal(2.5 * truth, size=(2, 200)).T]
    assert adjusted_rand(truth, Mixture(range(1, 4)).fit(X).labels_) > 0.9
