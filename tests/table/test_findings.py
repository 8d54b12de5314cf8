"""Notices and errors as data, and how Python and the command line word them."""

import json
import pickle

import polars as pl
import pytest
from typer.testing import CliRunner

from mixtura.cli import app
from mixtura.errors import InputError
from mixtura.findings import Finding, Option, keyword
from mixtura.flags import flag
from mixtura.table import as_table, read_table

TYPO = "Survey of 2024\n\na,it's {b}\n" + "".join(
    f"{i},{'20.1.7' if i == 3 else i + 0.5}\n" for i in range(20)
)


@pytest.fixture
def typo(tmp_path):
    (tmp_path / "typo.csv").write_text(TYPO)
    return tmp_path / "typo.csv"


def refusal(table, name):
    with pytest.raises(InputError) as caught:
        table.numbers(name)
    return caught.value


def test_an_error_holds_its_column_its_line_and_the_option_that_settles_it(typo):
    error = refusal(read_table(typo).take(slice(2, 9)), "it's {b}")
    found = error.finding
    assert (found.kind, found.column, found.line) == ("not_a_number", "it's {b}", 7)
    assert found.options == [Option("families", "categorical", "it's {b}")]
    # Dask's workers send their errors so.
    assert pickle.loads(pickle.dumps(error)).finding == found


def test_a_frame_has_no_lines():
    found = refusal(as_table(pl.DataFrame({"v": [1.0, float("inf")]})), "v").finding
    assert (found.kind, found.column, found.line) == ("infinite", "v", None)


def test_columns_that_were_read_alike_share_a_finding(tmp_path):
    (tmp_path / "t.csv").write_text("a;{columns};c\n1,5;2,5;x\n3,25;4,75;y\n")
    table = read_table(tmp_path / "t.csv")
    (found,) = table.findings()
    assert (found.kind, found.column, found.others) == ("decimal_comma", "a", ("{columns}",))
    assert table.notices() == [
        'Read numbers as in 1.234,5 (a decimal comma) in columns "a" and "{columns}".'
    ]


@pytest.mark.parametrize(
    ("option", "in_python", "in_a_shell"),
    [
        (Option("families", "poisson", "b"), "families={'b': 'poisson'}", "--family b=poisson"),
        (Option("ignore", "$(a b)"), "ignore='$(a b)'", "--ignore '$(a b)'"),
        (Option("n_clusters", 1), "n_clusters=1", "-k 1"),
        (Option("random_state", 0), "random_state=0", "--seed 0"),
        (Option("n_jobs"), "n_jobs", "--jobs"),
        (Option("sample_weight"), "sample_weight", "--weights"),
        (Option("equal_proportions", True), "equal_proportions=True", "--equal-proportions"),
        (Option("header", False), "read_table(header=False)", "--no-header"),
        (Option("decimal", ","), "read_table(decimal=',')", "--decimal ,"),
        (Option("missing"), "read_table(missing=...)", "--missing"),
    ],
)
def test_each_front_spells_an_option_its_own_way(option, in_python, in_a_shell):
    assert (keyword(option), flag(option)) == (in_python, in_a_shell)


def test_the_command_line_gives_records_only_to_a_program_that_asks(typo):
    plain = CliRunner().invoke(app, ["inspect", str(typo)])
    assert plain.exit_code == 2 and len(plain.stderr.splitlines()) == 1
    assert "pass --family 'it'\"'\"'s {b}'=categorical." in plain.stderr

    asked = CliRunner().invoke(app, ["inspect", str(typo)], env={"MIXTURA_PROGRESS": "json"})
    notice, error, last = asked.stderr.splitlines()
    assert (asked.stdout, last) == (plain.stdout, plain.stderr.strip())
    assert [Finding.from_record(json.loads(notice)["notice"])] == read_table(typo).findings()
    assert "Error: " + Finding.from_record(json.loads(error)["error"]).worded(flag) == last
