"""Cells that are easily read wrongly, each beside the case that looks the same and is not."""

import datetime as dt
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter
import xlwt
from pyarrow import parquet

from mixtura import InputError, Mixture, read_table
from mixtura.table import as_table, write_csv
from mixtura.table.markers import listed_markers

NEAR = [10.5, 11.2, 9.8, 20.1, 19.4, 21.0]


def values(table, name="v"):
    return table.numbers(name).values.tolist()


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        ([*NEAR, -999, -999], ["-999"]),
        ([1, 2, 3, 4, 5, 2, 98, 99, 99], ["98", "99"]),
        ([0, 250, 4800, 9100, 30, -99, -99], ["-99"]),
        ([*NEAR, 999], None),
        ([120, 450, 700, 830, 310, 999, 999], None),
        ([199, 249, 299, 199, 249, 999, 999], None),
        ([18, 35, 50, 64, 80, 99, 99], None),
        ([-120, -40, 15, 60, 3, -99, -99], None),
    ],
)
def test_codes_for_missing_cells(column, cells, codes):
    for table in (column(cells), as_table({"v": cells})):
        assert table.rules(["v"])["v"].get("missing") == codes
        assert table.numbers("v").missing.sum() == sum(str(c) in (codes or ()) for c in cells)
        assert [each.kind for each in table.findings(["v"])] == ["code_as_missing"] * bool(codes)
    assert not column(cells, missing=[]).numbers("v").missing.any()
    assert not read_table({"v": cells}, missing=[]).numbers("v").missing.any()


def test_a_code_is_filled_like_any_hole_and_means_the_same_in_new_rows():
    x = np.r_[np.random.default_rng(0).normal([10, 20] * 30).round(1), [-999] * 12]
    model = Mixture().fit({"x": x})
    assert model.impute()["x"][60:].is_between(8, 22).all()
    assert 8 < model.impute({"x": [-999]})["x"][0] < 22


def test_a_missing_mark_may_have_a_decimal_comma(read):
    assert listed_markers("NA,-999,0") == ["NA", "-999,0"]
    assert listed_markers("98,99") == ["98", "99"] and listed_markers("-9,5;0") == ["-9,5", "0"]
    table = read("v;w\n0,0;1\n-999,0;2\n1,5;3\n", missing=listed_markers("-999,0"))
    assert table.numbers("v").missing.tolist() == [False, True, False]


def test_accounting_format(column):
    assert values(column([" $-   ", " $(437.99)", "$1,200.50", "($3.00)"])) == [
        0,
        -437.99,
        1200.5,
        -3,
    ]
    assert column(["$5.10", "-", "$6.00"]).numbers("v").missing[1]


def test_words_for_a_limit_of_detection(column):
    table = column(["0.8", "<LOD", "2.5", "n.d.", "BDL", "ND", ">ULOQ"])
    bounds = table.numbers("v").bounds
    np.testing.assert_allclose(bounds[[1, 3, 4, 5, 6]], [[-np.inf, 0.8]] * 4 + [[2.5, np.inf]])
    again = column(["ND", "9.1"], rules=table.rules()).numbers("v")
    assert again.bounds[0, 1] == pytest.approx(0.8)
    assert column(["1999", "n.d.", "2004"]).numbers("v").missing[1]
    assert column(["0.8", "ND", "2.5"], missing="ND").numbers("v").missing[1]
    assert column(["ND", "SD", "MN"]).categories("v").levels == ("MN", "ND", "SD")


def test_minutes_beside_hours(column):
    table = column(["47:10", "1:02:33", "59:00"])
    assert values(table) == pytest.approx([2830 / 3600, 3753 / 3600, 59 / 60])
    assert table.filled({"v": ([0], [0.5])}).text(0, "v") == "30:00"
    assert values(column(["3:28.32", "4:05"])) == pytest.approx([208.32 / 3600, 245 / 3600])
    assert values(column(["09:30", "10:15:00", "11:00"])) == [9.5, 10.25, 11]


