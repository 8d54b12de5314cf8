"""Columns that other columns determine. They add no information, and they count it twice."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

import numpy as np

from mixtura.arrays import Floats
from mixtura.columns.ties import (
    ROUNDING,
    SLIPS,
    Band,
    Linear,
    Lookup,
    Product,
    own_cells,
    sample_of,
    without_slips,
)
from mixtura.families.numeric import recording_step
from mixtura.findings import Finding
from mixtura.table import Numbers, Table

#: Spare rows, beyond one a column, without which an exact fit proves nothing.
_SPARE_ROWS = 10
#: In a smaller table, or one with fewer other columns, levels that agree may be the groups.
_FEWEST_ROWS, _FEWEST_LEFT = 50, 3
#: The rows that a twin must get right which a guess of the commonest level gets wrong; and a band
#: or a coarser form, which a few clear groups resemble more easily.
_FEWEST_GAINED, _FEWEST_FOR_COARSER = 15, 35
#: A column of more levels than this, with fewer rows to each, says little of any cluster.
_MANY_LEVELS, _ROWS_A_LEVEL = 12, 20
#: The density at a cut, as a share of the lower peak beside it. Groups that can be parted without
#: an error have under a tenth.
_THICK = 0.3
#: The pairs of rows by which, and of columns among which, a lookup is first sought.
_PAIRS_OF_ROWS, _PAIRS_OF_COLUMNS, _LEAST_REACH = 128, 200_000, 30


def redundant_columns(
    table: Table, names: Sequence[str], keep: Collection[str]
) -> dict[str, Finding]:
    """The columns among `names` to leave out, with reasons; never one in `keep`."""
    table, found = sample_of(table), dict[str, Finding]()
    numeric = [n for n in names if n not in keep and table.kind(n) in ("number", "date")]
    for tie in (Linear, Product):
        found |= _sums(table, [name for name in numeric if name not in found], tie)
    rest = [name for name in names if name not in found and name not in keep]
    mapped = _mappings(table, rest) if table.n_rows >= _FEWEST_ROWS else {}
    return found | mapped if len(rest) - len(mapped) >= _FEWEST_LEFT else found


def _finding(kind: str, text: str, name: str, *others: str) -> Finding:
    listing = " and ".join(f'"{other}"' for other in others)
    return Finding.of(kind, f"redundant: {text.format(listing)}", column=name, others=others)


def _sums(table: Table, names: list[str], tie: type[Linear]) -> dict[str, Finding]:
    """Exact relations between numbers, on the tie's scale."""
    if len(names) < 2:
        return {}
    written = np.array([table.numbers(name).values for name in names])
    sound = np.abs(tie.forward(written)) < 1e100
    # Give up the columns with most holes until enough rows are complete.
    complete, usable = np.ones(table.n_rows, dtype=bool), list[int]()
    for j in np.argsort(-sound.sum(axis=1), kind="stable")[: table.n_rows].tolist():
        in_range = tie is Linear or not (written[j] <= 0).any()
        if in_range and (complete & sound[j]).sum() > len(usable) + _SPARE_ROWS:
            complete, usable = complete & sound[j], [*usable, j]
    if len(usable) < 2:
        return {}
    written = written[usable := sorted(usable)][:, complete].T
    kept = written[without_slips(tie.forward(written))]
    varies = np.flatnonzero(np.ptp(kept, axis=0))
    names, kept = [names[usable[j]] for j in varies], kept[:, varies]
    halves = [recording_step(each) / 2 + 1e-14 * np.abs(each).max() for each in kept.T]
    values, found = tie.forward(kept), {}
    errors: Floats = np.abs(tie.forward(kept + halves) - values) + 1e-14 * np.abs(values)
    while len(names) > 1 and (relation := _first_relation(values, errors)) is not None:
        members = np.flatnonzero(relation)
        # Nothing tells a ratio from a product but that it was added to the table last.
        victim = members[_derived(relation[members]) if tie is Linear else -1]
        others, name = [names[m] for m in members if m != victim], names.pop(victim)
        texts = "a copy of {}, up to scale", "an exact linear combination of {}"
        texts = texts if tie is Linear else ("a power of {}", "a product or ratio of {}")
        found[name] = _finding(tie.kinds[0], texts[len(others) > 1], name, *others)
        values, errors = np.delete(values, victim, axis=1), np.delete(errors, victim, axis=1)
    return found


def _first_relation(values: Floats, errors: Floats) -> Floats | None:
    """Coefficients, on standardised columns, of a sum that is constant up to the cells' errors."""
    centred = values - values.mean(axis=0)
    # Scaled before it is squared, which tiny or huge units would not survive.
    widths = np.abs(centred).max(axis=0)
    scales = widths * np.linalg.norm(centred / widths, axis=0)
    standard = centred / scales
    triangle = np.asarray(np.linalg.qr(standard, mode="r"))
    for j in np.flatnonzero(np.abs(np.diag(triangle)) < ROUNDING):
        slopes = np.linalg.lstsq(triangle[:j, :j], triangle[:j, j])[0]
        members = np.flatnonzero(
            np.abs(slopes) > max(5 * abs(triangle[j, j]) / np.sqrt(len(values) - j), 1e-9)
        )
        if len(members) > len(values) / 4:
            continue
        relation = np.zeros(values.shape[1])
        relation[members], relation[j] = (
            np.linalg.lstsq(standard[:, members], standard[:, j])[0],
            -1,
        )
        allowed = 1.2 * errors @ np.abs(relation / scales)
        # Columns of a few values each are so coarse that their rounding would excuse anything.
        residuals = standard @ relation
        if (np.abs(residuals) <= allowed).all() and np.linalg.norm(residuals) < ROUNDING:
            return relation
    return None


