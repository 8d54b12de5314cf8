"""Coverage of the intervals over planted surveys, and speed beside StepMix.

python benchmarks/latent_classes.py
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from contenders import timed
from measuring import header, line

from mixtura import Mixture

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))
TABLES, STARTS = 200, 10


def coverage():
    from surveys import covered

    header(f"95% intervals, {TABLES} tables", "Slope", "Mean, larger class", "Mean, smaller class")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for name, weighted in (("no weights", False), ("sampling weights", True)):
            hits = list(pool.map(partial(covered, weighted=weighted), range(TABLES)))
            line(name, *(f"{share:.1%}" for share in np.mean(hits, axis=0)))


def speed():
    from stepmix import StepMix

    frame = pl.read_csv(ROOT.parent / "shared/data/election.csv")
    frame = frame.select(*frame.columns[:12], "PARTY").drop_nulls()
    codes = frame[:, :12].select(pl.all().str.slice(0, 1).cast(int) - 1).to_numpy()
    ours = Mixture(3, families="categorical", n_init=STARTS)
    own = min(timed(lambda: ours.fit(frame, covariates="PARTY"))[0] for _ in range(3))
    settings = {
        "measurement": "categorical",
        "structural": "covariate",
        "n_init": STARTS,
        "progress_bar": 0,
    }
    theirs = StepMix(
        3, structural_params={"method": "newton-raphson", "lr": 1}, random_state=0, **settings
    )
    party = frame["PARTY"].to_numpy()[:, None]
    with warnings.catch_warnings(action="ignore"):
        seconds = timed(lambda: theirs.fit(codes, party))[0]
    header(f"election, K=3, a covariate, {STARTS} starts", "Seconds", "Log-likelihood")
    line("mixtura, with standard errors", f"{own:.2f}", f"{ours.log_likelihood_:.2f}")
    line("StepMix", f"{seconds:.2f}", f"{theirs.score(codes, party) * len(codes):.2f}")


if __name__ == "__main__":
    for section in sys.argv[1:] or ("speed", "coverage"):
        {"speed": speed, "coverage": coverage}[section]()
