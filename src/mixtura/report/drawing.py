"""What the figures share: one look, users' text kept as text, ellipses and points."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ft2font import FT2Font
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from mixtura.analysis.notation import holds_years
from mixtura.arrays import Bools, Floats, Ints
from mixtura.report.finding import first_words, short
from mixtura.report.palette import INK, MUTED, colour, marker
from mixtura.table import Table, printable

#: The share of a cluster that its ellipse holds.
LEVEL = 0.95
#: Keys, rows of panels and heat maps show no more clusters than this.
MOST_CLUSTERS = 20


def _line(text: Any) -> str:
    return printable(" ".join(str(text).split()))


def _literal(text: str) -> str:
    """Between dollar signs, Matplotlib would read a formula."""
    return text.replace("$", r"\$")


def labels(texts: Iterable[Any], width: int = 22, wrap: int | None = None) -> list[str]:
    """Shorten users' texts to one line each, or to lines of `wrap` characters.

    Texts that would look alike show where they differ.
    """
    lines = [_line(text) for text in texts]
    cuts = [short(line, width) for line in lines]
    for cut in {cut for cut in cuts if cuts.count(cut) > 1}:
        alike = [i for i, other in enumerate(cuts) if other == cut]
        places = zip(*(lines[i] for i in alike), strict=False)
        shared = "".join(chars[0] for chars in takewhile(lambda c: len(set(c)) == 1, places))
        # Start at the first word in which they differ.
        start = len(re.sub(r"[^\W_]{1,8}$", "", shared))
        for i in alike:
            rest = "…" * bool(start) + lines[i][start:]
            cuts[i] = rest if len(rest) <= width else f"{first_words(rest, width - 1)}…"
    distinct = (cut + f" ({i + 1})" * (cuts.count(cut) > 1) for i, cut in enumerate(cuts))
    return [_literal(textwrap.fill(text, wrap) if wrap else text) for text in distinct]


def wrapped(text: Any, width: int) -> str:
    """A user's text on up to three lines."""
    return _literal("\n".join(textwrap.wrap(short(_line(text), 3 * width - 10), width)))


def set_title(ax: Axes, name: str) -> None:
    ax.set_title(wrapped(name, 30), loc="left", fontsize="medium")


def dress(ax: Axes, *spines: str) -> None:
    """Show only the named spines and their ticks, in a muted colour."""
    for side, spine in ax.spines.items():
        spine.set(visible=side in spines, color=MUTED)
    ax.tick_params(color=MUTED, left="left" in spines, bottom="bottom" in spines)


def name_columns(ax: Axes, names: Sequence[Any], at: Floats | None = None) -> None:
    """Names along the bottom, slanted if they might not fit side by side."""
    texts = labels(names, 18)
    slanted = len(texts) > 1 and max(map(len, texts)) * len(texts) > 24 and max(map(len, texts)) > 2
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(np.arange(len(texts)) if at is None else at, texts, **(slant if slanted else {}))


def scale_axis(axis: Axis, table: Table, name: str) -> None:
    """Ticks in a column's own terms."""
    if table.kind(name) == "date":
        axis.set_major_locator(MaxNLocator(3, prune="both"))
        axis.set_major_formatter(
            FuncFormatter(lambda value, _: table.show(name, value).replace(" ", "\n"))
        )
    else:
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3))
        years = holds_years(table, name)
        axis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}" if years else _tick(x)))


def _tick(value: float) -> str:
    for size, letter in ((1e9, "bn"), (1e6, "M")):
        if abs(value) >= size:
            return f"{value / size:,.10g}{letter}"
    return f"{value:z,.10g}"


def is_skewed(values: Floats) -> bool:
    """Whether these are amounts that a plain axis would crowd into its first tenth or so."""
    positive = values[values > 0]
    if not len(positive) or values.min() < 0:
        return False
    return bool(np.quantile(positive, 0.996) > 8 * np.median(positive))


