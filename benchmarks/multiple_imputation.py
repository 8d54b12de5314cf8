"""Whether regressions on multiply imputed tables are right, and the cost of a large table.

python benchmarks/multiple_imputation.py [--tables 200] [--processes 2] [--large]
"""

import argparse
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import polars as pl
from measuring import header, line
from scipy.special import expit

import mixtura
from mixtura.analysis.multiple import impute_many

ROWS, DRAWS, SLOPE = 500, 10, 0.5
DESIGNS = ("binary predictors", "an interaction", "a skewed outcome")


def terms(design, frame):
    """The outcome, and the predictors after a constant."""
    x, z, y = frame["x"], frame["z"], frame["y"]
    a, b = (frame[name] == "yes" for name in "ab")
    predictors = [x, a, x * a] if design == "an interaction" else [x, a, b]
    y = np.log(y) if design == "a skewed outcome" else y
    return np.asarray(y), np.column_stack([np.ones(len(z)), *predictors]).astype(float)


def regression(design, frame):
    y, X = terms(design, frame)
    inverse = np.linalg.inv(X.T @ X)
    slopes = inverse @ X.T @ y
    return slopes[1:], (((y - X @ slopes) ** 2).sum() / (ROWS - 4) * inverse.diagonal())[1:]


def trial(design, seed):
    """A fifth of the cells of four columns are missing, at odds that depend on a fifth column."""
    rng = np.random.default_rng((DESIGNS.index(design), seed))
    x, answers = rng.normal(size=ROWS), rng.choice(["no", "yes"], (2, ROWS))
    z = 0.5 * x + rng.normal(size=ROWS)
    frame = pl.DataFrame({"x": x, "a": answers[0], "b": answers[1], "z": z, "y": np.ones(ROWS)})
    y = SLOPE * terms(design, frame)[1][:, 1:].sum(axis=1) + rng.normal(0, 0.7, ROWS)
    frame = frame.with_columns(y=np.exp(y) if design == "a skewed outcome" else y)
    hidden = rng.random((4, ROWS)) < 0.4 * expit(z)
    holed = frame.with_columns(
        frame[name].scatter(np.flatnonzero(rows), None)
        for name, rows in zip("xaby", hidden, strict=True)
    )
    fitted = mixtura.MixtureImputer(n_jobs=1).fit(holed).fitted_
    tables = impute_many(fitted, fitted.read(None, 1), DRAWS, seed)
    fits = [regression(design, table.table.native()) for table in tables]
    pooled = mixtura.pool(*zip(*fits, strict=True), df=ROWS - 4)
    covered = (pooled["lower"] <= SLOPE) & (pooled["upper"] >= SLOPE)
    return np.array([pooled["estimate"], regression(design, frame)[0], covered], dtype=float)


def large_table():
    from sklearn.impute import IterativeImputer

    rng, (n, d) = np.random.default_rng(0), (100_000, 20)
    X = rng.normal(size=(n, d)) @ (np.eye(d) + rng.normal(0, 0.2, (d, d)))
    X += rng.normal(size=(5, d))[rng.integers(5, size=n)]
    holed = np.where(hidden := rng.random(X.shape) < 0.1, np.nan, X)
    header("100,000 × 20, 10% missing", "Seconds", "Peak MB", "RMSE")
    for kind in (mixtura.MixtureImputer, IterativeImputer):
        kind().fit_transform(holed[:200])
        start = time.perf_counter()
        errors = (kind().fit_transform(holed) - X)[hidden]
        seconds = time.perf_counter() - start
        tracemalloc.start()
        kind().fit_transform(holed)
        megabytes = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        line(kind.__name__, f"{seconds:.1f}", f"{megabytes:.0f}", f"{errors.std():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tables", type=int, default=200)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--large", action="store_true", help="time the large table instead")
    options = parser.parse_args()
    if options.large:
        large_table()
        raise SystemExit
    header("Design", "Pooled slopes over full-data ones", "Coverage of 95% intervals")
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as workers:
        for design in DESIGNS:
            trials = workers.map(partial(trial, design), range(options.tables), chunksize=5)
            pooled, full, covered = np.mean(list(trials), axis=0)
            ratios = ", ".join(f"{ratio:.3f}" for ratio in pooled / full)
            line(design, ratios, ", ".join(f"{share:.1%}" for share in covered))
