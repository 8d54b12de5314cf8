"""`model.json`: all that prediction needs, as plain JSON. docs/results.md describes the format."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, TypeVar, get_origin, get_type_hints

import numpy as np

from mixtura.engine.model import Model
from mixtura.errors import InputError
from mixtura.families import FAMILIES, assemble
from mixtura.families.base import Block, Column, Constraints, Parameters
from mixtura.families.structure import Structure
from mixtura.search.fitted import Fitted, Summary
from mixtura.search.schema import Schema

FORMAT, FORMAT_VERSION = "mixtura model", 1
Loaded = TypeVar("Loaded")


def dumps(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def envelope(method: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT, "format_version": FORMAT_VERSION, "method": method, **content}


def to_document(fitted: Fitted) -> dict[str, Any]:
    model, constraints = fitted.model, fitted.model.constraints
    fixed = {
        n: [None if m != m else m for m in v.tolist()] for n, v in constraints.fixed_means.items()
    }
    return envelope(
        fitted.summary.method,
        {
            "cluster_names": fitted.cluster_names,
            "classes": model.classes.tolist(),
            "proportions": model.proportions.tolist(),
            "equal_proportions": model.equal_proportions,
            "constraints": {
                "covariance": constraints.structure.code,
                "standardize": constraints.standardize,
                "fixed_means": fixed,
            },
            "columns": [{"family": column.family, **asdict(column)} for column in model.columns],
            "blocks": [
                {
                    "columns": [column.name for column in block.columns],
                    "parameters": {name: array.tolist() for name, array in own.arrays().items()},
                }
                for block, own in model.parts()
            ],
            "schema": asdict(fitted.schema),
            "summary": asdict(fitted.summary),
        },
    )


def read(path: str | os.PathLike[str], build: Callable[[dict[str, Any]], Loaded]) -> Loaded:
    """Open a model file. Whatever goes wrong in `build` means that the file is damaged."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    try:
        document = json.loads(content)
        require(document["format"] == FORMAT, "it is some other JSON")
        version = document["format_version"]
        if version <= FORMAT_VERSION:
            require(version == FORMAT_VERSION, f"there is no format_version {version}")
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
        f"{path} has format_version {version}, from a newer mixtura; this one reads version "
        f"{FORMAT_VERSION}. Upgrade mixtura."
    )


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def from_document(document: dict[str, Any]) -> Fitted:
    """Kernels check no bounds, so every shape and value is checked here."""
    stored = document["constraints"]
    fixed = {name: np.array(means, dtype=float) for name, means in stored["fixed_means"].items()}
    columns = [_column(each) for each in document["columns"]]
    blocks = assemble(
        columns,
        Constraints(Structure.parse(stored["covariance"]), bool(stored["standardize"]), fixed),
    )
    proportions = np.array(document["proportions"], dtype=float)
    classes, names = np.array(document["classes"], dtype=int), list(document["cluster_names"])
    require(proportions.shape == classes.shape == (len(names),), "the clusters do not add up")
    require(
        proportions.min() > 0 and abs(proportions.sum() - 1) < 1e-6,
        "the proportions do not sum to 1",
    )
    parameters = (
        _parameters(b, each, len(names)) for b, each in zip(blocks, document["blocks"], strict=True)
    )
    model = Model(
        blocks, tuple(parameters), proportions, bool(document["equal_proportions"]), classes
    )
    schema = checked_record(Schema, document["schema"])
    require(
        columns and sorted(schema.used) == sorted(c.name for c in columns),
        "the columns do not add up",
    )
    return Fitted(model, schema, checked_record(Summary, document["summary"]), names)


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
    require(
        stored["columns"] == [column.name for column in block.columns], "the blocks do not add up"
    )
    template, arrays = block.initial(n_clusters), {}
    for name, like in template.arrays().items():
        arrays[name] = np.array(stored["parameters"][name], dtype=like.dtype)
        require(
            arrays[name].shape == like.shape and np.isfinite(arrays[name]).all(),
            f"the {name} are wrong",
        )
    parameters = replace(template, **arrays)
    repaired = block.repaired(parameters)
    sound = repaired and all(
        np.allclose(each, arrays[name], 1e-6, 1e-9) for name, each in repaired.arrays().items()
    )
    require(sound, "some parameters are impossible")
    return parameters
