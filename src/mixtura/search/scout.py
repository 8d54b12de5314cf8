"""Finding the rows that lie far from all others: by one rough fit before the search, or for
regressions by the search itself."""

from dataclasses import replace

import numpy as np

from mixtura.arrays import Floats
from mixtura.columns.family_choice import FamilyChoice, candidate_families
from mixtura.columns.outliers import MOST, SMALLEST_GROUP, FarRows
from mixtura.columns.preparation import SAMPLE_ROWS, Preparation
from mixtura.engine.algorithms import Budget, Fit
from mixtura.engine.observations import Observations
from mixtura.families.structure import EEE
from mixtura.search.fitter import Fitter, Start
from mixtura.search.race import EVALUATE, Race
from mixtura.search.shapes import WIDE, Shape
from mixtura.search.starts import Starts
from mixtura.search.trial import Trial

#: Enough for a few groups, and for far rows to get components of their own.
_COMPONENTS = 8
#: Rows that were set aside may have hidden others.
ROUNDS = 3
#: Far rows that are given a component each, in case they belong to groups.
_FOUNDERS = 4
_BRIEFLY = Budget(10, 1e-4)


def scout(prepared: Preparation) -> None:
    """Set gross outliers aside, and see that every sample holds the rows of a rare group."""
    names, rng = prepared.screening.used, np.random.default_rng(prepared.spec.search.seed)
    wanted = _seeks_outliers(prepared) and not (prepared.regresses or prepared.sparse)
    # In a wide table every row is far from the others, and the fences of each column must do.
    for _ in range(ROUNDS if wanted and len(names) < WIDE else 0):
        families = candidate_families(prepared, stretch=False)
        rows = replace(sample := prepared.sample(SAMPLE_ROWS), places=None)
        columns = FamilyChoice(rows, families, ()).given(np.ones((1, rows.n_rows)), correlated=True)
        counts = prepared.possible_counts(columns)
        count = max((count for count in counts if count <= _COMPONENTS), default=counts[0])
        start = Starts(rows, columns).draw("kmeans++", prepared.prior(count).classes, rng)
        fit = _robustly(fitter := Fitter(prepared, rows, columns), start)
        far = FarRows.of(fit, rows, prepared.spec.threads)
        if not far.established.any():
            return
        picked, whole = np.flatnonzero(far(rows)), prepared.is_whole(sample)
        if whole and not len(picked):
            return
        several = rows.row_weights[picked].sum() >= SMALLEST_GROUP
        if several and (whole or len(prepared.rare)) and not prepared.n_classes:
            # A group between two others is far from both, yet near the middle of the table.
            founders = rng.permutation(picked)[:_FOUNDERS, None] == np.arange(rows.n_rows)
            others = np.nan_to_num(fitter.posterior(fit.model).memberships)
            others[:, picked] = 0
            fit = _robustly(fitter, np.vstack([others, founders]))
            far = FarRows.of(fit, rows, prepared.spec.threads)
        if not prepared.exclude_outliers(far, far.cut_off(sample), sample):
            return


def few_far_from_one_regression(trial: Trial) -> bool:
    """Set such rows or subjects aside if they are too few to be a cluster, and return whether there
    were any. That spares most searches from being made twice."""
    prepared = trial.prepared
    if not (prepared.regresses and _seeks_outliers(prepared) and not prepared.n_classes):
        return False
    fitter = trial.fitter(trial.families_given(np.ones((1, trial.sample.n_rows))))
    fit = fitter.run(fitter.blank(1, fitter.shapes(1)[0]), _BRIEFLY)
    far = _far_from(fit, fitter, sample := trial.sample)
    return bool(far and 0 < far(sample).sum() < SMALLEST_GROUP and _exclude(far, prepared, sample))


def far_from_every_regression(race: Race) -> bool:
    """Set such rows or subjects aside, and return whether the search must be made again."""
    prepared, sample = race.prepared, race.sample
    if not (prepared.regresses and _seeks_outliers(prepared)):
        return False
    far = _far_from(race.winner().fit, race.fitter, sample)
    possible = far and (not prepared.is_whole(sample) or far(sample).any())
    return bool(far and possible and _exclude(far, prepared, sample))


def _far_from(fit: Fit, fitter: Fitter, sample: Observations) -> FarRows | None:
    """Far rows widen the variances that they are measured by, so the fit is made without them."""
    if not (far := FarRows.of(fit, sample, fitter.spec.threads)).established.any():
        return None
    suspects = np.zeros(sample.n_rows, dtype=bool)
    while (more := far.uncovered(sample) & ~suspects).any() and suspects.mean() < MOST:
        others = sample.take(np.flatnonzero(~(suspects := suspects | more)))
        fit = Fitter(fitter.prepared, others, fitter.columns).run(far.model, _BRIEFLY)
        far = replace(far, model=fit.model)
    return far


def _exclude(far: FarRows, prepared: Preparation, sample: Observations) -> bool:
    detached = far.cut_off_or_harmful(sample)
    return prepared.exclude_outliers(detached, detached, sample)


def _seeks_outliers(prepared: Preparation) -> bool:
    """Families that the user named are taken to be right, however odd a row looks under them."""
    return prepared.sets_aside and not prepared.requests.keys() >= set(prepared.screening.used)


def _robustly(fitter: Fitter, memberships: Floats) -> Fit:
    """With a covariance of its own, one diffuse component would sweep up the far rows. With normal
    tails, they would widen the covariance that they are measured by."""
    shape = Shape(EEE, fitter.freedom)
    (heavy,) = fitter.run_all([fitter.plan(len(memberships), shape, Start(memberships), _BRIEFLY)])
    return fitter.run(replace(heavy.model, blocks=fitter.blocks(Shape(EEE))), EVALUATE)
