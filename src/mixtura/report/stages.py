"""The algorithm at work: the stages of one run, as panels and as an animation."""

import base64
import io
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from scipy.optimize import linear_sum_assignment
lazy from matplotlib import pyplot

from mixtura.analysis.rows import fitted_weights, subset
from mixtura.analysis.synthetic import Truth
from mixtura.arrays import Floats, Ints
from mixtura.compute.threads import single_threaded_blas
from mixtura.engine.algorithms import Budget, climber, run
from mixtura.engine.data import Data
from mixtura.engine.model import Model
from mixtura.engine.observations import Observations
from mixtura.engine.prediction import Reading
from mixtura.engine.prior import Prior
from mixtura.engine.sweep import fit_memberships
from mixtura.errors import InputError
from mixtura.report.drawing import Ellipses, cover_glyphs, draw_points, dress, frame_points
from mixtura.report.files import FilePath, replacing
from mixtura.report.palette import INK, MUTED, colour
from mixtura.report.plane import Plane
from mixtura.report.scene import Scene
from mixtura.search.starts import Starts
from mixtura.spec.checks import whole_number

_STARTS, _MOST_FRAMES = 10, 20
_BUDGET = Budget(max_iter=200, tol=1e-4)
_FRAME_MS, _PAUSE_MS = 350, 2000


@dataclass(frozen=True, repr=False)
class Stages:
    """One run of a model's algorithm from a random start. `model.stages()` makes it.

    Attributes
    ----------
    models : the model at the start and after each iteration
    history : the objective of each
    """

    models: tuple[Model, ...]
    history: tuple[float, ...]
    title: str
    plane: Plane
    #: The plane's rows.
    reading: Reading
    #: The true ellipses, (K, 2, points), and the colour of each.
    truth: tuple[Floats, list[str]] | None

    @classmethod
    def of(cls, scene: Scene, plane: Plane, truth: Truth | None, seed: int) -> Self:
        model, summary = scene.fitted.model.portrait, scene.fitted.summary
        chain, whole = summary.algorithms, scene.assignment.reading
        weights = fitted_weights(scene.fitted, whole)
        rows = Observations(scene.table, weights, whole.known).take(scene.drawn)
        models, history = _watch(model, rows, chain, seed)
        reading = subset(whole, plane.rows)
        shared = reading.posterior().T @ replace(reading, model=models[-1]).posterior()
        order = linear_sum_assignment(shared, maximize=True)[1]
        return cls(
            tuple(stage.take(order) for stage in models),
            tuple(history),
            "k-means" if summary.method == "kmeans" else ", then ".join(chain).upper(),
            plane,
            reading,
            None if truth is None else _true_outlines(scene, plane, truth),
        )

    def __len__(self) -> int:
        return len(self.models)

    def __repr__(self) -> str:
        return f"<Stages of {self.title}: {len(self) - 1} iterations>"

    def draw(self, iteration: int, ax: Axes) -> Axes:
        """Draw one stage; 0 is the start and −1 the end."""
        iteration = range(len(self))[iteration]
        plane = self.plane
        posterior, outlines = self._state(iteration)
        for outline, shade in zip(*self.truth or ((), ()), strict=True):
            ax.fill(*outline, color=shade, alpha=0.18, lw=0)
        draw_points(ax, plane.points, posterior.argmax(axis=1))
        for k, outline in enumerate(outlines):
            ax.plot(*outline, color=colour(k), lw=1.6)
            ax.plot(*outline[:, 1:].mean(axis=1), "X", ms=9, mfc=colour(k), mec=INK, zorder=4)
        frame_points(ax, plane.points, self._state(-1)[1])
        plane.name_axes(ax)
        dress(ax, "left", "bottom")
        stage = f"iteration {iteration}" if iteration else "start"
        ax.set_title(f"{self.title}: {stage}", loc="left", fontsize="medium")
        cover_glyphs(ax)
        return ax

    def panels(self, count: int = 4, ax: Any = None) -> Figure:
        """Stages from the start to the end, on `count` new axes or on each of the given ones."""
        if ax is None:
            count = min(whole_number("count", count, 1), len(self))
            across = count if count <= 4 else 3
            down = math.ceil(count / across)
            figure = pyplot.figure(figsize=(3.2 * across, 3 * down), layout="constrained")
            ax = [figure.add_subplot(down, across, place + 1) for place in range(count)]
        axes = np.ravel(ax)
        for iteration, panel in zip(self._chosen(len(axes)), axes, strict=True):
            self.draw(iteration, panel)
        return axes[0].get_figure(root=True)

    def save(self, path: FilePath) -> None:
        """Write the animation as a GIF."""
        path = Path(path)
        if path.suffix.lower() != ".gif":
            raise InputError(f"The animation is a GIF, so name it {path.stem}.gif.")
        content = self._gif()
        with replacing(path) as draft:
            draft.write_bytes(content)

    def _repr_html_(self) -> str:
        source = f"data:image/gif;base64,{base64.b64encode(self._gif()).decode()}"
        return f'<img src="{source}" alt="{len(self) - 1} iterations of {self.title}">'

    def _state(self, iteration: int) -> tuple[Floats, Floats]:
        """The rows' posteriors and the clusters' outlines."""
        posterior = replace(self.reading, model=self.models[iteration]).posterior()
        return posterior, self.plane.outlines(self.models[iteration], posterior)

    def _chosen(self, count: int) -> Ints:
        """The `count` iterations to draw. They thin out towards the end, where little changes."""
        last = len(self) - 1
        thinning = np.rint(np.geomspace(len(self), 1, count)[::-1]).astype(int) - 1
        return np.maximum(thinning, np.arange(count)).clip(max=last)

    def _gif(self) -> bytes:
        figure = Figure(figsize=(5.6, 4.6), dpi=100, layout="constrained", facecolor="white")
        ax, frames = figure.add_subplot(), []
        for iteration in self._chosen(min(len(self), _MOST_FRAMES)):
            ax.clear()
            self.draw(iteration, ax)
            figure.savefig(still := io.BytesIO(), format="png", dpi=100)
            # One layout for all frames keeps the picture still.
            figure.set_layout_engine("none")
            frames.append(Image.open(still).convert("RGB"))
        durations = [_FRAME_MS] * len(frames)
        durations[0] = durations[-1] = _PAUSE_MS
        out = io.BytesIO()
        frames[0].save(
            out, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0
        )
        return out.getvalue()


