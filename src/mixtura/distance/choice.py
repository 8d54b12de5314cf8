"""Choosing a metric for a table, and fitting it to the columns."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Floats
from mixtura.distance import kernels
from mixtura.distance.bulk import in_bulk
from mixtura.distance.metrics import FORMULAS, Metric
from mixtura.distance.spaces import Points, sample_rows
from mixtura.errors import InputError
from mixtura.families.numeric import representative
from mixtura.findings import Finding, Option
from mixtura.table import Table
from mixtura.table.assumption import Assumption
from mixtura.table.spelling import counted, quoted

_MINKOWSKI_NAMES = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_FOR_LEVELS = Assumption("metric", "Chose Gower distances, to include the categorical")
_FOR_MISSING = Assumption("metric", "Chose Gower distances, to allow for missing cells in")
_INTERVALS = Assumption(
    "intervals_as_points", "Intervals in", (" stand at their middle, or their one limit.",)
)
_SETS = Assumption("sets_as_missing", "Sets of levels in", (" count as missing.",))


class Choice(NamedTuple):
    """A fitted metric, the table's rows under it, and what the user should know of it."""

    metric: Metric
    points: Points
    notices: list[Finding]


def choose_metric(
    table: Table,
    name: str = "auto",
    *,
    standardize: bool | None = None,
    p: float = 2.0,
    categorical: Mapping[str, bool] | None = None,
    threads: int = 1,
) -> Choice:
    """Fit the named metric to all columns of the table, or pick one that suits them.

    Columns are categorical if they hold text, unless `categorical` says otherwise of them.
    """
    coded = {c: _holds_levels(table, c, name) for c in table.names} | dict(categorical or {})
    levels = {
        c: list(table.categories(c).levels) for c in table.names if coded[c] or name == "hamming"
    }
    values = {c: representative(table.numbers(c)) for c in table.names if c not in levels}
    notices = []
    if censored := [column for column in values if table.numbers(column).intervals.any()]:
        notices.append(_INTERVALS.about(censored))
    if set_valued := [column for column in levels if table.categories(column).sets]:
        notices.append(_SETS.about(set_valued))
    automatic = name == "auto"
    if automatic:
        standardize = standardize is not False
        name, reason = _suited(values, levels, standardize)
        notices.append(reason)
    elif name == "minkowski":
        name = _minkowski(p)
    scales = {c: _scale(cells, name, bool(standardize), automatic) for c, cells in values.items()}
    metric = Metric(name, scales, levels, float(p) if name == "minkowski" else 2.0)
    if FORMULAS[name] == kernels.GOWER:
        return _with_typical_distance(metric, metric.points(table, threads), notices)
    _require_numbers(metric, table)
    if name == "mahalanobis":
        metric = _whitened(metric, table, notices)
    return Choice(metric, metric.points(table, threads), notices)


def _holds_levels(table: Table, column: str, metric: str) -> bool:
    """For a metric that needs numbers, booleans are 0 and 1."""
    if table.kind(column) not in ("text", "category"):
        return False
    return metric in ("auto", "gower") or not table.rules([column])[column].get("boolean")


def _suited(
    values: dict[str, Floats], levels: Collection[str], scaled: bool
) -> tuple[str, Finding]:
    if levels:
        return "gower", _FOR_LEVELS.about(list(levels))
    if incomplete := [name for name, cells in values.items() if np.isnan(cells).any()]:
        return "gower", _FOR_MISSING.about(incomplete)
    columns = "standardised columns" if scaled else "the columns as they are"
    reason = f"Chose Euclidean distances on {columns}: every cell is a number."
    return "euclidean", Finding.of("metric", reason)


def _minkowski(p: float) -> str:
    if not (isinstance(p, Real) and p >= 1):
        raise InputError(
            "Minkowski's ", Option("p"), f" must be a number of at least 1, not {p}.", kind="option"
        )
    return _MINKOWSKI_NAMES.get(p, "minkowski")


def _scale(cells: Floats, metric: str, standardize: bool, robust: bool) -> tuple[float, float]:
    """What to subtract from a column, and what to divide it by."""
    cells = cells[~np.isnan(cells)]
    if not (len(cells) and (standardize or metric in ("gower", "mahalanobis"))):
        return 0.0, 1.0
    if robust:
        cells = cells[in_bulk(cells)]
    low, span = float(cells.min()), float(np.ptp(cells))
    if metric == "gower" or span == 0:
        return low, span or 1.0
    # Within the unit interval, squares neither overflow nor vanish.
    unit = (cells - low) / span
    return low + span * float(unit.mean()), span * float(unit.std(ddof=1))


def _require_numbers(metric: Metric, table: Table) -> None:
    if metric.levels:
        first, *others = metric.levels
        raise InputError(
            f"{metric.name.capitalize()} distances need numbers, not the levels in "
            f"{counted('column', list(map(quoted, metric.levels)))}. Use ",
            Option("metric", "gower"),
            ", or leave such columns out.",
            kind="needs_numbers",
            column=first,
            others=tuple(others),
        )
    metric.require_complete(table)


def _whitened(metric: Metric, table: Table, notices: list[Finding]) -> Metric:
    """The metric with its Mahalanobis whitening. Adds to `notices` if the columns are dependent."""
    n, d = table.n_rows, len(metric.scales)
    if n <= d + 1:
        raise InputError(
            f"Mahalanobis distances in {d:,} columns need at least {d + 2:,} rows, and there are "
            f"{n:,}. Use another ",
            Option("metric"),
            ".",
            kind="too_few_rows",
        )
    cells = replace(metric, name="euclidean").points(table).columns
    _, lengths, axes = np.linalg.svd(cells.T, full_matrices=False)
    kept = lengths > 1e-7 * lengths[0]
    if not kept.all():
        sentence = f"Some columns follow from others: the {d} span {kept.sum()} dimensions."
        notices.append(Finding.of("dependent_columns", sentence))
    whitening = axes[kept] * np.sqrt(n - 1) / lengths[kept, None]
    return replace(metric, whitening=whitening.tolist() or None)


def _with_typical_distance(metric: Metric, points: Points, notices: list[Finding]) -> Choice:
    """Put rows that share no column at the mean distance, which draws nothing together."""
    if not np.isnan(points.columns).any(axis=1).all():
        return Choice(metric, points, notices)
    sample = points.take(sample_rows(len(points), 1000))
    distances = replace(sample, formula=points.formula._replace(unrelated=np.nan)).condensed()
    known = distances[~np.isnan(distances)]
    metric = replace(metric, unrelated=float(known.mean()) if known.any() else 1.0)
    if len(known) < len(distances) or np.isnan(points.columns).all(axis=0).any():
        sentence = "Rows with no observed column in common are put at the mean distance."
        notices.append(Finding.of("unrelated_rows", sentence))
    return Choice(metric, replace(points, formula=metric.formula), notices)
