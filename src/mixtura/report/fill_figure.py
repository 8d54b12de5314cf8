"""Observed against filled values, for the known cells that were hidden as a check."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixtura.analysis.fill_quality import Check
from mixtura.analysis.rows import largest
from mixtura.report.drawing import cover_glyphs, dress, labels, name_columns, scale_axis, set_title
from mixtura.report.palette import INK, MUTED, colour
from mixtura.table import Table

_MOST_PANELS, _ACROSS, _MOST_LEVELS = 12, 4, 8


def save_fill_figure(checks: Sequence[Check], table: Table, path: Path) -> None:
    """A panel for each of the first dozen columns."""
    checks = checks[:_MOST_PANELS]
    across = min(len(checks), _ACROSS)
    down = -(-len(checks) // across)
    figure = Figure(figsize=(3 * across, 3 * down), layout="constrained")
    for place, check in enumerate(checks, 1):
        ax = figure.add_subplot(down, across, place)
        (_draw_numbers if check.numeric else _draw_levels)(ax, check, table)
        ax.set(xlabel="observed", ylabel="filled")
        set_title(ax, check.column)
        dress(ax, "left", "bottom")
        cover_glyphs(ax)
    figure.savefig(path, dpi=110)


def _draw_numbers(ax: Axes, check: Check, table: Table) -> None:
    ends = [check.observed.min(), check.observed.max()]
    ax.plot(ends, ends, color=MUTED, linewidth=1)
    ax.scatter(check.observed, check.filled, 12, colour(0), alpha=0.6, linewidths=0)
    for axis in (ax.xaxis, ax.yaxis):
        scale_axis(axis, table, check.column)


def _draw_levels(ax: Axes, check: Check, table: Table) -> None:
    """How many cells of each of the commonest levels got each."""
    levels, counts = np.unique(check.observed, return_counts=True)
    levels = levels[largest(counts, _MOST_LEVELS)]
    crossed = (check.filled == levels[:, None]) * 1 @ (check.observed == levels[:, None]).T
    ax.imshow(crossed, "Blues", origin="lower", aspect="auto", vmin=0, vmax=2 * crossed.max() + 1)
    for (row, column), count in np.ndenumerate(crossed):
        ax.text(column, row, str(count), ha="center", va="center", color=INK, fontsize="small")
    name_columns(ax, levels.tolist())
    ax.set_yticks(range(len(levels)), labels(levels, 12))
