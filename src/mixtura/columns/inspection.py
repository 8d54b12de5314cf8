"""How each column of a table is understood, before any fit."""

from dataclasses import dataclass

import numpy as np

from mixtura.columns.family_choice import suitable_families
from mixtura.columns.idle import idle_rows
from mixtura.columns.plain_cells import plain_cells
from mixtura.columns.preparation import Preparation
from mixtura.columns.roles import Roles
from mixtura.columns.screening import Screening, screen
from mixtura.compute.threads import single_threaded_blas
from mixtura.engine.observations import Observations
from mixtura.errors import InputError
from mixtura.families import FAMILIES
from mixtura.families.base import Column
from mixtura.families.categorical import Categorical
from mixtura.families.choices import Choices
from mixtura.families.multinomial import Multinomial
from mixtura.families.numeric import NumericColumn, representative
from mixtura.findings import Finding
from mixtura.table import Numbers, Table
from mixtura.table.sparse import COUNTS, TermCounts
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


@single_threaded_blas()
def inspect_columns(table: Table, roles: Roles) -> tuple[list[ColumnView], list[Finding]]:
    """A view of each column, and the notices that a fit would give about the table."""
    given = table
    table, notices = roles.understand(given)
    idle, totals = idle_rows(table)
    faults = {}
    for name in table.names:
        request = roles.requests.get(name)
        if (request is None or request.ordered) and (fault := _fault(table, name)):
            faults[name] = fault
    names = [name for name in table.names if name not in roles.withheld and name not in faults]
    digest, screening = table, Screening([], {})
    if names:
        weights = ~idle * 1.0 if idle.any() else None
        digest = Observations(table.select(names), weights).digest(0).table
        screening = screen(digest, roles.requests)
    views = _views(given, table, digest, roles, screening, faults)
    return views, [*table.findings(), *notices, *screening.suspicions, *totals]


def prepared_columns(prepared: Preparation) -> list[ColumnView]:
    """A view of each column, as the fit that was prepared will use it."""
    tables = prepared.inputs.table, prepared.table, prepared.kept.digest.table
    return _views(*tables, prepared.roles, prepared.screening, {})


def _views(
    given: Table,
    table: Table,
    digest: Table,
    roles: Roles,
    screening: Screening,
    faults: dict[str, Finding],
) -> list[ColumnView]:
    """`table` is the `given` one with its structure, and `digest` the rows that were screened."""
    left_out, families = roles.withheld | screening.left_out, {}
    for name in screening.used:
        if request := roles.requests.get(name):
            families[name] = [request.family]
        else:
            families[name] = [family.family for family in suitable_families(digest, name)]

    def view(name: str) -> ColumnView:
        as_levels = name in families and set(families[name]) <= {"ordinal", "categorical"}
        contents = _contents(table, name, as_levels or _fault(table, name) is not None)
        if "skipped" in table.amendments(name):
            # Answers such as "no internet service" are not fitted, but they are not missing.
            contents = _contents(given, name, as_levels)
        reason = left_out.get(name)
        fault = None if reason else faults.get(name)
        return ColumnView(name, table.kind(name), families.get(name, []), reason, *contents, fault)

    return [view(name) for name in table.names]


def _fault(table: Table, name: str) -> Finding | None:
    """Why a column of numbers or dates cannot be read as such."""
    try:
        if table.is_numeric(name):
            table.numbers(name)
    except InputError as error:
        return error.finding
    return None


def possible_families(table: Table, name: str) -> list[str]:
    """The names of the families that can take every cell of the column."""
    if table.kind(name) == "empty":
        return []
    numbers = isinstance(plain_cells(table, name), Numbers)

    def takes(family: type[Column]) -> bool:
        if issubclass(family, NumericColumn):
            return numbers and not len(family.supported(table.numbers(name))[1])
        if table.kind(name) == COUNTS:
            return family is Multinomial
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
    if table.is_numeric(name) and not as_levels:
        numbers = table.numbers(name)
        known = representative(numbers)
        ends = (table.show(name, end.reduce(known)) for end in (np.fmin, np.fmax))
        return int(numbers.missing.sum()), int(numbers.intervals.sum()), " to ".join(ends)
    if isinstance(cells := table.categories(name), TermCounts):
        matrix = cells.levels.matrix
        return 0, 0, f"{plural(matrix.shape[1], 'term')}; {matrix.nnz:,} cells are not zero"
    shown = (
        level if len(level) <= _LONGEST_LEVEL else f"{level[:_LONGEST_LEVEL]}..."
        for level in cells.levels
    )
    values = f"{plural(len(cells.levels), 'level')}: {listed(shown)}" if cells.levels else ""
    return int(cells.missing.sum()), int((cells.incomplete & ~cells.missing).sum()), values
