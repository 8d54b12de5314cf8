"""Columns kept out of the fit, described by cluster.

Averaging over each cluster's rows would blur the clusters by the rows that are misplaced. The
weights of Bolck, Croon and Hagenaars (2004) undo that: the inverse of the table of misplacement.
Errors are of the sandwich kind (Vermunt, 2010), widened for the doubt in the model itself.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import chdtrc, ndtri

from mixtura.analysis.resampling import Refitter, drawn_weights, matched, repeat, squared_weights
from mixtura.analysis.rows import given_weights, weights_or_ones
from mixtura.arrays import Floats
from mixtura.columns.plain_cells import plain_cells
from mixtura.engine.observations import Observations
from mixtura.engine.prediction import Reading
from mixtura.engine.sweep import posterior as posterior_of
from mixtura.errors import InputError
from mixtura.families.base import share
from mixtura.families.numeric import representative, whole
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
#: Up to so many whole numbers may be codes. Their shares are true whatever they stand for.
MOST_CODES = 10
#: An amount is worth adding up. It has such a name, or like most amounts and unlike ages and
#: scores, a standard deviation above this share of its mean.
_AMOUNT = re.compile(r"(?i)spen[dt]|revenue|sales|amount|profit|cost|charges|turnover|[$€£¥]")
_VARIED = 0.6
_YES = ("yes", "y", "true", "1")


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
    #: The share of each cluster's rows that have the cell, (K,). Only `tabulate` gives these two.
    known: Floats | None = None
    #: For an amount, each cluster's share of the total, (K,).
    of_total: Floats | None = None

    def telling_level(self, cluster: int | None = None) -> int:
        """The level to speak of: of two the event, else the most marked in a cluster or in any.

        The event is the rarer level, or "yes" where neither is rare.
        """
        if self.levels and len(self.levels) == 2:
            yes = self.levels[1].casefold() in _YES and self.overall[1] < 2 / 3
            return 1 if yes else int(self.overall.argmin())
        if cluster is not None:
            return int((self.estimates[cluster] - self.overall).argmax())
        ranges = np.fmax.reduce(self.estimates) - np.fmin.reduce(self.estimates)
        return int(share(ranges, np.sqrt(np.abs(self.overall)), 0).argmax())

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

    def take(self, rows: Any) -> _Values:
        return _Values(self.known[rows], self.cells[rows], self.levels)


def values_of(table: Table, name: str, most_codes: int = MOST_CODES) -> _Values:
    cells = plain_cells(table, name)
    if isinstance(cells, Numbers):
        values = representative(cells)
        known = ~np.isnan(values)
        distinct = np.unique(values[known])
        # The mean of 0 and 1 is a share, but that of two other codes, such as 1 and 2, is nothing.
        coded = np.diff(distinct).tolist() == [1] and distinct[0] != 0
        most = max(most_codes, 2) if coded else most_codes
        few = 1 < len(distinct) <= min(most, known.sum() / 2) and whole(distinct)
        if not few or table.kind(name) == "date" or _AMOUNT.search(name):
            return _Values(known, np.nan_to_num(values), None)
        levels = [table.text(int(np.argmax(values == code)), name) for code in distinct]
        codes = np.searchsorted(distinct, np.where(known, values, distinct[0]))
        return _Values(known, codes, [level.removesuffix(".0") for level in levels])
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


def tabulate(
    fitted: Result, reading: Reading, posterior: Floats, names: Sequence[str]
) -> list[Outcome]:
    """The columns over each cluster's rows as they are assigned, with no correction."""
    table, weights, outcomes = reading.table, given_weights(fitted, reading), []
    squares = squared_weights(weights, fitted.summary.weight_kind)
    for name in names:
        values, labels = values_of(table, name), posterior.argmax(axis=1)
        assigned = np.eye(posterior.shape[1])[labels]
        outcome = _outcome(name, values, assigned, weights, squares, np.ones((1, 1)))
        known = share((weights * values.known) @ assigned, weights @ assigned, 0)
        outcome = replace(outcome, known=known)
        if values.levels is None and _is_amount(table, name, values.cells[values.known]):
            totals = values.sums(assigned * weights[:, None])[:, 0]
            if totals.min() >= 0 and totals.any():
                outcome = replace(outcome, of_total=totals / totals.sum())
        outcomes.append(outcome)
    return outcomes


def _is_amount(table: Table, name: str, values: Floats) -> bool:
    if table.kind(name) == "date" or table.show(name, 1).endswith("%") or not len(values):
        return False
    # A few refunds may be negative.
    varied = np.quantile(values, 0.02) >= 0 and values.std() > _VARIED * values.mean()
    return bool(varied or _AMOUNT.search(name + table.show(name, 1)))


def describe(
    fitted: Result,
    reading: Reading,
    posterior: Floats,
    table: Table,
    names: Sequence[str],
    most_codes: int = MOST_CODES,
) -> list[Outcome]:
    """Describe the named columns of `table`, which has the same rows as the `reading`."""
    if not names:
        return []
    weights, kind = weights_or_ones(fitted, reading), fitted.summary.weight_kind
    counts = corrections(posterior, weights)
    columns = [values_of(table, name, most_codes) for name in names]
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
    ends = Numbers(values.cells[values.known].astype(float)).extent
    values = values if values.levels else values._replace(cells=values.cells - overall)
    estimates, parts = _estimates(values, counts, weights)
    pulls = squares[:, None] * parts**2
    variances = values.sums(pulls, 2) - 2 * estimates * values.sums(pulls)
    variances = (variances + estimates**2 * pulls.sum(axis=0)[:, None]).clip(0) * widening
    influences = np.sqrt(squares)[:, None] * parts * np.sqrt(widening.mean(axis=1))
    test = _wald(values, estimates, influences)
    if values.levels is None:
        means, half = overall + estimates, _Z * np.sqrt(variances)
        # The correction can overshoot, as to a mean spend below zero.
        means, lower, upper = np.clip([means, means - half, means + half], *ends)
        return Outcome(name, None, means, lower, upper, overall, test)
    # Wilson's interval at the cluster's effective size, widened by any variance beyond that size's.
    shares, inverse_size = estimates.clip(0, 1), pulls.sum(axis=0)[:, None]
    spread, inverse = shares * (1 - shares), inverse_size * _Z**2
    middle, half = shares + inverse / 2, np.sqrt(inverse * spread + inverse**2 / 4)
    excess = _Z * np.sqrt((variances - spread * inverse_size).clip(0))
    lower = shares - np.hypot(shares - (middle - half) / (1 + inverse), excess)
    upper = shares + np.hypot((middle + half) / (1 + inverse) - shares, excess)
    shares /= shares.sum(axis=1, keepdims=True)
    lower, upper = np.fmin(lower.clip(0), shares), np.fmax(upper.clip(max=1), shares)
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
