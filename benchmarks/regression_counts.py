"""The default's count of regressions and of subjects' courses, on planted tables, beside BIC's.

    python benchmarks/regression_counts.py CACHE --write   # fit the coefficients again
    python benchmarks/regression_counts.py CACHE           # the table of docs/subjects.md

CACHE is a folder that keeps each table's evidence. The figures are from end to end, on other tables
than those that the coefficients are fitted on.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from choice import cached, fit_softmax, write
from measuring import header, line
from planted_courses import GENERATORS, index, planted
from scipy.special import softmax

from mixtura import Mixture
from mixtura.selection import decision, regression_families
from mixtura.selection.regressions import weigh_counts

TRAINING, TESTING = range(2600), range(10_000, 10_650)


def training_case(folder, number):
    """For each decision on the table, the evidence and the weights that its counts deserve."""
    frame, classes, options, _ = planted(number)
    found = []

    def record(rivals):
        evidence = weigh_counts(rivals)
        truth = classes[rivals[0].race.sample.table.places]
        indices = [index(truth, r.race.fitter.labels(r.fit.model)) for r in rivals]
        wrong = evidence.counts != len(np.unique(truth))
        found.append((evidence, softmax((indices - 0.15 * wrong) / 0.03)))
        return evidence

    def make():
        with patch.object(regression_families, "weigh_counts", record):
            Mixture(n_jobs=1, **options).fit(frame)
        return found

    return cached(folder / "counts" / str(number), make)


def measured(number):
    frame, classes, options, departures = planted(number)
    figures = {"tables": GENERATORS[number % len(GENERATORS)].__name__, "departs": bool(departures)}
    figures["several"] = bool(np.ptp(classes))
    for name, criterion in (("", "auto"), ("BIC's ", "bic")):
        model = Mixture(n_jobs=1, criterion=criterion, **options).fit(frame)
        figures[f"{name}right count"] = 1.0 * (model.n_clusters_ == len(np.unique(classes)))
        figures[f"{name}ARI"] = index(classes, model.labels_)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as workers:
        if options.write:
            found = workers.map(partial(training_case, options.cache), TRAINING, chunksize=8)
            evidence, targets = zip(*(case for cases in found for case in cases), strict=True)
            terms, weights = list(decision.fitted_coefficients()["count"]), np.ones(len(targets))
            write({"count": fit_softmax(evidence, targets, weights / weights.sum(), terms, 2e-4)})
            return
        results = pl.DataFrame(list(workers.map(measured, TESTING, chunksize=8)))
    keys, figures = results.columns[:3], results.columns[3:]
    header(*keys, "number", *figures)
    for key, part in [
        *sorted(results.partition_by(keys, as_dict=True).items()),
        (("all", "", ""), results),
    ]:
        line(*key, len(part), *(f"{mean:.2f}" for mean in part[figures].mean().row(0)))


if __name__ == "__main__":
    main()
