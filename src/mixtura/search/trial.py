"""A sample, the forms that its columns may take, and the ways to race on it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from mixtura.arrays import Floats
from mixtura.columns.forms import FormChoice, column_forms
from mixtura.columns.preparation import SAMPLE_ROWS, Preparation
from mixtura.compute import progress
from mixtura.engine.algorithms import Budget, Fit
from mixtura.engine.observations import DIGEST_ROWS
from mixtura.engine.sweep import posterior
from mixtura.families.base import Column
from mixtura.families.structure import EEE, VVI, VVV, Structure
from mixtura.search.exploration import CLEARLY, Exploration
from mixtura.search.race import Race
from mixtura.search.sample import canonical_sample
from mixtura.search.shapes import WIDE
from mixtura.search.starts import Starts, soften
from mixtura.search.track import Start, Track

#: Kinds of start, each with the structure that it is run under. The last needs correlation.
_ATTEMPTS = (("ranks", VVI), ("whitened", EEE), ("ranks", VVV))
_SPARSE = (1, 2, 3, 5, 8)
_ROUNDS, _ROUND = 3, Budget(12, 1e-4)
#: So few categorical columns are all needed to identify a few classes, and none is pooled.
_FEW_ITEMS = 6
#: Counts in a row that may fail to beat the best before no more are tried.
PATIENCE = 2


class Trial:
    def __init__(self, prepared: Preparation) -> None:
        self.prepared, self.search = prepared, prepared.spec.search
        names, n_rows = prepared.screening.used, prepared.source.n_rows
        #: Whether the groups are sought in a few components, and not in the columns themselves.
        self.wide = prepared.forgiving and len(names) >= WIDE
        # Stretching a whole column narrows the gaps in it. Several components to a cluster do not.
        stretch = not prepared.forgiving or prepared.counts == (1,)
        self._forms = column_forms(prepared.digest, names, prepared.requests, stretch, self.wide)
        self.plainest = [forms[0] for forms in self._forms.values()]
        self.counts = prepared.possible_counts(self.plainest)
        size = max(SAMPLE_ROWS, min(self.counts[-1] * 40, DIGEST_ROWS))
        if prepared.weighs_evidence:
            rows = prepared.sample(DIGEST_ROWS)
            located = canonical_sample(rows, names, size, self.search.seed, prepared.rare)
        else:
            size = max(size, min(self.counts[-1] * 4 * len(names), DIGEST_ROWS))
            # A sample that is nearly the table saves nothing.
            located = prepared.sample(size if n_rows > 1.5 * size else n_rows)
        self.sample, self.positions = replace(located, places=None), located.positions
        items = len(names) <= _FEW_ITEMS and not any(column.ordered for column in self.plainest)
        free = set() if items else set(names) - prepared.requests.keys()
        self.choice = FormChoice(self.sample, self._forms, free if prepared.forgiving else ())
        self._tracks: dict[tuple[Column, ...], Track] = {}

    def explore(self) -> Exploration:
        """Race with the likeliest forms, and again if the result speaks for others."""

        def explored(columns: list[Column]) -> Exploration:
            exploration = Exploration(Race(self.track(columns), self.sample), self.counts)
            exploration.run()
            return exploration

        def cost(fit: Fit) -> tuple[bool, float]:
            return fit.collapsed, self.choice.cost(fit, self.prepared.criterion)

        first = explored(self.likeliest_forms)
        memberships = np.nan_to_num(posterior(first.race.leader().fit.model, first.track.data))
        if (others := self.forms_given(memberships)) == self.likeliest_forms:
            return first
        return min(first, explored(others), key=lambda found: cost(found.race.leader().fit))

    def run_straight(self) -> Race:
        """Each candidate from one start, on all rows."""
        prepared, init = self.prepared, self.search.init
        if isinstance(init, str):
            columns = self.likeliest_forms
            starts, kind = Starts(self.sample, columns), "kmeans++" if init == "auto" else init
        else:
            columns = self.forms_given(
                soften(prepared.start_labels[self.positions], self.counts[0])
            )
        race = Race(Track(prepared, prepared.source, columns), self.sample)
        for done, count in enumerate(self.counts):
            progress.report("Fitting", done / len(self.counts))
            if isinstance(init, str):
                begin, start = self.track(columns), Start(self._draw(starts, kind, count))
            else:
                begin, start = race.track, Start(prepared.start_labels)
            race.run_straight(count, begin, start, self.search.budget)
        return race

    def forms_given(self, responsibilities: Floats, correlated: bool = True) -> list[Column]:
        return self.choice.given(responsibilities, correlated and self._correlated)

    @property
    def _correlated(self) -> bool:
        return self.choice.open and self.track(self.plainest).correlated

    def track(self, columns: list[Column]) -> Track:
        if (key := tuple(columns)) not in self._tracks:
            self._tracks[key] = Track(self.prepared, self.sample, columns)
        return self._tracks[key]

    def _draw(self, starts: Starts, kind: str, count: int) -> Floats:
        rng = np.random.default_rng((self.search.seed, count))
        return starts.draw(kind, self.prepared.prior(count).classes, rng)

    @cached_property
    def likeliest_forms(self) -> list[Column]:
        """For each count, alternate between forms and short runs; keep the best by BIC."""
        if self.wide or not self.choice.open:
            return self.plainest
        starts, outcomes, best = Starts(self.sample, self.plainest), [], 0
        attempts, plainest = (
            _ATTEMPTS[: None if self._correlated else 2],
            self.track(self.plainest),
        )
        # Neighbouring counts give much the same forms.
        sparse = self.prepared.forgiving and len(self.counts) > len(_SPARSE)
        counts = [each for each in self.counts if not sparse or each in _SPARSE or each > 9]
        for done, count in enumerate(counts):
            progress.report("Choosing each column's family", done / len(counts))
            drawn = {kind: self._draw(starts, kind, count) for kind in dict(attempts)}
            begun = [(drawn[kind], each) for kind, each in attempts]
            tries = plainest.map(lambda each: self._alternate(*each), begun, count)
            outcomes.append(min(tries, key=lambda each: each[:2]))
            best = min(range(done + 1), key=lambda i: outcomes[i][:2])
            if done - best >= PATIENCE:
                break
        # Short runs that found no clear groups cannot say which columns would tell.
        alone = counts[0] == 1 and outcomes[0][:2] < (
            outcomes[best][0],
            outcomes[best][1] + CLEARLY,
        )
        return outcomes[0 if alone else best][2]

    def _alternate(
        self, memberships: Floats, wanted: Structure
    ) -> tuple[bool, float, list[Column]]:
        """Whether the last run collapsed, its cost, and its forms."""
        count, columns = len(memberships), list[Column]()
        for _ in range(_ROUNDS):
            if (chosen := self.forms_given(memberships, wanted.correlated)) == columns:
                break
            columns, track = chosen, self.track(chosen)
            own = track.shapes(count, factors=False)
            shape = next((each for each in own if each.structure == wanted), own[-1])
            fit = track.attempt(count, shape, Start(memberships), _ROUND)
            memberships = np.fmax(posterior(fit.model, track.data), 0)
        return fit.collapsed, self.choice.cost(fit, "bic"), columns
