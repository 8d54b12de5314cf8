"""Ways in which some columns determine another. Screening looks for them, and imputation keeps to
them. Each is learnt from rows, so a model need store only which columns take part."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mixtura.arrays import Bools, Floats, Ints, distinct_rows
from mixtura.columns.domains import decimals_of
from mixtura.columns.plain_cells import (
    SCREENED_ROWS,
    as_values,
    plain_cells,
    sample_of,
    values_at,
)
from mixtura.families.numeric import exact_values, few_whole_values
from mixtura.findings import Finding
from mixtura.table import Numbers, Table

#: An exact relation leaves no more of a column's spread than this to rounding.
_ROUNDING = 0.03
#: The share of rows that may break a relation, as slips of the hand do.
SLIPS = 0.01


class Deduction(NamedTuple):
    name: str
    rows: Ints
    values: NDArray[Any]
    #: The ends, (2, cells), of what the other cells' rounding leaves open, if anything.
    limits: Floats | None = None


class Hint(NamedTuple):
    """What is known of some missing cells: they hold one of some levels, or lie in a span."""

    name: str
    rows: Ints
    levels: Sequence[str] = ()
    span: tuple[float, float] | None = None


class Guesses(NamedTuple):
    """A filled table, in which the guessed cells may still change."""

    table: Table
    #: For a column, the cells that were guessed, (n,); and those of them that are numbers.
    guessed: Callable[[str], Bools]
    free: Callable[[str], Bools]
    #: For some rows of a column, the nearest values that it can hold.
    allowed: Callable[[str, Ints, Floats], Floats]


@dataclass(frozen=True)
class Dependency(ABC):
    #: The column that follows from the others comes first.
    names: Sequence[str]
    #: The kinds of reason for leaving out that it stands for.
    kinds: ClassVar[tuple[str, ...]] = ()

    @classmethod
    @abstractmethod
    def learn(cls, table: Table, names: Sequence[str]) -> Self | None:
        """None if it does not hold in these rows."""

    def deduce(self, table: Table) -> Iterator[Deduction]:
        """The missing cells that the table's other cells settle."""
        return iter(())

    def reconcile(self, guesses: Guesses) -> Iterator[Deduction]:
        """New values for the guesses that break it."""
        return iter(())

    def hints(self, table: Table) -> Iterator[Hint]:
        return iter(())

    def record(self) -> dict[str, Any]:
        return {"kind": self.kinds[0]} | asdict(self)


@dataclass(frozen=True)
class Constant(Dependency):
    value: Any
    kinds = ("constant",)

    @classmethod
    def learn(cls, table: Table, names: Sequence[str]) -> Self | None:
        """Where most cells are blank, a blank means something else."""
        cells = plain_cells(table, names[0])
        values = values_at(cells, np.flatnonzero(~cells.incomplete))
        sound = len(values) > table.n_rows / 2 and (values == values[0]).all()
        return cls(names, values[:1].tolist()[0]) if sound else None

    def deduce(self, table: Table) -> Iterator[Deduction]:
        rows = np.flatnonzero(plain_cells(table, self.names[0]).missing)
        yield Deduction(self.names[0], rows, as_values(self.value).repeat(len(rows)))


def _rounding(cells: Numbers, values: Floats) -> Floats:
    """How far each of some `values` of a column may be from the number that it was rounded from."""
    written = exact_values(cells)
    if (decimals := decimals_of(written)) is None:
        # Single precision, unless that would swallow the spread of a column far from zero.
        return (
            np.minimum(1e-7 * np.abs(values), 1e-5 * written.std()) + 1e-14 * np.abs(values).max()
        )
    steps = np.rint(written * 10**decimals).clip(-(2**62), 2**62).astype(np.int64)
    # Codes and small counts are exact. Their rounding would excuse anything.
    step = 0 if few_whole_values(cells) else np.gcd.reduce(steps - steps[0]) / 10**decimals
    return np.full(len(values), step / 2 + 1e-14 * np.abs(values).max())


