"""Every family's likelihood and M step, against SciPy."""

import numpy as np
import polars as pl
import pytest
from planted import MIXED_FAMILIES, blobs, fit_from, mixed, parameter
from scipy import optimize, stats
from scipy.special import logsumexp

from mixtura import Mixture
from mixtura.families.structure import CODES


def normals(model):
    arrays = model.fitted_.model.parameters[0].arrays()
    covariances = arrays["covariances"]
    return arrays["means"], [c if c.ndim == 2 else np.diag(c) for c in covariances]


def marginal_log_density(row, mean, covariance):
    seen = ~np.isnan(row)
    if not seen.any():
        return 0.0
    return stats.multivariate_normal.logpdf(row[seen], mean[seen], covariance[np.ix_(seen, seen)])


def log_cell(text, law, discrete=False):
    """The log-probability or log-density of one cell as it is written."""
    if text is None:
        return np.zeros_like(law.mean())
    if text[0] == "<":
        return law.logcdf(float(text[1:]))
    if text[0] == ">":
        return law.logsf(float(text[1:]))
    if text[0] == "[":
        lower, upper = map(float, text[1:-1].split(":"))
        return np.log(law.sf(lower - discrete) - law.sf(upper))
    return law.logpmf(int(text)) if discrete else law.logpdf(float(text))


def log_zero_inflated(text, zero, law):
    if text is None:
        return 0
    positive = np.log1p(-zero) + log_cell(text, law)
    holds_zero = text[0] == "<" or text.startswith("[0.0:") or text == "0.0"
    return np.logaddexp(positive, np.log(zero)) if holds_zero else positive


@pytest.mark.parametrize("code", CODES)
def test_gaussian_likelihood_with_holes_equals_scipy(code):
    X, truth = blobs(np.random.default_rng(1), 90, 5, 3, spread=3, holes=0.3)
    X[7] = np.nan
    model = fit_from(truth, X, code, max_iter=5)
    joint = [
        [marginal_log_density(row, *normal) for normal in zip(*normals(model), strict=True)]
        for row in X
    ]
    expected = logsumexp(joint + np.log(model.proportions_), axis=1)
    np.testing.assert_allclose(model.score_samples(X), expected, atol=1e-9)
    assert model.log_likelihood_ == pytest.approx(expected.sum(), abs=1e-8)
    np.testing.assert_allclose(model.predict_proba(X)[7], model.proportions_, atol=1e-12)


def test_more_clusters_than_lanes():
    X, truth = blobs(np.random.default_rng(2), 400, 3, 11, spread=2, holes=0.2)
    table = pl.DataFrame(X).with_columns(c=pl.Series(truth % 4).cast(pl.String))
    families = dict.fromkeys(table.columns[:3], "gaussian")
    model = fit_from(truth, table, "VVV", families, max_iter=3)
    joint = [
        [marginal_log_density(row, *normal) for normal in zip(*normals(model), strict=True)]
        for row in X
    ]
    levels = np.array([parameter(model, "c", "probability", str(level)) for level in range(4)])
    expected = logsumexp(joint + np.log(model.proportions_ * levels[truth % 4]), axis=1)
    np.testing.assert_allclose(model.score_samples(table), expected, atol=1e-9)


def test_mixed_likelihood_with_intervals_and_sets_equals_scipy():
    table, truth = mixed(np.random.default_rng(3), 150)
    model = fit_from(truth, table, "VVV", MIXED_FAMILIES, max_iter=6)

    def get(column, name, level=None):
        return parameter(model, column, name, level)

    size, mean = get("calls", "size"), get("calls", "mean")
    laws = {
        "level": (stats.norm(get("level", "mean"), get("level", "sd")), False),
        "visits": (stats.poisson(get("visits", "mean")), True),
        "calls": (stats.nbinom(size, size / (size + mean)), True),
    }
    claims = stats.lognorm(get("claims", "positive_log_sd"), scale=get("claims", "positive_median"))
    colours = {level: get("colour", "probability", level) for level in ("red", "green", "blue")}
    expected = []
    for row in table.iter_rows(named=True):
        x = np.array([row["x"], row["y"], row["amount"]], dtype=float)
        x[2] = np.log(x[2])
        joint = np.log(model.proportions_) - np.nan_to_num(x[2])
        joint += [marginal_log_density(x, *normal) for normal in zip(*normals(model), strict=True)]
        joint += sum(log_cell(row[name], *law) for name, law in laws.items())
        joint += log_zero_inflated(row["claims"], get("claims", "zero_probability"), claims)
        if row["colour"]:
            joint += np.log(sum(colours[level] for level in row["colour"].strip("{}").split(",")))
        expected.append(logsumexp(joint))
    np.testing.assert_allclose(model.score_samples(table), expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("column", "family", "log_density", "start"),
    [
        ("level", "gaussian", lambda t, p: log_cell(t, stats.norm(p[0], np.exp(p[1]))), [10, 0]),
        (
            "level",
            "lognormal",
            lambda t, p: log_cell(t, stats.lognorm(np.exp(p[1]), 0, np.exp(p[0]))),
            [2.3, -2],
        ),
        ("visits", "poisson", lambda t, p: log_cell(t, stats.poisson(np.exp(p[0])), True), [1]),
        (
            "calls",
            "negative_binomial",
            lambda t, p: log_cell(t, stats.nbinom(np.exp(p[0]), p[1]), True),
            [1, 0.3],
        ),
        (
            "claims",
            "zero_inflated",
            lambda t, p: log_zero_inflated(t, p[0], stats.lognorm(np.exp(p[2]), 0, np.exp(p[1]))),
            [0.4, 0.7, 0.2],
        ),
    ],
)
def test_one_cluster_reaches_the_numerical_maximum(column, family, log_density, start):
    table = mixed(np.random.default_rng(4), 40)[0].select(column)
    cells = table[column].value_counts().rows()
    best = optimize.minimize(
        lambda p: -sum(n * log_density(text, p) for text, n in cells),
        start,
        method="SLSQP",
        tol=1e-10,
    )
    assert Mixture(1, families=family).fit(table).log_likelihood_ == pytest.approx(
        -best.fun, abs=1e-5
    )


