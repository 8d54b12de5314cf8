"""Real values, rows and columns that look like a trouble, each beside the trouble itself."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixtura import InputError, Mixture, MixtureImputer, read_table
from mixtura.analysis.agreement import adjusted_rand
from mixtura.columns.inspection import inspect_columns
from mixtura.columns.roles import Roles
from mixtura.table import as_table

SEEDS = st.integers(0, 2**31)


def reading(data):
    """The kinds of reason by column, and the kinds of notice."""
    views, notices = inspect_columns(as_table(data), Roles({}, {}))
    return {v.name: v.left_out.kind for v in views if v.left_out}, [n.kind for n in notices]


def with_holes(frame, rng, share=0.2):
    return frame.with_columns(
        column.clone().scatter(np.flatnonzero(rng.random(len(frame)) < share), None)
        for column in frame
    )


def noise(rng, n):
    return {name: rng.normal(50, 10, n).round(1) for name in "uvw"}


def written(tmp_path, lines):
    (tmp_path / "t.csv").write_text("\n".join(",".join(map(str, line)) for line in lines))
    return read_table(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "name", ["invoices", "salaries", "plan_price", "pain_none", "tickets", "indicators_holes"]
)
def test_reported_tables_keep_their_columns_and_cells(shared, name):
    frame = pl.read_csv(shared / f"reported/{name}.csv", infer_schema=False)
    model = Mixture(ignore="truth").fit(shared / f"reported/{name}.csv")
    assert set(model.left_out_) - {"truth"} <= set(frame.select("^season_.*$").columns)
    assert model.n_clusters_ == 2
    assert adjusted_rand(frame["truth"], model.labels_) >= 0.9
    filled = model.imputation().table.original()
    for column in frame.drop("dose", strict=False):
        assert (filled[column.name] == column).all()


def test_reported_rows_and_headers(shared):
    assert reading(shared / "reported/total_loss.csv") == ({}, [])
    table = read_table(shared / "reported/years_header.csv")
    assert (table.n_rows, table.names[1]) == (60, "2015")


@pytest.mark.parametrize(
    ("path", "left_out"),
    [
        ("ordinary/MASS__Sitka", {"rownames", "tree"}),
        ("ordinary/HistData__Guerry", {"rownames", "dept", "Department"}),
        ("ordinary/crimedatasets__UScrimerates_tbl_df", {"rownames", "year"}),
        ("corpus/ftir_liver_cells", set()),
        ("corpus/cars_1993", {"Price"}),
    ],
)
def test_real_tables(shared, path, left_out):
    table = read_table(shared / f"{path}.csv.gz")
    views, _ = inspect_columns(table, Roles({}, {}))
    assert table.named and not any(view.fault for view in views)
    assert {view.name for view in views if view.left_out} == left_out


@pytest.mark.parametrize(
    "path", ["corpus/vehicle_silhouettes", "corpus/dry_bean", "ordinary/ISLR__OJ"]
)
def test_fills_of_real_tables_stay_in_range_and_in_their_intervals(shared, path):
    whole = read_table(shared / f"{path}.csv.gz").native().drop("truth", strict=False)
    holed = with_holes(whole, np.random.default_rng(0))
    model = Mixture(2, covariance="EEE").fit(holed)
    for name, fill in model.imputation().fills.items():
        if fill.numeric:
            truth, reach = whole[name].to_numpy(), whole[name].max() - whole[name].min()
            assert (
                truth.min() - reach < fill.values.min() <= fill.values.max() < truth.max() + reach
            )
            narrow = fill.upper - fill.lower < 1e-3 * reach
            wrong = np.abs(fill.values - truth[fill.rows])[narrow] >= 0.01 * reach
            # A 95% interval may hold nothing but a spike. Any other narrow one is a deduction.
            spiked = model.families_.get(name) in ("zero_inflated", "spiked")
            assert wrong.sum() <= 0.05 * len(wrong) * spiked


@given(SEEDS)
def test_holes_create_no_relation(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.integers(40, 400), rng.integers(4, 25)
    size = rng.lognormal(0, 0.3, (n, 1))
    shapes = np.rint(size ** rng.uniform(0.5, 2, d) * rng.lognormal(4.5, 0.03, (n, d)))
    counts = rng.poisson(0.1, (n, d))
    spectra = (rng.normal(size=(n, 5)) @ np.cos(np.outer(range(5), range(d)) / 30)).round(4)
    for values in (shapes, counts, spectra):
        kinds = reading(with_holes(pl.DataFrame(values), rng, rng.uniform(0, 0.3)))[0].values()
        assert set(kinds) <= {"constant"}


@given(SEEDS)
def test_a_relation_among_holes_names_just_its_columns(seed):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(600, 1))
    frame = pl.DataFrame((50 + 5 * (shared + rng.normal(size=(600, 7)))).round(2), list("abcdefg"))
    frame = frame.with_columns(
        score=(0.3 * pl.col("b") + 0.7 * pl.col("e")).round(2),
        ratio=(pl.col("c") / pl.col("f")).round(4),
    )
    views, _ = inspect_columns(as_table(with_holes(frame, rng, 0.15)), Roles({}, {}))
    found = {view.name: view.left_out.others for view in views if view.left_out}
    assert found == {"score": ("b", "e"), "ratio": ("c", "f")}


def test_a_stored_relation_is_not_applied_to_rows_that_break_it():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(noise(rng, 300)).with_columns(total=pl.col("u") + pl.col("v"))
    imputer = MixtureImputer(n_clusters=1).fit(frame)
    hole = frame["u"].clone().scatter(0, None)
    assert imputer.transform(frame.with_columns(hole))["u"][0] == frame["u"][0]
    taxed = frame.with_columns(hole, total=10 * pl.col("total"))
    assert 20 < imputer.transform(taxed)["u"][0] < 80


@given(SEEDS)
def test_amounts_and_ranks_stay_and_keys_go(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(60, 300)
    frame = pl.DataFrame({"line": np.arange(n), **noise(rng, n)}).with_columns(
        salary=rng.integers(120_000, 160_000, n),
        price=rng.integers(100_000, 999_999, n),
        wealth=(pl.col("u") + rng.normal(0, 5, n)).rank("ordinal"),
        **{"lines of code": np.rint(rng.lognormal(5, 0.5, n))},
        order_no=rng.choice(900_000, n, replace=False) + 100_000,
    )
    assert set(reading(frame)[0]) == {"line", "order_no"}


@given(SEEDS)
def test_a_subjects_number_goes_and_what_is_known_of_the_subject_stays(seed):
    rng, (subject, week) = np.random.default_rng(seed), np.divmod(np.arange(60 * 14), 14)
    frame = pl.DataFrame(noise(rng, len(week))).with_columns(
        plant=subject + 1,
        week=week,
        treatment=np.where(subject < 25, "ozone", "control"),
        age=rng.integers(20, 60, 60)[subject],
        size=rng.normal(0, 3, 60)[subject] + 0.2 * week + rng.normal(size=len(week)),
    )
    assert reading(frame)[0] == {"plant": "identifier"}


def test_the_order_of_the_rows_changes_no_reading():
    rng = np.random.default_rng(0)
    smokes = rng.random(400) < 0.4
    frame = pl.DataFrame(noise(rng, 400)).with_columns(
        smoker=pl.Series(smokes * 1.0).scatter(range(35), None),
        per_day=pl.Series(np.where(smokes, rng.poisson(12, 400), np.nan), nan_to_null=True),
        place=pl.col("u").rank("ordinal") + 1000,
        total=pl.col("v") + pl.col("w"),
    )
    expected = {"place": "row_numbers", "total": "combination"}, ["follow_ups"]
    for rows in (frame, frame.reverse(), frame.sort("smoker"), frame.sort("u")):
        assert reading(rows) == expected
    filled = Mixture(1).fit(frame).impute(frame)
    assert filled.filter(pl.col("smoker") == 0)["per_day"].count() == 0


@pytest.mark.parametrize("n_customers", [5000, 10_001])
def test_a_panel_is_read_alike_by_wave_and_by_customer(n_customers):
    customers = np.tile([f"C{i}" for i in range(n_customers)], 8)
    spend = np.random.default_rng(0).normal(size=len(customers))
    frame = pl.DataFrame({"customer": customers, "spend": spend})
    by_wave, by_customer = (Mixture(1).fit(rows) for rows in (frame, frame.sort("customer")))
    assert by_wave.left_out_ == by_customer.left_out_
    assert by_wave.log_likelihood_ == pytest.approx(by_customer.log_likelihood_)
    if n_customers > 10_000:
        with pytest.raises(InputError, match="10,000 levels"):
            Mixture(1, families={"customer": "categorical"}).fit(frame)


def test_a_code_needs_the_evidence_of_its_column_or_of_others():
    rng = np.random.default_rng(0)
    tiers, zones = rng.choice([5, 10, 25, 99], 200), rng.choice([-9, 0, 1, 2], 200)
    items = rng.choice([-9, 1, 2, 3, 4], (2, 200))
    for cells, missing in (
        ({"price": tiers, "zone": zones}, [False, False]),
        ({"q1": items[0], "q2": items[1]}, [True, True]),
        ({"age": np.where(zones < 0, -9, rng.integers(18, 80, 200))}, [True]),
    ):
        table = as_table(pl.DataFrame(cells))
        assert [table.numbers(name).missing.any() for name in table.names] == missing
        assert {n.kind for n in table.findings()} == {
            "code_as_missing" if missing[0] else "suspect"
        }


def test_words_that_are_answers_stay_though_numbers_use_them_for_holes(tmp_path):
    rows = [("None", "NA", "-", "None", "NA", "-"), ("Basic", "EU", "+", 1, 2, 3)] * 9
    table = written(tmp_path, [list("abcxyz"), *rows, ("Full", "APAC", "+", 4, 5, 6)])
    assert not any(table.categories(name).missing.any() for name in "abc")
    assert all(table.numbers(name).missing.sum() == 9 for name in "xyz")


def test_a_word_among_a_few_numbers_is_a_level_and_among_measurements_a_fault(tmp_path):
    rows = [(4 + i % 3, i * 1.5) for i in range(40)]
    table = written(tmp_path, [("cylinders", "power"), *rows, ("rotary", "high")])
    assert table.categories("cylinders").levels == ("4", "5", "6", "rotary")
    with pytest.raises(InputError, match='"high" is not a number'):
        table.numbers("power")


@pytest.mark.parametrize(
    "names", [[2019, 2020], [900, 850, 800, 750, 700], [1, 3, 4, 9, 12, 30, 31]]
)
def test_columns_named_by_numbers_among_their_values(tmp_path, names):
    rows = np.random.default_rng(0).integers(0, 2 * max(names), (30, len(names))).tolist()
    assert written(tmp_path, [names, *rows]).names == tuple(map(str, names))
    assert written(tmp_path, rows).n_rows == 30


def test_first_and_last_rows_that_look_like_units_and_summaries(tmp_path):
    rows = [(i, ("Good", "Poor")[i % 2], 3.5 + i, 7.25 * i) for i in range(1, 31)]
    header = ("id", "rating", "lead", "zinc")
    assert written(tmp_path, [header, (0, "Fair", "<LOD", "<LOD"), *rows]).n_rows == 31
    assert written(tmp_path, [header, *rows, (31, "Average", 2.5, 1)]).n_rows == 31
    assert written(tmp_path, [header, *rows, ("", "Average", 19, 112.4)]).n_rows == 30


def test_zeros_and_constants_with_holes_are_taken_as_they_are():
    rng = np.random.default_rng(0)
    works = rng.random(300) < 0.5
    frame = pl.DataFrame(noise(rng, 300)).with_columns(
        works=works, hours=works * rng.integers(5, 60, 300), study=1, site=pl.lit("Y")
    )
    holed = with_holes(frame, rng, 0.3)
    assert reading(holed) == ({"study": "constant", "site": "constant"}, [])


@given(SEEDS)
def test_a_long_tail_is_fitted_and_a_wild_value_is_not(seed):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame({"height": rng.normal(170, 9, 300), "wealth": rng.pareto(0.8, 300)})
    assert Mixture(1).fit(frame).fitted_.summary.total_weight == 300
    spoiled = frame.with_columns(frame["height"].scatter(7, 1700))
    assert Mixture(1).fit(spoiled).fitted_.summary.total_weight == 299


def test_a_far_cell_carries_no_fill_out_of_its_columns_range():
    rng = np.random.default_rng(0)
    dose = rng.lognormal(0, 0.5, 300)
    frame = pl.DataFrame({"dose": dose, "level": dose**3 * rng.lognormal(0, 0.3, 300)})
    model = Mixture(1, families="lognormal", covariance="VVV").fit(frame)
    new, most = pl.DataFrame({"dose": [60.0], "level": [np.nan]}), frame["level"].max()
    assert model.impute(new)["level"][0] == most
    assert all(
        most < rows["level"][0] < 1.5 * most for rows in model.impute_multiple(new, n_draws=3)
    )
