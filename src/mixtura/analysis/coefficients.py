"""The covariates' log-odds against cluster 0, with standard errors.

The errors count the doubt in every parameter, whatever the families. A small force on one
coefficient moves the maximum by that force times a column of the inverse information. What each
row's log-density gains by the move is its influence, and the influences give the sandwich.
"""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from mixtura.analysis.resampling import in_threads, squared_weights
from mixtura.arrays import Floats
from mixtura.compute.threads import single_threaded_blas
from mixtura.engine.algorithms import Budget, run
from mixtura.engine.logit import Logit
from mixtura.engine.observations import Observations
from mixtura.engine.prediction import Reading
from mixtura.engine.sweep import sweep
from mixtura.findings import Finding
from mixtura.result.fitted import Result
from mixtura.table.spelling import listed, quoted

#: Beyond so many rows, the errors are those of a sample, scaled.
_MOST_ROWS = 20_000
#: The force moves a coefficient by about this many of its errors, were the clusters known.
_PUSH = 0.3
#: The error of a standardised slope beyond which it is not determined: a factor of 7 in the odds.
_OPEN = 2.0


def standard_errors(fitted: Result, threads: int) -> Floats:
    """The standard errors of the coefficients, (K − 1, p), in the covariates' units."""
    model, prior, source = fitted.model, fitted.model.prior, fitted.require_training().source
    assert isinstance(prior, Logit) and isinstance(source, Observations)
    placed, kind = source.sample(_MOST_ROWS, 0), fitted.summary.weight_kind
    rows = replace(placed, places=None)
    data = rows.encode(model.blocks, 1)
    climb = partial(run, data=data, budget=Budget(500, 1e-5 / data.total_weight, accelerate=True))
    table = fitted.require_training().table.take(placed.positions)
    count, p = prior.coefficients.shape
    with single_threaded_blas(), np.errstate(all="ignore"):
        curvature = sum(sums[1] for sums in sweep(model, data).of_prior) + np.eye(count * p)
        # The coefficients' covariance, were the clusters known.
        covariance = np.linalg.inv(curvature)
    contrasts, to_units = np.eye(count)[1:] - np.eye(count)[0], prior.design.to_units

    def variance(index: int) -> float:
        force = np.outer(contrasts[index // p], to_units[:, index % p])
        size = _PUSH / np.sqrt(force.ravel() @ covariance @ force.ravel())
        pushed = (replace(prior, tilt=push * force) for push in (size, -size))
        ends = [climb(replace(model, prior=tilted)).model for tilted in pushed]
        if kind == "sampling":
            up, down = (Reading.of(end, table, 1, rows.known).log_densities() for end in ends)
            return float(squared_weights(rows.row_weights, kind) @ ((up - down) / (2 * size)) ** 2)
        high, low = (cast(Logit, end.prior).coefficients for end in ends)
        return float(np.vdot(force, high - low) / (2 * size))

    variances = in_threads("Measuring the covariates' errors", variance, (count - 1) * p, threads)
    return np.sqrt(np.abs(variances) * data.total_weight / source.total_weight).reshape(-1, p)


def with_errors(fitted: Result, threads: int) -> Result:
    """The result with its coefficients' errors in its summary, and a notice of any separation."""
    prior, summary = fitted.model.prior, fitted.summary
    known = "coefficient_errors" in summary.details
    if known or not (isinstance(prior, Logit) and fitted.training):
        return fitted
    errors, terms = standard_errors(fitted, threads), prior.design.terms
    notices = [notice for notice in summary.notices if notice.kind != "separation"]
    scales = [term.scale for term in terms]
    if len(open_terms := np.flatnonzero((errors[:, 1:] * scales > _OPEN).any(axis=0))):
        names = listed(quoted(terms[j].name) for j in open_terms)
        text = (
            f"Perfect separation: {names} settles membership of a cluster, or nearly. The rows put "
            "no bound on that coefficient, so its size and error mean nothing. Merge rare levels, "
            "or leave it out."
        )
        notices.append(Finding.of("separation", text, column=terms[open_terms[0]].column))
    details = summary.details | {"coefficient_errors": errors.tolist()}
    return replace(fitted, summary=replace(summary, details=details, notices=notices))


def coefficients(fitted: Result) -> pl.DataFrame:
    """For every cluster but the first: each term's log-odds and odds ratio, with Wald's 95%
    interval of the ratio and his test that it is 1."""
    prior = fitted.model.prior
    assert isinstance(prior, Logit)
    estimates = (prior.coefficients[1:] - prior.coefficients[0]) @ prior.design.to_units
    names = ["intercept", *(term.name for term in prior.design.terms)]
    errors = fitted.summary.details.get("coefficient_errors", estimates * np.nan)
    clusters = np.arange(1, len(estimates) + 1).repeat(len(names))
    estimate, error = estimates.ravel(), np.ravel(errors).astype(float)
    with np.errstate(all="ignore"):
        figures = {
            "estimate": estimate,
            "se": error,
            "odds_ratio": np.exp(estimate),
            "lower": np.exp(estimate - ndtri(0.975) * error),
            "upper": np.exp(estimate + ndtri(0.975) * error),
            "p_value": 2 * ndtr(-np.abs(estimate / error)),
        }
    return pl.DataFrame(
        {
            "cluster": pl.Series(fitted.cluster_names, strict=False).gather(clusters),
            "term": pl.Series(names * len(estimates), dtype=pl.String),
            **{name: pl.Series(values, nan_to_null=True) for name, values in figures.items()},
        }
    )
