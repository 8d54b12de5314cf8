"""A mixture whose known classes are a partition's clusters. It lets a report describe them."""

import numpy as np

from mixtura.columns.preparation import Inputs
from mixtura.engine.data import Known
from mixtura.errors import InputError
from mixtura.methods.mixture import fit_mixture
from mixtura.result.fitted import Result
from mixtura.result.partition import Partition
from mixtura.spec.spec import Spec

#: Smaller clusters than these are described together.
_MOST_CLUSTERS = 18


def portrait(partition: Partition, threads: int) -> Result | None:
    """None where there are no columns, or none that a mixture can take."""
    measured, count = partition.measured, min(partition.n_clusters, _MOST_CLUSTERS)
    if measured.table is None or measured.metric is None:
        return None
    places = np.where(partition.labels < 0, count + 1, partition.labels.clip(max=count))
    present, codes = np.unique(places, return_inverse=True)
    names = tuple([*range(count), "others", "noise"][place] for place in present)
    allowed = np.eye(len(names) + 1, k=1, dtype=bool)
    allowed[:, 0] = True
    levels, used = measured.metric.levels, measured.schema.used
    spec = Spec.of(
        "mixture",
        n_clusters=len(names),
        families={name: "categorical" if name in levels else "gaussian" for name in used},
        ignore=sorted(set(measured.table.names) - set(used)) or None,
        covariance="diag",
        outliers="keep",
        n_jobs=threads,
    )
    try:
        return fit_mixture(Inputs(measured.table, None, Known(codes + 1, allowed, names)), spec)
    except InputError:
        return None
