"""Choosing among many columns, names, other counts, and the slips that people make."""

import io
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from surveys import survey
from web.harness import PASSWORD, Visitor, two_groups, zipped

from mixtura import Mixture


def summary(page):
    return json.loads(page.results()["summary.json"])


@pytest.fixture(scope="module")
def twins():
    frame = pl.read_csv(two_groups("a,b,c", 120))
    kind = np.random.default_rng(0).integers(3, size=120)
    return (
        frame.with_columns(
            species=np.array(list("xyz"))[kind],
            code=kind,
            total=(pl.col("a") + pl.col("b")).round(2),
        )
        .write_csv()
        .encode()
    )


def test_what_the_page_shows_is_fitted_and_names_and_counts_take_no_search(ada, twins):
    run = (
        ada.upload("t.csv", twins)
        .fit(columns={"species": "compare", "b": "ignore", "total": "ignore"})
        .settled()
    )
    assert set(summary(run)["families"]) == {"a", "c"} and "low a" in run.text
    before = run.results()
    named = run.submit("names", **{"name-0": "Loyal"}).settled()
    assert "Loyal" in named.text and summary(named)["cluster_names"] == ["Loyal", 1]
    assert named.results()["comparisons.csv"].replace(b"Loyal", b"0") == before["comparisons.csv"]
    assert "Two clusters would be" in named.submit("names", **{"name-1": "Loyal"}).text
    three = named.submit("title", title="Spring <run>").submit("switch", count="3").settled()
    assert summary(three)["n_clusters"] == 3 and three.path != run.path
    beside = three.open(f"beside?other={run.path.split('/')[2]}").text
    assert "Where the rows went" in beside and "Spring <run>" in beside and "Loyal" in beside


def test_a_survey_with_a_covariate_and_weights_gives_what_python_does(ada):
    frame = survey(0, weighted=True).with_columns(weight=(pl.col("weight") * 0.45).round())
    roles = {"x": "covariates", "y": "compare", "truth": "ignore", "weight": "weights"}
    page = ada.upload("survey.csv", frame.write_csv().encode())
    run = page.fit(columns=roles, clusters="2", weight_kind="sampling").settled()
    model = Mixture(2, ignore=["y", "truth", "weight"], weight_kind="sampling")
    model.fit(frame, sample_weight=frame["weight"], covariates="x")
    written = pl.read_csv(run.results()["coefficients.csv"])
    assert np.allclose(written[:, 2:], model.coefficients_[:, 2:], rtol=1e-4)
    effective = frame["weight"].sum() ** 2 / (frame["weight"] ** 2).sum()
    assert summary(run)["total_weight"] == pytest.approx(effective)


def test_a_descriptors_classes_can_be_left_out(ada):
    data = pl.read_csv(two_groups()).with_columns(z=np.arange(60) % 3).write_csv()
    descriptor = "a,b,z\nGaussian,Gaussian,LatentClass\n"
    page = ada.upload("t.zip", zipped({"data.csv": data, "descriptor.csv": descriptor}))
    assert summary(page.fit(columns={"z": "ignore"}, clusters="2"))["left_out"] == {"z": "ignored"}


def test_sheets_header_rows_and_marks(ada):
    with xlsxwriter.Workbook(packed := io.BytesIO()) as book:
        book.add_worksheet("Notes").write(0, 0, "none")
        sheet = book.add_worksheet("Data")
        for i, row in enumerate(
            [("a", "b"), (2020, 2021), *np.random.default_rng(0).random((9, 2))]
        ):
            sheet.write_row(i, 0, row)
    page = ada.upload("t.xlsx", packed.getvalue()).settled()
    assert b'<option value="Notes"' in page.content
    assert "9 rows" in page.submit("choose", header_row="2", read="").settled().text
    page = ada.upload("t.csv", b"a;b\n0,0;1,5\n-999,0;2,5\n1,5;0,5\n").settled()
    assert "1 missing" in page.submit("choose", missing="-999,0", read="").settled().text


def test_what_cannot_work_is_refused_before_the_queue(ada):
    page = ada.upload("t.csv", two_groups()).settled()
    assert b'value="lognormal"' in page.content and b'value="poisson"' not in page.content
    refused = page.submit("choose", clusters="61")
    assert "60 rows, too few for 61" in refused.text and refused.state()["state"] == "ready"
    assert "--" not in refused.text
    assert "is a PDF" in ada.upload("t.pdf", b"%PDF-1.7\n\x80\x81").settled().text


def test_a_bad_file_can_be_replaced(ada):
    page = ada.upload("t.zip", zipped({"data.csv": two_groups(), "param.ini": "nbCluster = two"}))
    assert "nbCluster" in page.settled().text
    run = page.fit(clusters="2").settled()
    failed = run.submit("apply", file=("new.csv", two_groups("x,y"))).settled()
    assert "This run failed" in failed.text
    new = pl.read_csv(two_groups()).with_columns(id=np.arange(60) + 500).write_csv().encode()
    mended = failed.submit("file", file=("new.csv", new))
    assert mended.results()["clusters.csv"].startswith(b"id,cluster")
    assert "resemble those of the fit" in mended.settled().text


def twice(press):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda _: press(), range(2)))


def test_double_clicks_and_an_expired_sign_in(server):
    visitor = Visitor(server.url)
    form = visitor.get("/sign-up")
    fields = form.markup.forms[-1][1] | {
        "username": "bo",
        "password1": PASSWORD,
        "password2": PASSWORD,
    }
    cookie = "; ".join(f"{each.name}={each.value}" for each in visitor.cookies)
    pages = twice(lambda: Visitor(server.url, Cookie=cookie).post("/sign-up", **fields))
    assert [page.status for page in pages] == [200, 200] and "already" not in pages[0].text + pages[
        1
    ].text

    home = visitor.sign_in("bo")
    first, second = twice(lambda: home.submit(file=("t.csv", two_groups())))
    assert first.path == second.path != "/" and visitor.get("/").text.count("t.csv") == 1

    page = first.settled()
    with closing(sqlite3.connect(server.folder / "mixtura.sqlite3")) as database, database:
        database.execute("DELETE FROM django_session")
    back = page.submit("choose").submit(username="bo", password=PASSWORD)
    assert (back.status, back.path) == (200, page.path)
