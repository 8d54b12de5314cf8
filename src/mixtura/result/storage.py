"""`model.json`: all that prediction needs, as plain JSON. docs/results.md describes the format."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, TypeVar, get_origin, get_type_hints

import numpy as np

from mixtura.columns.domains import Domain
from mixtura.columns.outliers import Exclusion, Fences, Strays
from mixtura.columns.schema import Schema
from mixtura.engine.logit import Design, Logit, Term
from mixtura.engine.model import Model
from mixtura.engine.prior import Prior
from mixtura.errors import InputError
from mixtura.families import FAMILIES, assemble
from mixtura.families.base import Block, Column, Constraints, Parameters
from mixtura.families.structure import Structure
from mixtura.findings import Finding
from mixtura.result.fitted import Alternative, Result, Summary
from mixtura.result.migrations import MIGRATIONS
from mixtura.result.reference import Reference, Spread
from mixtura.table import streams

FORMAT, FORMAT_VERSION = "mixtura model", len(MIGRATIONS) + 1
_FIGURES = (
    "log_likelihood",
    "n_parameters",
    "bic",
    "icl",
    "aic",
    "n_iter",
    "converged",
    "history",
    "details",
)
Loaded = TypeVar("Loaded")


def dumps(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def envelope(method: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "format_version": FORMAT_VERSION, "method": method, **content}


def to_document(fitted: Result) -> dict[str, Any]:
    exclusions = [
        asdict(each)
        if isinstance(each, Fences)
        else {
            "model": _model_record(each.model),
            "established": each.established.tolist(),
            "least": each.least,
        }
        for each in fitted.exclusions
    ]
    content = {"cluster_names": fitted.cluster_names, **_model_record(fitted.model)}
    rest: dict[str, Any] = {"schema": asdict(fitted.schema), "summary": asdict(fitted.summary)}
    alternatives = [
        {"cluster_names": names, **_model_record(model, columns=False), "figures": figures}
        for count, (model, names, figures) in fitted.alternatives.items()
        if count != fitted.model.n_clusters
    ]
    rest |= {"exclusions": exclusions, "alternatives": alternatives}
    rest["unseen_probability"] = fitted.unseen_probability
    rest["reference"] = fitted.reference and asdict(fitted.reference)
    return envelope(fitted.summary.method, content | rest)


def _model_record(model: Model, columns: bool = True) -> dict[str, Any]:
    held, prior = model.constraints, model.prior
    fixed = {n: [None if m != m else m for m in v.tolist()] for n, v in held.fixed_means.items()}
    return {
        "clusters": model.clusters.tolist(),
        "classes": model.prior.classes.tolist(),
        "proportions": model.prior.proportions.tolist(),
        "equal_proportions": model.prior.equal,
        "covariates": asdict(prior.design) | {"coefficients": prior.coefficients.tolist()}
        if isinstance(prior, Logit)
        else None,
        "constraints": {
            "covariance": held.structure.code,
            "standardize": held.standardize,
            "fixed_means": fixed,
            "tails": held.tails if model.tails == "heavy" else None,
            "shrink": held.shrink,
            "floor": held.floor,
            "trait": held.trait,
        },
        **(
            {"columns": [{"family": c.family, **asdict(c)} for c in model.columns]}
            if columns
            else {}
        ),
        "blocks": [
            {
                "columns": [column.name for column in block.columns],
                "parameters": {name: array.tolist() for name, array in own.arrays().items()},
            }
            for block, own in model.parts()
        ],
    }


def read(path: str | os.PathLike[str], build: Callable[[dict[str, Any]], Loaded]) -> Loaded:
    """Open a model file. Whatever goes wrong in `build` means that the file is damaged."""
    try:
        content = streams.read_path(Path(path))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    try:
        document = json.loads(content)
        require(document["format"] == FORMAT, "it is some other JSON")
        version = document["format_version"]
        if version <= FORMAT_VERSION:
            require(version >= 1, f"there is no format_version {version}")
            for migrate in MIGRATIONS[version - 1 :]:
                document = migrate(document)
            with np.errstate(all="ignore"):
                return build(document)
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is damaged, or is not a mixtura model ({detail}). Fit the model again."
        ) from None
    raise InputError(
        f"{path} has format_version {version}, from a newer mixtura; this one reads up to "
        f"{FORMAT_VERSION}. Upgrade mixtura."
    )


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def from_document(document: dict[str, Any]) -> Result:
    """Kernels check no bounds, so every shape and value is checked here."""
    schema, names = checked_record(Schema, document["schema"]), list(document["cluster_names"])
    limits = (each for own in schema.domains.values() for each in Domain(*own))
    require(all(isinstance(each, int | float | None) for each in limits), "a domain is wrong")
    model, summary = _model(document, schema), checked_record(Summary, document["summary"])
    require(model.n_clusters == len(names), "the clusters do not add up")
    left_out = {
        name: Finding.from_record(each) for name, each in document["summary"]["left_out"].items()
    }
    notices = list(map(Finding.from_record, document["summary"]["notices"]))
    exclusions = [_exclusion(each, schema) for each in document["exclusions"]]
    summary = replace(summary, left_out=left_out, notices=notices)
    alternatives = {
        len(names): Alternative(model, names, {name: getattr(summary, name) for name in _FIGURES})
    }
    for stored in document["alternatives"]:
        other, figures = (
            _model(stored | {"columns": document["columns"]}, schema),
            stored["figures"],
        )
        checked_record(Summary, document["summary"] | figures)
        require(other.n_clusters == len(stored["cluster_names"]), "the clusters do not add up")
        alternatives[other.n_clusters] = Alternative(other, stored["cluster_names"], figures)
    alternatives = dict(sorted(alternatives.items()))
    reference = document["reference"] and _reference(document["reference"], model)
    unseen = document.get("unseen_probability", 1.0)
    require(0 < unseen <= 1, "the probability of an unseen level is wrong")
    return Result(model, schema, summary, names, exclusions, alternatives, unseen, None, reference)


def _reference(stored: dict[str, Any], model: Model) -> Reference:
    def floats(values: list[Any]) -> list[float]:
        return list(map(float, values))

    columns = {
        name: Spread(
            floats(own["edges"]), own["mean"] and float(own["mean"]), floats(own["counts"])
        )
        for name, own in ((each.name, stored["columns"][each.name]) for each in model.columns)
    }
    sizes, outliers = floats(stored["sizes"]), floats(stored["outliers"])
    require((len(sizes), len(outliers)) == (model.n_clusters, 2), "the reference is wrong")
    return Reference(sizes, outliers, columns)


def _model(stored: dict[str, Any], schema: Schema) -> Model:
    held, columns = stored["constraints"], [_column(each) for each in stored["columns"]]
    require(
        columns and sorted(schema.used) == sorted(c.name for c in columns),
        "the columns do not add up",
    )
    fixed = {name: np.array(means, dtype=float) for name, means in held["fixed_means"].items()}
    structure = Structure.parse(held["covariance"])
    robust = (
        float(held["tails"] or np.inf),
        bool(held["shrink"]),
        float(held["floor"]),
        bool(held["trait"]),
    )
    blocks = assemble(columns, Constraints(structure, bool(held["standardize"]), fixed, *robust))
    shares, count = np.array(stored["proportions"], dtype=float), len(stored["clusters"])
    classes, clusters = (np.array(stored[key], dtype=int) for key in ("classes", "clusters"))
    numbered = np.array_equal(np.unique(clusters), range(clusters.max() + 1))
    require(
        numbered and shares.shape == classes.shape == clusters.shape == (count,),
        "the clusters do not add up",
    )
    require(shares.min() > 0 and abs(shares.sum() - 1) < 1e-6, "the proportions do not sum to 1")
    arrays = {tuple(each["columns"]): each["parameters"] for each in stored["blocks"]}
    own = tuple(_parameters(b, arrays[tuple(c.name for c in b.columns)], count) for b in blocks)
    prior = Prior(shares, bool(stored["equal_proportions"]), classes)
    if logit := stored["covariates"]:
        terms = tuple(Term(name, level, *map(float, rest)) for name, level, *rest in logit["terms"])
        design = Design(
            terms, {name: tuple(map(str, own)) for name, own in logit["levels"].items()}
        )
        coefficients = np.array(logit["coefficients"], float).reshape(
            clusters.max() + 1, 1 + len(terms)
        )
        known = all(
            t.column in schema.rules and (t.level is None or t.level in design.levels[t.column])
            for t in terms
        )
        require(
            known and np.isfinite(coefficients @ design.to_units).all(), "the covariates are wrong"
        )
        prior = Logit(shares, False, classes, design, clusters, coefficients)
    return Model(blocks, own, prior, clusters)


def _exclusion(stored: dict[str, Any], schema: Schema) -> Exclusion:
    if "model" in stored:
        model, established = _model(stored["model"], schema), np.array(stored["established"], bool)
        require(established.shape == model.clusters.shape and established.any(), "a test is wrong")
        return Strays(model, established, 1, float(stored.get("least", 0)))
    limits = {name: (float(low), float(high)) for name, (low, high) in stored["limits"].items()}
    spared = {n: [(float(a), float(b)) for a, b in own] for n, own in stored["spared"].items()}
    require(limits.keys() <= set(schema.used), "a fence has no column")
    return Fences(limits, spared)


def checked_record(kind: type[Loaded], values: dict[str, Any]) -> Loaded:
    """A dataclass from JSON, with each field of its declared type."""
    record, hints = kind(**values), get_type_hints(kind)
    for each in fields(record):  # type: ignore[arg-type]
        value, expected = (
            getattr(record, each.name),
            get_origin(hints[each.name]) or hints[each.name],
        )
        if expected in (str, bool, int, float, list, dict, tuple):
            fits = isinstance(value, int | float if expected is float else expected)
            require(fits and value == value, f'"{each.name}" is not of type {expected.__name__}')
    return record


def _column(stored: dict[str, Any]) -> Column:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    require(stored["family"] in FAMILIES, f"the family {stored['family']} is unknown")
    values = {name: frozen(value) for name, value in stored.items() if name != "family"}
    return checked_record(FAMILIES[stored["family"]], values)


def _parameters(block: Block[Any, Any], stored: dict[str, Any], n_clusters: int) -> Parameters:
    template, arrays = block.initial(n_clusters), {}
    for name, like in template.arrays().items():
        arrays[name] = np.array(stored[name], dtype=like.dtype)
        require(
            arrays[name].shape == like.shape and np.isfinite(arrays[name]).all(),
            f"the {name} are wrong",
        )
    parameters = replace(template, **arrays)
    repaired = block.repaired(parameters)
    sound = not np.any(block.invalid(parameters)) and all(
        np.allclose(each, arrays[name], 1e-6, 1e-9) for name, each in repaired.arrays().items()
    )
    require(sound, "some parameters are impossible")
    return parameters
