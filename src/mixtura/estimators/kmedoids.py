"""The `KMedoids` estimator."""

import os
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mixtura.arrays import Floats, Ints
from mixtura.compute.progress import shown_if_long
from mixtura.compute.threads import thread_count
from mixtura.errors import InputError
from mixtura.estimators.hierarchy import DistanceEstimator
from mixtura.methods.medoids import fit_medoids
from mixtura.report.files import FilePath, write_text
from mixtura.result import storage
from mixtura.result.medoids import MedoidModel
from mixtura.spec.defaults import KMedoids as default
from mixtura.table import as_table


@dataclass(repr=False, eq=False)
class KMedoids(DistanceEstimator):
    """Clusters around the rows that make the total distance least, by FasterPAM.

    Parameters
    ----------
    n_clusters : int or several, default: the best of 2 to 10 by silhouette
    metric, standardize, p, families : as for `Hierarchy`
    n_init : int, default: 30 starts for a small table, falling to 1 for a large one
    sample_size : int
        A larger table is searched in a sample of this many rows, then refined on all.
    ignore, random_state, n_jobs : as for `Mixture`

    Attributes
    ----------
    medoid_indices_ : (K,), the medoids' rows from 0, largest cluster first
    cluster_centers_ : those rows, in the input's kind of array or frame; None for distances
    labels_ : (n,)
    inertia_ : float
        The total distance of the rows to their medoids.
    n_clusters_, silhouettes_, metric_, left_out_, notices_ : as for `Hierarchy`

    Examples
    --------
    >>> from mixtura import KMedoids
    >>> rows = {"age": [21, 25, 30, 64, 70], "tenure": ["rent", "rent", "rent", "own", "own"]}
    >>> model = KMedoids(2).fit(rows)
    >>> model.metric_, model.labels_.tolist()
    ('gower', [0, 0, 0, 1, 1])
    >>> model.predict({"age": [None], "tenure": ["own"]}).tolist()
    [1]
    """

    _method = "kmedoids"

    n_clusters: Any = default.n_clusters
    metric: str = default.metric
    _: KW_ONLY
    standardize: bool | None = default.standardize
    p: float = default.p
    families: Any = default.families
    n_init: int | None = default.n_init
    sample_size: int = default.sample_size
    ignore: Any = default.ignore
    random_state: Any = default.random_state
    n_jobs: int | None = default.n_jobs

    @shown_if_long()
    def fit(self, X: Any, y: Any = None) -> Self:
        """X is a path, a frame or an (n, d) array; or (n, n) distances."""
        medoids, partition = fit_medoids(X, self._spec())
        measured = partition.measured
        self._adopt(partition)
        self.medoid_indices_, self.inertia_ = medoids.rows, float(medoids.distances.sum())
        self.cluster_centers_ = measured.table and measured.table.take(medoids.rows).native()
        self.schema_, self.model_ = measured.schema, MedoidModel.of(measured, medoids.rows)
        return self

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        """The estimator of a `model.json`, ready to predict."""
        model = MedoidModel.from_document(document)
        self = cls(model.medoids.shape[1], model.metric.name, p=model.metric.power)
        self._note_columns(model.schema)
        self.model_, self.n_clusters_, self.metric_ = model, self.n_clusters, self.metric
        return self

    def predict(self, X: Any) -> Ints:
        """Each row's nearest medoid, (m,).

        After a fit to supplied distances, X is (m, n): from the new rows to those of the fit.
        """
        labels = self._nearest(X)[0]
        return self.model_.named(labels) if self.model_ else labels

    def report(self, path: FilePath | None = None) -> str:
        """The report as one HTML page, which is also written to `path` if given."""
        return self._report(path, "k-medoids")

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the total distance of the rows of X to their nearest medoids."""
        return -float(self._nearest(X)[1].sum())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `mixtura.load` and `mixtura predict`."""
        check_is_fitted(self)
        if self.model_ is None:
            raise InputError("Supplied distances give no model to save. Keep medoid_indices_.")
        write_text(path, storage.dumps(self.model_.to_document()))

    def _nearest(self, X: Any) -> tuple[Ints, Floats]:
        check_is_fitted(self)
        owner = type(self).__name__
        if self.model_:
            return self.model_.nearest(self.model_.align(X, owner), thread_count(self.n_jobs))
        table = self.schema_.align(as_table(X), owner)
        names = [self.schema_.names[row] for row in self.medoid_indices_]
        distances = np.column_stack([table.numbers(name).values for name in names])
        if len(faults := np.argwhere(~(distances >= 0))):
            row, medoid = faults[0]
            place = table.where(row, names[medoid])
            raise InputError(f"{place}: the distance to a medoid is negative or missing (NaN).")
        return distances.argmin(axis=1), distances.min(axis=1)
