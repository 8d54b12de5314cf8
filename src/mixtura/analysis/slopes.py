"""The regressions' coefficients, with standard errors.

The observed information is that of the complete data, less what the unknown clusters take away
(Louis, 1982). It covers the proportions and the parameters of all the regressions together.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.linalg import block_diag
from scipy.special import ndtri

from mixtura.arrays import Floats, Ints
from mixtura.engine.data import LocalData, Tile
from mixtura.engine.observations import Observations
from mixtura.engine.sweep import posterior
from mixtura.families.base import Block, Entry
from mixtura.families.regression.columns import Logistic, PoissonRegression, Regression
from mixtura.families.regression.logarithms import axes_of
from mixtura.result.fitted import Result

#: Beyond so many subjects, the errors are those of a sample, scaled. It fits in one tile.
_MOST_SUBJECTS = 5000
#: The step of a derivative, on scales where the terms and the response are near 1.
_STEP = 1e-6
_SCHEMA = dict.fromkeys(("column", "term", "scale"), pl.String) | dict.fromkeys(
    ("estimate", "se"), pl.Float64
)


class _Part(NamedTuple):
    """J parameters of each cluster."""

    scores: Floats  #: (K, J, n), of each cluster's log-density
    #: (K, s, s), of the first s of them, were the clusters known.
    information: Floats | None
    n_shared: int

    def complete(self, k: int, weights: Floats) -> Floats:
        """The information on all J, (J, J), were cluster k known to have these `weights`. The
        scores' products stand for it, but for what the first s scores explain."""
        if self.information is not None and self.information.shape[1] == self.scores.shape[1]:
            return np.asarray(self.information[k])
        products: Floats = (self.scores[k] * weights) @ self.scores[k].T
        if self.information is None:
            return products
        known, s = self.information[k], self.information.shape[1]
        slopes = np.hstack(
            [np.eye(s), np.linalg.pinv(np.nan_to_num(products[:s, :s])) @ products[:s, s:]]
        )
        return products + slopes.T @ (known - products[:s, :s]) @ slopes

    def places(self, first: int) -> Ints:
        """Each parameter's place among the free ones, (K, J)."""
        count, size = self.scores.shape[:2]
        own = size - self.n_shared
        shared = np.tile(count * own + np.arange(self.n_shared), (count, 1))
        return first + np.hstack([np.arange(count * own).reshape(count, own), shared])


def _steps(block: Any, name: str, array: Floats) -> Floats:
    """A small step in each free entry of a field. Of the random effects' covariance, the entries
    between columns are taken as known: they are many, and hardly bear on the slopes."""
    steps = _STEP * np.eye(array[0].size).reshape(-1, *array.shape[1:])
    if name != "effects":
        return steps * array.min(axis=0) if name == "variances" else steps
    r = max(column.random for column in block.columns)
    free = [
        (r * j + a) * array.shape[1] + r * j + b
        for j, column in enumerate(block.columns)
        for a in range(column.random)
        for b in range(a + 1)
    ]
    return np.maximum(steps[free], steps[free].mT)


def _scores(block: Block[Any, Any], parameters: Any, part: Any, name: str, tile: Tile) -> Floats:
    steps = _steps(block, name, array := getattr(parameters, name))
    found = np.zeros((len(array), len(steps), tile.width))
    for j, step in enumerate(steps):
        block.log_density(replace(parameters, **{name: array - step}), part, found[:, j])
        found[:, j] *= -1
        block.log_density(replace(parameters, **{name: array + step}), part, found[:, j])
    return found[..., : tile.n_rows] / (2 * _STEP)


def _parts(
    block: Block[Any, Any], parameters: Any, part: Any, tile: Tile, weights: Floats
) -> Iterator[_Part]:
    column, padded = block.columns[0], np.zeros((len(weights), tile.width))
    kept = block.log_density(parameters, part, padded)
    padded[:], size = 0, parameters.coefficients[0].size
    padded[:, : tile.n_rows] = weights * column.weight
    information = block.accumulate(parameters, part, padded, kept)[0][:, :size, :size]
    coefficients, *others = (
        _scores(block, parameters, part, name, tile)
        for name, array in parameters.arrays().items()
        if array.size
    )
    n_shared = column.n_shared * parameters.coefficients.shape[2]
    if isinstance(column, Logistic | PoissonRegression):
        # Unlike a normal response's variances, that of the levels bears on the coefficients.
        coefficients, others = np.hstack([coefficients, *others]), []
        n_shared += column.random
    if column.pooled:
        # Its statistics are those of all clusters together.
        information = information.repeat(len(weights), axis=0) / len(weights)
    yield _Part(coefficients, information, coefficients.shape[1] if column.pooled else n_shared)
    for scores in others:
        yield _Part(scores, None, scores.shape[1] * bool(column.pooled or column.random))


