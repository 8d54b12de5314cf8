"""`fit`, `predict` and `inspect`, as a user runs them."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from planted import blobs
from typer.testing import CliRunner

import mixtura
from mixtura.cli import app

QUICK = ("-k", "2", "--covariance", "VVI", "--no-report")


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, status=0, **options):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def summary(folder="mixtura-results"):
    return json.loads(Path(folder, "summary.json").read_text(encoding="utf-8"))


@pytest.fixture
def data(tmp_path):
    X, truth = blobs(np.random.default_rng(0), 60, 2, 2, spread=9)
    frame = pl.DataFrame(X.round(3), ["a", "b"]).with_columns(
        n=truth * 3 + np.arange(60) % 3, c=pl.Series(np.array(["x", "y"])[truth])
    )
    frame.with_row_index("id", 1).write_csv(tmp_path / "data.csv")
    return tmp_path / "data.csv"


def test_prostate_end_to_end(shared, tmp_path):
    table, descriptor = shared / "data/prostate.csv", shared / "data/prostate_descriptor.csv"
    result = run("fit", table, "--descriptor", descriptor, "-k", "1-4", "-o", "out")
    clusters, found = pl.read_csv("out/clusters.csv"), summary("out")
    assert "2 clusters in 506 rows" in result.stdout and "BIC and ICL disagree" in result.stdout
    assert clusters.columns == ["cluster", "p_0", "p_1", "outlier", "line"]
    assert found["sizes"] == [293, 213]
    assert [each["n_clusters"] for each in found["candidates"]] == [1, 2, 3, 4]
    assert pl.read_csv("out/imputations.csv").height == 62
    assert str(shared) not in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert str(shared) not in (tmp_path / "out/model.json").read_text(encoding="utf-8")
    run("predict", "out/model.json", table, "-o", "again")
    assert pl.read_csv("again/clusters.csv").equals(clusters)
    np.testing.assert_array_equal(
        mixtura.load("out/model.json").predict(table), clusters["cluster"]
    )


def test_identifiers_lead_and_compare_is_kept_out(data):
    result = run("fit", data, *QUICK, "--compare", "c")
    assert pl.read_csv("mixtura-results/clusters.csv")["id"].to_list() == list(range(1, 61))
    assert summary()["comparison"]["ari"] == 1 and set(summary()["left_out"]) == {"id", "c"}
    assert "\x1b" not in result.output


def test_standard_input_weights_labels_and_kmeans(data):
    run("fit", "-", *QUICK, "--labels", "c", input=data.read_text())
    assert pl.read_csv("mixtura-results/clusters.csv").columns[1:4] == ["cluster", "p_x", "p_y"]
    run("fit", data, *QUICK, "--weights", "n")
    assert summary()["total_weight"] == pl.read_csv(data)["n"].sum()
    run("fit", data, "--method", "kmeans", "-k", "2", "--no-report")
    assert summary()["inertia"] == pytest.approx(mixtura.KMeans(2).fit(data).inertia_)


def test_spatial_options(tmp_path):
    truth = np.arange(400) // 200
    pl.DataFrame({"v": np.random.default_rng(0).normal(2 * truth)}).write_csv("image.csv")
    pl.DataFrame({"from": np.arange(1, 400), "to": np.arange(2, 401)}).write_csv("edges.csv")
    for option in (("--grid", "20x20"), ("--edges", "edges.csv")):
        run("fit", "image.csv", *QUICK, *option)
        agreement = (
            pl.read_csv("mixtura-results/clusters.csv")["cluster"].to_numpy() == truth
        ).mean()
        assert max(agreement, 1 - agreement) > 0.95


def test_predict_reports_unseen_levels_and_flags_absurd_rows(data, tmp_path):
    run("fit", data, *QUICK)
    row = pl.read_csv(data).row(0, named=True)
    rows = [row, row | {"c": "z"}, row | {"a": 1e300}, row | {"b": 1e5}]
    pl.DataFrame(rows).select("c", "b", "a", "n").write_csv("new.csv")
    result = run("predict", "mixtura-results/model.json", "new.csv", "-o", "new")
    clusters = pl.read_csv("new/clusters.csv")
    assert 'line 3, column "c": "z" is not a level' in result.stdout
    assert clusters["outlier"].to_list() == [False, False, True, True]
    assert clusters["p_0"].is_finite().all()


def test_inspect(data):
    lines = {
        line.split()[0]: line for line in run("inspect", data).stdout.splitlines() if line.strip()
    }
    assert (
        "left out: row numbers" in lines["id"]
        and "gaussian" in lines["a"]
        and "x and y" in lines["c"]
    )


def test_text_stays_text(tmp_path):
    names = ["[bold red]n[/]", "=1+1", "\x1b[2Jx"]
    rows = [(f"=HYPERLINK({i})", ["@a", "[/b]"][i % 2], i % 2 * 9 + i % 7 / 10) for i in range(40)]
    pl.DataFrame(rows, names, orient="row").write_csv("odd.csv")
    result = run("fit", "odd.csv", *QUICK)
    assert "[bold red]n[/]" in result.stdout and "\x1b" not in result.stdout
    assert pl.read_csv("mixtura-results/clusters.csv")[0, 0] == "'=HYPERLINK(0)"
    assert mixtura.read_table("mixtura-results/clusters.csv").text(0, names[0]) == "=HYPERLINK(0)"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, (), "bad.csv"),
        ("", (), "bad.csv"),
        ("a,b\n", (), "bad.csv"),
        ("a,b\n1,2\n3,5\n", ("--ignore", "z"), 'no column "z"'),
        ("a,b\n1,2\n3,5\n", ("--family", "a=beta"), 'Unknown family "beta"'),
        (
            "a,b\n1,2\n-3,5\n",
            ("--family", "a=poisson"),
            'bad.csv, line 3, column "a": "-3" is not a count',
        ),
        ("a,b\n1,2\n[5:3],5\n4,1\n", (), 'bad.csv, line 3, column "a"'),
        ("a,b\n1,2\ninf,5\n4,1\n", (), 'bad.csv, line 3, column "a"'),
        ("a,b\n1.5,2\n1.5,2\n4,1\n", ("-k", "3"), "only 2 distinct rows"),
        ("a,b\n1,2\n3,5\n", ("-k", "5-2"), "-k takes"),
        ("a,b\n1,2\n3,5\n", ("-k", "1-999999"), "limited to 1,000"),
        ("a,b\n1,2\n3,5\n", ("--radius", "1"), "--radius does not apply"),
    ],
)
def test_bad_input_is_one_message_and_harms_nothing(tmp_path, content, options, message):
    if content is not None:
        (tmp_path / "bad.csv").write_text(content)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/clusters.csv").write_text("earlier")
    result = run("fit", "bad.csv", "-o", "out", *options, status=2)
    (error,) = (line for line in result.stderr.splitlines() if not line.startswith("Compiling"))
    assert message in error
    assert [file.read_text() for file in (tmp_path / "out").iterdir()] == ["earlier"]


@pytest.mark.parametrize("name", ["clusters.csv", "imputed.csv"])
def test_an_input_is_never_overwritten(data, tmp_path, name):
    content = data.read_text() + "61,,1,1,x\n"
    (tmp_path / name).write_text(content)
    assert "is an input" in run("fit", name, *QUICK, "-o", ".", status=2).stderr
    assert (tmp_path / name).read_text() == content and not (tmp_path / "model.json").exists()


def spoil(document, path, value):
    for key in path[:-1]:
        document = document[key]
    document[path[-1]] = value


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["format_version"], 99, "newer mixtura"),
        (["proportions"], [0.9, 0.9], "damaged"),
        (["columns"], [], "damaged"),
        (["columns", 0, "floor"], "x", "damaged"),
        (["blocks", 0, "parameters", "means"], [[0.0]], "damaged"),
        (["blocks", 0, "parameters", "covariances", 0, 0], -1, "damaged"),
        (["blocks", -1, "parameters", "probabilities", 0, 0], 7, "damaged"),
        (["schema"], None, "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(data, tmp_path, path, value, message):
    mixtura.Mixture(2, covariance="VVI", n_init=1).fit(data).save("model.json")
    document = json.loads((tmp_path / "model.json").read_text())
    spoil(document, path, value)
    (tmp_path / "model.json").write_text(json.dumps(document))
    assert message in run("predict", "model.json", data, status=2).stderr


def test_the_command_line_loads_only_what_it_uses(data):
    script = """
import sys
from mixtura.cli import app
def loaded(*names): return [name for name in names if name in sys.modules]
app(["--help"], standalone_mode=False)
assert not loaded("numpy", "numba", "polars")
app(["fit", *sys.argv[1:]], standalone_mode=False)
assert not loaded("sklearn", "matplotlib", "django", "dask", "scipy.stats", "pandas", "pyarrow")
assert not loaded("mixtura.methods.medoids", "mixtura.analysis.stability")
"""
    subprocess.run([sys.executable, "-c", script, data, *QUICK], check=True)


def test_ctrl_c_stops_without_a_traceback(tmp_path, monkeypatch):
    pl.DataFrame(np.random.default_rng(0).normal(size=(3000, 30))).write_parquet("wide.parquet")
    monkeypatch.setenv("MIXTURA_PROGRESS", "json")
    command = [sys.executable, "-m", "mixtura", "fit", "wide.parquet", "-k", "1-40"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "Trying" in line)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130 and not (tmp_path / "mixtura-results").exists()
