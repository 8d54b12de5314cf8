"""What a fitted mixture can tell besides its clusters."""

from typing import Any

import polars as pl

from mixtura.analysis import intervals
from mixtura.analysis.explanation import Explanation, explain, uncertainty
from mixtura.analysis.imputation import Imputation, impute
from mixtura.analysis.multiple import impute_many
from mixtura.analysis.projection import Plane, Projection
from mixtura.analysis.ratio import RatioTest, ratio_test
from mixtura.analysis.rows import Sample
from mixtura.analysis.stability import Stability, stability
from mixtura.arrays import Floats
from mixtura.engine.prediction import Reading
from mixtura.errors import InputError
from mixtura.estimators.base import ModelEstimator
from mixtura.result.fitted import Result
from mixtura.spec.checks import row_weights, seed
from mixtura.table import as_table
from mixtura.table.partitions import is_partitioned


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
        if is_partitioned(X):
            return X.map_partitions(_impute_part, fitted, meta=X._meta, enforce_metadata=False)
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
        return [each.table.native() for each in draws]

    def uncertainty(self, X: Any = None) -> Floats:
        """The probability that each row belongs elsewhere than in its likeliest cluster, (n,)."""
        return self._per_row(X, lambda reading: uncertainty(reading.posterior()))

    def explain(self, X: Any = None, sample_weight: Any = None) -> Explanation:
        """The columns' discriminative powers, the similarities, and each cluster's profile."""
        reading = self._read_and_warn(X)
        weights = row_weights(sample_weight, reading.table.n_rows)
        return explain(self._fitted, reading, reading.posterior(), weights)

    def project(self, X: Any = None) -> Projection:
        """The rows in the plane that parts the clusters best; `.coordinates` is (n, 2).

        The plane is that of the rows of the fit. A saved model, which lacks them, takes that of X.
        """
        fitted, reading = self._fitted, self._read_and_warn(X)
        basis = self._read(None) if fitted.training and X is not None else reading
        plane = Plane.of(Sample.of(fitted, basis, basis.posterior(), None))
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
