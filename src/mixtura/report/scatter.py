"""Rows as points: the clusters in a plane, and filled cells with their intervals."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from mixtura.analysis.filling import Fill
from mixtura.analysis.projection import Projection
from mixtura.arrays import Bools, Floats, Ints, fixed_draws
from mixtura.families.numeric import representative
from mixtura.report import drawing
from mixtura.report.drawing import MOST_CLUSTERS, Ellipses, dress, labels
from mixtura.report.palette import colour
from mixtura.report.plane import Plane
from mixtura.report.scene import SURE, Scene, spread
from mixtura.table import Numbers

_MOST_CELLS = 16


def is_flat(projection: Projection) -> bool:
    """Whether the table has a single dimension."""
    return not projection.coordinates[:, 1].any()


def draw_projection(ax: Axes, scene: Scene, projection: Projection) -> None:
    points, rng = projection.coordinates.copy(), fixed_draws()
    titles, outlines = list(projection.axes), None
    if is_flat(projection):
        points = np.column_stack([points[:, 0], rng.random(len(points))])
        titles[1] = "spread at random"
    else:
        outlines = Ellipses(projection.means, projection.covariances).outlines()
        if len(np.unique(points, axis=0)) < len(points) / 2:
            # Equal rows would hide each other.
            points = points + rng.normal(0, 0.012, points.shape) * np.ptp(points, axis=0)
            titles[0] += " (jittered)"
    ax.set(xlabel=titles[0], ylabel=titles[1], xticks=[], yticks=[])
    rows, (name, *others) = projection.rows, scene.variables
    cells = scene.variables[name].cells.take(rows)
    alone = not (others or scene.variables[name].sketch())
    if alone and isinstance(cells, Numbers) and not cells.incomplete.all():
        # A single column is better shown in its own units.
        points[:, 0] = representative(cells)
        known = ~np.isnan(points[:, 0])
        rows, points = rows[known], points[known]
        drawing.scale_axis(ax.xaxis, scene.table, name)
        ax.set_xlabel(drawing.wrapped(name, 36))
    _draw_clusters(ax, scene, rows, points, outlines)


def draw_plane(ax: Axes, scene: Scene, plane: Plane) -> None:
    outlines = plane.outlines(scene.fitted.model, scene.assignment.posterior[plane.rows])
    _draw_clusters(ax, scene, plane.rows, plane.points, outlines)
    plane.name_axes(ax)


def _draw_clusters(
    ax: Axes, scene: Scene, rows: Ints, points: Floats, outlines: Floats | None
) -> None:
    clusters, handles = scene.assignment.labels[rows], drawing.cluster_handles(scene.names)
    drawing.draw_points(ax, points, clusters)
    if (doubtful := scene.uncertain(rows)).any():
        handles.append(drawing.ring_points(ax, points, doubtful, f"under {SURE:.0%} sure"))
    present = np.unique(clusters).tolist()
    # Among many clusters, thick ellipses and boxes would hide the rows.
    crowded = len(present) > MOST_CLUSTERS
    if outlines is not None:
        outlines = outlines[present]
        for k, outline in zip(present, outlines, strict=True):
            ax.plot(*outline, color=colour(k), lw=0.3 if crowded else 1.3)
    # Numbers on the clusters do the work of colour in black and white. Names would hide the rows.
    if len(present) > 1 and all(len(str(name)) <= 3 for name in scene.names):
        tags = labels(scene.names[k] for k in present)
        for place, k in enumerate(present):
            middle = np.median(points[clusters == k, 0])
            top = [(middle, 1.02)] if outlines is None else outlines[place].T
            box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": colour(k)}
            x, y = max(top, key=lambda point: point[1])
            ax.annotate(
                tags[place],
                (x, y),
                ha="center",
                va="center",
                bbox=None if crowded else box,
                size="xx-small" if crowded else None,
                in_layout=False,
            )
    drawing.frame_points(ax, points, outlines)
    dress(ax, "left", "bottom")
    if not crowded:
        drawing.key(ax, handles, "cluster")


def filled_columns(scene: Scene) -> list[str]:
    """The columns whose filled cells have an interval or a probability, the most filled first."""
    fills = scene.imputation.fills
    names = (name for name in fills if name in scene.variables and _drawable(fills[name]).any())
    return sorted(names, key=lambda name: -len(fills[name].rows))


def _drawable(fill: Fill) -> Bools:
    return np.isfinite(fill.lower if fill.numeric else fill.probability)


def filled_height(scene: Scene, name: str) -> float:
    return max(0.9, 0.45 + 0.14 * min(len(scene.imputation.fills[name].rows), _MOST_CELLS))


def draw_filled(ax: Axes, scene: Scene, name: str) -> None:
    """Draw some of a column's filled cells, evenly spaced by value, each with its interval."""
    whole = scene.imputation.fills[name]
    fill = whole.take(_drawable(whole))
    places = fill.values if fill.numeric else fill.probability
    shown = spread(np.argsort(places, kind="stable"), _MOST_CELLS)
    lines, texts = np.arange(len(shown)), [f"row {row + 1:,}" for row in fill.rows[shown]]
    colours = [colour(k) for k in scene.assignment.labels[fill.rows[shown]]]
    if fill.numeric:
        ax.hlines(lines, fill.lower[shown], fill.upper[shown], colours, lw=2, alpha=0.55)
        drawing.scale_axis(ax.xaxis, scene.table, name)
    else:
        ax.hlines(lines, 0, places[shown], colours, lw=2, alpha=0.55)
        texts = labels((f"{t}: {v}" for t, v in zip(texts, fill.values[shown], strict=True)), 24)
        ax.set(xlim=(0, 1.04), xticks=[0, 0.5, 1])
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.scatter(places[shown], lines, 20, colours, zorder=3)
    ax.set_yticks(lines, texts, fontsize="small")
    ax.set_ylim(len(shown) - 0.4, -0.6)
    if len(shown) < len(whole.rows):
        ax.set_xlabel(f"{len(shown)} of {len(whole.rows):,} cells")
    drawing.set_title(ax, name)
    dress(ax, "bottom")
