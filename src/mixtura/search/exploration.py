"""Which candidates enter the race, from which starts, and for how many iterations.

For each count, many starts get a short run under a few scouting structures, and the best go on.
The other structures start from where those ended. At last the leaders get every start that
their neighbours suggest, and run to convergence.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from mixtura.compute import progress
from mixtura.engine.algorithms import Budget
from mixtura.families.structure import EEE, VVI, VVV
from mixtura.search.candidates import Candidate
from mixtura.search.fitter import Start
from mixtura.search.proposals import Proposals
from mixtura.search.race import GLANCE, Race
from mixtura.search.shapes import Shape
from mixtura.table.spelling import plural

#: To compare starts, to compare candidates, and to tell whether two runs end alike.
SHORT, _MEDIUM, _LONG = Budget(10, 1e-4), Budget(80, 5e-5), Budget(60, 2e-6)
#: The first two again, where only a partition has to settle.
_ROUGH = Budget(5, 3e-4), Budget(20, 3e-4)
#: With more items than this, each row's class is all but certain.
_FEW_ITEMS = 20
_SCOUTS = (VVI, EEE, VVV)
#: Starts for a count, for one that is clearly too large, and for the only count asked for.
_STARTS, _FEW_STARTS, _MANY_STARTS = 14, 5, 28
#: The first starts are one of each main kind, and every scout gets them.
_SHARED_STARTS = 3
#: Work in a sweep up to which a candidate gets its full number of starts.
_CHEAP = 3e7
#: An open search tries so many components beyond the best number.
_BEYOND = 3
#: The most classes for which the neighbouring counts get a second round of starts.
_PRINTED = 5
#: The margin of BIC that Kass and Raftery (1995) call very strong evidence.
CLEARLY = 10

type _Lags = list[dict[Shape | None, float]]


class Exploration:
    def __init__(self, race: Race, counts: Sequence[int]) -> None:
        self.race, self.fitter, self.counts = race, race.fitter, list(counts)
        self.search = race.fitter.spec.search
        self.proposals = Proposals(race.sample, race.fitter)
        #: How far behind the leader a candidate may be, after a short run, and still catch up.
        self.window = 30 + 0.1 * race.fitter.data.total_weight
        #: An open search goes by partitions, which settle long before the likelihood does, and
        #: hears many. Latent classes of a few items overlap, and settle only with it.
        items = self.fitter.dimension < 2 and len(self.fitter.columns) <= _FEW_ITEMS
        prepared = self.fitter.prepared
        self._rough = len(counts) > 1 if prepared.regresses else prepared.robust and not items
        self._short, self._medium = _ROUGH if self._rough else (SHORT, _MEDIUM)

    def run(self) -> None:
        asked, counts = self.search.counts or (), self.counts
        # The counts of a wave share their sweeps, so they cost little more than one does.
        for wave in self.fitter.batches(counts, (_SHARED_STARTS * count for count in counts)):
            if self._rough and wave[0] > _BEYOND + self._peak():
                wave = [count for count in wave if count in asked]
            if wave:
                done = counts.index(wave[0]) / (len(counts) + 1)
                progress.report(f"Trying {plural(wave[-1], 'cluster')}", done)
                self._try(wave)
        progress.report("Converging the best candidates", len(counts) / (len(counts) + 1))
        if not self._rough:
            self.race.pursue(self._polish, self.window / 2)
        elif self.fitter.prepared.regresses:
            self._descend()
        peak = self.race.leader("bic").count
        if not (self.fitter.dimension or self._rough) and peak <= _PRINTED:
            # Papers print the counts around the best, so those must be at their maxima too.
            for count in (k for k in self.counts if 1 < k <= peak + 2 and k != peak):
                self._polish(self.race.ranked("bic", count)[0])

    def follow(self, earlier: Race, most: int) -> None:
        """In place of `run`, after a race with other families: each count up to `most` that is new
        here starts from its best fit there, and once afresh."""
        race, starts = self.race, dict[Candidate, list[Start]]()
        tried = {candidate.count for candidate in race.entrants()}
        leaders = {c.count: c for c in reversed(earlier.ranked("bic")) if c.count <= most}
        if not (new := [leader for leader in leaders.values() if leader.count not in tried]):
            return
        for leader in new:
            guide = Start(np.nan_to_num(earlier.fitter.posterior(leader.fit.model).memberships))
            candidate = race.entry(leader.count, self.fitter.shapes(leader.count)[0])
            starts[candidate] = [guide, *self.proposals.fresh(leader.count, 1)]
        race.launch(starts, self._short)
        race.advance_all(dict.fromkeys(starts, (1, self._medium)))
        self._converge(self._promising(starts), 1)
        self._descend()

    def _descend(self) -> None:
        """Spare components can find groups that the starts missed at their own count. So dissolve
        the leader's, one at a time, for as long as that gives a new leader."""
        race, leader = self.race, None
        while leader is not (leader := race.leader("bic")):
            if leader.count > 2 and leader.count - 1 in self.counts:
                below = race.entry(leader.count - 1, leader.shape)
                race.launch({below: self.proposals.removals(leader.fit, 3)}, self._short)
                race.advance(below, 1, self._medium)
                self._converge([below], 1)

    def _peak(self) -> int:
        """The most components that any shape has at its best."""
        best = {candidate.shape: candidate.count for candidate in self.race.ranked("bic")[::-1]}
        return max(best.values(), default=1)

    def extend(self, count: int) -> None:
        """Try a count beyond those planned."""
        progress.report(f"Trying {plural(count, 'cluster')}", 0.9)
        self.counts = sorted([*self.counts, count])
        self._try([count])

    def settle_starts(self, winner: Candidate) -> None:
        """Take the winner's runs far enough to tell how many reach its best fit."""
        self.race.advance(winner, self._affordable(winner.count, len(winner.runs)), _LONG)
        self._converge([winner], 1)

    def _converge(self, candidates: Iterable[Candidate], n_runs: int) -> None:
        """Take so many runs of each to convergence. Factor models stop sooner: they can creep for
        thousands of steps towards a column with no noise."""
        loosely = self._rough or self.fitter.converges_slowly
        fully = Budget(None, self.search.budget.tol or Budget.tol)
        self.race.advance_all(
            {
                c: (n_runs, _LONG if loosely or c.shape.structure.factors else fully)
                for c in candidates
            }
        )

    def _promising(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        gaps = [self.race.gaps(name) for name in {"bic", self.race.criterion}]
        return [c for c in candidates if any(gap(c) < self.window for gap in gaps)]

    def _lags(self, count: int) -> _Lags:
        """How far BIC was behind at the last two counts, for each shape and for the best. ICL is
        no guide here: it can recover once every group has its cluster."""
        if not (last := [k for k in self.counts if 1 < k < count][-2:]):
            return []
        lags, behind = [], self.race.gaps("bic")
        for ranked in (self.race.ranked("bic", earlier) for earlier in last):
            by_shape: dict[Shape | None, float] = {c.shape: behind(c) for c in ranked}
            lags.append(by_shape | {None: behind(ranked[0]) if ranked else np.inf})
        return lags

    def _shapes(self, count: int, lags: _Lags) -> list[Shape]:
        every = self.fitter.shapes(count)
        if self.fitter.prepared.robust or not self.fitter.spec.model.automatic:
            # A shape that is far behind in likelihood may still have the right partition.
            return [s for s in every if not (s.trait and _fading(lags, s, self.window))]
        # VVI always scouts, and so does EEE where it is cheap.
        steady = _SCOUTS[: 2 if self.fitter.work(count) < _CHEAP else 1]
        kept = [
            s
            for s in every
            if (s.structure in steady and not s.trait) or not _fading(lags, s, self.window)
        ]
        return kept or every[:1]

    def _affordable(self, count: int, usual: int) -> int:
        scaled = round(usual * min(1, _CHEAP / self.fitter.work(count)))
        return self.search.n_init or max(min(usual, 4), scaled)

    def _try(self, counts: list[int]) -> None:
        race, lags = self.race, self._lags(counts[0])
        too_many = _fading(lags, None, CLEARLY)
        shapes = {count: self._shapes(count, lags) for count in counts}
        scouts = {
            count: [race.entry(count, s) for s in _scouts([s for s in every if not s.trait])]
            for count, every in shapes.items()
        }
        fresh = self._scout(scouts, too_many)
        everyone = [*candidates for candidates in scouts.values()]
        hopeful, plans = self._promising(everyone), {}
        for candidate in everyone:
            n_runs = 1 if self._rough else 2 if len(shapes[candidate.count]) > 1 else 4
            behind = 1, self._short if too_many else self._medium
            plans[candidate] = (n_runs, self._medium) if candidate in hopeful else behind
        race.advance_all(plans)
        self._converge([c for c in hopeful if len(shapes[c.count]) == 1], 1)
        followers: dict[Candidate, list[Start]] = {}
        for count, every in shapes.items():
            if traited := [shape for shape in every if shape.trait]:
                self._try_a_trait(count, traited, fresh[count])
            # The other shapes start from where the best scouts ended.
            if others := [s for s in every if (count, s) not in race.candidates and not s.trait]:
                guides = self.proposals.posteriors(race.ranked("bic", count)[: too_many or None])
                guides = guides or fresh[count][:1]
                followers |= {race.entry(count, shape): guides for shape in others}
        race.launch(followers, GLANCE)
        race.advance_all(dict.fromkeys(self._promising(followers), (1, self._medium)))

    def _scout(self, scouts: dict[int, list[Candidate]], too_many: bool) -> dict[int, list[Start]]:
        """Short runs from fresh starts, and then from splits of the best fits with a component
        fewer. Returns the starts that all of a count's scouts shared."""
        few, shared = too_many or self._rough, self.search.n_init or _SHARED_STARTS - self._rough
        usual = _FEW_STARTS if few else _STARTS if len(self.counts) > 1 else _MANY_STARTS
        usual = shared if too_many and self._rough else usual
        fresh = {k: self.proposals.fresh(k, self._affordable(k, usual)) for k in scouts}
        self.race.launch(_dealt(scouts, fresh, shared), self._short)
        splits = {
            k: self.proposals.splits(
                below.fit, 2 if too_many else self._affordable(k, 3 if few else 8)
            )
            for k in scouts
            for below in self.race.ranked("bic", k - 1)[:1]
        }
        self.race.launch(_dealt(scouts, splits, 0), self._short)
        return {count: starts[:shared] for count, starts in fresh.items()}

    def _try_a_trait(self, count: int, shapes: list[Shape], fresh: list[Start]) -> None:
        """Fit the shapes that have a trait. Fits without one tend to split the rows along it, so
        fresh starts are tried too."""
        race = self.race
        starts = self.proposals.posteriors(race.ranked("bic", count)[:1]) + fresh[1:]
        if below := race.candidates.get((count - 1, shapes[0])):
            starts += self.proposals.splits(below.fit, 2)
        for candidate in (race.entry(count, shape) for shape in shapes):
            race.launch({candidate: starts}, GLANCE)
            race.advance(candidate, 1, self._medium)
            starts = self.proposals.posteriors([candidate]) or starts

    def _polish(self, candidate: Candidate) -> None:
        race, count, proposals = self.race, candidate.count, self.proposals
        below = race.candidates.get((count - 1, candidate.shape))
        if count > 1 and proposals.free:
            starts = proposals.fresh(count, self._affordable(count, _STARTS), again=True)
            rivals = [rival for rival in race.ranked("bic", count) if rival is not candidate]
            starts += proposals.posteriors(rivals[:4])
            for above in race.ranked("bic", count + 1)[:1]:
                starts += proposals.removals(above.fit, self._affordable(count, 8))
            starts += proposals.splits(below.fit, self._affordable(count, 8)) if below else []
            race.launch({candidate: starts}, SHORT)
        race.advance(candidate, self._affordable(count, 8), _MEDIUM)
        self._converge([candidate], 2)
        # A good fit may have been found only now, with a cluster too many.
        if count > 2 and below:
            race.launch({below: proposals.removals(candidate.fit, 3)}, SHORT)
            race.advance(below, 1, _MEDIUM)


def _dealt(
    scouts: dict[int, list[Candidate]], starts: dict[int, list[Start]], shared: int
) -> dict[Candidate, list[Start]]:
    """Every scout of a count gets its first `shared` starts. The others are dealt out in turn."""
    return {
        candidate: some[:shared] + some[shared + turn :: len(scouts[count])]
        for count, some in starts.items()
        for turn, candidate in enumerate(scouts[count])
    }


def _fading(lags: _Lags, shape: Shape | None, margin: float) -> bool:
    """Whether the shape, or for None the best one, fell further behind at both counts."""
    gaps = [by_shape.get(shape, np.inf) for by_shape in lags]
    return len(gaps) == 2 and gaps[1] >= gaps[0] > margin


def _scouts(shapes: list[Shape]) -> list[Shape]:
    """The first shape of each scouting structure. Factors stand in where full matrices cannot."""
    firsts = {shape.structure: shape for shape in reversed(shapes)}
    wanted = [*_SCOUTS, *(shape.structure for shape in shapes if shape.structure.factors)]
    scouts = [firsts[structure] for structure in dict.fromkeys(wanted) if structure in firsts][
        : len(_SCOUTS)
    ]
    return scouts if len(scouts) > 1 and len(shapes) > len(_SCOUTS) else shapes
