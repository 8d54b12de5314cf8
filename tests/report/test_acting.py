"""Descriptions, names, and a report for every method."""

import base64
import json
import re
import shutil
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import rdata

from mixtura import Hierarchy, InputError, KMedoids, Mixture, load
from mixtura.analysis.agreement import adjusted_rand
from mixtura.report.finding import short

BIRDS = "--ignore sex,year --compare species"


def words(page):
    return " ".join(unescape(re.sub(r"(?s)<style.*?</style>|<[^>]*>", "", page)).split())


def traits(X, truth):
    model = Mixture(init=truth, covariance="diag", families="gaussian").fit(X)
    return [[each.text for each in own] for own in model.explain().profiles.traits]


def test_no_two_clusters_read_alike_and_echoes_take_one_place():
    rng, truth = np.random.default_rng(0), np.arange(900) % 3
    X = rng.normal(size=(900, 4)) + np.array([[9, 9, 9, 0], [9, 9, 9, 0], [0, 0, 0, 0]])[truth]
    X[:, 0] += 5 * (truth == 1)
    X[:, 3] = X[:, 2] + rng.normal(0, 0.2, 900)
    found = traits(X, truth)
    assert len({frozenset(text.split(" (")[0] for text in own[:3]) for own in found}) == 3
    assert not any(sum("x2" in text or "x3" in text for text in own) > 1 for own in found)


def test_a_large_cluster_is_set_against_the_others():
    rng, truth = np.random.default_rng(0), (np.arange(3000) < 30).astype(int)
    (low,), _ = traits((48_860 + rng.normal(size=3000) + 12 * truth)[:, None], truth)
    assert re.fullmatch(r"low x0 \(48,860 vs 48,87\d elsewhere\)", low)
    (low,), _ = traits((48.86 + (rng.normal(size=3000) + 12 * truth) / 1e4)[:, None], truth)
    assert len(set(re.findall(r"48\.\d+", low))) == 2


def test_typical_rows_and_pandas_habits(penguins):
    frame = pd.read_csv(penguins).drop(columns=["species", "sex", "year"]).set_axis(range(500, 844))
    model = Mixture(range(2, 5)).fit(frame)
    typical, labels = model.typical_rows(), pd.Series(model.labels_, frame.index)
    assert (labels[typical.index] == typical["cluster"]).all() and len(
        typical
    ) == 3 * model.n_clusters_
    masses = frame["body_mass_g"].groupby(labels)
    assert (
        (typical["body_mass_g"] - masses.transform("mean")) / masses.transform("std")
    ).abs().max() < 1
    for table in (model.alternatives_, model.transform(frame)):
        assert table.index.equals(frame.index)
    np.testing.assert_array_equal(model.transform(frame), model.predict_proba(frame))
    assert isinstance(model.set_output(transform="polars").transform(frame), pl.DataFrame)
    assert isinstance(model.predict(frame), np.ndarray)
    for shown in (str(model), repr(model.explain())):
        assert "Cluster 1 (" in shown and len(shown) < 1000
    assert "<table" in model.explain()._repr_html_() and "overall" in model._repr_html_()


def test_names_in_python(penguins, tmp_path):
    model = Mixture(2, ignore="species").fit(penguins)
    first = model.labels_ == 0
    model.rename({0: "Small <b>"}).save(tmp_path / "model.json")
    assert ((model.labels_ == "Small <b>") == first).all() and "Small <b>" in words(model.report())
    assert (load(tmp_path / "model.json").predict(penguins) == model.labels_).all()
    for bad in ({7: "x"}, {1: "Small <b>"}, {1: " "}, ["a", "b"]):
        with pytest.raises(InputError):
            model.rename(bad)


