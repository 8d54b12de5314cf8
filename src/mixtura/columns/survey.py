"""The structure of a questionnaire, and codes that look like amounts.

What is found here becomes part of the columns' rules, so that new rows are read alike.
"""

import math
import re
from collections.abc import Collection, Iterator
from functools import cache
from itertools import compress, groupby, takewhile

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.columns.batteries import Changes, shared_scales, structure_notices
from mixtura.columns.plain_cells import plain_cells, sample_of
from mixtura.families.numeric import few_whole_values
from mixtura.findings import Finding
from mixtura.table import Categories, Numbers, Table
from mixtura.table.spelling import level_key, listed, name_key, quoted, unique_names

_TICKS = {"x", "1", "y", "yes", "true", "checked", "selected", "on", "✓", "✔"}
_DENIAL = re.compile(r"(no|not|non|n/?a|none|never|skipped|does ?n.?o?t)\b")
_POSTAL_NAME = re.compile(
    r"(?i:(^|[\W_])(zip|postal|post ?code|zipcode|plz|fips)\d?($|[\W_]?code$))|[a-z]Zip$"
)
_CODE_NAME = re.compile(r"(?i:(^|[\W_])code\d?$)|[a-z]Code$")
_STEM = re.compile(r"(.*[^\W_])[\W_]")
#: Fewer rows show no structure.
_FEWEST_ROWS = 30
#: A gate is a question whose answer decides whether a later one is asked. It has few levels, and
#: is sought among the nearest columns before that one.
_MOST_GATE_LEVELS, _NEAREST = 12, 40
#: A pattern is real if −ln of its p-value exceeds this, which allows for a million column pairs.
_BEYOND_CHANCE = 17
#: The largest shares of answers where a question was not asked, and of blanks where it was.
_SLIPS, _REFUSALS = 0.02, 0.5
#: A column of one value with a smaller share of blanks is a constant with missing cells.
_UNTICKED = 0.4
#: If a gate shuts out a smaller share of the rows, they are just a batch that went unmeasured.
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
#: Channels that only a cytometer has: scatter, or in mass cytometry an event's length.
_OF_A_CYTOMETER = re.compile(r"[fs]sc\d*(\W?[ahw])?|[fs]s\W?(lin|log)|(event|cell)length")


def bookkeeping(table: Table) -> dict[str, Finding]:
    """The columns in which a survey tool records when and how each response came in, or a
    cytometer when each event did.

    If two names show that the table is a survey tool's export, these are the runs of columns with
    known names. Otherwise they are the dates with known names that precede the first question.
    """
    keys = list(map(name_key, table.names))
    known = [key in _BOOKKEEPING | _OF_AN_EXPORT for key in keys]
    if len(_OF_AN_EXPORT.intersection(keys)) > 1:
        in_run = [known[j] and sum(known[max(j - 1, 0) : j + 2]) > 1 for j in range(len(keys))]
        names = list(compress(table.names, in_run))
    elif "time" in keys and any(map(_OF_A_CYTOMETER.fullmatch, keys)):
        names = [table.names[keys.index("time")]]
    else:
        first = next((j for j, name in enumerate(table.names) if name.endswith("?")), 0)
        names = [n for n in compress(table.names[:first], known) if table.kind(n) == "date"]
    return {n: Finding.of("bookkeeping", "the export's own bookkeeping", column=n) for n in names}


def understood(table: Table, free: Collection[str]) -> tuple[Table, list[Finding]]:
    """The table with its structure in the rules of the `free` columns, and notices of that."""
    if not table.named:
        return table, []
    notices: list[Finding] = []
    for find in (shared_scales, _codes, _ticks, _indicators, _follow_ups):
        names = [name for name in table.given if name in free and not table.amendments(name)]
        changes, found = find(table, names)
        table = table.amended(changes)
        notices += found
    return table, notices


def _codes(table: Table, names: list[str]) -> tuple[Changes, list[Finding]]:
    """Read columns of many codes, such as postal codes, as categories. A column of a few codes
    needs no rule, since the categorical family is a candidate for it anyway."""

    def are_codes(name: str) -> bool:
        postal = _POSTAL_NAME.search(name)
        named = postal or _CODE_NAME.search(name)
        if not (named and isinstance(cells := plain_cells(table, name), Numbers)):
            return False
        values, counts = cells.tally
        if table.kind(name) != "number" or len(values) <= 12 or (values % 1).any() or values[0] < 0:
            return False
        # Two measurements are a step apart twice as often as they are equal.
        gaps = np.diff(values)
        beside = (counts[:-1] * counts[1:])[gaps == gaps.min()].sum()
        return bool(np.median(values) >= 100 if postal else counts @ (counts - 1) > 3 * beside)

    found = {name: {"kind": "category"} for name in names if are_codes(name)}
    return found, structure_notices("codes", "Took the numbers for codes, not amounts, in", found)


def _lone_value(table: Table, name: str) -> tuple[str, float] | None:
    """For a column that holds only blanks and one value: that value, and the share of blanks."""
    cells = plain_cells(table, name)
    if isinstance(cells, Numbers):
        lone = table.kind(name) == "number" and cells.bounds is None
        lone = lone and len(cells.glimpse) < 2 and not np.ptp(cells.extent)
    else:
        lone = len(cells.levels) == 1
    if not (lone and cells.missing.any()):
        return None
    return level_key(table.categories(name).levels[0]), float(cells.missing.mean())


