import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from planted import blobs, fit_from
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from mixtura import KMeans, Mixture
from mixtura.analysis.explanation import explain
from mixtura.analysis.projection import project


@pytest.fixture(scope="module")
def prostate(shared):
    reference = json.loads((shared / "reference/mixtcomp.json").read_text())["prostate"]["K2"]
    data = shared / "data"
    model = Mixture(2, descriptor=data / "prostate_descriptor.csv").fit(data / "prostate.csv")
    return model, reference


def at_stored_parameters(model, stored):
    def with_stored(block, own):
        found = [stored["variables"][column.name] for column in block.columns]
        if "prob" in found[0]:
            return replace(own, probabilities=np.hstack([x["prob"] for x in found]).clip(1e-300))
        means, sds = (np.column_stack([x[key] for x in found]) for key in ("mean", "sd"))
        return replace(own, means=means, covariances=sds**2)

    parameters = tuple(with_stored(*part) for part in model.parts())
    prior = replace(model.prior, proportions=np.array(stored["proportions"]))
    return replace(model, parameters=parameters, prior=prior)


def test_measures_match_mixtcomp(prostate):
    model, reference = prostate
    stored = at_stored_parameters(model.fitted_.model, reference["parameters"])
    fitted = replace(model.fitted_, model=stored)
    reading = fitted.read(None, 1)
    found, exact = explain(fitted, reading, reading.posterior()), reference["exact_class_measures"]
    assert found.columns == found.similar_columns == reference["variable_order"]
    for ours, theirs in [
        (found.column_power, list(reference["discriminative_power_variable"].values())),
        (found.column_power_by_cluster, reference["discriminative_power_variable_by_class"]),
        (found.column_similarity, reference["similarity_variable"]),
        (found.cluster_power, exact["discriminative_power_class"]),
        (found.cluster_similarity[0, 1], exact["similarity_class_1_2"]),
    ]:
        np.testing.assert_allclose(ours, theirs, atol=1e-8)


def test_sg_and_ap_lead_on_prostate(prostate):
    assert set(list(prostate[0].explain().record()["column_power"])[:2]) == {"SG", "AP"}


def groups(rng, n=300):
    truth = (np.arange(n) % 3 == 0).astype(int)
    columns = {"noise": rng.normal(size=n), "mass": rng.normal(100 + 50 * truth, 3)}
    return pl.DataFrame(columns | {"colour": np.array(["red", "blue"])[truth]}), truth


def test_profiles_give_the_clusters_own_numbers():
    frame, truth = groups(np.random.default_rng(0))
    profiles = fit_from(truth, frame, families={"mass": "gaussian"}).explain().profiles
    mass = frame["mass"].to_numpy()
    assert {trait.text for trait in profiles.traits[1]} == {
        f"high mass ({mass[truth == 1].mean():.0f} vs {mass.mean():.0f} overall)",
        "colour = blue (100% vs 33% overall)",
    }
    expected = [(mass[truth == k].mean() - mass.mean()) / mass.std() for k in (0, 1)]
    assert profiles.differences[:, 1] == pytest.approx(expected)
    assert profiles.headings == ["noise", "mass", "colour = red"]


@pytest.mark.parametrize(("outliers", "count"), [("auto", 2), ("keep", 3)])
def test_a_gross_outlier_leaves_the_profiles_alone(outliers, count):
    frame, _ = groups(np.random.default_rng(0))
    spoilt = pl.concat([frame, frame[0].with_columns(mass=1e7)])
    options = {"covariance": "EEI", "families": {"mass": "gaussian"}, "outliers": outliers}
    clean, found = (
        Mixture(k, **options).fit(rows).explain().profiles.differences[:2]
        for k, rows in ((2, frame), (count, spoilt))
    )
    assert found == pytest.approx(clean, abs=0.02)


def test_clusters_that_differ_only_in_spread():
    rng = np.random.default_rng(0)
    truth = (np.arange(1000) < 400).astype(int)
    model = fit_from(truth, rng.normal(0, 1 + 9 * truth)[:, None])
    tight, loose = (traits[0].text for traits in model.explain().profiles.traits)
    assert tight.startswith("middling x0 (mostly -1.")
    assert loose.startswith("widely spread x0 (mostly -1")


