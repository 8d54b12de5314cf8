"""One whole column, and the kinds whose type a frame has already settled."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from mixtura.arrays import Ints
from mixtura.findings import Finding, Option
from mixtura.table import amendments, clock, codebook, dates, levels, markers
from mixtura.table.assumption import MISSING_REMEDY, Assumption
from mixtura.table.cells import Categories, Cells, Numbers
from mixtura.table.conventions import Conventions, Raw, Rule, as_series
from mixtura.table.numerals import INEXACT, NumberNotation, all_whole, rounded
from mixtura.table.parsing import INFINITE, Fault, first_fault
from mixtura.table.spelling import listed, number_text

type Fills = Sequence[Any] | np.ndarray

_NOT_A_DATE = Finding.of("not_a_date", "is not a date. Give dates, as in the fit.")
_NOT_A_NUMBER = Finding.of("not_a_number", "is not a number. Give numbers, as in the fit.")


class TableColumn(ABC):
    """The cells as given, and every reading of them. Each reading is made once, on demand."""

    def __init__(self, conventions: Conventions, position: int) -> None:
        self.conventions = conventions
        self.position = position
        self.raw: Raw = conventions.columns[position]
        self.stored: Rule = conventions.rules.get(position, {})
        self._amended: dict[str, Cells] = {}

    def cells(self, view: str) -> Cells:
        """The `numbers`, `categories` or `texts`, with a questionnaire's amendments applied."""
        if view not in self._amended:
            self._amended[view] = amendments.applied(getattr(self, view), self.stored, self.kind)
        return self._amended[view]

    @cached_property
    def kind(self) -> str:
        return self.stored.get("kind") or self._inferred_kind()

    @cached_property
    def named_markers(self) -> frozenset[str]:
        """The markers of missing cells that the user or the stored rule names."""
        told = self.conventions.options.missing or frozenset()
        return told.union(self.stored.get("missing", ()))

    @property
    def series(self) -> pl.Series:
        return as_series(self.raw)

    @abstractmethod
    def _inferred_kind(self) -> str: ...

    @property
    @abstractmethod
    def _written(self) -> Numbers:
        """The numbers as they stand, with any codes for missing cells."""

    @cached_property
    def _suspects(self) -> tuple[list[float], list[float]]:
        """Values such as 999 that may mark missing cells: those read as missing, and those kept.

        They are missing if this column proves it, or if several columns have them.
        """
        told = "kind" in self.stored or self.conventions.options.missing is not None
        if told or self.kind != "number":
            return [], []
        values, proved = markers.missing_codes(self._written)
        values = [v for v in values if number_text(v) not in self.stored.get("labels", ())]
        are_codes = proved or any(self.conventions.code_counts[v] > 1 for v in values)
        return (values, []) if are_codes else ([], values)

    @property
    def _missing_codes(self) -> list[float]:
        return self._suspects[0]

    @property
    def _form(self) -> str:
        """Which of `dates.FORMS` it holds, if any."""
        return ""

    @cached_property
    def _cut(self) -> float:
        """The hour at which a column of times of day begins."""
        if self.stored or self._form != "time":
            return self.stored.get("cut", 0)
        return clock.cut_of(self._written.values)

    @cached_property
    def numbers(self) -> Numbers:
        """The cells as numbers, which are sound only if there is no `fault`."""
        point, comma = NumberNotation().read, NumberNotation(",").read
        spans = (point(mark) or comma(mark) for mark in self.named_markers)
        codes = [span[0] for span in spans if span] + self._missing_codes
        written = self._written
        if self._cut:
            written = Numbers(written.values + 24 * (written.values < self._cut))
        return written.without(np.isin(written.values, codes)) if codes else written

    @property
    def fault(self) -> Fault | None:
        return None

    @property
    @abstractmethod
    def categories(self) -> Categories: ...

    @property
    def ordered(self) -> bool:
        """Whether the levels have an order. If so, `categories` lists them in it."""
        return self.kind == "number"

    @property
    def off_scale(self) -> tuple[str, ...]:
        return ()

    @property
    def texts(self) -> Categories:
        return self.categories

    @abstractmethod
    def filled(self, cells: pl.Series, rows: Ints, values: Fills) -> pl.Series:
        """Some of this column's cells, with the values written into the given rows."""

    def as_typed(self) -> pl.Series:
        """The column in the polars type that suits it."""
        return self.series

    @cached_property
    def assumed(self) -> list[Assumption]:
        return self._assumptions() + codebook.assumptions(self.raw, self.stored)

    def _assumptions(self) -> list[Assumption]:
        if self._cut:
            opening = f"Read the day as running on through midnight to {self.show(self._cut)} in"
            return [Assumption("around_midnight", opening)]
        codes, kept = (listed(map(number_text, values)) for values in self._suspects)
        if codes:
            return [Assumption("code_as_missing", f"Read {codes} as missing in", MISSING_REMEDY)]
        remedy = ". If that marks a missing cell, name it with ", Option("missing"), "."
        return [Assumption("suspect", f"Kept {kept} as a value in", remedy)] if kept else []

    def rule(self) -> dict[str, Any]:
        rule: dict[str, Any] = {"kind": self.kind} | amendments.entries_of(self.stored)
        rule |= codebook.entries_of(self.stored)
        if missing := self.named_markers | set(map(number_text, self._missing_codes)):
            rule["missing"] = sorted(missing)
        if self._cut:
            rule["cut"] = self._cut
        if self.kind == "number":
            values = self.numbers.values
            if np.abs(self.numbers.extent).max() <= 1:
                rule["fraction"] = True
            if all_whole(values[:1000]) and all_whole(values):
                rule["whole"] = True
        return rule

    def rule_once_filled(self) -> Rule:
        """The rule that makes the filled column read the same way as this one."""
        settled = self.kind == "number" or self._form == "time"
        return self.rule() if settled and "kind" not in self.stored else self.stored

    def show(self, value: float) -> str:
        return rounded(value)


