"""The times of visits, from numbers, dates, or labels such as "Baseline" and "Week 4"."""

import re
import statistics

import numpy as np

from mixtura.arrays import Floats
from mixtura.errors import InputError
from mixtura.families.numeric import representative
from mixtura.table import Table
from mixtura.table.spelling import quoted

_NUMBERED = re.compile(r"(?P<before>\D*?)(?P<number>(?:(?<!\S)-)?\d+(?:\.\d+)?)(?P<after>\D*)")
_START = re.compile(r"(?i)baseline|before|pre[\W_]?(?:test|treatment)?")
_END = re.compile(r"(?i)after|post[\W_]?(?:test|treatment)?")


def _read(label: str) -> tuple[float, str | None]:
    """A label's time, or NaN; and its unit, or None for a baseline, which suits every unit."""
    if match := _NUMBERED.fullmatch(label):
        words = re.findall(r"[^\W_]+", f"{match['before']} {match['after']}".lower())
        return float(match["number"]), " ".join(words).removesuffix("s")
    if _END.fullmatch(label):
        return 1, "post"
    return 0 if _START.fullmatch(label) else np.nan, None


def unit_of(table: Table, name: str) -> str | None:
    """The words beside the number in most labels; None for a column of numbers or dates."""
    if table.is_numeric(name):
        return None
    units = [unit for _, unit in map(_read, table.categories(name).levels) if unit is not None]
    return statistics.mode(units or [""])


def times_of(table: Table, name: str, unit: str | None) -> Floats:
    """NaN where blank. All labels must be in the `unit`."""
    if unit is None or table.is_numeric(name):
        return representative(table.numbers(name))
    cells = table.categories(name)
    read = [time if own in (None, unit) else np.nan for time, own in map(_read, cells.levels)]
    times = np.append(read, np.nan)[np.where(cells.incomplete, -1, cells.codes)]
    for row in np.flatnonzero(np.isnan(times) & ~cells.missing)[:1].tolist():
        like = f" in {quoted(unit)}, as the others are" if unit else ""
        raise InputError(
            f"{table.where(row, name)}: {quoted(table.text(row, name))} is not a time{like}. "
            'Give numbers, dates, or labels in one unit, such as "Baseline" and "Week 4".',
            kind="not_a_time",
            **table.place(row, name),
        )
    return times
