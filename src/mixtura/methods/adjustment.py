"""Slopes that all clusters share, taken off the measurements before the usual search.

A regression on the terms alone would also take off the groups, where these are unevenly spread over
the batches. So a mixture of regressions first finds rough groups in a few principal components,
with shares that depend on the terms too. Its slopes are good enough for the usual search to find
the real groups in those components, and the final slopes are those within these.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from mixtura.arrays import Floats
from mixtura.columns.preparation import Inputs, Preparation
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.numeric import representative
from mixtura.families.poisson import Poisson
from mixtura.result.fitted import Result
from mixtura.search.views import scaled_points
from mixtura.spec.spec import Spec
from mixtura.table import as_table

#: Enough for a batch effect and the differences among several groups.
_COMPONENTS = 6
#: Counts with a greater share of zeros keep a regression. A shift would part their zeros by batch.
_MANY_ZEROS = 0.2


def shared_slopes(
    prepared: Preparation, fit: Callable[[Inputs, Spec], Result]
) -> dict[str, tuple[list[float], list[float]]]:
    """`Arrangement.slopes`. There are none if any cluster has slopes of its own, or subjects."""
    rows, arranged = prepared.digest, prepared.table.arranged
    if not arranged or arranged.subject or arranged.n_shared < len(arranged.terms):
        return {}
    if not (names := [name for name in prepared.screening.used if _is_measured(prepared, name)]):
        return {}
    table, weights, terms = rows.table, rows.row_weights, arranged.design[rows.table.places, 1:]
    columns = [Gaussian.learn(table, name, rows.weights, "") for name in names]
    points = scaled_points(table, columns)[:, :_COMPONENTS]
    components, search = as_table(np.hstack([points, terms])), prepared.spec.search
    responses, named = components.names[: points.shape[1]], components.names[points.shape[1] :]
    spec = partial(
        Spec.of,
        "mixture",
        weight_kind=prepared.weight_kind or "auto",
        random_state=search.seed,
        n_jobs=prepared.spec.threads,
    )
    linear = spec(adjust=named, covariates=named, families=dict.fromkeys(responses, "linear"))
    rough = fit(Inputs(components, rows.weights), linear)
    count = min(rough.alternatives, key=lambda count: rough.alternatives[count].figures["bic"])
    posterior = rough.with_clusters(count).read(None, 1).posterior()
    first = np.array([_within(axis, terms, posterior, weights)[0] for axis in points.T])
    adjusted = fit(Inputs(as_table(points - terms @ first.T), rows.weights), spec())
    posterior = adjusted.read(None, 1).posterior()
    return {
        name: _within(representative(table.numbers(name)), terms, posterior, weights)
        for name in names
    }


def _within(
    values: Floats, terms: Floats, posterior: Floats, weights: Floats
) -> tuple[list[float], list[float]]:
    """The slopes on the `terms`, (n, p), with an intercept for each group; and their errors."""
    known, count = ~np.isnan(values), posterior.shape[1]
    design, values = np.hstack([posterior, terms])[known], values[known] - values[known].mean()
    weighted = design.T * (weights := weights[known])
    # A row is in one group, so the expected products of its indicators are its posterior.
    products = weighted @ design
    products[:count, :count] = np.diag(weighted[:count].sum(axis=1))
    inverse, sums = np.linalg.pinv(products, hermitian=True), weighted @ values
    noise = max(weights @ values**2 - sums @ inverse @ sums, 0) / weights.sum()
    errors = np.sqrt(noise * np.diag(inverse).clip(0))
    return (inverse @ sums)[count:].tolist(), errors[count:].tolist()


def _is_measured(prepared: Preparation, name: str) -> bool:
    table = prepared.digest.table
    if request := prepared.requests.get(name):
        return request.family == "gaussian"
    if table.kind(name) != "number" or not Gaussian.suits(table, name):
        return False
    return not (
        Poisson.suits(table, name) and (table.numbers(name).values == 0).mean() > _MANY_ZEROS
    )
