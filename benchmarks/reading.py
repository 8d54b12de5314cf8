"""How often each rule for reading a table fires on real tables, and how often wrongly.

    python benchmarks/reading.py [FOLDER_OR_FILE ...] [--list RULE,...] [--fill] [--shuffle]

Every table is read as it is, and with 20% of its cells hidden. The command prints the counts of
docs/false-alarms.md. `--list` prints the firings of some rules, of "all", or those still "unread".
`--fill` also fits the tables with holes, and lists the fills that are out of a plausible range.
`--shuffle` puts the rows in another order, which should change nothing.

`reading_verdicts.csv` says of each firing whether it was right. The verdicts are model-labelled.
"""

import argparse
import csv
import gzip
import io
import tempfile
import traceback
import zlib
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import header, line

import mixtura
from mixtura.columns.inspection import inspect_columns
from mixtura.columns.roles import Roles

SHARED = Path(__file__).parent.parent.parent / "shared"
VERDICTS = Path(__file__).with_name("reading_verdicts.csv")
HIDDEN = 0.2
#: Findings that leave every value, row and column as it is.
HARMLESS = {"encoding", "renamed", "word_as_level", "unit", "suspect", "kept_empty", "off_scale"}
#: Rules whose false alarms alter and drop nothing: a hole stays open, or the table is refused.
LOSSLESS = {"follow_ups", "refused"}
#: Firings that need no reading: they are true by definition, or of R's column of row labels.
EVIDENT_RULES, ROW_LABELS = {"empty", "constant"}, "rownames"


class Firing(NamedTuple):
    table: str
    holes: bool
    rule: str
    column: str
    words: str


def written(path, holes, shuffle, folder):
    """A copy of the table without its published classes, and perhaps with cells hidden."""
    # Latin-1 hands on every byte as it is.
    names, *rows = csv.reader(io.StringIO(gzip.decompress(path.read_bytes()).decode("latin-1")))
    cells = np.array(rows, dtype=object)
    if names[-1] == "truth":
        names, cells = names[:-1], cells[:, :-1]
    if holes:
        cells[
            np.random.default_rng(zlib.crc32(path.name.encode())).random(cells.shape) < HIDDEN
        ] = ""
    if shuffle:
        cells = np.random.default_rng(0).permutation(cells)
    copy = Path(folder) / f"{'holed' if holes else 'whole'}.csv"
    with copy.open("w", newline="", encoding="latin-1") as file:
        csv.writer(file).writerows([names, *cells])
    return copy


def read(table):
    """Each rule that fires, with its column and its words."""
    views, notices = inspect_columns(table, Roles({}, {}))
    for view in views:
        if view.fault:
            yield "refused", view.name, view.fault.worded()
        if view.left_out:
            yield view.left_out.kind, view.name, f"{view.left_out.worded()} [{view.values}]"
    for notice in notices:
        for column in (notice.column or "", *notice.others):
            yield notice.kind, column, notice.worded()


def implausible_fills(table, whole):
    """Fills that lie beyond their column's range in the whole table by over half that range."""
    model = mixtura.Mixture(n_jobs=1).fit(table)
    for notice in model.fitted_.summary.notices:
        if notice.kind == "outliers":
            yield notice.kind, "", notice.worded()
    for name, fill in model.imputation().fills.items():
        if fill.numeric and whole.kind(name) in ("number", "date"):
            low, high = whole.as_written().numbers(name).extent
            beyond = np.maximum(low - fill.values, fill.values - high)
            if not beyond.max() <= (high - low) / 2:
                worst = fill.values[beyond.argmax()]
                yield "implausible_fill", name, f"{worst:.6g}, outside {low:.6g} to {high:.6g}"


def firings(fill, shuffle, path):
    found, tables = [], {}
    for holes in (False, True):
        events = []
        try:
            with tempfile.TemporaryDirectory() as folder:
                tables[holes] = mixtura.read_table(written(path, holes, shuffle, folder))
            events += read(tables[holes])
            if fill and holes:
                events += implausible_fills(tables[True], tables[False])
        except mixtura.InputError as error:
            events.append(("refused", error.finding.column or "", str(error)))
        except Exception:
            events.append(("traceback", "", traceback.format_exc()))
        found += [Firing(path.name.removesuffix(".csv.gz"), holes, *event) for event in events]
    return found


def verdicts():
    """For a table, a rule and a column: "right" or "wrong"."""
    with VERDICTS.open(encoding="utf-8") as file:
        return {
            (row["table"], row["rule"], column): row["verdict"]
            for row in csv.DictReader(file)
            for column in row["columns"].split("|")
        }


def verdict_on(firing, known):
    evident = firing.rule in EVIDENT_RULES or firing.column == ROW_LABELS
    if firing.rule in ("traceback", "implausible_fill"):
        return "wrong"
    if firing.rule in HARMLESS or (evident and firing.rule != "refused"):
        return "right"
    return known.get((firing.table, firing.rule, firing.column), "unread")


def show_counts(judged, n_tables):
    header("Rule", "Firings", "False alarms", "With holes", "False alarms", "Unread")
    by_rule = defaultdict(list)
    for firing, verdict in judged:
        by_rule[firing.rule].append((firing.holes, verdict))
    for rule, cases in sorted(by_rule.items()):
        whole, holed = ([verdict for h, verdict in cases if h == holes] for holes in (False, True))
        unread = (whole + holed).count("unread")
        line(
            f"`{rule}`", len(whole), whole.count("wrong"), len(holed), holed.count("wrong"), unread
        )
    for holes in (False, True):
        wrong = (f for f, verdict in judged if f.holes == holes and verdict == "wrong")
        harmed = {firing.table for firing in wrong if firing.rule not in LOSSLESS}
        state = "With holes" if holes else "Whole"
        print(
            f"\n{state}: data wrongly altered or dropped in {len(harmed)} of {n_tables} tables.",
            *sorted(harmed),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("places", nargs="*", default=[SHARED / "ordinary", SHARED / "corpus"])
    parser.add_argument("--list", default="")
    parser.add_argument("--fill", action="store_true")
    parser.add_argument("--shuffle", action="store_true")
    parser.add_argument("--processes", type=int, default=2)
    given = parser.parse_args()
    paths = [
        path
        for place in map(Path, given.places)
        for path in sorted(place.glob("*.csv.gz")) or [place]
    ]
    known, listed, judged = verdicts(), set(given.list.split(",")), []
    with ProcessPoolExecutor(given.processes, get_context("spawn")) as pool:
        for found in pool.map(partial(firings, given.fill, given.shuffle), paths):
            for firing in found:
                judged.append((firing, verdict := verdict_on(firing, known)))
                failed = firing.rule in ("traceback", "implausible_fill")
                if failed or listed & {"all", firing.rule, verdict}:
                    print(*firing, verdict, sep="\t", flush=True)
    show_counts(judged, len(paths))


if __name__ == "__main__":
    main()
