"""How well the default finds dozens or hundreds of planted groups, left open and told their count.

    python benchmarks/many.py [--first 200] [--tables 80] [--processes 2]

The constants for compact groups were set on the first 200 tables. Later ones are held out.
"""

import argparse
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import polars as pl
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

import mixtura

SHAPES = ["round", "own", "tied", "t", "skew", "bent", "spread"]


def rotation(rng, d):
    return np.linalg.qr(rng.normal(size=(d, d)))[0]


def centres(rng, count, d, packed):
    """Among few columns, `packed` ones are evenly spaced."""
    if d > 5:
        return rng.normal(size=(count, d))
    if not packed:
        return rng.uniform(size=(count, d))
    places, chosen = rng.uniform(size=(8 * count, d)), [0]
    while len(chosen) < count:
        chosen.append(cdist(places, places[chosen]).min(axis=1).argmax())
    return places[chosen]


def shaped(rng, noise, truth, shape):
    (n, d), count = noise.shape, truth.max() + 1
    if shape == "t":
        noise /= np.sqrt(rng.chisquare(5, (n, 1)) / 3)
    if shape == "skew":
        noise = (np.exp(noise / 2) - 1.13) / 0.6
    if shape == "spread":
        noise *= np.exp(rng.normal(-0.2, 0.4, count))[truth, None]
    if shape == "bent":
        noise[:, 1] = 0.4 * noise[:, 1] + 0.6 * (noise[:, 0] ** 2 - 1)
    for k in range(count if shape in ("own", "bent") else 0):
        scales = 1.4 * np.exp(-1.2 * rng.random(d)) if shape == "own" else 1
        noise[truth == k] = noise[truth == k] * scales @ rotation(rng, d)
    return noise


def planted(index):
    """The rows, their groups, and what kind of table it is."""
    rng = np.random.default_rng(1000 + index)
    count = int(np.exp(rng.uniform(np.log(14), np.log(300))))
    d, power = rng.choice([2, 3, 5, 10, 20, 40, 100, 256]), rng.choice([0, 0, 0.7, 1.2])
    n = int(np.clip(count * np.exp(rng.uniform(np.log(50), np.log(600))), 1000, 60_000))
    shape, packed, gap = rng.choice(SHAPES), rng.choice(2), rng.choice([3.5, 4.5, 6, 9])
    shares = np.arange(1, count + 1) ** -power
    truth, noise = rng.choice(count, n, p=shares / shares.sum()), rng.normal(size=(n, d))
    means = centres(rng, count, d, packed)
    nearest = np.sort(cdist(means, means), axis=1)[:, 1]
    means *= gap * (1 if d < 40 else 1.3) / np.quantile(nearest, 0.25)
    X = means[truth] + shaped(rng, noise, truth, shape)
    if shape == "tied":
        X = X / np.sqrt(np.arange(1, d + 1)) @ rotation(rng, d)
    return X, truth, {"sizes": "unequal" if power else "equal", "gap": float(gap)}


def measure(index):
    warnings.simplefilter("ignore")
    X, truth, record = planted(index)
    count = len(np.unique(truth))
    methods = {
        "open": mixtura.Mixture(n_jobs=1),
        "told": mixtura.Mixture(count, n_jobs=1),
        "k-means, told": KMeans(count, random_state=0),
    }
    for name, method in methods.items():
        began = time.perf_counter()
        with threadpool_limits(1):
            labels = method.fit_predict(X)
        record[f"{name}, s"] = time.perf_counter() - began
        record[f"{name}, ARI"] = adjusted_rand_score(truth, labels)
    return record | {"count within 10%": abs(methods["open"].n_clusters_ / count - 1) <= 0.1}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=200)
    parser.add_argument("--tables", type=int, default=80)
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        indices = range(options.first, options.first + options.tables)
        results = pl.DataFrame(pool.map(measure, indices))
    figures = pl.len(), pl.exclude("sizes", "gap").mean().round(3)
    with pl.Config(tbl_cols=-1, tbl_width_chars=150, tbl_formatting="MARKDOWN"):
        print(results.select(figures))
        for kind in "sizes", "gap":
            print(results.group_by(kind).agg(figures).sort(kind))


if __name__ == "__main__":
    main()
