"""The values that a column of numbers allows, as far as its cells show."""

import re
from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Floats
from mixtura.table import Table

_PERCENT = re.compile(r"(?i)%|percent|(^|[\W_])(pct|perc)($|[\W_])")
#: How far beyond the cells seen a guess may lie, as shares of their range. One more value from a
#: normal column of 30 lies beyond the first once in 80, and beyond the second once in 1,300.
_ESTIMATES_REACH, _DRAWS_REACH = 0.2, 0.5
#: For up to eight decimals.
_POWERS = 10.0 ** np.arange(9)


class Domain(NamedTuple):
    #: Hard limits, such as 0 and 100 for a percentage.
    least: float | None = None
    most: float | None = None
    #: None for full precision.
    decimals: int | None = None
    #: The least and the greatest value seen; None where censored cells show that there are others.
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, table: Table, name: str) -> Self:
        cells, domain = table.numbers(name), cls._by_notation(table, name)
        if (cells.bounds is not None and cells.intervals.any()) or not np.ptp(cells.extent) > 0:
            return domain
        return domain._replace(low=float(cells.extent[0]), high=float(cells.extent[1]))

    def plausible(self, estimates: Floats) -> Floats:
        """Move estimates that lie well outside the observed range to its nearer end. A missing
        cell lies beyond n others only twice in n + 1, so such estimates are the model's fault."""
        if self.low is None or self.high is None:
            return estimates
        nearest = estimates.clip(self.low, self.high)
        near = np.abs(estimates - nearest) <= _ESTIMATES_REACH * (self.high - self.low)
        return np.where(near, estimates, nearest)

    def possible(self, values: Floats) -> Floats:
        """Clip interval limits and random draws, which may lie further out than estimates."""
        if self.low is None or self.high is None:
            return values
        reach = _DRAWS_REACH * (self.high - self.low)
        return values.clip(self.low - reach, self.high + reach)

    @classmethod
    def _by_notation(cls, table: Table, name: str) -> Self:
        """The hard limits and the decimals, from how the cells are written."""
        cells = table.numbers(name)
        low, high = cells.extent.tolist()
        if table.kind(name) == "date":
            rule = table.rules([name])[name]
            if (form := rule.get("form")) == "time":
                # An interval must not pass its own other end on the way around the clock.
                cut = rule.get("cut", 0)
                return cls(cut, max(high, cut + 24 - 1 / 60))
            if form == "duration" and low >= 0:
                return cls(least=0)
            return cls(decimals=0 if form == "date" else None)
        # Full precision shows in the first rows, and no further row could undo it.
        head = np.fromiter(cells.glimpse, float)
        precise = len(head) and decimals_of(head) is None
        decimals = None if precise else decimals_of(cells.values[~cells.incomplete])
        if not low >= 0 or (cells.bounds is not None and (cells.bounds[:, 1] < -1e-300).any()):
            return cls(decimals=decimals)
        suffix = table.show(name, 1).endswith("%")
        percent = high == 100 or (high < 100 and (suffix or _PERCENT.search(name)))
        # Values all far below 1 say nothing of a limit there, and are not troubled by one.
        most = 1 if high <= 1 and not suffix else 100 if percent else None
        least_positive = low / 2 if decimals is None else 10.0**-decimals
        return cls(0 if low == 0 else least_positive, most, decimals)

    def kept(self, values: Floats, lower: Floats, upper: Floats) -> Floats:
        """Clip and round to the nearest allowed values. Each cell's `lower` and `upper` limits
        prevail over the domain's."""
        least, most = (-np.inf if self.least is None else self.least), self.most or np.inf
        lower = np.maximum(lower, np.where(upper >= least, least, np.where(upper > 0, 0, -np.inf)))
        upper = np.where(lower <= most, np.minimum(upper, most), upper)
        values = values.clip(lower, upper)
        if self.decimals is None:
            return values
        done = np.isnan(values)
        # An interval may be too narrow to hold a value with the column's own decimals.
        for decimals in range(self.decimals, self.decimals + 3):
            near, step = values.round(decimals), 10.0**-decimals
            near = (near + step * (near < lower) - step * (near > upper)).round(decimals)
            fits = ~done & (lower <= near) & (near <= upper)
            # Adding zero turns −0 into 0.
            values, done = np.where(fits, near + 0.0, values), done | fits
        return values


def decimals_of(values: Floats) -> int | None:
    """The fewest decimals that give every value back, in single precision if the values have no
    more than that. None if eight are too few."""
    with np.errstate(all="ignore"):
        kind = np.float32 if (values.astype(np.float32) == values).all() else np.float64
        head = values[:8, None]
        possible = ((np.rint(head * _POWERS) / _POWERS).astype(kind) == head).all(axis=0)
        for decimals in possible.nonzero()[0].tolist() if len(values) else ():
            if (values.round(decimals).astype(kind) == values).all():
                return decimals
    return None
