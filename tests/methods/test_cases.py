"""The hard cases of ../shared/cases, under default settings."""

import functools

import numpy as np
import polars as pl
import pytest
from planted import parameter

from mixtura import InputError, Mixture, read_table
from mixtura.analysis.agreement import adjusted_rand

EXPECTED = {
    "plain": (3, 0.98),
    "units": (3, 0.98),
    "junk_columns": (3, 0.98),
    "outlier": (3, 0.98),
    "total_column": (3, 0.98),
    "cigars": (3, 0.98),
    "holes": (3, 0.93),
    "rounded": (2, 0.97),
    "likert": (3, 0.95),
    "labels": (3, 0.90),
    "counts": (2, 0.93),
    "zero_inflated": (2, 0.90),
    "skewed": (2, 0.92),
    "detection_limit": (2, 0.95),
    "wide": (3, 0.95),
}


@pytest.fixture(scope="module")
def case(shared):
    @functools.cache
    def fitted(name, seed=0):
        table = read_table(shared / "cases" / f"{name}.csv")
        return Mixture(ignore="truth", random_state=seed).fit(table), table

    return fitted


@pytest.mark.parametrize(("seed", "name"), list(enumerate(EXPECTED)))
def test_count_and_partition(case, name, seed):
    model, table = case(name, seed % 5)
    truth = table.numbers("truth").values
    count, agreement = EXPECTED[name]
    assert model.n_clusters_ == count
    assert adjusted_rand(truth[truth >= 0], model.labels_[truth >= 0]) >= agreement
    np.testing.assert_array_equal(model.outliers_, truth < 0)


def test_units_and_junk_leave_the_partition(case):
    plain, units, junk = (case(name, seed)[0] for seed, name in enumerate(list(EXPECTED)[:3]))
    assert (
        adjusted_rand(plain.labels_, units.labels_)
        == adjusted_rand(plain.labels_, junk.labels_)
        == 1
    )
    reasons = {name: reason.split(" (")[0] for name, reason in junk.left_out_.items()}
    assert reasons == {
        "id": "row numbers",
        "ref": "an identifier",
        "year": "constant",
        "site": "constant",
        "comment": "empty",
        "truth": "ignored",
    }


def test_a_typo_is_refused(case):
    with pytest.raises(InputError, match=r'line 43, column "b": "20\.1\.7"'):
        case("bad_cell")


def test_the_total_is_reported(case):
    assert "linear combination" in case("total_column", 4)[0].left_out_["total"]


def test_an_empty_row_gets_the_proportions(case):
    model, table = case("holes", 1)
    np.testing.assert_allclose(model.predict_proba(table)[17], model.proportions_)


def test_codes_and_scores_are_categorical(case):
    assert set(case("likert", 3)[0].families_.values()) <= {"categorical", "ordinal"}
    model, _ = case("labels", 4)
    levels = dict(model.parameters_.filter(cluster=0).group_by("column").len().rows())
    assert [levels[name] for name in ("branch", "product", "region", "cover")] == [6, 6, 4, 3]


def test_censored_means(case):
    model, _ = case("detection_limit", 3)
    assert 0.43 <= parameter(model, "lead", "mean").min() <= 0.52
    assert 44.2 <= parameter(model, "nitrate", "mean").max() <= 47.5


def test_duplicates(case):
    model, table = case("duplicates")
    pairs = set(zip(table.numbers("truth").values, model.labels_, strict=True))
    assert np.isfinite(model.log_likelihood_) and model.n_clusters_ <= 4 and len(pairs) == 4
    with pytest.raises(InputError, match="4 distinct rows"):
        Mixture(6, ignore="truth").fit(table)


def test_prostate_with_no_descriptor(shared):
    model = Mixture().fit(shared / "data/prostate.csv")
    stage = pl.read_csv(shared / "data/prostate_stage.csv")["stage"].to_numpy()
    known = ~np.isnan(stage)
    assert model.n_clusters_ == 2 and adjusted_rand(stage[known], model.labels_[known]) >= 0.6
