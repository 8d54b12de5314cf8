"""The options that only `mixtura fit` takes."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mixtura.cli import options as o
from mixtura.errors import InputError
from mixtura.spec.defaults import Mixture as default
lazy from mixtura.table import Table

METHODS = ("mixture", "kmeans", "kmedoids", "dbscan")
INTERVALS_FILE = "parameter_intervals.csv"

Weights = Annotated[str | None, Option(metavar="COL", help="Column of row weights.")]
Device = Annotated[
    str | None,
    Option(metavar="NAME", help="cuda runs large Gaussian sweeps on a GPU.  [default: cpu]"),
]
Report = Annotated[bool, Option(help="Write report.html.")]
Xlsx = Annotated[
    bool | None,
    Option("--xlsx/--no-xlsx", help="Write results.xlsx.  [default: if DATA is a workbook]"),
]
ROutput = Annotated[bool, Option("--r-output", help="Also write output.RData, for R.")]


@dataclass(frozen=True)
class Checks:
    """The analyses that fit the model again, each with its number of resamples."""

    intervals: Annotated[
        int | None,
        Option(
            metavar="N",
            min=20,
            help=f"Write {INTERVALS_FILE}, 95% intervals from N resamples; try 200.",
        ),
    ] = None
    stability: Annotated[
        int | None,
        Option(
            metavar="N", min=1, help="Compare the clusters of N other starts and resamples; try 50."
        ),
    ] = None
    test_k: Annotated[
        int | None,
        Option(
            metavar="N", min=19, help="Test K against K + 1 clusters on N drawn tables; try 99."
        ),
    ] = None


@dataclass(frozen=True)
class Modelling:
    """The options that shape the clusters."""

    labels: Annotated[
        str | None,
        Option(metavar="COL", help="Column of classes known beforehand; blank where unknown."),
    ] = None
    weights: Weights = None
    weight_kind: Annotated[
        str | None,
        Option(
            metavar="KIND", help="frequency or sampling.  [default: frequency for whole numbers]"
        ),
    ] = None
    covariates: Annotated[
        list[str] | None, Option(metavar="A,B", help="Columns that predict membership. Repeatable.")
    ] = None
    subject: Annotated[
        str | None, Option(metavar="COL", help="Rows with the same value are one subject's visits.")
    ] = None
    time: Annotated[
        str | None,
        Option(metavar="COL", help="With --subject: each cluster has a course in this time."),
    ] = None
    degree: Annotated[
        int | None,
        Option(metavar="D", help="Of the courses' polynomials.  [default: chosen]"),
    ] = None
    predictors: Annotated[
        list[str] | None,
        Option(
            metavar="A,B", help="The other columns depend on these, with slopes for each cluster."
        ),
    ] = None
    adjust: Annotated[
        list[str] | None,
        Option(
            metavar="A,B", help="The same, with slopes that all clusters share, as for a batch."
        ),
    ] = None
    min_share: Annotated[
        float | None,
        Option(metavar="S", help="No cluster is smaller than this share, such as 0.05."),
    ] = None
    column_weight: Annotated[
        list[str] | None, Option(metavar="COL=W", help="A column counts W times. Repeatable.")
    ] = None
    method: Annotated[str, Option(metavar="M", help=f"{', '.join(METHODS)}.")] = "mixture"
    covariance: Annotated[
        str | None,
        Option(
            metavar="C",
            help="A code such as VVV, spherical, diag, tied, full, factor, several, or all.  "
            "[default: auto]",
        ),
    ] = None
    tails: Annotated[
        str | None, Option(metavar="T", help="normal, or heavy for Student's t.  [default: auto]")
    ] = None
    standardize: Annotated[
        bool | None,
        Option(
            help="Apply the structure or distance to scaled columns.  "
            "[default: where it is auto; for k-means, if their spreads differ widely]"
        ),
    ] = None
    equal_proportions: Annotated[
        bool, Option("--equal-proportions", help="Make all clusters equally likely.")
    ] = False
    criterion: Annotated[
        str | None,
        Option(metavar="C", help=f"auto, icl, bic or aic.  [default: {default.criterion}]"),
    ] = None
    algorithm: Annotated[
        str | None,
        Option(metavar="A", help="em, cem, sem, caem, or a chain such as sem,em.  [default: em]"),
    ] = None
    init: Annotated[
        str | None,
        Option(
            metavar="KIND", help="auto, kmeans++, ranks, whitened, random, refined or hierarchical."
        ),
    ] = None
    n_init: Annotated[int | None, Option(metavar="N", help="Starts for each candidate.")] = None
    max_iter: Annotated[int | None, Option(metavar="N", help="Most iterations of each run.")] = None
    tol: Annotated[
        float | None, Option(metavar="T", help="Convergence tolerance; 0 runs all iterations.")
    ] = None
    outliers: Annotated[
        str | None,
        Option(
            metavar="MODE",
            help="auto, the default, keeps gross outliers out of the fit; keep fits them too.",
        ),
    ] = None
    coordinates: Annotated[
        str | None,
        Option(metavar="X,Y", help="Columns of positions: nearby rows tend to share a cluster."),
    ] = None
    edges: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Neighbouring rows instead: two row numbers (from 1) and perhaps a weight.",
        ),
    ] = None
    grid: Annotated[
        str | None, Option(metavar="HxW", help="Or the rows are an image's pixels, line by line.")
    ] = None
    strength: Annotated[
        float | None,
        Option(metavar="B", help="How strongly neighbours attract.  [default: estimated]"),
    ] = None
    metric: o.Metric = None
    p: o.Power = None
    radius: Annotated[
        float | None,
        Option(metavar="R", help="DBSCAN's radius.  [default: proposed from the table]"),
    ] = None
    min_samples: Annotated[
        int | None,
        Option(metavar="N", help="Rows within the radius that make a row dense, for DBSCAN."),
    ] = None

    def keywords(self, table: Table) -> dict[str, Any]:
        """The options as a Spec takes them. Row weights and neighbours are inputs, not options."""
        options = vars(self) | {
            "covariates": o.column_list(table, self.covariates) or None,
            "predictors": o.column_list(table, self.predictors) or None,
            "adjust": o.column_list(table, self.adjust) or None,
            "coordinates": o.column_list(table, [self.coordinates]) if self.coordinates else None,
            "column_weights": dict(map(_column_weight, self.column_weight or ())) or None,
            "covariance": _one_or_several(self.covariance),
            "algorithm": _one_or_several(self.algorithm),
            "equal_proportions": self.equal_proportions or None,
        }
        for name in ("method", "weights", "edges", "grid", "column_weight"):
            del options[name]
        return options


def _one_or_several(text: str | None) -> str | list[str] | None:
    return text.split(",") if text and "," in text else text


def _column_weight(text: str) -> tuple[str, float]:
    name, _, weight = text.rpartition("=")
    with suppress(ValueError):
        if name:
            return name, float(weight)
    raise InputError(f'--column-weight takes a column and a number, such as spend=2, not "{text}".')
