"""The number of clusters that are regressions, or courses of subjects.

Skewed levels, long tails and bent lines are all fitted better by several components than by one, so
BIC would cut one population into bands (Bauer and Curran, 2003). But such bands overlap, have no
valley between them, and move when there are more of them. A softmax of a linear score weighs that
against BIC. `benchmarks/regression_counts.py` fits its coefficients, and `coefficients.csv` says
what each term means.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth, svdvals
from scipy.special import entr, softmax

from mixtura.arrays import Floats, Ints
from mixtura.engine.algorithms import Fit
from mixtura.engine.sweep import cluster_scores
from mixtura.families.base import share
from mixtura.families.regression.columns import PoissonRegression, Regression
from mixtura.search.agreement import rand_indices
from mixtura.search.candidates import Candidate
from mixtura.search.graph import Graph
from mixtura.search.race import Race
from mixtura.selection.decision import Decision, score
from mixtura.selection.evidence import Evidence
from mixtura.selection.separation import BANDWIDTH, GRID

#: Clusters are wholly apart at this divergence, so a greater one says no more. Log-ratios are cut
#: off at ten times that, lest a few rows that a cluster cannot hold make up its divergence.
_APART, _STEEPEST = 30, 300
#: An axis with less variance repeats others, and must not count without bound.
_NEGLIGIBLE = 1e-3
_OF_SEVERAL = ("entropy", "evenness", "divergence", "valley")
#: Beyond these, the tables that the score was fitted on say nothing: BIC for each row, and visits.
_FAR_BEHIND, _MANY_VISITS = 3, 50
#: In BIC. Weak classes that are real can lose half as much, which is called very strong evidence.
_REJECTED = 20
#: So few, since a class may have only a dozen subjects.
_NEIGHBOURS = 5
#: For each block and each of its columns, (n, features).
type _Features = list[list[Floats]]


class Rival(NamedTuple):
    race: Race
    candidate: Candidate
    #: On a scale that all choices of families share.
    bic: float

    @property
    def fit(self) -> Fit:
        return self.candidate.fit


def weigh_counts(rivals: Sequence[Rival]) -> Evidence:
    """On fits to one sample, in the order of their counts."""
    counts = np.array([rival.fit.model.n_clusters for rival in rivals])
    found = [
        r.race.fitter.data.reduce(partial(cluster_scores, r.fit.model), np.hstack) for r in rivals
    ]
    weights = found[0][-1] / found[0][-1].mean()
    scores = [np.nan_to_num(part[:-1] - part[:-1].max(axis=0)).clip(-_STEEPEST) for part in found]
    labels = [part.argmax(axis=0) for part in scores]
    named = dict(zip(_OF_SEVERAL, np.array([_apart(s, weights) for s in scores]).T, strict=True))
    bic, valleys = np.array([rival.bic for rival in rivals]), named.pop("valley")
    gains, behind = np.arcsinh(-np.diff(bic, prepend=bic[0], append=bic[-1]) / 5), bic - bic.min()
    places, lowest = np.arange(len(rivals)), rivals[int(bic.argmin())].race
    features = {race: _features(race) for race in {rival.race for rival in rivals}}
    posteriors = (softmax(part, axis=0) for part in scores)
    dependences = (
        _dependence(features[rival.race], posterior, weights)
        for rival, posterior in zip(rivals, posteriors, strict=True)
    )
    named |= {
        "single": (counts == 1) * 1.0,
        "log_count": np.log(counts),
        "bic_behind": np.log1p(behind / 4),
        "behind_a_row": np.sqrt((behind / len(weights)).clip(max=_FAR_BEHIND)),
        "surplus": bic - np.minimum.accumulate(bic),
        "gain": gains[:-1],
        "next_gain": gains[1:],
        "next_divergence": np.append(named["divergence"][1:], 0) * (gains[1:] > 0),
        "finer_valley": np.array(
            [valleys[j + 1 : bic.argmin() + 1].max(initial=0) for j in places]
        ),
        "moved": np.array([_moved(labels[j], labels[j + 1 : j + 3], weights) for j in places]),
        "dependence": np.fromiter(dependences, float),
        "cut": _cuts(features[lowest], labels, weights),
    }
    on_table = _on_table(lowest, rivals[0].race) | {"length": np.log(len(weights) / 400)}
    return Evidence(counts, rand_indices(labels, weights), named, on_table)


def _on_table(lowest: Race, fewest: Race) -> dict[str, float]:
    """From the families of the fit with the lowest BIC, and of that with the fewest clusters."""
    columns, arranged = lowest.fitter.columns, lowest.prepared.table.arranged
    regressions = [column for column in columns if isinstance(column, Regression)]
    visits = (sum(c.n_visits - 1 for c in regressions) + len(columns)) / len(columns)
    effects = [c.random for c in fewest.fitter.columns if isinstance(c, Regression)]
    discrete = sum(c.lumpy or isinstance(c, PoissonRegression) for c in columns)
    return {
        "subjects": float(bool(arranged and arranged.subject)),
        "discrete": discrete / len(columns),
        "width": np.log(len(columns)),
        "visits": np.log(np.clip(visits, 1, _MANY_VISITS)),
        "degree": sum(column.degree for column in regressions) / len(columns) / 3,
        "personal": np.log1p(effects).sum() / len(columns),
    }


def _features(race: Race) -> _Features:
    table, blocks = race.sample.table, race.winner().fit.model.blocks
    return [[c.features(c.read(table)[0]) for c in block.columns] for block in blocks]


def _cuts(features: _Features, partitions: Sequence[Ints], weights: Floats) -> Floats:
    """For each partition, the root of the share of near neighbours that it parts, over what chance
    would part. Bands of one population have many neighbours across their borders."""
    points = np.nan_to_num(np.hstack([*block for block in features]))
    standardised = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-9)
    neighbours, shares = Graph.of(standardised, _NEIGHBOURS).neighbours, weights / len(weights)
    parted = [shares @ (p[neighbours] != p[:, None]).mean(axis=1) for p in partitions]
    by_chance = [1 - (np.bincount(p, shares) ** 2).sum() for p in partitions]
    return np.sqrt(np.array(parted) / np.clip(by_chance, 1e-9, 1))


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
        1 - max(floors),
    ]


def _dependence(features: _Features, posterior: Floats, weights: Floats) -> float:
    """The root of what BIC would gain for each row, were the blocks correlated within clusters.

    Further clusters take such correlation up, and gain by that alone. It is measured on each
    column's first feature. Each canonical axis of the residuals must pay for its loadings.
    """
    members, bases, n = posterior * weights, [], len(weights)
    for block in features:
        values = np.column_stack([of_column[:, 0] for of_column in block])
        seen, values = ~np.isnan(values), np.nan_to_num(values)
        residuals = (values - posterior.T @ share(members @ values, members @ seen, 0)) * seen
        bases.append(orth(residuals * np.sqrt(weights)[:, None]))
    variances = (svdvals(np.hstack(bases)) ** 2).clip(_NEGLIGIBLE)
    gains = variances - 1 - np.log(variances) - len(variances) * np.log(n) / n
    return float(np.sqrt(gains.clip(0).sum()))


def _moved(labels: Ints, finer: Sequence[Ints], weights: Floats) -> float:
    """The root of the most weight that a `finer` partition takes across the other's borders."""
    kept = 1.0
    for other in finer:
        cross = np.zeros((other.max() + 1, labels.max() + 1))
        np.add.at(cross, (other, labels), weights)
        kept = min(kept, cross.max(axis=1).sum() / cross.sum())
    return float(np.sqrt(1 - kept))


def decide_count(evidence: Evidence, coefficients: Mapping[str, float]) -> Decision:
    """BIC errs towards too many clusters, so a count far behind a smaller one is out."""
    counts, rejected = evidence.counts, evidence.on_partitions["surplus"] > _REJECTED
    weights = softmax(np.where(rejected, -np.inf, score(evidence, coefficients)))
    no_groups, several = float(weights @ (counts == 1)), weights * (counts > 1)
    place = int(weights.argmax())
    agreement = evidence.agreement[place] @ several / (several.sum() + 1e-300)
    support = dict(zip(counts.tolist(), weights.tolist(), strict=True))
    return Decision(int(counts[place]), support, no_groups, {}, float(agreement))
