"""`mixtura tree`."""

from typing import Annotated

from typer import Option

from mixtura.cli import fit_options as f
from mixtura.cli import options as o
from mixtura.cli.console import working
from mixtura.spec import defaults
lazy from mixtura.cli.destination import Destination
lazy from mixtura.cli.distance_methods import hierarchy, write_outcome

_FILES = ("clusters.csv", "clustered.csv", "summary.json", "tree.nwk", "dendrogram.png")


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
    counts = o.cluster_counts(clusters)
    destination = Destination(output, [data, descriptor], jobs=jobs)
    destination.check(_FILES)
    with working():
        table = form.read(data)
        compare = o.compared(table, compare)
        spec = o.spec_of(
            "tree",
            table,
            family,
            [*(ignore or ()), *compare],
            n_clusters=counts,
            height=height,
            linkage=linkage,
            metric=metric,
            p=p,
            names=names,
            descriptor=descriptor,
            standardize=standardize,
            n_jobs=jobs,
        )
        show = write_outcome(hierarchy(table, spec), table, destination, compare, report)
    show()
