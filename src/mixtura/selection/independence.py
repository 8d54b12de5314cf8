"""Whether categorical columns have anything to do with each other.

A mixture of them can differ from one cluster only by relating them. Yet unrelated levels, above all
rare ones, make lumps and gaps that pass for groups among the rows' neighbours.
"""

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.families.base import known_means
from mixtura.families.categorical import Categorical
from mixtura.search.trial import Trial

#: Groups that so many rows do not show here could not be found in the search's sample either.
_ROWS = 5000
#: More indicators than these would take longer than the search.
_MOST_INDICATORS = 1000
#: The strongest relation must exceed that of so many permuted tables by so many of their standard
#: deviations. So few permutations give only a rough spread, hence the wide margin.
_PERMUTATIONS, _DEVIATIONS = 10, 4
#: At this multiple of a permuted table's, no further permutation is needed.
_PLAINLY = 2


def unrelated_levels(trial: Trial) -> bool:
    """Whether all columns are categorical, and no more related than with their cells permuted."""
    columns = trial.plainest
    if any(type(column) is not Categorical for column in columns):
        return False
    if (rows := trial.prepared.kept.sample(_ROWS)).weights is not None:
        return False
    parts = [column.features(column.read(rows.table)[0]) for column in columns]
    owners = np.arange(len(parts)).repeat([part.shape[1] for part in parts])
    if len(owners) > _MOST_INDICATORS:
        return False
    rng, by_chance = np.random.default_rng(0), []
    observed = _strongest_relation(np.hstack(parts), owners)
    for _ in range(_PERMUTATIONS):
        by_chance.append(_strongest_relation(np.hstack([*map(rng.permutation, parts)]), owners))
        if observed > _PLAINLY * max(by_chance):
            return False
    return bool(observed <= np.mean(by_chance) + _DEVIATIONS * np.std(by_chance, ddof=1))


def _strongest_relation(indicators: Floats, owners: Ints) -> float:
    """The leading eigenvalue of the correlations between indicators, (n, d), of different columns.
    Rare levels count for less, since a few rows decide their correlations."""
    centred = np.nan_to_num(indicators - known_means(indicators, 0))
    squares = (centred**2).sum(axis=0)
    centred /= np.sqrt(squares + squares.mean() + 1e-300)
    return float(np.linalg.eigvalsh(centred.T @ centred * (owners[:, None] != owners))[-1])
