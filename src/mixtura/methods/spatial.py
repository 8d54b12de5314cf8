"""A mixture in which neighbouring rows tend to share a cluster.

A sample would lose the neighbours, so every run is on all rows, and there are fewer of them.
"""

import numpy as np

from mixtura.arrays import Floats
from mixtura.columns.preparation import Inputs
from mixtura.columns.roles import column_names
from mixtura.compute import progress
from mixtura.engine.algorithms import Budget
from mixtura.engine.neighbours import Graph, from_coordinates, neighbour_graph
from mixtura.engine.observations import Observations
from mixtura.errors import InputError
from mixtura.families.structure import EEE, EEI
from mixtura.search.fitter import Fitter, Start
from mixtura.search.race import Race
from mixtura.search.starts import Starts, soften
from mixtura.search.trial import PATIENCE, Trial
from mixtura.spec.spec import Spec
from mixtura.table import Table
from mixtura.table.spelling import plural

_STARTS = 3
#: Families are judged once, on a start of so many clusters, so that all counts share one measure.
_FINE = 5
_GLANCE, _SHORT, _MEDIUM = Budget(2, 1e-4), Budget(8, 1e-4), Budget(40, 1e-4)
#: Borders between clusters creep on long after the parameters have settled.
_LONG = Budget(200, 1e-5)


def graph_of(inputs: Inputs, spec: Spec) -> Graph | None:
    rows, given, coordinates = inputs.rows, inputs.neighbours, spec.columns.coordinates
    if given is None and coordinates is None:
        if spec.model.strength:
            raise InputError("A strength needs neighbours: give coordinates, edges or a grid.")
        return None
    if not isinstance(rows, Table):
        raise InputError("Spatial clustering needs the table in memory, not held by Dask.")
    if given is None:
        return Graph(from_coordinates(rows, column_names(rows, coordinates)))
    if coordinates is not None:
        raise InputError("Give neighbours in one way: by coordinates, edges or a grid.")
    return Graph(neighbour_graph(given, rows.n_rows))


def race_with_neighbours(trial: Trial, graph: Graph) -> Race:
    prepared, search, counts = trial.prepared, trial.search, trial.counts
    rows, init, pulls = prepared.kept.source, search.init, prepared.spec.model.strength != 0
    assert isinstance(rows, Observations)
    # Averaged over their neighbourhoods, the rows show groups that their noise hides.
    starts = Starts(rows, trial.plainest, graph.weights if pulls else None)

    def draw(count: int, index: int) -> Floats:
        if not isinstance(init, str):
            return soften(prepared.start_labels, count)
        rng = np.random.default_rng((search.seed, count, index))
        return starts.draw(init.replace("auto", "kmeans++"), prepared.prior(count).classes, rng)

    finest = draw(min(counts[-1], max(counts[0], _FINE)), 0)[:, trial.positions]
    race = Race(Fitter(prepared, rows, trial.families_given(finest), graph), rows)
    asked, usual = search.budget, _LONG if pulls else Budget()
    effort = Budget(
        usual.max_iter if asked.max_iter is None else asked.max_iter,
        usual.tol if asked.tol == Budget.tol else asked.tol,
    )
    if not isinstance(init, str):
        race.run_straight(counts[0], race.fitter, Start(prepared.start_labels), effort)
        return race
    for done, count in enumerate(counts):
        progress.report(f"Trying {plural(count, 'cluster')}", done / len(counts))
        n_starts = 1 if prepared.settles(count) else search.n_init or _STARTS
        _enter_count(race, count, [Start(draw(count, index)) for index in range(n_starts)])
        if done - counts.index(race.winner().count) >= PATIENCE:
            break
    race.finish(effort)
    return race


def _enter_count(race: Race, count: int, starts: list[Start]) -> None:
    """Find the best start under a plain structure, then the best structure from that start. Only
    that candidate stays in the race, since every run holds the memberships of all rows."""
    shapes = race.fitter.shapes(count)
    plain = (shape for structure in (EEE, EEI) for shape in shapes if shape.structure == structure)
    best = race.entry(count, next(plain, shapes[0]))
    race.launch({best: starts}, _SHORT)
    race.advance(best, 1, _MEDIUM)
    tally, guide = best.starts, race.fitter.posterior(best.fit.model)
    if len(shapes) > 1:
        best.runs = []
        for shape in shapes:
            race.launch({race.entry(count, shape): [guide]}, _GLANCE)
        best, *others = race.ranked("bic", count)
        for loser in others:
            del race.candidates[count, loser.shape]
        race.advance(best, 1, _SHORT)
    best.earlier_starts, best.runs = tally, best.runs[:1]
