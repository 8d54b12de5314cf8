"""Whether new rows still resemble those of the fit.

They are set against the fit's own rows, not its model, which no real table follows exactly. Each
comparison is a test of two samples, and all together have the level `_ALARM` (Bonferroni).
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc, gammaln

from mixtura.arrays import Floats
from mixtura.engine.prediction import Reading
from mixtura.errors import InputError
from mixtura.result.fitted import Result
from mixtura.result.reference import REFERENCE_ROWS, Reference, Spread
from mixtura.table import Table
from mixtura.table.partitions import sample_positions
from mixtura.table.spelling import listed, quoted

_ALARM = 0.02
#: With many rows any difference is significant. One must also move this share of them.
_SLIGHT = 0.02
#: Bins are joined until the smaller sample is expected to have so many rows in each.
_EXPECTED = 5


@dataclass(frozen=True)
class Change:
    moved: bool
    p_value: float
    #: The share of the rows that would have to change for the two to agree.
    distance: float
    before: Any
    now: Any


@dataclass(frozen=True)
class Drift:
    """True if anything moved. Print it for the findings in words.

    Attributes
    ----------
    drifted : bool
    clusters, outliers : Change
        Of the clusters' shares, and of the share of rows that fit no cluster.
    columns : {column: Change}
        Those that moved, most first. For numbers, `before` and `now` are means.
    """

    clusters: Change
    outliers: Change
    columns: dict[str, Change]
    sentences: list[str]

    @property
    def drifted(self) -> bool:
        return self.clusters.moved or self.outliers.moved or bool(self.columns)

    def __bool__(self) -> bool:
        return self.drifted

    def __repr__(self) -> str:
        return "\n".join(self.sentences) or "The rows resemble those of the fit."

    def record(self) -> dict[str, Any]:
        changes = {name: value for name, value in asdict(self).items() if name != "sentences"}
        return {"drifted": self.drifted} | changes


def drift(fitted: Result, reading: Reading) -> Drift:
    if (before := fitted.reference) is None:
        raise InputError("This model was saved without the spread of its rows. Fit it again.")
    if reading.table.n_rows > REFERENCE_ROWS:
        rows = sample_positions(reading.table.n_rows, REFERENCE_ROWS, 0)
        reading = Reading.of(reading.model, reading.table.take(rows), reading.threads)
    now = Reference.of(reading, fitted.outliers(reading), None, before)
    level = _ALARM / (2 + len(before.columns))

    def change(old: list[float], new: list[float], shown: Any = None) -> Change:
        p, distance = _p_value(old, new), float(np.abs(_shares(old) - _shares(new)).sum() / 2)
        shown = shown or (_shares(old).tolist(), _shares(new).tolist())
        return Change(p < level and distance >= _SLIGHT, p, distance, *shown)

    clusters = change(before.sizes, now.sizes)
    rates = float(_shares(before.outliers)[1]), float(_shares(now.outliers)[1])
    outliers = change(before.outliers, now.outliers, rates)
    # However few they are, rows that mostly fit no cluster are unlike those of the fit.
    outliers = replace(outliers, moved=outliers.moved or rates[1] > 0.5 > rates[0])
    changes = {
        name: change(old.counts, now.columns[name].counts, (old.mean, now.columns[name].mean))
        for name, old in before.columns.items()
    }
    moved = [name for name in changes if changes[name].moved]
    moved.sort(key=lambda name: -changes[name].distance)
    sentences = []
    if clusters.moved:
        k = int(np.abs(np.subtract(clusters.now, clusters.before)).argmax())
        sentences.append(
            f"The clusters' shares moved: cluster {fitted.cluster_names[k]} has "
            f"{clusters.now[k]:.0%} of the rows, and had {clusters.before[k]:.0%}."
        )
    if outliers.moved:
        sentences.append(f"{rates[1]:.1%} of the rows fit no cluster, and {rates[0]:.1%} did.")
    if moved:
        words = (_in_words(reading.table, n, before.columns[n], now.columns[n]) for n in moved)
        sentences.append(f"Columns moved: {listed(words)}.")
    return Drift(clusters, outliers, {name: changes[name] for name in moved}, sentences)


def _shares(counts: list[float]) -> Floats:
    return np.array(counts) / max(sum(counts), 1e-300)


def _in_words(table: Table, name: str, old: Spread, new: Spread) -> str:
    was, now = _shares(old.counts)[-1], _shares(new.counts)[-1]
    if abs(now - was) > 2 * _SLIGHT:
        return f"{quoted(name)} ({now:.0%} missing or unknown, from {was:.0%})"
    if old.mean is None or new.mean is None:
        return quoted(name)
    return f"{quoted(name)} (mean {table.show(name, new.mean)}, from {table.show(name, old.mean)})"


def _p_value(old: list[float], new: list[float]) -> float:
    """Pearson's test finds a broad shift, and Fisher's a few rows where there were hardly any."""
    counts = np.array([old, new])
    if not counts.sum(axis=1).all():
        return 1.0
    counts = counts[:, counts.any(axis=0)]
    exact = min(_excess(pair, counts.sum(axis=1)) for pair in counts.T)
    return min(1.0, 2 * _pearson(counts), 2 * counts.shape[1] * exact)


def _pearson(counts: Floats) -> float:
    sizes = counts.sum(axis=1)
    # The bins keep their order, so that those of numbers are joined to their neighbours.
    least, bins = _EXPECTED * sizes.sum() / sizes.min(), [np.zeros(2)]
    for pair in counts.T:
        bins += [pair] if bins[-1].sum() >= least else [bins.pop() + pair]
    if len(bins) > 1 and bins[-1].sum() < least:
        bins.append(bins.pop() + bins.pop())
    observed = np.array(bins).T
    expected = np.outer(sizes, observed.sum(axis=0)) / sizes.sum()
    statistic = ((observed - expected) ** 2 / expected).sum()
    return float(chdtrc(len(bins) - 1, statistic)) if len(bins) > 1 else 1.0


def _excess(pair: Floats, sizes: Floats) -> float:
    """Fisher's chance of so many new rows in a bin, or more. Both arrays are (old, new)."""

    def log_choose(n: Any, k: Any) -> Any:
        return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

    inside, total, drawn = pair.sum(), sizes.sum(), sizes[1]
    new = np.arange(pair[1], min(inside, drawn) + 1e-9)
    ways = log_choose(inside, new) + log_choose(total - inside, drawn - new)
    return float(np.exp(ways - log_choose(total, drawn)).sum())
