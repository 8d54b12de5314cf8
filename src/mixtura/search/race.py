"""The race: give candidates a budget, drop those behind, raise the budget. Iterations rise first,
and then rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from mixtura.columns.outliers import specks
from mixtura.compute import progress
from mixtura.engine.algorithms import Budget, Fit, Run, climber, run
from mixtura.engine.logit import Design, Logit
from mixtura.engine.observations import DIGEST_ROWS, Observations
from mixtura.errors import InputError
from mixtura.findings import Option
from mixtura.search.agreement import rand_indices
from mixtura.search.candidates import Candidate
from mixtura.search.fitter import Fitter, Start
from mixtura.search.shapes import Shape
from mixtura.search.shares import enlarged, smallest_cluster

#: Enough iterations to compare structures from one start, and leaders on more rows.
GLANCE, _STRIDE = Budget(3, 1e-4), Budget(25, 2e-5)
#: For the other counts, in the table of fits. Gaussians creep on for long and gain little.
_FULLY, _ROUGHLY = Budget(1000, 1e-8), Budget(30, 1e-5)
#: The last digits get the steps that a fit needs unless it is heading for a boundary, within the
#: multiplications of about a second.
_LAST_STEPS, _LAST_WORK = 40, 4e10
#: To bring a fit from rows with filled holes to the rows themselves.
_ONE_STEP = Budget(1, 1e-4)
#: No iteration, but the log-likelihood of the model as it is.
EVALUATE = Budget(0, 1.0)
_LEADERS = 3
#: A log-likelihood that is no more than this behind is no clear loss (Kass and Raftery, 1995).
_AS_GOOD = 5
#: A candidate goes on to a sample, or to a large table, if it is among so many best.
_BROAD, _NARROW = 10, 2


class Outcome(NamedTuple):
    winner: Candidate
    #: The best for each number of clusters, the winner among them.
    finalists: list[Candidate]
    entrants: list[Candidate]
    #: Under `criterion="auto"`, the record of the decision.
    choice: dict[str, Any] | None = None
    #: The least adjusted Rand index between the winner and another start that fits about as well.
    agreement: float = 1.0


class Race:
    def __init__(self, fitter: Fitter, sample: Observations) -> None:
        """The race begins on a `sample` of the rows, which may be all of them."""
        self.fitter, self.sample, self.prepared = fitter, sample, fitter.prepared
        self.criterion = fitter.prepared.criterion
        self.candidates: dict[tuple[int, Shape], Candidate] = {}
        #: After a choice by evidence: the candidate for each number of clusters, and the winner.
        self._finalists: dict[int, Candidate] = {}
        self._elected: Candidate | None = None

    def ranked(self, criterion: str, count: int | None = None) -> list[Candidate]:
        among = (c for c in self.candidates.values() if count in (None, c.count))
        return sorted(among, key=lambda candidate: candidate.rank(criterion))

    def leader(self, criterion: str | None = None) -> Candidate:
        name = criterion or self.criterion
        return min(self.candidates.values(), key=lambda candidate: candidate.rank(name))

    def mark_tiny(self) -> None:
        """Where the count is searched, only groups count: no cluster of a few rows. Nor does any
        count that is below the least share."""
        searched = self.prepared.sets_aside and len(self.prepared.counts) > 1
        least = self.fitter.spec.search.min_share
        for candidate in self.candidates.values() if searched or least else ():
            fit = candidate.fit
            small = fit.sizes.min() < least * fit.total_weight
            candidate.tiny = bool(small or (searched and specks(fit).any()))

    def winner(self) -> Candidate:
        if self._elected:
            return self._elected
        self.mark_tiny()
        return self.leader()

    def appoint(self, finalists: dict[int, Candidate], count: int) -> None:
        self._finalists, self._elected = finalists, finalists[count]

    def finalists(self) -> list[Candidate]:
        """The best sound candidate for each number of clusters, and the winner in any case."""
        winner = self.winner()
        best = self._finalists or {c.count: c for c in reversed(self.ranked(self.criterion))}
        sound = (c for c in best.values() if not (c.dropped or c.fit.collapsed or c.tiny))
        return list({c.fit.model.n_clusters: c for c in (*sound, winner)}.values())

    def entrants(self) -> list[Candidate]:
        return list(dict.fromkeys([*self.candidates.values(), *self._finalists.values()]))

    def gaps(self, criterion: str) -> Callable[[Candidate], float]:
        """How far a candidate is behind the present leader."""
        lead = self.leader(criterion).fit.criterion(criterion)
        return lambda c: (
            np.inf if c.dropped or c.fit.collapsed else c.fit.criterion(criterion) - lead
        )

    def entry(self, count: int, shape: Shape) -> Candidate:
        return self.candidates.setdefault((count, shape), Candidate(count, shape))

    def launch(self, starts: Mapping[Candidate, Sequence[Start]], effort: Budget) -> None:
        """Make short runs from each candidate's starts."""
        fitter, stages = self.fitter, dict[Fitter, list[tuple[Candidate, Start]]]()
        for candidate, start in _pairs(starts):
            stage = fitter.filled if candidate.shape.structure.correlated else fitter
            stages.setdefault(stage, []).append((candidate, start))
        for stage, entries in stages.items():
            fits = stage.run_all([stage.plan(c.count, c.shape, s, effort) for c, s in entries])
            if stage is not fitter:
                fits = fitter.run_all([Run(fit.model, _ONE_STEP) for fit in fits])
            _hand_out([candidate for candidate, _ in entries], fits)

    def advance(self, candidate: Candidate, n_runs: int, effort: Budget) -> None:
        self.advance_all({candidate: (n_runs, effort)})

    def advance_all(self, plans: Mapping[Candidate, tuple[int, Budget]]) -> None:
        """Continue so many of each one's best runs; if they collapse on the way, the next ones."""
        waiting = list(plans)
        for _ in range(3):
            going = _pairs(
                {candidate: candidate.withdraw(plans[candidate][0]) for candidate in waiting}
            )
            resumed = self.fitter.resume_all(
                [(fit, plans[candidate][1]) for candidate, fit in going]
            )
            _hand_out([candidate for candidate, _ in going], resumed)
            waiting = [candidate for candidate in waiting if candidate.fit not in resumed]
            if not waiting:
                return

    def pursue(self, work: Callable[[Candidate], None], margin: float) -> None:
        """Spend `work` on the leader and on those within a margin of it, whoever they become."""
        done: set[Candidate] = set()
        while True:
            first, *others = self.ranked(self.criterion)[:_LEADERS]
            behind = self.gaps(self.criterion)
            close = [first, *(c for c in others if behind(c) < margin)]
            if not (waiting := [c for c in close if c not in done]):
                return
            work(waiting[0])
            done.add(waiting[0])

    def agreement(self, winner: Candidate) -> float:
        """See `Outcome.agreement`. Only on the sample does a candidate keep all its runs."""
        merit = winner.fit.merit[1]
        rivals = [run for run in winner.runs[1:] if run.merit > (True, merit - _AS_GOOD)]
        if not rivals or winner.fit.total_weight != self.sample.total_weight:
            return 1.0
        labels = [self.fitter.labels(run.model) for run in (winner.fit, *rivals[-_LEADERS:])]
        return float(rand_indices(labels, self.sample.row_weights)[0].min())

    def move_to_all_rows(self) -> None:
        """A large table is reached by way of a larger sample."""
        prepared, columns = self.prepared, self.fitter.columns
        if prepared.kept.is_whole(self.sample) and not prepared.design:
            return
        large = prepared.kept.source.n_rows > 2 * DIGEST_ROWS
        if large and len(self.candidates) > 1:
            self._move(Fitter(prepared, prepared.kept.sample(DIGEST_ROWS), columns), _BROAD)
        self._move(Fitter(prepared, prepared.kept.source, columns), _NARROW if large else _BROAD)

    def _move(self, fitter: Fitter, breadth: int) -> None:
        """Promote the best candidates, those expected to be best there, and each count's best;
        after a choice by evidence, its finalists."""
        self.fitter, name, total = fitter, self.criterion, fitter.data.total_weight
        living = sorted((c for c in self.entrants() if not c.dropped), key=lambda c: c.rank(name))
        expected = sorted(living, key=lambda c: (c.fit.collapsed, c.fit.criterion(name, total)))
        best_at_count = {c.count: c for c in reversed(living)}.values()
        promoted = {*self._finalists.values()} or {
            *living[:breadth],
            *expected[:breadth],
            *best_at_count,
        }
        for done, candidate in enumerate(living):
            progress.report(f"Comparing candidates on {fitter.n_rows:,} rows", done / len(living))
            candidate.dropped = candidate not in promoted
            if not candidate.dropped:
                model, moves = candidate.fit.model, len(living) > 1 and not candidate.anchored
                # After a choice by evidence, the other counts have learnt enough from the digest.
                moves &= not (breadth == _NARROW and self._elected)
                candidate.continue_as(fitter.run(model, GLANCE if moves else EVALUATE))
                if moves and candidate.fit.collapsed and self.prepared.robust:
                    candidate.continue_as(fitter.run(model, EVALUATE))
                    candidate.anchored = True
        if self._elected and not self._elected.anchored:
            further = fitter.resume(self._elected.fit, _STRIDE)
            self._elected.continue_as(self._elected.fit if further.collapsed else further)
        elif len(living) > 1 and not self._elected:
            self.pursue(lambda candidate: self.advance(candidate, 1, _STRIDE), 30 + 0.005 * total)

    def finish(self, effort: Budget) -> None:
        """Take the winner to the end, and through the user's own algorithms."""
        search, finished = self.fitter.spec.search, set[Candidate]()
        progress.report("Converging", 0.95)
        while (chosen := self.winner()) not in finished and not chosen.anchored:
            finished.add(chosen)
            best = self._converged(chosen, effort)
            if search.algorithms != (climber(search.algorithms),):
                budget = replace(effort, accelerate=self.fitter.graph is None)
                fit = run(best.model, self.fitter.data, search.algorithms, budget, (search.seed,))
                # A chain that ends in a maximiser must not lose what the search had found.
                lost = search.algorithms[-1] != "sem" and fit.merit < best.merit
                best = (
                    replace(best, chain=fit.chain) if lost else replace(fit, tolerance=effort.tol)
                )
            # A chosen partition is worth more than a maximum at which a cluster has collapsed.
            chosen.anchored = bool(self._elected and best.collapsed and not chosen.fit.collapsed)
            chosen.continue_as(chosen.fit if self._elected and best.collapsed else best)
        fitter = self.fitter
        described = self.prepared.robust and (fitter.dimension > 1 or self.prepared.sparse)
        if fitter.graph is None and fitter.n_rows <= DIGEST_ROWS and not described:
            free = (c for c in self.finalists() if c is not chosen and not c.anchored)
            others = [candidate for candidate in free if fitter.light(candidate.count)]
            plans = [
                (c.fit, _ROUGHLY if fitter.dimension or self.prepared.regresses else _FULLY)
                for c in others
            ]
            for candidate, fit in zip(others, fitter.resume_all(plans), strict=True):
                candidate.continue_as(candidate.fit if fit.collapsed or self._passes(fit) else fit)

    def _converged(self, candidate: Candidate, effort: Budget) -> Fit:
        """Unless the user set a tolerance, a model that may creep for thousands of steps converges
        roughly. It then gets a few more steps for its last digits, if those are cheap."""
        prepared, fitter = self.prepared, self.fitter
        if effort.tol != Budget.tol or not (prepared.robust or fitter.converges_slowly):
            return fitter.resume(candidate.fit, effort)
        fit = fitter.resume(candidate.fit, replace(effort, tol=_ROUGHLY.tol))
        if prepared.sparse or candidate.shape.structure.factors:
            return fit
        steps = min(_LAST_STEPS, int(_LAST_WORK / fitter.work(fit.model.n_components)) + 1)
        further = fitter.resume(fit, Budget(steps, effort.tol))
        return replace(further, converged=fit.converged or further.converged)

    def add_covariates(self, design: Design, effort: Budget) -> None:
        """Fit each finalist again with the covariates. As is usual, they play no part in choosing
        the count."""
        progress.report("Fitting the covariates", 0.97)
        finalists, winner = self.finalists(), self.winner()
        for candidate in finalists:
            model = candidate.fit.model
            model = replace(model, prior=Logit.over(model.prior, design, model.clusters))
            # Beyond the groups of an open model, spare clusters drift for thousands of steps.
            rough = self.prepared.robust and candidate is not winner
            candidate.continue_as(self.fitter.run(model, _ROUGHLY if rough else effort))
        self.appoint({c.fit.model.n_clusters: c for c in finalists}, winner.fit.model.n_clusters)

    def keep_shares(self, least: float) -> None:
        """Enlarge the finalists' clusters that have less than the `least` share of all rows."""
        winner, data, kept = self.winner(), self.fitter.data, {}
        weight = least * self.prepared.kept.total_weight
        for candidate in self.finalists():
            model = candidate.fit.model
            candidate.tiny = smallest_cluster(model, data) < weight
            if candidate.tiny and model.n_clusters * least < 1:
                candidate.continue_as(self.fitter.run(enlarged(model, data, weight), EVALUATE))
                candidate.anchored = True
                candidate.tiny = smallest_cluster(candidate.fit.model, data) < weight
            kept[model.n_clusters] = candidate
        if winner.tiny:
            text = f" cannot be met by {winner.fit.model.n_clusters} clusters of these rows."
            raise InputError(Option("min_share", least), text, " Lower it, or ask for fewer.")
        self.appoint(kept, winner.fit.model.n_clusters)

    def _passes(self, fit: Fit) -> bool:
        """Whether it would now beat a winner that was chosen by its criterion."""
        return not self._elected and fit.criterion(self.criterion) < self.winner().fit.criterion(
            self.criterion
        )

    def run_straight(self, count: int, begin: Fitter, start: Start, effort: Budget) -> None:
        """With no search: each shape runs the user's algorithms from one start, made on `begin`."""
        search = self.fitter.spec.search
        for shape in self.fitter.shapes(count):
            model = begin.begin(count, shape, start)
            fit = run(model, self.fitter.data, search.algorithms, effort, (search.seed, count))
            self.entry(count, shape).add([replace(fit, tolerance=effort.tol)])


def _pairs[Item](work: Mapping[Candidate, Sequence[Item]]) -> list[tuple[Candidate, Item]]:
    return [(candidate, item) for candidate, items in work.items() for item in items]


def _hand_out(owners: Sequence[Candidate], fits: Sequence[Fit]) -> None:
    for owner, pairs in groupby(zip(owners, fits, strict=True), key=lambda pair: pair[0]):
        owner.add(fit for _, fit in pairs)
