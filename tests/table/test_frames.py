import datetime
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from mixtura.errors import InputError
from mixtura.table import Categories, Numbers, as_table, read_table, typed

DAY = datetime.date(1970, 1, 3)
COLUMNS = {
    "x": [1.5, None, 3.0],
    "n": [1, None, 3],
    "s": ["a", None, "b"],
    "b": [True, None, False],
    "d": [DAY, None, DAY],
    "t": [datetime.datetime(1970, 1, 2, 12), None, datetime.datetime(1970, 1, 1)],
    "h": [datetime.timedelta(minutes=90), None, datetime.timedelta(days=2)],
}
FILLS = {"x": 2.5, "n": 2.0, "s": "b", "b": "true", "d": 4.0, "t": 0.25, "h": 3.0}
FRAMES = {
    "polars": lambda: pl.DataFrame(COLUMNS),
    "pyarrow": lambda: pa.table(COLUMNS),
    "pandas": lambda: pd.DataFrame(COLUMNS, index=[7, 7, 9]),
    "nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "arrow-backed": lambda: pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda: pd.DataFrame(COLUMNS, dtype=object),
}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_frames_are_read_filled_and_handed_back(make, contents):
    frame = make()
    table = as_table(frame)
    kinds = ["number", "number", "text", "category", "date", "date", "date"]
    assert list(map(table.kind, table.names)) == kinds
    expected = {"x": [1.5, 3], "n": [1, 3], "s": ["a", "b"], "b": ["true", "false"]}
    expected |= {"d": [2, 2], "t": [1.5, 0], "h": [1.5, 48]}
    assert contents(table) == {name: [a, None, b] for name, (a, b) in expected.items()}

    filled = table.filled({name: ([1], [value]) for name, value in FILLS.items()}).native()
    assert type(filled) is type(frame)
    assert contents(as_table(filled)) == {n: [a, FILLS[n], b] for n, (a, b) in expected.items()}
    if isinstance(frame, pd.DataFrame):
        assert filled.dtypes.equals(frame.dtypes)
        assert filled.index.equals(frame.index)
    else:
        assert filled.schema == frame.schema
    assert frame.equals(make())


def test_own_types_are_kept(contents):
    zoned = pd.to_datetime(["1970-01-02 01:00", None]).tz_localize("Europe/Paris")
    frame = pd.DataFrame({"c": pd.Categorical([2, None], categories=[3, 2]), 5: zoned})
    table = as_table(frame)
    assert (table.kind("c"), contents(table)) == ("category", {"c": ["2", None], "5": [1, None]})
    filled = table.filled({"c": ([1], ["3"]), "5": ([1], [1.0])}).native()
    assert filled.dtypes.equals(frame.dtypes)
    assert (filled["c"].tolist(), filled[5].tolist()) == ([2, 3], [zoned[0]] * 2)

    frame = pl.DataFrame({"e": ["NA", None]}, {"e": pl.Enum(["NA", "EU"])})
    filled = as_table(frame).filled({"e": ([1], ["EU"])}).native()
    assert (filled.schema, filled["e"].to_list()) == (frame.schema, ["NA", "EU"])


def test_integers_widen_only_when_they_must():
    table = as_table(pd.DataFrame({"n": pd.array([1, None], "Int8")}))
    assert table.filled({"n": ([1], [2.5])}).native()["n"].tolist() == [1, 2.5]
    assert table.filled({"n": ([1], [300.0])}).native()["n"].tolist() == [1, 300]


def test_new_rows_with_empty_columns_take_the_fitted_types(contents):
    rules = as_table(pl.DataFrame(COLUMNS)).rules()
    for frame in (pd.DataFrame(np.nan, [0], list(FILLS)), pl.DataFrame({n: [None] for n in FILLS})):
        filled = as_table(frame, rules=rules).filled({n: ([0], [v]) for n, v in FILLS.items()})
        assert contents(as_table(filled.native())) == {name: [v] for name, v in FILLS.items()}


def test_a_frame_with_na_strings_equals_the_file(penguins, contents):
    expected = contents(read_table(penguins))
    assert contents(as_table(pl.read_csv(penguins))) == expected
    assert contents(as_table(pd.read_csv(penguins))) == expected


def test_pandas_works_without_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd
from mixtura.table import as_table
frame = pd.DataFrame({"s": ["a", None], "c": pd.Categorical(["u", None]), "x": [1.5, None]})
fills = {"s": ([1], ["a"]), "c": ([1], ["u"]), "x": ([1], [2.0])}
print(as_table(frame).filled(fills).native().iloc[1, :2].tolist())
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == "['a', 'u']"


def test_float64_is_not_copied():
    array = np.random.default_rng(0).normal(size=(50, 3))
    table = as_table(array)
    assert (table.names, table.named) == (("x0", "x1", "x2"), False)
    assert np.shares_memory(table.take(slice(10, 20)).numbers("x1").values, array)
    for frame in (pd.DataFrame({"a": array[:, 0]}), pl.DataFrame({"a": array[:, 0]})):
        assert np.shares_memory(as_table(frame).numbers("a").values, frame["a"].to_numpy())


