"""Fitting a model again, to its rows under random weights or to rows drawn from it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from mixtura.arrays import Floats, Ints
from mixtura.compute import progress
from mixtura.compute.threads import single_threaded_blas, thread_map
from mixtura.engine.algorithms import Budget, Fit, climber, run
from mixtura.engine.data import Known, LocalData, make_tile, spans
from mixtura.engine.model import Model
from mixtura.engine.observations import Observations
from mixtura.engine.prior import Prior
from mixtura.engine.sweep import fit_memberships, posterior
from mixtura.errors import InputError
from mixtura.result.fitted import Result
from mixtura.table import Cells

#: A refit stops this close to the maximum log-likelihood, which is far within a standard error.
_PRECISION = 0.01
_MOST_ITERATIONS = 200
_MATCHING_ROWS = 5_000


def rows_in_memory(fitted: Result, purpose: str) -> Observations:
    if fitted.training is None:
        raise InputError(
            f"{purpose} needs the rows of the fit, which a saved model does not hold. Fit it again."
        )
    if not isinstance(fitted.training.source, Observations):
        raise InputError(f"{purpose} needs the table in memory. Fit a table, or a sample, that is.")
    if fitted.spatial:
        raise InputError(
            f"{purpose} takes rows to be independent, and in a spatial fit they are not. "
            "Leave one of the two out."
        )
    return fitted.training.source


def in_threads[Returned](
    task: str, work: Callable[[int], Returned], count: int, threads: int
) -> list[Returned]:
    """Run `work` on each index up to `count`, and report the `task`'s progress."""

    def once(index: int) -> Returned:
        progress.report(task, index / count)
        with np.errstate(all="ignore"):
            return work(index)

    with single_threaded_blas():
        return thread_map(once, range(count), threads)


def repeat[Returned](
    task: str, work: Callable[[np.random.Generator], Returned], count: int, seed: int, threads: int
) -> list[Returned]:
    """Run `work` with `count` generators, which do not depend on the threads."""
    return in_threads(task, lambda j: work(np.random.default_rng((seed, j))), count, threads)


def drawn_weights(weights: Floats, kind: str | None, rng: np.random.Generator) -> Floats:
    """The Bayesian bootstrap (Rubin, 1981). A frequency of w gets the sum of w rows' draws, and a
    sampling weight multiplies one."""
    if kind == "sampling":
        return weights * rng.standard_exponential(len(weights))
    return rng.standard_gamma(weights)


def squared_weights(weights: Floats, kind: str | None) -> Floats:
    """What a row's squared influence counts for in a variance."""
    return weights**2 if kind == "sampling" else weights


def reweighted(data: LocalData, kind: str | None, rng: np.random.Generator) -> LocalData:
    weights = [drawn_weights(tile.weights, kind, rng) for tile in data.tiles]
    scale = data.total_weight / sum(map(np.sum, weights))
    tiles = [replace(t, weights=w * scale) for t, w in zip(data.tiles, weights, strict=True)]
    return replace(data, tiles=tiles)


def simulated(model: Model, labels: Ints, rng: np.random.Generator) -> list[list[Cells]]:
    """Each block's cells, for rows of the given components."""
    return [
        block.draw(parameters, [column.blank(len(labels)) for column in block.columns], labels, rng)
        for block, parameters in model.parts()
    ]


def encoded(
    model: Model,
    cells: list[list[Cells]],
    known: Known | None = None,
    weights: Floats | None = None,
) -> LocalData:
    n_rows, tiles = len(cells[0][0]), []
    for span in spans(n_rows):
        part = [[column.take(span) for column in block] for block in cells]
        part_weights = None if weights is None else weights[span]
        labels = known and known.take(span)
        tiles.append(make_tile(model.blocks, part, span, span.start, part_weights, labels))
    return LocalData(tiles, n_rows if weights is None else float(weights.sum()), 1)


@dataclass(frozen=True)
class Refitter:
    """Maximises what the fit maximised: the likelihood, or the classification likelihood."""

    model: Model
    algorithm: str

    @classmethod
    def of(cls, fitted: Result) -> Self:
        return cls(fitted.model, climber(fitted.summary.algorithms))

    def climb(self, start: Model, data: LocalData, iterations: int = _MOST_ITERATIONS) -> Fit:
        budget = Budget(iterations, _PRECISION / data.total_weight, accelerate=True)
        return run(start, data, (self.algorithm,), budget)

    def start(self, data: LocalData, memberships: Floats, classes: Ints) -> Model:
        """A model like this one, with a component for each row of `memberships`."""
        prior = Prior.even(len(classes), self.model.prior.equal, classes)
        return fit_memberships(Model.initial(self.model.blocks, prior), data, memberships)


def best(fits: Iterable[Fit]) -> Fit:
    return max(fits, key=lambda fit: fit.merit)


def bootstrap[Returned](
    fitted: Result, use: Callable[[Model], Returned], count: int, seed: int, threads: int
) -> list[Returned]:
    """Pass `use` the model as refitted under each of `count` random weightings of its rows.

    Each run starts from the fit. Its components are numbered as those that they overlap most.
    """
    model, refitter = fitted.model, Refitter.of(fitted)
    source = rows_in_memory(fitted, "The bootstrap")
    data = source.encode(model.blocks, threads)
    sample = weighted_sample(source, _MATCHING_ROWS, seed)
    probe = sample.encode(model.blocks, 1)
    reference = posterior(model, probe) * sample.row_weights

    def resample(rng: np.random.Generator) -> Returned:
        resampled = replace(reweighted(data, fitted.summary.weight_kind, rng), threads=1)
        refit = refitter.climb(model, resampled).model
        return use(matched(model, refit, reference, probe))

    return repeat("Resampling", resample, count, seed, threads)


def weighted_sample(source: Observations, size: int, seed: int) -> Observations:
    """Up to `size` of the rows that have weight, as a table of their own."""
    return replace(source.take(np.arange(source.n_rows)).sample(size, seed), places=None)


def matched(model: Model, refit: Model, memberships: Floats, rows: LocalData) -> Model:
    """Renumber the refit's components to match the model's, whose weighted `memberships` of these
    rows are (G, n)."""
    if model.n_components > model.n_clusters:
        return refit
    return refit.take(_matching(model, memberships @ posterior(refit, rows).T))


def _matching(model: Model, overlaps: Floats) -> Ints:
    """Each component's counterpart. Known classes and fixed means are not interchangeable."""
    if model.constraints.fixed_means:
        return np.arange(model.n_components)
    alike = model.prior.classes[:, None] == model.prior.classes
    return linear_sum_assignment(np.where(alike, -np.nan_to_num(overlaps), np.inf))[1]
