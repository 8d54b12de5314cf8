import numpy as np
import polars as pl
import pytest
from planted import MIXED_FAMILIES, mixed
from scipy import sparse

from mixtura import InputError, Mixture
from mixtura.analysis.agreement import match_clusters


def picture(side):
    y, x = np.mgrid[:side, :side] / side
    return (((x - 0.4) ** 2 + (y - 0.45) ** 2 < 0.09) | ((abs(x - 0.85) < 0.1) & (y > 0.2))) * 1


def error(truth, labels):
    return 1 - np.trace(match_clusters(truth.ravel(), labels).counts) / truth.size


@pytest.fixture(scope="module")
def image():
    truth = picture(80)
    return truth, np.random.default_rng(0).normal(1.35 * truth).reshape(-1, 1)


def test_at_strength_zero_it_is_em():
    table, truth = mixed(np.random.default_rng(0), 120)
    options = {
        "init": truth,
        "families": MIXED_FAMILIES,
        "covariance": "VVV",
        "max_iter": 7,
        "tol": 0,
    }
    plain = Mixture(**options).fit(table)
    spatial = Mixture(**options, strength=0).fit(table, neighbours=(10, 12))
    np.testing.assert_allclose(spatial.history_, plain.history_, rtol=1e-12)
    np.testing.assert_allclose(spatial.predict_proba(None), plain.predict_proba(table), atol=1e-10)


@pytest.mark.parametrize("algorithm", ["em", "cem", "sem", "caem"])
def test_a_noisy_image_is_segmented(image, algorithm):
    truth, X = image
    assert 0.22 < np.mean((X.ravel() > 1.35 / 2) != truth.ravel()) < 0.28
    model = Mixture(2, algorithm=algorithm).fit(X, neighbours=truth.shape)
    assert error(truth, model.labels_) < 0.05 and model.strength_ > 0.5


def test_the_count_is_found_and_noise_is_one_cluster(image):
    truth, X = image
    assert Mixture().fit(X, neighbours=truth.shape).n_clusters_ == 2
    noise = np.random.default_rng(1).normal(size=X.shape)
    assert Mixture().fit(noise, neighbours=truth.shape).n_clusters_ == 1


def test_every_way_to_give_neighbours(image):
    truth, X = image
    index = np.arange(truth.size).reshape(truth.shape)
    edges = np.r_[
        np.c_[index[:-1].ravel(), index[1:].ravel()],
        np.c_[index[:, :-1].ravel(), index[:, 1:].ravel()],
    ]
    matrix = sparse.coo_array((np.ones(len(edges)), edges.T), (truth.size, truth.size))
    model = Mixture(2, covariance="EII", strength=1.2)
    grid, *others = (
        model.fit(X, neighbours=each).labels_
        for each in (truth.shape, edges, np.r_[edges, edges[:, ::-1]], matrix)
    )
    for labels in others:
        np.testing.assert_array_equal(labels, grid)
    y, x = np.indices(truth.shape).reshape(2, -1)
    located = Mixture(2, coordinates=["x", "y"]).fit(pl.DataFrame({"x": x, "y": y, "v": X.ravel()}))
    assert error(truth, located.labels_) < 0.05 and list(located.families_) == ["v"]


def test_categories_and_counts_with_holes():
    rng, truth = np.random.default_rng(2), picture(60).ravel()
    counts = np.where(rng.random(3600) < 0.3, np.nan, rng.poisson(1 + 1.5 * truth))
    table = pl.DataFrame(
        {"n": counts, "c": np.where(rng.random(3600) < 0.3 + 0.35 * truth, "a", "b")}
    )
    assert error(truth, Mixture(2).fit(table, neighbours=(60, 60)).labels_) < 0.05


@pytest.mark.parametrize(
    ("neighbours", "message"),
    [
        ((7, 7), "does not hold"),
        ([[0, 6400]], "numbered 0 to 6399"),
        ([[0, 1, -1]], "0 or more"),
        (sparse.eye(5), "6400 × 6400"),
    ],
)
def test_bad_neighbours_are_refused(image, neighbours, message):
    with pytest.raises(InputError, match=message):
        Mixture(2).fit(image[1], neighbours=neighbours)
