"""scikit-learn's conventions, and every kind of input."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted import blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mixtura import InputError, KMeans, Mixture, MixtureClassifier

RANDOM_STARTS = "Random starts draw from rows, so they differ between weighted and repeated rows."
NO_CLASSIFIER = "The check takes whatever has predict_proba for a classifier."
EXPECTED_FAILURES = {
    Mixture: {
        "check_sample_weight_equivalence_on_dense_data": RANDOM_STARTS,
        "check_sample_weight_equivalence_on_sparse_data": RANDOM_STARTS,
        "check_estimator_sparse_array": NO_CLASSIFIER,
        "check_estimator_sparse_matrix": NO_CLASSIFIER,
    },
    KMeans: {},
    MixtureClassifier: {},
}


@parametrize_with_checks(
    [Mixture(2, n_init=2, covariance="VVI"), KMeans(2), MixtureClassifier()],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES[type(estimator)],
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (Mixture(covariance="full"), {"mixture__n_clusters": [1, 3]}),
        (KMeans(), {"kmeans__n_clusters": [1, 3]}),
        (MixtureClassifier(), {"mixtureclassifier__covariance": ["EII", "VVV"]}),
    ],
)
def test_pipeline_and_grid_search(estimator, grid):
    X, truth = blobs(np.random.default_rng(0), 240, 3, 3)
    X = X @ [[1, 0.9, 0.9], [0, 0.1, 0], [0, 0, 0.1]]
    search = GridSearchCV(make_pipeline(StandardScaler(), estimator), grid, cv=2).fit(X, truth)
    assert search.best_params_ == {name: values[-1] for name, values in grid.items()}


@pytest.fixture(scope="module")
def frame(penguins):
    return pl.read_csv(penguins, null_values="NA").drop("species", "year")


@pytest.fixture(scope="module")
def model(frame):
    return Mixture(3, covariance="EEE").fit(frame)


def test_every_container_gives_the_same_fit_and_is_left_alone(frame, model, tmp_path):
    frame.write_parquet(tmp_path / "t.parquet")
    frame.write_csv(tmp_path / "t.csv")
    pandas, array = frame.to_pandas(), frame.to_numpy()
    for table in (pandas, frame.to_arrow(), array, tmp_path / "t.parquet", str(tmp_path / "t.csv")):
        other = Mixture(3, covariance="EEE").fit(table)
        assert other.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-4)
    pd.testing.assert_frame_equal(pandas, frame.to_pandas())
    assert str(array) == str(frame.to_numpy())


def test_clusters_come_largest_first_and_criteria_follow_their_formulas(frame, model):
    posterior = model.predict_proba(frame)
    assert (np.diff(model.proportions_) < 0).all()
    np.testing.assert_array_equal(model.labels_, posterior.argmax(axis=1))
    assert model.score_samples(frame).sum() == pytest.approx(model.log_likelihood_)
    assert model.bic_ == pytest.approx(
        -2 * model.log_likelihood_ + model.n_parameters_ * np.log(344)
    )
    assert model.icl_ == pytest.approx(model.bic_ - 2 * np.log(posterior.max(axis=1)).sum())


def test_new_rows_are_matched_by_name(frame, model):
    shuffled = frame.select(reversed(frame.columns)).with_columns(extra=pl.lit("x"))
    np.testing.assert_array_equal(model.predict(shuffled.rename(str.upper)), model.labels_)
    with pytest.raises(InputError, match='no column "sex"'):
        model.predict(frame.drop("sex"))


def test_an_unseen_level_counts_as_missing_and_is_reported(frame, model):
    rows = frame.head(3)
    with pytest.warns(UserWarning, match='"Atlantis" is not a level'):
        unseen = model.predict_proba(rows.with_columns(island=pl.lit("Atlantis")))
    np.testing.assert_array_equal(unseen, model.predict_proba(rows.with_columns(island=None)))


@pytest.mark.filterwarnings("ignore:.*counts as missing")
@pytest.mark.parametrize("value", [1e6, 1e139, -1e200, 1.7e308])
def test_an_absurd_value_spoils_only_its_own_row(frame, model, value):
    spoiled = frame.clone()
    spoiled[5, "bill_depth_mm"] = value
    posterior = model.predict_proba(spoiled)
    np.testing.assert_allclose(posterior.sum(axis=1), 1)
    np.testing.assert_array_equal(
        np.delete(posterior, 5, 0), np.delete(model.predict_proba(frame), 5, 0)
    )


def test_a_pickle_holds_no_rows(frame, model):
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict(frame), model.labels_)
    assert copy.fitted_.training is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 0}, "1 or more"),
        ({"n_clusters": 2.5}, "whole number"),
        ({"n_clusters": range(1, 10**12)}, "limited to 1,000"),
        ({"covariance": "XYZ"}, 'Unknown covariance "XYZ"'),
        ({"families": {"sex": "gamma"}}, 'Unknown family "gamma"'),
        ({"families": {"bill": "gaussian"}}, 'no column "bill"'),
        (
            {"families": {"bill_depth_mm": "poisson"}},
            'row 1, column "bill_depth_mm": "18.7" is not a count',
        ),
        ({"families": "gaussian"}, '"Torgersen" is not a number'),
        ({"algorithm": ()}, "at least one algorithm"),
        ({"init": [0, 1]}, "each of the 344 rows"),
        ({"tol": -1}, "tol must be"),
        ({"fixed_means": [[1, 2]]}, "4 numeric columns"),
    ],
)
def test_bad_options_are_refused(frame, options, message):
    with pytest.raises(InputError, match=message):
        Mixture(**options).fit(frame)
