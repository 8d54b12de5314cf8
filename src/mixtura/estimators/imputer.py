"""The `MixtureImputer` transformer."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from mixtura.analysis.imputation import dependencies_of, impute
from mixtura.columns.plain_cells import as_values, plain_cells, values_at
from mixtura.columns.preparation import Inputs
from mixtura.columns.regularities import dependency_from_record
from mixtura.compute.progress import shown_if_long
from mixtura.estimators.alignment import warn_if_reordered
from mixtura.estimators.base import ModelEstimator
from mixtura.methods.imputer import fit_imputer
from mixtura.spec.defaults import Imputer as default
from mixtura.table import Numbers, Table, as_table
from mixtura.table.amendments import NOT_TICKED


@dataclass(eq=False, repr=False)
class MixtureImputer(OneToOneFeatureMixin, TransformerMixin, ModelEstimator):
    """Fill missing, interval and set-valued cells from the rest of their rows.

    It averages many short fits of Gaussian mixtures, in which numbers and categories inform each
    other. If `n_clusters`, a family or a covariance is named, it fills from that one model.

    Columns that the model leaves out, such as identifiers, get their median or commonest value
    in the fit, empty ones 0 and text that never repeats "unknown", so that no hole
    reaches the next step of a pipeline. A question that was not asked gets 0 or "not applicable".

    Parameters
    ----------
    n_clusters, families, ignore, covariance, n_init, max_iter, tol
        As for `Mixture`.
    weight_kind, random_state, n_jobs
        Likewise.
    criterion : "bic", "icl" or "aic"
        For choosing that model. BIC by default, since it serves as a density.

    Attributes
    ----------
    n_clusters_, covariance_, families_, left_out_, notices_, bic_, parameters_
        As for `Mixture`. Under the average they describe one cluster, which only reads the columns.

    Examples
    --------
    >>> import numpy as np
    >>> from mixtura import MixtureImputer
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (120, 2)), rng.normal(8, 1, (80, 2))])
    >>> MixtureImputer().fit(X).transform([[8, np.nan]]).round().tolist()
    [[8.0, 8.0]]
    """

    _method = "imputer"

    n_clusters: Any = default.n_clusters
    _: KW_ONLY
    families: Any = default.families
    ignore: Any = default.ignore
    covariance: Any = default.covariance
    criterion: str = default.criterion
    n_init: int | None = default.n_init
    max_iter: int | None = default.max_iter
    tol: float = default.tol
    weight_kind: str = default.weight_kind
    random_state: Any = default.random_state
    n_jobs: int | None = default.n_jobs

    @shown_if_long()
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the mixture to X, a path, frame or (n, d) array. `y` is ignored."""
        warn_if_reordered(X, sample_weight=sample_weight)
        fitted = fit_imputer(Inputs.of(as_table(X), sample_weight), self._spec())
        table = fitted.require_training().table
        fitted.require_training().ensemble()
        self._dependencies = dependencies_of(fitted, table)
        self._typical = {name: _typical(table, name) for name in fitted.summary.left_out}
        for name in (name for name in table.given if table.amendments(name)):
            word = "not applicable" if "gate" in table.amendments(name) else NOT_TICKED
            self._typical[name] = as_values(0 if table.kind(name) == "number" else word)
        return self._adopt(fitted)

    def _document(self) -> dict[str, Any]:
        typical = {name: value.tolist() for name, value in self._typical.items()}
        return super()._document() | {
            "ties": [dependency.record() for dependency in self._dependencies],
            "typical": typical,
        }

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        self = super().from_document(document)
        self._dependencies = list(map(dependency_from_record, document["ties"]))
        self._typical = {name: as_values(*value) for name, value in document["typical"].items()}
        return self

    def transform(self, X: Any) -> Any:
        """X, as the same kind of frame or array, with the columns of the fit and no holes."""
        filled = impute(self._fitted, self._read_and_warn(X), None, self._dependencies).table
        filled = filled.as_written().select(self._fitted.schema.names)
        missing = {
            name: np.flatnonzero(plain_cells(filled, name).missing) for name in self._typical
        }
        rest = {
            name: (rows, self._typical[name].repeat(len(rows))) for name, rows in missing.items()
        }
        result = (filled.filled(rest) if rest else filled).native()
        # scikit-learn cannot turn every kind of table into pandas by itself.
        asked = getattr(self, "_sklearn_output_config", {}).get("transform")
        to_pandas = (asked or get_config()["transform_output"]) == "pandas"
        return result.to_pandas() if to_pandas and hasattr(result, "to_pandas") else result

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The columns of the fit. To scikit-learn, columns that are numbered have no names."""
        numbered = all(map(str.isdigit, self._fitted.schema.names))
        if numbered and input_features is not None and len(input_features) == self.n_features_in_:
            return np.asarray(input_features, dtype=object)
        return super().get_feature_names_out(input_features)


def _typical(table: Table, name: str) -> np.ndarray:
    """The column's middle or commonest value, (1,)."""
    cells = plain_cells(table, name)
    if not len(rows := np.flatnonzero(~cells.incomplete)):
        return np.zeros(1)
    if isinstance(cells, Numbers):
        return np.quantile(cells.values[rows], [0.5], method="lower")
    codes = cells.codes[rows]
    if np.bincount(codes).max() == 1:
        # Someone's name or address must go neither into other rows nor into a saved model.
        return as_values("unknown")
    return values_at(cells, rows[codes == np.bincount(codes).argmax()][:1])
