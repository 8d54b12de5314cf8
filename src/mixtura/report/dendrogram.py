"""A dendrogram that stays legible: a large tree shows its top, with a wedge for each branch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mixtura.arrays import Floats, Ints
from mixtura.distance import trees
from mixtura.report import drawing
from mixtura.report.palette import INK, MUTED, colour
from mixtura.result.partition import Tree

#: Up to this many rows, each has a line of its own.
MOST_ROWS = 100
_BRANCHES = 50
_INCHES_A_LINE = 0.16


def figure_size(linkage: Floats) -> tuple[float, float]:
    return 9.0, max(3.0, 1.4 + _INCHES_A_LINE * _lines(linkage))


def _lines(linkage: Floats) -> int:
    """The number of tips that are drawn. In a large tree, equal rows always share one."""
    n = len(linkage) + 1
    return n if n <= MOST_ROWS else min(_BRANCHES, trees.clusters_at(linkage, 0))


def draw_dendrogram(ax: Axes, linkage: Floats, labels: Ints, names: Sequence[str]) -> None:
    """Draw the tree with its root at the left, coloured by `labels`, which are a cut of it."""
    n, n_clusters = len(labels), int(labels.max()) + 1
    heights, sizes = trees.node_heights(linkage), trees.node_sizes(linkage)
    places = trees.first_leaves(linkage)
    first_shown = 2 * n - _lines(linkage)
    forks = trees.children(linkage)[first_shown - n :]
    tips = forks[forks < first_shown] if len(forks) else np.array([2 * n - 2])
    tips = tips[np.argsort(places[tips])]
    first_rows = np.argsort(places[:n])[places]

    def shade(node: int) -> str:
        return INK if node > 2 * n - 1 - n_clusters else colour(labels[first_rows[node]])

    level = {tip: float(line) for line, tip in enumerate(tips.tolist())}
    branches, shades = [], []
    for node, pair in enumerate(forks.tolist(), first_shown):
        level[node] = (level[pair[0]] + level[pair[1]]) / 2
        for child in pair:
            corner = heights[node], level[child]
            branches.append([(heights[node], level[node]), corner, (heights[child], level[child])])
            shades.append(shade(child))
    ax.add_collection(LineCollection(branches, colors=shades, linewidths=1.1, clip_on=False))

    folded = tips[tips >= n].tolist()
    wedges = [[(heights[t], level[t]), (0, level[t] - 0.4), (0, level[t] + 0.4)] for t in folded]
    ax.add_collection(PolyCollection(wedges, color=list(map(shade, folded)), alpha=0.6, lw=0.8))
    shown = list({names[tip] for tip in tips if tip < n})
    short = dict(zip(shown, drawing.labels(shown, 44), strict=True))
    texts = [short[names[tip]] if tip < n else f"({sizes[tip]:,} rows)" for tip in tips]
    _frame(ax, texts, float(heights.max()))
    _compress_if_towering(ax, heights[first_shown:])
    _mark_cut(ax, linkage, np.bincount(labels))
    drawing.cover_glyphs(ax)


def save_dendrogram(tree: Tree, source: str, path: Path) -> None:
    measured = tree.partition.measured
    figure = Figure(figure_size(tree.linkage), layout="constrained")
    ax = figure.subplots()
    method = f"{tree.method} linkage, {measured.metric_name} distances"
    ax.set_title(f"{drawing.labels([source], 30)[0]}: {method}", fontsize="medium")
    draw_dendrogram(ax, tree.linkage, tree.partition.labels, measured.row_names)
    figure.savefig(path, dpi=130)


def _frame(ax: Axes, texts: list[str], top: float) -> None:
    drawing.dress(ax, "bottom")
    ax.set_yticks(range(len(texts)), texts, fontsize=8)
    ax.tick_params(axis="y", labelleft=False, labelright=True, length=0)
    ax.set(xlim=(1.03 * top or 1, 0), ylim=(len(texts) - 0.3, -0.7), xlabel="height")


def _compress_if_towering(ax: Axes, heights: Floats) -> None:
    """Use a logarithmic scale above the ordinary heights, if an outlier would flatten them."""
    heights = heights[heights > 0]
    if len(heights) and heights.max() > 100 * np.median(heights):
        ordinary = heights[heights <= 100 * np.median(heights)]
        bend, top = (float(f"{part.max():.2g}") for part in (ordinary, heights))
        ax.set_xscale("symlog", linthresh=bend, linscale=2 * np.log10(top / bend) + 1)
        ticks = [0, bend / 2, bend, top] if top > 2 * bend else [0, bend / 2, top]
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        ax.set(xlim=(1.5 * top, 0), xlabel=f"height (logarithmic above {bend:g})")


def _mark_cut(ax: Axes, linkage: Floats, sizes: Ints) -> None:
    k = len(sizes)
    handles = [
        Line2D([], [], color=colour(cluster), lw=3, label=f"{cluster}: {size:,}")
        for cluster, size in enumerate(sizes[: drawing.MOST_CLUSTERS].tolist())
    ]
    if k > 1:
        above, below = linkage[1 - k :, 2].min(), linkage[: 1 - k, 2].max(initial=0)
        # With ties or inversions, no line may separate the mergers made from those undone.
        if below < above:
            ax.axvline(float(above + below) / 2, color=MUTED, ls="--", lw=1)
    shown = "cluster: rows" if k == len(handles) else f"largest of {k:,}\ncluster: rows"
    ax.legend(
        handles=handles,
        title=shown,
        loc="upper right",
        bbox_to_anchor=(0, 1),
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        alignment="left",
    )
