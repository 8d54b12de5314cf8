"""What sets the clusters apart, and how sure the model is of its rows.

The measures are MixtComp's. With h(x) = −x ln x, t the posterior given a whole row and u the
posterior given one column alone, and means taken over the rows:

    power of a column               1 − mean Σ_k h(u_k) / ln K
    ... for cluster k               1 − mean [h(u_k) + h(1 − u_k)] / ln 2
    power of cluster k              1 − e mean h(t_k)
    similarity of two columns       1 − √ mean Σ_k (u_k − u′_k)²
    similarity of two clusters      1 − √ mean (t_k − t_m)²
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
from scipy.special import entr

from mixtura.analysis.census import Census
from mixtura.analysis.profiles import LEADING_TRAITS, Profiles, profile
from mixtura.analysis.rows import Sample, given_weights, ordered, weights_or_ones
from mixtura.arrays import Bools, Floats, Ints
from mixtura.engine.prediction import Reading
from mixtura.families.base import share
from mixtura.families.numeric import few_whole_values
from mixtura.result.fitted import Result
from mixtura.table import Categories, Numbers, printable

#: Similarities are kept for this many of the most powerful columns; a record has fewer.
_LEADING, _RECORDED = 50, 20
#: Clusters in the printed summary.
_SHOWN = 12
#: A column restates the clusters if it alone places this share of each one's rows. A measurement
#: may do so for real groups, so then no other column may have `_SLIGHT` of the power within reach.
_NEARLY_ALL, _SLIGHT = 0.97, 0.1


@dataclass(frozen=True, repr=False)
class Explanation:
    """Powers run from 0 to 1; with a single cluster they are 0.

    Attributes
    ----------
    columns : (d,) the model's columns, in the table's order
    cluster_names, proportions : (K,)
    column_power : (d,)
    baseline_power : what a column that says nothing scores, above 0 if proportions are unequal
    column_power_by_cluster : (K, d)
    cluster_power : (K,)
    similar_columns : (m,) the 50 most powerful columns, in the table's order
    column_similarity : (m, m)
    cluster_similarity : (K, K)
    profiles : Profiles
    restated : the column that the clusters only restate, if there is one
    uncertainty : the mean of one less a row's highest posterior
    cluster_uncertainty : (K,) the same, over the rows of each cluster
    n_rows : how many rows were used; for a large table, a sample
    """

    columns: list[str]
    cluster_names: list[Any]
    proportions: Floats
    column_power: Floats
    baseline_power: float
    column_power_by_cluster: Floats
    cluster_power: Floats
    similar_columns: list[str]
    column_similarity: Floats
    cluster_similarity: Floats
    profiles: Profiles
    restated: str | None
    uncertainty: float
    cluster_uncertainty: Floats
    n_rows: int

    def _lines(self) -> list[tuple[str, str, str]]:
        leading = (traits[:LEADING_TRAITS] for traits in self.profiles.traits)
        texts = ("; ".join(trait.text for trait in traits) for traits in leading)
        lines = zip(self.cluster_names[:_SHOWN], self.proportions, texts, strict=False)
        return [
            (printable(str(name)), f"{size:.0%}", printable(text) or "much like the whole table")
            for name, size, text in lines
        ]

    def _leaders(self) -> str:
        powers = (f"{self.columns[j]} ({self.column_power[j]:.2f})" for j in self.ranking[:5])
        return printable(f"Columns that matter most: {', '.join(powers)}")

    def __repr__(self) -> str:
        lines = [f"Cluster {name} ({size}): {text}" for name, size, text in self._lines()]
        return "\n".join([*lines, self._leaders()])

    def _repr_html_(self) -> str:
        def line(cells: Sequence[str], tag: str = "td") -> str:
            marked = (f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells)
            return f"<tr>{''.join(marked)}</tr>"

        lines = line(("Cluster", "Share", "What sets it apart"), "th"), *map(line, self._lines())
        content = f"<table>{''.join(lines)}</table><p>{escape(self._leaders())}</p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'

    @property
    def ranking(self) -> Ints:
        """Indices into `columns`, the most powerful first."""
        return np.argsort(-self.column_power, kind="stable")

    def record(self) -> dict[str, Any]:
        """Plain data. What grows with columns × clusters, or faster, is cut to the leading ones."""
        leading = [(self.columns[j], j) for j in self.ranking[:_RECORDED]]
        places = [self.similar_columns.index(name) for name, _ in leading]
        similarity = _plain(self.column_similarity[np.ix_(places, places)])
        few = len(self.cluster_names) <= _LEADING
        return {
            "n_rows": self.n_rows,
            "column_power": {self.columns[j]: _plain(self.column_power[j]) for j in self.ranking},
            "baseline_power": _plain(self.baseline_power),
            "column_power_by_cluster": {
                name: _plain(self.column_power_by_cluster[:, j]) for name, j in leading
            },
            "cluster_power": _plain(self.cluster_power),
            "column_similarity": {"columns": [name for name, _ in leading], "values": similarity},
            "cluster_similarity": _plain(self.cluster_similarity) if few else None,
            "profiles": [
                {
                    "cluster": name,
                    "traits": [trait._asdict() for trait in self.profiles.traits[k]],
                    "typical_rows": [row + 1 for row in self.profiles.typical_rows[k]],
                }
                for k, name in enumerate(self.cluster_names)
            ],
            "restated": self.restated,
            "uncertainty": _plain(self.uncertainty),
            "cluster_uncertainty": _plain(self.cluster_uncertainty),
        }


def explain(
    fitted: Result,
    reading: Reading,
    posterior: Floats,
    weights: Floats | None = None,
    outliers: Bools | None = None,
) -> Explanation:
    """Describe the clusters by these rows, whose posterior is (n, K).

    The rows of the fit have their own weights unless others are given.
    """
    counted = given_weights(fitted, reading) if weights is None else weights
    weights = weights_or_ones(fitted, reading) if weights is None else weights
    outliers = fitted.outliers(reading) if outliers is None else outliers
    census = Census.of(reading, posterior.argmax(axis=1), counted, outliers)
    sample, count = Sample.drawn(fitted, reading, posterior, weights), fitted.model.n_clusters
    powers, by_cluster, leading = _column_measures(sample, fitted.schema.used)
    baseline = _power(entr(fitted.model.proportions).sum(), count)
    roots = np.sqrt(sample.weights)[:, None]
    return Explanation(
        columns=list(fitted.schema.used),
        cluster_names=fitted.cluster_names,
        proportions=sample.memberships.sum(axis=0),
        column_power=powers,
        baseline_power=baseline,
        column_power_by_cluster=by_cluster * (count > 1),
        cluster_power=(1 - math.e * sample.weights @ entr(sample.posterior)) * (count > 1),
        similar_columns=[fitted.schema.used[j] for j in leading],
        column_similarity=_similarity(np.array([(u * roots).ravel() for u in leading.values()])),
        cluster_similarity=_similarity((sample.posterior * roots).T),
        profiles=profile(
            reading.table, sample.without(outliers[sample.rows]), census, fitted.schema.used
        ),
        restated=_restated(sample, fitted.schema.used, powers, baseline, leading),
        uncertainty=float(np.average(uncertainty(posterior), weights=weights)),
        cluster_uncertainty=_cluster_uncertainty(posterior, weights),
        n_rows=len(sample.rows),
    )


def _restated(
    sample: Sample, names: Sequence[str], powers: Floats, baseline: float, alone: dict[int, Floats]
) -> str | None:
    """`alone` holds the posteriors given each leading column."""
    labels, cells = sample.posterior.argmax(axis=1), dict(sample.reading.named_cells())
    sizes = np.bincount(labels, sample.weights)
    if len(names) == 1 or np.count_nonzero(sizes) == 1:
        return None
    others_are_slight = np.sort(powers)[-2] < baseline + _SLIGHT * (1 - baseline)
    for j in sorted(alone, key=lambda j: -powers[j]):
        placed = np.bincount(labels, sample.weights * (alone[j].argmax(axis=1) == labels))
        if (placed >= _NEARLY_ALL * sizes).all():
            column = cells[names[j]]
            coded = isinstance(column, Categories) or (
                isinstance(column, Numbers) and few_whole_values(column)
            )
            if coded or others_are_slight:
                return names[j]
    return None


def uncertainty(posterior: Floats) -> Floats:
    """The probability that each row belongs elsewhere than in its likeliest cluster, (n,)."""
    return 1 - posterior.max(axis=1)


def _cluster_uncertainty(posterior: Floats, weights: Floats) -> Floats:
    labels, count = posterior.argmax(axis=1), posterior.shape[1]
    doubts = uncertainty(posterior) * weights
    sizes = np.bincount(labels, weights, count).astype(float)
    return share(np.bincount(labels, doubts, count).astype(float), sizes, 0)


def _power(entropy: float, count: int) -> float:
    return max(0.0, float(1 - entropy / math.log(count))) if count > 1 else 0.0


def _column_measures(
    sample: Sample, names: Sequence[str]
) -> tuple[Floats, Floats, dict[int, Floats]]:
    """The powers, overall and by cluster, and the posteriors given each leading column."""
    count = sample.posterior.shape[1]
    powers, by_cluster = np.empty(len(names)), np.empty((count, len(names)))
    leading: list[tuple[float, int, Floats]] = []
    for j, variable in enumerate(ordered(sample.reading, names).values()):
        posterior = variable.alone(sample.reading).posterior().clip(0, 1)
        entropies = sample.weights @ entr(posterior)
        powers[j] = _power(entropies.sum(), count)
        by_cluster[:, j] = 1 - (entropies + sample.weights @ entr(1 - posterior)) / math.log(2)
        keep = heapq.heappush if len(leading) < _LEADING else heapq.heappushpop
        keep(leading, (powers[j], -j, posterior))
    leading.sort(key=lambda entry: -entry[1])
    return powers, by_cluster, {-j: posterior for _, j, posterior in leading}


def _similarity(vectors: Floats) -> Floats:
    """One minus the Euclidean distance between each two rows of `vectors`."""
    products = vectors @ vectors.T
    squares = np.diag(products)
    return 1 - np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0))


def _plain(values: Floats | float) -> Any:
    return np.round(values, 6).tolist()
