"""One rough fit before the search, which finds the rows that lie far from all others."""

from dataclasses import replace

import numpy as np

from mixtura.arrays import Floats
from mixtura.columns.family_choice import FamilyChoice, candidate_families
from mixtura.columns.outliers import SMALLEST_GROUP, FarRows
from mixtura.columns.preparation import SAMPLE_ROWS, Preparation
from mixtura.engine.algorithms import Budget, Fit
from mixtura.families.structure import EEE
from mixtura.search.fitter import Fitter, Start
from mixtura.search.race import EVALUATE
from mixtura.search.shapes import WIDE, Shape
from mixtura.search.starts import Starts

#: Enough for a few groups, and for far rows to get components of their own.
_COMPONENTS = 8
#: Rows that were set aside may have hidden others.
ROUNDS = 3
#: Far rows that are given a component each, in case they belong to groups.
_FOUNDERS = 4
BRIEFLY = Budget(10, 1e-4)


def scout(prepared: Preparation) -> None:
    """Set gross outliers aside, and see that every sample holds the rows of a rare group."""
    names, rng = prepared.screening.used, np.random.default_rng(prepared.spec.search.seed)
    wanted = prepared.seeks_far_rows and not (prepared.regresses or prepared.sparse)
    # In a wide table every row is far from the others, and the fences of each column must do.
    for _ in range(ROUNDS if wanted and len(names) < WIDE else 0):
        families = candidate_families(prepared, stretch=False)
        rows = replace(sample := prepared.kept.sample(SAMPLE_ROWS), places=None)
        columns = FamilyChoice(rows, families, ()).given(np.ones((1, rows.n_rows)), correlated=True)
        counts = prepared.possible_counts(columns)
        count = max((count for count in counts if count <= _COMPONENTS), default=counts[0])
        start = Starts(rows, columns).draw("kmeans++", prepared.prior(count).classes, rng)
        fit = _robustly(fitter := Fitter(prepared, rows, columns), start)
        far = FarRows.of(fit, rows, prepared.spec.threads)
        if not far.established.any():
            return
        picked, whole = np.flatnonzero(far(rows)), prepared.kept.is_whole(sample)
        if whole and not len(picked):
            return
        several = rows.row_weights[picked].sum() >= SMALLEST_GROUP
        if several and (whole or len(prepared.kept.rare)) and not prepared.n_classes:
            # A group between two others is far from both, yet near the middle of the table.
            founders = rng.permutation(picked)[:_FOUNDERS, None] == np.arange(rows.n_rows)
            others = np.nan_to_num(fitter.posterior(fit.model).memberships)
            others[:, picked] = 0
            fit = _robustly(fitter, np.vstack([others, founders]))
            if (again := FarRows.of(fit, rows, prepared.spec.threads)).established.any():
                far = again
        if not prepared.hold_or_exclude(far, far.cut_off(sample), sample):
            return


def _robustly(fitter: Fitter, memberships: Floats) -> Fit:
    """With a covariance of its own, one diffuse component would sweep up the far rows. With normal
    tails, they would widen the covariance that they are measured by."""
    shape = Shape(EEE, fitter.freedom)
    (heavy,) = fitter.run_all([fitter.plan(len(memberships), shape, Start(memberships), BRIEFLY)])
    return fitter.run(replace(heavy.model, blocks=fitter.blocks(Shape(EEE))), EVALUATE)
