"""Rows that get a label but no weight in the fit: empty rows, and totals of other rows."""

import numpy as np
import polars as pl

from mixtura.arrays import Bools, Floats, Ints
from mixtura.columns.plain_cells import plain_cells
from mixtura.findings import Finding
from mixtura.table import Numbers, Table
from mixtura.table.heading import SUMS
from mixtura.table.layout import SUM_TOLERANCE
from mixtura.table.spelling import listed

#: A total sums the rows from it to an end of the table, or to a total at most this many away.
_REACH = 50


def idle_rows(table: Table) -> tuple[Bools, list[Finding]]:
    idle = np.zeros(table.n_rows, bool) if table.empty_rows is None else table.empty_rows.copy()
    if not len(totals := _totals(table)):
        return idle, []
    idle[totals] = True
    places = listed(map(table.row_name, totals.tolist()))
    text = f"Kept the totals of other rows out of the fit: {places}."
    return idle, [Finding.of("totals", text, line=table.place(int(totals[0]))["line"])]


def _totals(table: Table) -> Ints:
    """Rows that are labelled as totals, and in most columns hold the sum of the adjacent rows."""
    if not (names := [n for n in table.given if table.kind(n) in ("text", "category")]):
        return np.empty(0, dtype=np.intp)
    texts = table.original(names)
    called = pl.all().cast(pl.String).str.contains(rf"(?i)\b(?:{SUMS})\b")
    found = texts.select(pl.any_horizontal(called)).to_series()
    rows = found.arg_true().to_numpy().astype(np.intp)
    if not 0 < len(rows) <= table.n_rows / 2:
        return np.empty(0, dtype=np.intp)
    columns = (plain_cells(table, name) for name in table.given if table.kind(name) == "number")
    values = np.array([cells.values for cells in columns if isinstance(cells, Numbers)]).T
    if not values.size:
        return rows[:0]
    # Among many rows called "Total loss", some will equal their neighbours' sum by chance.
    labels = texts[rows].select(
        pl.concat_str(pl.when(called).then(pl.all().cast(pl.String)), ignore_nulls=True)
    )
    sums, label = _are_sums(values, rows), np.unique(labels.to_series(), return_inverse=True)[1]
    holds = np.bincount(label, sums) > np.bincount(label) / 2
    return rows[sums & holds[label]] if holds.mean() >= 0.5 else rows[:0]


def _are_sums(values: Floats, rows: Ints) -> Bools:
    """Which of these `rows` of `values`, (n, d), sum two or more of the rows above or below."""
    parts = np.nan_to_num(values)
    parts[rows] = 0
    ends = np.r_[0, rows, len(values) - 1]
    sums, counts = parts.cumsum(axis=0)[ends], ends - np.arange(len(ends))
    sums[0] = 0
    stated, found = values[rows], np.zeros(len(rows), dtype=bool)
    filled, places = np.abs(stated) > 0, np.arange(1, len(rows) + 1)
    for shift in (*range(-_REACH, _REACH + 1), -len(ends), len(ends)):
        others = (places + shift).clip(0, len(ends) - 1)
        between = (sums[others] - sums[places]) * np.sign(shift)
        agree = np.abs(between - stated) <= SUM_TOLERANCE * np.abs(stated)
        several = np.abs(counts[others] - counts[places]) > (others > 0)
        found |= several & (2 * (agree & filled).sum(axis=1) > filled.sum(axis=1))
    return found
