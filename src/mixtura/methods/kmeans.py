"""Fit k-means. The result is a mixture with equal proportions and one variance."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mixtura.columns.preparation import Inputs, Preparation
from mixtura.columns.screening import Screening, identifiers_among
from mixtura.compute import progress
from mixtura.compute.threads import single_threaded_blas, thread_map
from mixtura.engine.observations import DIGEST_ROWS
from mixtura.errors import InputError
from mixtura.families.base import Constraints
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.gaussian.diagonal import DiagonalBlock
from mixtura.families.structure import EII
from mixtura.findings import Finding, Option
from mixtura.methods.conclusion import conclude
from mixtura.result.fitted import Result
from mixtura.search.centres import CentreSearch
from mixtura.search.race import Outcome
from mixtura.spec.spec import Spec
from mixtura.table import Table
from mixtura.table.spelling import plural


def fit_kmeans(inputs: Inputs, spec: Spec) -> Result:
    with single_threaded_blas(), np.errstate(all="ignore"):
        prepared = Preparation(inputs, spec, _numeric_columns)
        table, weights = prepared.kept.digest.table, prepared.kept.digest.weights
        learn = partial(Gaussian.learn, table, weights=weights, settings="")
        threads = spec.threads if table.n_rows >= DIGEST_ROWS else 1
        learned = thread_map(learn, prepared.screening.used, threads)
        columns = tuple(replace(c, censored=False) if c.censored else c for c in learned)
        standardize = spec.model.standardize
        if standardize is None and (standardize := _in_unlike_units(columns)):
            text = "The columns' spreads differ widely, so each was scaled to 1; "
            remedy = Option("standardize", False), " keeps their units."
            prepared.notices.append(Finding.of("standardized", text, *remedy))
        block = DiagonalBlock(columns, Constraints(EII, bool(standardize)))
        counts = prepared.possible_counts(columns)
        search, figures = CentreSearch(prepared, block), {}
        for done, count in enumerate(counts):
            progress.report(f"Trying {plural(count, 'cluster')}", done / len(counts))
            candidate, centres = search.solve(count)
            inertia = centres.inertia * prepared.weight_unit
            figures[candidate] = {"inertia": inertia, "n_iter": centres.n_iter}
    chosen = min(figures, key=lambda candidate: candidate.fit.criterion(prepared.criterion))
    outcome = Outcome(chosen, list(figures), list(figures))
    return conclude(prepared, outcome, _on_the_scales(block), figures)


def _numeric_columns(table: Table, keep: Collection[str]) -> Screening:
    """Use every numeric column. Only a table with names is searched for identifiers."""
    identifiers = identifiers_among(table, table.names) if table.named else []
    if len(identifiers) == len(table.names):
        identifiers = [name for name in identifiers if table.kind(name) != "number"]
    left_out = {n: Finding.of("identifier", "an identifier", column=n) for n in identifiers}
    for name in (n for n in table.names if table.kind(n) not in ("number", "date")):
        empty = table.kind(name) == "empty"
        reason = ("empty", "empty") if empty else ("unsuited", "not numbers, which k-means needs")
        left_out.setdefault(name, Finding.of(*reason, column=name))
    if len(left_out) == len(table.names):
        raise InputError(
            f"{table.source} has no column of measurements for k-means. A mixture takes "
            "categories too."
        )
    return Screening([name for name in table.names if name not in left_out], left_out)


def _in_unlike_units(columns: Sequence[Gaussian]) -> bool:
    """Whether one column would count ten times as much as the typical one."""
    scales = sorted(column.scale for column in columns)
    return scales[-1] ** 2 > 10 * scales[(len(scales) - 1) // 2] ** 2


def _on_the_scales(block: DiagonalBlock) -> list[Finding]:
    """A notice if one column's spread is so large that it decides the clusters."""
    widest, *others = sorted(block.columns, key=lambda column: -column.scale)
    if block.constraints.standardize or not others or widest.scale < 10 * others[0].scale:
        return []
    text = f'Column "{widest.name}" spreads so much more than the others that it decides '
    remedy = "the clusters. ", Option("standardize", True), " weighs the columns alike."
    return [Finding.of("dominant_column", text, *remedy, column=widest.name)]
