"""`report.html` for the methods that work on distances, and so have no model to show."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mixtura.arrays import Floats
from mixtura.compute.threads import single_threaded_blas
from mixtura.findings import Voice, keyword, reasons, sentences
from mixtura.report import pictures
from mixtura.report.finding import grouped
from mixtura.report.markup import fill, marked_name
from mixtura.report.page import described
from mixtura.report.results import Assignment
from mixtura.report.scene import Scene
from mixtura.result.fitted import Result
from mixtura.result.partition import Partition
from mixtura.table.spelling import plural

#: How Kaufman and Rousseeuw read a mean silhouette.
_STRENGTHS = ((0.7, "strong"), (0.5, "reasonable"), (0.25, "weak"), (-1, "hardly any"))


def render(
    partition: Partition,
    portrait: Result | None,
    method: str,
    *,
    linkage: Floats | None = None,
    comparisons: Sequence[Mapping[str, Any]] = (),
    command: str | None = None,
    voice: Voice = keyword,
) -> str:
    """The `portrait` is a mixture of the columns with these clusters as its known classes."""
    measured, labels, count = partition.measured, partition.labels, partition.n_clusters
    source = measured.table.source if measured.table else "a matrix of distances"
    silhouette = partition.silhouette
    strength = silhouette is not None and next(w for low, w in _STRENGTHS if silhouette >= low)
    with single_threaded_blas():
        if portrait:
            rows = Assignment.of(portrait, portrait.read(None, 1))
            content = described(Scene(portrait, rows))
            sizes = rows.tally().sizes
        else:
            content = {"names": list(range(count)), "tags": range(count), "explanation": None}
            sizes = np.bincount(labels[labels >= 0]).tolist()
        # Noise, and the small clusters that are described together, cannot be renamed.
        content["labels"] = [
            n if isinstance(n, str) else marked_name(n, n, n) for n in content["names"]
        ]
        return fill(
            "partition.html",
            **content,
            sizes=sizes,
            n_rows=len(labels),
            headline=f"{plural(count, 'cluster')} in {plural(len(labels), 'row')}",
            method=method,
            metric=measured.metric_name,
            partition=partition,
            strength=strength,
            dendrogram=None if linkage is None else pictures.dendrogram(linkage, labels),
            comparisons=comparisons,
            notices=sentences(partition.notices, voice),
            left_out=grouped(reasons(measured.left_out, voice)),
            source=source,
            command=command,
        )
