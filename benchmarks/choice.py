"""The default's choice of groups on the corpus of real tables, out of fold, beside the peers.

    python benchmarks/choice.py CACHE            # try the score, in seconds once CACHE is filled
    python benchmarks/choice.py CACHE --write    # fit the coefficients again, on all tables
    python benchmarks/choice.py CACHE --run corpus [--seeds 5] [--told] [--processes 2]

CACHE is a folder that keeps each table's candidates and their evidence. Delete its `evidence` after
a change to the evidence, and all of it after a change to the search. `--run` fits every table from
end to end, each with the coefficients of the folds that do not hold its study, and prints the
tables of docs/search.md. Time with one process only.
"""

import argparse
import csv
import pickle
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import combinations
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import planted_tables
import polars as pl
from measuring import header, line
from scipy.optimize import minimize
from scipy.special import expit, softmax

import mixtura
from mixtura.analysis.agreement import adjusted_rand
from mixtura.columns.preparation import Inputs, Preparation
from mixtura.compute.threads import single_threaded_blas
from mixtura.methods import mixture
from mixtura.result.clarity import verdict
from mixtura.search.agreement import rand_indices
from mixtura.search.pool import gather
from mixtura.search.scout import scout
from mixtura.search.trial import Trial
from mixtura.selection import decision
from mixtura.selection.evidence import Evidence, weigh_up
from mixtura.spec.spec import Spec
from mixtura.table import as_table

CORPUS = Path(__file__).parent.parent.parent / "shared" / "corpus"
COEFFICIENTS = Path(decision.__file__).with_name("coefficients.csv")
PEERS = {
    "mixtura": "0.2.0",
    "leiden": "Leiden",
    "umap_hdbscan": "UMAP, HDBSCAN",
    "kmeans": "k-means",
    "mclust": "mclust",
}
FOLDS, ANY_COUNT = 5, range(1, 1001)
#: Planted tables that do not train the scores. Their groups are far clearer than real wide tables'.
ONLY_MEASURED = "long_and_wide"
#: These train only the score for there being groups. Theirs are normal, and so many of them would
#: teach the other score to trust mixtures, which cut bent groups into slices.
PLAIN_GROUPS = tuple(make.__name__ for make in planted_tables.RECORDINGS)


class Case(NamedTuple):
    name: str
    real: bool
    fold: int
    n_classes: int
    evidence: Evidence
    #: Each partition's adjusted Rand index with the classes.
    indices: np.ndarray


@cache
def index():
    return {row["name"]: row for row in pl.read_csv(CORPUS / "index.csv").to_dicts()}


def table_of(name):
    if name in index():
        return mixtura.read_table(CORPUS / f"{name}.csv.gz")
    if "+" in name:
        return part_of(*name.split("+"))
    rows, truth = planted_tables.planted(name)
    return as_table(rows.with_columns(truth=truth))


def part_of(name, number):
    """Some of a real table's classes, or its two in other proportions. It only trains the score."""
    table, rng = table_of(name), np.random.default_rng((zlib.crc32(name.encode()), int(number)))
    classes = np.unique(codes := table.categories("truth").codes)
    two = len(classes) == 2
    kept = rng.choice(classes, 2 if two else rng.integers(2, len(classes)), replace=False)
    chances = rng.uniform(0.3, 1, classes.max() + 1)[codes] if two else 1
    rows = np.flatnonzero(np.isin(codes, kept) & (rng.random(len(codes)) < chances))
    return table.take(np.sort(rng.permutation(rows)[:700]))


def fold_of(name):
    name = name.split("+")[0]
    return zlib.crc32(index().get(name, {"study": name})["study"].encode()) % FOLDS


def cached(path, make):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


def case_of(folder, name):
    def pool_and_classes():
        table = table_of(name)
        scout(prepared := Preparation(Inputs(table), Spec.of("mixture", ignore="truth", n_jobs=1)))
        trial = Trial(prepared)
        return gather(trial)[0], table.categories("truth").codes[trial.positions]

    def evidence_and_indices():
        pool, classes = cached(folder / "pools" / name, pool_and_classes)
        classes = np.unique(classes, return_inverse=True)[1]
        indices = rand_indices([classes, *pool.partitions[1:]], pool.weights)[0, 1:]
        return int(classes.max()) + 1, weigh_up(pool), indices

    with single_threaded_blas(), np.errstate(all="ignore"):
        found = cached(folder / "evidence" / name, evidence_and_indices)
    return Case(name, name.split("+")[0] in index(), fold_of(name), *found)


