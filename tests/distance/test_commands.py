import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from Bio import Phylo
from matplotlib.image import imread
from scipy.spatial.distance import cdist

NAMES = [f"Ward {i}, St Mary's" for i in range(119)] + ["=1+1"]


@pytest.fixture(autouse=True)
def frame(blobs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, labels = blobs
    frame = pd.DataFrame(X, columns=list("abc")).assign(
        who=NAMES, group=np.array(list("xyz"))[labels]
    )
    frame.to_csv("data.csv", index=False)
    return frame


def read(path):
    return json.loads(Path(path).read_text())


def test_tree(run, blobs):
    output = run("tree data.csv --compare group -o out")
    assert "3 clusters in 120 rows, chosen by silhouette" in output and "ARI 1.000" in output
    clusters = pd.read_csv("out/clusters.csv")
    assert clusters.who.tolist() == [*NAMES[:-1], "'=1+1"]
    np.testing.assert_array_equal(clusters.cluster, blobs[1])
    leaves = Phylo.read("out/tree.nwk", "newick").get_terminals()
    assert sorted(leaf.name for leaf in leaves) == sorted(NAMES)
    assert imread("out/dendrogram.png").std() > 0.05
    summary = read("out/summary.json")
    assert (summary["linkage"], summary["metric"], summary["sizes"]) == (
        "ward",
        "euclidean",
        [60, 40, 20],
    )


@pytest.mark.parametrize("command", ["tree", "fit --method kmedoids", "fit --method dbscan"])
def test_a_file_of_distances(run, command, blobs):
    X, labels = blobs
    pd.DataFrame(cdist(X, X), index=NAMES, columns=NAMES).to_csv("matrix.csv")
    run(f"{command} matrix.csv --metric precomputed -o out")
    clusters = pd.read_csv("out/clusters.csv")
    assert clusters.name[0] == NAMES[0]
    assert (clusters.cluster == labels).mean() > 0.95


def test_kmedoids_then_predict(run, frame):
    run("fit data.csv --method kmedoids -k 3 -o out")
    fitted, summary = pd.read_csv("out/clusters.csv"), read("out/summary.json")
    assert fitted.cluster[np.array(summary["medoid_rows"]) - 1].tolist() == [0, 1, 2]
    assert fitted.medoid.sum() == 3
    assert fitted.distance.sum() == pytest.approx(summary["total_distance"])
    frame.assign(group="new").iloc[::-1, ::-1].to_csv("new.csv", index=False)
    assert "the level is new" in run("predict out/model.json new.csv -o new")
    predicted = pd.read_csv("new/clusters.csv")[::-1].reset_index(drop=True)
    pd.testing.assert_frame_equal(predicted[["who", "cluster"]], fitted[["who", "cluster"]])


def test_dbscan_marks_noise_and_its_radius_can_be_typed_back(run, frame):
    frame.loc[5, "a"] = 500
    frame.to_csv("data.csv", index=False)
    run("fit data.csv --method dbscan --compare group -o out")
    clusters, summary = pd.read_csv("out/clusters.csv"), read("out/summary.json")
    assert clusters.cluster[5] == -1 and clusters.outlier[5]
    assert (summary["n_clusters"], summary["n_noise"]) == (3, clusters.outlier.sum())
    run(f"fit data.csv --method dbscan --ignore group --radius {summary['radius']:.4g} -o again")
    pd.testing.assert_frame_equal(pd.read_csv("again/clusters.csv"), clusters)
    assert "Most rows are noise" in run("fit data.csv --method dbscan --radius 1e-9 -o none")


def test_compare_matches_rows_by_identifier_and_skips_blanks(run, frame):
    run("tree data.csv --ignore group -o out")
    frame.loc[:1, "group"] = None
    frame.iloc[:-3].sample(frac=1, random_state=0).to_csv("shuffled.csv", index=False)
    output = run("compare out shuffled.csv:group data.csv:group -o agreement")
    assert 'Matched rows by "who"' in output
    pairs = read("agreement/comparison.json")["pairs"]
    assert [(p["n_rows"], p["ari"], p["nmi"]) for p in pairs] == [
        (115, 1, 1),
        (120, 1, 1),
        (115, 1, 1),
    ]
    assert pairs[0]["counts"] == np.diag([58, 40, 17]).tolist()


def test_compare_two_columns_of_one_file(run):
    Path("two.csv").write_text("a,b\n1,v\n1,v\n1,u\n2,u\n2,u\n2,u\n")
    run("compare two.csv --columns a,b -o out")
    (pair,) = read("out/comparison.json")["pairs"]
    assert (pair["b_labels"], pair["counts"]) == (["v", "u"], [[2, 1], [0, 3]])
    assert pair["ari"] == pytest.approx(12 / 37)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tree data.csv --linkage ward --metric cosine", "no meaning"),
        ("tree data.csv --metric euclidean", 'column "group"'),
        ("tree data.csv -k 2 --height 3", "not both"),
        ("tree data.csv --p 3", "only to --metric minkowski"),
        ("tree clusters.csv -o .", "would overwrite"),
        ("fit data.csv --method dbscan -k 3", "-k does not apply"),
        ("fit data.csv --method dbscan --radius 0", "above 0"),
        ("fit data.csv --method kmedoids --radius 1", "--radius does not apply"),
        ("fit data.csv --method kmedoids --criterion bic", "--criterion does not apply"),
        ("fit data.csv --metric gower", "--metric does not apply"),
        ("compare clusters.csv", "two partitions"),
        ("compare clusters.csv data.csv", "FILE:COLUMN"),
        ("compare clusters.csv data.csv:group", "has 3 rows and data.csv:group has 120"),
        ("compare clusters.csv data.csv:grup", 'Did you mean "group"'),
        ("compare clusters.csv absent.csv", "no such file"),
    ],
)
def test_bad_input_is_one_message(run, line, message):
    Path("clusters.csv").write_text("cluster\n0\n1\n1\n")
    assert message in run(line, status=2)
    assert not Path("mixtura-results").exists()


def test_commands_load_no_scikit_learn():
    code = (
        "import sys; from mixtura.cli import app;"
        "app('fit data.csv --method kmedoids -k 2 -o m --no-report'.split(),"
        "standalone_mode=False);"
        "app('compare m data.csv:group'.split(), standalone_mode=False);"
        "assert 'matplotlib' not in sys.modules;"
        "app('tree data.csv'.split(), standalone_mode=False);"
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
