"""The rows as points, in the few ways that an analyst would try. The views then compete."""

from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Floats
from mixtura.families.base import Column, known_means
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.numeric import representative
from mixtura.search.censoring import uncensored
from mixtura.search.holes import Components, from_donors, from_one_cloud
from mixtura.search.rounding import jitter_shares, steps_of
from mixtura.search.shapes import WIDE
from mixtura.search.starts import telling
from mixtura.table import Table

#: The leading components that stand for more columns than this.
_COMPONENTS = 30
#: With these, embeddings of 77 topics are cut with an adjusted Rand index that is 0.05 higher.
_MORE_COMPONENTS = 100
#: From so many columns on, they may be one measurement in one unit, as pixels and spectra are.
_MANY = 15
#: Fewer counts than this are no composition.
_FEWEST_PARTS = 5
#: Beyond so many standard deviations, a value counts by its logarithm.
_FAR = 3


class View(NamedTuple):
    """Both arrays are (n, components), centred, with the leading component first."""

    points: Floats
    #: With each rounded value spread over its step, so that rounding makes no valleys.
    blurred: Floats


def views_of(table: Table, plain: Sequence[Column], chosen: Sequence[Column]) -> dict[str, View]:
    """The columns come in their `plain` forms and in those `chosen` for the mixtures.

    scaled    every column with a variance of 1, or of its weight
    telling   those that differ between clusters, on the scales that suit them
    measured  the measurements without the levels, which break any graph into pieces; also where
              limits keep them from being correlated in a mixture of the columns
    unit      the columns in the unit that they share
    shares    the roots of counts' shares of their row
    angles    the direction from the centre, without the distance
    """
    views = {name: _view(*make()) for name, make in _scalings(table, plain, chosen).items()}
    if sum(column.width for column in plain) >= _MANY:
        views["angles"] = View(*map(_directions, views[main_view(views, wide=True)]))
    return views


def finest_view(table: Table, plain: Sequence[Column], wide: bool) -> Floats:
    """The one view in which many clusters are sought, (n, components). They need more axes."""
    scalings = _scalings(table, plain, plain)
    # The shares of a few small counts fall into lumps, by which of them are 0.
    usual = main_view(scalings, wide=True) if len(plain) >= _MANY else "scaled"
    name = "measured" if "measured" in scalings else usual
    points = _view(*scalings[name](), _MORE_COMPONENTS, donors=False).blurred
    return _directions(points) if wide else points


def _scalings(
    table: Table, plain: Sequence[Column], chosen: Sequence[Column]
) -> dict[str, Callable[[], tuple[Floats, Floats]]]:
    """For each view that suits the table, what gives its values and their steps, (n, d) each."""
    scalings: dict[str, Callable[[], tuple[Floats, Floats]]] = {
        "scaled": partial(_scaled, table, plain)
    }
    if list(chosen) != list(plain):
        scalings["telling"] = partial(_scaled, table, telling(chosen))
    if len(plain) < WIDE and len(measured := _measured(table, plain, chosen)) > 1:
        scalings["measured"] = partial(_scaled, table, measured)
    names = sorted(column.name for column in plain)
    alike = all(table.kind(column.name) == "number" and column.weight == 1 for column in plain)
    if len(names) >= _FEWEST_PARTS and alike:
        values = np.array([representative(table.numbers(name)) for name in names]).T
        variances = known_means((values - known_means(values, 0)) ** 2, 0)
        steps = cache(lambda: steps_of(values))
        # Columns in unlike units would leave all the variance to a few.
        if _MANY <= len(names) < 10 * variances.sum() ** 2 / (variances @ variances):
            scalings["unit"] = lambda: (values, steps())
        if np.nanmin(values) >= 0 and not (values > np.floor(values)).any():
            scalings["shares"] = lambda: _root_shares(values, steps())
    return scalings


def _measured(table: Table, plain: Sequence[Column], chosen: Sequence[Column]) -> list[Column]:
    """The measurements, if limits or levels call for a view of their own."""
    if sum(column.limited for column in chosen) > 1:
        return [
            column for column in chosen if column.ordered and Gaussian.suits(table, column.name)
        ]
    levels = {column.name for column in (*plain, *chosen) if not column.ordered}
    others = [column for column in plain if column.name not in levels]
    return [column for column in others if not is_discrete(table, column)] if levels else []


