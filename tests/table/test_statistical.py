import datetime
import json
import struct

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from typer.testing import CliRunner

from mixtura import Mixture
from mixtura.cli import app
from mixtura.errors import InputError
from mixtura.table import as_table, read_table
from mixtura.table.partitions import Partitions

FIVE = dict(enumerate(["Poor", "Modest", "Decent", "Fine", "Superb"], 1))
DOTTED = {1: "Not at all", **dict.fromkeys(range(2, 7), "."), 7: "Fully"}
# Finnish, of which the reader knows no word.
UNSURE, REFUSED = "En osaa sanoa", "Kieltäytyi"
AGES = list(range(18, 91))


@pytest.fixture
def saved(tmp_path):
    """A file in which every column has the same labels."""

    def saved(columns, labels=None, kind="sav", name="survey", **options):
        frame, path = pd.DataFrame(columns), tmp_path / f"{name}.{kind}"
        if labels:
            options["variable_value_labels"] = dict.fromkeys(frame, labels)
        getattr(pyreadstat, f"write_{kind}")(frame, str(path), **options)
        return path

    return saved


def kinds(table):
    return [finding.kind for finding in table.findings()]


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (DOTTED, "number"),
        ({1: "never", 5: "always"}, "number"),
        ({1: "low", 9: "high"}, "number"),
        ({1: "left", 4: "centre", 7: "right"}, "number"),
        ({-3: "against", 3: "for"}, "number"),
        (FIVE, "category"),
        ({1: "Other", 2: "Bus", 3: "Other", 4: "Null"}, "category"),
        ({10: "Clerk", 20: "Farmer", 30: "Nurse"}, "category"),
    ],
)
def test_a_value_is_read_alike_whatever_else_occurs(saved, contents, labels, kind):
    values = list(range(min(labels), max(labels) + 1)) if kind == "number" else list(labels)
    whole = contents(read_table(saved({"q": values}, labels)))["q"]
    assert None not in whole and len(set(whole)) == len(values)
    for rows in ([0], [-1], [-2], [0, -1], [0, 1, -1]):
        table = read_table(saved({"q": [values[row] for row in rows]}, labels))
        assert (table.kind("q"), contents(table)["q"]) == (kind, [whole[row] for row in rows])


@pytest.mark.parametrize("fitted", [DOTTED, {code: f"step {'i' * code}" for code in range(1, 8)}])
def test_new_rows_are_read_by_the_labels_of_the_fit(saved, fitted):
    random = np.random.default_rng(0)
    answers = np.vstack([random.integers(1, 4, (60, 3)), random.integers(5, 8, (60, 3))])
    answers[0] = 4
    model = Mixture(2).fit(saved(dict(zip("abc", answers.T, strict=True)), fitted))
    sixes = {name: [6.0] for name in "abc"}
    translated = {code: f"Stufe {'i' * code}" for code in range(1, 8)}
    for labels in (fitted, translated, fitted | {6: "Almost"}, DOTTED, None):
        assert model.predict_proba(saved(sixes, labels))[0, model.labels_[-1]] > 0.99
    assert model.predict_proba(pd.DataFrame(sixes))[0, model.labels_[-1]] > 0.99


def test_rules_decide_between_numbers_and_levels(saved, contents):
    def read(path, rule):
        return contents(read_table(path, rules={"q": rule}))["q"]

    assert read(saved({"q": [6, 7]}, DOTTED), {"kind": "category"}) == ["._5", "Fully"]
    assert read(saved({"q": [2, 5]}, FIVE), {"kind": "number"}) == [2, 5]
    rule = read_table(saved({"q": [1, 2]}, {1: "man", 2: "woman"})).rules()["q"]
    assert read(saved({"q": [1, 2]}, {1: "woman", 2: "man"}), rule) == ["woman", "man"]
    labels = {98: UNSURE, 99: REFUSED}
    rule = json.loads(json.dumps(read_table(saved({"q": AGES}, labels)).rules()["q"]))
    assert read(saved({"q": [98, 97]}, labels | {97: "Not asked"}), rule) == [None, None]
    assert contents(as_table({"q": [99, 40]}, rules={"q": rule}))["q"] == [None, 40]
    with pytest.raises(InputError, match="damaged"):
        read(saved({"q": [1]}), rule | {"labels": [1]})


