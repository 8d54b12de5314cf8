"""The choice by evidence, from end to end."""

import json

import numpy as np
import polars as pl
import pytest
from clouds import arc
from planted import blobs

from mixtura import Mixture, load
from mixtura.analysis.agreement import adjusted_rand


@pytest.mark.parametrize("name", ["wine27", "bankruptcy", "hepatitis"])
def test_order_and_copies_of_the_rows_do_not_change_the_groups(shared, name):
    frame = pl.read_csv(shared / f"real/{name}.csv").drop("truth")
    model, order = Mixture().fit(frame), np.random.default_rng(0).permutation(frame.height)
    shuffled = Mixture().fit(frame[order].select(frame.columns[::-1]))
    assert adjusted_rand(model.labels_[order], shuffled.labels_) == 1
    doubled = Mixture().fit(pl.concat([frame, frame]))
    assert doubled.n_clusters_ == model.n_clusters_
    assert adjusted_rand(model.labels_, doubled.labels_[: frame.height]) > 0.95


def test_a_few_far_rows_are_parted_from_an_arc():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(np.r_[arc(rng, 1500), rng.normal(50, 1, (60, 3))]).with_columns(
        kind=np.r_[rng.choice(["a", "b"], 1500), rng.choice(["c", "d"], 60)]
    )
    assert Mixture().fit(frame).labels_.tolist() == [0] * 1500 + [1] * 60


def test_a_range_gives_every_count_in_it(shared):
    model = Mixture(range(4, 7)).fit(shared / "data/cdnow_rfm.csv")
    assert model.alternatives_.columns == ["k4", "k5", "k6"]
    assert list(model.support_) == [4, 5, 6]


def test_counts_are_compared_as_shares_of_their_row(shared):
    frame = pl.read_csv(shared / "reported/read_depth.csv")
    assert adjusted_rand(frame["truth"], Mixture(ignore="truth").fit(frame).labels_) > 0.95


def test_a_wide_table_gets_a_full_model(tmp_path):
    rng, truth = np.random.default_rng(1), np.arange(150) % 3
    whole = rng.normal(size=(150, 120)) + rng.normal(0, 1.2, (3, 120))[truth]
    holes = rng.random(whole.shape) < 0.1
    model = Mixture().fit(holed := np.where(holes, np.nan, whole))
    model.save(tmp_path / "model.json")
    assert adjusted_rand(truth, model.labels_) == 1
    assert load(tmp_path / "model.json").predict(holed).tolist() == model.labels_.tolist()
    assert (model.impute() - whole)[holes].std() < 1.1


def test_support_sums_to_one_and_is_saved(tmp_path):
    model = Mixture().fit(blobs(np.random.default_rng(1), 300, 3, 3, spread=8)[0])
    model.save(tmp_path / "model.json")
    assert sum(model.support_.values()) == pytest.approx(1) and model.support_[3] > 0.8
    assert load(tmp_path / "model.json").support_ == model.support_
    assert "A clear choice" in model.report()


def test_slices_of_a_round_cloud_are_called_unstable():
    model = Mixture(5).fit(np.random.default_rng(2).normal(size=(600, 4)))
    assert "unstable" in [notice.kind for notice in model.fitted_.summary.notices]


def test_the_votes_of_format_2_become_support(tmp_path):
    X, path = blobs(np.random.default_rng(1), 300, 3, 3, spread=8)[0], tmp_path / "model.json"
    (model := Mixture().fit(X)).save(path)
    document = json.loads(path.read_text()) | {"format_version": 2}
    votes = [{"n_clusters": 3, "votes": 9}, {"n_clusters": 2, "votes": 1}]
    document["summary"]["choice"] = {"n_clusters": 3, "basis": "valleys", "votes": votes}
    path.write_text(json.dumps(document))
    assert load(path).support_ == {3: 0.9, 2: 0.1}
    assert load(path).predict(X).tolist() == model.labels_.tolist()
