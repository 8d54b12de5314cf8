"""What a fitted mixture can tell besides its clusters."""

import warnings
from copy import copy
from typing import Any

import numpy as np
import polars as pl

from mixtura.analysis import intervals, outcomes
from mixtura.analysis.coefficients import coefficients
from mixtura.analysis.drift import Drift, drift
from mixtura.analysis.explanation import Explanation, explain, uncertainty
from mixtura.analysis.fit_table import fit_table, local_dependence
from mixtura.analysis.imputation import Imputation, impute
from mixtura.analysis.multiple import impute_many
from mixtura.analysis.projection import Plane, Projection
from mixtura.analysis.ratio import RatioTest, ratio_test
from mixtura.analysis.rows import Sample
from mixtura.analysis.stability import Stability, stability
from mixtura.arrays import Floats
from mixtura.columns.roles import column_names
from mixtura.columns.subjects import by_subject, require_constant
from mixtura.compute.progress import shown_if_long
from mixtura.engine.logit import Logit
from mixtura.engine.prediction import Reading
from mixtura.errors import InputError
from mixtura.estimators.alignment import by_index, index_of, warn_if_reordered
from mixtura.estimators.base import ModelEstimator
from mixtura.result.fitted import Result
from mixtura.spec.checks import row_weights, seed
from mixtura.table import as_table
from mixtura.table.partitions import Partitions, is_partitioned


