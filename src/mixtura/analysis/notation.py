"""Means and shares as people write them."""

import math
import re
from collections.abc import Callable
from functools import partial

import numpy as np

from mixtura.table import Table

#: So many of a column's values show its precision.
_PROBED = 1000
#: A figure gives its base if the cell is known in a smaller share of the cluster's rows.
_MOSTLY_KNOWN = 0.95
_FOUR_DIGITS = re.compile(r"(?<![\d.,])(\d)(\d{3})(?!\d)")


def holds_years(table: Table, name: str) -> bool:
    low, high = table.numbers(name).extent
    return bool(low >= 1800 and high <= 2100 and low % 1 == high % 1 == 0)


def number_format(table: Table, name: str) -> Callable[[float], str]:
    """Writes a column's means in its own unit, to about three significant digits.

    The column's spread bounds the decimals, so that what is all but zero is written as 0.
    """
    if table.kind(name) == "date":
        return partial(table.show, name)
    values, years = table.numbers(name).values, holds_years(table, name)
    distinct = np.unique(values[~np.isnan(values)][:: len(values) // _PROBED + 1])
    spread = (
        float(np.ptp(np.quantile(distinct, [0.1, 0.9], method="nearest"))) if len(distinct) else 0
    )

    def decimals(size: float) -> int:
        return max(0, 2 - math.floor(math.log10(abs(size)))) if 0 < abs(size) < math.inf else 0

    def write(value: float) -> str:
        usual = decimals(spread or value)
        places = min(max(decimals(value), usual - 1), usual + 1)
        text = table.show(name, round(float(value), places))
        return text if years else _FOUR_DIGITS.sub(r"\1,\2", text)

    return write


def share_text(share: float) -> str:
    """A whole percentage, with decimals near either end. Only none is 0%, and only all is 100%."""
    margin = round(min(share, 1 - share), 7)
    return f"{share:z.{max(1, -math.floor(math.log10(margin)) - 2) if 0 < margin < 0.02 else 0}%}"


def base_text(known: float) -> str:
    """What follows a cluster's figure, if only this share of its rows have the cell."""
    return f"; known for {share_text(known)} of its rows" if known < _MOSTLY_KNOWN else ""


def p_text(p_value: float) -> str:
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"
