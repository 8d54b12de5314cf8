"""The structure of a questionnaire, and codes that look like amounts.

What is found here becomes part of the columns' rules, so that new rows are read alike.
"""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, takewhile
from typing import Any, cast

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.columns.batteries import shared_scales
from mixtura.columns.dependencies import own_cells, sample_of
from mixtura.families.numeric import few_whole_values
from mixtura.findings import Finding, Option
from mixtura.table import Categories, Numbers, Table
from mixtura.table.spelling import counted, level_key, listed, name_key, quoted, unique_names

Changes = dict[str, dict[str, Any]]

_TICKS = {"x", "1", "y", "yes", "true", "checked", "selected", "on", "✓", "✔"}
_DENIAL = re.compile(r"(no|not|non|n/?a|none|never|skipped|does ?n.?o?t)\b")
_POSTAL_NAME = re.compile(
    r"(?i:(^|[\W_])(zip|postal|post ?code|zipcode|plz|fips)\d?($|[\W_]?code$))|[a-z]Zip$"
)
_CODE_NAME = re.compile(r"(?i:(^|[\W_])code\d?$)|[a-z]Code$")
_STEM = re.compile(r"(.*[^\W_])[\W_]")
#: Fewer rows show no structure. A gate has at most so many levels, and so many columns before a
#: question are tried as one.
_FEWEST_ROWS, _MOST_GATE_LEVELS, _NEAREST = 30, 12, 40
#: −ln of the chance of a pattern above which it is no chance, among a million pairs of columns.
_BEYOND_CHANCE = 17
#: The shares of slips: answers where the question was not asked, and of refusals where it was.
_SLIPS, _REFUSALS = 0.02, 0.5
#: A column of one value with fewer blanks than this is a constant with holes.
_UNTICKED = 0.4
#: A smaller share of rows with the same holes is a batch that went unmeasured.
_RARE = 0.05

_BOOKKEEPING = {
    *("startdate", "enddate", "status", "ipaddress", "progress", "finished", "starttime"),
    *("locationlatitude", "locationlongitude", "userlanguage", "lastmodifiedtime", "datestamp"),
    *("seed", "datecreated", "datemodified", "networkid", "duration", "completiontime"),
    *("submitdate", "timestamp"),
}
#: Names that only a survey tool gives. A table of projects has the others too.
_OF_AN_EXPORT = {
    *("responseid", "respondentid", "collectorid", "duration(inseconds)", "recordeddate"),
    *("distributionchannel", "lastpage", "interviewtime", "startlanguage"),
}


def bookkeeping(table: Table) -> list[str]:
    """The columns in which a survey tool records when and how each response came in.

    They stand together, and two of their names are the tool's own; or they are times that stand
    before the questions.
    """
    keys = list(map(name_key, table.names))
    known = [key in _BOOKKEEPING | _OF_AN_EXPORT for key in keys]
    if len(_OF_AN_EXPORT.intersection(keys)) > 1:
        return [
            n
            for j, n in enumerate(table.names)
            if known[j] and sum(known[max(j - 1, 0) : j + 2]) > 1
        ]
    asked = next((j for j, name in enumerate(table.names) if name.endswith("?")), 0)
    return [n for j, n in enumerate(table.names[:asked]) if known[j] and table.kind(n) == "date"]


def understood(table: Table, free: Collection[str]) -> tuple[Table, list[Finding]]:
    """The table with its structure in the rules of the `free` columns, and notices of that."""
    if not table.named:
        return table, []
    notices: list[Finding] = []
    for find in (shared_scales, _codes, _ticks, _indicators, _follow_ups):
        names = [name for name in table.given if name in free and not table.amendments(name)]
        changes, found = find(table, names)
        table, notices = table.amended(changes), notices + found
    return table, notices


def _notice(kind: str, opening: str, names: Collection[str], ending: str = "") -> list[Finding]:
    if not names:
        return []
    first, *others = names
    text = f"{opening} {counted('column', list(map(quoted, names)))}{ending}. "
    remedy = "A column whose family you name with ", Option("families"), " is taken as it is."
    return [Finding.of(kind, text, *remedy, column=first, others=tuple(others))]