def fit_partition_score(cases, terms):
    """Against a softmax of the true indices. Real and planted tables weigh the same in all, and a
    planted table's count is known for certain."""
    cases = [case for case in cases if case.n_classes > 1]
    real = np.array([case.real for case in cases])
    weights = np.where(real, 1 / real.sum(), 1 / (~real).sum())
    targets = [
        softmax(
            case.indices / 0.05
            if case.real
            else (case.indices - 0.08 * (case.evidence.counts != case.n_classes)) / 0.02
        )
        for case in cases
    ]
    return fit_softmax([case.evidence for case in cases], targets, weights, terms, ridge=0.002)


def fit_softmax(evidence, targets, weights, terms, ridge):
    """The coefficients of least cross-entropy. The first three arguments have an item a table."""
    tables = [np.column_stack([decision.term(found, name) for name in terms]) for found in evidence]
    X = np.vstack([table - table.mean(axis=0) for table in tables])
    X /= (scales := X.std(axis=0) + 1e-9)
    lengths = np.array(list(map(len, tables)))
    starts = np.cumsum(lengths) - lengths
    weights, targets = weights.repeat(lengths), np.concatenate(targets)

    def loss(slopes):
        scores = X @ slopes
        scores -= np.maximum.reduceat(scores, starts).repeat(lengths)
        scores -= np.log(np.add.reduceat(np.exp(scores), starts)).repeat(lengths)
        gradient = (weights * (np.exp(scores) - targets)) @ X + 2 * ridge * slopes
        return ridge * slopes @ slopes - (weights * targets) @ scores, gradient

    slopes = minimize(loss, np.zeros(len(terms)), jac=True, method="L-BFGS-B").x
    return dict(zip(terms, (slopes / scales).tolist(), strict=True))


def fit_groups_score(cases, terms, ridge=0.3):
    """A logistic regression with a ridge. Parts of a table repeat it, and weigh less."""
    X = np.array([[decision.term(case.evidence, name) for name in terms] for case in cases])
    varying = np.array(terms) != "constant"
    centres, scales = X.mean(axis=0) * varying, np.where(varying, X.std(axis=0), 1)
    X, grouped = (X - centres) / scales, np.array([case.n_classes > 1 for case in cases])
    weights = np.array([0.3 if "+" in case.name else 1 for case in cases])

    def loss(slopes):
        scores, penalties = X @ slopes, ridge * slopes * varying
        value = weights @ (np.logaddexp(0, scores) - grouped * scores) + penalties @ slopes
        return value, (weights * (expit(scores) - grouped)) @ X + 2 * penalties

    slopes = minimize(loss, np.zeros(len(terms)), jac=True, method="L-BFGS-B").x / scales
    return dict(zip(terms, (slopes - ~varying * (slopes @ centres)).tolist(), strict=True))


def fit_coefficients(cases):
    terms = decision.fitted_coefficients()
    cases = [case for case in cases if not case.name.startswith(ONLY_MEASURED)]
    shaped = [case for case in cases if not case.name.startswith(PLAIN_GROUPS)]
    return {
        "partition": fit_partition_score(shaped, list(terms["partition"])),
        "groups": fit_groups_score(cases, list(terms["groups"])),
    }


def write(coefficients):
    with COEFFICIENTS.open(newline="") as file:
        rows = list(csv.DictReader(file))
    with COEFFICIENTS.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        for row in rows:
            if row["score"] in coefficients:
                row["coefficient"] = f"{coefficients[row['score']][row['term']]:.3f}"
            writer.writerow(row)


