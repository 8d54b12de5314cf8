"""From a table and the user's options to rows with distances between them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mixtura.columns.roles import Roles
from mixtura.columns.schema import Schema
from mixtura.columns.screening import Screening, screen
from mixtura.compute import progress
from mixtura.distance.choice import choose_metric
from mixtura.distance.metrics import Metric
from mixtura.distance.spaces import Matrix, Space
from mixtura.distance.supplied import index_names, supplied_distances
from mixtura.errors import InputError
from mixtura.families import FAMILIES
from mixtura.findings import Finding
from mixtura.spec.spec import Spec
from mixtura.table import Table, as_table
from mixtura.table.spelling import quoted

_STRUCTURED = {"ranking": "a ranking", "curve": "a curve", "choices": "several answers to a cell"}


@dataclass(frozen=True)
class Measured:
    """A table's rows with their distances, and how those were arrived at."""

    space: Space
    schema: Schema
    #: None for distances that the user supplied.
    metric: Metric | None
    left_out: dict[str, Finding]
    identifiers: list[str]
    notices: list[Finding]
    #: From the first identifier column, a frame's index or a matrix's margins, if there is one.
    given_names: list[str] | None
    table: Table | None = None

    @property
    def metric_name(self) -> str:
        return self.metric.name if self.metric else "precomputed"

    @property
    def row_names(self) -> list[str]:
        """A row with no name goes by its number, from 1."""
        names = self.given_names or [""] * len(self.space)
        return [name or str(number) for number, name in enumerate(names, 1)]


def measure(data: Any, spec: Spec) -> Measured:
    progress.report("Measuring distances")
    asked, columns, threads = spec.distance, spec.columns, spec.threads
    if asked.metric == "precomputed":
        if asked.standardize or columns.families != "auto":
            raise InputError("Supplied distances have no columns to standardise or give families.")
        if columns.ignore is not None:
            data = Roles.of(table := as_table(data), columns).offered(table)
        return _from_matrix(*supplied_distances(data, threads), [])
    table = as_table(data)
    roles = Roles.of(table, columns)
    if asked.metric == "auto" and (recognised := _as_matrix(roles.offered(table), data, threads)):
        return recognised
    table, structure = roles.understand(table) if asked.metric == "auto" else (table, [])
    screening = _screen(roles.offered(table), roles, asked.metric)
    categorical = {
        name: family == "categorical" or (family == "ordinal" and table.kind(name) != "number")
        for name, (family, _) in roles.requests.items()
    }
    choice = choose_metric(
        table.select(screening.used),
        asked.metric,
        standardize=asked.standardize,
        p=asked.p,
        categorical=categorical,
        threads=threads,
    )
    naming = (
        naming_column(table, screening) if columns.names is None else table.require(columns.names)
    )
    return Measured(
        choice.points,
        Schema.of(table, screening.used),
        choice.metric,
        roles.withheld | screening.left_out,
        [name for name in table.names if name == naming or name in screening.identifiers],
        table.findings(screening.used) + structure + choice.notices,
        _cells(table, naming) if naming else index_names(data),
        table,
    )


def _screen(table: Table, roles: Roles, metric: str) -> Screening:
    """Leave out the columns that have no distance too. If the user named the metric, keep every
    numeric column but an identifier, even a constant or redundant one."""
    named, keep = roles.requests, set(roles.requests)
    if metric != "auto":
        keep.update(name for name in table.names if table.is_numeric(name))
        keep -= set(screen(table, named).identifiers if table.named else ())
    screening = screen(table, keep)
    structured = {
        name: Finding.of("unsuited", f"{words}, for which there is no distance", column=name)
        for name in screening.used
        for family, words in _STRUCTURED.items()
        if (named[name].family == family if name in named else FAMILIES[family].suits(table, name))
    }
    if not (used := [name for name in screening.used if name not in structured]):
        raise InputError(
            f"{table.source} has only rankings or curves, such as {quoted(screening.used[0])}, "
            "and there is no distance for them. Fit a mixture instead."
        )
    return Screening(used, screening.left_out | structured)


def _from_matrix(space: Matrix, names: list[str] | None, notices: list[Finding]) -> Measured:
    columns = names or [f"x{j}" for j in range(len(space))]
    return Measured(space, Schema(columns, columns, bool(names), {}), None, {}, [], notices, names)


def _as_matrix(table: Table, data: Any, threads: int) -> Measured | None:
    """Take a table as distances if it has names, is symmetric and has a zero diagonal."""
    if not (table.named and table.n_rows > 2 and len(table.names) - table.n_rows in (0, 1)):
        return None
    try:
        space, names = supplied_distances(data if index_names(data) else table, threads)
    except InputError:
        return None
    # The exception is a network's matrix of links, in which 1 means near.
    if np.isin(space.distances, (0, 1)).all():
        return None
    notice = "Took the table for a matrix of distances: it is symmetric, with a zero diagonal."
    return _from_matrix(space, names, [Finding.of("distance_matrix", notice)])


def naming_column(table: Table, screening: Screening) -> str | None:
    """The column that best names the rows: text, even if too wordy for an identifier; else keys."""
    wordy = [
        name
        for name, reason in screening.left_out.items()
        if reason.kind == "free_text" and len(table.texts(name).levels) == table.n_rows
    ]

    def drawbacks(name: str) -> tuple[bool, bool]:
        return table.kind(name) == "number", screening.left_out[name].kind == "row_numbers"

    return min(screening.identifiers + wordy, key=drawbacks, default=None)


def _cells(table: Table, name: str) -> list[str]:
    return table.original([name]).to_series().cast(str).fill_null("").str.strip_chars().to_list()
