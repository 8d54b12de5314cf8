"""The numbers of clusters to try: those asked for or implied, and those that the rows allow."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import polars as pl

from mixtura.engine.data import Known
from mixtura.engine.observations import Observations
from mixtura.errors import InputError
from mixtura.families.base import Column
from mixtura.families.regression.columns import Regression
from mixtura.families.regression.visits import Visited
from mixtura.findings import Option
from mixtura.spec.checks import cluster_counts
from mixtura.spec.spec import Spec
from mixtura.table import Numbers

_USUAL_COUNTS = range(1, 10)


def asked_counts(spec: Spec, implied: Mapping[str, int], known: Known | None) -> tuple[int, ...]:
    """The numbers of components. Some options have `implied` one, and known classes set a least."""
    counts, n_classes = spec.search.counts, len(known.names) if known else 0
    if spec.method == "classifier":
        return cluster_counts([per_class * n_classes for per_class in counts or (1,)])
    for name, count in implied.items():
        if counts not in (None, (count,)):
            text = f" is for {count} clusters, which is not the number asked for."
            raise InputError(Option(name), text)
        counts = cluster_counts(count)
    if counts or not known:
        return counts or tuple(_USUAL_COUNTS)
    most = max(_USUAL_COUNTS[-1], n_classes + 2) if (known.codes == 0).any() else 0
    return cluster_counts(range(n_classes, max(most, n_classes) + 1))


def allowed_counts(counts: tuple[int, ...], spec: Spec, spatial: bool) -> tuple[int, ...]:
    """Those that leave every cluster its least share."""
    least = spec.search.min_share
    if least and (spatial or spec.model.equal_proportions):
        text = " does not go with neighbours or equal proportions."
        raise InputError(Option("min_share"), text)
    if not (allowed := tuple(count for count in counts if count * least < 1)):
        text = f" leaves no room for {counts[0]} clusters. Lower it, or ask for fewer."
        raise InputError(Option("min_share", least), text)
    # An open search runs as it would without the bound, which may then change nothing.
    return allowed if spec.search.counts else counts


def count_distinct(columns: Sequence[Column], enough: int, rows: Observations) -> int:
    """The number of distinct rows, or just `enough` if a quick look finds that many."""
    parts: list[Any] = []
    for column in columns:
        cells = column.read(rows.table)[0]
        if isinstance(cells, Numbers):
            parts += [cells.values, *(() if cells.bounds is None else cells.bounds.T)]
        else:
            parts.append(cells.codes)
        if column is columns[0] and len(np.unique(parts[0][: 10 * enough])) >= enough:
            return enough
        if isinstance(column, Regression):
            parts += [*column.features(cast(Visited, cells)).T]
    return pl.DataFrame({str(j): part for j, part in enumerate(parts)}).n_unique()
