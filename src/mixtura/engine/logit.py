"""Covariates that predict membership, by a multinomial logit (Dayton and Macready, 1988)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import log_softmax

from mixtura.arrays import Floats, Ints
from mixtura.engine.data import Tile
from mixtura.engine.prior import Prior
from mixtura.families.base import EMPTY
from mixtura.families.categorical import Categorical
from mixtura.families.numeric import representative
from mixtura.families.runs import Runs
from mixtura.table import Table

#: A normal prior of standard deviation 10 on each coefficient of a standardised term. It moves no
#: ordinary estimate, and keeps those of a perfect predictor finite.
_RIDGE = 0.01
#: A Newton step that moves no row's log-odds further than this cannot lose (Bach, 2010).
_SAFE = 1.5


class Term(NamedTuple):
    """A number, or the indicator of a level. `reach` is its largest size once standardised."""

    column: str
    level: str | None
    centre: float
    scale: float
    reach: float

    @property
    def name(self) -> str:
        return self.column if self.level is None else f"{self.column}={self.level}"


@dataclass(frozen=True)
class Design:
    terms: tuple[Term, ...]
    #: The levels of each categorical covariate. The first has no term.
    levels: dict[str, tuple[str, ...]]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(term.column for term in self.terms))

    def raw(self, table: Table) -> Floats:
        """(n, terms), NaN where the cell is not known."""
        read = {
            name: Categorical(name, levels).read(table)[0] for name, levels in self.levels.items()
        }

        def values(term: Term) -> Floats:
            if term.level is None:
                return representative(table.numbers(term.column))
            cells = read[term.column]
            return np.where(cells.incomplete, np.nan, cells.codes == cells.levels.index(term.level))

        return np.column_stack([values(term) for term in self.terms])

    def matrix(self, table: Table) -> Floats:
        """(n, 1 + terms), standardised. A missing covariate counts as its mean."""
        centres, scales = np.array([(term.centre, term.scale) for term in self.terms]).T
        return np.c_[np.ones(table.n_rows), np.nan_to_num((self.raw(table) - centres) / scales)]

    @property
    def to_units(self) -> Floats:
        """Coefficients times this, (p, p), are those of the terms in their own units."""
        centres, scales = np.array([(term.centre, term.scale) for term in self.terms]).T
        matrix = np.diag(np.append(1, 1 / scales))
        matrix[1:, 0] = -centres / scales
        return matrix


@dataclass(frozen=True)
class Logit(Prior):
    """The covariates give a row its cluster. Within one, components keep their shares."""

    design: Design
    clusters: Ints  #: (G,)
    coefficients: Floats  #: (K, p), with a mean of zero over the clusters
    #: (K, p), a linear term in the objective. The coefficients move by their covariance times it.
    tilt: Floats | float = 0.0

    @classmethod
    def over(cls, prior: Prior, design: Design, clusters: Ints) -> Self:
        coefficients = np.zeros((clusters.max() + 1, 1 + len(design.terms)))
        coefficients[:, 0] = np.log(np.bincount(clusters, prior.proportions))
        coefficients -= coefficients.mean(axis=0)
        return cls(prior.proportions, False, prior.classes, design, clusters, coefficients)

    @property
    def n_parameters(self) -> int:
        return len(self.proportions) - 1 + (len(self.coefficients) - 1) * len(self.design.terms)

    @property
    def penalty(self) -> float:
        ridge = _RIDGE / 2 * (self.coefficients[:, 1:] ** 2).sum()
        return float(ridge - (self.tilt * self.coefficients).sum())

    @property
    def bare(self) -> Prior:
        return Prior(self.proportions, False, self.classes)

    def covariates(self, table: Table) -> Floats:
        return self.design.matrix(table)

    def _unlabelled(self, tile: Tile, out: Floats) -> Floats:
        """Returns the clusters' own log-priors. Rows with no covariates get the proportions."""
        totals = np.bincount(self.clusters, self.proportions)
        if tile.covariates is None:
            log_priors = np.log(totals)[:, None]
        else:
            log_priors = log_softmax(self.coefficients @ tile.covariates, axis=0)
        shares = self.proportions / totals[self.clusters]
        out[:] = log_priors[self.clusters] + np.log(shares)[:, None]
        return log_priors

    def accumulate(self, tile: Tile, responsibilities: Floats, scratch: Floats) -> list[Any]:
        if tile.covariates is None:
            return []
        priors, covariates = np.exp(scratch), tile.covariates
        (count, p), weighted = self.coefficients.shape, priors * tile.weights
        slope = (np.eye(count)[:, self.clusters] @ responsibilities - weighted) @ covariates.T
        # A matrix times its own transpose takes BLAS half the work.
        rooted = covariates * np.sqrt(tile.weights)
        spread = (priors[:, None] * rooted).reshape(count * p, -1)
        bend, within = -(spread @ spread.T), spread @ rooted.T
        for k in range(count):
            span = slice(k * p, (k + 1) * p)
            bend[span, span] += within[span]
        return [(slope, bend)]

    def maximize(self, sizes: Floats, statistics: Sequence[Any], runs: Runs) -> Self:
        moved = replace(self, proportions=np.maximum(sizes / sizes.sum(), EMPTY))
        if not statistics:
            return moved
        slope, bend = (np.sum(parts, axis=0) for parts in zip(*statistics, strict=True))
        ridges = np.full(slope.shape, _RIDGE)
        ridges[:, 0] = 0
        slope = slope - ridges * self.coefficients + self.tilt
        # The intercepts are fixed only up to a constant.
        bend = bend + np.diag(ridges.ravel() + 1e-9 * sizes.sum())
        step = np.linalg.solve(bend, np.nan_to_num(slope.ravel())).reshape(slope.shape)
        step -= step.mean(axis=0)
        reach = np.ptp(step, axis=0) @ [1, *(term.reach for term in self.design.terms)]
        return replace(moved, coefficients=self.coefficients + step * _SAFE / max(reach, _SAFE))

    def towards(self, others: Sequence[Any], weights: Floats) -> Self:
        steps = np.array([other.coefficients for other in others]) - self.coefficients
        moved = self.coefficients + np.tensordot(weights[:, 0], steps, 1)
        return replace(super().towards(others, weights), coefficients=moved)

    def favouring(self, bonuses: Floats) -> Self:
        coefficients = self.coefficients.copy()
        coefficients[self.clusters, 0] += bonuses
        return replace(self, coefficients=coefficients - coefficients.mean(axis=0))

    def take(self, components: Ints) -> Self:
        order = list(dict.fromkeys(self.clusters[components].tolist()))
        clusters = np.array([order.index(k) for k in self.clusters[components]])
        coefficients = self.coefficients[order]
        return replace(super().take(components), clusters=clusters, coefficients=coefficients)
