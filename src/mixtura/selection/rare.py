"""Groups that the sample hid: among the rows that the model explains worst, or past a valley."""

from dataclasses import replace

import numpy as np

from mixtura.arrays import Bools, Floats, Ints, fixed_draws, rows_by_label
from mixtura.compute import progress
from mixtura.distance.trees import cut
from mixtura.engine.model import Model
from mixtura.engine.observations import DIGEST_ROWS, Observations
from mixtura.engine.prediction import Reading
from mixtura.families.base import Column, known_means
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.multinomial import Multinomial
from mixtura.families.regression.columns import Regression
from mixtura.search.candidates import Candidate
from mixtura.search.fitter import Fitter, Start
from mixtura.search.graph import Graph, nearest_among
from mixtura.search.race import EVALUATE, Race
from mixtura.search.trial import Trial
from mixtura.selection.division import Valley, past_a_valley

#: The rows that are looked at, or fewer so that their cells take 50 MB.
_MOST_ROWS, _MOST_CELLS = 300_000, 6_000_000
#: The worst of them are cut into pieces of about so many rows, and each piece may found a group.
_WORST_SHARE, _MOST_WORST, _ROWS_A_PIECE = 0.03, 3000, 40
#: Whitening costs the cube of the columns. More than these are only scaled.
_MOST_WHITENED = 1000
#: The valley before a rare group is at most this share of its peak.
_FLOOR = 0.3
#: Groups that were found may have crowded others out of the worst rows.
_ROUNDS = 4
#: The new model is fitted to the groups, and to so many other rows that stand for all.
_OTHERS = 10_000
#: In a sparse row with fewer terms, one term more or less is enough to make a valley.
_MANY_TERMS = 100
#: Levels and small counts make valleys of their own, so they count only if many columns hold them;
#: but not so many that their indicators would outweigh the table in memory.
_MANY_LUMPY = range(10, 101)
#: A group must then lie this far away, in standard deviations, even with the few such columns that
#: set it apart most left out.
_DISTANCE, _LEFT_OUT = 5.5, 3
#: The least standard deviation of such a column, in its steps, or any rare level would be far away.
_LEAST_SCALE = 0.35


def seeks_rare_groups(trial: Trial) -> bool:
    prepared = trial.prepared
    left_open = prepared.robust and not (trial.search.counts or trial.search.min_share)
    return left_open and prepared.kept.source.n_rows > 2 * trial.sample.n_rows