def _ticks(table: Table, names: list[str]) -> tuple[Changes, list[Finding]]:
    """Find tick boxes: columns of one value and many blanks, if the value looks like a tick or
    several such columns stand together. A box beside those may be ticked by nearly everybody."""
    lone = {name: _lone_value(table, name) for name in names if table.n_rows >= _FEWEST_ROWS}
    found: Changes = {}
    for _, neighbours in groupby(lone.items(), lambda item: item[1] is None):
        run = {name: column for name, column in neighbours if column and column[0] != "0"}
        sparse = [name for name, (_, blanks) in run.items() if blanks > _UNTICKED]
        for name, (value, blanks) in run.items():
            likely = value in _TICKS or value in level_key(name)
            if blanks > _SLIPS and (len(sparse) > 1 or (likely and sparse)):
                found[name] = {"ticked": True}
    return found, structure_notices("ticks", "Read a blank as no in", found)


def _flags(table: Table, name: str) -> Floats | None:
    """The column as 0, 1 and NaN, if it is no more than that."""
    cells = plain_cells(table, name)
    if isinstance(cells, Categories):
        truths = table.kind(name) == "category" and cells.levels == ("false", "true")
        return table.numbers(name).values if truths else None
    if cells.extent.tolist() != [0, 1] or cells.bounds is not None:
        return None
    return None if np.nansum(cells.values % 1) else cells.values


def _stem(names: list[str]) -> str | None:
    """The words that all the names begin with: "colour" for "colour_red" and "colour_blue"."""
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
    """Join dummy variables into one categorical column. Every row must have exactly one of the
    flags set, or at most one if their names share a stem."""
    found, notices = Changes(), list[Finding]()
    for run in (run for run in _exclusive_runs(table, names) if len(run) > 1):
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
        labels = (dummy.removeprefix(stem or "").lstrip(" _.:=-") or dummy for dummy in run)
        *levels, other = unique_names([*labels, "other"])
        found[name] = {"kind": "category", "indicators": dict(zip(run, levels, strict=True))}
        found[name] |= {} if every else {"other": other}
        notices += structure_notices("indicators", "Fitted", run, f" as one, {quoted(name)}")
    return found, notices


def _follow_ups(table: Table, names: list[str]) -> tuple[Changes, list[Finding]]:
    """Questions that are blank, or say that they do not apply, at some levels of an earlier one."""
    found, sample = Changes(), sample_of(table)
    places = {name: place for place, name in enumerate(table.given)}

    @cache
    def as_gate(name: str) -> Categories | None:
        cells = plain_cells(sample, name)
        if isinstance(cells, Numbers):
            if not (table.kind(name) == "number" and few_whole_values(cells)):
                return None
            cells = sample.categories(name)
        return cells if 1 < len(cells.levels) <= _MOST_GATE_LEVELS else None

    for name in names if sample.n_rows >= _FEWEST_ROWS else ():
        earlier = table.given[max(places[name] - _NEAREST, 0) : places[name]]
        for written, unasked, known in _ways_to_skip(sample, name):
            refusals = _REFUSALS if written is None else _SLIPS
            tried = ((n, cells) for n in earlier if n not in found and (cells := as_gate(n)))
            closed = ((n, _closing_levels(cells, unasked, known, refusals)) for n, cells in tried)
            if gate := next(([column, *levels] for column, levels in closed if levels), None):
                found[name] = {"gate": gate} | ({} if written is None else {"skipped": written})
                break
    notices = []
    for column, *levels in dict.fromkeys(tuple(rule["gate"]) for rule in found.values()):
        gated = [name for name in found if found[name]["gate"] == [column, *levels]]
        where = f" to be not applicable where {quoted(column)} is {listed(map(quoted, levels))}"
        notices += structure_notices("follow_ups", "Took", gated, where)
    return found, notices


def _ways_to_skip(table: Table, name: str) -> Iterator[tuple[str | None, Bools, Bools]]:
    """Each way in which the column may say "not asked": the level that says so (None for a blank),
    the rows that have it, and the rows that count as evidence."""
    cells = plain_cells(table, name)
    least, answered = _BEYOND_CHANCE / math.log(table.n_rows), ~cells.missing
    if isinstance(cells, Categories) and 2 < len(cells.levels) <= _MOST_GATE_LEVELS:
        for code, level in enumerate(cells.levels):
            if _DENIAL.match(level_key(level)):
                yield level, cells.codes == code, answered
    if least < cells.missing.sum() < table.n_rows:
        yield None, cells.missing, np.ones(table.n_rows, dtype=bool)


def _closing_levels(gate: Categories, unasked: Bools, known: Bools, refusals: float) -> list[str]:
    """The gate's levels at which the question is not asked, if it is asked at all others."""
    rows = known & ~gate.incomplete
    sizes = np.bincount(gate.codes[rows], minlength=len(gate.levels))
    skips = np.bincount(gate.codes[rows & unasked], minlength=len(gate.levels))
    closed = (sizes > 2) & (skips >= (1 - _SLIPS) * sizes)
    asked_elsewhere = skips[~closed].sum() < refusals * sizes[~closed].sum()
    if sizes[closed].sum() < _RARE * sizes.sum() or not asked_elsewhere:
        return []
    surprise = -sizes[closed].sum() * math.log(skips.sum() / sizes.sum())
    return list(compress(gate.levels, closed)) if surprise > _BEYOND_CHANCE else []
