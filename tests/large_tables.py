"""Large tables with planted groups: many, rare or sparse. Each function gives rows and truth."""

import numpy as np
from scipy import sparse


def many(n, d, count, spread, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.choice(count, n, p=rng.dirichlet(np.full(count, 6)))
    noise = rng.normal(size=(n, d)) * rng.uniform(0.7, 1.2, (count, d))[truth]
    return rng.normal(0, spread, (count, d))[truth] + noise, truth


def rare(n, d, shares=(0.001, 0.002, 0.003, 0.004), common=8, seed=0):
    """The rare groups come last. No two centres are within eight standard deviations."""
    rng, count = np.random.default_rng(seed), common + len(shares)
    chances = np.r_[rng.dirichlet(np.full(common, 10)) * (1 - sum(shares)), shares]
    while True:
        centres = rng.normal(0, 14 / d**0.5, (count, d))
        if (np.linalg.norm(centres[:, None] - centres, axis=2) + 9 * np.eye(count)).min() > 8:
            break
    truth = rng.choice(count, n, p=chances)
    return centres[truth] + rng.normal(size=(n, d)) * rng.uniform(0.7, 1.2, (count, d))[
        truth
    ], truth


def counts(n, n_terms, count, depth=300, marked=300, seed=0):
    """Each group has its `marked` terms eight times as often. Totals vary twenty-fold."""
    rng = np.random.default_rng(seed)
    usual, truth = rng.lognormal(0, 1.5, n_terms), np.sort(rng.integers(count, size=n))
    totals, parts = 5 + rng.lognormal(np.log(depth), 0.7, n).astype(int), []
    for k in range(count):
        odds, ends = usual.copy(), np.r_[0, totals[truth == k].cumsum()].astype(np.int32)
        odds[rng.choice(n_terms, marked, replace=False)] *= 8
        terms = rng.choice(n_terms, ends[-1], p=odds / odds.sum()).astype(np.int32)
        ones = np.ones(len(terms), dtype=np.float32)
        parts.append(sparse.csr_array((ones, terms, ends), (len(ends) - 1, n_terms)))
        parts[-1].sum_duplicates()
    order = rng.permutation(n)
    return sparse.vstack(parts, format="csr")[order], truth[order]


def f1_scores(labels, truth):
    """Of each true group, with the cluster that suits it best."""
    crossed = np.zeros((truth.max() + 1, labels.max() + 1))
    np.add.at(crossed, (truth, labels), 1)
    return (2 * crossed / (crossed.sum(axis=1)[:, None] + crossed.sum(axis=0))).max(axis=1)
