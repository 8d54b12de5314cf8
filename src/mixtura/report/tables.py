"""The page's heat maps. As tables they wrap long names, and can be searched and read aloud."""

from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_hex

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
    explanation = scene.explanation
    place = explanation.columns.index(name)
    heading = explanation.profiles.headings[place]
    differences = explanation.profiles.differences[:count, place]
    texts = scene.figures(name)
    texts = [*texts[:count], texts[-1]]
    shades = measures.DIVERGING(measures.DIFFERENCES(differences))
    row = [
        Cell(text, to_hex(tuple(shade)), measures.ink_on(shade))
        for text, shade in zip(texts, shades, strict=False)
    ]
    return Profile(heading, explanation.column_power[place], row, texts[-1])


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