def log_ticks(axis: Axis, low: float, high: float, zero: bool = False) -> None:
    """A few round values from `low` to `high`, on an axis that has a log scale."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    steps = (1, 3) if high < 300 * low else (1,)
    ticks = [step * 10.0**p for p in powers for step in steps if low <= step * 10.0**p <= high]
    ticks = [0.0] * zero + ticks[:: len(ticks) // 7 + 1]
    axis.set_ticks(ticks, list(map(_tick, ticks)))
    axis.set_minor_locator(NullLocator())


def cluster_handles(names: Sequence[Any]) -> list[Line2D]:
    return [
        Line2D([], [], ls="", marker=marker(k), color=colour(k), label=name)
        for k, name in enumerate(labels(names[:MOST_CLUSTERS]))
    ]


def key(ax: Axes, handles: Sequence[Any], title: str | None = None) -> None:
    """A legend beside the axes, where it hides nothing."""
    # Matplotlib drops a label that starts with an underscore.
    texts = [f" {handle.get_label()}" for handle in handles]
    ax.legend(
        handles,
        texts,
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
        alignment="left",
        borderaxespad=0.2,
        handletextpad=0.2,
        labelspacing=0.3,
    )


class Ellipses(NamedTuple):
    """Normal distributions in the plane."""

    means: Floats  #: (K, 2)
    covariances: Floats  #: (K, 2, 2)

    def outlines(self) -> Floats:
        """The contours that hold the share `LEVEL` of each distribution, (K, 2, points)."""
        angles = np.linspace(0, 2 * np.pi, 97)
        circle = math.sqrt(-2 * math.log(1 - LEVEL)) * np.array([np.cos(angles), np.sin(angles)])
        variances, axes = np.linalg.eigh(self.covariances)
        roots = axes * np.sqrt(variances.clip(0))[:, None, :]
        return self.means[:, :, None] + roots @ circle


def _point_size(count: int) -> float:
    """The more rows there are, the finer they are drawn."""
    return float(np.clip(75 / math.sqrt(count), 2.4, 6))


def draw_points(ax: Axes, points: Floats, clusters: Ints) -> None:
    """Rows, (n, 2), in their clusters' colours."""
    size = _point_size(len(points))
    for k in np.unique(clusters).tolist():
        x, y = points[clusters == k].T
        ax.plot(x, y, ls="", marker=marker(k), ms=size, mew=0, color=colour(k), alpha=0.75)


def ring_points(ax: Axes, points: Floats, ringed: Bools, text: str) -> Line2D:
    size = _point_size(len(points)) + 1.2
    (rings,) = ax.plot(*points[ringed].T, "o", ms=size, mfc="none", mec=INK, mew=0.6, label=text)
    return rings


def frame_points(ax: Axes, points: Floats, outlines: Floats | None = None) -> None:
    """Limits that hold the rows, and their ellipses unless those would dwarf them."""
    low, high = points.min(axis=0), points.max(axis=0)
    span = np.where(high > low, high - low, 1 + np.abs(low))
    if outlines is not None:
        low = outlines.min(axis=(0, 2)).clip(low - span, low)
        high = outlines.max(axis=(0, 2)).clip(high, high + span)
    xlim, ylim = zip(low - 0.06 * span, high + 0.06 * span, strict=True)
    ax.set(xlim=xlim, ylim=ylim)


def cover_glyphs(ax: Axes) -> None:
    """Add fallback fonts to any text that has characters which its font lacks."""
    for text in ax.findobj(Text):
        if not (content := text.get_text()).isascii():
            font = font_manager.findfont(text.get_fontproperties())
            fallbacks = {_font_with(char) for char in content if not _has_glyph(font, char)}
            text.set_fontfamily([*text.get_fontfamily(), *sorted(filter(None, fallbacks))])


def _has_glyph(path: str, character: str) -> bool:
    return bool(_font(path).get_char_index(ord(character)))


@cache
def _font(path: str) -> FT2Font:
    return FT2Font(path)


@cache
def _font_with(character: str) -> str | None:
    upright = (font for font in font_manager.fontManager.ttflist if font.style == "normal")
    # Matplotlib's Last Resort font has a placeholder for every character.
    fonts = sorted(upright, key=lambda font: (font.name.startswith("Last Resort"), font.name))
    return next((font.name for font in fonts if _has_glyph(font.fname, character)), None)
