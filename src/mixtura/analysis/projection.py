"""The plane in which the clusters lie furthest apart: Fisher's discriminant projection."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mixtura.analysis.filling import completed_numbers
from mixtura.analysis.profiles import moments
from mixtura.analysis.rows import Sample, largest, subset, variables
from mixtura.arrays import Bools, Floats, Ints
from mixtura.engine.prediction import Reading
from mixtura.families.base import share
from mixtura.result.fitted import Result
from mixtura.table import Categories, Numbers

_MOST_FEATURES, _MOST_LEVELS, _CHUNK = 200, 12, 50_000
#: Indicators often do not vary within a cluster, which would then shrink to a point.
_INDICATOR_RIDGE = 0.2
#: With fewer rows than this to a feature, a plane flatters the rows that it was fitted to.
_ROWS_A_FEATURE, _FOLDS = 10, 10


@dataclass(frozen=True)
class Projection:
    """
    Attributes
    ----------
    rows : (m,) the rows that were projected, from 0
    coordinates : (m, 2); the second is 0 if the table has only one dimension
    means, covariances : (K, 2) and (K, 2, 2), of each cluster's rows in the plane
    axes : two names, such as "Discriminant 1" and "Principal component"
    drivers : for each axis, the columns that are most correlated with it, at most three
    held_out : whether each row was placed by axes that were fitted to other rows
    """

    rows: Ints
    coordinates: Floats
    means: Floats
    covariances: Floats
    axes: tuple[str, str]
    drivers: tuple[list[str], list[str]]
    held_out: bool = False


def project(
    fitted: Result, reading: Reading, posterior: Floats, rows: Ints | None = None
) -> Projection:
    """Project all rows, or the given ones in rising order, with their incomplete cells filled.

    K clusters span K − 1 discriminant axes. An axis that they leave free is the principal
    component of what remains. In a wide table the rows are held out, and outliers left out.
    """
    plane = Plane.of(sample := Sample.of(fitted, reading, posterior))
    wide = len(sample.rows) < _ROWS_A_FEATURE * len(plane.scaling.owners)
    if not (wide and (n_axes := _AXES.index(plane.empty.axes))):
        return plane.project(reading, posterior, rows)
    points = plane.project(sample.reading, sample.posterior).coordinates
    points[:, :n_axes] = _held_out(sample, plane)[:, :n_axes]
    shown = np.isin(sample.rows, sample.rows if rows is None else rows)
    spread = _clusters(points, sample.memberships)
    return Projection(
        sample.rows[shown], points[shown], *spread, plane.empty.axes, plane.empty.drivers, True
    )


def _held_out(sample: Sample, plane: Plane) -> Floats:
    """Each row's place, (n, 2), by features and directions that the other rows chose.

    A discriminant axis is the regression of the clusters' scores on the features (Hastie,
    Tibshirani and Buja, 1994). With the same scores in every fold, the folds share one plane.
    """
    raw = np.hstack([values for _, values in _features(sample.reading, plane.scaling.levels)])
    means, spreads = moments(raw, sample.weights[:, None])
    features = np.nan_to_num(share(raw - means, np.nan_to_num(spreads), 0))
    scores, places = sample.posterior @ plane.empty.means, np.empty((len(raw), 2))
    folds = np.argsort(np.argsort(sample.posterior.argmax(axis=1), kind="stable")) % _FOLDS
    for fold in np.unique(folds):
        weights = sample.weights * (folds != fold) / sample.weights[folds != fold].sum()
        centred, memberships = features - weights @ features, sample.posterior.T * weights
        between = share((memberships @ centred) ** 2, memberships.sum(axis=1)[:, None], 0)
        chosen = centred[:, np.argsort(-between.sum(axis=0), kind="stable")[:_MOST_FEATURES]]
        ridge = min(1, chosen.shape[1] / len(chosen)) ** 2 * np.eye(chosen.shape[1])
        slopes = np.linalg.solve(chosen.T * weights @ chosen + ridge, chosen.T * weights @ scores)
        places[folds == fold] = chosen[folds == fold] @ slopes
    return places


def _features(reading: Reading, levels: Mapping[str, Ints]) -> Iterator[tuple[str, Floats]]:
    """Each column's coordinates, (n, m): NaN in the incomplete cells that are not numbers."""
    numbers = completed_numbers(reading)
    for column, cells, *_ in variables(reading):
        if isinstance(cells, Numbers):
            filled = replace(cells, values=numbers[column.name], bounds=None)
            yield column.name, column.features(filled)
        elif column.name in levels:
            indicators = cells.codes[:, None] == levels[column.name]
            yield column.name, np.where(cells.incomplete[:, None], np.nan, indicators)
        else:
            yield column.name, column.features(cells)


def _commonest(cells: Categories) -> Ints:
    counts = np.bincount(cells.codes[~cells.incomplete], minlength=len(cells.levels))
    return np.argsort(-counts, kind="stable")[:_MOST_LEVELS]