class NumberColumn(TableColumn):
    """Numbers that arrived as numbers. Those in float64 are never copied."""

    def _inferred_kind(self) -> str:
        values = self._written.values
        if np.isnan(values[0]) and np.isnan(values).all():
            return "empty"
        floating = isinstance(self.raw, np.ndarray) and self.raw.dtype.kind == "f"
        long = not floating and np.abs(self._written.extent).max() >= INEXACT
        merged = long and self.series.n_unique() > len(np.unique(values))
        return "category" if merged else "number"

    @cached_property
    def _written(self) -> Numbers:
        raw = self.raw if isinstance(self.raw, np.ndarray) else self.raw.cast(pl.Float64).to_numpy()
        return Numbers(raw.astype(np.float64, copy=False))

    @cached_property
    def fault(self) -> Fault | None:
        if self.kind == "date":
            return first_fault(~self.numbers.missing, _NOT_A_DATE)
        infinite = np.isinf(self.numbers.extent).any()
        return first_fault(np.isinf(self.numbers.values), INFINITE) if infinite else None

    @cached_property
    def categories(self) -> Categories:
        present = ~self.numbers.missing
        # In their own type: float64 would merge long identifiers, and misspell a float32.
        raw = self.raw
        values = raw[present] if isinstance(raw, np.ndarray) else raw.filter(present).to_numpy()
        return levels.of_numbers(values, present)

    def filled(self, cells: pl.Series, rows: Ints, values: Fills) -> pl.Series:
        # A column with no values arrives as numbers, whatever it held in the fit.
        if self.kind == "date" and not cells.count():
            days = np.full(len(cells), np.nan)
            days[rows] = values
            return dates.from_numbers(days, self.stored.get("form", "date"))
        given = pl.Series(np.asarray(values).tolist())
        if cells.dtype.is_integer() and given.dtype == pl.String:
            # Long codes would lose their last digits on the way through floats.
            codes = given.cast(cells.dtype, strict=False)
            if not codes.has_nulls():
                return cells.clone().scatter(rows, codes)
        new = given.cast(pl.Float64, strict=False)
        were_levels = given.dtype == pl.String and self.kind != "number" and not cells.count()
        if new.has_nulls() or were_levels:
            return cells.cast(pl.String).str.strip_suffix(".0").scatter(rows, given)
        narrow = new.cast(cells.dtype, strict=False)
        if cells.dtype.is_float() or (cells.dtype.is_integer() and new.eq_missing(narrow).all()):
            return cells.clone().scatter(rows, narrow)
        return cells.cast(pl.Float64).scatter(rows, new)


class TemporalColumn(TableColumn):
    """Dates, times or durations that arrived as such."""

    raw: pl.Series

    def _inferred_kind(self) -> str:
        return "date" if self.raw.count() else "empty"

    @cached_property
    def _written(self) -> Numbers:
        return Numbers(dates.to_numbers(self.raw))

    @cached_property
    def fault(self) -> Fault | None:
        if self.stored.get("kind") != "number":
            return None
        return first_fault(~self.numbers.missing, _NOT_A_NUMBER)

    @cached_property
    def _form(self) -> str:
        form = self.raw.dtype.base_type().__name__.lower()
        # pandas has no type for dates alone.
        return "date" if form == "datetime" and all_whole(self._written.values) else form

    @cached_property
    def categories(self) -> Categories:
        return levels.verbatim(*levels.distinct(self._spelled()))

    def _spelled(self) -> pl.Series:
        cells = self.raw.dt.date() if self._form == "date" else self.raw
        return cells.dt.to_string("iso").str.replace(r"\.0+\b", "")

    def filled(self, cells: pl.Series, rows: Ints, values: Fills) -> pl.Series:
        if isinstance(values[0], str):
            by_level = dict(zip(self._spelled(), self.numbers.values, strict=True))
            values = [by_level.get(level, np.nan) for level in values]
        numbers = np.asarray(values, dtype=np.float64)
        new = dates.from_numbers(numbers, self._form, dates.resolution(self.raw)).cast(cells.dtype)
        return cells.to_physical().clone().scatter(rows, new.to_physical()).cast(cells.dtype)

    def rule(self) -> dict[str, Any]:
        return super().rule() | {"form": self._form}

    def show(self, value: float) -> str:
        return dates.shown(value, self._form)