@pytest.mark.parametrize(
    "data",
    [
        np.array([[1, 2], [np.nan, 4]], dtype=np.float32),
        np.array([[1, 2], [None, "4"]], dtype=object),
        np.array([["1", "2"], ["?", "4"]]),
        np.ma.array([[1, 2], [3, 4]], mask=[[0, 0], [1, 0]]),
        [[1, 2], [None, 4]],
    ],
)
def test_arrays(data, contents):
    table = as_table(data)
    assert contents(table) == {"x0": [1, None], "x1": [2, 4]}
    filled = table.filled({"x0": ([1], [2.25])}).native()
    assert np.ma.filled(filled).astype(float).tolist() == [[1, 2], [2.25, 4]]
    assert contents(as_table(data))["x0"] == [1, None]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros(3), "Reshape your data"),
        ([[1, 2], [3]], "equal length"),
        (
            np.zeros((12, 0)),
            r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1 is required\.",
        ),
        (pd.DataFrame({"a": []}), "no rows"),
        (np.ones((2, 2), complex), "Complex data not supported"),
        (-scipy.sparse.eye_array(20_000), "zeros included"),
        (None, "not NoneType"),
    ],
)
def test_bad_data_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        as_table(data)


def test_infinity_names_its_cell():
    with pytest.raises(InputError, match=r'^row 2, column "x0": "inf" is infinite'):
        as_table([[1.0], [np.inf]]).numbers("x0")


def test_take_keeps_what_the_whole_column_decided(read, contents):
    table = read("a;c\n1,234;NA\n0,5;x\n2;\n")
    part = pickle.loads(pickle.dumps(table.take(np.array([2, 0, 0])).take(slice(1, None))))
    assert contents(part) == {"a": [1.234] * 2, "c": ["NA"] * 2}
    assert part.categories("c").levels == ("NA", "x")
    assert part.where(1) == "data.csv, line 2"
    assert contents(part.filled({"a": ([0], [1.125])})) == {"a": [1.125, 1.234], "c": ["NA"] * 2}
    assert contents(table.take(slice(None, None, -1)))["a"] == [2, 0.5, 1.234]


def test_take_select_and_fill_keep_a_pandas_index():
    frame = pd.DataFrame({"a": [1, np.nan, 3], "b": [4, 5, 6]}, index=list("pqr"))
    part = as_table(frame).take(np.array([2, 1])).select(["B", "a"])
    filled = part.filled({"a": ([1], [2.0])}).take(slice(1, 2)).native()
    assert filled.to_dict() == {"b": {"q": 5}, "a": {"q": 2}}


def test_names(read):
    table = read("Body Mass,ab,AB\n1,2,3\n")
    assert table.require(" body_mass") == "Body Mass"
    assert table.renamed(["p", "q", "r"]).numbers("r").values.tolist() == [3]
    for name, advice in [("bodymas", '"Body Mass"'), ("Ab", '"ab" or "AB"'), ("z", "columns are")]:
        with pytest.raises(InputError, match=f'no column "{name}".*{advice}'):
            table.require(name)


def test_filled_cells_are_in_the_notation_of_the_file(read):
    table = read("p;n;c;k\n1.200,50 €;3; a ;1\n<5 €;?;{a,b};NA\n")
    filled = table.filled(
        {"p": ([1], [2.5]), "n": ([1], [3.5]), "c": ([1], ["b"]), "k": ([1], ["1"])}
    )
    assert filled.original().rows() == [("1.200,50 €", "3", " a ", "1"), ("2,5 €", "3,5", "b", "1")]
    assert filled.native().rows() == [(1200.5, 3, "a", 1), (2.5, 3.5, "b", 1)]
    assert table.native()["p"].to_list() == ["1.200,50 €", "<5 €"]


def test_show(column):
    values = [1234.567, 0.000123456, 1_700_000_020.3, 5.0, 1e-9]
    shown = [column(["1"]).show("v", value) for value in values]
    assert shown == ["1235", "0.0001235", "1,700,000,020", "5", "1e-09"]
    assert column(["$1"]).show("v", -2.5) == "-$2.5"


def test_typed():
    rules = as_table(pl.DataFrame(COLUMNS)).rules()
    numbers = Numbers(np.array([2.0, np.nan]))
    assert typed("d", numbers, rules).to_list() == [DAY, None]
    assert typed("n", numbers, rules).dtype == pl.Int64
    assert typed("x", numbers, rules).dtype == pl.Float64
    codes = np.array([1, -1], dtype=np.int32)
    assert typed("b", Categories(codes, ("false", "true")), rules).to_list() == [True, None]
    assert typed("n", Categories(codes, ("1", "3")), rules).to_list() == [3, None]


@given(st.lists(st.sampled_from([np.nan, -np.inf, -2.5, -0.0, 0.0, 1.0, 7.0]), max_size=8))
def test_landmarks_are_the_first_extremes_and_zero(values):
    cells, seen = Numbers(np.array(values)), [value for value in values if value == value]
    marks = [min(seen), max(seen), *[0] * (0 in seen)] if seen else []
    assert cells.landmarks.tolist() == [values.index(mark) for mark in marks]
    np.testing.assert_equal(cells.extent, marks[:2] or [np.nan] * 2)
