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


class Profile(NamedTuple):
    """One column in each cluster and in all rows."""

    heading: str
    power: float
    cells: list[Cell]
    overall: str


def profile(scene: Scene, name: str, count: int) -> Profile:
    """A column's mean, or its most telling level's share, in the first `count` clusters."""
    explanation, variable = scene.explanation, scene.variables[name]
    place = explanation.columns.index(name)
    heading = explanation.profiles.headings[place]
    differences = explanation.profiles.differences[:count, place]
    cells = scene.sampled(name)
    if variable.sketch():
        texts = [*(f"{difference:+z.1f} SD" for difference in differences), ""]
    elif isinstance(cells, Numbers):
        values = cells.values
        if cells.intervals.any():
            # Intervals count by their conditional means, as in the clusters' descriptions.
            values = np.where(cells.intervals, scene.completed[name], values)
        means = _means(scene, values, count)
        texts = ["" if np.isnan(mean) else scene.table.show(name, mean) for mean in means]
    else:
        code = explanation.profiles.levels[name]
        shares = _means(scene, np.where(cells.incomplete, np.nan, cells.codes == code), count)
        texts = ["" if np.isnan(share) else f"{share:.0%}" for share in shares]
    shades = measures.DIVERGING(measures.DIFFERENCES(differences))
    row = [
        Cell(text, to_hex(tuple(shade)), measures.ink_on(shade))
        for text, shade in zip(texts, shades, strict=False)
    ]
    return Profile(heading, explanation.column_power[place], row, texts[-1])


def _means(scene: Scene, values: Floats, count: int) -> Floats:
    """The mean of `values` in each of the first `count` clusters, then in all rows."""
    weights = np.column_stack([scene.sample.memberships[:, :count], scene.sample.bulk])
    return moments(values[:, None], weights)[0][:, 0]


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