def test_weights_count_as_repeated_rows():
    rng = np.random.default_rng(0)
    X, truth = blobs(rng, 200, 3, 3, spread=2, holes=0.1)
    weights = rng.integers(0, 4, 200)
    model = fit_from(truth, X, sample_weight=weights)
    weighted, repeated = model.explain(), model.explain(X.repeat(weights, axis=0))
    for name in "column_power", "cluster_similarity", "uncertainty", "cluster_uncertainty":
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name), atol=1e-7)
    np.testing.assert_allclose(weighted.profiles.differences, repeated.profiles.differences)
    assert repeated.uncertainty == pytest.approx(np.average(model.uncertainty(), weights=weights))


def test_a_long_table_is_sampled_with_its_small_clusters():
    truth = (np.arange(200_000) < 30).astype(int)
    X = np.random.default_rng(0).normal(size=(200_000, 2)) + 8 * truth[:, None]
    found = fit_from(truth, X, max_iter=2, outliers="keep").explain()
    assert found.n_rows < 25_000
    assert found.profiles.differences[1] == pytest.approx(X[:30].mean(axis=0), rel=0.03)


def test_a_wide_table_keeps_similarities_for_its_leading_columns():
    truth = np.arange(60) % 2
    X = np.random.default_rng(0).normal(size=(60, 300))
    X[:, -3:] += 6 * truth[:, None]
    model = fit_from(truth, X)
    found = model.explain()
    assert found.column_similarity.shape == (50, 50)
    assert found.similar_columns[-3:] == ["x297", "x298", "x299"]
    assert found.column_similarity[-1, -2] > 0.85 > found.column_similarity[-1, 0]
    assert len(json.dumps(found.record())) < 20_000
    assert set(model.project().drivers[0]) == {"x297", "x298", "x299"}


@pytest.mark.parametrize(
    ("estimator", "columns"),
    [
        (Mixture(1), ["island", "body_mass_g"]),
        (Mixture(2), ["body_mass_g"]),
        (Mixture(2), ["species", "island", "sex"]),
        (KMeans(3), ["bill_length_mm", "body_mass_g"]),
    ],
)
def test_plain_models_are_explained_too(penguins, estimator, columns):
    fitted = estimator.fit(pl.read_csv(penguins, null_values="NA").select(columns)).fitted_
    reading, count = fitted.read(None, 1), fitted.model.n_clusters
    found, plane = (each(fitted, reading, reading.posterior()) for each in (explain, project))
    json.dumps(found.record(), allow_nan=False)
    assert any(found.profiles.traits) == found.column_power.any() == (count > 1)
    assert plane.covariances.shape == (count, 2, 2)
    assert plane.coordinates[:, 0].std() > 0.5
    # One cluster is drawn by its numbers alone.
    numbers = sum(name.endswith(("_mm", "_g")) for name in columns)
    assert (plane.coordinates[:, 1].std() > 0.5) == ((numbers or len(columns)) > 1)


def likeness(a, b):
    return abs(np.corrcoef(a, b)[0, 1])


@pytest.mark.parametrize("count", [1, 2, 4])
def test_the_projection_is_fishers(count):
    X, truth = blobs(np.random.default_rng(0), 2000, 5, count, spread=12)
    X = X if count > 1 else np.random.default_rng(0).normal(size=(2000, 5)).cumsum(axis=1)
    model = fit_from(truth, X, "VVV")
    plane = model.project()
    peer = LinearDiscriminantAnalysis() if count > 1 else PCA()
    expected = peer.fit_transform(X / X.std(axis=0), truth)
    for ours, theirs in zip(plane.coordinates.T, expected.T, strict=False):
        assert likeness(ours, theirs) > 0.9999
    assert likeness(*plane.coordinates.T) < 1e-3
    own = plane.coordinates[model.labels_ == 0]
    assert plane.means[0] == pytest.approx(own.mean(axis=0), abs=1e-6)
    assert plane.covariances[0] == pytest.approx(np.cov(own.T, bias=True), abs=1e-6)


def test_new_rows_are_filled_and_projected_into_the_same_plane():
    X, truth = blobs(np.random.default_rng(0), 300, 4, 3, holes=0.2)
    model = fit_from(truth, X, "VVV")
    expected = model.project().coordinates[:10]
    assert model.project(model.impute(X[:10])).coordinates == pytest.approx(expected)
