"""What `fit` and `predict` print."""

from collections.abc import Mapping, Sequence
from typing import Any

from mixtura.analysis.explanation import Explanation
from mixtura.analysis.profiles import LEADING_TRAITS
from mixtura.cli.console import say, show_table
from mixtura.report.finding import (
    found_count,
    grouped,
    on_restating,
    on_the_count,
    percent,
    searched,
    support_lines,
)
from mixtura.report.study import COEFFICIENT_HEADINGS, Study, cells, in_words
from mixtura.result.fitted import Result
from mixtura.table import Table
from mixtura.table.spelling import listed, plural

_MOST_COMPARED, _MOST_LEVELS, _MOST_NAMES = 12, 4, 20
_MOST_COLUMNS, _MOST_CLUSTERS, _BAR = 8, 20, 20


def show_fit(
    source: str, fitted: Result, document: Mapping[str, Any], explanation: Explanation
) -> None:
    summary, count = fitted.summary, fitted.model.n_clusters
    several, switched = searched(summary), found_count(fitted) != count
    chosen = several and not switched
    finding = "no groups (1 cluster)" if chosen and count == 1 else plural(count, "cluster")
    choice = f", chosen by {summary.criterion.upper()}" if chosen and not summary.choice else ""
    say(f"{source}: {finding} in {plural(summary.n_rows, fitted.unit)}{choice}", "bold")
    figures = [f"covariance {fitted.model.covariance}"] if fitted.model.covariance else []
    figures += ["heavy tails"] if fitted.model.tails == "heavy" else []
    if fitted.model.n_components > count:
        figures.append(plural(fitted.model.n_components, "component"))
    figures += [
        f"{name} {value:,.6g}"
        for name, value in summary.details.items()
        if isinstance(value, float)
    ]
    figures.append(f"log-likelihood {summary.log_likelihood:.2f}")
    figures.append(plural(summary.n_parameters, "parameter"))
    say(", ".join([*figures, f"BIC {summary.bic:.2f}", f"ICL {summary.icl:.2f}"]))
    if switched or (summary.choice and (several or count > 1)):
        say(on_the_count(fitted))
    if explanation.restated:
        say(on_restating(explanation.restated))
    show_sizes(fitted.cluster_names, document["sizes"], fitted.unit)
    show_explanation(explanation, fitted.cluster_names, fitted.unit)
    show_columns(fitted.families, document["left_out"])
    if shared := fitted.shared_columns:
        show_table("The same in all clusters", ("",), [(_names(shared),)])
    if summary.choice:
        _show_support(fitted)
    else:
        _show_candidates(summary.candidates, summary.criterion)
    if "comparison" in document:
        show_comparison(document["comparison"])


def show_explanation(explanation: Explanation, cluster_names: Sequence[Any], unit: str) -> None:
    """Print the profiles and the columns that matter most. A single cluster has neither."""
    if len(cluster_names) == 1:
        return
    rows = []
    shown = cluster_names[:_MOST_CLUSTERS]
    for name, traits in zip(shown, explanation.profiles.traits, strict=False):
        texts = [trait.text for trait in traits[:LEADING_TRAITS]] or ["much like the whole table"]
        rows += [(name, texts[0]), *(("", text) for text in texts[1:])]
    cut = f" of the first {_MOST_CLUSTERS} clusters" * (len(cluster_names) > _MOST_CLUSTERS)
    show_table(f"Profiles{cut}", ("", ""), rows, left=(0, 1))
    powers = [(explanation.columns[j], explanation.column_power[j]) for j in explanation.ranking]
    show_table(
        f"Columns that matter most (1: enough alone; {explanation.baseline_power:.2f}: no help)",
        ("", "", ""),
        ((name, f"{p:.2f}", "#" * round(_BAR * p)) for name, p in powers[:_MOST_COLUMNS]),
        left=(0, 2),
    )
    say()
    say(f"By the model's own account, {explanation.uncertainty:.1%} of {unit}s belong elsewhere.")


def show_checks(document: Mapping[str, Any], cluster_names: Sequence[Any]) -> None:
    if found := document.get("stability"):
        kinds = "resamples", "starts"
        labels = ["all (ARI)", *(f"cluster {name} (Jaccard)" for name in cluster_names)]
        scores = ((found[kind]["ari"], *found[kind]["jaccard"]) for kind in kinds)
        columns = ([f"{score:.2f}" for score in column] for column in scores)
        title = f"Stability over {found['resamples']['n_runs']} runs (1: always the same rows)"
        show_table(title, ("", *kinds), zip(labels, *columns, strict=True))
    if test := document.get("likelihood_ratio_test"):
        count = test["n_clusters"]
        verdict = (
            "fit clearly better" if test["p_value"] <= 0.05 else "fit no better than by chance"
        )
        say()
        say(
            f"{count + 1} clusters {verdict}: likelihood ratio {test['statistic']:.1f} against "
            f"{count}, p = {test['p_value']:.3g} from {test['n_resamples']} drawn tables."
        )


