"""Value labels: whether they make a column levels, and which of them stand for no answer.

They are kept in the column's rule, so that a model reads new rows by the labels of its fit:

labels    the name of each code; codes are text, such as "1", "M" or Stata's ".a"
nominal   the levels have no order
missing   the non-answers: by name in a column of levels, and by code among numbers
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

import polars as pl

from mixtura.table import markers
from mixtura.table.assumption import MISSING_REMEDY, Assumption
from mixtura.table.conventions import Raw, Rule, as_series
from mixtura.table.spelling import listed, number_text, quoted, unique_names

#: Stata's and SAS's own missing values.
_TAG = re.compile(r"\.[a-z_]")
#: The numbers that codebooks set aside: 8 and 9, 77 and 88, 97 to 99, 998, 999.9 and so on.
_RESERVED = re.compile(r"77+|8+|9+[78]?(?:\.9+)?")
#: Words for no answer that may also name an outcome, such as a loan that was refused.
_PERHAPS_NO_ANSWER = re.compile(r"(?i)\b(?:refus|missing|unknown|skipped|verweigert)")
#: An amount, as in "90 or older", or the rest of a list.
_ANSWER = re.compile(
    r"(?i)\d|\b(?:none|never|more|less|over|under|above|below|older|top|loss|other|else"
    r"|sonstig\w*|andere?s?|autres?|otr[oa]s?|outr[oa]s?|altro)\b"
)
#: More unlabelled values than this, and than there are labels, are measurements, not typos.
_MOST_UNLABELLED = 10


def read(
    cells: pl.Series, labels: Mapping[str, str], measure: str, told: Collection[str] | None
) -> tuple[pl.Series, Rule]:
    """A column of numeric codes as numbers or as levels, and its rule.

    `measure` is SPSS's level of measurement. `told` holds the user's markers of missing cells,
    which replace the guess at non-answers.
    """
    values = cells.cast(pl.Float64, strict=False).drop_nulls().unique().to_list() if labels else []
    coded = _meaningful(labels)
    unlabelled = {value for value in values if value not in coded}
    worded = _worded(coded)
    doubtful = _set_aside(coded, worded)
    answers = {code: label for code, label in coded.items() if code not in doubtful}
    levels = _are_levels(answers) and len(unlabelled) <= max(len(coded), _MOST_UNLABELLED)
    nominal = levels and measure == "nominal"
    scale = not levels or measure in ("ordinal", "scale")
    found = (
        _non_answers(doubtful, worded & {*doubtful}, answers, unlabelled, scale)
        if told is None and not nominal
        else set()
    )
    missing = [*map(number_text, sorted(found)), *filter(_TAG.fullmatch, labels)]
    missing += [code for code, label in labels.items() if told and {code, label.lower()} & {*told}]
    # A doubtful code that is kept is not a step of the scale, so the levels then have no order.
    stays = any(number_text(code) not in missing for code in doubtful)
    rule = {"labels": _names(labels), "nominal": nominal or (levels and stays)}
    return _presented(cells, rule, missing, levels)


def read_text(cells: pl.Series, labels: Mapping[str, str], measure: str) -> tuple[pl.Series, Rule]:
    """A column of text codes, which are levels if they have labels."""
    unlabelled = cells.filter(~cells.is_in(list(labels))).n_unique()
    levels = unlabelled <= max(len(labels), _MOST_UNLABELLED)
    rule = {"labels": _names(labels) if levels else {}, "nominal": measure != "ordinal"}
    return _presented(cells, rule, [], levels)


def _meaningful(labels: Mapping[str, str]) -> dict[float, str]:
    """The labels by numeric code, without tags or the dashes that fill a scale's middle."""
    texts = list(labels.values())
    return {
        float(code): label
        for code, label in labels.items()
        if not _TAG.fullmatch(code)
        and (re.search(r"\w", label) or (label and texts.count(label) == 1))
    }


