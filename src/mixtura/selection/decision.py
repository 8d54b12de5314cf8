"""From evidence to weights, and from weights to one partition at each count.

A logistic score gives the chance that there are groups, and a softmax of a linear score shares that
chance among the partitions. `benchmarks/choice.py` fits the coefficients of both.
"""

import csv
import math
from collections import ChainMap
from collections.abc import Collection, Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from mixtura.arrays import Floats
from mixtura.result.clarity import NO_GROUPS
from mixtura.selection.evidence import Evidence

#: For the scores "partition", "groups" and "count", each term's coefficient.
type Coefficients = Mapping[str, Mapping[str, float]]
#: Expected adjusted Rand indices this close are a tie, which the better supported count wins.
TIE = 0.02
#: Raising the indices to this power keeps many like slices of a bent group from outvoting the one
#: partition that holds it whole. At 2 and above, real tables lose 0.005 or more.
_POWER = 1.5
#: Where the favourite's clusters touch, chance decides much of its lead, and the weights are spread
#: by so much more. Real tables gain 0.003 over five seeds, and planted ones lose nothing.
_CAUTION = 0.7


class Decision(NamedTuple):
    n_clusters: int
    #: For each allowed count, its weight; they sum to 1.
    support: dict[int, float]
    #: The chance that the rows have no groups, whichever counts are allowed.
    no_groups: float
    #: For each allowed count above one: the place of its best partition among those of the
    #: evidence, and the weights of them all, (C,), that it was judged by.
    best: dict[int, tuple[int, Floats]]
    #: The chosen partition's expected adjusted Rand index with the groups, if there are any.
    agreement: float

    def grown_to(self, count: int) -> Decision:
        """After rare groups were added, which every partition of the sample lacked alike."""
        added = count - self.n_clusters
        support = {other + added: weight for other, weight in self.support.items()}
        agreement = self.agreement if self.n_clusters > 1 else 1.0
        return Decision(count, support, 0.0, {}, agreement)

    def cut_to(self, count: int) -> Decision:
        """After further clusters were put down to chance. Their support goes to this count."""
        fewer = {other: weight for other, weight in self.support.items() if other < count}
        support = fewer | {count: max(1 - sum(fewer.values()), 0.0)}
        return Decision(count, support, self.no_groups if count > 1 else 1.0, {}, self.agreement)

    def record(self) -> dict[str, Any]:
        support = {str(count): weight for count, weight in self.support.items()}
        figures = {"no_groups": self.no_groups, "agreement": self.agreement}
        return {"n_clusters": self.n_clusters, "support": support, **figures}


@cache
def fitted_coefficients() -> Coefficients:
    lines = files(__package__).joinpath("coefficients.csv").read_text("utf-8").splitlines()
    coefficients: dict[str, dict[str, float]] = {}
    for row in csv.DictReader(lines):
        coefficients.setdefault(row["score"], {})[row["term"]] = float(row["coefficient"])
    return coefficients


def term(evidence: Evidence, name: str) -> Any:
    """A number for the table or for each partition; with colons, the product of several."""
    known = ChainMap[str, Any](evidence.on_partitions, evidence.on_table)
    return math.prod(known[factor] for factor in name.split(":"))


def score(evidence: Evidence, coefficients: Mapping[str, float]) -> Any:
    return sum(term(evidence, name) * coefficient for name, coefficient in coefficients.items())


def decide(evidence: Evidence, allowed: Collection[int], coefficients: Coefficients) -> Decision:
    """The partition with the highest expected adjusted Rand index (Wade and Ghahramani, 2018)."""
    counts, scores = evidence.counts, score(evidence, coefficients["partition"])
    no_groups = float(expit(-score(evidence, coefficients["groups"])))
    if not (possible := np.isin(counts, list(allowed))).any():
        return Decision(1, {1: 1.0}, no_groups, {}, 1.0)

    likeness = evidence.agreement.clip(0) ** _POWER

    def best_among(among: Any, temperature: float) -> tuple[Floats, Floats]:
        weights = softmax(np.where(among, scores / temperature, -np.inf))
        return weights, np.where(among, likeness @ weights, -np.inf)

    def winner_at(temperature: float) -> tuple[int, Floats, Any]:
        """Its place, the weights of the partitions, and those of the counts."""
        weights, expected = best_among(possible, temperature)
        by_count, tied = np.bincount(counts, weights), expected >= expected.max() - TIE
        return int(np.where(tied, by_count[counts] + expected, -1).argmax()), weights, by_count

    # Latent classes of a few items always touch, and spread weights would cut them by pattern.
    items = term(evidence, "all_discrete:few_columns") > 0.5
    caution = 0 if items else _CAUTION
    temperature = 1 + caution * (1 - evidence.on_partitions["distant"][winner_at(1)[0]])
    (winner, weights, by_count), alone = winner_at(temperature), no_groups * (1 in allowed)
    best, support = {}, {1: alone} if 1 in allowed else {}
    for count in np.unique(counts[possible]).tolist():
        given, at_count = best_among(counts == count, temperature)
        best[count] = (
            (winner, weights) if count == counts[winner] else (int(at_count.argmax()), given)
        )
        support[count] = float(by_count[count]) * (1 - alone)
    count = 1 if alone > NO_GROUPS else int(counts[winner])
    return Decision(count, support, no_groups, best, float(evidence.agreement[winner] @ weights))
