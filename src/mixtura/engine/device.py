"""Rows held on a GPU, and the sweep there: for Gaussian and t components, on complete rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.compute.simd import padded
from mixtura.engine.data import LocalData
from mixtura.engine.model import Model
from mixtura.engine.prior import Prior
from mixtura.errors import InputError
from mixtura.families.base import Statistics
from mixtura.families.gaussian import tails
from mixtura.families.gaussian.correlated import CorrelatedBlock
from mixtura.families.gaussian.diagonal import DiagonalBlock
from mixtura.families.gaussian.normal import LOG_2PI
from mixtura.families.gaussian.products import PIECE, Array, Backend, Correlated, Independent
from mixtura.findings import Option

#: Numbers in the largest working array, 256 MB. A few such arrays exist at once.
_CHUNK = 2**25
_FORMS: dict[type, Any] = {DiagonalBlock: Independent, CorrelatedBlock: Correlated}


def cuda() -> Backend:
    option = Option("device", "cuda")
    try:
        import torch
    except ImportError:
        raise InputError(option, ' needs PyTorch. Install it with the extra "gpu".') from None
    if not torch.cuda.is_available():
        raise InputError(option, " needs a GPU, and PyTorch finds none. Leave the option out.")
    return Backend(torch, "cuda", lambda array: array.cpu().numpy())


@dataclass(frozen=True)
class DeviceData(LocalData):
    """The tiles stay on the host too, for the sweeps that the device does not cover."""

    backend: Backend

    def obstacle(self, model: Model) -> str | None:
        """What keeps the model's sweeps off the device, if anything."""
        if len(model.blocks) > 1 or not model.blocks[0].structured:
            return "columns that are not all in one Gaussian block"
        if type(model.blocks[0]) not in _FORMS:
            return "factor covariances"
        if not all(tile.parts[0].complete for tile in self.tiles):
            return "incomplete cells"
        plain = type(model.prior) is Prior and not (self.tiles[0].known or model.stacked)
        return None if plain else "known labels, neighbours or covariates"

    @cached_property
    def _rows(self) -> tuple[Array, Array, float]:
        """The values, (n, d), and weights, sent once; and what a change of scale adds to the
        log-likelihood. The padding repeats a row, with no weight."""
        xp, send = self.backend.xp, self.backend.send
        values = [send(tile.parts[0].values).mT[: tile.n_rows, :] for tile in self.tiles]
        weights = np.concatenate([tile.weights[: tile.n_rows] for tile in self.tiles])
        spare = padded(len(weights), PIECE) - len(weights)
        values.append(send(self.tiles[0].parts[0].values[:, :1].T.repeat(spare, axis=0)))
        scaled = (tile for tile in self.tiles if tile.parts[0].jacobian is not None)
        gain = sum(float(tile.weights @ tile.parts[0].jacobian) for tile in scaled)
        return xp.concat(values, axis=0), send(np.pad(weights, (0, spare))), gain

    def sweep(
        self, model: Model, learn: bool, labels: Ints | None = None
    ) -> tuple[Floats, list[Statistics], Floats]:
        """The sizes, statistics and likelihoods, under the posterior or else the whole table's
        `labels`. Nothing is fetched before the last chunk is queued."""
        (values, row_weights, gain), (xp, _, fetch) = self._rows, self.backend
        block: Any = model.blocks[0]
        form, d = _FORMS[type(block)](model.parameters[0], self.backend), values.shape[1]
        heights = np.log(model.prior.proportions) - (form.log_determinants + d * LOG_2PI) / 2
        heights += tails.peaks(freedom, d)[d] if (freedom := block.freedom) else 0
        heights, order = (
            self.backend.send(array[:, None]) for array in (heights[form.order], form.order)
        )
        given = None if labels is None else self._labels(labels)
        # PyTorch's `max` along an axis returns the places too.
        highest = getattr(xp, "amax", xp.max)
        length, totals = padded(_CHUNK // form.size, PIECE), None
        for first in range(0, values.shape[0], length):
            rows = slice(first, min(first + length, values.shape[0]))
            (distances, kept), weights = form.distances(values[rows, :]), row_weights[rows]
            falls = (freedom + d) * xp.log1p(distances / freedom) if freedom else distances
            scores = heights - falls / 2
            shares = xp.exp(scores - (best := highest(scores, axis=0)))
            masses = xp.sum(shares, axis=0)
            if given is None:
                responsibilities = shares * (weights / masses)
            else:
                responsibilities = xp.where(given[rows] == order, weights, 0 * weights)
            sums = [
                xp.stack([best + xp.log(masses), best]) @ weights,
                xp.sum(responsibilities, axis=1),
            ]
            if learn:
                pulls = (
                    responsibilities * ((freedom + d) / (freedom + distances))
                    if freedom
                    else responsibilities
                )
                sums += [xp.sum(pulls, axis=1), *form.moments(pulls, kept)]
            totals = [a + b for a, b in zip(totals, sums, strict=True)] if totals else sums
        likelihoods, sizes, *moments = map(fetch, totals or ())
        back, statistics = np.argsort(form.order), list[Statistics]()
        if learn:
            found = form.statistics(*moments, sizes if freedom else None)
            statistics = [(found, moments[0][back]) if freedom else (found,)]
        return sizes[back], statistics, likelihoods[:, None] + gain

    def _labels(self, labels: Ints) -> Array:
        held = np.concatenate([labels[tile.rows] for tile in self.tiles], dtype=np.intp)
        return self.backend.send(np.pad(held, (0, padded(len(held), PIECE) - len(held))))
