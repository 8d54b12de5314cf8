"""Fit what `mixtura impute` and `MixtureImputer` fill with."""

from dataclasses import replace

import numpy as np

from mixtura.columns.family_choice import candidate_families
from mixtura.columns.preparation import Inputs, Preparation
from mixtura.compute.threads import single_threaded_blas
from mixtura.ensemble.ensemble import covers
from mixtura.families.structure import VVI
from mixtura.methods.conclusion import conclude
from mixtura.methods.mixture import fit_mixture
from mixtura.result.fitted import Result
from mixtura.search.fitter import Fitter, Start
from mixtura.search.race import Outcome, Race
from mixtura.search.shapes import Shape
from mixtura.spec.spec import Spec


def fit_imputer(inputs: Inputs, spec: Spec) -> Result:
    """With the model left open, the ensemble fills, and one cluster is enough to read the columns.

    Clusters are searched for if the user names any part of the model, or if a column that the
    ensemble does not cover, such as a ranking, has cells to fill.
    """
    with single_threaded_blas(), np.errstate(all="ignore"):
        prepared = Preparation(inputs, spec)
        digest = prepared.kept.digest
        if not prepared.leaves_model_open:
            return fit_mixture(inputs, spec)
        candidates = candidate_families(prepared, stretch=False, joint=True)
        columns = [families[0] for families in candidates.values()]
        if any(not covers(c) and c.read(digest.table)[0].incomplete.any() for c in columns):
            return fit_mixture(inputs, spec)
        race = Race(fitter := Fitter(prepared, prepared.kept.source, columns), digest)
        model = fitter.begin(1, Shape(VVI), Start(np.zeros(prepared.kept.source.n_rows, dtype=int)))
        budget = replace(spec.search.budget, tol=max(spec.search.budget.tol, 1e-6))
        (single := race.entry(1, Shape(VVI))).add([fitter.run(model, budget)])
    prepared.counts = (1,)
    return conclude(prepared, Outcome(single, [single], [single]), [])
