"""`output.RData`: a fit as plain R lists and data frames."""

import gzip
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
lazy from rdata.conversion import convert_python_to_r_data
lazy from rdata.conversion.to_r import build_r_object
lazy from rdata.missing import R_FLOAT_NA, R_INT_NA
lazy from rdata.unparser import unparse_fileobj

from mixtura.analysis.imputation import Imputation
from mixtura.columns.plain_cells import plain_cells
from mixtura.errors import InputError
from mixtura.families.regression.columns import Regression
from mixtura.findings import reasons, sentences
from mixtura.flags import flag
from mixtura.report.files import FilePath
from mixtura.report.results import Assignment
from mixtura.result.fitted import Result
from mixtura.table import Table, typed
from mixtura.version import __version__

_LARGEST_INTEGER = 2**31 - 1
_CRITERIA = ("log_likelihood", "n_parameters", "bic", "icl", "aic")


def require_rdata() -> None:
    if find_spec("rdata") is None:
        raise InputError(
            'Output for R needs the r extra. In the source folder, run: pip install ".[r]"'
        )


def write_rdata(
    path: FilePath, fitted: Result, assignment: Assignment, imputation: Imputation | None = None
) -> None:
    """Write one list, `output`. Without an imputation, its data have NA in incomplete cells."""
    require_rdata()
    constructors: Any = {pl.Series: _vector, pl.DataFrame: _data_frame}
    content = {"output": _output(fitted, assignment, imputation)}
    converted = convert_python_to_r_data(content, file_type="rda", constructor_dict=constructors)
    # With no name and no time in the header, equal results give equal files.
    with Path(path).open("wb") as raw, gzip.GzipFile("", "wb", 4, raw, mtime=0) as file:
        unparse_fileobj(file, converted, file_type="rda")


def _output(fitted: Result, rows: Assignment, imputation: Imputation | None) -> dict[str, Any]:
    model, summary = fitted.model, fitted.summary
    names = pl.Series(fitted.cluster_names, strict=False)
    return {
        "n_clusters": model.n_clusters,
        "cluster_names": names,
        "proportions": model.proportions,
        "partition": names[rows.labels],
        "posterior": pl.DataFrame(rows.posterior, [f"p_{name}" for name in names], orient="row"),
        "outlier": rows.outliers,
        "parameters": fitted.parameters(),
        "covariance": pl.Series([model.covariance], dtype=pl.String),
        "criteria": {name: getattr(summary, name) for name in _CRITERIA},
        "candidates": fitted.candidates(),
        "families": fitted.families,
        "left_out": reasons(summary.left_out, flag),
        "notices": pl.Series(sentences(summary.notices, flag), dtype=pl.String),
        "completed_data": _understood(
            imputation.table if imputation else rows.reading.table.as_given(), fitted
        ),
        "imputations": imputation.frame() if imputation else None,
        # Where MixtComp's scripts look for the partition, which they count from 1.
        "variable": {"data": {"z_class": {"completed": pl.Series(rows.labels + 1)}}},
        "version": __version__,
    }


def _understood(table: Table, fitted: Result) -> pl.DataFrame:
    """Numbers as numbers, levels as factors, and identifiers as they were written."""
    modelled = {
        c.name: c.response if isinstance(c, Regression) else c for c in fitted.model.columns
    }

    def understood(name: str) -> pl.Series:
        if name in fitted.summary.identifiers:
            return table.original([name]).to_series()
        cells = modelled[name].read(table)[0] if name in modelled else plain_cells(table, name)
        series = typed(name, cells.without(cells.incomplete), table.rules([name]))
        if series.dtype == pl.String:
            return series.cast(pl.Enum(series.drop_nulls().unique().sort()))
        return series

    return pl.DataFrame([understood(name) for name in table.given])


def _vector(series: pl.Series, converter: Any) -> Any:
    """A vector in which every null is R's NA, which is not NaN."""
    dtype, nulls = series.dtype, series.is_null().to_numpy()
    if isinstance(dtype, pl.Enum):
        codes = _vector(series.to_physical().cast(pl.Int32) + 1, converter)
        return _classed(codes, converter, {"levels": dtype.categories, "class": "factor"})
    if dtype == pl.Date:
        return _classed(_vector(series.cast(pl.Float64), converter), converter, {"class": "Date"})
    if dtype == pl.Datetime:
        seconds = _vector(series.dt.epoch("ms") / 1000, converter)
        classes = np.array(["POSIXct", "POSIXt"])
        return _classed(seconds, converter, {"class": classes, "tzone": "UTC"})
    values: Any
    if dtype in (pl.Boolean, pl.Null):
        values = np.ma.array(series.cast(pl.Boolean).fill_null(False).to_numpy(), mask=nulls)
    elif dtype.is_integer() and (series.cast(pl.Float64).abs() <= _LARGEST_INTEGER).all():
        values = series.cast(pl.Int32).fill_null(R_INT_NA).to_numpy()
    elif dtype.is_float() or (dtype.is_integer() and (series.cast(pl.Float64).abs() < 2**53).all()):
        values = series.cast(pl.Float64).to_numpy()
        values = np.where(np.isnan(values), R_FLOAT_NA, values)
    else:
        # R's strings cannot hold a null character.
        texts = series.dt.to_string("iso") if dtype.is_temporal() else series.cast(pl.String)
        values = texts.str.replace_all("\0", "", literal=True).to_numpy().astype(object)
    return converter.convert_to_r_object(values)


def _data_frame(frame: pl.DataFrame, converter: Any) -> Any:
    attributes = {
        "names": pl.Series(frame.columns),
        "class": "data.frame",
        # R's own short form of the row names 1, ..., n.
        "row.names": pl.Series([None, -frame.height]),
    }
    return _classed(converter.convert_to_r_object(frame.get_columns()), converter, attributes)


def _classed(plain: Any, converter: Any, attributes: dict[str, Any]) -> Any:
    converted = converter.convert_to_r_attributes(attributes)
    return build_r_object(plain.info.type, value=plain.value, is_object=True, attributes=converted)
