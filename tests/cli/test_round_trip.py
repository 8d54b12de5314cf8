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

from mixtura import Mixture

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


def test_an_earlier_runs_files_go_and_the_users_stay(run, penguins):
    run(f"fit {penguins} -k 2 -o out")
    run(f"impute {penguins} --model out/model.json --draws 3 -o out")
    assert "imputed_3.csv" in run(f"impute {penguins} --model out/model.json --draws 2 -o out")
    Path("out/notes.txt").write_text("mine")
    Path("out/imputations.csv").write_text("edited")
    pl.read_csv(penguins, null_values="NA").drop_nulls().write_csv("whole.csv")
    assert "not from this run: imputations.csv" in run("fit whole.csv -k 2 --no-report -o out")
    kept = {"clustered.csv", "clusters.csv", "model.json", "summary.json"}
    assert set(os.listdir("out")) == kept | {"fit_table.csv", "imputations.csv", "notes.txt"}  # noqa: PTH208
    run("predict out/model.json whole.csv -o out")
    assert Path("out/model.json").exists() and not Path("out/fit_table.csv").exists()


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
