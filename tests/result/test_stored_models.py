"""Models that release 0.1.0 saved, of every method and family, open and predict as they did.

A folder of `stored` holds a `model.json` fitted to a synthetic table, new `rows.csv`, and what
that release made of them: `expected.json` in Python, and `predicted` by `mixtura predict`. Never
regenerate them.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import mixtura
from mixtura.cli import app

STORED = Path(__file__).with_name("stored")
CASES = sorted(folder.name for folder in STORED.iterdir() if folder.is_dir())

# The rows hold unseen levels on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def expected(case):
    return json.loads((STORED / case / "expected.json").read_text(encoding="utf-8"))


def cases_with(part):
    return [case for case in CASES if part in expected(case)]


def load(case):
    return mixtura.load(STORED / case / "model.json")


def test_the_cases_hold_every_family_of_that_release():
    families = [expected(case)["attributes"].get("families_", {}) for case in CASES]
    assert len({family for each in families for family in each.values()}) == 10


@pytest.mark.parametrize("case", CASES)
def test_a_model_keeps_what_was_said_of_its_fit(case):
    model, then = load(case), expected(case)
    assert type(model).__name__ == then["estimator"]
    for name, value in then["attributes"].items():
        now = getattr(model, name)
        assert (now.tolist() if isinstance(now, np.ndarray) else now) == value, name


@pytest.mark.parametrize("case", cases_with("candidates"))
def test_a_model_keeps_its_candidates(case):
    assert load(case).candidates_.to_dict(as_series=False) == expected(case)["candidates"]


@pytest.mark.parametrize("case", CASES)
def test_a_model_predicts_as_it_did(case):
    model = load(case)
    for method, then in expected(case)["calls"].items():
        now = getattr(model, method)(STORED / case / "rows.csv")
        if method == "predict":
            assert now.tolist() == then
        else:
            # An empty row's log-density is 0, and what was stored for it is rounding error.
            slack = 1e-9 if method == "predict_proba" else 1e-15
            np.testing.assert_allclose(now, then, rtol=1e-9, atol=slack, err_msg=method)


@pytest.mark.parametrize("case", cases_with("imputed"))
def test_a_model_fills_cells_as_it_did(case):
    now = load(case).impute(STORED / case / "rows.csv")
    then = pl.DataFrame(expected(case)["imputed"])
    assert_frame_equal(now, then, check_dtypes=False, rel_tol=1e-9, abs_tol=0)


@pytest.mark.parametrize("case", CASES)
def test_the_command_line_writes_what_it_did(case, tmp_path):
    folder = STORED / case
    arguments = ["predict", folder / "model.json", folder / "rows.csv", "-o", tmp_path]
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    names = sorted(file.name for file in (folder / "predicted").iterdir())
    written = {file.name for file in tmp_path.glob("[!.]*")}
    assert sorted(written - {"clustered.csv", "summary.json"}) == names
    for name in names:
        now, then = (pl.read_csv(place / name) for place in (tmp_path, folder / "predicted"))
        if name == "clusters.csv" and case == "classifier":
            # Its files held one component's probability under the name of the whole class.
            chances = np.array(expected(case)["calls"]["predict_proba"])
            then = then.with_columns(p_ill=chances[:, 0], p_well=chances[:, 1])
        if then.schema.get("value") == pl.String:
            # Numbers among levels are read as text, whose last digit depends on the machine.
            number = pl.col("value").cast(float, strict=False)
            parted = number, pl.when(number.is_null()).then("value").alias("level")
            now, then = now.with_columns(parted), then.with_columns(parted)
            assert_frame_equal(now.select("value"), then.select("value"), rel_tol=1e-13, abs_tol=0)
        assert_frame_equal(now.drop("line") if name == "clusters.csv" else now, then)


@pytest.mark.parametrize(
    ("part", "key", "value", "detail"),
    [
        ("summary", "n_rows", "many", r"Expected `int`, got `str` - at `\$.n_rows`"),
        ("schema", "used", [1], r"Expected `str`, got `int` - at `\$.used\[0\]`"),
        ("summary", "bic", float("nan"), "it holds NaN"),
    ],
)
def test_a_value_of_the_wrong_type_is_named(part, key, value, detail, tmp_path):
    load("diagonal").save(path := tmp_path / "model.json")
    document = json.loads(path.read_text(encoding="utf-8"))
    document[part][key] = value
    path.write_text(json.dumps(document), encoding="utf-8")
    with pytest.raises(mixtura.InputError, match=f"is damaged.*{detail}"):
        mixtura.load(path)


def test_an_imputer_of_release_0_2_fills_as_it_did():
    folder = Path(__file__).parent / "imputer_0_2"
    filled = mixtura.load(folder / "model.json").transform(pl.read_csv(folder / "rows.csv"))
    assert filled.equals(pl.read_csv(folder / "filled.csv"))
