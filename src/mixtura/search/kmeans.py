"""Fit k-means to a table. The result is a mixture with equal proportions and one variance."""

from dataclasses import replace
from typing import Any

import numpy as np

from mixtura.arrays import Floats
from mixtura.compute import progress
from mixtura.compute.threads import single_threaded_blas
from mixtura.errors import InputError, require_choice
from mixtura.families.base import Constraints
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.gaussian.diagonal import DiagonalBlock
from mixtura.families.structure import EII
from mixtura.search import settings as checked
from mixtura.search.centres import CentreSearch, Stopping
from mixtura.search.fitted import Fitted, Training
from mixtura.search.fitting import Rows, largest_first, preview, source_of, summarize
from mixtura.search.notices import count_notices, disagreement
from mixtura.search.options import Options
from mixtura.search.preparation import possible_counts
from mixtura.search.schema import Schema
from mixtura.search.screening import Screening, identifiers_among
from mixtura.search.selection import Selection
from mixtura.search.settings import Settings
from mixtura.table import Table
from mixtura.table.spelling import plural

_INITS = ("k-means++", "kmeans++", "auto", "random", "refined")


def fit_kmeans(
    rows: Rows, options: Options, stopping: Stopping, weights: Floats | None = None
) -> Fitted:
    """`options.init` is a kind of start, or centres in the data's units."""
    table = preview(rows)
    roles = options.roles(table)
    source = source_of(rows, roles, weights)
    given = None if isinstance(options.init, str) else options.init
    settings = _settings(table, source.n_rows, options, given, stopping)
    digest = source.digest(settings.seed)
    screening = _numeric_columns(digest.table)
    learned = (Gaussian.learn(digest.table, name, digest.weights, "") for name in screening.used)
    block = DiagonalBlock(
        tuple(replace(c, censored=False) for c in learned), Constraints(EII, settings.standardize)
    )
    counts = possible_counts(settings, digest, block.columns, 0)
    with single_threaded_blas(), np.errstate(all="ignore"):
        search, solutions = CentreSearch(source, digest, block, settings, stopping), []
        for done, count in enumerate(counts):
            progress.report(f"Trying {plural(count, 'cluster')}", done / len(counts))
            if given is None:
                kind = require_choice("init", options.init, _INITS)
                solutions.append(search.from_starts(kind, count))
            else:
                solutions.append(search.from_centres(given))
    result, chosen = min(solutions, key=lambda s: s.candidate.fit.criterion(settings.criterion))
    candidates, count = [each.candidate for each in solutions], chosen.n_clusters
    notices = (
        table.notices(screening.used)
        + count_notices(chosen, candidates, settings.counts)
        + disagreement(candidates)
        + _scale_notices(block)
    )
    summary = replace(
        summarize(rows, roles, screening, Selection(chosen, candidates), settings.criterion),
        method="kmeans",
        n_iter=result.n_iter,
        converged=result.n_iter < stopping.max_iter,
        notices=notices,
        options=options.record(),
        details={"inertia": result.inertia},
    )
    # Given centres keep their order.
    model = chosen.fit.model.take(largest_first(chosen.fit) if given is None else np.arange(count))
    training = Training(table, source, partitions=None if isinstance(rows, Table) else rows)
    return Fitted(model, Schema.of(table, screening.used), summary, list(range(count)), training)


def _settings(
    table: Table, n_rows: int, options: Options, given: Any, stopping: Stopping
) -> Settings:
    checked.whole_number("max_iter", stopping.max_iter, 0)
    for tolerance in (stopping.tol, stopping.inertia_tol):
        checked.budget(None, tolerance)
    count = len(given) if given is not None and options.n_clusters is None else options.n_clusters
    algorithm = "cem" if options.algorithm == "lloyd" else options.algorithm
    require_choice("algorithm", algorithm, ("cem", "sem", "caem", "lloyd"))
    plain = replace(options, n_clusters=count, covariance="EII", init="auto", algorithm=algorithm)
    return plain.settings(table, n_rows, None)


def _numeric_columns(table: Table) -> Screening:
    """An array's columns are all meant. Of a table's, those that are measurements."""
    identifiers = identifiers_among(table, table.names) if table.named else []
    if len(identifiers) == len(table.names):
        identifiers = [name for name in identifiers if table.kind(name) != "number"]
    left_out = dict.fromkeys(identifiers, "an identifier")
    for name in table.names:
        if table.kind(name) not in ("number", "date") and name not in left_out:
            left_out[name] = (
                "empty" if table.kind(name) == "empty" else "not numbers, which k-means needs"
            )
    if len(left_out) == len(table.names):
        raise InputError(
            f"{table.source} has no column of measurements for k-means. A "
            "mixture takes categories too."
        )
    return Screening([name for name in table.names if name not in left_out], left_out, identifiers)


def _scale_notices(block: DiagonalBlock) -> list[str]:
    widest, *others = sorted(block.columns, key=lambda column: -column.scale)
    if block.constraints.standardize or not others or widest.scale < 10 * others[0].scale:
        return []
    return [
        f'Column "{widest.name}" spreads so much more than the others that it decides the '
        "clusters. Standardise to weigh the columns alike."
    ]
