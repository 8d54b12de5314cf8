"""What mixtura has to tell its user, as data: a notice, a reason for leaving out, an input error.

A finding never spells an option. Each front has a `Voice` that does: a keyword in Python, a flag on
the command line, a field on a web page.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Option:
    """An option, by its Python keyword; perhaps with a value to give it, for one column or all."""

    name: str
    value: str | int | float | None = None
    column: str | None = None


type Voice = Callable[[Option], str]
type Part = str | Option

_OF_READ_TABLE = {
    "sheet",
    "separator",
    "decimal",
    "dates",
    "header",
    "header_row",
    "encoding",
    "catalog",
    "transpose",
    "missing",
}


def keyword(option: Option) -> str:
    """Spell an option as a Python keyword. Estimators take no reading options, so those are shown
    inside a call to `read_table`."""
    value = option.value if option.column is None else {option.column: option.value}
    given = f"{option.name}={'...' if option.value is None else repr(value)}"
    if option.name in _OF_READ_TABLE:
        return f"read_table({given})"
    return option.name if option.value is None else given


@dataclass(frozen=True)
class Finding:
    """Code goes by `kind`, `column`, `line` and `others`; the `parts` are for people."""

    kind: str
    parts: tuple[Part, ...]
    column: str | None = None
    line: int | None = None
    #: Further columns that it concerns.
    others: tuple[str, ...] = ()

    @classmethod
    def of(cls, kind: str, *parts: Part, **place: Any) -> Self:
        return cls(kind, parts, **place)

    @property
    def options(self) -> list[Option]:
        """The options that the text mentions."""
        return [part for part in self.parts if isinstance(part, Option)]

    def worded(self, voice: Voice = keyword) -> str:
        return "".join(part if isinstance(part, str) else voice(part) for part in self.parts)

    def record(self) -> dict[str, Any]:
        """Plain data, for JSON."""
        return asdict(self)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        parts = tuple(part if isinstance(part, str) else Option(**part) for part in record["parts"])
        others = tuple(map(str, record["others"]))
        return cls(str(record["kind"]), parts, record["column"], record["line"], others)


def sentences(findings: Iterable[Finding], voice: Voice = keyword) -> list[str]:
    return [finding.worded(voice) for finding in findings]


def reasons(left_out: Mapping[str, Finding], voice: Voice = keyword) -> dict[str, str]:
    return {name: finding.worded(voice) for name, finding in left_out.items()}
