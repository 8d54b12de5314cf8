"""Clusters of sparse counts that are more than chance.

With thousands of terms, any set of rows fits shares of its own better than those of the table. So a
row is placed by the other rows' counts alone (Yin and Wang, 2014). Faint groups do not survive
that, and are told from noise by the rows' leading axes.
"""

from typing import cast

import numpy as np
from scipy import sparse
from scipy.special import entr, gammaln
lazy from scipy.sparse.linalg import svds

from mixtura.arrays import Floats, Ints, numbered_as_met
from mixtura.families.multinomial import Multinomial
from mixtura.search.agreement import rand_indices
from mixtura.search.race import Race
from mixtura.search.trial import Trial
from mixtura.selection.model import models_of_many

#: At this adjusted Rand index, placing the rows anew has only tidied the partition.
_ALIKE = 0.8
#: A leading axis must be so much stronger than with the terms permuted among rows. Planted noise
#: reaches 1.03, and the faintest groups that the search can find 1.09.
_BEYOND_CHANCE = 1.06
#: Planted bursts begin to pass for clusters at about half of the distinct terms that are expected.
_BURSTY = 0.6
#: The axes that are compared. One or two may only follow the rows' totals.
_AXES = 3
#: Terms are permuted among so many rows, each in one of so many orders.
_ROWS_A_STRATUM, _ORDERS = 10, 256
#: By then a cluster that chance made has lost its rows. A few others may go on changing sides.
_MOST_ROUNDS = 12
#: A row is left out only of the clusters that suit it best while it is in.
_CONTENDERS = 5
#: Added to each term's count in the whole table, as by Jeffreys's prior.
_UNSEEN = 0.5
#: Counts for each term that a cluster may borrow from the whole table. The likeliest serves.
_BORROWED = 4.0 ** np.arange(-2, 5)


def without_chance_clusters(trial: Trial, race: Race) -> Race | None:
    """A race whose winner has fewer clusters of sparse counts; None if all of them stay."""
    prepared, search, model = trial.prepared, trial.search, race.winner().fit.model
    if not (prepared.sparse and prepared.robust) or search.counts or search.min_share:
        return None
    (column,) = cast(list[Multinomial], race.fitter.columns)
    counts = column.counts(column.read(trial.sample.table)[0])
    # Weights such as tf-idf vary by more than counts would, and so do terms that come in bursts.
    # Of those only the presence tells (Elkan, 2006).
    counts = counts.sign() if column.scale == "weights" or _bursty(counts) else counts
    labels = _beyond_chance(counts, trial.sample.row_weights, race.fitter.labels(model))
    if (count := int(labels.max()) + 1) == model.n_clusters:
        return None
    smaller = models_of_many(trial, [labels], count)
    others = {other.fit.model.n_clusters: other for other in race.finalists()}
    smaller.candidates = race.candidates | smaller.candidates
    smaller.appoint(others | {count: smaller.winner()}, count)
    return smaller


def _bursty(counts: sparse.csr_array) -> bool:
    """Whether the rows have far fewer distinct terms than independent draws would give them."""
    lengths = np.quantile(counts.sum(axis=1), np.linspace(0.025, 0.975, 20))
    expected = -np.expm1(-np.outer(lengths, counts.sum(axis=0) / counts.sum())).sum(axis=1).mean()
    return bool(counts.nnz < _BURSTY * expected * counts.shape[0])


def _beyond_chance(counts: sparse.csr_array, weights: Floats, labels: Ints) -> Ints:
    """The partition of the rows, (n, terms), without the clusters that chance explains."""
    counts = counts[:, np.flatnonzero(counts.sum(axis=0))]
    placed = _leave_one_out(counts, weights, labels)
    if placed.any() and rand_indices([placed, labels], weights)[0, 1] > _ALIKE:
        return placed
    counts = counts[np.argsort(counts.sum(axis=1), kind="stable")].log1p()
    ratios = _leading_values(counts) / _leading_values(_permuted(counts))
    return labels if (ratios > _BEYOND_CHANCE).any() else np.zeros_like(labels)


