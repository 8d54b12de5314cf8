"""Arguments and options that several commands take."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, is_dataclass
from functools import update_wrapper
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mixtura import findings
from mixtura.compute import progress
from mixtura.errors import InputError
lazy from mixtura.analysis.outcomes import values_of
lazy from mixtura.arrays import Floats
lazy from mixtura.columns.row_weights import weights_in
lazy from mixtura.result import storage
lazy from mixtura.result.fitted import Result
lazy from mixtura.result.medoids import open_any
lazy from mixtura.spec.checks import cluster_counts as checked
lazy from mixtura.spec.spec import Spec
lazy from mixtura.table import Table, read_table
lazy from mixtura.table.markers import listed_markers
lazy from mixtura.table.partitions import Partitions

DEFAULT_OUTPUT = Path("mixtura-results")

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="CSV or other delimited text, a workbook, Parquet, JSON, or a file of SPSS, Stata or "
        "SAS; - for standard input.",
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model.json from mixtura fit.")]
Output = Annotated[
    Path, Option("--output", "-o", metavar="DIR", help="Folder for the result files.")
]
Clusters = Annotated[
    str | None,
    Option(
        "--clusters",
        "-k",
        metavar="K",
        help="Number of clusters, or those to try: 3, 1-6 or 2,4,8.  [default: searched]",
    ),
]
Ignore = Annotated[list[str] | None, Option(metavar="A,B", help="Columns to keep out of the fit.")]
Compare = Annotated[
    list[str] | None,
    Option(
        metavar="A,B", help="Columns to keep out of the fit and describe by cluster. Repeatable."
    ),
]
Family = Annotated[
    list[str] | None,
    Option(
        metavar="COL=NAME",
        help="A column's family, or with NAME alone every column's: gaussian, "
        "lognormal, categorical, ordinal or ordinal:LOW,...,HIGH, "
        "poisson, negative_binomial, zero_inflated, spiked, weibull, ranking, curve or choices. "
        "Repeatable.",
    ),
]
Descriptor = Annotated[
    Path | None,
    Option(metavar="FILE", help="MixtComp's descriptor: the columns to use, and their models."),
]
Metric = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The distance: euclidean, manhattan, minkowski, chebyshev, cosine, correlation, "
        "mahalanobis, hamming, gower, or precomputed if DATA is a matrix of distances.  "
        "[default: auto]",
    ),
]
Power = Annotated[float | None, Option("--p", metavar="P", help="Minkowski's power.  [default: 2]")]
Seed = Annotated[int, Option(metavar="N", help="Seed of the random starts.")]
Jobs = Annotated[
    int | None,
    Option(
        "--jobs",
        "-j",
        metavar="N",
        help="Threads. It never changes a result.  [default: all cores]",
    ),
]
Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="Run on this Dask scheduler, or on a new one here with 'local'. "
        "DATA may be a pattern.",
    ),
]
WorkerMemory = Annotated[
    str | None,
    Option(metavar="SIZE", help="Memory of each local worker, such as 4GB; the rest goes to disk."),
]


@dataclass(frozen=True)
class Format:
    """The reading options. Whatever is None is found from the file."""

    sheet: Annotated[
        str | None, Option(metavar="NAME", help="The workbook's sheet, by name or from 1.")
    ] = None
    separator: Annotated[
        str | None, Option(metavar="CHAR", help="What separates cells; 'tab' for a tab.")
    ] = None
    decimal: Annotated[str | None, Option(metavar="MARK", help="The decimal mark, . or ,")] = None
    dates: Annotated[
        str | None, Option(metavar="ORDER", help="How to read 03/04/2024: dmy, mdy or ymd.")
    ] = None
    header: Annotated[
        bool | None,
        Option("--header/--no-header", help="Whether the table starts with column names."),
    ] = None
    header_row: Annotated[
        int | None, Option(metavar="N", help="The line that holds the column names, from 1.")
    ] = None
    encoding: Annotated[str | None, Option(metavar="NAME", help="The file's text encoding.")] = None
    missing: Annotated[
        str | None, Option(metavar="A,B", help="What marks a missing cell, besides a blank and ?.")
    ] = None
    catalog: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            resolve_path=True,
            help="The sas7bcat file with a SAS table's value labels.",
        ),
    ] = None
    transpose: Annotated[
        bool, Option("--transpose", help="The rows to cluster are the file's columns.")
    ] = False

    def _arguments(self) -> dict[str, Any]:
        marks = None if self.missing is None else listed_markers(self.missing)
        return vars(self) | {"missing": marks}

    def read(self, path: str, rules: Any = None) -> Table:
        if "*" in path and not Path(path).exists():
            raise InputError(f"No file is named {path}. To read a pattern, add --scheduler local.")
        progress.report("Reading")
        return read_table(path, **self._arguments(), rules=rules)

    def read_parts(self, pattern: str) -> Partitions:
        if self.transpose:
            raise InputError("--transpose needs the table in memory. Leave out --scheduler.")
        progress.report("Reading")
        return Partitions.read(pattern, **self._arguments())


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Where a command takes a dataclass, such as `Format`, offer its fields as options."""
    groups: dict[str, Any] = {}
    offered: dict[str, Parameter] = {}
    for name, parameter in signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
        offered |= signature(groups[name]).parameters if name in groups else {name: parameter}

    def run(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(*(arguments.pop(field.name) for field in fields(group)))
        command(**arguments)

    update_wrapper(run, command, assigned=("__name__", "__doc__"))
    run.__annotations__ = {name: parameter.annotation for name, parameter in offered.items()}
    keywords = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in offered.values()]
    run.__signature__ = Signature(keywords)  # type: ignore[attr-defined]
    return run


