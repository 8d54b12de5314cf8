"""Fit one section's mixtures, and weigh them by how well they fill cells that were held out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtri

from mixtura.arrays import Bools, Floats
from mixtura.compute.threads import thread_map
from mixtura.engine.cloud import Cloud
from mixtura.ensemble.coding import Coding
from mixtura.ensemble.section import Section
from mixtura.ensemble.stack import Conditionals, Member, Stack
from mixtura.table.cells import Cells

#: The share of the known cells that is held out at first.
_HELD_OUT = 0.1
#: In rows. Spectra want the least, and noisy columns that outnumber the rows want the most.
_RIDGES = (1e-6, 1e-3, 0.03, 0.3, 3, 10, 40, 200)
#: Single normals iterate until they fill held-out cells less than 2% better than three steps ago.
_GAIN, _STRIDE, _MOST_STRIDES = 0.02, 3, 15
#: The mixtures' components, in the order in which they join while the budget lasts; and the fewest
#: rows to a component. The counts are spread evenly in logarithms.
_COUNTS, _FEWEST_ROWS = (8, 3, 18, 5, 2, 40, 12, 26), 8
#: Iterations of the mixtures with cells held out, and then with all. More gained nothing.
_STEPS, _LAST_STEPS = 3, 2
#: Each start sees this share of the columns, which makes the mixtures err in different places.
_SEEN = 0.6
#: A column's weights borrow so many cells from all columns, and have a ridge towards equality.
_BORROWED_CELLS, _EVENNESS = 150, 0.1


def fit_section(
    codings: Sequence[Coding],
    cells: Mapping[str, Cells],
    weights: Floats,
    most_components: int,
    seed: int,
    threads: int,
) -> Section:
    section = Section(tuple(codings), (), np.empty(0))
    values, weights = (
        section.coordinates([cells[c.name] for c in codings]),
        weights / weights.mean(),
    )
    # A user's own mask, drawn from the same seed, must not coincide with this one.
    rng = np.random.default_rng((seed, len(values), 1))
    held = (rng.random((len(values), len(codings))) < _HELD_OUT)[:, section.owners]
    trial = _Trial(section, values, held & ~np.isnan(values), weights)
    skewed = np.array([coding.skewed for coding in codings])[section.owners]
    scales = [skewed & False, skewed] if skewed.any() else [skewed]
    counts: list[list[int]] = [[] for _ in scales]
    for turn, count in enumerate(np.repeat(_COUNTS, len(scales)).tolist()):
        if count <= min(
            most_components - sum(map(sum, counts)), max(2, len(values) / _FEWEST_ROWS)
        ):
            counts[-1 - turn % len(scales)].append(count)
    stacks = thread_map(
        lambda s: trial.stack(scales[s], sorted(counts[s]), (seed, s)), range(len(scales)), threads
    )
    section = trial.weighed(replace(section, stacks=tuple(stacks)))
    return section.refitted(cells, weights, _LAST_STEPS)


class _Trial:
    """The rows, (n, D), without the cells that are `held` out."""

    def __init__(self, section: Section, values: Floats, held: Bools, weights: Floats) -> None:
        self.section, self.truth, self.held, self.weights = section, values, held, weights
        self.values = np.where(held, np.nan, values)
        self.indicators = np.array([c.indicators for c in section.codings])[section.owners]
        # An indicator's error counts as that of an even yes or no.
        spreads = np.ma.masked_invalid(values).std(axis=0).filled(1)
        self.units = np.where(self.indicators, 0.5, np.maximum(spreads, 0.1))

    def stack(self, logged: Bools, counts: Sequence[int], key: tuple[int, ...]) -> Stack:
        """The two best single normals, and mixtures that start from the better."""
        singles = [Member(1, ridge) for ridge in _RIDGES]
        stack = Stack.blank(singles, self.values, logged, self.indicators)
        tile, last = stack.tile(self.values, self.weights), np.inf
        for _ in range(_MOST_STRIDES):
            for _ in range(_STRIDE):
                stack = stack.stepped(tile)
            found = stack.conditionals(tile, {})
            errors = self._errors(replace(self.section, stacks=(stack,)), [found])
            losses = sum(((part**2).sum(axis=0) for _, part in errors), np.zeros(len(singles)))
            if not losses.min() < (1 - _GAIN) * last:
                break
            last = losses.min()
        # With no cell to go by, a moderate ridge comes first.
        best, second = np.lexsort((np.abs(np.log(_RIDGES)), losses))[:2]
        d = len(logged)
        mixtures = [
            Member(count, _RIDGES[best], d * (1 if local else 0.3), local)
            for place, count in enumerate(counts)
            for local in [bool((place + key[-1]) % 2)]
        ]
        members = [singles[best], singles[second], *mixtures]
        starts = self._starts(stack, found, best, members, np.random.default_rng(key))
        stack = stack.split(members, np.array([best, second] + [best] * len(counts)))
        stack = stack.stepped(tile, np.vstack([*starts]))
        for _ in range(_STEPS):
            stack = stack.stepped(tile)
        return stack

    def _starts(
        self,
        stack: Stack,
        found: Conditionals,
        best: int,
        members: Sequence[Member],
        rng: np.random.Generator,
    ) -> Iterator[Floats]:
        """Each member's memberships, by k-means on rows that the `best` single normal has filled."""
        points, owners = (
            np.log(self.values, self.values.copy(), where=stack.logged),
            self.section.owners,
        )
        for j, law in found.laws.items():
            points[np.isnan(points[:, j]), j] = law.location[:, best]
        spreads = np.where(self.indicators, np.bincount(owners)[owners] / 4, stack.variances)
        cloud, n_columns = Cloud.of(points / np.sqrt(spreads), self.weights), owners[-1] + 1
        for member in members:
            columns = rng.permutation(n_columns)[: max(2, round(_SEEN * n_columns))]
            seen, count = cloud.along(np.flatnonzero(np.isin(owners, columns))), member.n_components
            yield np.eye(count)[:, seen.group(seen.spread_rows(count, rng))[0]]

    def _errors(
        self, section: Section, found: Sequence[Conditionals]
    ) -> Iterator[tuple[int, Floats]]:
        """For each coordinate, the members' errors in its held-out cells, (cells, members)."""
        ones = np.ones(sum(len(stack.members) for stack in section.stacks))
        for j in np.flatnonzero(self.held.any(axis=0)).tolist():
            pairs = zip(section.stacks, section.law(j, found, ones).terms(), strict=True)
            fills = np.vstack([stack.runs.sum(terms.T) for stack, terms in pairs]).T
            rows = np.isnan(self.values[:, j])
            yield j, (fills - self.truth[rows, j, None])[self.held[rows, j]] / self.units[j]

    def weighed(self, section: Section) -> Section:
        """With the weights of least squared error (Breiman's stacking, 1996), and the stretch."""
        found = [s.conditionals(s.tile(self.values, self.weights), {}) for s in section.stacks]
        count = sum(len(stack.members) for stack in section.stacks)
        products = np.zeros((len(section.codings), count, count))
        for j, errors in self._errors(section, found):
            products[section.owners[j]] += errors.T @ errors
        n_cells = np.bincount(section.owners, self.held.sum(axis=0))
        overall = products.sum(axis=0) + 1e-300 * np.eye(count)
        levels = (products.trace(axis1=1, axis2=2) + 1e-100) / (n_cells + 1e-100)
        borrowed = _BORROWED_CELLS * levels[:, None, None] * (overall / overall.trace())
        section = replace(section, weights=np.array([*map(_least_error, products + borrowed)]))
        return replace(section, stretch=self._stretch(section, found))

    def _stretch(self, section: Section, found: Sequence[Conditionals]) -> float:
        """What makes 95% intervals cover that share of the held-out numbers, as they are rounded.
        Twenty normal scores are added, for a table that has few."""
        scores = [ndtri(0.5 + np.arange(0.5, 20) / 40)]
        for j in np.flatnonzero(self.held.any(axis=0)).tolist():
            if (coding := section.codings[c := section.owners[j]]).kind == "number":
                law, posterior = section.law(j, found, section.weights[c]).leading()
                kept = np.flatnonzero(self.held[np.isnan(self.values[:, j]), j])
                truth = self.truth[self.held[:, j], j, None]
                below, above = (
                    (law[kept].cdf(truth + side * coding.step / 2) * posterior[kept]).sum(axis=1)
                    for side in (-1, 1)
                )
                scores.append(np.abs(ndtri(np.clip(0.5, below, above).clip(1e-9, 1 - 1e-9))))
        return float(np.clip(np.quantile(np.concatenate(scores), 0.95) / ndtri(0.975), 0.6, 2))


def _least_error(products: Floats) -> Floats:
    """The weights, at least 0 and with sum 1, that minimise wᵀ A w under a ridge."""
    # It takes a tenth of a second to import, which a complete table need not pay.
    from scipy.optimize import nnls

    products = products / products.diagonal().min()
    root = np.linalg.cholesky(products + _EVENNESS * np.diag(products.diagonal()))
    weights = nnls(root.T, solve_triangular(root, np.ones(len(root)), lower=True))[0]
    return weights / weights.sum()
