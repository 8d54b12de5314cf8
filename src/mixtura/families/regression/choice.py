"""The regressions that a response may have."""

from dataclasses import replace

import numpy as np

from mixtura.errors import InputError
from mixtura.families.gaussian.columns import LogNormal
from mixtura.families.numeric import exact_values
from mixtura.families.poisson import Poisson
from mixtura.families.regression.columns import (
    Linear,
    Logistic,
    LogLinear,
    PoissonRegression,
    Regression,
    StartedLogLinear,
)
from mixtura.families.regression.logarithms import measured_terms, ways_to_log
from mixtura.families.regression.scale_ends import ScaleEnds
from mixtura.families.regression.started_log import StartedLog, start_for
from mixtura.families.regression.two_part import TwoPart
from mixtura.families.zero_inflated import ZeroInflated
from mixtura.table import Table
from mixtura.table.spelling import quoted

type Kinds = list[type[Regression]]

_REGRESSIONS: Kinds = [Linear, PoissonRegression, LogLinear, StartedLogLinear, TwoPart, Logistic]
#: Within a narrower ratio of values a logarithm changes little, and plain slopes read better. But
#: where clusters are counted, a slight bend passes for a further one, so the lower ratio holds.
_LOG_RATIO, LOG_RATIO_TO_COUNT = 10, 1.5
#: Squares are tried all at once, and among more predictors they would seldom pay.
_MOST_SQUARES = 4


def regressions_for(table: Table, name: str, family: str | None, counting: bool) -> Kinds:
    """Those that suit the column as given, or the one that answers to the named `family`.
    `counting` says that the number of clusters is left open."""
    if family:
        if named := [kind for kind in _REGRESSIONS if family in (kind.family, kind.plain.family)]:
            return named
        raise InputError(
            f"Column {quoted(name)} is a response, which cannot be {family}. Choose from "
            f"{', '.join(kind.plain.family for kind in _REGRESSIONS)}.",
            column=name,
        )
    repeated, table = bool(table.arranged and table.arranged.subject), table.all_visits()
    if table.kind(name) != "number":
        return [Logistic]
    cells = table.numbers(name)
    if cells.bounds is None and len(cells.glimpse) <= 2 and len(table.categories(name).levels) <= 2:
        return [Logistic]
    values = np.append(exact_values(cells), cells.extent)
    low, high = np.quantile(values, [0.01, 0.99])
    counted = cells.bounds is None and Poisson.suits(table, name)
    kinds: Kinds = [PoissonRegression, Linear] if counted else [Linear]
    if LogNormal.suits(table, name):
        if high > (LOG_RATIO_TO_COUNT if counting else _LOG_RATIO) * low:
            kinds.append(LogLinear)
    elif repeated and StartedLog.holds(table, name):
        start = start_for(values)
        if high + start > _LOG_RATIO * (low + start):
            kinds.append(StartedLogLinear)
    zeros_pile_up = cells.bounds is None and ScaleEnds.of(values).floor == 0
    if zeros_pile_up and ZeroInflated.suits(table, name):
        kinds.append(TwoPart)
    return kinds


def with_milder_scales(columns: list[Regression], table: Table) -> list[Regression]:
    return [column.milder(table) for column in columns if isinstance(column, StartedLogLinear)]


def with_other_terms(columns: list[Regression], table: Table, counting: bool) -> list[Regression]:
    """Those regressions with some terms as logarithms, or with squares too. A line through a curve
    would be cut into several."""
    arranged = table.arranged
    assert arranged is not None
    ways = ways_to_log(arranged, LOG_RATIO_TO_COUNT if counting else _LOG_RATIO)
    found = [replace(column, logs=logs) for logs in ways for column in columns]
    if arranged.time or not counting:
        return found
    own = tuple(j for j in measured_terms(arranged) if j < len(arranged.terms) - arranged.n_shared)
    if 0 < len(own) <= _MOST_SQUARES:
        found += [replace(column, squared=own) for column in columns]
    return found
