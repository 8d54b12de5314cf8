"""The rows that are fitted: those left once outliers are set aside, and samples of them."""

from collections.abc import Collection, Mapping
from copy import copy
from functools import partial
from typing import Self

import numpy as np

from mixtura.arrays import Bools, Ints
from mixtura.columns.outliers import MOST, SMALLEST_GROUP, Exclusion, FarRows, Fences
from mixtura.columns.roles import Request
from mixtura.engine.observations import DIGEST_ROWS, Observations, Source
from mixtura.families import FAMILIES

#: So many far rows show whether they are a group, and are few enough to fetch from Dask.
_MOST_SUSPECTS = 5000
#: How many rows of each label, and of those far from every cluster, a sample is sure to hold.
_OF_EACH_LABEL, _OF_FAR_ROWS = 50, 100


class KeptRows:
    def __init__(self, given: Source, total_weight: float, seed: int) -> None:
        #: The rows as they were given; and as they are fitted, with no weight on the `exclusions`.
        self.given = self.source = given
        self.exclusions: list[Exclusion] = []
        #: Of the given rows.
        self.total_weight = total_weight
        #: A large sample, with each column's extremes and levels.
        self.digest = given.digest(seed)
        #: The positions of rows that a random sample may miss, and that every sample holds.
        self.rare: Ints = np.empty(0, dtype=np.intp)
        #: Whether the `rare` rows may be only the end of a tail that every sample shows.
        self.long_tailed = False
        self._seed, self._holds_far_rows = seed, False

    def sample(self, size: int) -> Observations:
        sample = self.source.sample(size, self._seed)
        if len(np.setdiff1d(self.rare, sample.positions)):
            return self.source.at(np.union1d(sample.positions, self.rare))
        return sample

    def sampled_at_random(self) -> Self:
        """The same rows, whose samples need not hold the `rare` ones."""
        other = copy(self)
        other.rare = self.rare[:0]
        return other

    def is_whole(self, sample: Observations) -> bool:
        """Whether the sample holds every row that has any weight."""
        alike = np.isclose(sample.total_weight, self.digest.total_weight, rtol=1e-12)
        return self.source.n_rows <= DIGEST_ROWS and bool(alike)

    def hold_labels(self, n_codes: int) -> None:
        """See that every sample has rows of each known label."""
        for code in range(n_codes):
            self._hold(self.source.matching(partial(_labelled, code), _OF_EACH_LABEL))

    def fence(self, names: Collection[str], requests: Mapping[str, Request]) -> None:
        """Set aside the rows with a value far outside its column's bulk, if they are few."""
        named = {name: request for name, request in requests.items() if request.ordered}
        fences = Fences.around(self.digest, [n for n in names if n in named or n not in requests])
        if not fences(self.digest).any():
            return
        suspects, table = self.source.matching(fences, _MOST_SUSPECTS), self.digest.table
        # A value that a named family cannot take is an error to report, not an outlier.
        for name, (family, settings) in named.items():
            suspects.accepted(FAMILIES[family].learn(table, name, self.digest.weights, settings))
        fences = fences.sparing_groups(suspects)
        if 0 < suspects.row_weights @ fences(suspects) <= max(1, 2 * MOST * self.total_weight):
            self._exclude(fences)

    def hold_or_exclude(self, far: FarRows, detached: FarRows, sample: Observations) -> bool:
        """The `far` rows may be a group that the sample missed, so at first samples are made to
        hold them. After that, the `detached` ones among them are set aside, if they are few.
        Return whether the rows to fit have changed."""
        if not (self.is_whole(sample) or self._holds_far_rows):
            found = self.source.matching(far, _MOST_SUSPECTS)
            if found.total_weight >= SMALLEST_GROUP:
                self._holds_far_rows, self.long_tailed = True, far.in_a_long_tail(sample)
                self._hold(found.take(np.arange(0, found.n_rows, -(-found.n_rows // _OF_FAR_ROWS))))
                return True
            if not found.n_rows:
                return False
        weight = self.source.matching(detached, _MOST_SUSPECTS).total_weight
        return 0 < weight <= MOST * self.total_weight and self._exclude(detached)

    def _hold(self, rows: Observations) -> None:
        self.rare = np.union1d(self.rare, rows.positions)

    def _exclude(self, exclusion: Exclusion) -> bool:
        """Set rows aside, unless they are all that is known of a class."""
        source = self.source.without(exclusion)
        digest, before = source.digest(self._seed), self.digest.known
        if before and digest.known and len(np.setdiff1d(before.codes, digest.known.codes)):
            return False
        self.source, self.digest = source, digest
        self.exclusions.append(exclusion)
        return True


def _labelled(code: int, rows: Observations) -> Bools:
    assert rows.known is not None
    return rows.known.codes == code