def _codes(table: Table, names: list[str]) -> tuple[Changes, list[Finding]]:
    """A few codes compete as levels in any case. Postal codes are too many for that."""

    def are_codes(name: str) -> bool:
        named = (postal := _POSTAL_NAME.search(name)) or _CODE_NAME.search(name)
        if not (named and isinstance(cells := own_cells(table, name), Numbers)):
            return False
        values, counts = np.unique(cells.values[~cells.incomplete], return_counts=True)
        if table.kind(name) != "number" or len(values) <= 12 or (values % 1).any() or values[0] < 0:
            return False
        # Two measurements are a step apart twice as often as they are equal.
        gaps = np.diff(values)
        beside = (counts[:-1] * counts[1:])[gaps == gaps.min()].sum()
        return bool(np.median(values) >= 100 if postal else counts @ (counts - 1) > 3 * beside)

    found = {name: {"kind": "category"} for name in names if are_codes(name)}
    return found, _notice("codes", "Took the numbers for codes, not amounts, in", found)


def _lone_value(table: Table, name: str) -> tuple[str, float] | None:
    """The one value of a column that has blanks besides, and the share of those."""
    cells = own_cells(table, name)
    if isinstance(cells, Numbers):
        lone = table.kind(name) == "number" and cells.bounds is None and not np.ptp(cells.extent)
    else:
        lone = len(cells.levels) == 1
    if not (lone and cells.missing.any()):
        return None
    return level_key(table.categories(name).levels[0]), float(cells.missing.mean())


def _ticks(table: Table, names: list[str]) -> tuple[Changes, list[Finding]]:
    """One value among many blanks is a tick if it looks like one, or has such a column beside it.
    Among several, an answer may be ticked by nearly everybody."""
    lone = {name: _lone_value(table, name) for name in names if table.n_rows >= _FEWEST_ROWS}
    found: Changes = {}
    for _, neighbours in groupby(lone.items(), lambda item: item[1] is None):
        run = {name: column for name, column in neighbours if column and column[0] != "0"}
        sparse = [name for name, (_, blanks) in run.items() if blanks > _UNTICKED]
        for name, (value, blanks) in run.items():
            likely = value in _TICKS or value in level_key(name)
            if blanks > _SLIPS and (len(sparse) > 1 or (likely and sparse)):
                found[name] = {"ticked": True}
    return found, _notice("ticks", "Read a blank as no in", found)


def _flags(table: Table, name: str) -> Floats | None:
    """The column as 0, 1 and NaN, if it is no more than that."""
    cells = own_cells(table, name)
    if isinstance(cells, Categories):
        truths = table.kind(name) == "category" and cells.levels == ("false", "true")
        return table.numbers(name).values if truths else None
    if cells.extent.tolist() != [0, 1] or cells.bounds is not None:
        return None
    return None if np.nansum(cells.values % 1) else cells.values


def _stem(names: Sequence[str]) -> str | None:
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    match = _STEM.match("".join(letters[0] for letters in shared))
    return match and match[1]


def _exclusive_runs(table: Table, names: list[str]) -> Iterator[dict[str, Floats]]:
    """Neighbouring columns of flags of which no row has two."""
    run: dict[str, Floats] = {}
    taken = np.zeros(table.n_rows, dtype=bool)
    for name in names:
        flags = _flags(table, name)
        related = not (len(run) > 1 and _stem(list(run))) or _stem([*run, name])
        if flags is None or (taken & (flags == 1)).any() or not related:
            yield run
            run, taken = {}, np.zeros_like(taken)
        if flags is not None:
            run[name], taken = flags, taken | (flags == 1)
    yield run


