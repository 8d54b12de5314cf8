"""Labels given beforehand: classes known for some rows or all, or a partition to start from."""

from collections.abc import Iterable, Sequence
from itertools import count, islice
from typing import Any

import numpy as np

from mixtura.arrays import Ints
from mixtura.engine.data import Known
from mixtura.errors import InputError
from mixtura.findings import Option
from mixtura.spec.checks import MAX_CLUSTERS
from mixtura.table import Categories


def known_from_cells(cells: Categories) -> Known | None:
    """From a column of the table: blank and −1 are unknown, and `{a,b}` is one of those."""
    names = [level for level in cells.levels if level != "-1"]
    sets = [{cells.levels[code] for code in codes} for codes in cells.sets]
    classes = [members - {"-1"} for members in (*({level} for level in cells.levels), *sets)]
    codes = np.array([0, *(code if members else 0 for code, members in enumerate(classes, 1))])
    return _known(codes[np.asarray(cells.codes) + 1], classes, names)


def known_from_values(
    labels: Any, n_rows: int, unknown: tuple[Any, ...] = (-1, "", "?")
) -> Known | None:
    """From one entry a row: a class, a set of classes, or None, NaN or one of `unknown`."""
    entries = labels.to_list() if hasattr(labels, "to_list") else list(labels)
    if len(entries) != n_rows:
        raise InputError(f"labels has {len(entries)} entries for {n_rows} rows. Give one for each.")
    distinct: dict[frozenset[Any], int] = {frozenset(): 0}
    classes = (_members(entry).difference(unknown) for entry in entries)
    codes = np.array([distinct.setdefault(members, len(distinct)) for members in classes])
    names = sorted(frozenset().union(*distinct), key=lambda name: (isinstance(name, str), name))
    return _known(codes, list(distinct)[1:], names)


def _members(entry: Any) -> frozenset[Any]:
    if isinstance(entry, str) and entry.startswith("{") and entry.endswith("}"):
        entry = [name.strip() for name in entry[1:-1].split(",")]
    if isinstance(entry, Iterable) and not isinstance(entry, str):
        return frozenset().union(*map(_members, entry))
    entry = entry.item() if isinstance(entry, np.generic) else entry
    # pandas' NA has no truth value, so it is told by its name.
    if entry is None or str(entry) == "<NA>" or entry != entry:
        return frozenset()
    return frozenset([int(entry) if isinstance(entry, float) and entry.is_integer() else entry])


def _known(codes: Ints, sets: Sequence[Iterable[Any]], names: list[Any]) -> Known | None:
    """Code 0 is an unlabelled row, and code c a row whose class is in `sets[c − 1]`."""
    if len(names) > MAX_CLUSTERS:
        raise InputError(
            f"The labels name {len(names):,} classes, and the limit is {MAX_CLUSTERS:,}."
        )
    allowed = np.zeros((len(names) + 1, len(sets) + 1), dtype=bool)
    allowed[:, 0] = True
    index = {name: position for position, name in enumerate(names)}
    for code, members in enumerate(sets, 1):
        allowed[[index[name] for name in members], code] = True
    return Known(codes, allowed, tuple(names)) if names else None


def start_labels(init: Any, n_rows: int) -> Ints:
    """The given labels, numbered from 0 in sorted order."""
    if init.shape != (n_rows,) or any(x is None or x != x for x in set(init.tolist())):
        text = f" must name a kind of start, or give a label to each of the {n_rows} rows."
        raise InputError(Option("init"), text)
    return np.unique(init, return_inverse=True)[1]


def cluster_names(n_clusters: int, known: Known | None) -> list[Any]:
    """Clusters of no known class take the numbers, or the names, that are still free."""
    names = known.names if known else ()
    numbered = all(isinstance(name, int) for name in names)
    free = (name for i in count() if (name := i if numbered else f"new_{i}") not in names)
    return [*names, *islice(free, n_clusters - len(names))]
