"""The bootstrap likelihood-ratio test of K clusters against K + 1 (McLachlan, 1987).

The ratio has no χ² distribution here, since K clusters lie on the edge of the larger model.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from mixtura.analysis import resampling
from mixtura.analysis.resampling import Refitter, best, repeat, weighted_sample
from mixtura.arrays import Floats, Ints
from mixtura.engine.model import Model
from mixtura.engine.observations import Observations
from mixtura.engine.prediction import Reading
from mixtura.engine.prior import UNLABELLED
from mixtura.engine.sweep import posterior
from mixtura.errors import InputError
from mixtura.families import assemble
from mixtura.families.base import share
from mixtura.families.regression.columns import Regression
from mixtura.result.fitted import Result
from mixtura.search.starts import Starts
from mixtura.spec.checks import whole_number
from mixtura.table import Cells, Table, as_table, typed

FEWEST_RESAMPLES = 19
_MOST_ROWS = 100_000
_FEWEST_SPLITS, _FRESH_KINDS, _GLANCE = 3, ("kmeans++", "whitened", "random"), 15


@dataclass(frozen=True)
class RatioTest:
    """
    Attributes
    ----------
    n_clusters : K
    statistic : twice the gain in log-likelihood from one more cluster, over any design effect
    null : (resamples,) the same, in tables drawn from the model with K clusters
    n_rows : the rows used, at most 100,000
    """

    n_clusters: int
    statistic: float
    null: Floats
    n_rows: int

    @property
    def p_value(self) -> float:
        """Small if K clusters are too few. It is never below 1 / (resamples + 1)."""
        return (1 + int((self.null >= self.statistic).sum())) / (1 + len(self.null))

    def record(self) -> dict[str, Any]:
        test = {"n_clusters": self.n_clusters, "statistic": self.statistic, "p_value": self.p_value}
        return test | {"n_resamples": len(self.null), "n_rows": self.n_rows}


def ratio_test(fitted: Result, n_resamples: int = 99, seed: int = 0, threads: int = 1) -> RatioTest:
    """Compare the real table's likelihood ratio with those of tables drawn from the model. They
    get its missing cells, known labels and sampling weights, and the same search."""
    count = whole_number("The number of resamples", n_resamples, FEWEST_RESAMPLES)
    model, refitter = fitted.model.portrait, Refitter.of(fitted)
    if any(isinstance(column, Regression) for column in fitted.model.columns):
        raise InputError(
            "The likelihood-ratio test draws rows, which a regression cannot. Use BIC."
        )
    source = resampling.rows_in_memory(fitted, "The likelihood-ratio test")
    if fitted.summary.weight_kind == "sampling":
        rows = weighted_sample(source, _MOST_ROWS, seed)
    else:
        rows = _unweighted(source, seed)
    model = replace(model, prior=model.prior.bare)
    if refitter.algorithm != "em" or model.constraints.fixed_means:
        raise InputError(
            "The likelihood-ratio test needs a mixture fitted by em or sem, with no fixed means."
        )
    observed, variants = Reading.of(model, rows.table, 1).cells, _variants(model, rows.table)
    real = partial(_statistic, model, variants, observed, rows)
    ((statistic, null_model),) = repeat("Testing", real, 1, seed, 1)

    def drawn(rng: np.random.Generator) -> float:
        complete = resampling.simulated(null_model, _labels(null_model, rows, rng), rng)
        cells = [
            [new.without(old.missing) for new, old in zip(*pair, strict=True)]
            for pair in zip(complete, observed, strict=True)
        ]
        return _statistic(null_model, variants, cells, rows, rng)[0]

    null = repeat("Testing one more cluster", drawn, count, seed + 1, threads)
    return RatioTest(model.n_clusters, statistic, np.array(null), rows.n_rows)


def _unweighted(source: Observations, seed: int) -> Observations:
    """Each row as many times as its frequency says, or a sample of that table."""
    rows = weighted_sample(source, source.n_rows, seed)
    ends, rng = rows.row_weights.cumsum(), np.random.default_rng(seed)
    total = max(1, round(ends[-1]))
    units = np.sort(rng.choice(total, min(total, _MOST_ROWS), replace=False))
    picks = np.searchsorted(ends, (units + 0.5) * ends[-1] / total)
    return Observations(rows.table.take(picks), None, rows.known and rows.known.take(picks))


def _labels(model: Model, rows: Observations, rng: np.random.Generator) -> Ints:
    """Draw each row's cluster by the proportions, among those that its known label allows."""
    clocks = rng.exponential(size=(model.n_components, rows.n_rows))
    clocks /= model.prior.proportions[:, None]
    if rows.known:
        clocks[~rows.known.allowed[model.prior.classes][:, rows.known.codes]] = np.inf
    return clocks.argmin(axis=0)


