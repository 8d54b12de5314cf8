"""The table that every model reads."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from mixtura.arrays import Bools, Ints, Rows
from mixtura.errors import InputError
from mixtura.findings import Finding
from mixtura.table import amendments, containers
from mixtura.table.arranged import Arranged
from mixtura.table.cells import Categories, Numbers
from mixtura.table.column import Fills, TableColumn
from mixtura.table.conventions import Conventions, Raw, Rule
from mixtura.table.indicator_column import IndicatorColumn
from mixtura.table.origin import Dialect, Origin
from mixtura.table.rules import column_at, reread
from mixtura.table.spelling import listed, name_key, plural, printable, quoted


class Table:
    """Named columns, each read on demand as numbers or as levels.

    Make one with `read_table` or `as_table`. It never changes: methods return new tables, which
    share the cells and all that was decided about them.

    Attributes
    ----------
    names : tuple of str
    given : tuple of str
        The names without those of columns that stand for others.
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
        self._all_rows = range(len(conventions.columns[0]))
        self._rows = self._all_rows if rows is None else rows
        self._taken: dict[tuple[str, str], Any] = {}
        self.names = tuple(columns)
        self.given = tuple(n for n, c in columns.items() if not isinstance(c, IndicatorColumn))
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
        alike = [known for known in self.names if name_key(known) == key]
        if len(alike) == 1:
            return alike[0]
        keys = {name_key(known): known for known in self.names}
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
        """One of "number", "date", "category" (a frame's own type), "text", "empty", and for a
        sparse matrix "counts"."""
        return self._column(name).kind

    def is_numeric(self, name: str) -> bool:
        """Whether the column holds numbers or dates, which a model takes as numbers."""
        return self.kind(name) in ("number", "date")

    def numbers(self, name: str) -> Numbers:
        """The column as numbers: dates as days since 1970, times and durations as hours."""
        column = self._column(name)
        if fault := column.fault:
            # The faulty cell may lie in a row that this table has not taken.
            whole = Table(self._conventions, self._columns, self._origin)
            raise InputError(
                f"{whole.where(fault.row, name)}: {quoted(whole.text(fault.row, name))} ",
                *fault.parts(name),
                kind=fault.complaint.kind,
                **whole.place(fault.row, name),
            )
        return self._reading(name, "numbers")

    def categories(self, name: str) -> Categories:
        """The column as levels, with variant spellings merged, and sets of levels."""
        return self._reading(name, "categories")

    def ordered(self, name: str) -> bool:
        """Whether the column's levels have an order. `categories` gives them in it."""
        return self._column(name).ordered

    def off_scale(self, name: str) -> tuple[str, ...]:
        """The answers, such as "not sure", that follow the ordered levels without being steps."""
        return self._column(name).off_scale

    def texts(self, name: str) -> Categories:
        """The column's distinct trimmed cells, for a family that parses them itself."""
        return self._reading(name, "texts")

    def findings(self, names: Iterable[str] | None = None) -> list[Finding]:
        """What was assumed about the file and the given columns (all, by default)."""
        subjects, names = defaultdict(list), self.names if names is None else list(names)
        for name in names:
            for assumption in self._column(name).assumed:
                subjects[assumption].append(name)
        merged = (assumption.about(alike) for assumption, alike in subjects.items())
        far = (finding for finding in self.far_visits() if finding.column in names)
        return [*self._origin.notices, *merged, *far]

    def far_visits(self) -> list[Finding]:
        """For each response that has any, the visits that count as blank."""
        far = self.arranged.far_cells if self.arranged else {}
        responses = (name for name in far if self.arranged and name in self.arranged.regressed)
        return [self._far_visit(name, far[name]) for name in responses]

    def _far_visit(self, name: str, far: Bools) -> Finding:
        given, rows = self.as_given(), np.flatnonzero(far).tolist()
        text = (
            f"{given.where(rows[0], name)}: {quoted(given.text(rows[0], name))} lies far from the "
            "subject's other visits. It stays as written, but says nothing of the cluster."
        )
        if others := rows[1:]:
            listing = ", ".join(map(given.row_name, others[:5])) + ", ..." * (len(others) > 5)
            text += f" The same goes for {plural(len(others), 'other visit')} ({listing})."
        return Finding.of("far_visits", text, **given.place(rows[0], name))

    def notices(self, names: Iterable[str] | None = None) -> list[str]:
        """The `findings` as sentences, for a reader who works in Python."""
        return [finding.worded() for finding in self.findings(names)]

    def where(self, row: int, name: str | None = None) -> str:
        """The place of a row or cell, for a message. `row` counts from 0."""
        parts = [printable(self.source)] if self._origin.container is None else []
        parts.append(self.row_name(row))
        return ", ".join(parts if name is None else [*parts, f"column {quoted(name)}"])

    def row_name(self, row: int) -> str:
        """Such as "line 43"."""
        return f"{self._origin.unit} {self._number(row)}"

    def place(self, row: int, name: str | None = None) -> dict[str, Any]:
        """A cell's place as a finding's `column` and `line`. Only a text file has lines."""
        return {"column": name, "line": self._number(row) if self._origin.unit == "line" else None}

    @property
    def lines(self) -> Ints:
        """Each row's line in its file or row in its sheet; otherwise its number, from 1."""
        origin = self._origin.take(self._index, len(self._all_rows))
        return np.asarray(origin.numbers if origin.lines is None else origin.lines)

    @property
    def empty_rows(self) -> Bools | None:
        """Which rows had nothing but separators in the file; None if there were none."""
        return None if self._origin.empty is None else self._origin.empty[self._index]

    @property
    def barcodes(self) -> pl.Series | None:
        return None if self._origin.barcodes is None else self._origin.barcodes[self._index]

    @property
    def dialect(self) -> Dialect:
        dialect, conventions = self._origin.dialect, self._conventions
        if dialect.separator == ",":
            return dialect
        decimal = conventions.options.decimal or conventions.choice(None, "decimal")
        return replace(dialect, decimal=decimal or ".")

    def amendments(self, name: str) -> dict[str, Any]:
        return amendments.entries_of(self._column(name).stored)

    def amended(self, changes: Mapping[str, Rule]) -> Table:
        """A table with entries added to some columns' rules. A new name makes a column that stands
        for several indicator columns."""
        old = self.rules(name for name in changes if name in self._columns)
        table = self.with_rules({name: old.get(name, {}) | dict(changes[name]) for name in changes})
        for name in old:
            table._columns[name].assumed = self._columns[name].assumed
        return table

    def as_written(self) -> Table:
        """The table without a questionnaire's amendments, so that blanks are missing again."""
        rules = self.rules(name for name in self.given if self.amendments(name))
        for name, rule in rules.items():
            for key in self.amendments(name):
                del rule[key]
        return self.with_rules(rules)

    def text(self, row: int, name: str) -> str:
        """One cell as it was written."""
        cell = self._column(name).raw[int(self._rows[row])]
        return "" if cell is None or cell != cell else str(cell).strip()

    def show(self, name: str, value: float) -> str:
        """A value in the column's own terms, rounded for a summary."""
        return self._column(name).show(float(value))

    def take(self, rows: Rows) -> Table:
        """Some of the rows, read as they are in the whole table."""
        if isinstance(rows, slice):
            return Table(self._conventions, self._columns, self._origin, self._rows[rows])
        chosen = self.places[rows if len(rows) else slice(0)]
        return Table(self._conventions, self._columns, self._origin, chosen)

    @property
    def arranged(self) -> Arranged | None:
        return self._origin.arranged

    @property
    def places(self) -> Ints:
        """Where these rows stand among all that were read."""
        rows = self._rows
        return np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows

    def arrange(self, arranged: Arranged) -> Table:
        """A row for each subject. The cells that were written stay those of its first row."""
        is_whole = isinstance(self._rows, range) and self._rows == self._all_rows
        whole = self if is_whole else self.filled({})
        origin, rows = replace(whole._origin, arranged=arranged), arranged.grouping.firsts
        return Table(whole._conventions, whole._columns, origin, rows if arranged.subject else None)

    def by_visit(self) -> Table:
        """A row for each visit of all the subjects; this table itself if it has no subjects."""
        if not (self.arranged and self.arranged.subject) or self.arranged.by_visit:
            return self
        return self.all_visits()

    def all_visits(self) -> Table:
        """All the rows that were given, with their cells as a model sees them."""
        arranged = self.arranged and self.arranged.for_visits
        return Table(self._conventions, self._columns, replace(self._origin, arranged=arranged))

    def spread(self, values: Any) -> Any:
        """From an item for each of all the subjects to one for each of their visits."""
        return values if self.by_visit() is self else values[self._origin.arranged.grouping.owners]  # type: ignore[union-attr]

    def as_given(self) -> Table:
        """All the rows, as they were before a model arranged them."""
        if not self.arranged:
            return self
        return Table(self._conventions, self._columns, replace(self._origin, arranged=None))

    def select(self, names: Iterable[str]) -> Table:
        columns = {name: self._columns[name] for name in map(self.require, names)}
        return Table(self._conventions, columns, self._origin, self._rows)

    def renamed(self, names: Sequence[str]) -> Table:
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

    def label_rules(self) -> dict[str, Rule]:
        """What a file's value labels say of its columns, which the cells alone do not show."""
        return {name: c.stored for name, c in self._columns.items() if "labels" in c.stored}

    def with_rules(self, rules: Mapping[str, Rule] | None) -> Table:
        """The same cells, read by rules that `rules` gave. Other columns are read as before."""
        if not rules:
            return self
        conventions, columns = reread(self._conventions, self._columns, rules)
        return Table(conventions, columns, self._origin, self._rows)

    def original(self, names: Iterable[str] | None = None) -> pl.DataFrame:
        """The cells as they were given: text, if the file was text."""
        chosen = self.given if names is None else names
        return pl.DataFrame({name: self._column(name).series[self._index] for name in chosen})

    def filled(self, fills: Mapping[str, tuple[Ints, Fills]]) -> Table:
        """A copy with `{column: (rows, values)}` written in, in each column's own notation."""
        raws: list[Raw] = [raw[self._index] for raw in self._conventions.columns]
        rules = {column.position: column.rule_once_filled() for column in self._columns.values()}
        origin = self._origin.take(self._index, len(self._all_rows))
        changed = dict(origin.changed)
        for name, (rows, values) in fills.items():
            column = self._column(name)
            if len(values):
                cells = column.series[self._index]
                raws[column.position] = column.filled(cells, np.asarray(rows), values)
                written = np.bincount(rows, minlength=self.n_rows) > 0
                changed[column.position] = written | changed.get(column.position, False)
        conventions = replace(self._conventions, columns=raws, rules=rules)
        columns = {name: column_at(conventions, c.position) for name, c in self._columns.items()}
        return Table(conventions, columns, replace(origin, changed=changed))

    def beside(self, results: pl.DataFrame) -> Any:
        """Per-row results, as a pandas frame with the input's index if the input was pandas."""
        return containers.indexed_like(self._origin.container, self._container_rows, results)

    def native(self) -> Any:
        """The table as the caller's kind of frame or array; a typed polars frame for a file."""
        origin, columns = self._origin, {name: self._columns[name] for name in self.given}
        if origin.container is None:
            return pl.DataFrame({n: c.as_typed()[self._index] for n, c in columns.items()})
        positions = [column.position for column in columns.values()]
        if self._conventions.terms is not None:
            numbers = np.asarray(self._conventions.columns[0][self._index])
            return containers.some_rows(origin.container, numbers)
        changes = {
            place: (column.series[self._index], origin.changed[column.position][self._index])
            for place, column in enumerate(columns.values())
            if column.position in origin.changed
        }
        return containers.rebuilt(origin.container, self._container_rows, positions, changes)

    @property
    def _container_rows(self) -> Rows:
        numbers = self._origin.numbers
        return self._index if numbers is None else numbers[self._index] - 1

    @property
    def _index(self) -> Rows:
        rows = self._rows
        if isinstance(rows, range):
            return slice(rows.start, rows.stop, rows.step) if rows.step > 0 else np.array(rows, int)
        return rows

    def _number(self, row: int) -> int:
        position, numbers = int(self._rows[row]), self._origin.numbers
        return position + 1 if numbers is None else int(numbers[position])

    def _column(self, name: str) -> TableColumn:
        return self._columns[self.require(name)]

    def _reading(self, name: str, view: str) -> Any:
        if (cells := self._taken.get((name, view))) is None:
            cells = (column := self._column(name)).cells(view)
            if arranged := self.arranged:
                if (column, view) not in arranged.cache:
                    arranged.cache[column, view] = arranged.seen(self.require(name), cells)
                cells = arranged.cache[column, view]
            cells = self._taken[name, view] = cells.take(self._index)
        return cells
