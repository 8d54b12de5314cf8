"""What a user of scikit-learn expects: its warning, its attributes, and rows given as dicts."""

import warnings
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from planted import blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

import mixtura
from mixtura import InputError, KMeans, Mixture, MixtureClassifier
from mixtura.findings import Finding
from mixtura.table import as_table

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

CLOUD = np.random.default_rng(0).normal(size=(300, 2))
NAMED = {"families": "gaussian", "covariance": "diag", "n_init": 1}


@pytest.mark.parametrize(
    "estimator",
    [
        Mixture(3, max_iter=2, **NAMED),
        KMeans(5, max_iter=2, n_init=1),
        MixtureClassifier(2, max_iter=2, **NAMED),
    ],
)
def test_a_fit_that_runs_out_of_iterations_warns(estimator):
    with pytest.warns(ConvergenceWarning, match="after 2 iterations") as caught:
        estimator.fit(CLOUD, np.arange(300) % 2)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("options", [{}, {"max_iter": 0}, {"max_iter": 4, "algorithm": "sem"}])
@pytest.mark.parametrize("estimator", [Mixture(2, **NAMED), KMeans(2)])
def test_other_fits_do_not_warn(estimator, options):
    type(estimator)(**estimator.get_params() | options).fit(
        blobs(np.random.default_rng(0), 200, 2, 2)[0]
    )


def test_an_unconverged_model_is_silent_if_loaded_renamed_or_fitted_to_a_partition(tmp_path):
    with pytest.warns(ConvergenceWarning):
        model = Mixture(3, max_iter=2, **NAMED).fit(CLOUD)
    model.rename({0: "first"}).save(tmp_path / "model.json")
    assert not mixtura.load(tmp_path / "model.json").converged_
    summary = replace(model.fitted_.summary, notices=[Finding.of("anchored", "")])
    model._adopt(replace(model.fitted_, summary=summary))


@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
def test_the_moments_are_those_of_gaussian_mixture_from_the_same_start(covariance):
    X, truth = blobs(np.random.default_rng(1), 400, 3, 3, spread=3)
    options = {"families": "gaussian", "covariance": covariance, "init": truth}
    start = Mixture(3, max_iter=0, **options).fit(X)
    matrices = covariance in ("full", "tied")
    theirs = GaussianMixture(
        3,
        covariance_type=covariance,
        reg_covar=0,
        tol=1e-13,
        max_iter=5000,
        weights_init=start.weights_,
        means_init=start.means_,
        precisions_init=np.linalg.inv(start.covariances_) if matrices else 1 / start.covariances_,
    ).fit(X)
    ours, order = Mixture(3, tol=1e-13, **options).fit(X), np.argsort(-theirs.weights_)
    expected = theirs.covariances_ if covariance == "tied" else theirs.covariances_[order]
    np.testing.assert_allclose(ours.weights_, theirs.weights_[order], atol=1e-5, strict=True)
    np.testing.assert_allclose(ours.means_, theirs.means_[order], atol=1e-5, strict=True)
    np.testing.assert_allclose(ours.covariances_, expected, atol=1e-5, strict=True)


def assert_moments_are_those_of_draws(model):
    rows, clusters = model.sample(200_000)
    for k, (mean, covariance) in enumerate(zip(model.means_, model.covariances_, strict=True)):
        drawn, scales = np.asarray(rows)[clusters == k], np.sqrt(np.diag(covariance))
        assert np.abs((drawn.mean(axis=0) - mean) / scales).max() < 0.02
        assert np.abs((np.cov(drawn.T) - covariance) / np.outer(scales, scales)).max() < 0.05


@pytest.mark.parametrize(
    "options",
    [
        {"covariance": "VVV", "tails": "heavy"},
        {"covariance": "VF1", "tails": "heavy"},
        {"covariance": "EEI"},
        {"covariance": "spherical", "standardize": True},
    ],
)
def test_covariances_are_true_ones(options):
    X, truth = blobs(np.random.default_rng(2), 400, 4, 2)
    X = (X + X[:, [0]]) * [1, 2, 3, 4]
    assert_moments_are_those_of_draws(Mixture(2, init=truth, tol=1e-4, **options).fit(X))