def _variants(model: Model, table: Table) -> list[Model]:
    """The model, and if it stretches any scale, the same on plain scales.

    A stretch that suits one cluster hides much of what two would explain without it.
    """
    blocks = assemble([column.unstretched(table) for column in model.columns], model.constraints)
    other = replace(model, blocks=blocks)
    return [model] if other.columns == model.columns else [model, other]


def _statistic(
    model: Model,
    variants: list[Model],
    cells: list[list[Cells]],
    rows: Observations,
    rng: np.random.Generator,
) -> tuple[float, Model]:
    """The likelihood ratio for these cells, and their model with K clusters.

    `variants[0]` has the scales of `model`. Of `rows`, only the labels and weights are used.
    """
    refitter, known = Refitter(model, "em"), rows.known
    tiles = [resampling.encoded(variant, cells, known, rows.weights) for variant in variants]
    fewer = refitter.climb(model, tiles[0])
    trials = _trials(fewer.model, cells, posterior(fewer.model, tiles[0]), known is None, rng)
    highest = fewer
    for variant, data in zip(variants, tiles, strict=True):
        starts = (Refitter(variant, "em").start(data, *trial) for trial in trials)
        leader = best(refitter.climb(start, data, _GLANCE) for start in starts)
        more = best([leader, refitter.climb(leader.model, data)])
        if not more.collapsed and more.log_likelihood > highest.log_likelihood:
            highest = more
    ratio = 2 * (highest.log_likelihood - fewer.log_likelihood)
    if rows.weights is not None:
        readings = (Reading(fit.model, rows.table, cells, {}, 1, known) for fit in (highest, fewer))
        after, before = (reading.log_densities() for reading in readings)
        ratio /= _design_effect(after - before, rows.weights)
    return ratio, fewer.model


def _design_effect(gains: Floats, weights: Floats) -> float:
    """The design effect of the rows' gains in log-density (Rao and Scott, 1984).

    Drawn cells are unrelated to the weights, whereas real ones seldom are. Divided by this effect,
    the ratio has about the same distribution whether the further cluster has heavy or light rows.
    """
    return float(share(weights**2 @ gains**2, weights @ gains**2, 1))


def _trials(
    model: Model,
    cells: list[list[Cells]],
    memberships: Floats,
    afresh: bool,
    rng: np.random.Generator,
) -> list[tuple[Floats, Ints]]:
    """Starts for K + 1 clusters, as memberships and classes: each cluster split, and new ones."""
    named = zip(model.columns, chain.from_iterable(cells), strict=True)
    table = as_table(pl.DataFrame([typed(column.name, values, {}) for column, values in named]))
    starts, count = Starts(Observations(table), model.columns), model.n_components
    # A half keeps its parent's class: where all rows are labelled, no other cluster could have any.
    trials = [
        (starts.split(memberships, k, rng), np.append(model.prior.classes, model.prior.classes[k]))
        for k in (i % count for i in range(max(count, _FEWEST_SPLITS)))
    ]
    classes = np.full(count + 1, UNLABELLED)
    return trials + [(starts.draw(kind, classes, rng), classes) for kind in _FRESH_KINDS if afresh]
