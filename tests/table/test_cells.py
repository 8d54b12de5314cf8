import datetime
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixtura.errors import InputError
from mixtura.table import level_key, read_table

MEASURES = [f"{x}.5" for x in range(40)]


def day(*parts):
    return (datetime.datetime(*parts) - datetime.datetime(1970, 1, 1)) / datetime.timedelta(1)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1e3", "+2", ".5", "3."], [1000, 2, 0.5, 3]),
        (["1,5", "1.234,5", "1,234", "2.000"], [1.5, 1234.5, 1.234, 2000]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1\u202f234,5", "2 000"], [1234.5, 2000]),
        (["1'234.5", "12"], [1234.5, 12]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["$1,200.50", "-$3", "($4.00)", "$-5", "0"], [1200.5, -3, -4, -5, 0]),
        (["12,5 €", "3 €", "4€"], [12.5, 3, 4]),
        (["12%", "0.5 %", "0"], [12, 0.5, 0]),
        (["5 kg", "6.5kg", "7 kg"], [5, 6.5, 7]),
        (["−1.5", "2.5-", "１２"], [-1.5, -2.5, 12]),
        (["1", "NA", "n/a", "None", "#DIV/0!", "?", "", "NaN", "-"], [1] + [None] * 8),
    ],
)
def test_notations(column, contents, cells, values):
    assert contents(column(cells))["v"] == values


@given(
    st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "€{}", "{} CHF", "{}%"]),
)
def test_formatted_amounts_are_read_back(column, contents, cents, marks, dress):
    cells = [f"{c / 100:,.2f}".translate(str.maketrans(",.", marks)) for c in cents]
    assert contents(column(map(dress.format, cells)))["v"] == [c / 100 for c in cents]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([*MEASURES, "20.1.7"], "number"),
        ([*MEASURES, *["pending"] * 20], "number"),
        (["1", "2", "x"], "number"),
        (["0", "1", "2", "3+"] * 10, "text"),
        (["1", "2", "{1,2}"], "text"),
        (["00123", "10456"], "text"),
        (["4,2,1,3", "1,2,3,4"], "text"),
        (["2, {1 3}, {1 3}, 4", "3, 2, ?, 4"], "text"),
        (["0.1:3.2,0.4:2.9", "0.1:3,0.5:2"], "text"),
        (
            [f"{a},{b}" for a in range(1, 6) for b in range(1, 6)] + [f"1,2,{c}" for c in "3456"],
            "text",
        ),
        (["1st", "2nd", "3rd"], "text"),
        (["3A", "4A", "5A"], "text"),
        (["<=50K", ">50K"], "text"),
        (["<30", "30-40", ">40"] * 5, "text"),
        (["1.2.10", "1.3.11"], "text"),
        ([*map(str, range(100, 170)), *(f"PC {i}" for i in range(30))], "text"),
        (["", "?"], "empty"),
        (["2024-01-31", "2024-02-01"], "date"),
    ],
)
def test_kinds(column, cells, kind):
    assert column(cells).kind("v") == kind


def test_intervals(column):
    numbers = column(
        ["[1:2]", "[1 2.5]", "[-inf:3]", "[4:+inf]", "<=5", "<6", "> 7", "[8:8]", "[-inf:inf]"]
    ).numbers("v")
    below, above = math.nextafter(6, 0), math.nextafter(7, 8)
    ends = [
        [1, 2],
        [1, 2.5],
        [-np.inf, 3],
        [4, np.inf],
        [-np.inf, 5],
        [-np.inf, below],
        [above, np.inf],
    ]
    assert numbers.bounds[:7].tolist() == ends
    assert numbers.values[7] == 8
    assert numbers.missing.tolist() == [False] * 8 + [True]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            ["20.1.7", *MEASURES],
            r'"20\.1\.7" is not a number. Correct it, or pass '
            r"families=\{'v': 'categorical'\}\.$",
        ),
        (["1,5", *MEASURES], '"1,5" is not a number'),
        (["€5.5", *(f"${m}" for m in MEASURES)], "is not a number"),
        (["tbd", "tbd", *MEASURES], r"read_table\(missing=\.\.\.\)"),
        (["[3:1]", "2"], "reversed interval"),
        (["-inf", "2"], "is infinite"),
        (["1e999", "2"], "is infinite"),
        (["1,234", "987"], r"ambiguous.*read_table\(decimal="),
        (["20,053", *MEASURES], r"ambiguous.*read_table\(decimal="),
        (["0.15", "12%", "14%"], "ambiguous.*% sign"),
        (["03/04/2024", "05/06/2024"], r"ambiguous.*read_table\(dates="),
        (["2024-02-30", "2024-02-01", "2024-02-02"], "is not a date"),
    ],
)
def test_refusals_wait_for_numbers_and_name_the_cell(column, cells, message):
    table = column(cells)
    assert table.kind("v") in ("number", "date")
    assert len(table.categories("v")) == len(cells)
    with pytest.raises(InputError, match=f'data.csv, line 2, column "v": .*{message}'):
        table.numbers("v")


