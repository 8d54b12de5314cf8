import json

import polars as pl
import pytest
from typer.testing import CliRunner

from mixtura import Mixture
from mixtura.cli import app
from mixtura.cli.fit_options import Checks
from mixtura.cli.outputs import run_checks
from mixtura.cli.summary import show_checks, show_explanation


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def text(path):
    return pl.read_csv(path, infer_schema=False)


@pytest.fixture(scope="module")
def model(penguins):
    return Mixture(2, ignore="species", covariance="EEE", n_init=1).fit(penguins)


def test_impute_writes_the_table_and_its_cells(penguins, tmp_path):
    result = run("impute", penguins, "-k", 2, "--ignore", "species", "--draws", 2, "-o", tmp_path)
    assert "filled 19 cells" in result.output
    expected, cells = text(penguins), text(tmp_path / "imputations.csv")
    assert cells.columns == ["row", "column", "value", "lower", "upper", "probability"]
    for row, column, value, lower, upper, probability in cells.rows():
        assert expected[int(row) - 1, column] == "NA"
        assert (
            float(probability) >= 0.5
            if column == "sex"
            else float(lower) < float(value) < float(upper)
        )
        expected[int(row) - 1, column] = value
    assert text(tmp_path / "imputed.csv").equals(expected)
    first, second = (text(tmp_path / f"imputed_{number}.csv") for number in (1, 2))
    assert first.head(3).equals(expected.head(3))
    assert first["bill_depth_mm"][3] != second["bill_depth_mm"][3]


def test_impute_with_a_saved_model(model, penguins, tmp_path):
    model.save(tmp_path / "model.json")
    run("impute", penguins, "--model", tmp_path / "model.json", "--level", 0.5, "-o", tmp_path)
    lower = pl.read_csv(tmp_path / "imputations.csv")["lower"]
    assert lower.equals(model.imputation(level=0.5).frame()["lower"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--level", 95], "between 0 and 1"),
        (["--draws", -1], "--draws"),
        (["--model", "model.json", "-k", 2], "shape a new fit"),
        ([], "would overwrite"),
    ],
)
def test_bad_requests_are_refused_and_lose_nothing(penguins, tmp_path, options, message):
    data = tmp_path / "imputed.csv"
    data.write_bytes(penguins.read_bytes())
    result = run("impute", data, "-o", tmp_path, *options)
    assert (result.exit_code, message in result.output) == (2, True)
    assert data.read_bytes() == penguins.read_bytes()


def test_the_terminal_shows_profiles_and_checks(model, tmp_path, capsys):
    checks = Checks(intervals=20, stability=2, test_k=19)
    document = json.loads(json.dumps(run_checks(checks, model.fitted_, tmp_path, 1)))
    assert [file.name for file in tmp_path.iterdir()] == ["parameter_intervals.csv"]
    explanation = model.explain()
    show_explanation(explanation, model.cluster_names_, "row")
    show_checks(document, model.cluster_names_)
    shown = capsys.readouterr().out
    assert explanation.profiles.traits[1][0].text in shown
    assert f"{explanation.column_power.max():.2f}" in shown
    assert "Stability over 2 runs" in shown
    assert "3 clusters fit clearly better" in shown
