"""Taking the candidates' ballots, trying more counts while the answer is at the edge, and naming
the finalists."""

from dataclasses import replace

import numpy as np

from mixtura.arrays import Floats
from mixtura.compute import progress
from mixtura.engine.sweep import posterior
from mixtura.search.candidates import Candidate
from mixtura.search.election import Ballot, Election, Partition, Rule, Verdict, heard_counts
from mixtura.search.exploration import Exploration
from mixtura.search.starts import telling
from mixtura.search.valleys import Valleys

#: The search goes this far by itself. Each count costs more than the one before it.
MOST_CLUSTERS = 40
#: Components beyond a given count of clusters.
_SPARE = 3
#: Twice the margin of BIC that Kass and Raftery (1995) call very strong evidence.
_CLEARLY = 20


class Poll:
    def __init__(self, exploration: Exploration) -> None:
        self.exploration, self.race, self.track = exploration, exploration.race, exploration.track
        self.prepared, self.allowed = self.track.prepared, list(exploration.counts)
        self.valleys = Valleys(self.race.sample, self.track.columns)
        #: The share of Gaussian columns among those that differ between components.
        self.gaussian = self.track.dimension / len(telling(self.track.columns))
        #: Whether a cluster may have several components. Latent classes are one each.
        self.joins = self.prepared.forgiving and self.gaussian > 0

    def run(self) -> Verdict:
        self.widen()
        ballots, verdict = self._decide()
        if verdict.basis == "none" and not (
            self.gaussian == 1 or self.prepared.is_whole(self.race.sample)
        ):
            # Classes that overlap may be too faint for a sample.
            self.race.move_to_all_rows()
            ballots, verdict = self._decide()
        finalists = {k: self._finalist(ballots[own.ballot], own) for k, own in verdict.best.items()}
        self.race.appoint(finalists, verdict.n_clusters)
        return verdict

    def widen(self) -> None:
        exploration, most = self.exploration, self.allowed[-1]
        if 1 not in exploration.counts:
            exploration.extend(1)
        if self.prepared.spec.search.counts is None:
            while self._at_the_edge() and self.prepared.supports(
                self.allowed[-1] + 1, self.track.columns
            ):
                self.allowed.append(self.allowed[-1] + 1)
                exploration.extend(self.allowed[-1])
        elif self.joins and len(self.allowed) == 1 < most:
            if self._clusters(self.race.ranked("bic", most)[0], certain=True) == most:
                return
            for count in range(most + 1, most + 1 + _SPARE):
                if self.race.leader().count < count - 1 or not self.prepared.supports(
                    count, self.track.columns
                ):
                    return
                exploration.extend(count)

    def _at_the_edge(self) -> bool:
        """Whether the best fit uses nearly all its components, and nearly all stand apart."""
        leader, most = self.race.winner(), self.allowed[-1]
        return (
            most < MOST_CLUSTERS and leader.count >= most - 1 and self._clusters(leader) >= most - 2
        )

    def _posterior(self, candidate: Candidate) -> Floats:
        return np.fmax(posterior(candidate.fit.model, self.track.data), 0)

    def _clusters(self, candidate: Candidate, certain: bool = False) -> int:
        return int(self.valleys.join(self._posterior(candidate), certain).max()) + 1

    def ballots(self) -> dict[Ballot, Candidate]:
        """Of the sound candidates. A count that was asked for stands even if it has none."""
        self.race.winner()
        ranked = [each for each in self.race.ranked("bic") if not each.dropped]
        sound = [each for each in ranked if not (each.fit.collapsed or each.tiny)]
        # The trait replaces classes only if it wins clearly. Then it is part of every answer.
        best = {each.shape.trait: each.fit.criterion("bic") for each in reversed(sound)}
        trait = best.get(True, np.inf) < best.get(False, np.inf) - _CLEARLY
        sound = [each for each in sound if each.shape.trait == trait]
        if not any(each.count in self.allowed for each in sound):
            sound += [each for each in ranked if each.count in self.allowed][:1]
        posteriors = [self._posterior(each) for each in sound]
        cast = [
            Ballot(
                np.fmin(each.fit.criterion("bic"), 1e300),
                self.track.votes(each.shape),
                each.fit.model.structure is None or not each.shape.structure.correlated,
                each.count,
                own.argmax(axis=0),
            )
            for each, own in zip(sound, posteriors, strict=True)
        ]
        heard, firsts = heard_counts(cast, Rule()), {b.n_components: b for b in reversed(cast)}

        def joined(i: int) -> Ballot:
            ballot = cast[i]
            first = ballot is firsts[ballot.n_components] and ballot.n_components <= sound[0].count
            if not (first or ballot.n_components in heard):
                return ballot
            certain = self._clusters(sound[0], certain=True) if i == 0 else 0
            return replace(ballot, clusters=self.valleys.join(posteriors[i]), certain=certain)

        return {joined(i): each for i, each in enumerate(sound)}

    def _decide(self) -> tuple[dict[Ballot, Candidate], Verdict]:
        progress.report("Looking for gaps between the clusters", 0.9)
        ballots, weights = self.ballots(), self.race.sample.row_weights
        election = Election(list(ballots), weights, self.gaussian, self.joins)
        return ballots, election.decide(self.allowed)

    def _finalist(self, candidate: Candidate, partition: Partition) -> Candidate:
        if not self.prepared.forgiving:
            ranked = self.race.ranked("icl", candidate.count)
            return next(rival for rival in ranked if rival.shape.trait == candidate.shape.trait)
        if partition.n_clusters == candidate.count:
            return candidate
        model = replace(candidate.fit.model, clusters=partition.clusters)
        return replace(
            candidate, runs=[replace(candidate.fit, model=model)], earlier_starts=candidate.starts
        )
