"""Finding the centres of k-means."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from mixtura.arrays import Floats
from mixtura.columns.preparation import Preparation
from mixtura.compute.threads import thread_map
from mixtura.engine.algorithms import CAEM, EM, SEM, Budget, run
from mixtura.engine.cloud import Cloud
from mixtura.engine.data import Data
from mixtura.engine.lloyd import Centres, lloyd
from mixtura.engine.model import Model
from mixtura.engine.observations import DIGEST_ROWS
from mixtura.engine.points import PointBlock
from mixtura.engine.prior import Prior
from mixtura.engine.sweep import Draw, Rule, Sweep
from mixtura.errors import InputError
from mixtura.families.base import Constraints
from mixtura.families.gaussian.block import Normals
from mixtura.families.gaussian.diagonal import DiagonalBlock
from mixtura.families.structure import EII
from mixtura.findings import Option
from mixtura.search.candidates import Candidate
from mixtura.search.shapes import Shape
from mixtura.search.starts import refined_centres

_STARTS = 10
_THREADED_CELLS = 10_000


class _Wandering(SEM):
    """Stochastic EM as a search: it draws labels only, and ends at the best place that it saw."""

    classifies = True
    best: Model
    highest = -np.inf

    def rule(self, n_iter: int) -> Rule:
        return Draw((*self.key, n_iter))

    def advance(self, model: Model, result: Sweep, n_iter: int) -> Model:
        if (objective := result.likelihoods[1].item()) >= self.highest:
            self.best, self.highest = model, objective
        return super().advance(model, result, n_iter)

    def conclude(self, model: Model) -> Model:
        return self.best


_DRAWING: dict[str, type[EM]] = {"sem": _Wandering, "caem": CAEM}


class CentreSearch:
    """Works on points in the structure's units, which `block` turns back into the data's."""

    def __init__(self, prepared: Preparation, block: DiagonalBlock) -> None:
        self.prepared, self.block, self.search = prepared, block, prepared.spec.search
        encoder = PointBlock(block.columns, block.constraints)
        self.points = prepared.kept.source.encode([encoder], prepared.spec.threads)
        scaled = tuple(
            replace(c, centre=c.centre / unit, scale=c.scale / unit, floor=c.floor / unit**2)
            if unit != 1
            else c
            for c, unit in zip(block.columns, block.units.tolist(), strict=True)
        )
        self.sphere = DiagonalBlock(scaled, Constraints(EII))
        self.max_iter = self.search.budget.max_iter or 0
        #: The centres' squared shift at which a run stops.
        self.shift = self.search.budget.tol * float(np.mean([c.scale**2 for c in scaled]))

    @cached_property
    def cloud(self) -> Cloud:
        digest = self.prepared.kept.digest
        points = np.hstack([c.features(c.read(digest.table)[0]) for c in self.block.columns])
        return Cloud.of(points / self.block.units, digest.row_weights)

    def solve(self, count: int) -> tuple[Candidate, Centres]:
        """From the given centres, or the best of several starts, compared on a sample."""
        init, d = self.search.init, len(self.block.columns)
        if not isinstance(init, str):
            if init.shape != (count, d) or not np.isfinite(centres := init.astype(float)).all():
                text = (
                    f" must hold {count} centres of {d} finite numbers, and has shape {init.shape}."
                )
                raise InputError(Option("init"), text)
            return self._solution(self._descend(self.points, centres / self.block.units, 0), (1, 1))
        cloud = self.cloud
        seedings: dict[str, Callable[[int, np.random.Generator], Floats]]
        seedings = {"random": cloud.random_rows, "refined": partial(refined_centres, cloud)}
        seeding = seedings.get(init, cloud.spread_rows)

        def attempt(start: int) -> Centres:
            rng = np.random.default_rng((self.search.seed, count, start))
            return self._descend(cloud.data, seeding(count, rng), start)

        n_starts = 1 if count == 1 else self.search.n_init or _STARTS
        threads = self.prepared.spec.threads if cloud.points.size > _THREADED_CELLS else 1
        results = thread_map(attempt, range(n_starts), threads)
        best = min(results, key=lambda result: result.inertia)
        reached = sum(result.inertia <= best.inertia * (1 + 1e-9) for result in results)
        if self.prepared.kept.source.n_rows > DIGEST_ROWS:
            best = self._lloyd(self.points, best.centres)
        return self._solution(best, (n_starts, reached))

    def _descend(self, data: Data, centres: Floats, start: int) -> Centres:
        """Any stochastic algorithm first; then the nearest centres, to the end."""
        if drawing := _DRAWING.get(self.search.algorithms[0]):
            key = self.search.seed, len(centres), start
            fit = run(self._model(lloyd(data, centres, 0)), data, [drawing], key=key)
            centres = fit.model.parameters[0].arrays()["means"]
        return self._lloyd(data, centres)

    def _lloyd(self, data: Data, centres: Floats) -> Centres:
        return lloyd(data, centres, self.max_iter, self.shift, self.search.inertia_tol)

    def _model(self, result: Centres) -> Model:
        centres, count = result.centres, len(result.centres)
        variance = max(result.inertia / result.seen.sum(), self.sphere.floors.max())
        normals = Normals(centres, np.full(centres.shape, variance), np.zeros(count, bool))
        return Model((self.sphere,), (normals,), Prior.even(count, equal=True), np.arange(count))

    def _solution(self, result: Centres, starts: tuple[int, int]) -> tuple[Candidate, Centres]:
        """The mixture that the centres stand for, in the data's units."""
        fit = run(self._model(result), self.points, ("cem",), Budget(max_iter=0))
        units, (means, variances, floored) = (
            self.block.units,
            fit.model.parameters[0].arrays().values(),
        )
        normals, jacobian = (
            Normals(means * units, variances * units**2, floored),
            float(result.seen @ np.log(units)),
        )
        fit = replace(
            fit,
            model=replace(fit.model, blocks=(self.block,), parameters=(normals,)),
            log_likelihood=fit.log_likelihood - jacobian,
            classification_log_likelihood=fit.classification_log_likelihood - jacobian,
            converged=result.n_iter < self.max_iter,
            history=(fit.history[0] - jacobian,),
            tolerance=0.0,
        )
        return Candidate(len(means), Shape(EII), [fit], starts), result
