"""Tables that hold the things to cluster in their columns, as those of genes by samples do."""

import re

import polars as pl

from mixtura.findings import Finding, Option
from mixtura.table import limits
from mixtura.table.assembly import assembled
from mixtura.table.conventions import Options
from mixtura.table.origin import Origin
from mixtura.table.spelling import quoted
from mixtura.table.table import Table

_NAMES_VARIABLES = re.compile(
    r"(?i)(^|[\W_])(gene|probe|protein|transcript|feature|variable|metabolite|otu|taxon)s?($|[\W_])"
)
_NAMES_A_SAMPLE = re.compile(r"(?i)(sample|patient|subject|cell|gsm)[\W_]?\d")
#: Fewer columns could not be clustered as rows.
_FEWEST_SAMPLES = 6
#: Notices that say what the columns are called, which is no longer so once they are rows.
_OF_OLD_NAMES = ("no_header", "renamed")


def turned(table: Table, options: Options) -> Table:
    """The columns as rows. A first column of text names the new columns, and the old names
    become the first column."""
    limits.COLUMNS.check(table.n_rows, f"{table.source}, once turned,")
    given, names = list(table.given), None
    if len(given) > 1 and table.kind(given[0]) in ("text", "category"):
        names = table.original([given.pop(0)]).to_series().cast(pl.String).fill_null("").to_list()
    raws = table.original(given).transpose().get_columns()
    if table.named:
        raws = [pl.Series(given), *raws]
        names = ["name", *(names or (f"x{j}" for j in range(table.n_rows)))]
    notices = tuple(notice for notice in table.findings([]) if notice.kind not in _OF_OLD_NAMES)
    origin = Origin(table.source, names is not None, notices=notices, dialect=table.dialect)
    return assembled(names, raws, origin, options)


def looks_turned(table: Table) -> list[Finding]:
    """A hint, if a column of names is followed by numbers only, and a heading says that the rows
    are variables or that the columns are samples."""
    first, *others = table.given
    if len(others) < _FEWEST_SAMPLES or table.n_rows <= len(others):
        return []
    named = _NAMES_VARIABLES.search(first) or all(map(_NAMES_A_SAMPLE.match, others))
    if not named or table.kind(first) == "number" or any(table.kind(n) != "number" for n in others):
        return []
    text = (
        f"The {table.n_rows:,} rows were clustered. If the things to cluster are the "
        f"{len(others):,} columns after {quoted(first)}, add "
    )
    return [Finding.of("looks_turned", text, Option("transpose", True), ".", column=first)]
