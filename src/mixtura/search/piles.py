"""How a pile of one value, such as zeros among amounts, enters the views of the rows.

A mixture takes such columns for independent, and so takes their correlation for groups. The views
need not: a pile at a limit is drawn beyond it, and one that is related to nothing is left blank.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mixtura.arrays import Ints
from mixtura.families.base import Column, known_means
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.piled import Piled
from mixtura.table import Numbers, Table

#: Standard errors within which a correlation is chance, in nearly all tables of up to 60 columns.
_BY_CHANCE = 4


@dataclass(frozen=True)
class _WithoutPile(Gaussian):
    spike: float = 0.0

    def read(self, table: Table) -> tuple[Numbers, Ints]:
        cells, refused = super().read(table)
        return cells.without(cells.values == self.spike), refused


class Piles:
    def __init__(self, candidates: Iterable[Column]) -> None:
        self._piled = {column.name: column for column in candidates if isinstance(column, Piled)}

    def without_lumps(self, table: Table, columns: Sequence[Column]) -> list[Column]:
        """With a point mass in the place of each column whose pile would make a lump."""
        lumps = {name: c for name, c in self._piled.items() if c.makes_a_lump(c.read(table)[0])}
        return [lumps.get(column.name, column) for column in columns]

    def for_views(
        self, table: Table, plain: Sequence[Column], chosen: Sequence[Column]
    ) -> tuple[list[Column], list[Column]]:
        """The `plain` and the `chosen` columns. The latter were chosen given clusters, and lack
        their point mass where a cluster took the pile."""
        blanked = {column.name: _blanked(column) for column in self._unrelated(table, plain)}
        limited = {name: column for name, column in self._piled.items() if column.limited}

        def replaced(columns: Sequence[Column], by: dict[str, Gaussian]) -> list[Column]:
            return [replace(by[c.name], pooled=c.pooled) if c.name in by else c for c in columns]

        return replaced(plain, blanked), replaced(chosen, limited | blanked)

    def _unrelated(self, table: Table, plain: Sequence[Column]) -> list[Piled]:
        """The piles that go with no other column and no other pile. Zeros for readings that were
        not taken are such."""
        if not (piled := [*self._piled.values()]) or len(plain) == 1:
            return []
        forms = {column.name: column for column in (*plain, *map(_blanked, piled))}
        marks = [(c.read(table)[0].values == c.spike)[:, None] * 1.0 for c in piled]
        parts = marks + [column.features(column.read(table)[0]) for column in forms.values()]
        names = np.array([*(column.name for column in piled), *forms])
        owners, values = names.repeat([part.shape[1] for part in parts]), np.hstack(parts)
        centred = np.nan_to_num(values - known_means(values, 0))
        centred /= np.linalg.norm(centred, axis=0) + 1e-300
        errors = np.abs(centred[:, : len(piled)].T @ centred) * np.sqrt(len(centred))
        related = ((errors > _BY_CHANCE) & (owners[: len(piled), None] != owners)).any(axis=1)
        return [column for column, found in zip(piled, related, strict=True) if not found]


def _blanked(column: Piled) -> Gaussian:
    """With its pile read as holes. It stays `censored`: the mixture keeps it independent."""
    return _WithoutPile(
        column.name,
        centre=column.centre,
        scale=column.scale,
        step=column.step,
        floor=column.floor,
        censored=True,
        spike=column.spike,
        weight=column.weight,
    )
