"""Many clusters and rare groups, against planted truth."""

import numpy as np
import polars as pl
import pytest
from large_tables import f1_scores, many, rare

import mixtura
from mixtura import Mixture, read_table
from mixtura.analysis.agreement import adjusted_rand
from mixtura.engine.observations import Observations
from mixtura.search.sample import DistinctRows
from mixtura.table import as_table


@pytest.mark.parametrize(("n", "d", "count", "spread"), [(2400, 10, 60, 4), (6000, 100, 90, 1)])
def test_the_default_finds_dozens_of_groups(n, d, count, spread, tmp_path):
    X, truth = many(n, d, count, spread)
    model = Mixture().fit(X)
    assert abs(model.n_clusters_ - count) <= 2 and adjusted_rand(model.labels_, truth) > 0.98
    assert sum(model.support_.values()) == pytest.approx(1) and model.outliers_.mean() < 0.001
    model.save(tmp_path / "model.json")
    assert (mixtura.load(tmp_path / "model.json").predict(X) == model.labels_).all()


def test_the_report_and_the_rules_suit_dozens_of_clusters():
    X, _ = many(3000, 4, 50, 30)
    model = Mixture().fit(X)
    report, rules = model.report(), model.rules()
    assert "of the support" in report and "did not choose" not in report
    n_without = model.n_clusters_ - len({rule.cluster for rule in rules.rules})
    assert f"the other {n_without} clusters" in rules.text
    # A rule for each of the 16 largest would place their rows.
    assert rules.agreement > 0.8 * np.sort(model.proportions_)[-16:].sum()


def test_a_range_of_large_counts_gives_each_and_prefers_the_true_one():
    X, truth = many(4000, 10, 50, 5)
    model = Mixture(range(49, 52)).fit(X)
    assert model.alternatives_.columns == ["k49", "k50", "k51"]
    assert adjusted_rand(model.with_clusters(50).labels_, truth) > 0.99
    assert "50 clusters in 4,000 rows" in model.with_clusters(50).report()


def unequal_groups(n, d, count, spread):
    """The k-th group's share falls as 1 / k."""
    rng = np.random.default_rng(count)
    shares = 1 / np.arange(1, count + 1)
    truth = rng.choice(count, n, p=shares / shares.sum())
    return rng.normal(0, spread, (count, d))[truth] + rng.normal(size=(n, d)), truth


def correlated(X):
    """Turned, and with variances that fall as those of embeddings do."""
    d = X.shape[1]
    turned = np.linalg.qr(np.random.default_rng(0).normal(size=(d, d)))[0]
    return X / np.sqrt(np.arange(1, d + 1)) @ turned


@pytest.mark.parametrize(("n", "d", "count", "spread"), [(8000, 20, 80, 2), (3000, 3, 24, 15)])
@pytest.mark.parametrize("told", [False, True])
def test_small_groups_are_kept_apart_and_large_ones_whole(n, d, count, spread, told):
    X, truth = unequal_groups(n, d, count, spread)
    model = Mixture(count).fit(X) if told else Mixture().fit(X)
    assert abs(model.n_clusters_ - count) <= (0 if told else count / 10)
    assert adjusted_rand(model.labels_, truth) > 0.97
    assert (f1_scores(model.labels_, truth) > 0.8).mean() > 0.85


def test_many_groups_are_found_in_the_metric_of_the_covariance_that_they_share():
    X, truth = unequal_groups(5000, 80, 30, 0.9)
    X = correlated(X)
    model = Mixture().fit(X[:4000])
    assert abs(model.n_clusters_ - 30) <= 2
    assert adjusted_rand(model.predict(X[4000:]), truth[4000:]) > 0.97


def test_a_few_groups_are_found_behind_noise_that_many_columns_share():
    X, truth = many(6000, 256, 8, 0.35)
    assert adjusted_rand(Mixture().fit_predict(correlated(X)), truth) > 0.95


def test_the_largest_of_a_few_groups_in_many_columns_is_not_shattered():
    X, truth = unequal_groups(2800, 256, 3, 0.3)
    model = Mixture().fit(X)
    assert model.n_clusters_ == 3 and adjusted_rand(model.labels_, truth) > 0.9


@pytest.mark.parametrize("count", [14, 45])
def test_a_count_that_is_not_that_of_the_groups_is_met_without_mixing_them(count):
    X, truth = unequal_groups(3000, 10, 25, 4)
    labels = Mixture(count).fit_predict(X)
    both = pl.DataFrame({"found": labels, "true": truth}).group_by("found", "true").len()
    assert len(set(labels)) == count
    assert both.filter(pl.col("len") > 2).height <= max(count, 25)


def test_holes_make_no_further_clusters():
    X, truth = many(4000, 6, 50, 6)
    holes = np.random.default_rng(0).random(X.shape) < 0.1
    model = Mixture().fit(np.where(holes, np.nan, X))
    assert abs(model.n_clusters_ - 50) <= 2 and adjusted_rand(model.labels_, truth) > 0.95


def test_many_clusters_do_not_depend_on_the_order_of_the_rows():
    X, _ = many(2400, 8, 45, 3)
    assert adjusted_rand(Mixture().fit(X).labels_, Mixture().fit(X[::-1]).labels_[::-1]) == 1


def test_embeddings_of_77_topics_get_dozens_of_clusters(shared):
    file = np.load(shared / "large" / "banking77.npz")
    model = Mixture().fit(file["X"])
    # k-means, told the count, scores 0.48.
    assert model.n_clusters_ > 50 and adjusted_rand(model.labels_, file["truth"]) > 0.48


