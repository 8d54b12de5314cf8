"""A run from upload to deletion, and who may see it."""

import io
import json

import pytest
import xlsxwriter
from web.harness import Visitor, mixtura, two_groups, until, zipped

from mixtura.report.manifest import MANIFEST

NAME = "<img src=x onerror=alert(1)>"
LEVEL = "<script>alert(2)</script>"


def marked_up_table():
    header, *rows = two_groups(f"{NAME},--seed=5,a=b").decode().splitlines()
    rows = [f"{row},{LEVEL if i < 20 else '=1+1'}" for i, row in enumerate(rows)]
    return "\n".join([f"{header},<b>kind<b>", *rows]).encode()


@pytest.fixture(scope="module")
def ready(ada):
    return ada.upload("<i>odd & co.csv", marked_up_table()).settled()


@pytest.fixture(scope="module")
def finished(ready):
    uses = {"--seed=5": "ignore", "a=b": "lognormal", "<b>kind<b>": "compare"}
    return ready.fit(clusters="1-3", columns=uses).settled()


def test_choices_reach_the_fit_whatever_the_columns_are_called(finished):
    summary = json.loads(finished.results()["summary.json"])
    assert summary["sizes"] == [40, 20]
    assert summary["families"] == {NAME: "gaussian", "a=b": "lognormal"}
    assert summary["left_out"]["--seed=5"] == "ignored"
    assert summary["comparison"]["ari"] == 1
    assert "2 clusters in 60 rows" in finished.text


def test_markup_in_names_and_levels_stays_text(ada, ready, finished):
    report, listing = finished.open("report"), ada.get("/")
    assert NAME in ready.text and LEVEL[:20] in ready.text and "<b>kind<b>" in ready.text
    assert NAME in report.text
    for page in (ready, finished, listing, finished.open("delete")):
        assert "<i>odd & co.csv" in page.text
        assert not {"i", "b"} & set(page.markup.tags)
        assert page.markup.tags.count("script") == page.markup.tags.count("img") == 1
        assert "script-src 'self';" in page.headers["Content-Security-Policy"]
    assert "script" not in report.markup.tags and NAME.encode() not in report.content
    assert report.headers["Content-Security-Policy"].startswith("sandbox allow-downloads; default")


def test_no_path_of_the_server_is_in_the_results(server, finished):
    for name, content in finished.results().items():
        assert str(server.folder.parent).encode() not in content, name
        assert finished.open(f"results/{name}").content == content
    assert finished.open("results/upload").status == 404
    assert finished.open(f"results/{MANIFEST}").status == 404


def test_a_run_is_closed_to_everyone_but_its_owner(server, ada, finished):
    running, other, stranger = ada.start_endless_run(), server.user("bob"), Visitor(server.url)
    file = ("new.csv", marked_up_table())
    for run in (finished, running):
        for part in ("", "status", "report", "download", "delete", "results/clusters.csv"):
            assert other.get(run.path + part).status == 404
            assert stranger.get(run.path + part).path == "/sign-in"
        for part in ("choose", "cancel", "delete", "again", "apply"):
            for visitor, outcome in (
                (other, (404, run.path + part)),
                (stranger, (200, "/sign-in")),
            ):
                page = visitor.post(run.path + part, csrfmiddlewaretoken=visitor.token(), file=file)
                assert (page.status, page.path) == outcome
    assert "None yet" in other.get("/").text
    assert finished.state()["state"] == "done"
    until(lambda: running.state()["state"] == "running")

    # Others can upload and see their columns meanwhile, and then wait their turn.
    waiting = other.upload("next.csv", two_groups()).fit()
    assert "Waiting for 1 earlier run" in waiting.text
    assert "Cancelled" in waiting.submit("cancel").text
    assert "Cancelled" in running.submit("cancel").text
    until(lambda: not server.jobs())


