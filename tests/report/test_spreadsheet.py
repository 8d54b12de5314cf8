"""`results.xlsx`."""

import os
import shutil
import subprocess
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from python_calamine import CalamineWorkbook

from mixtura import InputError
from mixtura.report.spreadsheet import wants_workbook
from mixtura.table import as_table

MARKUP = '<r><t>a</t></r></is></c><c r="Z2"><f>1+1</f></c><c r="AA2" t="inlineStr"><is><r></r>'
TEXTS = ["=1+1", "{=2+3}", "@SUM(4;5)", "http://example.org", "Zoë 東京", MARKUP]
FIT = "-k 2 --covariance diag --compare =note --ignore code,long,born --no-report"


@pytest.fixture
def rows(run):
    rng, group = np.random.default_rng(0), np.arange(60) % 2
    frame = pl.DataFrame(
        {
            "=note": TEXTS * 10,
            "code": [f"{i:03}" for i in range(60)],
            "long": [str(10**17 + i) for i in range(60)],
            "born": [str(date(1880 + i, 5, 6)) for i in range(60)],
            "x": ["NA", *map(str, (9 * group + rng.normal(size=60)).round(2)[1:])],
            "y": (5000 * group + rng.normal(0, 300, 60)).round(1),
        }
    )
    frame.write_csv("t.csv")
    run(f"fit t.csv {FIT} --xlsx -o out")
    return frame


def sheets(path="out/results.xlsx"):
    with CalamineWorkbook.from_path(path) as book:
        return {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in book.sheet_names
        }


def test_the_sheets_keep_every_cell_and_agree_with_the_rows(rows):
    book, clustered = sheets(), pl.read_csv("out/clustered.csv", null_values="NA")
    assert list(book) == ["Clusters", "Profiles", "Comparisons", "Rows"]
    header, *lines = book["Rows"]
    assert header == [*rows.columns, "cluster", "probability"]
    assert [tuple(line[:3]) for line in lines] == rows[:, :3].rows()
    assert lines[0][3:5] == ["1880-05-06", "NA"]
    assert lines[59][3:6] == [date(1939, 5, 6), float(rows["x"][59]), rows["y"][59]]
    assert [line[6] for line in lines] == clustered["cluster"].to_list()
    means = clustered.group_by("cluster").agg(pl.mean("x")).sort("cluster")["x"]
    assert book["Profiles"][1][3:] == pytest.approx([clustered["x"].mean(), *means])
    estimates = pl.read_csv("out/comparisons.csv")["estimate"].to_list()
    assert [line[4] for line in book["Comparisons"][1:]] == pytest.approx(estimates)


def test_renaming_reaches_every_sheet_and_libreoffice_runs_no_formula(run, rows, tmp_path):
    expected = sheets()
    run("rename out 0==7*6")
    expected["Profiles"][0][4] = "cluster =7*6"
    for title, place in (("Clusters", 0), ("Comparisons", 3), ("Rows", 6)):
        for line in expected[title]:
            line[place] = line[place] or "=7*6"
    assert sheets() == expected
    if not shutil.which("soffice"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs LibreOffice")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "fods", "out/results.xlsx"]
    subprocess.run(command, check=True)
    opened = Path("results.fods").read_text(encoding="utf-8")
    assert "table:formula" not in opened and "<text:a " not in opened
    assert all(f">{text}<" in opened for text in [*TEXTS[:-1], "=7*6", "=note"])


def test_a_workbook_gives_a_workbook_and_an_outdated_one_moves(run, rows):
    rows.write_excel("t.xlsx")
    run(f"fit t.xlsx {FIT} -o book")
    run("report book/model.json t.xlsx -o again")
    assert sheets("again/results.xlsx")["Rows"] == sheets("book/results.xlsx")["Rows"]
    run(f"fit t.xlsx {FIT} --no-xlsx -o book")
    assert [str(path) for path in Path("book").rglob("*.xlsx")] == ["book/earlier/1/results.xlsx"]


@pytest.mark.parametrize(
    ("cells", "words"), [(np.zeros(1_048_576), "1,048,576 rows"), (["a" * 40_000], "characters")]
)
def test_what_excel_cannot_hold_is_refused(cells, words):
    with pytest.raises(InputError, match=words):
        wants_workbook(as_table(pl.DataFrame({"x": cells})), True)


def test_profiles_count_blanks_and_outliers_as_the_cards_do(run):
    rng, group = np.random.default_rng(0), np.arange(200) % 2
    frame = pl.DataFrame(
        {
            "x": np.r_[1e6, (9 * group + rng.normal(size=200))[1:]].round(2),
            "y": (9 * group + rng.normal(size=200)).round(2),
            "kind": np.where(rng.random(200) < 0.2 + 0.6 * group, "a", "b"),
            "outcome": rng.choice(["no", "yes"], 200),
        }
    )
    frame = frame.with_columns(
        frame[name].scatter(range(5, 45), None) for name in frame.columns[2:]
    )
    frame.write_csv("t.csv")
    run("fit t.csv -k 2 --family x=gaussian --compare outcome --xlsx --no-report -o out")
    lines = {(line[0], line[1]): line[3:] for line in sheets()["Profiles"]}
    everyone = pl.read_csv("out/clustered.csv")
    ordinary = everyone.filter(~pl.read_csv("out/clusters.csv")["outlier"])
    assert ordinary["x"].max() < 1e6

    def means(rows, value):
        by_cluster = rows.group_by("cluster").agg(mean=value.mean()).sort("cluster")["mean"]
        return pytest.approx([rows.select(value.mean()).item(), *by_cluster])

    assert lines["x", ""] == means(ordinary, pl.col("x"))
    assert lines["kind", "a"] == means(ordinary, pl.col("kind") == "a")
    assert lines["kind", "(missing)"] == means(ordinary, pl.col("kind").is_null())
    assert lines["outcome", "yes"] == means(everyone, pl.col("outcome") == "yes")
