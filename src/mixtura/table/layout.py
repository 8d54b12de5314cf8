"""Finding the table in a grid: below titles, above totals and notes, around empty rows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from mixtura.arrays import Bools, Ints
from mixtura.errors import InputError
from mixtura.findings import Finding, Option
from mixtura.table import markers
from mixtura.table.grid import Grid
from mixtura.table.heading import Outline, Row
from mixtura.table.spelling import counted

_OUTLINED_ROWS = 100
_OUTLINED_CELLS = 100_000
_FOOTER_ROWS = 20


@dataclass(frozen=True)
class Layout:
    """The table itself. `names` is None when it has no header."""

    names: list[str] | None
    columns: list[pl.Series]
    numbers: Ints
    notices: tuple[Finding, ...]


def find_table(grid: Grid, header: bool | None, source: str) -> Layout:
    return _Search(grid, source).layout(header)


class _Search:
    def __init__(self, grid: Grid, source: str) -> None:
        self.grid = grid
        self.source = source
        self.notices: list[Finding] = []
        filled = pl.all().str.contains(r"[^\s\x00\x1a]").fill_null(False)
        self.filled = grid.cells.select(filled)
        self.sizes = self.filled.sum_horizontal().to_numpy()

    def layout(self, header: bool | None) -> Layout:
        rows: Ints = np.flatnonzero(self.sizes)
        rows = rows[~self._comments(rows)]
        if not len(rows):
            raise InputError(f"{self.source} is empty.", kind="empty_table")
        first = rows[: np.clip(_OUTLINED_CELLS // self.grid.cells.width, 30, _OUTLINED_ROWS)]
        outline = Outline(self._texts(first))
        heading = outline.heading([self._follows_gap(row) for row in first], header)
        top = heading.start if heading.header is None else heading.header
        self._note("skipped_title", "Skipped {} above the table.", rows[:top])
        if heading.units is not None:
            self._note("skipped_units", "Skipped the units on {}.", rows[[heading.units]])
        rows = self._without_footer(rows[heading.start :], outline)
        if not len(rows):
            raise InputError(f"{self.source} has a header but no rows of data.", kind="empty_table")

        names = None
        if heading.header is not None:
            rows = self._without_repeats(rows, first[heading.header])
            names = self._names(first[heading.header], rows)
        elif header is None:
            self.notices.append(
                Finding.of(
                    "no_header",
                    "Found no header, so the columns are x0, x1, ...; ",
                    Option("header", True),
                    " changes that.",
                )
            )
        self._check_widths(rows, names)
        used = self.filled[rows].select(pl.all().any()).row(0)
        kept = [j for j, any_cell in enumerate(used) if any_cell or self._is_named(j, names, used)]
        rows = self._with_empty_rows(rows, [j for j in kept if used[j]], len(kept))
        unbroken = rows[-1] - rows[0] + 1 == len(rows)
        cells = self.grid.cells[slice(rows[0], rows[-1] + 1) if unbroken else rows]
        return Layout(
            None if names is None else [names[j] for j in kept],
            [cells.to_series(j) for j in kept],
            self.grid.numbers[rows],
            tuple(self.notices),
        )

    @staticmethod
    def _is_named(j: int, names: list[str] | None, used: tuple[bool, ...]) -> bool:
        """With no header, an empty column still holds its place among the others."""
        return any(names[j : j + 1]) if names else any(used[:j]) and any(used[j:])

    def _texts(self, rows: Ints) -> list[Row]:
        return [[(cell or "").strip() for cell in row] for row in self.grid.cells[rows].iter_rows()]

    def _follows_gap(self, row: int) -> bool:
        return bool(row > 0 and self.sizes[row - 1] == 0)

    def _note(self, kind: str, sentence: str, rows: Ints) -> None:
        if len(rows):
            places = counted(self.grid.unit, self.grid.numbers[rows].tolist())
            line = int(self.grid.numbers[rows[0]]) if self.grid.unit == "line" else None
            self.notices.append(Finding.of(kind, sentence.format(places), line=line))

    def _comments(self, rows: Ints) -> Bools:
        """Lines that start with # and have not the table's width, and Markdown's code fences."""
        starts = self.grid.cells.to_series().str.contains("^(?:#|```)").fill_null(False)
        marked, widths = starts.to_numpy()[rows], self.grid.widths[rows]
        if marked.all() or not marked.any():
            return np.zeros(len(rows), dtype=bool)
        comments = marked & (widths != np.bincount(widths[~marked]).argmax())
        self._note("skipped_comment", "Skipped the comment on {}.", rows[comments])
        return comments

    def _without_footer(self, rows: Ints, outline: Outline) -> Ints:
        last = rows[1:][-_FOOTER_ROWS:]
        texts = self._texts(last)
        # Of the last rows, those below the last gap, if they are too few to be the table.
        gaps = [row for row in last if self._follows_gap(row)]
        apart = gaps[0] if 0 < len(gaps) <= 3 else np.inf
        usual = np.median(self.grid.widths[rows]) if len(rows) else 0
        end = len(rows)
        for row, cells in zip(last[::-1], texts[::-1], strict=True):
            set_apart = row >= apart or self.grid.widths[row] < usual
            if not (outline.is_total(cells) or outline.is_note(cells, set_apart)):
                break
            j = next(j for j, cell in enumerate(cells) if cell)
            if (
                not cells[j][0].isdigit()
                and (self.grid.cells.to_series(j)[rows[0] : row] == cells[j]).any()
            ):
                break
            end -= 1
        self._note("skipped_footer", "Skipped the totals or notes on {}.", rows[end:])
        return rows[:end]

    def _without_repeats(self, rows: Ints, header: int) -> Ints:
        """Files joined end to end repeat their header."""
        cells = self.grid.cells
        if cells.width == 1:
            return rows
        equal = (pl.nth(j).eq_missing(name) for j, name in enumerate(cells.row(header)[:50]))
        repeats = cells.select(pl.all_horizontal(equal)).to_series().to_numpy()[rows]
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
            and self.filled.to_series(int(width))[rows].any()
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
        if most < self.filled.width:
            wrong |= self.filled[:, most:].sum_horizontal().to_numpy()[rows] > 0
        if wrong.any():
            row = rows[wrong.argmax()]
            advice = (
                (
                    "Put quotation marks around cells that hold the separator, or pass ",
                    Option("separator"),
                    ".",
                )
                if self.grid.widths[row] > least
                else ("Add a separator for each missing cell, or remove the line.",)
            )
            raise InputError(
                f"{self.source}, line {self.grid.numbers[row]} has {self.grid.widths[row]} "
                f"cell{'s' * int(self.grid.widths[row] > 1)} where "
                f"{'the header has' if names else 'most lines have'} {least}. ",
                *advice,
                kind="ragged_line",
                line=int(self.grid.numbers[row]),
            )

    def _with_empty_rows(self, rows: Ints, used: list[int], width: int) -> Ints:
        """Add the empty rows between data rows that are rows with every cell missing.

        They are such where blanks mark missing cells in other rows too; in a table with no other
        blank they only space it out. A line without separators is never a row, unless the table
        has one column, where there is no other way to write a blank.
        """
        between = np.arange(rows[0], rows[-1])
        empty = between[(self.sizes[between] == 0) & (self.grid.widths[between] >= width)]
        if width == 1:
            double_spaced = len(rows) > 2 and (np.diff(rows) > 1).all()
            real = not double_spaced
        else:
            real = bool((self.sizes[rows] < len(used)).any())
        if not real:
            self._note("skipped_empty", "Skipped the empty {}.", empty)
            return rows
        self._note("kept_empty", "Kept the empty {} as data with every cell missing.", empty)
        return np.union1d(rows, empty) if len(empty) else rows
