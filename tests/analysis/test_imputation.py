import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import MIXED_FAMILIES, blobs, fit_from, mixed, parameter

import mixtura
from mixtura import InputError, Mixture
from mixtura.analysis.imputation import has_incomplete
from mixtura.table import Numbers, as_table


def hide(frame, **rows):
    return frame.with_columns(frame[name].clone().scatter(own, None) for name, own in rows.items())


@pytest.fixture(scope="module")
def birds(penguins):
    frame = pd.read_csv(penguins)
    return frame, Mixture(3, covariance="EEE", n_init=2).fit(frame)


def test_holes_case(shared):
    given, answers = (
        pl.read_csv(shared / f"cases/{name}.csv").drop("truth", strict=False).to_numpy()
        for name in ("holes", "holes_answers")
    )
    errors = (mixtura.MixtureImputer().fit_transform(given) - answers)[np.isnan(given)]
    assert np.sqrt(np.mean(errors**2)) <= 0.90


def test_detection_limit_case(shared):
    path = shared / "cases/detection_limit.csv"
    model = Mixture(range(1, 4), ignore="truth").fit(path)
    assert 0.43 <= parameter(model, "lead", "mean").min() <= 0.52
    assert 44.2 <= parameter(model, "nitrate", "mean").max() <= 47.5
    means = model.impute().group_by("truth").mean()
    assert 0.43 <= means["lead"].min() <= 0.52
    assert 44.2 <= means["nitrate"].max() <= 47.5
    fills = model.imputation().fills
    assert (len(fills["lead"].rows), len(fills["nitrate"].rows)) == (125, 47)
    assert fills["lead"].upper.max() < 0.5
    assert fills["nitrate"].lower.min() > 50


def test_cell_intervals_cover():
    rng = np.random.default_rng(0)
    X, truth = blobs(rng, 3000, 3, 2, spread=3)
    extra = {
        "lognormal": np.exp(rng.normal(truth)),
        "negative_binomial": rng.negative_binomial(4, 4 / (24 + 20 * truth)),
        "weibull": rng.weibull(1.5, 3000) * (1 + truth),
        "zero_inflated": np.exp(rng.normal(truth)) * (rng.random(3000) < 0.6),
    }
    whole = pl.DataFrame(X, schema=["a", "b", "c"]).with_columns(**extra)
    given = hide(whole, **{name: rng.permutation(3000)[:900] for name in whole.columns})
    families = dict.fromkeys("abc", "gaussian") | {name: name for name in extra}
    fills = fit_from(truth, given, "VVV", families).imputation().fills
    assert list(fills) == whole.columns
    for name, fill in fills.items():
        hidden = whole[name].to_numpy()[fill.rows]
        assert 0.92 <= np.mean((fill.lower <= hidden) & (hidden <= fill.upper)) <= 0.98, name


def check_completion(table, filled, families):
    """Observed cells are as they were, and the others lie within what their cells allowed."""
    for name, family in families.items():
        read = "categories" if family == "categorical" else "numbers"
        old, new = (getattr(as_table(each), read)(name) for each in (table, filled))
        assert not new.incomplete.any()
        assert filled[name].filter(~old.incomplete).equals(table[name].filter(~old.incomplete))
        if not isinstance(old, Numbers):
            pairs = zip(table[name], filled[name], strict=True)
            assert all(cell is None or value in cell for cell, value in pairs)
        elif old.bounds is not None:
            assert not ((new.values < old.bounds[:, 0]) | (new.values > old.bounds[:, 1])).any()
        if family in ("poisson", "negative_binomial"):
            assert filled[name].str.contains(r"^\d+$").all()


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from(["VVI", "VVV"]))
def test_every_cell_is_filled_within_its_limits(seed, covariance):
    table, truth = mixed(np.random.default_rng(seed), 80)
    model = fit_from(truth, table, covariance, MIXED_FAMILIES, max_iter=5)
    for filled in model.impute(table), model.impute_multiple(table, 1)[0]:
        check_completion(table, filled, MIXED_FAMILIES)


