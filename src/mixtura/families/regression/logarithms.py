"""Terms that enter as their logarithms. Prices, incomes and lengths act by their ratios."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Floats
from mixtura.table.arranged import Arranged, Axis

#: So many terms are taken as logarithms one after another, the widest first; and then all.
_WIDEST = 2


class Logarithm(NamedTuple):
    term: Axis
    axis: Axis

    def of(self, scaled: Floats) -> Floats:
        """From the scaled term to its scaled logarithm; NaN where there is none."""
        values = self.term.unscaled(scaled)
        return self.axis.scaled(np.log(np.where(values > 0, values, np.nan)))

    def undone(self, scaled: Floats) -> Floats:
        return self.term.scaled(np.exp(self.axis.unscaled(scaled)))


#: Empty, or an item for each term.
type Logarithms = tuple[Logarithm | None, ...]


def entered(terms: Floats, logs: Logarithms) -> Floats:
    """The scaled `terms`, (n, p), with some replaced by their logarithms."""
    terms = terms.copy() if logs else terms
    for j, log in enumerate(logs):
        if log:
            terms[:, j] = log.of(terms[:, j])
    return terms


def axes_of(terms: Sequence[Axis], logs: Logarithms) -> list[Axis]:
    return [log.axis if log else term for term, log in zip_longest(terms, logs)]


def measured_terms(arranged: Arranged) -> dict[int, Floats]:
    """By their places, the known values of the terms that have more than two."""
    known = {j: scaled[~np.isnan(scaled)] for j, scaled in enumerate(arranged.design.T[1:])}
    between = (j for j, v in known.items() if ((v.min() < v) & (v < v.max())).any())
    return {j: arranged.terms[j].unscaled(known[j]) for j in between}


def ways_to_log(arranged: Arranged, least_ratio: float) -> list[Logarithms]:
    """Ever more of the positive terms whose values span that ratio."""
    found = []
    for j, values in measured_terms(arranged).items():
        low, high = np.quantile(values, [0.01, 0.99])
        # A zero comes back from scaling with a rounding error.
        if values.min() > 1e-12 * abs(values.mean()) and high > least_ratio * low:
            centre, scale = float((logs := np.log(values)).mean()), float(logs.std())
            term, reach = arranged.terms[j], float(np.abs(logs - centre).max() / scale)
            found.append((j, Logarithm(term, Axis(f"log({term.name})", centre, scale, reach))))
    found.sort(key=lambda pair: -pair[1].axis.scale)
    # With a time there are dozens of forms already.
    some = range(1, min(len(found), 1 if arranged.time else 1 + _WIDEST))
    counts, places = [*some, len(found)] if found else [], range(len(arranged.terms))
    return [tuple(map(dict(found[:count]).get, places)) for count in counts]
