"""The same options give the same result in Python, on the command line and in the service."""

import json
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from planted import blobs

import mixtura
from mixtura.findings import Option
from mixtura.flags import flag
from mixtura.methods.dbscan import fit_dbscan
from mixtura.spec.spec import Spec
from mixtura.web.job import Job

COUNTS, SEEDS = st.integers(2, 4), st.integers(0, 99)
#: What the service's form offers for a mixture, which is its one method.
OFFERED = {
    "covariance": st.sampled_from(["VVI", "EEE", "VVV"]),
    "criterion": st.sampled_from(["bic", "icl", "aic"]),
    "random_state": SEEDS,
}
SHARED = {"ignore": st.just("c"), "standardize": st.booleans()}
MODEL = SHARED | {
    "n_init": st.integers(1, 3),
    "max_iter": st.integers(1, 30),
    "tol": st.sampled_from([0.0, 1e-2]),
    "outliers": st.sampled_from(["auto", "keep"]),
    "init": st.sampled_from(["random", "refined"]),
    "random_state": SEEDS,
}
METRIC = SHARED | {"metric": st.sampled_from(["euclidean", "manhattan", "gower"])}
METHODS = {
    "fit": (mixtura.Mixture, MODEL | OFFERED | {"algorithm": st.sampled_from(["cem", "sem"])}),
    "fit --method kmeans": (mixtura.KMeans, MODEL | {"algorithm": st.just("caem")}),
    "fit --method kmedoids": (mixtura.KMedoids, METRIC | {"random_state": SEEDS}),
    "tree": (mixtura.Hierarchy, METRIC | {"linkage": st.sampled_from(["single", "average"])}),
}


def saved(seed, holes=False):
    """Groups that overlap, and an outlier, so that every option bears on the labels."""
    X, _ = blobs(np.random.default_rng(seed), 150, 3, 3, spread=2)
    X[0, 0], X[1::9, 1] = 500, np.nan if holes else X[1::9, 1]
    pl.DataFrame(X.round(3), ["a", "b", "c"], nan_to_null=True).write_csv("data.csv")
    return "data.csv"


def flags(options):
    return " ".join(flag(Option(name, value)) for name, value in options.items())


def labels_in(folder="mixtura-results"):
    return pl.read_csv(Path(folder, "clusters.csv"))["cluster"].to_list()


@pytest.mark.parametrize("command", METHODS)
@settings(max_examples=8)
@given(data=st.data(), seed=SEEDS)
def test_the_command_line_and_python_agree(run, command, data, seed):
    estimator, optional = METHODS[command]
    options = data.draw(st.fixed_dictionaries({"n_clusters": COUNTS}, optional=optional))
    run(f"{command} {saved(seed)} {flags(options)} {'--no-report' * (command != 'tree')}")
    assert labels_in() == estimator(**options).fit("data.csv").labels_.tolist()


@settings(max_examples=4)
@given(st.fixed_dictionaries({}, optional=METRIC | {"min_samples": COUNTS}), SEEDS)
def test_dbscan_takes_its_options_as_they_were_typed(run, options, seed):
    run(f"fit {saved(seed)} --method dbscan {flags(options)}")
    assert labels_in() == fit_dbscan("data.csv", Spec.of("dbscan", **options))[1].labels.tolist()


@settings(max_examples=3)
@given(st.fixed_dictionaries({"n_clusters": COUNTS}, optional={"random_state": SEEDS}), SEEDS)
def test_the_imputers_agree(run, options, seed):
    run(f"impute {saved(seed, holes=True)} {flags(options)}")
    filled = mixtura.MixtureImputer(**options).fit_transform("data.csv")
    np.testing.assert_allclose(pl.read_csv("mixtura-results/imputed.csv"), filled, rtol=1e-9)


@settings(max_examples=4)
@given(st.fixed_dictionaries({"n_clusters": COUNTS}, optional=OFFERED), SEEDS)
def test_the_service_and_python_agree(run, options, seed):
    fields = {"n_clusters": "clusters", "random_state": "seed"}
    posted = {fields.get(name, name): str(value) for name, value in options.items()}
    job = Job("fit", "data.csv", {}, posted, {"c": "ignore"}, {}, 1, 0, False)
    run(shlex.join([*job.arguments(Path(saved(seed)), None), "--no-report"]))
    model = mixtura.Mixture(ignore="c", **options).fit("data.csv")
    assert labels_in("results") == model.labels_.tolist()
    assert json.loads(Path("results/summary.json").read_text())["bic"] == model.bic_


def test_each_front_names_an_option_in_its_own_way(run):
    with pytest.raises(mixtura.InputError, match=r"^n_init must be a whole number"):
        mixtura.Mixture(n_init=0).fit(saved(0))
    assert "Error: --n-init must be a whole number" in run("fit data.csv --n-init 0", status=2)
