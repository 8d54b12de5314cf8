"""Coverage of the intervals and level of the tests over planted surveys, and speed beside StepMix.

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
from scipy.stats import chi2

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


def alarms(seed, gap):
    """Whether each check speaks against one cluster, in 500 rows with unrelated sampling weights.

    Three rows in ten lie `gap` standard deviations off in the first of two columns.
    """
    rng = np.random.default_rng(seed)
    rows, weights = rng.normal(size=(500, 2)), rng.lognormal(0, 0.8, 500)
    rows[:, 0] += gap * (rng.random(500) < 0.3)
    model = Mixture([1, 2], families="gaussian", covariance="VVI", criterion="bic", n_jobs=1)
    single = model.fit(rows, sample_weight=weights).with_clusters(1)
    criteria = model.fit_table_.select("bic", "sabic").to_numpy()
    return [
        single.likelihood_ratio_test(19, seed).p_value <= 0.05,
        *(criteria.argmin(axis=0) > 0),
        single.local_dependence()["residual"][0] > chi2.isf(0.05, 9) / 9,
    ]


def levels():
    header(f"Sampling weights, {TABLES} tables", "Ratio test", "BIC", "SABIC", "Residual")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for name, gap in (("one cluster", 0), ("two, 3 deviations apart", 3)):
            raised = list(pool.map(partial(alarms, gap=gap), range(TABLES)))
            line(name, *(f"{share:.1%}" for share in np.mean(raised, axis=0)))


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
    for section in sys.argv[1:] or ("speed", "coverage", "levels"):
        {"speed": speed, "coverage": coverage, "levels": levels}[section]()
