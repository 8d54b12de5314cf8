"""The kinds of figure that `plot` draws, and the room that each needs."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
lazy from matplotlib import pyplot

from mixtura.errors import InputError
from mixtura.report import distributions, evidence, items, measures, scatter, splits
from mixtura.report.drawing import MOST_CLUSTERS, cover_glyphs
from mixtura.report.plane import Plane, numeric_columns
from mixtura.report.scene import Scene
from mixtura.result.fitted import Summary

_MOST_PANELS, _MOST_LINES, _MOST_COMPARED = 12, 20, 12


class Panel(NamedTuple):
    draw: Callable[[Axes], None]
    width: float = 6.4
    height: float = 4.4


def _clusters(scene: Scene, names: list[str]) -> list[Panel]:
    if not names and len(scene.variables) == 2 and len(numeric_columns(scene)) == 2:
        names = list(scene.variables)
    if names:
        return [Panel(partial(scatter.draw_plane, scene=scene, plane=Plane.of(scene, names)))]
    return [Panel(partial(scatter.draw_projection, scene=scene, projection=scene.projection))]


def _message(text: str) -> list[Panel]:
    """A panel with only this text, in place of a figure that would be empty."""

    def draw(ax: Axes) -> None:
        ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes)
        ax.set_axis_off()

    return [Panel(draw, 4.2, 1)]


def _columns(scene: Scene, names: list[str]) -> list[Panel]:
    width = 4.2 + 0.07 * min(16, max(len(str(name)) for name in scene.names))
    return [
        Panel(
            partial(distributions.draw_column, scene=scene, name=name),
            width,
            0.8 + distributions.column_height(scene, name),
        )
        for name in names or scene.ranked[:_MOST_PANELS]
    ]


def _imputed(scene: Scene, names: list[str]) -> list[Panel]:
    filled = scatter.filled_columns(scene)
    if whole := [name for name in names if name not in filled]:
        raise InputError(f'Column "{whole[0]}" has no filled cell to draw. Name another.')
    panels = [
        Panel(
            partial(scatter.draw_filled, scene=scene, name=name),
            4.2,
            0.9 + scatter.filled_height(scene, name),
        )
        for name in names or filled[:_MOST_PANELS]
    ]
    return panels or _message("The table has no filled cell to draw.")


def _alternatives(scene: Scene, names: list[str]) -> list[Panel]:
    if not splits.shown_counts(scene.fitted)[1:]:
        return _message("The search kept no other number of clusters.")
    return [Panel(partial(splits.draw_splits, scene=scene))]


def _items(scene: Scene, names: list[str]) -> list[Panel]:
    if others := [name for name in names if not items.is_item(scene, name)]:
        raise InputError(f'Column "{others[0]}" has no levels to draw. Name another.')
    if not (names := names or items.items(scene)):
        return _message("The model has no column of levels.")
    return [Panel(partial(items.draw_items, scene=scene, names=names), 7.5, items.height(names))]


def _importance(scene: Scene, names: list[str]) -> list[Panel]:
    names = names or scene.ranked[:_MOST_LINES]
    draw = partial(measures.draw_importance, explanation=scene.explanation, names=names)
    return [Panel(draw, height=1 + 0.28 * len(names))]


def _profile(scene: Scene, names: list[str]) -> list[Panel]:
    names = names or scene.ranked[:_MOST_LINES]
    draw = partial(measures.draw_profile, chart=scene.chart(names))
    return [Panel(draw, *measures.profile_size(len(scene.names), len(names) + 1))]


def _square(draw: Callable[[Axes], None], count: int) -> list[Panel]:
    side = max(2.2, 0.45 * count)
    return [Panel(draw, 2.4 + side, 1.4 + side)]


def _cluster_similarity(scene: Scene, names: list[str]) -> list[Panel]:
    draw = partial(measures.draw_cluster_similarity, explanation=scene.explanation)
    return _square(draw, min(len(scene.names), MOST_CLUSTERS))


def _column_similarity(scene: Scene, names: list[str]) -> list[Panel]:
    names = names or scene.ranked[:_MOST_COMPARED]
    draw = partial(measures.draw_column_similarity, explanation=scene.explanation, names=names)
    return _square(draw, len(names))


#: Each takes the columns that the user named, if any.
_OF_ROWS = {
    "clusters": _clusters,
    "columns": _columns,
    "imputed": _imputed,
    "alternatives": _alternatives,
    "items": _items,
}
_OF_CONTRASTS = {
    "importance": _importance,
    "profile": _profile,
    "similarity": _cluster_similarity,
    "column_similarity": _column_similarity,
}
#: A saved model can draw these with no table.
OF_SEARCH = {"criterion": evidence.draw_criterion, "convergence": evidence.draw_convergence}
KINDS = (*_OF_ROWS, *_OF_CONTRASTS, *OF_SEARCH)


def row_panels(kind: str, scene: Scene, names: list[str]) -> list[Panel]:
    if kind in _OF_CONTRASTS and len(scene.names) == 1:
        return _message("A single cluster leaves nothing to compare.")
    return (_OF_ROWS | _OF_CONTRASTS)[kind](scene, names)


def search_panels(kind: str, summary: Summary) -> list[Panel]:
    return [Panel(partial(OF_SEARCH[kind], summary=summary))]


def show(panels: list[Panel], ax: Any, named: bool) -> Any:
    """Draw on `ax` or new axes. Surplus panels are dropped, unless their columns were `named`."""
    axes = _new_axes(panels) if ax is None else np.ravel(ax)
    if named and len(axes) < len(panels):
        raise InputError(f"ax must hold {len(panels)} axes, one for each column, not {len(axes)}.")
    used = axes[: len(panels)]
    for panel, panel_ax in zip(panels, used, strict=False):
        panel.draw(panel_ax)
        cover_glyphs(panel_ax)
    return used[0] if len(used) == 1 else used


def _new_axes(panels: list[Panel]) -> Any:
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    heights = [
        max(panel.height for panel in panels[start : start + across])
        for start in range(0, len(panels), across)
    ]
    figure = pyplot.figure(figsize=(across * panels[0].width, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(heights), across, height_ratios=heights)
    return np.array([figure.add_subplot(grid[place]) for place in range(len(panels))])
