"""How far the parameters can be trusted."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import betaincinv

from mixtura.analysis.imputation import checked_level
from mixtura.analysis.resampling import bootstrap, squared_weights
from mixtura.analysis.rows import effective_sizes, variables, weights_or_ones
from mixtura.arrays import Floats
from mixtura.engine.model import Model
from mixtura.errors import InputError
from mixtura.result.fitted import Result
from mixtura.spec.checks import whole_number

FEWEST_RESAMPLES = 20
_FEW_EVENTS = 10


def parameter_intervals(
    fitted: Result, n_resamples: int = 200, level: float = 0.95, seed: int = 0, threads: int = 1
) -> pl.DataFrame:
    """The tidy parameter table, with `standard_error`, `lower` and `upper` from a bootstrap."""
    tail = (1 - checked_level(level)) / 2
    count = whole_number("The number of resamples", n_resamples, FEWEST_RESAMPLES)
    draws = np.array(bootstrap(fitted, lambda model: _values(fitted, model), count, seed, threads))
    # Between the i-th and j-th of B draws lies (j − i) / (B + 1) of their distribution.
    lower, upper = np.quantile(draws, [tail, 1 - tail], axis=0, method="weibull")
    table = fitted.parameters()
    least, most = _rare_limits(fitted, table, tail)
    return table.with_columns(
        standard_error=draws.std(axis=0, ddof=1),
        lower=np.minimum(lower, least),
        upper=np.maximum(upper, most),
    )


def _rare_limits(fitted: Result, table: pl.DataFrame, tail: float) -> tuple[Floats, Floats]:
    """What an interval must span: the estimate, and for rare events Jeffreys' interval.

    No reweighting brings up a level that a cluster never showed, so the bootstrap gives [0, 0].
    """
    values, sizes = table["value"].to_numpy(), _sizes(fitted, table)
    probability = table["parameter"].str.ends_with("probability").to_numpy()
    events = values.clip(0, 1) * sizes
    rare = probability & (np.minimum(events, sizes - events) < _FEW_EVENTS)
    lower, upper = betaincinv(events + 0.5, sizes - events + 0.5, [[tail], [1 - tail]])
    least = np.where(rare, lower.clip(max=values), values)
    return least, np.where(rare, upper.clip(min=values), values)


def _sizes(fitted: Result, table: pl.DataFrame) -> Floats:
    """The effective number of rows behind each line: those of its cluster that have the cell."""
    reading = fitted.read(None, 1)
    posterior, weights = reading.posterior(), weights_or_ones(fitted, reading)
    squares, count = squared_weights(weights, fitted.summary.weight_kind), posterior.shape[1]
    sizes: dict[str | None, Floats] = {None: effective_sizes(posterior, weights, squares)}
    for column, cells, *_ in variables(reading):
        counted = np.ones_like(posterior) if column.pooled else posterior
        sizes[column.name] = effective_sizes(counted * ~cells.missing[:, None], weights, squares)
    return np.concatenate([sizes[name] for name in table["column"][::count]])


def chain(fitted: Result) -> pl.DataFrame:
    """The tidy parameter table with the draws of Stochastic EM: `chain_mean`, `chain_sd`, `chain`.

    The chain varies only with the unknown labels and cells. It leaves out sampling error, so its
    spread is no confidence interval, and is often several times too narrow for one.
    """
    if not (fitted.training and fitted.training.chain):
        raise InputError('Only a model just fitted with algorithm="sem" has a chain.')
    draws = np.array([_values(fitted, model) for model in fitted.training.chain])
    return fitted.parameters().with_columns(
        chain_mean=draws.mean(axis=0), chain_sd=draws.std(axis=0), chain=pl.Series(draws.T)
    )


def _values(fitted: Result, model: Model) -> Floats:
    return replace(fitted, model=model).parameters()["value"].to_numpy()