def test_options_and_other_columns_settle_doubts(read, column, contents):
    assert contents(column(["1,234"], decimal=","))["v"] == [1.234]
    assert contents(column(["1,234"], decimal="."))["v"] == [1234]
    assert contents(column(["03/04/1970"], dates="mdy"))["v"] == [day(1970, 3, 4)]
    assert contents(read("a;b\n1.234;0,5\n"))["a"] == [1234]
    assert contents(read("a;b\n1,234;0.5\n"))["a"] == [1234]
    assert contents(read("a,b\n03/04/1970,25/04/1970\n"))["a"] == [day(1970, 4, 3)]
    with pytest.raises(InputError, match=r"read_table\(decimal="):
        read("a;b\n1.234;x\n987;y\n").numbers("a")


def test_one_late_cell_settles_a_long_column(column, contents):
    assert contents(column(["1,234"] * 1001 + ["0,5"]))["v"][0] == 1.234
    assert contents(column(["03/04/1970"] * 1001 + ["03/25/1970"]))["v"][0] == day(1970, 3, 4)


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d %B %Y",
        "%b %d, %Y",
        "%d-%b-%y",
    ],
)
@pytest.mark.parametrize("clock", ["", " %H:%M", "T%H:%M:%SZ", " %I:%M %p"])
def test_dates_are_read_and_written_in_their_own_form(column, contents, pattern, clock):
    moments = [(2024, 3, 25, 0, 30), (1999, 1, 2, 13, 5), (2001, 5, 6, 12, 0)]
    cells = [datetime.datetime(*moment).strftime(pattern + clock) for moment in moments]
    days = [day(*moment[: 5 if clock else 3]) for moment in moments]
    table = column([*cells, ""])
    assert contents(table)["v"][:3] == pytest.approx(days, abs=1e-9)
    assert table.filled({"v": ([3], days[2:])}).text(3, "v") == cells[2]
    assert table.show("v", days[0]) == "2024-03-25" + " 00:30" * bool(clock)


def test_zones_local_months_and_times(column, contents):
    zoned = ["2024-01-01T12:00:00+05:30", "2024-01-01 06:30:00Z", "2024-01-01T01:30:00.0-0500"]
    assert contents(column(zoned))["v"] == pytest.approx([day(2024, 1, 1, 6, 30)] * 3, abs=1e-9)
    assert contents(column(["3. März 2024", "3 mars 2024"]))["v"] == [day(2024, 3, 3)] * 2
    assert contents(column(["9:30", "1:15 PM", "36:00:00"]))["v"] == [9.5, 13.25, 36]


@pytest.mark.parametrize(
    ("text", "options", "cells"),
    [
        ("c,x\nNA,NA\nEU,1\n", {}, [None, "EU"]),
        ("c,x\nNA,\nEU,1\n", {}, ["NA", "EU"]),
        ("c,x\nNA,1\n,2\n", {}, ["NA", None]),
        ("c,x\nNA,1\nEU,2\n", {}, [None, "EU"]),
        ("c,x\nNone,1\nFull,2\n", {}, ["None", "Full"]),
        ("c,x\nNone,NA\nNA,2\n", {}, ["None", None]),
        ("c,x\nNone,None\nFull,2\n", {}, [None, "Full"]),
        ("c,x\nNA,NA\nzz,1\n", {"missing": ["ZZ"]}, ["NA", None]),
    ],
)
def test_markers_among_levels(read, contents, text, options, cells):
    table = read(text, **options)
    assert contents(table)["c"] == cells
    assert bool(table.notices(["c"])) == (not options)


