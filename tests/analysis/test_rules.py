"""The rules: their words and their SQL, in databases that load the file in different ways."""

import csv
import json
import re
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

from mixtura import KMeans, Mixture

VALUE = r'"(?:[^"\\]|\\.)*"|-?\d[\d.e+-]*'


def meets(condition, row):
    """Reads a condition as a person would. Missing cells are None."""
    name, words = re.fullmatch(f"({VALUE}) is (.*)", condition).groups()
    cell = row[json.loads(name)]
    if cell is None or words in ("missing", "not missing"):
        return words.endswith("is missing") or words == (
            "missing" if cell is None else "not missing"
        )
    if re.match("at least|below|on or after|before", words):
        read = date.fromisoformat if isinstance(cell, date) else float
        limits = re.findall(f"(least|after|below|before) ({VALUE})", words)
        return all((cell >= read(end)) == (side in ("least", "after")) for side, end in limits)
    return (cell in map(json.loads, re.findall(VALUE, words))) != words.startswith(
        ("not", "neither")
    )


def by_the_text(text, rows):
    rules = [
        (json.loads(re.search(f"cluster ({VALUE})", head)[1]), [line[6:] for line in lines])
        for head, *lines in (block.splitlines() for block in text.split("\n\n")[1:])
    ]
    assert len(rules) <= 16
    met = [[name for name, tests in rules if all(meets(t, row) for t in tests)] for row in rows]
    assert {len(names) for names in met} == {1}
    return [names[0] for names in met]


def by_the_sql(sql, path):
    """The clusters from SQLite and DuckDB, each with the cells as text and with guessed types."""
    with Path(path).open(newline="", encoding="utf-8") as file:
        header, *lines = csv.reader(file)
    for frame in (pd.DataFrame(lines, columns=header), pd.read_csv(path)):
        with closing(sqlite3.connect(":memory:")) as database:
            frame.to_sql("data", database, index=False)
            yield pd.read_sql(sql, database)["cluster"].to_list()
    for as_text in (True, False):
        with duckdb.connect() as database:
            database.read_csv(str(path), header=True, all_varchar=as_text).create("data")
            yield [row[-1] for row in database.execute(sql).fetchall()]


def check(text, sql, path, rows):
    clusters = by_the_text(text, rows)
    for found in by_the_sql(sql, path):
        assert found == clusters
    return np.array(clusters)


@pytest.mark.parametrize(("name", "outcome"), [("cdnow_rfm", "spend_1998"), ("telco", "Churn")])
def test_real_segments_can_be_handed_over(run, shared, name, outcome):
    path = shared / "data" / f"{name}.csv"
    run(f"fit {path} --ignore {outcome} --no-report -o out")
    text, sql = (Path(f"out/rules.{kind}").read_text() for kind in ("txt", "sql"))
    rows = pl.read_csv(path, null_values=" ", infer_schema_length=None).to_dicts()
    agreement = np.mean(
        check(text, sql, path, rows) == pl.read_csv("out/clusters.csv")["cluster"].to_numpy()
    )
    assert agreement >= 0.9 and sql.count("SELECT") == 1
    assert float(re.search(r"([\d.]+)%", text)[1]) / 100 == pytest.approx(agreement, abs=0.02)


def day(value):
    return date(2021, 1, 1) + timedelta(int(value * 30))


def among(*levels):
    return lambda value: levels[int(value) % len(levels)]


