"""Visits that lie far from what their subject's other visits predict, as a typing error does.

Subjects often differ by many times the noise, so such a value may be quite usual for its column.
One can still hold most of the noise's sum of squares, and hide every cluster. Visits are predicted
by one mixed model for all subjects, whose random effects also take up the clusters.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import bdtrc, ndtri

from mixtura.arrays import Bools, Floats, Ints
from mixtura.columns.outliers import MOST, SMALLEST_GROUP, end_of_tail, harmful
from mixtura.families.numeric import FEW_VALUES, LARGEST, recording_step
from mixtura.families.regression.started_log import start_for
from mixtura.families.regression.visits import Visits
from mixtura.table import Numbers
from mixtura.table.arranged import Arranged
from mixtura.table.partitions import sample_positions

#: No nearer visit is far. In standard deviations of its prediction: one normal visit in 5 × 10⁸.
_LEAST = 6
#: The common course has up to this degree, and a subject's own course up to that.
_DEGREE, _OWN_DEGREE = 5, 2
#: The fit's scaled times lie within ±1. Further out that course is no guide, and no visit is far.
_REACH = 1.1
#: A subject has slopes of its own on so many predictors.
_OWN_TERMS = 2
#: Subjects' effects are shrunk by no more than half a visit, or a rare cluster would be far.
_FIRST_RIDGE, _MOST_RIDGE = 0.01, 0.5
#: The model is fitted to about so many visits, in so many rounds, and needs so many.
_SAMPLED, _ROUNDS, _FEWEST = 10_000, 3, 30
#: So many visits are tested together, and stay in the cache.
_AT_ONCE = 20_000
#: The correlation of two visits' errors stays below this, over the subject's number of visits.
_COUPLING = 20
#: Far visits are counted in so many periods, and crowd into one by chance this rarely.
_PERIODS, _CHANCE = 6, 0.05
#: A code lies so many interquartile ranges from the nearest other value; and pairs of one subject's
#: visits have it less than so many times as often as by chance.
_DETACHED, _TOGETHER = 2, 1.5


class _Prediction(NamedTuple):
    #: (N,), of each visit from the subject's others, scaled to the variance of the noise.
    errors: Floats
    effects: Floats  #: (U, q)
    #: (U, q, q), the effects' covariances over the variance of the noise.
    spreads: Floats


def _predicted(own: Visits, ridges: Floats, kept: Bools) -> _Prediction:
    """`own` has the terms of the random effects, and the residuals from the common course."""
    terms, counted = own.design, own.design * kept
    spreads = np.linalg.inv(own.sums(counted[:, None] * terms).T + np.diag(ridges))
    effects = np.einsum("uab,bu->ua", spreads, own.sums(counted * own.responses))
    errors = own.responses - np.einsum("an,na->n", terms, effects.repeat(own.sizes, axis=0))
    leverages = np.einsum("an,nab,bn->n", terms, spreads.repeat(own.sizes, axis=0), terms)
    variances = np.where(kept, 1 - leverages, 1 + leverages)
    return _Prediction(errors / np.sqrt(variances.clip(1e-15)), effects, spreads)


def _without_the_worst(own: Visits, ridges: Floats, limit: float) -> tuple[Bools, _Prediction]:
    """The visits that are kept once each subject has lost its worst, one after another. Where that
    takes over a third of them, the subject is odd as a whole, and keeps all."""
    kept = np.ones(len(own.responses), dtype=bool)
    allowed, sizes = np.maximum(own.sizes // 3, 1) * (own.sizes > 1), own.sizes
    found, going = _predicted(own, ridges, kept), np.arange(len(sizes))
    while True:
        rows = own.rows_of(going)
        errors, part = np.abs(found.errors[rows]) * kept[rows], own._replace(sizes=sizes[going])
        worst = np.maximum.reduceat(errors, part.starts)
        cutoffs = np.maximum(worst * np.minimum(_COUPLING / part.sizes, 1), limit)
        kept[rows] &= errors < cutoffs.repeat(part.sizes)
        odd = (part.counts(~kept[rows]) > allowed[going]) & (worst >= limit)
        kept[own.rows_of(going[odd])] = True
        if not len(changed := going[worst >= limit]):
            return kept, found
        again = _predicted(own.of(changed), ridges, kept[rows := own.rows_of(changed)])
        found.errors[rows], found.effects[changed], found.spreads[changed] = again
        going = np.setdiff1d(changed, going[odd], assume_unique=True)


def _deviation(values: Floats, share: float) -> Floats:
    """The standard deviation that the least `share` of the sizes implies, along the first axis."""
    return np.quantile(np.abs(values), share, axis=0) / ndtri((1 + share) / 2)


@dataclass(frozen=True)
class VisitFence:
    """Its terms are those of `_visits`, of which the first have random effects."""

    #: The values are taken as ln(y + start), if there is one.
    start: float | None
    degree: int
    course: list[float]
    #: The variance of the noise over that of each random effect.
    ridges: list[float]
    noise: float
    #: In standard deviations of a prediction.
    limit: float
    #: A value that is far wherever it stands.
    code: float | None = None

    def __post_init__(self) -> None:
        sized = 0 <= self.degree <= _DEGREE and 0 < len(self.ridges) <= len(self.course)
        if not (sized and min(*self.ridges, self.noise, self.limit) > 0):
            raise ValueError("a test for far visits has impossible settings")

    @classmethod
    def around(cls, arranged: Arranged, cells: Numbers) -> Self | None:
        """From a column's cells in all rows. There is none if too few of them vary."""
        n_subjects = len(arranged.grouping.sizes)
        subjects = sample_positions(n_subjects, -(-_SAMPLED * n_subjects // len(cells)), 0)
        times = arranged.design[arranged.grouping.rows_of(subjects), 0]
        degree = int(np.clip(len(np.unique(times[~np.isnan(times)])) - 1, 0, _DEGREE))
        visits, rows = _visits(arranged, cells, degree, subjects)
        if (code := _scattered_code(visits)) is not None:
            visits, rows = _visits(arranged, cells.without(cells.values == code), degree, subjects)
        if (telling := _telling(visits)).sum() < max(_FEWEST, 3 * len(visits.design)):
            return None
        values, n_effects = visits.responses, _n_effects(arranged, degree)
        starts = [None, start_for(values)] if np.quantile(values, MOST) >= 0 else [None]
        blank = [0.0] * len(visits.design), [_FIRST_RIDGE] * n_effects, 1.0, _LEAST
        fences = [cls(start, degree, *blank)._fitted(visits, telling) for start in starts]
        fence = min(fences, key=lambda fence: fence.noise * fence._stretch(values[telling]))
        limit = fence._limit(visits, telling, arranged.design[rows, 0])
        return replace(fence, limit=limit, code=code)

    def _scaled(self, values: Floats) -> Floats:
        return values if self.start is None else np.log((values + self.start).clip(1 / LARGEST))

    def _stretch(self, values: Floats) -> float:
        """What a step on the scale is worth in the column's unit, as a geometric mean."""
        return 1.0 if self.start is None else float(np.exp(self._scaled(values.clip(0)).mean()))

    def _own(self, visits: Visits) -> Visits:
        residuals = self._scaled(visits.responses) - self.course @ visits.design
        return Visits(visits.sizes, visits.design[: len(self.ridges)], residuals)

    def _fitted(self, visits: Visits, telling: Bools) -> Self:
        """By generalised least squares without the far visits, and variances from quantiles."""
        values, fence = self._scaled(visits.responses), self
        low, high = np.quantile(values, [MOST, 1 - MOST])
        kept = (low <= values) & (values <= high)
        floor = recording_step(visits.responses) / self._stretch(visits.responses[telling])
        for _ in range(_ROUNDS):
            ridges, both = np.array(fence.ridges), np.vstack([visits.design, values]) * kept
            own = visits.sums(both[: len(ridges), None] * both).transpose(2, 0, 1)
            explained = own.mT @ np.linalg.solve(own[..., : len(ridges)] + np.diag(ridges), own)
            products = both @ both.T - explained.sum(axis=0)
            course = np.linalg.lstsq(products[:-1, :-1], products[:-1, -1])[0]
            residuals = (fence := replace(fence, course=course.tolist()))._own(visits)
            # A far visit spoils the predictions of its subject's others, so the median goes first.
            rough = float(_deviation(_predicted(residuals, ridges, kept).errors[telling], 0.5))
            kept, found = _without_the_worst(residuals, ridges, _LEAST * max(rough, floor))
            noise = max(float(_deviation(found.errors[telling], 1 - 2 * MOST)), floor)
            ratios = (_deviation(found.effects, 1 - 2 * MOST) / noise) ** 2
            ratios += np.diagonal(found.spreads.mean(axis=0))
            ridges = (1 / ratios).clip(1e-10, _MOST_RIDGE)
            fence = replace(fence, ridges=ridges.tolist(), noise=noise)
        return fence

    def _errors(self, visits: Visits) -> tuple[Floats, Bools]:
        """In standard deviations; and which visits are far. A noisy subject sets its own scale."""
        own = self._own(visits)
        kept, found = _without_the_worst(own, np.array(self.ridges), self.limit * self.noise)
        errors = found.errors / self.noise
        # A subject with few visits is taken to be like the others.
        variances = (own.sums(np.where(kept, errors, 0) ** 2) + 2) / (own.counts(kept) + 2)
        errors /= np.sqrt(variances.clip(1)).repeat(own.sizes)
        return errors, ~kept & (np.abs(errors) > self.limit)

    def _limit(self, visits: Visits, telling: Bools, times: Floats) -> float:
        errors, far = self._errors(visits)
        sizes = np.abs(errors)
        limit = end_of_tail(np.unique(sizes[telling | far]), _LEAST)
        spared = (telling | far) & (sizes < limit)
        if far.mean() <= 2 * MOST and harmful(sizes[spared] ** 2, far[spared]):
            limit = _LEAST
        # Subjects who all rise or fall at one time are a cluster.
        edges = np.quantile(times, np.arange(1, _PERIODS) / _PERIODS, method="lower")
        periods = edges.searchsorted(times)
        for side in (errors > 0, errors < 0):
            while (crowd := _crowd(periods, far & side & (sizes > limit))).any():
                limit = 2 * float(np.median(sizes[crowd]))
        return min(limit, LARGEST)

    def __call__(self, arranged: Arranged, cells: Numbers) -> Bools:
        """The far ones among all rows."""
        far = cells.values == (np.nan if self.code is None else self.code)
        cells, everyone = cells.without(far), np.arange(len(arranged.grouping.sizes))
        for subjects in np.array_split(everyone, 1 + len(cells) // _AT_ONCE):
            visits, rows = _visits(arranged, cells, self.degree, subjects)
            if len(rows):
                far[rows] = self._errors(visits)[1]
        return far


def _n_effects(arranged: Arranged, degree: int) -> int:
    return 1 + min(degree, _OWN_DEGREE) + min(len(arranged.terms) - arranged.n_shared, _OWN_TERMS)


def _visits(arranged: Arranged, cells: Numbers, degree: int, subjects: Ints) -> tuple[Visits, Ints]:
    """The subjects' exact visits, and their rows. Subjects without any are left out."""
    rows = arranged.grouping.rows_of(subjects)
    design, values = arranged.design[rows], cells.values[rows]
    usable = (np.abs(values) < LARGEST) & np.isfinite(design.sum(axis=1))
    usable &= np.abs(design[:, 0]) <= _REACH
    rows, design = rows[usable], design[usable]
    powers = legvander(design[:, 0], degree).T
    sizes = np.bincount(np.arange(len(subjects)).repeat(arranged.grouping.sizes[subjects])[usable])
    terms = np.vstack([powers[: 1 + _OWN_DEGREE], design[:, 1:].T, powers[1 + _OWN_DEGREE :]])
    return Visits(sizes[sizes > 0], terms, values[usable]), rows


def _scattered_code(visits: Visits) -> float | None:
    """A common value, such as 0 for a weight that was not taken, that lies far from all others and
    falls on the subjects by chance. Where it follows the subjects, it may tell them apart."""
    distinct, counts = np.unique(visits.responses, return_counts=True)
    if len(distinct) <= FEW_VALUES:
        return None
    end = 0 if counts[0] > counts[-1] else -1
    marked = visits.responses == (code := float(distinct[end]))
    others, share = visits.responses[~marked], marked.mean()
    detached = np.abs(others - code).min() > _DETACHED * np.ptp(np.quantile(others, [0.25, 0.75]))
    pairs, by_chance = (n @ (n - 1) for n in (visits.counts(marked), visits.sizes))
    scattered = pairs < _TOGETHER * share**2 * by_chance
    return code if MOST < share < 0.5 and detached and scattered else None


def _telling(visits: Visits) -> Bools:
    """The visits that show the noise: not those of a subject who never changes, nor those on a
    value that a fifth of all have, such as zero."""
    if not len(values := visits.responses):
        return np.zeros(0, dtype=bool)
    changes = visits.counts(values != values[visits.starts].repeat(visits.sizes)) > 0
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    on_a_mass = (which == counts.argmax()) & (counts.max() > 0.2 * len(values))
    return changes.repeat(visits.sizes) & ~on_a_mass


def _crowd(periods: Ints, far: Bools) -> Bools:
    """The far visits of a period that has more of them than chance would give it."""
    shares = np.bincount(periods) / len(periods)
    counts = np.bincount(periods[far], minlength=len(shares))
    chances = np.where(counts >= SMALLEST_GROUP, bdtrc(counts - 1, far.sum(), shares), 1)
    return far & (periods == chances.argmin()) & (chances.min() * len(shares) < _CHANCE)
