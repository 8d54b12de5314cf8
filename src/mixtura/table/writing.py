"""From cells back to typed columns, and to CSV that a spreadsheet will not run."""

import os
from collections.abc import Mapping
from typing import IO

import polars as pl

from mixtura.table import dates
from mixtura.table.cells import MISSING, Cells, Numbers
from mixtura.table.conventions import Rule
from mixtura.table.origin import PLAIN, Dialect

# A leading apostrophe makes a spreadsheet take a cell as text. A cell that already looks guarded
# gets one more, so that removing exactly one always gives the cell back.
_FORMULA = r"'*(?:[\t\r]|\s*[=+\-@＝＋－＠])"
_NUMBER = r"^\s*[+-]\p{Sc}?[.,]?[0-9][0-9.,\s]*(?:[eE][+-]?[0-9]+)?\s?[%\p{Sc}]?$"
_SIGNS = r"^ *[+-]+ *$"
#: Every formula, and no plain negative number: one quick look that clears most tables.
_DOUBTFUL = r"^(?:['\s=+@＝＋－＠]|-[0-9.]*[^0-9.]|-[0-9.]*\.\.|-\.*$)"


def guarded(cells: pl.Series) -> pl.Series:
    runs = cells.str.contains(f"^{_FORMULA}") & ~cells.str.contains(f"{_NUMBER}|{_SIGNS}")
    return ("'" + cells).zip_with(runs.fill_null(False), cells) if runs.any() else cells


def unguarded(cells: pl.Series) -> pl.Series:
    guards = cells.str.contains(f"^'{_FORMULA}")
    return cells.str.slice(1).zip_with(guards.fill_null(False), cells) if guards.any() else cells


def write_csv(
    frame: pl.DataFrame,
    file: str | os.PathLike[str] | IO[str] | IO[bytes],
    header: bool = True,
    dialect: Dialect = PLAIN,
) -> None:
    """Write UTF-8 CSV in which no name or text cell is a formula; `read_table` undoes the guard."""
    names = guarded(pl.Series(frame.columns, dtype=pl.String))
    columns = dict(zip(names, map(_writable, frame), strict=True))
    texts = {name: cells for name, cells in columns.items() if cells.dtype == pl.String}
    if texts and _in_doubt(pl.concat(texts.values(), rechunk=False)):
        columns |= {name: guarded(cells) for name, cells in texts.items()}
    pl.DataFrame(columns).write_csv(
        os.fspath(file) if isinstance(file, os.PathLike) else file,
        include_header=header,
        include_bom=dialect.bom and header,
        separator=dialect.separator,
        decimal_comma=dialect.decimal == ",",
    )


def _in_doubt(cells: pl.Series) -> bool:
    """Most cells begin with a digit or an ASCII letter, which is far quicker to tell."""
    signed = (cells < "0") | ((cells >= "=") & (cells < "A")) | (cells >= "\x7f")
    return cells.filter(signed).str.contains(_DOUBTFUL).any()


def _writable(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    if column.dtype == pl.Duration:
        return pl.Series(dates.to_numbers(column), nan_to_null=True)
    return column


def typed(name: str, cells: Cells, rules: Mapping[str, Rule]) -> pl.Series:
    """Cells as a column of the type that the rules record: dates, integers, booleans."""
    rule = rules.get(name, {})
    if isinstance(cells, Numbers):
        if rule.get("kind") == "date":
            return dates.from_numbers(cells.values, rule.get("form", "date")).alias(name)
        return _narrowed(pl.Series(name, cells.values, nan_to_null=True), rule)
    sets = ("{" + ",".join(cells.levels[i] for i in members) + "}" for members in cells.sets)
    texts = pl.Series(name, [*cells.levels, *sets], dtype=pl.String)
    if rule.get("boolean"):
        texts = texts.str.to_lowercase() == "true"
    elif rule.get("kind") == "number":
        numbers = texts.cast(pl.Float64, strict=False)
        texts = texts if numbers.has_nulls() else _narrowed(numbers, rule)
    return texts.gather(pl.Series(cells.codes).replace(MISSING, None))


def _narrowed(numbers: pl.Series, rule: Rule) -> pl.Series:
    integers = numbers.cast(pl.Int64, strict=False)
    return integers if rule.get("whole") and numbers.eq_missing(integers).all() else numbers