@pytest.mark.parametrize("d", [4, 20])
def test_groups_of_one_row_in_a_thousand_are_found(d):
    X, truth = rare(80_000, d, common=4, seed=d)
    model = Mixture().fit(X)
    assert model.n_clusters_ == 8 and f1_scores(model.labels_, truth).min() > 0.97
    np.testing.assert_allclose(
        np.sort(model.proportions_), np.sort(np.bincount(truth)) / len(X), rtol=0.05
    )
    assert sum(model.support_.values()) == pytest.approx(1) and model.support_[8] > 0


def test_a_rare_group_beside_one_cloud_is_found_on_dask_as_in_memory():
    import dask.dataframe

    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 5))
    X[-40:, 0] += 7.5
    expected = Mixture().fit(X).labels_
    assert f1_scores(expected, np.arange(len(X)) // (len(X) - 40)).min() > 0.97
    found = Mixture().fit(dask.dataframe.from_array(X, 9000, list("abcde"))).predict(X)
    assert (found == expected).all()


def test_a_small_group_that_touches_a_large_one_is_parted_from_it():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 40_000, p=[0.5, 0.49, 0.01])
    X = rng.normal(size=(len(truth), 8)) + np.array([[30, 0], [0, 0], [0, 6]])[truth] @ np.eye(2, 8)
    model = Mixture().fit(X)
    assert model.n_clusters_ == 3 and f1_scores(model.labels_, truth).min() > 0.95


@pytest.mark.parametrize(
    ("name", "seed"), [("raw", 0), ("raw", 3), ("transformed", 0), ("transformed", 2)]
)
def test_the_mouses_gated_populations_are_found(shared, name, seed):
    gates = pl.read_csv(shared / "large/mouse_gates.csv.gz")["truth"].to_numpy()
    table, known = read_table(shared / f"large/mouse_{name}.fcs"), gates != "Unlabeled"
    markers = table.select(table.names[j] for j in (8, 11, 13, 14, 15, 16, 17))
    labels = Mixture(random_state=seed).fit_predict(markers)
    assert f1_scores(labels[known], np.unique(gates[known], return_inverse=True)[1]).mean() > 0.9


@pytest.mark.parametrize("shape", ["flat", "heavy", "skewed", "rounded"])
def test_one_large_cloud_gets_neither_many_clusters_nor_rare_ones(shape):
    rng, n = np.random.default_rng(0), 30_000
    X = {
        "flat": rng.uniform(size=(n, 2)),
        "heavy": rng.normal(size=(n, 12)) / np.sqrt(rng.chisquare(3, (n, 1))),
        "skewed": rng.lognormal(size=(n, 4)),
        "rounded": rng.normal(0, 3, (n, 3)).round(),
    }[shape]
    assert Mixture().fit(X).n_clusters_ == 1


def test_the_end_of_a_bent_clouds_tail_is_no_group_but_a_clump_beside_it_is():
    z = np.random.default_rng(1).normal(size=(100_000, 2))
    X = np.c_[z[:, 0], z[:, 0] ** 2 + 0.3 * z[:, 1]]
    assert Mixture().fit(X).n_clusters_ == 1
    X[:200] = [8, -8] + 0.3 * z[:200]
    assert f1_scores(Mixture().fit_predict(X), 1 * (np.arange(len(X)) < 200)).min() > 0.95


@pytest.mark.parametrize(("n", "share"), [(1500, 0.01), (50_000, 0.001)])
def test_a_rare_group_between_two_others_is_no_set_of_outliers(n, share):
    rng = np.random.default_rng(0)
    truth = rng.choice(3, n, p=[0.6 - share, 0.4, share])
    X = rng.normal(size=(n, 3)) + np.outer(np.array([0, 100, 50])[truth], [1, 0, 0])
    assert f1_scores(Mixture().fit(X).labels_, truth).min() == 1


def test_a_rare_group_is_found_among_answers_on_a_short_scale():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 60_000, p=[0.6, 0.399, 0.001])
    answers = (rng.uniform(1, 5, (3, 24))[truth] + rng.normal(0, 0.7, (len(truth), 24))).round()
    labels = Mixture().fit_predict(answers.clip(1, 5))
    assert labels.max() == 2 and f1_scores(labels, truth).min() > 0.95


@pytest.mark.parametrize(("n", "width"), [(2000, 30), (2000, 120), (30_000, 30), (10_000, 12)])
def test_a_checklist_of_unrelated_items_has_no_groups(n, width):
    rng = np.random.default_rng(2)
    ticked = rng.random((n, width)) < 10 ** rng.uniform(-2.5, -0.3, width)
    assert Mixture().fit(ticked).n_clusters_ == 1


def test_a_sample_of_distinct_rows_keeps_the_share_of_a_common_one():
    rng = np.random.default_rng(0)
    X = rng.integers(1, 9, (20_000, 8)) * (rng.random((20_000, 1)) < 0.7)
    rows = Observations(as_table(X))
    for seed in range(5):
        sample = DistinctRows(rows, list(rows.table.names), 1, False).sample(
            1000, seed, np.zeros(0, int)
        )
        zeros = ~X[sample.positions].any(axis=1)
        assert np.average(zeros, weights=sample.row_weights) == pytest.approx(0.3, abs=0.02)
