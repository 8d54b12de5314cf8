"""A sample, the families that its columns may take, and the ways to race on it."""

from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Floats
from mixtura.columns.family_choice import FamilyChoice, candidate_families
from mixtura.columns.preparation import SAMPLE_ROWS, Preparation
from mixtura.compute import progress
from mixtura.engine.algorithms import Budget, Run
from mixtura.engine.observations import DIGEST_ROWS, Observations
from mixtura.engine.sweep import posterior
from mixtura.families.base import Column
from mixtura.families.structure import EEE, VVI, VVV, Structure
from mixtura.search.exploration import CLEARLY, Exploration
from mixtura.search.fitter import Fitter, Start
from mixtura.search.piles import Piles
from mixtura.search.race import Race
from mixtura.search.sample import DistinctRows
from mixtura.search.shapes import WIDE
from mixtura.search.starts import Starts, soften

#: Kinds of start, each with the structure that it is run under. The last needs correlation.
_ATTEMPTS = (("ranks", VVI), ("whitened", EEE), ("ranks", VVV))
_SPARSE = (1, 2, 3, 5, 8)
#: The best short runs of so many counts choose their families again, at most so many times.
_CONTENDERS, _ROUNDS, _ROUND = 3, 2, Budget(8, 2e-4)
#: So few categorical columns are all needed to identify a few classes, and none is pooled.
_FEW_ITEMS = 6
#: Counts in a row that may fail to beat the best before no more are tried.
PATIENCE = 2
#: What a sample holds for each cluster, if there are many.
ROWS_A_CLUSTER = 40


