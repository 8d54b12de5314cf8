"""Gaussian blocks under any constraints, and dense references to hold them against."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy import stats

from mixtura.engine.algorithms import Budget, run
from mixtura.engine.model import Model
from mixtura.engine.observations import Observations
from mixtura.engine.prediction import Reading
from mixtura.engine.prior import Prior
from mixtura.engine.sweep import fit_memberships
from mixtura.families import assemble
from mixtura.families.base import Constraints
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.structure import Structure
from mixtura.table import as_table

SHORT = Budget(15, 0)


def table_of(X, names=None):
    names = names or [f"x{j}" for j in range(X.shape[1])]
    return as_table(pl.from_numpy(X, schema=names, orient="row"))


def planted(rng, n, d, k, tails=np.inf, holes=0.0, factors=2, spread=4):
    """Rows, their labels, and the clusters' means and scale matrices."""
    labels, means = np.arange(n) % k, spread * rng.normal(size=(k, d))
    loadings, noise = rng.normal(size=(k, d, factors)), rng.uniform(0.3, 1, (k, d))
    X = np.einsum("idf,if->id", loadings[labels], rng.normal(size=(n, factors)))
    X += np.sqrt(noise[labels]) * rng.normal(size=(n, d))
    if np.isfinite(tails):
        X /= np.sqrt(rng.chisquare(tails, (n, 1)) / tails)
    X += means[labels]
    X[2:][rng.random((n - 2, d)) < holes] = np.nan
    return X, labels, means, loadings @ loadings.mT + noise[:, None] * np.eye(d)


def start(table, labels, code, *, weights=None, threads=1, columns=None, steps=2, **constraints):
    """A model from M steps on the labels, and the encoded rows."""
    table = table_of(table) if isinstance(table, np.ndarray) else table
    columns = columns or [Gaussian.learn(table, name, weights, "") for name in table.names]
    blocks = assemble(columns, Constraints(Structure.parse(code), **constraints))
    data = Observations(table, weights).encode(blocks, threads)
    return fit_memberships(
        Model.initial(blocks, Prior.even(labels.max() + 1)), data, labels, steps
    ), data


def fit(table, labels, code, budget=SHORT, algorithm="em", **options):
    return run(*start(table, labels, code, **options), (algorithm,), budget)


def dense(model):
    """The clusters' covariance or scale matrices, (K, d, d)."""
    own = model.parameters[0].arrays()
    matrices = own["covariances"]
    if matrices.ndim == 2:
        matrices = matrices[:, None] * np.eye(matrices.shape[1])
    return matrices + own["loadings"].mT @ own["loadings"] if "loadings" in own else matrices


def reference(model, row, k):
    """SciPy's log-density of a row's observed cells in one cluster."""
    seen, tails = ~np.isnan(row), model.constraints.tails
    if not seen.any():
        return 0.0
    shape = model.parameters[0].means[k, seen], dense(model)[k][np.ix_(seen, seen)]
    law = (
        stats.multivariate_t(*shape, df=tails)
        if tails < np.inf
        else stats.multivariate_normal(*shape)
    )
    return law.logpdf(row[seen])


def alone(model, k):
    return model.take(np.array([k]))


def assert_densities_match(model, X):
    joint = [[reference(model, row, k) for k in range(model.n_clusters)] for row in X]
    expected = np.logaddexp.reduce(joint + np.log(model.proportions), axis=1)
    actual = Reading.of(model, table_of(X), 1).log_densities()
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


def on_grid(model, row, j, k):
    """By brute force, the distribution of cell j given the row's observed cells: a grid, and the
    probability of each of its points."""
    row, tails = row.copy(), model.constraints.tails
    row[j] = 0
    seen = ~np.isnan(row)
    mean, matrix = model.parameters[0].means[k], dense(model)[k]
    grid = mean[j] + np.sqrt(matrix[j, j]) * np.linspace(-100, 100, 100_001)
    rows = np.tile(row, (len(grid), 1))
    rows[:, j] = grid
    law = stats.multivariate_t(mean[seen], matrix[np.ix_(seen, seen)], df=tails)
    densities = law.pdf(rows[:, seen])
    return grid, densities / densities.sum()


def cells_of(model, table):
    return [column.read(table)[0] for column in model.columns]


def assert_conditionals_match(model, X):
    """Means, intervals and draws of the first column's holes in the last cluster."""
    block, own, k = model.blocks[0], model.parameters[0], model.n_clusters - 1
    conditional = block.conditionals(own, cells_of(model, table_of(X)))[0]
    posterior = np.tile(np.arange(k + 1) == k, (len(conditional.rows), 1)) * 1.0
    estimate = conditional.estimate(posterior, 0.9)
    for i, row in enumerate(X[conditional.rows[:3]]):
        grid, chances = on_grid(model, row, 0, k)
        limits = np.interp([0.05, 0.95], chances.cumsum() - chances / 2, grid)
        actual = estimate.values[i], estimate.lower[i], estimate.upper[i]
        np.testing.assert_allclose(actual, [grid @ chances, *limits], atol=2e-3)
        copies = [
            replace(each, values=each.values[[conditional.rows[i]] * 8000])
            for each in cells_of(model, table_of(X))
        ]
        drawn = block.draw(own, copies, np.full(8000, k), np.random.default_rng(i))[0].values
        cdf = np.interp(drawn, grid, chances.cumsum() - chances / 2)
        assert stats.kstest(cdf, "uniform").pvalue > 1e-3