def show_study(study: Study, table: Table) -> None:
    if lines := study.coefficient_lines():
        title, header = f"Odds against cluster {study.names[0]}", ("cluster", *COEFFICIENT_HEADINGS)
        show_table(title, header, ((study.names[k], *line) for k, line in lines), left=(0, 1))
    for outcome, counted in zip(study.outcomes, study.counted, strict=True):
        levels, texts = zip(*cells(outcome, table, _MOST_LEVELS), strict=True)
        title = f"{outcome.column} by cluster (95% intervals, corrected for uncertain membership)"
        show_table(title, ("cluster", *levels), zip(study.names, *texts, strict=True))
        words = (w if isinstance(w, str) else str(study.names[w]) for w in in_words(counted, table))
        say(f"  As assigned, {''.join(words)}")


def show_sizes(names: Sequence[Any], sizes: Sequence[int], unit: str = "row") -> None:
    rows = (
        (name, f"{size:,}", f"{size / sum(sizes):.1%}")
        for name, size in zip(names, sizes, strict=True)
    )
    show_table("Clusters", ("cluster", f"{unit}s", "share"), rows)


def show_assigned(
    source: str, names: Sequence[Any], sizes: Sequence[int], unit: str = "row"
) -> None:
    assigned = f"{plural(sum(sizes), unit)} assigned to {plural(len(sizes), 'cluster')}"
    say(f"{source}: {assigned}", "bold")
    show_sizes(names, sizes, unit)


def _names(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= _MOST_NAMES else listed(names)


def show_columns(families: Mapping[str, str], left_out: Mapping[str, str]) -> None:
    rows = ((family, _names(names)) for family, names in grouped(families))
    show_table("Columns", ("", ""), rows, left=(0, 1))
    if left_out:
        rows = ((_names(names), reason) for reason, names in grouped(left_out))
        show_table("Left out", ("", ""), rows, left=(0, 1))


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _show_support(fitted: Result) -> None:
    if len(lines := support_lines(fitted)) > 1:
        rows = ((count, percent(part), mark and f"<- {mark}") for count, part, mark in lines)
        title = "Support for each K, which chooses the number. BIC does not; see fit_table.csv"
        show_table(title, ("K", "support", ""), rows, left=(2,))


def _show_candidates(candidates: Sequence[Mapping[str, Any]], criterion: str) -> None:
    """Print the best candidate for each K; then, if structures were compared, all candidates."""
    counts = sorted({candidate["n_clusters"] for candidate in candidates})
    ranked = sorted(
        candidates, key=lambda c: (not c["chosen"], c[criterion] is None, c[criterion] or 0)
    )
    criteria = list(dict.fromkeys(("bic", "icl", criterion)))
    rows = []
    for count in counts:
        best = next(candidate for candidate in ranked if candidate["n_clusters"] == count)
        fit = best["covariance"] or "", _number(best["log_likelihood"]), best["n_parameters"]
        scores = (_number(best[name]) for name in criteria)
        status = best["status"] if best[criterion] is None else ""
        rows.append((count, *fit, *scores, "<- chosen" if best["chosen"] else status))
    header = "K", "covariance", "log-likelihood", "parameters", *map(str.upper, criteria), ""
    several = len(candidates) > len(counts)
    title = "Best candidate for each K" if several else "Candidates"
    show_table(f"{title} (smaller criteria are better)", header, rows, left=(len(header) - 1,))
    if several:
        _show_grid(candidates, counts, criterion)


def _show_grid(
    candidates: Sequence[Mapping[str, Any]], counts: Sequence[int], criterion: str
) -> None:
    """Print how far each candidate is behind the chosen one, by structure and K."""
    (chosen,) = (candidate for candidate in candidates if candidate["chosen"])
    grid: dict[str, dict[int, str]] = {}
    for candidate in sorted(candidates, key=lambda c: c["covariance"][::-1].replace("I", "A")):
        if candidate is chosen:
            text = "best"
        elif candidate[criterion] is not None and chosen[criterion] is not None:
            text = f"{candidate[criterion] - chosen[criterion]:.0f}"
        else:
            text = "-" if candidate["log_likelihood"] is None else "x"
        grid.setdefault(candidate["covariance"], {})[candidate["n_clusters"]] = text
    rows = ((code, *(texts.get(count, "") for count in counts)) for code, texts in grid.items())
    title = (
        f"All candidates: {criterion.upper()} above the best (x: a collapsed or tiny "
        "cluster, -: behind on a sample)"
    )
    show_table(title, ("K", *map(str, counts)), rows)


def show_comparison(comparison: Mapping[str, Any]) -> None:
    column, ari = comparison["column"], comparison["ari"]
    title = f"Clusters against {column} (adjusted Rand index, ARI {ari:.3f})"
    if len(comparison["levels"]) > _MOST_COMPARED:
        say()
        say(title, "bold")
        return
    lines = zip(comparison["clusters"], comparison["counts"], strict=True)
    rows = ((name, *counts) for name, counts in lines)
    show_table(title, ("cluster", *comparison["levels"]), rows)
