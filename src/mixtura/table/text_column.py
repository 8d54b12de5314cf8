"""A column that arrived as text, or as a frame's own categories."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from mixtura.arrays import Ints
from mixtura.table import levels, markers
from mixtura.table.assumption import MISSING_REMEDY, Assumption
from mixtura.table.cells import Categories, Numbers
from mixtura.table.column import Fills, TableColumn
from mixtura.table.conventions import Rule
from mixtura.table.dates import DateNotation
from mixtura.table.numerals import INEXACT, NumberNotation
from mixtura.table.parsing import Fault, Parsed, parse
from mixtura.table.readings import Reader, Reading
from mixtura.table.scales import in_order
from mixtura.table.spelling import level_key, listed, number_text, quoted
from mixtura.table.writing import typed


class TextColumn(TableColumn):
    raw: pl.Series

    @property
    def _words(self) -> markers.Words:
        return self.conventions.words(self.position)

    def _without(self, words: frozenset[str]) -> pl.Series:
        return self._words.without(words | self.named_markers)

    def _reader(self) -> Reader:
        cells = self._without(markers.ALL | markers.CENSORING)
        return Reader(cells, self.conventions, self.position)

    def _inferred_kind(self) -> str:
        if self._reading:
            return self._reading.kind
        if not self._without(self._level_markers).count():
            return "empty"
        return "text" if self.raw.dtype == pl.String else "category"

    @property
    def _takes_plain_numbers(self) -> bool:
        """Whether the stored rule, if there is one, allows numbers with no unit."""
        has_unit = "prefix" in self.stored or "suffix" in self.stored
        return self.stored.get("kind", "number") == "number" and not has_unit

    @cached_property
    def _reading(self) -> Reading | None:
        """The column as numbers or dates, if that is what it holds."""
        if (plain := self.conventions.plain.get(self.position)) and self._takes_plain_numbers:
            parsed = Parsed(Numbers(plain[0]), np.zeros(len(plain[0]), dtype=bool), None)
            return Reading("number", NumberNotation(), parsed, "." if plain[1] else None, ())
        match self.stored.get("kind"):
            case "number":
                return self._reader().numbers()
            case "date":
                return self._reader().dates()
            case None if self.raw.dtype == pl.String:
                return self._reader().best()
        return None

    @cached_property
    def _parsed(self) -> Parsed:
        """The numbers, also of a column of levels that the user wants read as numbers."""
        if self.raw.dtype == pl.Boolean:
            return parse(self.raw.cast(pl.UInt8).cast(pl.String), NumberNotation())
        return (self._reading or self._reader().numbers()).parsed

    @cached_property
    def _written(self) -> Numbers:
        numbers = self._parsed.numbers
        if not self._limits:
            return numbers
        bounds = np.full((len(numbers), 2), np.nan) if numbers.bounds is None else numbers.bounds
        bounds, keys = bounds.copy(), self._without(markers.ALWAYS).str.to_lowercase()
        for side, (words, limit) in self._limits.items():
            far = np.inf if side == "above" else -np.inf
            rows = keys.is_in(words).fill_null(False).to_numpy()
            bounds[rows] = sorted((far, np.nextafter(limit, far)))
        return Numbers(numbers.values, bounds)

    @cached_property
    def _limits(self) -> dict[str, tuple[list[str], float]]:
        """For "below" and "above": the words for censored cells, such as <LOD, and the limit."""
        found = self._words.censoring.keys() - self.named_markers
        if not found or self.kind != "number":
            return {}
        values, (least, most) = self._parsed.numbers.values, self._parsed.numbers.extent
        # Beside years or changes, ND is more likely to mean "no data".
        amounts = least > 0 and (self.conventions.has_limits or np.nanmax(values % 1) > 0)
        undetected = "below" in self.stored or (amounts and not self.stored.get("whole"))
        sides = {
            "below": (markers.BELOW | markers.UNDETECTED if undetected else markers.BELOW, least),
            "above": (markers.ABOVE, most),
        }
        return {
            side: (sorted(found & words), limit)
            for side, (words, end) in sides.items()
            if found & words and np.isfinite(limit := self.stored.get(side, float(end)))
        }

    @property
    def fault(self) -> Fault | None:
        return self._parsed.fault

    @property
    def _markers_are_settled(self) -> bool:
        told = self.stored or self.conventions.options.missing is not None
        return bool(told) or self.raw.dtype != pl.String

    @cached_property
    def _level_markers(self) -> frozenset[str]:
        """The markers that mean missing when the column is read as levels."""
        if self._reading:
            censoring = {*words for words, _ in self._limits.values()}
            return (markers.ALL | markers.CENSORING) - censoring
        if self._markers_are_settled:
            return markers.ALWAYS
        found = self._words.markers.keys()
        blanks = self.raw.null_count() > self.conventions.options.n_empty
        blanks |= bool(found & markers.ALWAYS)
        doubtful = found & markers.DOUBTFUL
        means_missing = self.conventions.means_missing
        return markers.ALWAYS | {m for m in doubtful if means_missing(m, self.position, blanks)}

    @cached_property
    def _distinct(self) -> tuple[Ints, list[str]]:
        return levels.distinct(self._without(self._level_markers))

    @cached_property
    def texts(self) -> Categories:
        return levels.verbatim(*self._distinct)

    @cached_property
    def _scale(self) -> tuple[Categories, tuple[str, ...] | None]:
        declared = (
            self.raw.dtype.categories.to_list() if isinstance(self.raw.dtype, pl.Enum) else ()
        )
        exact = self.raw.dtype in (pl.Enum, pl.Categorical) or bool(self.stored.get("exact"))
        cells = levels.folded(*self._distinct, exact=exact)
        return in_order(cells, declared, self.stored.get("scale", ()))

    @property
    def ordered(self) -> bool:
        return self.kind == "number" or (self.kind != "date" and self._scale[1] is not None)

    @property
    def off_scale(self) -> tuple[str, ...]:
        return () if self._reading else self._scale[1] or ()

    @property
    def _form(self) -> str:
        notation = self._reading and self._reading.notation
        return notation.form if isinstance(notation, DateNotation) else ""

    @cached_property
    def categories(self) -> Categories:
        if self.kind != "number":
            return self._scale[0]
        if self.position in self.conventions.plain and self._takes_plain_numbers:
            present = ~self.numbers.missing
            return levels.of_numbers(self.numbers.values[present], present)
        cells = self._without(self._level_markers)
        blank = self.numbers.missing & ~self._parsed.unread
        codes, texts = levels.distinct(cells.set(pl.Series(blank), None))
        # The spare place at the end takes the missing cells, whose code is −1.
        values = np.empty(len(texts) + 1)
        values[codes] = self.numbers.values
        spellings = [
            number_text(value) if abs(value) < INEXACT else text
            for text, value in zip(texts, values[:-1].tolist(), strict=True)
        ]
        return levels.folded(codes, spellings)

    @cached_property
    def _notation(self) -> NumberNotation | DateNotation:
        """How to write a value here. A column of integers takes its mark from the others."""
        if self._reading is None:
            return NumberNotation()
        notation = self._reading.notation
        if isinstance(notation, DateNotation):
            return notation
        return replace(notation, decimal=self._decimal or ".")

    @property
    def _decimal(self) -> str | None:
        settled = self._reading.settled if self._reading else None
        return settled or self.conventions.choice(self.position, "decimal")

    def filled(self, cells: pl.Series, rows: Ints, values: Fills) -> pl.Series:
        if isinstance(values[0], str):
            codes, names = levels.distinct(pl.Series(list(map(str, values))))
            written = list(map(self._written_level, names))
        else:
            numbers, codes = np.unique(np.asarray(values, dtype=np.float64), return_inverse=True)
            written = self._notation.write(numbers)
        text = cells.cast(pl.String).clone().scatter(rows, pl.Series(written)[codes])
        if cells.dtype == pl.Boolean:
            truths = set(map(str.lower, written)) <= {"true", "false"}
            return text.str.to_lowercase() == "true" if truths else text
        recast = text.cast(cells.dtype, strict=False)
        return recast if recast.count() == text.count() else text

    def _written_level(self, level: str) -> str:
        span = NumberNotation().read(level) if self.kind == "number" else None
        exact = span is not None and span[0] == span[1] and abs(span[0]) < INEXACT
        return self._notation.write(np.array(span[:1]))[0] if span and exact else level

    def as_typed(self) -> pl.Series:
        if self.raw.dtype != pl.String:
            return self.raw
        if self._reading and not self.fault and self.numbers.bounds is None:
            large = np.abs(self.numbers.values) >= INEXACT
            # Long identifiers stay text, or they would lose their last digits.
            if not large.any() or self._reading.settled:
                return typed("", self.numbers, {"": self.rule()})
        return self._without(self._level_markers)

    def _assumptions(self) -> list[Assumption]:
        assumptions = super()._assumptions()
        words = self._words.markers | (self._words.censoring if self._reading else {})
        found = {m: quoted(s) for m, s in sorted(words.items()) if m not in markers.ALWAYS}
        for side, (keys, limit) in self._limits.items():
            opening = f"Read {listed(map(found.pop, keys))} as {side} {self.show(limit)} in"
            assumptions.append(Assumption("beyond_limit", opening, MISSING_REMEDY))
        missing = [spelling for m, spelling in found.items() if m in self._level_markers]
        if missing and self.kind != "empty":
            opening = f"Read {listed(missing)} as missing in"
            assumptions.append(Assumption("word_as_missing", opening))
        kept = [spelling for m, spelling in found.items() if m not in self._level_markers]
        if kept and not self._markers_are_settled:
            opening = f"Read {listed(kept)} as a level in"
            assumptions.append(Assumption("word_as_level", opening, MISSING_REMEDY))
        if self._reading and not self.fault:
            assumptions += self._reading.assumptions
        return assumptions

    def rule(self) -> dict[str, Any]:
        notation = self._notation
        learnt: dict[str, Any]
        if self._reading is None:
            missing = (self._level_markers - markers.ALWAYS) | self.named_markers
            learnt = {"missing": sorted(missing), "boolean": self.raw.dtype == pl.Boolean}
            learnt["scale"] = self.stored.get("scale")
            if self.raw.dtype != pl.String or self.stored.get("exact"):
                names = self.categories.levels
                learnt["exact"] = len(set(map(level_key, names))) < len(names)
        elif isinstance(notation, DateNotation):
            learnt = {"form": notation.form, "dates": self._reading.settled}
            learnt["minutes"] = notation.minutes
            learnt["last_year"] = "%y" in notation.pattern and notation.last_year
        elif notation.scale == 1:
            learnt = {
                "decimal": self._decimal,
                "prefix": notation.prefix,
                "suffix": notation.suffix,
            }
        else:
            learnt = {"decimal": self._decimal, "fraction": True}
        limits = {side: limit for side, (_, limit) in self._limits.items()}
        return super().rule() | limits | {key: value for key, value in learnt.items() if value}

    def rule_once_filled(self) -> Rule:
        if self.kind == "empty" or (self._reading and self.fault):
            return self.stored
        return {"decimal": "."} | self.rule()

    def show(self, value: float) -> str:
        return self._notation.show(value)
