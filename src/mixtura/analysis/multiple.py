"""Multiple imputation: completed tables that differ by as much as their cells are in doubt."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mixtura.analysis import filling
from mixtura.analysis.imputation import Imputation, complete, dependencies_of
from mixtura.analysis.resampling import Refitter, bootstrap, encoded, repeat, simulated
from mixtura.compute.threads import single_threaded_blas
from mixtura.engine.field import Field
from mixtura.engine.model import Model
from mixtura.engine.observations import Observations
from mixtura.engine.prediction import Reading
from mixtura.result.fitted import Result
from mixtura.spec.checks import whole_number

#: With more rows than this, the parameters' share of the doubt is slight in any case.
_MOST_SIMULATED = 100_000


def impute_many(
    fitted: Result, reading: Reading, n_draws: int, seed: int = 0
) -> Iterator[Imputation]:
    """For each table, draw the parameters, and then each row's cluster and cells jointly."""
    count = whole_number("The number of draws", n_draws, 1)
    reading = reading.by_visit()
    dependencies, ensemble = dependencies_of(fitted, reading.table), fitted.ensemble
    covered = {coding.name for coding in ensemble.codings} if ensemble else set()
    models = [reading.model] * count
    if any(name not in covered and cells.incomplete.any() for name, cells in reading.named_cells()):
        models = _plausible_models(fitted, count, seed, reading.threads)
    rows = fitted.training.to_fill() if fitted.training else None
    for index, model in enumerate(models):
        with single_threaded_blas(), np.errstate(all="ignore"):
            drawn = ensemble and ensemble.resampled(rows, np.random.default_rng((seed, index, 2)))
        # The last part of the key keeps these draws apart from those of the resample.
        guess = partial(filling.draws, key=(seed, index, 1), ensemble=drawn)
        if isinstance(field := reading.model.prior, Field):
            model = replace(model, prior=field)
        yield complete(fitted, replace(reading, model=model), dependencies, guess, drawn=True)


def _plausible_models(fitted: Result, count: int, seed: int, threads: int) -> list[Model]:
    """By the bootstrap; if the rows cannot be reweighted, from as many drawn from the model."""
    training = fitted.training
    if training and isinstance(training.source, Observations) and not fitted.spatial:
        return bootstrap(fitted, lambda model: model, count, seed, threads)
    model, refitter = fitted.model, Refitter.of(fitted)
    n_rows = int(np.clip(fitted.summary.total_weight, 2 * model.n_components, _MOST_SIMULATED))

    def refit(rng: np.random.Generator) -> Model:
        labels = rng.choice(model.n_components, n_rows, p=model.prior.proportions)
        return refitter.climb(model, encoded(model, simulated(model, labels, rng))).model

    return repeat("Resampling", refit, count, seed, threads)