@pytest.mark.parametrize("kind", ["sav", "dta"])
@pytest.mark.parametrize(
    ("unlabelled", "answers", "non_answers"),
    [
        (AGES, {}, {98: "Don't know", 99: "Refused"}),
        (AGES, {90: "90 or older"}, {98: UNSURE, 99: REFUSED}),
        (range(18, 97), {97: "97 tai yli"}, {98: UNSURE, 99: REFUSED}),
        (AGES, {}, {99: UNSURE}),
        (AGES, {99: "99 tai yli"}, {-1: UNSURE}),
        (range(50, 120), {}, {98: "Don't know"}),
        (range(12), {0: "None"}, {-9: REFUSED, -8: UNSURE}),
        (range(11), {0: "vasen", 10: "oikea"}, {-1: UNSURE, 77: REFUSED, 88: "Ei vastausta"}),
        (range(1, 8), {1: "vähän", 7: "paljon"}, {8: UNSURE, 9: REFUSED}),
        (range(1, 6), {1: "vähän", 5: "paljon"}, {9: UNSURE}),
        ((), FIVE, {8: UNSURE, 9: REFUSED}),
        ((), FIVE, {6: "Don't know", 7: "Refused"}),
        ((), FIVE, {0: "Not applicable"}),
        ((), FIVE | {7: "Homemaker"}, {8: "Don't know"}),
        ((), FIVE | {9: "Bicycle"}, {}),
        ((), FIVE | {97: "Other", 98: "None of these"}, {99: "Refused"}),
        ((), {code: f"Area {'i' * code}" for code in range(1, 10)}, {}),
        ((), {-2: "a", -1: "b", 0: "c", 1: "d", 2: "e"}, {9: "Don't know"}),
        ((), {-2: "a", -1: "b", 1: "d", 2: "e"}, {}),
        ((), {1: "Granted", 2: "Pending", 3: "Withdrawn", 4: "Refused"}, {}),
        ((), {1: "Worse", 2: "Don't know", 3: "Better"}, {}),
        ((), {1: "Very sure", 2: "Quite sure", 3: "Fairly sure", 4: "Not sure"}, {}),
        (range(1, 8), {1: "Does not apply at all", 7: "Perfectly"}, {-1: "No answer"}),
        (range(1, 6), {1: "Famous", 5: "Unknown"}, {}),
        (range(11), {0: "Left", 10: "Right"}, {11: "Refused"}),
        (range(1, 10), {1: "vähän", 9: "paljon"}, {99: UNSURE}),
        (range(1, 10), {1: "vähän", 5: "jonkin", 9: "paljon"}, {98: UNSURE, 99: REFUSED}),
        (range(-5, 6), {-5: "kylmä", 5: "kuuma"}, {}),
        (range(100), {0: "kylmä", 99: "kuuma"}, {}),
    ],
)
def test_non_answers_are_missing_and_answers_stay(
    saved, contents, kind, unlabelled, answers, non_answers
):
    values = sorted({*unlabelled, *answers, *non_answers})
    table = read_table(saved({"q": values}, answers | non_answers, kind))
    assert [cell is None for cell in contents(table)["q"]] == [v in non_answers for v in values]
    assert kinds(table) == ["label_as_missing"] * bool(non_answers)
    assert table.kind("q") == ("number" if unlabelled else "category")
    assert table.original()["q"].n_unique() == len(values)


def test_what_the_file_or_the_user_says_comes_first(saved, contents):
    labels, columns = FIVE | {8: "Don't know", 9: REFUSED}, {"q": [1, 5, 8, 9]}
    nominal = read_table(saved(columns, labels, variable_measure={"q": "nominal"}))
    assert None not in contents(nominal)["q"] and not nominal.ordered("q")
    ordinal = read_table(saved(columns, labels, variable_measure={"q": "ordinal"}))
    assert contents(ordinal)["q"] == ["Poor", "Superb", None, None] and ordinal.ordered("q")
    told = read_table(saved(columns, labels), missing="9")
    assert contents(told)["q"] == ["Poor", "Superb", "Don't know", None]
    declared = saved({"q": [1, 5, 6]}, {1: "a", 5: "b", 6: "c"}, missing_ranges={"q": [6]})
    assert contents(read_table(declared))["q"] == [1, 5, None]
    unlabelled_code = read_table(saved({"q": [*AGES, 999, 999]}, {90: "90 or older"}))
    assert contents(unlabelled_code)["q"] == [*AGES, None, None]


def test_labelled_text(saved, contents):
    path = saved({"q": ["F", "", "X"]}, {"M": "man", "F": "woman"})
    assert contents(read_table(path))["q"] == ["woman", None, "X"]
    assert contents(read_table(path, rules={"q": {"kind": "text"}}))["q"] == ["F", None, "X"]


@pytest.fixture
def survey(saved):
    """Non-answers in the first two rows."""

    def survey(name="survey"):
        random = np.random.default_rng(1)
        columns = {
            "age": [98, 99, *random.integers(18, 80, 58)],
            "pay": ["a", "b", *random.normal(30, 5, 58).round(1).tolist()],
            "mood": [8, "a", *random.integers(1, 6, 58).tolist()],
        }
        labels = {
            "age": {98: "Don't know", 99: "Refused"},
            "mood": FIVE | {8: "Don't know", "a": "Away"},
        }
        tags = {"pay": ["a", "b"], "mood": ["a"]}
        options = {"variable_value_labels": labels, "missing_user_values": tags}
        return saved(columns, kind="dta", name=name, **options)

    return survey


def test_non_answers_are_filled_and_stay_in_the_users_table(survey, tmp_path):
    result = CliRunner().invoke(app, ["fit", str(survey()), "-k", "1", "-o", str(tmp_path / "out")])
    assert result.exit_code == 0, result.output
    kept = pl.read_csv(tmp_path / "out" / "clustered.csv", infer_schema=False)
    assert kept[:2, :3].rows() == [("98.0", ".a", "Don't know"), ("99.0", ".b", "Away")]
    filled = pl.read_csv(tmp_path / "out" / "imputed.csv")
    assert filled["age"].max() < 80 and filled["pay"][:2].is_between(25, 35).all()
    assert set(filled["mood"]) == set(FIVE.values())


