"""Interval cells of counts, summed term by term in logarithms, so that far tails stay exact."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from mixtura.arrays import Floats, Ints
from mixtura.compute.jit import kernel

#: An interval with more counts that carry mass is so smooth that evenly spaced terms stand for
#: their neighbours.
_MOST_TERMS = 4096
#: Near its lower end a mass function may be steep, so these first terms are always exact.
_FIRST_TERMS = 512


class Expansion(NamedTuple):
    """The counts that one column's intervals may hide."""

    support: Floats  #: (G,)
    terms: Floats  #: (K, G) their log-probabilities
    spans: Ints  #: (I, 2) where each interval starts and stops in `support`
    log_masses: Floats  #: (K, I)

    @classmethod
    def of(
        cls,
        bounds: Floats,
        means: Floats,
        dispersions: Floats,
        log_terms: Callable[[Floats], Floats],
    ) -> Self:
        """`bounds` is (I, 2), the moments are (K,), and `log_terms` gives ln [x! P(x)]."""
        lower, upper = np.maximum(bounds[:, :1], 0), bounds[:, 1:]
        nearest, reach = np.clip(means, lower, upper), 9 * np.sqrt(means * dispersions)
        first = np.maximum(lower[:, 0], np.floor((nearest - reach).min(axis=1)))
        farthest = np.ceil((nearest + reach + 30 * dispersions).max(axis=1))
        stop = np.minimum(upper[:, 0], farthest) + 1
        if stop.max() - first.min() <= _MOST_TERMS:
            edges = np.arange(first.min(), stop.max() + 1)
        else:
            edges = np.unique(np.concatenate(list(map(_edges, first, stop, strict=False))))
        middles = (edges[:-1] + edges[1:] - 1) / 2
        terms = log_terms(middles) + (np.log(np.diff(edges)) - gammaln(middles + 1))
        terms = np.ascontiguousarray(terms)
        spans = np.searchsorted(edges, np.column_stack([first, stop]))
        return cls(np.rint(middles), terms, spans, _log_sums(terms, spans))

    def spread(self, weights: Floats) -> Floats:
        """Weights on the intervals, (K, I), as expected weights on the counts, (K, G)."""
        return _spread(self.terms, self.spans, self.log_masses, np.ascontiguousarray(weights))

    def within(self, interval: int) -> tuple[Floats, Floats]:
        """One interval's counts, (S,), and their probabilities given it, (K, S)."""
        span = slice(*self.spans[interval])
        return self.support[span], np.exp(self.terms[:, span] - self.log_masses[:, [interval]])


def _edges(first: float, stop: float) -> Floats:
    spaced = np.linspace(first, stop, int(min(stop - first, _MOST_TERMS)) + 1).round()
    return np.append(spaced, first + np.arange(min(stop - first, _FIRST_TERMS)))


@kernel
def _log_sums(terms: Floats, spans: Ints) -> Floats:
    sums = np.empty((len(terms), len(spans)))
    for k in range(len(terms)):
        for i in range(len(spans)):
            highest, mass = -np.inf, 0.0
            for g in range(spans[i, 0], spans[i, 1]):
                highest = max(highest, terms[k, g])
            for g in range(spans[i, 0], spans[i, 1]):
                mass += np.exp(terms[k, g] - highest)
            sums[k, i] = highest + np.log(mass)
    return sums


@kernel
def _spread(terms: Floats, spans: Ints, log_masses: Floats, weights: Floats) -> Floats:
    spread = np.zeros(terms.shape)
    for k in range(len(terms)):
        for i in range(len(spans)):
            for g in range(spans[i, 0], spans[i, 1]):
                spread[k, g] += weights[k, i] * np.exp(terms[k, g] - log_masses[k, i])
    return spread
