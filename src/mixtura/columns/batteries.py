"""Items that share their labels, and the scale that their answers show."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from mixtura.arrays import Floats
from mixtura.columns.seriation import scale_order
from mixtura.families.ordinal.column import MOST_STEPS
from mixtura.findings import Finding, Option
from mixtura.table import MISSING, Table, level_key
from mixtura.table.levels import recoded
from mixtura.table.scales import in_order, is_numbered, known_ranks
from mixtura.table.spelling import counted, listed, quoted

#: For each item, the keys of its labels.
Battery = dict[str, list[str]]

#: With fewer items, rows, or cells of a label, the answers settle nothing.
_FEWEST_ITEMS, _FEWEST_ROWS, _FEWEST_CELLS = 3, 50, 8
#: More items and cells than these add only cost.
_MOST_ITEMS, _MOST_CELLS = 40, 60_000


def shared_scales(
    table: Table, names: list[str]
) -> tuple[dict[str, dict[str, Any]], list[Finding]]:
    """The order of labels that nothing else gives, and the answers that lie off a scale."""
    texts = [name for name in names if table.kind(name) in ("text", "category")]
    items = [name for name in texts if 2 < len(table.categories(name).levels) <= MOST_STEPS]
    changes, notices = dict[str, dict[str, Any]](), []
    off_scale = {name: table.off_scale(name) for name in items}
    for battery in _batteries(table, [name for name in items if _is_open(table, name)]):
        if not (scale := _scale(table, battery)):
            continue
        readings = {name: in_order(table.categories(name), (), scale)[1] for name in battery}
        if news := [n for n in battery if not table.ordered(n) or readings[n] != off_scale[n]]:
            changes |= {name: {"scale": scale} for name in news}
            off_scale |= {name: readings[name] or () for name in news}
            order = " < ".join(map(quoted, scale))
            notices.append(
                _notice("scale_order", f"Found the order {order}, or its reverse,", news)
            )
    for off in filter(None, dict.fromkeys(off_scale.values())):
        text = f"Kept {listed(map(quoted, off))} off the scale, as neither high nor low,"
        notices.append(_notice("off_scale", text, [n for n in items if off_scale[n] == off]))
    return changes, notices


def _notice(kind: str, opening: str, names: list[str]) -> Finding:
    text = f"{opening} in {counted('column', list(map(quoted, names)))}. "
    remedy = "A column whose family you name with ", Option("families"), " is taken as it is."
    return Finding.of(kind, text, *remedy, column=names[0], others=tuple(names[1:]))


def _is_open(table: Table, name: str) -> bool:
    """Words alone cannot tell whether "not sure" is the middle of a scale."""
    if not table.ordered(name):
        return True
    declared = table.kind(name) == "category" or is_numbered(table.categories(name).levels)
    return bool(table.off_scale(name)) and not declared


def _batteries(table: Table, names: list[str]) -> list[Battery]:
    """An item joins the first one that has over two thirds of its labels, and the fullest go first.
    Two scales may well have "neutral" and "not sure" in common."""
    labels = {name: list(map(level_key, table.categories(name).levels)) for name in names}
    heads, heads_with = {}, defaultdict[str, list[str]](list)
    for name in sorted(names, key=lambda name: -len(labels[name])):
        shared = Counter(head for label in labels[name] for head in heads_with[label])
        close = (head for head, count in shared.items() if 3 * count > 2 * len(labels[name]))
        heads[name] = next(close, name)
        for label in labels[name] if heads[name] == name else ():
            heads_with[label].append(name)
    batteries = defaultdict[str, Battery](dict)
    for name in names:
        batteries[heads[name]][name] = labels[name]
    return [battery for battery in batteries.values() if len(battery) >= _FEWEST_ITEMS]


def _scale(table: Table, battery: Battery) -> list[str] | None:
    battery = dict(list(battery.items())[:_MOST_ITEMS])
    spellings = {
        key: level
        for name, keys in battery.items()
        for key, level in zip(keys, table.categories(name).levels, strict=True)
    }
    answers = _answers(table, battery, keys := sorted(spellings))
    # A label that only fills whole rows, as "not applicable" may, meets no other.
    mixed = answers.any(axis=1).sum(axis=1) > 1
    common = np.flatnonzero(answers[mixed].sum(axis=(0, 1)) >= _FEWEST_CELLS)
    if len(answers) < _FEWEST_ROWS or not 2 < len(common) <= MOST_STEPS:
        return None
    if (order := scale_order(answers[:, :, common])) is None:
        return None
    steps, labels = common[order], [spellings[key] for key in keys]
    # Without words to say which end is up, it is the one that answers lean to, as people agree.
    lean = answers.sum(axis=(0, 1))[steps] @ (np.arange(len(steps)) - (len(steps) - 1) / 2)
    ranks, steps = known_ranks(labels), steps if lean >= 0 else steps[::-1]
    for rising in (steps.tolist(), steps.tolist()[::-1]):
        if [ranks[step] for step in rising if step in ranks] == sorted(ranks.values()):
            return [labels[step] for step in rising]
    return None


def _answers(table: Table, battery: Battery, keys: list[str]) -> Floats:
    """Indicators, (rows, items, labels), of a sample that the order of the rows has no part in."""
    columns, patterns = [], np.zeros(table.n_rows, dtype=np.int64)
    for name in battery:
        cells = table.categories(name)
        places = [*map(keys.index, battery[name]), *[MISSING] * len(cells.sets)]
        columns.append(recoded(cells.codes, places))
        patterns = patterns * 1_000_003 + columns[-1]
    rows = np.argsort(patterns)[:: -(-table.n_rows * len(columns) // _MOST_CELLS)]
    codes = np.column_stack([column[rows] for column in columns])
    return (codes[:, :, None] == np.arange(len(keys))) * 1.0
