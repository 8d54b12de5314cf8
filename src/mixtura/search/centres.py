"""Finding the centres of k-means, and the nearest one to each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.threads import thread_map
from mixtura.engine.algorithms import CAEM, EM, SEM, Budget, run
from mixtura.engine.data import Data
from mixtura.engine.lloyd import Centres, Cloud, lloyd, tile_nearest
from mixtura.engine.model import Model
from mixtura.engine.observations import DIGEST_ROWS, Observations, Source
from mixtura.engine.prediction import Reading
from mixtura.engine.sweep import Draw, Rule, Sweep
from mixtura.errors import InputError
from mixtura.families.base import Constraints
from mixtura.families.gaussian.block import GaussianTile, Normals
from mixtura.families.gaussian.diagonal import DiagonalBlock
from mixtura.families.numeric import representative
from mixtura.families.structure import EII
from mixtura.search.candidates import Candidate, Run
from mixtura.search.settings import Settings
from mixtura.search.starts import refined_centres
from mixtura.table import Numbers

_STARTS = 10
_THREADED_CELLS = 10_000


@dataclass(frozen=True)
class Stopping:
    """Besides unchanged labels: the centres' shift, over the mean variance, or the share by which
    the squared error falls."""

    max_iter: int = 300
    tol: float = 0.0
    inertia_tol: float = 0.0


@dataclass(frozen=True)
class _PointBlock(DiagonalBlock):
    """Encodes rows as points: in the structure's units, with intervals at their midpoints."""

    def encode(self, cells: Sequence[Numbers], width: int) -> GaussianTile:
        tile = super().encode([Numbers(representative(each)) for each in cells], width)
        if self.constraints.standardize:
            tile.values /= self.units[:, None]
        return tile


class _Wandering(SEM):
    """Stochastic EM as a search: it draws labels only, and ends at the best place that it saw."""

    classifies = True
    best: Model

    def rule(self) -> Rule:
        return Draw((*self.key, len(self.history)))

    def advance(self, model: Model, result: Sweep) -> Model:
        if self.history[-1] >= max(self.history):
            self.best = model
        return super().advance(model, result)

    def conclude(self, model: Model) -> Model:
        return self.best


_DRAWING: dict[str, type[EM]] = {"sem": _Wandering, "caem": CAEM}


class Solution(NamedTuple):
    result: Centres
    candidate: Candidate


