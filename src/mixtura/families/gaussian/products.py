"""The Gaussian blocks' densities and moments on complete rows, as matrix products in any library
that follows the array API. A GPU runs these, and the CPU its kernels."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.families.gaussian.block import Normals
from mixtura.families.gaussian.correlated import CorrelatedNormals

#: Rows come in multiples of this. Their products are summed in pieces of this length, since one
#: long product with a small result would keep few of a GPU's cores busy.
PIECE = 256
#: Squares are expanded about an origin at most so many standard deviations from each mean that
#: uses it. That loses four of sixteen digits.
_REACH = 100

#: An array of the backend's library.
Array = Any


class Backend(NamedTuple):
    xp: ModuleType
    device: Any
    fetch: Callable[[Array], Floats]

    def send(self, values: Any) -> Array:
        return self.xp.asarray(np.array(values, order="C"), device=self.device)


class Independent:
    """For variances. Components that lie near each other share an origin, and so their products."""

    def __init__(self, normals: Normals, backend: Backend) -> None:
        self.backend, means, variances = backend, normals.means, normals.covariances
        groups, left = list[Ints](), np.arange(len(means))
        while len(left):
            far = ((means[left] - means[left[0]]) ** 2 > _REACH**2 * variances[left]).any(axis=1)
            groups, left = [*groups, left[~far]], left[far]
        #: The components, in the order in which the arrays hold them.
        self.order = np.concatenate(groups)
        self.log_determinants = np.log(variances).sum(axis=1)
        #: Numbers that a row takes while it is worked on.
        self.size = len(means) + 2 * len(groups) * means.shape[1]
        offsets = [means[group] - means[group[0]] for group in groups]
        self._offsets, self._groups, first = np.vstack(offsets), [], 0
        for group, offset in zip(groups, offsets, strict=True):
            precisions = 1 / variances[group]
            constants = (offset**2 * precisions).sum(axis=1, keepdims=True)
            terms = means[group[0]], precisions, -2 * offset * precisions, constants
            self._groups.append(
                (slice(first, first := first + len(group)), *map(backend.send, terms))
            )

    def distances(self, rows: Array) -> tuple[Array, Any]:
        """The squared Mahalanobis distances of (n, d) rows, (K, n); and what `moments` needs."""
        parts, powers = [], []
        for _, origin, quadratic, linear, constants in self._groups:
            centred = rows - origin
            powers.append((centred, squares := centred * centred))
            parts.append(quadratic @ squares.mT + linear @ centred.mT + constants)
        return self.backend.xp.concat(parts, axis=0), powers

    def moments(self, weights: Array, powers: Any) -> list[Array]:
        """The first and second, about the origins."""
        spans = [group[0] for group in self._groups]
        return [
            self.backend.xp.concat(
                [weights[span, :] @ power for span, power in zip(spans, of_groups, strict=True)],
                axis=0,
            )
            for of_groups in zip(*powers, strict=True)
        ]

    def statistics(
        self, totals: Floats, first: Floats, second: Floats, sizes: Floats | None
    ) -> Floats:
        """As `DiagonalBlock.moments` gives them. Heavy tails need the `sizes` too."""
        offsets, ones = self._offsets, np.ones(first.shape)
        about_means = first - totals[:, None] * offsets
        sums = [totals[:, None] * ones, about_means, second - offsets * (first + about_means)]
        sums += [] if sizes is None else [sizes[:, None] * ones]
        return np.array(sums)[:, np.argsort(self.order)]


class Correlated:
    """For full matrices. The rows are centred on each component's own mean."""

    def __init__(self, normals: CorrelatedNormals, backend: Backend) -> None:
        (count, d), self.backend = normals.means.shape, backend
        whiteners, self.log_determinants = normals.whitening
        self.order, self.size = np.arange(count), count * d
        self._means = backend.send(normals.means[:, None])
        self._whiteners = backend.send(whiteners[:, :d, :d].mT)

    def distances(self, rows: Array) -> tuple[Array, Any]:
        white = (centred := rows - self._means) @ self._whiteners
        return self.backend.xp.sum(white * white, axis=2), centred

    def moments(self, weights: Array, centred: Array) -> list[Array]:
        xp, (count, _, d) = self.backend.xp, centred.shape
        weighted = centred * weights[:, :, None]
        left, right = (xp.reshape(part, (count, -1, PIECE, d)) for part in (weighted, centred))
        return [xp.sum(weighted, axis=1), xp.sum(left.mT @ right, axis=1)]

    def statistics(
        self, totals: Floats, first: Floats, second: Floats, sizes: Floats | None
    ) -> Floats:
        """As `CorrelatedNormals.moments` gives them."""
        scatter = (second + second.mT) / 2
        return np.block([[scatter, first[:, :, None]], [first[:, None], totals[:, None, None]]])