def test_named_numeric_marker(column, contents):
    assert contents(column(["-999", "-999.0", "1"], missing="-999"))["v"] == [None, None, 1]


def test_levels_are_folded_sorted_and_sets_parsed(column):
    cells = ["item 10", "Item  2", "item 2", "item 2", "{ITEM 10, z}", "{z}", "10", "9.0", "{9 10}"]
    table = column(cells)
    levels = table.categories("v")
    assert levels.levels == ("9", "10", "item 2", "item 10", "z")
    assert levels.sets == ((0, 1), (3, 4))
    assert levels.codes.tolist() == [3, 2, 2, 2, 6, 4, 1, 0, 5]
    texts = table.texts("v")
    assert [texts.levels[code] for code in texts.codes] == cells
    assert level_key("E\u0301te\u0301\xa0") == level_key("été")


def test_numbers_as_levels(column):
    assert column(["1", "1,0", "2,50", "-3"]).categories("v").levels == ("-3", "1", "2.5")
    long = ["12345678901234567890", "12345678901234567891"]
    assert column(long).categories("v").levels == tuple(long)
    assert column(long).native()["v"].to_list() == long


@pytest.mark.parametrize(
    ("fitted", "new", "value"),
    [
        (["1,5"], "1,234", 1.234),
        (["1,5"], "1.234", 1234),
        (["1.5"], "1,234", 1234),
        (["1,5"], "1.5", 1.5),
        (["03/25/2024"], "03/04/2024", day(2024, 3, 4)),
        (["25/03/2024"], "03/04/2024", day(2024, 4, 3)),
        (["25/03/2024"], "03/25/2024", day(2024, 3, 25)),
        (["25/03/2024"], "2024-03-04", day(2024, 3, 4)),
        (["NA", "EU", ""], "NA", "NA"),
        (["NA", "EU"], "NA", None),
        (["a", "7"], "7.0", "7"),
        (["1"], "NA", None),
        (["12%"], "15", 15),
        (["0.12"], "15%", 0.15),
    ],
)
def test_one_new_row_means_what_it_meant(column, contents, fitted, new, value):
    rules = json.loads(json.dumps(column(fitted).rules(["v"])))
    assert contents(column([new], rules=rules))["v"] == [value]


def test_new_file_in_another_notation(read, contents):
    rules = read("a,b\n1.5,2.5\n").rules()
    assert contents(read("A;b\n1,234;2,5\n", rules=rules)) == {"A": [1.234], "b": [2.5]}


def test_rules_refuse_what_the_fit_would_not_know(column):
    for fitted, new in [("5 kg", "5 g"), ("1", "x"), ("2024-01-01", "45000")]:
        with pytest.raises(InputError, match="line 2"):
            column([new], rules=column([fitted]).rules()).numbers("v")
    with pytest.raises(InputError, match="damaged"):
        column(["1"], rules={"v": {"kind": "number", "decimal": 3}})


def test_stored_form_of_rules(read):
    table = read("a;b;c;d\n1,5 €;25/03/2024;NA;NA\n2 €;26/03/2024;x;3\n")
    assert table.rules() == {
        "a": {"kind": "number", "decimal": ",", "suffix": " €"},
        "b": {"kind": "date", "form": "date", "dates": "dmy"},
        "c": {"kind": "text", "missing": ["na"]},
        "d": {"kind": "number", "whole": True, "decimal": ","},
    }


def test_shared_cases(shared):
    labels = read_table(shared / "cases" / "labels.csv")
    for name, n_levels, n_missing in [("region", 4, 20), ("cover", 3, 25), ("branch", 6, 0)]:
        levels = labels.categories(name)
        assert (len(levels.levels), levels.missing.sum()) == (n_levels, n_missing)
    limits = read_table(shared / "cases" / "detection_limit.csv")
    assert [limits.numbers(name).intervals.sum() for name in ("lead", "nitrate")] == [125, 47]
    prostate = read_table(shared / "data" / "prostate.csv")
    assert sum(prostate.numbers(name).missing.sum() for name in prostate.names) == 62


def test_wholly_empty_row_survives_without_its_truth(shared, read):
    lines = (shared / "cases" / "holes.csv").read_text().splitlines()
    table = read("\n".join(line.rpartition(",")[0] for line in lines))
    assert table.n_rows == 400
    assert all(table.numbers(name).missing[17] for name in table.names)