def test_every_family_of_the_simulated_table(shared):
    frame = pl.read_csv(shared / "data/simulated_data.csv", infer_schema=False).head(60)
    frame = hide(frame.drop("z_class", "FunctionalSharedAlpha1"), Functional1=[3], Rank1=[4])
    model = Mixture(2, families={"Weibull1": "weibull"}, n_init=1, max_iter=5).fit(frame)
    assert {"curve", "ranking", "weibull"} <= set(model.families_.values())
    for filled in model.impute(), model.impute_multiple(n_draws=1)[0]:
        assert not has_incomplete(model._read(filled))
        assert sorted(filled["Rank1"][4].split(", ")) == ["1", "2", "3", "4"]
    assert all(model.explain().profiles.traits)
    assert np.isfinite(model.project().coordinates).all()


def test_the_callers_frame_comes_back(birds):
    frame, model = birds
    frame = frame.set_axis(frame.index + 100)
    before, filled = frame.copy(), model.impute(frame)
    assert frame.equals(before)
    assert not filled.isna().any().any()
    pd.testing.assert_frame_equal(filled.mask(frame.isna()), frame)
    for other in pl.from_pandas(frame), pa.Table.from_pandas(frame, preserve_index=False):
        result = model.impute(other)
        assert type(result) is type(other)
        assert np.array_equal(result["bill_depth_mm"], filled["bill_depth_mm"])
    assert model.impute().equals(filled.reset_index(drop=True))


def test_a_saved_model_and_any_thread_count_give_the_same_answer(tmp_path):
    X, truth = blobs(np.random.default_rng(0), 20_000, 3, 2, holes=0.3)
    model = fit_from(truth, X, "VVV", max_iter=3, n_jobs=1)
    lines, (draw,) = model.imputation(X).frame(), model.impute_multiple(X, 1)
    model.save(tmp_path / "model.json")
    assert mixtura.load(tmp_path / "model.json").imputation(X).frame().equals(lines)
    assert model.set_params(n_jobs=2).imputation(X).frame().equals(lines)
    assert np.array_equal(model.impute_multiple(X, 1)[0], draw)
    assert np.array_equal(lines["row"], np.nonzero(np.isnan(X))[0] + 1)


def test_cells_that_the_model_rejects_stay(birds):
    frame, model = birds
    rows = frame.iloc[:2].assign(island=["Atlantis", None])
    with pytest.warns(UserWarning, match="Atlantis"):
        result = model.imputation(rows)
    assert result.table.native()["island"].tolist() == ["Atlantis", "Dream"]
    assert result.probabilities()["row"].unique().to_list() == [2]


def test_a_complete_table_has_nothing_to_fill(birds):
    frame, model = birds
    result = model.imputation(frame.dropna())
    assert has_incomplete(model._read(frame))
    assert not has_incomplete(result.reading)
    assert result.table.native().equals(frame.dropna())
    assert result.frame().shape == (0, 6)


