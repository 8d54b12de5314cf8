"""Each cluster against the whole table, column by column.

A sample shows which columns are worth naming. The figures in the phrases are those of all rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np

from mixtura.analysis.census import Census
from mixtura.analysis.notation import base_text, number_format, share_text
from mixtura.analysis.rows import Sample, effective_sizes, ordered
from mixtura.arrays import Bools, Floats, Ints
from mixtura.families.base import share
from mixtura.families.multinomial import Multinomial
from mixtura.families.regression.columns import Regression
from mixtura.table import Categories, Numbers, Table

_MOST_TRAITS, _TYPICAL_ROWS = 5, 3
#: So many traits stand for a cluster wherever it is described, and must tell it from the others.
LEADING_TRAITS = 3
#: Two traits say the same if they are this correlated within the clusters, or, being levels, nearly
#: always go together.
_ECHO, _TWIN = 0.7, 0.95
#: A cluster with more than this share is most of the table, so it is set against the other rows.
_DOMINANT = 0.7
#: A cluster that answers this much less often than another shows nothing of its own in a column.
_UNASKED = 0.05
#: A trait lies this many standard deviations from the other rows, and this many standard errors.
_NOTABLE, _SIGNIFICANT = 0.3, 2.5
#: A cluster's spread is notable outside these multiples of the whole table's.
_TIGHT, _LOOSE = 0.6, 1.25


class Trait(NamedTuple):
    column: str
    text: str  #: such as "high mass (5,076 vs 4,202 overall)"
    #: In the whole table's standard deviations; nominal if it is the spread that differs.
    difference: float

    @property
    def gist(self) -> str:
        """The words without their figures."""
        return self.text.rpartition(" (")[0] or self.text


class Contrast(NamedTuple):
    """One column's part in the profiles."""

    heading: str
    differences: Floats  #: (K,), signed, of one quantity in every cluster
    #: (K,), of whatever best sets each cluster apart, which `phrase` puts in words.
    strengths: Floats
    phrase: Callable[[int], str]
    #: For a cluster, the quantity that the phrase is of in each row, (n,); NaN where missing.
    values: Callable[[int], Floats]
    #: (n,) how unlike its own cluster each row is; about 1 on average.
    oddness: Floats
    #: How far one cluster is from another, on the scale of `differences`, and that in words.
    against: Callable[[int, int], tuple[float, str]]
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
    typical_rows : for each cluster, the few rows nearest to its middle, from 0
    """

    traits: list[list[Trait]]
    differences: Floats
    headings: list[str]
    levels: dict[str, int]
    typical_rows: list[list[int]]


def profile(table: Table, sample: Sample, census: Census, names: Sequence[str]) -> Profiles:
    labels = census.labels[sample.rows]
    assigned = np.eye(census.n_clusters)[labels]
    rows = _Rows(census, sample.rows, assigned * sample.weights[:, None], sample.bulk, labels)
    contrasts, variables = [], ordered(sample.reading, names)
    for name, variable in variables.items():
        cells = variable.cells
        if sketch := variable.sketch():
            contrasts.append(rows.sketched(name, variable.column.features(cells), sketch))
        elif isinstance(cells, Numbers):
            contrasts.append(rows.numeric(table, name))
        else:
            contrasts.append(rows.categorical(name, cells, variable.column.n_steps))
    strengths = np.column_stack([contrast.strengths for contrast in contrasts])
    # A large cluster pulls the whole table towards itself, so judge it against the other rows.
    rest = (1 - rows.memberships.sum(axis=0)).clip(min=0)
    sizes = effective_sizes(assigned, sample.weights, sample.squares)
    errors = np.sqrt(rest / sizes.clip(min=1))
    bars = np.where(rest > 1e-9, (_SIGNIFICANT * errors).clip(_NOTABLE * rest, 1), np.inf)
    # A course in the middle of the others is still worth telling, and so are a cluster's terms.
    always_told = (isinstance(v.column, Regression | Multinomial) for v in variables.values())
    fallbacks = sorted(
        compress(range(len(names)), always_told), key=lambda j: -np.ptp(strengths[:, j])
    )
    traits = []
    for k, bar in enumerate(bars):
        chosen = _telling(rows, contrasts, k, strengths[k], bar) or fallbacks[:1]
        traits.append(
            [Trait(names[j], contrasts[j].phrase(k), float(strengths[k, j])) for j in chosen]
        )
    _tell_apart(traits, contrasts, names, np.unique(labels).tolist())
    differences = np.column_stack([contrast.differences for contrast in contrasts])
    levels = {n: c.level for n, c in zip(names, contrasts, strict=True) if c.level is not None}
    oddness = np.abs(strengths).max(axis=0) @ np.array([contrast.oddness for contrast in contrasts])
    unsupported = np.zeros(len(oddness), dtype=bool)
    for rejected in sample.reading.rejected.values():
        unsupported[rejected] = True
    order = np.lexsort((oddness, sample.posterior.max(axis=1) < 0.9, unsupported))
    members = (order[labels[order] == k] for k in range(len(traits)))
    typical = [sample.rows[ranked[:_TYPICAL_ROWS]].tolist() for ranked in members]
    headings = [contrast.heading for contrast in contrasts]
    return Profiles(traits, differences, headings, levels, typical)


def _telling(
    rows: _Rows, contrasts: Sequence[Contrast], k: int, strengths: Floats, bar: float
) -> list[int]:
    """The strongest columns, without those that repeat a stronger one."""
    chosen: list[int] = []
    for j in np.argsort(-np.abs(strengths), kind="stable")[: 4 * _MOST_TRAITS].tolist():
        if abs(strengths[j]) < bar or len(chosen) == _MOST_TRAITS:
            break
        if not any(rows.echoes(contrasts[j], contrasts[m], k) for m in chosen):
            chosen.append(j)
    return chosen


def _tell_apart(
    traits: list[list[Trait]], contrasts: Sequence[Contrast], names: Sequence[str], held: list[int]
) -> None:
    """Two clusters that would read alike each get the column in which they differ most.

    `held` are the clusters that have rows.
    """

    def gist(k: int) -> set[str]:
        return {trait.gist for trait in traits[k][:LEADING_TRAITS]}

    for k, m in combinations(held[:50], 2):
        if gist(k) == gist(m):
            j = max(range(len(names)), key=lambda j: abs(contrasts[j].against(k, m)[0]))
            for one, other in ((k, m), (m, k)):
                difference, text = contrasts[j].against(one, other)
                if not difference:
                    continue
                rest = [trait for trait in traits[one] if trait.column != names[j]]
                rest.insert(1, Trait(names[j], text, difference))
                traits[one] = rest[:_MOST_TRAITS]


def _answered(totals: Floats, weights: Floats) -> Floats:
    """The groups' weights on each column's cells, (G, m); zero where a group was hardly asked."""
    rates = share(totals, weights.sum(axis=0)[:, None], 0)
    return totals * (rates > _UNASKED * rates.max(axis=0))


def moments(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Means and standard deviations, (G, m), of (n, m) values under (n, G) weights, without NaN.

    A group that has next to no values gets NaN.
    """
    seen = ~np.isnan(values)
    middles = (seen.sum(axis=0) // 2).clip(max=len(values) - 1), np.arange(values.shape[1])
    origin = np.nan_to_num(np.sort(values, axis=0)[middles])
    offsets, totals = np.where(seen, values - origin, 0), _answered(weights.T @ seen, weights)
    first, second = (share(weights.T @ power, totals, np.nan) for power in (offsets, offsets**2))
    return origin + first, np.sqrt(np.maximum(second - first**2, 0))


def _apart(show: Callable[[float], str], one: float, other: float) -> str:
    """Two values, with enough digits to differ."""
    formats = (show, *(f"{{:,.{digits}g}}".format for digits in range(5, 18)))
    spell = next((spell for spell in formats if spell(one) != spell(other)), show)
    return f"{spell(one)} vs {spell(other)}"


def _percents(one: float, other: float) -> str:
    if share_text(one) == share_text(other):
        return f"{one:.1%} vs {other:.1%}"
    return f"{share_text(one)} vs {share_text(other)}"


def _cohens_h(shares: Floats, others: Floats) -> Floats:
    return 2 * (np.arcsin(np.sqrt(shares.clip(0, 1))) - np.arcsin(np.sqrt(others.clip(0, 1))))


class _Answers:
    """What may be said of a cell: its level, or on a graded scale, also a run from either end."""

    def __init__(self, levels: Sequence[str], n_steps: int) -> None:
        self.levels, last = levels, n_steps - 1
        runs = [span for i in range(1, last) for span in ((0, i), (i, last))]
        self.spans = np.array([*((i, i) for i in range(len(levels))), *runs])

    def shares(self, of_levels: Floats) -> Floats:
        low, high = self.spans.T
        below = of_levels.cumsum(axis=-1)
        return below[..., high] - below[..., low] + of_levels[..., low]

    def holds(self, answer: int, codes: Ints) -> Bools:
        return (self.spans[answer, 0] <= codes) & (codes <= self.spans[answer, 1])

    def text(self, answer: int) -> str:
        return " to ".join(dict.fromkeys(self.levels[end] for end in self.spans[answer]))


@dataclass(frozen=True)
class _Rows:
    """The sample's rows, with a method that builds the `Contrast` of each kind of column."""

    census: Census
    places: Ints  #: of the sample's rows in the table
    memberships: Floats
    bulk: Floats
    labels: Ints

    def _compared(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Means and spreads, the whole table's last, and the clusters' standardised differences."""
        means, spreads = moments(values, np.column_stack([self.memberships, self.bulk]))
        return means, spreads, np.nan_to_num(share(means[:-1] - means[-1], spreads[-1], 0))

    def _baseline(self, name: str, k: int) -> tuple[Floats, str]:
        """The means or shares that cluster k is set against, and the words that follow them."""
        totals, sizes = self.census.totals(name), self.census.sizes
        base = base_text(totals.bases[k] / sizes[k])
        sums, bases = (np.delete(part, k, axis=0).sum(axis=0) for part in totals)
        if sizes[k] > _DOMINANT * sizes.sum() and bases > 0:
            return sums / bases, f"elsewhere{base}"
        return totals.means[-1], f"overall{base}"

    def echoes(self, one: Contrast, other: Contrast, k: int) -> bool:
        """Whether the two go together: overall and, unless both are levels, within clusters."""
        pair = one.values(k), other.values(k)

        def correlation(groups: Ints) -> float:
            x, y = (self._centred(values, groups) for values in pair)
            norm = np.sqrt((self.bulk @ x**2) * (self.bulk @ y**2))
            return abs(float(share(self.bulk @ (x * y), norm, 0)))

        overall = correlation(np.zeros_like(self.labels))
        if one.level is not None and other.level is not None:
            return overall > _TWIN
        return overall > _ECHO and correlation(self.labels) > _ECHO

    def _centred(self, values: Floats, groups: Ints) -> Floats:
        """Less the mean of each row's group; 0 in a hole."""
        weights = self.bulk * ~np.isnan(values)
        sums = np.bincount(groups, weights * np.nan_to_num(values)).astype(float)
        totals = np.bincount(groups, weights).astype(float)
        return np.nan_to_num(values - share(sums, totals, 0)[groups])

    def numeric(self, table: Table, name: str) -> Contrast:
        census = self.census
        values = census.numbers(name)[self.places]
        means, spreads, differences = (array[:, 0] for array in self._compared(values[:, None]))
        ratios = np.nan_to_num(share(spreads[:-1], spreads[-1], 1), nan=1)
        # A cluster in the middle of a column may still be much tighter or looser than the rest.
        rest = (1 - self.memberships.sum(axis=0)).clip(min=0)
        central = (np.abs(differences) < _NOTABLE * rest) & ((ratios < _TIGHT) | (ratios > _LOOSE))
        dated, writer = table.kind(name) == "date", cache(lambda: number_format(table, name))
        words = ("early", "late") if dated else ("low", "high")
        relative = ("earlier", "later") if dated else ("lower", "higher")

        def phrase(k: int) -> str:
            show, mean = writer(), census.totals(name).means[k, 0]
            if central[k]:
                rows = (census.labels == k) & census.known(name)
                cells, weights = census.numbers(name)[rows], census.weights[rows]
                ends = np.quantile(cells, [0.1, 0.9], weights=weights, method="inverted_cdf")
                word = "widely spread" if ratios[k] > 1 else "middling"
                return f"{word} {name} (mostly {' to '.join(map(show, ends))})"
            (other,), where = self._baseline(name, k)
            return f"{words[int(mean > other)]} {name} ({_apart(show, mean, other)} {where})"

        def against(k: int, m: int) -> tuple[float, str]:
            if np.isnan(means[[k, m]]).any():
                return 0, ""
            one, other = census.totals(name).means[[k, m], 0]
            word, figures = relative[int(one > other)], _apart(writer(), one, other)
            gap = float(differences[k] - differences[m])
            return gap, f"{word} {name} than a cluster much like it ({figures})"

        scores = share(values - means[self.labels], np.nan_to_num(spreads[self.labels]), 0) ** 2
        oddness = np.where(np.isnan(values), 2, scores)
        strengths = np.where(central, 1.5 * _NOTABLE, differences)
        return Contrast(name, differences, strengths, phrase, lambda k: values, oddness, against)

    def categorical(self, name: str, cells: Categories, n_steps: int) -> Contrast:
        totals, seen = self.census.totals(name), ~cells.incomplete
        known, overall = self.census.known(name)[self.places], np.nan_to_num(totals.means[-1])
        # Rows to which the question did not apply are in the base, and at no level.
        answered = _answered(totals.bases[:, None], self.census.sizes[None])
        shares = share(totals.sums, answered, overall)
        # Of two levels, show the later: "yes", "true" or "1".
        spread = (share(totals.bases, totals.bases.sum(), 0) @ (shares - overall) ** 2).round(12)
        given_at_all = np.flatnonzero(overall)
        varied = given_at_all[-1] if len(given_at_all) == 2 else spread.argmax()

        answers = _Answers(cells.levels, n_steps)
        given, usual = answers.shares(shares), answers.shares(overall)
        typical, gaps = (given - usual).argmax(axis=1), _cohens_h(given, usual)

        def values(k: int) -> Floats:
            return np.where(known, seen & answers.holds(typical[k], cells.codes), np.nan)

        def phrase(k: int) -> str:
            one, (others, where) = typical[k], self._baseline(name, k)
            figures = _percents(given[k, one], answers.shares(others)[one])
            return f"{name} = {answers.text(one)} ({figures} {where})"

        def against(k: int, m: int) -> tuple[float, str]:
            if not answered[[k, m]].all():
                return 0, ""
            one = int((given[k] - given[m]).argmax())
            figures = _percents(given[k, one], given[m, one])
            text = f"{name} = {answers.text(one)} more than in a cluster much like it ({figures})"
            return float(gaps[k, one] - gaps[m, one]), text

        oddness, clusters = np.full(len(seen), 2.0), self.labels[seen]
        oddness[seen] = 2 * (shares.max(axis=1)[clusters] - shares[clusters, cells.codes[seen]])
        strengths = gaps[np.arange(len(typical)), typical].clip(min=0)
        heading = f"{name} = {cells.levels[varied]}"
        effects = _cohens_h(shares[:, varied], overall[varied])
        return Contrast(heading, effects, strengths, phrase, values, oddness, against, int(varied))

    def sketched(self, name: str, features: Floats, sketch: Sequence[str]) -> Contrast:
        """The size of the difference over all features, signed along the clusters' main axis."""
        means, spreads, differences = self._compared(features)
        axis = np.linalg.svd(differences, full_matrices=False)[2][0]
        signs = np.where(differences @ axis * (axis.sum() or 1) < 0, -1, 1)
        sizes = signs * np.sqrt((differences**2).mean(axis=1))
        scores = share(features - means[self.labels], np.nan_to_num(spreads[-1]), 0) ** 2

        def phrase(k: int) -> str:
            return f"{name} {sketch[k]}"

        def against(k: int, m: int) -> tuple[float, str]:
            return float(np.sqrt(((differences[k] - differences[m]) ** 2).mean())), phrase(k)

        oddness = np.nan_to_num(scores.mean(axis=1), nan=2)
        return Contrast(name, sizes, sizes, phrase, lambda k: features @ axis, oddness, against)
