"""Rows held by Dask. Each part is encoded once and stays on its worker; the same sweep maps over
the parts, and only parameters and statistics travel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, Self

import dask
import numpy as np
from dask.sizeof import sizeof

from mixtura.arrays import Ints
from mixtura.engine.data import Tile
from mixtura.engine.observations import DIGEST_ROWS, Observations, Predicate, any_of, repetitive
from mixtura.families.base import Block
from mixtura.table import Table
from mixtura.table.partitions import Partitions, sample_positions


@dataclass(frozen=True)
class _Encoded:
    tiles: list[Tile]
    total_weight: float

    def __sizeof__(self) -> int:
        """Dask spills to disk by this figure."""
        return _bytes(self.tiles)


def _bytes(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_bytes, value))
    return _bytes(list(vars(value).values())) if is_dataclass(value) else sizeof(value)


@dataclass(frozen=True)
class RemoteData:
    #: Persisted parts. If a worker dies, Dask reads and encodes its parts again.
    parts: Sequence[Any]
    total_weight: float

    def reduce[Result](
        self, function: Callable[[Tile], Result], merge: Callable[[Sequence[Result]], Result]
    ) -> Result:
        task = dask.delayed(partial(_reduce, function, merge), name="sweep", pure=False)
        return merge(list(chain.from_iterable(dask.compute(*map(task, self.parts)))))


def _reduce[Result](
    function: Callable[[Tile], Result], merge: Callable[[Sequence[Result]], Result], part: _Encoded
) -> list[Result]:
    with np.errstate(all="ignore"):
        return [merge([function(tile) for tile in part.tiles])] if part.tiles else []


@dataclass(frozen=True)
class RemoteSource:
    partitions: Partitions
    exclusions: tuple[Predicate, ...] = ()
    #: Samples already fetched, before any exclusion.
    _samples: dict[tuple[int, int], Table] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return self.partitions.n_rows

    def _kept(self, table: Table, positions: Ints) -> Observations:
        return _observed(self.exclusions, table, positions).take(np.arange(len(positions)))

    def at(self, positions: Ints) -> Observations:
        return self._kept(self.partitions.at(positions), positions)

    def sample(self, size: int, seed: int) -> Observations:
        positions = sample_positions(self.n_rows, size, seed)
        if (size, seed) not in self._samples:
            self._samples[size, seed] = self.partitions.at(positions)
        return self._kept(self._samples[size, seed], positions)

    def digest(self, seed: int) -> Observations:
        sample = self.sample(DIGEST_ROWS, seed)
        if self.n_rows <= DIGEST_ROWS:
            return sample
        pick = partial(_witnesses, self.exclusions, repetitive(sample.table))
        # The witnesses among all parts' witnesses are those of the whole table.
        return self.at(np.union1d(sample.positions, pick(*self.partitions.gather(pick))))

    def matching(self, predicate: Predicate, limit: int) -> Observations:
        pick = partial(_matching, self.exclusions, predicate, limit)
        table, positions = self.partitions.gather(pick)
        return Observations(table, places=positions).take(np.arange(min(limit, len(positions))))

    def without(self, predicate: Predicate) -> Self:
        return replace(self, exclusions=(*self.exclusions, predicate))

    def encode(self, blocks: Sequence[Block[Any, Any]], threads: int) -> RemoteData:
        parts = dask.persist(*self.partitions.lazily(partial(_encode, self.exclusions, blocks)))
        return RemoteData(parts, sum(dask.compute(*(part.total_weight for part in parts))))


def _observed(exclusions: Sequence[Predicate], table: Table, positions: Ints) -> Observations:
    rows = Observations(table, places=positions)
    return rows.without(any_of(exclusions)) if exclusions else rows


def _witnesses(
    exclusions: Sequence[Predicate], names: Sequence[str], table: Table, positions: Ints
) -> Ints:
    return positions[_observed(exclusions, table, positions).witnesses(names)]


def _matching(
    exclusions: Sequence[Predicate], predicate: Predicate, limit: int, table: Table, positions: Ints
) -> Ints:
    return _observed(exclusions, table, positions).matching(predicate, limit).positions


def _encode(
    exclusions: Sequence[Predicate],
    blocks: Sequence[Block[Any, Any]],
    table: Table,
    positions: Ints,
) -> _Encoded:
    data = _observed(exclusions, table, positions).encode(blocks, 1)
    # The cells would keep the part's whole frame alive, and serve only to draw incomplete ones.
    for tile in data.tiles:
        for cells in tile.cells:
            if not any(column.incomplete.any() for column in cells):
                cells.clear()
    return _Encoded(data.tiles, data.total_weight)
