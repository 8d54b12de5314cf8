"""The log-prior of a row: how likely each component is before the row's cells are seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mixtura.arrays import Floats, Ints, Rows
from mixtura.compute.simd import LANES, splat, store
from mixtura.compute.tape import routine
from mixtura.engine.data import Tile
from mixtura.families.base import EMPTY
from mixtura.table import Table

#: The class of a component that no known label refers to.
UNLABELLED = -1


@dataclass(frozen=True)
class Prior:
    """The proportions, among the components that the row's known label allows.

    A subclass lets the prior vary from row to row. Like a block, it then takes statistics from each
    tile and climbs with the M step.
    """

    proportions: Floats  #: (G,)
    #: Whether the proportions are held.
    equal: bool
    classes: Ints  #: (G,) the known class that each component belongs to, or `UNLABELLED`

    @classmethod
    def even(cls, n_components: int, equal: bool = False, classes: Ints | None = None) -> Self:
        classes = np.full(n_components, UNLABELLED) if classes is None else classes
        return cls(np.full(n_components, 1 / n_components), equal, classes)

    @property
    def n_parameters(self) -> int:
        return 0 if self.equal else len(self.proportions) - 1

    @property
    def plain(self) -> "Prior":
        """The prior of a row that took no part in the fit."""
        return self

    @property
    def bare(self) -> "Prior":
        """The prior of a row of which nothing else is known."""
        return self.plain

    @property
    def penalty(self) -> float:
        return 0.0

    def covariates(self, table: Table) -> Floats | None:
        """What it reads of each row, (n, p)."""
        return None

    def within(self, rows: Rows) -> Self:
        """The prior of some of the rows, as a table of their own."""
        return self

    def log_prior(self, tile: Tile, out: Floats) -> Any:
        """Write it into `out`, (G, width). The result goes to `accumulate`."""
        scratch = self._unlabelled(tile, out)
        if tile.known:
            lookup, log_priors = tile.known
            lookup.add(log_priors[self.classes], out)
        return scratch

    def _unlabelled(self, tile: Tile, out: Floats) -> Any:
        _fill_with_logs(self.proportions, out)

    def accumulate(self, tile: Tile, responsibilities: Floats, scratch: Any) -> list[Any]:
        """What `maximize` needs besides the sizes. The tiles' lists are joined."""
        return []

    def maximize(self, sizes: Floats, statistics: Sequence[Any]) -> "Prior":
        if self.equal:
            return self
        _share_out(sizes, proportions := np.empty(len(sizes)))
        return Prior(proportions, False, self.classes)

    def combine(self, others: Sequence["Prior"], weights: Sequence[float]) -> Self | None:
        """This prior plus weighted steps towards others, or None if that is no distribution."""
        steps = np.array([other.proportions for other in others]) - self.proportions
        moved = self.proportions + np.array(weights) @ steps
        return None if moved.min() <= 0 else replace(self, proportions=moved / moved.sum())

    def take(self, components: Ints) -> Self:
        proportions = self.proportions[components]
        return replace(
            self, proportions=proportions / proportions.sum(), classes=self.classes[components]
        )


@routine
def _fill_with_logs(proportions: Floats, out: Floats) -> None:
    for k in range(len(out)):
        log = splat(np.log(proportions[k]))
        for i in range(0, out.shape[1], LANES):
            store(out, (k, i), log)


@routine
def _share_out(sizes: Floats, proportions: Floats) -> None:
    everyone = 0.0
    for k in range(len(sizes)):
        everyone += sizes[k]
    for k in range(len(sizes)):
        proportions[k] = max(sizes[k] / everyone, EMPTY)