def _indicators(table: Table, names: list[str]) -> tuple[Changes, list[Finding]]:
    """Flags of which every row has exactly one; or at most one, under names with one stem."""
    found, notices = Changes(), list[Finding]()
    for run in (each for each in _exclusive_runs(table, names) if len(each) > 1):
        flags, stem = np.column_stack(list(run.values())), _stem(list(run))
        flags = flags[~np.isnan(flags).any(axis=1)]
        if len(flags) < _FEWEST_ROWS:
            continue
        shares, every = flags.mean(axis=0), flags.any(axis=1).all()
        # The rows that would have two flags, were these independent.
        pairs = len(flags) * (shares.sum() ** 2 - shares @ shares) / 2
        if not ((every and len(run) > 2) or (stem and pairs > _BEYOND_CHANCE / 2)):
            continue
        name = unique_names([*table.names, *found, stem or " or ".join(list(run)[:3])])[-1]
        labels = (each.removeprefix(stem or "").lstrip(" _.:=-") or each for each in run)
        *levels, other = unique_names([*labels, "other"])
        found[name] = {"kind": "category", "indicators": dict(zip(run, levels, strict=True))}
        found[name] |= {} if every else {"other": other}
        notices += _notice("indicators", "Fitted", run, f" as one, {quoted(name)}")
    return found, notices


def _follow_ups(table: Table, names: list[str]) -> tuple[Changes, list[Finding]]:
    """Questions that are blank, or say that they do not apply, at some levels of an earlier one."""
    found, sample, gates = Changes(), sample_of(table), dict[str, Categories | None]()
    places = {name: place for place, name in enumerate(table.given)}

    def gate(name: str) -> Categories | None:
        if name not in gates:
            cells = own_cells(sample, name)
            if isinstance(cells, Numbers):
                coded = table.kind(name) == "number" and few_whole_values(cells)
                cells = sample.categories(name) if coded else cells
            few = isinstance(cells, Categories) and 1 < len(cells.levels) <= _MOST_GATE_LEVELS
            gates[name] = cast(Categories, cells) if few else None
        return gates[name]

    for name in names if sample.n_rows >= _FEWEST_ROWS else ():
        earlier = table.given[max(places[name] - _NEAREST, 0) : places[name]]
        for written, unasked, known in _ways_to_skip(sample, name):
            refusals = _REFUSALS if written is None else _SLIPS
            tried = ((n, cells) for n in earlier if n not in found and (cells := gate(n)))
            closed = ([n, *_closing(cells, unasked, known, refusals)] for n, cells in tried)
            if first := next((each for each in closed if each[1:]), None):
                found[name] = {"gate": first} | ({} if written is None else {"skipped": written})
                break
    notices = []
    for column, *levels in dict.fromkeys(tuple(each["gate"]) for each in found.values()):
        own = [name for name in found if found[name]["gate"] == [column, *levels]]
        where = f" to be not applicable where {quoted(column)} is {listed(map(quoted, levels))}"
        notices += _notice("follow_ups", "Took", own, where)
    return found, notices


def _ways_to_skip(table: Table, name: str) -> Iterator[tuple[str | None, Bools, Bools]]:
    """What may be written where the question was not asked, those rows, and the rows that tell."""
    cells = own_cells(table, name)
    least, answered = _BEYOND_CHANCE / math.log(table.n_rows), ~cells.missing
    if isinstance(cells, Categories) and 2 < len(cells.levels) <= _MOST_GATE_LEVELS:
        for code, level in enumerate(cells.levels):
            if _DENIAL.match(level_key(level)):
                yield level, cells.codes == code, answered
    if least < cells.missing.sum() < table.n_rows:
        yield None, cells.missing, np.ones(table.n_rows, dtype=bool)


def _closing(gate: Categories, unasked: Bools, known: Bools, refusals: float) -> list[str]:
    """The gate's levels at which the question is not asked, if it is asked at all others."""
    rows = known & ~gate.incomplete
    sizes, skips = (
        np.bincount(gate.codes[own], minlength=len(gate.levels)) for own in (rows, rows & unasked)
    )
    closed = (sizes > 2) & (skips >= (1 - _SLIPS) * sizes)
    if (
        sizes[closed].sum() < _RARE * sizes.sum()
        or not 0 <= skips[~closed].sum() < refusals * sizes[~closed].sum()
    ):
        return []
    surprise = -sizes[closed].sum() * math.log(skips.sum() / sizes.sum())
    return [gate.levels[code] for code in np.flatnonzero(closed) if surprise > _BEYOND_CHANCE]
