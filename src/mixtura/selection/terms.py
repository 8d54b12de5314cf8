"""Clusters of sparse counts that are more than chance.

With thousands of terms, any set of rows fits shares of its own better than those of the table. So a
row is placed by the other rows' counts alone (Yin and Wang, 2014). Faint groups do not survive
that, and are told from noise by the rows' leading axis.
"""

import numpy as np
from scipy import sparse
from scipy.special import entr, gammaln

from mixtura.arrays import Floats, Ints, numbered_as_met
from mixtura.search.agreement import rand_indices

#: At this adjusted Rand index, placing the rows anew has only tidied the partition.
_ALIKE = 0.8
#: A leading axis must be so much stronger than with the terms dealt out at random. Planted noise
#: reaches 1.02, and the faintest groups that the search can find 1.05.
_BEYOND_CHANCE = 1.03
#: More counts than this are thinned first, to bound the memory of that deal.
_MOST_DEALT = 2_000_000
#: By then a cluster that chance made has lost its rows. A few others may go on changing sides.
_MOST_ROUNDS = 12
#: Added to each term's count in the whole table, as by Jeffreys's prior.
_UNSEEN = 0.5
#: Counts for each term that a cluster may borrow from the whole table. The likeliest serves.
_BORROWED = 4.0 ** np.arange(-2, 5)


def upheld(counts: sparse.csr_array, weights: Floats, labels: Ints) -> Ints:
    """The partition of the rows, (n, terms), without the clusters that chance explains."""
    counts = counts[:, np.flatnonzero(counts.sum(axis=0))]
    placed = _placed_by_others(counts, weights, labels)
    if placed.any() and rand_indices([placed, labels], weights)[0, 1] > _ALIKE:
        return placed
    rng, whole = np.random.default_rng(0), np.ceil(counts.data.clip(max=1e15))
    tokens = rng.binomial(whole.astype(np.int64), min(1, _MOST_DEALT / whole.sum()))
    terms, ends = counts.indices.repeat(tokens), np.append(0, tokens.cumsum())[counts.indptr]
    observed, shuffled = (
        _leading_value(sparse.csr_array((np.ones(len(terms)), dealt, ends), counts.shape))
        for dealt in (terms, rng.permutation(terms))
    )
    return labels if observed > _BEYOND_CHANCE * shuffled else np.zeros_like(labels)


def _leading_value(counts: sparse.csr_array) -> float:
    """The first singular value after that of the margins, in a correspondence analysis that gives
    short rows and rare terms less than their usual weight (Qin and Rohe, 2013)."""
    from scipy.sparse.linalg import svds

    rows, terms = (1 / np.sqrt(sums + sums.mean()) for sums in (counts.sum(1), counts.sum(0)))
    scaled = sparse.diags_array(rows) @ counts @ sparse.diags_array(terms)
    return (
        svds(scaled, 2, return_singular_vectors=False, rng=0).min() if min(counts.shape) > 2 else 0
    )


def _placed_by_others(counts: sparse.csr_array, weights: Floats, labels: Ints) -> Ints:
    """Where the rows settle; or one cluster, if that is likelier."""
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
        placed = np.argmax(scores, axis=0)
        n_moved, labels = np.count_nonzero(placed != labels), numbered_as_met(placed)
        # At this pace, no cluster would lose its rows.
        if n_moved * _MOST_ROUNDS < np.bincount(labels).min():
            break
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
