"""Metrics: how a table's cells become points, for the fitted rows and for new ones alike."""

from dataclasses import dataclass

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.distance import kernels
from mixtura.distance.spaces import Points
from mixtura.errors import InputError
from mixtura.families.numeric import representative
from mixtura.findings import Finding, Option, Part
from mixtura.table import Categories, Table, level_key

#: Each metric is one of the kernels' formulas, after the rows are whitened or normalised.
FORMULAS = {
    "euclidean": kernels.EUCLIDEAN,
    "manhattan": kernels.MANHATTAN,
    "minkowski": kernels.MINKOWSKI,
    "chebyshev": kernels.CHEBYSHEV,
    "cosine": kernels.HALF_SQUARE,
    "correlation": kernels.HALF_SQUARE,
    "mahalanobis": kernels.EUCLIDEAN,
    "hamming": kernels.GOWER,
    "gower": kernels.GOWER,
}
METRICS = ("auto", *FORMULAS, "precomputed")

# Sums of squares of larger numbers could overflow.
_LARGEST = 1e100
_UNSEEN = -1.0


@dataclass(frozen=True)
class Metric:
    """A distance between the rows of a table."""

    #: A key of `FORMULAS`.
    name: str
    #: For each numeric column, what is subtracted and what it is then divided by.
    scales: dict[str, tuple[float, float]]
    #: For each categorical column, its levels.
    levels: dict[str, list[str]]
    #: Minkowski's p.
    power: float = 2.0
    #: Mahalanobis: the map to uncorrelated coordinates of unit variance, (rank, d).
    whitening: list[list[float]] | None = None
    #: Gower and Hamming: the distance of two rows that share no column.
    unrelated: float = 1.0

    @property
    def columns(self) -> list[str]:
        return [*self.scales, *self.levels]

    @property
    def formula(self) -> kernels.Formula:
        return kernels.Formula(FORMULAS[self.name], self.power, len(self.scales), self.unrelated)

    def points(self, table: Table, threads: int = 1) -> Points:
        cells: Floats = np.empty((len(self.columns), table.n_rows))
        for out, (name, (origin, scale)) in zip(cells, self.scales.items(), strict=False):
            out[:] = (representative(table.numbers(name)) - origin) / scale
            huge = np.abs(out) > _LARGEST
            _refuse_any(huge, table, name, "out_of_range", "is too large. Change the unit.")
        for out, (name, levels) in zip(cells[len(self.scales) :], self.levels.items(), strict=True):
            out[:] = _codes(table.categories(name), levels)
        if self.name in ("cosine", "correlation", "mahalanobis"):
            self.require_complete(table)
        if self.whitening is not None:
            cells = np.array(self.whitening) @ cells
        elif self.name in ("cosine", "correlation"):
            cells = _directions(cells, table, centred=self.name == "correlation")
        return Points(cells, self.formula, threads)

    def unseen_levels(self, table: Table) -> list[Finding]:
        """A notice for each column of new rows that has levels which the fit did not."""
        notices = []
        for name, levels in self.levels.items():
            if (unseen := _codes(table.categories(name), levels) == _UNSEEN).any():
                row = int(unseen.argmax())
                sentence = f"{table.where(row, name)}: the level is new, so it differs from all."
                notices.append(Finding.of("unseen_level", sentence, **table.place(row, name)))
        return notices

    def require_complete(self, table: Table) -> None:
        complaint = (
            f"is missing (NaN), and {self.name} distances need every cell. Use ",
            Option("metric", "gower"),
            ", or fill the gaps with `mixtura impute`.",
        )
        for name in self.scales:
            missing = np.isnan(representative(table.numbers(name)))
            _refuse_any(missing, table, name, "missing_cell", *complaint)


def _refuse_any(faulty: Bools, table: Table, name: str, kind: str, *complaint: Part) -> None:
    if faulty.any():
        row = int(faulty.argmax())
        subject = f"{table.where(row, name)}: the value "
        raise InputError(subject, *complaint, kind=kind, **table.place(row, name))


def _codes(column: Categories, levels: list[str]) -> Floats:
    """Each cell's place among `levels`. A set of levels counts as missing."""
    known = {level_key(level): code for code, level in enumerate(levels)}
    codes = [known.get(level_key(level), _UNSEEN) for level in column.levels]
    return np.array([*codes, np.nan])[np.where(column.incomplete, -1, column.codes)]


def _directions(cells: Floats, table: Table, centred: bool) -> Floats:
    """Scale each point of `cells`, (d, n), to length 1, so that 1 − cos(u, v) = |u − v|² / 2."""
    flat = np.ptp(cells, axis=0) == 0 if centred else ~cells.any(axis=0)
    if flat.any():
        row = int(flat.argmax())
        fault = "equal, so it has no correlation" if centred else "0, so it has no angle"
        raise InputError(
            f"{table.where(row)}: the row's values are all {fault} with other rows. "
            "Remove it, or use another ",
            Option("metric"),
            ".",
            kind="no_direction",
            **table.place(row),
        )
    cells = cells - cells.mean(axis=0) if centred else cells
    cells = cells / np.abs(cells).max(axis=0)
    return cells / np.linalg.norm(cells, axis=0)