class CentreSearch:
    """Works on points in the structure's units, which `block` turns back into the data's."""

    def __init__(
        self,
        source: Source,
        digest: Observations,
        block: DiagonalBlock,
        settings: Settings,
        stopping: Stopping,
    ) -> None:
        self.block, self.digest, self.settings, self.stopping = block, digest, settings, stopping
        self.points = source.encode(
            [_PointBlock(block.columns, block.constraints)], settings.threads
        )
        self.sampled = source.n_rows > DIGEST_ROWS
        self.shift = stopping.tol * float(
            np.mean([c.scale**2 for c in block.columns] / block.units**2)
        )
        scaled = (
            replace(c, centre=c.centre / unit, scale=c.scale / unit, floor=c.floor / unit**2)
            for c, unit in zip(block.columns, block.units, strict=True)
        )
        self.sphere = DiagonalBlock(tuple(scaled), Constraints(EII))

    @cached_property
    def cloud(self) -> Cloud:
        points = np.hstack([c.features(c.read(self.digest.table)[0]) for c in self.block.columns])
        return Cloud.of(points / self.block.units, self.digest.row_weights)

    def from_centres(self, given: Any) -> Solution:
        centres = np.array(given, dtype=float)
        count, d = self.settings.counts[0], len(self.block.columns)
        if centres.shape != (count, d) or self.settings.counts != (count,):
            raise InputError(f"init must hold {count} centres of {d} columns, not {centres.shape}.")
        if not np.isfinite(centres).all():
            raise InputError("The centres in init must be finite numbers.")
        return self._solution(self._descend(self.points, centres / self.block.units, 0), (1, 1))

    def from_starts(self, kind: str, count: int) -> Solution:
        """The best of several starts. On a large table they are compared on a sample."""
        cloud = self.cloud
        seedings: dict[str, Callable[[int, np.random.Generator], Floats]]
        seedings = {"random": cloud.random_rows, "refined": partial(refined_centres, cloud)}
        seeding = seedings.get(kind, cloud.spread_rows)

        def attempt(start: int) -> Centres:
            rng = np.random.default_rng((self.settings.seed, count, start))
            return self._descend(cloud.data, seeding(count, rng), start)

        n_starts = 1 if count == 1 else self.settings.n_init or _STARTS
        threads = self.settings.threads if cloud.points.size > _THREADED_CELLS else 1
        results = thread_map(attempt, range(n_starts), threads)
        best = min(results, key=lambda each: each.inertia)
        reached = sum(each.inertia <= best.inertia * (1 + 1e-9) for each in results)
        if self.sampled:
            best = self._lloyd(self.points, best.centres)
        return self._solution(best, (n_starts, reached))

    def _descend(self, data: Data, centres: Floats, start: int) -> Centres:
        """Any stochastic algorithm first; then the nearest centres, to the end."""
        if drawing := _DRAWING.get(self.settings.algorithms[0]):
            key = self.settings.seed, len(centres), start
            fit = run(self._model(lloyd(data, centres, 0)), data, [drawing], key=key)
            centres = fit.model.parameters[0].arrays()["means"]
        return self._lloyd(data, centres)

    def _lloyd(self, data: Data, centres: Floats) -> Centres:
        return lloyd(data, centres, self.stopping.max_iter, self.shift, self.stopping.inertia_tol)

    def _model(self, result: Centres) -> Model:
        count = len(result.centres)
        variance = max(result.inertia / result.seen.sum(), self.sphere.floors.max())
        normals = Normals(
            result.centres, np.full(result.centres.shape, variance), np.zeros(count, bool)
        )
        return replace(
            Model.initial([self.sphere], count, equal_proportions=True), parameters=(normals,)
        )

    def _solution(self, result: Centres, starts: tuple[int, int]) -> Solution:
        """The mixture that the centres stand for, in the data's units."""
        fit = run(self._model(result), self.points, ("cem",), Budget(max_iter=0))
        units, scaled = self.block.units, fit.model.parameters[0].arrays()
        normals = Normals(
            scaled["means"] * units, scaled["covariances"] * units**2, scaled["floored"]
        )
        jacobian = float(result.seen @ np.log(units))
        fit = replace(
            fit,
            model=replace(fit.model, blocks=(self.block,), parameters=(normals,)),
            log_likelihood=fit.log_likelihood - jacobian,
            classification_log_likelihood=fit.classification_log_likelihood - jacobian,
            converged=result.n_iter < self.stopping.max_iter,
            history=(fit.history[0] - jacobian,),
        )
        return Solution(result, Candidate(len(result.centres), "EII", [Run(fit, 0.0)], starts))


def _as_points(reading: Reading) -> tuple[Reading, Floats]:
    """A k-means model's reading, set to encode points, and its centres in the same units."""
    ((block, normals),) = reading.model.parts()
    points = _PointBlock(block.columns, block.constraints)
    return replace(
        reading, model=replace(reading.model, blocks=(points,))
    ), normals.means / points.units


def nearest_centres(reading: Reading) -> tuple[Ints, Floats]:
    """Each row's nearest centre, and its squared distance."""
    points, centres = _as_points(reading)
    labels, squares = zip(*points.map(partial(tile_nearest, centres)), strict=True)
    return np.concatenate(labels), np.concatenate(squares)


def squared_distances(reading: Reading) -> Floats:
    """From each row to each centre, (n, K)."""
    points, centres = _as_points(reading)
    return np.vstack(
        points.map(lambda tile: np.column_stack([tile_nearest(c[None], tile)[1] for c in centres]))
    )
