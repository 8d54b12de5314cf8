"""Figures of an explanation: the columns' importance, the profile, and the heat maps."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, Normalize, to_hex
from matplotlib.ticker import PercentFormatter

from mixtura.analysis.explanation import Explanation
from mixtura.arrays import Floats
from mixtura.errors import InputError
from mixtura.report.drawing import MOST_CLUSTERS, dress, labels, name_columns
from mixtura.report.finding import percent
from mixtura.report.palette import INK, MUTED, WASH, colour
from mixtura.report.scene import Chart, Scene

#: The colours of differences from −2 to 2 standard deviations.
_DIVERGING = LinearSegmentedColormap.from_list("diverging", ["#2B6CA3", "#FFFFFF", "#B5432A"])
_DIFFERENCES = Normalize(-2, 2, clip=True)
#: More clusters than this leave no room for bars, and their profile is a heat map.
_MOST_BARRED = 8
_MOST_TERMS = 21


def _ink_on(shade: Any) -> str:
    """The colour in which text can be read on a shade."""
    return INK if np.dot(shade[:3], (0.3, 0.59, 0.11)) > 0.52 else "#FFFFFF"


def shading(difference: float) -> tuple[str, str]:
    """The colours of a cell in the page's heat map, and of its text."""
    shade = _DIVERGING(_DIFFERENCES(difference))
    return to_hex(shade), _ink_on(shade)


def draw_importance(ax: Axes, explanation: Explanation, names: Sequence[str]) -> None:
    powers = explanation.column_power[[explanation.columns.index(name) for name in names]]
    bars = ax.barh(range(len(names)), powers, 0.65, color="#52606D")
    ax.bar_label(bars, fmt="{:.0%}", padding=3, fontsize="small")
    ax.set_yticks(range(len(names)), labels(names, 30))
    ax.set(xlim=(0, 1.12), ylim=(len(names) - 0.4, -0.6), xticks=np.linspace(0, 1, 5))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("discriminative power")
    if explanation.baseline_power > 0.005:
        ax.axvline(explanation.baseline_power, color=MUTED, ls=":")
        ax.set_xlabel("discriminative power (dotted: of a useless column)")
    dress(ax, "bottom")


def profile_size(count: int, n_columns: int) -> tuple[float, float]:
    if count > _MOST_BARRED:
        return min(4.2 + 0.45 * count, 11), max(3, 1.2 + 0.3 * n_columns)
    return 2.9 + max(1.05 * count, 3.6), 1 + 0.32 * n_columns


def draw_profile(ax: Axes, chart: Chart) -> None:
    """For each cluster and column, a bar from the average of all rows, beside the figure itself."""
    profiles, count = chart.profiles, len(chart.names)
    differences = np.transpose([profile.differences for profile in profiles])
    headings, lines = labels((p.heading for p in profiles), 32), np.arange(len(profiles))
    if count > _MOST_BARRED:
        _heat_map(ax, differences.T, _DIVERGING, _DIFFERENCES, "+z.1f", "SDs from all rows")
        ax.set_yticks(lines, headings)
        _name_clusters(ax, chart.names)
        return
    # One extreme cluster must not flatten the bars of the others.
    reach = np.clip(np.abs(differences).max(), 1, 2.5)
    lengths = 0.46 * differences.clip(-reach, reach) / reach
    ax.barh(lines[::2], count + 0.6, 1, -0.5, color=WASH, alpha=0.6, lw=0)
    ax.vlines(range(count), -0.5, len(lines) - 0.5, MUTED, lw=0.8)
    for k in range(count):
        ax.barh(lines, lengths[k], 0.62, k, color=colour(k), lw=0)
    size = "medium" if count <= 4 else "small"
    for line, profile in enumerate(profiles):
        *texts, overall = (labels([text], 14)[0] for text in (*profile.texts, profile.overall))
        for k, text in enumerate(texts):
            above = lengths[k, line] > 0
            side, gap = ("right", -0.04) if above else ("left", 0.04)
            ax.text(k + gap, line, text, ha=side, va="center", size=size, in_layout=False)
        ax.text(count + 0.06, line, overall, ha="right", va="center", size=size)
    titles = labels((f"Cluster {n}" if isinstance(n, int) else n for n in chart.names), 26, 13)
    tops = [f"{title}\n{percent(s)} of rows" for title, s in zip(titles, chart.shares, strict=True)]
    ax.set_xticks([*range(count), count - 0.1], [*tops, "All\nrows"])
    ax.set_yticks(lines, headings)
    ax.set(xlim=(-0.5, count + 0.1), ylim=(len(lines) - 0.5, -0.5))
    ax.set_xlabel("bars: below (left) or above (right) the average of all rows", size="small")
    dress(ax)
    ax.tick_params(labeltop=True, labelbottom=False)


