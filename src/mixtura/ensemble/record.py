"""An ensemble in `model.json`. Its arrays are large, so they are float64 in base64."""

import base64
from dataclasses import asdict
from typing import Any

import numpy as np

from mixtura.arrays import Floats
from mixtura.ensemble.coding import Coding
from mixtura.ensemble.ensemble import Ensemble
from mixtura.ensemble.section import Section
from mixtura.ensemble.stack import Member, Stack
from mixtura.families.gaussian.correlated import CorrelatedNormals
from mixtura.records import checked_record


def to_record(ensemble: Ensemble) -> dict[str, Any]:
    def of_stack(stack: Stack) -> dict[str, Any]:
        rows, columns = np.tril_indices(len(stack.logged))
        return {
            "members": stack.members,
            "logged": bool(stack.logged.any()),
            "variances": _packed(stack.variances),
            "proportions": _packed(stack.proportions),
            "means": _packed(stack.normals.means),
            "covariances": _packed(stack.normals.covariances[:, rows, columns]),
        }

    sections = [
        {
            "codings": list(map(asdict, section.codings)),
            "stacks": list(map(of_stack, section.stacks)),
            "weights": _packed(section.weights),
            "stretch": section.stretch,
        }
        for section in ensemble.sections
    ]
    return {"sections": sections, "n_rows": ensemble.n_rows}


def from_record(record: dict[str, Any]) -> Ensemble:
    """A ValueError if it is damaged. Kernels check no bounds, so every shape is checked here."""
    return Ensemble(tuple(map(_section, record["sections"])), int(record["n_rows"]))


def _section(record: dict[str, Any]) -> Section:
    codings = checked_record(tuple[Coding, ...], record["codings"])
    stacks = tuple(_stack(stored, codings) for stored in record["stacks"])
    count = sum(len(stack.members) for stack in stacks)
    weights = _unpacked(record["weights"], len(codings), count)
    return Section(codings, stacks, weights, float(record["stretch"]))


def _stack(record: dict[str, Any], codings: tuple[Coding, ...]) -> Stack:
    members = checked_record(tuple[Member, ...], record["members"])
    flags = [(coding.skewed and record["logged"], coding.indicators) for coding in codings]
    logged, indicators = np.repeat(np.array(flags, bool), [c.width for c in codings], axis=0).T
    count, d = sum(member.n_components for member in members), len(logged)
    triangles = _unpacked(record["covariances"], count, d * (d + 1) // 2)
    covariances, (rows, columns) = np.empty((count, d, d)), np.tril_indices(d)
    covariances[:, rows, columns] = covariances[:, columns, rows] = triangles
    means, proportions = (
        _unpacked(record["means"], count, d),
        _unpacked(record["proportions"], count),
    )
    normals = CorrelatedNormals(means, covariances, np.zeros(count, dtype=bool))
    sizes = [member.n_components for member in members]
    if min(*sizes, float(proportions.min())) <= 0 or np.isnan(normals.whitening[1]).any():
        raise ValueError("a mixture of the ensemble is impossible")
    return Stack(
        members, logged, indicators, _unpacked(record["variances"], d), proportions, normals
    )


def _packed(values: Floats) -> str:
    return base64.b64encode(values.astype("<f8").tobytes()).decode()


def _unpacked(text: str, *shape: int) -> Floats:
    values = (
        np.frombuffer(base64.b64decode(text, validate=True), "<f8").astype(float).reshape(shape)
    )
    if not np.isfinite(values).all():
        raise ValueError("a number of the ensemble is not finite")
    return values
