"""`min_share` and `column_weights`."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import mixtura
from mixtura import InputError, Mixture


def two_large_and_one_small(seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(np.repeat([[0, 0], [8, 8], [30, -20]], [240, 240, 20], axis=0))


def crossed(seed=0):
    """One column splits the rows one way, and two split them another."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(0, 2, (2, 400))
    return pl.DataFrame({"a": rng.normal(5 * a), "b": rng.normal(5 * b), "c": rng.normal(5 * b)}), a


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.integers(0, 99),
    st.sampled_from([None, 2, 3, 4, (2, 3, 4)]),
    st.sampled_from([0.05, 0.12, 0.24]),
    st.sampled_from(["auto", "bic"]),
)
def test_no_cluster_is_smaller_at_any_count_that_is_kept(seed, count, least, criterion):
    X = two_large_and_one_small(seed)
    model = Mixture(count, min_share=least, criterion=criterion).fit(X)
    assert count is None or model.n_clusters_ in np.atleast_1d(count)
    for kept in model.fitted_.alternatives:
        labels = model.with_clusters(kept).predict(X)
        assert np.bincount(labels, minlength=kept).min() >= least * len(X)


def test_a_small_group_is_dissolved_and_the_large_ones_stay():
    X = two_large_and_one_small()
    assert Mixture().fit(X).n_clusters_ == 3
    labels = Mixture(min_share=0.1).fit(X).labels_
    assert adjusted_rand_score(labels[:480], np.arange(480) // 240) == 1


def test_a_bound_that_holds_already_changes_nothing():
    X = two_large_and_one_small()
    assert (Mixture(min_share=0.03).fit(X).labels_ == Mixture().fit(X).labels_).all()


def test_an_enlarged_model_is_saved_with_its_true_proportions(tmp_path):
    X = two_large_and_one_small()
    model = Mixture(3, min_share=0.3, covariance="VVV", families="gaussian").fit(X)
    model.save(tmp_path / "model.json")
    assert (mixtura.load(tmp_path / "model.json").predict(X) == model.labels_).all()
    assert model.proportions_ == pytest.approx(np.bincount(model.labels_) / len(X), abs=0.02)


def test_a_weight_of_three_is_the_column_three_times():
    frame, a = crossed()
    named = {"covariance": "diag", "families": "gaussian", "init": a}
    weighted = Mixture(column_weights={"a": 3}, **named).fit(frame)
    repeated = Mixture(**named).fit(frame.with_columns(a2="a", a3="a"))
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_)


@pytest.mark.parametrize("weights", [{"a": 4}, {"b": 0.1, "c": 0.1}])
def test_weights_decide_between_two_ways_to_split(weights, tmp_path):
    frame, a = crossed()
    assert adjusted_rand_score(Mixture(2).fit(frame).labels_, a) < 0.1
    model = Mixture(2, column_weights=weights).fit(frame)
    assert adjusted_rand_score(model.labels_, a) > 0.9
    model.save(tmp_path / "model.json")
    loaded = mixtura.load(tmp_path / "model.json")
    assert loaded.predict_proba(frame) == pytest.approx(model.predict_proba(frame))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_share": 5}, "such as 0.05 for 5%"),
        ({"min_share": 0.3, "n_clusters": 4}, "no room for 4 clusters"),
        ({"column_weights": {"a": 0}}, "above 0"),
        ({"column_weights": {"d": 2}}, 'no column "d"'),
        ({"column_weights": {"a": 2}, "ignore": "a"}, "is not in the fit"),
        ({"column_weights": [1, 2, 3]}, "weights by name"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Mixture(**options).fit(crossed()[0])
