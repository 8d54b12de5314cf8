"""Rows, cut into tiles and encoded for a model's blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mixtura.arrays import Bools, Floats, Ints, Rows
from mixtura.compute.simd import padded
from mixtura.compute.threads import thread_map
from mixtura.families.base import TILE_MULTIPLE, Block
from mixtura.families.lookup import Lookup
from mixtura.table.cells import Cells

# Long tiles keep the Python between kernels negligible; several of them keep the threads even.
_SHORTEST, _LONGEST, _ENOUGH_TILES = 3072, 16384, 8


@dataclass(frozen=True)
class Known:
    """What is known of the rows' classes."""

    codes: Ints  #: (n,) a column of `allowed` for each row
    allowed: Bools  #: (classes + 1, codes); the last row is for clusters of no known class
    names: tuple[Any, ...]

    def take(self, rows: Rows) -> Known:
        return Known(self.codes[rows], self.allowed, self.names)


@dataclass(frozen=True)
class Tile:
    rows: Rows  #: in the whole table
    first: int  #: the first of them, which keys the tile's random draws
    n_rows: int
    weights: Floats  #: (width,), zero on the padding
    cells: list[list[Cells]]  #: of each block; none if the tile was made from points
    parts: list[Any]  #: each block's encoding
    #: The rows' label codes, and for each class the log-prior of each code.
    known: tuple[Lookup, Floats] | None
    covariates: Floats | None = None  #: (p, width)

    @property
    def width(self) -> int:
        return len(self.weights)


class Data(Protocol):
    """Tiles, wherever they are held."""

    @property
    def total_weight(self) -> float: ...

    def reduce[Result](
        self, function: Callable[[Tile], Result], merge: Callable[[Sequence[Result]], Result]
    ) -> Result:
        """Merge the tiles' results, in the tiles' order. Both functions must pickle."""


@dataclass(frozen=True)
class LocalData:
    tiles: list[Tile]
    total_weight: float
    threads: int

    def reduce[Result](
        self, function: Callable[[Tile], Result], merge: Callable[[Sequence[Result]], Result]
    ) -> Result:
        if len(self.tiles) == 1:
            return function(self.tiles[0])
        return merge(thread_map(function, self.tiles, self.threads))


def spans(n_rows: int) -> list[slice]:
    """Tiles of nearly equal length. They depend on the row count alone, and so do all sums."""
    count = max(-(-n_rows // _LONGEST), min(_ENOUGH_TILES, n_rows // _SHORTEST), 1)
    count += count % 2 if count > 1 else 0
    length = padded(-(-n_rows // count), TILE_MULTIPLE)
    return [slice(start, min(start + length, n_rows)) for start in range(0, n_rows, length)]


def make_tile(
    blocks: Sequence[Block[Any, Any]],
    cells: list[list[Cells]],
    rows: Rows,
    first: int,
    weights: Floats | None = None,
    known: Known | None = None,
    covariates: Floats | None = None,
) -> Tile:
    """Encode cells, weights, labels and covariates that are already cut to `rows`."""
    n_rows = len(cells[0][0])
    width = padded(n_rows, TILE_MULTIPLE)
    # Columns a multiple of 4 KiB apart would evict each other from the cache.
    width += TILE_MULTIPLE if width % 512 == 0 else 0
    padded_weights = np.zeros(width)
    padded_weights[:n_rows] = 1 if weights is None else weights
    parts = [block.encode(group, width) for block, group in zip(blocks, cells, strict=True)]
    prior = None
    if known is not None:
        lookup = Lookup.of([known.codes + 1], known.allowed.shape[1] + 1, width)
        prior = lookup, np.where(known.allowed, 0.0, -np.inf)
    if covariates is not None:
        covariates = np.pad(covariates.T, ((0, 0), (0, width - n_rows)))
    return Tile(rows, first, n_rows, padded_weights, cells, parts, prior, covariates)
