"""What a study reports besides the clusters: the table of fits, residuals, covariates, outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from mixtura.analysis import outcomes
from mixtura.analysis.coefficients import coefficients
from mixtura.analysis.fit_table import NOTABLE, fit_table, local_dependence
from mixtura.analysis.outcomes import Outcome
from mixtura.engine.logit import Logit
from mixtura.report.results import Assignment
from mixtura.result.fitted import Result
from mixtura.table import Table

STUDY_FILES = ("fit_table.csv", "coefficients.csv", "comparisons.csv")
_WORST_PAIRS, _RECORDED_PAIRS = 5, 50


@dataclass(frozen=True)
class Study:
    names: list[Any]
    #: None unless the rows are those of the fit.
    fits: pl.DataFrame | None
    residuals: pl.DataFrame
    coefficients: pl.DataFrame | None
    outcomes: list[Outcome]

    @classmethod
    def of(cls, fitted: Result, rows: Assignment, compared: Sequence[str] = ()) -> Self:
        reading, posterior = rows.reading, rows.posterior
        of_the_fit = fitted.training is not None and reading.table is fitted.training.table
        return cls(
            fitted.cluster_names,
            fit_table(fitted, reading) if of_the_fit else None,
            local_dependence(fitted, reading, posterior),
            coefficients(fitted) if isinstance(fitted.model.prior, Logit) else None,
            outcomes.describe(fitted, reading, posterior, reading.table, compared)
            if compared
            else [],
        )

    def frames(self) -> dict[str, pl.DataFrame]:
        compared = [outcome.frame(self.names) for outcome in self.outcomes]
        frames = self.fits, self.coefficients, pl.concat(compared) if compared else None
        files = zip(STUDY_FILES, frames, strict=True)
        return {name: frame for name, frame in files if frame is not None}

    def record(self) -> dict[str, Any]:
        record = {"local_dependence": self.residuals.head(_RECORDED_PAIRS).to_dicts()}
        if self.outcomes:
            record["comparisons"] = [outcome.record(self.names) for outcome in self.outcomes]
        return record

    @property
    def worst_pairs(self) -> list[dict[str, Any]]:
        return self.residuals.filter(pl.col("residual") > NOTABLE).head(_WORST_PAIRS).to_dicts()


def shown(outcome: Outcome, table: Table, value: float) -> str:
    if not np.isfinite(value):
        return ""
    return f"{value:.0%}" if outcome.levels else table.show(outcome.column, value)


def in_words(outcome: Outcome, table: Table) -> list[str | int]:
    """A sentence on which cluster stands out, as pieces of text and the indices of clusters."""
    if len(outcome.estimates) == 1 or not np.isfinite(outcome.estimates).all():
        return [f"{outcome.column} cannot be compared between the clusters."]
    if outcome.test and outcome.test[2] > 0.05:
        chance = f"p = {outcome.test[2]:.2f}"
        return [f"{outcome.column} does not differ clearly between the clusters ({chance})."]
    spread = np.ptp(outcome.estimates, axis=0).round(9)
    # Two levels vary equally. The later is reported, since it is the "yes" or "true".
    j = len(spread) - 1 - int(spread[::-1].argmax())
    estimates, show = outcome.estimates[:, j], partial(shown, outcome, table)
    most, least = int(estimates.argmax()), int(estimates.argmin())
    verb = f"= {outcome.levels[j]} is commonest" if outcome.levels else "is highest"
    interval = f"95% interval {show(outcome.lower[most, j])} to {show(outcome.upper[most, j])}"
    others = f"{show(outcome.overall[j])} overall and {show(estimates[least])}"
    figures = f": {show(estimates[most])} ({interval}), against {others} in cluster "
    return [f"{outcome.column} {verb} in cluster ", most, figures, least, "."]


def cells(outcome: Outcome, table: Table, most: int) -> list[tuple[str, list[str]]]:
    """For the mean or each of the commonest levels, the estimate and interval in each cluster."""
    lines, show = [], partial(shown, outcome, table)
    for j in np.sort(np.argsort(-outcome.overall, kind="stable")[:most]):
        rows = zip(outcome.estimates[:, j], outcome.lower[:, j], outcome.upper[:, j], strict=True)
        texts = [f"{show(value)} ({show(low)} to {show(high)})" for value, low, high in rows]
        lines.append((outcome.levels[j] if outcome.levels else "mean", texts))
    return lines
