"""Times of day lie on a circle, which is cut where few of them are. Hours run on from the cut."""

import numpy as np

from mixtura.arrays import Floats

#: Cuts lie on quarter hours, and rows are counted for an hour and a half on either side.
_SLOTS, _REACH = 96, 6
#: Durations are thick just above 0 and thin just below 24, by more than this factor.
_CLIFF = 10


def cut_of(hours: Floats) -> float:
    """The sparsest time of day if the rows run on through midnight, and otherwise 0."""
    hours = hours[hours < 24]
    counts = np.bincount((hours * _SLOTS / 24).astype(int), minlength=_SLOTS)
    apart = np.abs(np.arange(_SLOTS)[:, None] - np.arange(_SLOTS) - 0.5)
    apart = np.minimum(apart, _SLOTS - apart)
    # Exponential tails put the least density in the middle of an empty stretch.
    slot = int((np.exp(-2 * apart / _REACH) @ counts).argmin())
    sparse = counts[apart[slot] < _REACH].sum() / 2
    if min(counts[:_REACH].sum(), counts[-_REACH:].sum()) <= sparse + 3 * sparse**0.5:
        return 0
    # The last slot that has a row, against as long a stretch after midnight.
    last = np.flatnonzero(counts)[-1]
    return 0 if counts[: _SLOTS - last].sum() > _CLIFF * counts[last] else slot * 24 / _SLOTS
