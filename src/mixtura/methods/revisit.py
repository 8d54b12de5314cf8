"""A saved model with its rows again, so that all its results can be had without a new search."""

from dataclasses import replace

import numpy as np

from mixtura.arrays import Floats
from mixtura.columns.idle import idle_rows
from mixtura.columns.labels import known_from_cells
from mixtura.engine.observations import Observations, any_of, sampling_unit
from mixtura.errors import InputError
from mixtura.findings import Option
from mixtura.result.fitted import Result, Training
from mixtura.table import Table


def with_rows(fitted: Result, table: Table, weights: Floats | None) -> Result:
    summary, table = fitted.summary, fitted.schema.arranged(fitted.schema.align(table))
    if table.n_rows != summary.n_rows:
        found = f"{table.n_rows:,} {fitted.unit}s"
        text = f"{table.source} has {found}, and the fit had {summary.n_rows:,}."
        raise InputError(f"{text} Give the table of the fit; for new rows, use predict.")
    if fitted.spatial:
        raise InputError("A saved model does not hold its rows' neighbours. Fit it again.")
    if summary.weight_kind and weights is None:
        raise InputError("The fit had weights. Give them with ", Option("sample_weight"), ".")
    weights = None if weights is None else weights[table.places]
    if weights is not None and summary.weight_kind == "sampling":
        weights = weights / sampling_unit(weights)
    classes = [name for name, reason in summary.left_out.items() if reason.kind == "classes"]
    source = Observations(
        table,
        np.where(idle_rows(table)[0], 0.0, 1 if weights is None else weights),
        known_from_cells(table.categories(classes[0])) if classes else None,
        covariates=fitted.model.prior.covariates(table),
    ).without(any_of(fitted.exclusions))
    return replace(
        fitted,
        training=Training(table, source, {}, [], None, lambda: None, lambda: fitted.ensemble),
    )
