"""Iterations on a local Dask cluster, in memory and spilled to disk."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from contenders import timed
from distributed import Client, LocalCluster
from measuring import row

from mixtura import Mixture
from mixtura.engine.algorithms import Budget, run
from mixtura.table.partitions import Partitions

COLUMNS, GROUPS, FILE_ROWS, WORKERS, ITERATIONS = 10, 8, 1_000_000, 2, 3


def _write(folder, n_rows):
    rng = np.random.default_rng(0)
    centres = 3 * rng.standard_normal((GROUPS, COLUMNS))
    for part in range(n_rows // FILE_ROWS):
        rows = (
            rng.standard_normal((FILE_ROWS, COLUMNS))
            + centres[rng.integers(GROUPS, size=FILE_ROWS)]
        )
        path = Path(folder, f"{part:03}.parquet")
        pl.DataFrame(rows).write_parquet(path, compression="uncompressed", row_group_size=200_000)


def _fit(n_rows, memory):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(
            n_workers=WORKERS, memory_limit=memory, silence_logs=logging.ERROR, **options
        ) as cluster,
        Client(cluster),
    ):
        _write(folder, n_rows)
        model = Mixture(GROUPS, families="gaussian", covariance="full")
        whole = timed(lambda: model.fit(Partitions.read(folder)))[0]
        if np.abs(model.proportions_ - 1 / GROUPS).max() > 0.002:
            raise SystemExit(f"The planted groups were not found: {model.proportions_}.")
        fitted = model.fitted_
        data = fitted.training.source.encode(fitted.model.blocks, 1)
        seconds = timed(lambda: run(fitted.model, data, budget=Budget(ITERATIONS, 0)))[0]
    table = 8 * n_rows * COLUMNS
    iteration = seconds / (ITERATIONS + 1)
    note = (
        f"{iteration:.2g} s an iteration; {table / (WORKERS * memory):.1f} of the workers' memory"
    )
    row(f"Dask: {n_rows:,} × {COLUMNS}, K={GROUPS}, full", whole, note=note)


def dask():
    _fit(10_000_000, 4_000_000_000)
    _fit(60_000_000, 800_000_000)