def _covariance(
    parts: list[_Part], memberships: Floats, weights: Floats
) -> tuple[Floats, list[Ints]]:
    """The covariance of the free parameters, and each part's places among them."""
    places, size = [], 0
    for part in parts:
        places.append(part.places(size))
        size = int(places[-1].max(initial=size - 1)) + 1
    information, means = np.zeros((size, size)), np.zeros((size, len(weights)))
    for k, chances in enumerate(memberships):
        weighted = chances * weights
        complete = [part.complete(k, weighted) for part in parts]
        scores, at = np.vstack([p.scores[k] for p in parts]), np.hstack([p[k] for p in places])
        information[np.ix_(at, at)] += block_diag(*complete) - (scores * weighted) @ scores.T
        means[at] += scores * chances
    information += (means * weights) @ means.T
    sizes = np.sqrt(np.abs(np.diag(information))) + 1e-300
    scales = np.outer(sizes, sizes)
    return np.linalg.pinv(np.nan_to_num(information / scales), hermitian=True) / scales, places


def slope_errors(fitted: Result) -> dict[str, list[float | None]]:
    """For each regression, the errors of its coefficients, in the order in which it describes them.
    One that the rows do not determine is None."""
    model, source = fitted.model, fitted.require_training().source
    assert isinstance(source, Observations)
    data: LocalData = replace(source.sample(_MOST_SUBJECTS, 0), places=None).encode(model.blocks, 1)
    (tile,), count = data.tiles, model.n_components
    memberships, weights = np.nan_to_num(posterior(model, data)), tile.weights[: tile.n_rows]
    shares = (np.eye(count) - model.prior.proportions)[:, 1:, None].repeat(tile.n_rows, axis=2)
    parts, firsts = [_Part(shares, None, count - 1)], []
    for (block, parameters), encoded in zip(model.parts(), tile.parts, strict=True):
        if isinstance(block.columns[0], Regression):
            firsts.append((len(parts), block, parameters))
            parts += _parts(block, parameters, encoded, tile, memberships * weights)
    covariance, places = _covariance(parts, memberships, weights)
    covariance *= data.total_weight / source.total_weight
    errors: dict[str, list[float | None]] = {}
    for index, block, parameters in firsts:
        zero = np.zeros_like(parameters.coefficients)
        at = places[index][:, : zero[0].size]
        # The description is linear in the coefficients, so unit steps give its derivatives.
        units = np.eye(at.shape[1]).reshape(-1, *zero.shape[1:])
        moved = [_described(block, replace(parameters, coefficients=zero + unit)) for unit in units]
        slopes = np.array(moved) - _described(block, replace(parameters, coefficients=zero))
        within = covariance[at[:, :, None], at[:, None]]
        variances = np.einsum("aek,kab,bek->ek", slopes, within, slopes).tolist()
        for entry, line in zip(_coefficients(block, parameters), variances, strict=True):
            found = (variance**0.5 if 0 < variance < np.inf else None for variance in line)
            errors.setdefault(entry.column, []).extend(found)
    return errors


def _coefficients(block: Block[Any, Any], parameters: Any) -> list[Entry]:
    return [entry for entry in block.describe(parameters) if entry.parameter == "coefficient"]


def _described(block: Block[Any, Any], parameters: Any) -> Floats:
    return np.array([entry.values for entry in _coefficients(block, parameters)])


def with_slope_errors(fitted: Result) -> Result:
    summary, regressions = fitted.summary, (isinstance(c, Regression) for c in fitted.model.columns)
    if not (fitted.training and any(regressions)) or "slope_errors" in summary.details:
        return fitted
    with np.errstate(all="ignore"):
        details = summary.details | {"slope_errors": slope_errors(fitted)}
    return replace(fitted, summary=replace(summary, details=details))


def slopes(fitted: Result) -> pl.DataFrame:
    """`cluster`, `column`, `term`, `scale`, `estimate`, `se`, and the `lower` and `upper` ends of a
    95% interval. A slope that all clusters share is given once, with no cluster."""
    model, arrangement = fitted.model, fitted.schema.arrangement
    errors, clusters, lines = fitted.summary.details.get("slope_errors", {}), list[Any](), []
    regressions = (
        (column, _coefficients(*block.marginal(parameters, index)))
        for block, parameters in model.parts()
        for index, column in enumerate(block.columns)
        if isinstance(column, Regression)
    )
    for column, entries in regressions:
        found = np.array(errors.get(column.name, [None] * len(entries) * model.n_components), float)
        for j, (entry, ses) in enumerate(
            zip(entries, found.reshape(len(entries), -1), strict=True)
        ):
            shared = j % column.n_terms >= column.n_own
            link = column.links[min(j // column.n_terms, len(column.links) - 1)]
            for g in range(1 if shared else model.n_components):
                clusters.append(None if shared else fitted.cluster_names[model.clusters[g]])
                lines.append((column.name, entry.level, link, entry.values[g], ses[g]))
    if arrangement:
        for name, effect in arrangement.slopes.items():
            scale, terms = (
                "log" if effect.logged else "linear",
                axes_of(arrangement.axes, effect.logs),
            )
            for term, slope, error in zip(terms, effect.slopes, effect.errors, strict=True):
                clusters.append(None)
                lines.append((name, term.name, scale, slope / term.scale, error / term.scale))
    estimate, margin = pl.col("estimate"), float(ndtri(0.975)) * pl.col("se")
    frame = pl.DataFrame(lines, _SCHEMA, orient="row").fill_nan(None)
    frame = frame.with_columns(lower=estimate - margin, upper=estimate + margin)
    return frame.insert_column(0, pl.Series("cluster", clusters, strict=False))
