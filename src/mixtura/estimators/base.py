"""What the estimators share: any kind of table as input, and scikit-learn's conventions."""

import os
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mixtura.columns.schema import Schema
from mixtura.compute.threads import thread_count
from mixtura.engine.prediction import Reading
from mixtura.errors import InputError
from mixtura.findings import reasons, sentences
from mixtura.report.files import write_text
from mixtura.result import storage
from mixtura.result.fitted import Result, Training
from mixtura.spec.spec import Spec
from mixtura.table import as_table
from mixtura.table.partitions import Partitions, is_partitioned
from mixtura.table.spelling import plural


class TableEstimator(BaseEstimator):
    """Takes files, frames and arrays, with text and missing cells."""

    #: Its name in `spec.defaults`.
    _method: ClassVar[str]

    def _spec(self, **more: Any) -> Spec:
        return Spec.of(self._method, **self.get_params(deep=False) | more)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _note_columns(self, schema: Schema) -> None:
        self.n_features_in_ = len(schema.names)
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array(schema.names, dtype=object)


class ModelEstimator(TableEstimator):
    """An estimator whose result is a mixture."""

    n_jobs: int | None

    def _adopt(self, fitted: Result) -> Self:
        """Take the result of a new fit, and warn if that ran out of iterations."""
        summary = fitted.summary
        anchored = any(notice.kind == "anchored" for notice in summary.notices)
        stochastic = summary.algorithms[-1] == "sem"
        if summary.n_iter and not (summary.converged or anchored or stochastic):
            text = f"The fit had not converged after {plural(summary.n_iter, 'iteration')}."
            warnings.warn(f"{text} Raise max_iter or tol.", ConvergenceWarning, stacklevel=4)
        return self._set_attributes(fitted)

    def _set_attributes(self, fitted: Result) -> Self:
        summary = fitted.summary
        self.fitted_ = fitted
        self._note_columns(fitted.schema)
        self.n_features_in_ = getattr(fitted.model.columns[0], "n_terms", self.n_features_in_)
        self.n_clusters_ = fitted.model.n_clusters
        self.proportions_ = fitted.model.proportions
        self.covariance_ = fitted.model.covariance
        self.families_ = fitted.families
        self.left_out_ = reasons(summary.left_out)
        self.notices_ = sentences(summary.notices)
        self.log_likelihood_ = summary.log_likelihood
        self.n_parameters_ = summary.n_parameters
        self.bic_, self.icl_, self.aic_ = summary.bic, summary.icl, summary.aic
        self.n_iter_, self.converged_ = summary.n_iter, summary.converged
        self.history_ = np.array(summary.history)
        return self

    @property
    def _fitted(self) -> Result:
        check_is_fitted(self, "fitted_")
        return self.fitted_

    def _require_training(self) -> Training:
        """For attributes that need the rows of the fit, so that `hasattr` is false without them."""
        if (training := self._fitted.training) is None:
            raise AttributeError("A saved model does not hold the rows of its fit.")
        return training

    @property
    def _threads(self) -> int:
        return thread_count(self.n_jobs)

    @property
    def parameters_(self) -> Any:
        """A polars frame: cluster, column, family, parameter, level, value."""
        return self._fitted.parameters()

    @property
    def candidates_(self) -> Any:
        """A polars frame with a row for each count and structure that was tried."""
        return self._fitted.candidates()

    def _read(self, X: Any) -> Reading:
        """Read new rows, or for None those of the fit."""
        fitted = self._fitted
        if is_partitioned(X):
            raise InputError("This needs the rows in memory, not held by Dask. Pass a sample.")
        table = None if X is None else as_table(X, rules=fitted.schema.rules)
        return fitted.read(table, self._threads, type(self).__name__)

    def _read_and_warn(self, X: Any) -> Reading:
        reading = self._read(X)
        if X is not None:
            for notice in sentences(reading.by_visit().findings() + reading.table.far_visits()):
                warnings.warn(notice, stacklevel=4)
        return reading

    def _per_row(self, X: Any, function: Callable[[Reading], Any]) -> Any:
        """An array with an entry for each row; a lazy Dask array if Dask holds the rows."""
        fitted = self._fitted
        X = fitted.held_together(X)
        parts = fitted.require_training().partitions if X is None else None
        parts = Partitions.of(X) if is_partitioned(X) else parts
        if parts is None:
            reading = fitted.row_reader.read(X) or self._read_and_warn(X)
            return reading.table.spread(function(reading))
        return parts.array(lambda table: function(fitted.read(table, 1)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `mixtura.load` and `mixtura predict`."""
        write_text(path, storage.dumps(self._document()))

    def _document(self) -> dict[str, Any]:
        return storage.to_document(self._fitted)

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        """The estimator of a `model.json`, ready to predict."""
        self, fitted = cls(), storage.from_document(document)
        options = fitted.summary.options
        self.set_params(**{name: options[name] for name in self.get_params() if name in options})
        return self._set_attributes(fitted)
