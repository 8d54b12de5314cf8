"""What `fit` and `predict` print."""

from collections.abc import Mapping, Sequence
from typing import Any

from mixtura.analysis.explanation import Explanation
from mixtura.cli.console import say, show_table
from mixtura.cli.explanation import show_explanation
from mixtura.report.finding import on_the_count
from mixtura.report.study import Study, cells, in_words
from mixtura.result.clarity import support_of
from mixtura.result.fitted import Result
from mixtura.table import Table
from mixtura.table.spelling import listed, plural

_MOST_COMPARED, _MOST_LEVELS = 12, 4


def show_fit(
    source: str, fitted: Result, document: Mapping[str, Any], explanation: Explanation
) -> None:
    summary, count = fitted.summary, fitted.model.n_clusters
    searched = len({each["n_clusters"] for each in summary.candidates}) > 1
    finding = "no groups (1 cluster)" if searched and count == 1 else plural(count, "cluster")
    choice = f", chosen by {summary.criterion.upper()}" if searched and not summary.choice else ""
    say(f"{source}: {finding} in {plural(summary.n_rows, 'row')}{choice}", "bold")
    figures = [f"covariance {fitted.model.covariance}"] if fitted.model.covariance else []
    figures += ["heavy tails"] if fitted.model.tails == "heavy" else []
    if fitted.model.n_components > count:
        figures.append(plural(fitted.model.n_components, "component"))
    figures += [
        f"{name} {value:,.6g}"
        for name, value in summary.details.items()
        if isinstance(value, float)
    ]
    figures += [
        f"log-likelihood {summary.log_likelihood:.2f}",
        plural(summary.n_parameters, "parameter"),
    ]
    say(", ".join([*figures, f"BIC {summary.bic:.2f}", f"ICL {summary.icl:.2f}"]))
    if summary.choice and (searched or count > 1):
        say(on_the_count(fitted))
    show_sizes(fitted.cluster_names, document["sizes"])
    show_explanation(explanation, fitted.cluster_names)
    show_columns(fitted.families, document["left_out"])
    if shared := fitted.shared_columns:
        show_table("The same in all clusters", ("",), [_grouped(dict.fromkeys(shared, ""))[0][1:]])
    if summary.choice:
        _show_alternatives(summary.candidates, summary.choice)
    else:
        _show_candidates(summary.candidates, summary.criterion)
    if "comparison" in document:
        show_comparison(document["comparison"])


def show_study(study: Study, table: Table) -> None:
    if study.coefficients is not None and len(study.names) > 1:
        rows = ((*own[:2], f"{own[2]:.4g}", f"{own[3]:.3g}") for own in study.coefficients.rows())
        title = f"Log-odds against cluster {study.names[0]}"
        show_table(title, ("cluster", "term", "estimate", "error"), rows, left=(0, 1))
    for outcome in study.outcomes:
        levels, texts = zip(*cells(outcome, table, _MOST_LEVELS), strict=True)
        title = f"{outcome.column} by cluster (95% intervals, corrected for uncertain membership)"
        show_table(title, ("cluster", *levels), zip(study.names, *texts, strict=True))
        words = in_words(outcome, table)
        say("  " + "".join(w if isinstance(w, str) else str(study.names[w]) for w in words))


def show_sizes(names: Sequence[Any], sizes: Sequence[int]) -> None:
    rows = (
        (name, f"{size:,}", f"{size / sum(sizes):.1%}")
        for name, size in zip(names, sizes, strict=True)
    )
    show_table("Clusters", ("cluster", "rows", "share"), rows)


def _grouped(values: Mapping[str, str]) -> list[tuple[str, str]]:
    groups: dict[str, list[str]] = {}
    for name, value in values.items():
        groups.setdefault(value, []).append(name)
    return [
        (value, ", ".join(names) if len(names) <= 20 else listed(names))
        for value, names in groups.items()
    ]


