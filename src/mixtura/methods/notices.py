"""What the user should know of how a race ended."""

from mixtura.columns.preparation import Preparation
from mixtura.engine.data import LocalData
from mixtura.engine.device import DeviceData
from mixtura.engine.field import Field
from mixtura.engine.observations import any_of
from mixtura.findings import Finding
from mixtura.result.clarity import support_of, verdict
from mixtura.search.race import Outcome, Race
from mixtura.table.spelling import counted, listed, quoted
from mixtura.table.turning import looks_turned

_MOST_LISTED = 1000
#: Below this adjusted Rand index, about a tenth of the rows or more change cluster.
_UNSTABLE = 0.7


def on_the_subjects(prepared: Preparation) -> list[Finding]:
    """What the units of the fit are, or might rather be, and what its figures are adjusted for."""
    found, long, table = prepared.arrangement, prepared.screening.long, prepared.table
    if not found:
        hints = [long.finding()] if long else looks_turned(table)
        return hints if prepared.spec.method == "mixture" else []
    texts = {}
    if found.subject:
        texts["subjects"] = (
            f"The {table.as_given().n_rows:,} rows are of {table.n_rows:,} subjects. Each subject "
            "has one cluster, and sizes and shares are of subjects."
        )
    if found.adjusted_for:
        names = listed(map(quoted, found.adjusted_for))
        texts["adjusted"] = f"The profiles and parameters are adjusted for {names}."
    return [Finding.of(kind, text) for kind, text in texts.items()]


def on_the_count(prepared: Preparation, outcome: Outcome) -> list[Finding]:
    winner, _, entrants, choice, _ = outcome
    tried, texts = {entrant.count for entrant in entrants}, {}
    # A spatial search ends once more clusters stop helping, and its BIC is too rough to quote.
    spatial = isinstance(winner.fit.model.prior, Field)
    most = max(tried if spatial else prepared.counts)
    count = winner.fit.model.n_clusters if choice else winner.count
    possible = max(tried)
    if choice or (prepared.regresses and not spatial):
        possible = max(prepared.possible_counts(winner.fit.model.columns))
    if possible < most:
        texts["few_rows"] = (
            f"The table has too few distinct rows for more than {possible} clusters."
        )
    tried = set(support_of(choice)) if choice else tried
    if len(tried & set(prepared.counts)) > 1:
        if count == 1:
            least = prepared.spec.search.min_share
            sized = f" of at least {100 * least:g}%" if least else ""
            texts["no_groups"] = (
                f"No groups{sized} were found: one cluster describes the rows best."
            )
        elif count == max(most, *tried):
            texts["at_the_edge"] = (
                f"{count} clusters is the largest number tried, so more may fit better."
            )
    if choice and count > 1 and verdict(choice) == "doubtful":
        texts["doubtful"] = "It is doubtful whether the rows have groups: they may be one cloud."
    if choice and count > 1 and len(prepared.counts) == 1 and choice["agreement"] < _UNSTABLE:
        texts["unstable"] = (
            f"The partition is not stable: others with {count} clusters have about as much to "
            f"speak for them (expected adjusted Rand index {choice['agreement']:.2f})."
        )
    by_bic, by_icl = (min(entrants, key=lambda c: c.rank(n)).count for n in ("bic", "icl"))
    if by_bic != by_icl and not (spatial or choice):
        texts["criteria_disagree"] = (
            f"BIC and ICL disagree: BIC prefers K={by_bic} and ICL K={by_icl}. ICL asks for groups "
            "that stand apart; BIC also counts clusters that overlap."
        )
    return [Finding.of(kind, text) for kind, text in texts.items()]


def mixture_notices(prepared: Preparation, outcome: Outcome) -> list[Finding]:
    fit, texts = outcome.winner.fit, {}
    if fit.collapsed:
        texts["collapsed"] = (
            f"Every fit with {outcome.winner.count} clusters has one that is empty or rests on too "
            "few distinct rows, so its likelihood means little. Try fewer clusters or a simpler "
            "covariance."
        )
    tiny = (c for c in outcome.entrants if c.tiny and not (c.dropped or c.fit.collapsed))
    to_beat = fit.criterion(prepared.criterion)
    better = [c.count for c in tiny if c.fit.criterion(prepared.criterion) < to_beat]
    if better and not (outcome.choice or prepared.spec.search.min_share):
        texts["tiny_cluster"] = (
            f"A fit with {min(better)} clusters scores better, but one of them has too few rows to "
            "count as a group. Ask for that number to see it."
        )
    if outcome.winner.anchored:
        texts["anchored"] = (
            "The model is fitted to the chosen clusters, and is not at a maximum of the likelihood."
        )
    elif not fit.converged and prepared.spec.search.budget.tol:
        texts["unconverged"] = (
            f"The fit had not converged after {fit.n_iter} iterations. Allow more."
        )
    if outcome.agreement < _UNSTABLE:
        texts["unstable"] = (
            "The partition is not stable: another start fits about as well and groups the rows "
            f"differently (adjusted Rand index {outcome.agreement:.2f})."
        )
    if items := fit.model.trait:
        texts["trait"] = (
            f"One continuous trait lies behind {counted('column', list(map(quoted, items)))}: some "
            "rows score higher or lower on all of them. That is not counted as a difference "
            "between clusters."
        )
    notices = [Finding.of(kind, text) for kind, text in texts.items()]
    columns = fit.model.columns
    for remark in dict.fromkeys(*column.remarks for column in columns):
        names = [column.name for column in columns if remark in column.remarks]
        text = f"{remark}: {counted('column', list(map(quoted, names)))}."
        notices.append(Finding.of("column_form", text, others=tuple(names)))
    return notices


def on_the_device(prepared: Preparation, race: Race) -> list[Finding]:
    """Why a GPU that was asked for went unused, if it did."""
    data, search = race.fitter.data, prepared.spec.search
    if not prepared.backend:
        return []
    if isinstance(data, DeviceData):
        reason = data.obstacle(race.winner().fit.model)
        reason = reason or ("" if "em" in search.algorithms else "other algorithms than EM")
    else:
        reason = "small tables" if isinstance(data, LocalData) else "tables held by Dask"
    text = f"The fit ran on the CPU: the GPU does not take {reason}."
    return [Finding.of("device", text)] if reason else []


def on_the_outliers(prepared: Preparation) -> list[Finding]:
    if not prepared.kept.exclusions:
        return []
    rows = prepared.kept.given.matching(any_of(prepared.kept.exclusions), _MOST_LISTED)
    count = rows.n_rows
    listing = ", ".join(map(rows.table.row_name, range(min(count, 5)))) + ", ..." * (count > 5)
    if prepared.arrangement and prepared.arrangement.subject:
        listing = f"the subject{'s' * (count > 1)} of {listing}"
    text = f"A gross outlier ({listing}) was kept out of the fit. It is labelled and flagged."
    if count > 1:
        number = f"{count:,}{' or more' * (count == _MOST_LISTED)} gross outliers"
        text = f"{number} ({listing}) were kept out of the fit. They are labelled and flagged."
    return [Finding.of("outliers", text)]
