"""Every row has a line, and every observed cell comes back as it was."""

import csv
import io
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mixtura import Mixture, read_table

KINDS = {
    "amount": lambda rng, n: rng.normal(50, 9, n).round(2),
    "count": lambda rng, n: rng.poisson(6, n),
    "code": lambda rng, n: 10**17 + rng.integers(3, size=n),
    "level": lambda rng, n: rng.choice(["Zoë", "zoë ", "a;b", 'say "x"', "-", "+"], n),
    "day": lambda rng, n: np.datetime64("2020-01-01") + rng.integers(900, size=n),
    "flag": lambda rng, n: rng.random(n) < 0.5,
}
tables = st.tuples(st.integers(0, 10**6), st.lists(st.sampled_from(list(KINDS)), max_size=4))


def planted(seed, kinds):
    rng = np.random.default_rng(seed)
    columns = {f"{kind}{j}": KINDS[kind](rng, 40) for j, kind in enumerate(["amount", *kinds])}
    holes = rng.random((40, len(columns))) < 0.15
    holes[rng.integers(40)] = True
    frame = pl.DataFrame(columns)
    return pl.DataFrame(
        c.scatter(np.flatnonzero(own), None) for c, own in zip(frame, holes.T, strict=True)
    )


@given(tables, st.sampled_from(",;\t"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
@settings(max_examples=15)
def test_files(run, table, separator, encoding):
    frame = (
        planted(*table)
        .with_columns(extra=np.arange(40) ** 0.5 % 1)
        .with_columns(pl.col("extra").round(3))
    )
    frame = frame.with_columns(
        pl.when(pl.any_horizontal(pl.exclude("extra").is_not_null())).then("extra")
    )
    text = frame.write_csv(separator=separator, decimal_comma=separator == ";")
    Path("t.csv").write_text(text, encoding=encoding)
    run("fit t.csv -k 1 --no-report -o out")
    rows = list(csv.reader(io.StringIO(text), delimiter=separator))
    assert pl.read_csv("out/clusters.csv")["line"].to_list() == list(range(2, 42))
    for name in ("imputed.csv", "clustered.csv"):
        content = Path("out", name).read_bytes()
        assert content.startswith(b"\xef\xbb\xbf") == (encoding != "utf-8" or name != "imputed.csv")
        back = csv.reader(io.StringIO(content.decode("utf-8-sig")), delimiter=separator)
        for old, new in zip(rows, back, strict=True):
            assert [b for a, b in zip(old, new, strict=False) if a] == list(filter(None, old))
            assert name != "imputed.csv" or (all(new) and (separator != ";" or "." not in new[0]))


@given(tables, st.sampled_from(["polars", "arrow", "pandas", "nullable", "objects"]))
def test_frames(table, kind):
    frame = planted(*table)
    given = {
        "polars": lambda: frame,
        "arrow": frame.to_arrow,
        "pandas": lambda: frame.to_pandas().set_index(np.arange(40)[::-1]),
        "nullable": lambda: frame.to_pandas(use_pyarrow_extension_array=True),
        "objects": lambda: pd.DataFrame(frame.rows(), columns=frame.columns, dtype=object),
    }[kind]()
    filled = Mixture(1).fit(given).impute(given)
    assert type(filled) is type(given) and filled.shape == given.shape
    for name in frame.columns:
        old, new = (
            each[name].to_pylist() if isinstance(each, pa.Table) else each[name].to_list()
            for each in (given, filled)
        )
        seen = frame[name].is_not_null()
        assert [(type(a), a) for a, kept in zip(old, seen, strict=True) if kept] == [
            (type(b), b) for b, kept in zip(new, seen, strict=True) if kept
        ]


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize(
    ("typed", "cell"),
    [("plain", "plain"), ('" b{}c "', " b{}c "), ('  "b{} c"', "b{} c"), ('"b\n c"', "b\n c")],
)
def test_spaces_around_a_cell_are_kept_but_not_compared(run, separator, typed, cell):
    """The last two cells take the file to the splitter for irregular records."""
    levels, amounts = [" red", "red ", "  blue  ", "blue", "red"], [" {}", "{}  ", "{}"]
    rows = [[levels[i % 5], amounts[i % 3].format(i * 7 % 11 + 0.5), " x"] for i in range(30)]
    rows[3][1], rows[4][2] = "  ", typed.format(separator)
    lines = map(separator.join, [["colour", "amount", "note"], *rows])
    Path("t.csv").write_text("\n".join(lines) + "\n")
    rows[4][2] = cell.format(separator)
    run("fit t.csv -k 1 --ignore note --no-report -o out")
    assert set(read_table("t.csv").categories("colour").levels) == {"red", "blue"}

    def written(name):
        with Path("out", name).open(encoding="utf-8-sig", newline="") as file:
            return [row[:3] for row in csv.reader(file, delimiter=separator)][1:]

    assert written("clustered.csv") == rows
    filled = written("imputed.csv")
    assert 0 < float(filled[3][1]) < 11 and filled[:3] + filled[4:] == rows[:3] + rows[4:]


def test_an_unquoted_set_after_a_space_is_one_cell(tmp_path):
    lines = ["n, colour, m", *(f"{i}, {['red', 'blue'][i % 2]}, 2" for i in range(9))]
    (tmp_path / "t.csv").write_text("\n".join([*lines, "9, {red, blue}, 3"]))
    table = read_table(tmp_path / "t.csv")
    assert table.original().row(9) == ("9", " {red, blue}", " 3")
    assert table.categories("colour").sets == ((0, 1),)


@pytest.mark.parametrize("cell", ["r", '"p, q"'])
def test_comments_and_repeated_headers_may_be_indented(tmp_path, cell):
    lines = ["x,note", f"1.5, {cell}", "  # a comment", "2.5, s", " x, note", "3.5, t", "4, u"]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    assert read_table(tmp_path / "t.csv").numbers("x").values.tolist() == [1.5, 2.5, 3.5, 4]


def test_a_spreadsheet_shows_accents_and_runs_no_formula(run, tmp_path):
    if not shutil.which("soffice"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs LibreOffice")
    names = ["Zoë Çelik", "=1+1", "+2+3", "@SUM(4;5)", "-6+7", "東京"] * 5
    pl.DataFrame({"=name": names, "x": np.sin(np.arange(30)).round(2)}).write_csv("t.csv")
    run("fit t.csv -k 1 --no-report -o out")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    files = ["t.csv", "out/clustered.csv"]
    subprocess.run(
        [
            "soffice",
            profile,
            "--headless",
            "--infilter=CSV:44,34,76",
            "--convert-to",
            "fods",
            *files,
        ],
        check=True,
    )
    given, written = (
        Path(f"{stem}.fods").read_text(encoding="utf-8") for stem in ("t", "clustered")
    )
    assert "table:formula" in given and "table:formula" not in written
    assert "Zoë Çelik" in written and "東京" in written