@dataclass(frozen=True)
class _Scaling:
    """How a table's columns become the p standardised features that separate the clusters most."""

    levels: dict[str, Ints]
    kept: dict[str, Ints]
    centre: Floats  #: (p,)
    scale: Floats  #: (p,)
    means: Floats  #: (K, p), standardised

    @classmethod
    def of(cls, sample: Sample) -> Self:
        levels = {
            variable.column.name: _commonest(variable.cells)
            for variable in variables(sample.reading)
            if isinstance(variable.cells, Categories) and variable.sketch() is None
        }
        groups = np.column_stack([sample.memberships, sample.bulk])
        found = {name: moments(x, groups) for name, x in _features(sample.reading, levels)}
        means, spreads = map(np.hstack, zip(*found.values(), strict=True))
        varies = spreads[-1] > 1e-14 * np.abs(means[-1])
        centre, scale = np.nan_to_num(means[-1]), np.where(varies, spreads[-1], np.inf)
        standard = np.nan_to_num((means[:-1] - centre) / scale)
        between = groups[:, :-1].sum(axis=0) @ standard**2 + varies
        chosen = largest(between, _MOST_FEATURES)
        kept, start = {}, 0
        for name, (column_means, _) in found.items():
            end = start + column_means.shape[1]
            kept[name] = chosen[(chosen >= start) & (chosen < end)] - start
            start = end
        return cls(levels, kept, centre[chosen], scale[chosen], standard[:, chosen])

    @property
    def owners(self) -> list[str]:
        return [name for name, features in self.kept.items() for _ in features]

    def apply(self, reading: Reading, posterior: Floats) -> Floats:
        raw = np.hstack([x[:, self.kept[name]] for name, x in _features(reading, self.levels)])
        return np.where(np.isnan(raw), posterior @ self.means, (raw - self.centre) / self.scale)


@dataclass(frozen=True)
class Plane:
    """A projection, learnt from some rows, that can be applied to others."""

    scaling: _Scaling
    directions: Floats  #: (p, 2)
    #: The projection of no rows, which describes the axes and the clusters.
    empty: Projection

    @classmethod
    def of(cls, sample: Sample) -> Self:
        scaling = _Scaling.of(sample)
        features, owners = scaling.apply(sample.reading, sample.posterior), scaling.owners
        memberships = sample.posterior * sample.bulk[:, None]
        sizes = memberships.sum(axis=0)
        centred = features - sample.bulk @ features
        total = centred.T * sample.bulk @ centred
        means = share(memberships.T @ centred, sizes[:, None], 0)
        # With few rows for its features, a plane can be found that parts any clusters.
        ridge = min(1, len(owners) / len(features)) ** 2 + 1e-9
        ridges = [ridge + _INDICATOR_RIDGE * (name in scaling.levels) for name in owners]
        smooth = np.array([name not in scaling.levels for name in owners])
        between = means.T * sizes @ means
        directions, count = _directions(total, between, np.array(ridges), smooth | ~smooth.any())
        loadings = total @ directions
        directions *= np.where(loadings[np.abs(loadings).argmax(axis=0), [0, 1]] < 0, -1, 1)
        drivers = _drivers(loadings[:, 0], owners), _drivers(loadings[:, 1], owners)
        spread = _clusters(features @ directions, sample.memberships)
        empty = Projection(np.arange(0), np.empty((0, 2)), *spread, _AXES[count], drivers)
        return cls(scaling, directions, empty)

    def project(self, reading: Reading, posterior: Floats, rows: Ints | None = None) -> Projection:
        rows = np.arange(len(posterior)) if rows is None else rows
        chunks = (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK))
        features = (self.scaling.apply(subset(reading, c), posterior[c]) for c in chunks)
        parts = [self.empty.coordinates, *(chunk @ self.directions for chunk in features)]
        return replace(self.empty, rows=rows, coordinates=np.concatenate(parts))


_AXES = (
    ("Principal component 1", "Principal component 2"),
    ("Discriminant", "Principal component of the rest"),
    ("Discriminant 1", "Discriminant 2"),
)


def _directions(
    total: Floats, between: Floats, ridges: Floats, smooth: Bools
) -> tuple[Floats, int]:
    """Two directions, (p, 2), with variance about 1 within a cluster; and how many discriminate.

    The others use only the `smooth` features: levels would show as blobs that are no clusters.
    """
    heights, vectors = np.linalg.eigh(total - between + np.diag(ridges))
    whitener = vectors / np.sqrt(np.maximum(heights, ridges.min()))
    ratios, vectors = np.linalg.eigh(whitener.T @ between @ whitener)
    count = int((ratios[-2:] > 1e-6 * max(ratios[-1], 1e-3)).sum())
    found = list((whitener @ vectors[:, ::-1][:, :count]).T)
    rest = total
    for direction in found:
        explained = total @ direction
        rest = rest - np.outer(explained, explained) / (direction @ explained)
    spreads, axes = np.linalg.eigh(rest * np.outer(smooth, smooth))
    for height, vector in zip(spreads[::-1][: 2 - count], axes.T[::-1], strict=False):
        # Take out what the discriminant axis already shows.
        shown = sum(d * (d @ total @ vector) / (d @ total @ d) for d in found[:count])
        found += [(vector - shown) / np.sqrt(height)] if height > 1e-9 else []
    return np.column_stack([*found, *[np.zeros(len(total))] * (2 - len(found))]), count


def _drivers(loadings: Floats, owners: list[str]) -> list[str]:
    sizes = np.abs(loadings)
    strong = (j for j in np.argsort(-sizes, kind="stable") if sizes[j] > 0.5 * sizes.max())
    return list(dict.fromkeys(owners[j] for j in strong))[:3]


def _clusters(coordinates: Floats, memberships: Floats) -> tuple[Floats, Floats]:
    weights = share(memberships, memberships.sum(axis=0), 0).T
    means = weights @ coordinates
    offsets = (coordinates - mean for mean in means)
    return means, np.array([d.T * w @ d for d, w in zip(offsets, weights, strict=True)])