def draw_terms(ax: Axes, scene: Scene, name: str) -> None:
    """The clusters' most telling terms, and how much commoner each is in each cluster."""
    variable = scene.variables[name]
    entries = list(islice(variable.block.describe(variable.portrayed), _MOST_TERMS))
    shares = np.array([entry.values for entry in entries])
    ratios = shares / (shares @ scene.fitted.model.proportions)[:, None]
    order = np.argsort(ratios.argmax(axis=1), kind="stable")
    meaning = "log₂ of the share over that in all rows"
    _heat_map(ax, np.log2(ratios[order]), _DIVERGING, _DIFFERENCES, "+z.1f", meaning)
    ax.set_yticks(range(len(order)), labels((entries[j].level for j in order), 22))
    _name_clusters(ax, scene.names)


def draw_cluster_similarity(ax: Axes, explanation: Explanation) -> None:
    names = explanation.cluster_names[:MOST_CLUSTERS]
    values = explanation.cluster_similarity[: len(names), : len(names)]
    _similarity_map(ax, values, names)
    _name_clusters(ax, names)


def draw_column_similarity(ax: Axes, explanation: Explanation, names: Sequence[str]) -> None:
    if unknown := [name for name in names if name not in explanation.similar_columns]:
        raise InputError(
            f"Similarities are kept for the {len(explanation.similar_columns)} most important "
            f'columns, and "{unknown[0]}" is not among them.'
        )
    places = [explanation.similar_columns.index(name) for name in names]
    _similarity_map(ax, explanation.column_similarity[np.ix_(places, places)], names)
    name_columns(ax, names)


def _similarity_map(ax: Axes, values: Floats, names: Sequence[Any]) -> None:
    _heat_map(ax, values, colormaps["Purples"], Normalize(0, 1, clip=True), "z.2f", "similarity")
    ax.set_yticks(range(len(names)), labels(names, 18))


def _name_clusters(ax: Axes, names: Sequence[Any]) -> None:
    """Name the columns of a heat map, under a strip in the clusters' colours."""
    step = -(-len(names) // MOST_CLUSTERS)
    name_columns(ax, names[::step], np.arange(0.0, len(names), step))
    x, colours = np.arange(len(names)), [colour(k) for k in range(len(names))]
    strip = ax.get_xaxis_transform()
    ax.hlines(np.zeros(len(x)), x - 0.47, x + 0.47, colours, lw=5, transform=strip, clip_on=False)
    ax.set_xlabel("cluster")


def _heat_map(
    ax: Axes, values: Floats, shades: Colormap, scale: Normalize, form: str, meaning: str
) -> None:
    down, across = (np.arange(size + 1) - 0.5 for size in values.shape)
    # The colour bar alters its scale, so each figure gets a copy.
    norm = Normalize(scale.vmin, scale.vmax)
    gap = min(1, 30 / values.shape[1])
    mesh = ax.pcolormesh(across, down, values, cmap=shades, norm=norm, ec="white", lw=gap)
    ax.set(xlim=(across[0], across[-1]), ylim=(down[-1], down[0]))
    for (y, x), value in np.ndenumerate(values) if values.shape[1] <= 12 else ():
        ink = _ink_on(shades(scale(value)))
        ax.text(x, y, format(value, form), ha="center", va="center", size="small", color=ink)
    bar = ax.inset_axes((1.02, 0, 0.025, 1))
    ax.figure.colorbar(mesh, cax=bar, label=meaning).outline.set_visible(False)
    dress(ax)