def _worded(labels: Mapping[float, str]) -> set[float]:
    """The codes whose words say that there is no answer.

    "Not sure" is an answer where it begins a scale, or ends one that has "very sure".
    """
    stems = {
        code: match[0].split()[-1][:4].lower()
        for code, label in labels.items()
        if (match := markers.NO_ANSWER.search(label) or _PERHAPS_NO_ANSWER.search(label))
    }
    rest = " ".join(label.lower() for code, label in labels.items() if code not in stems)
    return {
        code for code, stem in stems.items() if code != 1 and not (0 <= code <= 10 and stem in rest)
    }


def _set_aside(labels: Mapping[float, str], worded: set[float]) -> dict[float, str]:
    """The codes that may be non-answers, by their number or their words."""
    aside: dict[float, str] = {}
    answers: set[float] = set()
    # Outwards from zero, so that a scale can run on through 8 and 9, or below 0.
    for code in sorted(labels, key=lambda code: (code < 0, abs(code))):
        step = -1 if code < 0 else 1
        continues = {code - step, code - 2 * step} <= answers
        mirrored = -code in answers and all(-answer in labels for answer in answers)
        reserved = code < 0 or _RESERVED.fullmatch(number_text(code))
        if code in worded or (
            reserved and not (continues or mirrored or _ANSWER.search(labels[code]))
        ):
            aside[code] = labels[code]
        else:
            answers.add(code)
    low, high = min(answers, default=0), max(answers, default=0)
    return {
        code: label
        for code, label in aside.items()
        if not low < code < high or (abs(code) > 9 and markers.NO_ANSWER.search(label))
    }


def _are_levels(answers: Mapping[float, str]) -> bool:
    """Whether labels name every answer, and not just the ends and middle of a range."""
    codes = sorted(answers)
    if len(codes) < 2:
        return False
    if len(codes) > 3 or codes[-1] - codes[0] == len(codes) - 1:
        return True
    centred = len(codes) == 2 or abs(codes[0] + codes[2] - 2 * codes[1]) <= 1
    anchors = centred and codes[0] in (0, 1, -codes[-1])
    return not (anchors or number_text(codes[-1]) in answers[codes[-1]])


def _non_answers(
    doubtful: Mapping[float, str],
    worded: set[float],
    answers: Collection[float],
    unlabelled: set[float],
    scale: bool,
) -> set[float]:
    """The doubtful codes to read as missing. `scale` is whether the rest are surely a scale."""
    others = {*answers, *unlabelled}
    low, high = min(others, default=0), max(others, default=0)
    beyond = {code for code in doubtful if code > high or code < low}
    apart = {code for code in beyond if code > high + 1 or code < low - 1 or code < 0 <= low}
    certain = any(markers.NO_ANSWER.search(doubtful[code]) for code in worded)
    # A code next to the answers may be an answer too: "yes, no, don't know", or a scale's end.
    if (certain and (scale or len(answers) > 2)) or (scale and len(answers) != 1):
        found = worded
    else:
        found = {code for code in worded if code in apart or abs(code) > 10}
    # With no words to go by, a code must stand apart. After a lone label, 9 ends the scale.
    silent = beyond - worded if len(others) > 1 else set()
    if len(answers) == 1 and not {8, 9} <= doubtful.keys():
        silent -= {8, 9}
    silent = {code for code in silent if code in apart or code + 1 in silent & apart}
    return found | silent if scale or len(silent) > 1 else found


def _names(labels: Mapping[str, str]) -> dict[str, str]:
    """A distinct name for each code, which will not be mistaken for a blank cell."""
    names = [
        f"{code} {label}".strip() if label.lower() in markers.ALWAYS else label
        for code, label in labels.items()
    ]
    return dict(zip(labels, unique_names(names), strict=True))


def _is_levels(cells: pl.Series) -> bool:
    return cells.dtype in (pl.Enum, pl.Categorical)


