"""Cells that follow from other cells: constants, totals, and codes beside their labels.

Such columns are left out of a model, so what ties them to the others is read from the rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mixtura.analysis.filling import Fill, gathered, values_at
from mixtura.arrays import Floats
from mixtura.errors import InputError
from mixtura.findings import Finding
from mixtura.table import Cells, Table

_ROWS = 20_000
#: An exact relation leaves no more of a column's spread than this to rounding.
_ROUNDING = 0.03


class Tie(Protocol):
    @property
    def names(self) -> Sequence[str]: ...

    def deduce(self, table: Table) -> Iterator[tuple[str, Fill]]: ...


def own_cells(table: Table, name: str) -> Cells:
    """A column that no family reads, as whatever it holds."""
    with suppress(InputError):
        if table.kind(name) in ("number", "date"):
            return table.numbers(name)
    return table.categories(name)


@dataclass(frozen=True)
class Constant:
    names: tuple[str, ...]
    value: np.ndarray  #: (1,)

    def deduce(self, table: Table) -> Iterator[tuple[str, Fill]]:
        rows = np.flatnonzero(own_cells(table, self.names[0]).missing)
        yield self.names[0], Fill.bare(rows, self.value.repeat(len(rows)))


@dataclass(frozen=True)
class Linear:
    """coefficients · (x − centre) = 0, which gives any one member from the others."""

    names: tuple[str, ...]
    centre: Floats
    coefficients: Floats
    #: The decimals that each member is recorded with, or None.
    decimals: tuple[int | None, ...]

    def deduce(self, table: Table) -> Iterator[tuple[str, Fill]]:
        members = [table.numbers(name) for name in self.names]
        alone = sum(each.incomplete.astype(int) for each in members) == 1
        for j, name in enumerate(self.names):
            rows = np.flatnonzero(alone & members[j].missing)
            offsets = np.column_stack([each.values[rows] for each in members]) - self.centre
            values = (
                self.centre[j] - np.nan_to_num(offsets) @ self.coefficients / self.coefficients[j]
            )
            decimals = self.decimals[j]
            yield name, Fill.bare(rows, values if decimals is None else values.round(decimals))


@dataclass(frozen=True)
class Recoding:
    """The second column's levels under other names."""

    names: tuple[str, ...]
    pairs: Mapping[str, str]

    def deduce(self, table: Table) -> Iterator[tuple[str, Fill]]:
        backwards = {theirs: ours for ours, theirs in self.pairs.items()}
        for (name, other), lookup in ((self.names, backwards), (self.names[::-1], self.pairs)):
            given = table.categories(other)
            rows = np.flatnonzero(table.categories(name).missing & ~given.incomplete)
            found = np.array([lookup.get(level) for level in values_at(given, rows)], dtype=object)
            yield name, Fill.bare(rows, found).take(found.astype(bool))


def find_ties(table: Table, left_out: Mapping[str, Finding]) -> list[Tie]:
    """The ties that hold in these rows, among those for which columns were left out."""
    table = table.take(slice(None, None, -(-table.n_rows // _ROWS)))
    finders = {"constant": _constant, "combination": _linear, "recoding": _recoding}
    ties = (
        finders[reason.kind](table, (name, *reason.others))
        for name, reason in left_out.items()
        if reason.kind in finders and {name, *reason.others} <= set(table.names)
    )
    return [tie for tie in ties if tie]


def tie_record(tie: Tie) -> dict[str, Any]:
    """Plain data, for JSON."""
    fields = {n: v.tolist() if isinstance(v, np.ndarray) else v for n, v in vars(tie).items()}
    return {"kind": type(tie).__name__} | fields


def tie_from_record(record: Mapping[str, Any]) -> Tie:
    names = tuple(map(str, record["names"]))
    match record["kind"]:
        case "Constant":
            return Constant(names, as_values(record["value"]))
        case "Linear":
            arrays = np.array([record["centre"], record["coefficients"]], dtype=float)
            decimals = tuple(each and int(each) for each in record["decimals"])
            return Linear(names, *arrays.reshape(2, len(names)), decimals)  # type: ignore[call-arg]
    return Recoding(names, dict(record["pairs"]))


def as_values(stored: list[Any]) -> np.ndarray:
    """One number or text, as a `Fill` holds it."""
    (value,) = stored
    return np.array([value], dtype=object if isinstance(value, str) else float)


def deduce(ties: Sequence[Tie], table: Table) -> dict[str, Fill]:
    usable = (tie for tie in ties if set(tie.names) <= set(table.names))
    fills = gathered([piece for tie in usable for piece in tie.deduce(table)])
    # Two ties may give the same cell.
    return {name: f.take(np.unique(f.rows, return_index=True)[1]) for name, f in fills.items()}


def _constant(table: Table, names: tuple[str, ...]) -> Constant | None:
    """Where most cells are blank, the one value is a tick mark, and a blank says "no"."""
    cells = own_cells(table, names[0])
    values = values_at(cells, np.flatnonzero(~cells.incomplete))
    sound = len(values) > table.n_rows / 2 and (values == values[0]).all()
    return Constant(names, values[:1]) if sound else None


def _linear(table: Table, names: tuple[str, ...]) -> Linear | None:
    values = np.column_stack([table.numbers(name).values for name in names])
    values = values[~np.isnan(values).any(axis=1)]
    if len(values) < len(names) + 3:
        return None
    centre = values.mean(axis=0)
    centred = values - centre
    slopes = np.linalg.lstsq(centred[:, 1:], centred[:, 0])[0]
    coefficients = np.append(-1, slopes)
    exact = (centred @ coefficients).std() < _ROUNDING * centred[:, 0].std() and slopes.all()
    return Linear(names, centre, coefficients, tuple(map(_decimals, values.T))) if exact else None


def _decimals(values: Floats) -> int | None:
    return next((d for d in range(9) if (values.round(d) == values).all()), None)


def _recoding(table: Table, names: tuple[str, ...]) -> Recoding | None:
    ours, theirs = (table.categories(name) for name in names[:2])
    rows = np.flatnonzero(~ours.incomplete & ~theirs.incomplete)
    pairs = set(zip(values_at(ours, rows), values_at(theirs, rows), strict=True))
    one_to_one = len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values()))
    return Recoding(names, dict(pairs)) if one_to_one else None
