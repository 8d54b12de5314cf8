"""What was assumed in reading a column. Columns that were read alike share one notice."""

from collections.abc import Sequence
from dataclasses import dataclass

from mixtura.findings import Finding, Option, Part
from mixtura.table.spelling import counted, quoted

MISSING_REMEDY = ("; ", Option("missing"), " changes that.")


@dataclass(frozen=True)
class Assumption:
    """The names of the columns go between the `opening` and the `ending`."""

    kind: str
    opening: str
    ending: tuple[Part, ...] = (".",)

    def about(self, names: Sequence[str]) -> Finding:
        subject = counted("column", [quoted(name) for name in names])
        parts = (f"{self.opening} {subject}", *self.ending)
        return Finding(self.kind, parts, names[0], others=tuple(names[1:]))
