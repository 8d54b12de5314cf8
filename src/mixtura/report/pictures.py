"""The page's figures, as SVG images with text alternatives. One with nothing to show is None."""

import base64
import io
import json
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from mixtura.arrays import Floats, Ints
from mixtura.families.multinomial import Multinomial
from mixtura.families.regression.columns import Regression
from mixtura.report import distributions, evidence, finding, items, measures, scatter
from mixtura.report.dendrogram import draw_dendrogram, figure_size
from mixtura.report.drawing import MOST_CLUSTERS, cover_glyphs
from mixtura.report.palette import COLOURS, INK
from mixtura.report.scene import SURE, Chart, Scene
from mixtura.report.splits import draw_splits, shown_counts
from mixtura.result.fitted import Result, Summary
from mixtura.table.spelling import listed

_WIDE, _NARROW = 4.7, 3.4
_PROFILE_COLUMNS, _SLIDE_DPI = 8, 200
_LOOK: dict[Any, Any] = {
    "font.size": 9,
    "font.family": "DejaVu Sans",
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
    # Text stays text, for the browser to write in any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "mixtura",
}
#: Matplotlib's settings are global, and two threads would restore each other's.
_ONE_AT_A_TIME = threading.Lock()
_PAGE_FONT = b"text{font-family:system-ui,sans-serif!important}</style>"


class Picture(NamedTuple):
    source: str
    alternative: str
    caption: str
    title: str
    #: In CSS pixels.
    width: int
    #: The same figure as PNG, if it is one to save.
    png: str | None
    #: What it was drawn from, as JSON, if it can be drawn again.
    chart: str = ""


def _picture(
    draw: Callable[[Axes], None],
    size: tuple[float, float],
    alternative: str,
    caption: str = "",
    title: str = "",
    with_png: bool = False,
) -> Picture:
    """Draw one figure as SVG, in a fixed style that ignores the user's Matplotlib settings.

    The page itself writes the key to the clusters, a column's title and the note under it:
    there, long names have room to wrap.
    """
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with _ONE_AT_A_TIME, matplotlib.rc_context(defaults | _LOOK):
        figure = FigureCanvasSVG(Figure(figsize=size, dpi=72)).figure
        draw(ax := figure.add_subplot())
        if (legend := ax.get_legend()) and legend.get_title().get_text():
            legend.remove()
        if title:
            caption = ax.get_xlabel()
            ax.set_title("", loc="left")
            ax.set_xlabel("")
        cover_glyphs(ax)
        # A figure that holds a layout engine would be drawn twice.
        ConstrainedLayoutEngine().execute(figure)
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(svg := io.BytesIO(), format="svg", dpi=110, metadata=metadata)
        png = None
        if with_png:
            figure.savefig(file := io.BytesIO(), format="png", dpi=_SLIDE_DPI)
            png = _address("png", file.getvalue())
    source = _address("svg+xml", svg.getvalue().replace(b"</style>", _PAGE_FONT, 1))
    return Picture(source, alternative, caption, title, round(96 * size[0]), png)


