"""Columns that depend on others, and the structure of questionnaires."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import bernoulli

from mixtura import Mixture, load, read_table
from mixtura.analysis.agreement import adjusted_rand
from mixtura.columns.inspection import inspect_columns
from mixtura.columns.roles import Roles
from mixtura.table import as_table

N = 300
REPORTED = {
    "qualtrics_numbers": [
        "StartDate",
        "EndDate",
        "Progress",
        "Duration (in seconds)",
        "ResponseId",
    ],
    **{name: [] for name in ("spss_file", "money_and_units", "below_lod", "race_times")},
    **{name: [] for name in ("multi_codes", "select_all_cell", "tick_or_blank", "codes_999")},
    **{name: [] for name in ("zip_codes", "price_index", "empty_rows", "skip_blank")},
    "subtotals": ["store"],
    "twin_with_hole": ["region_code"],
    "city_and_country": ["country"],
    "value_and_band": ["tenure_band"],
    "one_hot_holes": [*(f"region_{x}" for x in "ensw"), *(f"plan_{x}" for x in "abc")],
    "positive_holes": [],
}


def reported(shared, name):
    table = read_table(next((shared / "reported").glob(f"{name}.*")))
    return Mixture(ignore="truth").fit(table), table


@pytest.mark.parametrize("name", REPORTED)
def test_reported_tables(shared, name):
    model, table = reported(shared, name)
    truth = table.numbers("truth").values
    assert model.n_clusters_ == 3 and list(model.left_out_) == [*REPORTED[name], "truth"]
    assert adjusted_rand(truth[truth >= 0].astype(int), model.labels_[truth >= 0]) >= 0.9
    assert model.fitted_.summary.total_weight == (truth >= 0).sum()
    assert len(model.labels_) == {"qualtrics_numbers": 200, "subtotals": 311}.get(name, 300)


def test_fills_and_draws_are_valid(shared):
    model, _ = reported(shared, "positive_holes")
    for table in (model.impute(), *model.impute_multiple(n_draws=3)):
        assert table["dose"].min() > 0 and table["percent"].is_between(0, 100).all()
        assert (table["dose"].round(2) == table["dose"]).all()
    for fill in model.imputation().fills.values():
        assert ((fill.lower >= 0) & (fill.lower <= fill.values) & (fill.values <= fill.upper)).all()
        assert fill.upper.max() <= 100
    model, _ = reported(shared, "one_hot_holes")
    for table in (model.impute(), *model.impute_multiple(n_draws=3)):
        flags = table.select("^region_.*$").to_numpy()
        assert np.isin(flags, (0, 1)).all() and (flags.sum(axis=1) == 1).all()


@pytest.fixture
def base():
    rng = np.random.default_rng(0)
    return pl.DataFrame(rng.normal(20, 3, (N, 3)).round(1), ["a", "b", "c"], orient="row")


def hide(frame, **rows):
    return frame.with_columns(frame[name].clone().scatter(own, None) for name, own in rows.items())


def understood(frame):
    views, notices = inspect_columns(as_table(frame), Roles({}, {}))
    return {v.name: v.left_out.kind for v in views if v.left_out}, [each.kind for each in notices]


def test_a_ratio_a_sum_with_slips_and_a_mere_correlation(base):
    frame = base.with_columns(ratio=(pl.col("a") / pl.col("b")).round(3))
    assert understood(frame)[0] == {"ratio": "product"}
    filled = Mixture(1).fit(holed := hide(frame, a=[0], ratio=[1])).impute(holed)
    assert filled.equals(frame)
    total = (base["a"] + base["c"]).scatter([5, 9], [400, 3])
    assert understood(base.with_columns(total=total))[0] == {"total": "combination"}
    noisy = pl.col("a") + np.random.default_rng(1).normal(0, 0.4, N).round(1)
    assert understood(base.with_columns(again=noisy))[0] == {}


def test_a_band_bounds_its_value_but_a_group_is_no_band(base):
    band = np.array(["low", "mid", "top"])[np.digitize(base["a"], [18, 22])]
    holed = hide(base.with_columns(band=band), a=range(30), band=range(30, 40))
    model = Mixture(1).fit(holed)
    for filled in (model.impute(), *model.impute_multiple(n_draws=2)):
        assert filled["band"].to_list() == band.tolist()
        assert (np.digitize(filled["a"], [18, 22]) == np.digitize(base["a"], [18, 22])).all()
    group = np.arange(N) % 2
    apart = base.with_columns(a=pl.col("a") + 40 * group, g=np.array(["x", "y"])[group])
    assert understood(apart)[0] == {}


def test_a_city_is_filled_from_its_country(base):
    city = np.random.default_rng(0).integers(6, size=N)
    frame = base.with_columns(
        city=np.array(list("ABCDEF"))[city], country=np.array(["FR", "IT"])[city // 3]
    )
    model = Mixture(1).fit(hide(frame, city=range(20), country=range(15, 30)))
    for filled in (model.impute(), *model.impute_multiple(n_draws=2)):
        assert (filled["city"].is_in(list("ABC")) == (filled["country"] == "FR")).all()
    many = np.arange(N) % 60
    fine = base.with_columns(
        city=np.array([f"c{i}" for i in many]), country=np.array(["FR", "IT"])[many % 2]
    )
    assert understood(fine)[0] == {"city": "finer"}


def test_questions_that_were_not_asked(base, tmp_path):
    rng = np.random.default_rng(1)
    smokes = rng.random(N) < 0.4
    frame = base.with_columns(
        smokes=np.where(smokes, "Yes", "No"),
        per_day=pl.Series(np.where(smokes, rng.poisson(12, N), np.nan), nan_to_null=True),
        brand=np.where(smokes, rng.choice(["Ace", "Bay"], N), "Not asked"),
    )
    smoker, other = int(smokes.argmax()), int(smokes.argmin())
    holed = hide(frame, per_day=[smoker], brand=[smoker, other])
    model = Mixture().fit(holed)
    model.save(tmp_path / "model.json")
    assert model.n_clusters_ == 1
    for filled in (model.impute(holed), load(tmp_path / "model.json").impute(holed)):
        assert (filled["per_day"].is_null().to_numpy() == ~smokes).all()
        assert ((filled["brand"] == "Not asked").to_numpy() == ~smokes).all()
    assert model.impute(hide(frame, smokes=[smoker]))["smokes"][smoker] == "Yes"
    at_random = frame.with_columns(pl.col("per_day", "brand").shuffle(0))
    assert understood(at_random)[1] == []


def test_ticks_and_constants(base):
    ticks = np.random.default_rng(0).random((2, N)) < 0.3
    frame = base.with_columns(
        bus=pl.Series(np.where(ticks[0], "Bus", "")), car=pl.Series(np.where(ticks[1], 1, np.nan))
    )
    assert understood(frame) == ({}, ["ticks"])
    assert Mixture(1).fit(frame).imputation().n_cells == 0
    constant = hide(base.with_columns(site=pl.lit("north"), year=2020), site=range(20), year=[3])
    assert understood(constant) == ({"site": "constant", "year": "constant"}, [])


def test_indicators_without_their_first_level_and_mere_flags(base, tmp_path):
    level = np.random.default_rng(0).integers(4, size=N)
    frame = base.with_columns(**{f"area_{k}": level == k for k in (1, 2, 3)})
    model = Mixture(1).fit(frame)
    assert model.parameters_.filter(column="area")["level"].to_list() == ["1", "2", "3", "other"]
    model.save(tmp_path / "model.json")
    filled = load(tmp_path / "model.json").impute(hide(frame, area_1=np.flatnonzero(level == 2)))
    assert filled.equals(frame)
    flags = np.random.default_rng(0).integers(2, size=(3, N))
    assert understood(base.with_columns(**{f"q_{k}": flags[k] for k in range(3)})) == ({}, [])


def test_projects_have_dates_and_progress_of_their_own(base):
    frame = base.rename({"a": "Progress", "b": "Duration", "c": "Status"})
    assert understood(frame)[0] == {}


def test_a_firm_called_total_is_fitted(base):
    firms = pl.Series(["Shell", "Total", "BP"] * (N // 3))
    assert understood(base.with_columns(firm=firms))[1] == []


def test_choices_are_independent_answers():
    rng, answers = np.random.default_rng(0), np.array(list("ABCDEF"))
    chosen = rng.random((N, 6)) < [0.9, 0.6, 0.5, 0.3, 0.2, 0.5]
    chosen = chosen[chosen.any(axis=1)]
    frame = pl.DataFrame({"uses": ["; ".join(rng.permutation(answers[row])) for row in chosen]})
    model = Mixture(1).fit(frame)
    assert model.families_ == {"uses": "choices"}
    np.testing.assert_allclose(model.parameters_["value"][1:], chosen.mean(axis=0))
    expected = bernoulli.logpmf(chosen, chosen.mean(axis=0)).sum(axis=1)
    np.testing.assert_allclose(model.score_samples(frame), expected)
    assert model.impute({"uses": [None, "B"]})["uses"][0].startswith("A; B")
