"""Slopes that all clusters share, taken off the measurements before the usual search.

A regression on the terms alone would also take off the groups, where these are unevenly spread over
the batches. So rough groups are found first, in a few principal components. Their slopes are good
enough for the usual search to find the real groups, and the final slopes are those within these.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy from scipy.stats import differential_entropy

from mixtura.arrays import Floats, fixed_draws
from mixtura.columns.arrangement import Effect
from mixtura.columns.preparation import SAMPLE_ROWS, Inputs, Preparation
from mixtura.families.gaussian.columns import Gaussian, LogNormal
from mixtura.families.gaussian.normal import truncated_moments
from mixtura.families.numeric import bounds_of, representative
from mixtura.families.poisson import Poisson
from mixtura.families.regression.choice import LOG_RATIO_TO_COUNT
from mixtura.families.regression.logarithms import Logarithms, entered, ways_to_log
from mixtura.result.fitted import Result
from mixtura.search.batches import rough_groups
from mixtura.search.views import scaled_points
from mixtura.spec.spec import Spec
from mixtura.table import Numbers, Table, as_table

#: Enough for the differences among several groups.
_COMPONENTS = 8
#: The rough groups' sample has so many rows for each term, if that is more than the usual sample.
_ROWS_A_TERM = 80
#: Counts with a greater share of zeros keep a regression. A shift would part their zeros by batch.
_MANY_ZEROS = 0.2
#: Steps of EM for a column with intervals. It slows as more of the cells are censored.
_INTERVAL_STEPS = 100
#: The gain in log-likelihood for which an effect is a factor (Kass and Raftery's "very strong").
_FOR_A_FACTOR = 5
#: Fewer values could hardly give that gain, and their entropy is ill defined.
_FEWEST_VALUES = 20


def shared_slopes(
    prepared: Preparation, fit: Callable[[Inputs, Spec], Result]
) -> dict[str, Effect]:
    """`Arrangement.slopes`. There are none if any cluster has slopes of its own, or subjects."""
    rows, arranged = prepared.kept.digest, prepared.table.arranged
    if not arranged or arranged.subject or arranged.n_shared < len(arranged.terms):
        return {}
    table, weights, terms = rows.table, rows.row_weights, arranged.design[rows.table.places, 1:]
    if not (names := [n for n in prepared.screening.used if _is_measured(prepared, n, terms)]):
        return {}
    positive = {n for n in names if n not in prepared.requests and _is_positive(table, n)}
    ways = [(), *ways_to_log(arranged, LOG_RATIO_TO_COUNT)]
    seed, alone = prepared.spec.search.seed, np.ones((rows.n_rows, 1))

    def effects(posterior: Floats) -> dict[str, Effect]:
        given = terms, posterior, weights
        return {
            name: _effect(table, name, ways if name in positive else [], *given) for name in names
        }

    left = np.array([_left(table.numbers(n), e, terms) for n, e in effects(alone).items()]).T
    if not np.nanstd(left, axis=0).any():
        return effects(alone)
    residuals, rng = as_table(left), np.random.default_rng(seed)
    columns = [Gaussian.learn(residuals, name, rows.weights, "") for name in residuals.names]
    some = rng.permutation(np.flatnonzero(weights))[: max(SAMPLE_ROWS, _ROWS_A_TERM * len(terms.T))]
    points = scaled_points(residuals.take(some), columns)[:, :_COMPONENTS]
    rough = terms[some], rough_groups(points, terms[some], weights[some], rng), weights[some]
    left -= terms @ np.array([_within(Numbers(column), *rough).slopes for column in left[some].T]).T
    kind, threads = prepared.weight_kind or "auto", prepared.spec.threads
    spec = Spec.of("mixture", weight_kind=kind, random_state=seed, n_jobs=threads)
    return effects(fit(Inputs(as_table(left), rows.weights), spec).read(None, 1).posterior())


def _effect(
    table: Table,
    name: str,
    ways: list[Logarithms],
    terms: Floats,
    posterior: Floats,
    weights: Floats,
) -> Effect:
    """A shift of the column; or of its logarithm, with the terms taken in one of these `ways`."""
    cells = table.numbers(name)
    shift = Effect(*_within(cells, terms, posterior, weights)[:2], logged=False)
    if not ways:
        return shift
    fits = {logs: _within(_logs(cells), entered(terms, logs), posterior, weights) for logs in ways}
    logs = max(ways, key=lambda logs: fits[logs].log_likelihood - _FOR_A_FACTOR * bool(logs))
    factor = Effect(*fits[logs][:2], logged=True, logs=logs)
    step = LogNormal.learn(table, name, None, "").step
    return factor if _scales(cells, step, shift, factor, terms, weights) else shift


def _scales(
    cells: Numbers, step: float, shift: Effect, factor: Effect, terms: Floats, weights: Floats
) -> bool:
    """Whether the factor leaves clearly less entropy than the shift. A normal likelihood would take
    the logarithm of any skewed column, though its batches were only shifted."""
    values = representative(cells)
    known = np.flatnonzero((weights > 0) & ~np.isnan(values))
    # Spread over their step, rounded values have a finite entropy.
    noise = step * (fixed_draws().random(len(known)) - 0.5)
    spread = Numbers(np.fmax(values[known] + noise, values[known] / 2))
    left = [_left(spread, effect, terms[known]) for effect in (shift, factor)]
    shifted, scaled = differential_entropy(left, axis=1)
    return bool(len(known) * (shifted - scaled) - np.log(spread.values).sum() > _FOR_A_FACTOR)


def _logs(cells: Numbers) -> Numbers:
    bounds = None if cells.bounds is None else np.log(cells.bounds.clip(0))
    return Numbers(np.log(cells.values), bounds)


def _left(cells: Numbers, effect: Effect, terms: Floats) -> Floats:
    """The values less the effect, on its scale."""
    return representative(_logs(cells) if effect.logged else cells) - effect.amounts(terms)


class _Slopes(NamedTuple):
    slopes: list[float]
    errors: list[float]
    #: Less a constant, and as if the intervals' expected values were exact.
    log_likelihood: float


def _within(cells: Numbers, terms: Floats, posterior: Floats, weights: Floats) -> _Slopes:
    """On the `terms`, (n, p), with an intercept for each group. Intervals are replaced by their
    expected values, by EM."""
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
    log_likelihood = float(-weights.sum() * np.log(noise) / 2)
    return _Slopes(slopes[count:].tolist(), errors[count:].tolist(), log_likelihood)


def _is_positive(table: Table, name: str) -> bool:
    values = representative(table.numbers(name))
    enough = (values > 0).sum() >= _FEWEST_VALUES
    return bool(enough and not (values <= 0).any() and LogNormal.suits(table, name))


def _is_measured(prepared: Preparation, name: str, terms: Floats) -> bool:
    """Whether the effects are taken off the column before the search. Counts with zeros keep a
    regression instead, if the zeros are many or the effects are factors."""
    table, weights = prepared.kept.digest.table, prepared.kept.digest.row_weights
    if request := prepared.requests.get(name):
        return request.family == "gaussian"
    if table.kind(name) != "number" or not Gaussian.suits(table, name):
        return False
    counts = representative(table.numbers(name))
    if not (Poisson.suits(table, name) and (zeros := (counts == 0).mean())):
        return True
    if zeros > _MANY_ZEROS:
        return False
    if np.count_nonzero(counts > 0) < _FEWEST_VALUES:
        return True
    cells, given = Numbers(counts + 1), (terms, np.ones((len(counts), 1)), weights)
    shift = Effect(*_within(cells, *given)[:2], logged=False)
    factor = Effect(*_within(_logs(cells), *given)[:2], logged=True)
    return not _scales(cells, 1, shift, factor, terms, weights)
