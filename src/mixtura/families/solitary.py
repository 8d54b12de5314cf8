"""What the families share that model each column alone, and those that parse their own cells."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.families.base import Block, Column, Constraints, Parameters
from mixtura.table import Table
from mixtura.table.cells import MISSING, Categories

#: A column is in a notation if this share of its cells are. The others are then mistakes.
MOSTLY = 0.75


@dataclass(frozen=True)
class SolitaryBlock[C: Column, P: Parameters](Block[C, P]):
    """A block of one column."""

    @classmethod
    def assemble(cls, columns: tuple[C, ...], constraints: Constraints) -> list[Block[Any, Any]]:
        return [cls((column,), constraints) for column in columns]

    @property
    def column(self) -> C:
        return self.columns[0]

    def marginal(self, parameters: P, index: int) -> tuple[Self, P]:
        return self, parameters


@dataclass(frozen=True, kw_only=True)
class Parsed(Categories):
    """Text cells with what they mean. Each field that a subclass adds has an item a level."""

    def compact(self) -> Self:
        """The same cells, without the levels that no row holds."""
        used = np.unique(self.codes[~self.missing])
        if len(used) == len(self.levels):
            return self
        codes = np.where(self.missing, MISSING, np.searchsorted(used, self.codes)).astype(np.int32)
        kept = {name: tuple(items[i] for i in used.tolist()) for name, items in self._listed()}
        return replace(self, codes=codes, **kept)

    def overwritten(self, rows: Ints, new: Self) -> Self:
        """These cells, with the new ones in the given rows."""
        codes = self.codes.copy()
        codes[rows] = len(self.levels) + new.codes
        joined = {name: items + getattr(new, name) for name, items in self._listed()}
        return replace(self, codes=codes, **joined)

    def _listed(self) -> list[tuple[str, Any]]:
        names = (field.name for field in fields(self) if field.name not in ("codes", "sets"))
        return [(name, getattr(self, name)) for name in names]


def distinct_texts(table: Table, name: str) -> Parsed:
    """The column's distinct cells in this table's rows, which may be few of a file's."""
    texts = table.texts(name)
    return Parsed(texts.codes, texts.levels).compact()


def some_texts(table: Table, name: str, count: int) -> list[str]:
    """Up to `count` complete cells, spread over the column's sorted texts."""
    texts = table.texts(name)
    codes = np.sort(texts.codes[~texts.incomplete])
    return [texts.levels[code] for code in codes[:: len(codes) // count + 1].tolist()]


def significant(weights: Floats) -> Floats:
    """Each cluster's weights, (K, cells), with zero for those too small to be worth the work."""
    return np.where(weights < 1e-10 * weights.max(axis=1, initial=0, keepdims=True), 0, weights)
