"""The `KMeans` estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from mixtura.arrays import Floats, Ints
from mixtura.columns.preparation import Inputs
from mixtura.compute.progress import shown_if_long
from mixtura.engine.points import nearest_centres, squared_distances
from mixtura.estimators.alignment import warn_if_reordered
from mixtura.estimators.display import Display
from mixtura.methods.kmeans import fit_kmeans
from mixtura.result.fitted import Result
from mixtura.spec.checks import row_weights
from mixtura.spec.defaults import KMeans as default


@dataclass(repr=False, eq=False)
class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Display):
    """k-means, with missing cells and a choice of K.

    It is Classification EM with equal proportions and one spherical variance. Distances are taken
    over each row's observed cells. Text columns and a table's identifiers are left out.

    Parameters
    ----------
    n_clusters : int or several, default: search 1 to 9
    init : "k-means++", "random", "refined", or (K, d) centres
        Given centres keep their order; otherwise the largest cluster comes first.
    n_init : int, default 10
    max_iter : int
    tol : float
        Stop when the centres' squared shift is below this times the mean variance of the columns.
    inertia_tol : float
        Stop when the squared error falls by less than this share. Unchanged labels always stop.
    algorithm : "cem" (or "lloyd"), "sem" or "caem"
        The last two draw labels for a while first, which escapes poor optima.
    criterion : "icl", "bic" or "aic"
    standardize : bool
        Measure distances in each column's standard deviation.
    outliers, weight_kind, ignore, random_state, n_jobs : as for `Mixture`

    Attributes
    ----------
    cluster_centers_ : (K, d), in the data's units
    labels_ : (n,)
    inertia_ : float
    n_clusters_, n_iter_, bic_, icl_, candidates_, left_out_, notices_ : as for `Mixture`

    Examples
    --------
    >>> from mixtura import KMeans
    >>> model = KMeans(2).fit([[0, 0], [0, 1], [1, float("nan")], [9, 9], [9, 8]])
    >>> model.labels_.tolist(), model.cluster_centers_[1].tolist()
    ([0, 0, 0, 1, 1], [9.0, 8.5])
    """

    _method = "kmeans"

    n_clusters: Any = default.n_clusters
    _: KW_ONLY
    init: Any = default.init
    n_init: int | None = default.n_init
    max_iter: int = default.max_iter
    tol: float = default.tol
    inertia_tol: float = default.inertia_tol
    algorithm: str = default.algorithm
    criterion: str = default.criterion
    standardize: bool = default.standardize
    outliers: str = default.outliers
    ignore: Any = default.ignore
    weight_kind: str = default.weight_kind
    random_state: Any = default.random_state
    n_jobs: int | None = default.n_jobs

    @shown_if_long()
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """X is a path, a frame or an (n, d) array, and `sample_weight` is (n,)."""
        warn_if_reordered(X, sample_weight=sample_weight)
        self._adopt(fit_kmeans(Inputs.of(X, sample_weight), self._spec()))
        self.labels_ = self.predict(None)
        return self

    def _set_attributes(self, fitted: Result) -> Self:
        self.cluster_centers_ = fitted.model.parameters[0].arrays()["means"]
        self.inertia_ = fitted.summary.details["inertia"]
        self._n_features_out = fitted.model.n_clusters
        return super()._set_attributes(fitted)

    def predict(self, X: Any) -> Ints:
        """Each row's nearest centre, (n,)."""
        return self._per_row(X, lambda reading: nearest_centres(reading)[0])

    def transform(self, X: Any) -> Floats:
        """Each row's distance to each centre, (n, K)."""
        return self._per_row(X, lambda reading: np.sqrt(squared_distances(reading)))

    @shown_if_long()
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of X."""
        warn_if_reordered(X, sample_weight=sample_weight)
        squares = np.asarray(self._per_row(X, lambda reading: nearest_centres(reading)[1]))
        weights = row_weights(sample_weight, len(squares))
        return -float(squares.sum() if weights is None else weights @ squares)