def without_slips(values: Floats) -> Bools:
    """The rows of (n, d) values but the few of greatest leverage, where slips in a sum would be."""
    kept, count = np.ones(len(values), dtype=bool), int(SLIPS * len(values))
    # In rounds, because a large slip hides the smaller ones.
    for share in np.array_split(range(count), 3):
        if len(share):
            centred = values[kept] - values[kept].mean(axis=0)
            centred /= np.abs(centred).max(axis=0).clip(1e-300)
            products = centred.T @ centred
            products += (1e-12 * products.trace() + 1e-300) * np.eye(len(products))
            whitened = centred @ np.linalg.inv(np.linalg.cholesky(products)).T
            leverage = np.einsum("ij,ij->i", whitened, whitened)
            kept[np.flatnonzero(kept)[np.argsort(-leverage)[: len(share)]]] = False
    return kept


@dataclass(frozen=True)
class Linear(Dependency):
    """coefficients · (x − centre) = 0, which gives any one member from the others."""

    centre: Sequence[float]
    coefficients: Sequence[float]
    #: How far from 0 rounding takes the sum in nearly all rows; None if that was not stored.
    slack: float | None = None
    #: Each member's standard deviation, on the scale of the sum.
    spreads: Sequence[float] = ()
    kinds = ("combination",)
    #: For the first member, where there is one other and where there are several.
    wordings = ("a copy of {}, up to scale", "an exact linear combination of {}")

    @staticmethod
    def forward(values: Floats) -> Floats:
        return values

    @staticmethod
    def backward(values: Floats) -> Floats:
        return values

    @classmethod
    def learn(cls, table: Table, names: Sequence[str], spare_rows: int = 3) -> Self | None:
        """It must hold, up to rounding, in all but a few of the rows that have every member."""
        members = [table.numbers(name) for name in names]
        written = np.column_stack([cells.values for cells in members])
        # A repeated row proves nothing new, and sparse counts would agree in their zeros.
        written = distinct_rows(written[np.isfinite(cls.forward(written)).all(axis=1)])
        if len(written) < len(names) + spare_rows or not np.ptp(written, axis=0).all():
            return None
        halves = np.column_stack(list(map(_rounding, members, written.T, strict=False)))
        values = cls.forward(written)
        errors = cls.forward(written + halves) - values + 1e-14 * np.abs(values)
        holds, reach = without_slips(values), np.ones(len(values))
        scaled = (values - values[holds].mean(axis=0)) / (scales := np.ptp(values, axis=0))
        design = np.column_stack([np.ones(len(values)), scaled[:, 1:]])
        for _ in range(2):
            weights = holds / reach
            slopes = np.linalg.lstsq(design * weights[:, None], scaled[:, 0] * weights)[0]
            coefficients, residuals = np.append(-1, slopes[1:]), design @ slopes - scaled[:, 0]
            # Errors that are uniform within these limits have a standard deviation of 0.58 reach.
            reach = np.linalg.norm(errors / scales * coefficients, axis=1) + 1e-13
        holds = np.abs(residuals) <= 2.5 * reach
        if (~holds).mean() > SLIPS or np.mean((residuals / reach)[holds] ** 2) > 1:
            return None
        if not (residuals[holds].std() < _ROUNDING * scaled[holds, 0].std() and slopes[1:].all()):
            return None
        centre = values[0] - scaled[0] * scales + np.eye(len(names))[0] * slopes[0] * scales
        slack = float(np.quantile(np.abs(residuals[holds]), 1 - SLIPS)) + 1e-9
        spreads = (scaled[holds].std(axis=0) * np.abs(coefficients)).tolist()
        return cls(names, centre.tolist(), (coefficients / scales).tolist(), slack, spreads)

    def deduce(self, table: Table) -> Iterator[Deduction]:
        """Nothing, if this table's complete rows break the relation."""
        members = [table.numbers(name) for name in self.names]
        offsets = self.forward(np.column_stack([cells.values for cells in members])) - self.centre
        unknown, slack = (~np.isfinite(offsets)).sum(axis=1), self.slack or 0
        if self._is_broken(offsets[unknown == 0]):
            return
        for j, name in enumerate(self.names):
            # A small part is lost in the rounding of the large ones.
            if self.spreads and slack > self.spreads[j]:
                continue
            rows = np.flatnonzero((unknown == 1) & members[j].missing)
            rest = np.nan_to_num(offsets[rows]) @ self.coefficients
            values = self.centre[j] - rest / self.coefficients[j]
            limits = values + np.array([[-slack], [slack]]) / abs(self.coefficients[j])
            yield Deduction(name, rows, self.backward(values), self.backward(limits))

    def _is_broken(self, offsets: Floats) -> bool:
        broken = np.abs(offsets @ self.coefficients) > 3 * (self.slack or np.inf)
        return bool(broken.sum() > 1 + 5 * SLIPS * len(broken))

    def reconcile(self, guesses: Guesses) -> Iterator[Deduction]:
        """The guessed members share what is lacking, by their variances. Each in turn takes its
        share as far as its column allows, and a second pass hands back what is left."""
        values = np.column_stack([guesses.table.numbers(name).values for name in self.names])
        free = np.column_stack([guesses.free(name) for name in self.names])
        offsets = self.forward(values) - self.centre
        whole = np.isfinite(offsets).all(axis=1)
        if not self.spreads or self._is_broken(offsets[whole & ~free.any(axis=1)]):
            return
        rows, members = np.flatnonzero(whole & free.any(axis=1)), list(range(len(self.names)))
        values, offsets, weights = values[rows], offsets[rows], free[rows] * np.square(self.spreads)
        for order in (members, members[::-1], members):
            for turn, j in enumerate(order):
                moves = np.flatnonzero(weights[:, j])
                shares = weights[moves, j] / weights[moves][:, order[turn:]].sum(axis=1)
                step = offsets[moves] @ self.coefficients * shares / self.coefficients[j]
                wanted = self.backward(offsets[moves, j] - step + self.centre[j])
                values[moves, j] = guesses.allowed(self.names[j], rows[moves], wanted)
                offsets[moves, j] = self.forward(values[moves, j]) - self.centre[j]
        for name, column, moved in zip(self.names, values.T, (weights > 0).T, strict=True):
            yield Deduction(name, rows[moved], column[moved])


