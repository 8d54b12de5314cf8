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

#: More rows than this would add little to a comparison with new ones.
REFERENCE_ROWS = 20_000
#: Bins of a column of numbers: few enough for a small table, and several to each cluster.
_BINS = 12
#: The share of the rows in each far tail: a tenth of the least change that is reported.
_TAIL = 0.002


@dataclass(frozen=True)
class Spread:
    """The histogram of one column. The last count is of its missing cells."""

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
    """The edges of bins of about equal size, and of one for each far tail, where a few values in
    another unit stand out. They lie between values, so that none is stored."""
    ordered = np.sort(values)
    if len(distinct := np.unique(ordered)) < 2:
        return []
    n, tail = len(ordered), int(_TAIL * len(ordered))
    marks = ordered[[tail, *(np.arange(1, _BINS) * n // _BINS), n - 2 - tail]]
    places = np.unique(np.searchsorted(distinct, marks).clip(max=len(distinct) - 2))
    return ((distinct[places] + distinct[places + 1]) / 2).tolist()


def _buckets(cells: Categories) -> Ints:
    """Each cell's bin, (n,): its level, or a hash of the level if there are many.

    Bins for the commonest levels would be biased, since those are commonest partly by chance.
    """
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
        cls, reading: Reading, outliers: Bools, weights: Floats | None, like: Self | None = None
    ) -> Self:
        """Count the rows, in the bins of `like` if given. Without weights, empty rows count 0."""
        if weights is None:
            empty = reading.table.empty_rows
            weights = np.ones(len(outliers)) if empty is None else ~empty * 1.0
        model, earlier = reading.model, like.columns if like else {}
        spreads = {}
        for name, cells in reading.named_cells():
            # Numbers that the model rejects are the very ones that may have moved.
            if isinstance(cells, Numbers) and name in reading.rejected:
                cells = reading.table.numbers(name)
            spreads[name] = Spread.of(cells, weights, earlier.get(name))
        sizes = np.bincount(reading.labels(), weights, model.n_clusters)
        return cls(sizes.tolist(), np.bincount(outliers, weights, 2).tolist(), spreads)
