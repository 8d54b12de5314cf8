"""How good the fills are: known cells are hidden, filled, and compared with what they held."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mixtura.analysis import filling
from mixtura.analysis.rows import subset
from mixtura.columns.plain_cells import values_at
from mixtura.engine.prediction import Reading
from mixtura.result.fitted import Result
from mixtura.table import Cells
from mixtura.table.partitions import sample_positions

#: A tenth of the cells of so many rows give a column's error to about 5%.
_HIDDEN, _ROWS = 0.1, 2000


class Check(NamedTuple):
    """Some known cells of one column, and what they were filled with."""

    column: str
    observed: NDArray[Any]
    filled: NDArray[Any]
    #: The mean, or the commonest level, of the cells that were not hidden.
    plain: Any

    @property
    def numeric(self) -> bool:
        return self.observed.dtype != object

    def error(self, guesses: Any) -> float:
        """The root mean square for numbers, and the share that is wrong for levels."""
        if self.numeric:
            return float(np.sqrt(np.mean((guesses - self.observed) ** 2)))
        return float(np.mean(guesses != self.observed))


def check_fills(fitted: Result, reading: Reading, seed: int) -> list[Check]:
    """An ensemble of these very rows is fitted again without the hidden cells."""
    rng, rows = np.random.default_rng((seed, 3)), fitted.training and fitted.training.to_fill()
    if rows:
        reading = rows.reading
    else:
        reading = subset(reading, sample_positions(reading.table.n_rows, _ROWS, seed))
    known = dict(reading.named_cells())
    masks = {name: (rng.random(len(c)) < _HIDDEN) & ~c.incomplete for name, c in known.items()}
    parts = [
        [known[c.name].without(masks[c.name]) for c in b.columns] for b in reading.model.blocks
    ]
    hidden, ensemble = replace(reading, cells=parts), fitted.ensemble
    if rows:
        cells = rows.cells | {n: c for n, c in hidden.named_cells() if n in rows.cells}
        ensemble = replace(rows, reading=hidden, cells=cells).fit(seed, reading.threads)
    checks = []
    for name, fill in filling.estimates(hidden, 0, ensemble).items():
        fill, others = fill.take(masks[name][fill.rows]), known[name].without(masks[name])
        if len(fill.rows) and not others.incomplete.all():
            observed = values_at(known[name], fill.rows)
            checks.append(Check(name, observed, fill.values, _plain(others)))
    return sorted(checks, key=lambda check: fitted.schema.used.index(check.column))


def _plain(cells: Cells) -> Any:
    values = values_at(cells, np.flatnonzero(~cells.incomplete))
    if values.dtype != object:
        return values.mean()
    levels, counts = np.unique(values, return_counts=True)
    return levels[counts.argmax()]


def quality_frame(checks: list[Check]) -> pl.DataFrame:
    schema = {"column": str, "cells": int, "measure": str, "error": float, "plain_error": float}
    lines = [
        (
            check.column,
            len(check.observed),
            "root mean square" if check.numeric else "share wrong",
            check.error(check.filled),
            check.error(check.plain),
        )
        for check in checks
    ]
    return pl.DataFrame(lines, schema, orient="row")
