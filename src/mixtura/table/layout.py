"""Finding the table in a grid: below titles, above totals and notes, around empty rows."""

from dataclasses import replace

import numpy as np
import polars as pl

from mixtura.arrays import Bools, Ints
from mixtura.errors import InputError
from mixtura.findings import Finding, Option
from mixtura.table import markers
from mixtura.table.assembly import assembled
from mixtura.table.conventions import Options
from mixtura.table.grid import Grid
from mixtura.table.heading import Outline, Row
from mixtura.table.numerals import NumberNotation, NumberSurvey
from mixtura.table.origin import Origin
from mixtura.table.parsing import parse
from mixtura.table.spelling import counted
from mixtura.table.table import Table

_OUTLINED_ROWS = 100
_OUTLINED_CELLS = 100_000
_FOOTER_ROWS = 20
#: A row that repeats so many of the names is a copy of the header.
_COMPARED_NAMES = 50
#: A longer run of bare separators at an end of the table is a spreadsheet's unused range.
_MOST_EMPTY_AT_AN_END = 2
#: How far a total may be from the sum of cells that were rounded, as a share of it.
SUM_TOLERANCE = 0.002
_TOO_FEW_CELLS = ("Add a separator for each missing cell, or remove the line.",)
_TOO_MANY_CELLS = (
    "Put quotation marks around cells that hold the separator, or pass ",
    Option("separator"),
    ".",
)