def test_columns_of_several_blocks_keep_the_tables_order():
    rng = np.random.default_rng(3)
    X, truth = blobs(rng, 400, 3, 2, spread=8)
    # Draws of a positive column would be kept positive, which moves their mean.
    columns = {"noise": rng.normal(50, 5, 400), "a": X[:, 0], "b": X[:, 1], "c": X[:, 2] - 4}
    model = Mixture(2).fit(columns)
    assert model.shared_columns_ == ["noise"]
    assert model.means_[:, 0] == pytest.approx(columns["noise"].mean())
    assert_moments_are_those_of_draws(model)
    censored = columns | {"a": ["[-50:50]", *map(str, X[1:, 0])]}
    assert_moments_are_those_of_draws(Mixture(2, covariance="tied", init=truth).fit(censored))


def test_the_components_of_a_cluster_are_combined():
    X, truth = blobs(np.random.default_rng(4), 400, 3, 3)
    model = Mixture(3, covariance="VVI", init=truth).fit(X)
    joined = replace(model.fitted_.model, clusters=np.array([0, 1, 0]))
    model.fitted_ = replace(model.fitted_, model=joined, cluster_names=[0, 1])
    assert_moments_are_those_of_draws(model)


@pytest.fixture(scope="module")
def birds(penguins):
    frame = pl.read_csv(penguins, null_values="NA").drop("species", "year")
    row = pl.int_range(pl.len())
    return frame.with_columns(tagged=row % 3 == 0, nest=row % 7 % 2 + 1)


@pytest.fixture(scope="module")
def model(birds):
    return Mixture(3, covariance="EEE", n_init=1).fit(birds)


@pytest.mark.parametrize("name", ["means_", "covariances_", "weights_"])
def test_other_families_have_no_such_attributes(model, name):
    with pytest.raises(AttributeError, match='Column "island" is categorical'):
        getattr(model, name)
    assert not hasattr(Mixture(), name)


def test_dicts_and_records_are_read_as_the_frame_is(birds, model):
    rows = birds.head(12)
    records = rows.to_dicts()
    sparse = [{name: cell for name, cell in row.items() if cell is not None} for row in records]
    for method in (model.predict, model.predict_proba, model.score_samples, model.uncertainty):
        expected = method(rows)
        for given in (records, sparse, rows.to_dict(as_series=False)):
            np.testing.assert_array_equal(method(given), expected)
        np.testing.assert_allclose(np.concatenate(list(map(method, records))), expected, atol=1e-12)
    with pytest.raises(InputError, match="all of one length"):
        model.predict(records[0] | {"body_mass_g": [3000, 4000]})


@pytest.mark.parametrize(
    "change",
    [
        {"island": " dream"},
        {"island": "Atlantis"},
        {"island": "{Dream,Biscoe}"},
        {"island": {"Dream", "Biscoe"}},
        {"sex": "?"},
        {"tagged": "TRUE"},
        {"tagged": None},
        {"tagged": 1},
        {"nest": 2.0},
        {"nest": "2"},
        {"nest": np.int64(7)},
        {"nest": True},
        {"island": float("nan"), "bill_depth_mm": np.nan},
        {"bill_depth_mm": 1e200},
        {"body_mass_g": "<3500"},
        {"bill_length_mm": "44,5"},
    ],
)
def test_a_row_that_needs_the_rules_gets_what_it_does_in_a_table(birds, model, change):
    row = birds.row(0, named=True) | change

    def outcome(X):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            return np.r_[model.predict_proba(X)[0], model.score_samples(X)[0]], len(caught)

    (alone, n_warnings), (in_table, expected_warnings) = outcome(row), outcome([row, row])
    np.testing.assert_allclose(alone, in_table, rtol=1e-12)
    assert n_warnings == expected_warnings


def test_a_row_of_known_levels_needs_no_parsing(birds, model, monkeypatch):
    row = birds.row(0, named=True)
    expected = model.predict(row)
    monkeypatch.delattr("mixtura.estimators.base.as_table")
    for given in (row, [row], {name: [cell] for name, cell in row.items()}, row | {"sex": None}):
        assert model.predict(given) == expected == model.labels_[0]


def test_a_code_for_missing_is_missing_in_a_single_row():
    X = blobs(np.random.default_rng(5), 200, 2, 2)[0]
    table = as_table({"a": X[:, 0], "b": X[:, 1]})
    coded = table.with_rules({"a": {"kind": "number", "missing": ["-999"]}})
    model = Mixture(2, **NAMED).fit(coded)
    expected = model.predict_proba({"a": None, "b": 0.5})
    np.testing.assert_array_equal(model.predict_proba({"a": -999, "b": 0.5}), expected)
