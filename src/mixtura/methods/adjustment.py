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
from mixtura.families.gaussian.normal import truncated_moments
from mixtura.families.numeric import bounds_of, representative
from mixtura.families.poisson import Poisson
from mixtura.result.fitted import Result
from mixtura.search.views import scaled_points
from mixtura.spec.spec import Spec
from mixtura.table import Numbers, as_table

#: Enough for a batch effect and the differences among several groups.
_COMPONENTS = 6
#: Counts with a greater share of zeros keep a regression. A shift would part their zeros by batch.
_MANY_ZEROS = 0.2
#: Steps of EM for a column with intervals. It slows as more of the cells are censored.
_INTERVAL_STEPS = 100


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
    first = np.array([_within(Numbers(axis), terms, posterior, weights)[0] for axis in points.T])
    adjusted = fit(Inputs(as_table(points - terms @ first.T), rows.weights), spec())
    posterior = adjusted.read(None, 1).posterior()
    return {name: _within(table.numbers(name), terms, posterior, weights) for name in names}


def _within(
    cells: Numbers, terms: Floats, posterior: Floats, weights: Floats
) -> tuple[list[float], list[float]]:
    """The slopes on the `terms`, (n, p), with an intercept for each group; and their errors.
    Intervals are replaced by their expected values, by EM."""
    known, count = ~np.isnan(representative(cells)), posterior.shape[1]
    cells, design = cells.take(np.flatnonzero(known)), np.hstack([posterior, terms])[known]
    values, bounded = representative(cells), np.flatnonzero(cells.intervals)
    limits, values = (
        np.array(bounds_of(cells, bounded))[..., 0] - values.mean(),
        values - values.mean(),
    )
    weighted, variances = design.T * (weights := weights[known]), np.zeros(len(values))
    # A row is in one group, so the expected products of its indicators are its posterior.
    products = weighted @ design
    products[:count, :count] = np.diag(weighted[:count].sum(axis=1))
    inverse = np.linalg.pinv(products, hermitian=True)
    for _ in range(_INTERVAL_STEPS if len(bounded) else 1):
        slopes = inverse @ (sums := weighted @ values)
        noise = max(weights @ (values**2 + variances) - sums @ slopes, 1e-300) / weights.sum()
        means = design[bounded] @ slopes
        first, second = truncated_moments(*(limits - means) / np.sqrt(noise))
        values[bounded], variances[bounded] = (
            means + np.sqrt(noise) * first,
            noise * (second - first**2),
        )
    information = products - (weighted * variances / noise) @ design
    errors = np.sqrt(noise * np.diag(np.linalg.pinv(information, hermitian=True)).clip(0))
    return slopes[count:].tolist(), errors[count:].tolist()


def _is_measured(prepared: Preparation, name: str) -> bool:
    table = prepared.digest.table
    if request := prepared.requests.get(name):
        return request.family == "gaussian"
    if table.kind(name) != "number" or not Gaussian.suits(table, name):
        return False
    return not (
        Poisson.suits(table, name) and (table.numbers(name).values == 0).mean() > _MANY_ZEROS
    )
