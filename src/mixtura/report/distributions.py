"""One column by cluster: the data, and the fitted distribution on top of them."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from mixtura.analysis.rows import largest
from mixtura.arrays import Bools, Floats
from mixtura.engine.data import make_tile
from mixtura.engine.model import Model
from mixtura.engine.sweep import joint_log_density
from mixtura.families.base import Column, Paths, share
from mixtura.families.numeric import NumericColumn, recording_step, representative
from mixtura.report.drawing import (
    MOST_CLUSTERS,
    cluster_handles,
    dress,
    is_skewed,
    key,
    labels,
    log_ticks,
    name_columns,
    scale_axis,
    set_title,
)
from mixtura.report.finding import percent
from mixtura.report.measures import draw_terms
from mixtura.report.palette import INK, WASH, colour
from mixtura.report.scene import Scene, spread
from mixtura.table import Categories, Cells, Numbers
from mixtura.table.sparse import TermCounts

_MOST_LEVELS, _MOST_CURVES, _CURVE_POINTS = 12, 60, 400
#: Points of the fitted line to each bar.
_STRIDES = 6
#: Where less of a cluster has the cell, its bars would be made of other clusters' doubtful rows.
_HARDLY_ANY = 0.01


def draw_column(ax: Axes, scene: Scene, name: str) -> None:
    cells = scene.sampled(name)
    set_title(ax, name)
    if curves := paths(scene, name):
        _draw_curves(ax, scene, curves)
    elif isinstance(cells, TermCounts):
        draw_terms(ax, scene, name)
    elif isinstance(cells, Numbers):
        _draw_numbers(ax, scene, scene.variables[name].column, cells)
    else:
        _draw_levels(ax, scene, name, cells)


def paths(scene: Scene, name: str) -> Paths | None:
    """The drawn rows' curves and the clusters' means, if the column holds curves."""
    _, cells, block, _, place, parameters = scene.variables[name]
    return block.paths(parameters, place, cells.take(scene.drawn))


def column_height(scene: Scene, name: str) -> float:
    """The inches that `draw_column` needs, without its title."""
    cells, count = scene.variables[name].cells, min(len(scene.names), MOST_CLUSTERS)
    if paths(scene, name):
        return 2.6
    if isinstance(cells, TermCounts):
        return 4.4
    if isinstance(cells, Numbers):
        return max(1.9, 0.4 + 0.3 * count)
    return max(1.9, 0.4 + 0.17 * min(len(cells.levels), _MOST_LEVELS))


def probabilities(model: Model, name: str, cells: Cells) -> Floats:
    """Each cluster's probability of each of a column's cells, (K, cells)."""
    alone = model.marginal(name)
    with np.errstate(all="ignore"):
        tile = make_tile(alone.blocks, [[cells]], slice(len(cells)), 0)
        joint = joint_log_density(alone, tile)[0][:, : len(cells)]
        return np.nan_to_num(alone.by_cluster(np.exp(joint).T) / alone.proportions).T


def masses(model: Model, column: NumericColumn, centres: Floats, width: float | Floats) -> Floats:
    """The fitted probability of windows about the centres, which is what a bar's height estimates.

    Each window is scored as an interval cell, which suits any family. Returns (K, centres).
    """
    windows = np.column_stack([centres - width / 2, centres + width / 2])
    cells, outside = column.supported(Numbers(np.full(len(centres), np.nan), windows))
    result = probabilities(model, column.name, cells)
    result[:, outside] = 0
    return result


def _bins(values: Floats, memberships: Floats) -> tuple[Floats, float, float]:
    """The bars' centres and width, and the spacing of the fitted line's points.

    Width and spacing are multiples of the recording step, or rounding would look like a comb.
    """
    tails = [
        np.quantile(values, [0.004, 0.996], weights=weights, method="inverted_cdf")
        for weights in memberships.T
        if weights.any()
    ]
    low, high, step = np.min(tails), np.max(tails), recording_step(values)
    count = np.clip(2.2 * math.sqrt(len(values) / memberships.shape[1]), 12, 48)
    steps = 2 * ((high - low) / count / step // 2) + 1
    width = steps * step
    centres = low + width * np.arange(-1, math.ceil((high - low) / width) + 2)
    return centres, width, math.ceil(steps / _STRIDES) * step


def _memberships(scene: Scene, known: Bools) -> Floats:
    """The sample's weights in the drawn clusters, (n, K); zero in one that lacks the column."""
    memberships = scene.sample.memberships[:, :MOST_CLUSTERS]
    rates = share(known @ memberships, memberships.sum(axis=0), 0)
    return memberships * (rates > _HARDLY_ANY * rates.max())


