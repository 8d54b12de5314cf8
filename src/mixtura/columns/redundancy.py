"""Columns that other columns determine. They add no information, and they count it twice.

A sample suggests a dependency, which is then tested on all the rows that have its columns. It must
also stand out: in a spectrum or a roll call, every column nearly follows from others.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

import numpy as np

from mixtura.arrays import Floats, distinct_rows
from mixtura.columns.dependencies import SLIPS, Band, Linear, Lookup, Product, without_slips
from mixtura.columns.identifiers import repeats_evenly
from mixtura.columns.plain_cells import cell_keys, sample_of
from mixtura.families.numeric import FEW_VALUES, exact_values, recording_step, whole
from mixtura.findings import Finding
from mixtura.table import Table
from mixtura.table.spelling import listed, quoted

#: Distinct rows, beyond one a column, without which an exact fit proves nothing.
_SPARE_ROWS = 10
#: The neighbouring columns that are searched together. The cost grows with their cube.
_MOST_TOGETHER = 60
#: A dependency stands out if dropping one of its columns multiplies the residuals by this.
_STANDS_OUT = 20
#: In a smaller table, or one with fewer other columns, levels that agree may be the groups.
_FEWEST_ROWS, _FEWEST_LEFT = 50, 3
#: The evidence for a mapping is the number of rows outside the commonest level. A recoding needs
#: the first number. Bands and coarser levels, which clear groups can mimic, need the second.
_FEWEST_GAINED, _FEWEST_FOR_COARSER = 15, 35
#: A recoding with the very same labels needs more, since two votes or test items may just agree.
_FEWEST_FOR_ITEMS = 100
#: A column of more levels than this, with fewer rows to each, says little of any cluster.
_MANY_LEVELS, _ROWS_A_LEVEL = 12, 20
#: With fewer rows to a level than this, the levels are names.
_ROWS_A_NAME = 4
#: Fewer whole numbers than this may be codes, which text can follow without being their band.
_FEWEST_BANDED = 30
#: Where more columns than this nearly follow one, another may follow it wholly by chance.
_MOST_NEAR_MISSES = 2
#: A cut lies in no valley if the density there is this share of the lower peak beside it. Between
#: groups that can be parted without an error, the share is under a tenth.
_THICK = 0.3
#: The first, rough search for mappings compares about so many pairs of rows and of columns, and
#: reaches at least so many columns to either side.
_PAIRS_OF_ROWS, _PAIRS_OF_COLUMNS, _LEAST_REACH = 128, 200_000, 30


def redundant_columns(
    table: Table, names: Sequence[str], keep: Collection[str]
) -> dict[str, Finding]:
    """The columns among `names` to leave out, with reasons; never one in `keep`."""
    sample, found = sample_of(table), dict[str, Finding]()
    numeric = [n for n in names if n not in keep and table.is_numeric(n)]
    for kind in (Linear, Product):
        usable = [n for n in numeric if kind is Linear or table.numbers(n).extent[0] > 0]
        for block, values in _complete_blocks(sample, [n for n in usable if n not in found], kind):
            for members in _suggested_relations(block, values):
                if not found.keys() & members and (why := _relation(table, members, kind, found)):
                    found[str(why.column)] = why
    rest = [name for name in names if name not in found and name not in keep]
    mapped = _mappings(table, sample, rest) if table.n_rows >= _FEWEST_ROWS else {}
    return found | mapped if len(rest) - len(mapped) >= _FEWEST_LEFT else found


def _finding(kind: str, text: str, name: str, *others: str) -> Finding:
    listing = listed(map(quoted, others))
    return Finding.of(kind, f"redundant: {text.format(listing)}", column=name, others=others)


def _complete_blocks(
    table: Table, names: list[str], kind: type[Linear]
) -> Iterator[tuple[list[str], Floats]]:
    """Sets of columns that together cover all, each with its complete rows, (n, d)."""
    values = kind.forward(np.array([table.numbers(name).values for name in names]))
    known, covered = np.abs(values) < 1e100, set[int]()
    counts = known.sum(axis=-1).tolist()
    for first in (j for j in range(len(names)) if j not in covered):
        complete, n_complete, block = np.ones(table.n_rows, dtype=bool), table.n_rows, list[int]()
        # A derived column usually stands near those that it comes from.
        around = range(
            max(0, first - 2 * _MOST_TOGETHER), min(len(names), first + 2 * _MOST_TOGETHER)
        )
        for j in sorted(around, key=lambda j: abs(j - first))[: 2 * _MOST_TOGETHER]:
            # A column that few rows have would decide which rows are looked at.
            if len(block) == _MOST_TOGETHER or counts[j] <= counts[first] / 2:
                continue
            left = n_complete if counts[j] == table.n_rows else int((complete & known[j]).sum())
            if left >= 1.5 * len(block) + _SPARE_ROWS:
                complete = complete if left == n_complete else complete & known[j]
                n_complete, block = left, sorted([*block, j])
        covered.update(block)
        if len(block) > 1:
            yield [names[j] for j in block], values[block][:, complete].T


def _suggested_relations(names: list[str], values: Floats) -> Iterator[list[str]]:
    """The members of sums that are nearly constant in these rows, (n, d), the heaviest first."""
    values = distinct_rows(values)
    centred = (kept := values[without_slips(values)]) - kept.mean(axis=0)
    # Scaled before it is squared, which tiny or huge units would not survive.
    centred /= np.abs(centred).max(axis=0).clip(1e-300)
    triangle = np.asarray(np.linalg.qr(centred / np.linalg.norm(centred, axis=0).clip(1), mode="r"))
    basis: list[int] = []
    for j in np.flatnonzero(np.ptp(kept, axis=0)).tolist() if len(kept) > len(names) + 2 else ():
        if basis and abs(triangle[j, j]) < 1 / _STANDS_OUT:
            slopes, rises, misfit = _regression(triangle, basis, j)
            if rises.max() > _STANDS_OUT**2 * misfit:
                terms = np.array(basis)
                # Terms within four standard errors of zero go, the weaker half at a time.
                while (weak := int((rises < 16 * misfit / (len(kept) - len(terms))).sum())) > 0:
                    terms = terms[np.sort(np.argsort(rises)[(weak + 1) // 2 :])]
                    slopes, rises, misfit = _regression(triangle, terms.tolist(), j)
                heaviest_first = np.append(terms, j)[np.argsort(-np.abs(np.append(slopes, 1)))]
                yield [names[member] for member in heaviest_first]
                continue
        basis.append(j)


def _regression(triangle: Floats, terms: list[int], target: int) -> tuple[Floats, Floats, float]:
    """The slopes, what leaving out each term adds to the residual sum of squares, and that sum."""
    inverse = np.linalg.pinv(triangle[:, terms])
    slopes = inverse @ triangle[:, target]
    misfit = ((triangle[:, terms] @ slopes - triangle[:, target]) ** 2).sum()
    return slopes, slopes**2 / (inverse**2).sum(axis=1), max(float(misfit), 1e-24)


def _relation(
    table: Table, members: list[str], kind: type[Linear], found: dict[str, Finding]
) -> Finding | None:
    """The reason to leave out one of the members, if the whole table shows them to be dependent."""
    dependency = kind.learn(table, members, _SPARE_ROWS)
    if dependency and _is_smoothness(table, dependency):
        return None
    # Some members may only have seemed to take part, in the sample.
    for name in members[:0:-1]:
        fewer = [member for member in members if member != name]
        if len(fewer) > 1 and (smaller := kind.learn(table, fewer, _SPARE_ROWS)):
            dependency, members = smaller, fewer
    if dependency is None:
        return None
    needed = {*why.others for why in found.values()}
    members = [name for name in table.names if name in members]
    for name in _likeliest_derived(table, members, dependency):
        others = [member for member in members if member != name]
        if name not in needed and kind.learn(table, [name, *others], _SPARE_ROWS):
            return _finding(kind.kinds[0], kind.wordings[len(others) > 1], name, *others)
    return None


def _is_smoothness(table: Table, dependency: Linear) -> bool:
    """Whether three members are nearly one column, as neighbours in a spectrum are. Some sum of
    those is always small, so only one that is exact proves anything."""
    values = dependency.forward(np.array([table.numbers(name).values for name in dependency.names]))
    alike = np.abs(np.corrcoef(values[:, np.isfinite(values).all(axis=0)])) > 0.99
    return bool(alike.sum(axis=1).max() > 2 and (dependency.slack or 0) > 1e-7)


def _likeliest_derived(table: Table, members: list[str], dependency: Linear) -> list[str]:
    """The members that may be left out, best first: a coarser copy, a difference, a total, then the
    last in the table. One that is observed in far more rows than another must stay."""
    signs = dict(zip(dependency.names, np.sign(dependency.coefficients).tolist(), strict=True))
    values = {name: exact_values(table.numbers(name)) for name in members}
    distinct = {name: len(np.unique(values[name])) for name in members}
    negative = [name for name in members if values[name].min() < 0]

    def evidence(name: str) -> tuple[bool, ...]:
        if len(members) == 2 or isinstance(dependency, Product):
            return (len(members) == 2 and distinct[name] < 0.8 * max(distinct.values()),)
        return negative == [name], list(signs.values()).count(signs[name]) == 1

    fewest = min(map(len, values.values()))
    allowed = [name for name in reversed(members) if 0.7 * len(values[name]) <= fewest]
    return sorted(allowed, key=evidence, reverse=True)


def _mappings(table: Table, sample: Table, names: list[str]) -> dict[str, Finding]:
    """Columns of levels that follow from one other column, trying the finest sources first."""
    if len(names) < 2:
        return {}
    keys = np.array([cell_keys(sample, name) for name in names])
    distinct, missing = 1 + (np.diff(np.sort(keys)) > 0).sum(axis=1), np.isnan(keys).sum(axis=1)
    if not (levelled := distinct <= sample.n_rows / 5).any():
        return {}
    numeric = [table.is_numeric(name) for name in names]
    # Sorting before the shuffle makes the result independent of the rows' order in the file.
    keys = keys[:, np.random.default_rng(0).permutation(np.lexsort(keys[:_MOST_TOGETHER]))]
    rows = np.ascontiguousarray(np.where(levelled, keys.T, np.nan), dtype=np.float32)
    found: dict[str, Finding] = {}
    for source in np.lexsort((np.array(numeric), missing, -distinct)).tolist():
        followers, near_misses = [], 0
        for target in _suspects(keys[source], rows, source) if names[source] not in found else ():
            if names[target] not in found and distinct[target] <= distinct[source]:
                follows, why = _mapping(table, names[target], names[source])
                followers.append(why)
                near_misses += not follows
            if near_misses > _MOST_NEAR_MISSES:
                break
        else:
            found |= {str(why.column): why for why in followers if why}
    return found


def _suspects(key: Floats, rows: Floats, place: int) -> list[int]:
    """The columns of `rows`, (n, d), that seldom change from row to row when sorted by `key`, (n,).
    Only those near the key's `place` are tried."""
    order = np.argsort(key, kind="stable")[: (~np.isnan(key)).sum()]
    # Where values repeat, the pairs that share one are enough, and are spared the changes of level.
    equal = np.flatnonzero(np.diff(key[order]) == 0)
    pairs = equal if 2 * len(equal) > len(order) else np.arange(len(order) - 1)
    pairs = pairs[:: max(1, len(pairs) // _PAIRS_OF_ROWS)]
    reach = max(_LEAST_REACH, _PAIRS_OF_COLUMNS // rows.shape[1])
    first = max(0, place - reach)
    near = rows[:, first : place + reach]
    before, after = near[order[pairs]], near[order[pairs + 1]]
    changes = (np.abs(before - after) > 0).sum(axis=0)
    by_chance = (np.abs(before - near[: len(pairs)]) > 0).sum(axis=0)
    steady = first + np.flatnonzero(changes < 0.3 * by_chance)
    return steady[steady != place].tolist()


def _mapping(table: Table, target: str, source: str) -> tuple[bool, Finding | None]:
    """Whether the target follows from the source, and the reason, if any, to leave one out.

    To follow is not enough. A patient's age follows from the patient's number, and is no copy.
    """
    names, targets, sources = (target, source), cell_keys(table, target), cell_keys(table, source)
    shared = ~np.isnan(targets + sources)
    gained = shared.sum() - np.unique(targets[shared], return_counts=True)[1].max(initial=0)
    if gained < _FEWEST_GAINED or shared.sum() < 0.7 * (~np.isnan(targets)).sum():
        return False, None
    lookup, numeric = Lookup.learn(table, names), table.is_numeric(source)
    if lookup and lookup.misses > 2 * SLIPS * gained:
        lookup = None
    if lookup and lookup.one_to_one:
        items = set(lookup.pairs) == set(lookup.pairs.values()) and gained < _FEWEST_FOR_ITEMS
        twins = not items and all(_holds_levels(table, name, _MANY_LEVELS) for name in names)
        why = _finding("recoding", "the levels of {} under other names", *names) if twins else None
        return True, why
    band = Band.learn(table, names) if numeric else None
    if band and band.misses > SLIPS * gained:
        band = None
    if gained < _FEWEST_FOR_COARSER or not _holds_levels(table, target, 0):
        return bool(lookup or band), None
    values = np.unique(sources[shared])
    coded = table.kind(target) != "number" and whole(values) and len(values) < _FEWEST_BANDED
    if band and not coded and _cuts_through(band, sources[shared]):
        return True, _finding("band", "bands of {}", *names)
    why = _nesting(*names, sources[shared]) if lookup and not numeric else None
    return bool(lookup or band), why


def _holds_levels(table: Table, name: str, n_loose: int) -> bool:
    """Whether it is text, or whole numbers in even steps with few gaps, or at most `n_loose`."""
    if not table.is_numeric(name):
        return True
    values = np.unique(exact_values(table.numbers(name)))
    compact = bool(np.ptp(values) < 2 * len(values) * np.diff(values).min())
    return table.kind(name) == "number" and whole(values) and (compact or len(values) <= n_loose)


def _nesting(coarse: str, fine: str, codes: Floats) -> Finding | None:
    """Which of two nested columns to leave out: the coarse one if the fine one has enough rows to a
    level, or the fine one if it names rows or subjects. `codes` are the fine one's."""
    counts = np.unique(codes, return_counts=True)[1]
    if len(counts) <= _MANY_LEVELS or counts.mean() >= _ROWS_A_LEVEL:
        return _finding("coarser", "a coarser form of {}", coarse, fine)
    if counts.mean() < _ROWS_A_NAME or repeats_evenly(counts):
        return _finding("finer", "a finer form of {}, with few rows to a level", fine, coarse)
    return None


def _cuts_through(band: Band, values: Floats) -> bool:
    """Whether most cuts go through the thick of a measurement. Groups would have valleys there,
    and treatments are often given to runs of numbered plots or subjects."""
    values, counts = np.sort(values), np.unique(values, return_counts=True)[1]
    cuts = np.mean(band.cuts, axis=1)
    bands = np.split(values, np.searchsorted(values, cuts))
    # A band of one value among many, such as zero, is a state of its own.
    lone = any(len(part) and part[0] == part[-1] for part in bands) and len(cuts) == 1
    if len(counts) > FEW_VALUES and (lone or (whole(values) and repeats_evenly(counts))):
        return False
    step, thick = recording_step(values), 0
    for cut, sides in zip(cuts, pairwise(bands), strict=True):
        if all(map(len, sides)):
            reach = max(1.001 * step, min(float(side.std()) for side in sides) / 2)
            there, *peaks = (
                (np.searchsorted(values, at + reach) - np.searchsorted(values, at - reach)).max()
                for at in (cut, *sides)
            )
            thick += bool(there >= _THICK * min(peaks))
    return 2 * thick > len(cuts)
