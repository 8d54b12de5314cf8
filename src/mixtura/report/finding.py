"""What a fit found, in plain words. The page and the notebook view both open with it."""

import re
from collections.abc import Mapping
from typing import Any

from mixtura.arrays import Floats
from mixtura.engine.model import Model
from mixtura.result.clarity import Verdict, support_of, verdict
from mixtura.result.fitted import Result, Summary
from mixtura.table.spelling import listed, plural, quoted

#: The steps by which Kass and Raftery (1995) judge twice the log of a Bayes factor.
_MARGINS = ((10, "a wide margin"), (6, "a clear margin"), (2, "a narrow margin"))
_LONGEST_TAG = 9
_SOME_SUPPORT = 0.01
_CLARITY = {
    "clear": "A clear choice: the partitions that the evidence favours agree closely.",
    "fair": "A fair choice: the partitions that the evidence favours agree on most rows.",
    "close": "A close call: the evidence is about as good for quite different partitions.",
    "doubtful": "It is doubtful whether the rows have groups at all. This is their best partition.",
    "none": "The rows form one cloud: no partition stands out as those of real groups do.",
}


def short(name: Any, length: int = 160) -> str:
    """Shorten a text to its beginning and end, cutting between words where that loses little."""
    if len(text := str(name)) <= length:
        return text
    head = first_words(text, (length + 1) // 2)
    return f"{head}…{first_words(text[::-1], length - 1 - len(head))[::-1]}"


def first_words(text: str, length: int) -> str:
    gaps = re.finditer(r"[\s_/]", text[: length + 1])
    return text[: max((gap.start() for gap in gaps if gap.start() >= length / 3), default=length)]


def tags(names: list[Any]) -> list[Any]:
    """What stands for each cluster in tables and figures: a short name, or else a letter."""
    if all(len(str(name)) <= _LONGEST_TAG for name in names):
        return names
    return [f"{chr(ord('A') + k % 26)}{k // 26 or ''}" for k in range(len(names))]


def grouped(values: Mapping[str, str]) -> list[tuple[str, list[str]]]:
    """Each distinct value with the names that have it."""
    groups: dict[str, list[str]] = {}
    for name, value in values.items():
        groups.setdefault(value, []).append(name)
    return list(groups.items())


def percent(share: float) -> str:
    """A share in whole percents, which is 0% or 100% only if the share is exactly that."""
    text = f"{share:.0%}"
    if 0 < share < 1 and text in ("0%", "100%"):
        return "under 1%" if share < 0.5 else "over 99%"
    return text


def best_by_count(summary: Summary, criterion: str) -> dict[int, Mapping[str, Any]]:
    """For each number of clusters at which a candidate was scored, the one that was kept."""
    scored = (candidate for candidate in summary.candidates if candidate[criterion] is not None)
    worst_first = sorted(scored, key=lambda c: (c.get("kept", False), -c[criterion], c["chosen"]))
    return dict(sorted({candidate["n_clusters"]: candidate for candidate in worst_first}.items()))


def components(candidate: Mapping[str, Any]) -> int:
    return candidate.get("n_components", candidate["n_clusters"])


def searched(summary: Summary) -> bool:
    """Whether several counts were open. Among many clusters, only the chosen one gets a model."""
    fitted = {candidate["n_clusters"] for candidate in summary.candidates}
    return len(fitted | support_of(summary.choice or {}).keys()) > 1


def found_count(fitted: Result) -> int:
    """The number of clusters that the search chose, whichever has been asked for since."""
    summary, name = fitted.summary, fitted.summary.criterion
    if summary.choice:
        return summary.choice["n_clusters"]
    if summary.search_options is None:
        return fitted.model.n_clusters
    return min(best_by_count(summary, name).values(), key=lambda best: best[name])["n_clusters"]


def no_groups(fitted: Result) -> bool:
    """Whether the evidence is that the rows form one cloud."""
    summary = fitted.summary
    return _verdict(summary) == "none" or (searched(summary) and found_count(fitted) == 1)


def support_lines(fitted: Result) -> list[tuple[int, float, str]]:
    """The counts that the default search kept or gave some support, and a word for its choice."""
    support = support_of(fitted.summary.choice)
    shown = support and searched(fitted.summary)
    marks = {fitted.model.n_clusters: "asked for"} | {found_count(fitted): "chosen"}
    counts = {*fitted.alternatives, *(k for k in support if support[k] >= _SOME_SUPPORT)}
    return [(k, support.get(k, 0), marks.get(k, "")) for k in sorted(counts) if shown]


def headline(fitted: Result, n_rows: int) -> str:
    count, rows = fitted.model.n_clusters, plural(n_rows, fitted.unit)
    if count == 1 and searched(fitted.summary) and no_groups(fitted):
        return f"No distinct groups in {rows}"
    cut = ", cut from one cloud" * (count > 1 and no_groups(fitted))
    return f"{plural(count, 'cluster')} in {rows}{cut}"


def on_restating(column: str) -> str:
    return (
        f"The clusters only restate the column {quoted(column)}: it alone places nearly every row. "
        "Leave it out to see what else the rows hold."
    )


def on_the_count(fitted: Result) -> str:
    """Say how sure the number of clusters is."""
    summary, count = fitted.summary, fitted.model.n_clusters
    if (found := found_count(fitted)) != count:
        result = "found no groups, so these are mere slices" if found == 1 else f"chose {found}"
        return f"This number was asked for. The search itself {result}."
    if not searched(summary):
        if count > 1 and _verdict(summary) == "none":
            return "This number was asked for. The rows show no groups, so these are mere slices."
        return "The data did not choose this number of clusters: no other was tried."
    if summary.choice:
        return _on_the_support(summary.choice, count)
    name, counts = summary.criterion, [candidate["n_clusters"] for candidate in summary.candidates]
    tried = f"Of the models with {min(counts)} to {max(counts)} clusters"
    rivals = {k: best[name] for k, best in best_by_count(summary, name).items() if k != count}
    if not rivals:
        return f"{tried}, those with another number failed or fell far behind."
    rival = min(rivals, key=lambda k: rivals[k])
    gap = rivals[rival] - getattr(summary, name)
    verdict = next((words for least, words in _MARGINS if gap >= least), "a close call")
    text = (
        f"{tried}, one with {count} describes the table best. The runner-up has {rival} and is "
        f"{max(gap, 0):,.1f} points of {name.upper()} behind: {verdict}."
    )
    if count < max(counts) and count > max(rivals):
        text += " No larger model could be scored, so finer groups may exist."
    by_bic = best_by_count(summary, "bic")
    if name == "icl" and (other := min(by_bic, key=lambda k: by_bic[k]["bic"])) != count:
        text += f" BIC, which does not mind clusters that overlap, would choose {other}."
    return text


def _verdict(summary: Summary) -> Verdict | None:
    return verdict(summary.choice) if summary.choice else None


def _on_the_support(choice: Mapping[str, Any], count: int) -> str:
    if verdict(choice) == "none" and count > 1:
        return "One cluster was not allowed. The rows show no groups, so these are mere slices."
    others = support_of(choice)
    support = percent(others.pop(count))
    clarity = _CLARITY[verdict(choice) if count > 1 else "none"]
    text = f"{clarity} This number has {support} of the support"
    if others and (share := max(others.values())) >= _SOME_SUPPORT:
        text += f", and {max(others, key=others.__getitem__)} has {percent(share)}"
    return f"{text}."


def on_the_rows(fitted: Result, sure: float, threshold: float, doubts: Floats) -> str:
    """Say how well the clusters are separated.

    `sure` is the share of rows whose probability reaches `threshold`. One large cluster makes that
    high whatever the rest, so the wording follows `doubts`, each cluster's mean uncertainty, (K,).
    """
    clarity, doubt = _verdict(fitted.summary), float(doubts.mean())
    if no_groups(fitted):
        return "No gap parts the clusters. Cuts through noise also give means that differ."
    if doubt < 0.05:
        chosen = found_count(fitted) == fitted.model.n_clusters
        clear = chosen and clarity in (None, "clear", "fair")
        words = "The clusters are well separated" if clear else "By the model’s own account"
    else:
        words = "The clusters overlap " + ("a little" if doubt < 0.15 else "a good deal")
    return (
        f"{words}: {percent(sure)} of the {fitted.unit}s belong to theirs with a probability "
        f"of at least {threshold:.0%}."
    )


def in_words(model: Model) -> str:
    if (structure := model.structure) is None:
        return ""
    traits = {name: getattr(structure, name) for name in ("volume", "shape", "orientation")}
    traits = {"loadings": structure.orientation} if structure.factors else traits
    shared, varying = ([name for name in traits if traits[name] == letter] for letter in "EV")
    columns = "correlated columns" if structure.correlated else "uncorrelated columns"
    words = ["spherical" if structure.spherical else columns]
    words += [f"{plural(structure.factors, 'factor')} behind them"] if structure.factors else []
    words += [f"the same {listed(shared)} in all clusters"] if shared else []
    words += [f"each cluster with its own {listed(varying)}"] if varying else []
    words += ["heavy tails (Student's t)"] if model.tails == "heavy" else []
    if model.n_components > model.n_clusters:
        words.append(
            f"{model.n_components} such components make up {plural(model.n_clusters, 'cluster')}"
        )
    return "; ".join(words)


def python_call(fitted: Result) -> str:
    """The call that repeats a fit. Arrays that the model does not record appear as variables."""
    summary, training = fitted.summary, fitted.training
    given = summary.options if summary.search_options is None else summary.search_options
    options = ", ".join(f"{n}={v!r}" for n, v in given.items() if n not in ("labels", "covariates"))
    arguments = ["table"]
    source = training.source if training else None
    if getattr(source, "known", None) is not None:
        column = summary.options.get("labels")
        arguments.append(f"labels={column!r}" if column else "labels=labels")
    if covariates := summary.options.get("covariates"):
        arguments.append(f"covariates={covariates!r}")
    weights = getattr(source, "weights", None)
    if weights is not None and ((weights != 0) & (weights != 1)).any():
        arguments.append("sample_weight=weights")
    estimator = "KMeans" if summary.method == "kmeans" else "Mixture"
    switch = f".with_clusters({fitted.model.n_clusters})" * (summary.search_options is not None)
    return f"mixtura.{estimator}({options}).fit({', '.join(arguments)}){switch}"
