"""Where the runs of a search start: fresh partitions, and what other candidates found."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice

import numpy as np

from mixtura.arrays import Floats
from mixtura.engine.algorithms import Fit
from mixtura.engine.observations import Observations
from mixtura.engine.prediction import distances
from mixtura.search.candidates import Candidate
from mixtura.search.fitter import Fitter, Start
from mixtura.search.starts import Starts, parted

_KINDS = ("kmeans++", "whitened", "ranks", "subspace", "random", "whitened", "subspace")
_LATER_KINDS = ("subspace", "whitened", "kmeans++", "refined", *_KINDS[2:], *_KINDS)
#: k-means cuts regressions across their lines as often as between them.
_OF_REGRESSIONS = ("kmeans++", "scattered", "bands", "slopes", "scattered", "whitened", "subspace")
#: A cluster that the search has missed is taken to be so large beside the average one.
_FOUNDING = 0.3


class Proposals:
    def __init__(self, sample: Observations, fitter: Fitter) -> None:
        self._fitter, self._prepared, self._search = fitter, fitter.prepared, fitter.spec.search
        self._starts = Starts(sample, fitter.columns)
        #: Whether the user left the starts to the search.
        self.free = self._search.init == "auto" and not (
            self._search.n_init or self._prepared.fixed_means
        )
        # Known classes tie clusters to their places.
        self._regroups = self.free and not self._prepared.n_classes

    def fresh(self, count: int, n_starts: int, again: bool = False) -> list[Start]:
        fitter, init = self._fitter, str(self._search.init)
        usual = _OF_REGRESSIONS if self._prepared.regresses else _LATER_KINDS if again else _KINDS
        order = usual if init == "auto" else (init,)
        kinds = list(islice(cycle(order), 1 if self._prepared.settles(count) else n_starts))

        classes = self._prepared.prior(count).classes

        def draw(index: int) -> Floats:
            rng = np.random.default_rng((self._search.seed, count, int(again), index))
            return self._starts.draw(kinds[index], classes, rng)

        starts = [Start(draw(index)) for index in range(len(kinds))]
        if self._prepared.fixed_means:
            starts.insert(0, fitter.posterior(fitter.blank(count, fitter.shapes(count)[0])))
        return starts

    def splits(self, fit: Fit, limit: int) -> list[Start]:
        """One component more: each of the largest, split in two; or a regression for the rest."""
        if not self._regroups or fit.model.n_components == 1:
            return []
        rng = np.random.default_rng((self._search.seed, fit.model.n_components))
        parent = np.nan_to_num(self._fitter.posterior(fit.model).memberships)
        largest = np.argsort(-fit.sizes)[:limit].tolist()
        starts = [Start(self._starts.split(parent, k, rng)) for k in largest]
        return starts + (self._for_the_furthest(fit, parent) if self._prepared.regresses else [])

    def _for_the_furthest(self, fit: Fit, posterior: Floats) -> list[Start]:
        """One component more, of the rows that lie furthest from all the others."""
        nearest = self._fitter.data.reduce(partial(distances, fit.model), np.hstack).min(axis=0)
        furthest = nearest > np.quantile(nearest, 1 - _FOUNDING / len(posterior))
        return [Start(parted(posterior, furthest * 1.0))] if furthest.any() else []

    def removals(self, fit: Fit, limit: int) -> list[Start]:
        """One component fewer: each of the smallest, dissolved."""
        everyone = np.arange(fit.model.n_components)
        smallest = np.argsort(fit.sizes)[: limit if self._regroups else 0]
        return [self._fitter.posterior(fit.model.take(everyone[everyone != k])) for k in smallest]

    def posteriors(self, candidates: Sequence[Candidate]) -> list[Start]:
        """The candidates' own, without those that give nearly the same partition."""
        distinct: list[Start] = []
        for start in (self._fitter.posterior(candidate.fit.model) for candidate in candidates):
            new = start.memberships
            if np.isfinite(new).all() and not any(_alike(new, old.memberships) for old in distinct):
                distinct.append(start)
        return distinct


def _alike(one: Floats, other: Floats) -> bool:
    """Whether two posteriors give 98% of the rows the same cluster, under some numbering."""
    count = len(one)
    pairs = one.argmax(axis=0) * count + other.argmax(axis=0)
    cross = np.bincount(pairs, minlength=count**2).reshape(count, count)
    return bool(min(cross.max(axis=0).sum(), cross.max(axis=1).sum()) >= 0.98 * one.shape[1])
