"""A pandas series or frame beside the rows, with its index in another order."""

import numpy as np
import pandas as pd
import pytest

from mixtura import InputError, KMeans, Mixture, MixtureClassifier, MixtureImputer

GROUPS = np.arange(90) % 3 // 2
COUNTED = pd.DataFrame({"x": np.random.default_rng(0).normal(9 * GROUPS), "y": 10.0 * GROUPS})
NAMED = COUNTED.set_axis([f"row {number}" for number in range(90)])


def shuffled(frame, seed=1):
    return frame.sample(frac=1, random_state=seed)


def model(**options):
    return Mixture(2, families="gaussian", **options)


@pytest.mark.parametrize(
    ("rows", "beside"),
    [
        (COUNTED, shuffled(COUNTED)[["y"]]),
        (shuffled(COUNTED), COUNTED["y"]),
        (shuffled(NAMED), {"y": shuffled(NAMED, 2)["y"]}),
        (shuffled(COUNTED)[:70], COUNTED[["y"]]),
        (NAMED.sample(100, replace=True, random_state=0), NAMED[["y"]]),
        # One side has no labels of its own, so these go by position.
        (shuffled(NAMED), shuffled(NAMED)[["y"]].reset_index(drop=True)),
        (NAMED.reset_index(drop=True), NAMED[["y"]]),
    ],
)
def test_compare_finds_the_planted_means(rows, beside):
    means = model().fit(rows[["x"]]).compare(beside)["estimate"]
    assert means.to_list() == pytest.approx([0, 10], abs=0.01)


@pytest.mark.parametrize(
    ("rows", "beside", "words"),
    [
        (NAMED[:60], NAMED[30:], "lacks 'row 0'"),
        (NAMED, pd.concat([NAMED, NAMED]), "repeats labels"),
        (COUNTED[5:].reset_index(drop=True), COUNTED, "85 rows"),
    ],
)
def test_compare_refuses_other_rows(rows, beside, words):
    with pytest.raises(InputError, match=words):
        model().fit(rows[["x"]]).compare(beside[["y"]])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_known_labels_and_starts_follow_their_index():
    groups = shuffled(pd.Series(GROUPS, NAMED.index))
    assert (model().fit(NAMED[["x"]], labels=groups).labels_ == GROUPS).all()
    assert (model(init=groups, max_iter=1).fit(NAMED[["x"]]).labels_ == GROUPS).all()


def test_a_fit_does_not_guess_between_index_and_position():
    with pytest.raises(InputError, match=r"labels\.loc\[X\.index\]"):
        model().fit(shuffled(COUNTED)[["x"]], labels=pd.Series(GROUPS))
    with pytest.raises(InputError, match="names of columns"):
        model().fit(COUNTED, covariates=pd.Series(GROUPS))


@pytest.mark.parametrize("estimator", [Mixture, KMeans, MixtureImputer, MixtureClassifier])
def test_scikit_learns_arguments_go_by_position(estimator):
    rows, weights = shuffled(COUNTED)[["x"]], pd.Series(1 + np.arange(90) % 4)
    classes = pd.Series(rows["x"].to_numpy() > 4)
    with pytest.warns(UserWarning, match="goes by position"):
        series = estimator(1).fit(rows, classes, sample_weight=weights)
    arrays = estimator(1).fit(rows, classes.to_numpy(), sample_weight=weights.to_numpy())
    assert series.log_likelihood_ == arrays.log_likelihood_
