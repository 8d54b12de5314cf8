"""The heats: which candidates enter the race, from which starts, and for how many iterations.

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
from mixtura.search.proposals import Proposals
from mixtura.search.race import GLANCE, Race
from mixtura.search.shapes import Shape
from mixtura.search.track import Start
from mixtura.table.spelling import plural

#: To compare starts, to compare candidates, and to tell whether two runs end alike.
SHORT, _MEDIUM, _LONG = Budget(10, 1e-4), Budget(80, 5e-5), Budget(60, 2e-6)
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

_Lags = list[dict[Shape | None, float]]


class Exploration:
    def __init__(self, race: Race, counts: Sequence[int]) -> None:
        self.race, self.track, self.counts = race, race.track, list(counts)
        self.search = race.track.spec.search
        self.proposals = Proposals(race.sample, race.track)
        #: How far behind the leader a candidate may be, after a short run, and still catch up.
        self.window = 30 + 0.1 * race.track.data.total_weight
        #: An open search goes by partitions, which settle long before the likelihood does, and
        #: hears many. Latent classes have no other shapes to fall back on.
        self._rough = self.track.prepared.forgiving and self.track.dimension > 1

    def run(self) -> None:
        steps, asked = len(self.counts) + 1, self.search.counts or ()
        for done, count in enumerate(self.counts):
            if self._rough and count not in asked and count > _BEYOND + self._peak():
                continue
            progress.report(f"Trying {plural(count, 'cluster')}", done / steps)
            self._try(count)
        progress.report("Converging the best candidates", 1 - 1 / steps)
        if not self._rough:
            self.race.pursue(self._polish, self.window / 2)
        peak = self.race.leader("bic").count
        if not self.track.dimension and peak <= _PRINTED:
            # Papers print the counts around the best, so those must be at their maxima too.
            for count in (each for each in self.counts if 1 < each <= peak + 2 and each != peak):
                self._polish(self.race.ranked("bic", count)[0])

    def _peak(self) -> int:
        """The most components that any shape has at its best."""
        best = {candidate.shape: candidate.count for candidate in self.race.ranked("bic")[::-1]}
        return max(best.values(), default=1)

    def extend(self, count: int) -> None:
        """Try a count beyond those planned."""
        progress.report(f"Trying {plural(count, 'cluster')}", 0.9)
        self.counts = sorted([*self.counts, count])
        self._try(count)

    def settle_starts(self, winner: Candidate) -> None:
        """Take its runs far enough to tell how many reach its best fit."""
        self.race.advance(winner, self._affordable(winner.count, len(winner.runs)), _LONG)
        self._converge(winner, 1)

    def _converge(self, candidate: Candidate, n_runs: int) -> None:
        """Factors creep for thousands of steps towards a column with no noise, which only the
        winner needs."""
        fully = Budget(None, self.search.budget.tol or Budget.tol)
        rough = self._rough or candidate.shape.structure.factors
        self.race.advance(candidate, n_runs, _LONG if rough else fully)

    def _promising(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        gaps = [self.race.gaps(each) for each in {"bic", self.race.criterion}]
        return [each for each in candidates if any(gap(each) < self.window for gap in gaps)]

    def _lags(self, count: int) -> _Lags:
        """How far BIC was behind at the last two counts, for each shape and for the best. ICL is
        no guide here: it can recover once every group has its cluster."""
        if not (last := [each for each in self.counts if 1 < each < count][-2:]):
            return []
        lags, behind = [], self.race.gaps("bic")
        for ranked in (self.race.ranked("bic", earlier) for earlier in last):
            own: dict[Shape | None, float] = {each.shape: behind(each) for each in ranked}
            lags.append(own | {None: behind(ranked[0]) if ranked else np.inf})
        return lags

    def _shapes(self, count: int, lags: _Lags) -> list[Shape]:
        every = self.track.shapes(count)
        if self.track.prepared.forgiving or not self.track.spec.model.automatic:
            # A shape that is far behind in likelihood may still have the right partition.
            return [s for s in every if not (s.trait and _fading(lags, s, self.window))]
        # VVI always scouts, and so does EEE where it is cheap.
        steady = _SCOUTS[: 2 if self.track.work(count) < _CHEAP else 1]
        kept = [
            s
            for s in every
            if (s.structure in steady and not s.trait) or not _fading(lags, s, self.window)
        ]
        return kept or every[:1]

    def _affordable(self, count: int, usual: int) -> int:
        scaled = round(usual * min(1, _CHEAP / self.track.work(count)))
        return self.search.n_init or max(min(usual, 4), scaled)

    def _try(self, count: int) -> None:
        race, lags = self.race, self._lags(count)
        every, too_many = self._shapes(count, lags), _fading(lags, None, CLEARLY)
        scouts = _scouts([each for each in every if not each.trait])
        few = too_many or self._rough
        usual = _FEW_STARTS if few else _STARTS if len(self.counts) > 1 else _MANY_STARTS
        shared = self.search.n_init or _SHARED_STARTS - self._rough
        usual = shared if too_many and self._rough else usual
        starts = self.proposals.fresh(count, self._affordable(count, usual))
        for below in race.ranked("bic", count - 1)[:1]:
            starts += self.proposals.splits(
                below.fit, 2 if too_many else self._affordable(count, 3 if few else 8)
            )
        entries = {
            race.entry(count, shape): starts[:shared] + starts[shared + turn :: len(scouts)]
            for turn, shape in enumerate(scouts)
        }
        race.launch(entries, SHORT)
        hopeful, plans = (
            self._promising(entries),
            dict.fromkeys(entries, (1, SHORT if too_many else _MEDIUM)),
        )
        n_runs = 1 if self._rough else 2 if len(every) > 1 else 4
        race.advance_all(plans | dict.fromkeys(hopeful, (n_runs, _MEDIUM)))
        for candidate in hopeful if len(every) == 1 else ():
            self._converge(candidate, 1)
        if traited := [each for each in every if each.trait]:
            self._try_a_trait(count, traited, starts[:shared])
        if others := [each for each in every if each not in scouts and not each.trait]:
            self._follow(count, others, 1 if too_many else None)

    def _follow(self, count: int, shapes: list[Shape], n_guides: int | None) -> None:
        """Start other shapes from where the best scouts ended."""
        race = self.race
        guides = self.proposals.posteriors(race.ranked("bic", count)[:n_guides])
        guides = guides or self.proposals.fresh(count, 1)
        followers = [race.entry(count, each) for each in shapes]
        race.launch(dict.fromkeys(followers, guides), GLANCE)
        race.advance_all(dict.fromkeys(self._promising(followers), (1, _MEDIUM)))

    def _try_a_trait(self, count: int, shapes: list[Shape], fresh: list[Start]) -> None:
        """Without it the first splits follow the trait, so those fits are not the only starts."""
        race = self.race
        starts = self.proposals.posteriors(race.ranked("bic", count)[:1]) + fresh[1:]
        if below := race.candidates.get((count - 1, shapes[0])):
            starts += self.proposals.splits(below.fit, 2)
        for each in (race.entry(count, shape) for shape in shapes):
            race.launch({each: starts}, GLANCE)
            race.advance(each, 1, _MEDIUM)
            starts = self.proposals.posteriors([each]) or starts

    def _polish(self, candidate: Candidate) -> None:
        race, count, proposals = self.race, candidate.count, self.proposals
        below = race.candidates.get((count - 1, candidate.shape))
        if count > 1 and proposals.free:
            starts = proposals.fresh(count, self._affordable(count, _STARTS), again=True)
            rivals = [each for each in race.ranked("bic", count) if each is not candidate]
            starts += proposals.posteriors(rivals[:4])
            for above in race.ranked("bic", count + 1)[:1]:
                starts += proposals.removals(above.fit, self._affordable(count, 8))
            starts += proposals.splits(below.fit, self._affordable(count, 8)) if below else []
            race.launch({candidate: starts}, SHORT)
        race.advance(candidate, self._affordable(count, 8), _MEDIUM)
        self._converge(candidate, 2)
        # A good fit may have been found only now, with a cluster too many.
        if count > 2 and below:
            race.launch({below: proposals.removals(candidate.fit, 3)}, SHORT)
            race.advance(below, 1, _MEDIUM)


def _fading(lags: _Lags, shape: Shape | None, margin: float) -> bool:
    """Whether it fell ever further behind."""
    gaps = [each.get(shape, np.inf) for each in lags]
    return len(gaps) == 2 and gaps[1] >= gaps[0] > margin


def _scouts(shapes: list[Shape]) -> list[Shape]:
    """The first shape of each scouting structure. Factors stand in where full matrices cannot."""
    firsts = {shape.structure: shape for shape in reversed(shapes)}
    wanted = [*_SCOUTS, *(each.structure for each in shapes if each.structure.factors)]
    scouts = [firsts[each] for each in dict.fromkeys(wanted) if each in firsts][: len(_SCOUTS)]
    return scouts if len(scouts) > 1 and len(shapes) > len(_SCOUTS) else shapes
