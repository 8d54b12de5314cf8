"""Whole searches, and the command as a user runs it."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from contenders import timed
from measuring import row
from workloads import Workload, mixed_frame

import mixtura

ROOT = Path(__file__).parent.parent
REAL = ROOT.parent / "shared" / "real"
#: How long `Mclust` is waited for, in seconds.
PATIENCE = 40
# A child's peak memory starts from its parent's, so a small process has to start the command.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
MCLUST = """
suppressMessages(library(mclust)); X <- read.csv(commandArgs(TRUE)[1], header = FALSE)
cat(system.time(Mclust(X, verbose = FALSE))[["elapsed"]])
"""


def _search(X, repeats=3):
    """The least seconds of a default search."""
    return min(timed(partial(mixtura.Mixture().fit, X))[0] for _ in range(repeats))


def _beside_mclust(name, X):
    """Returns the ratio, if there is one."""
    own, theirs, note = _search(X, 2), None, "not installed"
    if shutil.which("Rscript"):
        with tempfile.TemporaryDirectory() as folder:
            np.savetxt(path := Path(folder, "rows.csv"), X, delimiter=",")
            try:
                command = ["Rscript", "-e", MCLUST, path]
                theirs, note = float(subprocess.check_output(command, timeout=PATIENCE)), ""
            except subprocess.TimeoutExpired:
                note = f"stopped after {PATIENCE} s"
    row(f"search: {name}, {len(X):,} × {X.shape[1]}", own, "Mclust", theirs, note)
    return theirs and theirs / own


def real():
    index = pl.read_csv(REAL / "index.csv").filter(kind="numeric").sort("rows")
    tables = {n: pl.read_csv(REAL / f"{n}.csv", infer_schema_length=None) for n in index["name"]}
    # Two of them are the same rows under other classes.
    distinct = {frame.drop("truth").write_csv(): name for name, frame in tables.items()}.values()
    ratios = [_beside_mclust(name, tables[name].drop("truth").to_numpy()) for name in distinct]
    if finished := list(filter(None, ratios)):
        print(f"| geometric mean of those | | | | {np.exp(np.log(finished).mean()):.1f} | |")


def library():
    _beside_mclust("four planted groups", Workload("full", 10_000, 10, 4).make()[0])
    rng, places = np.random.default_rng(0), np.arange(40)
    root = np.linalg.cholesky(0.7 ** np.abs(places - places[:, None]))
    X = rng.normal(size=(500, 40)) @ root.T + rng.normal(0, 1.2, (3, 40))[rng.integers(3, size=500)]
    holed = _search(np.where(rng.random(X.shape) < 0.3, np.nan, X))
    note = f"{holed / _search(X):.1f} times the complete table"
    row("search: 500 × 40, correlated, 30% missing", holed, note=note)
    y, x = np.mgrid[:1000, :1000] / 1000
    truth = ((x - 0.4) ** 2 + (y - 0.5) ** 2 < 0.12).ravel()
    pixels, model = rng.normal(1.35 * truth)[:, None], mixtura.Mixture(2)
    seconds = min(timed(partial(model.fit, pixels, neighbours=x.shape))[0] for _ in range(2))
    wrong = np.mean(model.labels_ != truth)
    note = f"{min(wrong, 1 - wrong):.1%} wrong"
    row("Neighbourhood EM: 1,000,000 pixels, K=2", seconds, note=note)


def _launched(folder, source, arguments):
    """Seconds and peak megabytes. Each version of the source keeps its kernels in the folder."""
    words = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "mixtura", *map(str, arguments)]
    own = {"PYTHONPATH": source, "NUMBA_CACHE_DIR": str(Path(folder, "cache"))}
    seconds, kilobytes = subprocess.check_output(words, cwd=folder, env=os.environ | own).split()
    return float(seconds), float(kilobytes) / 1024


def command(name, folder, *arguments, repeats=2):
    sources = list(filter(None, (str(ROOT / "src"), os.environ.get("BASELINE"))))
    for source in sources:
        # As pip does on installing.
        compileall.compile_dir(source, quiet=1)
    versions = [partial(_launched, folder, source, arguments) for source in sources]
    turns = [[each() for each in versions] for _ in range(repeats)]
    own, *others = map(min, zip(*turns, strict=True))
    memory = " and ".join(f"{megabytes:,.0f}" for _, megabytes in (own, *others))
    row(name, own[0], *(("baseline", others[0][0]) if others else ()), note=f"{memory} MB")


def commands():
    with tempfile.TemporaryDirectory() as folder:
        first = "fit", ROOT / "examples/penguins.csv", "--compare=species", "--ignore=sex,year"
        command("the README's command, first run", folder, *first, repeats=1)
        command("the README's command, later runs", folder, *first, repeats=3)
        command("`fit`: srbct, 83 × 1,000", folder, "fit", REAL / "srbct.csv", "--ignore=truth")
        wide = np.random.default_rng(0).normal(size=(200, 20_000)).round(3)
        pl.DataFrame(wide).write_csv(Path(folder, "wide.csv"))
        command("`inspect`: 200 × 20,000 CSV", folder, "inspect", "wide.csv")
        mixed_frame(1_000_000)[0].write_csv(Path(folder, "mixed.csv"))
        command("`inspect`: 1,000,000 × 20 mixed CSV", folder, "inspect", "mixed.csv")
        command("`fit` of the same, to the report", folder, "fit", "mixed.csv")
        mixed_frame(30_000)[0].write_csv(Path(folder, "mixed.csv"))
        command("`tree`: 30,000 × 20 mixed", folder, "tree", "mixed.csv", repeats=1)
