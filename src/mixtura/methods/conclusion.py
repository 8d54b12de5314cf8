"""From the end of a race to a `Result`."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from mixtura.arrays import Ints
from mixtura.columns.dependencies import Linear, Product
from mixtura.columns.labels import cluster_names
from mixtura.columns.plain_cells import sample_of
from mixtura.columns.preparation import Preparation
from mixtura.columns.schema import Schema
from mixtura.columns.screening import identifiers_among
from mixtura.engine.algorithms import Fit
from mixtura.engine.field import Field
from mixtura.engine.model import Model
from mixtura.engine.observations import DIGEST_ROWS
from mixtura.engine.prior import UNLABELLED, Prior
from mixtura.ensemble.ensemble import Ensemble, TrainingRows
from mixtura.errors import InputError
from mixtura.findings import Finding
from mixtura.methods.notices import on_the_count, on_the_outliers, on_the_subjects
from mixtura.result.fitted import Alternative, Result, Summary, Training
from mixtura.search.candidates import Candidate
from mixtura.search.race import Outcome
from mixtura.spec.spec import CRITERIA
from mixtura.table import Table


def conclude(
    prepared: Preparation,
    outcome: Outcome,
    notices: list[Finding],
    details: Mapping[Candidate, dict[str, Any]] | None = None,
) -> Result:
    spec, roles, screening = prepared.spec, prepared.roles, prepared.screening
    rows, table, fit = prepared.inputs.rows, prepared.table, outcome.winner.fit
    if not np.isfinite(fit.log_likelihood):
        raise InputError(
            f"No model gives every row of {table.source} a likelihood. Check for absurd values."
        )
    alternatives, fields = {}, dict[int, Prior]()
    for finalist in sorted(outcome.finalists, key=lambda finalist: finalist.fit.model.n_clusters):
        model = finalist.fit.model.take(_order(prepared, finalist.fit))
        names = cluster_names(model.n_clusters, prepared.kept.digest.known)
        figures = _figures(finalist.fit, dict(details[finalist]) if details else {})
        alternatives[len(names)] = Alternative(model.plain, names, figures)
        if isinstance(model.prior, Field):
            fields[len(names)] = model.prior
    reasons = roles.withheld | screening.left_out
    unused = [name for name in roles.withheld if name != roles.labels]
    naming = {*screening.identifiers, *identifiers_among(sample_of(table, DIGEST_ROWS), unused)}
    naming |= {name for name, reason in roles.withheld.items() if reason.kind == "subject"}
    model, names, figures = alternatives[fit.model.n_clusters]
    summary = Summary(
        method=spec.method,
        n_rows=rows.n_rows,
        total_weight=fit.total_weight,
        criterion="auto" if outcome.choice else prepared.criterion,
        algorithms=list(spec.search.algorithms),
        left_out={name: reasons[name] for name in table.names if name in reasons},
        identifiers=[name for name in table.names if name in naming],
        notices=[
            *on_the_subjects(prepared),
            *table.findings(screening.used),
            *prepared.notices,
            *on_the_count(prepared, outcome),
            *notices,
            *on_the_outliers(prepared),
        ],
        candidates=_records(prepared, outcome),
        options=spec.record,
        choice=outcome.choice or {},
        weight_kind=prepared.weight_kind,
        **figures,
    )
    chain = [draw.take(_order(prepared, fit)) for draw in fit.chain]
    partitions = None if isinstance(rows, Table) else rows
    training = Training(
        table, prepared.kept.source, fields, chain, partitions, *_filler(prepared, model)
    )
    covariates = prepared.design.columns if prepared.design else []
    derived = [name for name, reason in screening.left_out.items() if reason.others]
    schema = Schema.of(table, screening.used, covariates, derived, prepared.arrangement)
    return Result(
        model, schema, summary, names, prepared.kept.exclusions, alternatives, training=training
    )


def _filler(
    prepared: Preparation, model: Model
) -> tuple[Callable[[], TrainingRows | None], Callable[[], Ensemble | None]]:
    """`Training.to_fill` and `Training.ensemble`. A clustering of a complete table has neither."""
    spec, source, table = prepared.spec, prepared.kept.source, prepared.table
    wanted = prepared.leaves_model_open and spec.method in ("mixture", "imputer")
    sums = (*Linear.kinds, *Product.kinds)
    derived = [name for name, reason in prepared.screening.left_out.items() if reason.kind in sums]
    kinds = prepared.weight_kind == "frequency", spec.method == "imputer"

    @cache
    def rows() -> TrainingRows | None:
        if not wanted:
            return None
        return TrainingRows.of(model, source, table, derived, *kinds, spec.search.seed)

    @cache
    def ensemble() -> Ensemble | None:
        found = rows()
        return found.fit(spec.search.seed, spec.threads) if found else None

    return rows, ensemble


def _order(prepared: Preparation, fit: Fit) -> Ints:
    """The order in which to number the components: known classes first, then the other clusters by
    falling size. Fixed means and given centres keep the user's order."""
    model, classes = fit.model, fit.model.prior.classes
    if prepared.fixed_means or np.ndim(prepared.spec.search.init) == 2:
        return np.arange(model.n_components)
    sizes = fit.sizes if model.prior.equal else model.prior.proportions
    return np.lexsort(
        (-sizes, -model.by_cluster(sizes)[model.clusters], classes, classes == UNLABELLED)
    )


def _figures(fit: Fit, details: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Summary` that differ from count to count."""
    if isinstance(prior := fit.model.prior, Field):
        details["strength"] = prior.strength if fit.model.n_components > 1 else 0.0
    return {
        "log_likelihood": fit.log_likelihood,
        "n_parameters": fit.model.n_parameters,
        **{name: fit.criterion(name) for name in CRITERIA},
        "n_iter": details.pop("n_iter", fit.n_iter),
        "converged": bool(fit.converged),
        "history": list(fit.history),
        "details": details,
    }


def _records(prepared: Preparation, outcome: Outcome) -> list[dict[str, Any]]:
    """A record of each candidate, except at counts that were fitted only to gather evidence."""
    records = [
        entry.record() | {"kept": entry in outcome.finalists, "chosen": entry is outcome.winner}
        for entry in outcome.entrants
    ]
    if outcome.choice and (asked := prepared.spec.search.counts):
        return [record for record in records if record["n_clusters"] in asked]
    return records