def test_far_tails_stay_exact():
    rng = np.random.default_rng(5)
    table = pl.DataFrame({"x": rng.normal(size=200), "n": rng.poisson(3, 200)})
    model = Mixture(1, families={"x": "gaussian", "n": "poisson"}).fit(table)
    scores = model.score_samples(
        pl.DataFrame({"x": [">60", "<-45", None], "n": [None, None, "[400:+inf]"]})
    )
    normal = stats.norm(parameter(model, "x", "mean")[0], parameter(model, "x", "sd")[0])
    tail = logsumexp(stats.poisson.logpmf(np.arange(400, 500), parameter(model, "n", "mean")[0]))
    np.testing.assert_allclose(scores, [normal.logsf(60), normal.logcdf(-45), tail], rtol=1e-10)


def test_an_interval_in_a_new_row_is_conditioned_on_the_correlated_columns():
    X, truth = blobs(np.random.default_rng(6), 200, 2, 2)
    model = fit_from(truth, pl.DataFrame(X, ["a", "b"]), "VVV")
    grid = np.linspace(-1, 2, 3001)
    densities = np.exp(model.score_samples(pl.DataFrame({"a": grid, "b": np.full(3001, X[0, 1])})))
    score = model.score_samples(pl.DataFrame({"a": ["[-1:2]"], "b": [X[0, 1]]}))[0]
    assert score == pytest.approx(np.log(np.trapezoid(densities, grid)), abs=1e-4)


def test_strict_limits_exclude_the_count():
    model = Mixture(1, families="poisson").fit(pl.DataFrame({"n": [0, 1, 2, 3, 5, 2]}))
    law = stats.poisson(13 / 6)
    scores = model.score_samples(pl.DataFrame({"n": ["<3", ">3", "[2:3]"]}))
    np.testing.assert_allclose(np.exp(scores), [law.cdf(2), law.sf(3), law.pmf([2, 3]).sum()])


@pytest.mark.parametrize("code", ["VVI", "VVV"])
def test_tight_clusters_far_from_zero_and_from_each_other(code):
    rng = np.random.default_rng(7)
    truth = np.arange(200) % 2
    noise = rng.normal(size=(200, 2))
    far = fit_from(truth, noise + 1.7e9 + 1e8 * truth[:, None], code)
    near = fit_from(truth, noise + 100 * truth[:, None], code)
    assert far.log_likelihood_ == pytest.approx(near.log_likelihood_, abs=1e-3)


def test_samples_follow_the_model():
    table, truth = mixed(np.random.default_rng(8), 400, spread=2.5)
    # Groups of equal size could come back in either order.
    kept = (truth == 0) | (np.arange(400) < 280)
    table, truth = table.filter(kept), truth[kept]
    model = fit_from(truth, table, "VVV", MIXED_FAMILIES)
    drawn, labels = model.sample(40_000)
    again = fit_from(labels, drawn, "VVV", MIXED_FAMILIES, max_iter=5)
    keys = ["cluster", "column", "parameter", "level"]
    both = model.parameters_.join(
        again.parameters_.rename({"value": "again"}), keys, nulls_equal=True
    )
    both = both.filter(pl.col("parameter") != "size")
    assert drawn.columns == table.columns
    np.testing.assert_allclose(both["again"], both["value"], rtol=0.06, atol=0.03)


def test_a_spike_inside_the_range():
    rng = np.random.default_rng(9)
    values = np.where(rng.random(300) < 0.4, 5.0, rng.normal(4, 2, 300))
    model = Mixture(1, families="spiked").fit(pl.DataFrame({"x": values}))
    mass, law = np.mean(values == 5), stats.norm(*stats.norm.fit(values[values != 5]))
    new = pl.DataFrame({"x": ["5", "1.5", "[3:6]", ">5"]})
    inside = mass + (1 - mass) * (law.cdf(6) - law.cdf(3))
    expected = [mass, (1 - mass) * law.pdf(1.5), inside, (1 - mass) * law.sf(5)]
    np.testing.assert_allclose(np.exp(model.score_samples(new)), expected)
    filled = model.imputation(new).frame().row(0, named=True)
    mean = (5 * mass + (1 - mass) * law.expect(lb=3, ub=6)) / inside
    assert float(filled["value"]) == pytest.approx(mean, abs=1e-3)
    assert (1 - mass) * (law.cdf(filled["lower"]) - law.cdf(3)) / inside == pytest.approx(
        0.025, abs=1e-4
    )
    assert stats.ks_2samp(model.sample(5000)[0]["x"], values).pvalue > 0.01
