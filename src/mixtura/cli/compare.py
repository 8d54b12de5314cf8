"""`mixtura compare`."""

import json
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mixtura import findings
from mixtura.cli import options as o
from mixtura.cli.console import say, show_notes, show_table
from mixtura.errors import InputError
from mixtura.flags import flag
lazy from mixtura.analysis.labellings import Labelling, compare_labellings, label_column
lazy from mixtura.cli.destination import Destination

_FILE = "comparison.json"
_MOST_SHOWN = 20


def compare(
    partitions: Annotated[
        list[str],
        Argument(metavar="PARTITION...", help="A folder of results, a file, or FILE:COLUMN."),
    ],
    columns: Annotated[
        list[str] | None,
        Option("--columns", "--column", metavar="A,B", help="Columns to take from each file."),
    ] = None,
    key: Annotated[
        str | None,
        Option(metavar="COL", help="Column to match rows by.  [default: a shared identifier]"),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="Also write comparison.json here."),
    ] = None,
    *,
    form: o.Format,
) -> None:
    """Measure the agreement between two or more partitions of the same rows.

    Shows the adjusted Rand index, normalised mutual information and matched table of each pair.

    \b
    mixtura compare mixture-results tree-results
    mixtura compare results/clusters.csv patients.csv:stage
    """
    sources = [_source(text) for text in partitions]
    paths = dict.fromkeys(path for path, _ in sources)
    destination = Destination(output, paths, ()) if output else None
    if destination:
        destination.check([_FILE])
    # The reading options describe the user's files; a result file needs none.
    tables = {
        path: (o.Format() if Path(path).name == "clusters.csv" else form).read(path)
        for path in paths
    }
    labellings: list[Labelling] = []
    for path, column in sources:
        table = tables[path]
        named = [table.require(column)] if column else o.column_list(table, columns)
        names = named or [label_column(table)]
        labellings += [Labelling(f"{path}:{name}", table, name) for name in names]
    if len(labellings) < 2:
        raise InputError(
            "Give two partitions or more: two files, or one with ",
            findings.Option("columns", "A,B"),
            ".",
            kind="option",
        )
    pairs = [compare_labellings(a, b, key) for a, b in combinations(labellings, 2)]
    if destination:
        with destination.staged() as stage:
            _write(pairs, stage / _FILE)
    _show(pairs)
    if destination:
        destination.conclude()


def _source(text: str) -> tuple[str, str | None]:
    """Split FILE:COLUMN where it leaves an existing file, since either name may hold colons."""
    splits = [(text, None), *((text[:i], text[i + 1 :]) for i, c in enumerate(text) if c == ":")]
    found = (s for s in splits if s[0] == "-" or (s[0] and Path(s[0]).exists()))
    path, column = next(found, (text, None))
    return str(Path(path, "clusters.csv")) if Path(path).is_dir() else path, column


def _write(pairs: list[dict[str, Any]], path: Path) -> None:
    worded = [pair | {"notices": findings.sentences(pair["notices"], flag)} for pair in pairs]
    text = json.dumps({"pairs": worded}, indent=1, ensure_ascii=False)
    path.write_text(text + "\n", encoding="utf-8")


def _show(pairs: list[dict[str, Any]]) -> None:
    formats = {"a": "", "b": "", "n_rows": ",", "ari": ".3f", "nmi": ".3f", "matched": ".1%"}
    rows = ([format(pair[key], spec) for key, spec in formats.items()] for pair in pairs)
    title = "Agreement (adjusted Rand index, normalised mutual information, rows on the diagonal)"
    show_table(title, ("", "", "rows", "ARI", "NMI", "matched"), rows, left=(0, 1))
    for pair in pairs:
        title = f"{pair['a']} (down) against {pair['b']} (across)"
        if max(len(pair["a_labels"]), len(pair["b_labels"])) > _MOST_SHOWN:
            say()
            say(f"{title}: too many groups to show; -o writes the table.")
            continue
        lines = zip(pair["a_labels"], pair["counts"], strict=True)
        show_table(title, ("", *pair["b_labels"]), ((name, *counts) for name, counts in lines))
    show_notes(list(dict.fromkeys(*pair["notices"] for pair in pairs)))