def test_an_earlier_model_is_applied_as_the_command_line_applies_it(finished, tmp_path):
    new = f"a=b;{NAME}\n32,5;31,5\n20,5;\n19,5;20,5\n".encode()
    applied = finished.submit("apply", file=("new.csv", new))
    (tmp_path / "new.csv").write_bytes(new)
    (tmp_path / "model.json").write_bytes(finished.results()["model.json"])
    mixtura("predict", "model.json", "new.csv", "-o", "out", cwd=tmp_path, check=True)
    visible = (tmp_path / "out").glob("[!.]*")
    assert applied.results() == {file.name: file.read_bytes() for file in visible}
    assert "2 clusters in 3 rows" in applied.settled().text


def test_trying_other_settings_keeps_the_first_results(server, finished):
    before = finished.results()
    copy = finished.submit("again")
    assert copy.path != finished.path
    assert copy.markup.form("choose")[1]["clusters"] == "1-3"
    copy = copy.submit("choose", columns={NAME: "labels", "a=b": "labels"})
    assert "Only one column" in copy.text
    assert "Give a number from 1" in copy.submit("choose", clusters="0").text

    folder = server.folder / copy.path.strip("/")
    assert folder.is_dir()
    assert "Deleted" in copy.open("delete").submit().text
    assert not folder.exists() and copy.open("").status == 404
    assert finished.results() == before


def test_an_ambiguous_file_is_settled_by_the_reading_options(ada):
    rows = [f"0{1 + i % 9}/0{1 + i % 4}/2024,{i * i % 17}.5" for i in range(20)]
    page = ada.upload("days.csv", "\n".join(["day,x", *rows]).encode()).settled()
    assert "is ambiguous" in page.text
    assert 'Pass "Day first" under "Date order" or "Month first" under' in page.text
    page = page.submit("choose")
    assert page.state()["state"] == "ready"
    page = page.submit("choose", dates="mdy").settled()
    assert "is ambiguous" not in page.text and "2024-09-" in page.text


def test_the_notes_and_the_error_of_a_job_name_fields(ada):
    finished = ada.upload("t.csv", two_groups("x0,x1")).fit(clusters="2").settled()
    applied = finished.submit("apply", file=("new.csv", b"20.5,19.5\n32.5,31.5\n")).settled()
    assert '"Column names" under "First row" changes that.' in applied.text
    failed = finished.submit("apply", file=("new.csv", b"x0,x1\n1,2\n3,4\n5,6,7\n8,9\n")).settled()
    assert "This run failed. new.csv, line 4 has 3 cells" in failed.text
    assert 'or pass "Separator".' in failed.text


def test_a_workbook_is_read_and_a_failed_reading_can_be_mended(ada):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        for name, rows in (("first", 30), ("second", 12)):
            sheet = book.add_worksheet(name)
            sheet.write_column(0, 0, [f"{name}_x", *(i * i % 7 + 0.5 for i in range(rows))])
    page = ada.upload("book.xlsx", content.getvalue()).settled()
    page = page.submit("choose", sheet="third").settled()
    assert 'This run failed. book.xlsx has no sheet "third". Give "Sheet" a' in page.text
    assert "12 rows, 1 column" in page.submit("choose", sheet="second").settled().text


def test_a_table_with_no_usable_column_still_offers_its_columns(ada):
    page = ada.upload("same.csv", b"site,year\n" + b"Lyon,2024\n" * 9).settled()
    assert "no column to cluster on" in page.text and "site" in page.markup.labels


def test_choices_are_kept_across_the_pages_of_a_wide_table(ada):
    table = two_groups(",".join(f"c{j}" for j in range(150)), 12)
    first = ada.upload("wide.zip", zipped({"wide.csv": table})).settled()
    second = first.submit("choose", turn=2, columns={"c3": "ignore"})
    assert "c149" in second.markup.labels and "c3" not in second.markup.labels
    first = second.submit("choose", turn=1).markup
    assert first.form("choose")[1][first.labels["c3"]] == "ignore"