@dataclass(frozen=True)
class Product(Linear):
    """The same on logarithms: a product, a ratio or a power."""

    kinds = ("product",)
    wordings = ("a power of {}", "a product or ratio of {}")

    @staticmethod
    def forward(values: Floats) -> Floats:
        return np.log(np.where(values > 0, values, np.nan))

    @staticmethod
    def backward(values: Floats) -> Floats:
        return np.exp(values)


def _crossed(table: Table, names: Sequence[str]) -> tuple[NDArray[Any], NDArray[Any], Ints]:
    """The pairs of levels that two columns hold, and how often, the rarest first."""
    target, source = (table.categories(name) for name in names)
    rows = np.flatnonzero(~target.incomplete & ~source.incomplete)
    keys = source.codes[rows].astype(np.int64) * len(target.levels) + target.codes[rows]
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    order = np.argsort(counts, kind="stable")
    rows = rows[firsts[order]]
    return values_at(target, rows), values_at(source, rows), counts[order]


@dataclass(frozen=True)
class Lookup(Dependency):
    """Each level of the second column goes with one of the first: a code, or a coarser form."""

    pairs: Mapping[str, str]
    #: The rows that break it, and those whose level occurs once and so proves nothing.
    misses: int
    kinds = ("recoding", "coarser", "indicator")

    @classmethod
    def learn(cls, table: Table, names: Sequence[str]) -> Self | None:
        if level := table.amendments(names[1]).get("indicators", {}).get(names[0]):
            no, yes = ("false", "true") if table.kind(names[0]) == "category" else ("0", "1")
            pairs = dict.fromkeys(table.categories(names[1]).levels, no) | {level: yes}
            return cls(names, pairs, misses=0)
        targets, sources, counts = _crossed(table, names)
        commonest = dict(zip(sources, counts.tolist(), strict=True))
        slips = int(counts.sum()) - sum(commonest.values())
        misses = slips + list(commonest.values()).count(1)
        dependency = cls(names, dict(zip(sources, targets, strict=True)), misses)
        return dependency if slips <= 5 * SLIPS * counts.sum() else None

    @property
    def one_to_one(self) -> bool:
        return len(self.pairs) == len(set(self.pairs.values()))

    def _sources(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for source, target in self.pairs.items():
            found.setdefault(target, []).append(source)
        return found

    def deduce(self, table: Table) -> Iterator[Deduction]:
        backwards = {
            target: found[0] for target, found in self._sources().items() if len(found) == 1
        }
        for (name, other), lookup in ((self.names, self.pairs), (self.names[::-1], backwards)):
            given = table.categories(other)
            rows = np.flatnonzero(table.categories(name).missing & ~given.incomplete)
            found = np.array([lookup.get(level) for level in values_at(given, rows)], dtype=object)
            yield Deduction(name, rows[found.astype(bool)], found[found.astype(bool)])

    def hints(self, table: Table) -> Iterator[Hint]:
        sources = self._sources()
        for level, rows in _missing_by_level(table, self.names):
            yield Hint(self.names[1], rows, sources.get(level, ()))


def _missing_by_level(table: Table, names: Sequence[str]) -> Iterator[tuple[str, Ints]]:
    """The rows that lack the second column, by their level of the first."""
    target = table.categories(names[0])
    missing = np.flatnonzero(plain_cells(table, names[1]).missing & ~target.incomplete)
    for code in np.unique(target.codes[missing]).tolist():
        yield target.levels[code], missing[target.codes[missing] == code]


@dataclass(frozen=True)
class Band(Dependency):
    """The first column names the span that the second lies in."""

    levels: Sequence[str]
    #: For each cut, the last value below it and the first above.
    cuts: Sequence[Sequence[float]]
    misses: int
    kinds = ("band",)

    @classmethod
    def learn(cls, table: Table, names: Sequence[str]) -> Self | None:
        target, values = table.categories(names[0]), table.numbers(names[1]).values
        rows = np.flatnonzero(~target.incomplete & ~np.isnan(values))
        rows = rows[np.argsort(values[rows], kind="stable")]
        present, codes = np.unique(target.codes[rows], return_inverse=True)
        if len(present) < 2:
            return None
        order = np.argsort(np.bincount(codes, np.arange(len(rows))) / np.bincount(codes))
        ranks, values = np.argsort(order)[codes], values[rows]
        steps = np.flatnonzero(np.diff(values))
        if len(steps) < len(order) - 1:
            return None
        places = [
            steps[np.where(ranks <= rank, 1, -1).cumsum()[steps].argmax()]
            for rank in range(len(order) - 1)
        ]
        misses = int((np.searchsorted(places, np.arange(len(rows))) != ranks).sum())
        cuts = [values[place : place + 2].tolist() for place in places]
        dependency = cls(names, [target.levels[code] for code in present[order]], cuts, misses)
        return dependency if misses <= 5 * SLIPS * len(rows) else None

    def deduce(self, table: Table) -> Iterator[Deduction]:
        values = table.numbers(self.names[1]).values
        rows = np.flatnonzero(table.categories(self.names[0]).missing & ~np.isnan(values))
        bands = np.searchsorted(np.mean(self.cuts, axis=1), values[rows])
        yield Deduction(self.names[0], rows, np.array(self.levels, dtype=object)[bands])

    def hints(self, table: Table) -> Iterator[Hint]:
        ends = np.r_[-np.inf, np.ravel(self.cuts), np.inf].reshape(-1, 2).tolist()
        spans = dict(zip(self.levels, map(tuple, ends), strict=True))
        for level, rows in _missing_by_level(table, self.names):
            yield Hint(self.names[1], rows, span=spans.get(level))


BY_KIND: dict[str, type[Dependency]] = {
    kind: dependency
    for dependency in (Constant, Linear, Product, Lookup, Band)
    for kind in dependency.kinds
}


def find_dependencies(table: Table, left_out: Mapping[str, Finding]) -> list[Dependency]:
    """The dependencies that hold in these rows, among those for which columns were left out."""
    table, dependencies = sample_of(table, 5 * SCREENED_ROWS), list[Dependency]()
    for name, reason in left_out.items():
        finer = reason.kind == "finer"
        names = [*reason.others, name] if finer else [name, *reason.others]
        kind = Lookup if finer else BY_KIND.get(reason.kind)
        if kind and set(names) <= set(table.names) and (dependency := kind.learn(table, names)):
            dependencies.append(dependency)
    return dependencies