class Trial:
    def __init__(self, prepared: Preparation) -> None:
        self.prepared, self.search = prepared, prepared.spec.search
        names, n_rows = prepared.screening.used, prepared.kept.source.n_rows
        #: Whether the groups are sought in a few components, and not in the columns themselves.
        self.wide = prepared.robust and (len(names) >= WIDE or prepared.sparse)
        #: Whether models are held to the partition, as EM among many columns would leave it. The
        #: shares of thousands of terms must go on learning from all rows.
        self.anchors = self.wide and not prepared.sparse
        # Stretching a whole column narrows the gaps in it. Several components to a cluster do not.
        stretch = not prepared.robust or prepared.counts == (1,)
        self._candidates = candidate_families(prepared, stretch, self.wide)
        self.plainest = [families[0] for families in self._candidates.values()]
        self.piles = Piles(chain.from_iterable(self._candidates.values()))
        self.counts = prepared.possible_counts(self.plainest)
        self._fitters: dict[tuple[Column, ...], Fitter] = {}
        size = max(SAMPLE_ROWS, min(self.counts[-1] * ROWS_A_CLUSTER, DIGEST_ROWS))
        if prepared.weighs_evidence:
            self.resample(size)
        else:
            size = max(size, min(self.counts[-1] * 4 * len(names), DIGEST_ROWS))
            # A sample that is nearly the table saves nothing.
            self.take(prepared.kept.sample(size if n_rows > 1.5 * size else n_rows))

    @cached_property
    def unlumped(self) -> list[Column]:
        """The `plainest`, but with a point mass where a pile of one value would make a lump."""
        return self.piles.without_lumps(self.prepared.kept.digest.table, self.plainest)

    @cached_property
    def distinct(self) -> DistinctRows:
        rows, names = self.prepared.kept.sample(DIGEST_ROWS), self.prepared.screening.used
        threads = self.prepared.spec.threads if rows.n_rows > SAMPLE_ROWS else 1
        # Many clusters that are asked for may be the sets of copies. A survey's weights are none.
        many = self.search.counts and self.counts[-1] * ROWS_A_CLUSTER > rows.n_rows
        discounts = self.wide and not many and self.prepared.weight_kind != "sampling"
        return DistinctRows(rows, names, threads, discounts)

    def resample(self, size: int) -> None:
        """Take so many distinct rows for the sample, before anything is fitted to it."""
        self.take(self.distinct.sample(size, self.search.seed, self.prepared.kept.rare))

    def take(self, located: Observations) -> None:
        self.sample, self.positions = replace(located, places=None), located.positions
        #: For work on the sample's graphs. On fewer rows it is nearly all Python.
        self.threads = self.prepared.spec.threads if located.n_rows > 500 else 1

    @cached_property
    def choice(self) -> FamilyChoice:
        prepared, names = self.prepared, self.prepared.screening.used
        items = len(names) <= _FEW_ITEMS and not any(column.ordered for column in self.plainest)
        free = set() if items else set(names) - prepared.requests.keys()
        free -= {name for name, weight in prepared.roles.weights.items() if weight > 1}
        return FamilyChoice(self.sample, self._candidates, free if prepared.robust else ())

    def explore(
        self, columns: list[Column], earlier: Race | None = None, most: int = 0
    ) -> Exploration:
        """After an `earlier` race, only its counts up to `most` are tried."""
        exploration = Exploration(Race(self.fitter(columns), self.sample), self.counts)
        if earlier and len(self.counts) > 1:
            exploration.follow(earlier, most)
        else:
            exploration.run()
        return exploration

    def run_straight(self) -> Race:
        """Each candidate from one start, on all rows."""
        prepared, init = self.prepared, self.search.init
        if isinstance(init, str):
            columns = self.likeliest_families
            starts, kind = Starts(self.sample, columns), "kmeans++" if init == "auto" else init
        else:
            columns = self.families_given(
                soften(prepared.start_labels[self.positions], self.counts[0])
            )
        race = Race(Fitter(prepared, prepared.kept.source, columns), self.sample)
        for done, count in enumerate(self.counts):
            progress.report("Fitting", done / len(self.counts))
            if isinstance(init, str):
                begin, start = self.fitter(columns), Start(self._draw(starts, kind, count))
            else:
                begin, start = race.fitter, Start(prepared.start_labels)
            race.run_straight(count, begin, start, self.search.budget)
        return race

    def families_given(self, responsibilities: Floats, correlated: bool = True) -> list[Column]:
        return self.choice.given(responsibilities, correlated and self._correlated)

    @property
    def _correlated(self) -> bool:
        return self.choice.open and self.fitter(self.plainest).correlated

    def fitter(self, columns: list[Column]) -> Fitter:
        if (key := tuple(columns)) not in self._fitters:
            self._fitters[key] = Fitter(self.prepared, self.sample, columns)
        return self._fitters[key]

    def _draw(self, starts: Starts, kind: str, count: int) -> Floats:
        rng = np.random.default_rng((self.search.seed, count))
        return starts.draw(kind, self.prepared.prior(count).classes, rng)

    @cached_property
    def likeliest_families(self) -> list[Column]:
        """Short runs begin with the families of one cluster. The best of them then alternate
        between families and clusters, and BIC picks among all."""
        if self.wide or not self.choice.open:
            return self.plainest
        # Neighbouring counts give much the same families.
        sparse = self.prepared.robust and len(self.counts) > len(_SPARSE)
        counts = [count for count in self.counts if not sparse or count in _SPARSE or count > 9]
        starts, attempts = Starts(self.sample, self.plainest), _ATTEMPTS[: 2 + self._correlated]
        alone = self.families_given(np.ones((1, self.sample.n_rows)))
        outcomes: list[_Outcome] = []
        for wave in self.fitter(alone).batches(counts, counts):
            progress.report("Choosing each column's family", counts.index(wave[0]) / len(counts))
            drawn = {
                (k, kind): self._draw(starts, kind, k) for k in wave for kind in dict(attempts)
            }
            tries = [(alone, drawn[k, kind], wanted) for k in wave for kind, wanted in attempts]
            outcomes = sorted(outcomes + self._briefly(tries), key=_Outcome.rank)
            if (
                sum(len(outcomes[0].memberships) < count <= wave[-1] for count in counts)
                >= PATIENCE
            ):
                break
        several = [outcome for outcome in outcomes if len(outcome.memberships) > 1]
        best_at_count = {len(outcome.memberships): outcome for outcome in reversed(several)}
        going = sorted(best_at_count.values(), key=_Outcome.rank)[:_CONTENDERS]
        for _ in range(_ROUNDS):
            tries = [
                (columns, outcome.memberships, outcome.structure)
                for outcome in going
                if (
                    columns := self.families_given(
                        outcome.memberships, outcome.structure.correlated
                    )
                )
                != outcome.columns
            ]
            several = several + (going := self._briefly(tries))
        best = min(several or outcomes, key=_Outcome.rank)
        # Short runs that found no clear groups cannot say which columns would tell.
        unclear = (
            len(outcome.memberships) == 1 and outcome.rank() < (best.collapsed, best.cost + CLEARLY)
            for outcome in outcomes
        )
        return alone if any(unclear) else best.columns

    def _briefly(self, tries: list[tuple[list[Column], Floats, Structure]]) -> list[_Outcome]:
        """A short run with each set of families, from the responsibilities, under the structure."""
        plans, outcomes = dict[Fitter, list[tuple[Run, Structure]]](), []
        for columns, memberships, wanted in tries:
            shapes = (fitter := self.fitter(columns)).shapes(len(memberships), factors=False)
            shape = next((shape for shape in shapes if shape.structure == wanted), shapes[-1])
            run = fitter.plan(len(memberships), shape, Start(memberships), _ROUND)
            plans.setdefault(fitter, []).append((run, wanted))
        for fitter, pairs in plans.items():
            fits = fitter.run_all([run for run, _ in pairs])
            for fit, (_, wanted) in zip(fits, pairs, strict=True):
                found = np.fmax(posterior(fit.model, fitter.data), 0), wanted, [*fitter.columns]
                outcomes.append(_Outcome(fit.collapsed, self.choice.cost(fit, "bic"), *found))
        return outcomes


class _Outcome(NamedTuple):
    collapsed: bool
    cost: float
    memberships: Floats
    structure: Structure
    columns: list[Column]

    def rank(self) -> tuple[bool, float]:
        return self.collapsed, self.cost
