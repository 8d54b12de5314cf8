"""Clusters of sparse counts that hold up when no row vouches for itself.

With thousands of terms, any set of rows fits shares of its own better than those of the table. So a
row is placed by the other rows' counts alone (Yin and Wang, 2014), and what is left must be
likelier than one cluster when the shares are integrated out.
"""

import numpy as np
from scipy import sparse
from scipy.special import entr, gammaln

from mixtura.arrays import Floats, Ints, numbered_as_met

#: By then a cluster that chance made has lost its rows. A few others may go on changing sides.
_MOST_ROUNDS = 12
#: Added to each term's count in the whole table, as by Jeffreys's prior.
_UNSEEN = 0.5
#: Counts for each term that a cluster may borrow from the whole table. The likeliest serves.
_BORROWED = 4.0 ** np.arange(-2, 5)


def upheld(counts: sparse.csr_array, weights: Floats, labels: Ints) -> Ints:
    """The partition of the rows, (n, terms), without the clusters that chance explains."""
    counts = counts[:, np.flatnonzero(counts.sum(axis=0))]
    weighted = sparse.csr_array(counts * weights[:, None])
    overall = weighted.sum(axis=0) + _UNSEEN
    rates = _BORROWED * len(overall) / overall.sum()
    rate = max(rates, key=lambda rate: _evidence(weighted, weights, labels, rate * overall))
    rows = np.arange(len(labels)).repeat(np.diff(counts.indptr))
    lengths, prior = counts.sum(axis=1), rate * overall
    for _ in range(_MOST_ROUNDS):
        scores = []
        for k, sums in enumerate(_sums(weighted, labels) + prior):
            # A row's counts are in the prior, and in its own cluster.
            within = rate + (labels == k)
            logs = np.log(sums[counts.indices] - within[rows] * weighted.data)
            of_terms = np.bincount(rows, counts.data * logs, len(labels))
            sizes = (weights @ (labels == k) - weights * (labels == k)).clip(1e-300)
            scores.append(
                of_terms - lengths * np.log(sums.sum() - within * weights * lengths) + np.log(sizes)
            )
        if ((moved := np.argmax(scores, axis=0)) == labels).all():
            break
        labels = numbered_as_met(moved)
    together = np.zeros_like(labels)
    return max(together, labels, key=lambda found: _evidence(weighted, weights, found, prior))


def _sums(counts: sparse.csr_array, labels: Ints) -> Floats:
    members = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    return (members @ counts).toarray()


def _evidence(counts: sparse.csr_array, weights: Floats, labels: Ints, prior: Floats) -> float:
    """ln P(counts, labels) under a Dirichlet prior on each cluster's shares, up to a constant."""
    sums = _sums(counts, labels) + prior
    of_terms = (gammaln(sums) - gammaln(prior)).sum()
    of_totals = (gammaln(sums.sum(axis=1)) - gammaln(prior.sum())).sum()
    return (
        of_terms
        - of_totals
        - weights.sum() * entr(np.bincount(labels, weights) / weights.sum()).sum()
    )
