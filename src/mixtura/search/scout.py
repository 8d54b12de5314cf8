"""One rough fit before the search, which finds the rows that lie far from all others."""

from dataclasses import replace

import numpy as np

from mixtura.columns.family_choice import FamilyChoice, candidate_families
from mixtura.columns.preparation import SAMPLE_ROWS, Preparation
from mixtura.engine.algorithms import Budget
from mixtura.families.structure import EEE
from mixtura.search.fitter import Fitter, Start
from mixtura.search.race import EVALUATE
from mixtura.search.shapes import WIDE, Shape
from mixtura.search.starts import Starts

#: Enough for a few groups, and for far rows to get components of their own.
_COMPONENTS = 8
#: Rows that were set aside may have hidden others.
_ROUNDS = 3


def scout(prepared: Preparation) -> None:
    """Set gross outliers aside, and see that every sample holds the rows of a rare group."""
    names, rng = prepared.screening.used, np.random.default_rng(prepared.spec.search.seed)
    # Families that the user named are taken to be right, however odd a row looks under them.
    wanted = prepared.sets_aside and not (
        prepared.requests.keys() >= set(names) or prepared.regresses or prepared.sparse
    )
    # In a wide table every row is far from the others, and the fences of each column must do.
    for _ in range(_ROUNDS if wanted and len(names) < WIDE else 0):
        families = candidate_families(prepared, stretch=False)
        rows = replace(sample := prepared.sample(SAMPLE_ROWS), places=None)
        columns = FamilyChoice(rows, families, ()).given(np.ones((1, rows.n_rows)), correlated=True)
        counts = prepared.possible_counts(columns)
        count = max((count for count in counts if count <= _COMPONENTS), default=counts[0])
        start = Start(Starts(rows, columns).draw("kmeans++", prepared.prior(count).classes, rng))
        fitter = Fitter(prepared, rows, columns)
        # With a covariance of its own, one diffuse component would sweep up the far rows. With
        # normal tails, they would widen the covariance that they are measured by.
        heavy = fitter.plan(count, Shape(EEE, fitter.freedom), start, Budget(10, 1e-4))
        robust = fitter.run_all([heavy])[0].model
        normal = replace(robust, blocks=fitter.blocks(Shape(EEE)))
        if not prepared.exclude_outliers(fitter.run(normal, EVALUATE), sample):
            return
