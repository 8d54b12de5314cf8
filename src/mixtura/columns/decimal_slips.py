"""Values whose decimal point is misplaced, or that are in metres among centimetres.

Several of them lie close together, as a group would. But they are the column's other values times a
power of ten, and their rows are ordinary in the other columns.
"""

import math
from collections.abc import Sequence

import numpy as np

from mixtura.arrays import Floats
from mixtura.engine.observations import Observations
from mixtura.table import Numbers

#: In powers of ten, the most that the middle 90% may span for tenfold copies to stand apart.
_NARROW = 0.4
#: A value is "off" if it lies over half a power of ten from the middle.
_OFF = 0.5
#: A long tail, unlike slips, also has values within this distance of that border. Those that are
#: off must outnumber them so many times.
_IN_BETWEEN, _OUTNUMBER = 0.15, 4
#: Their mean lies within so many standard errors of the others', their spread within that factor.
_ERRORS, _SPREAD = 3.5, 3
#: Fewer are left to the usual fences, and say too little of their spread.
_FEWEST = 4
#: The quartiles of so many values are enough to show that a column is not narrow.
_PROBED = 100


def misplaced_points(
    rows: Observations, names: Sequence[str], most: float
) -> dict[str, tuple[float, float]]:
    """For the columns in which up to the `most` share of the values are such slips, the limits of
    the others."""
    powers = {name: _powers(rows.table.numbers(name), rows.row_weights, most) for name in names}
    if not (found := {name: pair for name, pair in powers.items() if pair}):
        return {}
    off = {name: np.abs(offsets) > _OFF for name, (_, offsets) in found.items()}
    n_columns = np.sum([*off.values()], axis=0)
    return {
        name: (10 ** (centre - _OFF), 10 ** (centre + _OFF))
        for name, (centre, offsets) in found.items()
        if (n_columns[off[name]] == 1).mean() > 0.5 and _are_copies(offsets[~np.isnan(offsets)])
    }


def _powers(cells: Numbers, weights: Floats, most: float) -> tuple[float, Floats] | None:
    """The middle of a narrow, positive column, and each value's distance from it, in powers of ten.
    None unless a few values are off."""
    least, greatest = cells.extent.tolist()
    if not 0 < least * 10**_OFF < greatest:
        return None
    # The middle of a few values rules most columns out cheaply.
    some = cells.values[:: len(cells) // _PROBED + 1]
    some = np.sort(some[~np.isnan(some)])
    if len(some) and some[-1 - len(some) // 4] > 10**_NARROW * some[len(some) // 4]:
        return None
    logs = np.log10(cells.values)
    known = ~np.isnan(logs)
    low, high = np.quantile(
        logs[known], [most, 1 - most], weights=weights[known], method="inverted_cdf"
    )
    off = np.abs(offsets := logs - (centre := float(low + high) / 2)) > _OFF
    few = off.sum() >= _FEWEST and weights @ off <= most * (weights @ known)
    return (centre, offsets) if few and high - low < _NARROW else None


def _are_copies(offsets: Floats) -> bool:
    """Whether the values that are off, moved by whole powers, are a sample of the others."""
    off = np.abs(offsets) > _OFF
    usual, moved = offsets[~off], offsets[off] - offsets[off].round()
    on_their_side = offsets[np.isin(np.sign(offsets), np.sign(offsets[off]))]
    if _OUTNUMBER * (np.abs(on_their_side % 1 - _OFF) < _IN_BETWEEN).sum() > len(moved):
        return False
    spread = usual.std()
    alike = abs(moved.mean() - usual.mean()) < _ERRORS * spread / math.sqrt(len(moved))
    return bool(alike and spread / _SPREAD < moved.std() < spread * _SPREAD)
