"""Columns kept out of the fit, described by cluster.

Averaging over each cluster's rows would blur the clusters by the rows that are misplaced. The
weights of Bolck, Croon and Hagenaars (2004) undo that: the inverse of the table of misplacement.
Errors are of the sandwich kind (Vermunt, 2010), widened for the doubt in the model itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import chdtrc, ndtri

from mixtura.analysis.resampling import Refitter, drawn_weights, matched, repeat, squared_weights
from mixtura.analysis.rows import weights_or_ones
from mixtura.arrays import Floats
from mixtura.columns.dependencies import plain_cells
from mixtura.engine.observations import Observations
from mixtura.engine.prediction import Reading
from mixtura.engine.sweep import posterior as posterior_of
from mixtura.errors import InputError
from mixtura.families.base import share
from mixtura.families.numeric import representative
from mixtura.findings import Option
from mixtura.result.fitted import Result
from mixtura.table import Numbers, Table
from mixtura.table.spelling import quoted

_MOST_LEVELS = 1000
_Z = float(ndtri(0.975))
#: The model's sampling error is measured by `_REFITS` refits to `_REFIT_ROWS` rows, unless the
#: expected share of misplaced rows is below `_SURE`.
_REFITS, _REFIT_ROWS, _SURE = 40, 5000, 0.02
#: The most estimates that a test takes at once.
_MOST_TESTED = 400


@dataclass(frozen=True)
class Outcome:
    """One column by cluster. Arrays are (K, m): a mean, or the share of each level."""

    column: str
    levels: list[str] | None
    estimates: Floats
    lower: Floats
    upper: Floats
    overall: Floats  #: (m,)
    #: Wald's test that all clusters are alike: χ², its degrees of freedom, and p.
    test: tuple[float, int, float] | None

    def frame(self, names: list[Any]) -> pl.DataFrame:
        levels: Sequence[str | None] = self.levels or (None,)
        columns = {
            "column": pl.Series([self.column] * self.estimates.size),
            "level": pl.Series([level for level in levels for _ in names], dtype=pl.String),
            "cluster": pl.Series(names * len(levels), strict=False),
        }
        arrays = {"estimate": self.estimates, "lower": self.lower, "upper": self.upper}
        for name, array in arrays.items():
            columns[name] = pl.Series(array.T.ravel(), nan_to_null=True)
        return pl.DataFrame(columns)

    def record(self, names: list[Any]) -> dict[str, Any]:
        test = self.test and dict(zip(("statistic", "df", "p_value"), self.test, strict=True))
        estimates = self.frame(names).drop("column").to_dicts()
        return {"column": self.column, "test": test, "estimates": estimates}


class _Values(NamedTuple):
    """A column as numbers or as indicators, which are summed without being spelled out."""

    known: Any  #: (n,) bool
    cells: Any  #: (n,) numbers or codes, zero where not known
    levels: list[str] | None

    def sums(self, weights: Floats, power: int = 1) -> Floats:
        """Each cluster's weighted sum of the values or indicators, (K, m), for (n, K) weights."""
        if self.levels is None:
            return (weights.T @ self.cells**power)[:, None]
        return np.array([np.bincount(self.cells, w, len(self.levels)) for w in weights.T], float)

    def take(self, rows: Any) -> "_Values":
        return _Values(self.known[rows], self.cells[rows], self.levels)


def values_of(table: Table, name: str) -> _Values:
    cells = plain_cells(table, name)
    if isinstance(cells, Numbers):
        values = representative(cells)
        return _Values(~np.isnan(values), np.nan_to_num(values), None)
    if cells.incomplete.all() or len(cells.levels) > _MOST_LEVELS:
        raise InputError(
            f"{table.source}, column {quoted(name)}: ",
            Option("compare"),
            f" takes numbers, or 1 to {_MOST_LEVELS:,} groups, and this has {len(cells.levels):,}.",
            column=name,
        )
    codes = np.where(cells.incomplete, 0, cells.codes)
    return _Values(~cells.incomplete, codes, list(cells.levels))


def corrections(posterior: Floats, weights: Floats) -> Floats:
    """How much each row counts for each true cluster, (n, K)."""
    labels, count = posterior.argmax(axis=1), posterior.shape[1]
    placed = np.array([np.bincount(labels, p * weights, count) for p in posterior.T], float)
    return np.linalg.pinv(share(placed, placed.sum(axis=1, keepdims=True), 0))[labels]


