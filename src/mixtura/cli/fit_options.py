"""The options that only `mixtura fit` takes."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mixtura.spec.defaults import Mixture as default

METHODS = ("mixture", "kmeans", "kmedoids", "dbscan")
INTERVALS_FILE = "parameter_intervals.csv"

Labels = Annotated[
    str | None,
    Option(metavar="COL", help="Column of classes known beforehand; blank where unknown."),
]
Weights = Annotated[str | None, Option(metavar="COL", help="Column of row weights.")]
WeightKind = Annotated[
    str | None,
    Option(metavar="KIND", help="frequency or sampling.  [default: frequency for whole numbers]"),
]
Covariates = Annotated[
    list[str] | None, Option(metavar="A,B", help="Columns that predict membership. Repeatable.")
]
Device = Annotated[
    str | None,
    Option(metavar="NAME", help="cuda runs large Gaussian sweeps on a GPU.  [default: cpu]"),
]
Subject = Annotated[
    str | None, Option(metavar="COL", help="Rows with the same value are one subject's visits.")
]
Time = Annotated[
    str | None,
    Option(metavar="COL", help="With --subject: each cluster has a course in this time."),
]
Degree = Annotated[
    int | None, Option(metavar="D", help="Of the courses' polynomials.  [default: chosen, 1 to 3]")
]
Predictors = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="The other columns depend on these, with slopes for each cluster."),
]
Adjust = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="The same, with slopes that all clusters share, as for a batch."),
]
MinShare = Annotated[
    float | None, Option(metavar="S", help="No cluster is smaller than this share, such as 0.05.")
]
ColumnWeight = Annotated[
    list[str] | None, Option(metavar="COL=W", help="A column counts W times. Repeatable.")
]
Method = Annotated[str, Option(metavar="M", help=f"{', '.join(METHODS)}.")]
Covariance = Annotated[
    str | None,
    Option(
        metavar="C",
        help="A code such as VVV, spherical, diag, tied, full, factor, several, or all.  "
        "[default: auto]",
    ),
]
Tails = Annotated[
    str | None, Option(metavar="T", help="normal, or heavy for Student's t.  [default: auto]")
]
Standardize = Annotated[
    bool | None,
    Option(
        help="Apply the structure or distance to scaled columns.  "
        "[default: where it is auto; for k-means, if their spreads differ widely]"
    ),
]
EqualProportions = Annotated[
    bool, Option("--equal-proportions", help="Make all clusters equally likely.")
]
Criterion = Annotated[
    str | None, Option(metavar="C", help=f"auto, icl, bic or aic.  [default: {default.criterion}]")
]
Algorithm = Annotated[
    str | None,
    Option(metavar="A", help="em, cem, sem, caem, or a chain such as sem,em.  [default: em]"),
]
Init = Annotated[
    str | None,
    Option(
        metavar="KIND", help="auto, kmeans++, ranks, whitened, random, refined or hierarchical."
    ),
]
Starts = Annotated[int | None, Option(metavar="N", help="Starts for each candidate.")]
MaxIter = Annotated[int | None, Option(metavar="N", help="Most iterations of each run.")]
Tol = Annotated[
    float | None, Option(metavar="T", help="Convergence tolerance; 0 runs all iterations.")
]
Outliers = Annotated[
    str | None,
    Option(
        metavar="MODE",
        help="auto, the default, keeps gross outliers out of the fit; keep fits them too.",
    ),
]

Coordinates = Annotated[
    str | None,
    Option(metavar="X,Y", help="Columns of positions: nearby rows tend to share a cluster."),
]
Edges = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Neighbouring rows instead: two row numbers (from 1) and perhaps a weight.",
    ),
]
Grid = Annotated[
    str | None, Option(metavar="HxW", help="Or the rows are an image's pixels, line by line.")
]
Strength = Annotated[
    float | None, Option(metavar="B", help="How strongly neighbours attract.  [default: estimated]")
]

Intervals = Annotated[
    int | None,
    Option(
        metavar="N",
        min=20,
        help=f"Write {INTERVALS_FILE}, 95% intervals from N resamples; try 200.",
    ),
]
Stability = Annotated[
    int | None,
    Option(
        metavar="N", min=1, help="Compare the clusters of N other starts and resamples; try 50."
    ),
]
TestK = Annotated[
    int | None,
    Option(metavar="N", min=19, help="Test K against K + 1 clusters on N drawn tables; try 99."),
]

Report = Annotated[bool, Option(help="Write report.html.")]
Xlsx = Annotated[
    bool | None,
    Option("--xlsx/--no-xlsx", help="Write results.xlsx.  [default: if DATA is a workbook]"),
]
ROutput = Annotated[bool, Option("--r-output", help="Also write output.RData, for R.")]