def _log_bins(ax: Axes, values: Floats) -> Floats:
    """Give the axis a log scale, and return bars' edges that lie between the recorded values."""
    step, zero = recording_step(values), bool((values == 0).any())
    low, high = np.quantile(values[values > 0], [0.002, 0.999], method="inverted_cdf")
    count = int(np.clip(math.sqrt(len(values)), 12, 36))
    steps = np.unique(np.round((np.geomspace(low, 1.1 * high, count) - low) / step))
    edges = np.maximum(low + (steps - 0.5) * step, low / 2)
    if zero:
        # Zeros get a bar of their own, a little apart.
        ax.set_xscale("symlog", linthresh=edges[0], linscale=0.3)
        edges = np.r_[-edges[0] / 3, edges[0] / 3, edges]
    else:
        ax.set_xscale("log")
    log_ticks(ax.xaxis, low, high, zero)
    return edges


def _draw_numbers(ax: Axes, scene: Scene, column: Column, cells: Numbers) -> None:
    assert isinstance(column, NumericColumn)
    values = representative(cells)
    memberships = _memberships(scene, known := ~np.isnan(values))
    count = memberships.shape[1]
    dress(ax, "bottom")
    ax.set_yticks(0.3 - np.arange(count), labels(scene.names[:count], 16))
    ax.set_ylim(0.95 - count, 1)
    scale_axis(ax.xaxis, scene.table, column.name)
    if not memberships[known].any():
        return
    remarks, model = [], scene.fitted.model
    widths: Floats = np.ones(1)
    grid: Floats
    fitted: Floats
    if is_skewed(values[known]):
        edges = _log_bins(ax, values[known])
        grid, remarks = (edges[:-1] + edges[1:]) / 2, ["log scale"]
        # A bar's area is its share of the rows, whatever its width on this axis.
        widths = np.diff(ax.xaxis.get_transform().transform(edges))
        fitted = masses(model, column, grid, np.diff(edges)) / widths
    else:
        centres, width, stride = _bins(values[known], memberships[known])
        edges = np.append(centres - width / 2, centres[-1] + width / 2)
        grid = centres[0] + stride * np.arange(round((centres[-1] - centres[0]) / stride) + 1)
        fitted = masses(model, column, grid, width)
    exact = ~cells.incomplete
    for k in np.flatnonzero(memberships.any(axis=0)).tolist():
        weights = memberships[:, k]
        counts = np.histogram(values[exact], edges, weights=weights[exact])[0]
        bars = share(counts, weights[known].sum(), 0) / widths
        scale = 0.88 / (max(bars.max(), fitted[k].max()) or 1)
        ax.stairs(bars * scale - k, edges, baseline=-k, fill=True, color=colour(k), alpha=0.6, lw=0)
        ax.plot(grid, fitted[k] * scale - k, color=INK, lw=1, marker="." * (len(grid) < 16), ms=4)
    ax.set_xlim(edges[0], edges[-1])
    if cells.intervals.any():
        hidden = cells.intervals.sum() / known.sum()
        remarks.append(f"{percent(hidden)} are intervals, with no bar")
    ax.set_xlabel("; ".join(remarks))


