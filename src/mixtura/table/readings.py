"""Deciding whether a text column holds numbers or dates, and in which notation."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from mixtura.findings import Finding, Option
from mixtura.table import markers
from mixtura.table.assumption import Assumption
from mixtura.table.cells import Numbers
from mixtura.table.conventions import Conventions
from mixtura.table.dates import LAST_YEAR, ORDERS, DateNotation, DateSurvey, last_year
from mixtura.table.numerals import OTHER_MARK, NumberNotation, NumberSurvey, all_whole
from mixtura.table.parsing import Fault, Parsed, first_fault, is_measured, parse
from mixtura.table.spelling import quoted

_AMBIGUOUS_MARK = Finding.of(
    "ambiguous_decimal",
    "is ambiguous: the mark could be a decimal mark or separate thousands. "
    "Name the decimal mark with ",
    Option("decimal", "."),
    " or ",
    Option("decimal", ","),
)
_AMBIGUOUS_ORDER = Finding.of(
    "ambiguous_date",
    "is ambiguous: the day or the month could come first. Pass ",
    Option("dates", "dmy"),
    " or ",
    Option("dates", "mdy"),
    ".",
)
_AMBIGUOUS_PERCENT = Finding.of(
    "ambiguous_percentage",
    "is ambiguous: among percentages it could be one too, or a fraction. Write it with a % sign.",
)
_AMBIGUOUS_LIST = Finding.of(
    "ambiguous_list",
    "is ambiguous: it could be a number or a list of codes. Pass ",
    Option("decimal", ","),
    " or ",
    Option("families", "choices"),
    ".",
)
_MINUTES = Assumption("minutes", "Read times such as 47:10 as minutes and seconds in")
_YEAR_ALONE = Assumption("year_alone", "Read a year alone as some day of that year in")
_DECIMAL_COMMA = Assumption("decimal_comma", "Read numbers as in 1.234,5 (a decimal comma) in")
_THOUSANDS = Assumption("thousands", "Read commas as separating thousands in")
# A cell such as 1,234 or $1.234.
_LONE_GROUP = r"^[^0-9]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9]*$"
_DAY_AND_MONTH = r"^[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{2,4}"
_UNPADDED = r"^([0-9]+):([0-9](?:[.,][0-9]+)?)$"
# Below this share of numbers in a sample, a column is not worth parsing.
_PROMISING = 0.2
#: So many distinct cells such as 1,3 all rise, as lists do, in under 2% of columns of numbers.
_RISING_PAIRS = 6


@dataclass(frozen=True)
class Reading:
    """A text column as numbers or dates.

    Attributes
    ----------
    settled : str or None
        The decimal mark or date order, where it is known and not a mere default.
    """

    kind: str
    notation: NumberNotation | DateNotation
    parsed: Parsed
    settled: str | None
    assumptions: tuple[Assumption, ...]


class Reader:
    """Reads one column's cells, which are trimmed, and null where missing."""

    def __init__(self, cells: pl.Series, conventions: Conventions, position: int) -> None:
        self.cells = cells
        self.conventions = conventions
        self.options = conventions.options
        self.position = position
        self.stored = conventions.rules.get(position, {})
        self.sample = markers.sample(cells)
        self.survey = NumberSurvey(self.sample)

    def best(self) -> Reading | None:
        """The column as numbers or as dates; None if it holds neither."""
        if len(self.survey.numerals) > _PROMISING * len(self.sample):
            if (doubt := self._lists()) is True:
                return None
            reading = self.numbers()
            if doubt:
                reading = replace(reading, parsed=replace(reading.parsed, fault=doubt))
        elif len(DateSurvey(self.sample).matches) > _PROMISING * len(self.sample):
            reading = self.dates()
        else:
            return None
        return reading if is_measured(self.cells, reading.parsed) else None

    def _lists(self) -> bool | Fault:
        """Whether cells such as 1,3 are lists of codes; a fault if they could be numbers too."""
        if self.survey.decimal != "," or self.options.decimal == ",":
            return False
        distinct = self.cells.drop_nulls().unique(maintain_order=True)
        if not distinct.str.contains(r"^[1-9][0-9]?(?:,[1-9][0-9]?)*$").all():
            return False
        cells = [list(map(int, cell.split(","))) for cell in distinct]
        lists = [cell for cell in cells if len(cell) > 1]
        highest = max(cell[0] for cell in cells) + 1
        if any(len(set(cell)) < len(cell) or max(cell) > highest for cell in lists):
            return False
        if len({cell[-1] for cell in lists}) < 2 or len(lists) == len(cells) < _RISING_PAIRS:
            return False
        told = self.options.decimal
        marks = {told} if told else self.conventions.marks_beside(self.position)
        rising = all(cell == sorted(cell) for cell in lists)
        if marks == {"."} or (rising and len(lists) >= _RISING_PAIRS):
            return True
        # Lists recur. A few cells of a measurement fit their pattern by chance.
        recurring = rising and self.cells.count() >= 5 * len(cells)
        commas = self.cells.str.contains(",").fill_null(False).to_numpy()
        return (recurring and first_fault(commas, _AMBIGUOUS_LIST)) or False

    def numbers(self) -> Reading:
        decimal, doubt = self._decimal_mark()
        notation = self._number_notation(decimal or ".")
        values = self.conventions.words(self.position).numbers_of(self.cells)
        if values is not None and notation == NumberNotation():
            parsed = Parsed(Numbers(values), np.zeros(len(values), dtype=bool), doubt)
            return Reading("number", notation, parsed, decimal, ())
        parsed = parse(self.cells, notation)
        grouped = self.cells.str.contains(OTHER_MARK[notation.decimal], literal=True)
        if grouped.any() and not self.options.decimal:
            doubt = doubt or _mistyped_mark(parsed, self.cells, grouped)
        if notation.unit == "%" and notation.scale == 1:
            doubt = doubt or _bare_fraction(parsed, self.cells)

        assumptions = []
        if decimal == "," and not self.options.decimal:
            assumptions.append(_DECIMAL_COMMA)
        elif grouped.any() and not self.options.decimal and parsed.numbers.bounds is None:
            assumptions.append(_THOUSANDS)
        if notation.unit:
            assumptions.append(Assumption("unit", f"Read {quoted(notation.unit)} as the unit of"))
        parsed = replace(parsed, fault=doubt or parsed.fault)
        return Reading("number", notation, parsed, decimal, tuple(assumptions))

    def _number_notation(self, decimal: str) -> NumberNotation:
        stored = self.stored.get("prefix", ""), self.stored.get("suffix", "")
        if any(stored):
            return NumberNotation(decimal, *stored)
        notation = NumberNotation(decimal, *self.survey.affixes())
        as_fraction = notation.unit == "%" and self.stored.get("fraction")
        return replace(notation, scale=100) if as_fraction else notation

    def _decimal_mark(self) -> tuple[str | None, Fault | None]:
        options, survey = self.options, self.survey
        if options.decimal and not (options.true_numbers and survey.decimal == "."):
            return options.decimal, None
        if survey.decimal:
            return survey.decimal, None
        # The sample settled nothing, so look at every cell that could.
        marked = self.cells.filter(self.cells.str.contains_any([".", ","]))
        telling = marked.filter(~marked.str.contains(_LONE_GROUP))
        survey = NumberSurvey(markers.sample(telling) + markers.sample(marked, 5))
        if survey.decimal or not survey.ambiguous:
            return survey.decimal, None
        mark = "," if "," in survey.ambiguous else "."
        position = None if options.true_numbers and mark == "." else self.position
        if decimal := self.conventions.choice(position, "decimal"):
            return decimal, None
        # 1.234 is in doubt only where files group thousands so, and beside numbers such as 987.
        if mark == "." and not (options.separator == ";" and len(marked) < self.cells.count()):
            return ".", None
        return mark, Fault(self.cells.index_of(survey.ambiguous) or 0, _AMBIGUOUS_MARK)

    def dates(self) -> Reading:
        order, doubt = self._date_order()
        survey = DateSurvey(self.sample)
        form = self.stored.get("form") or survey.form()
        notation = DateNotation(form, order or "dmy", survey.pattern(order or "dmy"))
        assumptions, end = [], self.stored.get("last_year", LAST_YEAR)
        if order is not None and not self.options.dates:
            assumptions.append(Assumption("date_order", f"Read dates {ORDERS[order]} in"))
        if "%y" in notation.pattern and not self.stored:
            found = last_year(self.cells.drop_nulls().unique(), notation.order)
            end, years = found or (end, range(0))
            span = " to ".join(map(str, sorted({*years[:1], *years[-1:]})))
            assumptions.append(Assumption("century", f"Read two-digit years as {span} in"))
        notation = replace(notation, last_year=int(end))
        cells = self.cells
        if form in ("time", "duration") and self._in_minutes():
            notation = replace(notation, form="duration", minutes=True)
            assumptions.append(_MINUTES)
            cells = cells.str.replace(_UNPADDED, "${1}:0${2}") if self._omits_zeros() else cells
        parsed = parse(cells, notation)
        if parsed.numbers.bounds is not None:
            assumptions.append(_YEAR_ALONE)
        parsed = replace(parsed, fault=doubt or parsed.fault)
        return Reading("date", notation, parsed, order, tuple(assumptions))

    def _in_minutes(self) -> bool:
        """Whether 47:10 is minutes and seconds, as it is beside 1:02:33 or 3:28.32."""
        if self.stored:
            return bool(self.stored.get("minutes"))
        if self.cells.str.contains("^[0-9]+:[0-9]{2}[.,][0-9]+$").any():
            return True
        short, long = (
            self.cells.str.extract(rf"^([0-9]+){rest}$").drop_nulls().cast(pl.Float64).to_numpy()
            for rest in (":[0-9]{2}", ":[0-9]{2}:[0-9.,]+")
        )
        return bool(len(short) and len(long) and np.median(short) > 2 * np.median(long) + 1)

    def _omits_zeros(self) -> bool:
        """Whether 4:6.2 is 4:06.2, as a habit and not a slip. About a sixth of times have under ten
        seconds, where most ratios such as 1:2.5 are small."""
        short, padded = (
            self.cells.str.contains(form).sum() for form in (_UNPADDED, "^[0-9]+:0[0-9]")
        )
        return bool(self.stored) or max(1, padded) < short < self.cells.count() / 3

    def _date_order(self) -> tuple[str | None, Fault | None]:
        days = self.cells.str.extract(_DAY_AND_MONTH, 0)
        if not days.count():
            return self.options.dates, None
        survey = DateSurvey(days.drop_nulls().unique(maintain_order=True))
        order = (
            self.options.dates or survey.order or self.conventions.choice(self.position, "dates")
        )
        if order or not survey.ambiguous:
            return order, None
        if "." in survey.ambiguous:
            return "dmy", None  # nobody writes the month first with points
        return None, Fault(days.index_of(survey.ambiguous) or 0, _AMBIGUOUS_ORDER)


def _mistyped_mark(parsed: Parsed, cells: pl.Series, grouped: pl.Series) -> Fault | None:
    """A 20,053 among 19.8 and 20.3 is more likely a typo than twenty thousand."""
    if not cells.filter(grouped).str.contains(_LONE_GROUP).all():
        return None
    sizes = np.abs(parsed.numbers.values)
    marked = grouped.fill_null(False).to_numpy() & np.isfinite(sizes)
    others = sizes[~marked & np.isfinite(sizes)]
    if not 0 < marked.sum() < len(others) or all_whole(others):
        return None
    far_above = 10 * others.max() < sizes[marked].min() < 2000 * others.max()
    return first_fault(marked, _AMBIGUOUS_MARK) if far_above else None


def _bare_fraction(parsed: Parsed, cells: pl.Series) -> Fault | None:
    """Among percentages, a 0.3 with no sign could be 0.3% or 30%."""
    sizes = np.abs(parsed.numbers.values)
    bare = ~cells.str.contains("%").fill_null(True).to_numpy() & (sizes > 0)
    return first_fault(bare, _AMBIGUOUS_PERCENT) if (sizes[bare] < 1).all() else None
