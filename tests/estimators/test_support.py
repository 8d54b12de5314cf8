"""What a row scores with a cell that its family cannot give, or a level that the fit never saw."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import GridSearchCV

from mixtura import Mixture, load

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

COUNTS = [0, 1, 2, 3, 5, 8]
AMOUNTS = [0.5, 1.2, 2.0, 3.1, 4.7, 9.3]
IMPOSSIBLE = [
    ("zero_inflated", [0, *AMOUNTS], -5000),
    ("lognormal", AMOUNTS, 0),
    ("weibull", AMOUNTS, -1),
    ("weibull", AMOUNTS, "[-3:-1]"),
    ("poisson", COUNTS, 2.5),
    ("negative_binomial", COUNTS, -1),
    ("spiked", [1, 1, 1, *AMOUNTS], 1e200),
    ("ranking", ["1,2,3", "2,1,3", "3,2,1"], "1,1,2"),
]


def table(cells, n=120):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": rng.normal(np.arange(n) % 2 * 8), "cell": rng.choice(cells, n)})


def fitted(family, cells):
    return Mixture(2, families={"x": "gaussian", "cell": family}, n_init=1).fit(table(cells))


def rows_with(cells):
    return pd.DataFrame({"x": 0.0, "cell": cells})


@pytest.mark.parametrize(("family", "cells", "impossible"), IMPOSSIBLE)
def test_an_impossible_row_scores_lowest_and_keeps_its_cluster(family, cells, impossible):
    model, rows = fitted(family, cells), rows_with([impossible, None, *cells])
    scores, chances = model.score_samples(rows), model.predict_proba(rows)
    assert scores[0] == -np.inf and np.isfinite(scores[1:]).all()
    np.testing.assert_allclose(chances[0], chances[1])
    assert -np.inf < model.score(rows) < model.score(rows[1:])


def test_scores_are_scipys_in_memory_and_on_dask():
    dask_frames = pytest.importorskip("dask.dataframe")
    counts = table(COUNTS)[["cell"]]
    model = Mixture(1, families="poisson").fit(counts)
    rows = pd.DataFrame({"cell": [3, -1, 0, 2.5, 7, 1]})
    expected = stats.poisson.logpmf(rows["cell"], counts["cell"].mean())
    parted = dask_frames.from_pandas(rows, 2)
    np.testing.assert_allclose(model.score_samples(rows), expected)
    np.testing.assert_allclose(model.score_samples(parted).compute(), expected)
    assert model.score(parted) == pytest.approx(model.score(rows))


@pytest.mark.parametrize("family", ["categorical", "ordinal:a,b,c"])
def test_an_unseen_level_scores_no_higher_than_a_known_one(family, tmp_path):
    frame = table(["a", "b"])
    frame.loc[frame["x"] > 4, "cell"] = "c"
    Mixture(2, families={"cell": family}).fit(frame).save(tmp_path / "model.json")
    scores = load(tmp_path / "model.json").score_samples(rows_with(["new", "a", "b", "c"]))
    assert -np.inf < scores[0] <= scores[1:].min()


def test_an_unseen_answer_scores_below_the_lists_that_people_gave():
    lists = ["Bus", "Tram", "Bus, Tram"]
    scores = fitted("choices", lists).score_samples(rows_with(["Ferry", *lists]))
    assert -np.inf < scores[0] < scores[1:].min()


def test_cross_validation_ranks_models_despite_an_impossible_row():
    frame = table(COUNTS).astype(float)
    frame.loc[119, "cell"] = -1
    model = Mixture(families={"x": "gaussian", "cell": "poisson"}, n_init=1)
    folds = [(np.arange(80), np.arange(80, 120))]
    search = GridSearchCV(model, {"n_clusters": [1, 2]}, cv=folds, refit=False).fit(frame)
    assert search.best_params_ == {"n_clusters": 2}


@pytest.mark.parametrize(
    ("family", "cells", "odd"), [("poisson", COUNTS, -1), ("categorical", COUNTS, 99)]
)
def test_such_a_row_is_never_typical(family, cells, odd):
    """The first row lies in the very middle of its cluster."""
    rows = pd.DataFrame({"x": [0, -1, 1, -1, 1, 7, 8, 9], "cell": [odd, *[2] * 7]})
    assert 0 not in fitted(family, cells).typical_rows(rows).index
