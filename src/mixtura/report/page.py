"""`report.html`: the finding, the evidence, what was assumed, and how to repeat the run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mixtura.analysis.explanation import Explanation
from mixtura.analysis.imputation import Imputation
from mixtura.compute.threads import single_threaded_blas
from mixtura.findings import Voice, keyword, reasons, sentences
from mixtura.report import distributions, finding, pictures, scatter, tables
from mixtura.report.drawing import MOST_CLUSTERS
from mixtura.report.markup import fill, marked_name
from mixtura.report.results import Assignment
from mixtura.report.scene import SURE, Scene
from mixtura.report.study import Study, cells, in_words
from mixtura.result.fitted import Result

# These bound the page, whatever the table's size.
_TABLE_CLUSTERS, _TABLE_COLUMNS, _COMPARED_COLUMNS = 12, 20, 8
_DRAWN_COLUMNS, _FURTHER_CURVES, _FILLED_COLUMNS = 12, 3, 3
_MOST_MARKS, _TYPICAL_COLUMNS = 4, 6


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
    covers a sample. Without the shell `command`, the page shows the Python call.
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
            outcomes=[
                (outcome, cells(outcome, table, _COMPARED_COLUMNS)) for outcome in study.outcomes
            ],
            verdicts=[in_words(outcome, table) for outcome in study.outcomes],
            source=scene.table.source,
            document=document,
            command=command,
            call=finding.python_call(fitted),
            **_finding(scene, document),
            **described(scene),
            **_pictures(scene),
            **_assumptions(scene, voice),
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
    }


def _marks(scene: Scene, cluster: int) -> list[str]:
    """Phrases for what sets a cluster apart; if nothing does, for its curves and rankings."""
    traits = [trait.text for trait in scene.explanation.profiles.traits[cluster]]
    sketches = ((name, scene.variables[name].sketch()) for name in scene.ranked[:_MOST_MARKS])
    return traits[:_MOST_MARKS] or [f"{name} {texts[cluster]}" for name, texts in sketches if texts]


def described(scene: Scene) -> dict[str, Any]:
    """The template variables that describe the clusters, for the page of any method."""
    names, count = scene.fitted.cluster_names, min(len(scene.names), _TABLE_CLUSTERS)
    leading = (traits[0].column for traits in scene.explanation.profiles.traits[:count] if traits)
    plain = (
        n for n in (*leading, *scene.ranked[:_TABLE_COLUMNS]) if not scene.variables[n].sketch()
    )
    shown = list(dict.fromkeys(plain))[:_TYPICAL_COLUMNS]
    return {
        "explanation": scene.explanation,
        "names": names[:MOST_CLUSTERS],
        "tags": scene.names[:MOST_CLUSTERS],
        "labels": list(map(marked_name, range(len(names)), scene.names, names)),
        "marks": [_marks(scene, k) for k in range(min(len(names), MOST_CLUSTERS))],
        "tabled": scene.names[:count],
        "profiles": [tables.profile(scene, name, count) for name in scene.ranked[:_TABLE_COLUMNS]],
        "typical_columns": shown,
        "typical": tables.typical_rows(scene, count, shown) if shown else [],
        "clusters": pictures.clusters(scene),
    }


def _pictures(scene: Scene) -> dict[str, Any]:
    ranked = scene.ranked
    # Curves and rankings have no number in a table to stand for them.
    sketched = [name for name in ranked[_DRAWN_COLUMNS:] if scene.variables[name].sketch()]
    drawn = ranked[:_DRAWN_COLUMNS] + sketched[:_FURTHER_CURVES]
    filled = scatter.filled_columns(scene)[:_FILLED_COLUMNS] if scene.imputed else []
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


def _assumptions(scene: Scene, voice: Voice) -> dict[str, Any]:
    fitted = scene.fitted
    notices = sentences(fitted.summary.notices + scene.assignment.reading.findings(), voice)
    incomplete = sum(int(variable.cells.incomplete.sum()) for variable in scene.variables.values())
    return {
        "notices": list(dict.fromkeys(notices)),
        "families": finding.grouped(fitted.families),
        "left_out": finding.grouped(reasons(fitted.summary.left_out, voice)),
        "incomplete": incomplete / (scene.table.n_rows * len(scene.variables)),
    }
