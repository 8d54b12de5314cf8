"""The distribution of some incomplete cells of one coordinate, under all the mixtures together."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.families.gaussian.normal import TruncatedNormal

#: The weightiest components of each stack, which stand for all in an interval.
_LEADING = 16


@dataclass(frozen=True)
class SideBySide:
    """Arrays of distributions, (cells, G) each, as one `Law`."""

    parts: list[TruncatedNormal]

    def __getitem__(self, index: Ints | tuple[Ints, Ints]) -> Self:
        return type(self)([part[index] for part in self.parts])

    def mean(self) -> Floats:
        return np.hstack([part.mean() for part in self.parts])

    def cdf(self, x: Floats) -> Floats:
        return np.hstack([part.cdf(x) for part in self.parts])

    def quantile(self, probability: Floats | float) -> Floats:
        return np.hstack([part.quantile(probability) for part in self.parts])


@dataclass(frozen=True)
class MixedLaw:
    """For each stack, its components' distributions and weights, (cells, G). The weights of all
    stacks together sum to 1."""

    parts: list[TruncatedNormal]
    weights: list[Floats]
    #: The range to which each component's mean is held.
    limits: tuple[float, float]

    def terms(self) -> list[Floats]:
        """What each component adds to the mean."""
        pairs = zip(self.parts, self.weights, strict=True)
        return [weights * part.mean().clip(*self.limits) for part, weights in pairs]

    def mean(self) -> Floats:
        return np.sum([terms.sum(axis=1) for terms in self.terms()], axis=0)

    def leading(self) -> tuple[SideBySide, Floats]:
        """A few components for each cell, and their weights."""
        rows, parts, kept = np.arange(len(self.weights[0]))[:, None], [], []
        for part, weights in zip(self.parts, self.weights, strict=True):
            if weights.shape[1] > _LEADING:
                top = np.argpartition(weights, -_LEADING, axis=1)[:, -_LEADING:]
                part, weights = part[rows, top], weights[rows, top]
            parts.append(part)
            kept.append(weights)
        posterior = np.hstack(kept)
        return SideBySide(parts), posterior / posterior.sum(axis=1, keepdims=True)

    def cdf(self, x: Floats) -> Floats:
        law, posterior = self.leading()
        return (law.cdf(x[:, None]) * posterior).sum(axis=1)

    def draw(self, rng: np.random.Generator) -> Floats:
        components, first = pick(np.hstack(self.weights), rng), 0
        values = np.empty(len(components))
        for part, weights in zip(self.parts, self.weights, strict=True):
            rows = np.flatnonzero((first <= components) & (components < first + weights.shape[1]))
            uniforms = rng.uniform(np.finfo(float).tiny, 1, len(rows))
            values[rows] = part[rows, components[rows] - first].quantile(uniforms)
            first += weights.shape[1]
        return values


def pick(probabilities: Floats, rng: np.random.Generator) -> Ints:
    """One column for each row, drawn by its probabilities."""
    cdf = probabilities.cumsum(axis=1)
    return (cdf < (1 - rng.random((len(cdf), 1))) * cdf[:, -1:]).sum(axis=1)
