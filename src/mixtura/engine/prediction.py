"""A fitted model applied to rows, tile by tile."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from mixtura.arrays import Bools, Floats, Ints
from mixtura.compute.threads import thread_map
from mixtura.engine.assignment import normalize
from mixtura.engine.data import Known, Tile, make_tile, spans
from mixtura.engine.model import Model
from mixtura.engine.sweep import joint_log_density
from mixtura.families.base import RARE
from mixtura.findings import Finding
from mixtura.table import Table
from mixtura.table.cells import Cells

#: A row is a gross outlier if no cluster would give one as far once in this many.
_ONE_IN = 1e12


@dataclass(frozen=True)
class Reading:
    """A table as a model reads it.

    A cell outside its family's support says nothing of its row's cluster, so it is read as missing.
    It counts against the row only in `log_densities`.
    """

    model: Model
    table: Table
    cells: list[list[Cells]]  #: of each block
    rejected: dict[str, Ints]  #: for some columns, the rows of such cells
    threads: int
    known: Known | None = None

    @classmethod
    def of(cls, model: Model, table: Table, threads: int, known: Known | None = None) -> Self:
        read = {column.name: column.read(table) for column in model.columns}
        cells = [[read[column.name][0] for column in block.columns] for block in model.blocks]
        rejected = {name: rows for name, (_, rows) in read.items() if len(rows)}
        return cls(model, table, cells, rejected, threads, known)

    def by_visit(self) -> Self:
        """The reading with a row for each row as given. Those of a subject share its posterior."""
        if (table := self.table.by_visit()) is self.table:
            return self
        known = self.known and self.known.take(self.table.spread(np.arange(self.table.n_rows)))
        return self.of(self.model, table, self.threads, known)

    def named_cells(self) -> Iterator[tuple[str, Cells]]:
        for block, part in zip(self.model.blocks, self.cells, strict=True):
            yield from zip((column.name for column in block.columns), part, strict=True)

    def map[Returned](self, function: Callable[[Tile], Returned]) -> list[Returned]:
        """Apply the function to each tile. Tiles are encoded on demand, and not kept."""
        covariates = self.model.prior.covariates(self.table)

        def apply(span: slice) -> Returned:
            cells = [[column.take(span) for column in block_cells] for block_cells in self.cells]
            known = self.known and self.known.take(span)
            terms = None if covariates is None else covariates[span]
            with np.errstate(all="ignore"):
                tile = make_tile(self.model.blocks, cells, span, span.start, None, known, terms)
                return function(tile)

        return thread_map(apply, spans(self.table.n_rows), self.threads)

    def evaluate(self, tile: Tile) -> tuple[Floats, Floats]:
        """A tile's posteriors of the components, (n, G), and log-densities, (n,).

        A row so absurd that every density overflows gets the proportions.
        """
        scores, densities = joint_log_density(self.model, tile)[0], np.empty(tile.width)
        normalize(scores, np.ones(tile.width), densities)
        posterior, densities = scores[:, : tile.n_rows].T, densities[: tile.n_rows]
        if (lost := ~np.isfinite(densities)).any():
            posterior[lost], densities[lost] = self.model.prior.proportions, -np.inf
        return posterior, densities

    def _gather(self, out: NDArray[Any], function: Callable[[Tile], Any]) -> NDArray[Any]:
        def fill(tile: Tile) -> None:
            out[tile.rows] = function(tile)

        self.map(fill)
        return out

    def _of_clusters(self, tile: Tile) -> Floats:
        return self.model.by_cluster(self.evaluate(tile)[0])

    def posterior(self) -> Floats:
        """Each row's probability of each cluster, (n, K)."""
        out = np.empty((self.table.n_rows, self.model.n_clusters))
        return self._gather(out, self._of_clusters)

    def labels(self) -> Ints:
        return self.labels_under([self.model])[0]

    def labels_under(self, models: Sequence[Model]) -> Ints:
        """Each row's likeliest cluster under several models of the same columns, (models, n)."""
        out = np.empty((len(models), self.table.n_rows), dtype=np.intp)

        def fill(tile: Tile) -> None:
            for labels, model in zip(out, models, strict=True):
                labels[tile.rows] = replace(self, model=model)._of_clusters(tile).argmax(axis=1)

        self.map(fill)
        return out

    def components(self) -> Ints:
        """Each row's likeliest component."""
        out = np.empty(self.table.n_rows, dtype=np.intp)
        return self._gather(out, lambda tile: self.evaluate(tile)[0].argmax(axis=1))

    def log_densities(
        self, unseen: float = math.log(RARE), impossible: float = -math.inf
    ) -> Floats:
        """The rows' log-densities, (n,). A level that the fit never saw adds `unseen`; any other
        cell outside the support adds `impossible`."""
        out = self._gather(np.empty(self.table.n_rows), lambda tile: self.evaluate(tile)[1])
        for column in self.model.columns:
            if column.name in self.rejected:
                out[self.rejected[column.name]] += unseen if column.learns_support else impossible
        return out

    def outliers(self, one_in: float = _ONE_IN) -> Bools:
        """Rows far from every cluster, or with a number that their family cannot give."""
        limit = distance_limit(self.model, one_in)
        out = np.empty(self.table.n_rows, dtype=bool)
        self._gather(out, lambda tile: ~(distances(self.model, tile) <= limit).any(axis=0))
        for column in self.model.columns:
            if column.ordered and column.name in self.rejected:
                out[self.rejected[column.name]] = True
        return out

    def findings(self) -> list[Finding]:
        notices = []
        for column in self.model.columns:
            if (rows := self.rejected.get(column.name)) is not None:
                texts = [*dict.fromkeys(self.table.text(int(r), column.name) for r in rows[:1000])]
                shown = ", ".join(f'"{text}"' for text in texts[:5]) + ", ..." * (len(texts) > 5)
                count = "1 cell counts" if len(rows) == 1 else f"{len(rows):,} cells count"
                place = self.table.where(int(rows[0]), column.name)
                text = f"{place}: {shown} is not {column.support}, so {count} as missing."
                notices.append(Finding.of("unsupported_cells", text, column=column.name))
        return notices


def distances(model: Model, tile: Tile) -> Floats:
    """How far each row is from each component, (G, n), on the scale of χ²."""
    out = np.zeros((model.n_components, tile.width))
    for (block, parameters), part in zip(model.parts(), tile.parts, strict=True):
        block.distances(parameters, part, out)
    return out[:, : tile.n_rows]


def distance_limit(model: Model, one_in: float = _ONE_IN) -> float:
    return float(chdtri(max(1, sum(column.ordered for column in model.columns)), 1 / one_in))
