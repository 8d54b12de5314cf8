"""The item profile: a line for each cluster across the columns of levels."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from mixtura.arrays import Floats
from mixtura.families.base import share
from mixtura.report.drawing import MOST_CLUSTERS, cluster_handles, dress, key, labels
from mixtura.report.palette import WASH, colour
from mixtura.report.scene import Scene
from mixtura.table import Categories

_MOST_ITEMS = 30


def is_item(scene: Scene, name: str) -> bool:
    variable = scene.variables[name]
    return isinstance(variable.cells, Categories) and variable.sketch() is None


def items(scene: Scene) -> list[str]:
    """The columns of levels that best tell the clusters apart, in the table's order."""
    chosen = [name for name in scene.ranked if is_item(scene, name)][:_MOST_ITEMS]
    return [name for name in scene.variables if name in chosen]


def _profile(scene: Scene, name: str) -> tuple[str, Floats]:
    """A column's heading, and a value from 0 to 1 for each cluster, (K,).

    That is the mean position on an ordered scale, or else the share of the most telling level.
    """
    cells, totals = scene.variables[name].cells, scene.census.totals(name)
    assert isinstance(cells, Categories)
    on_scale = len(cells.levels) - len(scene.table.off_scale(name))
    ordered = on_scale if scene.table.ordered(name) else 0
    if (steps := scene.variables[name].column.n_steps or ordered) > 2:
        counts = totals.sums[:, :steps]
        return name, share(counts @ np.linspace(0, 1, steps), counts.sum(axis=1), np.nan)
    profiles = scene.explanation.profiles
    heading = profiles.headings[scene.explanation.columns.index(name)]
    return heading, totals.means[:-1, profiles.levels[name]]


def height(names: list[str]) -> float:
    return max(2.2, 0.8 + 0.24 * len(names))


def draw_items(ax: Axes, scene: Scene, names: list[str]) -> None:
    headings, values = zip(*(_profile(scene, name) for name in names), strict=True)
    for k, profile in enumerate(np.array(values).T[:MOST_CLUSTERS]):
        ax.plot(profile, range(len(names)), "o-", color=colour(k), ms=4, lw=1.6, clip_on=False)
    ax.set_yticks(range(len(names)), labels(headings, 34))
    ax.set(xlim=(0, 1), ylim=(len(names) - 0.6, -0.4), xlabel="share, or place on the scale")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(color=WASH)
    dress(ax, "bottom")
    key(ax, cluster_handles(scene.names), "cluster")
