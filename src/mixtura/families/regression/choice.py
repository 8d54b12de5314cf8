"""The regressions that a response may have."""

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
from mixtura.families.regression.started_log import StartedLog, start_for
from mixtura.table import Table
from mixtura.table.arranged import Axis
from mixtura.table.spelling import quoted

Kinds = list[type[Regression]]

_REGRESSIONS: Kinds = [Linear, PoissonRegression, LogLinear, StartedLogLinear, Logistic]
#: Within a narrower ratio of values a logarithm changes little, and plain slopes read better. But
#: where clusters are counted, a slight bend passes for a further one, so the lower ratio holds.
_LOG_RATIO, _LOG_RATIO_TO_COUNT = 10, 1.5
#: So many terms are taken as logarithms one after another, the widest first; and then all.
_WIDEST = 2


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
        if high > (_LOG_RATIO_TO_COUNT if counting else _LOG_RATIO) * low:
            kinds.append(LogLinear)
    elif repeated and StartedLog.holds(table, name):
        start = start_for(values)
        if high + start > _LOG_RATIO * (low + start):
            kinds.append(StartedLogLinear)
    return kinds


def logarithms_for(table: Table, counting: bool) -> list[tuple[Axis | None, ...]]:
    """The ways to take terms as logarithms, each as in `Regression.logs`. Prices, incomes and
    lengths act by their ratios, and a line through them would be cut into several."""
    arranged, found = table.arranged, []
    assert arranged is not None
    for j, term in enumerate(arranged.terms):
        scaled = arranged.design[:, 1 + j]
        values = term.unscaled(scaled[~np.isnan(scaled)])
        low, high = np.quantile(values, [0.01, 0.99])
        wide = high > (_LOG_RATIO_TO_COUNT if counting else _LOG_RATIO) * low
        # An indicator's zeros come back with a rounding error.
        if wide and values.min() > 1e-12 * term.centre and ((low < values) & (values < high)).any():
            logs = np.log(values)
            centre, scale = float(logs.mean()), float(logs.std())
            reach = float(np.abs(logs - centre).max() / scale)
            found.append((high / low, j, Axis(f"log({term.name})", centre, scale, reach)))
    widest = [(j, axis) for _, j, axis in sorted(found, reverse=True)]
    # With a time there are dozens of forms already.
    counts = {len(widest), *range(len(widest))[1 : 1 if arranged.time else 1 + _WIDEST]} - {0}
    places = range(len(arranged.terms))
    return [tuple(map(dict(widest[:count]).get, places)) for count in sorted(counts)]