def _estimates(values: _Values, counts: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The estimates, and each row's part in them before its weight, (n, K)."""
    counts = counts * values.known[:, None]
    parts = share(counts, weights @ counts, np.nan)
    return values.sums(parts * weights[:, None]), parts


def describe(
    fitted: Result, reading: Reading, posterior: Floats, table: Table, names: Sequence[str]
) -> list[Outcome]:
    """Describe the named columns of `table`, which has the same rows as the `reading`."""
    weights, kind = weights_or_ones(fitted, reading), fitted.summary.weight_kind
    counts, columns = corrections(posterior, weights), [values_of(table, name) for name in names]
    unsure = 1 - np.average(posterior.max(axis=1), weights=weights) > _SURE
    source = fitted.training and fitted.training.source
    widenings: list[Floats] = [np.ones((posterior.shape[1], 1))] * len(columns)
    if unsure and isinstance(source, Observations) and not fitted.spatial:
        widenings = _widenings(fitted, source, columns, reading.threads)
    return [
        _outcome(name, values, counts, weights, squared_weights(weights, kind), widening)
        for name, values, widening in zip(names, columns, widenings, strict=True)
    ]


def _outcome(
    name: str, values: _Values, counts: Floats, weights: Floats, squares: Floats, widening: Floats
) -> Outcome:
    overall = _estimates(values, np.ones((len(weights), 1)), weights)[0][0]
    values = values if values.levels else values._replace(cells=values.cells - overall)
    estimates, parts = _estimates(values, counts, weights)
    pulls = squares[:, None] * parts**2
    variances = values.sums(pulls, 2) - 2 * estimates * values.sums(pulls)
    variances = (variances + estimates**2 * pulls.sum(axis=0)[:, None]).clip(0) * widening
    influences = np.sqrt(squares)[:, None] * parts * np.sqrt(widening.mean(axis=1))
    test = _wald(values, estimates, influences)
    if values.levels is None:
        means, half = overall + estimates, _Z * np.sqrt(variances)
        return Outcome(name, None, means, means - half, means + half, overall, test)
    # Wilson's interval, at the number of rows that would give this variance.
    shares = estimates.clip(0, 1)
    spread = shares * (1 - shares)
    inverse_size = np.where(spread > 1e-6, share(variances, spread, 0), pulls.sum(axis=0)[:, None])
    inverse = inverse_size * _Z**2
    middle, half = shares + inverse / 2, np.sqrt(inverse * spread + inverse**2 / 4)
    shares /= shares.sum(axis=1, keepdims=True)
    lower = np.fmin((middle - half) / (1 + inverse), shares)
    upper = np.fmax((middle + half) / (1 + inverse), shares)
    return Outcome(name, values.levels, shares, lower, upper, overall, test)


def _wald(values: _Values, estimates: Floats, parts: Floats) -> tuple[float, int, float] | None:
    count, m = estimates.shape
    if count == 1 or estimates.size > _MOST_TESTED or not np.isfinite(estimates).all():
        return None
    # Against the common value, which holds if the clusters are alike. No variance is then zero.
    common, covariance = estimates.mean(axis=0), np.empty((count, m, count, m))
    for k in range(count):
        products = parts * parts[:, [k]]
        firsts, seconds = values.sums(products), values.sums(products, 2)
        totals = products.sum(axis=0)[:, None, None]
        squares = seconds[:, :, None] * np.eye(m) + totals * np.outer(common, common)
        centred = squares - firsts[:, :, None] * common - common[:, None] * firsts[:, None]
        covariance[k] = centred.transpose(1, 0, 2)
    contrasts = np.kron(np.c_[-np.ones(count - 1), np.eye(count - 1)], np.eye(m))
    heights, axes = np.linalg.eigh(contrasts @ covariance.reshape(count * m, -1) @ contrasts.T)
    if not (kept := heights > 1e-9 * heights[-1]).any():
        return None
    statistic = float(((contrasts @ estimates.ravel() @ axes[:, kept]) ** 2 / heights[kept]).sum())
    return statistic, int(kept.sum()), float(chdtrc(kept.sum(), statistic))


def _widenings(
    fitted: Result, source: Observations, columns: list[_Values], threads: int
) -> list[Floats]:
    """Each estimate's variance over resamples with the model refitted, over that with it held."""
    placed, model, refitter = source.sample(_REFIT_ROWS, 0), fitted.model, Refitter.of(fitted)
    rows = replace(placed, places=None)
    columns = [values.take(placed.positions) for values in columns]
    data = rows.encode(model.blocks, 1)
    components = posterior_of(model, data)
    held = corrections(model.by_cluster(components.T), rows.row_weights)

    def resample(rng: np.random.Generator) -> list[Floats]:
        weights = drawn_weights(rows.row_weights, fitted.summary.weight_kind, rng)
        resampled = replace(rows, weights=weights).encode(model.blocks, 1)
        refit = refitter.climb(model, resampled, 40).model
        refit = matched(model, refit, components * rows.row_weights, data)
        counts = corrections(model.by_cluster(np.nan_to_num(posterior_of(refit, data)).T), weights)
        return [
            np.array([_estimates(values, counts, weights)[0], _estimates(values, held, weights)[0]])
            for values in columns
        ]

    draws = repeat("Measuring the model's doubt", resample, _REFITS, 0, threads)
    variances = (np.var(estimates, axis=0) for estimates in zip(*draws, strict=True))
    ratios = (share(refitted, fixed, 1) for refitted, fixed in variances)
    return [np.nan_to_num(ratio, nan=1).clip(1, 25) for ratio in ratios]