def with_rare_groups(trial: Trial, race: Race) -> Race | None:
    """A race whose winner has a further cluster for each rare group; None if there is none."""
    prepared, model = trial.prepared, race.winner().fit.model
    columns = list(filter(_is_continuous, model.columns))
    lumpy = [c for c in model.columns if not (_is_continuous(c) or isinstance(c, Regression))]
    columns += lumpy if len(lumpy) in _MANY_LUMPY else []
    if not (columns and seeks_rare_groups(trial)) or prepared.screening.long:
        return None
    progress.report("Looking for rare groups", 0.9)
    owners = [c for c in columns for _ in c.features(c.read(trial.sample.table)[0]).T]
    width = len(model.columns) + len(owners) - len(columns)
    rows = prepared.kept.sample(np.clip(_MOST_CELLS // width, DIGEST_ROWS, _MOST_ROWS))
    components = Reading.of(model, rows.table, prepared.spec.threads).components()
    values = np.hstack([column.features(column.read(rows.table)[0]) for column in columns])
    finder = _Finder(values, owners, components, model)
    for _ in range(_ROUNDS):
        if not finder.search():
            break
    finder.divide()
    if not (finder.groups >= 0).any():
        return None
    return _enlarged(trial, race, rows, finder.groups)


def _is_continuous(column: Column) -> bool:
    """Whether a valley among its features is a sign of groups, and not of how it is recorded."""
    if isinstance(column, Multinomial):
        return column.length >= _MANY_TERMS
    return isinstance(column, Gaussian) and not (column.lumpy or column.censored)


class _Finder:
    """Holds the rows in the metric of the scatter within components."""

    def __init__(
        self, values: Floats, columns: list[Column], components: Ints, model: Model
    ) -> None:
        """`values` is (n, d), and each is a feature of one of the d `columns`."""
        self.owners = np.unique([column.name for column in columns], return_inverse=True)[1]
        self.lumpy = ~np.array([*map(_is_continuous, columns)])
        steps = np.sqrt([2 * np.pi * c.floor if isinstance(c, Gaussian) else 0 for c in columns])
        self.values, self.clusters = values, model.clusters[components]
        #: Each row's new group, or −1.
        self.groups = np.full(len(values), -1)
        _, self.components = np.unique(components, return_inverse=True)
        members = rows_by_label(self.components)
        centres = np.array([self._centre(values[rows[:500]]) for rows in members])
        centres = np.where(np.isnan(centres), known_means(centres, 0), centres)
        residuals = np.nan_to_num(values - centres[self.components], copy=False)
        # Spread over their steps, rounded values leave no valleys.
        residuals += steps * (fixed_draws().random(values.shape) - 0.5)
        scales = np.where(residuals.any(axis=0), residuals.std(axis=0), 1)
        self.usual, self.scales = centres, np.maximum(scales, _LEAST_SCALE * self.lumpy)
        self.points, self.centres = residuals, (centres - centres.mean(axis=0)) / scales
        self.points /= scales
        if len(scales) <= _MOST_WHITENED:
            heights, axes = np.linalg.eigh(self.points.T @ self.points / len(values))
            whitener = axes / np.sqrt(heights + 0.01)
            self.points, self.centres = self.points @ whitener, self.centres @ whitener
        self.oddness = np.einsum("ij,ij->i", self.points, self.points)
        #: Each component's median squared distance.
        self.spreads = np.array([np.median(self.oddness[rows]) + 1e-300 for rows in members])
        self.oddness /= self.spreads[self.components]
        self.points += self.centres[self.components]
        self.nearest = nearest_among(self.centres, self.points)

    def _centre(self, values: Floats) -> Floats:
        """The medians of some rows; in lumpy columns, the means."""
        centre = known_means(values, np.nan)
        median = np.nanmedian if np.isnan(values).any() else np.median
        plain = ~(self.lumpy | np.isnan(centre))
        centre[plain] = median(values[:, plain], axis=0)
        return centre

    def search(self) -> bool:
        """Number the groups that the worst rows outside any group lead to. Say if there are any."""
        earlier = self.groups.max()
        count = min(int(_WORST_SHARE * len(self.points)), _MOST_WORST)
        worst = np.argpartition(np.where(self.groups < 0, -self.oddness, 0), count)[:count]
        pieces = cut(Graph.of(self.points[worst]).tree(), count // _ROWS_A_PIECE + 1)
        for piece in rows_by_label(pieces):
            seeds = worst[piece][self.groups[worst[piece]] < 0]
            if len(seeds) > len(piece) / 2 > 2:
                self._found(self._grown(seeds))
        return bool(self.groups.max() > earlier)

    def divide(self) -> None:
        """Number the groups that are less rare and less distant, of which the worst rows are only
        an edge. Each component gives them up one at a time."""
        for rows in rows_by_label(self.components):
            for _ in range(_ROUNDS):
                rows = rows[self.groups[rows] < 0]
                if not self._found(rows[past_a_valley(self.points[rows])]):
                    break

    def _found(self, group: Ints) -> bool:
        """Number the group, if it is one. One repeated value is only a code or a limit, and one
        repeated row only a copy."""
        if not len(group):
            return False
        values = self.values[group][:, ~self.lumpy]
        copied = values.size and (values == np.median(values, axis=0)).all(axis=1).mean() > 0.5
        repeated = copied or (np.fmin.reduce(values) == np.fmax.reduce(values)).any()
        if found := not repeated and self._distance(group) > _DISTANCE:
            self.groups[group] = self.groups.max() + 1
        return bool(found)

    def _distance(self, group: Ints) -> float:
        """From the rows' components, without the lumpy columns that set them apart most."""
        if not self.lumpy.any():
            return np.inf
        residuals = np.nan_to_num(self.values[group] - self.usual[self.components[group]])
        squares = (residuals.mean(axis=0) / self.scales) ** 2
        greatest = np.sort(np.bincount(self.owners, squares * self.lumpy))[-_LEFT_OUT:]
        return float(np.sqrt(max(squares.sum() - greatest.sum(), 0)))

    def _grown(self, seeds: Ints) -> Ints:
        """The rows around the seeds, if a valley parts them both from the cluster that the model
        gives them to and from the nearest centre."""
        owner = np.bincount(self.components[seeds]).argmax()
        cluster, nearest = (np.bincount(of[seeds]).argmax() for of in (self.clusters, self.nearest))
        # The seeds that give the direction would lie far along it in any case, and are not counted.
        guides = seeds[:: max(2, len(seeds) // 10)]
        centre, free = self.points[guides].mean(axis=0), self.groups < 0
        free[guides] = False
        group = self._beyond(np.flatnonzero(free & (self.clusters == cluster)), owner, centre)
        cell = np.flatnonzero(free & (self.nearest == nearest)) if len(group) else group
        if not len(self._beyond(cell, nearest, centre)):
            return seeds[:0]
        # Its rows may have gone to several clusters, and others may merely lie in its direction.
        squares = ((self.points - np.median(self.points[group], axis=0)) ** 2).sum(axis=1)
        closer = squares < self.oddness * self.spreads[self.components]
        # This multiple of its median is about the 99.9% point of χ², for any number of columns.
        near = squares < (2 + 16 / self.points.shape[1]) * np.median(squares[group])
        return np.flatnonzero(closer & near & (self.groups < 0))

    def _beyond(self, rows: Ints, component: int | np.intp, centre: Floats) -> Ints:
        """Those of the rows that lie past a valley on the way from the component to the centre."""
        direction = centre - (origin := self.centres[component])
        places = (self.points[rows] @ direction - origin @ direction) / (direction @ direction)
        valley = Valley.of(places)
        return rows[places > valley.place] if valley.below(_FLOOR) else rows[:0]


def _enlarged(trial: Trial, race: Race, rows: Observations, groups: Ints) -> Race | None:
    """With a component for each of the `groups`, (n,), unless that model fails to predict them."""
    winner, step = race.winner(), -(-rows.n_rows // _OTHERS)
    model, grouped = winner.fit.model, groups >= 0
    kept: Bools = grouped | (np.arange(rows.n_rows) % step == 0)
    weights = rows.row_weights * np.where(grouped, 1, step)
    rows = replace(replace(rows, weights=weights).take(np.flatnonzero(kept)), places=None)
    groups, before = groups[kept], Fitter(trial.prepared, rows, race.fitter.columns)
    new = groups == np.arange(groups.max() + 1)[:, None]
    memberships = np.vstack(
        [np.nan_to_num(before.posterior(model).memberships) * (groups < 0), new]
    )
    # A column that the large clusters share may be the one that sets a rare group apart.
    columns = [replace(c, pooled=False) if isinstance(c, Gaussian) else c for c in before.columns]
    fitter, count = Fitter(trial.prepared, rows, columns), len(memberships)
    clusters = np.r_[model.clusters, model.n_clusters + np.arange(len(new))]
    model = replace(fitter.begin(count, winner.shape, Start(memberships)), clusters=clusters)
    predicted = fitter.labels(model)[groups >= 0] - clusters[-len(new)] == groups[groups >= 0]
    if predicted.mean() < 0.5:
        return None
    candidate = Candidate(
        count, winner.shape, [fitter.run(model, EVALUATE)], anchored=winner.anchored
    )
    # The models that are stored together share their columns.
    others = race.finalists() if columns == list(before.columns) else []
    larger = Race(fitter, trial.sample)
    finalists = {other.fit.model.n_clusters: other for other in (*others, candidate)}
    larger.candidates = {(other.count, other.shape): other for other in finalists.values()}
    larger.appoint(finalists, model.n_clusters)
    return larger
