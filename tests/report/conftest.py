import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot

import mixtura

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def species(penguins):
    return mixtura.Mixture(
        range(2, 5), covariance=["EEE", "VVI"], criterion="icl", ignore=["species", "sex", "year"]
    ).fit(penguins)


@pytest.fixture(scope="session")
def awkward():
    """Nine classes, and names that are long, or markup, formulas or another script."""
    X, labels, _ = mixtura.make_mixture(270, 3, 9, missing=0.05)
    table = pl.DataFrame(
        {
            "<script>alert(1)</script>": X[:, 0],
            "_price $\\frac{ in $ " + "of a very long kind " * 8: X[:, 1] * 1e6,
            '西部 "onload=x" {{ 7 * 7 }}': X[:, 2],
            "level": np.array(["<img src=x>", "$^$", "_hidden"])[labels % 3],
        },
        nan_to_null=True,
    )
    classes = [f"_<b>Customers of segment {k} who $buy^$ rarely</b>" for k in labels]
    return mixtura.Mixture(covariance="VVI").fit(table, labels=classes)


@pytest.fixture(scope="session")
def curves():
    rng, times = np.random.default_rng(0), np.arange(20)
    heights = [(-1) ** i * times + rng.normal(size=20) for i in range(30)]
    cells = [",".join(f"{t}:{v:.2f}" for t, v in zip(times, own, strict=True)) for own in heights]
    table = pl.DataFrame({"growth": [*cells, None], "order": ["1,2,3", "3,2,1"] * 15 + ["1,3,2"]})
    families = {"growth": "curve", "order": "ranking"}
    return mixtura.Mixture(2, families=families, n_init=2, tol=1e-3).fit(table)
