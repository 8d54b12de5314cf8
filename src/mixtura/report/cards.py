"""What the first screen says of each cluster."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixtura.analysis.notation import base_text, share_text
from mixtura.analysis.outcomes import Outcome
from mixtura.report.scene import Scene
from mixtura.report.study import outcome_format

_MOST_MARKS, _MOST_OUTCOMES = 4, 3


class Figure(NamedTuple):
    value: str
    label: str


class Card(NamedTuple):
    figures: list[Figure]
    marks: list[str]


def cards(scene: Scene, outcomes: Sequence[Outcome] = ()) -> list[Card]:
    """A card for each cluster. The `outcomes` are counted over the rows as assigned."""
    figures = [
        [Figure(share_text(part), "of the weight")] if scene.weighted else []
        for part in scene.shares
    ]
    for outcome in outcomes[:_MOST_OUTCOMES]:
        write = outcome_format(outcome, scene.table)
        for k in np.flatnonzero(np.isfinite(outcome.estimates).all(axis=1)).tolist():
            j, name = outcome.telling_level(k), outcome.column
            if outcome.of_total is not None:
                figures[k].append(Figure(share_text(outcome.of_total[k]), f"of all {name}"))
            label = f"{name} = {outcome.levels[j]}" if outcome.levels else f"mean {name}"
            base = "" if outcome.known is None else base_text(outcome.known[k])
            label += f" ({write(outcome.overall[j])} overall{base})"
            figures[k].append(Figure(write(outcome.estimates[k, j]), label))
    return [Card(shown, _marks(scene, k)) for k, shown in enumerate(figures)]


def _marks(scene: Scene, cluster: int) -> list[str]:
    """Phrases for what sets a cluster apart; if nothing does, for its curves and rankings."""
    traits = [trait.text for trait in scene.explanation.profiles.traits[cluster]]
    sketches = ((name, scene.variables[name].sketch()) for name in scene.ranked[:_MOST_MARKS])
    return traits[:_MOST_MARKS] or [f"{name} {texts[cluster]}" for name, texts in sketches if texts]