def test_whole_numbers_stay_whole_and_keep_their_sign(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    amounts = np.rint(5 + 3 * x + rng.normal(size=200))
    frame = pl.DataFrame({"x": x, "stock": amounts.clip(0), "balance": amounts - 5})
    Mixture(1, families="gaussian", covariance="VVV").fit(frame).save(tmp_path / "model.json")
    rows = {"x": [-4, 3, -3, 0], "stock": [None, "<3", ">7.5", "[2.2:2.8]"], "balance": [None] * 4}
    fills = mixtura.load(tmp_path / "model.json").imputation(rows).fills
    assert fills["stock"].values[:3].tolist() == [0, 2, 8]
    assert fills["stock"].lower[0] == 0
    assert 2.2 < fills["stock"].values[3] < 2.8
    assert fills["balance"].values[0] == round(fills["balance"].values[0]) < -5


def test_an_interval_that_leaves_one_count_is_filled():
    counts = [*map(str, np.random.default_rng(0).poisson(3, 50)), "<1"]
    model = Mixture(1, families="poisson").fit({"visits": counts})
    assert model.imputation().frame().rows() == [(51, "visits", "0", 0, 0, None)]


def test_dates_are_filled_as_dates():
    rng = np.random.default_rng(0)
    days = rng.normal(0, 30, 100).round()
    dates = [datetime.date(2024, 6, 1) + datetime.timedelta(day) for day in days]
    frame = pl.DataFrame({"seen": dates, "x": days + rng.normal(0, 2, 100)})
    result = Mixture(1, covariance="VVV").fit(hide(frame, seen=[0], x=[1])).imputation()
    filled = result.table.native()["seen"][0]
    assert abs((filled - dates[0]).days) < 6
    line = result.frame().row(0, named=True)
    assert line["lower"] < line["value"] == filled.isoformat() < line["upper"]


def test_an_absurd_cell_does_not_carry_its_row_away(birds):
    frame, model = birds
    row = frame.iloc[:1].assign(bill_length_mm=99999.0, body_mass_g=np.nan)
    filled = model.impute(row)
    assert filled["bill_length_mm"][0] == 99999
    assert (
        filled["body_mass_g"][0]
        == model.impute(row.assign(bill_length_mm=np.nan))["body_mass_g"][0]
    )


def test_left_out_columns_are_filled_where_the_others_settle_them():
    rng = np.random.default_rng(0)
    goods, services, other = rng.normal(50, 9, (3, 200)).round(2)
    whole = pl.DataFrame({"goods": goods, "services": services, "other": other}).with_columns(
        total=(goods + services).round(2),
        site=pl.lit("north"),
        colour=rng.choice(["red", "blue"], 200),
        remark=pl.Series(["late"] * 20 + [None] * 180),
    )
    whole = whole.with_columns(code=pl.col("colour").str.head(1))
    given = hide(whole, total=[0, 2], goods=[1, 2], site=[3], colour=[4], code=[4])
    model = Mixture(1).fit(given)
    assert set(model.left_out_) == {"total", "site", "remark", "code"}
    result = model.imputation()
    filled = result.table.native()
    assert filled[[0, 1, 3]].equals(whole[[0, 1, 3]])
    assert filled["total"][2] == pytest.approx(filled["goods"][2] + services[2], abs=0.006)
    assert filled["code"][4] == filled["colour"][4][0]
    assert result.unfilled() == {"remark": 180}
    assert '"remark"' in result.findings()[0].worded()


def test_a_score_follows_from_its_total():
    whole = pl.DataFrame(np.random.default_rng(0).integers(1, 6, (200, 3)), schema=["a", "b", "c"])
    whole = whole.with_columns(total=pl.sum_horizontal("a", "b", "c"))
    result = Mixture(1).fit(hide(whole, a=[0, 1], total=[1])).imputation()
    filled = result.table.native()
    assert filled[0].equals(whole[0])
    assert filled["total"][1] == sum(filled.row(1)[:3])
    assert result.frame().row(0) == (1, "a", str(whole["a"][0]), None, None, 1)


def test_a_ranking_with_one_place_open_is_filled():
    cells = ["a,b,c,d"] * 20 + ["b,a,c,d", "a,b,d,c"] * 5 + ["c,a,?,b"]
    assert Mixture(1, families="ranking").fit({"x": cells}).impute()["x"][-1] == "c,a,d,b"


@pytest.mark.parametrize("saved", [False, True])
def test_multiple_imputations_carry_the_doubt_of_the_parameters(saved, tmp_path):
    """The mean of many cells drawn from a model of 25 rows varies as that model's mean does."""
    seen = np.random.default_rng(0).normal(size=(25, 1))
    model = Mixture(1, families="gaussian").fit(seen)
    model.save(tmp_path / "model.json")
    model = mixtura.load(tmp_path / "model.json") if saved else model
    means = np.mean(model.impute_multiple(np.full((2000, 1), np.nan), 100), axis=(1, 2))
    assert means.std() == pytest.approx(seen.std() / 5, rel=0.25)


@pytest.mark.parametrize("level", [0, 1.0, 95, "high", np.nan])
def test_a_bad_level_is_refused(birds, level):
    with pytest.raises(InputError, match="between 0 and 1"):
        birds[1].imputation(level=level)
