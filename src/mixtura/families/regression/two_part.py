"""Amounts that are often zero, such as a month's spending, in two parts (Olsen and Schafer, 2001).

Whether there is any amount is a logistic regression, and its logarithm a linear one. A subject has
a level of its own in each. One regression for both would tie the chance of a purchase to its size,
and clusters would be spent on undoing that.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from mixtura.arrays import Bools, Floats
from mixtura.families.base import Entry, Statistics
from mixtura.families.categorical import Categorical
from mixtura.families.conditional import Conditional, Continuous, Levels
from mixtura.families.point_mass import PointOrRest
from mixtura.families.regression.block import RegressionBlock, Slopes
from mixtura.families.regression.columns import Logistic, LogLinear, Regression
from mixtura.families.regression.generalized import GeneralizedLines, GeneralizedTile, LogisticBlock
from mixtura.families.regression.mixed import MixedBlock, MixedLines, MixedTile
from mixtura.families.regression.visits import Visited, VisitedLevels, VisitedNumbers, Visits
from mixtura.families.runs import Runs
from mixtura.families.zero_inflated import ZeroInflated
from mixtura.table.cells import MISSING

_ANSWERS = "none", "any"
#: Where starts look for groups, a zero lies so many standard deviations below the usual amount.
_BELOW = 3


@dataclass(frozen=True)
class TwoPart(Regression):
    """Its random effects are those of the amounts."""

    response: ZeroInflated
    random: int = 1

    family = "two_part"
    plain = ZeroInflated
    links = "log-odds", "log"
    support = ZeroInflated.support
    takes_intervals = False

    @property
    def effect_counts(self) -> tuple[int, ...]:
        return (1, 2) if self.degree else (1,)

    @property
    def remarks(self) -> list[str]:
        parts = "Whether there is any amount, and how much, are separate regressions"
        return [parts] if self.single_row else [parts, *super().remarks]

    def working(self, responses: Floats) -> Floats:
        return np.where(responses > 0, self.amounts.working(responses), -_BELOW)

    def log_resolution(self, cells: Visited) -> Floats:
        visits, subjects = cells.histories.visits, cells.histories.subjects
        return visits.counts(visits.responses > 0)[subjects] * math.log(self.response.step)

    @cached_property
    def amounts(self) -> LogLinear:
        return LogLinear(**self._fields())

    @cached_property
    def occurrence(self) -> Logistic:
        answer, levels = Categorical(self.name, _ANSWERS), int(not self.single_row)
        return Logistic(**self._fields(response=answer, random=levels), graded=True)

    def _fields(self, **changes: Any) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)} | changes


@dataclass(frozen=True)
class TwoLines(Slopes):
    """The last axis of the coefficients holds the log-odds of any amount, and then the amount."""

    #: (K, 2), of the levels in the log-odds, which lone rows lack; and of the amounts' noise.
    variances: Floats
    effects: Floats  #: (K, r, r), of the amounts

    @classmethod
    def of(cls, odds: GeneralizedLines, amounts: MixedLines) -> TwoLines:
        coefficients = np.concatenate([odds.coefficients, amounts.coefficients], axis=2)
        return cls(coefficients, np.hstack([odds.variances, amounts.variances]), amounts.effects)

    @property
    def odds(self) -> GeneralizedLines:
        return GeneralizedLines(self.coefficients[..., :1].copy(), self.variances[:, :-1].copy())

    @property
    def amounts(self) -> MixedLines:
        coefficients, noise = self.coefficients[..., 1:].copy(), self.variances[:, -1:].copy()
        return MixedLines(coefficients, noise, self.effects)


class TwoTiles(NamedTuple):
    odds: GeneralizedTile
    amounts: MixedTile


def _answers(cells: VisitedNumbers) -> VisitedLevels:
    visits = cells.histories.visits
    answers = visits._replace(responses=(visits.responses > 0) * 1.0)
    codes = np.where(cells.missing, MISSING, cells.values > 0).astype(np.int32)
    return VisitedLevels(codes, _ANSWERS, histories=replace(cells.histories, visits=answers))


def _positive(cells: VisitedNumbers) -> VisitedNumbers:
    visits = cells.histories.visits
    kept = visits.responses > 0
    amounts = Visits(visits.counts(kept), visits.design[:, kept], visits.responses[kept])
    return replace(cells, histories=replace(cells.histories, visits=amounts))


@dataclass(frozen=True)
class TwoPartBlock(RegressionBlock[TwoPart, TwoLines]):
    settling_steps = LogisticBlock.settling_steps

    @cached_property
    def _odds(self) -> LogisticBlock:
        return LogisticBlock((self.column.occurrence,), self.constraints)

    @cached_property
    def _amounts(self) -> MixedBlock:
        return MixedBlock((self.column.amounts,), self.constraints)

    @property
    def outcomes(self) -> Sequence[str]:
        return _ANSWERS[1], ""

    def encode(self, cells: Sequence[VisitedNumbers], width: int) -> TwoTiles:
        odds = self._odds.encode([_answers(cells[0])], width)
        return TwoTiles(odds, self._amounts.encode([_positive(cells[0])], width))

    def initial(self, n_clusters: int) -> TwoLines:
        return TwoLines.of(self._odds.initial(n_clusters), self._amounts.initial(n_clusters))

    def n_parameters(self, n_clusters: int) -> int:
        return self._odds.n_parameters(n_clusters) + self._amounts.n_parameters(n_clusters)

    def log_density(self, parameters: TwoLines, tile: TwoTiles, out: Floats) -> tuple[Any, Any]:
        of_odds = self._odds.log_density(parameters.odds, tile.odds, out)
        return of_odds, self._amounts.log_density(parameters.amounts, tile.amounts, out)

    def distances(self, parameters: TwoLines, tile: TwoTiles, out: Floats) -> None:
        self._amounts.distances(parameters.amounts, tile.amounts, out)

    def accumulate(
        self,
        parameters: TwoLines,
        tile: TwoTiles,
        responsibilities: Floats,
        scratch: tuple[Any, Any],
    ) -> Statistics:
        """The information on both parts together, and then each part's own statistics."""
        odds = self._odds.accumulate(parameters.odds, tile.odds, responsibilities, scratch[0])
        amounts = self._amounts.accumulate(
            parameters.amounts, tile.amounts, responsibilities, scratch[1]
        )
        information = np.kron(odds[0], np.diag([1, 0])) + np.kron(amounts[0], np.diag([0, 1]))
        return information, *odds, *amounts

    def maximize(
        self, statistics: Statistics, sizes: Floats, previous: TwoLines, runs: Runs
    ) -> TwoLines:
        split = 3 + 2 * self.column.occurrence.random
        return TwoLines.of(
            self._odds.maximize(statistics[1:split], sizes, previous.odds, runs),
            self._amounts.maximize(statistics[split:], sizes, previous.amounts, runs),
        )

    def invalid(self, parameters: TwoLines) -> Bools:
        return self._odds.invalid(parameters.odds) | self._amounts.invalid(parameters.amounts)

    def repaired(self, parameters: TwoLines) -> TwoLines:
        return TwoLines.of(parameters.odds, self._amounts.repaired(parameters.amounts))

    def expected(self, predictors: Floats) -> Floats:
        """The chance of any amount, times the typical one."""
        return expit(predictors[..., 0]) * self._amounts.members[0].expected(predictors[..., 1:])

    def in_units(self, coefficients: Floats) -> Floats:
        amounts = self._amounts.members[0].in_units(coefficients[..., 1:])
        return np.concatenate([self._odds.in_units(coefficients[..., :1]), amounts], axis=2)

    def conditionals(
        self, parameters: TwoLines, cells: Sequence[VisitedNumbers]
    ) -> list[Conditional]:
        (answers,) = self._odds.conditionals(parameters.odds, [_answers(cells[0])])
        (amounts,) = self._amounts.conditionals(parameters.amounts, [_positive(cells[0])])
        assert isinstance(answers, Levels) and isinstance(amounts, Continuous)
        zeros = np.empty((len(answers.rows), len(parameters.coefficients)))
        for alike in answers.outcomes:
            zeros[alike.members] = alike.probabilities[:, 0]
        return [Continuous(cells[0], amounts.rows, PointOrRest(0.0, zeros, amounts.law))]

    def describe(self, parameters: TwoLines) -> Iterator[Entry]:
        yield from super().describe(parameters)
        for spreads in np.sqrt(parameters.odds.variances).T:
            yield Entry(self.column.name, "random_sd", spreads, f"intercept, for {_ANSWERS[1]}")
        of_amounts = self._amounts.describe(parameters.amounts)
        yield from (entry for entry in of_amounts if entry.parameter != "coefficient")
