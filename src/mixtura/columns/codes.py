"""Whether the uneven margin of a column of many numbers shows that they are codes.

Levels fit any margin better than a density does: that of ages, which is flat, or of readings that
people round. Codes are told by what is left beyond that.
"""

import numpy as np
from scipy.special import rel_entr

from mixtura.families.numeric import whole
from mixtura.table import Numbers

#: The gain of levels for each row, beyond heaping, from which numbers are codes. Of 90 columns in
#: real tables that levels fit best, the ages, readings and scores all gain less.
_UNEVEN = 0.5
#: The shares of whole numbers that are multiples of neither 2 nor 5, of only 2, of only 5, of both.
_EVEN_DIGITS = np.array([0.4, 0.4, 0.1, 0.1])


def margin_shows_codes(cells: Numbers, gain: float) -> bool:
    """The `gain` is that of levels over the best family of numbers, in log-likelihood a row. It is
    0 where the sample holds none of the column's values."""
    return gain > _UNEVEN and gain - max(_heaping(cells), _widening(cells)) > _UNEVEN


def _widening(cells: Numbers) -> float:
    """What steps that widen add to it, as in 8, 9, 10, 20, 30. Each value's step is the gap to the
    nearest other, so clumps of codes gain nothing."""
    values, counts = cells.tally
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    return float(np.average(np.log(np.minimum(gaps[1:], gaps[:-1]) / gaps.min()), weights=counts))


def _heaping(cells: Numbers) -> float:
    """What a liking for round numbers adds to the log-likelihood, for each row."""
    values, counts = cells.tally
    if not whole(values) or np.abs(values).max() > 2**53:
        return 0.0
    steps = values // np.gcd.reduce(values.astype(np.int64))
    digits = np.bincount((steps % 2 == 0) + 2 * (steps % 5 == 0), counts, len(_EVEN_DIGITS))
    return float(rel_entr(digits / counts.sum(), _EVEN_DIGITS).sum())
