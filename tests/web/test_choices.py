"""What the columns page shows is what is fitted, and what cannot be fitted is never queued."""

import io
import json
import random
import re
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from web.harness import two_groups, zipped

from mixtura.web.job import Job


def summary(page):
    return json.loads(page.results()["summary.json"])


def shown_in_use(page):
    rows = re.findall(r'<tr data-field="[\w-]+">.*?<bdi>(.*?)</bdi>', page.content.decode(), re.S)
    assert f"{len(rows)} of " in page.text
    return set(map(unescape, rows))


def fields(page):
    return page.markup.form("choose")[1]


def weight_field(page, name):
    return page.markup.labels[name].replace("column", "weight")


def entangled():
    """Columns whose use depends on that of others: twins, a sum, dummies and an export's own."""
    rng, n = np.random.default_rng(0), 150
    kind, colour = rng.integers(3, size=(2, n))
    frame = pl.DataFrame(
        {
            "Progress": rng.integers(50, 100, n),
            "Duration (in seconds)": rng.integers(60, 900, n),
            "ResponseId": [f"R_{i * 7919:x}" for i in range(n)],
        }
    ).hstack(pl.read_csv(two_groups("a,b,c", n)))
    return frame.with_columns(
        total=(pl.col("a") + pl.col("b")).round(2),
        kind=np.array(list("xyz"))[kind],
        kind_code=kind,
        kind_name=np.array(["ash", "elm", "oak"])[kind],
        **{f"colour_{name}": (colour == k) * 1 for k, name in enumerate(("red", "tan", "jet"))},
        w=rng.integers(4, size=n),
    )


@pytest.mark.parametrize("seed", range(4))
def test_random_choices_are_fitted_as_shown(ada, seed):
    rng, frame = random.Random(seed), entangled()
    page = ada.upload("t.csv", frame.write_csv().encode()).settled()
    for _ in range(3):
        names = rng.sample([name for name in frame.columns if name != "c"], 3)
        uses = {
            name: rng.choice(["", "ignore", "ignore", "compare", "categorical"]) for name in names
        }
        uses["w"] = rng.choice(["", "weights", "covariates"])
        page = page.submit("choose", columns=uses, clusters="1", find="")
    shown = shown_in_use(page)
    page = page.submit("choose", start="").settled()
    if "Your choices also" in page.text:
        assert shown_in_use(page) != shown
        shown, page = shown_in_use(page), page.submit("choose", start="")
    assert set(summary(page)["families"]) == shown


def test_an_exports_dates_stay_out_with_the_columns_that_betrayed_it(ada, shared):
    page = ada.upload(
        "q.csv", (shared / "reported" / "qualtrics_numbers.csv").read_bytes()
    ).settled()
    named = [n for n in page.markup.labels if re.match("Response ?I|Duration|truth", n)]
    fitted = summary(page.submit("choose", columns=dict.fromkeys(named, "ignore"), clusters="1"))
    assert len(named) == 3 and set(fitted["families"]) == shown_in_use(page) - {"truth"}


def test_a_twin_takes_the_place_of_a_column_that_is_left_out(ada, shared):
    page = ada.upload("t.csv", (shared / "reported" / "twin_with_hole.csv").read_bytes()).settled()
    (used,) = {"region", "region_code"} & shown_in_use(page)
    (twin,) = {"region", "region_code"} - {used}
    page = page.submit("choose", columns={used: "ignore"}, clusters="1").settled()
    assert f'also bring in "{twin}"' in page.text and twin in shown_in_use(page)
    assert twin in summary(page.submit("choose"))["families"]


def test_what_the_fit_would_refuse_is_refused_before_the_queue(ada):
    frame = entangled().with_columns(holed=pl.Series([None, *[1.5, 2] * 74, 1]))
    page = ada.upload("t.csv", frame.write_csv().encode()).settled()
    for name, use, words in (
        ("kind", "weights", '"kind" does not hold numbers'),
        ("holed", "weights", 'line 2, column "holed": a blank is not a weight'),
        ("ResponseId", "covariates", '"ResponseId" names the rows'),
    ):
        uses = dict.fromkeys(("kind", "holed"), "") | {name: use}
        page = page.submit("choose", columns=uses).settled()
        assert "Not started." in page.text and words in page.text and "--" not in page.text
        assert page.state()["state"] == "ready"
    for changes, words in (
        ({"clusters": "6-2"}, "to the larger: 2-6"),
        ({"clusters": "2-5000"}, "limit is 1,000"),
        ({"min_share": "0.5"}, "below 0.5"),
        ({weight_field(page, "a"): "0"}, "above 0, up to 100"),
        ({"clusters": "4", "min_share": "0.3"}, "4 clusters cannot each hold 0.3"),
    ):
        assert words in page.open("").submit("choose", **changes).text
        assert page.state()["state"] == "ready"