def test_names_reach_every_file(run, penguins):
    pl.read_csv(penguins).write_csv("t.csv", separator=";")
    run(f"fit t.csv {BIRDS} -k 2-4 --r-output --intervals 20 -o out")
    shutil.copytree("out", "before")
    run("rename out 0=Loyal '1==1+1;<i>'")
    run("rename out Loyal=Zoë")
    for name in ("clusters", "clustered", "comparisons", "parameter_intervals"):
        separator = ";" if name == "clustered" else ","
        old, new = (
            pl.read_csv(f"{each}/{name}.csv", separator=separator, infer_schema=False)
            for each in ("before", "out")
        )
        named = old.with_columns(pl.col("cluster").replace({"0": "Zoë", "1": "'=1+1;<i>"}))
        assert new.rows() == named.rows()
    assert Path("out/clustered.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert "p_Zoë" in pl.read_csv("out/clusters.csv").columns
    assert "Zoë" in pl.read_csv("out/alternatives.csv", infer_schema=False)["k3"]
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary["explanation"]["profiles"][0]["cluster"] == summary["cluster_names"][0] == "Zoë"
    page = Path("out/report.html").read_text()
    assert "Cluster 0 (Zoë)" in words(page) and "<i>" not in page and "Loyal" not in page
    output = rdata.read_rda("out/output.RData")["output"]
    from_one = np.asarray(output["variable"]["data"]["z_class"]["completed"])
    assert (from_one - 1).tolist() == pl.read_csv("before/clusters.csv")["cluster"].to_list()
    assert [name == "Zoë" for name in output["partition"]] == (from_one == 1).tolist()
    assert "Zoë" in run("predict out/model.json t.csv -o new")
    assert "no cluster" in run("rename out 9=x", status=2)


def test_results_come_again_from_a_saved_model(run, penguins):
    run(f"fit {penguins} {BIRDS} -o first")
    run(f"report first/model.json {penguins} --compare species -o again")
    for name in ("clusters.csv", "comparisons.csv", "fit_table.csv", "imputed.csv"):
        assert Path("again", name).read_text() == Path("first", name).read_text()
    run(f"report first/model.json {penguins} -k 2 -o two")
    assert (
        pl.read_csv("two/clusters.csv")["cluster"] == pl.read_csv("first/alternatives.csv")["k2"]
    ).all()


@pytest.mark.parametrize("line", ["tree", "fit --method kmedoids", "fit --method dbscan"])
def test_every_method_ends_in_a_report(run, penguins, line):
    run(f"{line} {penguins} {BIRDS} -o out")
    text = words(Path("out/report.html").read_text())
    assert all(
        part in text for part in ("silhouette", "overall", "Typical rows", "against species")
    )
    run("rename out 0=First")
    assert "First" in pl.read_csv("out/clustered.csv", infer_schema=False)["cluster"]
    if "kmedoids" in line:
        assert "First" in load("out/model.json").predict(penguins)


def test_reports_of_distances_in_python():
    points = np.random.default_rng(0).normal(np.arange(40)[:, None] % 2 * 9, 1, (40, 2))
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    assert "2 clusters in 40 rows" in Hierarchy(metric="precomputed").fit(distances).report()
    assert "high x0" in KMedoids().fit(points).report()
    assert "others" in Hierarchy(30).fit(points).report()


def test_the_other_methods_defaults_on_the_penguins(run, penguins):
    assert "3 clusters" in run(f"tree {penguins} --no-report")
    run(f"fit {penguins} --method kmeans -k 3 {BIRDS} --no-report -o out")
    assert json.loads(Path("out/summary.json").read_text())["comparison"]["ari"] > 0.75


def test_noise_is_neither_separated_nor_drawn_in_blobs():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"a": rng.normal(size=400), "b": rng.normal(size=400)})
    text = words(Mixture(3).fit(frame).report())
    assert "well separated" not in text and "show no groups" in text
    frame = frame.with_columns(kind=rng.choice(list("xyz"), 400))
    plane = Mixture(1).fit(frame).project().coordinates
    assert np.linalg.lstsq(np.c_[frame[:, :2], np.ones(400)], plane)[1].max() < 1e-6


def test_only_an_unstable_partition_is_warned_of():
    rng = np.random.default_rng(0)
    corners = np.tile([[0, 0], [0, 9], [9, 0], [9, 9]], (60, 1)) + rng.normal(size=(60, 2)).repeat(
        4, 0
    )
    corners = np.vstack([corners, corners[:, ::-1]])
    two, four = (Mixture(k, covariance="diag", families="gaussian").fit(corners) for k in (2, 4))
    assert any("not stable" in each for each in two.notices_) and not four.notices_
    assert adjusted_rand(four.labels_[:240], np.arange(240) % 4) == 1


def test_labels_are_cut_between_words():
    assert (
        short("How far do you agree with the statement about trust", 30)
        == "How far do you…about trust"
    )


def test_a_graded_answer_is_described_by_a_run_of_levels():
    rng, truth = np.random.default_rng(0), np.arange(1000) % 2
    scores = (3 * truth[:, None] + rng.integers(1, 4, (1000, 4))).astype(float)
    traits = Mixture(2, families="ordinal").fit(scores).explain().profiles.traits
    assert {own[0].text.partition(" ")[2] for own in traits} == {
        "= 1 to 3 (100% vs 50% overall)",
        "= 4 to 6 (100% vs 50% overall)",
    }


def profile_figure(folder):
    page = Path(folder, "report.html").read_text(encoding="utf-8")
    figure = re.search(r'(?s)<figure class="profile".*?</figure>', page)[0]
    return [base64.b64decode(image) for image in re.findall(r';base64,([^"]*)', figure)]


def test_renaming_draws_the_profile_figure_again(run, penguins):
    run(f"fit {penguins} {BIRDS} -k 3 -o out")
    run("rename out 0=Loyal")
    run("""rename out Loyal=Zoë '1=$"a" & <b> at risk$'""")
    shown, saved, _ = profile_figure("out")
    assert shown == saved and all(text in shown.decode() for text in ("Zoë", "risk$", "Cluster 2"))
    assert b"Loyal" not in shown and b"Cluster 0" not in shown
    run(f"report out/model.json {penguins} -o again")
    assert profile_figure("out") == profile_figure("again")


def test_renaming_leaves_the_clusters_that_are_described_together(run, penguins):
    run(f"tree {penguins} -k 22 -o out")
    run("rename out 0=First 18=Late")
    text = words(Path("out/report.html").read_text(encoding="utf-8"))
    assert "0 (First)" in text and "others" in text and "Late" not in text
    assert all(name in profile_figure("out")[0] for name in (b"First", b"others"))
