"""A valley within a cluster, which many rows may show where a sample of them did not."""

from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Bools, Floats
from mixtura.engine.cloud import Cloud

#: On the line from a cluster's centre at 0 to a group's at 1: where rows are counted, how widely.
_PLACES, _WINDOW = np.linspace(0.25, 1, 13), 0.125
#: A valley lies so many standard errors below its peak, which allows for the hundreds that are
#: tried. A group then needs some 25 rows.
_ERRORS = 4
#: The rows that learn a direction: at least, for each column, and at most.
_FEWEST_ROWS, _ROWS_A_COLUMN, _MOST_ROWS = 100, 4, 4000
#: Directions start towards so many pieces of all the rows, and of this share that lies farthest
#: out. They are then turned so many times.
_PIECES, _FAR, _TURNS = 6, 0.05, 5
#: A group lies so many standard deviations away, past a valley of at most this share of its peak.
#: A scale that is stretched around zero, as cytometers' are, makes valleys at about 4.
_DISTANCE, _FLOOR = 5, 0.5


class Valley(NamedTuple):
    place: float
    #: The rows around it, and around the group's peak.
    floor: int
    peak: int

    @classmethod
    def of(cls, places: Floats) -> Self:
        """The thinnest place between a cluster at 0 and a group at 1."""
        ordered = np.sort(places[places > _PLACES[0] - _WINDOW])
        counts = ordered.searchsorted(_PLACES + _WINDOW) - ordered.searchsorted(_PLACES - _WINDOW)
        lowest = counts.argmin()
        return cls(_PLACES[lowest], counts[lowest], counts[max(lowest, len(counts) - 3) :].max())

    def below(self, share: float) -> bool:
        """Whether it is surely there, and no higher than that share of the peak."""
        _, floor, peak = self
        return floor < share * peak and peak - floor > _ERRORS * np.sqrt(peak + floor)


def past_a_valley(points: Floats) -> Bools:
    """The smaller side of the clearest valley among the points, (n, d), if there is one.

    Up to half of them learn linear discriminants, and the valley must show among the others.
    """
    if len(points) < 2 * max(_FEWEST_ROWS, _ROWS_A_COLUMN * points.shape[1]):
        return np.zeros(len(points), dtype=bool)
    learners = slice(None, None, max(2, len(points) // _MOST_ROWS))
    learning = points[learners] - (origin := points[learners].mean(axis=0))
    n, inverse = len(learning), np.linalg.inv(learning.T @ learning + np.eye(len(origin)))
    squares = np.einsum("ij,ij->i", learning @ inverse, learning)
    far = squares >= np.quantile(squares, 1 - _FAR)
    members = np.vstack([_pieces(learning, among) for among in (np.ones(n, dtype=bool), far)])
    for _ in range(_TURNS):
        members ^= members.mean(axis=1, keepdims=True) > 0.5
        shares = members.mean(axis=1, keepdims=True).clip(1 / n)
        # The group's mean less the others', who lie at minus its share of that.
        gaps = members @ learning / (n * shares * (1 - shares))
        directions = gaps @ inverse
        directions /= (directions * gaps).sum(axis=1, keepdims=True) + 1e-300
        members = directions @ learning.T + shares > 0.5
    distances = 1 / (directions @ learning.T - members).std(axis=1)
    for j in np.argsort(-distances)[: (distances > _DISTANCE).sum()]:
        places = points @ directions[j] - origin @ directions[j] + shares[j]
        if (valley := Valley.of(np.delete(places, learners))).below(_FLOOR):
            return places > valley.place
    return np.zeros(len(points), dtype=bool)


def _pieces(points: Floats, among: Bools) -> Bools:
    """Some of the points, cut by k-means, (pieces, n)."""
    cloud = Cloud.of(points, among * 1.0)
    labels = cloud.group(cloud.spread_rows(_PIECES, np.random.default_rng(0)))[0]
    return among & (labels == np.arange(_PIECES)[:, None])
