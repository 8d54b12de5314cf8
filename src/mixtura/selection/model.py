"""A mixture of the user's own columns that predicts a chosen partition.

EM from that partition gives the best model if it stays there. But it may walk away, towards a
better density with other clusters. So each model is judged by what it predicts.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute import progress
from mixtura.engine.algorithms import Budget, Fit, Run
from mixtura.engine.cloud import Cloud
from mixtura.families.structure import EEI
from mixtura.search.agreement import rand_indices
from mixtura.search.candidates import Candidate
from mixtura.search.exploration import CLEARLY, SHORT
from mixtura.search.fitter import Fitter, Start
from mixtura.search.pool import Pool
from mixtura.search.race import EVALUATE, Race
from mixtura.search.shapes import Shape, shared_factors
from mixtura.search.starts import soften
from mixtura.search.trial import Trial
from mixtura.selection.decision import TIE, Decision

#: The components to a cluster that are tried in turn, while each keeps enough rows.
_SPLITS, _FEWEST_ROWS = (1, 2, 4, 8), 15
#: The weightiest candidates, which stand for all in an expected index.
_JUDGES = 20
#: By then it shows whether EM stays.
_SETTLE = Budget(100, 1e-5)
#: EM first moves so many of the shapes, those that fit the partition itself best.
_FAVOURITES = 3
#: An open count keeps a model at each count up to this, and beside its own.
_ALTERNATIVES = 9
#: Among many clusters, the share of the rows that EM must leave where they were.
_STAYING = 0.85
#: Once a shape predicts so much of a partition, a richer one is not worth its time.
_NEARLY_ALL = 0.985
#: What a trait behind the items must gain in BIC: twice very strong evidence.
_TRAIT_MARGIN = 2 * CLEARLY


def models_for(trial: Trial, pool: Pool, decision: Decision, search: Race | None) -> Race:
    """A race whose finalists are the models at each count, and whose winner is the chosen one.
    The `search` is that among mixtures of the columns."""
    progress.report("Fitting the chosen clusters", 0.9)
    count, asked = decision.n_clusters, trial.prepared.spec.search.counts
    if search and not trial.prepared.robust:
        return _as_named(search, count, asked)
    targets = {k: _Target(pool, *best) for k, best in decision.best.items()}
    targets[1] = _Target(pool, -1, np.zeros(0))
    columns = trial.likeliest_families
    if count > 1 or trial.wide:
        columns = trial.families_given(targets[count].memberships)
    fitter = trial.fitter(columns)
    race = search if search and search.fitter is fitter else Race(fitter, trial.sample)
    modeller = _Modeller(race, pool.views["scaled"].points, trial.anchors)
    finalists = {count: modeller.best(targets[count], fitter.shapes(count, final=True))}
    wanted = {*(asked or (*range(1, _ALTERNATIVES + 1), count - 1, count + 1))} - {count}
    shape = finalists[count].shape if count > 1 else fitter.shapes(2, final=True)[:2][-1]
    finalists |= modeller.alternatives([targets[k] for k in sorted(wanted & targets.keys())], shape)
    race.appoint(finalists, count)
    return race


def models_of_many(
    trial: Trial, partitions: Sequence[Ints], count: int, compact: bool = False
) -> Race:
    """A race whose finalists have a component for each cluster of the fine partitions, and whose
    winner is that of about the `count`. They may be `compact` groups, and not cuts of a graph."""
    progress.report("Fitting the chosen clusters", 0.9)
    by_count = {int(labels.max()) + 1: labels for labels in partitions}
    count = min(by_count, key=lambda other: abs(other - count))
    memberships = np.where(by_count[count] < 0, 1 / count, soften(by_count[count], count))
    columns = trial.plainest if trial.wide else trial.families_given(memberships)
    race = Race(fitter := trial.fitter(columns), trial.sample)
    plain = Shape(EEI, math.inf if fitter.spec.model.tails == "normal" else fitter.freedom)
    shapes = [plain] if trial.wide else fitter.shapes(count, factors=False)
    for k, labels in {count: by_count[count], **by_count}.items():
        for shape in () if trial.anchors else shapes:
            fit = fitter.run(fitter.begin(k, shape, Start(labels)), SHORT)
            # Where there are fewer groups than clusters, EM piles the components on each other.
            if not fit.collapsed and _share_unmoved(fitter, fit, labels) > _STAYING:
                race.candidates[k, shape] = Candidate(k, shape, [fit])
        if not race.ranked("bic", k):
            # Shared factors predict no more of a graph's cuts than plain variances do.
            richer = shared_factors(fitter.dimension) if compact and trial.anchors else []
            anchored = _anchored(fitter, labels, [plain, *richer])
            race.candidates[k, anchored.shape] = anchored
        # The other counts try only the shape that suits the chosen one.
        shapes = [race.ranked("bic", count)[0].shape]
    race.appoint({k: race.ranked("bic", k)[0] for k in by_count}, count)
    return race


def _anchored(fitter: Fitter, labels: Ints, shapes: Sequence[Shape]) -> Candidate:
    """Fitted to the partition itself: the first shape that predicts it well, or the last."""
    count = int(labels.max()) + 1
    for shape in shapes:
        fit = fitter.run(fitter.begin(count, shape, Start(labels)), EVALUATE)
        if shape is shapes[-1] or _share_unmoved(fitter, fit, labels) > _NEARLY_ALL:
            break
    return Candidate(count, shape, [fit], anchored=True)


def _share_unmoved(fitter: Fitter, fit: Fit, labels: Ints) -> float:
    """The share of the labelled rows that the fit leaves in their clusters; 0 if it empties one."""
    predicted, given = fitter.labels(fit.model)[labels >= 0], labels[labels >= 0]
    return float(np.mean(predicted == given)) * (len(np.unique(predicted)) == given.max() + 1)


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

    @property
    def memberships(self) -> Floats:
        return soften(self.labels, self.count)

    def losses(self, predictions: Sequence[Ints]) -> Floats:
        """How far each prediction falls short of the partition, in expected adjusted Rand index."""
        if self.count == 1 or not predictions:
            return np.zeros(len(predictions))
        judged = [self.labels, *predictions]
        indices = rand_indices(judged + self.judges, self.row_weights, len(judged))
        expected = indices[:, len(judged) :] @ self.weights / self.weights.sum()
        lacking = np.array([len(np.unique(labels)) < self.count for labels in predictions])
        return expected[0] - expected[1:] + lacking


class _Modeller:
    def __init__(self, race: Race, points: Floats, anchors: bool) -> None:
        self.race, self.fitter, self.points, self.anchors = race, race.fitter, points, anchors
        #: What each candidate's predictions lose.
        self.losses: dict[Candidate, float] = {}

    def best(self, target: _Target, shapes: Sequence[Shape]) -> Candidate:
        """The model of lowest BIC among the first that predict well, or else the best predictor."""
        tried: list[Candidate] = []
        for candidates in self._attempts(target, shapes):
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
        self._enter(c for c in tried if c is winner or c.count == target.count)
        return winner

    def alternatives(self, targets: Sequence[_Target], shape: Shape) -> dict[int, Candidate]:
        """For each partition, the first of these that predicts it well, or else the best: EM's fit
        of the shape; the shape fitted to the partition itself; and one that suits any cluster."""
        fitter, best = self.fitter, dict[int, Candidate]()
        steps = [(shape, SHORT), (shape, EVALUATE), (Shape(EEI), EVALUATE)]
        for kind, budget in steps[self.anchors : 2 + bool(fitter.dimension)]:
            runs = [fitter.plan(t.count, kind, Start(t.memberships), budget) for t in targets]
            for target, fit in zip(targets, fitter.run_all(runs), strict=True):
                anchored = budget is EVALUATE and target.count > 1
                found = self._judged(
                    target, [Candidate(target.count, kind, [fit], anchored=anchored)]
                )
                best[target.count] = min(
                    best.get(target.count, found[0]), found[0], key=self.losses.__getitem__
                )
            targets = [target for target in targets if self.losses[best[target.count]] > TIE]
        self._enter(best.values())
        return best

    def _enter(self, candidates: Iterable[Candidate]) -> None:
        for candidate in candidates:
            self.race.candidates.setdefault((candidate.count, candidate.shape), candidate)

    def _judged(self, target: _Target, candidates: list[Candidate]) -> list[Candidate]:
        losses = target.losses([self.fitter.labels(c.fit.model) for c in candidates])
        collapsed = [candidate.fit.collapsed for candidate in candidates]
        self.losses |= dict(zip(candidates, (losses + np.array(collapsed)).tolist(), strict=True))
        return candidates

    def _stays(self, target: _Target, candidate: Candidate) -> bool:
        """Take the candidate to its maximum, unless that spoils its predictions; say which."""
        settled = replace(candidate, runs=[self.fitter.resume(candidate.fit, _SETTLE)])
        if stays := self.losses[self._judged(target, [settled])[0]] <= TIE:
            candidate.runs = settled.runs
        return stays

    def _attempts(self, target: _Target, shapes: Sequence[Shape]) -> Iterator[list[Candidate]]:
        """For each number of components: those that EM has moved, then those that it has not."""
        fitter, earlier = self.fitter, 0
        for split in _SPLITS:
            components, clusters = self._split(target, split)
            if (count := len(clusters)) == earlier:
                return
            start, earlier = Start(soften(components, count)), count
            models = {
                shape: replace(fitter.begin(count, shape, start), clusters=clusters)
                for shape in (
                    shapes if split == 1 else fitter.shapes(count, final=True)[1::2] or shapes
                )
            }
            fits = fitter.run_all([Run(model, EVALUATE) for model in models.values()])
            anchored = [
                Candidate(count, shape, [fit], anchored=True)
                for shape, fit in zip(models, fits, strict=True)
            ]
            anchored.sort(key=lambda candidate: candidate.rank("bic"))
            for some in (
                ()
                if self.anchors and count > 1
                else (anchored[:_FAVOURITES], anchored[_FAVOURITES:])
            ):
                fits = fitter.run_all([Run(candidate.fit.model, SHORT) for candidate in some])
                yield [Candidate(count, c.shape, [fit]) for c, fit in zip(some, fits, strict=True)]
            yield anchored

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
