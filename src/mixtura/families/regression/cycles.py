"""The periods of cycles in subjects' courses, such as the seasons or the week.

They are found in the mean of the subjects' own periodograms, so cycles that would cancel in the
course of all subjects still show.
"""

import numpy as np

from mixtura.arrays import Floats
from mixtura.families.regression.visits import Visits

#: A cycle must be completed so many times while a subject is followed.
_FEWEST_TURNS = 2
#: Cycles are sought only if this share of the subjects has so many visits.
_FOLLOWED, _FEWEST_VISITS = 0.3, 10
#: The periodograms are of about so many visits, and reach so many turns.
_SAMPLED, _MOST_TURNS = 5000, 250
#: Frequencies for each turn; and the cycles that are kept, enough for the shape of a week.
_FINENESS, _MOST_CYCLES = 6, 3
#: A peak stands so many times above the power at a turn more or fewer. Serial noise and personal
#: bends reach about two. Among few subjects, chance adds the second number over their count.
_PROMINENCE, _BY_CHANCE = 3, 40
#: Lesser peaks with a smaller share of the greatest one's power may be its side lobes.
_SIDE_LOBES = 0.08
#: A year in days, weeks and months, and a week and a day in hours.
_USUAL = 365.25, 52.0, 12.0, 168.0, 24.0


def periods_of(visits: Visits) -> tuple[float, ...]:
    """In the unit of the times, which are the one row of the design."""
    followed = np.flatnonzero(visits.sizes >= _FEWEST_VISITS)
    if len(followed) <= _FOLLOWED * np.count_nonzero(visits.sizes):
        return ()
    every = min(visits.sizes[followed].sum() // _SAMPLED, len(followed) // _BY_CHANCE)
    visits = visits.of(followed[:: max(every, 1)])
    times, starts = visits.design[0], visits.starts
    steps = visits.sizes - 1
    spans = np.maximum.reduceat(times, starts) - np.minimum.reduceat(times, starts)
    if not (span := float(np.median(spans * visits.sizes / steps))) > 0:
        return ()
    most = min(int(np.median(visits.sizes)) // 2, _MOST_TURNS)
    turns = np.arange(_FINENESS * (most + 1) + 1) / _FINENESS
    power = _power(visits, turns / span)
    places = np.arange(_FINENESS * _FEWEST_TURNS - 1, _FINENESS * most - 1)
    heights, flanks = power[places], np.fmax(power[places - _FINENESS], power[places + _FINENESS])
    peaks = (heights > power[places - 1]) & (heights >= power[places + 1])
    peaks &= heights > (_PROMINENCE + _BY_CHANCE / len(spans)) * flanks
    peaks &= heights > _SIDE_LOBES * heights.max(initial=0)
    highest = places[peaks][np.argsort(-heights[peaks])][:_MOST_CYCLES]
    return tuple(_period(power[at - 1 : at + 2], turns[at], span) for at in highest.tolist())


def _power(visits: Visits, frequencies: Floats) -> Floats:
    """The mean periodogram of what each subject's own line leaves, scaled to unit length."""
    both = np.vstack([visits.design, visits.responses])
    times, values = both - (visits.sums(both) / visits.sizes).repeat(visits.sizes, axis=1)
    slopes = visits.sums(times * values) / visits.sums(times * times).clip(1e-300)
    values -= times * slopes.repeat(visits.sizes)
    values /= np.sqrt(visits.sums(values * values).clip(1e-20)).repeat(visits.sizes)
    # The frequencies are evenly spaced, so each wave is the last one times the first.
    first, waves = np.exp(2j * np.pi * frequencies[1] * times), values.astype(complex)
    power = np.empty(len(frequencies))
    for place in range(len(power)):
        power[place] = np.mean(np.abs(np.add.reduceat(waves, visits.starts)) ** 2)
        waves *= first
    return power


def _period(heights: Floats, turns: float, span: float) -> float:
    """From the top of a parabola through three heights; rounded as far as they cannot tell."""
    before, top, after = heights.tolist()
    turns += (after - before) / (2 * (2 * top - before - after)) / _FINENESS
    roundings = (float(f"{span / turns:.{digits}g}") for digits in range(1, 17))
    return next(period for period in (*_USUAL, *roundings) if abs(span / period - turns) < 0.06)