def _telling_start(
    fitted: Model, rows: Observations, data: Data, algorithm: str, seed: int
) -> Model:
    """The worst of the random starts that reach the best optimum, as it has the most to show."""
    classes, starts = fitted.prior.classes, Starts(rows, fitted.columns)
    blank = Model.initial(fitted.blocks, Prior.even(len(classes), fitted.prior.equal, classes))
    runs = []
    for attempt in range(_STARTS):
        memberships = starts.draw("random", classes, np.random.default_rng((seed, attempt)))
        start = fit_memberships(blank, data, memberships)
        runs.append((run(start, data, [algorithm], _BUDGET), start))
    sound, best = max(fit.merit for fit, _ in runs)
    arrived = [pair for pair in runs if pair[0].merit >= (sound, best - 1e-3 * data.total_weight)]
    return min(arrived, key=lambda pair: pair[0].history[0])[1]


def _watch(
    fitted: Model, rows: Observations, chain: list[str], seed: int
) -> tuple[list[Model], list[float]]:
    """The model and the objective at each point of a run."""
    history: list[float] = []
    with single_threaded_blas(), np.errstate(all="ignore"):
        data = rows.encode(fitted.blocks, 1)
        models = [_telling_start(fitted, rows, data, climber(chain), seed)]
        for name in chain:
            seen: list[Model] = []
            fit = run(models[-1], data, [name], _BUDGET, (seed,), watch=seen.append)
            # Each link of a chain starts where the one before it ended.
            models[-1:], history[-1:] = [*seen[: fit.n_iter], fit.model], fit.history
    return models, history


def _true_outlines(scene: Scene, plane: Plane, truth: Truth) -> tuple[Floats, list[str]]:
    """The true ellipses, (K, 2, points), each with the colour of the nearest fitted cluster."""
    means, covariances = np.asarray(truth.means), np.asarray(truth.covariances)
    if means.shape[1] != len(scene.table.names):
        raise InputError(
            f"The truth has {means.shape[1]} columns, and the table {len(scene.table.names)}."
        )
    both = [scene.table.names.index(name) for name in plane.names]
    true = Ellipses(means[:, both], covariances[:, both][:, :, both])
    posterior = scene.assignment.posterior[plane.rows]
    centres = plane.outlines(scene.fitted.model, posterior).mean(axis=2)
    gaps = (((true.means[:, None] - centres) / plane.points.std(axis=0)) ** 2).sum(axis=2)
    matches = dict(zip(*linear_sum_assignment(gaps), strict=True))
    colours = [colour(matches[k]) if k in matches else MUTED for k in range(len(gaps))]
    return true.outlines(), colours
