"""From the winner of a race to a `Result`, with what the user should know of how the race ended."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mixtura.columns.labels import cluster_names
from mixtura.columns.preparation import Preparation
from mixtura.columns.schema import Schema
from mixtura.columns.screening import identifiers_among
from mixtura.engine.field import Field
from mixtura.engine.observations import DIGEST_ROWS, Observations, any_of
from mixtura.engine.prior import UNLABELLED
from mixtura.errors import InputError
from mixtura.findings import Finding
from mixtura.result.fitted import Result, Summary, Training
from mixtura.search.candidates import Candidate
from mixtura.spec.spec import CRITERIA
from mixtura.table import Table
from mixtura.table.spelling import counted, quoted

_MOST_LISTED = 1000


def conclude(
    prepared: Preparation,
    chosen: Candidate,
    candidates: Sequence[Candidate],
    notices: list[Finding],
    **details: Any,
) -> Result:
    fit, spec, roles, screening = chosen.fit, prepared.spec, prepared.roles, prepared.screening
    rows, table, prior = prepared.inputs.rows, prepared.inputs.table, fit.model.prior
    if not np.isfinite(fit.log_likelihood):
        raise InputError(
            f"No model gives every row of {table.source} a likelihood. Check for absurd values."
        )
    # Known classes keep their order, before any other cluster; then the largest comes first.
    sizes = fit.sizes if prior.equal else prior.proportions
    order = np.lexsort((-sizes, prior.classes, prior.classes == UNLABELLED))
    if prepared.fixed_means or np.ndim(spec.search.init) == 2:
        order.sort()
    if isinstance(prior, Field):
        details["strength"] = prior.strength if chosen.count > 1 else 0.0
    model, reasons = fit.model.take(order), roles.withheld | screening.left_out
    unused = [name for name in roles.withheld if name != roles.labels]
    naming = {*screening.identifiers, *identifiers_among(table.take(slice(DIGEST_ROWS)), unused)}
    notices = [*prepared.notices, *_on_the_count(prepared, chosen, candidates), *notices]
    if prepared.exclusions:
        notices.append(
            _set_aside(prepared.given.matching(any_of(prepared.exclusions), _MOST_LISTED))
        )
    summary = Summary(
        method=spec.method,
        n_rows=rows.n_rows,
        total_weight=fit.total_weight,
        log_likelihood=fit.log_likelihood,
        n_parameters=model.n_parameters,
        **{name: fit.criterion(name) for name in CRITERIA},
        criterion=spec.search.criterion,
        algorithms=list(spec.search.algorithms),
        n_iter=details.pop("n_iter", fit.n_iter),
        converged=bool(fit.converged),
        history=list(fit.history),
        left_out={name: reasons[name] for name in table.names if name in reasons},
        identifiers=[name for name in table.names if name in naming],
        notices=table.findings(screening.used) + notices,
        candidates=[each.record() | {"chosen": each is chosen} for each in candidates],
        options=spec.record,
        details=details,
    )
    chain, parts = (
        [each.take(order) for each in fit.chain],
        None if isinstance(rows, Table) else rows,
    )
    training = Training(table, prepared.source, model.prior, chain, parts)
    names = cluster_names(model.n_clusters, prepared.digest.known)
    schema = Schema.of(table, screening.used)
    return Result(model.plain, schema, summary, names, prepared.exclusions, training)


def _on_the_count(
    prepared: Preparation, chosen: Candidate, candidates: Sequence[Candidate]
) -> list[Finding]:
    tried, texts = {each.count for each in candidates}, {}
    # A spatial search ends once more clusters stop helping, and its BIC is too rough to quote.
    spatial = isinstance(chosen.fit.model.prior, Field)
    most = max(tried if spatial else prepared.counts)
    if max(tried) < most:
        texts["few_rows"] = (
            f"The table has too few distinct rows for more than {max(tried)} clusters."
        )
    if len(tried) > 1 and chosen.count == 1:
        texts["no_groups"] = "No groups were found: one cluster describes the rows best."
    elif len(tried) > 1 and chosen.count == most:
        texts["at_the_edge"] = (
            f"{most} clusters is the largest number tried, so more may fit better."
        )
    by_bic, by_icl = (min(candidates, key=lambda c: c.rank(n)).count for n in ("bic", "icl"))
    if by_bic != by_icl and not spatial:
        texts["criteria_disagree"] = (
            f"BIC and ICL disagree: BIC prefers K={by_bic} and ICL K={by_icl}. ICL asks for groups "
            "that stand apart; BIC also counts clusters that overlap."
        )
    return [Finding.of(*each) for each in texts.items()]


def mixture_notices(
    prepared: Preparation, chosen: Candidate, candidates: Sequence[Candidate]
) -> list[Finding]:
    fit, search, texts = chosen.fit, prepared.spec.search, {}
    if fit.collapsed:
        texts["collapsed"] = (
            f"Every fit with {chosen.count} clusters has one that is empty or rests on too few "
            "distinct rows, so its likelihood means little. Try fewer clusters or a simpler "
            "covariance."
        )
    tiny = (c for c in candidates if c.tiny and not (c.dropped or c.fit.collapsed))
    score = fit.criterion(search.criterion)
    if better := [c.count for c in tiny if c.fit.criterion(search.criterion) < score]:
        texts["tiny_cluster"] = (
            f"A fit with {min(better)} clusters scores better, but one of them has too few rows to "
            "count as a group. Ask for that number to see it."
        )
    if not fit.converged and search.budget.tol:
        texts["unconverged"] = (
            f"The fit had not converged after {fit.n_iter} iterations. Allow more."
        )
    notices, remarks = [Finding.of(*each) for each in texts.items()], dict[str, list[str]]()
    for column in (each for each in fit.model.columns if each.remark):
        remarks.setdefault(str(column.remark), []).append(column.name)
    for remark, names in remarks.items():
        text = f"{remark}: {counted('column', list(map(quoted, names)))}."
        notices.append(Finding.of("column_form", text, others=tuple(names)))
    return notices


def _set_aside(rows: Observations) -> Finding:
    count, table = rows.n_rows, rows.table
    listing = ", ".join(map(table.row_name, range(min(count, 5)))) + ", ..." * (count > 5)
    text = f"A gross outlier ({listing}) was kept out of the fit. It is labelled and flagged."
    if count > 1:
        number = f"{count:,}{' or more' * (count == _MOST_LISTED)} gross outliers"
        text = f"{number} ({listing}) were kept out of the fit. They are labelled and flagged."
    return Finding.of("outliers", text)
