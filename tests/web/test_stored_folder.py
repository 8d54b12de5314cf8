"""A data folder of the first release opens whole."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from web.harness import Visitor

#: Written by release 0.1.0, less its secret key and its sessions. Never regenerate it.
FIRST_RELEASE = Path(__file__).with_name("release_0_1.zip")
FINISHED = "runs/7973fbee-5d3c-40d6-8362-0f9dc80222f6/"
READY = "runs/3936a017-c7de-4785-b5a5-186c05f2bd07/"
FAILED = "runs/a0abff6e-ded5-4748-882d-aa8730a18c3a/"


@pytest.fixture(scope="module")
def server(serve, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored") / "data"
    shutil.unpack_archive(FIRST_RELEASE, folder)
    return serve(folder=folder)


@pytest.fixture(scope="module")
def ada(server):
    visitor = Visitor(server.url)
    assert "old.csv" in visitor.sign_in("ada").text
    return visitor


def test_stored_sentences_are_shown(ada):
    results = ada.get(FINISHED).text
    assert "2 clusters in 60 rows" in results and "(a decimal comma)" in results
    assert '"20.1.7" is not a number. Correct it, or pass --family b=' in ada.get(READY).text
    assert "This run failed. ragged.csv, line 4 has 3 cells" in ada.get(FAILED).text


def test_results_download_as_they_were_stored(server, ada):
    page = ada.get(FINISHED)
    stored = {f.name: f.read_bytes() for f in (server.folder / FINISHED / "results").iterdir()}
    assert len(stored) == 5 and page.results() == stored
    assert {name: page.open(f"results/{name}").content for name in stored} == stored
    assert page.open("report").content.endswith(stored["report.html"].partition(b"<body>")[2])
    assert "Back to old.csv" in page.open("report").text


def clusters(page):
    return pl.read_csv(page.results()["clusters.csv"])


def test_the_stored_model_predicts_as_it_fitted(server, ada):
    page, upload = ada.get(FINISHED), (server.folder / FINISHED / "upload").read_bytes()
    applied = page.submit("apply", file=("new.csv", upload))
    assert_frame_equal(clusters(applied).drop("line"), clusters(page), rel_tol=1e-12, abs_tol=1e-15)


def test_a_stored_run_is_fitted_again_with_its_choices(ada):
    page = ada.get(FINISHED)
    copy = page.submit("again")
    assert "Left out: constant (always Lyon)" in copy.text
    assert clusters(copy.submit("choose"))["cluster"].equals(clusters(page)["cluster"])
