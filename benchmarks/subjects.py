"""Subjects and regressions: against flexmix, on planted cohorts, and as the subjects grow many.

python benchmarks/subjects.py [flexmix] [coverage] [adjust] [scale]

flexmix needs Debian's r-cran-flexmix, and reads ../shared.
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
from measuring import header, line
from planted_courses import batches, index

from mixtura import Mixture

DATA = Path(__file__).parents[2] / "shared" / "data"
STARTS = 10
FLEXMIX = """
suppressMessages(library(flexmix)); set.seed(1); d <- read.csv("{path}")
seconds <- system.time(m <- stepFlexmix({formula}, data = d, k = {count}, nrep = {starts},
    model = FLXMRglm(family = "{family}"), verbose = FALSE, control = list(minprior = 0)))
cat(logLik(m), seconds[["elapsed"]])
"""


def cohort(seed, n, count, gap=5.0, visits=None):
    """Classes whose levels and slopes lie `gap` standard deviations apart, on a circle. Returns the
    visits, and the classes' slopes."""
    rng = np.random.default_rng(seed)
    owners = np.arange(n).repeat(visits or rng.integers(2, 9, n))
    angles = 2 * np.pi * (np.arange(count) / count + rng.random())
    radius = gap / 2 / np.sin(np.pi / max(count, 2))
    classes, t = rng.integers(count, size=n), rng.uniform(0, 5, len(owners))
    effects = rng.normal(size=(2, n))
    noise = rng.normal(size=len(t))
    levels, slopes = radius * np.array([np.cos(angles), np.sin(angles)])[:, classes] + effects
    y = 20 + levels[owners] + slopes[owners] / 2 * (t - 2.5) + 0.7 * noise
    return pl.DataFrame({"id": owners, "t": t, "y": y}), radius * np.sin(angles) / 2


def timed(model, frame):
    start = time.perf_counter()
    model.fit(frame)
    return time.perf_counter() - start


def against_flexmix():
    npreg, chicks = (pl.read_csv(DATA / f"{name}.csv") for name in ("npreg", "chick_weight"))
    npreg = npreg.with_columns(x2=pl.col("x") ** 2)
    chicks = chicks.select(y="weight", t="Time", id="Chick")
    planted = [cohort(0, n, 3, visits=10)[0] for n in (1000, 10_000)]
    courses = {"subject": "id", "time": "t", "families": "linear:random=0"}
    jobs = [
        ("npreg, normal", npreg["yn", "x", "x2"], 2, "yn ~ x + x2", {"predictors": ["x", "x2"]}),
        (
            "npreg, counts",
            npreg["yp", "x"],
            2,
            "yp ~ x",
            {"predictors": "x", "families": "poisson"},
        ),
        ("chick_weight", chicks, 3, "y ~ t + I(t^2) | id", courses | {"degree": 2}),
        ("1,000 subjects", planted[0], 3, "y ~ t | id", courses | {"degree": 1}),
        ("10,000 subjects", planted[1], 3, "y ~ t | id", courses | {"degree": 1}),
    ]
    header("table", "log-likelihood", "flexmix's", "seconds", "flexmix's", "ratio")
    for name, frame, count, formula, options in jobs:
        options = {"families": "gaussian"} | options
        model = Mixture(count, n_init=STARTS, n_jobs=1, **options)
        own = min(timed(model, frame) for _ in range(3))
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            frame.write_csv(file.name)
            family = "poisson" if options["families"] == "poisson" else "gaussian"
            settings = {"formula": formula, "count": count, "starts": STARTS, "family": family}
            script = FLEXMIX.format(path=file.name, **settings)
            output = subprocess.run(["Rscript", "-e", script], capture_output=True, check=True)
        best, theirs = map(float, output.stdout.split())
        likelihoods = f"{model.log_likelihood_:.2f}", f"{best:.2f}"
        line(name, *likelihoods, f"{own:.3f}", f"{theirs:.2f}", f"{theirs / own:.0f}")


def regressions(seed):
    rng, slopes = np.random.default_rng(seed), np.array([-0.5, 1.0])
    x, classes = rng.uniform(-3, 3, 400), rng.integers(2, size=400)
    return pl.DataFrame({"t": x, "y": classes + slopes[classes] * x + rng.normal(size=400)}), slopes


def coverage(n_tables=200):
    header("tables", "95% intervals of slopes that cover")
    for name, make, options in (
        (
            "two courses",
            lambda seed: cohort(seed, 200, 2, 4),
            {"subject": "id", "time": "t", "degree": 1},
        ),
        ("two crossing regressions", regressions, {"predictors": "t"}),
    ):
        covered = []
        for frame, slopes in map(make, range(n_tables)):
            found = Mixture(2, n_jobs=1, **options).fit(frame).slopes_.filter(term="t")
            lower, upper = found.sort("estimate").select("lower", "upper").to_numpy().T
            covered.append((lower <= np.sort(slopes)) & (np.sort(slopes) <= upper))
        line(name, f"{np.mean(covered):.1%}")


def adjusting(n_tables=90):
    """The ARI, or for one group whether it is left whole."""
    header("groups over the batches", "adjusted", "had there been no batches", "seconds")
    figures = {}
    for frame, unshifted, groups, spread in map(batches, range(n_tables)):
        model = Mixture(adjust=[name for name in ("batch", "age") if name in frame.columns])
        seconds, plain = timed(model, frame), Mixture().fit(unshifted)
        found = index(groups, model.labels_), index(groups, plain.labels_), seconds
        figures.setdefault(spread, []).append(found)
    for spread, found in figures.items():
        line(spread, *(f"{mean:.2f}" for mean in np.mean(found, axis=0)))


def scale():
    header("subjects of ten visits", "clusters", "seconds", "peak MB")
    for n in (10_000, 100_000):
        frame, model = cohort(0, n, 3, visits=10)[0], Mixture(subject="id", time="t")
        seconds = timed(model, frame)
        tracemalloc.start()
        model.fit(frame)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        line(f"{n:,}", model.n_clusters_, f"{seconds:.1f}", f"{peak / 1e6:.0f}")


if __name__ == "__main__":
    parts = {"flexmix": against_flexmix, "coverage": coverage, "adjust": adjusting, "scale": scale}
    for part in sys.argv[1:] or parts:
        parts[part]()
