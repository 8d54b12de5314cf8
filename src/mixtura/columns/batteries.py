"""Batteries: questionnaire items that share their labels, and the order of those labels."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np

from mixtura.arrays import Floats
from mixtura.columns.seriation import scale_order
from mixtura.families.ordinal.column import MOST_STEPS
from mixtura.findings import Finding, Option
from mixtura.table import MISSING, Table, level_key
from mixtura.table.assumption import Assumption
from mixtura.table.levels import recoded
from mixtura.table.scales import in_order, is_numbered, known_ranks
from mixtura.table.spelling import listed, quoted

#: For each item, the keys of its labels.
type Battery = dict[str, list[str]]
#: For some columns, what to add to the rule by which each is read.
Changes = dict[str, dict[str, Any]]

#: With fewer items, rows, or cells of a label, the answers settle nothing.
_FEWEST_ITEMS, _FEWEST_ROWS, _FEWEST_CELLS = 3, 50, 8
#: More items and cells than these add only cost.
_MOST_ITEMS, _MOST_CELLS = 40, 60_000


def shared_scales(table: Table, names: list[str]) -> tuple[Changes, list[Finding]]:
    """Order the labels of each battery by its answers, and report labels that lie off a scale."""
    texts = [name for name in names if table.kind(name) in ("text", "category")]
    items = [name for name in texts if 2 < len(table.categories(name).levels) <= MOST_STEPS]
    changes, notices = Changes(), []
    off_scale = {name: table.off_scale(name) for name in items}
    for battery in _batteries(table, [name for name in items if _order_in_doubt(table, name)]):
        if not (scale := _scale(table, battery)):
            continue
        now_off = {name: in_order(table.categories(name), (), scale)[1] for name in battery}
        changed = [n for n in battery if not table.ordered(n) or now_off[n] != off_scale[n]]
        changes |= {name: {"scale": scale} for name in changed}
        off_scale |= {name: now_off[name] or () for name in changed}
        text = f"Found the order {' < '.join(map(quoted, scale))}, or its reverse, in"
        notices += structure_notices("scale_order", text, changed)
    for off in filter(None, dict.fromkeys(off_scale.values())):
        text = f"Kept {listed(map(quoted, off))} off the scale, as neither high nor low, in"
        notices += structure_notices("off_scale", text, [n for n in items if off_scale[n] == off])
    return changes, notices


def structure_notices(
    kind: str, opening: str, names: Collection[str], ending: str = ""
) -> list[Finding]:
    """A notice of what was assumed about the named columns, if there are any."""
    remedy = f"{ending}. A column whose family you name with ", Option("families")
    assumption = Assumption(kind, opening, (*remedy, " is taken as it is."))
    return [assumption.about(list(names))] if names else []


def _order_in_doubt(table: Table, name: str) -> bool:
    """Whether the labels have no known order, or only one guessed from their words that leaves some
    out. Words alone cannot tell whether "not sure" is the middle of a scale."""
    if not table.ordered(name):
        return True
    declared = table.kind(name) == "category" or is_numbered(table.categories(name).levels)
    return bool(table.off_scale(name)) and not declared


def _batteries(table: Table, names: list[str]) -> list[Battery]:
    """Group the items, those with most labels first. An item joins a battery whose head has over
    two thirds of its labels: unrelated scales may well share "neutral" and "not sure"."""
    labels = {name: list(map(level_key, table.categories(name).levels)) for name in names}
    heads, heads_with = {}, defaultdict[str, list[str]](list)
    for name in sorted(names, key=lambda name: -len(labels[name])):
        shared = Counter(*heads_with[label] for label in labels[name])
        close = (head for head, count in shared.items() if 3 * count > 2 * len(labels[name]))
        heads[name] = next(close, name)
        for label in labels[name] if heads[name] == name else ():
            heads_with[label].append(name)
    batteries = defaultdict[str, Battery](dict)
    for name in names:
        batteries[heads[name]][name] = labels[name]
    return [battery for battery in batteries.values() if len(battery) >= _FEWEST_ITEMS]


def _scale(table: Table, battery: Battery) -> list[str] | None:
    """The labels from low to high; None if the answers show no order, or contradict the words."""
    battery = dict(list(battery.items())[:_MOST_ITEMS])
    spellings = {
        key: level
        for name, keys in battery.items()
        for key, level in zip(keys, table.categories(name).levels, strict=True)
    }
    keys = sorted(spellings)
    answers = _answers(table, battery, keys)
    # A row with one label throughout, such as "not applicable", says nothing of the order.
    mixed = answers.any(axis=1).sum(axis=1) > 1
    common = np.flatnonzero(answers[mixed].sum(axis=(0, 1)) >= _FEWEST_CELLS)
    if len(answers) < _FEWEST_ROWS or not 2 < len(common) <= MOST_STEPS:
        return None
    if (order := scale_order(answers[:, :, common])) is None:
        return None
    steps, labels = common[order], [spellings[key] for key in keys]
    # People tend to agree, so unless the words say otherwise, the more popular end is the high one.
    lean = answers.sum(axis=(0, 1))[steps] @ (np.arange(len(steps)) - (len(steps) - 1) / 2)
    steps = steps if lean >= 0 else steps[::-1]
    ranks = known_ranks(labels)
    for rising in (steps.tolist(), steps.tolist()[::-1]):
        if [ranks[step] for step in rising if step in ranks] == sorted(ranks.values()):
            return [labels[step] for step in rising]
    return None


def _answers(table: Table, battery: Battery, keys: list[str]) -> Floats:
    """Indicators, (rows, items, labels), for a sample that does not depend on the rows' order."""
    columns, patterns = [], np.zeros(table.n_rows, dtype=np.int64)
    for name in battery:
        cells = table.categories(name)
        places = [*map(keys.index, battery[name]), *[MISSING] * len(cells.sets)]
        columns.append(recoded(cells.codes, places))
        patterns = patterns * 1_000_003 + columns[-1]
    rows = np.argsort(patterns)[:: -(-table.n_rows * len(columns) // _MOST_CELLS)]
    codes = np.column_stack([column[rows] for column in columns])
    return (codes[:, :, None] == np.arange(len(keys))) * 1.0
