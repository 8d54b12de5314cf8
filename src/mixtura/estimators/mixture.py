"""The `Mixture` estimator."""

from collections.abc import Mapping
from copy import copy
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import ClusterMixin, TransformerMixin
from sklearn.utils.validation import _check_feature_names_in

from mixtura.analysis.completion import completed
from mixtura.analysis.sampling import draw_within
from mixtura.analysis.slopes import slopes
from mixtura.arrays import Bools, Floats
from mixtura.columns.labels import known_from_values
from mixtura.columns.preparation import Inputs
from mixtura.compute.progress import shown_if_long
from mixtura.engine.prediction import Reading
from mixtura.errors import InputError
from mixtura.estimators.alignment import beside_fit, warn_if_reordered
from mixtura.estimators.display import Display
from mixtura.estimators.insight import Insight
from mixtura.estimators.moments import cluster_moments, require_gaussian, shaped_covariances
from mixtura.methods.mixture import fit_mixture
from mixtura.result.clarity import support_of
from mixtura.result.fitted import Result
from mixtura.spec.checks import row_weights, whole_number
from mixtura.spec.defaults import Mixture as default
from mixtura.table import Table, typed

#: The logarithm of the least positive normal float.
_LEAST_LOG_DENSITY = float(np.log(np.finfo(float).tiny))