HOSTILE = ["it's", 'say "no"', "a\nb -- c", "/* x", "'); DROP TABLE data; --", "back\\"]
#: For each kind of column: a cell's value, how the file spells it, and its mark for missing.
KINDS = {
    "blank": (float, str, ""),
    "space": (float, str, " "),
    "NA": (float, str, "NA"),
    "NaN": (float, str, "NaN"),
    "missing code": (float, str, "-999"),
    "money": (lambda value: round(value * 300), "${:,.2f}".format, "-"),
    "comma": (float, lambda value: str(value).replace(".", ","), "n/a"),
    "limit": (lambda value: max(value, 1.5), lambda value: "<1.5" if value == 1.5 else value, ""),
    "ISO date": (day, str, "NA"),
    "day first": (day, "{:%d/%m/%Y}".format, ""),
    "month first": (day, lambda value: f"{value.month}/{value.day}/{value.year}", "NA"),
    "codes": (among(7, 2, 9, 4, 3, 8), str, ""),
    "truth": (among(*["No"] * 3, *["Yes"] * 3), str, ""),
    "levels": (among(*HOSTILE), str, "?"),
    "spellings": (among(*"AAABBB"), lambda value: f" {value}", "NA"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_query_reads_the_file_as_the_words_do(tmp_path, kind):
    value_of, spelled, mark = KINDS[kind]
    rng, name = np.random.default_rng(0), 'the "x"; -- it\'s'
    group = rng.integers(3, size=300)
    values = [value_of(v) for v in (1 + 3 * group + rng.random(300) * 1.9).round(2).tolist()]
    values = [None if k == 2 else value for k, value in zip(group, values, strict=True)]
    cells = [mark if value is None else str(spelled(value)) for value in values]
    frame = pl.DataFrame({name: cells, "cluster": "old"})
    # The clusters lie in a column of clock times, which the rules cannot use.
    frame = frame.with_columns(at=pl.Series([f"{8 + 4 * k}:{rng.integers(10, 59)}" for k in group]))
    frame.write_csv(path := tmp_path / "t.csv")
    families = {name: "categorical"} if kind == "codes" else "auto"
    model = Mixture(3, families=families, covariance="diag", n_init=2).fit(path)
    rules = model.rename({0: 'it\'s -- "new"', 1: "/* b", 2: "Zoë"}).rules()
    found = check(rules.text, rules.sql, path, [{name: value} for value in values])
    assert len(set(zip(found, group, strict=True))) == len(set(found)) == 3
    assert rules.agreement == 1 and rules.unusable == ["at"]


def test_thresholds_are_round_and_unseen_holes_follow_the_majority():
    rng = np.random.default_rng(0)
    spend = np.concatenate([rng.uniform(100, 431, 300), rng.uniform(577, 900, 100)])
    rules = KMeans(2).fit(pl.DataFrame({"spend": spend})).rules()
    assert [rule.conditions for rule in rules.rules] == [
        ['"spend" is at least 500'],
        ['"spend" is below 500, or is missing'],
    ]


def test_a_rough_imitation_has_16_rules_at_most_and_says_how_rough(tmp_path):
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(3000, 8)).round(3))
    frame.write_csv(tmp_path / "t.csv")
    model = KMeans(20, n_init=1).fit(frame)
    rules = model.rules()
    found = check(rules.text, rules.sql, tmp_path / "t.csv", frame.to_dicts())
    assert rules.agreement < np.mean(found == model.labels_) < 0.7
    assert "No rule gives cluster" in rules.text


def test_one_cluster_has_one_rule(penguins):
    rules = Mixture(1).fit(penguins).rules()
    assert len(rules) == 1 and all(set(found) == {0} for found in by_the_sql(rules.sql, penguins))


def test_renaming_changes_only_the_names(run, penguins):
    run(f"fit {penguins} -k 3 --ignore species --no-report -o out")
    rows = pl.read_csv(penguins, null_values="NA").to_dicts()
    before = by_the_text(Path("out/rules.txt").read_text(), rows)
    run("""rename out "0=it's big" 1=0""")
    text, sql = (Path(f"out/rules.{kind}").read_text() for kind in ("txt", "sql"))
    after = [["it's big", "0", "2"][k] for k in before]
    assert list(map(str, by_the_text(text, rows))) == after
    assert all(found == after for found in by_the_sql(sql, penguins))


def test_rules_are_checked_on_rows_of_every_simulated_class():
    rng = np.random.default_rng(0)
    classes = rng.choice(3, 1000, p=[0.7, 0.15, 0.15])
    assert (
        Mixture(3).fit(10 * classes[:, None] + rng.normal(size=(1000, 1))).rules().agreement > 0.99
    )
