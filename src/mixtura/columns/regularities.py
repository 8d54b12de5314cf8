"""What every row of a table keeps, though it makes no column redundant: an order between columns,
and a value that never changes within a subject. Fills keep them too."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.columns.dependencies import BY_KIND, Deduction, Dependency, Guesses
from mixtura.columns.plain_cells import cell_keys, plain_cells, values_at
from mixtura.table import Numbers, Table

#: The rows, or pairs of rows, that would break a relation if it were chance. So many never all
#: keep it by luck, even among thousands of pairs of columns.
_FEWEST_TESTS = 15
#: Among more columns than this, as in a spectrum, orders are many and mean nothing.
_MOST_ORDERED = 60
#: A column that the model uses may name subjects if it has more levels than this.
_MANY_LEVELS = 12


@dataclass(frozen=True)
class Order(Dependency):
    """In each pair, the first column never exceeds the second. `names` rise."""

    pairs: Sequence[Sequence[str]]
    kinds = ("order",)

    @classmethod
    def learn(cls, table: Table, names: Sequence[str]) -> Self | None:
        """The pairs among these columns of numbers, or of dates."""
        values = {name: table.numbers(name).values for name in names[:_MOST_ORDERED]}
        ranked = {name: np.sort(column[~np.isnan(column)]) for name, column in values.items()}
        names = sorted((n for n in values if len(ranked[n])), key=lambda n: ranked[n].mean())

        def holds(low: str, high: str) -> bool:
            if (values[low][:50] > values[high][:50]).any() or (values[low] > values[high]).any():
                return False
            by_chance = ranked[high].searchsorted(ranked[low]).mean() / len(ranked[high])
            return bool(by_chance * np.isfinite(values[low] + values[high]).sum() >= _FEWEST_TESTS)

        pairs = [(a, b) for j, b in enumerate(names) for a in names[:j] if holds(a, b)]
        involved = {*pair for pair in pairs}
        return cls([name for name in names if name in involved], pairs) if pairs else None

    def reconcile(self, guesses: Guesses) -> Iterator[Deduction]:
        """A guess on the wrong side is mirrored to the right one. Where both are guesses, the later
        gives way."""
        values = {name: guesses.table.numbers(name).values for name in self.names}
        known = {name: np.where(guesses.free(name), np.nan, values[name]) for name in self.names}
        pairs = [(low, high) for low, high in self.pairs if not (known[low] > known[high]).any()]
        endless = np.full(guesses.table.n_rows, np.inf)
        for name in self.names:
            least = np.fmax.reduce([-endless, *(values[a] for a, b in pairs if b == name)])
            most = np.fmin.reduce([endless, *(known[b] for a, b in pairs if a == name)])
            nearest = values[name].clip(least, most)
            rows = np.flatnonzero(guesses.free(name) & (nearest != values[name]))
            mirrored = guesses.allowed(name, rows, (2 * nearest - values[name])[rows])
            values[name] = values[name].copy()
            values[name][rows] = mirrored.clip(least[rows], most[rows])
            yield Deduction(name, rows, values[name][rows])


@dataclass(frozen=True)
class WithinSubject(Dependency):
    """The first column is the same in all rows that share the second. No subject's value is kept:
    it comes from the table that is being filled."""

    kinds = ("subject",)

    @classmethod
    def learn(cls, table: Table, names: Sequence[str]) -> Self | None:
        keys, donors = cell_keys(table, names[0]), _donors(table, names)
        if donors is None:
            return None
        repeats = keys[(donors >= 0) & (donors != np.arange(len(keys))) & ~np.isnan(keys)]
        counts = np.unique(repeats, return_counts=True)[1]
        return cls(names) if len(repeats) - counts.max(initial=0) >= _FEWEST_TESTS else None

    def deduce(self, table: Table) -> Iterator[Deduction]:
        cells = plain_cells(table, self.names[0])
        if (donors := _donors(table, self.names)) is not None:
            rows = np.flatnonzero(cells.missing & (donors >= 0))
            yield Deduction(self.names[0], rows, values_at(cells, donors[rows]))

    def reconcile(self, guesses: Guesses) -> Iterator[Deduction]:
        """A subject with no known value gets its first row's guess in all."""
        name, free = self.names[0], guesses.guessed(self.names[0])
        subjects = cell_keys(guesses.table, self.names[1])
        if _first_rows(subjects, cell_keys(guesses.table, name), ~free) is not None:
            rows = np.flatnonzero(free & ~np.isnan(subjects) & ~guesses.guessed(self.names[1]))
            _, firsts, which = np.unique(subjects[rows], return_index=True, return_inverse=True)
            yield Deduction(
                name, rows, values_at(plain_cells(guesses.table, name), rows[firsts][which])
            )


def _donors(table: Table, names: Sequence[str]) -> Ints | None:
    keys = cell_keys(table, names[0])
    return _first_rows(cell_keys(table, names[1]), keys, np.ones(len(keys), dtype=bool))


def _first_rows(subjects: Floats, keys: Floats, among: Bools) -> Ints | None:
    """For each row, the first of its subject's that has a key, or −1. None if any two disagree."""
    rows = np.flatnonzero(among & ~np.isnan(subjects + keys))
    distinct, firsts = np.unique(subjects[rows], return_index=True)
    if not len(rows):
        return np.full(len(keys), -1)
    places = distinct.searchsorted(subjects).clip(max=len(distinct) - 1)
    donors = np.where(distinct[places] == subjects, rows[firsts][places], -1)
    return donors if (keys[rows] == keys[donors[rows]]).all() else None


def find_regularities(table: Table, used: Sequence[str]) -> list[Dependency]:
    """Those of the `used` columns. Any column that is left out may name the subjects."""
    found: list[Dependency | None] = []
    for subject in table.names:
        if subject not in used or (
            table.kind(subject) == "text" and len(table.categories(subject).levels) > _MANY_LEVELS
        ):
            keys = cell_keys(table, subject)
            n_subjects = len(np.unique(keys[~np.isnan(keys)]))
            if _MANY_LEVELS < n_subjects <= np.isfinite(keys).sum() - _FEWEST_TESTS:
                found += [WithinSubject.learn(table, [n, subject]) for n in used if n != subject]
    for kind in ("number", "date"):
        numeric = (n for n in used if isinstance(plain_cells(table, n), Numbers))
        found.append(Order.learn(table, [n for n in numeric if table.kind(n) == kind]))
    return [dependency for dependency in found if dependency]


def dependency_from_record(record: Mapping[str, Any]) -> Dependency:
    kinds = BY_KIND | {kind.kinds[0]: kind for kind in (Order, WithinSubject)}
    return kinds[record["kind"]](**{key: value for key, value in record.items() if key != "kind"})