@dataclass(repr=False, eq=False)
class Mixture(ClusterMixin, TransformerMixin, Insight, Display):
    """Find the groups in a table of numbers, categories and counts, with incomplete cells.

    Parameters
    ----------
    n_clusters : int or several, default: as many as the table has
    families : "auto", a name, or {column: name}
        "gaussian", "lognormal", "categorical", "poisson", "negative_binomial", "zero_inflated",
        "spiked", "weibull", "ranking", "curve", "choices", "ordinal" or "ordinal:low,medium,high".
        A column with a named family is never left out.
    descriptor : path
        MixtComp's descriptor: only its columns are used, independent within a cluster.
    ignore : column or several
        Columns to keep out of the fit.
    column_weights : {column: weight}
        How many times a column counts; 1 if it is not named. A weighted column is independent of
        the others within a cluster, and its log-density is multiplied by the weight.
    min_share : float
        No cluster gets a smaller share of the rows, or of their weight.
    subject : column
        Rows with the same value are one subject's visits, and share a cluster.
    time, degree : column; int or "auto"
        With `subject`: in each cluster, every column that varies follows a polynomial in time.
    predictors, adjust : columns
        The other columns depend on these: with slopes for each cluster, or that all share.
    covariance : "auto", "all", one structure or several
        One of the 14 codes, such as "VVV", or "spherical", "diag", "tied" or "full".
        "factor" is a few factors plus noise, for many columns; "EF3" and "VF3" fix their number.
    tails : "auto", "normal" or "heavy"
        Heavy is Student's t. "auto" is normal where families or a covariance are named.
    standardize : bool, default: only with `covariance="auto"`
        Apply the structure to columns of variance 1.
    equal_proportions : bool
    fixed_means : (K, numeric columns) array, or {column: (K,)}
        Means to hold; NaN leaves one free. The clusters keep this order.
    algorithm : "em", "cem", "sem", "caem", or a chain of them
    criterion : "auto", "icl", "bic" or "aic"
        "auto" looks for the groups; the others rank maximum-likelihood fits by their formula.
    init : "auto", a kind of start, or (n,) labels
        The kinds are "kmeans++", "ranks", "whitened", "random", "refined" and "hierarchical".
    n_init : int
        Starts for each candidate. With 1, the algorithm runs straight from that start.
    max_iter : int
        Bounds each run. By default 2,000; Stochastic EM runs 200, the first half as burn-in.
    tol : float
        On the log-likelihood per row. 0 runs all of `max_iter`.
    outliers : "auto" or "keep"
        Whether gross outliers are kept out of the fit. They are labelled either way.
    weight_kind : "auto", "frequency" or "sampling"
        A frequency of 3 counts as three rows. Under sampling weights the sample size is Kish's
        effective one, with sandwich errors. "auto" takes whole numbers for frequencies.
    coordinates : columns
        Positions: nearby rows tend to share a cluster. See also `neighbours` in `fit`.
    strength : "auto" or float
        How strongly neighbours attract; `strength_` holds the estimate.
    random_state : int, generator or None
    n_jobs : int, default: all cores
        It never changes a result.
    device : "cpu" or "cuda"
        With "cuda", Gaussian sweeps over all the rows of a complete table run on a GPU.

    Attributes
    ----------
    labels_ : (n,)
        Clusters count from 0, largest first; known classes keep their names.
    outliers_ : (n,) bool
    n_clusters_, proportions_, covariance_, tails_, cluster_names_
    means_, covariances_, weights_
        As in scikit-learn's `GaussianMixture`, if all columns are Gaussian.
    n_components_ : int
        More than `n_clusters_` where a skewed or bent group takes several.
    support_ : {number of clusters: weight}
        How the evidence is shared among the counts; it sums to 1. Empty if a criterion chose.
    shared_columns_ : list of str
        The columns that do not differ between clusters.
    alternatives_ : polars frame, or pandas after a fit to pandas
        Each row's cluster at every count that was kept: columns k2, k3, ... See `with_clusters`.
    families_, left_out_ : {column: family}, {column: reason}
    notices_ : list of str
    log_likelihood_, n_parameters_, bic_, icl_, aic_
        Smaller criteria are better.
    n_iter_, converged_, history_
    candidates_, parameters_, fit_table_, coefficients_ : polars frames

    Examples
    --------
    >>> import numpy as np
    >>> from mixtura import Mixture
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (120, 2)), rng.normal(8, 1, (80, 2))])
    >>> model = Mixture().fit(X)
    >>> model.n_clusters_, model.predict([[8, np.nan]]).tolist()
    (2, [1])
    """

    _method = "mixture"

    n_clusters: Any = default.n_clusters
    _: KW_ONLY
    families: Any = default.families
    descriptor: Any = default.descriptor
    ignore: Any = default.ignore
    column_weights: Any = default.column_weights
    min_share: float | None = default.min_share
    subject: Any = default.subject
    time: Any = default.time
    degree: Any = default.degree
    predictors: Any = default.predictors
    adjust: Any = default.adjust
    covariance: Any = default.covariance
    tails: str = default.tails
    standardize: bool | None = default.standardize
    equal_proportions: bool = default.equal_proportions
    fixed_means: Any = default.fixed_means
    algorithm: Any = default.algorithm
    criterion: str = default.criterion
    init: Any = default.init
    n_init: int | None = default.n_init
    max_iter: int | None = default.max_iter
    tol: float = default.tol
    outliers: str = default.outliers
    coordinates: Any = default.coordinates
    strength: Any = default.strength
    weight_kind: str = default.weight_kind
    random_state: Any = default.random_state
    n_jobs: int | None = default.n_jobs
    device: str = default.device

    @shown_if_long()
    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        labels: Any = None,
        neighbours: Any = None,
        covariates: Any = None,
    ) -> Self:
        """Choose and fit the model.

        Parameters
        ----------
        X : path, pandas, polars, pyarrow or Dask frame, or (n, d) array or sparse matrix
        y : ignored
        sample_weight : (n,)
            By position. See `weight_kind`.
        labels : (n,), or the name of a column of X
            Classes known beforehand: a class, a set of classes, or None, NaN or −1 for unknown.
            A pandas series is matched to a pandas X by its index, as is one given for `init`.
        neighbours : (n, n) sparse matrix, (E, 2) or (E, 3) edge list, or an image's shape
            Rows that tend to share a cluster.
        covariates : columns of X
            They predict membership, by a multinomial logit; see `coefficients_`.
        """
        warn_if_reordered(X, sample_weight=sample_weight)
        labels, init = beside_fit("labels", labels, X), beside_fit("init", self.init, X)
        inputs, column = Inputs.of(X, sample_weight), labels if isinstance(labels, str) else None
        known = None if labels is None or column else known_from_values(labels, inputs.rows.n_rows)
        if getattr(covariates, "shape", None) == (inputs.rows.n_rows,):
            raise InputError("covariates takes names of columns. Add these values to X as one.")
        inputs = inputs._replace(known=known, neighbours=neighbours)
        spec = self._spec(labels=column, covariates=covariates, init=init)
        return self._adopt(completed(fit_mixture(inputs, spec), spec.threads))

    def _set_attributes(self, fitted: Result) -> Self:
        super()._set_attributes(fitted)
        self.tails_, self.n_components_ = fitted.model.tails, fitted.model.n_components
        self.shared_columns_ = fitted.shared_columns
        self.support_ = support_of(fitted.summary.choice)
        if fitted.training:
            self.labels_ = self.predict(None)
        return self

    def with_clusters(self, n_clusters: int) -> Self:
        """The fitted model that the search kept for another number of clusters."""
        fitted = completed(self._fitted.with_clusters(n_clusters), self._threads)
        return copy(self).set_params(n_clusters=n_clusters)._set_attributes(fitted)

    def rename(self, names: Mapping[Any, Any]) -> Self:
        """Name clusters, as in `{0: "Loyal"}`. Labels, tables, reports and saved models follow."""
        return self._set_attributes(self._fitted.renamed(names))

    @property
    def means_(self) -> Floats:
        """The clusters' means, (K, d), with the fitted columns in the table's order."""
        return cluster_moments(self._fitted, matrices=False).means

    @property
    def covariances_(self) -> Floats:
        """(K, d, d); or (d, d) for `covariance="tied"`, (K, d) for "diag", (K,) for "spherical"."""
        return shaped_covariances(self._fitted)

    @property
    def weights_(self) -> Floats:
        """The clusters' proportions, (K,)."""
        require_gaussian(self._fitted)
        return self.proportions_

    @property
    def alternatives_(self) -> Any:
        if parts := self._require_training().partitions:
            return pl.concat(parts.stream(partial(_other_labels, self._fitted)))
        table = (reading := self._read(None)).table
        return table.by_visit().beside(table.spread(self._fitted.other_labels(reading)))

    @property
    def slopes_(self) -> pl.DataFrame:
        """The coefficients of time, predictors and adjustments, with errors and 95% intervals."""
        if not self._fitted.schema.arrangement:
            raise AttributeError("slopes_ needs a fit with subject, predictors or adjust.")
        return slopes(self._fitted)

    @property
    def strength_(self) -> float | None:
        return self._fitted.summary.details.get("strength")

    @property
    def cluster_names_(self) -> list[Any]:
        """What the columns of `predict_proba` stand for."""
        return self._fitted.cluster_names

    @property
    def outliers_(self) -> Bools:
        self._require_training()
        return self._per_row(None, self._fitted.outliers)

    def predict(self, X: Any) -> Any:
        """Each row's most probable cluster, (n,). Columns are matched by name.

        X is a table, a dict of columns, a list of dicts, or a dict of single values for one row.
        """
        fitted = self._fitted
        return self._per_row(X, lambda reading: fitted.named(reading.labels()))

    def predict_proba(self, X: Any) -> Floats:
        """Each cluster's probability given the row's observed cells, (n, K)."""
        return self._per_row(X, Reading.posterior)

    def transform(self, X: Any) -> Any:
        """`predict_proba` as features. A pandas frame gives one, with its index, unless
        `set_output` says otherwise."""
        chances = self.predict_proba(X)
        chosen = getattr(self, "_sklearn_output_config", {}).get("transform")
        if chosen or not isinstance(chances, np.ndarray) or not hasattr(X, "iloc"):
            return chances
        return type(X)(chances, X.index, self.get_feature_names_out())

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The columns of `transform`: p_0, p_1, ..., or after the clusters' names."""
        names = self.cluster_names_
        _check_feature_names_in(self, input_features)
        return np.array([f"p_{name}" for name in names], dtype=object)

    def score_samples(self, X: Any) -> Floats:
        """The log-density of each row's observed cells, (n,).

        It is −inf with a cell that its family cannot give, such as a negative count. A level that
        the fit never saw scores no higher than any known one. A subject's rows share its evenly.
        """
        return self._per_row(X, self._fitted.log_densities)

    @shown_if_long()
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-density. A cell that its family cannot give costs its row 708, not
        infinity, so that cross-validation can still rank models."""
        warn_if_reordered(X, sample_weight=sample_weight)
        log_densities = partial(self._fitted.log_densities, impossible=_LEAST_LOG_DENSITY)
        densities = np.asarray(self._per_row(X, log_densities))
        return float(np.average(densities, weights=row_weights(sample_weight, len(densities))))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Any, Any]:
        """Draw rows and their clusters: an array if the model was fitted on a numeric one, else a
        polars frame. By default the model's own `random_state` decides the draws."""
        fitted = self._fitted
        rng = np.random.default_rng(self._seed(random_state))
        schema, n_rows = fitted.schema, whole_number("n_samples", n_samples, 1)
        cells, labels = draw_within(fitted.model, schema, n_rows, rng)
        frame = pl.DataFrame([typed(name, cells[name], schema.rules) for name in schema.used])
        if schema.named or not all(dtype.is_numeric() for dtype in frame.dtypes):
            return frame, fitted.named(labels)
        whole = frame.select(
            n if n in frame else pl.lit(None, pl.Float64).alias(n) for n in schema.names
        )
        return whole.to_numpy().astype(float), fitted.named(labels)


def _other_labels(fitted: Result, table: Table, positions: Any) -> pl.DataFrame:
    return fitted.other_labels(fitted.read(table, 1))
