"""One iteration beside each peer, and how it scales with threads and rows."""

import shutil
import time
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import contenders as c
import numpy as np
from measuring import isolated, measure, row
from threadpoolctl import threadpool_limits
from workloads import DIAGONAL, FULL, KMEANS, MIXED, Workload

#: Each peer's name, whether it is installed, and how closely its objective must agree.
PEERS = {
    c.scikit_learn: ("scikit-learn", True, 1e-8),
    c.stepmix: ("StepMix", find_spec("stepmix"), 1e-6),
    c.gmmx: ("gmmx (float32)", find_spec("gmmx"), 1e-4),
    c.faiss: ("faiss (float32)", find_spec("faiss"), 1e-4),
    c.mclust: ("mclust (one thread)", shutil.which("Rscript"), 1e-8),
}
CONTESTS = {
    MIXED: [c.stepmix],
    DIAGONAL: [c.scikit_learn, c.gmmx, c.mclust],
    FULL: [c.scikit_learn, c.gmmx, c.mclust],
    KMEANS: [c.scikit_learn, c.faiss],
    **{
        Workload(model, n, d, k, iterations=iterations): [c.scikit_learn]
        for n, d, k, iterations in [(50_000, 100, 10, 10), (200_000, 10, 100, 5), (500, 4, 3, 200)]
        for model in ("diag", "full")
    },
    Workload("kmeans", 50_000, 100, 10): [c.scikit_learn, c.faiss],
    Workload("kmeans", 200_000, 10, 100): [c.scikit_learn, c.faiss],
    Workload("kmeans", 5000, 4, 10): [c.scikit_learn],
}


def peers():
    for workload, rivals in CONTESTS.items():
        own = isolated(measure, c.mixtura, workload)
        for rival in rivals:
            name, installed, tolerance = PEERS[rival]
            if not installed:
                row(workload, own.fit, name, note="not installed")
                continue
            theirs = isolated(measure, rival, workload)
            if abs(theirs.objective / own.objective - 1) > tolerance:
                raise SystemExit(
                    f"{name} ends at {theirs.objective}, and mixtura at {own.objective}."
                )
            iteration = f"{1000 * own.iteration:.3g} ms, {theirs.iteration / own.iteration:.1f}×"
            memory = f"{own.memory / 1e6:,.0f} and {theirs.memory / 1e6:,.0f} MB"
            row(workload, own.fit, name, theirs.fit, f"{iteration}; {memory}")
    row("kmeans: the first, with 32 real groups, to the end", *isolated(_converged, KMEANS))


def _converged(workload):
    from sklearn.cluster import KMeans as Theirs

    from mixtura import KMeans

    rng, (n, d, k) = np.random.default_rng(0), (workload.n, workload.d, workload.k)
    X = rng.normal(size=(n, d)) + rng.normal(0, 3, (k, d))[rng.integers(k, size=n)]
    own, theirs = (kind(k, init=X[:k], n_init=1, tol=0) for kind in (KMeans, Theirs))
    seconds = [min(c.timed(partial(each.fit, X))[0] for _ in range(2)) for each in (own, theirs)]
    if (own.labels_ != theirs.labels_).any():
        raise SystemExit("scikit-learn ends with other labels.")
    return seconds[0], "scikit-learn", seconds[1], f"{own.n_iter_} iterations; the same labels"


def _step(workload, threads=None):
    """One iteration on rows that are already encoded."""
    from mixtura import Mixture
    from mixtura.compute.threads import thread_count
    from mixtura.engine.sweep import sweep

    X, labels = workload.make()
    families = dict(enumerate(c.MIXED_FAMILIES)) if workload.model == "mixed" else "gaussian"
    covariance = "full" if workload.model == "full" else "diag"
    estimator = Mixture(init=labels, families=families, covariance=covariance, max_iter=1)
    fitted = estimator.fit(X).fitted_
    model, data = (
        fitted.model,
        fitted.training.source.encode(fitted.model.blocks, thread_count(threads)),
    )
    return lambda: model.maximize(*sweep(model, data)[:3])


def _in_turns(steps, seconds=12):
    """Medians of turns, since a shared machine's cores change speed from second to second.

    A turn has several steps in a row, as a fit has: a thread that slept may wake on a busy core.
    """
    turns, end = [], time.perf_counter() + seconds
    with threadpool_limits(1):
        while time.perf_counter() < end:
            turns += zip(*([c.timed(step)[0] for _ in range(8)] for step in steps), strict=True)
    return np.median(turns, axis=0)


def _by_threads(workload):
    """Beside it, small matrix products that share nothing show what a second core can give."""
    from mixtura.compute.threads import thread_map

    matrices = list(np.ones((32, 200, 200)))
    products = [partial(thread_map, lambda matrix: matrix @ matrix, matrices, n) for n in (1, 2)]
    return _in_turns([_step(workload, 1), _step(workload, 2), *products])


def _beside(one, other):
    return _in_turns([_step(one), _step(other)])


def scaling():
    for workload in (MIXED, FULL):
        one, two, alone, paired = isolated(_by_threads, workload)
        note = f"matrix products gain {alone / paired:.1f}"
        row(f"an iteration of {workload}", two, "one thread", one, note)
    for other in (replace(FULL, n=10 * FULL.n), replace(FULL, missing=0.05)):
        usual, own = isolated(_beside, FULL, other)
        row(f"an iteration of {other}", own, note=f"{own / usual:.1f} times that of {FULL}")
