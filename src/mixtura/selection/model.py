"""A mixture of the user's own columns that predicts a chosen partition.

EM from that partition gives the best model if it stays there. But it may walk away, towards a
better density with other clusters. So each model is judged by what it predicts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute import progress
from mixtura.engine.algorithms import Budget
from mixtura.families.structure import EEI
from mixtura.search.agreement import rand_indices
from mixtura.search.candidates import Candidate
from mixtura.search.cloud import Cloud
from mixtura.search.exploration import CLEARLY, SHORT
from mixtura.search.pool import Pool
from mixtura.search.race import EVALUATE, Race
from mixtura.search.shapes import Shape
from mixtura.search.starts import soften
from mixtura.search.track import Climb, Start
from mixtura.search.trial import Trial
from mixtura.selection.decision import TIE, Decision

#: The components to a cluster that are tried in turn, while each keeps enough rows.
_SPLITS, _FEWEST_ROWS = (1, 2, 4, 8), 15
#: The weightiest candidates, which stand for all in an expected index.
_JUDGES = 20
#: By then it shows whether EM stays.
_SETTLE = Budget(300, 1e-6)
#: An open count keeps a model at each count up to this, and beside its own.
_ALTERNATIVES = 9
#: What a trait behind the items must gain in BIC: twice very strong evidence.
_TRAIT_MARGIN = 2 * CLEARLY


def models_for(trial: Trial, pool: Pool, decision: Decision, search: Race | None) -> Race:
    """A race whose finalists are the models at each count, and whose winner is the chosen one.
    The `search` is that among mixtures of the columns."""
    progress.report("Fitting the chosen clusters", 0.9)
    count, asked = decision.n_clusters, trial.prepared.spec.search.counts
    if search and not trial.prepared.forgiving:
        return _as_named(search, count, asked)
    targets = {k: _Target(pool, *best) for k, best in decision.best.items()}
    targets[1] = _Target(pool, -1, np.zeros(0))
    columns = trial.likeliest_forms
    if count > 1 or trial.wide:
        columns = trial.forms_given(soften(targets[count].labels, count))
    track = trial.track(columns)
    race = search if search and search.track is track else Race(track, trial.sample)
    fitter = _Fitter(race, pool.views["scaled"].points, trial.wide)
    finalists = {count: fitter.best(targets[count], track.shapes(count, final=True), _SPLITS)}
    shapes = [finalists[count].shape] if count > 1 else []
    for other in asked or {*range(1, _ALTERNATIVES + 1), count - 1, count + 1}:
        if other != count and other in targets:
            finalists[other] = fitter.best(
                targets[other], shapes or track.shapes(other, final=True)[:2], (1,)
            )
    race.appoint(finalists, count)
    return race


def _as_named(race: Race, count: int, asked: Sequence[int] | None) -> Race:
    """The evidence sets only the count. At each count, ICL picks among the plain fits."""
    race.mark_tiny()
    ranked = race.ranked("bic")
    lowest = {candidate.shape.trait: candidate.fit.criterion("bic") for candidate in ranked[::-1]}
    trait = lowest.get(True, np.inf) < lowest.get(False, np.inf) - _TRAIT_MARGIN
    eligible = (c for c in race.ranked("icl") if c.shape.trait == trait)
    best = {c.count: c for c in [*eligible][::-1] if not asked or c.count in asked}
    sound = [k for k, candidate in best.items() if not candidate.fit.collapsed] or [*best]
    race.appoint(best, min(sound, key=lambda k: abs(k - count)))
    return race


class _Target:
    """A partition, and the weighted candidates by which predictions of it are judged."""

    def __init__(self, pool: Pool, place: int, weights: Floats) -> None:
        """`place` and `weights` are among the partitions that have several clusters."""
        self.labels, self.row_weights = pool.partitions[1 + place], pool.weights
        self.count, heaviest = int(self.labels.max()) + 1, np.argsort(-weights)[:_JUDGES]
        self.judges, self.weights = [pool.partitions[1 + i] for i in heaviest], weights[heaviest]

    def losses(self, predictions: Sequence[Ints]) -> Floats:
        """What each falls short of the partition itself, in expected adjusted Rand index."""
        if self.count == 1:
            return np.zeros(len(predictions))
        indices = rand_indices([self.labels, *predictions, *self.judges], self.row_weights)
        expected = (
            indices[: -len(self.judges), -len(self.judges) :] @ self.weights / self.weights.sum()
        )
        lacking = np.array([len(np.unique(labels)) < self.count for labels in predictions])
        return expected[0] - expected[1:] + lacking


class _Fitter:
    def __init__(self, race: Race, points: Floats, wide: bool) -> None:
        self.race, self.track, self.points, self.wide = race, race.track, points, wide
        #: What each candidate's predictions lose.
        self.losses: dict[Candidate, float] = {}

    def best(self, target: _Target, shapes: Sequence[Shape], splits: Sequence[int]) -> Candidate:
        """The model of lowest BIC among the first that predict well, or else the best predictor."""
        tried: list[Candidate] = []
        for candidates in self._attempts(target, shapes, splits):
            tried += self._judged(target, candidates)
            if good := [candidate for candidate in candidates if self.losses[candidate] <= TIE]:
                winner = min(
                    good, key=lambda c: c.fit.criterion("bic") + _TRAIT_MARGIN * c.shape.trait
                )
                if winner.anchored or self._stays(target, winner):
                    break
        else:
            winner = min(tried, key=self.losses.__getitem__)
            winner.anchored = True
        for candidate in (c for c in tried if c is winner or c.count == target.count):
            if (key := (candidate.count, candidate.shape)) not in self.race.candidates:
                self.race.candidates[key] = candidate
        return winner

    def _judged(self, target: _Target, candidates: list[Candidate]) -> list[Candidate]:
        losses = target.losses([self.track.labels(c.fit.model) for c in candidates])
        collapsed = [candidate.fit.collapsed for candidate in candidates]
        self.losses |= dict(zip(candidates, (losses + collapsed).tolist(), strict=True))
        return candidates

    def _stays(self, target: _Target, candidate: Candidate) -> bool:
        """Take it to its maximum, unless that spoils its predictions."""
        settled = replace(candidate, runs=[self.track.resume(candidate.fit, _SETTLE)])
        if stays := self.losses[self._judged(target, [settled])[0]] <= TIE:
            candidate.runs = settled.runs
        return stays

    def _attempts(
        self, target: _Target, shapes: Sequence[Shape], splits: Sequence[int]
    ) -> Iterator[list[Candidate]]:
        """For each number of components: those that EM has moved, then those that it has not."""
        track, earlier = self.track, 0
        # A cluster may be too small for a covariance of its own.
        fallback = [Shape(EEI)] if len(shapes) == 1 and track.dimension else []
        for split in splits:
            components, clusters = self._split(target, split)
            if (count := len(clusters)) == earlier:
                return
            start, earlier = Start(soften(components, count)), count
            models = {
                shape: replace(track.begin(count, shape, start), clusters=clusters)
                for shape in (
                    shapes if split == 1 else track.shapes(count, final=True)[1::2] or shapes
                )
            }
            for effort in (EVALUATE,) if self.wide and count > 1 else (SHORT, EVALUATE):
                fits = track.climb_all([Climb(model, effort) for model in models.values()])
                yield [
                    Candidate(count, shape, [fit], anchored=effort is EVALUATE)
                    for shape, fit in zip(models, fits, strict=True)
                ]
        for shape in fallback:
            model = track.begin(target.count, shape, Start(soften(target.labels, target.count)))
            yield [Candidate(target.count, shape, [track.climb(model, EVALUATE)], anchored=True)]

    def _split(self, target: _Target, pieces: int) -> tuple[Ints, Ints]:
        """Each row's component, after k-means within each cluster; and each component's cluster."""
        components, clusters = np.zeros_like(target.labels), list[int]()
        for cluster in range(target.count):
            rows = np.flatnonzero(target.labels == cluster)
            count = max(1, min(pieces, len(rows) // _FEWEST_ROWS))
            parts: Ints = np.zeros(len(rows), dtype=np.intp)
            if count > 1:
                cloud = Cloud.of(self.points[rows], target.row_weights[rows])
                parts = cloud.group(cloud.spread_rows(count, np.random.default_rng(0)))[0]
            parts = np.unique(parts, return_inverse=True)[1]
            components[rows] = len(clusters) + parts
            clusters += [cluster] * (parts.max() + 1)
        return components, np.array(clusters)
