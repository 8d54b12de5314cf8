"""`model.json`: all that prediction needs, as plain JSON. docs/results.md describes the format."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from mixtura.columns.domains import Domain
from mixtura.columns.outliers import Exclusion, FarRows, Fences
from mixtura.columns.schema import Schema
from mixtura.engine.logit import Design, Logit
from mixtura.engine.model import Model
from mixtura.engine.prior import Favouring, Prior
from mixtura.ensemble import record
from mixtura.errors import InputError
from mixtura.families import FAMILIES, assemble
from mixtura.families.base import Block, Column, Constraints, Parameters
from mixtura.families.structure import Structure
from mixtura.findings import Finding
from mixtura.records import checked_record
from mixtura.result.fitted import Alternative, Result, Summary
from mixtura.result.migrations import MIGRATIONS
from mixtura.result.reference import Reference
from mixtura.table import streams

FORMAT, FORMAT_VERSION = "mixtura model", len(MIGRATIONS) + 1
_CRITERIA = ("log_likelihood", "n_parameters", "bic", "icl", "aic")
#: The fields of a `Summary` that each alternative has for itself.
_FIGURES = (*_CRITERIA, "n_iter", "converged", "history", "details")
#: What a document of the wrong shape makes its readers raise.
_DAMAGE = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
_ENCODER, _OUTER_LEVELS = json.JSONEncoder(allow_nan=False), 2


def dumps(document: dict[str, Any]) -> str:
    return _indented(document, "\n") + "\n"


def _indented(value: Any, start: str) -> str:
    """JSON with a line for each entry of the outer levels. `json` indents in Python, number by
    number, which for a wide model takes as long as the fit."""
    inner = start + " "
    if len(start) > _OUTER_LEVELS or not value:
        return _ENCODER.encode(value)
    if isinstance(value, dict):
        lines = (f"{json.dumps(str(key))}: {_indented(item, inner)}" for key, item in value.items())
        return "{" + inner + f",{inner}".join(lines) + start + "}"
    if isinstance(value, list | tuple) and isinstance(value[0], dict | list | tuple | str):
        return (
            "[" + inner + f",{inner}".join(_indented(item, inner) for item in value) + start + "]"
        )
    return _ENCODER.encode(value)


def envelope(method: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "format_version": FORMAT_VERSION, "method": method, **content}


def to_document(fitted: Result) -> dict[str, Any]:
    alternatives = []
    for count, (model, names, figures) in fitted.alternatives.items():
        if count != fitted.model.n_clusters:
            alternatives.append(
                {"cluster_names": names, **_model_record(model), "figures": figures}
            )
            del alternatives[-1]["columns"]  # They are those of the chosen model.
    content = {
        "cluster_names": fitted.cluster_names,
        **_model_record(fitted.model),
        "schema": asdict(fitted.schema),
        "summary": asdict(fitted.summary),
        "exclusions": list(map(_exclusion_record, fitted.exclusions)),
        "alternatives": alternatives,
        "unseen_probability": fitted.unseen_probability,
        "reference": fitted.reference and asdict(fitted.reference),
        "ensemble": fitted.ensemble and record.to_record(fitted.ensemble),
    }
    return envelope(fitted.summary.method, content)


def _exclusion_record(exclusion: Exclusion) -> dict[str, Any]:
    if isinstance(exclusion, Fences):
        return asdict(exclusion)
    model, established = _model_record(exclusion.model), exclusion.established.tolist()
    return {"model": model, "established": established, "least": exclusion.least}


def _model_record(model: Model) -> dict[str, Any]:
    held, prior = model.constraints, model.prior
    fixed = {n: [None if m != m else m for m in v.tolist()] for n, v in held.fixed_means.items()}
    return {
        "clusters": model.clusters.tolist(),
        "classes": prior.classes.tolist(),
        "proportions": prior.proportions.tolist(),
        "equal_proportions": prior.equal,
        **({"bonuses": prior.bonuses.tolist()} if isinstance(prior, Favouring) else {}),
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
        "columns": [{"family": column.family, **asdict(column)} for column in model.columns],
        "blocks": [
            {
                "columns": [column.name for column in block.columns],
                "parameters": {name: array.tolist() for name, array in parameters.arrays().items()},
            }
            for block, parameters in model.parts()
        ],
    }


def read[Loaded](path: str | os.PathLike[str], build: Callable[[dict[str, Any]], Loaded]) -> Loaded:
    """Open a model file. Whatever goes wrong in `build` means that the file is damaged."""
    try:
        content = streams.read_path(Path(path))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    try:
        document = json.loads(content, parse_constant=_refuse_constant)
        require(document["format"] == FORMAT, "it is some other JSON")
        version = document["format_version"]
        if version <= FORMAT_VERSION:
            require(version >= 1, f"there is no format_version {version}")
            if document["method"] != "kmedoids":
                for migrate in MIGRATIONS[version - 1 :]:
                    document = migrate(document)
            with np.errstate(all="ignore"):
                return build(document)
    except _DAMAGE as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is damaged, or is not a mixtura model ({detail}). Fit the model again."
        ) from None
    raise InputError(
        f"{path} has format_version {version}, from a newer mixtura; this one reads up to "
        f"{FORMAT_VERSION}. Upgrade mixtura."
    )


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"it holds {name}")


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def from_document(document: dict[str, Any]) -> Result:
    """Kernels check no bounds, so every shape and value is checked here."""
    schema = checked_record(Schema, document["schema"])
    checked_record(dict[str, Domain], schema.domains)
    summary = _summary(document["summary"])
    chosen = _alternative(document, schema, {name: getattr(summary, name) for name in _FIGURES})
    kept = [chosen]
    for stored in document["alternatives"]:
        checked = _summary(document["summary"] | stored["figures"])
        figures = {name: getattr(checked, name) for name in stored["figures"]}
        kept.append(_alternative(stored | {"columns": document["columns"]}, schema, figures))
    alternatives = dict(sorted({other.model.n_clusters: other for other in kept}.items()))
    model, names, _ = chosen
    exclusions = [_exclusion(stored, schema) for stored in document["exclusions"]]
    if reference := document["reference"] and checked_record(Reference, document["reference"]):
        lengths = len(reference.sizes), len(reference.outliers)
        complete = reference.columns.keys() == set(schema.used)
        require(complete and lengths == (len(names), 2), "the reference is wrong")
    unseen = document["unseen_probability"]
    require(0 < unseen <= 1, "the probability of an unseen level is wrong")
    if ensemble := document["ensemble"] and record.from_record(document["ensemble"]):
        levels = {c.name: getattr(c.blank(0), "levels", ()) for c in model.columns}
        matching = all(levels.get(c.name, ()) == c.levels for c in ensemble.codings)
        require(matching, "the ensemble has other levels than the model")
    stored = unseen, None, reference, ensemble
    return Result(model, schema, summary, names, exclusions, alternatives, *stored)


def _summary(stored: dict[str, Any]) -> Summary:
    left_out = {name: Finding.from_record(reason) for name, reason in stored["left_out"].items()}
    notices = list(map(Finding.from_record, stored["notices"]))
    return checked_record(Summary, stored | {"left_out": left_out, "notices": notices})


def _alternative(stored: dict[str, Any], schema: Schema, figures: dict[str, Any]) -> Alternative:
    model, names = _model(stored, schema), list(stored["cluster_names"])
    require(model.n_clusters == len(names), "the clusters do not add up")
    return Alternative(model, names, figures)


def _model(stored: dict[str, Any], schema: Schema) -> Model:
    columns = list(map(_column, stored["columns"]))
    names = sorted(column.name for column in columns)
    require(names and names == sorted(schema.used), "the columns do not add up")
    blocks = assemble(columns, _constraints(stored["constraints"]))
    shares, count = np.array(stored["proportions"], dtype=float), len(stored["clusters"])
    classes, clusters = (np.array(stored[key], dtype=int) for key in ("classes", "clusters"))
    numbered = np.array_equal(np.unique(clusters), range(clusters.max() + 1))
    matching = shares.shape == classes.shape == clusters.shape == (count,)
    require(numbered and matching, "the clusters do not add up")
    require(shares.min() > 0 and abs(shares.sum() - 1) < 1e-6, "the proportions do not sum to 1")
    arrays = {tuple(block["columns"]): block["parameters"] for block in stored["blocks"]}
    parameters = [_parameters(b, arrays[tuple(c.name for c in b.columns)], count) for b in blocks]
    prior = Prior(shares, bool(stored["equal_proportions"]), classes)
    if "bonuses" in stored:
        prior = prior.favouring(np.array(stored["bonuses"], dtype=float).reshape(count))
    if logit := stored["covariates"]:
        design = checked_record(Design, logit)
        shape = clusters.max() + 1, 1 + len(design.terms)
        coefficients = np.array(logit["coefficients"], float).reshape(shape)
        known = all(
            t.column in schema.rules and (t.level is None or t.level in design.levels[t.column])
            for t in design.terms
        )
        finite = np.isfinite(coefficients @ design.to_units).all()
        require(known and finite, "the covariates are wrong")
        prior = Logit(shares, False, classes, design, clusters, coefficients)
    return Model(blocks, tuple(parameters), prior, clusters)


def _constraints(stored: dict[str, Any]) -> Constraints:
    fixed = {name: np.array(means, dtype=float) for name, means in stored["fixed_means"].items()}
    structure, tails = Structure.parse(stored["covariance"]), stored["tails"] or np.inf
    values: dict[str, Any] = stored | {"structure": structure, "tails": tails, "fixed_means": {}}
    return replace(checked_record(Constraints, values), fixed_means=fixed)


def _exclusion(stored: dict[str, Any], schema: Schema) -> Exclusion:
    if "model" in stored:
        model, established = _model(stored["model"], schema), np.array(stored["established"], bool)
        require(established.shape == model.clusters.shape and established.any(), "a test is wrong")
        return FarRows(model, established, 1, float(stored["least"]))
    fences = checked_record(Fences, stored)
    require(fences.limits.keys() <= set(schema.used), "a fence has no column")
    return fences


def _column(stored: dict[str, Any]) -> Column:
    require(stored["family"] in FAMILIES, f"the family {stored['family']} is unknown")
    return checked_record(FAMILIES[stored["family"]], stored)


def _parameters(block: Block[Any, Any], stored: dict[str, Any], n_clusters: int) -> Parameters:
    template, arrays = block.initial(n_clusters), {}
    for name, like in template.arrays().items():
        arrays[name] = np.array(stored[name], dtype=like.dtype)
        finite = np.isfinite(arrays[name]).all()
        require(finite and arrays[name].shape == like.shape, f"the {name} are wrong")
    parameters = replace(template, **arrays)
    repaired = block.repaired(parameters).arrays()
    unchanged = all(np.allclose(repaired[name], arrays[name], 1e-6, 1e-9) for name in arrays)
    require(unchanged and not np.any(block.invalid(parameters)), "some parameters are impossible")
    return parameters
