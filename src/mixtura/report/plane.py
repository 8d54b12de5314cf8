"""Two numeric columns as a plane, with the clusters' ellipses in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes

from mixtura.arrays import Floats, Ints
from mixtura.engine.model import Model
from mixtura.errors import InputError
from mixtura.families.base import share
from mixtura.families.numeric import representative
from mixtura.report.drawing import Ellipses, is_skewed, log_ticks, scale_axis, wrapped
from mixtura.report.scene import Scene
from mixtura.table import Numbers, Table


def numeric_columns(scene: Scene) -> list[str]:
    numeric = (name for name, part in scene.variables.items() if isinstance(part.cells, Numbers))
    return [name for name in numeric if not scene.variables[name].sketch()]


@dataclass(frozen=True)
class Plane:
    table: Table
    names: tuple[str, ...]
    rows: Ints  #: the drawn rows that have both cells
    points: Floats  #: (rows, 2)

    @classmethod
    def of(cls, scene: Scene, names: Sequence[str]) -> Self:
        cells = [scene.variables[name].cells.take(scene.drawn) for name in dict.fromkeys(names)]
        numbers = [column for column in cells if isinstance(column, Numbers)]
        if len(names) != 2 or len(numbers) != 2:
            raise InputError(
                "This figure takes two different columns that the model treats as numbers. It has "
                f"{', '.join(numeric_columns(scene)[:20]) or 'none'}."
            )
        points = np.column_stack([representative(column) for column in numbers])
        both = ~np.isnan(points).any(axis=1)
        if not both.any():
            raise InputError(f'No row has both "{names[0]}" and "{names[1]}". Name other columns.')
        return cls(scene.table, tuple(names), scene.drawn[both], points[both])

    def outlines(self, model: Model, posterior: Floats) -> Floats:
        """The model's ellipses, (K, 2, points), given the posteriors of `rows`.

        `posterior` is (rows, K). A lognormal column bends the ellipse. For a family that has no
        standard deviation among its parameters, that of the cluster's rows is used.
        """
        stated = {
            (entry.column, entry.parameter, entry.level): entry.values
            for entry in model.portrait.describe()
            if entry.column in self.names
        }
        logged = [(name, "log_sd", None) in stated for name in self.names]
        means, deviations = np.empty((2, model.n_clusters, 2))
        for j, name in enumerate(self.names):
            prefix = "log_" * logged[j]
            means[:, j] = stated[name, f"{prefix}mean", None]
            squares = (posterior * (self.points[:, [j]] - means[:, j]) ** 2).sum(axis=0)
            seen = np.sqrt(share(squares, posterior.sum(axis=0), 0))
            deviations[:, j] = stated.get((name, f"{prefix}sd", None), seen)
        x, y = self.names
        by_factors = sum(
            loadings * stated.get((y, parameter, factor), 0)
            for (column, parameter, factor), loadings in stated.items()
            if (column, parameter) == (x, "loading")
        )
        correlation = stated.get(
            (x, "correlation", y), stated.get((y, "correlation", x), by_factors)
        )
        # In standard units, or columns of very different sizes would lose the smaller axis.
        standard = np.ones((model.n_clusters, 2, 2))
        standard[:, 0, 1] = standard[:, 1, 0] = correlation
        outlines = Ellipses(np.zeros_like(means), standard).outlines()
        outlines = means[:, :, None] + deviations[:, :, None] * outlines
        outlines[:, logged] = np.exp(outlines[:, logged])
        return outlines

    def name_axes(self, ax: Axes) -> None:
        axes = {"x": ax.xaxis, "y": ax.yaxis}
        for (side, axis), name, values in zip(axes.items(), self.names, self.points.T, strict=True):
            scale_axis(axis, self.table, name)
            if logged := values.min() > 0 and is_skewed(values):
                low, high = values.min() / 1.3, values.max() * 1.3
                ax.set(**{f"{side}lim": (low, high), f"{side}scale": "log"})
                log_ticks(axis, low, high)
            axis.set_label_text(wrapped(name, 36) + " (log scale)" * int(logged))