class Insight(ModelEstimator):
    """Imputation, uncertainty and explanation.

    `X=None` stands for the rows of the fit, and `random_state=None` for the model's own.
    """

    random_state: Any

    def _seed(self, random_state: Any) -> int:
        return seed(self.random_state if random_state is None else random_state)

    def impute(self, X: Any = None) -> Any:
        """Fill the missing, interval and set-valued cells.

        Numbers get their mean given the rest of the row, and other cells their likeliest value.

        Returns
        -------
        A frame or array of the kind and shape of X; a polars frame for a file, and a lazy
        Dask frame for a Dask frame.

        Examples
        --------
        >>> import numpy as np
        >>> from mixtura import Mixture
        >>> rng = np.random.default_rng(0)
        >>> X = np.vstack([rng.normal(0, 1, (120, 2)), rng.normal(8, 1, (80, 2))])
        >>> Mixture(2).fit(X).impute([[8, np.nan]]).round().tolist()
        [[8.0, 8.0]]
        """
        fitted = self._fitted
        if is_partitioned(X := fitted.held_together(X)):
            stored = copy(fitted)  # A copy holds no rows of the fit, which Dask would hash.
            return X.map_partitions(_impute_part, stored, meta=X._meta, enforce_metadata=False)
        return impute(fitted, self._whole(X), None).table.native()

    def _whole(self, X: Any) -> Reading:
        if X is None and self._fitted.require_training().partitions:
            raise InputError("Dask holds the rows of the fit. Pass the frame, or a part of it.")
        return self._read_and_warn(X)

    def imputation(self, X: Any = None, level: float = 0.95) -> Imputation:
        """The filled cells with their intervals and probabilities.

        `.frame()` has a line a cell, `.probabilities()` a line for each level that a cell may
        hide, and `.table.native()` is what `impute` returns.
        """
        return impute(self._fitted, self._whole(X), level)

    def impute_multiple(
        self, X: Any = None, n_draws: int = 5, random_state: Any = None
    ) -> list[Any]:
        """`n_draws` tables like that of `impute`, with the cells and the parameters drawn."""
        draws = impute_many(self._fitted, self._whole(X), n_draws, self._seed(random_state))
        return [draw.table.native() for draw in draws]

    def uncertainty(self, X: Any = None) -> Floats:
        """The probability that each row belongs elsewhere than in its likeliest cluster, (n,)."""
        return self._per_row(X, lambda reading: uncertainty(reading.posterior()))

    @shown_if_long()
    def explain(self, X: Any = None, sample_weight: Any = None) -> Explanation:
        """The columns' discriminative powers, the similarities, and each cluster's profile."""
        reading = self._read_and_warn(X)
        warn_if_reordered(reading.table, sample_weight=sample_weight)
        weights = row_weights(sample_weight, reading.table.n_rows)
        return explain(self._fitted, reading, reading.posterior(), weights)

    def typical_rows(self, X: Any = None) -> Any:
        """A few rows from the middle of each cluster, with their `cluster`.

        It is a polars frame, or pandas with the rows' index if they came so.
        """
        reading = self._read_and_warn(X)
        found = explain(self._fitted, reading, reading.posterior()).profiles.typical_rows
        table = reading.table.take(np.array([*rows for rows in found], dtype=int))
        clusters = self._fitted.named(np.arange(len(found)).repeat(list(map(len, found))))
        rows = table.native()
        if hasattr(rows, "assign"):
            return rows.assign(cluster=clusters)
        rows = rows if isinstance(rows, pl.DataFrame) else table.original()
        return rows.with_columns(cluster=pl.Series(clusters.tolist(), strict=False))

    def drift(self, X: Any) -> Drift:
        """Whether new rows still resemble those of the fit. The result is true if they do not."""
        return drift(self._fitted, self._read(Partitions.of(X).preview if is_partitioned(X) else X))

    @property
    def coefficients_(self) -> pl.DataFrame:
        """The covariates' log-odds against cluster 0.

        cluster, term, estimate, se, odds_ratio, its lower and upper limit (95%), and p_value.
        """
        if not isinstance(self._fitted.model.prior, Logit):
            raise AttributeError("The model was fitted without covariates.")
        return coefficients(self._fitted)

    @property
    def fit_table_(self) -> pl.DataFrame:
        """A line for each count that was kept, with its likelihood, criteria, entropy and G²."""
        self._require_training()
        return fit_table(self._fitted, self._read(None))

    def local_dependence(self, X: Any = None) -> pl.DataFrame:
        """Bivariate residuals, worst first: column, other, residual. Above 3.84 is notable."""
        reading = self._read_and_warn(X)
        return local_dependence(self._fitted, reading, reading.posterior())

    def compare(self, columns: Any) -> pl.DataFrame:
        """Describe columns by cluster, corrected for uncertain membership (BCH).

        Parameters
        ----------
        columns : names of columns that were kept out of the fit, or a table with the same rows
            After a fit to pandas, a pandas frame or series is matched to the rows by its index.

        Returns
        -------
        column, level (null for a mean), cluster, estimate, lower and upper (95%), and the column's
        p_value for the clusters being alike.
        """
        fitted, reading = self._fitted, self._read(None)
        columns = by_index("the table to compare", columns, index_of(reading.table.as_given()))
        columns = columns.to_frame() if hasattr(columns, "to_frame") else columns
        named = isinstance(columns, str | int | list | tuple)
        table = reading.table if named else as_table(columns)
        names = column_names(table, columns) if named else table.names
        if named:
            require_constant(table, names, "compare")
        elif fitted.subject and table.n_rows == reading.table.as_given().n_rows:
            table = by_subject(table, reading.table, "compare")
        if table.n_rows != reading.table.n_rows or not names:
            raise InputError(
                f"Give a column or more, with a cell for each of the {reading.table.n_rows} rows."
            )
        for name in set(names) & set(fitted.schema.used):
            warnings.warn(
                f'"{name}" is in the model, so the clusters differ in it by design.', stacklevel=2
            )
        frames = []
        # Scores on a scale give means here. A program can pass its codes as text.
        for outcome in outcomes.describe(fitted, reading, reading.posterior(), table, names, 0):
            p_value = pl.lit(outcome.test and outcome.test[2], pl.Float64)
            frames.append(outcome.frame(fitted.cluster_names).with_columns(p_value=p_value))
        return pl.concat(frames)

    def project(self, X: Any = None) -> Projection:
        """The rows in the plane that parts the clusters best; `.coordinates` is (n, 2).

        The plane is that of the rows of the fit. A saved model, which lacks them, takes that of X.
        """
        fitted, reading = self._fitted, self._read_and_warn(X)
        basis = self._read(None) if fitted.training and X is not None else reading
        plane = Plane.of(Sample.of(fitted, basis, basis.posterior()))
        return plane.project(reading, reading.posterior())

    def parameter_intervals(
        self, n_resamples: int = 200, level: float = 0.95, random_state: Any = None
    ) -> pl.DataFrame:
        """`parameters_` with `standard_error`, `lower` and `upper`, from a weighted bootstrap."""
        return intervals.parameter_intervals(
            self._fitted, n_resamples, level, self._seed(random_state), self._threads
        )

    def sem_chain(self) -> pl.DataFrame:
        """`parameters_` with the draws of Stochastic EM: `chain_mean`, `chain_sd` and `chain`.

        That spread leaves out sampling error: for confidence intervals use `parameter_intervals`.
        """
        return intervals.chain(self._fitted)

    def stability(self, n_resamples: int = 50, random_state: Any = None) -> Stability:
        """How well the partitions from other `.starts` and from `.resamples` agree with this one.

        Each has `.overall`, an adjusted Rand index, and `.by_cluster`, (K,) Jaccard indices.
        """
        return stability(self._fitted, n_resamples, self._seed(random_state), self._threads)

    def likelihood_ratio_test(self, n_resamples: int = 99, random_state: Any = None) -> RatioTest:
        """Test these K clusters against K + 1. A small `.p_value` says that K are too few."""
        return ratio_test(self._fitted, n_resamples, self._seed(random_state), self._threads)


def _impute_part(frame: Any, fitted: Result) -> Any:
    if not len(frame):
        return frame
    reading = fitted.read(as_table(frame, rules=fitted.schema.rules), 1)
    return impute(fitted, reading, None).table.native()