def from_evidence(case, coefficients):
    """The figures of `end_to_end`, for the chosen partition of the sample in place of a model."""

    def answer(allowed):
        chosen = decision.decide(case.evidence, allowed, coefficients)
        alone = chosen.n_clusters == 1
        return chosen, case.n_classes == 1 if alone else case.indices[
            chosen.best[chosen.n_clusters][0]
        ]

    (chosen, ari), told = answer(ANY_COUNT), answer([case.n_classes])[1]
    figures = {"K": chosen.n_clusters, "ARI": float(ari), "told K": float(told)}
    return figures | {"best candidate": case.indices.max(), "verdict": verdict(chosen.record())}


def end_to_end(name, coefficients, seeds, told):
    table = table_of(name)
    classes = table.categories("truth").codes

    def fit(count=None, seed=0):
        with patch.object(mixture, "fitted_coefficients", lambda: coefficients):
            return mixtura.Mixture(count, ignore="truth", random_state=seed).fit(table)

    start = time.perf_counter()
    model = fit()
    figures = {"seconds": time.perf_counter() - start, "K": model.n_clusters_}
    figures["ARI"] = adjusted_rand(classes, model.labels_)
    figures["verdict"] = verdict(model.fitted_.summary.choice)
    if told:
        figures["told K"] = adjusted_rand(classes, fit(len(np.unique(classes))).labels_)
    if others := [fit(seed=seed).labels_ for seed in range(1, seeds)]:
        figures |= {f"seed {s}": adjusted_rand(classes, own) for s, own in enumerate(others, 1)}
        pairs = combinations([model.labels_, *others], 2)
        figures["seeds agree"] = np.mean([adjusted_rand(*pair) for pair in pairs])
    return figures


def report(results):
    def table(by, rows, columns):
        header(by, "Tables", *columns)
        for label, part in rows:
            line(
                label,
                len(part),
                *("" if m is None else f"{m:.3f}" for m in part[columns].mean().row(0)),
            )

    def split(frame, name):
        return sorted((key, part) for (key,), part in frame.group_by(name))

    own = [name for name in results.columns if results[name].dtype == pl.Float64]
    peers = {f"{peer}_ari": title for peer, title in PEERS.items()}
    facts = pl.DataFrame([*index().values()]).rename(peers)
    real = results.join(facts.select("name", "kind", "columns", *PEERS.values()), on="name")
    wide = pl.col("columns") >= 60
    widths = [("under 60 columns", real.filter(~wide)), ("60 or more", real.filter(wide))]
    table("Kind", [*split(real, "kind"), *widths, ("all", real)], [*own, *PEERS.values()])
    table("Called", split(real, "verdict"), ["ARI"])
    planted = results.filter(~pl.col("name").is_in(list(index()))).with_columns(
        generator=pl.col("name").str.split("-").list.first(),
        **{"right K": (pl.col("K") == pl.col("classes")) * 1.0},
    )
    single = pl.col("classes") == 1
    totals = [("single clouds", planted.filter(single)), ("groups", planted.filter(~single))]
    if len(planted):
        table("Planted", [*split(planted, "generator"), *totals], ["right K", "ARI"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path)
    parser.add_argument("--write", action="store_true", help="fit coefficients.csv on all tables")
    parser.add_argument("--run", choices=("corpus", "planted"), help="fit these from end to end")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--told", action="store_true", help="fit with the true count too")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as workers:
        names = [*index(), *planted_tables.NAMES]
        names += [f"{name}+{number}" for name in index() for number in range(2)]
        cases = list(workers.map(partial(case_of, options.cache), names, chunksize=4))
        if options.write:
            write(fit_coefficients(cases))
        folds = [fit_coefficients([c for c in cases if c.fold != fold]) for fold in range(FOLDS)]
        cases = [case for case in cases if "+" not in case.name]
        if options.run:
            cases = [case for case in cases if case.real == (options.run == "corpus")]
            run = partial(end_to_end, seeds=options.seeds, told=options.told)
            figures = list(
                workers.map(run, *zip(*((c.name, folds[c.fold]) for c in cases), strict=True))
            )
        else:
            figures = [from_evidence(case, folds[case.fold]) for case in cases]
    results = pl.DataFrame(figures).with_columns(
        name=pl.Series([case.name for case in cases]),
        classes=pl.Series([case.n_classes for case in cases]),
    )
    results.write_csv(options.cache / f"{options.run or 'evidence'}.csv")
    report(results)


if __name__ == "__main__":
    main()
