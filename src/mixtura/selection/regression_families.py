"""The families of regressions and the number of their clusters, each of which bears on the other.

What many clusters take up, few need as random effects. So each count is heard with the families
that suit it best.
"""

from collections.abc import Iterable

import numpy as np

from mixtura.families.base import Column
from mixtura.search.exploration import Exploration
from mixtura.search.trial import Trial
from mixtura.selection.decision import Decision, fitted_coefficients
from mixtura.selection.regressions import Rival, decide_count, weigh_counts

#: The families are chosen again for the count that wins, which may then change.
_ROUNDS = 3


def with_best_families(
    trial: Trial, first: Exploration
) -> tuple[Exploration, dict[str, object] | None]:
    """The `first` exploration, or one with other families; and the record of the count's choice."""
    explorations = {tuple(first.fitter.columns): first}
    best, decision = _best_of(trial, [first])
    for _ in range(_ROUNDS):
        # The evidence on a count looks at the next one. A criterion may leap to any.
        most = decision.n_clusters + 1 if decision else trial.counts[-1]
        n_fits = _n_fits(explorations.values())
        for columns in _families_for(trial, best):
            if columns not in explorations:
                explorations[columns] = trial.explore(list(columns), best.race, most)
            explorations[columns].follow(first.race, most)
        if _n_fits(explorations.values()) == n_fits:
            break
        best, decision = _best_of(trial, explorations.values())
    winner = next(e for e in explorations.values() if e.race is best.race)
    if decision:
        winner.follow(first.race, trial.counts[-1])
        finalists = {c.fit.model.n_clusters: c for c in winner.race.finalists()}
        winner.race.appoint(finalists | {decision.n_clusters: best.candidate}, decision.n_clusters)
    return winner, decision.record() if decision else None


def _n_fits(explorations: Iterable[Exploration]) -> int:
    return sum(len(exploration.race.candidates) for exploration in explorations)


def _best_of(trial: Trial, explorations: Iterable[Exploration]) -> tuple[Rival, Decision | None]:
    by_evidence = trial.search.criterion == "auto" and len(trial.counts) > 1
    rivals = [
        Rival(race, candidate, trial.choice.cost(candidate.fit, "bic"))
        for race in (exploration.race for exploration in explorations)
        for candidate in (race.finalists() if by_evidence else [race.winner()])
    ]
    rivals.sort(key=lambda rival: rival.bic)
    if not by_evidence:
        return rivals[0], None
    best_at = {rival.fit.model.n_clusters: rival for rival in reversed(rivals)}
    evidence = weigh_counts([best_at[count] for count in sorted(best_at)])
    decision = decide_count(evidence, fitted_coefficients()["count"])
    return best_at[decision.n_clusters], decision


def _families_for(trial: Trial, best: Rival) -> list[tuple[Column, ...]]:
    """Its own, which were chosen on short runs and perhaps at another count; those that its
    clusters suggest; and those of one cluster."""
    memberships = best.race.fitter.posterior(best.fit.model).memberships
    plain = trial.families_given(np.nan_to_num(memberships))
    found = [plain, trial.choice.with_correlated_noise(plain, trial.prepared.requests)]
    if len(trial.counts) > 1:
        found.append(trial.families_given(np.ones((1, trial.sample.n_rows))))
    return list(dict.fromkeys(map(tuple, [best.race.fitter.columns, *found])))
