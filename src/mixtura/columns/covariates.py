"""From the columns that the user named as covariates or predictors to the terms of a model."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from mixtura.arrays import Floats
from mixtura.columns.plain_cells import sample_of
from mixtura.engine.logit import Design, Term
from mixtura.errors import InputError
from mixtura.families.categorical import Categorical
from mixtura.findings import Finding, Option
from mixtura.table import Table
from mixtura.table.numerals import all_whole
from mixtura.table.spelling import plural, quoted

#: The Newton step costs the square of the terms times the clusters, for every row.
_MOST_TERMS = 100
#: A batch effect that matters shows in some of so many columns.
_MOST_RESPONSES = 200


def design_of(
    table: Table, names: Mapping[str, str], weights: Floats, nominal: Collection[str]
) -> tuple[Design, list[Finding]]:
    """Numbers and dates enter as they are, and other or `nominal` columns as indicators of their
    levels. Each name comes with the option that gave it."""
    levels = {
        name: Categorical.learn(table, name, None, "").levels
        for name in names
        if table.kind(name) in ("text", "category") or (name in nominal and names[name] != "time")
    }
    terms = [
        Term(name, level, centre=0, scale=1, reach=1)
        for name in names
        for level in (levels[name][1:] or levels[name] if name in levels else (None,))
    ]
    if len(terms) > _MOST_TERMS:
        text = f" make {len(terms):,} terms, a term for each level, and the limit is {_MOST_TERMS}."
        raise InputError(
            Option(names[terms[-1].column]),
            text,
            " Leave out a column of many levels.",
            kind="limit",
        )
    raw = Design(tuple(terms), levels).raw(table)
    for j, (term, values) in enumerate(zip(terms, raw.T, strict=True)):
        seen = ~np.isnan(values) & (weights > 0)
        if not seen.any() or np.ptp(values[seen]) == 0:
            raise _useless(table, term, names, "does not vary. Leave it out of ")
        centre = float(np.average(values[seen], weights=weights[seen]))
        offsets = np.abs(values[seen] - centre)
        scale = float(np.average(offsets**2, weights=weights[seen]) ** 0.5)
        terms[j] = term._replace(centre=centre, scale=scale, reach=float(offsets.max() / scale))
    design = Design(tuple(terms), levels)
    for term in _dependent(design, design.matrix(table)[weights > 0])[:1]:
        raise _useless(table, term, names, "follows from those before it. Leave one out of ")
    incomplete = int(np.isnan(raw).any(axis=1).sum())
    text = f"A covariate is missing in {plural(incomplete, 'row')}. There it counts as its mean."
    return design, [Finding.of("missing_covariate", text)] if incomplete else []


def numbered_levels(table: Table, names: Sequence[str], responses: Sequence[str]) -> list[str]:
    """The columns of whole numbers that name levels, as batches 1 to 8 do. For some response, BIC
    then prefers a mean at each value to a smooth curve through the values."""
    table, room, found = sample_of(table), _MOST_TERMS - len(names), []
    numeric = [name for name in responses if table.kind(name) == "number"][:_MOST_RESPONSES]
    for name in (name for name in names if table.kind(name) == "number" and numeric):
        values = table.numbers(name).values
        distinct, codes = np.unique(values[known := ~np.isnan(values)], return_inverse=True)
        if not (2 < len(distinct) <= min(room, len(codes) / 3) and all_whole(distinct)):
            continue
        cells = np.ma.masked_invalid([table.numbers(other).values[known] for other in numeric])
        centred, degree = cells.anom(axis=1).filled(0).T, min(max(len(distinct) // 3, 1), 3)
        curve = np.vander((values[known] - distinct.mean()) / np.ptp(distinct), degree + 1)
        smooth, free = (
            ((centred - terms @ np.linalg.lstsq(terms, centred)[0]) ** 2).sum(axis=0)
            for terms in (curve, np.eye(len(distinct))[codes])
        )
        if (smooth > free * len(codes) ** ((len(distinct) - degree - 1) / len(codes))).any():
            found.append(name)
            room -= len(distinct)
    return found


def _dependent(design: Design, matrix: Floats) -> list[Term]:
    """The terms of a design `matrix`, (n, 1 + terms), that are linear in those before them."""
    lengths = np.resize(np.abs(np.diag(np.linalg.qr(matrix, mode="r"))), matrix.shape[1])
    lengths[len(matrix) :] = 0
    return [design.terms[j - 1] for j in np.flatnonzero(lengths < 1e-6 * np.sqrt(len(matrix)))]


def _useless(table: Table, term: Term, options: Mapping[str, str], fault: str) -> InputError:
    option = options[term.column]
    noun = {"covariates": "covariate", "predictors": "predictor"}.get(option, "column")
    text = f"{table.source}: the {noun} {quoted(term.name)} {fault}"
    return InputError(text, Option(option), ".", column=term.column)
