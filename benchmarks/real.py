"""The default search on every table in a folder, judged by the classes in their `truth` columns.

    python benchmarks/real.py [FOLDER] [--seeds 5] [--only iris,wine13] [--processes 2]
    python benchmarks/real.py [FOLDER] --cache DIR [heard=0.6 ...] [--leave-one-out]

The first form prints the table of docs/search.md, beside the peers in the folder's `index.csv`.
The second fits each table's candidates once, keeps their ballots in DIR, and then tries a rule on
them in seconds. Time with one process only.
"""

import argparse
import pickle
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from measuring import header, line

import mixtura
from mixtura.analysis.agreement import adjusted_rand
from mixtura.columns.preparation import Inputs, Preparation
from mixtura.compute.threads import single_threaded_blas
from mixtura.search.election import Election, Rule
from mixtura.search.poll import Poll
from mixtura.search.trial import Trial
from mixtura.spec.spec import Spec

REAL = Path(__file__).parent.parent.parent / "shared" / "real"
PEERS = {"mixtura": "0.1.0", "kmeans": "k-means", "sklearn": "scikit-learn", "mclust": "mclust"}
#: What leaving one table out chooses among. Ballots hold no joins below the default `heard`.
GRID = {"heard": (0.7, 0.8, 0.9), "steep": (0.4, 0.6, 0.8, 1.0), "same": (0.7, 0.8, 0.9, 0.99)}


def with_truth(path):
    table = mixtura.read_table(path)
    return table, np.unique(table.categories("truth").codes, return_inverse=True)[1]


def judged(threads, told, case):
    """The classes, K, and the ARI by default, when told K and of the best alternative; seconds."""
    (table, truth), options = with_truth(case[0]), {"random_state": case[1], "n_jobs": threads}
    start = time.perf_counter()
    model = mixtura.Mixture(ignore="truth", **options).fit(table)
    seconds, classes = time.perf_counter() - start, int(truth.max()) + 1
    given = mixtura.Mixture(classes, ignore="truth", **options).fit(table) if told else model
    best = max(adjusted_rand(truth, each) for each in (model.labels_, *model.alternatives_))
    scores = (adjusted_rand(truth, each.labels_) for each in (model, given))
    return classes, model.n_clusters_, *scores, best, seconds


def table_of_results(paths, seeds, each, threads):
    index = paths[0].with_name("index.csv")
    peers = {row["name"]: row for row in pl.read_csv(index).to_dicts()} if index.exists() else {}
    header("Table", "Classes", "K", "ARI", "Told K", "Best other", "Seconds", *PEERS.values())
    results, others = [], []
    for path, own in zip(
        paths, each(partial(judged, threads, True), product(paths, [0])), strict=True
    ):
        others.append([peers.get(path.stem, {}).get(f"{name}_ari") for name in PEERS])
        results.append(own)
        cells = ("" if x is None else f"{x:.2f}" for x in (*own[2:], *others[-1]))
        line(path.stem, *own[:2], *cells)
    own, others = np.array(results), np.ma.masked_invalid(np.array(others, dtype=float))
    right = f"{(own[:, 0] == own[:, 1]).sum()} right"
    means = (f"{x:.3f}" for x in (*own[:, 2:].mean(axis=0), *others.mean(axis=0).filled(np.nan)))
    line("**mean**", "", right, *means)
    for seed in range(1, seeds):
        own = np.array(list(each(partial(judged, threads, False), product(paths, [seed]))))
        print(f"Seed {seed}: ARI {own[:, 2].mean():.3f}, {(own[:, 0] == own[:, 1]).sum()} right")


def election_of(cache, threads, path):
    """What an election needs, and the sample's truth. It is kept as a pickle."""
    if not (file := cache / f"{path.stem}.pickle").exists():
        table, truth = with_truth(path)
        with single_threaded_blas(), np.errstate(all="ignore"):
            spec = Spec.of("mixture", ignore="truth", n_jobs=threads)
            poll = Poll((trial := Trial(Preparation(Inputs(table), spec))).explore())
            poll.widen()
            polled = list(poll.ballots()), trial.sample.row_weights, poll.gaussian
        file.write_bytes(pickle.dumps((polled, poll.allowed, truth[trial.positions])))
    return pickle.loads(file.read_bytes())


def scores_of(rules, cached):
    """K and the ARI under each rule."""
    (polled, allowed, truth), scores = cached, []
    agreement = Election(*polled, True).agreement
    for rule in rules:
        election = Election(*polled, True, rule)
        election.agreement = agreement
        verdict = election.decide(allowed)
        ballot, clusters, _ = verdict.best[verdict.n_clusters]
        scores.append((verdict.n_clusters, adjusted_rand(truth, clusters[ballot.components])))
    return scores


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--only")
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--leave-one-out", action="store_true")
    given = parser.parse_intermixed_args()
    folder = next((Path(word) for word in given.words if "=" not in word), REAL)
    paths = [p for p in sorted(folder.glob("*.csv")) if "truth" in mixtura.read_table(p).names]
    paths = [p for p in paths if not given.only or p.stem in given.only.split(",")]
    threads = None if given.processes == 1 else 1
    warm_up = partial(judged, threads, False, (min(paths, key=lambda p: p.stat().st_size), 0))
    with ProcessPoolExecutor(given.processes, get_context("spawn"), warm_up) as pool:
        if not given.cache:
            return table_of_results(paths, given.seeds, pool.map, threads)
        given.cache.mkdir(parents=True, exist_ok=True)
        cached = list(pool.map(partial(election_of, given.cache, threads), paths))
    changes = (word.split("=") for word in given.words if "=" in word)
    rules = [replace(Rule(), **{name: float(value) for name, value in changes})]
    if given.leave_one_out:
        rules += [Rule(**dict(zip(GRID, each, strict=True))) for each in product(*GRID.values())]
    scores = np.array([scores_of(rules, each) for each in cached])
    header("Table", "K", "ARI")
    for path, (count, ari) in zip(paths, scores[:, 0], strict=True):
        line(path.stem, int(count), f"{ari:.2f}")
    line("**mean**", "", f"{scores[:, 0, 1].mean():.3f}")
    if given.leave_one_out:
        aris = scores[:, 1:, 1]
        held_out = aris[np.arange(len(aris)), (aris.sum(axis=0) - aris).argmax(axis=1)]
        print(f"With the constants chosen on the other tables: {held_out.mean():.3f}")


if __name__ == "__main__":
    main()
