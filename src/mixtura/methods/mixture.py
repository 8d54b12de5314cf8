"""Fit a mixture: the one path that the library, the command line and the service all take."""

import numpy as np

from mixtura.columns.preparation import Inputs, Preparation
from mixtura.compute.threads import single_threaded_blas
from mixtura.methods.conclusion import conclude
from mixtura.methods.notices import mixture_notices
from mixtura.methods.spatial import graph_of, race_with_neighbours
from mixtura.result.fitted import Result
from mixtura.search.poll import Poll
from mixtura.search.race import Outcome
from mixtura.search.rehearsal import helpers
from mixtura.search.trial import Trial
from mixtura.spec.spec import Spec

#: Searches in all, where each finds rows that the next should do without.
_OUTLIER_ROUNDS = 3


def fit_mixture(inputs: Inputs, spec: Spec) -> Result:
    graph = graph_of(inputs, spec)
    with single_threaded_blas(), np.errstate(all="ignore"), helpers(spec.threads):
        prepared = Preparation(inputs, spec)
        for rounds_left in reversed(range(_OUTLIER_ROUNDS)):
            trial, exploration = Trial(prepared), None
            if graph:
                race = race_with_neighbours(trial, graph)
            elif prepared.one_start:
                race = trial.run_straight()
            else:
                race = (exploration := trial.explore()).race
            if not (rounds_left and prepared.heed_strays(race.leader().fit, trial.sample)):
                break
        verdict, agreement = None, 1.0
        if exploration:
            if not prepared.forgiving:
                exploration.settle_starts(race.winner())
            verdict = Poll(exploration).run() if prepared.votes else None
            agreement = race.agreement(race.winner())
            race.move_to_all_rows()
            race.finish(spec.search.budget)
        if prepared.design:
            race.add_covariates(prepared.design, spec.search.budget)
        outcome = Outcome(race.winner(), race.finalists(), race.entrants(), verdict, agreement)
    return conclude(prepared, outcome, mixture_notices(prepared, outcome))
