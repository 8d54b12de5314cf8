"""`report.html`: the finding, the evidence, what was assumed, and how to repeat the run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mixtura.analysis.explanation import Explanation
from mixtura.analysis.imputation import Imputation
from mixtura.analysis.outcomes import Outcome
from mixtura.analysis.rows import weights_or_ones
from mixtura.compute.threads import single_threaded_blas
from mixtura.families.regression.columns import Regression
from mixtura.findings import Voice, keyword, reasons, sentences
from mixtura.report import distributions, finding, measures, pictures, scatter
from mixtura.report.cards import cards
from mixtura.report.markup import fill, marked_name
from mixtura.report.results import Assignment
from mixtura.report.scene import SURE, Scene
from mixtura.report.study import COEFFICIENT_HEADINGS, Study, cells, in_words
from mixtura.result.fitted import Result
from mixtura.table import Numbers

# These bound the page, whatever the table's size.
_TABLE_CLUSTERS, _TABLE_COLUMNS, _COMPARED_COLUMNS = 12, 20, 8
_DRAWN_COLUMNS, _FURTHER_CURVES, _FILLED_COLUMNS = 9, 3, 3
_TYPICAL_COLUMNS, _COEFFICIENTS = 6, 200


def render(
    fitted: Result,
    assignment: Assignment,
    explanation: Explanation,
    *,
    imputation: Imputation | None = None,
    study: Study | None = None,
    document: Mapping[str, Any] | None = None,
    command: str | None = None,
    voice: Voice = keyword,
) -> str:
    """One page that needs no network and no script.

    `document` is the content of `summary.json`, whose sizes are the true ones if the assignment
    covers a sample. Without the shell `command`, a line or more, the page shows the Python call.
    """
    scene = Scene(fitted, assignment, explanation, imputation, finding.tags(fitted.cluster_names))
    document = document or {}
    with single_threaded_blas():
        study, table = study or Study.of(fitted, assignment), scene.table
        return fill(
            "report.html",
            fitted=fitted,
            summary=fitted.summary,
            study=study,
            outcomes=[(one, cells(one, table, _COMPARED_COLUMNS)) for one in study.outcomes],
            verdicts=[in_words(outcome, table) for outcome in study.counted],
            coefficient_headings=COEFFICIENT_HEADINGS,
            coefficients=study.coefficient_lines(_COEFFICIENTS),
            source=scene.table.source,
            document=document,
            command=command,
            call=finding.python_call(fitted),
            **_finding(scene, document),
            **described(scene, study.counted),
            **_pictures(scene),
            **_assumptions(scene, study, voice),
        )


def _finding(scene: Scene, document: Mapping[str, Any]) -> dict[str, Any]:
    fitted, rows = scene.fitted, scene.assignment
    counted = np.bincount(rows.labels, minlength=len(scene.names)).tolist()
    sizes = document.get("sizes", counted)
    sure, doubts = 1 - scene.uncertain().mean(), scene.explanation.cluster_uncertainty
    return {
        "headline": finding.headline(fitted, sum(sizes)),
        "on_the_count": finding.on_the_count(fitted),
        "on_the_rows": finding.on_the_rows(fitted, sure, SURE, doubts[np.array(counted) > 0]),
        "structure": finding.in_words(fitted.model),
        "sizes": sizes,
        "n_assigned": scene.table.n_rows,
        "n_outliers": document.get("n_outliers", int(rows.outliers.sum())),
        "n_set_aside": int((rows.outliers & (weights_or_ones(fitted, rows.reading) == 0)).sum()),
        "support": finding.support_lines(fitted),
    }


def described(scene: Scene, outcomes: Sequence[Outcome] = ()) -> dict[str, Any]:
    """The template variables that describe the clusters, for the page of any method."""
    names, count = scene.fitted.cluster_names, min(len(scene.names), _TABLE_CLUSTERS)
    leading = (traits[0].column for traits in scene.explanation.profiles.traits[:count] if traits)
    plain = (
        n for n in (*leading, *scene.ranked[:_TABLE_COLUMNS]) if not scene.variables[n].sketch()
    )
    shown = list(dict.fromkeys(plain))[:_TYPICAL_COLUMNS]
    restated, arrangement = scene.explanation.restated, scene.fitted.schema.arrangement
    read = (variable.cells for variable in scene.variables.values())
    return {
        "explanation": scene.explanation,
        "unit": scene.fitted.unit,
        "regressions": isinstance(scene.variables[scene.ranked[0]].column, Regression),
        "adjusted_for": arrangement and arrangement.adjusted_for,
        "names": names,
        "tags": scene.names,
        "labels": list(map(marked_name, range(len(names)), scene.names, names, strict=False)),
        "cards": cards(scene, outcomes),
        "profile": pictures.profile(scene),
        "restating": restated and finding.on_restating(restated),
        "n_uncounted": int((scene.assignment.outliers & (scene.census.weights == 0)).sum()),
        "weighted": scene.weighted,
        "has_intervals": any(
            isinstance(cells, Numbers) and cells.bounds is not None for cells in read
        ),
        "tabled": scene.names[:count],
        "profiles": [
            (scene.profile(name), scene.variables[name].sketch())
            for name in scene.ranked[:_TABLE_COLUMNS]
        ],
        "shading": measures.shading,
        "typical_columns": shown,
        "typical": _typical_rows(scene, count, shown) if shown else [],
        "clusters": pictures.clusters(scene),
    }


def _typical_rows(scene: Scene, count: int, names: list[str]) -> list[tuple[int, str, list[str]]]:
    """For the first clusters' typical rows: the cluster, the row's place and its cells."""
    table, subject = scene.table, scene.fitted.subject

    def place(row: int) -> str:
        return f"{subject} {table.text(row, subject)}" if subject else table.row_name(row)

    def text(row: int, name: str) -> str:
        cells = scene.variables[name].cells
        if isinstance(cells, Numbers):
            value = cells.values[row]
            return table.text(row, name) if np.isnan(value) else table.show(name, value)
        return table.text(row, name) if cells.incomplete[row] else cells.levels[cells.codes[row]]

    return [
        (k, place(row), [text(row, name) for name in names])
        for k, rows in enumerate(scene.explanation.profiles.typical_rows[:count])
        for row in rows
    ]


def _pictures(scene: Scene) -> dict[str, Any]:
    ranked = scene.ranked
    # Curves and rankings have no number in a table to stand for them.
    sketched = [name for name in ranked[_DRAWN_COLUMNS:] if scene.variables[name].sketch()]
    drawn = ranked[:_DRAWN_COLUMNS] + sketched[:_FURTHER_CURVES]
    # The first figure has shown the terms.
    drawn = [name for name in drawn if scene.variables[name].column.width == 1]
    drawable = scene.imputed and not scene.table.arranged
    filled = scatter.filled_columns(scene)[:_FILLED_COLUMNS] if drawable else []
    curves = [distributions.paths(scene, name) is not None for name in drawn]
    return {
        "has_curves": any(curves),
        "has_bars": not all(curves),
        "item_profile": pictures.item_profile(scene),
        "splits": pictures.splits(scene),
        "criterion": pictures.criterion(scene.fitted),
        "convergence": pictures.convergence(scene.fitted.summary),
        "columns": [pictures.column(scene, name, _TABLE_CLUSTERS) for name in drawn],
        "filled": [pictures.filled(scene, name) for name in filled],
        "n_filled": scene.imputed.n_cells if scene.imputed else 0,
    }


def _assumptions(scene: Scene, study: Study, voice: Voice) -> dict[str, Any]:
    fitted = scene.fitted
    compared = {outcome.column for outcome in study.outcomes} & fitted.summary.left_out.keys()
    left_out = reasons(fitted.summary.left_out, voice) | dict.fromkeys(compared, "compared")
    notices = sentences(fitted.summary.notices + scene.assignment.reading.findings(), voice)
    incomplete = sum(int(variable.cells.incomplete.sum()) for variable in scene.variables.values())
    incomplete -= sum(int(rows.sum()) for rows in scene.census.skipped.values())
    return {
        "notices": list(dict.fromkeys(notices)),
        "families": finding.grouped(fitted.families),
        "left_out": finding.grouped(left_out),
        "incomplete": incomplete,
        "n_cells": scene.table.n_rows * len(scene.variables),
    }
