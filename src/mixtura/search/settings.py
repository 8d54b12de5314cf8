"""What the user asked for, checked and put in one form."""

import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.engine.algorithms import ALGORITHMS, Budget
from mixtura.errors import InputError, require_choice
from mixtura.families.structure import ALIASES, CODES

MAX_CLUSTERS = 1000
DEFAULT_COUNTS = tuple(range(1, 10))
CRITERIA = ("icl", "bic", "aic")
START_KINDS = ("kmeans++", "ranks", "whitened", "random", "refined", "hierarchical")


@dataclass(frozen=True)
class Settings:
    counts: tuple[int, ...] = DEFAULT_COUNTS
    structures: tuple[str, ...] = CODES
    #: Whether structures that fall far behind may be passed over at larger counts.
    prune: bool = True
    standardize: bool = True
    equal_proportions: bool = False
    algorithms: tuple[str, ...] = ("em",)
    criterion: str = "icl"
    init: str | Ints = "auto"
    n_init: int | None = None
    budget: Budget = field(default_factory=Budget)
    set_aside_outliers: bool = True
    fixed_means: Mapping[str, Floats] = field(default_factory=dict)
    #: Clusters for each known class.
    components: int = 1
    seed: int = 0
    threads: int = 1

    @property
    def climber(self) -> str:
        """The algorithm that ranks starts: one that maximises what the last of the chain does."""
        return "cem" if ALGORITHMS[self.algorithms[-1]].classifies else "em"


def several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def whole_number(setting: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{setting} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def cluster_counts(n_clusters: Any) -> tuple[int, ...]:
    if n_clusters is None:
        return DEFAULT_COUNTS
    counts = set()
    for count in n_clusters if isinstance(n_clusters, range) else several(n_clusters):
        counts.add(whole_number("The number of clusters", count, 1))
        if count > MAX_CLUSTERS:
            raise InputError(f"The number of clusters is limited to {MAX_CLUSTERS:,}.")
    if not counts:
        raise InputError("Give at least one number of clusters.")
    return tuple(sorted(counts))


def structure_codes(covariance: Any) -> tuple[str, ...]:
    names = ("auto", "all", *CODES, *ALIASES)
    chosen = {require_choice("covariance", each, names) for each in several(covariance)}
    if not chosen:
        raise InputError("Give at least one covariance structure.")
    codes = {ALIASES.get(name, name) for name in chosen}
    return tuple(code for code in CODES if code in codes or codes & {"auto", "all"})


def algorithm_chain(algorithm: Any) -> tuple[str, ...]:
    chain = tuple(require_choice("algorithm", each, ALGORITHMS) for each in several(algorithm))
    if not chain:
        raise InputError("Give at least one algorithm.")
    return chain


def start_kind(init: Any, n_rows: int) -> str | Ints:
    """A named kind of start, or the given labels numbered from 0 in sorted order."""
    if isinstance(init, str):
        name = init.lower().replace("k-means", "kmeans")
        return require_choice(
            "init", "kmeans++" if name == "kmeans" else name, ("auto", *START_KINDS)
        )
    labels = np.asarray(init)
    if labels.shape != (n_rows,) or any(
        label is None or label != label for label in set(labels.tolist())
    ):
        raise InputError(
            f"init must name a kind of start, or give a label to each of the {n_rows} rows."
        )
    return np.unique(labels, return_inverse=True)[1]


def budget(max_iter: Any, tol: Any) -> Budget:
    if not isinstance(tol, numbers.Real) or not 0 <= float(tol) < np.inf:
        raise InputError(f"tol must be a number, 0 or more, not {tol!r}.")
    return Budget(None if max_iter is None else whole_number("max_iter", max_iter, 0), float(tol))


def seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return whole_number("The seed", random_state, 0)


def row_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    """Weights are frequencies: a row of weight 3 counts as three equal rows."""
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