def spec_of(
    method: str,
    table: Table,
    family: Iterable[str] | None,
    ignore: Iterable[str] | None,
    **options: Any,
) -> Spec:
    """The Spec for these options. Those that are None take the method's defaults."""
    options |= {"families": _families(table, family), "ignore": column_list(table, ignore) or None}
    spec = Spec.of(method, **{name: value for name, value in options.items() if value is not None})
    if options.get("p") is not None and spec.distance.metric != "minkowski":
        raise InputError(
            findings.Option("p"),
            " applies only to ",
            findings.Option("metric", "minkowski"),
            ". Add that, or leave it out.",
        )
    return spec


def cluster_counts(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    counts: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:(?:-|:|\.\.)\s*(\d{1,9})\s*)?", part)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise InputError(
                f'-k takes a number, a rising range or a list (3, 1-6 or 2,4,8), not "{text}".'
            )
        counts += checked(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(counts)


def compared(table: Table, texts: Iterable[str] | None) -> list[str]:
    """The columns of --compare, checked before any time is spent on a fit."""
    names = list(dict.fromkeys(column_list(table, texts)))
    for name in names:
        values_of(table, name)
    return names


def column_list(table: Table, texts: Iterable[str] | None) -> list[str]:
    """The columns that the texts name. A text is split at commas, unless it is itself a name."""
    parts = []
    for text in texts or ():
        parts += [text] if text in table.names else text.split(",")
    return [table.require(part) for part in parts if part.strip()]


def _families(table: Table, texts: Iterable[str] | None) -> dict[str, str] | str | None:
    """Parse --family, as `COL=NAME` or `NAME`. A column's name and a family may hold `=` too."""
    named, everywhere = dict[str, str](), None
    for text in texts or ():
        signs = [sign.start() for sign in re.finditer("=", text)]
        exact = [place for place in signs if text[:place] in table.names]
        # Unless a column's name ends there, a sign after a colon belongs to the settings.
        usable = exact[-1:] or [place for place in signs if ":" not in text[:place]][-1:]
        column, family = (text[: usable[0]], text[usable[0] + 1 :]) if usable else ("", text)
        if column:
            named[table.require(column)] = family
        else:
            everywhere = family
    if not named:
        return everywhere
    return named if everywhere is None else dict.fromkeys(table.names, everywhere) | named


def weights(table: Table, name: str | None) -> Floats | None:
    return weights_in(table, name) if name else None


def saved_mixture(path: Path, medoids_cannot: str) -> tuple[Result, list[str]]:
    """The model, and the command lines that made it. One that was saved in Python has none."""
    fitted, commands = storage.read(
        path, lambda stored: (open_any(stored), list(map(str, stored.get("commands", ()))))
    )
    if not isinstance(fitted, Result):
        raise InputError(f"{path} holds medoids, which {medoids_cannot}. Use a mixture.")
    return fitted, commands
