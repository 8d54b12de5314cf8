"""The algebra of a subject's random level and slope in each of m columns (Laird and Ware, 1982).

A column's visits are rotated, so that the first two hold all that they say of the effects, and the
others only noise. With B the rotated level and time, and D the effects' covariance, those 2m values
have the covariance V = B D Bᵀ + σ² I. An absent effect has zeros in D, and an absent visit in B.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Floats


class Rotated(NamedTuple):
    """x and y stacked, of U subjects. The first axis is of one, or of the clusters."""

    leading: Floats  #: (·, m, 2, p + 1, U), the first two visits
    rest: Floats  #: (·, m, p + 1, p + 1, U), the products of the others

    @classmethod
    def of(cls, products: Floats) -> Self:
        """By two steps of Cholesky's factorisation, on the products of all visits."""
        leading, rest = [], products
        for a in range(2):
            pivots = rest[:, :, a, a]
            # Visits at one time leave only rounding error for the slope.
            pivots = np.where(pivots > 1e-10 * products[:, :, a, a], pivots, np.inf)
            leading.append(visit := rest[:, :, a] / np.sqrt(pivots)[:, :, None])
            rest = rest - visit[:, :, None] * visit[:, :, :, None]
        return cls(np.stack(leading, axis=2), rest)

    @property
    def products(self) -> Floats:
        return self.rest + np.einsum("gjapu,gjaqu->gjpqu", self.leading, self.leading)


class Solved(NamedTuple):
    #: Clusters that have the same V, as those of a run usually do; and for each such span V⁻¹.
    spans: list[slice]
    inverses: Floats  #: (spans, m, 2, m, 2, U)
    scaled_residuals: Floats  #: (K, m, 2, U), V⁻¹ times the leading residuals
    deviances: Floats  #: (K, U), their squared distance, plus ln |V|

    @classmethod
    def of(cls, rotated: Rotated, contrasts: Floats, noise: Floats, effects: Floats) -> Self:
        """`contrasts` is (K, m, p + 1), `noise` (K, m), and `effects` is D, (K, 2m, 2m)."""
        (count, m), loadings = noise.shape, rotated.leading[:, :, :, :2]
        changes = (noise[1:] != noise[:-1]).any(axis=1) | (effects[1:] != effects[:-1]).any((1, 2))
        firsts = np.flatnonzero(np.append(True, changes | (len(loadings) > 1)))
        half = np.einsum("rjcle,rlbeu->rjclbu", effects[firsts].reshape(-1, m, 2, m, 2), loadings)
        inverses = np.einsum("rjacu,rjclbu->rjalbu", loadings, half, order="C")
        flat, slots = inverses.reshape(len(firsts), 2 * m, 2 * m, -1), np.arange(2 * m)
        flat[:, slots, slots] += noise[firsts].repeat(2, axis=1)[..., None]
        log_determinants, edges = _invert(flat), np.append(firsts, count)
        residuals = (contrasts[:, :, None, None] @ rotated.leading).reshape(count, 2 * m, -1)
        spans, scaled_residuals = (
            [slice(*ends) for ends in pairwise(edges.tolist())],
            np.empty(residuals.shape),
        )
        for span, inverse in zip(spans, flat, strict=True):
            np.einsum("abu,kbu->kau", inverse, residuals[span], out=scaled_residuals[span])
        deviances = np.einsum("kau,kau->ku", scaled_residuals, residuals)
        deviances += log_determinants.repeat(np.diff(edges), axis=0)
        return cls(spans, inverses, scaled_residuals.reshape(count, m, 2, -1), deviances)

    def effects(self, rotated: Rotated, prior: Floats, j: int) -> tuple[Floats, Floats]:
        """Given the visits, column j's effects: their means, (2, K, U), and the entries 00, 01 and
        11 of their covariance, (3, K, U). `prior` is D."""
        (count, m), own = self.scaled_residuals.shape[:2], slice(2 * j, 2 * j + 2)
        lines = prior[:, own].reshape(count, 2, m, 2)
        gains = np.einsum("kale,klbeu->kalbu", lines, rotated.leading[:, :, :, :2])
        explained = np.concatenate(
            [
                np.einsum(
                    "kajcu,kbjcu->kabu",
                    gains[span],
                    np.einsum("jcleu,kbleu->kbjcu", inverse, gains[span]),
                )
                for span, inverse in zip(self.spans, self.inverses, strict=True)
            ]
        )
        covariance = (prior[:, own, own, None] - explained).reshape(count, 4, -1)
        return np.einsum("kalbu,klbu->aku", gains, self.scaled_residuals), covariance.swapaxes(
            0, 1
        )[[0, 1, 3]]

    def information(self, rotated: Rotated, weights: Floats) -> tuple[Floats, Floats]:
        """Summed over the subjects with `weights`, (K, U): xᵀ V⁻¹ x of the leading visits,
        (K, m, p, m, p), and each column's trace of V⁻¹, (K, m)."""
        (count, m), designs = self.scaled_residuals.shape[:2], rotated.leading[:, :, :, :-1]
        p = designs.shape[3]
        found, traces = np.empty((count, m, p, m * p)), np.empty((count, m))
        for r, (span, inverse) in enumerate(zip(self.spans, self.inverses, strict=True)):
            design = designs[r % len(designs)]
            solved = np.einsum("jalbu,lbqu->jalqu", inverse, design).reshape(m, 2, m * p, -1)
            found[span] = ((design * weights[span, None, None, None]) @ solved.mT).sum(axis=2)
            traces[span] = weights[span] @ np.einsum("jajau->uj", inverse)
        return found.reshape(count, m, p, m, p), traces


def _invert(matrices: Floats) -> Floats:
    """In place, by the sweep operator, for positive definite (R, q, q, U). Returns the
    log-determinants. Each step works on all subjects at once."""
    pivots = np.empty(matrices[:, 0].shape)
    for a in range(matrices.shape[1]):
        pivots[:, a] = matrices[:, a, a]
        line = matrices[:, a] / pivots[:, a, None]
        matrices -= matrices[:, a, :, None] * line[:, None]
        matrices[:, a] = matrices[:, :, a] = line
        matrices[:, a, a] = -1 / pivots[:, a]
    matrices *= -1
    return np.log(pivots).sum(axis=1)
