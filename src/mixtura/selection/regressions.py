"""The number of clusters that are regressions, or courses of subjects.

Skewed levels, long tails and bent lines are all fitted better by several components than by one, so
BIC would cut one population into bands (Bauer and Curran, 2003). But such bands overlap, have no
valley between them, and move when there are more of them. A softmax of a linear score weighs that
against BIC. `benchmarks/regression_counts.py` fits its coefficients, and `coefficients.csv` says
what each term means.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
from scipy.linalg import orth, svdvals
from scipy.special import entr, softmax

from mixtura.arrays import Floats, Ints
from mixtura.engine.sweep import cluster_scores
from mixtura.families.base import share
from mixtura.families.regression.columns import PoissonRegression
from mixtura.search.agreement import rand_indices
from mixtura.search.race import Race
from mixtura.selection.decision import Decision, score
from mixtura.selection.evidence import Evidence
from mixtura.selection.separation import BANDWIDTH, GRID

#: Clusters are wholly apart at this divergence, so a greater one says no more. Log-ratios are cut
#: off at ten times that, lest a few rows that a cluster cannot hold make up its divergence.
_APART, _STEEPEST = 30, 300
#: An axis with less variance repeats others, and must not count without bound.
_NEGLIGIBLE = 1e-3
_OF_SEVERAL = ("entropy", "evenness", "divergence", "overlap", "valley")


def weigh_counts(race: Race) -> Evidence:
    """On the finalists of a race on a sample, in the order of their counts."""
    fits = sorted((candidate.fit for candidate in race.finalists()), key=lambda f: len(f.sizes))
    counts = np.array([fit.model.n_clusters for fit in fits])
    found = [race.fitter.data.reduce(partial(cluster_scores, f.model), np.hstack) for f in fits]
    weights = found[0][-1] / found[0][-1].mean()
    scores = [np.nan_to_num(part[:-1] - part[:-1].max(axis=0)).clip(-_STEEPEST) for part in found]
    labels = [part.argmax(axis=0) for part in scores]
    named = dict(zip(_OF_SEVERAL, np.array([_apart(s, weights) for s in scores]).T, strict=True))
    bic, valleys = np.array([fit.criterion("bic") for fit in fits]), named.pop("valley")
    gains = np.arcsinh(-np.diff(bic, prepend=bic[0], append=bic[-1]) / 5)
    places, table = np.arange(len(fits)), race.sample.table
    by_block = [
        np.column_stack([column.features(column.read(table)[0])[:, 0] for column in block.columns])
        for block in fits[0].model.blocks
    ]
    named |= {
        "single": (counts == 1) * 1.0,
        "log_count": np.log(counts),
        "bic_behind": np.log1p((bic - bic.min()) / 4),
        "gain": gains[:-1],
        "next_gain": gains[1:],
        "next_divergence": np.append(named["divergence"][1:], 0) * (gains[1:] > 0),
        "finer_valley": np.array(
            [valleys[j + 1 : bic.argmin() + 1].max(initial=0) for j in places]
        ),
        "moved": np.array([_moved(labels[j], labels[j + 1 : j + 3], weights) for j in places]),
        "dependence": np.array(
            [_dependence(by_block, softmax(s, axis=0), weights) for s in scores]
        ),
    }
    columns, arranged = race.fitter.columns, race.prepared.table.arranged
    on_table = {
        "subjects": float(bool(arranged and arranged.subject)),
        "discrete": np.mean([c.lumpy or isinstance(c, PoissonRegression) for c in columns]),
        "width": np.log(len(columns)),
        "length": np.log(len(weights) / 400),
    }
    return Evidence(counts, rand_indices(labels, weights), named, on_table)


def _apart(scores: Floats, weights: Floats) -> list[float]:
    """`_OF_SEVERAL`, of the worst pair of clusters. `scores`, (K, n), are joint log-densities, and
    the weights average 1."""
    if (count := len(scores)) == 1:
        return [0] * len(_OF_SEVERAL)
    posterior = softmax(scores, axis=0)
    members = posterior * weights
    sizes = members.sum(axis=1) + 1e-9
    densities = scores - np.log(sizes)[:, None]
    means = members @ densities.T / sizes[:, None]
    divergences = (means.diagonal()[:, None] - means).clip(0.01)
    shared = members @ posterior.T / np.minimum(sizes, sizes[:, None])
    # The rows of each pair are placed by their log-ratio, with the clusters' means at 0 and 1.
    floors, pairs = [], np.triu_indices(count, 1)
    for a, b in zip(*pairs, strict=True):
        span = divergences[a, b] + divergences[b, a]
        places = (densities[a] - densities[b] + divergences[b, a]) / span
        kernels = np.exp(-0.5 * ((GRID[:, None] - places) / BANDWIDTH) ** 2)
        heights = kernels @ (members[a] + members[b]) + 0.5
        peaks = np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1]
        floors.append((heights / np.minimum(*peaks)).min())
    return [
        np.mean(entr(posterior).sum(axis=0) * weights) / np.log(count),
        np.log(sizes.min() / sizes.mean()),
        np.log(np.minimum(divergences, divergences.T)[pairs].min(initial=_APART)),
        np.sqrt(shared[pairs].max()),
        1 - max(floors),
    ]


def _dependence(by_block: list[Floats], posterior: Floats, weights: Floats) -> float:
    """The root of what BIC would gain for each row, were the blocks correlated within clusters.

    Further clusters take such correlation up, and gain by that alone. `by_block` holds the columns'
    first features, (n, columns). Each canonical axis of the residuals must pay for its loadings.
    """
    members, bases, n = posterior * weights, [], len(weights)
    for values in by_block:
        seen, values = ~np.isnan(values), np.nan_to_num(values)
        residuals = (values - posterior.T @ share(members @ values, members @ seen, 0)) * seen
        bases.append(orth(residuals * np.sqrt(weights)[:, None]))
    variances = (svdvals(np.hstack(bases)) ** 2).clip(_NEGLIGIBLE)
    gains = variances - 1 - np.log(variances) - len(variances) * np.log(n) / n
    return float(np.sqrt(gains.clip(0).sum()))


def _moved(labels: Ints, finer: list[Ints], weights: Floats) -> float:
    """The root of the most weight that a `finer` partition takes across the other's borders."""
    kept = 1.0
    for other in finer:
        cross = np.zeros((other.max() + 1, labels.max() + 1))
        np.add.at(cross, (other, labels), weights)
        kept = min(kept, cross.max(axis=1).sum() / cross.sum())
    return float(np.sqrt(1 - kept))


def decide_count(evidence: Evidence, coefficients: Mapping[str, float]) -> Decision:
    counts, weights = evidence.counts, softmax(score(evidence, coefficients))
    no_groups, several = float(weights @ (counts == 1)), weights * (counts > 1)
    place = int(weights.argmax())
    agreement = evidence.agreement[place] @ several / (several.sum() + 1e-300)
    support = dict(zip(counts.tolist(), weights.tolist(), strict=True))
    return Decision(int(counts[place]), support, no_groups, {}, float(agreement))