class Layout:
    """Finds the table in a grid. Its methods pass on `rows`, the indices of the grid's rows that
    are still part of the table, and add a notice for those that they drop."""

    def __init__(self, grid: Grid, origin: Origin) -> None:
        self.grid = grid
        self.origin = origin
        self.source = origin.source
        self.notices = list(origin.notices)
        cells = pl.concat(grid.cells.get_columns(), rechunk=False)
        # Most cells begin with a visible ASCII character, which is far quicker to tell.
        filled = ((cells >= "!") & (cells < "\x7f")).fill_null(False).to_numpy()
        others = np.flatnonzero(~filled & cells.is_not_null().to_numpy())
        filled[others] = cells[others].str.contains(r"[^\s\x00\x1a]").to_numpy()
        #: (columns, rows)
        self.filled: Bools = filled.reshape(grid.cells.width, -1)
        self.sizes = self.filled.sum(axis=0)

    def table(self, header: bool | None, header_row: int | None, options: Options) -> Table:
        """`header` and `header_row` are as the user gave them to `read_table`."""
        rows: Ints = np.flatnonzero(self.sizes)
        rows = self._from_line(rows, header_row) if header_row else rows
        rows = rows[~self._comments(rows) | (self.grid.numbers[rows] == header_row)]
        if not len(rows):
            raise InputError(f"{self.source} is empty.", kind="empty_table")
        first = rows[: np.clip(_OUTLINED_CELLS // self.grid.cells.width, 30, _OUTLINED_ROWS)]
        outline = Outline(self._texts(first), lambda i, j: self._recurs(int(first[i]), j))
        gaps = [self._follows_gap(row) for row in first]
        heading = outline.under(0) if header_row else outline.heading(gaps, header)
        top = heading.start if heading.header is None else heading.header
        self._note("skipped_title", "Skipped {} above the table.", rows[:top])
        subheadings = rows[top + 1 : heading.start]
        self._note("skipped_units", "Skipped the units or further headings on {}.", subheadings)
        before, last = rows[heading.start - 1] if heading.start else -1, rows[-1]
        rows = self._without_footer(rows[heading.start :], outline)
        if not len(rows):
            raise InputError(f"{self.source} has a header but no rows of data.", kind="empty_table")

        names = None
        if heading.header is not None:
            rows = self._without_repeats(rows, first[heading.header])
            names = self._names(first[heading.header], rows)
            for below in self._texts(subheadings[:1]):
                names = [name or below[j] for j, name in enumerate(names)]
        elif header is None:
            text = "Found no header, so the columns are x0, x1, ...; "
            remedy = Option("header", True), " changes that."
            self.notices.append(Finding.of("no_header", text, *remedy))
        self._check_widths(rows, names)
        used = tuple(np.asarray(self.filled.take(rows, axis=1).any(axis=1)).tolist())
        kept = [j for j, any_cell in enumerate(used) if any_cell or self._is_named(j, names, used)]
        rows = self._with_empty_rows(rows, len(kept), before, rows[-1] == last)
        unbroken = rows[-1] - rows[0] + 1 == len(rows)
        cells = self.grid.cells[slice(rows[0], rows[-1] + 1) if unbroken else rows]
        empty = self.sizes[rows] == 0
        origin = replace(
            self.origin,
            named=names is not None,
            numbers=self.grid.numbers[rows],
            unit=self.grid.unit,
            notices=tuple(self.notices),
            empty=empty if empty.any() else None,
        )
        names = None if names is None else [names[j] for j in kept]
        columns = [cells.to_series(j) for j in kept]
        return assembled(names, columns, origin, replace(options, n_empty=empty.sum()))

    def _from_line(self, rows: Ints, line: int) -> Ints:
        numbers = self.grid.numbers[rows]
        if line not in numbers:
            text = f"{self.source} has no names on {self.grid.unit} {line}. Correct "
            raise InputError(text, Option("header_row"), ".", kind="option")
        return rows[numbers >= line]

    @staticmethod
    def _is_named(j: int, names: list[str] | None, used: tuple[bool, ...]) -> bool:
        """With no header, an empty column still holds its place among the others."""
        return any(names[j : j + 1]) if names else any(used[:j]) and any(used[j:])

    def _texts(self, rows: Ints) -> list[Row]:
        return [[(cell or "").strip() for cell in row] for row in self.grid.cells[rows].iter_rows()]

    def _recurs(self, row: int, column: int) -> bool:
        cells = self.grid.cells.to_series(column)
        return cells[row] in cells[row + 1 :]

    def _follows_gap(self, row: int) -> bool:
        return bool(row > 0 and self.sizes[row - 1] == 0)

    def _note(self, kind: str, sentence: str, rows: Ints) -> None:
        if len(rows):
            places = counted(self.grid.unit, self.grid.numbers[rows].tolist())
            line = int(self.grid.numbers[rows[0]]) if self.grid.unit == "line" else None
            self.notices.append(Finding.of(kind, sentence.format(places), line=line))

    def _comments(self, rows: Ints) -> Bools:
        """Which rows start with # or a Markdown code fence, and lack the table's width."""
        starts = self.grid.cells.to_series().str.contains("^ *(?:#|```)").fill_null(False)
        marked, widths = starts.to_numpy()[rows], self.grid.widths[rows]
        if marked.all() or not marked.any():
            return np.zeros(len(rows), dtype=bool)
        comments = marked & (widths != np.bincount(widths[~marked]).argmax())
        self._note("skipped_comment", "Skipped the comment on {}.", rows[comments])
        return comments

    def _without_footer(self, rows: Ints, outline: Outline) -> Ints:
        last = rows[1:][-_FOOTER_ROWS:]
        texts = self._texts(last)
        # Rows below a gap near the end are set apart, unless such gaps are common.
        gaps = [row for row in last if self._follows_gap(row)]
        apart = gaps[0] if 0 < len(gaps) <= 3 else np.inf
        usual = np.median(self.grid.widths[rows]) if len(rows) else 0
        end = len(rows)
        data = np.setdiff1d(rows, last[[bool(outline.summary(cells)) for cells in texts]], True)
        for row, cells in zip(last[::-1], texts[::-1], strict=True):
            set_apart = row >= apart or self.grid.widths[row] < usual
            j, label = outline.summary(cells) or (next(j for j, c in enumerate(cells) if c), "")
            # "Total" in a column of numbers labels a summary. In a column of text it may be a name.
            summary = label and (
                j in outline.measured or self._sums_up(data, cells, label, outline)
            )
            if not (summary or outline.is_note(cells, set_apart)):
                break
            if cells[j] in markers.trimmed(self.grid.cells.to_series(j)[rows[0] : row]):
                break
            end -= 1
        self._note("skipped_footer", "Skipped the totals or notes on {}.", rows[end:])
        return rows[:end]

    def _sums_up(self, rows: Ints, summary: Row, label: str, outline: Outline) -> bool:
        """Whether any number in `summary` is the `label` (sum, mean or median) of its column."""
        for j, mark in ((j, mark) for j in outline.measured if summary[j] for mark in ".,"):
            notation = NumberNotation(mark, *NumberSurvey([summary[j]]).affixes())
            if (span := notation.read(summary[j])) and span[0]:
                cells = markers.trimmed(self.grid.cells.to_series(j)[rows])
                values = pl.Series(parse(cells, notation).numbers.values, nan_to_null=True)
                rounding = 0.5 / 10 ** sum(map(str.isdigit, summary[j].partition(mark)[2]))
                error = abs((getattr(values, label)() or 0) - span[0])
                if error <= max(SUM_TOLERANCE * abs(span[0]), rounding):
                    return True
        return False

    def _without_repeats(self, rows: Ints, header: int) -> Ints:
        """Drop the copies of the header that are left where files were joined end to end."""
        cells = self.grid.cells
        if cells.width == 1:
            return rows
        alike = rows
        for column in cells.get_columns()[:_COMPARED_NAMES]:
            texts = column[np.append(header, alike)].str.strip_chars().fill_null("")
            alike = alike[(texts[1:] == texts[0]).to_numpy()]
        repeats = np.isin(rows, alike)
        if repeats.all():
            return rows
        self._note("skipped_header", "Skipped the repeated header on {}.", rows[repeats])
        return rows[~repeats]

    def _names(self, header: int, rows: Ints) -> list[str]:
        cells = markers.trimmed(pl.Series(self.grid.cells.row(header), dtype=pl.String))
        names = [" ".join((cell or "").split()) for cell in cells]
        width = self.grid.widths[header]
        # R's write.table gives no name, not even a blank one, to its column of row names.
        row_names = (
            (self.grid.widths[rows] == width + 1).all()
            and self.filled[width, rows].any()
            and self.grid.cells.to_series()[rows].n_unique() == len(rows) > 1
        )
        return ["", *names[:width]] if row_names else names[:width]

    def _check_widths(self, rows: Ints, names: list[str] | None) -> None:
        """Refuse a row with too few or too many cells: its values may be in the wrong columns."""
        widths = self.grid.widths[rows]
        usual = int(np.bincount(widths).argmax())
        least = max((j + 1 for j, name in enumerate(names) if name), default=1) if names else usual
        most = len(names) if names else usual
        wrong = widths < least
        wrong |= self.filled[most:, rows].any(axis=0)
        if wrong.any():
            row = rows[wrong.argmax()]
            line, width = int(self.grid.numbers[row]), int(self.grid.widths[row])
            raise InputError(
                f"{self.source}, line {line} has {width} cell{'s' * (width > 1)} where "
                f"{'the header has' if names else 'most lines have'} {least}. ",
                *(_TOO_MANY_CELLS if width > least else _TOO_FEW_CELLS),
                kind="ragged_line",
                line=line,
            )

    def _with_empty_rows(self, rows: Ints, width: int, before: int, open_ended: bool) -> Ints:
        """Add the lines of bare separators that count as rows with every cell missing.

        `before` is the heading's last row, or −1. `open_ended` says that there is no footer. A
        line without separators is a row only in a table of one column.
        """
        bare = np.flatnonzero((self.sizes == 0) & (self.grid.widths >= width))
        empty = bare[(bare > rows[0]) & (bare < rows[-1])]
        if len(rows) > 2 and (np.diff(rows) > 1).all():
            self._note("skipped_empty", "Skipped the empty {}.", empty)
            return rows
        ends = [bare[(bare > before) & (bare < rows[0])]] if before >= 0 else []
        ends += [bare[bare > rows[-1]]] if open_ended else []
        most = (
            max(_MOST_EMPTY_AT_AN_END, len(empty)) if width > 1 and self.grid.unit == "line" else 0
        )
        empty = np.sort(np.concatenate([empty, *(run for run in ends if len(run) <= most)]))
        self._note("kept_empty", "Kept the empty {}, which the fit does not count.", empty)
        return np.union1d(rows, empty) if len(empty) else rows
