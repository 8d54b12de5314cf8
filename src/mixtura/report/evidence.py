"""Figures of the search: the criterion against K, and the objective against the iteration."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from mixtura.engine.algorithms import ALGORITHMS
from mixtura.report.drawing import dress, key
from mixtura.report.finding import components
from mixtura.report.palette import INK, MUTED, WASH
from mixtura.result.fitted import Summary

#: For each structure and number of clusters, how far the criterion is above the best.
type Gaps = dict[str | None, dict[int, float]]

_MARKERS = "os^Dv<>pPXh*dH"
#: Greys for the structures, from best to worst, so that none is taken for a cluster.
_SHADES = (INK, "#52606D", "#7B8794", "#B4BEC8")


def scored(summary: Summary) -> list[dict[str, Any]]:
    """The candidates that have a criterion, best first."""
    name = summary.ranked_by
    return sorted((c for c in summary.candidates if c[name] is not None), key=lambda c: c[name])


def draw_criterion(ax: Axes, summary: Summary) -> None:
    """Plot each candidate's criterion above the best, on a log scale that shows small gaps."""
    name, candidates = summary.ranked_by, scored(summary)
    best = candidates[0][name] if candidates else getattr(summary, name)
    gaps: Gaps = {}
    for candidate in candidates:
        by_count = gaps.setdefault(candidate["covariance"], {})
        by_count.setdefault(components(candidate), candidate[name] - best)
    counts = sorted(set(map(components, summary.candidates)))
    chosen = next(candidate for candidate in summary.candidates if candidate["chosen"])
    if len(counts) == 1 and len(gaps) > 1:
        _by_structure(ax, gaps, counts[0])
        handles, place = [], list(gaps).index(chosen["covariance"])
    else:
        handles, place = _by_count(ax, gaps, counts), components(chosen)
        ax.set_xlabel("number of " + ("components" if summary.choice else "clusters"))
    gap = getattr(summary, name) - best
    handles += ax.plot(place, gap, "o", ms=12, mfc="none", mec="#C2255C", label="chosen")
    ax.set_yscale("symlog", linthresh=10, linscale=0.7)
    ax.set_ylim(-2, 2 * max([10, *(candidate[name] - best for candidate in candidates)]))
    ax.yaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_locator=NullLocator())
    ax.set_ylabel(f"{name.upper()} above the best")
    ax.grid(axis="y", color=WASH)
    dress(ax, "left", "bottom")
    key(ax, handles)


def _by_count(ax: Axes, gaps: Gaps, counts: list[int]) -> list[Line2D]:
    handles = []
    for rank, (code, by_count) in enumerate(gaps.items()):
        style: dict[str, Any] = {
            "color": _SHADES[min(rank, len(_SHADES) - 1)],
            "marker": _MARKERS[rank % len(_MARKERS)],
            "lw": 1.8 if rank == 0 else 0.8,
            "zorder": 3 - rank / 100,
        }
        line = ax.plot(counts, [by_count.get(k, np.nan) for k in counts], ms=4, label=code, **style)
        handles += line if code else []
    if failed := [k for k in counts if all(k not in by_count for by_count in gaps.values())]:
        top = [0.97] * len(failed)
        across = ax.get_xaxis_transform()
        handles += ax.plot(failed, top, "x", color=MUTED, transform=across, label="no score")
    ax.set(xlim=(counts[0] - 0.5, counts[-1] + 0.5))
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    return handles


def _by_structure(ax: Axes, gaps: Gaps, count: int) -> None:
    ax.plot([by_count[count] for by_count in gaps.values()], "o", color=INK, ms=5)
    ax.set_xticks(range(len(gaps)), [str(code) for code in gaps], rotation=90)
    ax.set(xlabel=f"covariance structure, with K = {count}", xlim=(-0.7, len(gaps) - 0.3))


def draw_convergence(ax: Axes, summary: Summary) -> None:
    history, classifies = summary.history, ALGORITHMS[summary.algorithms[-1]].classifies
    ax.plot(history, color=INK, lw=1.4, marker="o" * (len(history) <= 40), ms=3.5)
    ax.set_xlim(-0.5, len(history) - 0.5)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if np.ptp(history) < 1:
        ax.set_ylim(min(history) - 0.5, max(history) + 0.5)
    ax.ticklabel_format(axis="y", style="plain", useOffset=False)
    ax.set(xlabel="iteration", ylabel="classification " * classifies + "log-likelihood")
    dress(ax, "left", "bottom")
