"""The table of fits that papers print, and the residual association of columns."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, cast

import numpy as np
import polars as pl
from scipy.special import entr

from mixtura.analysis.resampling import Refitter
from mixtura.analysis.rows import Sample, subset, variables, weights_or_ones
from mixtura.arrays import Floats, Ints
from mixtura.engine.logit import Logit
from mixtura.engine.model import Model
from mixtura.engine.observations import Observations
from mixtura.engine.prediction import Reading
from mixtura.engine.prior import UNLABELLED, Prior
from mixtura.engine.sweep import posterior as posterior_of
from mixtura.families.base import share
from mixtura.families.categorical import Categorical
from mixtura.families.numeric import representative
from mixtura.findings import Finding
from mixtura.result.clarity import support_of
from mixtura.result.fitted import Result
from mixtura.spec.spec import CRITERIA
from mixtura.table import Numbers
from mixtura.table.spelling import plural

#: The entropy of a longer table is that of a sample.
_MOST_ROWS = 50_000
#: Residuals are for so many columns, each cut to so many levels; numbers are cut at quartiles.
_MOST_COLUMNS, _MOST_LEVELS = 100, 12
#: A residual above this is beyond chance at 5%, were it χ² with one degree of freedom.
NOTABLE = 3.84
#: A line that is fitted again climbs on a sample, of at least so many rows to a cluster, and then
#: briefly on all rows. That keeps the table's cost well below the search's.
_REFIT_ROWS, _ROWS_A_CLUSTER, _ON_THE_SAMPLE, _ON_ALL_ROWS = 2000, 50, 50, 2


def _alike(fitted: Result) -> Iterator[tuple[Model, dict[str, Any]]]:
    """For each count, a model of the chosen one's form with a component for each cluster.

    The default search keeps whatever predicts each partition best, which may be of another form,
    have several components to a cluster, or lie off its maximum. Those are fitted again by EM.
    """
    chosen, source, refitter = fitted.model, fitted.require_training().source, Refitter.of(fitted)
    plain = type(chosen.prior) is Prior and isinstance(source, Observations) and not source.known
    kept = (candidate for candidate in fitted.summary.candidates if candidate.get("kept"))
    anchored = {c["n_clusters"] for c in kept if c["status"] == "fitted to a partition"}
    refitting = plain and fitted.summary.choice and len(fitted.alternatives) > 1
    size = max(_REFIT_ROWS, _ROWS_A_CLUSTER * max(fitted.alternatives))
    sample = cache(lambda: replace(source.sample(size, 0), places=None))
    everything = cache(lambda: cast(Observations, source).encode(chosen.blocks, 1))
    for count, (model, _, figures) in fitted.alternatives.items():
        other_form = refitting and model.constraints != chosen.constraints
        if not (refitting and (other_form or model.n_components > count or count in anchored)):
            yield model, figures
            continue
        components = posterior_of(model, sample().encode(model.blocks, 1))
        start = model.by_cluster(np.nan_to_num(components).T)
        data = sample().encode(chosen.blocks, 1)
        with np.errstate(all="ignore"):
            first = refitter.start(data, np.ascontiguousarray(start.T), np.full(count, UNLABELLED))
            fit = refitter.climb(first, data, _ON_THE_SAMPLE)
            if source.n_rows > size:
                fit = refitter.climb(fit.model, everything(), _ON_ALL_ROWS)
        if not fit.collapsed:
            scores = {name: fit.criterion(name) for name in CRITERIA}
            yield fit.model, scores | {"log_likelihood": fit.log_likelihood}


def fit_table(fitted: Result, reading: Reading) -> pl.DataFrame:
    """A line for each count that the search kept. `reading` is of the rows of the fit."""
    n, weights = fitted.summary.total_weight, weights_or_ones(fitted, reading)
    rows = np.arange(0, len(weights), -(-len(weights) // _MOST_ROWS))
    patterns, lines = _patterns(fitted, reading, weights), []
    support = support_of(fitted.summary.choice)
    chosen = fitted.alternatives[fitted.model.n_clusters]
    for model, figures in list(_alike(fitted)) or [(chosen.model, chosen.figures)]:
        count = model.n_clusters
        placed = replace(reading, model=fitted.require_training().placed(model))
        entropies = entr(subset(placed, rows).posterior()).sum(axis=1)
        entropy = np.average(entropies, weights=weights[rows])
        deviance, size = -2 * figures["log_likelihood"], model.n_parameters
        line: dict[str, Any] = {
            "n_clusters": count,
            "log_likelihood": figures["log_likelihood"],
            "n_parameters": size,
            **{name: figures[name] for name in ("aic", "bic")},
            "sabic": deviance + size * math.log((n + 2) / 24),
            "icl": figures["icl"],
            "entropy": 1 - entropy / math.log(count) if count > 1 else None,
            "smallest_share": model.proportions.min(),
        }
        if patterns:
            firsts, seen = patterns
            expected = subset(placed, firsts).log_densities() + math.log(seen.sum())
            line |= {"g2": 2 * seen @ (np.log(seen) - expected), "df": freedom(model)}
        line |= {"covariance": model.covariance, "n_components": model.n_components}
        line |= {"support": support.get(count, 0.0)} if support else {}
        lines.append(line)
    return pl.DataFrame(lines, infer_schema_length=None).cast(
        {"entropy": pl.Float64, "covariance": pl.String}
    )


def freedom(model: Model) -> int | None:
    """The cells of a table of categories, less one, less the parameters; None for other tables."""
    levels = [len(column.levels) for column in model.columns if isinstance(column, Categorical)]
    if len(levels) < len(model.columns) or math.prod(levels) > 2**53:
        return None
    return math.prod(levels) - 1 - replace(model, prior=model.prior.bare).n_parameters


def _patterns(fitted: Result, reading: Reading, weights: Floats) -> tuple[Ints, Floats] | None:
    """For a table of categories alone: the first row of each complete pattern, and its weight."""
    model = fitted.model
    if fitted.require_training().partitions or fitted.spatial or reading.known:
        return None
    if isinstance(model.prior, Logit) or not all(isinstance(c, Categorical) for c in model.columns):
        return None
    columns: list[Any] = [variable.cells for variable in variables(reading)]
    complete = ~np.any([cells.incomplete for cells in columns], axis=0) & (weights > 0)
    codes = pl.DataFrame({f"c{j}": cells.codes for j, cells in enumerate(columns)})
    rows = codes.with_columns(weight=weights).with_row_index().filter(complete)
    patterns = rows.group_by(codes.columns).agg(pl.col("index").min(), pl.col("weight").sum())
    firsts, seen = patterns.sort("index").select("index", "weight")
    return (firsts.to_numpy().astype(np.intp), seen.to_numpy()) if len(seen) else None


def unidentified(fitted: Result) -> list[Finding]:
    count = fitted.model.n_clusters
    if (df := freedom(fitted.model)) is None or df >= 0:
        return []
    text = (
        f"With {count} clusters the model has {plural(-df, 'parameter')} more than the table can "
        "identify, so other clusters would fit exactly as well. Use fewer, or more columns."
    )
    return [Finding.of("unidentified", text)]


def local_dependence(fitted: Result, reading: Reading, posterior: Floats) -> pl.DataFrame:
    """Bivariate residuals, worst first: Pearson's χ² between a pair's table and what the clusters
    explain of it, over its degrees of freedom (Vermunt and Magidson, 2005), and over the pair's
    design effect (Rao and Scott, 1984).

    Pairs whose dependence is part of the model are left out.
    """
    sample = Sample.of(fitted, reading, posterior)
    schema = {"column": pl.String, "other": pl.String, "residual": pl.Float64}
    tested = [v for v in variables(sample.reading) if v.sketch() is None][:_MOST_COLUMNS]
    if len(tested) < 2:
        return pl.DataFrame(schema=schema)
    components = np.vstack(sample.reading.map(lambda tile: sample.reading.evaluate(tile)[0].copy()))
    size = 1 / sample.squares.sum()
    memberships = components * (sample.weights * size)[:, None]
    indicators = [_indicators(variable.cells) for variable in tested]
    lengths = np.array([levels.shape[1] for levels in indicators])
    starts, stacked = np.cumsum(lengths) - lengths, np.hstack(indicators)
    seen, owners = np.add.reduceat(stacked, starts, axis=1), np.arange(len(tested)).repeat(lengths)
    observed = stacked.T * memberships.sum(axis=1) @ stacked
    expected = np.zeros_like(observed)
    by_component = share(memberships.T @ stacked, (memberships.T @ seen)[:, owners], 0)
    for weights, shares in zip(memberships.T, by_component, strict=True):
        expected += (seen.T * weights @ seen)[np.ix_(owners, owners)] * np.outer(shares, shares)
    terms = share((observed - expected) ** 2, np.where(expected > 1e-6, expected, 0), 0)
    chi_squares = np.add.reduceat(np.add.reduceat(terms, starts, 0), starts, 1)
    residuals = chi_squares / np.outer(lengths - 1, lengths - 1).clip(1)
    misfits = share((stacked - components @ by_component) ** 2, sample.weights @ stacked, 0)
    residuals /= _design_effects(sample, np.add.reduceat(misfits, starts, axis=1) * seen)
    places = {name: place for place, name in enumerate(fitted.schema.used)}
    pairs = [
        (*sorted((a.column.name, b.column.name), key=places.__getitem__), residuals[j, m])
        for j, a in enumerate(tested)
        for m, b in enumerate(tested[:j])
        if not (a.block is b.block and a.block.joint)
    ]
    frame = pl.DataFrame(pairs, schema, orient="row")
    return frame.sort("residual", descending=True, maintain_order=True)


def _design_effects(sample: Sample, misfits: Floats) -> Floats:
    """Each pair's design effect over Kish's, (d, d): above 1 if heavy rows give rare answers.

    A row adds to the variance of a pair's table as the product of its two cells' `misfits`, (n, d).
    """
    actual = misfits.T * (sample.squares / sample.squares.sum()) @ misfits
    average = misfits.T * (sample.weights / sample.weights.sum()) @ misfits
    return share(actual, average, 1)


def _indicators(cells: Any) -> Floats:
    """Indicators of the levels or quartiles, (n, m), all zero in incomplete cells. Rare levels
    share the last one."""
    if isinstance(cells, Numbers):
        values = representative(cells)
        known = ~np.isnan(values)
        quartiles = np.quantile(values[known], [0.25, 0.5, 0.75]) if known.any() else np.empty(0)
        codes = np.searchsorted(quartiles, values)
    else:
        known, codes = ~cells.incomplete, cells.codes.clip(0)
    counts = np.bincount(codes[known], minlength=codes.max() + 1)
    ranks = np.argsort(np.argsort(-counts, kind="stable")).clip(max=_MOST_LEVELS - 1)
    n_levels = np.clip((counts > 0).sum(), 1, _MOST_LEVELS)
    return (ranks[codes][:, None] == np.arange(n_levels)) * known[:, None] * 1.0