def test_lists_of_codes_and_decimal_commas(read):
    lists = ["1", "2", "1,3", "2,4", "3", "4", "1,2"] * 6
    assert read("x,v\n" + "".join(f'0.5,"{cell}"\n' for cell in lists)).kind("v") == "text"
    with pytest.raises(InputError, match="a number or a list of codes"):
        read("x;v\n" + "".join(f"a;{cell}\n" for cell in lists)).numbers("v")
    for numbers in (["1,3", "1,7", "2", "2,3"], ["1", "1,5", "2,5", "4,5", "5"], ["3,1", "2,2"]):
        table = read("x;v\n" + "".join(f"a;{cell}\n" for cell in numbers * 9))
        assert values(table)[1] == float(numbers[1].replace(",", "."))


def test_na_among_region_codes(shared, read):
    lines = (shared / "cases/labels.csv").read_text().splitlines()
    table = read("\n".join(line for line in lines if ",," not in line))
    assert "NA" in table.categories("region").levels
    assert not table.categories("region").missing.any()
    assert read("v,x\nYES,1\nNO,2\nNA,3\n").categories("v").missing[2]


def test_a_last_row_is_a_total_only_if_it_adds_up(read):
    rows = "firm,sales,staff\nShell,310.5,90\nBP,250.1,70\nEni,90.4,31\n"
    assert read(rows + "Total,200.3,101\n").n_rows == 4
    assert read(rows + "Total,651.0,191\n").n_rows == 3


def test_several_header_rows_and_a_named_one(read):
    text = (
        'age,Q1\nHow old?,1. How far do you agree?\n"{""a"":1}","{""b"":2}"\n' + "30,4\n41,2\n" * 5
    )
    assert read(text).names == ("age", "Q1") and read(text).lines[0] == 4
    assert read(text, header_row=2).names[0] == "How old?"
    assert read("a,b\n2020,2021\n1,2\n3,4\n", header_row=2).names == ("2020", "2021")
    with pytest.raises(InputError, match="no names on line 99"):
        read(text, header_row=99)


def test_two_digit_years_lie_together_and_are_named(column):
    born = column(["23/04/61", "03/04/55", "01/12/99", "05/06/03"])
    assert born.show("v", values(born)[0]) == "1961-04-23"
    assert any("1955 to 2003" in notice for notice in born.notices())
    new = column(["03/04/50"], rules=born.rules())
    assert new.show("v", values(new)[0]) == "1950-04-03"
    due = column(["23/04/27", "03/04/31"])
    assert due.show("v", values(due)[1]) == "2031-04-03"


def test_long_codes_stay_apart(column):
    codes = [100000000000000001 + i % 3 for i in range(30)]
    for table in (column(codes), as_table({"v": codes})):
        assert table.kind("v") != "number" and len(table.categories("v").levels) == 3
    frame = pl.DataFrame({"v": [*codes, codes[0], None], "x": np.arange(32) ** 0.5})
    assert Mixture(1).fit(frame).impute()["v"].to_list() == [*codes, codes[0], codes[0]]


