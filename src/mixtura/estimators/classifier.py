"""The `MixtureClassifier` estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from mixtura.arrays import Floats
from mixtura.columns.labels import known_from_values
from mixtura.columns.preparation import Inputs
from mixtura.compute.progress import shown_if_long
from mixtura.errors import InputError
from mixtura.estimators.alignment import warn_if_reordered
from mixtura.estimators.base import ModelEstimator
from mixtura.methods.mixture import fit_mixture
from mixtura.result.fitted import Result
from mixtura.spec.defaults import Classifier as default


@dataclass(repr=False, eq=False)
class MixtureClassifier(ClassifierMixin, ModelEstimator):
    """Discriminant analysis on mixed, incomplete tables.

    Each class is one or several components of a mixture. With `covariance="tied"` this is linear
    discriminant analysis, with "full" quadratic, and with "diag" naive Bayes.

    Parameters
    ----------
    n_components : int or several
        Components for each class. Of several, the criterion chooses.
    criterion : "bic", "icl" or "aic"
    families, ignore, covariance, standardize, equal_proportions, n_init, max_iter, tol, outliers,
    weight_kind, random_state, n_jobs : as for `Mixture`

    Attributes
    ----------
    classes_ : (C,)
    n_components_ : int
    n_clusters_, proportions_
        Of the components of all classes.
    covariance_, families_, left_out_, notices_, bic_, parameters_, ... : as for `Mixture`

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mixtura import MixtureClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> MixtureClassifier().fit(X, y).predict([[5.0, float("nan"), 1.4, 0.2]]).tolist()
    [0]
    """

    _method = "classifier"

    n_components: Any = default.n_components
    _: KW_ONLY
    criterion: str = default.criterion
    families: Any = default.families
    ignore: Any = default.ignore
    covariance: Any = default.covariance
    standardize: bool | None = default.standardize
    equal_proportions: bool = default.equal_proportions
    n_init: int | None = default.n_init
    max_iter: int | None = default.max_iter
    tol: float = default.tol
    outliers: str = default.outliers
    weight_kind: str = default.weight_kind
    random_state: Any = default.random_state
    n_jobs: int | None = default.n_jobs

    @shown_if_long()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y`, (n,), holds each row's class. Rows where it is None or NaN help without one."""
        warn_if_reordered(X, y=y, sample_weight=sample_weight)
        inputs = Inputs.of(X, sample_weight)
        if y is None:
            raise InputError("MixtureClassifier requires y to be passed, but the target y is None.")
        known = known_from_values(column_or_1d(y, warn=True), inputs.rows.n_rows, unknown=())
        if known is None:
            raise InputError("No row has a class: y is all NaN or None.")
        check_classification_targets(np.array(known.names).repeat(3))
        return self._adopt(fit_mixture(inputs._replace(known=known), self._spec()))

    def _set_attributes(self, fitted: Result) -> Self:
        self.n_components_ = int((fitted.model.clusters == 0).sum())
        self.classes_ = fitted.named(np.arange(fitted.model.n_clusters))
        super()._set_attributes(fitted)
        self.n_clusters_ = fitted.model.n_components
        self.proportions_ = fitted.model.prior.proportions
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability given the row's observed cells, (n, C)."""
        return (self._fitted.row_reader.read(X) or self._read_and_warn(X)).posterior()

    def predict(self, X: Any) -> Any:
        """Each row's most probable class, (n,)."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
