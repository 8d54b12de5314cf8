"""Find dense regions, and call the other rows noise."""

from typing import Any

from mixtura.columns.distances import measure
from mixtura.compute import progress
from mixtura.distance.density import NOISE, DenseRegions, find_dense_regions
from mixtura.findings import Finding, Option
from mixtura.result.partition import Partition
from mixtura.spec.spec import Spec


def fit_dbscan(data: Any, spec: Spec) -> tuple[DenseRegions, Partition]:
    measured, asked = measure(data, spec), spec.distance
    progress.report("Finding dense regions")
    found = find_dense_regions(measured.space, asked.radius, asked.min_samples)
    notices, radius = list(measured.notices), Option("radius")
    if asked.radius is None:
        text = f"Proposed the radius {found.radius:g}; "
        notices.append(Finding.of("radius", text, radius, " sets another."))
    if (found.labels == NOISE).mean() > 0.5:
        advice = "Try a larger ", radius, ", or a smaller ", Option("min_samples"), "."
        notices.append(Finding.of("mostly_noise", "Most rows are noise. ", *advice))
    elif found.labels.max() == 0:
        text = "All dense rows are connected. A smaller "
        notices.append(Finding.of("connected", text, radius, " may separate groups."))
    return found, Partition(measured, found.labels, {}, notices)