def show_columns(families: Mapping[str, str], left_out: Mapping[str, str]) -> None:
    show_table("Columns", ("", ""), _grouped(families), left=(0, 1))
    if left_out:
        show_table("Left out", ("", ""), (pair[::-1] for pair in _grouped(left_out)), left=(0, 1))


def _number(value: float | None, digits: int = 2) -> str:
    return "" if value is None else f"{value:.{digits}f}"


def _show_alternatives(candidates: Sequence[Mapping[str, Any]], choice: Mapping[str, Any]) -> None:
    support = support_of(choice)
    rows = [
        (
            each["n_clusters"],
            f"{support.get(each['n_clusters'], 0):.0%}",
            each["covariance"] or "",
            each["tails"] or "",
            each["n_components"],
            _number(each["bic"]),
            "<- chosen" * each["chosen"],
        )
        for each in sorted(candidates, key=lambda each: each["n_clusters"])
        if each["kept"]
    ]
    if len(rows) > 1:
        header = "K", "support", "covariance", "tails", "components", "BIC", ""
        show_table("The best partition for each K (see alternatives.csv)", header, rows)


def _show_candidates(candidates: Sequence[Mapping[str, Any]], criterion: str) -> None:
    """Each count's best in full; then, if structures were compared, every candidate's criterion."""
    counts = sorted({each["n_clusters"] for each in candidates})
    best = [
        min(
            (each for each in candidates if each["n_clusters"] == count),
            key=lambda each: (not each["chosen"], each[criterion] is None, each[criterion] or 0),
        )
        for count in counts
    ]
    criteria = list(dict.fromkeys(("bic", "icl", criterion)))
    header = (
        "K",
        "covariance",
        "log-likelihood",
        "parameters",
        *map(str.upper, criteria),
        "",
    )
    rows = (
        (
            each["n_clusters"],
            each["covariance"] or "",
            _number(each["log_likelihood"]),
            each["n_parameters"],
            *(_number(each[name]) for name in criteria),
            "<- chosen"
            if each["chosen"]
            else ""
            if each[criterion] is not None
            else each["status"],
        )
        for each in best
    )
    several = len(candidates) > len(counts)
    title = "Best candidate for each K" if several else "Candidates"
    show_table(f"{title} (smaller criteria are better)", header, rows, left=(len(header) - 1,))
    if several:
        _show_grid(candidates, counts, criterion)


def _show_grid(
    candidates: Sequence[Mapping[str, Any]], counts: Sequence[int], criterion: str
) -> None:
    (chosen,) = (each for each in candidates if each["chosen"])
    cells: dict[str, dict[int, str]] = {}
    for each in sorted(candidates, key=lambda each: each["covariance"][::-1].replace("I", "A")):
        scored = each[criterion] is not None and chosen[criterion] is not None
        behind = (
            f"{each[criterion] - chosen[criterion]:.0f}"
            if scored
            else "-"
            if each["log_likelihood"] is None
            else "x"
        )
        cells.setdefault(each["covariance"], {})[each["n_clusters"]] = (
            "best" if each is chosen else behind
        )
    rows = ((code, *(own.get(count, "") for count in counts)) for code, own in cells.items())
    title = (
        f"All candidates: {criterion.upper()} above the best (x: a collapsed or tiny "
        "cluster, -: behind on a sample)"
    )
    show_table(title, ("K", *map(str, counts)), rows)


def show_comparison(comparison: Mapping[str, Any]) -> None:
    title = (
        f"Clusters against {comparison['column']} (adjusted Rand index, ARI "
        f"{comparison['ari']:.3f})"
    )
    if len(comparison["levels"]) > _MOST_COMPARED:
        say()
        say(title, "bold")
        return
    rows = (
        (name, *counts)
        for name, counts in zip(comparison["clusters"], comparison["counts"], strict=True)
    )
    show_table(title, ("cluster", *comparison["levels"]), rows)
