"""The log-prior of a row: how likely each component is before the row's cells are seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import logsumexp

from mixtura.arrays import Floats, Ints, Rows
from mixtura.engine.data import Tile
from mixtura.families.base import EMPTY
from mixtura.families.runs import Runs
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
    def plain(self) -> Prior:
        """The prior of a row that took no part in the fit."""
        return self

    @property
    def bare(self) -> Prior:
        """The prior of a row of which nothing else is known."""
        return self.plain

    @property
    def penalty(self) -> float:
        return 0.0

    def covariates(self, table: Table) -> Floats | None:
        """The covariates that the prior depends on, (n, p), if any."""
        return None

    def within(self, rows: Rows) -> Self:
        """The prior of some of the rows, as a table of their own."""
        return self

    def log_prior(self, tile: Tile, out: Floats) -> Any:
        """Write each row's log-prior into `out`, (G, width). The result goes to `accumulate`."""
        scratch = self._unlabelled(tile, out)
        if tile.known:
            lookup, log_priors = tile.known
            lookup.add(log_priors[self.classes], out)
        return scratch

    def _unlabelled(self, tile: Tile, out: Floats) -> Any:
        out[:] = np.log(self.proportions)[:, None]

    def accumulate(self, tile: Tile, responsibilities: Floats, scratch: Any) -> list[Any]:
        """What `maximize` needs besides the sizes. The tiles' lists are joined."""
        return []

    def maximize(self, sizes: Floats, statistics: Sequence[Any], runs: Runs) -> Prior:
        if self.equal:
            return self
        return Prior(np.maximum(sizes / runs.total(sizes), EMPTY), False, self.classes)

    def towards(self, others: Sequence[Prior], weights: Floats) -> Self:
        """This prior plus steps towards the others, with `weights`, (others, G)."""
        steps = np.array([other.proportions for other in others]) - self.proportions
        return replace(self, proportions=self.proportions + (weights * steps).sum(axis=0))

    def favouring(self, bonuses: Floats) -> Prior:
        """With `bonuses`, (G,), added to the components' log-priors."""
        bonuses = bonuses - logsumexp(bonuses, b=self.proportions)
        return Favouring(self.proportions, self.equal, self.classes, bonuses)

    def take(self, components: Ints) -> Self:
        proportions = self.proportions[components]
        proportions = proportions / proportions.sum()
        return replace(self, proportions=proportions, classes=self.classes[components])


@dataclass(frozen=True)
class Favouring(Prior):
    """A prior that draws rows into some clusters. The proportions stay the clusters' shares."""

    bonuses: Floats  #: (G,)

    def _unlabelled(self, tile: Tile, out: Floats) -> None:
        out[:] = (np.log(self.proportions) + self.bonuses)[:, None]

    def take(self, components: Ints) -> Self:
        return replace(super().take(components), bonuses=self.bonuses[components])
