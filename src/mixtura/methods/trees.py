"""Build a tree of nested clusters, and cut it."""

from typing import Any

from mixtura.columns.distances import measure
from mixtura.compute import progress
from mixtura.distance import trees
from mixtura.distance.agglomeration import STRUCTURES
from mixtura.distance.linkages import GEOMETRIC, build_tree, suited_metrics
from mixtura.distance.quality import cophenetic_correlation
from mixtura.errors import InputError
from mixtura.findings import Finding
from mixtura.methods.silhouette import choose, possible_counts
from mixtura.result.partition import Tree
from mixtura.spec.spec import Spec
from mixtura.table.spelling import plural


def fit_tree(data: Any, spec: Spec) -> Tree:
    if spec.distance.metric != "auto":
        _suited_linkage(spec.distance.linkage, spec.distance.metric)
    measured = measure(data, spec)
    method, notices = _suited_linkage(spec.distance.linkage, measured.metric_name)
    counts = possible_counts(spec.search.counts, len(measured.space))
    progress.report("Building the tree")
    linkage = build_tree(measured.space, method)
    distinct = trees.clusters_at(linkage, 0)
    if spec.distance.height is not None:
        counts = [trees.clusters_at(linkage, spec.distance.height)]
    elif counts[0] > distinct and spec.search.counts:
        rows, counts = plural(distinct, "distinct row"), counts[:1]
        text = f"There are only {rows}, so equal rows are in different clusters."
        notices.append(Finding.of("few_rows", text))
    else:
        counts = [k for k in counts if k <= distinct] or [1]
    partition = choose(measured, {k: trees.cut(linkage, k) for k in counts}, notices)
    return Tree(method, linkage, cophenetic_correlation(measured.space, linkage), partition)


def _suited_linkage(method: str, metric: str) -> tuple[str, list[Finding]]:
    """The linkage to use, and any notice about it. Raises if it has no meaning with the metric."""
    if method == "auto":
        method = "ward" if metric in ("euclidean", "mahalanobis", "gower") else "average"
    suited = suited_metrics(method)
    if suited and metric not in suited:
        advice = (
            "It needs complete numeric columns: leave out the others, or fit a mixture."
            if method in STRUCTURES and metric == "gower"
            else f"Use average linkage, or one of the metrics {', '.join(suited)}."
        )
        raise InputError(
            f"{method} linkage works with the means of clusters, and has no meaning with {metric} "
            f"distances. {advice}"
        )
    notices = {
        "gower": f"Heights are for the roots of Gower distances, as {method} linkage requires.",
        "precomputed": f"Took the distances to be Euclidean, as {method} linkage requires.",
    }
    noted = method in GEOMETRIC and metric in notices
    return method, [Finding.of("geometric_linkage", notices[metric])] if noted else []
