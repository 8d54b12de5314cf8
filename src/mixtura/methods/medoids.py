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
    counts = possible_counts(search.counts, len(measured.space))
    rng = np.random.default_rng(search.seed)
    progress.report("Searching for medoids")
    found = find_medoids(measured.space, counts, n_init=search.n_init, sample_size=size, rng=rng)
    if search.counts and max(found) < counts[0]:
        rows = plural(max(found), "distinct row")
        raise InputError(
            f"There are only {rows}, too few for {counts[0]:,} clusters. Ask for fewer."
        )
    notices = []
    if measured.metric and len(measured.space) > size:
        text = f"Medoids were found in a sample of {size:,} rows, then refined on all."
        notices.append(Finding.of("sampled", text))
    partition = choose(measured, {k: medoids.labels for k, medoids in found.items()}, notices)
    return found[partition.n_clusters], partition
