"""Neighbourhood EM (Ambroise, Dang and Govaert, 1997): neighbours tend to share a cluster.

Row i's prior is p_ik ∝ exp(α_k + β s_ik), where s_ik = Σ_j w_ij c_jk sums its neighbours'
memberships: the mean field of a Potts model. α and β climb the pseudo-likelihood Σ c_ik ln p_ik
(Celeux, Forbes and Peyrard, 2003). At β = 0 the prior is the proportions, and this is EM.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mixtura.arrays import Floats, Ints, Rows
from mixtura.engine.assignment import normalize
from mixtura.engine.data import Tile
from mixtura.engine.neighbours import Graph
from mixtura.engine.prior import Prior
from mixtura.families.base import EMPTY
from mixtura.families.runs import Runs

#: The largest strength times the mean weight of a row's neighbours. Clusters with no mixing at
#: all would send the estimate to infinity.
_STRONGEST = 12.0


@dataclass(frozen=True)
class Field(Prior):
    """Every row is updated from the last sweep's memberships, so the tiles' order plays no part."""

    graph: Graph
    memberships: Floats  #: (n, G)
    offsets: Floats  #: (G,) α
    strength: float
    #: Whether the strength is held.
    held: bool

    @classmethod
    def over(
        cls, prior: Prior, graph: Graph, memberships: Floats, held: float | None, like: Prior | None
    ) -> Self:
        """A field with `memberships`, (G, n). A strength not `held` starts as that of `like`."""
        guess = like.strength if isinstance(like, Field) else 2 / graph.degree
        state = np.array(memberships.T, order="C"), np.log(prior.proportions)
        strength, fixed = (guess, False) if held is None else (held, True)
        return cls(prior.proportions, prior.equal, prior.classes, graph, *state, strength, fixed)

    @property
    def plain(self) -> Prior:
        return Prior(self.proportions, self.equal, self.classes)

    def within(self, rows: Rows) -> Self:
        return replace(self, graph=Graph(self.graph.weights[rows]))

    def _unlabelled(self, tile: Tile, out: Floats) -> tuple[Floats, Floats]:
        """Returns the neighbours' support for each component, and the prior itself."""
        support = np.zeros_like(out)
        support[:, : tile.n_rows] = (self.graph.rows_of(tile) @ self.memberships).T
        np.multiply(support, self.strength, out=out)
        out += self.offsets[:, None]
        prior, log_totals = out.copy(), np.empty(tile.width)
        normalize(prior, np.ones(tile.width), log_totals)
        out -= log_totals
        return support, prior

    def accumulate(self, tile: Tile, responsibilities: Floats, scratch: Any) -> list[Any]:
        (support, prior), n, weights = scratch, tile.n_rows, tile.weights
        expected = (prior * support).sum(axis=0)
        slope = np.vdot(responsibilities, support) - weights @ expected
        bend = weights @ (prior * (support - expected) ** 2).sum(axis=0)
        # Half a step, since on a grid whole ones can swap a chequered pattern for ever.
        moved = (self.memberships[tile.rows] + (responsibilities[:, :n] / weights[:n]).T) / 2
        return [(tile.rows, moved, np.append(prior @ weights, [slope, bend]))]

    def maximize(self, sizes: Floats, statistics: Sequence[Any], runs: Runs) -> Self:
        memberships, offsets, strength = self.memberships / 2, self.offsets, self.strength
        for rows, moved, _ in statistics:
            memberships[rows] = moved
        sums, degree = np.sum([part for _, _, part in statistics], axis=0), self.graph.degree
        if not self.equal:
            offsets = offsets + np.log(sizes.clip(EMPTY) / sums[:-2].clip(EMPTY))
        if not self.held:
            newton = np.clip(sums[-2] / max(sums[-1], 1e-300) * degree, -1, 1)
            strength = float(np.clip(strength * degree + newton, 0, _STRONGEST) / degree)
        return replace(
            self,
            proportions=super().maximize(sizes, (), runs).proportions,
            memberships=memberships,
            offsets=offsets - offsets.max(),
            strength=strength,
        )

    def take(self, components: Ints) -> Self:
        kept = np.ascontiguousarray(self.memberships[:, components])
        return replace(super().take(components), memberships=kept, offsets=self.offsets[components])
