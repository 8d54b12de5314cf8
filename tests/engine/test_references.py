"""Results of mclust, Mixmod and MixtComp, and the exact maxima stored beside them."""

import json

import numpy as np
import polars as pl
import pytest
from planted import fit_from

from mixtura import Mixture
from mixtura.families.structure import CODES

SETS = ("iris", "faithful", "diabetes")


def reference(shared, name):
    return json.loads((shared / "reference" / f"{name}.json").read_text())


def rows_of(shared, entry):
    return pl.read_csv(shared / "data" / entry["file"], infer_schema_length=None).select(
        entry["columns"]
    )


@pytest.mark.parametrize("name", SETS)
def test_the_14_structures_match_mclust(shared, name):
    entry = reference(shared, "mclust_em")["datasets"][name]
    for code in CODES:
        expected = entry["em"][code]
        model = fit_from(entry["start_partition"], rows_of(shared, entry), code)
        target = expected["independent_check"] if code == "VVE" else expected
        assert model.n_parameters_ == expected["n_parameters"], code
        assert model.log_likelihood_ == pytest.approx(target["loglik"], abs=0.01), code


@pytest.mark.parametrize("name", SETS)
def test_em_and_cem_match_mixmod(shared, name):
    entry = reference(shared, "mixmod_cem")["gaussian"][name]
    for expected in entry["fits"]:
        label = name, expected["model"], expected["algorithm"], expected["proportions"]
        model = fit_from(
            entry["start_partition"],
            rows_of(shared, entry),
            expected["model"],
            algorithm=expected["algorithm"],
            equal_proportions=expected["proportions"] == "equal",
        )
        if expected.get("failed"):
            assert np.isfinite(model.log_likelihood_), label
            continue
        assert model.n_parameters_ == expected["n_parameters"], label
        if label[:3] != ("diabetes", "VEV", "EM"):
            assert model.log_likelihood_ == pytest.approx(expected["loglik"], abs=0.01), label
        elif expected["proportions"] == "equal":
            # Here Mixmod and mclust end at different maxima. mclust 6.0.0's meVEV with equalPro
            # gives this one; its value for free proportions is checked above.
            assert model.log_likelihood_ == pytest.approx(-2348.676, abs=0.01)


@pytest.mark.parametrize("name", SETS)
def test_the_search_matches_or_beats_mclust(shared, name):
    entry = reference(shared, "mclust_em")["datasets"][name]
    model = Mixture(families="gaussian", covariance="all", criterion="bic").fit(
        rows_of(shared, entry)
    )
    assert model.bic_ <= -entry["default_search"]["chosen"]["bic"] + 1e-6


def fit_prostate(shared, n_clusters, seed=0):
    model = Mixture(
        n_clusters, descriptor=shared / "data/prostate_descriptor.csv", random_state=seed
    )
    return model.fit(shared / "data/prostate.csv")


def test_prostate_has_two_clusters(shared):
    model = fit_prostate(shared, None)
    assert (model.n_clusters_, model.covariance_, model.n_parameters_) == (2, "VVI", 55)
    assert any("BIC and ICL disagree" in notice for notice in model.notices_)


@pytest.mark.parametrize("seed", range(10))
def test_prostate_stages_on_every_seed(shared, seed):
    model = fit_prostate(shared, 2, seed)
    stage = pl.read_csv(shared / "data/prostate_stage.csv")["stage"].to_numpy()
    known = ~np.isnan(stage)
    assert model.log_likelihood_ == pytest.approx(-12030.34, abs=0.05)
    assert (model.labels_[known] != stage[known] - 3).sum() <= 46


@pytest.mark.parametrize("count", [3, 4, 5])
def test_prostate_beats_mixtcomp(shared, count):
    best = reference(shared, "mixtcomp")["prostate"]["by_K"][count - 1]["best"]["loglik"]
    assert fit_prostate(shared, count).log_likelihood_ > best


@pytest.mark.parametrize(
    ("column", "family"),
    [
        ("Gaussian1", "gaussian"),
        ("Poisson1", "poisson"),
        ("Categorical1", "categorical"),
        ("nBinom1", "negative_binomial"),
    ],
)
def test_simulated_columns_reach_the_exact_maximum(shared, column, family):
    expected = reference(shared, "mixtcomp")["simulated"]["fits"][column]
    table = pl.read_csv(shared / "data/simulated_data.csv", infer_schema=False).select(column)
    model = Mixture(2, families=family).fit(table)
    assert model.log_likelihood_ == pytest.approx(expected["exact_maximum"], abs=0.05)
    assert model.n_parameters_ == expected["n_parameters"]


def test_birds(shared):
    model = Mixture(2, families="categorical").fit(shared / "data/birds.csv")
    assert model.log_likelihood_ == pytest.approx(-194.889, abs=0.05)
