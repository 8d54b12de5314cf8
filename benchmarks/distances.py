"""Trees, Gower distances and k-medoids beside their peers. Prints Markdown.

python benchmarks/distances.py [memory] [linkage] [gower] [medoids]

mixtura is timed from the caller's array or frame, with its checks, on all cores. Gower needs R
with the cluster package.
"""

import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import kmedoids
import numpy as np
import polars as pl
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist

from mixtura import Hierarchy, KMedoids
from mixtura.columns.distances import measure
from mixtura.spec.spec import Spec

REPEATS = 3
DAISY = """
arguments <- commandArgs(TRUE)
table <- read.csv(arguments[1], stringsAsFactors = TRUE, na.strings = "")
seconds <- Inf
for (i in seq_len(as.integer(arguments[3])))
  seconds <- min(seconds, system.time(d <- cluster::daisy(table, metric = "gower"))[["elapsed"]])
writeBin(as.vector(d), arguments[2])
cat(seconds)
"""


def groups(n, d=8, k=10):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, d)) + 2 * rng.normal(size=(k, d))[rng.integers(k, size=n)]


def timed(job):
    """The result, and the best time after a run that compiles."""
    result, times = job(), []
    for _ in range(REPEATS):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return result, min(times)


def line(workload, own, peer, theirs, least, check):
    ratio = theirs / own
    target = f"at least {least:.2g}×: {'met' if ratio >= least else 'MISSED'}"
    return workload, f"{own:.3f} s", f"{peer} {theirs:.3f} s", f"{ratio:.1f}×", target, check


def memory():
    """It runs first, so that the process's peak is its own."""
    X = groups(100_000)
    start = time.perf_counter()
    tree = Hierarchy(10, "ward", "euclidean").fit(X).linkage_
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    np.testing.assert_allclose((tree[:, 2] ** 2).sum() / 2, ((X - X.mean(axis=0)) ** 2).sum())
    yield (
        "Ward, 100,000 × 8",
        f"{peak:.2f} GB, {seconds:.0f} s",
        f"SciPy not run: its distances take {4 * len(X) ** 2 / 1e9:.0f} GB",
        "",
        f"under 1 GB: {'met' if peak < 1 else 'MISSED'}",
        "mergers add up to the total sum of squares",
    )


def linkage():
    X = groups(10_000)
    for method in ("ward", "single"):
        model, own = timed(partial(Hierarchy(10, method, "euclidean").fit, X))
        tree, theirs = timed(partial(hierarchy.linkage, X, method))
        np.testing.assert_allclose(model.linkage_, tree, rtol=1e-9)
        yield line(f"{method.capitalize()}, 10,000 × 8", own, "SciPy", theirs, 3, "same tree")


def gower():
    rng, n = np.random.default_rng(0), 5000
    columns = [*groups(n).T, *rng.choice(list("uvwxy"), (4, n))]
    holes = (np.flatnonzero(rng.random(n) < 0.05) for _ in columns)
    frame = pl.DataFrame(
        pl.Series(f"x{j}", cells).scatter(rows, None)
        for j, (cells, rows) in enumerate(zip(columns, holes, strict=True))
    )
    distances, own = timed(
        lambda: measure(frame, Spec.of("tree", metric="gower")).space.condensed()
    )
    with tempfile.TemporaryDirectory() as folder:
        table, result = Path(folder, "table.csv"), Path(folder, "distances")
        frame.write_csv(table)
        theirs = float(
            subprocess.check_output(["Rscript", "-e", DAISY, table, result, str(REPEATS)])
        )
        np.testing.assert_allclose(distances, np.fromfile(result), atol=1e-12)
    yield line("Gower, 5,000 × 12 mixed, 5% missing", own, "R daisy", theirs, 10, "same distances")


def peer_medoids(X, k):
    return kmedoids.fasterpam(cdist(X, X) if X.shape[1] < len(X) else X, k, random_state=0)


def medoids():
    for n, k, given in [
        (2000, 10, "rows"),
        (5000, 10, "rows"),
        (10_000, 10, "rows"),
        (2000, 10, "distances"),
        (5000, 10, "distances"),
        (5000, 100, "distances"),
    ]:
        X = groups(n) if given == "rows" else cdist(groups(n), groups(n))
        model, own = timed(
            partial(KMedoids(k, "euclidean" if given == "rows" else "precomputed").fit, X)
        )
        found, theirs = timed(partial(peer_medoids, X, k))
        excess = model.inertia_ / found.loss - 1
        assert excess < 0.01, f"The total distance is {excess:.1%} above the peer's."
        workload = f"k-medoids, {n:,} rows, K = {k}, from {given}"
        yield line(workload, own, "kmedoids", theirs, 1 / 1.5, f"total distance {excess:+.2%}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, linkage, gower, medoids)}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from {', '.join(parts)}.")
    print("| Workload | mixtura | Peer | Speed-up | Target | Check |\n|---|---|---|---|---|---|")
    for name, part in parts.items():
        if name in (sys.argv[1:] or parts):
            for cells in part():
                print("|", " | ".join(cells), "|", flush=True)
