"""How each column of a table is understood, before any fit."""

from dataclasses import dataclass

import numpy as np

from mixtura.columns.dependencies import plain_cells
from mixtura.columns.family_choice import suitable_families
from mixtura.columns.idle import idle_rows
from mixtura.columns.roles import Roles
from mixtura.columns.screening import screen
from mixtura.engine.observations import Observations
from mixtura.errors import InputError
from mixtura.families import FAMILIES
from mixtura.families.base import Column
from mixtura.families.categorical import Categorical
from mixtura.families.choices import Choices
from mixtura.families.numeric import NumericColumn, representative
from mixtura.findings import Finding
from mixtura.table import Numbers, Table
from mixtura.table.spelling import listed, plural

_LONGEST_LEVEL = 24


@dataclass(frozen=True)
class ColumnView:
    name: str
    #: "number", "date", "category", "text" or "empty".
    kind: str
    #: The families that a fit would choose among; none if the column is left out.
    families: list[str]
    left_out: Finding | None
    missing: int
    #: Interval and set-valued cells.
    uncertain: int
    #: The range or the levels, in words.
    values: str
    #: Why a fit would refuse the column as it is.
    fault: Finding | None


def inspect_columns(table: Table, roles: Roles) -> tuple[list[ColumnView], list[Finding]]:
    """A view of each column, and the notices that a fit would give about the table."""
    table, notices = roles.understand(table)
    idle, totals = idle_rows(table)
    faults = {}
    for name in table.names:
        request = roles.requests.get(name)
        if table.kind(name) in ("number", "date") and (request is None or request.ordered):
            try:
                table.numbers(name)
            except InputError as error:
                faults[name] = error.finding
    names = [name for name in table.names if name not in roles.withheld and name not in faults]
    left_out, families = dict(roles.withheld), dict[str, list[str]]()
    if names:
        weights = ~idle * 1.0 if idle.any() else None
        digest = Observations(table.select(names), weights).digest(0).table
        screening = screen(digest, roles.requests)
        left_out |= screening.left_out
        notices += screening.suspicions
        for name in screening.used:
            if request := roles.requests.get(name):
                families[name] = [request.family]
            else:
                families[name] = [family.family for family in suitable_families(digest, name)]

    def view(name: str) -> ColumnView:
        as_levels = name in families and set(families[name]) <= {"ordinal", "categorical"}
        contents = _contents(table, name, as_levels or name in faults)
        reason = left_out.get(name)
        fault = None if reason else faults.get(name)
        return ColumnView(name, table.kind(name), families.get(name, []), reason, *contents, fault)

    views = [view(name) for name in table.names]
    return views, [*table.findings(), *notices, *totals]


def possible_families(table: Table, name: str) -> list[str]:
    """The names of the families that can take every cell of the column."""
    if table.kind(name) == "empty":
        return []
    numbers = isinstance(plain_cells(table, name), Numbers)

    def takes(family: type[Column]) -> bool:
        if issubclass(family, NumericColumn):
            return numbers and not len(family.supported(table.numbers(name))[1])
        if not issubclass(family, Categorical):
            return not numbers and (family is Choices or family.suits(table, name))
        try:
            family.learn(table, name, None, "")
        except InputError:
            return False
        return True

    return [family_name for family_name, family in FAMILIES.items() if takes(family)]


def _contents(table: Table, name: str, as_levels: bool) -> tuple[int, int, str]:
    """How many cells are missing and how many uncertain, and what the others hold."""
    if table.kind(name) in ("number", "date") and not as_levels:
        numbers = table.numbers(name)
        known = representative(numbers)
        ends = (table.show(name, end.reduce(known)) for end in (np.fmin, np.fmax))
        return int(numbers.missing.sum()), int(numbers.intervals.sum()), " to ".join(ends)
    cells = table.categories(name)
    shown = (
        level if len(level) <= _LONGEST_LEVEL else f"{level[:_LONGEST_LEVEL]}..."
        for level in cells.levels
    )
    values = f"{plural(len(cells.levels), 'level')}: {listed(shown)}" if cells.levels else ""
    return int(cells.missing.sum()), int((cells.incomplete & ~cells.missing).sum()), values
