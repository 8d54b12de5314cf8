"""The candidate partitions of a sample: those of mixtures, and cuts of neighbour graphs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from mixtura.arrays import Floats, Ints, numbered_as_met
from mixtura.compute import progress
from mixtura.compute.threads import thread_map
from mixtura.distance.trees import cut
from mixtura.engine.observations import Observations
from mixtura.families.gaussian.columns import Gaussian
from mixtura.search.exploration import Exploration
from mixtura.search.fitter import Fitter
from mixtura.search.graph import Graph, locally_white
from mixtura.search.race import Race
from mixtura.search.shares import without_small_clusters
from mixtura.search.trial import Trial
from mixtura.search.views import View, is_discrete, main_view, views_of
from mixtura.table import as_table

#: Where a candidate comes from: a mixture of the columns or of a view's components, or a graph.
COLUMNS, COMPONENTS, GRAPH = SOURCES = "columns", "components", "graphs"
#: Graphs are cut into up to so many clusters, and further only along gaps.
_USUAL_CUTS, MOST_CLUSTERS = 20, 40
#: Mixtures go beyond the counts asked for by so many, which shows whether those are enough.
_SPARE = 3
#: A cluster of a graph needs about so many rows, and a component of a view twice as many.
_ROWS_A_CLUSTER, _MOST_COMPONENTS = 6, 12
#: A cluster with no more weight is as good as one row.
_LONE_ROW = 1.5


class FitRecord(NamedTuple):
    """What is kept of a fit. Criteria compare only among those of one view."""

    view: str
    n_components: int
    bic: float
    icl: float
    #: Its place among the pool's partitions.
    partition: int


@dataclass
class Pool:
    weights: Floats  #: (n,), of the rows
    n_columns: int
    #: The share of columns that hold a few levels or counts, and so come in lumps.
    discrete: float
    views: dict[str, View]
    graphs: dict[str, Graph]
    #: The distinct partitions, (n,) each. The first has one cluster.
    partitions: list[Ints] = field(default_factory=list)
    #: Each time that a partition was found: its place, and one of the `SOURCES`.
    finds: list[tuple[int, str]] = field(default_factory=list)
    mixtures: list[FitRecord] = field(default_factory=list)
    _places: dict[bytes, int] = field(default_factory=dict)

    @property
    def most(self) -> int:
        """The clusters of the finest partition."""
        return int(np.max(self.partitions)) + 1

    def add(self, labels: Ints, source: str) -> int:
        labels = numbered_as_met(labels)
        place = self._places.setdefault(labels.tobytes(), len(self.partitions))
        self.partitions += [labels] * (place == len(self.partitions))
        self.finds.append((place, source))
        return place

    def keeping(self, least: float, asked: Collection[int]) -> Pool:
        """The pool with every cluster below the `least` share dissolved. A count that was `asked`
        for and would be left with no partition keeps those that it has."""
        points = self.views["scaled"].points
        larger = [without_small_clusters(p, points, self.weights, least) for p in self.partitions]
        lost = {*asked} - {labels.max() + 1 for labels in larger}
        pool, places = replace(self, partitions=[], finds=[], _places={}), {}
        for place, source in self.finds:
            kept = self.partitions[place].max() + 1 in lost
            places[place] = pool.add((self.partitions if kept else larger)[place], source)
        pool.mixtures = [fit._replace(partition=places[fit.partition]) for fit in self.mixtures]
        return pool

    def add_mixtures(self, race: Race, view: str) -> None:
        for candidate in race.candidates.values():
            if not (fit := candidate.fit).collapsed:
                source = COLUMNS if view == COLUMNS else COMPONENTS
                place = self.add(race.fitter.labels(fit.model), source)
                criteria = fit.criterion("bic"), fit.criterion("icl")
                self.mixtures.append(FitRecord(view, candidate.count, *criteria, place))


def gather(trial: Trial) -> tuple[Pool, Race | None]:
    """The pool, and the race between mixtures of the columns, which a wide table goes without."""
    sample, columns, asked = (
        trial.sample,
        trial.likeliest_families,
        trial.prepared.spec.search.counts,
    )
    progress.report("Looking at the rows' neighbours")
    plain, chosen = trial.piles.for_views(sample.table, trial.plainest, columns)
    views = views_of(sample.table, plain, chosen)
    discrete = np.mean([is_discrete(sample.table, column) for column in chosen])
    threads = trial.threads
    found = thread_map(lambda view: Graph.of(view.points), [*views.values()], threads)
    graphs = dict(zip(views, found, strict=True))
    pool = Pool(
        sample.row_weights, sum(column.width for column in columns), float(discrete), views, graphs
    )
    pool.add(np.zeros(sample.n_rows, dtype=np.intp), GRAPH)
    main, most = main_view(views, trial.wide), max(2, sample.n_rows // _ROWS_A_CLUSTER)
    local = Graph.of(locally_white(views[main if trial.wide else "scaled"].points))
    trees = thread_map(Graph.tree, [*found, local], threads)
    pieces = 0 if asked else _pieces(local, trees[-1], min(most, MOST_CLUSTERS))
    top = min(asked[-1] + _SPARE, _USUAL_CUTS) if asked else max(_USUAL_CUTS, pieces + 1)
    counts = sorted({*range(2, min(top, most) + 1), *trial.counts} - {1})
    possible = [count for count in counts if count <= sample.n_rows]
    for count in possible:
        cuts = [cut(tree, count) for tree in trees]
        # A lone row has no valley or border that the evidence could judge.
        sound = [labels for labels in cuts if np.bincount(labels, pool.weights).min() > _LONE_ROW]
        needed = count in (asked or [2])
        for labels in cuts if needed and not sound else sound:
            pool.add(labels, GRAPH)
    tried = [count for count in (1, *counts) if count < _USUAL_CUTS // 2 or count in trial.counts]
    further = [] if asked else [c for c in counts if c > tried[-1] and c <= max(12, pieces + 1)]
    race = None
    if not trial.wide:
        race = _mixtures(trial.fitter(columns), sample, tried, further)
        pool.add_mixtures(race, COLUMNS)
    for name in (main, "angles") if trial.wide else sorted({"shares", "measured"} & views.keys()):
        points = views[name].points[:, : np.clip(most // 2, 4, _MOST_COMPONENTS)]
        rows = Observations(as_table(np.ascontiguousarray(points)), sample.weights)
        axes = [Gaussian.learn(rows.table, axis, rows.weights, "") for axis in rows.table.names]
        pool.add_mixtures(_mixtures(Fitter(trial.prepared, rows, axes), rows, tried, further), name)
    return pool, race


def _pieces(graph: Graph, tree: Floats, most: int) -> int:
    """The most clusters that cut hardly any link."""
    cuts = (cut(tree, count) for count in range(1, most + 1))
    return len([*takewhile(lambda c: (c[graph.neighbours] != c[:, None]).mean() < 0.01, cuts)])


def _mixtures(
    fitter: Fitter, rows: Observations, counts: Sequence[int], further: Sequence[int]
) -> Race:
    """The `further` counts are tried while the best fit uses nearly all its components."""
    possible = [c for c in counts if fitter.prepared.supports(c, fitter.columns, rows)]
    exploration = Exploration(race := Race(fitter, rows), possible)
    exploration.run()
    for count in further:
        if race.leader().count < count - 3 or not fitter.prepared.supports(
            count, fitter.columns, rows
        ):
            break
        exploration.extend(count)
    return race
