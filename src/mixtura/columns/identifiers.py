"""Whole numbers that name rows or subjects, and measure nothing.

A name, or one odd feature of the values, is no proof. Ranks never repeat either, salaries are long,
and years recur as evenly as subjects do.
"""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np
import polars as pl
from scipy.special import chdtr, fdtrc

from mixtura.arrays import Floats, Ints
from mixtura.columns.plain_cells import plain_cells
from mixtura.engine.observations import DIGEST_ROWS
from mixtura.findings import Finding
from mixtura.table import Numbers, Table

NAMES_A_KEY = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)($|[\W_]))|[a-z](Id|ID)$")
_NAMES_A_NUMBER = re.compile(
    r"(?i)(^|[\W_])(no|nr|num|number|key|code|ref|serial|phone|row|obs|case|subject|patient|sample)\.?$"
)
#: Fewer cells show no pattern, and fewer distinct numbers may as well be a scale.
FEWEST_CELLS, _FEWEST_SUBJECTS = 8, 13
#: The share of a key's cells that may repeat, as rows that were entered twice do.
_REPEATS = 0.02
#: The p-value below which a pattern is real. It allows for the many columns that are tried.
_CHANCE = 1e-4
#: A doubtful column is compared with at most this many others.
_MOST_COMPARED = 100


def identifier(name: str, evidence: str) -> Finding:
    return Finding.of("identifier", f"an identifier ({evidence})", column=name)


def numeric_identifier(table: Table, name: str, values: Floats) -> Finding | None:
    """Why a column of whole `values` is an identifier; of the kind "suspect" if it only may be."""
    distinct, counts = np.unique(values, return_counts=True)
    repeats, gaps = len(values) - len(distinct), np.diff(distinct)
    named = NAMES_A_KEY.search(name)
    if len(values) < FEWEST_CELLS and not named:
        return None
    # Measurements that fall on neighbouring whole numbers fall on the same one half as often.
    neighbours = int((gaps == 1).sum())
    in_steps = not repeats and (gaps == gaps[0]).all()
    if in_steps or (neighbours >= 20 and repeats <= neighbours / 20):
        if not named and re.search("(?i)rank", name):
            return None
        if not named and _may_be_ranks(table, name):
            return _suspect(name)
        if in_steps:
            return Finding.of("row_numbers", "row numbers", column=name)
        return identifier(name, "close whole numbers that never repeat")
    if named and len(distinct) > min(100, len(values) / 5):
        return identifier(name, f"by its name, and {len(distinct):,} distinct values")
    if repeats <= _REPEATS * len(values):
        return _key(table, name, distinct)
    return _subject_number(table, name, distinct, counts)


def _suspect(name: str) -> Finding:
    return Finding.of("suspect", "perhaps an identifier", column=name)


def _pairs(table: Table, name: str) -> Iterator[tuple[Floats, Floats]]:
    """This column paired with each other numeric column, in the rows that have both."""
    values = table.numbers(name).values
    columns = (plain_cells(table, other) for other in table.given if other != name)
    for cells in islice((cells for cells in columns if isinstance(cells, Numbers)), _MOST_COMPARED):
        both = ~np.isnan(values + cells.values)
        if both.sum() >= FEWEST_CELLS and np.ptp(cells.values[both]) and np.ptp(values[both]):
            yield values[both], cells.values[both]


def _abs_spearman(first: Floats, second: Floats) -> float:
    return abs(float(np.corrcoef(pl.Series(first).rank(), pl.Series(second).rank())[0, 1]))


def _is_related(table: Table, name: str) -> bool:
    """Whether another column rises or falls with it, by three and a half standard errors."""
    return any(_abs_spearman(x, y) * np.sqrt(len(x)) > 3.5 for x, y in _pairs(table, name))


def _may_be_ranks(table: Table, name: str) -> bool:
    """Whether numbers that never repeat may be ranks, and not row numbers.

    Row numbers stand first, are sorted, or follow the first other serial column. Ranks lie between
    1 and n, and either correlate with another column or come several to a table.
    """
    cells = table.numbers(name)
    # A long table is seen through a sample, which has its extremes but not its length.
    beyond = cells.extent[1] > table.n_rows and (table.n_rows < DIGEST_ROWS or cells.extent[0] > 1)
    if beyond or name == table.names[0] or _NAMES_A_NUMBER.search(name):
        return False
    steps = np.diff(cells.values[~cells.incomplete])
    serial = [(x, y) for x, y in _pairs(table, name) if (np.diff(np.sort(y)) == 1).mean() > 0.5]
    if (steps >= 0).all() or (steps <= 0).all() or (serial and _abs_spearman(*serial[0]) > 0.99):
        return False
    return len(serial) > 1 or _is_related(table, name)


def _key(table: Table, name: str, distinct: Floats) -> Finding | None:
    """Recognise keys. They all have the same number of digits, and random ones are uniform over
    most numbers of that length and correlate with no other column."""
    low, high, n = distinct[0], distinct[-1], len(distinct)
    if low < 1000 or (digits := len(str(int(low)))) != len(str(int(high))):
        return None
    if _NAMES_A_NUMBER.search(name):
        return identifier(name, "by its name, and numbers of one length that never repeat")
    kolmogorov = np.abs((distinct - low) / (high - low) - np.linspace(0, 1, n)).max() * np.sqrt(n)
    # The statistic exceeds 1.7 in under 1% of uniform samples.
    if n < 50 or digits < 7 or kolmogorov > 1.7 or _is_related(table, name):
        return None
    if high - low < 10**digits / 2:
        return _suspect(name)
    return identifier(name, "long whole numbers, spread evenly")


def repeats_evenly(counts: Ints) -> bool:
    """Whether values with these counts recur as a design makes them: far more evenly than draws."""
    dispersion, freedom = float(counts.var() / counts.mean()), len(counts) - 1
    # Hiding a share of the cells gives a dispersion of that share. Draws give about 1.
    even = dispersion < 0.35 and chdtr(freedom, dispersion * len(counts)) < 0.05
    return bool(even and np.median(counts) >= 2)


def _subject_number(table: Table, name: str, distinct: Floats, counts: Ints) -> Finding | None:
    """Recognise the subject numbers of repeated measurements, which recur equally often. Times and
    places do so too, but for them consecutive numbers have similar rows."""
    dense = _FEWEST_SUBJECTS <= len(distinct) > 0.8 * np.ptp(distinct)
    years = distinct[0] > 1500 and distinct[-1] < 2200
    if not dense or years or not repeats_evenly(counts):
        return None
    if NAMES_A_KEY.search(name) or any(_jumps(*pair) for pair in _pairs(table, name)):
        return identifier(name, f"it numbers {len(distinct):,} subjects with several rows each")
    return None


def _jumps(numbers: Floats, values: Floats) -> bool:
    """Whether the values are steady within a number, and change from each number to the next by
    over a third of their whole variance."""
    _, groups, sizes = np.unique(numbers, return_inverse=True, return_counts=True)
    means, freedom = np.bincount(groups, values) / sizes, len(values) - len(sizes)
    if min(len(sizes), freedom) < _FEWEST_SUBJECTS:
        return False
    noise = ((values - means[groups]) ** 2).sum() / freedom * np.mean(1 / sizes)
    # The median is not led by the few steps from one treatment or region to the next. For normal
    # means it is 0.91 of their variance.
    between = np.median(np.diff(means) ** 2) / 0.91
    significant = not noise or fdtrc(len(sizes) / 3, freedom, between / noise) < _CHANCE
    return bool(significant and between - noise > values.var() / 3)