def _draw_levels(ax: Axes, scene: Scene, name: str, cells: Categories) -> None:
    """A bar for each level and cluster, on a track that stands for all of the cluster's rows."""
    exact = np.flatnonzero(~cells.incomplete)
    codes, memberships = cells.codes[exact], _memberships(scene, ~cells.incomplete)[exact]
    count = memberships.shape[1]
    dress(ax)
    name_columns(ax, scene.names[:count], np.arange(count) + 0.45)
    ax.set_yticks([])
    if not len(exact):
        return
    present, firsts, which = np.unique(codes, return_index=True, return_inverse=True)
    totals = np.array([np.bincount(which, weights) for weights in memberships.T], dtype=float)
    shares = share(totals, totals.sum(axis=1, keepdims=True), 0)
    shown = largest(shares.max(axis=0), _MOST_LEVELS)
    fitted = probabilities(scene.fitted.model, name, cells.take(exact[firsts[shown]]))[:count]
    fitted *= memberships.sum(axis=0)[:, None] > 0
    longest = 1 if len(shown) == len(present) else float(max(shares.max(), fitted.max()))
    left, middle = np.indices(fitted.shape).reshape(2, -1)
    colours = [colour(k) for k in left.tolist()]

    def bars(lengths: Floats) -> list[Floats]:
        xs = left[:, None] + 0.9 * lengths.reshape(-1, 1) / longest * np.array([0, 1, 1, 0])
        return list(np.stack([xs, middle[:, None] + np.array([-1, -1, 1, 1]) * 0.32], axis=2))

    ax.add_collection(PolyCollection(bars(np.full(len(left), longest)), fc=WASH, lw=0))
    ax.add_collection(PolyCollection(bars(shares[:, shown]), fc=colours, alpha=0.75, lw=0))
    ax.add_collection(LineCollection([bar[1:3] for bar in bars(fitted)], color=INK, lw=1.2))
    ax.set_yticks(range(len(shown)), labels((cells.levels[c] for c in present[shown]), 18))
    ax.set(xlim=(-0.03, count), ylim=(len(shown) - 0.5, -0.5))
    if len(shown) < len(present):
        ax.set_xlabel(f"{len(shown)} of {len(present):,} values; full bar: {percent(longest)}")


def _draw_curves(ax: Axes, scene: Scene, curves: Paths) -> None:
    clusters = scene.assignment.labels[scene.drawn]
    lengths = np.array([len(times) for times, _ in curves.rows])
    present, lone = lengths > 1, lengths == 1
    count = min(len(curves.means), MOST_CLUSTERS)
    for k in range(count):
        rows = spread(np.flatnonzero(present & (clusters == k)), max(5, _MOST_CURVES // count))
        lines = [spread(np.column_stack(curves.rows[row]), _CURVE_POINTS) for row in rows]
        ax.add_collection(
            LineCollection(lines, color=colour(k), lw=0.6, alpha=0.4, rasterized=True)
        )
        if alone := [curves.rows[row] for row in np.flatnonzero(lone & (clusters == k))]:
            x, y = np.hstack(alone)
            ax.scatter(x, y, s=7, color=colour(k), alpha=0.45, lw=0, rasterized=True)
        # A cluster's curve is drawn no further than its own rows go.
        seen = np.concatenate([[], *(curves.rows[row][0] for row in np.flatnonzero(clusters == k))])
        first, last = seen.min(initial=np.inf), seen.max(initial=-np.inf)
        within = (first <= curves.times) & (curves.times <= last)
        ax.plot(curves.times[within], curves.means[k, within], color="white", lw=3.4, zorder=3)
        ax.plot(curves.times[within], curves.means[k, within], color=colour(k), lw=2, zorder=4)
    dress(ax, "left", "bottom")
    ax.margins(x=0)
    ax.set_xlabel(curves.axis)
    key(ax, cluster_handles(scene.names), "cluster")
    if present.any():
        _let_spikes_leave(ax, np.concatenate([values for _, values in curves.rows]))


def _let_spikes_leave(ax: Axes, values: Floats) -> None:
    """A few spikes would press the clusters' curves into a strip, so they run off the figure."""
    shown = np.hstack([np.quantile(values, [0.04, 0.96]), *(line.get_ydata() for line in ax.lines)])
    if 0 < 2 * (span := np.ptp(shown)) < np.ptp(ax.get_ylim()):
        ends = np.append(values, shown)
        reach = np.clip([shown.min() - span / 5, shown.max() + span / 5], ends.min(), ends.max())
        ax.set_ylim(reach[0] - span / 20, reach[1] + span / 20)
