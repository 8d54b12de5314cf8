"""The one description of a fit. Every front builds it from the same keywords."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mixtura.compute.threads import thread_count
from mixtura.distance.linkages import LINKAGES
from mixtura.distance.metrics import METRICS
from mixtura.engine.algorithms import ALGORITHMS, Budget
from mixtura.errors import InputError, require_choice
from mixtura.families.structure import EII, VVI, Structure
from mixtura.findings import Option
from mixtura.spec import checks
from mixtura.spec.defaults import DEFAULTS

CRITERIA = ("icl", "bic", "aic")
_MIXTURE_STARTS = ("auto", "kmeans++", "ranks", "whitened", "random", "refined", "hierarchical")
_KMEANS_STARTS = ("auto", "kmeans++", "random", "refined")
#: An option that a method lacks takes another method's default, and goes unused.
_UNUSED = dict(ChainMap(*DEFAULTS.values()))


@dataclass(frozen=True)
class ColumnSpec:
    """Columns by name or by position, which only a table can settle."""

    families: Any = "auto"
    descriptor: Any = None
    ignore: Any = None
    coordinates: Any = None
    covariates: Any = None
    column_weights: Any = None
    subject: Any = None
    time: Any = None
    #: Of the polynomials in time; None to choose it.
    degree: int | None = None
    predictors: Any = None
    adjust: Any = None
    #: The columns that hold the known classes, and the rows' names.
    labels: str | None = None
    names: str | None = None

    @property
    def arranges(self) -> bool:
        """Whether the rows are to be read by subject, or beside their predictors."""
        return any(given is not None for given in (self.subject, self.predictors, self.adjust))


@dataclass(frozen=True)
class ModelSpec:
    structures: tuple[Structure, ...]
    #: Whether factor structures are tried too, with the number of factors left open.
    factors: bool
    tails: str
    #: Whether the user left the structures to the search, which may then skip some.
    automatic: bool
    #: None, for k-means, leaves it to the columns' spreads.
    standardize: bool | None
    equal_proportions: bool
    fixed_means: Any
    #: How strongly neighbours attract; None to estimate it.
    strength: float | None


@dataclass(frozen=True)
class SearchSpec:
    #: Of clusters, or for a classifier of components to a class. None leaves them to the method.
    counts: tuple[int, ...] | None
    criterion: str
    algorithms: tuple[str, ...]
    #: A kind of start; or else the labels, or for k-means the centres, to start from.
    init: str | NDArray[Any]
    n_init: int | None
    budget: Budget
    inertia_tol: float
    set_aside_outliers: bool
    weight_kind: str
    seed: int
    #: The least share of the rows in a cluster.
    min_share: float


@dataclass(frozen=True)
class DistanceSpec:
    metric: str
    #: None leaves it to the metric.
    standardize: bool | None
    p: float
    linkage: str
    height: float | None
    sample_size: int
    radius: float | None
    min_samples: int | None


@dataclass(frozen=True)
class Spec:
    method: str
    columns: ColumnSpec
    model: ModelSpec
    search: SearchSpec
    distance: DistanceSpec
    threads: int
    device: str
    #: The options that differ from the method's defaults, as plain data; not a given start.
    record: dict[str, Any]

    @classmethod
    def of(cls, method: str, **options: Any) -> Self:
        """From the keywords of `defaults`. Those left out take the method's default."""
        defaults = DEFAULTS[method]
        for name in sorted(options.keys() - defaults.keys()):
            other = Option("method", method)
            raise InputError(Option(name), " does not apply to ", other, ". Leave one of them out.")
        o = _UNUSED | defaults | options
        o["degree"] = checks.degree(o["degree"])
        columns = ColumnSpec(**{name: o[name] for name in ColumnSpec.__dataclass_fields__})
        parts = _model(method, o), _search(method, o), _distance(o)
        hardware = thread_count(o["n_jobs"]), require_choice("device", o["device"], ("cpu", "cuda"))
        return cls(method, columns, *parts, *hardware, _record(options, defaults))


def _model(method: str, o: Mapping[str, Any]) -> ModelSpec:
    structures, factors = checks.structures(o["covariance"])
    automatic = checks.is_auto(o["covariance"])
    any_factors = factors or any(structure.factors for structure in structures)
    if o["fixed_means"] is not None and any_factors:
        raise InputError("Factor covariances do not go with ", Option("fixed_means"), ".")
    if method == "kmeans":
        structures, automatic = (EII,), False
    elif automatic and o["descriptor"] is not None:
        # To MixtComp, columns are independent within a cluster.
        structures = (VVI,)
    standardize = automatic if o["standardize"] is None else bool(o["standardize"])
    return ModelSpec(
        structures,
        factors or (automatic and method == "imputer"),
        require_choice("tails", o["tails"], ("auto", "normal", "heavy")),
        automatic,
        None if method == "kmeans" and checks.is_auto(o["standardize"]) else standardize,
        bool(o["equal_proportions"]),
        o["fixed_means"],
        None if checks.is_auto(o["strength"]) else checks.amount("strength", o["strength"], 1e6),
    )


def _search(method: str, o: Mapping[str, Any]) -> SearchSpec:
    counts = o["n_components" if method == "classifier" else "n_clusters"]
    kmeans = method == "kmeans"
    names = ("cem", "sem", "caem", "lloyd") if kmeans else ALGORITHMS
    chain = checks.choices("algorithm", [o["algorithm"]] if kmeans else o["algorithm"], names)
    if isinstance(init := o["init"], str):
        init = init.lower().replace("k-means", "kmeans")
        init = "kmeans++" if init == "kmeans" else init
        init = require_choice("init", init, _KMEANS_STARTS if kmeans else _MIXTURE_STARTS)

    def whole(name: str, least: int) -> int | None:
        if o[name] is None or checks.is_auto(o[name]):
            return DEFAULTS[method].get(name)
        return checks.whole_number(Option(name), o[name], least)

    return SearchSpec(
        None if counts is None else checks.cluster_counts(counts),
        require_choice("criterion", o["criterion"], ("auto", *CRITERIA)),
        tuple(name.replace("lloyd", "cem") for name in chain),
        init if isinstance(init, str) else np.asarray(init),
        whole("n_init", 1),
        Budget(whole("max_iter", 0), checks.amount("tol", o["tol"])),
        checks.amount("inertia_tol", o["inertia_tol"]),
        require_choice("outliers", o["outliers"], ("auto", "keep")) == "auto",
        require_choice("kind of weight", o["weight_kind"], ("auto", "frequency", "sampling")),
        checks.seed(o["random_state"]),
        checks.least_share(o["min_share"]),
    )


def _distance(o: Mapping[str, Any]) -> DistanceSpec:
    return DistanceSpec(
        require_choice("metric", o["metric"], METRICS),
        o["standardize"],
        o["p"],
        require_choice("linkage", o["linkage"], ("auto", *LINKAGES)),
        checks.height(o["height"], o["n_clusters"]),
        checks.whole_number(Option("sample_size"), o["sample_size"], 1),
        o["radius"],
        o["min_samples"],
    )


def _record(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    kept = {n: v for n, v in options.items() if n != "init" or isinstance(v, str)}
    if kept.get("descriptor") is not None:
        # Results are passed on to others, who need not see the user's folders.
        kept["descriptor"] = Path(kept["descriptor"]).name
    return {n: plain for n, v in kept.items() if (plain := _plain(v)) != defaults[n]}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) and value == value else None
