"""Fit k-medoids."""

from typing import Any

import numpy as np

from mixtura.columns.distances import measure
from mixtura.compute import progress
from mixtura.distance.medoids import Medoids, find_medoids
from mixtura.errors import InputError
from mixtura.findings import Finding
from mixtura.methods.silhouette import choose, possible_counts
from mixtura.result.partition import Partition
from mixtura.spec.spec import Spec
from mixtura.table.spelling import plural


def fit_medoids(data: Any, spec: Spec) -> tuple[Medoids, Partition]:
    measured, search, size = measure(data, spec), spec.search, spec.distance.sample_size
    counts, rng = (
        possible_counts(search.counts, len(measured.space)),
        np.random.default_rng(search.seed),
    )
    progress.report("Searching for medoids")
    found = find_medoids(measured.space, counts, n_init=search.n_init, sample_size=size, rng=rng)
    if search.counts and max(found) < counts[0]:
        rows = plural(max(found), "distinct row")
        raise InputError(
            f"There are only {rows}, too few for {counts[0]:,} clusters. Ask for fewer."
        )
    text = f"Medoids were found in a sample of {size:,} rows, then refined on all."
    notices = (
        [Finding.of("sampled", text)] if measured.metric and len(measured.space) > size else []
    )
    partition = choose(measured, {k: each.labels for k, each in found.items()}, notices)
    return next(each for each in found.values() if each.labels is partition.labels), partition
