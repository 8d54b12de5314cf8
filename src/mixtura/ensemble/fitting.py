"""Fit one section's mixtures, and weigh them by how well they fill cells that were held out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtri
lazy from scipy.optimize import nnls

from mixtura.arrays import Bools, Floats
from mixtura.compute.threads import thread_map
from mixtura.engine.cloud import Cloud
from mixtura.engine.data import Tile
from mixtura.ensemble.coding import Coding
from mixtura.ensemble.section import Section
from mixtura.ensemble.stack import Conditionals, Member, Stack
from mixtura.table.cells import Cells

#: The share of the known cells that is held out at first.
_HELD_OUT = 0.1
#: In rows. Spectra want the least, and noisy columns that outnumber the rows want the most.
_RIDGES = (1e-7, 1e-4, 0.01, 0.3, 2, 8, 35, 150)
#: Single normals iterate until they fill held-out cells less than 2% better than three steps ago.
_GAIN, _STRIDE, _MOST_STRIDES = 0.02, 3, 10
#: The mixtures' components, in the order in which they join while the budget lasts; and the fewest
#: rows to a component. The counts are spread evenly in logarithms.
_COUNTS, _FEWEST_ROWS = (8, 3, 20, 5, 2, 40, 13, 64), 8
#: Iterations of the mixtures with cells held out, and then with all. More gained nothing.
_STEPS, _LAST_STEPS = 3, 2
#: Each start sees this share of the columns, which makes the mixtures err in different places.
_SEEN = 0.6
#: A column's weights borrow so many cells from all columns, and have a ridge towards equality.
_BORROWED_CELLS, _EVENNESS = 150, 0.1
#: Under a third of an even share. To drop such mixtures changes the error by about 0.1%.
_LEAST_WEIGHT = 0.015
#: Draws come from so many mixtures, of at most so many components, each with so many rows for each
#: coordinate. Their starts part the levels first, where interactions are most often found.
_DRAWN_FROM, _MOST_TO_DRAW_FROM, _ROWS_A_COORDINATE, _EMPHASIS = 2, 16, 8, 2.0
#: Further iterations, until a resample's weights have had their whole effect.
_STEPS_TO_DRAW = 4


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
    return _pruned(section).refitted(cells, weights, _LAST_STEPS)


def resampled(
    section: Section, cells: Mapping[str, Cells], weights: Floats, rng: np.random.Generator
) -> Section:
    """Mixtures to draw from, fitted to the rows under a resample's weights.

    The shrinkage and the small mixtures that make the best single guess would flatten interactions
    in a later regression. So these have as many components as the rows can support unshrunk.
    """
    values, stack = (
        section.coordinates([cells[c.name] for c in section.codings]),
        section.stacks[-1],
    )
    (n, d), single = values.shape, stack.members[0]
    stack = stack.only(np.arange(len(stack.members)) == 0)
    tile = stack.tile(values, weights / weights.mean())
    count = int(np.clip(n / (_ROWS_A_COORDINATE * d), 1, _MOST_TO_DRAW_FROM))
    # Only columns that nearly outnumber the rows need the ridge.
    ridge = single.ridge * min(1, _ROWS_A_COORDINATE * d / n) ** 2
    members = [Member(count, ridge, 1.0)] * (_DRAWN_FROM if count > 1 else 1)
    stack = _grown(stack, members, section, tile, rng, seen=1.0, emphasis=_EMPHASIS)
    for _ in range(_STEPS_TO_DRAW):
        stack = stack.stepped(tile)
    even = np.full((len(section.codings), len(members)), 1 / len(members))
    return Section(section.codings, (stack,), even)


def _grown(
    singles: Stack,
    members: Sequence[Member],
    section: Section,
    tile: Tile,
    rng: np.random.Generator,
    seen: float = _SEEN,
    emphasis: float = 1.0,
) -> Stack:
    """The members, after a few iterations from k-means on the rows as the first single normal fills
    them. A start sees a share of the columns, and gives indicators an `emphasis`."""
    points, owners = tile.parts[0].values[:, : tile.n_rows].T.copy(), section.owners
    for j, law in singles.conditionals(tile, {}).laws.items():
        points[np.isnan(points[:, j]), j] = law.location[:, 0]
    of_indicators = np.bincount(owners)[owners] / (4 * emphasis**2)
    points /= np.sqrt(np.where(singles.indicators, of_indicators, singles.variances))
    cloud, n_columns, starts = Cloud.of(points, tile.weights[: tile.n_rows]), owners[-1] + 1, []
    for count, *_ in members:
        columns = rng.permutation(n_columns)[: max(2, round(seen * n_columns))]
        part = cloud.along(np.flatnonzero(np.isin(owners, columns)))
        starts.append(np.eye(count)[:, part.group(part.spread_rows(count, rng))[0]])
    parents = [singles.members.index(m) if m in singles.members else 0 for m in members]
    stack = singles.split(members, np.array(parents)).stepped(tile, np.vstack(starts))
    for _ in range(_STEPS):
        stack = stack.stepped(tile)
    return stack


def _pruned(section: Section) -> Section:
    """Without the mixtures that count for little. Each stack keeps its first single normal."""
    kept, stacks, first = section.weights.mean(axis=0) > _LEAST_WEIGHT, [], 0
    for stack in section.stacks:
        kept[first] = True
        stacks.append(stack.only(kept[first : first + len(stack.members)]))
        first += len(stack.members)
    weights = section.weights[:, kept] + 1e-9
    return replace(section, stacks=tuple(stacks), weights=weights / weights.sum(axis=1)[:, None])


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
        for stride in range(_MOST_STRIDES):
            for _ in range(_STRIDE):
                stack = stack.stepped(tile)
            found = stack.conditionals(tile, {})
            errors = self._errors(replace(self.section, stacks=(stack,)), [found])
            losses = sum(((part**2).sum(axis=0) for _, part in errors), np.zeros(len(singles)))
            # With no cell to go by, a moderate ridge comes first.
            best, second = np.lexsort((np.abs(np.log(_RIDGES)), losses))[:2]
            if stride == _MOST_STRIDES - 1 or not losses[best] < (1 - _GAIN) * last:
                break
            # From far away, EM under a small ridge takes its own first fills for the truth.
            stack, last = stack.split(singles, np.full(len(singles), best)), losses[best]
        d = len(logged)
        mixtures = [
            Member(count, _RIDGES[best], d * (1 if local else 0.3), local)
            for place, count in enumerate(counts)
            for local in [bool((place + key[-1]) % 2)]
        ]
        stack = stack.split([singles[best], singles[second]], np.array([best, second]))
        return _grown(
            stack, [*stack.members, *mixtures], self.section, tile, np.random.default_rng(key)
        )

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
    products = products / products.diagonal().min()
    root = np.linalg.cholesky(products + _EVENNESS * np.diag(products.diagonal()))
    weights = nnls(root.T, solve_triangular(root, np.ones(len(root)), lower=True))[0]
    return weights / weights.sum()
