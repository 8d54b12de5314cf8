"""`mixtura tree`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from mixtura.cli import fit_options as f
from mixtura.cli import options as o
from mixtura.cli.console import command, working
from mixtura.spec import defaults

if TYPE_CHECKING:
    from mixtura.cli.distance_methods import Outcome
    from mixtura.result.partition import Tree

_FILES = ("clusters.csv", "clustered.csv", "summary.json", "tree.nwk", "dendrogram.png")


@o.reading
def tree(
    data: o.Data,
    clusters: Annotated[
        str | None,
        Option(
            "--clusters",
            "-k",
            metavar="K",
            help="Number of clusters, or those to choose from by silhouette.  [default: 2-10]",
        ),
    ] = None,
    height: Annotated[float | None, Option(metavar="H", help="Cut at this height instead.")] = None,
    output: o.Output = o.DEFAULT_OUTPUT,
    linkage: Annotated[
        str,
        Option(
            metavar="NAME",
            help="single, complete, average, weighted, ward, centroid, median, divisive, or a "
            "Gaussian model: EII, VII, EEE, VVV. auto is ward where it suits the metric, "
            "else average.",
        ),
    ] = defaults.Tree.linkage,
    metric: o.Metric = None,
    p: o.Power = None,
    standardize: Annotated[
        bool | None, Option(help="Scale the columns first.  [default: on unless --metric is given]")
    ] = None,
    names: Annotated[
        str | None,
        Option(metavar="COL", help="Column that names the rows.  [default: an identifier]"),
    ] = None,
    ignore: o.Ignore = None,
    compare: o.Compare = None,
    family: Annotated[
        list[str] | None,
        Option(metavar="COL=categorical", help="Take a column's numbers as codes. Repeatable."),
    ] = None,
    descriptor: o.Descriptor = None,
    report: f.Report = True,
    jobs: o.Jobs = None,
    *,
    form: o.Format,
) -> None:
    """Build a tree of nested clusters from a table or a matrix of distances.

    Writes report.html, clustered.csv, clusters.csv, summary.json, tree.nwk and dendrogram.png.

    \b
    mixtura tree patients.csv
    mixtura tree genes.csv --metric correlation --linkage average -k 4
    """
    with command():
        from mixtura.cli.destination import Destination
        from mixtura.cli.distance_methods import write_outcome
        from mixtura.methods.trees import fit_tree

        counts = o.cluster_counts(clusters)
        destination = Destination(output, [data, descriptor])
        destination.check(_FILES)
        with working():
            table = form.read(data)
            compare = o.compared(table, compare)
            ignored = o.column_list(table, ignore) + compare
            spec = o.spec_of(
                "tree",
                n_clusters=counts,
                height=height,
                linkage=linkage,
                metric=metric,
                p=p,
                names=names,
                families=o.families(table, family),
                descriptor=descriptor,
                ignore=ignored or None,
                standardize=standardize,
                n_jobs=jobs,
            )
            fitted = fit_tree(table, spec)
            show = write_outcome(
                _outcome(fitted, table.source), table, destination, compare, report
            )
        show()


def _outcome(fitted: "Tree", source: str) -> "Outcome":
    from matplotlib.figure import Figure

    from mixtura.cli.distance_methods import Outcome
    from mixtura.distance.trees import newick
    from mixtura.report.dendrogram import draw_dendrogram, figure_size
    from mixtura.report.drawing import labels
    from mixtura.result.partition import tree_name

    partition, correlation = fitted.partition, fitted.cophenetic_correlation
    names = partition.measured.row_names

    def write_newick(path: Path) -> None:
        path.write_text(newick(fitted.linkage, names) + "\n", encoding="utf-8")

    def write_dendrogram(path: Path) -> None:
        figure = Figure(figure_size(fitted.linkage), layout="constrained")
        ax = figure.subplots()
        method = f"{fitted.method} linkage, {partition.measured.metric_name} distances"
        ax.set_title(f"{labels([source], 30)[0]}: {method}", fontsize="medium")
        draw_dendrogram(ax, fitted.linkage, partition.labels, names)
        figure.savefig(path, dpi=130)

    figures = {
        "linkage": fitted.method,
        "cophenetic_correlation": None if math.isnan(correlation) else correlation,
    }
    files = {"tree.nwk": write_newick, "dendrogram.png": write_dendrogram}
    return Outcome(
        partition, tree_name(fitted.method), figures, files=files, linkage=fitted.linkage
    )
