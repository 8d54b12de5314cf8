"""The page's heat maps. As tables they wrap long names, and can be searched and read aloud."""

from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_hex

from mixtura.analysis.profiles import moments
from mixtura.arrays import Floats
from mixtura.report import measures
from mixtura.report.scene import Scene
from mixtura.table import Numbers


class Cell(NamedTuple):
    text: str
    shade: str
    ink: str

    @classmethod
    def shaded(cls, text: str, shade: Floats) -> "Cell":
        return cls(text, to_hex(tuple(shade)), measures.ink_on(shade))


class Profile(NamedTuple):
    """One column in each cluster and in all rows."""

    heading: str
    power: float
    cells: list[Cell]
    overall: str


def profile(scene: Scene, name: str, count: int) -> Profile:
    """Of the first `count` clusters: a number's mean, or the share of the most telling level."""
    explanation, variable = scene.explanation, scene.variables[name]
    place = explanation.columns.index(name)
    heading = explanation.profiles.headings[place]
    differences = explanation.profiles.differences[:count, place]
    cells = scene.sampled(name)
    if variable.sketch():
        texts = [*(f"{each:+z.1f} SD" for each in differences), ""]
    elif isinstance(cells, Numbers):
        means = _means(scene, _values(scene, name, cells), count)
        texts = ["" if np.isnan(mean) else scene.table.show(name, mean) for mean in means]
    else:
        code = explanation.profiles.levels[name]
        shares = _means(scene, np.where(cells.incomplete, np.nan, cells.codes == code), count)
        texts = ["" if np.isnan(each) else f"{each:.0%}" for each in shares]
    shades = measures.DIVERGING(measures.DIFFERENCES(differences))
    row = [Cell.shaded(text, shade) for text, shade in zip(texts, shades, strict=False)]
    return Profile(heading, explanation.column_power[place], row, texts[-1])


def _means(scene: Scene, values: Floats, count: int) -> Floats:
    """In each of the first clusters, and then in all rows."""
    weights = np.column_stack([scene.sample.memberships[:, :count], scene.sample.bulk])
    return moments(values[:, None], weights)[0][:, 0]


def _values(scene: Scene, name: str, cells: Numbers) -> Floats:
    """Intervals count by their conditional means, as they do in the clusters' descriptions."""
    return (
        np.where(cells.intervals, scene.completed[name], cells.values)
        if cells.intervals.any()
        else cells.values
    )


def typical_rows(scene: Scene, count: int, names: list[str]) -> list[tuple[int, str, list[str]]]:
    """For the first clusters' typical rows: the cluster, the row's place and its cells."""
    table = scene.table

    def text(row: int, name: str) -> str:
        cells = scene.variables[name].cells
        if isinstance(cells, Numbers):
            value = cells.values[row]
            return table.text(row, name) if np.isnan(value) else table.show(name, value)
        return table.text(row, name) if cells.incomplete[row] else cells.levels[cells.codes[row]]

    return [
        (k, table.row_name(row), [text(row, name) for name in names])
        for k, rows in enumerate(scene.explanation.profiles.typical_rows[:count])
        for row in rows
    ]
