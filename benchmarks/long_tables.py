"""The default on real tables with several rows for each subject, clean and with a typing error.

    python benchmarks/long_tables.py [--list] [--processes 2]   # the figures of docs/subjects.md

The tables are those of `ordinary` for which a plain fit suggests a subject and a time. `--list`
prints what is set aside in the clean ones.
"""

import argparse
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from planted_courses import index

from mixtura import Mixture, read_table
from mixtura.columns.screening import screen
from mixtura.errors import InputError

ORDINARY = Path(__file__).parent.parent.parent / "shared" / "ordinary"
#: Larger tables are left out, so that the run takes minutes.
MOST_CELLS = 60_000


def mistyped(frame, model):
    """The table with a decimal point misplaced in one number of a response, if it has any."""
    names = [name for name, family in model.families_.items() if family.endswith("linear")]
    if not (names := [name for name in names if frame[name].dtype.is_numeric()]):
        return None
    rng = np.random.default_rng(frame.height)
    column = frame[rng.choice(names)].cast(pl.Float64)
    row = int(rng.choice(np.flatnonzero(column.fill_null(0) != 0)))
    return frame.with_columns(column.scatter(row, 10 * column[row]))


def measured(path):
    warnings.simplefilter("ignore")
    try:
        table = read_table(path)
        long = table.n_rows * len(table.names) <= MOST_CELLS and screen(table, ()).long
        if not (long and long.time):
            return None
        frame = pl.read_csv(path, infer_schema_length=None).drop("rownames", strict=False)
        options = {"subject": long.subject, "time": long.time, "n_jobs": 1}
        began = time.perf_counter()
        model = Mixture(**options).fit(frame)
    except InputError:
        return None
    fitted, seconds = model.fitted_, time.perf_counter() - began
    far = fitted.training.table.arranged.far_cells
    figures = {
        "table": path.name.removesuffix(".csv.gz"),
        "subjects": long.n_subjects,
        "clusters": model.n_clusters_,
        "seconds": seconds,
        "cells": frame.height * len(fitted.schema.arrangement.fences),
        "far cells": sum(int(far[n].sum()) for n in fitted.schema.arrangement.fences if n in far),
        "far subjects": long.n_subjects - round(fitted.summary.total_weight),
        "notes": [
            n.worded() for n in fitted.summary.notices if n.kind in ("far_visits", "outliers")
        ],
    }
    if (spoilt := mistyped(frame, model)) is not None:
        figures["same"] = index(model.labels_, Mixture(**options).fit(spoilt).labels_)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--list", action="store_true")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as workers:
        found = workers.map(measured, sorted(ORDINARY.glob("*.csv.gz")))
        results = pl.DataFrame([figures for figures in found if figures])
    for figures in results.iter_rows(named=True) if options.list else ():
        print(*(f"{name}: {value}" for name, value in figures.items() if name != "notes"), sep=", ")
        print(*(f"    {note}\n" for note in figures["notes"]), sep="", end="")
    totals = results.select(pl.col(pl.Int64).sum()).row(0, named=True)
    print(f"{len(results)} tables; the median fit takes {results['seconds'].median():.1f} s.")
    print(f"Set aside: {totals['far cells']:,} of {totals['cells']:,} numbers,", end=" ")
    print(f"and {totals['far subjects']:,} of {totals['subjects']:,} subjects.")
    same = results["same"].drop_nulls()
    print(f"With a typing error, {(same > 0.9).sum()} of {len(same)} keep their clusters.")


if __name__ == "__main__":
    main()
