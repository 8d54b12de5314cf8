"""Columns that would mislead a clustering, each with its reason."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mixtura.columns.identifiers import FEWEST_CELLS, NAMES_A_KEY, identifier, numeric_identifier
from mixtura.columns.long_tables import LongTable, long_table
from mixtura.columns.plain_cells import sample_of
from mixtura.columns.redundancy import redundant_columns
from mixtura.columns.survey import bookkeeping
from mixtura.errors import InputError
from mixtura.families import FAMILIES
from mixtura.families.categorical import Categorical
from mixtura.families.numeric import exact_values, whole
from mixtura.findings import Finding, Option
from mixtura.table import MAX_LEVELS, Table
from mixtura.table.assumption import Assumption

_NAMING = ("row_numbers", "identifier")
#: What pandas and R call their index when they save it.
_NAMES_AN_INDEX = re.compile(
    r"(?i)__index_level_\d+__|unnamed: 0|level_0|(row[\W_]?)?index|row\.?names"
)
_NEVER_REPEAT = Assumption(
    "suspect",
    "Used the whole numbers, which never repeat, in",
    (". Leave out any identifier among them with ", Option("ignore"), "."),
)


class Screening(NamedTuple):
    used: list[str]
    left_out: dict[str, Finding]
    #: Notices of columns that are used, though they may measure nothing.
    suspicions: Sequence[Finding] = ()
    long: LongTable | None = None

    @property
    def identifiers(self) -> list[str]:
        """The left-out columns that name their rows."""
        return _naming(self.left_out)

    def without_emptied(self, kept: Table, spared: Collection[str]) -> Screening:
        """Less the columns that have no cell in the `kept` rows, such as a note on faulty ones."""
        emptied = {
            name: Finding.of("empty", "empty but for the gross outliers", column=name)
            for name in self.used
            if name not in spared
            and (kept.numbers if kept.is_numeric(name) else kept.texts)(name).missing.all()
        }
        used = [name for name in self.used if name not in emptied]
        return self._replace(used=used, left_out=self.left_out | emptied)


def _naming(reasons: Mapping[str, Finding]) -> list[str]:
    return [name for name, reason in reasons.items() if reason.kind in _NAMING]


def screen(table: Table, keep: Collection[str] = ()) -> Screening:
    """Decide which columns to use. Those in `keep` are used whatever they hold."""
    found = {
        name: why for name in table.names if name not in keep and (why := _reason(table, name))
    }
    left_out = {name: why for name, why in found.items() if why.kind != "suspect"}
    exempt = {*keep, *_naming(left_out)}
    left_out |= {name: why for name, why in bookkeeping(table).items() if name not in exempt}
    for name in table.names[len(table.given) :]:
        for member in table.amendments(name)["indicators"]:
            text = f'a level of "{name}"'
            left_out[member] = Finding.of("indicator", text, column=member, others=(name,))
    repeating = [name for name, why in left_out.items() if why.kind == "identifier"]
    long = None if table.arranged else long_table(table, repeating)
    if long and long.identifies and long.subject not in (*keep, *left_out):
        evidence = f"it names {long.n_subjects:,} subjects with several rows each"
        left_out[long.subject] = identifier(long.subject, evidence)
    if len(left_out) == len(table.names):
        # If nothing else is left, numbers that look like identifiers must be the data.
        numbers = [n for n in _naming(left_out) if table.kind(n) == "number"]
        left_out = {name: why for name, why in left_out.items() if name not in numbers}
    doubted = [name for name, why in found.items() if why.kind == "suspect"]
    rest = [name for name in table.names if name not in left_out]
    left_out |= redundant_columns(table, rest, {*keep, *doubted})
    if not (used := [name for name in table.names if name not in left_out]):
        listing = "; ".join(f'"{name}" is {left_out[name].worded()}' for name in list(left_out)[:8])
        rows = "1 sample (row)" if table.n_rows == 1 else f"{table.n_rows} rows"
        raise InputError(
            f"{table.source} has {rows} and no column to cluster on: {listing}. "
            "Name a family for a column to use it all the same."
        )
    in_order = {name: left_out[name] for name in table.names if name in left_out}
    return Screening(used, in_order, [_NEVER_REPEAT.about(doubted)] if doubted else [], long)


def identifiers_among(table: Table, names: Collection[str]) -> list[str]:
    """The identifiers among these columns. A column that cannot be read is passed over."""
    found = []
    for name in names:
        with suppress(InputError):
            found += [name] if (why := _reason(table, name)) and why.kind in _NAMING else []
    return found


def with_new_identifiers(table: Table, known: Sequence[str], fitted: Collection[str]) -> list[str]:
    """The `known` identifiers of a fit, and any among the table's columns that it did not have."""
    others = set(table.given) - set(fitted)
    found = {*known, *identifiers_among(sample_of(table), others)}
    found |= {name for name in others if NAMES_A_KEY.search(name)}
    return [name for name in table.given if name in found]


def _reason(table: Table, name: str) -> Finding | None:
    """Why the column should be left out, redundancy aside; None if it should be used."""
    if _NAMES_AN_INDEX.fullmatch(name):
        labels = table.original([name]).to_series().drop_nulls()
        # A price index is a measurement, but R's row names may look like one.
        numbering = name.lower().endswith("names") or table.rules([name])[name].get("whole")
        if name.startswith("__") or (numbering and labels.is_unique().all()):
            return identifier(name, "a frame's index")
    if not table.is_numeric(name):
        return _text_reason(table, name)
    cells = table.numbers(name)
    if cells.missing.all():
        return Finding.of("empty", "empty", column=name)
    values = exact_values(cells)
    if cells.bounds is not None and cells.intervals.any():
        alike = not len(values) and len(np.unique(cells.bounds[cells.intervals], axis=0)) == 1
        return _constant(name) if alike else None
    if values.min() == values.max():
        return _constant(name, table.show(name, values[0]))
    counted = table.kind(name) == "number" and whole(values)
    return numeric_identifier(table, name, values) if counted else None


def _constant(name: str, value: str = "") -> Finding:
    text = f"constant (always {value})" if value else "constant"
    return Finding.of("constant", text, column=name)


def _text_reason(table: Table, name: str) -> Finding | None:
    parsers = (family for family in FAMILIES.values() if not issubclass(family, Categorical))
    if any(family.suits(table, name) for family in parsers):
        return None
    cells = table.categories(name)
    codes, counts = np.unique(cells.codes[~cells.missing], return_counts=True)
    if not len(codes):
        return Finding.of("empty", "empty", column=name)
    levels = [cells.levels[code] for code in codes[:1000] if code < len(cells.levels)]
    if len(codes) == 1:
        return _constant(name, *levels)
    observed, single = int(counts.sum()), int((counts == 1).sum())
    wordy = bool(levels) and np.mean([level.count(" ") for level in levels]) >= 3
    # Where most cells recur, the others are what people typed under "other".
    if wordy and single >= max(FEWEST_CELLS, observed / 3):
        return Finding.of("free_text", "free text", column=name)
    if single == observed > 3 or (len(codes) >= FEWEST_CELLS and len(codes) > 0.6 * observed):
        return identifier(name, f"{len(codes):,} distinct values in {observed:,} cells")
    if NAMES_A_KEY.search(name) and len(codes) > max(FEWEST_CELLS, min(100, observed / 5)):
        return identifier(name, f"by its name, and {len(codes):,} distinct values")
    if len(codes) > MAX_LEVELS:
        return Finding.of("many_levels", f"text with more than {MAX_LEVELS:,} levels", column=name)
    return None