def test_merged_cells_and_durations_in_xlsx(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet, hours = book.add_worksheet(), book.add_format({"num_format": "[h]:mm"})
        sheet.write_row(0, 0, ["site", "took", "note"])
        sheet.merge_range(1, 0, 4, 0, "north")
        sheet.merge_range(5, 0, 6, 0, "south")
        sheet.write_column(1, 1, np.array([25.5, 3, 4, 50, 6, 7]) / 24, hours)
        sheet.write(1, 2, "one")
    table = read_table(tmp_path / "t.xlsx")
    assert table.original()["site"].to_list() == ["north"] * 4 + ["south"] * 2
    assert values(table, "took") == pytest.approx([25.5, 3, 4, 50, 6, 7])
    assert table.categories("note").missing.sum() == 5


def test_xls_and_ods(tmp_path):
    from odf import opendocument, table, text

    book = xlwt.Workbook()
    sheet, clock = book.add_sheet("s"), xlwt.easyxf(num_format_str="hh:mm")
    document, grid = opendocument.OpenDocumentSpreadsheet(), table.Table(name="s")
    for i, row in enumerate([("é", "at"), (1.25, dt.time(8, 30)), (2.5, dt.time(17, 0))]):
        grid.addElement(line := table.TableRow())
        for j, cell in enumerate(row):
            sheet.write(i, j, cell, *[clock] * isinstance(cell, dt.time))
            kinds = {"valuetype": "string"}
            if isinstance(cell, float):
                kinds = {"valuetype": "float", "value": cell}
            elif isinstance(cell, dt.time):
                kinds = {"valuetype": "time", "timevalue": f"PT{cell:%HH%MM}00S"}
            line.addElement(made := table.TableCell(**kinds))
            made.addElement(text.P(text=str(cell)))
    document.spreadsheet.addElement(grid)
    document.save(tmp_path / "t.ods")
    book.save(tmp_path / "t.xls")
    for name in ("t.xls", "t.ods"):
        read = read_table(tmp_path / name)
        assert (values(read, "é"), values(read, "at")) == ([1.25, 2.5], [8.5, 17])


@pytest.mark.parametrize("kind", ["sav", "dta", "xport"])
def test_statistical_files(tmp_path, kind):
    frame = pd.DataFrame({"x": [1.5, 99, np.nan, 3], "g": [2.0, 1, 3, 1], "s": [1.0, 2, 4, 5]})
    labels = {"g": {1: "zero", 2: "some", 3: "all"}, "s": {1: "never", 5: "always"}}
    options = {
        "sav": {"variable_value_labels": labels, "missing_ranges": {"x": [99]}},
        "dta": {"variable_value_labels": labels},
    }
    getattr(pyreadstat, f"write_{kind}")(frame, str(tmp_path / "t"), **options.get(kind, {}))
    table = read_table(tmp_path / "t")
    assert table.numbers("x").missing.tolist() == [False, kind == "sav", True, False]
    assert values(table, "s") == [1, 2, 4, 5]
    if kind != "xport":
        assert table.categories("g").levels == ("zero", "some", "all") and table.ordered("g")
    (tmp_path / "cut").write_bytes((tmp_path / "t").read_bytes()[:150])
    with pytest.raises(InputError, match="damaged"):
        read_table(tmp_path / "cut")


@pytest.mark.parametrize("levels", [["mW", "MW"], ["1.1", "1.10"]])
def test_declared_levels_are_never_merged(levels):
    cells = pd.Categorical([*levels * 20, levels[1], None])
    frame = pd.DataFrame({"unit": cells, "x": np.sin(np.arange(42))})
    filled = Mixture(1).fit(frame).impute(frame)
    assert filled["unit"].tolist() == [*levels * 20, levels[1], levels[1]]


def test_what_pandas_and_pyarrow_write(tmp_path):
    frame = pd.DataFrame({"x": np.sin(np.arange(90)), "y": np.cos(np.arange(90) * 7)})
    frame.sample(40, random_state=0).to_parquet(tmp_path / "t")
    assert list(Mixture(1).fit(tmp_path / "t").left_out_) == ["__index_level_0__"]
    months = pd.period_range("2020-01", periods=3, freq="M")
    pd.DataFrame({"p": months, "i": pd.interval_range(0, 3)}).to_parquet(tmp_path / "t")
    table = read_table(tmp_path / "t")
    assert table.show("p", values(table, "p")[1]) == "2020-02-01"
    assert table.categories("i").levels == ("0 to 1", "1 to 2", "2 to 3")
    times = pa.array([0, 86_400 * 10**6, None], pa.timestamp("us", "+05:30"))
    amounts = pa.array(
        [decimal.Decimal("1.50"), None, decimal.Decimal("2.25")], pa.decimal256(50, 2)
    )
    parquet.write_table(arrow := pa.table({"t": times, "v": amounts}), tmp_path / "t")
    for table in (as_table(arrow), read_table(tmp_path / "t")):
        assert values(table, "t")[:2] == [0, 1] and values(table)[::2] == [1.5, 2.25]
    filled = as_table(arrow).filled({"t": ([2], [2.0]), "v": ([1], [7.5])}).native()
    assert filled.schema == arrow.schema and filled["v"][1].as_py() == decimal.Decimal("7.5")


def test_short_durations_and_fine_timestamps():
    rng = np.random.default_rng(0)
    took = pd.to_timedelta(rng.integers(100, 400, 60), unit="us")
    at = pd.to_datetime(1_700_000_000 * 10**9 + rng.integers(0, 10**13, 60))
    frame = pd.DataFrame({"took": took, "at": at})
    frame.iloc[0] = pd.NaT
    filled = Mixture(1).fit(frame).impute(frame)
    assert filled[1:].equals(frame[1:]) and took.min() < filled["took"][0] < took.max()


def test_columns_named_by_numbers_are_matched_by_name():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({2023: rng.normal([0, 9] * 40), 2024: rng.normal([9, 0] * 40)})
    model = Mixture(2).fit(frame)
    assert (model.predict(frame[[2024, 2023]]) == model.labels_).all()


def test_lone_signs_are_written_as_they_are(tmp_path):
    write_csv(pl.DataFrame({"v": ["-", "+", "++", "-A1", "+cmd"]}), tmp_path / "t")
    assert (tmp_path / "t").read_text().split()[1:] == ["-", "+", "++", "'-A1", "'+cmd"]


def test_too_many_levels_are_blamed_on_the_limit():
    rng = np.random.default_rng(0)
    levels = rng.permutation([f"k{i % 10_001}" for i in range(30_003)])
    frame = pl.DataFrame({"v": levels, "x": rng.normal(size=30_003)})
    assert "10,000 levels" in Mixture(1).fit(frame).left_out_["v"]
    with pytest.raises(InputError, match="10,000 levels"):
        Mixture(1, families={"v": "categorical"}).fit(frame)


def test_a_year_alone_is_an_interval_only_among_dates_that_begin_with_it(column):
    days = [dt.date(2015, 1, 20) + dt.timedelta(40 * n) for n in range(30)]
    table = column([*days, 2016])
    ends = table.numbers("v").bounds[-1]
    assert [table.show("v", end) for end in ends] == ["2016-01-01", "2016-12-31"]
    assert [notice.kind for notice in table.findings()] == ["year_alone"]
    assert Mixture(1).fit(table).imputation().table.text(30, "v").startswith("2016-")
    for cells in ([*days, 9999], [*(f"{day:%d/%m/%Y}" for day in days), 2012]):
        with pytest.raises(InputError, match="not a date"):
            column(cells).numbers("v")


def test_seconds_may_lack_their_zero_by_habit_and_not_by_a_slip(column):
    times = [f"3:{seconds}.5" for seconds in range(30, 50)]
    table = column([*times, "4:6.2", "4:0.03", "4:5"])
    assert values(table)[-3:] == pytest.approx(np.array([246.2, 240.03, 245]) / 3600)
    assert values(column(["4:6.2"], rules=table.rules())) == pytest.approx([246.2 / 3600])
    with pytest.raises(InputError, match=r"4:6\.2"):
        column([*times, "4:05.1", "4:6.2"]).numbers("v")
    assert column([f"1:{ratio}.5" for ratio in range(1, 16)]).kind("v") == "text"


def test_letters_that_divide_numbers_make_codes_but_units_do_not(column):
    numbers = list(range(100, 200))
    assert column([*numbers, "207a", "207b", "229a", "229b"]).kind("v") == "text"
    for others in (["207k", "207m", "229k", "229m"], ["207a", "208b"]):
        with pytest.raises(InputError, match="not a number"):
            column([*numbers, *others]).numbers("v")
