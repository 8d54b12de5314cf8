"""A small classification tree (CART): grown by Gini's impurity, pruned by cost and complexity."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mixtura.analysis.rule_columns import RuleColumn
from mixtura.arrays import Bools, Floats, Ints

MOST_RULES = 16
#: Splits made before pruning. Some pay only through those below them.
_SPLITS = 2 * MOST_RULES
#: A rounder threshold may cost this share of a split's gain, or of the impurity that it leaves.
_ROUNDING = 0.02


class Split(NamedTuple):
    """A test of a column: for one of some levels, or against a threshold. Missing cells fail it."""

    column: RuleColumn
    levels: frozenset[int] = frozenset()
    threshold: float = -math.inf
    below: bool = False

    def passes(self, rows: Ints) -> Bools:
        values = self.column.values[rows]
        if self.levels:
            return np.isin(values, list(self.levels))
        return values < self.threshold if self.below else values >= self.threshold


#: The splits above a leaf, each with whether the leaf's rows pass it.
type Path = tuple[tuple[Split, bool], ...]


@dataclass
class Node:
    rows: Ints
    counts: Floats  #: (K,)
    #: The best split and its gain in purity, whether or not it has been made.
    split: Split | None
    gain: float
    #: The rows that pass, and the others.
    children: tuple[Node, ...] = ()

    def leaves(self, path: Path = ()) -> Iterator[tuple[Path, Node]]:
        if self.split is None or not self.children:
            yield path, self
            return
        for child, passed in zip(self.children, (True, False), strict=True):
            yield from child.leaves((*path, (self.split, passed)))

    def cost(self, price: float) -> float:
        """The weight of the misplaced rows, plus a price for each leaf."""
        errors = (leaf.counts.sum() - leaf.counts.max() for _, leaf in self.leaves())
        return sum(float(error) + price for error in errors)

    def pruned(self, price: float) -> Node:
        tree = replace(self, children=tuple(child.pruned(price) for child in self.children))
        return min(replace(self, children=()), tree, key=lambda node: node.cost(price))


def grow(columns: Sequence[RuleColumn], members: Floats, price: float) -> Node:
    """A tree whose every leaf sets at least `price` of weight right.

    `members`, (n, K), holds each row's weight under its cluster.
    """

    def node(rows: Ints) -> Node:
        held = members[rows]
        counts = held.sum(axis=0)
        mixed = counts.sum() - counts.max() > price
        if len(counts) > MOST_RULES + 1:
            # Only the heaviest clusters can get a rule, so all others count as one.
            heavy = held[:, np.argsort(-counts, kind="stable")[:MOST_RULES]]
            held = np.column_stack([heavy, held.sum(axis=1) - heavy.sum(axis=1)])
        splits = (*_splits(c, c.values[rows], held) for c in columns if mixed)
        gain, split = max(splits, key=lambda found: found[0], default=(0.0, None))
        return Node(rows, counts, split, gain)

    root = node(np.arange(len(members)))
    for _ in range(_SPLITS):
        leaf = max((leaf for _, leaf in root.leaves()), key=lambda leaf: leaf.gain)
        if leaf.split is None or leaf.gain <= 0:
            break
        passed = leaf.split.passes(leaf.rows)
        leaf.children = node(leaf.rows[passed]), node(leaf.rows[~passed])
    while len(list((root := root.pruned(price)).leaves())) > MOST_RULES:
        price *= 1.05
    return root


def _purity(counts: Floats) -> Floats:
    """The weight less Gini's impurity, for clusters along the first axis."""
    return (counts**2).sum(axis=0) / counts.sum(axis=0).clip(min=1e-12)


def _splits(column: RuleColumn, values: Floats, members: Floats) -> Iterator[tuple[float, Split]]:
    """For each order in which the column's values can be cut, the best cut and its gain."""
    known, total = ~np.isnan(values), members.sum(axis=0)[:, None]
    distinct, places = np.unique(values[known], return_inverse=True)
    if not (size := len(distinct)):
        return
    counts = np.array([np.bincount(places, weights, size) for weights in members[known].T])
    orders = np.arange(size)[None]
    if not column.ordered and size > 2:
        orders = np.argsort(counts / counts.sum(axis=0).clip(min=1e-12), kind="stable")
    for order in orders:
        # Cut i lies before value i. Either the values above it pass, or those below.
        below = counts[:, order].cumsum(axis=1) - counts[:, order]
        sides = np.stack([counts.sum(axis=1)[:, None] - below, below], axis=1)
        purity = _purity(sides) + _purity(total[:, None] - sides)
        side, cut = divmod(int(purity.argmax()), size)
        if known.all():
            # With no missing cell to learn from, later ones follow the majority.
            side = int(sides[:, :, cut].sum(axis=0).argmin())
        gain = float(purity[side, cut] - _purity(total)[0])
        if gain <= 1e-9 * total.sum():
            continue
        if column.levels:
            passing = distinct[order[:cut] if side else order[cut:]]
            yield gain, Split(column, frozenset(map(int, passing)))
        elif cut == 0:
            yield gain, Split(column)
        else:
            slack = _ROUNDING * min(gain, abs(total.sum() - purity[side, cut]))
            worse = np.flatnonzero(purity[side] < purity[side, cut] - slack)
            first, last = worse[worse < cut].max(initial=0), worse[worse > cut].min(initial=size)
            threshold = _roundest(distinct[first], distinct[last - 1], column)
            yield gain, Split(column, threshold=threshold, below=bool(side))


def _roundest(low: float, high: float, column: RuleColumn) -> float:
    """A round number or date above `low` and at most `high`."""
    if column.dated:
        day = np.datetime64(int(low + high + 1) // 2, "D")
        starts = (
            day.astype(f"M8[{unit}]") + step
            for unit in "YMD"
            for step in np.array([0, 1], f"m8[{unit}]")
        )
        days = (float(start.astype("M8[D]").astype(int)) for start in starts)
        return next((day for day in days if low < day <= high), high)
    # It keeps away from the ends, where new rows of either side may fall.
    middle, reach = low / 2 + high / 2, 0.4 * (high - low)
    first = -math.ceil(math.log10(max(abs(low), abs(high))))
    numbers = (
        round(float(middle) * parts, digits) / parts
        for digits in range(first, first + 17)
        for parts in (1, 2)
    )
    number = next((n for n in numbers if low < n and abs(n - middle) <= reach), float(high))
    return float(math.ceil(number)) if column.whole else number
