"""The order of a column's levels: from numbers, numbered labels, or the usual English scales."""

import re
from collections.abc import Sequence

from mixtura.table.cells import Categories
from mixtura.table.levels import recoded
from mixtura.table.markers import NO_ANSWER
from mixtura.table.spelling import level_key

_NUMBERED = re.compile(r"\(?([-+]?\d{1,9}(?:\.\d+)?)(?:[\s.):=]|$|\s*[-–+])")
_MUCH = ("extremely", "completely", "totally", "strongly", "very")
_LITTLE = ("mostly", "moderately", "fairly", "quite", "somewhat", "slightly")
_MIDDLE = "neutral|undecided|neither|average|fair"
_OPPOSITES = (
    *(("disagree", "agree"), ("dissatisfied", "satisfied"), ("unsatisfied", "satisfied")),
    *(("unlikely", "likely"), ("unimportant", "important"), ("unhappy", "happy")),
    *(("difficult", "easy"), ("oppose", "support"), ("negative", "positive"), ("low", "high")),
)
_LADDERS = (
    "never|almost never|hardly ever|very rarely|rarely|seldom|occasionally|sometimes|often"
    "|frequently|usually|very often|most of the time|almost always|always|all the time",
    "never|yearly|less than monthly|quarterly|monthly|fortnightly|weekly|several times a week"
    "|daily",
    "not at all|not very|a little|slightly|somewhat|moderately|fairly|quite|quite a bit|very|a lot"
    "|very much|extremely",
    "terrible|very poor|very bad|poor|bad|below average|fair|average|ok|above average|good"
    "|very good|excellent",
    "none|absent|minimal|slight|mild|moderate|severe|very severe|extreme",
    "none|very low|low|medium|middle|mid|moderate|normal|average|high|very high",
    "very small|small|medium|large|very large",
)


def _scales() -> list[list[str]]:
    scales = [ladder.split("|") for ladder in _LADDERS]
    for against, towards in _OPPOSITES:
        rising = [*reversed(_LITTLE), "", *reversed(_MUCH)]
        middle = [f"neither {towards} nor {against}", f"neither {against} nor {towards}"]
        low, high = ([f"{degree} {end}".strip() for degree in rising] for end in (against, towards))
        negated = [f"not at all {towards}", f"not {towards}", f"not very {towards}"]
        scales.append([*reversed(low), *negated, *middle, *_MIDDLE.split("|"), *high])
    return scales


_RANKS = [{words: rank for rank, words in enumerate(scale)} for scale in _scales()]
#: At the end of an order two more words are non-answers, which among value labels may be answers.
_OFF_SCALE = re.compile(rf"{NO_ANSWER.pattern}|\b(?:unsure|refused)\b")
#: Other answers that may follow a scale without hiding it.
_MOST_OTHERS, _MOST_LEVELS = 2, 30


def in_order(
    cells: Categories, declared: Sequence[str], found: Sequence[str]
) -> tuple[Categories, tuple[str, ...] | None]:
    """Sort the levels: by the scale `found` in the answers, a `declared` order, or their words.

    Also returns the last levels that lie off the scale, or None if the levels have no order.
    """
    if found:
        ranks = _places(list(map(level_key, cells.levels)), list(map(level_key, found)))
    elif declared:
        ranks = _places(cells.levels, [level.strip() for level in declared])
    else:
        ranks = known_ranks(cells.levels)
    order = sorted(range(len(cells.levels)), key=lambda i: (i not in ranks, ranks.get(i, 0)))
    cells, steps = _reordered(cells, order), len(ranks) if found else len(order)
    while not found and steps > 3 and _OFF_SCALE.search(cells.levels[steps - 1]):
        steps -= 1
    ranked = len({ranks[i] for i in order[:steps] if i in ranks}) == steps
    return cells, cells.levels[steps:] if ranked else None


def _reordered(cells: Categories, order: list[int]) -> Categories:
    if order == sorted(order):
        return cells
    places = sorted(range(len(order)), key=order.__getitem__)
    codes = recoded(cells.codes, [*places, *range(len(order), len(order) + len(cells.sets))])
    sets = tuple(tuple(sorted(places[code] for code in members)) for members in cells.sets)
    return Categories(codes, tuple(cells.levels[code] for code in order), sets)


def _places(levels: Sequence[str], scale: Sequence[str]) -> dict[int, float]:
    places = {level: place for place, level in enumerate(scale)}
    return {i: places[level] for i, level in enumerate(levels) if level in places}


def is_numbered(levels: Sequence[str]) -> bool:
    return bool(_NUMBERED.match(levels[0]))


def known_ranks(levels: Sequence[str]) -> dict[int, float]:
    """The rank of each level, by its number or its English words; empty if too few have one."""
    if len(levels) > _MOST_LEVELS:
        return {}
    numbered = {i: float(m[1]) for i, level in enumerate(levels) if (m := _NUMBERED.match(level))}
    words = [" ".join(re.findall(r"[a-z]+", level.lower())) for level in levels]
    found = [{i: float(rank[w]) for i, w in enumerate(words) if w in rank} for rank in _RANKS]
    best = max([numbered, *found], key=len)
    return best if len(best) >= max(min(3, len(levels)), len(levels) - _MOST_OTHERS) else {}
