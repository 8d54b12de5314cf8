"""The table that every model reads."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from mixtura.arrays import Ints, Rows
from mixtura.errors import InputError
from mixtura.findings import Finding
from mixtura.table import containers, limits
from mixtura.table.cells import Categories, Numbers
from mixtura.table.column import Fills, NumberColumn, TableColumn, TemporalColumn
from mixtura.table.conventions import Conventions, Options, Raw, Rule, checked_rule
from mixtura.table.origin import Origin
from mixtura.table.spelling import listed, name_key, printable, quoted, unique_names
from mixtura.table.text_column import TextColumn


class Table:
    """Named columns, each read on demand as numbers or as levels.

    Make one with `read_table` or `as_table`. It never changes: methods return new tables, which
    share the cells and all that was decided about them.

    Attributes
    ----------
    names : tuple of str
    n_rows : int
    source : str
        The file's name, or "the table".
    named : bool
        False if the names were made up, as for an array or a file with no header.

    Examples
    --------
    >>> import polars as pl
    >>> from mixtura.table import as_table
    >>> table = as_table(pl.DataFrame({"lead": ["1.5", "<0.5"], "site": ["North", "north "]}))
    >>> table.kind("lead"), table.numbers("lead").intervals.tolist()
    ('number', [False, True])
    >>> table.categories("site").levels
    ('North',)
    """

    def __init__(
        self,
        conventions: Conventions,
        columns: dict[str, TableColumn],
        origin: Origin,
        rows: Ints | range | None = None,
    ) -> None:
        self._conventions = conventions
        self._columns = columns
        self._origin = origin
        # Which rows of the whole columns this table holds. A range keeps slices as views.
        self._rows = range(len(conventions.columns[0])) if rows is None else rows
        self._taken: dict[tuple[str, str], Any] = {}
        self.names = tuple(columns)
        self.n_rows = len(self._rows)
        self.source = origin.source
        self.named = origin.named

    def __repr__(self) -> str:
        return f"<Table of {self.n_rows} rows and {len(self.names)} columns>"

    def require(self, name: str) -> str:
        """The table's spelling of a column name that the user gave."""
        if name in self._columns:
            return name
        key = name_key(str(name))
        alike = [own for own in self.names if name_key(own) == key]
        if len(alike) == 1:
            return alike[0]
        keys = {name_key(own): own for own in self.names}
        near = alike or [keys[close] for close in difflib.get_close_matches(key, keys)]
        advice = (
            f"Did you mean {' or '.join(map(quoted, near))}?"
            if near
            else f"Its columns are {listed(map(quoted, self.names))}."
        )
        raise InputError(
            f"{printable(self.source)} has no column {quoted(str(name))}. {advice}",
            kind="no_such_column",
            column=str(name),
        )

    def kind(self, name: str) -> str:
        """One of "number", "date", "category" (a frame's own type), "text" and "empty"."""
        return self._column(name).kind

    def numbers(self, name: str) -> Numbers:
        """The column as numbers: dates as days since 1970, times and durations as hours."""
        column = self._column(name)
        if fault := column.fault:
            raise InputError(
                f"{self._origin.where(fault.row, name)}: {quoted(_cell_text(column, fault.row))} ",
                *fault.parts(name),
                kind=fault.complaint.kind,
                **self._origin.place(fault.row, name),
            )
        return self._reading(name, "numbers")

    def categories(self, name: str) -> Categories:
        """The column as levels, with variant spellings merged, and sets of levels."""
        return self._reading(name, "categories")

    def ordered(self, name: str) -> bool:
        """Whether the column's levels have an order. `categories` gives them in it."""
        return self._column(name).ordered

    def texts(self, name: str) -> Categories:
        """The column's distinct trimmed cells, for a family that parses them itself."""
        return self._reading(name, "texts")

    def findings(self, names: Iterable[str] | None = None) -> list[Finding]:
        """What was assumed about the file and the given columns (all, by default)."""
        subjects = defaultdict(list)
        for name in self.names if names is None else names:
            for assumption in self._column(name).assumptions():
                subjects[assumption].append(name)
        merged = (assumption.about(alike) for assumption, alike in subjects.items())
        return [*self._origin.notices, *merged]

    def notices(self, names: Iterable[str] | None = None) -> list[str]:
        """The `findings` as sentences, for a reader who works in Python."""
        return [finding.worded() for finding in self.findings(names)]

    def where(self, row: int, name: str | None = None) -> str:
        """The place of a row or cell, for a message. `row` counts from 0."""
        return self._origin.where(int(self._rows[row]), name)

    def row_name(self, row: int) -> str:
        """Such as "line 43"."""
        return self._origin.row_name(int(self._rows[row]))

    def place(self, row: int, name: str | None = None) -> dict[str, Any]:
        """The same as a finding's `column` and `line`. Only a text file has lines."""
        return self._origin.place(int(self._rows[row]), name)

    def text(self, row: int, name: str) -> str:
        """One cell as it was written."""
        return _cell_text(self._column(name), int(self._rows[row]))

    def show(self, name: str, value: float) -> str:
        """A value in the column's own terms, rounded for a summary."""
        return self._column(name).show(float(value))

    def take(self, rows: Rows) -> "Table":
        """Some of the rows, read as they are in the whole table."""
        own = self._rows
        if isinstance(rows, slice):
            return Table(self._conventions, self._columns, self._origin, own[rows])
        index = np.arange(own.start, own.stop, own.step) if isinstance(own, range) else own
        chosen = index[rows] if len(rows) else index[:0]
        return Table(self._conventions, self._columns, self._origin, chosen)

    def select(self, names: Iterable[str]) -> "Table":
        columns = {name: self._columns[name] for name in map(self.require, names)}
        return Table(self._conventions, columns, self._origin, self._rows)

    def renamed(self, names: Sequence[str]) -> "Table":
        """The same columns under other names, given in order."""
        if len(set(names)) != len(names) or len(names) != len(self.names):
            raise InputError(f"Give {len(self.names)} different names, one for each column.")
        columns = dict(zip(names, self._columns.values(), strict=True))
        return Table(self._conventions, columns, self._origin, self._rows)

    def rules(self, names: Iterable[str] | None = None) -> dict[str, dict[str, Any]]:
        """How the columns were read, as plain data, so that new rows can be read alike."""
        return {
            name: self._column(name).rule() for name in (self.names if names is None else names)
        }

    def with_rules(self, rules: Mapping[str, Rule] | None) -> "Table":
        """The same cells, read by rules that `rules` gave. Other columns are read as before."""
        if not rules:
            return self
        by_key = {name_key(name): name for name in rules if name not in self._columns}
        stored = dict(self._conventions.rules)
        for name, column in self._columns.items():
            if (known := name if name in rules else by_key.get(name_key(name))) is not None:
                rule = checked_rule(known, rules[known])
                stored[column.position] = {} if rule.get("kind") == "empty" else rule
        return self._reread(replace(self._conventions, rules=stored), self._origin, self._rows)

    def original(self, names: Iterable[str] | None = None) -> pl.DataFrame:
        """The cells as they were given: text, if the file was text."""
        chosen = self.names if names is None else names
        return pl.DataFrame({name: self._column(name).series[self._index] for name in chosen})

    def filled(self, fills: Mapping[str, tuple[Ints, Fills]]) -> "Table":
        """A copy with `{column: (rows, values)}` written in, in each column's own notation."""
        raws: list[Raw] = [raw[self._index] for raw in self._conventions.columns]
        rules = {column.position: column.rule_once_filled() for column in self._columns.values()}
        changed = set(self._origin.changed)
        for name, (rows, values) in fills.items():
            column = self._column(name)
            if len(values):
                cells = column.series[self._index]
                raws[column.position] = column.filled(cells, np.asarray(rows), values)
                changed.add(column.position)
        origin = self._origin.take(self._index, len(self._conventions.columns[0]))
        conventions = replace(self._conventions, columns=raws, rules=rules)
        return self._reread(conventions, replace(origin, changed=frozenset(changed)), None)

    def native(self) -> Any:
        """The table as the caller's kind of frame or array; a typed polars frame for a file."""
        origin = self._origin
        if origin.container is None:
            return pl.DataFrame({n: c.as_typed()[self._index] for n, c in self._columns.items()})
        positions = [column.position for column in self._columns.values()]
        changes = {
            place: column.series[self._index]
            for place, column in enumerate(self._columns.values())
            if column.position in origin.changed
        }
        rows = self._index if origin.numbers is None else origin.numbers[self._index] - 1
        return containers.rebuilt(origin.container, rows, positions, changes)

    @property
    def _index(self) -> Rows:
        rows = self._rows
        if isinstance(rows, range):
            return slice(rows.start, rows.stop, rows.step) if rows.step > 0 else np.array(rows, int)
        return rows

    def _column(self, name: str) -> TableColumn:
        return self._columns[self.require(name)]

    def _reading(self, name: str, form: str) -> Any:
        if (name, form) not in self._taken:
            self._taken[name, form] = getattr(self._column(name), form).take(self._index)
        return self._taken[name, form]

    def _reread(
        self, conventions: Conventions, origin: Origin, rows: Ints | range | None
    ) -> "Table":
        columns = {name: _column(conventions, c.position) for name, c in self._columns.items()}
        return Table(conventions, columns, origin, rows)


