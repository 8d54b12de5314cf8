import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixtura import InputError, Mixture
from mixtura.columns.screening import screen
from mixtura.table import as_table

N = 400


def left_out(seed=0, **columns):
    rng = np.random.default_rng(seed + 1)
    return screen(
        as_table(pl.DataFrame({"u": rng.normal(size=N), "v": rng.normal(size=N), **columns}))
    ).left_out


@given(st.integers(0, 2**31))
def test_measurements_with_many_distinct_values_stay(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(3, size=N)
    assert not left_out(
        seed,
        price=np.rint(rng.lognormal(12, 0.5, N)),
        mass=np.rint(rng.normal(4000 + 900 * groups, 300)),
        sorted_income=np.sort(np.rint(rng.normal(5e5 + 2e5 * groups, 3e4))),
        town=[f"t{i}" for i in rng.integers(120, size=N)],
        store_id=rng.integers(6, size=N) * 7,
    )


@given(st.integers(0, 2**31))
def test_identifiers_go(seed):
    rng = np.random.default_rng(seed)
    columns = {
        "a": np.arange(N, 0, -1),
        "b": np.sort(rng.permutation(2 * N)[:N]),
        "c": rng.permutation(N) + 7000,
        "patientId": rng.integers(10**6, size=N // 2).repeat(2),
        "e": [f"{i:x}-k" for i in rng.permutation(N)],
    }
    assert set(left_out(seed, **columns)) == set(columns)


@given(st.permutations(["goods", "services", "total", "kg", "lb"]))
def test_the_derived_column_goes_in_any_order(order):
    rng = np.random.default_rng(0)
    goods, services, kg = rng.normal(100, 10, (3, N))
    columns = {
        "goods": goods,
        "services": services,
        "total": goods + services,
        "kg": kg,
        "lb": kg * 2.20462,
    }
    found = left_out(**{name: columns[name].round(2) for name in order})
    assert set(found) == {"total", max("kg", "lb", key=order.index)}


def test_columns_that_only_the_groups_align_stay():
    rng = np.random.default_rng(0)
    far = 1e6 * rng.integers(2, size=N)
    assert not left_out(a=rng.normal(far), b=rng.normal(far))


def test_a_code_beside_its_label_goes():
    codes = np.random.default_rng(0).integers(3, size=N)
    assert list(left_out(code=codes, label=np.array(["low", "mid", "high"])[codes])) == ["code"]


def test_naming_a_family_keeps_a_column():
    table = pl.DataFrame(
        {"id": np.arange(50), "one": np.ones(50), "x": np.random.default_rng(0).normal(size=50)}
    )
    model = Mixture(1, families={"id": "gaussian", "one": "categorical"}).fit(table)
    assert not model.left_out_ and np.isfinite(model.log_likelihood_)


def test_nothing_left_is_explained():
    with pytest.raises(InputError, match='no column to cluster on: "a" is constant'):
        Mixture().fit(pl.DataFrame({"a": [1] * 9, "b": [None] * 9}))
