"""How the clusters split from each count to the next, as bands of rows."""

from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from mixtura.arrays import Floats, Ints
from mixtura.report.drawing import dress
from mixtura.report.palette import INK, colour
from mixtura.report.scene import Scene
from mixtura.result.fitted import Result

_MOST_COUNTS = 8
#: The room between the clusters of one count, in all, and the least band drawn, as shares of rows.
_ROOM, _THINNEST = 0.16, 0.002
_ALONG = np.linspace(0, 1, 12)


def shown_counts(fitted: Result) -> list[int]:
    """The numbers of clusters to draw: those that the search kept nearest to the chosen one."""
    counts = (count for count in fitted.alternatives if count > 1)
    return sorted(sorted(counts, key=lambda k: abs(k - fitted.model.n_clusters))[:_MOST_COUNTS])


def draw_splits(ax: Axes, scene: Scene) -> None:
    fitted, sample, counts = scene.fitted, scene.sample, shown_counts(scene.fitted)
    chosen, weights = sample.posterior.argmax(axis=1), sample.weights
    # A spatial model needs each row's neighbours, so it labels all rows and not the sample.
    frame = (
        fitted.other_labels(scene.assignment.reading)[sample.rows]
        if fitted.spatial
        else fitted.other_labels(sample.reading)
    )
    columns: list[Ints] = [np.unique(frame[f"k{k}"], return_inverse=True)[1] for k in counts]
    # In this order, fewer bands cross.
    columns = list(accumulate(columns, partial(_ranked, weights=weights)))
    for x, (left, right) in enumerate(pairwise(columns)):
        shape = left.max() + 1, chosen.max() + 1, right.max() + 1
        keys, which = np.unique(
            np.ravel_multi_index((left, chosen, right), shape), return_inverse=True
        )
        bands = np.array(np.unravel_index(keys, shape))
        heights = np.bincount(which, weights)
        starts, ends = _stacked(bands[0], bands[2], heights), _stacked(bands[2], bands[0], heights)
        shown = heights > _THINNEST
        tops = starts[shown, None] + (ends - starts)[shown, None] * (3 - 2 * _ALONG) * _ALONG**2
        across = np.r_[_ALONG, _ALONG[::-1]]
        down = np.hstack([tops, tops[:, ::-1] + heights[shown, None]])
        outlines = np.stack(np.broadcast_arrays(x + across, down), axis=2)
        shades = [colour(k) for k in bands[1, shown]]
        ax.add_collection(PolyCollection(list(outlines), facecolors=shades, alpha=0.6, lw=0))
    n_chosen = fitted.model.n_clusters
    for x, (count, labels) in enumerate(zip(counts, columns, strict=True)):
        sizes = np.bincount(labels, weights)
        numbers = np.arange(len(sizes))
        starts = _stacked(numbers, numbers, sizes)
        ax.vlines([x] * len(sizes), starts, starts + sizes, INK, lw=6 if count == n_chosen else 2)
    ax.set_xticks(range(len(counts)), [f"{k}" + "\nshown" * (k == n_chosen) for k in counts])
    ax.set(xlim=(-0.2, len(counts) - 0.8), ylim=(1.01 + _ROOM, -0.01), yticks=[])
    ax.set_xlabel("number of clusters")
    dress(ax)


def _ranked(before: Ints, labels: Ints, weights: Floats) -> Ints:
    """Renumber `labels` in the order of their rows' mean label in the partition `before`."""
    means = np.bincount(labels, weights * before) / np.bincount(labels, weights)
    return np.argsort(np.argsort(means, kind="stable"))[labels]


def _stacked(clusters: Ints, within: Ints, heights: Any) -> Floats:
    """The top of each band, when they are stacked by cluster with room between clusters."""
    order, tops = np.lexsort((within, clusters)), np.empty(len(heights))
    tops[order] = heights[order].cumsum() - heights[order]
    return tops + _ROOM * clusters / clusters.max(initial=1)
