"""How the rows of a fit were spread, kept so that new rows can be set against them."""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.engine.prediction import Reading
from mixtura.families.numeric import representative
from mixtura.families.solitary import Parsed
from mixtura.table import Categories, Cells, Numbers, level_key

#: Bins of a column of numbers: few enough for a small table, and several to each cluster.
_BINS = 12


@dataclass(frozen=True)
class Spread:
    """One column. The last count is of its missing cells."""

    #: For numbers, the ends of the bins and the mean.
    edges: list[float]
    mean: float | None
    counts: list[float]

    @classmethod
    def of(cls, cells: Cells, weights: Floats, like: Self | None = None) -> Self:
        if not isinstance(cells, Numbers):
            return cls([], None, np.bincount(_buckets(cells), weights, _BINS + 1).tolist())
        values = representative(cells)
        known = ~np.isnan(values) & (weights > 0)
        edges = like.edges if like else _edges(values[known])
        bins = np.where(known, np.searchsorted(edges, values), len(edges) + 1)
        mean = float(np.average(values[known], weights=weights[known])) if known.any() else None
        return cls(edges, mean, np.bincount(bins, weights, len(edges) + 2).tolist())


def _edges(values: Floats) -> list[float]:
    """Halfway between values, so that none of them is stored."""
    ordered = np.sort(values)
    distinct = np.unique(ordered)
    marks = ordered[np.arange(1, _BINS) * len(ordered) // _BINS] if len(ordered) else ordered
    places = np.unique(np.searchsorted(distinct, marks).clip(max=len(distinct) - 2))
    return ((distinct[places] + distinct[places + 1]) / 2).tolist() if len(distinct) > 1 else []


def _buckets(cells: Categories) -> Ints:
    """A bin for each level; for many, by a hash. The commonest would be so by chance."""
    few = len(cells.levels) <= _BINS and not isinstance(cells, Parsed)
    used = np.unique(cells.codes[~cells.incomplete])
    bins = np.full(len(cells.levels) + len(cells.sets) + 1, _BINS)
    bins[used] = (
        used if few else [zlib.crc32(level_key(cells.levels[c]).encode()) % _BINS for c in used]
    )
    return bins[cells.codes]


@dataclass(frozen=True)
class Reference:
    """Counts of rows: in each cluster, flagged as outliers or not, and in each column's bins."""

    sizes: list[float]
    outliers: list[float]
    columns: dict[str, Spread]

    @classmethod
    def of(
        cls, reading: Reading, outliers: Bools, weights: Floats, like: Self | None = None
    ) -> Self:
        model = reading.model
        cells = (each for own in reading.cells for each in own)
        return cls(
            np.bincount(reading.labels(), weights, model.n_clusters).tolist(),
            np.bincount(outliers, weights, 2).tolist(),
            {
                column.name: Spread.of(
                    own, weights * ~outliers, like.columns[column.name] if like else None
                )
                for column, own in zip(model.columns, cells, strict=True)
            },
        )
