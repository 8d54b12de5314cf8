"""Files of SPSS, Stata and SAS, with their value labels. Declared missing values are missing."""

import io
import re
from collections.abc import Mapping
from typing import Any

import polars as pl

from mixtura.errors import InputError
from mixtura.table import limits
from mixtura.table.spelling import number_text, unique_names

#: How each kind begins, by pyreadstat's name for it.
_SIGNATURES = {
    "sav": rb"\$FL[23]@",
    "dta": rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01\x00",
    "sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}


def kind_of(data: bytes) -> str | None:
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, data)), None)


def read_frame(data: bytes, kind: str, source: str) -> pl.DataFrame:
    import pyreadstat

    read = getattr(pyreadstat, f"read_{kind}")
    try:
        about = read(io.BytesIO(data), metadataonly=True, output_format="polars")[1]
        limits.COLUMNS.check(about.number_columns, source)
        frame = read(io.BytesIO(data), output_format="polars")[0]
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError):
        raise InputError(
            f"{source} is a damaged SPSS, Stata or SAS file. Copy or save it again.",
            kind="unreadable",
        ) from None
    return frame.with_columns(
        _labelled(frame[name], labels, about.variable_measure.get(name) != "nominal")
        for name, labels in about.variable_value_labels.items()
    )


def _labelled(cells: pl.Series, labels: Mapping[Any, str], ordered: bool) -> pl.Series:
    """A scale that has labels only at its ends, or a measurement with a few, keeps its numbers."""
    values = cells.drop_nulls().unique().sort().to_list()
    if not values or 3 * sum(value in labels for value in values) <= 2 * len(values):
        return cells
    plain = [value if isinstance(value, str) else number_text(value) for value in values]
    names = unique_names([labels.get(v) or text for v, text in zip(values, plain, strict=True)])
    kind = pl.Enum(names) if ordered else pl.Categorical
    return cells.replace_strict(values, names, return_dtype=pl.String).cast(kind)
