"""A column as the rules see it, with the SQL that reads its cells in the same way.

A file loaded into a database may keep its cells as text, with blanks and marks such as NA, or have
them typed. The SQL takes both, and uses only what SQLite, DuckDB and PostgreSQL share.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from mixtura.arrays import Floats, Ints
from mixtura.families.numeric import representative
from mixtura.table import Table, dates
from mixtura.table.numerals import OTHER_MARK
from mixtura.table.spelling import number_text
from mixtura.table.writing import guarded

#: A query that listed more of a column's levels or odd cells than this could not be read.
_MOST_LISTED = 200
#: Later rows may have these for a missing number, even if today's do not.
_USUAL_MARKS = ("", "?", "NA", "N/A", "NULL", "NaN", "nan")
#: What databases make of a column that has only these words.
_TRUTHS = dict.fromkeys(("yes", "y", "true", "t"), ("true", "1")) | dict.fromkeys(
    ("no", "n", "false", "f"), ("false", "0")
)
_ISO = "____-__-__"


@dataclass(frozen=True, eq=False)
class RuleColumn:
    name: str
    #: (n,) numbers, days since 1970, or indices of levels; NaN where missing.
    values: Floats
    #: An expression for the cell: a number, an ISO date, or trimmed text.
    sql: str
    ordered: bool = True
    dated: bool = False
    whole: bool = False
    #: Each level, as a number if it is a code, and the SQL literals that stand for it.
    levels: Sequence[str | float] = ()
    literals: Sequence[Sequence[str]] = ()


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    """With its table, or SQLite would take the name of an absent column for text."""
    return 'data."' + name.replace('"', '""') + '"'


def value_text(value: float, dated: bool) -> str:
    return str(np.datetime64(int(value), "D")) if dated else number_text(float(value))


def value_sql(value: float, dated: bool) -> str:
    return literal(value_text(value, dated)) if dated else value_text(value, dated)


def rule_column(table: Table, name: str, rows: Ints, nominal: bool) -> RuleColumn | None:
    """Some rows of a column, with SQL that is right for all its rows. None if there is no such."""
    cells, rule = table.original([name]).to_series(), table.rules([name])[name]
    text = f"TRIM(CAST({identifier(name)} AS TEXT), ' ')"
    if rule["kind"] not in ("number", "date"):
        return _of_levels(table, cells, rule, text, rows)
    if rule.get("form") in ("time", "duration"):
        return None
    values, dated = representative(table.numbers(name)), rule["kind"] == "date"
    values = np.floor(values) if dated else values
    sql, read = _date(cells, rule, text) if dated else _number(cells, rule, text)
    # Cells that the expression gets wrong, such as NA, 999 or <0.5, are listed.
    odd = np.flatnonzero(read != values)
    odd = odd[~np.isclose(read[odd], values[odd], rtol=1e-14, atol=0)]
    spellings = _spellings(cells[odd], values[odd])
    if len(spellings) > _MOST_LISTED:
        return None
    marks = [cell for cell, value in spellings.items() if np.isnan(value)]
    codes = pl.Series(marks, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
    marks += [spell(code) for code in codes for spell in (number_text, repr)]
    cases = [f"WHEN {text} IN ({', '.join(_literals([*_USUAL_MARKS, *marks]))}) THEN NULL"]
    cases += [
        f"WHEN {text} = {literal(cell)} THEN {value_sql(value, dated)}"
        for cell, value in spellings.items()
        if not np.isnan(value)
    ]
    sql, values = f"CASE {' '.join(cases)} {sql} END", values[rows]
    known = ~np.isnan(values)
    if dated or not nominal:
        return RuleColumn(name, values, sql, dated=dated, whole=not (values[known] % 1).any())
    levels, values[known] = np.unique(values[known], return_inverse=True)
    literals = [[number_text(level)] for level in levels.tolist()]
    return RuleColumn(name, values, sql, ordered=False, levels=levels.tolist(), literals=literals)


def _trimmed(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars(" ")


def _spellings(cells: pl.Series, values: Any) -> dict[str, Any]:
    """The value of each distinct cell. No query can hold a NUL, so cells with one are left out."""
    firsts = cells.arg_unique()
    pairs = pl.DataFrame({"cell": _trimmed(cells[firsts]), "value": values[firsts.to_numpy()]})
    pairs = pairs.unique("cell").sort("cell")
    return dict(pairs.filter(~pl.col("cell").str.contains("\0")).rows())


def _literals(cells: Iterable[str]) -> list[str]:
    return [literal(cell) for cell in dict.fromkeys(cells)]


def _of_levels(
    table: Table, cells: pl.Series, rule: dict[str, Any], text: str, rows: Ints
) -> RuleColumn | None:
    read = table.categories(cells.name)
    if not 0 < len(read.levels) <= _MOST_LISTED:
        return None
    spellings = _spellings(cells, read.codes)
    # A database may hold a level as its code, as a truth value, or guarded as in our CSV files.
    others = {
        name: [code, f"{code}.0"] if code.isdecimal() else [code]
        for code, name in rule.get("labels", {}).items()
    }
    if all(level.lower() in _TRUTHS for level in read.levels):
        others |= {level: list(_TRUTHS[level.lower()]) for level in read.levels}
    literals = []
    for code, level in enumerate(read.levels):
        written = [cell for cell in spellings if spellings[cell] == code] or [level]
        aliases = [*guarded(pl.Series(written)), *others.get(level, ())]
        literals.append(_literals([*written, *(a for a in aliases if a not in spellings)]))
    values = np.where(read.incomplete, np.nan, read.codes)[rows]
    ordered = table.ordered(cells.name) and not table.off_scale(cells.name)
    return RuleColumn(cells.name, values, text, ordered, levels=read.levels, literals=literals)


def _number(cells: pl.Series, rule: dict[str, Any], text: str) -> tuple[str, Floats]:
    """The end of a CASE that reads a number without its unit and grouping, and what it reads."""
    sql, read = identifier(cells.name), cells.cast(pl.Float64, strict=False)
    decimal, odd = rule.get("decimal", "."), cells.filter(read.is_null()).cast(pl.String).unique()
    # Cells without a digit are marks, which are listed.
    if cells.dtype == pl.String and (decimal == "," or odd.str.contains("[0-9]").any()):
        cells, odd = _trimmed(cells), _trimmed(odd)
        units = (rule.get(side, "").strip() for side in ("prefix", "suffix"))
        changes = dict.fromkeys((*units, OTHER_MARK[decimal], *" '\xa0\u202f"), "") | {decimal: "."}
        for old, new in changes.items():
            searched = cells if old == "." else odd
            if old not in ("", new) and searched.str.contains(old, literal=True).any():
                cells = cells.str.replace_all(old, new, literal=True)
                sql = text = f"REPLACE({text}, {literal(old)}, {literal(new)})"
        read = cells.cast(pl.Float64, strict=False)
    return f"ELSE CAST({sql} AS DOUBLE PRECISION)", read.to_numpy()


def _date(cells: pl.Series, rule: dict[str, Any], text: str) -> tuple[str, Floats]:
    """The end of a CASE that rewrites dates in digits as ISO dates, and the days that it reads."""
    cells = _trimmed(cells)
    shapes = cells.str.extract(r"^\d{1,4}[-/.] ?\d\d?[-/.] ?\d{1,4}", 0).str.replace_all(r"\d", "_")
    cases, read = [], cells.str.slice(0, 10)
    for shape in sorted({*shapes.drop_nulls()} - {_ISO}, key=lambda shape: (-len(shape), shape)):
        order = "ymd" if shape.startswith("____") else rule.get("dates", "dmy")
        fields = dict(zip(order, re.finditer("_+", shape), strict=True))
        pieces, iso = [], pl.Series([""] * len(cells))
        for field, joint, filler in (("y", "", "2000"), ("m", "-", "00"), ("d", "-", "00")):
            start, width = fields[field].start(), len(fields[field][0])
            lead = joint + filler[:-width]
            pieces += [literal(lead)] * bool(lead) + [f"SUBSTR({text}, {start + 1}, {width})"]
            iso = iso + lead + cells.str.slice(start, width)
        cases.append(f"WHEN {text} LIKE '{shape}%' THEN {' || '.join(pieces)}")
        read = iso.zip_with(shapes.eq_missing(shape), read)
    days = dates.to_numbers(read.str.to_date("%Y-%m-%d", strict=False))
    return " ".join([*cases, f"ELSE SUBSTR({text}, 1, 10)"]), days
