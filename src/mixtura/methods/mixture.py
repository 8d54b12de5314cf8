"""Fit a mixture: the one path that the library, the command line and the service all take."""

import numpy as np

from mixtura.columns.preparation import Inputs, Preparation
from mixtura.compute.threads import single_threaded_blas
from mixtura.methods.adjustment import shared_slopes
from mixtura.methods.conclusion import conclude
from mixtura.methods.notices import mixture_notices, on_the_device
from mixtura.methods.spatial import graph_of, race_with_neighbours
from mixtura.result.fitted import Result
from mixtura.search.far_subjects import exclude_after_search, exclude_before_search
from mixtura.search.pool import gather
from mixtura.search.race import Outcome, Race
from mixtura.search.scout import ROUNDS, scout
from mixtura.search.trial import Trial
from mixtura.selection.decision import Decision, decide, fitted_coefficients
from mixtura.selection.evidence import weigh_up
from mixtura.selection.independence import unrelated_levels
from mixtura.selection.many import ManyClusters
from mixtura.selection.model import models_for, models_of_many
from mixtura.selection.rare import seeks_rare_groups, with_rare_groups
from mixtura.selection.regression_families import with_best_families
from mixtura.selection.terms import without_chance_clusters
from mixtura.spec.spec import Spec

#: Far rows that are forced into the sample can cut one long-tailed cloud into up to so many.
_PIECES_OF_A_CLOUD = 3


def fit_mixture(inputs: Inputs, spec: Spec) -> Result:
    graph = graph_of(inputs, spec)
    with single_threaded_blas(), np.errstate(all="ignore"):
        prepared = Preparation(inputs, spec)
        if slopes := shared_slopes(prepared, fit_mixture):
            prepared = Preparation(inputs, spec, slopes=slopes)
        scout(prepared)
        trial, choice, agreement = Trial(prepared), None, 1.0
        if graph:
            race = race_with_neighbours(trial, graph)
        elif prepared.one_start:
            race = trial.run_straight()
        else:
            if prepared.weighs_evidence:
                race, choice = _by_evidence(trial)
            else:
                race, choice, agreement = _without_far_rows(trial)
            race.move_to_all_rows()
            race.finish(spec.search.budget)
        if prepared.design:
            race.add_covariates(prepared.design, spec.search.budget)
        if spec.search.min_share:
            race.keep_shares(spec.search.min_share)
        outcome = Outcome(race.winner(), race.finalists(), race.entrants(), choice, agreement)
    notices = mixture_notices(prepared, outcome) + on_the_device(prepared, race)
    return conclude(prepared, outcome, notices)


def _by_evidence(trial: Trial) -> tuple[Race, dict[str, object]]:
    many = ManyClusters(trial)
    if not (fine := many.find()):
        trial, race, decision = _checked_at_random(trial, *_by_score(trial))
        trial, fine = many.missed_groups(decision.n_clusters) or (trial, None)
    if fine:
        decision = fine.decision
        race = models_of_many(trial, fine.partitions, decision.n_clusters, fine.compact)
    if smaller := without_chance_clusters(trial, race):
        race, decision = smaller, decision.cut_to(smaller.winner().fit.model.n_clusters)
    if larger := with_rare_groups(trial, race):
        race, decision = larger, decision.grown_to(larger.winner().fit.model.n_clusters)
    return race, decision.record()


def _checked_at_random(
    trial: Trial, race: Race, decision: Decision
) -> tuple[Trial, Race, Decision]:
    """A sample that holds the far end of a long tail can show groups where there are none. If a
    plain random sample finds one cluster, its answer stands instead."""
    few = 1 < decision.n_clusters <= _PIECES_OF_A_CLOUD
    if few and trial.prepared.kept.long_tailed and seeks_rare_groups(trial):
        plain = Trial(trial.prepared.sampled_at_random())
        plain_race, plain_decision = _by_score(plain)
        if plain_decision.n_clusters == 1:
            return plain, plain_race, plain_decision
    return trial, race, decision


def _by_score(trial: Trial) -> tuple[Race, Decision]:
    (pool, race), search = gather(trial), trial.search
    allowed = trial.counts if search.counts else range(1, pool.most + 1)
    decision = decide(weigh_up(pool, trial.threads), allowed, fitted_coefficients())
    if 1 in allowed and decision.n_clusters > 1 and unrelated_levels(trial):
        decision = decision._replace(n_clusters=1, support={1: 1.0}, no_groups=1.0)
    if decision.n_clusters > 1:
        sizes = np.bincount(
            pool.partitions[1 + decision.best[decision.n_clusters][0]], pool.weights
        )
        if sizes.min() < search.min_share * sizes.sum():
            pool = pool.keeping(search.min_share, allowed if search.counts else ())
            decision = decide(weigh_up(pool, trial.threads), allowed, fitted_coefficients())
    return models_for(trial, pool, decision, race), decision


def _without_far_rows(trial: Trial) -> tuple[Race, dict[str, object] | None, float]:
    """The search by a criterion, again for as long as it shows rows far from every regression."""
    prepared = trial.prepared
    found = _by_criterion(Trial(prepared) if exclude_before_search(trial) else trial)
    for _ in range(ROUNDS):
        if not exclude_after_search(found[0]):
            break
        found = _by_criterion(Trial(prepared))
    return found


def _by_criterion(trial: Trial) -> tuple[Race, dict[str, object] | None, float]:
    choice = None
    exploration = trial.explore(trial.likeliest_families)
    if trial.prepared.regresses:
        exploration, choice = with_best_families(trial, exploration)
    race = exploration.race
    exploration.settle_starts(winner := race.winner())
    return race, choice, race.agreement(winner)
