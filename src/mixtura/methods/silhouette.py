"""Partitions of measured rows, with the number of clusters chosen by silhouette."""

from itertools import pairwise

from mixtura.arrays import Ints
from mixtura.columns.distances import Measured
from mixtura.compute import progress
from mixtura.distance.quality import SAMPLE_SIZE, silhouettes
from mixtura.errors import InputError
from mixtura.findings import Finding
from mixtura.result.partition import Partition

_USUAL_COUNTS = range(2, 11)
# Below this, Kaufman and Rousseeuw read a silhouette as no substantial structure.
_WEAK = 0.25
# With categories, the silhouette creeps up until each combination of levels is a cluster. So the
# first count is taken that has `_NEARLY` the best score, if one more cluster adds under `_STEP`.
_NEARLY, _STEP = 0.8, 0.02


def possible_counts(asked: tuple[int, ...] | None, n_rows: int) -> list[int]:
    if asked and asked[0] > n_rows:
        raise InputError(
            f"There are too few rows (n_samples={n_rows}) for {asked[0]:,} clusters. Ask for fewer."
        )
    return [k for k in asked or _USUAL_COUNTS if k <= n_rows] or [1]


def choose(measured: Measured, candidates: dict[int, Ints], notices: list[Finding]) -> Partition:
    """Pick one of the `candidates`, which are the rows' labels for each number of clusters."""
    notices = measured.notices + notices
    if len(candidates) == 1:
        return Partition(measured, candidates[min(candidates)], {}, notices)
    progress.report("Choosing the number of clusters")
    scores = silhouettes(measured.space, candidates)
    best = max(scores, key=scores.__getitem__)
    if measured.metric and measured.metric.levels:
        level = (k for k, after in pairwise(scores) if scores[after] - scores[k] < _STEP)
        best = next((k for k in level if k < best and scores[k] >= _NEARLY * scores[best]), best)
    if scores[best] < _WEAK:
        text = f"The best silhouette is {scores[best]:.2f}: any groups are weak or overlap."
        notices.append(Finding.of("weak", text))
    if best == max(scores) >= _USUAL_COUNTS[-1]:
        text = f"The best count, {best}, is the largest tried. A larger one may be better."
        notices.append(Finding.of("at_the_edge", text))
    if len(measured.space) > SAMPLE_SIZE:
        text = f"Silhouettes are those of a sample of {SAMPLE_SIZE:,} rows."
        notices.append(Finding.of("sampled", text))
    return Partition(measured, candidates[best], scores, notices)
