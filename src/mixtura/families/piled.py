"""What `spiked` and `zero_inflated` share: one value that many cells hold, beside a measurement."""

from dataclasses import dataclass

import numpy as np

from mixtura.arrays import Floats
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.numeric import exact_values
from mixtura.table.cells import Numbers

#: The outer tenth of a normal sample spans about as much as the next four tenths. Where a twentieth
#: or more is cut off, it spans under half as much.
_ABRUPT = 0.5
#: Fewer distinct values show no edge.
_FEWEST = 30


@dataclass(frozen=True)
class Piled(Gaussian):
    spike: float = 0.0
    #: Whether the spike stands for the values beyond the others, as at a detection limit or a cap.
    at_limit: bool = False

    lumpy = True

    @property
    def limited(self) -> bool:
        return self.at_limit

    def bounds(self, cells: Numbers) -> Floats:
        bounds, piled = super().bounds(cells), cells.values == self.spike
        others = cells.without(piled).extent
        if others[0] > self.spike:
            bounds[piled] = -np.inf, others[0]
        elif others[1] < self.spike:
            bounds[piled] = others[1], np.inf
        return bounds

    def makes_a_lump(self, cells: Numbers) -> bool:
        """Whether the spike is anything but the end at which the other values are dense."""
        others = exact_values(cells.without(cells.values == self.spike))
        if not len(others) or others.min() < self.spike < others.max():
            return True
        return not _dense_at_zero(np.abs(others - self.spike))


def ends_abruptly(others: Floats, spike: float) -> bool:
    """Whether the other values all lie to one side of the spike, and have no tail towards it. That
    is judged on their logarithms too, since skewed amounts have a short lower tail of their own."""
    if others.min() < spike < others.max() or len(np.unique(others)) < _FEWEST:
        return False
    edge = others.argmin() if spike < others[0] else others.argmax()
    scales = [others, np.log(others)] if others.min() > 0 else [others]
    return all(_dense_at_zero(np.abs(values - values[edge])) for values in scales)


def _dense_at_zero(distances: Floats) -> bool:
    tenth, half = np.quantile(distances, (0.1, 0.5))
    return bool(tenth < _ABRUPT * (half - tenth))