def test_steering_reaches_the_fit_and_no_note_names_a_flag(ada):
    page = ada.upload("t.csv", entangled().write_csv().encode()).settled()
    weights = {weight_field(page, "a"): "2", weight_field(page, "w"): "3"}
    run = page.submit("choose", columns={"w": "weights"}, clusters="2", min_share="0.1", **weights)
    run = run.settled()
    report = run.open("report").text
    assert "--min-share=0.1" in report and re.findall(r"--column-weight=(\S+)", report) == ["a=2"]
    for text in (run.text, report):
        assert 'under "Kind of row weights"' in text and "--weight-kind" not in text
    assert {"results.xlsx", "rules.txt", "rules.sql"} <= run.results().keys()
    assert "results.xlsx" in run.submit("names", **{"name-0": "Loyal"}).results()


def test_the_uses_of_regressions_and_visits_become_options():
    uses = {"id": "subject", "month": "time", "a,b": "predictors", "c": "predictors", "d": "adjust"}
    arguments = Job("fit", "t.csv", {}, {}, uses, {}, 1, 0, True).arguments(Path("t.csv"), None)
    expected = "--subject=id --time=month --predictors=a,b --predictors=c --adjust=d"
    assert arguments[-5:] == expected.split()


def test_an_outdated_page_overwrites_nothing_and_loses_nothing(ada):
    page = ada.upload("t.csv", two_groups("a,b,c")).settled()
    page.submit("choose", columns={"a": "ignore"}, find="")
    second = page.submit("choose", columns={"b": "ignore"}, start="")
    assert "changed in another tab" in second.text and shown_in_use(second) == {"a", "c"}
    assert shown_in_use(page.open("")) == {"b", "c"}
    assert shown_in_use(second.submit("choose", find="")) == {"a", "c"}


def test_a_replacement_is_read_afresh(ada):
    def packed(count, table):
        descriptor = {"descriptor.csv": "a\nGaussian\n"}
        return "t.zip", zipped({"data.csv": table, "param.ini": f"nbCluster={count}"} | descriptor)

    page = ada.upload(*packed(3, two_groups())).settled()
    page = page.submit("choose", header_row="3", descriptor="no", seed="1", read="").settled()
    page = page.submit("file", file=packed(4, two_groups())).settled()
    assert "60 rows" in page.text and shown_in_use(page) == {"a"}
    assert (fields(page)["clusters"], fields(page)["seed"]) == ("4", "1")
    page = page.submit("file", file=("t.csv", two_groups())).settled()
    assert fields(page)["clusters"] == ""


def test_each_sheet_keeps_its_own_choices(ada):
    rows = np.random.default_rng(0).random((9, 2))
    sheets = {"One": [("p", "q"), ("a", "b"), *rows], "Two": [("x", "y"), *rows], "Empty": []}
    with xlsxwriter.Workbook(packed := io.BytesIO()) as book:
        for name, lines in sheets.items():
            sheet = book.add_worksheet(name)
            for i, line in enumerate(lines):
                sheet.write_row(i, 0, line)
    page = ada.upload("t.xlsx", packed.getvalue()).settled()
    page = page.submit("choose", sheet="One", header_row="2", read="").settled()
    page = page.submit("choose", columns={"a": "ignore"}, sheet="Two", read="").settled()
    assert "9 rows" in page.text and shown_in_use(page) == {"x", "y"}
    page = page.submit("choose", sheet="Empty", read="").settled()
    assert "is empty" in page.text and b'<option value="One"' in page.content
    page = page.submit("choose", sheet="One", read="").settled()
    assert fields(page)["header_row"] == "2" and shown_in_use(page) == {"b"}
