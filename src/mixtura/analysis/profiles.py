"""Each cluster against the whole table, column by column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixtura.analysis.filling import completed_numbers
from mixtura.analysis.rows import Sample, ordered
from mixtura.arrays import Floats
from mixtura.families.base import share
from mixtura.table import Categories, Numbers, Table

_MOST_TRAITS = 5
#: A trait lies this many standard deviations from the other rows, and this many standard errors.
_NOTABLE, _SIGNIFICANT = 0.3, 2.5
#: A cluster's spread is notable outside these multiples of the whole table's.
_TIGHT, _LOOSE = 0.6, 1.25


class Trait(NamedTuple):
    column: str
    text: str  #: such as "high mass (5,076 vs 4,202 overall)"
    #: In the whole table's standard deviations; nominal if it is the spread that differs.
    difference: float


class Contrast(NamedTuple):
    """One column's part in the profiles."""

    heading: str
    differences: Floats  #: (K,), signed, of one quantity in every cluster
    #: (K,), of whatever best sets each cluster apart, which `phrase` puts in words.
    strengths: Floats
    phrase: Callable[[int], str]
    #: The level that the differences are of.
    level: int | None = None


@dataclass(frozen=True)
class Profiles:
    """
    Attributes
    ----------
    traits : for each cluster, its most distinctive columns; none if it is like the whole table
    differences : (K, d)
        Cluster mean less overall mean, in overall standard deviations. For a categorical column,
        Cohen's h of the level whose share varies most.
    headings : (d,) each column's name, with that level
    levels : for each categorical column, that level's place
    """

    traits: list[list[Trait]]
    differences: Floats
    headings: list[str]
    levels: dict[str, int]


def profile(sample: Sample, names: Sequence[str]) -> Profiles:
    rows = _Rows(sample.reading.table, sample.memberships, sample.bulk)
    numbers, contrasts = completed_numbers(sample.reading), []
    for variable in ordered(sample.reading, names):
        name, cells = variable.column.name, variable.cells
        if sketch := variable.sketch():
            contrasts.append(rows.sketched(name, variable.column.features(cells), sketch))
        elif isinstance(cells, Numbers):
            contrasts.append(rows.numeric(name, np.where(cells.missing, np.nan, numbers[name])))
        else:
            contrasts.append(rows.categorical(name, cells))
    strengths = np.column_stack([each.strengths for each in contrasts])
    # A large cluster pulls the whole table towards itself, so judge it against the other rows.
    rest = (1 - rows.memberships.sum(axis=0)).clip(min=0)
    errors = np.sqrt(rest / sample.posterior.sum(axis=0).clip(min=1))
    bars = np.where(rest > 1e-9, (_SIGNIFICANT * errors).clip(_NOTABLE * rest, 1), np.inf)
    traits = [
        [
            Trait(names[j], contrasts[j].phrase(k), float(own[j]))
            for j in np.argsort(-np.abs(own), kind="stable")[:_MOST_TRAITS]
            if abs(own[j]) >= bar
        ]
        for k, (own, bar) in enumerate(zip(strengths, bars, strict=True))
    ]
    differences = np.column_stack([each.differences for each in contrasts])
    levels = {n: c.level for n, c in zip(names, contrasts, strict=True) if c.level is not None}
    return Profiles(traits, differences, [each.heading for each in contrasts], levels)


def moments(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Means and standard deviations, (G, m), of (n, m) values under (n, G) weights, without NaN.

    A group that has no values gets NaN.
    """
    seen = ~np.isnan(values)
    origin = np.ma.median(np.ma.array(values, mask=~seen), axis=0).filled(0)
    offsets, totals = np.where(seen, values - origin, 0), weights.T @ seen
    first, second = (share(weights.T @ power, totals, np.nan) for power in (offsets, offsets**2))
    return origin + first, np.sqrt(np.maximum(second - first**2, 0))


@dataclass(frozen=True)
class _Rows:
    table: Table
    memberships: Floats
    bulk: Floats

    def _compared(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Means and spreads, the whole table's last, and the clusters' standardised differences."""
        means, spreads = moments(values, np.column_stack([self.memberships, self.bulk]))
        return means, spreads, np.nan_to_num(share(means[:-1] - means[-1], spreads[-1], 0))

    def numeric(self, name: str, values: Floats) -> Contrast:
        means, spreads, differences = (each[:, 0] for each in self._compared(values[:, None]))
        ratios = np.nan_to_num(share(spreads[:-1], spreads[-1], 1), nan=1)
        # A cluster in the middle of a column may still be much tighter or looser than the rest.
        central = (np.abs(differences) < _NOTABLE) & ((ratios < _TIGHT) | (ratios > _LOOSE))
        words = ("early", "late") if self.table.kind(name) == "date" else ("low", "high")

        def phrase(k: int) -> str:
            if central[k]:
                seen = ~np.isnan(values)
                weights = self.memberships[seen, k]
                ends = np.quantile(values[seen], [0.1, 0.9], weights=weights, method="inverted_cdf")
                span = " to ".join(self.table.show(name, end) for end in ends)
                return f"{'widely spread' if ratios[k] > 1 else 'middling'} {name} (mostly {span})"
            own, overall = (self.table.show(name, means[g]) for g in (k, -1))
            return f"{words[int(differences[k] > 0)]} {name} ({own} vs {overall} overall)"

        return Contrast(name, differences, np.where(central, 1.5 * _NOTABLE, differences), phrase)

    def categorical(self, name: str, cells: Categories) -> Contrast:
        seen = ~cells.incomplete
        groups = np.column_stack([self.memberships, self.bulk])[seen].T
        codes, n_levels = cells.codes[seen], len(cells.levels)
        counts = np.array([np.bincount(codes, own, n_levels) for own in groups], dtype=float)
        overall = share(counts[-1], counts[-1].sum(), 0)
        shares = share(counts[:-1], counts[:-1].sum(axis=1, keepdims=True), overall)
        effects = 2 * (np.arcsin(np.sqrt(shares.clip(0, 1))) - np.arcsin(np.sqrt(overall)))
        typical = (shares - overall).argmax(axis=1)
        # Of two levels, which vary alike, show the later: "yes", "true" or "1".
        spread = (counts[:-1].sum(axis=1) @ (shares - overall) ** 2).round(12)
        varied = len(spread) - 1 - spread[::-1].argmax()

        def phrase(k: int) -> str:
            code = typical[k]
            return (
                f"{name} = {cells.levels[code]} "
                f"({shares[k, code]:.0%} vs {overall[code]:.0%} overall)"
            )

        strengths = effects[np.arange(len(typical)), typical]
        return Contrast(
            f"{name} = {cells.levels[varied]}", effects[:, varied], strengths, phrase, int(varied)
        )

    def sketched(self, name: str, features: Floats, sketch: Sequence[str]) -> Contrast:
        """The size of the difference over all features, signed along the clusters' main axis."""
        differences = self._compared(features)[2]
        axis = np.linalg.svd(differences, full_matrices=False)[2][0]
        signs = np.where(differences @ axis * (axis.sum() or 1) < 0, -1, 1)
        sizes = signs * np.sqrt((differences**2).mean(axis=1))
        return Contrast(name, sizes, sizes, lambda k: f"{name} {sketch[k]}")
