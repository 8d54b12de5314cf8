"""Rows or subjects that lie far from every regression. A rough fit with many components would cost
half a search, so they are found by one regression before it, and by its winner after it."""

from dataclasses import replace

import numpy as np

from mixtura.columns.outliers import MOST, SMALLEST_GROUP, FarRows
from mixtura.columns.preparation import Preparation
from mixtura.engine.algorithms import Fit
from mixtura.engine.observations import Observations
from mixtura.search.fitter import Fitter
from mixtura.search.race import Race
from mixtura.search.scout import BRIEFLY
from mixtura.search.trial import Trial


def exclude_before_search(trial: Trial) -> bool:
    """Set aside those far from a single regression, if they are too few to be a cluster. Return
    whether the rows to fit have changed. That spares most searches from being made twice."""
    prepared = trial.prepared
    if not (prepared.regresses and prepared.seeks_far_rows and not prepared.n_classes):
        return False
    fitter = trial.fitter(trial.families_given(np.ones((1, trial.sample.n_rows))))
    fit = fitter.run(fitter.blank(1, fitter.shapes(1)[0]), BRIEFLY)
    far = _far_from(fit, fitter, sample := trial.sample)
    return bool(far and 0 < far(sample).sum() < SMALLEST_GROUP and _exclude(far, prepared, sample))


def exclude_after_search(race: Race) -> bool:
    """Set aside those far from the winner's regressions. Return whether to search again."""
    prepared, sample = race.prepared, race.sample
    if not (prepared.regresses and prepared.seeks_far_rows):
        return False
    far = _far_from(race.winner().fit, race.fitter, sample)
    possible = far and (not prepared.kept.is_whole(sample) or far(sample).any())
    return bool(far and possible and _exclude(far, prepared, sample))


def _far_from(fit: Fit, fitter: Fitter, sample: Observations) -> FarRows | None:
    """Far rows widen the variances that they are measured by, so the fit is made without them."""
    if not (far := FarRows.of(fit, sample, fitter.spec.threads)).established.any():
        return None
    suspects = np.zeros(sample.n_rows, dtype=bool)
    while (more := far.uncovered(sample) & ~suspects).any() and suspects.mean() < MOST:
        others = sample.take(np.flatnonzero(~(suspects := suspects | more)))
        fit = Fitter(fitter.prepared, others, fitter.columns).run(far.model, BRIEFLY)
        far = replace(far, model=fit.model)
    return far


def _exclude(far: FarRows, prepared: Preparation, sample: Observations) -> bool:
    detached = far.cut_off(sample, unless_harmful=True)
    return prepared.hold_or_exclude(detached, detached, sample)
