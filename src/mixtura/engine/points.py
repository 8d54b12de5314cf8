"""A k-means model applied to rows, which it sees as points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.engine.lloyd import tile_nearest
from mixtura.engine.prediction import Reading
from mixtura.families.gaussian.block import GaussianTile
from mixtura.families.gaussian.diagonal import DiagonalBlock
from mixtura.families.numeric import representative
from mixtura.table import Numbers


@dataclass(frozen=True)
class PointBlock(DiagonalBlock):
    """Encodes rows as points: in the structure's units, with intervals at their midpoints."""

    def encode(self, cells: Sequence[Numbers], width: int) -> GaussianTile:
        tile = super().encode([Numbers(representative(column)) for column in cells], width)
        if self.constraints.standardize:
            tile.values /= self.units[:, None]
        return tile


def _as_points(reading: Reading) -> tuple[Reading, Floats]:
    """A k-means model's reading, set to encode points, and its centres in the same units."""
    ((block, normals),) = reading.model.parts()
    points = PointBlock(block.columns, block.constraints)
    model = replace(reading.model, blocks=(points,))
    return replace(reading, model=model), normals.means / points.units


def nearest_centres(reading: Reading) -> tuple[Ints, Floats]:
    """Each row's nearest centre, and its squared distance."""
    points, centres = _as_points(reading)
    labels, squares = zip(*points.map(partial(tile_nearest, centres)), strict=True)
    return np.concatenate(labels), np.concatenate(squares)


def squared_distances(reading: Reading) -> Floats:
    """From each row to each centre, (n, K)."""
    points, centres = _as_points(reading)
    by_tile = points.map(lambda tile: [tile_nearest(centre[None], tile)[1] for centre in centres])
    return np.vstack(list(map(np.column_stack, by_tile)))