def _permuted(counts: sparse.csr_array) -> sparse.csr_array:
    """Each term's counts, permuted among nearby rows, which are sorted by total. That keeps how
    much a term varies and how it follows the totals, but not which terms go together."""
    rng, (n, n_terms), cells = np.random.default_rng(0), counts.shape, counts.tocoo()
    strata = np.arange(n) * max(1, n // _ROWS_A_STRATUM) // n
    orders = np.argsort(strata + rng.random((_ORDERS, n)), axis=1)
    rows = orders[rng.integers(_ORDERS, size=n_terms)[cells.col], cells.row]
    return sparse.csr_array((cells.data, (rows, cells.col)), counts.shape)


def _leading_values(counts: sparse.csr_array) -> Floats:
    """The first singular values after that of the margins, in a correspondence analysis that gives
    short rows and rare terms less than their usual weight (Qin and Rohe, 2013)."""
    if (count := min(1 + _AXES, min(counts.shape) - 1)) < 2:
        return np.ones(0)
    rows, terms = (1 / np.sqrt(sums + sums.mean()) for sums in (counts.sum(1), counts.sum(0)))
    scaled = sparse.diags_array(rows) @ counts @ sparse.diags_array(terms)
    return np.sort(svds(scaled, count, tol=1e-2, return_singular_vectors=False, rng=0))[:-1]


def _leave_one_out(counts: sparse.csr_array, weights: Floats, labels: Ints) -> Ints:
    """The labels once each row has gone to the cluster whose other rows predict it best; or one
    cluster, if its marginal likelihood is higher."""
    weighted = sparse.csr_array(counts * weights[:, None])
    overall = weighted.sum(axis=0) + _UNSEEN
    rates = _BORROWED * len(overall) / overall.sum()
    rate = max(rates, key=lambda rate: _log_marginal(weighted, weights, labels, rate * overall))
    rows = np.arange(len(labels)).repeat(np.diff(counts.indptr))
    lengths, prior = counts.sum(axis=1), rate * overall
    for _ in range(_MOST_ROUNDS):
        sums, sizes = _sums(weighted, labels) + prior, np.bincount(labels, weights)
        totals = sums.sum(axis=1)
        rough = counts @ np.log(sums / totals[:, None]).T + np.log(sizes)
        tried, scores = np.argsort(-rough, axis=1)[:, :_CONTENDERS].T, []
        for clusters in tried:
            # A row's counts are in the prior, and in its own cluster.
            own = clusters == labels
            within = rate + own
            logs = np.log(sums[clusters[rows], counts.indices] - within[rows] * weighted.data)
            of_terms = np.bincount(rows, counts.data * logs, len(labels))
            of_total = lengths * np.log(totals[clusters] - within * weights * lengths)
            scores.append(
                of_terms - of_total + np.log((sizes[clusters] - weights * own).clip(1e-300))
            )
        placed = tried[np.argmax(scores, axis=0), np.arange(len(labels))]
        n_moved, labels = np.count_nonzero(placed != labels), numbered_as_met(placed)
        # At this pace, no cluster would lose its rows.
        if n_moved * _MOST_ROUNDS < np.bincount(labels).min():
            break
    together = np.zeros_like(labels)
    return max(together, labels, key=lambda found: _log_marginal(weighted, weights, found, prior))


def _sums(counts: sparse.csr_array, labels: Ints) -> Floats:
    members = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    return (members @ counts).toarray()


def _log_marginal(counts: sparse.csr_array, weights: Floats, labels: Ints, prior: Floats) -> float:
    """ln P(counts, labels) under a Dirichlet prior on each cluster's shares, up to a constant."""
    sums = _sums(counts, labels) + prior
    of_terms = (gammaln(sums) - gammaln(prior)).sum()
    of_totals = (gammaln(sums.sum(axis=1)) - gammaln(prior.sum())).sum()
    return (
        of_terms
        - of_totals
        - weights.sum() * entr(np.bincount(labels, weights) / weights.sum()).sum()
    )
