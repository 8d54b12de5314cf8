"""NumPy, Matrix Market and FCS files, and tables that are turned."""

import json
from pathlib import Path

import flowio
import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.io import mmwrite

from mixtura import InputError, Mixture, read_table

X = np.random.default_rng(0).poisson(0.7, (9, 4)) * 1.5


def numbers(table):
    return np.column_stack([table.numbers(name).values for name in table.names])


def write_fcs(path, events, channels, **more):
    with path.open("wb") as file:
        flowio.create_fcs(file, events.ravel(), channels, **more)


@pytest.mark.parametrize("transpose", [False, True])
def test_matrices_come_back(tmp_path, transpose):
    np.save(tmp_path / "x.npy", X)
    mmwrite(tmp_path / "sparse.mtx", sparse.coo_array(X))
    mmwrite(tmp_path / "dense.mtx", X)
    for name in ("x.npy", "sparse.mtx", "dense.mtx"):
        table = read_table(tmp_path / name, transpose=transpose)
        assert (numbers(table) == (X.T if transpose else X)).all()


def test_damaged_pickled_and_vast_files_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}]], dtype=object))
    np.save(tmp_path / "cut.npy", X)
    write_fcs(tmp_path / "cut.fcs", X, list("abcd"))
    mmwrite(tmp_path / "cut.mtx", sparse.coo_array(X))
    for path in tmp_path.glob("cut.*"):
        path.write_bytes(path.read_bytes()[:-50])
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="that can be read"):
            read_table(path)
    vast = "%%MatrixMarket matrix coordinate real general\n900000000 9000 1\n1 1 1\n"
    (tmp_path / "vast.mtx").write_text(vast)
    with pytest.raises(InputError, match="the limit is"):
        read_table(tmp_path / "vast.mtx")


def test_raw_cytometry_is_compensated_and_scaled(tmp_path):
    true = np.random.default_rng(0).normal(500, 2000, (50, 2))
    events = np.c_[np.full(50, 7e4), true @ [[1, 0.2], [0.05, 1]]]
    spill = {"SPILLOVER": "2,FITC-A,PE-A,1,0.2,0.05,1"}
    channels, markers = ["FSC-A", "FITC-A", "PE-A"], ["", "CD4", "CD8"]
    write_fcs(
        tmp_path / "raw.fcs", events, channels, opt_channel_names=markers, metadata_dict=spill
    )
    table = read_table(tmp_path / "raw.fcs")
    assert table.names == ("FSC-A", "CD4", "CD8")
    assert numbers(table) == pytest.approx(np.c_[events[:, 0], np.arcsinh(true / 150)], abs=1e-4)
    write_fcs(tmp_path / "done.fcs", numbers(table), channels, metadata_dict=spill)
    assert numbers(read_table(tmp_path / "done.fcs")) == pytest.approx(numbers(table), abs=1e-4)


def test_a_cytometers_clock_is_no_marker(tmp_path):
    events = np.c_[np.random.default_rng(0).normal(50, 5, (300, 2)), np.linspace(0, 90, 300)]
    write_fcs(tmp_path / "run.fcs", events, ["FSC-A", "SSC-A", "Time"])
    assert list(Mixture(1).fit(tmp_path / "run.fcs").families_) == ["FSC-A", "SSC-A"]


def test_a_turned_file_keeps_its_names_and_notation(tmp_path):
    (tmp_path / "genes.csv").write_text("gene;a;b;c\nTP53;1,5;<0,2;3\nMYC;4;;6,25\n")
    table = read_table(tmp_path / "genes.csv", transpose=True)
    assert table.names == ("name", "TP53", "MYC")
    assert table.original(["name"]).to_series().to_list() == ["a", "b", "c"]
    assert table.numbers("TP53").intervals.tolist() == [False, True, False]
    assert table.numbers("MYC").values == pytest.approx([4, np.nan, 6.25], nan_ok=True)


def test_samples_in_columns_get_a_hint_and_then_their_groups(shared, run):
    run(f"fit {shared}/reported/samples_in_columns.csv --no-report -o rows")
    assert "--transpose" in json.loads(Path("rows/summary.json").read_text())["notices"][0]
    run(f"fit {shared}/reported/samples_in_columns.csv --transpose --no-report -o columns")
    clusters = pl.read_csv("columns/clusters.csv")
    assert clusters["name"][0] == "sample_1"
    assert clusters["cluster"].n_unique() == 3


def test_a_turned_file_still_says_what_was_skipped(read):
    table = read("My title\n\n,s1,s2\na,1,2\nb,3,4\nc,5,7\nTotal,9,13\n", transpose=True)
    assert [notice.kind for notice in table.findings()] == ["skipped_title", "skipped_footer"]


def test_a_turned_workbook_keeps_its_true_numbers(tmp_path):
    frame = pl.DataFrame({"gene": ["a", "b"], "s1": [1.5, 2.0], "s2": [1.234, 3.0]})
    frame.write_excel(tmp_path / "genes.xlsx")
    table = read_table(tmp_path / "genes.xlsx", transpose=True, decimal=",")
    assert table.numbers("a").values.tolist() == [1.5, 1.234]
