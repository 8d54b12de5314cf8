"""Times of day lie on a circle."""

import re
from datetime import time

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

from mixtura import Mixture, load, read_table
from mixtura.table import as_table


def texts(hours):
    return [f"{m // 60:02}:{m % 60:02}" for m in (np.rint(hours * 60).astype(int) % 1440).tolist()]


def hours_of(cells):
    return np.array([int(text[:2]) + int(text[3:5]) / 60 for text in map(str, cells)])


def from_midnight(cells):
    return (hours_of(cells) + 12) % 24 - 12


@pytest.fixture(params=["text", "time"])
def nights(request):
    """One group around midnight and one in the morning, with two holes in the first."""
    rng, truth = np.random.default_rng(0), np.arange(200) % 2
    at = pl.Series([None, "08:00", None, *texts(rng.normal(8 * truth, 0.7))[3:]])
    at = at if request.param == "text" else at.str.to_time("%H:%M")
    return pl.DataFrame({"at": at, "spend": rng.normal(10 + 9 * truth)})


@pytest.mark.parametrize("n", [30, 300, 30_000])
@pytest.mark.parametrize("centre", [23, 0, 1])
def test_a_group_through_midnight_stays_whole(n, centre):
    rng = np.random.default_rng(n)
    night = np.append(rng.normal(centre, 1, n), [centre - 1.5, centre + 1.5])
    cells = texts(np.concatenate([night, rng.normal(12, 1.5, n), rng.uniform(0, 24, n // 50)]))
    read = as_table({"at": cells}).numbers("at").values[: len(night)]
    assert np.diff(read) == pytest.approx(np.diff(night), abs=0.02)


@pytest.mark.parametrize("seed", range(10))
def test_durations_and_daytimes_are_read_as_written(seed):
    rng = np.random.default_rng(seed)
    calls = rng.exponential(5, 400)
    for hours in (
        calls[calls < 23.9],
        rng.normal(4, 0.7, 300),
        rng.uniform(6, 23.9, 300),
        rng.uniform(0, 23.99, 2000),
    ):
        table = as_table({"at": (cells := texts(hours))})
        assert table.numbers("at").values == pytest.approx(hours_of(cells))
        assert "cut" not in table.rules()["at"]


def test_new_rows_take_the_cut_of_the_fit_and_old_rules_have_none(nights):
    rules = as_table(nights).rules()
    for new in (["00:30", "23:30"], [time(0, 30), time(23, 30)]):
        table = as_table({"at": new})
        assert table.with_rules(rules).numbers("at").values.tolist() == [24.5, 23.5]
        old = table.with_rules({"at": {"kind": "date", "form": "time"}})
        assert old.numbers("at").values.tolist() == [0.5, 23.5]
    assert as_table(nights).show("at", 24.5) == "00:30:00"


def test_fills_and_samples_are_clock_times(nights, tmp_path):
    Mixture(2).fit(nights).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert np.abs(from_midnight(model.impute(nights)["at"].gather([0, 2]))).max() < 0.5
    drawn = from_midnight(model.sample(2000)[0].filter(pl.col("spend") < 13)["at"])
    assert np.quantile(drawn, [0.16, 0.84]) == pytest.approx([-0.7, 0.7], abs=0.2)


def test_the_commands_show_clock_times(nights, run):
    nights.write_parquet("nights.parquet")
    assert re.search(r"2[12]:\d\d:00 to (09|10):\d\d:00", run("inspect nights.parquet"))
    run("fit nights.parquet -k 2 -o fit")
    limits = pl.read_csv("fit/imputations.csv").row(0, named=True)
    assert from_midnight([limits["lower"], limits["upper"]]) == pytest.approx([-1.4, 1.4], abs=0.5)


def test_reported_clock_times(shared):
    table = read_table(shared / "reported" / "clock_times.csv")
    model = Mixture(ignore=["truth"]).fit(table)
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(table.numbers("truth").values, model.labels_) > 0.9