def _derived(coefficients: Floats) -> int:
    """Which member of a relation to drop, in any order of columns: the total, if there is one."""
    if len(coefficients) == 2:
        return 1
    for side in (coefficients > 0, coefficients < 0):
        if side.sum() == 1:
            return int(side.argmax())
    return int(np.abs(coefficients).argmax())


def _keys(table: Table, name: str) -> Floats:
    cells = own_cells(table, name)
    return (
        cells.values
        if isinstance(cells, Numbers)
        else np.where(cells.incomplete, np.nan, cells.codes)
    )


def _mappings(table: Table, names: list[str]) -> dict[str, Finding]:
    """Columns of levels that follow from one other column. The finest forms are asked first."""
    if len(names) < 2:
        return {}
    keys = np.array([_keys(table, name) for name in names])
    ordered = np.sort(keys, axis=1)
    distinct, holes = 1 + (np.diff(ordered) > 0).sum(axis=1), np.isnan(keys).sum(axis=1)
    if not (levelled := distinct <= table.n_rows / 5).any():
        return {}
    numeric = [table.kind(name) in ("number", "date") for name in names]
    # Rows that are sorted by group would be alike in every column.
    keys, found = keys[:, np.random.default_rng(0).permutation(table.n_rows)], dict[str, Finding]()
    rows = np.ascontiguousarray(np.where(levelled, keys.T, np.nan), dtype=np.float32)
    for s in np.lexsort((numeric, holes, -distinct)).tolist():
        for t in _suspects(keys[s], rows, s):
            both, rest = (names[t], names[s]), table.n_rows - holes[t]
            shared = (~np.isnan(keys[t] + keys[s])).sum()
            if found.keys() & set(both) or distinct[t] > distinct[s] or shared < 0.8 * rest:
                continue
            thin = distinct[s] > max(_MANY_LEVELS, table.n_rows / _ROWS_A_LEVEL)
            gained = (
                shared
                - np.unique(keys[t][~np.isnan(keys[t] + keys[s])], return_counts=True)[1].max()
            )
            if gained >= _FEWEST_GAINED and (
                why := _mapping(table, both, numeric[s], thin, gained)
            ):
                found[why.column or ""] = why
    return found


def _suspects(key: Floats, rows: Floats, place: int) -> Iterator[int]:
    """Columns that hardly differ between rows that are next to each other in this one."""
    order = np.argsort(key)[: (~np.isnan(key)).sum()]
    # Where values repeat, the pairs that share one are enough, and are spared the changes of level.
    equal = np.flatnonzero(np.diff(key[order]) == 0)
    pairs = equal if 2 * len(equal) > len(order) else np.arange(len(order) - 1)
    pairs = pairs[:: max(1, len(pairs) // _PAIRS_OF_ROWS)]
    reach = max(_LEAST_REACH, _PAIRS_OF_COLUMNS // rows.shape[1])
    near = rows[:, (first := max(0, place - reach)) : place + reach]
    ones, nexts = near[order[pairs]], near[order[pairs + 1]]
    others = near[: len(pairs)]
    changes, by_chance = ((np.abs(ones - each) > 0).sum(axis=0) for each in (nexts, others))
    return (
        first + j for j in np.flatnonzero(changes < 0.3 * by_chance).tolist() if first + j != place
    )


def _mapping(
    table: Table, names: tuple[str, str], numeric: bool, thin: bool, gained: int
) -> Finding | None:
    (target, source), most = names, 2 * SLIPS * gained
    lookup = Lookup.learn(table, names)
    if lookup and lookup.misses <= most and lookup.one_to_one:
        return _finding("recoding", "the levels of {} under other names", target, source)
    if gained < _FEWEST_FOR_COARSER:
        return None
    band = Band.learn(table, names) if numeric else None
    if band and band.misses <= most:
        drawn = band.misses <= most / 2 and _cuts_through(band, table.numbers(source).values)
        return _finding("band", "bands of {}", target, source) if drawn else None
    if not lookup or lookup.misses > most or (thin and numeric):
        return None
    if thin:
        return _finding("finer", "a finer form of {}, with few rows to a level", source, target)
    return _finding("coarser", "a coarser form of {}", target, source)


def _cuts_through(band: Band, values: Floats) -> bool:
    """Whether most cuts go through the thick of the rows. Groups would have valleys there."""
    values = np.sort(values[~np.isnan(values)])
    cuts = np.mean(band.cuts, axis=1)
    bands, step, thick = np.split(values, np.searchsorted(values, cuts)), recording_step(values), 0
    for cut, sides in zip(cuts, pairwise(bands), strict=True):
        if all(map(len, sides)):
            reach = max(1.001 * step, min(each.std() for each in sides) / 2)
            there, *peaks = (
                (np.searchsorted(values, at + reach) - np.searchsorted(values, at - reach)).max()
                for at in (cut, *sides)
            )
            thick += there >= _THICK * min(peaks)
    return 2 * thick > len(cuts)
