"""Comparing columns of labels that may come from different tables, in different row orders."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mixtura.analysis.agreement import adjusted_rand, match_clusters, normalized_mutual_information
from mixtura.arrays import Ints
from mixtura.columns.distances import naming_column
from mixtura.columns.screening import screen
from mixtura.errors import InputError
from mixtura.findings import Finding, Option
from mixtura.table import Table
from mixtura.table.spelling import listed, name_key, quoted

type Keys = list[str | None]


@dataclass(frozen=True)
class Labelling:
    title: str
    table: Table
    column: str


def label_column(table: Table) -> str:
    """The column called "cluster", or else the only one that is not an identifier."""
    named = [name for name in table.names if name_key(name) == "cluster"]
    candidates = named or (table.names if len(table.names) == 1 else screen(table).used)
    if len(candidates) > 1:
        raise InputError(
            f"{table.source} has the columns {listed(map(quoted, table.names))}. "
            "Name the one to compare, as in FILE:COLUMN.",
            kind="which_column",
        )
    return candidates[0]


def compare_labellings(a: Labelling, b: Labelling, key: str | None = None) -> dict[str, Any]:
    """The indices and the matched table, over the rows that both label. Notices are findings."""
    rows_a, rows_b, notices = _paired_rows(a, b, key)
    first = a.table.categories(a.column).take(rows_a)
    second = b.table.categories(b.column).take(rows_b)
    known = ~(first.incomplete | second.incomplete)
    if not known.any():
        sentence = f"No row has a label in both {a.title} and {b.title}."
        raise InputError(sentence, kind="no_common_rows")
    if not known.all():
        sentence = f"Left out rows with no label in {a.title} or {b.title}: {(~known).sum():,}."
        notices.append(Finding.of("unlabelled_rows", sentence))
    codes = first.codes[known], second.codes[known]
    table = match_clusters(*codes)
    return {
        "a": a.title,
        "b": b.title,
        "n_rows": int(known.sum()),
        "ari": adjusted_rand(*codes),
        "nmi": normalized_mutual_information(*codes),
        "matched": float(table.counts.trace() / known.sum()),
        "a_labels": [first.levels[code] for code in table.rows],
        "b_labels": [second.levels[code] for code in table.columns],
        "counts": table.counts.tolist(),
        "notices": notices,
    }


def _paired_rows(a: Labelling, b: Labelling, key: str | None) -> tuple[Ints, Ints, list[Finding]]:
    key = None if a.table is b.table else key or _shared_identifier(a, b)
    if key and (keys_a := _keys(a.table, key)) != (keys_b := _keys(b.table, key)):
        return _matched_rows(keys_a, keys_b, key, f"{a.title} and {b.title}")
    if a.table.n_rows != b.table.n_rows:
        raise _unmatched(
            f"{a.title} has {a.table.n_rows:,} rows and {b.title} has {b.table.n_rows:,}. "
            "Give the same rows in the same order, or a column to match them by with "
        )
    return np.arange(a.table.n_rows), np.arange(a.table.n_rows), []


def _matched_rows(a: Keys, b: Keys, key: str, both: str) -> tuple[Ints, Ints, list[Finding]]:
    if any(len(set(keys) - {None}) < len(keys) - keys.count(None) for keys in (a, b)):
        fault = f"Column {quoted(key)} differs between {both}, and has repeats, so it cannot match"
        ending = ", or sort both files alike."
        raise _unmatched(f"{fault} their rows. Name another with ", ending, column=key)
    places = {text: row for row, text in enumerate(b) if text is not None}
    pairs = [(row, places[text]) for row, text in enumerate(a) if text in places]
    if not pairs:
        fault = f"{both} share no value of {quoted(key)}, so they are not the same rows."
        raise _unmatched(f"{fault} Name another column to match them by with ", column=key)
    notices = [Finding.of("matched_rows", f"Matched rows by {quoted(key)}.", column=key)]
    if alone := len(a) + len(b) - 2 * len(pairs):
        sentence = f"Left out rows in only one of {both}: {alone:,}."
        notices.append(Finding.of("unmatched_rows", sentence, column=key))
    rows_a, rows_b = np.array(pairs).T
    return rows_a, rows_b, notices


def _unmatched(opening: str, ending: str = ".", column: str | None = None) -> InputError:
    return InputError(opening, Option("key"), ending, kind="unmatched_rows", column=column)


def _shared_identifier(a: Labelling, b: Labelling) -> str | None:
    theirs = {name_key(name) for name in b.table.names if name != b.column}
    shared = [name for name in a.table.names if name_key(name) in theirs and name != a.column]
    return naming_column(a.table, screen(a.table.select([a.column, *shared]), keep=[a.column]))


def _keys(table: Table, name: str) -> Keys:
    cells = table.texts(name)
    return [cells.levels[code] if code >= 0 else None for code in cells.codes.tolist()]