def test_files_in_parts_keep_their_labels(survey, contents, tmp_path):
    whole = contents(read_table(survey("one")))
    survey("two")
    parts = Partitions.read(str(tmp_path / "*.dta"))
    assert contents(parts.preview) == {name: cells * 2 for name, cells in whole.items()}
    assert parts.preview.ordered("mood") and parts.preview.original()["age"][0] == 98


@pytest.mark.parametrize(
    ("kind", "form", "second"),
    [("sav", "TIME8", 1), ("sav", "DTIME11", 1), ("xport", "TIME8.", 1), ("dta", "%tcHH:MM", 1000)],
)
def test_durations_keep_their_days(saved, contents, kind, form, second):
    hours = {"took": [25, 0.5, -2, None], "clock": [8.5, 17, 6, None], "row": [1, 2, 3, 4]}
    frame = pd.DataFrame(hours) * [3600 * second, 3600 * second, 1]
    table = read_table(saved(frame, kind=kind, variable_format={"took": form, "clock": form}))
    assert contents(table) == hours
    assert table.original()["clock"][0] == datetime.time(8, 30)


@pytest.mark.parametrize(
    ("kind", "options", "encoding", "words"),
    [
        ("dta", {"version": 12}, "cp1251", ["Москва", "Новгород"]),
        ("dta", {"version": 13}, "cp1251", ["Москва", "Новгород"]),
        ("dta", {"version": 12}, "utf-8", ["Москва", "Новгород"]),
        ("dta", {"version": 15}, "latin-1", ["Genève", "Zürich"]),
        ("xport", {}, "cp1252", ["Genève", "Zürich"]),
        ("xport", {}, "shift_jis", ["東京", "大阪"]),
    ],
)
def test_encodings(saved, contents, kind, options, encoding, words):
    blanks = [letter * len(w.encode(encoding)) for letter, w in zip("QZ", words, strict=True)]
    path = saved({"city": blanks}, kind=kind, **options)
    for blank, word in zip(blanks, words, strict=True):
        path.write_bytes(path.read_bytes().replace(blank.encode(), word.encode(encoding)))
    told, guessed = read_table(path, encoding=encoding), read_table(path)
    assert contents(told)["city"] == contents(guessed)["city"] == words
    assert (kinds(told), kinds(guessed)) == ([], ["encoding"] * (encoding != "utf-8"))
    for wrong in ("ascii", "nonsense"):
        with pytest.raises(InputError, match=rf"{wrong}.*read_table\(encoding="):
            read_table(path, encoding=wrong)


def test_portable_file(saved, contents):
    columns = {"X": [1.5, None, 3], "CITY": ["Lyon", "Nice", "Metz"]}
    path = saved(columns, kind="por")
    assert contents(read_table(path)) == columns
    path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n"))
    assert contents(read_table(path, encoding="cp1252")) == columns


def catalog(name, labels):
    """A 32-bit sas7bcat file with one numeric format, which pyreadstat cannot write."""
    size = 2048
    header, index, block = bytearray(size), bytearray(size), bytearray(106)
    header[12:32] = bytes.fromhex("c2ea8163b31411cfbd92080009c7318c181f1011")
    header[37], header[70] = 1, 20  # Little-endian, and UTF-8.
    struct.pack_into("<III", header, 196, size, size, 4)
    header[216:224] = b"9.0401M0"
    struct.pack_into("<4sIH40xc", index, 856, b"XLSR", 4, 16, b"O")
    struct.pack_into("<8s22xII", block, 8, name.ljust(8).encode(), len(labels), len(labels))
    for place, code in enumerate(labels):
        block += struct.pack("<2xH6xI8x", 24, place) + struct.pack(">d", -code)
    for label in labels.values():
        block += struct.pack("<8xH", len(label.encode())) + label.encode() + b"\0"
    page = (struct.pack("<22xH8x", len(block)) + block).ljust(size, b"\0")
    return bytes(header + bytes(size) + index + bytes(size) + page)


def test_sas_catalog(saved, contents, tmp_path):
    labels = tmp_path / "formats.sas7bcat"
    labels.write_bytes(catalog("MOOD", FIVE | {9: "Don't know"}))
    path = saved({"q": [2, 5, 9], "x": [2, 5, 9]}, kind="xport", variable_format={"q": "MOOD8."})
    expected = {"q": ["Modest", "Superb", None], "x": [2, 5, 9]}
    assert contents(read_table(path, catalog=labels)) == expected
    result = CliRunner().invoke(app, ["inspect", str(path), "--catalog", str(labels)])
    assert "Don't know" in result.output
    for data, given in ((labels, None), (path, path), (saved({"q": [1]}), labels)):
        with pytest.raises(InputError, match=r"read_table\(catalog="):
            read_table(data, catalog=given)