def _root_shares(counts: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """Among few columns, the rows that lack the same ones would lie apart from all others. So there
    each count, 0 too, stands for the whole step above it."""
    few = counts.shape[1] < _MANY
    middles = counts + steps / 2 * few
    depths = np.nanmean(middles, axis=1, keepdims=True) + 1e-9
    roots = np.sqrt(middles / depths)
    halves = np.sqrt((middles + steps / 2) / depths) - roots
    return roots, halves * (2 if few else counts > 0)


def scaled_points(table: Table, columns: Sequence[Column]) -> Floats:
    """The principal components of the scaled columns, (n, components)."""
    return _view(*_scaled(table, columns)).points


def is_discrete(table: Table, column: Column) -> bool:
    """Whether it holds a few levels or counts, and so comes in lumps."""
    return (column.lumpy and not column.limited) or not Gaussian.suits(table, column.name)


def main_view(views: Collection[str], wide: bool) -> str:
    return next(
        name for name in ("shares", "unit" if wide else "scaled", "scaled") if name in views
    )


def _scaled(table: Table, columns: Sequence[Column]) -> tuple[Floats, Floats]:
    """The columns' features and their steps. A yes or no counts the same, however rare one is."""
    columns = sorted(columns, key=lambda column: column.name)
    parts = [column.features(column.read(table)[0]) for column in columns]
    features, widths = np.hstack(parts), np.array([part.shape[1] for part in parts])
    if len(columns) < WIDE and any(column.limited for column in columns):
        censored = {
            place: column.bounds(column.read(table)[0])
            for place, column in zip(widths.cumsum() - 1, columns, strict=True)
            if isinstance(column, Gaussian) and column.censored
        }
        features = uncensored(features, censored)
    owners, seen = np.arange(len(parts)).repeat(widths), ~np.isnan(features)
    centred = features - known_means(features, 0)
    low, high = np.fmin.reduce(centred), np.fmax.reduce(centred)
    binary = ((centred == low) | (centred == high) | ~seen).all(axis=0)
    variances = known_means(centred**2, 0)
    spreads = np.where(
        binary,
        np.nan_to_num(high - low) / 2 * np.sqrt(widths.clip(max=2))[owners],
        np.sqrt(np.bincount(owners, variances))[owners],
    )
    scores = centred / (spreads := np.where(spreads > 0, spreads, 1))
    excess = (np.abs(scores) - _FAR).clip(0)
    scores -= np.sign(scores) * (excess - np.log1p(excess))
    stretches = np.sqrt([column.weight for column in columns])[owners]
    return scores * stretches, steps_of(features) / spreads * stretches


def _view(values: Floats, steps: Floats, count: int = _COMPONENTS, donors: bool = True) -> View:
    """With `donors`, holes are filled from nearby rows, unless the columns are so many that no row
    is near. Such fills would pass for small clusters, so the search for many goes without."""
    holes, shares = np.isnan(values), jitter_shares(values)
    values = np.nan_to_num(values - np.nanmean(values, axis=0), copy=False)
    rng = np.random.default_rng(0)
    noise = np.nan_to_num(steps) * (rng.random(values.shape) - 0.5)
    if holes.any():
        components = Components.of(values, _axes(values, count))
        values = from_one_cloud(values, holes, components, rng)
        if donors and values.shape[1] < WIDE:
            values = from_donors(values, holes, components, rng)
        values -= values.mean(axis=0)
    axes = _axes(values, count) / (np.sqrt(values.var(axis=0).sum()) + 1e-300)
    return View((values + noise * shares) @ axes, (values + noise) @ axes)


def _axes(values: Floats, most: int) -> Floats:
    """The principal axes, (d, components). Many columns get a randomised range finder (Halko,
    Martinsson and Tropp, 2011)."""
    (n, d), count = values.shape, max(1, min(most, len(values) - 1))
    # Up to there it would take more products than the whole covariance matrix does.
    if d <= most**2 // 10:
        return np.linalg.eigh(values.T @ values)[1][:, ::-1][:, :count]
    basis = values.T @ np.random.default_rng(0).normal(size=(n, count + 10))
    for _ in range(3):
        basis = values.T @ (values @ np.linalg.qr(basis)[0])
    basis = np.linalg.qr(basis)[0]
    inside = values @ basis
    return basis @ np.linalg.eigh(inside.T @ inside)[1][:, ::-1][:, :count]


def _directions(points: Floats) -> Floats:
    directions = points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-12)
    return directions - directions.mean(axis=0)