def _missing_codes(rule: Rule, levels: bool) -> list[str]:
    marks, labels = rule.get("missing", ()), rule.get("labels", {})
    return [code for code, name in labels.items() if (name.lower() if levels else code) in marks]


def _texts(cells: pl.Series) -> pl.Series:
    texts = cells.cast(pl.String)
    return texts.str.strip_suffix(".0") if cells.dtype.is_float() else texts


def _presented(
    cells: pl.Series, rule: Rule, missing: Collection[str], levels: bool
) -> tuple[pl.Series, Rule]:
    """The cells, named if they are `levels`, and the rule with the `missing` codes added."""
    names = rule["labels"]
    marks = {*rule.get("missing", ()), *(names[c].lower() if levels else c for c in missing)}
    rule = {**rule, "missing": sorted(marks)}
    if not levels:
        return cells, rule
    texts = _texts(cells)
    unlabelled = {*texts.drop_nulls().unique()} - {*names.values()}
    codes = pl.Series(sorted(unlabelled | {*names}), dtype=pl.String)
    codes = codes.gather(codes.cast(pl.Float64, strict=False).arg_sort(nulls_last=True))
    order = codes.replace(names).unique(maintain_order=True)
    kind = pl.Categorical if rule.get("nominal") else pl.Enum(order)
    return texts.replace(names).cast(kind), rule


def matched(raw: Raw, old: Rule, new: Rule) -> tuple[Raw, Rule]:
    """Convert a column from the labels of the `old` rule to those of the `new` one."""
    if not (old.get("labels") or new.get("labels")) or old.get("labels") is new.get("labels"):
        return raw, new
    cells, names, known = as_series(raw), old.get("labels", {}), new.get("labels", {})
    if (kind := new.get("kind")) == "text":
        # The fit saw text and no labels: the names of numeric codes, or text codes as they are.
        levels = all(re.fullmatch(r"[-.\d]+|\.\D", code) for code in names) and "labels" not in new
    else:
        levels = kind == "category" if kind else _is_levels(cells)
    if not names:
        # Cells from elsewhere may be codes or names, and a name such as "2" may be both.
        both = any(known.get(name, name) != name for name in known.values())
        if not levels or (both and _texts(cells).drop_nulls().is_in([*known.values()]).all()):
            return raw, new
    # The new rule decides for the codes it knows. If it has no labels, only tags stay missing.
    missing = [
        code
        for code in _missing_codes(old, _is_levels(cells))
        if _TAG.fullmatch(code) or ("labels" in new and known.get(code) != names[code])
    ]
    if _is_levels(cells) and names:
        cells = cells.cast(pl.String).replace({name: code for code, name in names.items()})
        numbers = cells.cast(pl.Float64, strict=False)
        cells = cells if levels or numbers.count() < cells.count() else numbers
    # Labels may be reworded. Only a known name under another code shows that the codes changed.
    codes = {name: code for code, name in known.items()}
    recoded = any(codes.get(name, code) != code for code, name in names.items())
    labels = known | names if recoded else names | known
    rule: dict[str, Any] = {"nominal": old.get("nominal", False), **new, "labels": labels}
    return _presented(cells, rule, missing, levels)


def entries_of(rule: Rule) -> dict[str, Any]:
    return {key: rule[key] for key in ("labels", "nominal") if key in rule}


def assumptions(raw: Raw, rule: Rule) -> list[Assumption]:
    """A notice of the labelled non-answers that occur in the column."""
    if not (rule.get("labels") and rule.get("missing")):
        return []
    cells, names = as_series(raw), rule["labels"]
    held = set(_texts(cells.unique()))
    codes = [c for c in _missing_codes(rule, _is_levels(cells)) if held & {c, names[c]}]
    found = listed(
        code if names[code] == code else f"{quoted(names[code])} ({code})" for code in codes
    )
    opening = f"Read {found} as missing in"
    return [Assumption("label_as_missing", opening, MISSING_REMEDY)] if codes else []
