"""Holes among the points of a view, filled by draws. Cells that were filled alike would pass for a
group, and cells drawn from one cloud would fill the valleys between groups."""

from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.search.graph import nearest_where_seen

#: Steps towards the values that the components expect in the holes.
_STEPS = 8
#: A donor's own cell may be an earlier draw. With 40% missing, 3% of the first draws outlast these.
_ROUNDS = 4
#: A donor is one of so many nearest rows. With fewer, rows become copies of each other.
_DONORS = 10


class Components(NamedTuple):
    axes: Floats  #: (d, m)
    #: The share of each component's variance that is not taken for noise, (m,).
    trusted: Floats

    @classmethod
    def of(cls, values: Floats, axes: Floats) -> Self:
        variances = (values @ axes).var(axis=0)
        return cls(axes, variances / (variances + values.var(axis=0).mean() / 2 + 1e-300))

    def expected(self, values: Floats, holes: Bools) -> Floats:
        """For every cell of the centred values, (n, d), from those that are not holes."""
        fitted = np.zeros(values.shape)
        for _ in range(_STEPS):
            fitted = (np.where(holes, fitted, values) @ self.axes * self.trusted) @ self.axes.T
        return fitted


def from_one_cloud(
    values: Floats, holes: Bools, components: Components, rng: np.random.Generator
) -> Floats:
    """With each hole drawn around what the components expect."""
    fitted = components.expected(values, holes)
    spreads = np.sqrt((values**2 - fitted**2).mean(axis=0, where=~holes).clip(0))
    return np.where(holes, fitted + np.nan_to_num(spreads) * rng.normal(size=holes.shape), values)


def from_donors(
    values: Floats, holes: Bools, components: Components, rng: np.random.Generator
) -> Floats:
    """With the holes filled again, from a row that is near in the other cells: a hot deck (Andridge
    and Little, 2010). The components allow for the difference between the two rows."""
    rows = np.arange(len(values))
    for _ in range(_ROUNDS):
        nearest = nearest_where_seen(values, ~holes, _DONORS)
        donors = values[nearest[rows, rng.integers(nearest.shape[1], size=len(rows))]]
        values = np.where(holes, donors + components.expected(values - donors, holes), values)
    return values