def assembled(names: Sequence[str], raws: Sequence[Raw], origin: Origin, options: Options) -> Table:
    """A table of the given columns, under names made distinct."""
    unique = unique_names(names)
    if renamed := [new for old, new in zip(names, unique, strict=True) if old != new]:
        sentence = (
            f"Columns with a blank or repeated name are called {listed(map(quoted, renamed))}."
        )
        notice = Finding.of("renamed", sentence, column=renamed[0], others=tuple(renamed[1:]))
        origin = replace(origin, notices=(*origin.notices, notice))
    for name, raw in zip(unique, raws, strict=True):
        if isinstance(raw, pl.Series) and raw.dtype == pl.String:
            too_long = raw.str.len_bytes() > limits.CELL_LENGTH.most
            for row in too_long.arg_true():
                limits.CELL_LENGTH.check(
                    len(raw[row]), origin.where(row, name), **origin.place(row, name)
                )
    conventions = Conventions(raws, options)
    columns = {name: _column(conventions, position) for position, name in enumerate(unique)}
    return Table(conventions, columns, origin)


def _column(conventions: Conventions, position: int) -> TableColumn:
    raw = conventions.columns[position]
    if isinstance(raw, np.ndarray) or raw.dtype.is_numeric():
        return NumberColumn(conventions, position)
    if raw.dtype.is_temporal():
        return TemporalColumn(conventions, position)
    return TextColumn(conventions, position)


def _cell_text(column: TableColumn, row: int) -> str:
    cell = column.raw[row]
    return "" if cell is None or cell != cell else str(cell).strip()