def _address(kind: str, image: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"


def profile(scene: Scene) -> Picture | None:
    """The figure for a slide. It has each cluster's leading column, then the most powerful; or if
    the clusters differ most in a regression or in terms, that."""
    if len(scene.names) == 1:
        return None
    column = scene.variables[name := scene.ranked[0]].column
    if isinstance(column, Regression | Multinomial):
        sketches = "; ".join((scene.variables[name].sketch() or [])[:MOST_CLUSTERS])
        size = 6.4, max(3.6, distributions.column_height(scene, name) * (column.width > 1))
        draw = partial(_draw_keyed, scene=scene, name=name)
        return _picture(draw, size, f"{finding.short(name)} by cluster: {sketches}.", with_png=True)
    leading = (traits[0].column for traits in scene.explanation.profiles.traits if traits)
    chosen = list(dict.fromkeys([*leading, *scene.ranked]))[:_PROFILE_COLUMNS]
    return charted(scene.chart([name for name in scene.ranked if name in chosen]))


def charted(chart: Chart) -> Picture:
    headings = listed(finding.short(profile.heading) for profile in chart.profiles)
    return _picture(
        partial(measures.draw_profile, chart=chart),
        measures.profile_size(len(chart.names), len(chart.profiles)),
        f"Chart of each cluster against all rows, in {headings}.",
        with_png=True,
    )._replace(chart=json.dumps(vars(chart), default=str))


def _draw_keyed(ax: Axes, scene: Scene, name: str) -> None:
    """The figure keeps its key, since it may leave the page."""
    distributions.draw_column(ax, scene, name)
    if legend := ax.get_legend():
        legend.set_title("")


def clusters(scene: Scene) -> Picture:
    projection, rows = scene.projection, scene.drawn
    shown = f"Each point is a {scene.fitted.unit}"
    if len(rows) < scene.table.n_rows - scene.assignment.outliers.sum():
        shown += f" of a sample of {len(rows):,}"
    across, up = (listed(map(finding.short, names)) for names in projection.drivers)
    caption = [f"{shown}."]
    caption += [f"Left to right mostly follows {across}."] if across else []
    caption += [f"Bottom to top mostly follows {up}."] if up else []
    caption += [] if scatter.is_flat(projection) else ["An ellipse holds about 95% of a cluster."]
    if projection.held_out:
        caption.append("With so many columns, each row is placed by axes fitted to other rows.")
    if scene.uncertain(rows).any():
        caption.append(f"Ringed rows are under {SURE:.0%} sure.")
    alternative = (
        f"Scatter plot of {finding.plural(len(rows), 'row')}, coloured by cluster. "
        f"{scene.uncertain(rows).sum():,} of them lie between clusters."
    )

    draw = partial(scatter.draw_projection, scene=scene, projection=projection)
    return _picture(draw, (_WIDE, 3.6), alternative, " ".join(caption))


def splits(scene: Scene) -> Picture | None:
    if len(shown_counts(scene.fitted)) < 2 or not 1 < len(scene.names) <= MOST_CLUSTERS:
        return None
    counts = listed(map(str, shown_counts(scene.fitted)))
    return _picture(
        partial(draw_splits, scene=scene),
        (_WIDE, 3.6),
        f"Flow chart of the rows between the partitions into {counts} clusters.",
        "Each bar is a partition, and bands follow the rows from one to the next. The colours are "
        "this report’s clusters. A cluster that passes on whole is one to rely on.",
    )


def dendrogram(linkage: Floats, labels: Ints) -> Picture:
    """Rows go by their numbers: a page holds no identifier."""
    names = [f"row {number}" for number in range(1, len(labels) + 1)]
    draw = partial(draw_dendrogram, linkage=linkage, labels=labels, names=names)
    return _picture(
        draw,
        (_WIDE + 1, figure_size(linkage)[1]),
        f"Dendrogram of {finding.plural(len(labels), 'row')}, coloured by cluster.",
        "The further left two branches join, the less alike their rows are.",
    )


def item_profile(scene: Scene) -> Picture | None:
    names = items.items(scene)
    if len(names) < 3 or not 1 < len(scene.names) <= len(COLOURS):
        return None
    return _picture(
        partial(items.draw_items, scene=scene, names=names),
        (6.4, items.height(names)),
        f"Line chart of each cluster’s answers to {finding.plural(len(names), 'item')}.",
        "Where a level is named, the line shows its share. Otherwise it shows the mean answer, "
        "from the lowest level of the scale to the highest.",
    )


def criterion(fitted: Result) -> Picture | None:
    """Only where a criterion made the choice: the default search's candidates are too unlike."""
    summary = fitted.summary
    if summary.choice or len(evidence.scored(summary)) < 2:
        return None
    name = summary.ranked_by
    bests = finding.best_by_count(summary, name).items()
    values = "; ".join(f"{count}: {best[name]:,.1f}" for count, best in bests)
    return _picture(
        partial(evidence.draw_criterion, summary=summary),
        (_WIDE, 3.6),
        f"Chart of each model’s {name.upper()}. The lowest, by count: {values}.",
        f"{name.upper()} weighs a model’s fit against its complexity, and lower is better."
        + " The codes are covariance structures." * bool(fitted.model.covariance),
    )


def convergence(summary: Summary) -> Picture | None:
    history = summary.history
    if max(history) - min(history) <= 0.05:
        return None
    return _picture(
        partial(evidence.draw_convergence, summary=summary),
        (_WIDE, 3),
        f"Line chart of the objective, which goes from {history[0]:,.1f} to {history[-1]:,.1f}.",
        f"The chosen run {'converged' if summary.converged else 'was stopped'} after "
        f"{finding.plural(summary.n_iter, 'iteration')}.",
    )


def column(scene: Scene, name: str, count: int) -> Picture:
    """The text alternative describes the first `count` clusters."""
    profile = scene.profile(name)
    typical = zip(
        scene.names[:count], scene.variables[name].sketch() or profile.texts, strict=False
    )
    heading, values = (
        finding.short(profile.heading),
        "; ".join(f"{k}: {text}" for k, text in typical),
    )
    return _picture(
        partial(distributions.draw_column, scene=scene, name=name),
        (_NARROW, distributions.column_height(scene, name)),
        f"Data and fitted distribution by cluster. {heading}, in cluster {values}.",
        title=name,
    )


def filled(scene: Scene, name: str) -> Picture:
    fill = scene.imputation.fills[name]
    return _picture(
        partial(scatter.draw_filled, scene=scene, name=name),
        (_NARROW, scatter.filled_height(scene, name)),
        f"{finding.plural(len(fill.rows), 'filled cell')} of {finding.short(name)}, with "
        f"{'intervals' if fill.numeric else 'probabilities'}.",
        title=name,
    )
