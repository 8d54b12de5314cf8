"""Whether other starts, and other samples, give the same clusters."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mixtura.analysis import resampling
from mixtura.analysis.agreement import adjusted_rand
from mixtura.analysis.resampling import Refitter, best, repeat, reweighted
from mixtura.arrays import Floats, Ints
from mixtura.engine.algorithms import Fit
from mixtura.engine.data import LocalData
from mixtura.engine.sweep import posterior
from mixtura.families.base import share
from mixtura.result.fitted import Result
from mixtura.search.starts import Starts
from mixtura.spec.checks import whole_number

_MOST_ROWS = 20_000
_KINDS = ("kmeans++", "ranks", "whitened", "random")
_FRESH_STARTS = 2


@dataclass(frozen=True)
class Agreement:
    """Other partitions against the model's.

    Attributes
    ----------
    ari : (runs,) adjusted Rand indices
    jaccard : (runs, K)
        For each cluster, the rows that it shares with its nearest counterpart, over those in
        either (Hennig, 2007).
    """

    ari: Floats
    jaccard: Floats

    @classmethod
    def of(cls, runs: list[tuple[float, Floats]]) -> Self:
        return cls(*map(np.array, zip(*runs, strict=True)))

    @property
    def overall(self) -> float:
        return float(self.ari.mean())

    @property
    def by_cluster(self) -> Floats:
        return self.jaccard.mean(axis=0)

    def record(self) -> dict[str, Any]:
        return {"n_runs": len(self.ari), "ari": self.overall, "jaccard": self.by_cluster.tolist()}


@dataclass(frozen=True)
class Stability:
    #: Single runs from new starts. Low agreement means many local maxima.
    starts: Agreement
    #: The best fits to reweighted rows. Low agreement means that other rows would differ.
    resamples: Agreement

    def record(self) -> dict[str, Any]:
        return {"starts": self.starts.record(), "resamples": self.resamples.record()}


def stability(fitted: Result, n_resamples: int = 50, seed: int = 0, threads: int = 1) -> Stability:
    """Refit the chosen model `n_resamples` times from new starts, and as often to resamples."""
    count = whole_number("The number of resamples", n_resamples, 1)
    model, refitter = fitted.model, Refitter.of(fitted)
    source = resampling.rows_in_memory(fitted, "Stability")
    sample = resampling.weighted_sample(source, _MOST_ROWS, seed)
    data, starts = sample.encode(model.blocks, 1), Starts(sample, model.columns)
    labels = model.by_cluster(posterior(model, data).T).argmax(axis=1)
    # Pairs of rows are counted, so rows enter in proportion to their weight.
    counted = _proportional(sample.row_weights)

    def afresh(rows: LocalData, rng: np.random.Generator) -> Fit:
        memberships = starts.draw(_KINDS[rng.integers(len(_KINDS))], model.prior.classes, rng)
        return refitter.climb(refitter.start(rows, memberships, model.prior.classes), rows)

    def agreement(fit: Fit) -> tuple[float, Floats]:
        ours, theirs = labels[counted], posterior(fit.model, data).argmax(axis=0)[counted]
        if model.n_components > model.n_clusters:
            # Each new component joins the cluster that holds most of its rows.
            theirs = _crossed(theirs, ours, model.n_components).argmax(axis=1)[theirs]
        return adjusted_rand(ours, theirs), _jaccard(ours, theirs, model.n_clusters)

    def resample(rng: np.random.Generator) -> tuple[float, Floats]:
        # The fit alone as a start would stay near itself, even where another maximum is higher.
        rows = reweighted(data, fitted.summary.weight_kind, rng)
        fresh = (afresh(rows, rng) for _ in range(_FRESH_STARTS))
        return agreement(best([refitter.climb(model, rows), *fresh]))

    restarted = repeat("Restarting", lambda rng: agreement(afresh(data, rng)), count, seed, threads)
    resampled = repeat("Resampling", resample, count, seed, threads)
    return Stability(Agreement.of(restarted), Agreement.of(resampled))


def _proportional(weights: Floats) -> Ints:
    """Evenly spaced picks along the cumulative weight."""
    size = int(np.clip(weights.sum(), len(weights), 5 * _MOST_ROWS))
    return np.searchsorted(weights.cumsum(), (np.arange(size) + 0.5) * weights.sum() / size)


def _crossed(down: Ints, across: Ints, count: int) -> Floats:
    return np.bincount(down * count + across, minlength=count**2).reshape(count, count) * 1.0


def _jaccard(ours: Ints, theirs: Ints, count: int) -> Floats:
    both = _crossed(ours, theirs, count)
    return share(both, both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both, 0).max(axis=1)
