"""What a study reports besides the clusters: the table of fits, residuals, covariates, outcomes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from mixtura.analysis import outcomes
from mixtura.analysis.coefficients import coefficients
from mixtura.analysis.fit_table import NOTABLE, fit_table, local_dependence
from mixtura.analysis.notation import number_format, p_text, share_text
from mixtura.analysis.outcomes import Outcome
from mixtura.analysis.rows import largest, of_the_fit
from mixtura.analysis.slopes import slopes
from mixtura.columns.subjects import require_constant
from mixtura.engine.logit import Logit
from mixtura.report.results import Assignment
from mixtura.result.fitted import Result
from mixtura.table import Table
from mixtura.table.numerals import rounded

STUDY_FILES = ("fit_table.csv", "coefficients.csv", "comparisons.csv", "slopes.csv")
COEFFICIENT_HEADINGS = ("term", "log-odds", "error", "odds ratio", "95% interval", "p")
_WORST_PAIRS, _RECORDED_PAIRS = 5, 50


@dataclass(frozen=True)
class Study:
    names: list[Any]
    #: None unless the rows are those of the fit.
    fits: pl.DataFrame | None
    residuals: pl.DataFrame
    coefficients: pl.DataFrame | None
    #: The compared columns, corrected for uncertain membership; and over the rows as assigned.
    outcomes: list[Outcome]
    counted: list[Outcome]
    slopes: pl.DataFrame | None

    @classmethod
    def of(cls, fitted: Result, rows: Assignment, compared: Sequence[str] = ()) -> Self:
        reading, posterior = rows.reading, rows.posterior
        require_constant(reading.table, compared, "compare")
        return cls(
            fitted.cluster_names,
            fit_table(fitted, reading) if of_the_fit(fitted, reading.table) else None,
            local_dependence(fitted, reading, posterior),
            coefficients(fitted) if isinstance(fitted.model.prior, Logit) else None,
            outcomes.describe(fitted, reading, posterior, reading.table, compared),
            outcomes.tabulate(fitted, reading, posterior, compared),
            slopes(fitted) if fitted.schema.arrangement else None,
        )

    def frames(self) -> dict[str, pl.DataFrame]:
        compared = [outcome.frame(self.names) for outcome in self.outcomes]
        frames = (
            self.fits,
            self.coefficients,
            pl.concat(compared) if compared else None,
            self.slopes,
        )
        files = zip(STUDY_FILES, frames, strict=True)
        return {name: frame for name, frame in files if frame is not None}

    def record(self) -> dict[str, Any]:
        record = {"local_dependence": self.residuals.head(_RECORDED_PAIRS).to_dicts()}
        if self.outcomes:
            record["comparisons"] = [outcome.record(self.names) for outcome in self.outcomes]
        return record

    def coefficient_lines(self, most: int | None = None) -> list[tuple[int, list[str]]]:
        """For each coefficient, the index of its cluster and the texts of its line."""
        lines = [] if self.coefficients is None else self.coefficients[:most].to_dicts()
        places = {str(name): k for k, name in enumerate(self.names)}
        return [(places[str(line["cluster"])], _coefficient_texts(line)) for line in lines]

    @property
    def worst_pairs(self) -> list[dict[str, Any]]:
        return self.residuals.filter(pl.col("residual") > NOTABLE).head(_WORST_PAIRS).to_dicts()


def outcome_format(outcome: Outcome, table: Table) -> Callable[[float], str]:
    write = share_text if outcome.levels else number_format(table, outcome.column)
    return lambda value: write(value) if np.isfinite(value) else ""


def in_words(outcome: Outcome, table: Table) -> list[str | int]:
    """A sentence on which cluster stands out, as pieces of text and the indices of clusters."""
    if np.isfinite(outcome.estimates).all(axis=1).sum() < 2:
        return [f"{outcome.column} cannot be compared between the clusters."]
    if outcome.test and outcome.test[2] > 0.05:
        chance = f"p = {outcome.test[2]:.2f}"
        return [f"{outcome.column} does not differ clearly between the clusters ({chance})."]
    j, show = outcome.telling_level(), outcome_format(outcome, table)
    estimates = outcome.estimates[:, j]
    most, least = int(np.nanargmax(estimates)), int(np.nanargmin(estimates))
    verb = f"= {outcome.levels[j]} is commonest" if outcome.levels else "is highest"
    interval = f"95% interval {show(outcome.lower[most, j])} to {show(outcome.upper[most, j])}"
    others = f"{show(outcome.overall[j])} overall and {show(estimates[least])}"
    mean = "" if outcome.levels else "a mean of "
    figures = f": {mean}{show(estimates[most])} ({interval}), against {others} in cluster "
    return [f"{outcome.column} {verb} in cluster ", most, figures, least, "."]


def _coefficient_texts(line: Mapping[str, Any]) -> list[str]:
    """A term with its log-odds, their error, the odds ratio with its interval, and p."""

    def short(value: float | None) -> str:
        if value is None:
            return ""
        if value > 1e4:
            return "over 10,000"
        return "under 0.001" if 0 <= value < 1e-3 else rounded(value)

    return [
        line["term"],
        f"{line['estimate']:.4g}",
        "" if line["se"] is None else f"{line['se']:.3g}",
        short(line["odds_ratio"]),
        " to ".join(filter(None, map(short, (line["lower"], line["upper"])))),
        "" if line["p_value"] is None else p_text(line["p_value"]),
    ]


def cells(outcome: Outcome, table: Table, most: int) -> list[tuple[str, list[str]]]:
    """For the mean or each of the commonest levels, the estimate and interval in each cluster."""
    lines, show = [], outcome_format(outcome, table)
    for j in largest(outcome.overall, most):
        rows = np.column_stack([outcome.estimates[:, j], outcome.lower[:, j], outcome.upper[:, j]])
        # The correction leaves crumbs at levels that a cluster does not have.
        rows = rows.round(4) if outcome.levels else rows
        texts = [
            show(value) and f"{show(value)} ({show(low)} to {show(high)})"
            for value, low, high in rows
        ]
        lines.append((outcome.levels[j] if outcome.levels else "mean", texts))
    return lines
