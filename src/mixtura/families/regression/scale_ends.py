"""The floor and the ceiling of a scale, at which responses pile up.

A score of 0 says only that the subject is at 0 or below it, so such a visit counts as censored
(Tobin, 1958). Taken as exact, the pile would pass for a cluster.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mixtura.arrays import Floats
from mixtura.families.conditional import Law
from mixtura.families.gaussian.warp import Warped
from mixtura.table import Numbers
from mixtura.table.numerals import rounded

#: A pile with a smaller share of the values, or with no more of them, could not make a cluster.
_SHARE, _FEWEST = 0.03, 8


@dataclass(frozen=True)
class ScaleEnds:
    floor: float | None = None
    ceiling: float | None = None

    @classmethod
    def of(cls, values: Floats) -> Self:
        """The least and the greatest value, where it is common and commoner than the next."""
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) < 3:
            return cls()
        piled = counts[[0, -1]] > np.maximum(counts[[1, -2]], max(_SHARE * len(values), _FEWEST))
        return cls(*(float(distinct[end]) if piled[end] else None for end in (0, -1)))

    def __bool__(self) -> bool:
        return self.floor is not None or self.ceiling is not None

    @property
    def limits(self) -> tuple[float, float]:
        return (
            -np.inf if self.floor is None else self.floor,
            np.inf if self.ceiling is None else self.ceiling,
        )

    @property
    def remark(self) -> str:
        ends = (self.floor, "less"), (self.ceiling, "more")
        read = [f'"{rounded(end)} or {side}"' for end, side in ends if end is not None]
        return f"Values pile up at the end of the scale, and count as {' and '.join(read)}"

    def bounds(self, cells: Numbers, step: float) -> Floats:
        """The cells' own, and those of the values at an end, which reach half a step inwards."""
        floor, ceiling = self.limits
        low, high = cells.values <= floor, cells.values >= ceiling
        bounds = np.full((len(cells), 2), np.nan) if cells.bounds is None else cells.bounds.copy()
        bounds[low], bounds[high] = (-np.inf, floor + step / 2), (ceiling - step / 2, np.inf)
        return bounds

    def clip(self, values: Floats) -> Floats:
        return values.clip(*self.limits)

    def _unclip(self, values: Floats) -> Floats:
        """The greatest value that `clip` takes to each of these or below."""
        floor, ceiling = self.limits
        return np.where(values < floor, -np.inf, np.where(values < ceiling, values, np.inf))

    def recorded(self, law: Law) -> Law:
        """The distribution of what the scale shows."""
        return Warped(law, self._unclip, self.clip) if self else law
