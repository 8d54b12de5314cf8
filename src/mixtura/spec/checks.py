"""Single options, from whatever the user may give to one form."""

import numbers
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from mixtura.arrays import Floats
from mixtura.errors import InputError, require_choice
from mixtura.families.regression.terms import MAX_DEGREE
from mixtura.families.structure import ALIASES, CODES, FACTOR_CODE, Structure
from mixtura.findings import Option, Part
from mixtura.spec.defaults import MAX_CLUSTERS


def several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() == "auto"


def whole_number(setting: Part, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(setting, f" must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def amount(name: str, value: Any, most: float = np.finfo(float).max) -> float:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) <= most):
        raise InputError(Option(name), f" must be a number, 0 or more, not {value!r}.")
    return float(value)


def degree(value: Any) -> int | None:
    if value is None or is_auto(value):
        return None
    if whole_number(Option("degree"), value, 0) > MAX_DEGREE:
        raise InputError(Option("degree"), f" is limited to {MAX_DEGREE}.")
    return int(value)


def least_share(value: Any) -> float:
    if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) < 0.5):
        text = f" must be a share below 0.5, such as 0.05 for 5%, not {value!r}."
        raise InputError(Option("min_share"), text)
    return float(value or 0)


def choices(setting: str, value: Any, names: Iterable[str]) -> tuple[str, ...]:
    if not (chosen := tuple(require_choice(setting, item, names) for item in several(value))):
        raise InputError(f"Give at least one {setting}.")
    return chosen


def cluster_counts(n_clusters: Any) -> tuple[int, ...]:
    counts = set()
    for count in n_clusters if isinstance(n_clusters, range) else several(n_clusters):
        counts.add(whole_number("The number of clusters", count, 1))
        if count > MAX_CLUSTERS:
            raise InputError(f"The number of clusters is limited to {MAX_CLUSTERS:,}.")
    if not counts:
        raise InputError("Give at least one number of clusters.")
    return tuple(sorted(counts))


def height(value: Any, n_clusters: Any) -> float | None:
    if value is not None and n_clusters is not None:
        raise InputError("Give a number of clusters or a height to cut at, not both.")
    return None if value is None else amount("height", value, np.inf)


def structures(covariance: Any) -> tuple[tuple[Structure, ...], bool]:
    """The covariance structures named, and whether "factor" was named without a number."""
    given = several(covariance)
    factors = [item for item in given if re.fullmatch(FACTOR_CODE, str(item).upper())]
    rest = [item for item in given if item not in factors]
    names = ("auto", "all", *CODES, *ALIASES, "factor")
    chosen = choices("covariance", rest, names) if rest or not factors else ()
    codes = {ALIASES.get(name, name) for name in chosen}
    named = [code for code in CODES if codes & {code, "auto", "all"}]
    return tuple(Structure.parse(code.upper()) for code in named + factors), "factor" in codes


def seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return whole_number("The seed", random_state, 0)


def row_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    try:
        weights = np.array(sample_weight, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError("Weights must be numbers.") from error
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,):
        raise InputError(
            f"Give one weight for each of the {n_rows} rows, not shape {weights.shape}."
        )
    if len(bad := np.flatnonzero(~((weights >= 0) & (weights < np.inf)))):
        raise InputError(f"The weight of row {bad[0] + 1} must be a finite number, 0 or more.")
    if not weights.any():
        raise InputError("Every weight is zero. At least one row needs a weight above zero.")
    return weights
