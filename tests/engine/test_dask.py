"""The same fits on a local cluster of two worker processes."""

import json
import os
import signal
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from planted import MIXED_FAMILIES, blobs, fit_from, mixed

from mixtura import InputError, KMeans, Mixture
from mixtura.analysis.agreement import adjusted_rand
from mixtura.engine.remote import RemoteData
from mixtura.table.partitions import Partitions

N = 30_000


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def table():
    """Sorted by group, with a level that only the last row has."""
    small, truth = mixed(np.random.default_rng(0), N // 10, k=3)
    rows = np.argsort(truth).repeat(10)
    frame = small[rows].to_pandas()
    frame.loc[N - 1, "colour"] = "mauve"
    return frame, truth[rows]


def cut(frame, ends):
    return dd.from_map(
        lambda a, b: frame.iloc[a:b], [0, *ends], [*ends, len(frame)], meta=frame[:0]
    )


def fit(frame, truth):
    return fit_from(truth, frame, "VEV", MIXED_FAMILIES, standardize=True, max_iter=4, tol=0)


@pytest.fixture(scope="module")
def expected(table):
    return fit(*table)


def assert_same(model, expected):
    assert model.log_likelihood_ == pytest.approx(expected.log_likelihood_, rel=1e-9)
    np.testing.assert_allclose(
        model.parameters_["value"], expected.parameters_["value"], rtol=1e-9, atol=1e-12
    )


@pytest.mark.parametrize("ends", [[N // 2], [0, 1, 1, 777, N - 1]])
def test_any_partitioning_equals_the_fit_in_memory(client, table, expected, ends):
    frame, truth = table
    model = fit(cut(frame, ends), truth)
    assert_same(model, expected)
    np.testing.assert_array_equal(model.labels_.compute(), expected.labels_)


def test_kmeans_equals_the_fit_in_memory(client):
    X, _ = blobs(np.random.default_rng(1), N, 3, 4, spread=3, holes=0.05)
    frame = pd.DataFrame(X, columns=list("abc"))
    local, remote = (KMeans(4).fit(rows) for rows in (frame, cut(frame, [5, 20_000])))
    assert remote.inertia_ == pytest.approx(local.inertia_, rel=1e-9)
    np.testing.assert_allclose(remote.transform(cut(frame, [99])).compute(), local.transform(frame))


def test_imputation_is_lazy_and_equal(client, table, expected):
    frame = table[0].iloc[::50]
    pd.testing.assert_frame_equal(
        expected.impute(cut(frame, [0, 250])).compute(), expected.impute(frame), check_dtype=False
    )


def test_what_cannot_run_says_so(client, table):
    frame = cut(table[0].iloc[:200], [100])
    with pytest.raises(InputError, match="in memory"):
        Mixture(2).fit(frame, sample_weight=np.ones(200))
    with pytest.raises(InputError, match="in memory"):
        Mixture(2).fit(frame, neighbours=(10, 20))


def test_a_bad_cell_is_placed_in_the_whole_table(client):
    frame = pd.DataFrame({"n": np.r_[np.arange(N - 1) % 9, -4]})
    with pytest.raises(InputError, match=f'row {N}, column "n": "-4" is not a count'):
        Mixture(1, families="poisson").fit(cut(frame, [100]))


def test_the_command_searches_and_writes_every_row(client, tmp_path):
    X, truth = blobs(np.random.default_rng(2), N, 3, 3, spread=9, holes=0.01)
    X, truth = X[np.argsort(truth)], np.sort(truth)
    X[-5] = 1e6
    frame = pl.DataFrame(X, list("abc"), nan_to_null=True).with_row_index("id")
    for i, (start, length) in enumerate([(0, 0), (0, 12_000), (12_000, N)]):
        frame.slice(start, length).write_parquet(tmp_path / f"part{i}.parquet")
    command = [
        "fit",
        "part*.parquet",
        "--scheduler",
        client.scheduler.address,
        "-k",
        "2-4",
        "-o",
        "out",
    ]
    subprocess.run([sys.executable, "-m", "mixtura", *command], cwd=tmp_path, check=True)
    clusters, cells = (
        pl.read_csv(tmp_path / "out" / name) for name in ("clusters.csv", "imputations.csv")
    )
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert clusters["id"].to_list() == list(range(N)) and clusters[
        "outlier"
    ].arg_true().to_list() == [N - 5]
    assert summary["sizes"] == np.bincount(clusters["cluster"]).tolist()
    assert adjusted_rand(truth, clusters["cluster"]) > 0.98
    assert cells["row"].to_list() == (np.nonzero(np.isnan(X))[0] + 1).tolist()
    assert pl.read_csv(tmp_path / "out/imputed.csv").drop_nulls().height == N


def test_a_worker_killed_midway_changes_nothing(client, table, expected, monkeypatch):
    reduce, sweeps = RemoteData.reduce, []

    def killing(data, *functions):
        sweeps.append(data)
        if len(sweeps) == 4:
            holder = next(worker for worker, keys in client.has_what().items() if keys)
            os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
        return reduce(data, *functions)

    monkeypatch.setattr(RemoteData, "reduce", killing)
    assert_same(fit(cut(table[0], [7000, 15_000, 22_000]), table[1]), expected)
    assert len(sweeps) > 4


@pytest.fixture
def three_groups():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=1200)
    return pd.DataFrame({"x": rng.normal(20 * truth), "key": rng.integers(50, size=1200)})


def test_labels_follow_their_rows_through_a_shuffle_and_an_empty_partition(three_groups):
    frame = dd.from_pandas(three_groups, 6)
    for changed in (
        frame.shuffle("key"),
        frame.map_partitions(lambda part: part[part.index // 200 != 1]),
    ):
        model = Mixture(3, ignore="key", covariance="diag").fit(changed)
        rows = changed.assign(c=model.labels_).compute()
        assert (rows["c"] == model.predict(rows[["x", "key"]])).all()
        assert model.predict_proba(changed).compute().shape == (len(rows), 3)


def test_parts_come_in_the_order_of_their_numbers_and_keep_hives_columns(three_groups, tmp_path):
    dd.from_pandas(three_groups, 12).to_parquet(tmp_path / "parts", write_index=False)
    table = Partitions.read(str(tmp_path / "parts")).preview
    assert table.numbers("x").values.tolist() == three_groups["x"].tolist()
    three_groups.assign(side=np.where(three_groups["x"] > 30, "a b", "c")).to_parquet(
        tmp_path / "hive", partition_cols=["side"], index=False
    )
    for pattern in ("hive", "hive/*/*.parquet"):
        table = Partitions.read(str(tmp_path / pattern)).preview
        assert table.categories("side").levels == ("a b", "c")
        assert ((table.numbers("x").values > 30) == (table.categories("side").codes == 0)).all()
